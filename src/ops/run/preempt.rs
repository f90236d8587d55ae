//! Pushing out the runs that a pass has chosen as victims.

use super::end::stop;
use crate::model::ids::{JobId, TaskName};
use crate::model::run::StopReason;
use crate::ops::events;
use crate::render::events::{Happening, Tasks};
use crate::state::Spool;
use crate::store::Stored;

/// Returns each with the job that it makes way for. Those that have been told to end already are left as they are.
pub(super) fn push_victims_out(spool: &mut Spool) -> Stored<Vec<(TaskName, JobId)>> {
    let mut pushed = Vec::new();
    for claim in spool.claims.all().clone().iter() {
        for &id in &claim.victims {
            let Some(run) = spool.runs.get(id).filter(|run| run.stop_reason.is_none()) else { continue };
            let (Some(victim), Some(job)) = (events::task_of(spool, id), spool.jobs.get(claim.job)) else { continue };
            let (host, queue) = (run.host().to_owned(), &claim.grant.master.instance.queue);
            events::record_on(spool, &host, Happening::Preempted { victim, claimant: Tasks::all_of(job), queue });
            spool.change_run(id, |run| run.preempted_for = Some(claim.job));
            pushed.push((spool.task_of(id), claim.job));
            stop(spool, id, StopReason::Reschedule, false)?;
        }
    }
    Ok(pushed)
}
