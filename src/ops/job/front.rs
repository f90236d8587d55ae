//! `qspool front`.

use std::time::Duration;

use crate::model::demand::Demand;
use crate::model::ids::JobId;
use crate::model::tasks::TaskRange;
use crate::model::time::Timestamp;
use crate::ops::context::Context;
use crate::ops::{OpResult, deny};
use crate::protocol::{Denial, Notice};
use crate::state::{Admitted, Spool};

/// Later than that of any job, even after the clock was set back.
pub(super) fn next_moment(spool: &Spool) -> Timestamp {
    let latest = spool.jobs.demands().filter_map(|demand| demand.front).max();
    latest.map_or(spool.now(), |latest| spool.now().max(latest + Duration::from_millis(1)))
}

pub(super) fn job(
    spool: &mut Spool,
    cx: &Context,
    id: JobId,
    tasks: Option<TaskRange>,
    moment: Timestamp,
) -> OpResult<Vec<Notice>> {
    let Some(job) = spool.jobs.get(id) else { return Ok(Vec::new()) };
    if !cx.caller.may_act_on(job) {
        return cx.caller.lacks_rank(Denial::MayNotAlter { user: cx.caller.name.clone(), job: id });
    } else if tasks.is_some_and(|tasks| job.range().select(tasks) != job.range().all()) {
        return deny(Denial::FrontOfTasks(id));
    } else if job.tasks.waiting.is_empty() {
        return deny(Denial::NothingWaits(id));
    }
    let demand = spool.jobs.shared(Demand { front: Some(moment), ..Demand::clone(&job.demand) });
    let (attributes, owner) = (job.attributes.clone(), job.demand.owner.clone());
    spool.respecify(id, Admitted { attributes, demand, matches: Vec::new() });
    Ok(vec![Notice::InFront { job: id, owner }])
}
