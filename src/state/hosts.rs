//! What is known of execution hosts: the last word of their links, and which of them have run short of processes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::header::Header;
use super::singleton::Singleton;
use crate::model::agent::{Findings, SensorReport};
use crate::model::cluster::{Host, Surroundings};
use crate::model::collections::InsertAll;
use crate::model::contact::{Contact, Unreachable};
use crate::model::details::Environment;
use crate::model::gpu::Gpu;
use crate::model::host_names::NamingRules;
use crate::model::pool::{Pool, Precedent, Shape};
use crate::model::time::{Backoff, Timestamp};
use crate::store::{Store, Stored};

const CONTACTS: &str = "contacts";
/// How long a host takes no run at all after a shortage.
const PAUSE: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
/// Each such time without a further shortage doubles the runs that the host may have.
const RECOVERY_STEP: Duration = Duration::from_secs(10);
const SHORTAGE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Hosts {
    contacts: Singleton<BTreeMap<String, Contact>>,
    /// They outlast a contact, so that a job for a host that is down is not taken for hopeless.
    gpu_inventories: Singleton<BTreeMap<String, Vec<Gpu>>>,
    worker_shapes: Singleton<BTreeMap<String, Precedent>>,
    /// How long each host had been silent when its link last told this holder. So neither the master's own absence counts,
    /// nor a clock that is set.
    silences: BTreeMap<String, (Duration, Instant)>,
    /// They are not stored.
    shortages: HashMap<String, Shortage>,
}

/// A host has run out of processes or descriptors.
pub struct Shortage {
    pub since: Timestamp,
    /// How many there have been in a row before this one.
    pub earlier: u32,
    pub most_runs: usize,
    /// Runs up to this serial number started too early to know of it.
    pub last_run: u64,
    pub reason: String,
}

impl Shortage {
    pub fn end_of_pause(&self) -> Timestamp {
        self.since + PAUSE.after(self.earlier)
    }

    pub(super) fn allowed_runs(&self, now: Timestamp) -> usize {
        let steps = now.since(self.since).as_secs() / RECOVERY_STEP.as_secs();
        if now < self.end_of_pause() { 0 } else { self.most_runs.saturating_mul(1 << steps.min(16)) }
    }
}

/// What a link's report has changed, besides the load.
#[derive(Clone, Copy, PartialEq)]
pub enum ContactNews {
    None,
    /// What sensors say, or which GPUs are busy.
    Passing,
    /// Whether the host is up, or what it has.
    Lasting,
}

/// The changeable findings that a pass goes by.
fn passing(findings: &Findings) -> (&BTreeSet<String>, &[SensorReport]) {
    (&findings.busy_gpus, &findings.sensors)
}

fn gpus_of(host: &str) -> String {
    format!("gpus {host}")
}

fn ssh_environment_of(host: &str) -> String {
    format!("ssh environment {host}")
}

impl Hosts {
    pub(super) fn load(store: &Store) -> Stored<Hosts> {
        Ok(Hosts {
            contacts: Singleton::load(store, CONTACTS)?,
            gpu_inventories: Singleton::load(store, "gpu inventories")?,
            worker_shapes: Singleton::load(store, "worker shapes")?,
            silences: BTreeMap::new(),
            shortages: HashMap::default(),
        })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.gpu_inventories.flush(store)?;
        self.worker_shapes.flush(store)?;
        self.contacts.flush(store)
    }

    pub fn has_contacts(&self) -> bool {
        !self.contacts.is_empty()
    }

    pub fn contact(&self, host: &str) -> Option<&Contact> {
        self.contacts.get(host)
    }

    pub fn findings(&self, host: &str) -> Option<&Findings> {
        self.contacts.get(host)?.findings()
    }

    /// What the cluster is resolved with, for the agents as they are now.
    pub(super) fn surroundings(&self, naming: NamingRules, header: &Header) -> Surroundings {
        let mut surroundings = Surroundings {
            naming,
            master: header.host().to_owned(),
            own_gpus: header.gpu_inventory().to_vec(),
            gpus: (*self.gpu_inventories).clone(),
            worker_shapes: self.worker_shapes.iter().map(|(host, it)| (host.clone(), (it.pool, it.shape))).insert_all(),
            ..Surroundings::default()
        };
        for (host, contact) in self.contacts.iter() {
            match contact {
                Contact::Up { findings: Some(findings), .. } => {
                    surroundings.missing_sensors.extend(findings.missing_sensors().cloned())
                }
                Contact::Up { boot, sample, .. } if boot.is_empty() => {
                    _ = surroundings.partition_sizes.insert(host.clone(), sample.processors)
                }
                Contact::Up { findings: None, .. } => _ = surroundings.first_agents.insert(host.clone()),
                Contact::Down(_) => {}
            }
        }
        surroundings
    }

    /// Why no job can get there, if none can.
    pub fn unreachable(&self, host: &Host) -> Option<Unreachable> {
        if host.capabilities().is_local {
            return None;
        }
        if host.route.is_some() { self.link_trouble(&host.name) } else { Some(Unreachable::NoRoute) }
    }

