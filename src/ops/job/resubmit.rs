//! `qresub`: copies of live jobs.

use super::dependencies::PredecessorSearch;
use super::submit::{self, NewJob};
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::JobSpec;
use crate::model::tasks::TaskRange;
use crate::ops::context::Context;
use crate::ops::{OpResult, deny};
use crate::protocol::{Checks, Denial, Notice};
use crate::state::Spool;

pub(super) fn job(
    spool: &mut Spool,
    cx: &Context,
    id: JobId,
    tasks: Option<TaskRange>,
    holds: Holds,
    search: &mut PredecessorSearch,
) -> OpResult<Vec<Notice>> {
    let Some(job) = spool.jobs.get(id).filter(|job| !spool.jobs.is_abandoned(job.id)) else { return Ok(Vec::new()) };
    // The copy would run as the caller, with what its owner wrote.
    if !cx.caller.owns(&job.demand.owner) {
        let (user, host) = (cx.caller.name.clone(), cx.caller.host_name(spool));
        return deny(Denial::MayNotResubmit { user, host, owner: job.demand.owner.clone() });
    }
    let mut spec = JobSpec { holds, ..job.spec(spool.store.details(id)?) };
    if tasks.is_some() || spec.details.session.is_some() {
        return deny(Denial::NotCopyable);
    }
    submit::check_copy(cx, &spec)?;
    spec.holds |= job.tasks.holds_on(&job.tasks.waiting);
    // The copy waits for the same jobs, and not for whatever has those names by now.
    let mut resolved = Vec::new();
    spec.attributes.drmaa_session = None;
    for dependency in &mut spec.attributes.dependencies {
        if dependency.lists.is_empty() {
            dependency.asked = dependency.jobs.iter().map(JobId::to_string).collect();
            dependency.asked.extend(dependency.tasks.iter().map(|(job, range)| format!("{job}.{range}")));
        } else {
            // Too many to name: they are spelt out when the job is shown.
            dependency.asked.clear();
            resolved.push(dependency.clone());
        }
    }
    submit::add(spool, cx, NewJob { spec, checks: Checks::default(), resolved }, search)
}
