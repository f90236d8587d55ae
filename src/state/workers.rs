//! The workers in Slurm, and whose workers keep failing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::singleton::Singleton;
use crate::model::ids::WorkerId;
use crate::model::time::Timestamp;
use crate::model::worker::{FailureStreak, Worker};
use crate::store::{Store, Stored};

/// A streak is forgotten when nobody has tried again for so long.
const STREAK_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Workers {
    by_id: BTreeMap<WorkerId, Worker>,
    unsaved: BTreeSet<WorkerId>,
    streaks: Singleton<Vec<FailureStreak>>,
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
        Ok(Workers { by_id, unsaved, streaks: Singleton::load(store, "worker failures")?, gone, sized_at })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        for id in std::mem::take(&mut self.unsaved) {
            match self.by_id.get(&id) {
                Some(worker) => store.put_worker(worker)?,
                None => store.remove_worker(id)?,
            }
        }
        self.streaks.flush(store)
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
        let is_mended = |streak: &FailureStreak| {
            streak.host == worker.host && streak.user == worker.tenant.user && streak.is_mended_at(now)
        };
        if has_finished && self.streaks.iter().any(is_mended) {
            self.streaks.edit().retain(|streak| !is_mended(streak));
        }
    }

    pub fn streaks(&self) -> &[FailureStreak] {
        &self.streaks
    }

    pub fn streak(&self, host: &str, user: &str) -> Option<&FailureStreak> {
        self.streaks.iter().find(|streak| streak.host == host && streak.user == user)
    }

    /// Workers that were asked for together count as one failure.
    pub fn note_failure(&mut self, worker: &Worker, reason: String, now: Timestamp) {
        let (host, user) = (worker.host.clone(), worker.tenant.user.clone());
        let failures = self.streak(&host, &user).map_or(1, |known| {
            if worker.asked <= known.last { known.failures } else { known.failures.saturating_add(1) }
        });
        let streaks = self.streaks.edit();
        streaks.retain(|streak| streak.host != host || streak.user != user);
        streaks.push(FailureStreak { host, user, failures, last: now, reason, had_served: worker.finished_tasks > 0 });
    }

    pub(super) fn forget_streaks_on(&mut self, host: &str) {
        if self.streaks.iter().any(|streak| streak.host == host) {
            self.streaks.edit().retain(|streak| streak.host != host);
        }
    }

    pub fn forget_old_streaks(&mut self, now: Timestamp) {
        let is_old = |streak: &FailureStreak| now.since(streak.next_try()) >= STREAK_LIFETIME;
        if self.streaks.iter().any(is_old) {
            self.streaks.edit().retain(|streak| !is_old(streak));
        }
    }
}
