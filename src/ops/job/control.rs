//! `qmod`: switching a queue, and suspending, rescheduling or clearing a job.

use crate::model::ids::{InstanceName, JobId, RunId, TaskName};
use crate::model::queue::Condition;
use crate::model::run::StopReason;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskRange;
use crate::ops::context::{Caller, Context};
use crate::ops::{OpResult, events, run};
use crate::protocol::{Action, Denial, Effected, Notice, Rank, TasksChange, Warning};
use crate::render::events::Happening;
use crate::state::Spool;
use crate::store::Stored;

pub(super) fn queue(
    spool: &mut Spool,
    cx: &Context,
    instance: &InstanceName,
    action: Action,
    force: bool,
    reason: Option<&str>,
) -> OpResult<Vec<Notice>> {
    if spool.cluster().instance(instance).is_none() {
        return Ok(vec![Notice::NoSuchQueue(instance.to_string())]);
    } else if !may_control(spool, &cx.caller, instance, action) {
        let (user, instance) = (cx.caller.name.clone(), instance.clone());
        return cx.caller.lacks_rank(if action == Action::Reschedule {
            Denial::MayNotRescheduleQueue { user, instance }
        } else {
            Denial::MayNotControlQueue { user, instance }
        });
    }
    let (flag, is_on) = match action {
        Action::Disable | Action::Enable => (Condition::DISABLED, action == Action::Disable),
        Action::Suspend | Action::Unsuspend => (Condition::SUSPENDED, action == Action::Suspend),
        Action::ClearError => (Condition::ERROR, false),
        Action::Reschedule | Action::Purge => return Ok(clear_queue(spool, cx, instance, action, force)?),
    };
    let is_change = spool.switch_queue(instance, flag, is_on, None);
    if is_change || reason.is_some() {
        events::record(spool, cx, Happening::QueueSwitched { instance, action, reason });
        if action == Action::Disable {
            let note = cx.note(spool, reason.map(str::to_owned));
            spool.queues.set_note(instance, note);
        }
    }
    let mut notices =
        vec![Notice::Queue { instance: instance.clone(), action, result: Effected::of(is_change, force) }];
    if action == Action::Enable && spool.queues.drain(&instance.host).is_some() {
        notices.push(Warning::HostDrained(instance.host.clone()).into());
    }
    Ok(notices)
}

fn may_control(spool: &Spool, caller: &Caller, instance: &InstanceName, action: Action) -> bool {
    let is_owner =
        || spool.cluster().instance(instance).is_some_and(|found| found.settings.owners.contains(&caller.name));
    match action {
        Action::Purge => caller.rank == Rank::Manager,
        Action::Reschedule => caller.rank >= Rank::Operator,
        _ => caller.rank >= Rank::Operator || is_owner(),
    }
}

fn clear_queue(
    spool: &mut Spool,
    cx: &Context,
    instance: &InstanceName,
    action: Action,
    force: bool,
) -> Stored<Vec<Notice>> {
    let runs =
        spool.runs.using(&instance.host).filter(|run| run.grant.shares().any(|share| share.instance == *instance));
    let mut notices = Vec::new();
    for id in Vec::from_iter(runs.map(|run| run.id)) {
        if action == Action::Purge {
            if let Some(tasks) = events::task_of(spool, id) {
                events::record(spool, cx, Happening::Deleted { tasks, is_forced: true });
            }
            run::stop(spool, id, StopReason::Delete, true)?;
        } else {
            notices.extend(reschedule(spool, cx, id, force)?);
        }
    }
    if action == Action::Purge {
        notices.push(Notice::Queue { instance: instance.clone(), action, result: Effected::Changed });
    }
    Ok(notices)
}

pub(super) fn job(
    spool: &mut Spool,
    cx: &Context,
    id: JobId,
    range: Option<TaskRange>,
    action: Action,
    force: bool,
) -> OpResult<Vec<Notice>> {
    let Some(job) = spool.jobs.get(id) else { return Ok(Vec::new()) };
    if !cx.caller.may_act_on(job) {
        return cx.caller.lacks_rank(Denial::MayNotControlJob { user: cx.caller.name.clone(), job: id });
    }
    let tasks = spool.unfinished_tasks(job, range);
    let Some(first) = tasks.first().map(|at| job.range().task_at(at)) else {
        return Ok(vec![Notice::NoSuchTasks { job: id, tasks: range.unwrap_or(job.range()) }]);
    };
    let runs =
        Vec::from_iter(spool.runs_within(job, &tasks).map(|run| (run.id, job.task_name(run.id.task), run.suspended)));
    let (mut notices, in_error) = (Vec::new(), tasks.and(&job.tasks.errors.tasks()));
    let array = job.attributes.array;
    if action == Action::ClearError && !in_error.is_empty() {
        spool.transition(id, &in_error, &TaskEvent::ErrorCleared);
        notices.push(Notice::EachTask { job: id, array, tasks: in_error, change: TasksChange::ErrorCleared });
    }
    for (run, task, was_suspended) in runs {
        match action {
            Action::Reschedule => notices.extend(reschedule(spool, cx, run, force)?),
            Action::Suspend | Action::Unsuspend => {
                let is_suspended = action == Action::Suspend;
                spool.change_run(run, |run| run.suspended = is_suspended);
                notices.push(Notice::Task { task, action, result: Effected::of(was_suspended != is_suspended, force) });
            }
            _ => notices.push(Notice::Task { task, action, result: Effected::AlreadySo }),
        }
    }
    if notices.is_empty() {
        notices.push(match (array, range) {
            (None, _) => Notice::NotStarted(TaskName { job: id, task: Some(first) }),
            (Some(_), None) => Notice::NotStarted(TaskName { job: id, task: None }),
            (Some(_), Some(_)) => Notice::EachTask { job: id, array, tasks, change: TasksChange::NotStarted },
        });
    }
    Ok(notices)
}

fn reschedule(spool: &mut Spool, cx: &Context, id: RunId, force: bool) -> Stored<Option<Notice>> {
    let Some(found) = spool.runs.get(id) else { return Ok(None) };
    let (task, host) = (spool.task_of(id), found.host().to_owned());
    if found.stop_reason == Some(StopReason::Delete) {
        return Ok(Some(Notice::AlreadyDeleting(id.job)));
    } else if !force && !spool.is_rerunnable(found) {
        return Ok(Some(Notice::NotRestartable(task)));
    }
    // Even when forced it waits for a shepherd that can be reached, so that two runs of one task do not overlap.
    let is_out_of_reach = run::is_out_of_reach(spool, found);
    if let Some(tasks) = events::task_of(spool, id) {
        events::record(spool, cx, Happening::Rescheduled(tasks));
    }
    run::stop(spool, id, StopReason::Reschedule, is_out_of_reach)?;
    Ok(Some(Notice::Rescheduled { task, host, forced: force }))
}
