//! Ending the waiting tasks of jobs that can never run: a predecessor has failed, or their reservation is over.

use crate::model::accounting::Record;
use crate::model::ids::JobId;
use crate::model::job::AbandonmentCause;
use crate::model::run::{Cause, EndReason, Outcome};
use crate::ops::run::{mail, record_without_run};
use crate::render::ends;
use crate::state::{Slice, Spool};
use crate::store::Stored;

/// More tasks of one job than this share one line of the accounting file.
const MOST_OWN_LINES: u32 = 100;

/// Goes on until only so many abandonments are left, which are the oldest. Returns whether it got there.
pub(in crate::ops) fn end_abandoned(spool: &mut Spool, left: usize, slice: Slice) -> Stored<bool> {
    while spool.jobs.count_abandonments() > left
        && let Some((id, cause)) = spool.jobs.take_abandoned()
    {
        end_waiting_tasks(spool, id, cause)?;
        spool.flush_jobs_if_many()?;
        if slice.is_over() {
            break;
        }
    }
    Ok(spool.jobs.count_abandonments() <= left)
}

pub(super) fn end_waiting_tasks(spool: &mut Spool, id: JobId, cause: AbandonmentCause) -> Stored {
    let Some(job) = spool.jobs.get(id).filter(|job| !job.tasks.waiting.is_empty()) else { return Ok(()) };
    let tasks = job.tasks.waiting.clone();
    let AbandonmentCause::FailedPredecessor(predecessor) = cause else {
        return spool.end_tasks(id, tasks, Outcome::Withdrawn, None);
    };
    // Workflow tools ask qacct how a job ended, so even one that never ran is accounted.
    let details = spool.store.details(id)?;
    let record = |position| Record {
        failed: Cause::Setup as u32,
        exit_status: 1,
        ..record_without_run(spool, job, &job.demand, job.range().task_at(position), &details)
    };
    let records = match tasks.first() {
        Some(first) if tasks.count() > MOST_OWN_LINES => vec![record(first).standing_for(job.range(), &tasks)],
        _ => tasks.numbers().map(record).collect(),
    };
    let reason = ends::reason(EndReason::FailedPredecessor(predecessor));
    if let Some(mail) = mail::of_cancelled(spool, job, &details, &reason) {
        spool.outbox.add(mail);
    }
    for record in &records {
        spool.add_accounting_record(record);
    }
    spool.end_tasks(id, tasks, Outcome::Failed { reason, was_immediate: false }, None)
}
