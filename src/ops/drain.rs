//! Draining hosts, and resuming them.

use std::collections::BTreeSet;

use super::context::Context;
use super::{OpResult, deny, events};
use crate::model::ids::HostId;
use crate::model::maintenance::Drain;
use crate::protocol::{Denial, Report, request};
use crate::render::events::Happening;
use crate::render::maintenance;
use crate::state::Spool;

/// Each word is a name, a wildcard or a host group, and must stand for some host.
fn hosts_named(spool: &Spool, words: &[String]) -> OpResult<Vec<String>> {
    let (cluster, mut hosts) = (spool.cluster(), BTreeSet::<HostId>::new());
    for word in words {
        let named = match cluster.find_host(word) {
            Some(host) => vec![host],
            None => cluster.hosts.indices().filter(|host| cluster.names_host(word, *host)).collect(),
        };
        if named.is_empty() {
            return deny(Denial::NoSuchHost(word.clone()));
        }
        hosts.extend(named);
    }
    Ok(hosts.into_iter().map(|host| cluster.hosts[host].name.clone()).collect())
}

pub(super) fn drain(spool: &mut Spool, cx: &Context, request: &request::Drain) -> OpResult<Report> {
    let mut notices = Vec::new();
    for host in hosts_named(spool, &request.hosts)? {
        // Draining again, as to wait or to move the time, keeps the reason.
        let reason = request.reason.clone().or_else(|| spool.queues.drain(&host)?.note.reason.clone());
        let earlier_time = spool.queues.drain(&host).and_then(|drain| drain.pending(spool.now()));
        if let (Some(at), None) = (earlier_time, request.at) {
            notices.push(maintenance::brought_forward(&host, at));
        }
        let drain = Drain { note: cx.note(spool, reason), at: request.at };
        events::record(spool, cx, Happening::Drained(&host, &drain));
        notices.push(maintenance::drained(&host, drain.pending(spool.now()), spool.runs.using(&host).count()));
        spool.set_drain(&host, Some(drain))?;
    }
    Ok(cx.report(spool, notices))
}

pub(super) fn resume(
    spool: &mut Spool,
    cx: &Context,
    request::ResumeHosts(words): &request::ResumeHosts,
) -> OpResult<Report> {
    let mut notices = Vec::new();
    for host in hosts_named(spool, words)? {
        let was_drained = spool.set_drain(&host, None)?.is_some();
        if was_drained {
            events::record(spool, cx, Happening::Resumed(&host));
        }
        let instances = spool.cluster().instances.iter().map(|instance| &instance.name);
        let disabled = instances.filter(|instance| instance.host == host && spool.queues.is_disabled(instance));
        notices.push(maintenance::resumed(&host, was_drained, &Vec::from_iter(disabled)));
    }
    Ok(cx.report(spool, notices))
}
