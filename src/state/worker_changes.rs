//! The ways to change a worker. Each keeps the scheduler and the links in step with it.

use std::time::Duration;

use super::Spool;
use crate::model::ids::WorkerId;
use crate::model::time::Timestamp;
use crate::model::worker::Worker;
use crate::sched::Backlog;
use crate::store::Stored;

/// A scheduler keeps the counters of workers that have gone, so it is made anew after so many.
const MOST_GONE: u64 = 1024;
/// Jobs that are too large for the last worker ask for no other, which might be larger.
const SHAPE_LIFETIME: Duration = Duration::from_secs(3600);

impl Spool {
    /// For a new worker, or one that may have changed.
    pub fn put_worker(&mut self, worker: Worker) {
        let known = self.workers.get(worker.id);
        let has_new_duty = known.is_none_or(|known| known.duty != worker.duty);
        if has_new_duty {
            self.outbox.wake_link(&worker.host);
        }
        if worker.lease.is_some() && (has_new_duty || known.is_some_and(|known| known.lease.is_none())) {
            self.outbox.wake_link(&worker.link());
        }
        self.wants_pass |= self.workers.put(worker);
    }

    /// For one that has no run any more, and has held its node until `end`.
    pub fn remove_worker(&mut self, id: WorkerId, end: Timestamp) -> Stored {
        let Some(worker) = self.workers.get(id) else { return Ok(()) };
        if let Some(record) = worker.record(end) {
            self.store.add_worker_record(&record)?;
            self.outbox.wake_link(&worker.link());
        }
        self.outbox.wake_link(&worker.host);
        self.wants_pass = true;
        if self.workers.remove(id).is_multiple_of(MOST_GONE) {
            self.renew_scheduler();
        }
        Ok(())
    }

    /// Whether a job goes to workers at all follows what the last one has found.
    pub fn learn_shape_from(&mut self, worker: &Worker) -> Stored {
        let Some(shape) = worker.shape() else { return Ok(()) };
        self.hosts.note_worker_shape(&worker.host, worker.pool, shape, self.now);
        self.follow_surroundings(self.naming().clone())
    }

    pub fn forget_stale_shapes(&mut self) -> Stored {
        let (workers, now) = (&self.workers, self.now);
        let has_forgotten = self.hosts.forget_worker_shapes(|host, precedent| {
            now.since(precedent.since) >= SHAPE_LIFETIME && workers.on(host).next().is_none()
        });
        if has_forgotten { self.follow_surroundings(self.naming().clone()) } else { Ok(()) }
    }

    pub fn backlog(&mut self) -> Backlog {
        if !self.scheduler.has_ready_jobs() {
            return Backlog::default();
        }
        let situation = self.situation();
        self.scheduler.backlog(&situation)
    }

    pub(super) fn show_workers_to_scheduler(&mut self) {
        let availability = |worker: &Worker| worker.availability(self.cluster().host_id(&worker.host)?, self.now);
        self.scheduler.observe_workers(self.workers.iter().filter_map(availability).collect());
    }
}
