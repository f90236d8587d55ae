//! Ending the waiting tasks of jobs that can never run: a predecessor or too many of their own tasks have failed,
//! or their reservation is over.

use crate::model::accounting::Record;
use crate::model::ending::{EndReason, Outcome};
use crate::model::ids::JobId;
use crate::model::job::{AbandonmentCause, Job};
use crate::model::run::Cause;
use crate::ops::run::{mail, recall, record_without_run};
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
    let was_spared = matches!(cause, AbandonmentCause::TooManyFailures);
    if was_spared {
        // `qalter` or `qspool retry` may have lifted the limit since.
        if !spool.jobs.get(id).is_some_and(Job::has_failed_too_often) {
            return Ok(());
        }
        recall(spool, id, None);
    }
    let Some(job) = spool.jobs.get(id) else { return Ok(()) };
    let mut tasks = job.tasks.waiting.clone();
    let reason = match cause {
        AbandonmentCause::FailedPredecessor(predecessor) => Some(EndReason::FailedPredecessor(predecessor)),
        AbandonmentCause::FailedPeers(predecessor, array, failed) => {
            tasks = tasks.and(&job.range().overlapping(array, &failed));
            Some(EndReason::FailedPeer(predecessor))
        }
        AbandonmentCause::TooManyFailures => Some(EndReason::TooManyFailures(job.attributes.max_failures)),
        AbandonmentCause::EndedReservation => None,
    };
    if tasks.is_empty() {
        return Ok(());
    }
    let needed = match reason {
        Some(EndReason::FailedPredecessor(job) | EndReason::FailedPeer(job)) => Some(job),
        _ => None,
    };
    let Some(reason) = reason.map(ends::reason) else { return spool.end_tasks(id, tasks, Outcome::Withdrawn, None) };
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
    if let Some(mail) = mail::of_cancelled(spool, job, &details, &reason) {
        spool.outbox.add(mail);
    }
    for record in &records {
        spool.add_accounting_record(record);
    }
    spool.end_tasks(id, tasks, Outcome::Failed { reason, was_immediate: false, was_spared, needed }, None)
}
