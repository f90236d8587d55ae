//! The states of queue instances: those that somebody has switched, and those that were last seen. And which hosts are drained.

use std::collections::BTreeMap;

use foldhash::HashMap;
use index_vec::IndexVec;

use super::singleton::Singleton;
use crate::model::cluster::Cluster;
use crate::model::ids::{InstanceId, InstanceName};
use crate::model::maintenance::{Drain, Note};
use crate::model::queue::{Condition, Switches};
use crate::model::time::Timestamp;
use crate::store::{Store, Stored};

pub struct Queues {
    switches: Singleton<BTreeMap<InstanceName, Switches>>,
    drains: Singleton<BTreeMap<String, Drain>>,
    /// As of the last tick.
    last_conditions: IndexVec<InstanceId, Condition>,
    /// When each instance's suspend thresholds last suspended or resumed a job.
    throttled_at: HashMap<InstanceName, Timestamp>,
}

impl Queues {
    pub(super) fn load(store: &Store) -> Stored<Queues> {
        let switches = Singleton::load(store, "switches")?;
        Ok(Queues {
            switches,
            drains: Singleton::load(store, "drains")?,
            last_conditions: IndexVec::new(),
            throttled_at: HashMap::default(),
        })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.drains.flush(store)?;
        self.switches.flush(store)
    }

    pub fn switched(&self) -> impl Iterator<Item = (&InstanceName, Condition)> {
        self.switches.iter().map(|(instance, switches)| (instance, switches.condition))
    }

    pub fn is_disabled(&self, instance: &InstanceName) -> bool {
        self.switches.get(instance).is_some_and(|switches| switches.condition.contains(Condition::DISABLED))
    }

    pub fn are_all_disabled(&self, cluster: &Cluster) -> bool {
        self.switches.len() >= cluster.instances.len()
            && self.switches.values().all(|switches| switches.condition.contains(Condition::DISABLED))
    }

    /// Why the instance is in the error state.
    pub fn error(&self, instance: &InstanceName) -> Option<&String> {
        self.switches.get(instance)?.error.as_ref()
    }

    pub fn note(&self, instance: &InstanceName) -> Option<&Note> {
        self.switches.get(instance)?.note.as_ref()
    }

    /// For an instance that is disabled.
    pub fn set_note(&mut self, instance: &InstanceName, note: Note) {
        if let Some(switches) = self.switches.edit().get_mut(instance) {
            switches.note = Some(note);
        }
    }

    pub fn drains(&self) -> impl Iterator<Item = (&String, &Drain)> {
        self.drains.iter()
    }

    pub fn drain(&self, host: &str) -> Option<&Drain> {
        self.drains.get(host)
    }

    /// Returns the one that it had.
    pub(super) fn set_drain(&mut self, host: &str, drain: Option<Drain>) -> Option<Drain> {
        match drain {
            Some(drain) => self.drains.edit().insert(host.to_owned(), drain),
            None => self.drains.edit().remove(host),
        }
    }

    /// Returns whether the flag was otherwise before.
    pub(super) fn switch(
        &mut self,
        instance: &InstanceName,
        flag: Condition,
        is_on: bool,
        error: Option<String>,
    ) -> bool {
        let all = self.switches.edit();
        let switches = all.entry(instance.clone()).or_default();
        let is_change = switches.condition.contains(flag) != is_on;
        switches.condition.set(flag, is_on);
        if flag == Condition::ERROR {
            switches.error = error;
        }
        if !switches.condition.contains(Condition::DISABLED) {
            switches.note = None;
        }
        if switches.condition.is_empty() {
            all.remove(instance);
        }
        is_change
    }

    /// Forgets the instances that have gone, and disables the new ones that are to start so.
    pub(super) fn follow(&mut self, old: &Cluster, new: &Cluster) {
        let last = |name| old.instance_ids.get(name).and_then(|id| self.last_conditions.get(*id)).copied();
        if !self.last_conditions.is_empty() {
            self.last_conditions =
                new.instances.iter().map(|instance| last(&instance.name).unwrap_or_default()).collect();
        }
        if self.drains.keys().any(|host| new.host(host).is_none()) {
            self.drains.edit().retain(|host, _| new.host(host).is_some());
        }
        self.switches.edit().retain(|name, _| new.instance_ids.contains_key(name));
        for instance in &new.instances {
            if instance.settings.starts_disabled && old.instance(&instance.name).is_none() {
                self.switch(&instance.name, Condition::DISABLED, true, None);
            }
        }
    }

    pub(super) fn rename_host(&mut self, old: &str, new: &str) {
        if let Some(drain) = self.set_drain(old, None) {
            self.set_drain(new, Some(drain));
        }
        let all = self.switches.edit();
        for (mut instance, switches) in std::mem::take(all) {
            if instance.host == old {
                new.clone_into(&mut instance.host);
            }
            all.insert(instance, switches);
        }
    }

    /// Returns the last ones.
    pub(super) fn note_conditions(
        &mut self,
        conditions: IndexVec<InstanceId, Condition>,
    ) -> IndexVec<InstanceId, Condition> {
        std::mem::replace(&mut self.last_conditions, conditions)
    }

    pub fn throttled_at(&self, instance: &InstanceName) -> Option<Timestamp> {
        self.throttled_at.get(instance).copied()
    }

    pub fn note_throttling(&mut self, instance: InstanceName, now: Timestamp) {
        self.throttled_at.insert(instance, now);
    }

    pub(super) fn forget_throttling(&mut self) {
        self.throttled_at.clear();
    }
}
