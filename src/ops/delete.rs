//! Deleting jobs and tasks.

use super::{Outcome, Spool, refuse};
use crate::model::ids::{RunId, TaskName};
use crate::model::job::Job;
use crate::model::launch::{Effect, Order};
use crate::model::run::Run;
use crate::model::run::{self, Exit, StopReason};
use crate::model::selection::Selection;
use crate::model::tasks::TaskRange;
use crate::protocol::Notice;
use crate::store::Stored;

impl Spool {
    pub(super) fn delete(&mut self, selection: &Selection, force: bool) -> Outcome<Vec<Notice>> {
        self.for_each_job(selection, |spool, job, range| {
            if !spool.may_act_on(&job) {
                let (user, id) = (&spool.caller.name, job.id);
                return refuse(format!("{user} - you do not have the necessary privileges to delete the job \"{id}\""));
            }
            Ok(spool.delete_tasks(&job, range, force)?)
        })
    }

    pub(super) fn delete_tasks(&mut self, job: &Job, range: Option<TaskRange>, force: bool) -> Stored<Vec<Notice>> {
        let tasks = self.tasks_within(job, range);
        if let Some(range) = range.filter(|_| tasks.is_empty()) {
            return Ok(vec![Notice::NoSuchTasks { job: job.id, tasks: range }]);
        }
        let mut notices = Vec::new();
        let waiting = tasks.and(&job.tasks.waiting);
        if let Some(first) = waiting.first() {
            notices.push(match range {
                None => Notice::Deleted(TaskName { job: job.id, task: None }),
                Some(_) if waiting.count() == 1 => {
                    Notice::Deleted(TaskName { job: job.id, task: Some(job.range().task_at(first)) })
                }
                Some(_) => Notice::DeletedTasks { job: job.id, tasks: job.range().describe(&waiting) },
            });
            self.end_tasks(job.id, waiting, run::Outcome::Withdrawn)?;
            self.settle(job.id)?;
        }
        let runs: Vec<_> = self
            .runs_of(job.id)
            .filter(|run| tasks.overlaps(&job.range().only(run.id.task)))
            .map(|run| (run.id, run.stop_reason))
            .collect();
        let mut stopped = Vec::new();
        for (id, stop_reason) in runs {
            let is_repeated = stop_reason == Some(StopReason::Delete) && !force;
            stopped.push(if is_repeated {
                Notice::AlreadyDeleting(job.id)
            } else {
                Notice::Deleting { task: job.task_name(id.task), forced: force }
            });
            self.stop_run(id, StopReason::Delete, force)?;
        }
        stopped.extend(notices);
        Ok(stopped)
    }

    /// With `force` the run ends here and now, whether or not its shepherd can be reached.
    pub(super) fn stop_run(&mut self, id: RunId, stop_reason: StopReason, force: bool) -> Stored {
        self.change_run(id, |run| run.stop_reason = Some(stop_reason))?;
        // One that no link has fetched yet needs nobody's consent.
        let is_unsent = |run: &Run| run.remote.as_ref().is_some_and(|remote| remote.sent.is_none());
        let Some(run) = self.runs.get(&id).filter(|run| force || is_unsent(run)).cloned() else { return Ok(()) };
        let exit = Exit::killed(if run.is_on_its_way() { self.now } else { run.started }, self.now, None);
        self.cause_for(&run, Effect::Order(id, Order::KillNow));
        self.end_run(id, exit)
    }
}
