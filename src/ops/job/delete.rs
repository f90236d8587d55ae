//! Deleting a job, or some of its tasks.

use crate::model::ending::Outcome;
use crate::model::ids::{JobId, TaskName};
use crate::model::run::StopReason;
use crate::model::tasks::TaskRange;
use crate::ops::context::Context;
use crate::ops::{OpResult, events, run};
use crate::protocol::{Denial, Notice};
use crate::render::events::{Happening, Tasks};
use crate::state::Spool;

pub(super) fn job(
    spool: &mut Spool,
    cx: &Context,
    id: JobId,
    range: Option<TaskRange>,
    force: bool,
) -> OpResult<Vec<Notice>> {
    let Some(job) = spool.jobs.get(id) else { return Ok(Vec::new()) };
    if !cx.caller.may_act_on(job) {
        return cx.caller.lacks_rank(Denial::MayNotDelete { user: cx.caller.name.clone(), job: id });
    }
    let tasks = spool.unfinished_tasks(job, range);
    if let Some(range) = range
        && tasks.is_empty()
    {
        return Ok(vec![Notice::NoSuchTasks { job: id, tasks: range }]);
    }
    let (mut notices, mut runs) = (Vec::new(), Vec::new());
    for run in spool.runs_within(job, &tasks) {
        let is_repeated = run.stop_reason == Some(StopReason::Delete) && !force;
        notices.push(if is_repeated {
            Notice::AlreadyDeleting(id)
        } else {
            Notice::Deleting { task: job.task_name(run.id.task), forced: force }
        });
        runs.push(run.id);
    }
    let mut waiting = tasks.and(&job.tasks.waiting);
    let is_repeated = waiting.is_empty() && notices.iter().all(|notice| matches!(notice, Notice::AlreadyDeleting(_)));
    let deletion = Happening::Deleted { tasks: Tasks::of(job, &tasks), is_forced: force };
    if let Some(first) = waiting.first() {
        notices.push(match range {
            None => Notice::Deleted(TaskName { job: id, task: None }),
            Some(_) if waiting.count() == 1 => {
                Notice::Deleted(TaskName { job: id, task: Some(job.range().task_at(first)) })
            }
            Some(_) => Notice::DeletedTasks { job: id, tasks: job.range().describe(&waiting) },
        });
        // Those in the error state end by themselves, so that the history keeps the cause.
        let parked = waiting.and(&job.tasks.errors.tasks());
        waiting.remove(&parked);
        for tasks in [parked, waiting].into_iter().filter(|tasks| !tasks.is_empty()) {
            spool.end_tasks(id, tasks, Outcome::Withdrawn, None)?;
        }
    }
    if !is_repeated {
        events::record(spool, cx, deletion);
    }
    for run in runs {
        let deleter = format!("{}@{}", cx.caller.name, cx.caller.host_name(spool));
        spool.change_run(run, |run| run.deleted_by = Some(deleter));
        run::stop(spool, run, StopReason::Delete, force)?;
    }
    Ok(notices)
}
