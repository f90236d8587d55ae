//! Who waits for whom, and which jobs are to end because they can never run.

use std::collections::BTreeMap;

use super::lists::Lists;
use crate::model::ids::{JobId, TaskId};
use crate::model::job::{Abandonment, AbandonmentCause, Dependency, DependencyKind, Job};
use crate::model::job_set::JobSet;
use crate::model::tasks::TaskRange;
use crate::store::{Store, Stored};

#[derive(Default)]
pub(super) struct Dependencies {
    /// Each job with the live ones that name it in their own record. It may have left the spool, and may come back.
    successors: BTreeMap<(JobId, DependencyKind), JobSet>,
    /// Those that wait for some of an array's tasks: under the task, if it is only one.
    task_successors: BTreeMap<(JobId, Option<TaskId>), JobSet>,
    pub lists: Lists,
    /// The latest last, each with its row once it is stored. One that is over within a commit never is.
    abandonments: Vec<(Option<i64>, Abandonment)>,
    abandoned: JobSet,
    finished_rows: Vec<i64>,
}

fn key_of((job, range): &(JobId, TaskRange)) -> (JobId, Option<TaskId>) {
    (*job, (range.count() == 1).then(|| range.task_at(0)))
}

impl Dependencies {
    pub fn load(store: &Store, live: impl FnOnce() -> JobSet) -> Stored<Dependencies> {
        let mut dependencies = Dependencies { lists: Lists::load(store, live)?, ..Dependencies::default() };
        for (row, abandonment) in store.abandonments()? {
            dependencies.abandoned.add_all(&abandonment.jobs);
            dependencies.abandonments.push((Some(row), abandonment));
        }
        Ok(dependencies)
    }

    pub fn flush(&mut self, store: &Store) -> Stored {
        for row in std::mem::take(&mut self.finished_rows) {
            store.remove_abandonment(row)?;
        }
        let stored = self.abandonments.partition_point(|(row, _)| row.is_some());
        for (row, abandonment) in &mut self.abandonments[stored..] {
            *row = Some(store.add_abandonment(abandonment)?);
        }
        self.lists.flush(store)
    }

    pub fn link(&mut self, job: &Job) {
        for Dependency { kind, jobs, lists, tasks, .. } in &job.attributes.dependencies {
            for part in tasks {
                self.task_successors.entry(key_of(part)).or_default().insert(job.id);
            }
            for predecessor in jobs {
                self.successors.entry((*predecessor, *kind)).or_default().insert(job.id);
            }
            for listed in lists {
                self.lists.add_waiter(*listed, *kind, job.id);
            }
        }
    }

    pub fn unlink(&mut self, job: &Job) {
        for Dependency { kind, jobs, lists, tasks, .. } in &job.attributes.dependencies {
            for key in tasks.iter().map(key_of) {
                let Some(successors) = self.task_successors.get_mut(&key) else { continue };
                successors.remove(job.id);
                if successors.is_empty() {
                    self.task_successors.remove(&key);
                }
            }
            for predecessor in jobs {
                self.unlink_from(*predecessor, *kind, job.id);
            }
            for listed in lists {
                self.lists.remove_waiter(*listed, *kind, job.id);
            }
        }
    }

    pub fn unlink_from(&mut self, predecessor: JobId, kind: DependencyKind, job: JobId) {
        let Some(successors) = self.successors.get_mut(&(predecessor, kind)) else { return };
        successors.remove(job);
        if successors.is_empty() {
            self.successors.remove(&(predecessor, kind));
        }
    }

    /// For a job that has left the spool. Adds the successors that may now start to `freed`.
    pub fn remove(&mut self, job: &Job, freed: &mut JobSet) {
        self.unlink(job);
        let mut failing = JobSet::default();
        for kind in DependencyKind::ALL {
            if let Some(successors) = self.successors.get(&(job.id, kind)) {
                if kind == DependencyKind::Success && job.tasks.failed {
                    failing = successors.clone();
                } else {
                    freed.add_all(successors);
                }
            }
        }
        self.lists.remove_member(job.id, job.tasks.failed, freed, &mut failing);
        self.abandon(failing, AbandonmentCause::FailedPredecessor(job.id));
    }

    pub fn successors_by(&self, job: JobId, kind: DependencyKind) -> impl Iterator<Item = &JobSet> {
        self.successors.get(&(job, kind)).into_iter().chain(self.lists.waiters_for(job, kind))
    }

    /// Some may be in more than one of the sets.
    pub fn successors(&self, job: JobId) -> impl Iterator<Item = (DependencyKind, &JobSet)> {
        DependencyKind::ALL
            .into_iter()
            .flat_map(move |kind| self.successors_by(job, kind).map(move |jobs| (kind, jobs)))
            .chain(self.task_successors(job, TaskId(0), TaskId(u32::MAX)).map(|jobs| (DependencyKind::Success, jobs)))
    }

    /// At least those that wait for a task from `first` to `last`.
    pub fn task_successors(&self, job: JobId, first: TaskId, last: TaskId) -> impl Iterator<Item = &JobSet> {
        let single = self.task_successors.range((job, Some(first))..=(job, Some(last))).map(|(_, jobs)| jobs);
        self.task_successors.get(&(job, None)).into_iter().chain(single)
    }

    pub fn abandon(&mut self, jobs: JobSet, cause: AbandonmentCause) {
        if !jobs.is_empty() {
            self.abandoned.add_all(&jobs);
            self.abandonments.push((None, Abandonment { cause, jobs }));
        }
    }

    pub fn is_abandoned(&self, job: JobId) -> bool {
        self.abandoned.contains(job)
    }

    pub fn count_abandonments(&self) -> usize {
        self.abandonments.len()
    }

    /// From the latest abandonment, so that a small one does not wait for a large one.
    pub fn take_abandoned(&mut self) -> Option<(JobId, AbandonmentCause)> {
        let (row, Abandonment { cause, jobs }) = self.abandonments.last_mut()?;
        let (job, cause) = (jobs.pop_first().unwrap_or_default(), cause.clone());
        if jobs.is_empty() {
            self.finished_rows.extend(*row);
            self.abandonments.pop();
        }
        // Tasks that outlive this one must not start before an earlier one has ended them.
        let leaves_tasks = matches!(cause, AbandonmentCause::FailedPeers(..));
        if !leaves_tasks || !self.abandonments.iter().any(|(_, other)| other.jobs.contains(job)) {
            self.abandoned.remove(job);
        }
        Some((job, cause))
    }
}
