//! Which of a cluster's users, hosts and queue instances a wildcard names.

use std::borrow::Cow;

use index_vec::IndexVec;

use super::cluster::Cluster;
use super::ids::{HostId, InstanceId, QueueId};
use super::pattern::{self, Pattern, wildcard_matches};

impl Cluster {
    /// The host that an alias, or a name with a domain, stands for.
    fn host_behind(&self, name: &str) -> Option<HostId> {
        if self.surroundings.naming.may_be_other_name(name) && !pattern::is_pattern(name) {
            self.find_host(name)
        } else {
            None
        }
    }

    /// Whether a wildcard for users, or one for user sets behind `@`, names the user.
    pub fn names_user(&self, wildcard: &str, user: &str, group: &str) -> bool {
        match wildcard.strip_prefix('@') {
            Some(sets) => {
                self.user_sets.keys().any(|set| wildcard_matches(sets, set) && self.in_user_set(set, user, group))
            }
            None => pattern::matches(wildcard, user),
        }
    }

    /// Whether a wildcard for hosts, or one for host groups behind `@`, names the host.
    pub fn names_host(&self, wildcard: &str, host: HostId) -> bool {
        if wildcard == "*" {
            return true;
        } else if wildcard.starts_with('@') {
            return self
                .host_groups
                .iter()
                .any(|(name, hosts)| hosts.contains(&host) && wildcard_matches(wildcard, name));
        }
        let (wanted, name) = (lowercase(wildcard), lowercase(&self.hosts[host].name));
        wildcard_matches(&wanted, &name) || is_name_of(&wanted, &name) || self.host_behind(wildcard) == Some(host)
    }

    /// The instances that `QUEUE`, `QUEUE@HOST` or `QUEUE@@GROUP` names; each part may be an expression.
    pub fn instances_matching(&self, wanted: &str) -> Vec<InstanceId> {
        let (queue, host) = wanted.split_once('@').unwrap_or((wanted, "*"));
        let is_plain_name = !pattern::is_pattern(host) && !host.starts_with('@');
        let (Ok(queue), Ok(hosts)) = (Pattern::parse(queue), Pattern::parse(host)) else { return Vec::new() };
        let queues: IndexVec<QueueId, bool> = self.queues.iter().map(|name| queue.matches(name)).collect();
        if !queues.contains(&true) {
            return Vec::new();
        }
        let aliased = self.host_behind(host);
        let is_named = |id: HostId| {
            // Lists of excluded or chosen hosts are long, and each entry is tried on every host.
            if is_plain_name {
                is_name_of(host, &self.hosts[id].name) || aliased == Some(id)
            } else {
                hosts.holds(&|wildcard| self.names_host(wildcard, id))
            }
        };
        let hosts: IndexVec<HostId, bool> = self.hosts.indices().map(is_named).collect();
        self.instances
            .iter_enumerated()
            .filter(|(_, at)| queues[at.queue] && hosts[at.host])
            .map(|(id, _)| id)
            .collect()
    }

    /// By instance: whether any of the patterns names it.
    pub fn instance_mask(&self, patterns: &[String]) -> IndexVec<InstanceId, bool> {
        let mut mask = index_vec::index_vec![false; self.instances.len()];
        for id in patterns.iter().flat_map(|wanted| self.instances_matching(wanted)) {
            mask[id] = true;
        }
        mask
    }
}

/// A job's queue list is tried on every host, so this makes a copy only where it must.
fn lowercase(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) { name.to_ascii_lowercase().into() } else { name.into() }
}

/// With or without its domain.
fn is_name_of(name: &str, host: &str) -> bool {
    let is_short_name = || host.as_bytes().get(name.len()) == Some(&b'.') && !name.contains('.');
    (host.len() == name.len() || is_short_name()) && host.as_bytes()[..name.len()].eq_ignore_ascii_case(name.as_bytes())
}