    /// The same for a host that has a link.
    pub fn link_trouble(&self, host: &str) -> Option<Unreachable> {
        match self.contacts.get(host) {
            Some(Contact::Up { .. }) => None,
            Some(Contact::Down(why)) => Some(Unreachable::Down(why.clone())),
            None => Some(Unreachable::NotHeardFrom),
        }
    }

    /// A change in the load alone is stored only with `stores_all`, for a holder that is about to leave.
    pub(super) fn note_contact(&mut self, host: &str, contact: Contact, stores_all: bool) -> ContactNews {
        let outline = |contact: &Contact| match contact {
            Contact::Up { sample, findings, .. } => {
                Ok((sample.processors, sample.memory.total, findings.as_deref().map(Findings::lasting)))
            }
            Contact::Down(why) => Err(why.clone()),
        };
        let known = self.contacts.get(host);
        let news = if known.map(outline) != Some(outline(&contact)) {
            ContactNews::Lasting
        } else if known.and_then(Contact::findings).map(passing) != contact.findings().map(passing) {
            ContactNews::Passing
        } else {
            ContactNews::None
        };
        if matches!(contact, Contact::Up { .. }) {
            self.silences.remove(host);
        }
        if let Some(Findings { gpus: Some(_), gpu_inventory, .. }) = contact.findings()
            && self.gpu_inventories.get(host).map_or(&[][..], Vec::as_slice) != gpu_inventory
        {
            self.gpu_inventories.edit().insert(host.to_owned(), gpu_inventory.clone());
        }
        let is_stored = news == ContactNews::Lasting || (news == ContactNews::Passing && stores_all);
        let contacts = if is_stored { self.contacts.edit() } else { self.contacts.edit_in_memory() };
        contacts.insert(host.to_owned(), contact);
        news
    }

    pub(super) fn note_worker_shape(&mut self, host: &str, pool: Pool, found: Shape, now: Timestamp) {
        let precedent = Precedent::after(self.worker_shapes.get(host), pool, found, now);
        self.worker_shapes.edit().insert(host.to_owned(), precedent);
    }

    /// Returns whether there was any.
    pub(super) fn forget_worker_shapes(&mut self, is_stale: impl Fn(&str, &Precedent) -> bool) -> bool {
        let has_any = self.worker_shapes.iter().any(|(host, precedent)| is_stale(host, precedent));
        if has_any {
            self.worker_shapes.edit().retain(|host, precedent| !is_stale(host, precedent));
        }
        has_any
    }

    pub fn note_silence(&mut self, host: &str, length: Duration) {
        self.silences.insert(host.to_owned(), (length, Instant::now()));
    }

    pub fn silences(&self) -> impl Iterator<Item = (&String, Duration)> {
        self.silences.iter().map(|(host, (length, told))| (host, length.saturating_add(told.elapsed())))
    }

    pub(super) fn mark_backup(copy: &Store) -> Stored {
        const WHY: &str = "this spool is a backup; `qspool init --adopt` makes it the host's master";
        let mut contacts: BTreeMap<String, Contact> = copy.fact(CONTACTS)?.unwrap_or_default();
        for contact in contacts.values_mut() {
            *contact = Contact::Down(WHY.to_owned());
        }
        copy.set_fact(CONTACTS, &contacts)
    }

    /// For a master that has no connection left.
    pub(super) fn forget_contacts(&mut self) {
        if self.has_contacts() {
            self.contacts.edit().clear();
        }
    }

    /// Those that were found there last. The configuration may offer others.
    pub fn found_gpus(&self, store: &Store, host: &str) -> Stored<Vec<String>> {
        Ok(store.fact(&gpus_of(host))?.unwrap_or_default())
    }

    pub fn set_found_gpus(&self, store: &Store, host: &str, ids: &Vec<String>) -> Stored {
        store.set_fact(&gpus_of(host), ids)
    }

    pub(super) fn forget_contact(&mut self, host: &str) {
        self.contacts.edit().remove(host);
        self.silences.remove(host);
    }

    /// A link has no variables of its own, and `ssh` may need the user's.
    pub fn ssh_environment(&self, store: &Store, host: &str) -> Stored<Environment> {
        Ok(store.fact(&ssh_environment_of(host))?.unwrap_or_default())
    }

    pub fn set_ssh_environment(&self, store: &Store, host: &str, environment: &Environment) -> Stored {
        store.set_fact(&ssh_environment_of(host), environment)
    }

    /// For a host that has been removed.
    pub(super) fn forget_facts(&mut self, store: &Store, host: &str) -> Stored {
        self.gpu_inventories.edit().remove(host);
        self.worker_shapes.edit().remove(host);
        store.remove_fact(&gpus_of(host))?;
        store.remove_fact(&ssh_environment_of(host))
    }

    pub fn shortage(&self, host: &str) -> Option<&Shortage> {
        self.shortages.get(host)
    }

    pub fn note_shortage(&mut self, host: &str, shortage: Shortage) {
        self.shortages.insert(host.to_owned(), shortage);
    }

    /// Returns whether there was any shortage.
    pub fn expire_shortages(&mut self, now: Timestamp) -> bool {
        let had_any = !self.shortages.is_empty();
        self.shortages.retain(|_, shortage| shortage.since <= now && now.since(shortage.since) < SHORTAGE_LIFETIME);
        had_any
    }
}
