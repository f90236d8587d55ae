//! Pauses after runs that have come back, so that nothing that keeps failing can spin. None of it is stored.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

use super::Spool;
use crate::model::ids::{JobId, RunId, TaskId};
use crate::model::run::Run;
use crate::model::tasks::TaskSet;
use crate::model::time::Timestamp;

/// How long a job rests after one of its tasks has come back. The task's own rest doubles each time, up to the longest.
pub(super) const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);

/// The same for a host that has run out of processes or descriptors.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Each such time without a further shortage doubles the runs that the host may have.
const RECOVERY_STEP: Duration = Duration::from_secs(10);
const SHORTAGE_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Setbacks {
    /// How often each task has come back.
    returns: HashMap<JobId, HashMap<TaskId, u32>>,
    /// The tasks that rest, by when they may start again.
    rests: HashMap<JobId, BTreeMap<Timestamp, TaskSet>>,
    /// By host.
    shortages: HashMap<String, Shortage>,
}

struct Shortage {
    since: Timestamp,
    /// How many there have been in a row.
    count: u32,
    most_runs: usize,
    /// Runs up to this serial number started too early to know of it.
    last_run: u64,
    reason: String,
}

fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times)).min(longest)
}

impl Shortage {
    fn end_of_pause(&self) -> Timestamp {
        self.since + doubled(FIRST_PAUSE, self.count - 1, LONGEST_PAUSE)
    }

    fn allowed_runs(&self, now: Timestamp) -> usize {
        let steps = now.since(self.since).as_secs() / RECOVERY_STEP.as_secs();
        if now < self.end_of_pause() { 0 } else { self.most_runs.saturating_mul(1 << steps.min(16)) }
    }
}

impl Setbacks {
    pub fn returns_of(&self, run: RunId) -> u32 {
        self.returns.get(&run.job).and_then(|tasks| tasks.get(&run.task)).copied().unwrap_or(0)
    }

    pub fn forget_task(&mut self, run: RunId) {
        if let Some(tasks) = self.returns.get_mut(&run.job) {
            tasks.remove(&run.task);
        }
    }

    pub fn forget_job(&mut self, job: JobId) {
        self.returns.remove(&job);
        self.rests.remove(&job);
    }

    pub fn resting_tasks(&self, job: JobId, now: Timestamp) -> impl Iterator<Item = &TaskSet> {
        self.rests.get(&job).into_iter().flatten().filter(move |(until, _)| **until > now).map(|(_, tasks)| tasks)
    }

    pub fn end_rests(&mut self) {
        self.rests.clear();
    }

    /// Returns whether there was any shortage.
    pub fn expire_shortages(&mut self, now: Timestamp) -> bool {
        let had_any = !self.shortages.is_empty();
        self.shortages.retain(|_, shortage| shortage.since <= now && now.since(shortage.since) < SHORTAGE_LIFETIME);
        had_any
    }
}

impl Spool {
    /// None of the job's tasks starts before then.
    pub(super) fn rest_until(&mut self, job: JobId, moment: Timestamp) {
        let until = self.resting.entry(job).or_insert(moment);
        self.alarms.remove(&(*until, job));
        *until = moment.max(*until);
        self.alarms.insert((*until, job));
    }

    /// For a run whose task waits again, and may meet the same trouble.
    pub(super) fn back_off(&mut self, run: RunId) {
        let returns = self.setbacks.returns.entry(run.job).or_default().entry(run.task).or_default();
        let rest = doubled(FIRST_REST, *returns, LONGEST_REST);
        *returns = returns.saturating_add(1);
        if let Some(job) = self.jobs.get(&run.job) {
            let rests = self.setbacks.rests.entry(run.job).or_default();
            rests.retain(|until, _| *until > self.now);
            rests.entry(self.now + rest).or_default().add(&job.range().only(run.task));
            self.alarms.insert((self.now + rest, run.job));
        }
        // The other tasks may meet it too, and must not all be tried at once.
        self.rest_until(run.job, self.now + FIRST_REST);
    }

    /// For a run that found no process or descriptor. Its host goes on with half the runs, which leaves them room to fork.
    pub(super) fn note_shortage(&mut self, run: &Run, reason: &str) {
        let host = &run.grant.master.instance.host;
        let known = self.setbacks.shortages.get(host);
        if known.is_none_or(|known| run.id.serial > known.last_run) {
            let shortage = Shortage {
                since: self.now,
                count: known.map_or(1, |known| known.count.saturating_add(1)),
                most_runs: (self.count_runs_on(host) + 1).div_ceil(2),
                last_run: self.header.last_run,
                reason: reason.to_owned(),
            };
            self.log_error(&format_args!("{host} takes at most {} jobs for now: {reason}", shortage.most_runs));
            self.setbacks.shortages.insert(host.clone(), shortage);
        }
        if let Some(until) = self.setbacks.shortages.get(host).map(Shortage::end_of_pause) {
            self.rest_until(run.id.job, until);
        }
    }

    /// What a host has run short of, if it is to take no further run just now.
    pub(super) fn shortage_on(&self, host: &str) -> Option<&str> {
        let shortage = self.setbacks.shortages.get(host)?;
        (self.count_runs_on(host) >= shortage.allowed_runs(self.now)).then_some(&shortage.reason)
    }

    fn count_runs_on(&self, host: &str) -> usize {
        self.runs.values().filter(|run| run.grant.master.instance.host == host).count()
    }
}
