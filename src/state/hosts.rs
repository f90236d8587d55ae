//! What is known of execution hosts: the last word of their links, and which of them have run short of processes.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

use super::singleton::Singleton;
use crate::model::cluster::Host;
use crate::model::details::Environment;
use crate::model::remote::{Contact, Unreachable};
use crate::model::time::{Backoff, Timestamp};
use crate::store::{Store, Stored};

/// How long a host takes no run at all after a shortage.
const PAUSE: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
/// Each such time without a further shortage doubles the runs that the host may have.
const RECOVERY_STEP: Duration = Duration::from_secs(10);
const SHORTAGE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Hosts {
    contacts: Singleton<BTreeMap<String, Contact>>,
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

fn ssh_environment_of(host: &str) -> String {
    format!("ssh environment {host}")
}

impl Hosts {
    pub(super) fn load(store: &Store) -> Stored<Hosts> {
        Ok(Hosts { contacts: Singleton::load(store, "contacts")?, shortages: HashMap::default() })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.contacts.flush(store)
    }

    pub fn has_contacts(&self) -> bool {
        !self.contacts.is_empty()
    }

    pub(super) fn contact(&self, host: &str) -> Option<&Contact> {
        self.contacts.get(host)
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

    /// Returns whether more has changed than the host's load. Only then is it stored.
    pub(super) fn note_contact(&mut self, host: &str, contact: Contact) -> bool {
        let outline = |contact: &Contact| match contact {
            Contact::Up { sample, .. } => Ok((sample.processors, sample.memory.total)),
            Contact::Down(why) => Err(why.clone()),
        };
        let is_news = self.contacts.get(host).map(outline) != Some(outline(&contact));
        let contacts = if is_news { self.contacts.edit() } else { self.contacts.edit_in_memory() };
        contacts.insert(host.to_owned(), contact);
        is_news
    }

    pub(super) fn forget_contact(&mut self, host: &str) {
        self.contacts.edit().remove(host);
    }

    /// A link has no variables of its own, and `ssh` may need the user's.
    pub fn ssh_environment(&self, store: &Store, host: &str) -> Stored<Environment> {
        Ok(store.fact(&ssh_environment_of(host))?.unwrap_or_default())
    }

    pub fn set_ssh_environment(&self, store: &Store, host: &str, environment: &Environment) -> Stored {
        store.set_fact(&ssh_environment_of(host), environment)
    }

    pub(super) fn forget_ssh_environment(&self, store: &Store, host: &str) -> Stored {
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
