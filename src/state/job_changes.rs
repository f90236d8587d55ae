//! The ways to change a job. Each keeps the scheduler, the history and the waiters in step with it.

use std::rc::Rc;

use super::Spool;
use super::jobs::NameMatch;
use crate::model::demand::Demand;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::{Job, JobAttributes};
use crate::model::run::{Ending, Outcome, Traces};
use crate::model::statistics::Counter;
use crate::model::task_life::{TaskEvent, Tasks};
use crate::model::tasks::TaskSet;
use crate::store::Stored;

/// A job's attributes and demand as they have passed all checks.
pub struct Admitted {
    pub attributes: JobAttributes,
    pub demand: Rc<Demand>,
    /// What its dependencies wait for besides the jobs that they have.
    pub matches: Vec<NameMatch>,
}

impl Spool {
    pub fn add_job(
        &mut self,
        id: JobId,
        Admitted { attributes, demand, matches }: Admitted,
        tasks: &TaskSet,
        holds: Holds,
    ) {
        self.header.use_job_numbers_through(id);
        self.count(Counter::Submitted, tasks.count().into());
        let job = Job { id, submitted: self.now, attributes, demand, tasks: Tasks::default() };
        self.jobs.insert(Box::new(job), &matches);
        self.jobs.transition(id, tasks, &TaskEvent::HoldsChanged { set: holds, release: Holds::empty() });
        self.transition(id, tasks, &TaskEvent::Submitted);
    }

    pub fn respecify(&mut self, id: JobId, Admitted { attributes, demand, matches }: Admitted) {
        self.withdraw(id);
        self.jobs.respecify(id, attributes, demand, &matches);
        self.offer(id);
    }

    /// A job leaves the spool with its last task, once that one's run has been released.
    pub fn transition(&mut self, id: JobId, tasks: &TaskSet, event: &TaskEvent) {
        self.withdraw(id);
        self.jobs.transition(id, tasks, event);
        self.outbox.tell_waiters(id);
        if self.jobs.get(id).is_some_and(|job| job.tasks.waiting.is_empty()) && self.runs.of(id).next().is_none() {
            self.jobs.remove(id);
        } else {
            self.offer(id);
        }
    }

    /// The transition to the end, with its line of history.
    pub fn end_tasks(&mut self, id: JobId, tasks: TaskSet, outcome: Outcome, traces: Option<Box<Traces>>) -> Stored {
        let Some(job) = self.jobs.get(id) else { return Ok(()) };
        let event = TaskEvent::Ended { succeeded: outcome.succeeded(), is_retryable: outcome.failed() };
        let is_parked = matches!(outcome, Outcome::Withdrawn) && tasks.and(&job.tasks.errors.tasks()) == tasks;
        let error = job.tasks.errors.iter().find(|(_, parked)| is_parked && parked.overlaps(&tasks));
        let ending = Ending {
            error: error.map(|(reason, _)| reason.cause.trim_start_matches("error: ").to_owned()),
            job: id,
            name: job.attributes.name.clone(),
            owner: job.demand.owner.clone(),
            array: job.attributes.array,
            tasks,
            submitted: job.submitted,
            ended: self.now,
            outcome,
            traces,
        };
        self.jobs.tell_task_successors(id, &ending.tasks, ending.outcome.succeeded());
        self.transition(id, &ending.tasks, &event);
        self.store.add_ending(&ending)
    }

    /// For a job that has had to wait for room in a cache. The timer is stored, and never begins again.
    pub fn defer(&mut self, id: JobId) {
        if self.jobs.get(id).is_some_and(|job| job.tasks.deferred.is_none()) {
            self.jobs.defer(id, self.now);
            self.offer(id);
        }
    }

    fn withdraw(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id) else { return };
        self.scheduler.withdraw(id, &job.demand);
        // What was set aside for it, or kept from others for its sake, may now go to them.
        self.wants_pass |= job.demand.reserve || self.config.cluster().has_share_caps();
    }

    /// None of the user's jobs starts until `resume_jobs_of`.
    pub fn pause_jobs_of(&mut self, owner: &str) {
        self.scheduler.pause(owner);
    }

    pub fn resume_jobs_of(&mut self, owner: &str) {
        self.scheduler.resume(owner);
        self.wants_pass = true;
    }
}
