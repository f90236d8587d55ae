//! What the link to Slurm says of a worker, and what becomes of its tasks when it has ended.

use std::collections::BTreeSet;

use super::reports::{plausible, wanted};
use crate::model::ending::EndReason;
use crate::model::ids::{RunId, WorkerId};
use crate::model::progress::{Journal, Lease, Progress};
use crate::model::queue::Limited;
use crate::model::remote::Remote;
use crate::model::run::{Cause, Exit, Fault, Run};
use crate::model::worker::Worker;
use crate::ops::events;
use crate::ops::run::end::{end_remote_run, end_run};
use crate::ops::run::recall::take_back;
use crate::protocol::LinkOrders;
use crate::render::ends;
use crate::render::events::Happening;
use crate::state::Spool;
use crate::store::Stored;

/// A task whose workers' time runs out so often in a row is taken to be longer than any of them.
const MOST_TIME_OUTS: u32 = 5;

/// `missing` has those that Slurm is still to be asked for. With `None`, Slurm cannot be asked just now.
pub(in crate::ops::run) fn add_orders(
    spool: &mut Spool,
    host: &str,
    missing: Option<&BTreeSet<RunId>>,
    orders: &mut LinkOrders,
) {
    for mut worker in Vec::from_iter(spool.workers.on(host).cloned()) {
        let id = worker.id.as_run();
        if missing.is_some_and(|missing| worker.remote.sent.is_none() || missing.contains(&id)) {
            orders.worker_requests.push((id, worker.pool));
            // Slurm has no boot id.
            worker.remote.sent = Some(String::new());
            spool.put_worker(worker.clone());
        }
        orders.runs.extend(worker.remote.sent.is_some().then(|| wanted(spool, &worker)));
    }
}

/// Returns whether Slurm is to be asked for it again.
pub(in crate::ops::run) fn note_progress(
    spool: &mut Spool,
    host: &str,
    id: WorkerId,
    progress: Progress,
) -> Stored<bool> {
    let Some(mut worker) = spool.workers.get(id).filter(|worker| worker.host == host).cloned() else {
        return Ok(false);
    };
    match progress {
        Progress::Missing if !worker.is_dismissed() && worker.lease.is_none() => return Ok(true),
        Progress::Missing | Progress::Recalled => return spool.remove_worker(id, spool.now()).map(|()| false),
        Progress::Ended(exit) | Progress::NotBegun(exit) => {
            return end(spool, worker, &exit, &Journal::default()).map(|()| false);
        }
        Progress::Left(exit, journal) => return end(spool, worker, &exit, &journal).map(|()| false),
        Progress::InSlurm(slurm_id, reason) => {
            (worker.remote.slurm, worker.remote.refusal) = (Some((slurm_id, reason)), None)
        }
        Progress::Refused(words) => worker.remote.refusal = Some(words),
        Progress::Allocated(lease) => worker.lease = Some(lease),
        Progress::Running { .. } => worker.remote.has_begun = true,
        Progress::Suspended(is_suspended) if is_suspended == worker.remote.is_suspended => {}
        Progress::Suspended(is_suspended) => {
            worker.remote.is_suspended = is_suspended;
            for run in Vec::from_iter(spool.runs.on_worker(id).map(|run| run.id)) {
                spool.change_run(run, |run| {
                    run.remote = run.remote.take().map(|remote| Remote { is_suspended, ..remote })
                });
            }
        }
    }
    spool.put_worker(worker);
    Ok(false)
}

fn end(spool: &mut Spool, mut worker: Worker, exit: &Exit, journal: &Journal) -> Stored {
    let now = spool.now();
    // It may have come and gone while no link looked.
    if worker.lease.is_none() && journal.is_closed {
        worker.lease = Some(Lease { cpus: worker.pool.slots, start: exit.began, end: None });
        spool.put_worker(worker.clone());
    }
    let is_timed_out = exit.fault.as_ref().is_some_and(|fault| fault.limit == Some(Limited::RunTime));
    let cause = exit.fault.as_ref().map(|fault| fault.reason.as_str());
    let reason = ends::reason(EndReason::WorkerEnded { slurm_id: worker.slurm_id(), cause });
    let ended = exit.ended.min(worker.lease.and_then(|lease| lease.end).unwrap_or(now)).min(now);
    for run in Vec::from_iter(spool.runs.on_worker(worker.id).cloned()) {
        let fault = if is_timed_out && spool.jobs.timers().returns_of(run.id) + 1 >= MOST_TIME_OUTS {
            Fault::new(Cause::Limit, ends::reason(EndReason::LongerThanWorkers))
        } else {
            Fault::new(Cause::Lost, &reason)
        };
        let usage = spool.usage_of(&run).unwrap_or_default();
        settle(spool, &run, journal, Exit { usage, ..Exit::killed(run.started, ended.max(run.started), Some(fault)) })?;
    }
    // Its journal may have added to its count of tasks.
    let worker = spool.workers.get(worker.id).cloned().unwrap_or(worker);
    let has_crashed = exit.fault.as_ref().is_some_and(|fault| fault.cause != Cause::Signal);
    let has_failed = exit.fault.is_some() || exit.status.code() != 0 || worker.resources.is_none();
    if has_failed && !worker.is_dismissed() && !is_timed_out {
        let why = ends::of_worker(&worker, exit);
        events::record_on(spool, &worker.host, Happening::WorkerLost { user: &worker.tenant.user, why: &why });
        if has_crashed || worker.finished_tasks == 0 {
            spool.workers.note_failure(&worker, why, now);
        }
    }
    spool.remove_worker(worker.id, ended)
}

/// For a run whose worker has gone. `cut_off` is its exit unless the journal knows better.
fn settle(spool: &mut Spool, run: &Run, journal: &Journal, cut_off: Exit) -> Stored {
    let word = journal.runs.iter().find(|(id, _)| *id == run.id).map(|(_, progress)| progress.clone());
    let has_not_begun = run.is_unsent() || (journal.is_closed && run.is_on_its_way());
    match word.and_then(|progress| plausible(spool, run, progress)) {
        Some(Progress::Ended(exit)) if exit.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Lost) => {
            end_remote_run(spool, run, Exit { fault: cut_off.fault, ..exit })
        }
        Some(Progress::Ended(exit)) => end_remote_run(spool, run, exit),
        None | Some(Progress::Missing) if has_not_begun && run.stop_reason.is_some() => {
            end_run(spool, run.id, Exit::killed(spool.now(), spool.now(), None))
        }
        None | Some(Progress::Missing) if has_not_begun => {
            take_back(spool, run.id);
            Ok(())
        }
        _ => end_remote_run(spool, run, cut_off),
    }
}
