//! When to look at jobs again, and the pauses after runs that have come back. None of it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;

use crate::model::ids::{JobId, RunId, TaskId};
use crate::model::tasks::TaskSet;
use crate::model::time::{Backoff, Timestamp};

/// How long a task rests after it has come back, so that one that keeps failing cannot spin.
pub const REST: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };

#[derive(Default)]
pub struct Timers {
    /// Each job's next alarm, by the time and by the job.
    alarms: BTreeSet<(Timestamp, JobId)>,
    alarm_of: BTreeMap<JobId, Timestamp>,
    backoffs: HashMap<JobId, Backoffs>,
}

#[derive(Default)]
struct Backoffs {
    /// None of the job's tasks starts before then.
    of_job: Timestamp,
    /// By when they may start again.
    of_tasks: BTreeMap<Timestamp, TaskSet>,
    /// How often each task has come back.
    returns: HashMap<TaskId, u32>,
}

impl Timers {
    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.first().map(|(due, _)| *due)
    }

    /// For the earliest that is still ahead, of these moments and of the ends of the job's backoffs.
    pub(in crate::state) fn set_alarm(&mut self, job: JobId, moments: [Option<Timestamp>; 3], now: Timestamp) {
        let backoffs =
            self.backoffs.get(&job).into_iter().flat_map(|backoffs| backoffs.of_tasks.keys().chain([&backoffs.of_job]));
        let next = moments.iter().flatten().chain(backoffs).copied().filter(|moment| *moment > now).min();
        self.clear_alarm(job);
        if let Some(next) = next {
            self.alarms.insert((next, job));
            self.alarm_of.insert(job, next);
        }
    }

    fn clear_alarm(&mut self, job: JobId) {
        if let Some(due) = self.alarm_of.remove(&job) {
            self.alarms.remove(&(due, job));
        }
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Option<JobId> {
        let &(_, job) = self.alarms.first().filter(|(due, _)| *due <= now)?;
        self.clear_alarm(job);
        Some(job)
    }

    pub(super) fn forget_job(&mut self, job: JobId) {
        self.clear_alarm(job);
        self.backoffs.remove(&job);
    }

    pub fn is_resting(&self, job: JobId, now: Timestamp) -> bool {
        self.backoffs.get(&job).is_some_and(|backoffs| backoffs.of_job > now)
    }

    pub fn resting_tasks(&self, job: JobId, now: Timestamp) -> impl Iterator<Item = &TaskSet> {
        let all = self.backoffs.get(&job).into_iter().flat_map(|backoffs| &backoffs.of_tasks);
        all.filter(move |(until, _)| **until > now).map(|(_, tasks)| tasks)
    }

    pub fn returns_of(&self, run: RunId) -> u32 {
        self.backoffs.get(&run.job).and_then(|backoffs| backoffs.returns.get(&run.task)).copied().unwrap_or(0)
    }

    /// It takes effect with the job's next transition, as `back_off` does.
    pub fn rest_until(&mut self, job: JobId, moment: Timestamp) {
        let backoffs = self.backoffs.entry(job).or_default();
        backoffs.of_job = backoffs.of_job.max(moment);
    }

    /// For a run whose task waits again, and may meet the same trouble. `task` is its position.
    pub fn back_off(&mut self, run: RunId, task: &TaskSet, now: Timestamp) {
        let backoffs = self.backoffs.entry(run.job).or_default();
        let returns = backoffs.returns.entry(run.task).or_default();
        backoffs.of_tasks.retain(|until, _| *until > now);
        backoffs.of_tasks.entry(now + REST.after(*returns)).or_default().add(task);
        *returns = returns.saturating_add(1);
        // The other tasks may meet it too, and must not all be tried at once.
        self.rest_until(run.job, now + REST.first);
    }

    pub fn forget_returns(&mut self, run: RunId) {
        if let Some(backoffs) = self.backoffs.get_mut(&run.job) {
            backoffs.returns.remove(&run.task);
        }
    }

    pub(in crate::state) fn end_backoffs(&mut self) {
        for backoffs in self.backoffs.values_mut() {
            (backoffs.of_job, backoffs.of_tasks) = Default::default();
        }
    }
}
