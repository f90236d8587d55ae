//! The old cell's hosts: which of them this spool reaches already, and adding the others over SSH.

use std::collections::HashSet;

use anyhow::Result;

use crate::cli::console;
use crate::cli::hosts::{Access, Addition, Via};
use crate::client::Client;
use crate::model::config::{Config, GLOBAL, Kind};
use crate::model::host_names::NamingRules;
use crate::syntax::config::schema::VIA;
use crate::syntax::config::{fresh, renaming};

/// Those that have no way yet.
pub(super) struct OldHosts {
    execution: Vec<String>,
    login: Vec<String>,
}

impl OldHosts {
    /// Hosts that this spool knows keep their names and their ways, and its machine, `own`, stays a host.
    pub fn settle(
        config: &mut Config,
        present: &Config,
        own: &str,
        naming: &NamingRules,
        notes: &mut Vec<String>,
    ) -> OldHosts {
        let known = [Kind::Host, Kind::SubmitHost].into_iter().flat_map(|kind| present.all(kind));
        for name in known.filter(|host| host.fields.contains_key(VIA)).map(|host| host.name.as_str()).chain([own]) {
            let theirs = config.everything().filter(|(kind, _)| kind.is_of_hosts()).map(|(_, host)| host.name.clone());
            let is_alias = |other: &String| {
                other != name
                    && other != GLOBAL
                    && naming.are_same(other, name)
                    && present.get(Kind::Host, other).is_none()
            };
            let alias = theirs.into_iter().find(is_alias);
            if let Some(alias) = alias
                && config.get(Kind::Host, name).is_none()
            {
                *config = renaming::rename_host(config, &alias, name);
            }
        }
        let way = |kind, name: &str| present.get(kind, name)?.fields.get(VIA);
        for host in config.all(Kind::Host).cloned().collect::<Vec<_>>() {
            if let Some(via) = way(Kind::Host, &host.name).or_else(|| way(Kind::SubmitHost, &host.name)) {
                config.put(Kind::Host, host.with(VIA, via));
            }
        }
        for login in present.all(Kind::SubmitHost).filter(|host| host.fields.contains_key(VIA)) {
            if config.get(Kind::Host, &login.name).is_none() {
                config.put(Kind::SubmitHost, login.clone());
            }
        }
        if config.get(Kind::Host, own).is_none() {
            config.put(Kind::Host, fresh::local_host(own));
            notes.push(format!("this machine, {own}, was no host of the old cell, so no queue is on it yet"));
        }
        let without_way = |kind| {
            let hosts = config.sorted(kind).into_iter().filter(|host| ![GLOBAL, own].contains(&host.name.as_str()));
            Vec::from_iter(hosts.filter(|host| !host.fields.contains_key(VIA)).map(|host| host.name.clone()))
        };
        let mut login = without_way(Kind::SubmitHost);
        login.retain(|name| config.all(Kind::Host).all(|host| !naming.are_same(&host.name, name)));
        if config.all(Kind::Host).any(|host| ![GLOBAL, own].contains(&host.name.as_str())) {
            notes.push(
                "the queues on other hosts start disabled; `qmod -e` them once Grid Engine's jobs have left".to_owned(),
            );
        }
        OldHosts { execution: without_way(Kind::Host), login }
    }

    pub fn is_empty(&self) -> bool {
        self.execution.is_empty() && self.login.is_empty()
    }

    pub fn offer(&self) -> String {
        let mut text =
            "qspool cannot reach these hosts yet. --add-hosts adds them over SSH, and so do these commands:\n"
                .to_owned();
        for (names, option) in [(&self.execution, ""), (&self.login, " --login")] {
            if !names.is_empty() {
                text += &format!("  qspool host add {} --via ssh{option}\n", shell_words::join(names));
            }
        }
        text
    }

    /// Returns the exit status. One that fails keeps no other from being added.
    pub fn add(&self, client: &mut Client) -> Result<u8> {
        let mut status = 0;
        for (names, is_login) in
            [(&self.execution, false), (&self.login, true)].into_iter().filter(|(names, _)| !names.is_empty())
        {
            status |= match Addition::tried(names, Via::Ssh, is_login, &Access::default()) {
                Ok(addition) => addition.keeping_submit_hosts().make(client)?,
                Err(error) => console::explain(error),
            };
        }
        Ok(status)
    }
}

/// Grid Engine's installer makes each node an administrative host, which here gives its root the whole site.
pub(super) fn note_on_admin_nodes(config: &Config, own: &str, naming: &NamingRules) -> Option<String> {
    let nodes = HashSet::<_>::from_iter(config.all(Kind::Host).map(|host| naming.key(&host.name)));
    let names = config.sorted(Kind::AdminHost).into_iter().map(|host| host.name.as_str());
    let names = Vec::from_iter(names.filter(|name| !naming.are_same(name, own) && nodes.contains(&naming.key(name))));
    (!names.is_empty()).then(|| {
        format!(
            "root on a node that is an administrative host is a manager; to end that: qconf -dh {}",
            names.join(",")
        )
    })
}
