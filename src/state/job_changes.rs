//! The ways to change a job. Each keeps the scheduler, the history and the waiters in step with it.

use std::rc::Rc;

use super::Spool;
use super::jobs::NameMatch;
use crate::model::demand::Demand;
use crate::model::details::Details;
use crate::model::end_command::EndedJob;
use crate::model::ending::{Ending, Outcome, Traces};
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::{AbandonmentCause, Job, JobAttributes};
use crate::model::job_set::JobSet;
use crate::model::run::Run;
use crate::model::statistics::Counter;
use crate::model::tally::FinalState;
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
    pub fn add_job(&mut self, id: JobId, Admitted { attributes, demand, matches }: Admitted, holds: Holds) {
        let tasks = &attributes.all_tasks();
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
        self.stop_if_failed_too_often(id);
        self.offer(id);
    }

    /// For a job that has left the spool. The caller resumes some of its tasks at once.
    pub fn bring_back(&mut self, job: Job, Admitted { attributes, demand, matches }: Admitted) -> Stored {
        self.store.remove_failed_job(job.id)?;
        self.jobs.insert_again(Box::new(Job { attributes, demand, ..job }), &matches);
        // The history of a job that is not stored as live would be pruned, and its details with that.
        self.flush_jobs()
    }

    /// A job leaves the spool with its last task, once that one's run has been released.
    pub fn transition(&mut self, id: JobId, tasks: &TaskSet, event: &TaskEvent) {
        self.withdraw(id);
        self.jobs.transition(id, tasks, event);
        self.outbox.tell_waiters(id);
        if self.jobs.get(id).is_some_and(|job| job.tasks.waiting.is_empty()) && self.runs.of(id).next().is_none() {
            self.jobs.remove(id);
            self.wants_pass |= self.claims.forget(id);
        } else {
            self.stop_if_failed_too_often(id);
            self.offer(id);
        }
    }

    /// `-max_fails`. Tasks that are on their way to another host count as waiting.
    fn stop_if_failed_too_often(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id).filter(|job| job.has_failed_too_often()) else { return };
        let is_to_recall = |run: &Run| run.is_on_its_way() && !run.is_recalled() && run.stop_reason.is_none();
        if !job.tasks.waiting.is_empty() || self.runs.of(id).any(is_to_recall) {
            self.jobs.abandon(JobSet::from_iter([id]), AbandonmentCause::TooManyFailures);
        }
    }

    /// The transition to the end, with its line of history.
    pub fn end_tasks(&mut self, id: JobId, tasks: TaskSet, outcome: Outcome, traces: Option<Box<Traces>>) -> Stored {
        let Some(job) = self.jobs.get(id) else { return Ok(()) };
        let is_parked = matches!(outcome, Outcome::Withdrawn) && tasks.and(&job.tasks.errors.tasks()) == tasks;
        let error = job.tasks.errors.iter().find(|(_, parked)| is_parked && parked.overlaps(&tasks));
        // Users delete single jobs by the thousand. One that nobody needs and that has never run is not worth its room.
        let is_forgettable = matches!(outcome, Outcome::Withdrawn)
            && job.tasks.tried.is_empty()
            && job.attributes.array.is_none()
            && !self.jobs.successors(id).any(|(kind, _)| kind.needs_success());
        let ending = Ending {
            error: error.map(|(reason, _)| reason.cause.trim_start_matches("error: ").to_owned()),
            tried: if matches!(outcome, Outcome::Withdrawn) { tasks.and(&job.tasks.tried) } else { TaskSet::default() },
            job: id,
            name: job.attributes.name.to_string(),
            owner: job.demand.owner.clone(),
            array: job.attributes.array,
            tasks,
            submitted: job.submitted,
            ended: self.now,
            outcome,
            traces,
        };
        let (fate, seconds) = (ending.fate(), ending.seconds().unwrap_or(0.0));
        let event = TaskEvent::Ended { fate, seconds, is_retryable: fate != FinalState::Done && !is_forgettable };
        let is_last = job.attributes.has_end_command
            && self.runs.of(id).next().is_none()
            && job.tasks.waiting.without(&ending.tasks).is_empty();
        if is_last {
            let mut tally = job.tasks.tally();
            tally.add(fate, ending.tasks.count(), seconds);
            let (name, owner, tasks) = (ending.name.clone(), ending.owner.clone(), job.attributes.all_tasks().count());
            let details = Details { script: None, ..self.store.details(id)? };
            self.end_commands
                .add(&self.store, &EndedJob { id, name, owner, tasks, tally, last_fate: fate, details })?;
        }
        self.jobs.tell_task_successors(id, &ending.tasks, ending.outcome.succeeded());
        self.transition(id, &ending.tasks, &event);
        self.store.add_ending(ending)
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
        self.scheduler.withdraw(id, self.raised_offers.remove(&id).as_ref().unwrap_or(&job.demand));
        // What was set aside for it, or kept from others for its sake, may now go to them.
        self.wants_pass |=
            job.demand.reserve || self.config.cluster().has_share_caps() || self.claims.of(id).next().is_some();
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
