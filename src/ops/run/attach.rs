//! `qspool attach`: finding the run, and having the visit begin on its host.

use super::links;
use crate::model::ids::TaskName;
use crate::model::launch::{Effect, Order};
use crate::ops::context::Context;
use crate::ops::{OpResult, deny};
use crate::protocol::{Denial, request};
use crate::state::Spool;

pub(in crate::ops) fn attach(spool: &mut Spool, cx: &Context, request: &request::Attach) -> OpResult {
    let &request::Attach { job: id, task, ref visit } = request;
    let asked = TaskName { job: id, task };
    let job = spool.jobs.get(id).ok_or(Denial::NotRunning(asked))?;
    if !cx.caller.owns(&job.demand.owner) {
        return deny(Denial::MayNotAttach { job: id, owner: job.demand.owner.clone() });
    }
    cx.caller.check_may_run_in(spool, &job.demand)?;
    cx.caller.check_submit_host(spool)?;
    let runs = spool.runs.of(id).filter(|run| !run.is_on_its_way() && task.is_none_or(|task| task == run.id.task));
    let run = match Vec::from_iter(runs.take(2))[..] {
        [] => return deny(Denial::NotRunning(asked)),
        [only] => only,
        [first, ..] => return deny(Denial::SeveralTasksRun(job.task_name(first.id.task))),
    };
    let name = job.task_name(run.id.task);
    if links::has_own_scheduler(spool, run.host()) && run.grant.worker.is_none() {
        let in_slurm = run.remote.as_ref().and_then(|remote| remote.slurm.clone());
        return deny(Denial::UnderSlurm(name, in_slurm.map_or("ID".to_owned(), |(id, _)| id)));
    } else if run.suspended || spool.runs.order(run.id) == Some(Order::Suspend) {
        return deny(Denial::Suspended(name));
    }
    spool.outbox.add_for(run, Effect::Visit(run.id, visit.clone()));
    if run.remote.is_some() {
        spool.runs.add_remote_visit(run.id, visit.clone());
    }
    Ok(())
}
