//! The workers in Slurm: how they are, and what they have cost.

use crate::model::worker::{Duty, Stage, Worker, WorkerStatus};
use crate::ops::OpResult;
use crate::ops::context::Context;
use crate::protocol::{WorkerCosts, WorkersView, request};
use crate::state::Spool;

const RECORDS_AT_A_TIME: u32 = 4096;

pub(in crate::ops) fn workers(spool: &mut Spool, _: &Context, _: &request::Workers) -> OpResult<WorkersView> {
    let workers = spool.workers.iter().map(|worker| status(spool, worker)).collect();
    Ok(WorkersView { workers, streaks: spool.workers.streaks().to_vec() })
}

pub(super) fn status(spool: &Spool, worker: &Worker) -> WorkerStatus {
    let (remote, now) = (&worker.remote, spool.now());
    let slurms_reason = || remote.slurm.as_ref().map(|(_, reason)| reason.clone()).or(remote.refusal.clone());
    let (stage, reason) = match (worker.duty, &worker.outage) {
        (Duty::Dismissed(_), _) => (Stage::Leaving, None),
        _ if worker.lease.is_none() => (Stage::Waiting, slurms_reason()),
        _ if remote.is_suspended => (Stage::Suspended, None),
        (_, Some(why)) => (Stage::Unreachable, Some(why.clone())),
        _ if worker.resources.is_none() => (Stage::Starting, None),
        (Duty::Draining, _) => (Stage::Draining, None),
        (Duty::Serving, _) => (Stage::Running, None),
    };
    WorkerStatus {
        host: worker.host.clone(),
        user: worker.tenant.user.clone(),
        slurm_id: worker.slurm_id().map(str::to_owned),
        stage,
        reason,
        node: worker.resources.as_ref().map(|resources| resources.node.clone()),
        slots: worker.resources.as_ref().map_or(worker.pool.slots, |resources| resources.slots),
        used: spool.runs.on_worker(worker.id).map(|run| run.grant.slots()).sum(),
        time_left: worker.time_left(now),
        is_in_last_tenth: worker.is_in_last_tenth(now),
    }
}

/// The last page has the workers that are still there, as if they and their tasks ended now.
pub(in crate::ops) fn worker_records(
    spool: &mut Spool,
    _: &Context,
    &request::WorkerRecords(after): &request::WorkerRecords,
) -> OpResult<WorkerCosts> {
    let (rows, now) = (spool.store.worker_records(after, RECORDS_AT_A_TIME)?, spool.now());
    let next = rows.get(RECORDS_AT_A_TIME as usize - 1).map(|(row, _)| *row);
    let mut records = Vec::from_iter(rows.into_iter().map(|(_, record)| record));
    if next.is_some() {
        return Ok(WorkerCosts { records, next });
    }
    for worker in spool.workers.iter() {
        let Some(mut record) = worker.record(now) else { continue };
        for run in spool.runs.on_worker(worker.id).filter(|run| !run.is_on_its_way()) {
            record.occupied += (now.seconds() - run.started.seconds()).max(0) as f64 * f64::from(run.grant.slots());
        }
        records.push(record);
    }
    Ok(WorkerCosts { records, next })
}
