//! What is remembered of finished jobs: finding them, trying them again, and forgetting them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Outcome, Spool, refuse};
use crate::model::collections::InsertAll;
use crate::model::ids::{JobId, TaskName};
use crate::model::job::{DependencyKind, Holds, JobSpec};
use crate::model::pattern;
use crate::model::run;
use crate::model::run::Ending;
use crate::model::selection::JobName;
use crate::model::tasks::TaskSet;
use crate::protocol::{Checks, Log, Notice};
use crate::store::Stored;
use crate::syntax::join;

const PRUNING_INTERVAL: Duration = Duration::from_secs(60);
/// Whatever the settings say, a waiter gets this long to hear of an end.
const LEAST_KEPT: Duration = Duration::from_secs(600);

pub(super) fn log_of(ending: &Ending) -> Option<Log> {
    Some(Log {
        task: TaskName { job: ending.job, task: ending.task_ids().next()? },
        streams: ending.traces.as_ref()?.streams.clone(),
    })
}

impl Spool {
    /// A number stands for itself, whether or not there is such a job.
    pub(super) fn jobs_past_or_present(&self, names: &[JobName], with_namesakes: bool) -> Stored<BTreeSet<JobId>> {
        let mut ids = BTreeSet::new();
        for name in names {
            match (name, self.find_jobs(name)) {
                (JobName::Number(id), _) => _ = ids.insert(*id),
                (JobName::Pattern(wanted), live) if live.is_empty() || with_namesakes => {
                    let owner = &self.caller.name;
                    let finished = if with_namesakes {
                        self.store.names_of_finished(owner)?
                    } else {
                        self.store.latest_by_name(owner)?
                    };
                    ids.extend(
                        finished
                            .into_iter()
                            .filter(|(name, _)| pattern::matches(wanted, name))
                            .map(|(_, id)| id)
                            .chain(live),
                    );
                }
                (_, live) => ids.extend(live),
            }
        }
        Ok(ids)
    }

    pub(super) fn endings(&self, job: JobId) -> Stored<Vec<Ending>> {
        Ok(self.store.endings_of(job, 0)?.into_iter().map(|(_, ending)| ending).collect())
    }

    /// In the order of the tasks.
    pub(super) fn logs(&self, id: JobId) -> Outcome<Vec<Log>> {
        let mut logs: BTreeMap<_, _> =
            self.endings(id)?.iter().filter_map(log_of).map(|log| (log.task.task, log)).insert_all();
        if let Some(job) = self.jobs.get(&id) {
            let details = self.store.details(id)?;
            for run in self.runs_of(id) {
                let task = job.task_name(run.id.task);
                logs.extend(self.streams(job, run, &details).map(|streams| (task.task, Log { task, streams })));
            }
        }
        Ok(logs.into_values().collect())
    }

    /// The new job has the old one's range, so `SGE_TASK_FIRST` and `SGE_TASK_LAST` stay as they were.
    pub(super) fn retry(&mut self, id: JobId, holds: Holds) -> Outcome<Vec<Notice>> {
        let endings = self.endings(id)?;
        let failed: TaskSet =
            endings.iter().filter(|ending| ending.outcome.failed()).flat_map(|ending| ending.tasks.ranges()).collect();
        let job = match self.jobs.get(&id).cloned().map_or_else(|| self.store.failed_job(id), |job| Ok(Some(job)))? {
            None if endings.is_empty() => return refuse(format!("there is no job {id}")),
            _ if failed.is_empty() => return refuse(format!("no task of job {id} has failed")),
            None => return refuse(format!("job {id}'s script is no longer kept")),
            Some(job) if !self.owns(&job.demand.owner) => {
                return refuse(format!("denied: job {id} is {}'s", job.demand.owner));
            }
            Some(job) => job,
        };
        if let Some(needed) = job
            .attributes
            .dependency(DependencyKind::Success)
            .filter(|_| endings.iter().any(|ending| matches!(ending.outcome, run::Outcome::Failed { .. })))
        {
            return refuse(format!(
                "job {id} needed job {} to succeed; try that again, and submit this one anew with -after_ok",
                join(&needed.jobs, ", ")
            ));
        }
        let mut spec = JobSpec { holds, ..job.spec(self.store.details(id)?) };
        if spec.details.session.is_some() {
            return refuse("denied: only batch jobs can be tried again");
        }
        // What it waited for is over.
        (spec.attributes.dependencies, spec.attributes.start_after) = (Vec::new(), None);
        let has_lost_privileges = self.drop_privileges(&mut spec);
        super::sizes::check_job(&spec)?;
        self.may_submit(&spec)?;
        let remark = spec
            .attributes
            .array
            .map(|range| Notice::Remark(format!("It has only the tasks that failed: {}", range.describe(&failed))));
        let mut notices = self.submit_tasks(spec, failed, Checks { is_verified: true, ..Checks::default() })?;
        notices.extend(remark);
        if has_lost_privileges {
            notices.push(Notice::Warning(
                "the priority and tickets that only an operator can give were not copied".to_owned(),
            ));
        }
        Ok(notices)
    }

    pub(super) fn prune_history(&mut self) -> Stored {
        if self.now.since(self.pruned_at) >= PRUNING_INTERVAL {
            let (kept, now) = (self.cluster.settings.history, self.now);
            let is_due = |ending: &Ending, later: i64| {
                let age = now.since(ending.ended);
                age >= LEAST_KEPT
                    && (later >= kept.records.into()
                        || kept.days.is_some_and(|days| age.as_secs() >= u64::from(days) * 86_400))
            };
            if !self.store.prune_history(is_due)? {
                self.pruned_at = now;
            }
        }
        Ok(())
    }
}
