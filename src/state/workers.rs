//! The workers in Slurm, and whose workers keep failing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::singleton::Singleton;
use crate::model::ids::WorkerId;
use crate::model::time::Timestamp;
use crate::model::worker::{Setback, Worker};
use crate::store::{Store, Stored};

/// A setback is forgotten when nobody has tried again for so long.
const SETBACK_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Workers {
    by_id: BTreeMap<WorkerId, Worker>,
    unsaved: BTreeSet<WorkerId>,
    setbacks: Singleton<Vec<Setback>>,
    /// How many have gone since the spool was opened.
    gone: u64,
    /// When the pools were last fitted to the backlog.
    pub sized_at: Timestamp,
}

impl Workers {
    pub(super) fn load(store: &Store) -> Stored<Workers> {
        let mut by_id = BTreeMap::new();
        by_id.extend(store.workers()?.into_iter().map(|worker| (worker.id, worker)));
        let (unsaved, gone, sized_at) = Default::default();
        Ok(Workers { by_id, unsaved, setbacks: Singleton::load(store, "worker setbacks")?, gone, sized_at })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        for id in std::mem::take(&mut self.unsaved) {
            match self.by_id.get(&id) {
                Some(worker) => store.put_worker(worker)?,
                None => store.remove_worker(id)?,
            }
        }
        self.setbacks.flush(store)
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Worker> {
        self.by_id.values()
    }

    pub fn on<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a Worker> {
        self.iter().filter(move |worker| worker.host == host)
    }

    pub fn get(&self, id: WorkerId) -> Option<&Worker> {
        self.by_id.get(&id)
    }

    /// Returns whether that has changed anything.
    pub(super) fn put(&mut self, worker: Worker) -> bool {
        let is_new = self.by_id.get(&worker.id) != Some(&worker);
        if is_new {
            self.unsaved.insert(worker.id);
            self.by_id.insert(worker.id, worker);
        }
        is_new
    }

    /// Returns how many have gone so far.
    pub(super) fn remove(&mut self, id: WorkerId) -> u64 {
        self.by_id.remove(&id);
        self.unsaved.insert(id);
        self.gone += 1;
        self.gone
    }

    /// It is not worth a write of its own.
    pub fn note_need(&mut self, id: WorkerId, now: Timestamp) {
        if let Some(worker) = self.by_id.get_mut(&id) {
            worker.last_needed = now;
        }
    }

    /// It is not worth a write either.
    pub fn note_report(&mut self, id: WorkerId, now: Timestamp) {
        if let Some(worker) = self.by_id.get_mut(&id) {
            worker.last_heard = now;
        }
    }

    /// For a task that has run there, and has occupied so many core-seconds.
    pub(super) fn count_task(&mut self, id: WorkerId, occupied: f64, has_finished: bool, now: Timestamp) {
        let Some(worker) = self.by_id.get_mut(&id) else { return };
        worker.occupied += occupied;
        worker.finished_tasks += u64::from(has_finished);
        self.unsaved.insert(id);
        let is_mended = |setback: &Setback| {
            setback.host == worker.host && setback.user == worker.tenant.user && setback.is_mended_at(now)
        };
        if has_finished && self.setbacks.iter().any(is_mended) {
            self.setbacks.edit().retain(|setback| !is_mended(setback));
        }
    }

    pub fn setbacks(&self) -> &[Setback] {
        &self.setbacks
    }

    pub fn setback(&self, host: &str, user: &str) -> Option<&Setback> {
        self.setbacks.iter().find(|setback| setback.host == host && setback.user == user)
    }

    /// Workers that were asked for together count as one failure.
    pub fn note_failure(&mut self, worker: &Worker, reason: String, now: Timestamp) {
        let (host, user) = (worker.host.clone(), worker.tenant.user.clone());
        let failures = self.setback(&host, &user).map_or(1, |known| {
            if worker.asked <= known.last { known.failures } else { known.failures.saturating_add(1) }
        });
        let setbacks = self.setbacks.edit();
        setbacks.retain(|setback| setback.host != host || setback.user != user);
        setbacks.push(Setback { host, user, failures, last: now, reason, had_served: worker.finished_tasks > 0 });
    }

    pub(super) fn forget_setbacks_on(&mut self, host: &str) {
        if self.setbacks.iter().any(|setback| setback.host == host) {
            self.setbacks.edit().retain(|setback| setback.host != host);
        }
    }

    pub fn forget_old_setbacks(&mut self, now: Timestamp) {
        let is_old = |setback: &Setback| now.since(setback.next_try()) >= SETBACK_LIFETIME;
        if self.setbacks.iter().any(is_old) {
            self.setbacks.edit().retain(|setback| !is_old(setback));
        }
    }
}
