//! What a spool with other hosts knows of itself as their master.

use std::collections::BTreeSet;
use std::ops::Range;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::header::Header;
use super::hosts::Hosts;
use super::singleton::Singleton;
use crate::model::agent::Spared;
use crate::model::config::{Config, Kind, Object};
use crate::model::ids::RunId;
use crate::model::time::Timestamp;
use crate::store::{Store, Stored};
use crate::syntax::route;
use crate::sys;
use crate::sys::layout::Layout;

/// It is no part of the header, which the release before rewrites with the fields that it knows.
const NAME: &str = "site";

/// The record is there from the first host with a link on.
pub struct Site(Singleton<Option<Record>>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// It grows each time that the spool gets another master, so that agents can refuse the old one.
    generation: u64,
    /// In a backup, the machine and the folder of its original. It leaves the hosts alone until it takes that one's place.
    copy_of: Option<(String, BString)>,
    restoration: Option<Restoration>,
}

/// Hosts may have runs that were started after the backup from which the spool is restored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Restoration {
    /// Their serial numbers are among these.
    serials: Range<u64>,
    /// The hosts that have yet to say which they have.
    unheard: BTreeSet<String>,
    /// Those that the spool could not take up. They are left to run.
    spared: Vec<(String, RunId)>,
}

impl Site {
    pub(super) fn load(store: &Store) -> Stored<Site> {
        Ok(Site(Singleton::load(store, NAME)?))
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.0.flush(store)
    }

    pub fn generation(&self) -> u64 {
        self.0.as_ref().map_or(0, |record| record.generation)
    }

    pub fn is_copy(&self) -> bool {
        self.0.as_ref().is_some_and(|record| record.copy_of.is_some())
    }

    pub(super) fn is_copy_in_place(&self, header: &Header) -> bool {
        let copy_of = self.0.as_ref().and_then(|record| record.copy_of.as_ref());
        copy_of.is_some_and(|(host, folder)| host == header.host() && sys::path(folder) == header.layout().folder)
    }

    pub fn mark_backup(copy: &Store, host: &str, layout: &Layout) -> Stored {
        let Some(mut record) = copy.fact::<Option<Record>>(NAME)?.flatten() else { return Ok(()) };
        record.copy_of = Some((host.to_owned(), sys::bytes(&layout.folder)));
        copy.set_fact(NAME, &Some(record))?;
        Hosts::mark_backup(copy)
    }

    /// From now on agents refuse the earlier master. Returns whether the spool has other hosts at all.
    pub(super) fn take_over(&mut self, header: &mut Header, config: &Config, now: Timestamp) -> bool {
        if self.0.is_none() {
            return false;
        }
        let record = self.0.edit().get_or_insert_default();
        // A backup does not know how often the master has changed since, and the clock does.
        record.generation = record.generation.saturating_add(1).max(now.seconds().unsigned_abs());
        if record.copy_of.take().is_some() {
            let has_agent = |host: &&Object| route::is_over_ssh(host);
            record.restoration = Some(Restoration {
                serials: header.skip_run_serials(),
                unheard: config.all(Kind::Host).filter(has_agent).map(|host| host.name.clone()).collect(),
                spared: Vec::new(),
            });
        }
        true
    }

    /// The runs that a host's agent must leave alone though it is not told of them.
    pub fn spared(&self, host: &str) -> Spared {
        let Some(restoration) = self.0.as_ref().and_then(|record| record.restoration.as_ref()) else {
            return Spared::default();
        };
        Spared {
            serials: if restoration.unheard.contains(host) { restoration.serials.clone() } else { 0..0 },
            runs: restoration.spared.iter().filter(|(place, _)| place == host).map(|(_, run)| *run).collect(),
        }
    }

    /// Whether it is restored from a backup, and this host has not said which runs it has.
    pub fn is_unheard(&self, host: &str) -> bool {
        let restoration = self.0.as_ref().and_then(|record| record.restoration.as_ref());
        restoration.is_some_and(|restoration| restoration.unheard.contains(host))
    }

    pub fn note_later_runs(&mut self, host: &str, spared: Vec<RunId>) {
        if let Some(restoration) = self.0.edit().as_mut().and_then(|record| record.restoration.as_mut()) {
            restoration.unheard.remove(host);
            restoration.spared.extend(spared.into_iter().map(|run| (host.to_owned(), run)));
        }
    }

    pub(super) fn found(&mut self) {
        if self.0.is_none() {
            *self.0.edit() = Some(Record::default());
        }
    }

    /// In format 2, jobs on every host had their owners' full rights. Those hosts become administrative and submit hosts.
    pub(super) fn migrate(&mut self, store: &Store, config: &mut Config) -> Stored {
        if self.0.is_some() {
            return Ok(());
        }
        let has_link = |host: &&Object| route::of(host).is_some();
        let linked = Vec::from_iter(config.all(Kind::Host).filter(has_link).map(|host| Object::named(&host.name)));
        if linked.is_empty() {
            return Ok(());
        }
        let stored = config.clone();
        for host in linked {
            config.put(Kind::AdminHost, host.clone());
            config.put(Kind::SubmitHost, host);
        }
        self.found();
        store.change_config(&stored, config)
    }
}
