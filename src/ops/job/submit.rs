//! Submitting jobs. Copies and retries pass the same gate.

use std::time::Instant;

use super::dependencies::{self, Dependent, PredecessorSearch};
use super::validate::Verdicts;
use super::{admit, path_hosts};
use crate::model::config::{Kind, Mode};
use crate::model::demand::Demand;
use crate::model::details::Details;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::{Dependency, JobSpec};
use crate::model::refusal::Validation;
use crate::ops::context::{Caller, Context};
use crate::ops::{Failure, LongOperation, OpResult, Step, config, deny};
use crate::protocol::{Checks, Denial, Notice, Purpose, Rank, Report, Warning, request, sizes};
use crate::state::{Admitted, Inquiry, Spool};
use crate::store::{self, NewScript};
use crate::sys::socket::Peer;

pub(super) struct NewJob {
    pub spec: JobSpec,
    pub checks: Checks,
    /// Those of its dependencies that have found their jobs already.
    pub resolved: Vec<Dependency>,
}

/// It takes more than one slice only for a long script or lines, or for dependencies with many names or with patterns to be tried
/// on many jobs.
pub(in crate::ops) struct Submission {
    spec: JobSpec,
    checks: Checks,
    search: PredecessorSearch,
    /// The last is being written.
    scripts: Vec<NewScript>,
}

pub(in crate::ops) fn submit(_: &mut Spool, _: &Context, request: &request::Submit) -> OpResult<Submission> {
    Ok(Submission {
        spec: JobSpec::clone(&request.spec),
        checks: request.checks,
        search: PredecessorSearch::default(),
        scripts: Vec::new(),
    })
}

impl LongOperation for Submission {
    type Reply = Report;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Report>> {
        // What the site's JSV script has set is the site's own wish.
        if !self.checks.is_verified {
            check_rights(&cx.caller, &self.spec)?;
            if let Some((url, job)) = spool.verifier() {
                return Ok(Step::End(cx.report(spool, vec![Notice::NeedsVerifying { url, job }])));
            }
        }
        if let Some(script) = self.scripts.last_mut()
            && spool.store.add_script_part(script)?
        {
            // Each part has a slice of its own, since its commit takes longer than writing it.
            return Err(Failure::SliceOver);
        }
        let is_long = store::has_long_text(&self.spec.details);
        let new = NewJob { spec: self.spec.clone(), checks: self.checks, resolved: Vec::new() };
        if is_long && self.checks.validation.verdict_horizon().is_none() {
            // A job that is refused anyway takes no room on the disk.
            check(spool, cx, new, &mut self.search)?;
            self.scripts.push(spool.store.begin_script(&mut self.spec.details)?);
            return Err(Failure::SliceOver);
        }
        let notices = add(spool, cx, new, &mut self.search)?;
        Ok(Step::End(cx.report(spool, notices)))
    }
}

/// For a job that is made from another, and so has not come through a request's checks.
pub(super) fn check_copy(cx: &Context, spec: &JobSpec) -> OpResult {
    sizes::job(spec)?;
    check_rights(&cx.caller, spec)
}

/// Takes from a copy what its caller could not have asked for.
pub(super) fn drop_privileges(caller: &Caller, demand: &mut Demand) -> Option<Notice> {
    let has_privileges = caller.rank < Rank::Operator && (demand.priority > 0 || demand.override_tickets != 0);
    has_privileges.then(|| {
        (demand.priority, demand.override_tickets) = (demand.priority.min(0), 0);
        Warning::PrivilegesNotCopied.into()
    })
}

/// The gate. The job becomes the caller's.
pub(super) fn add(
    spool: &mut Spool,
    cx: &Context,
    new: NewJob,
    search: &mut PredecessorSearch,
) -> OpResult<Vec<Notice>> {
    let (mut notices, accepted) = check(spool, cx, new, search)?;
    let Some(Accepted { id, job, details, holds }) = accepted else { return Ok(notices) };
    if let Some(user) = config::automatic_user(spool, &cx.caller.name) {
        let mut objects = spool.config.objects().clone();
        objects.put(Kind::User, user);
        config::replace_config(spool, objects)?;
    }
    spool.store.put_details(id, &job.demand.owner, details)?;
    notices.push(Notice::Submitted { job: id, name: job.attributes.name.to_string(), array: job.attributes.array });
    spool.add_job(id, job, holds);
    dependencies::fail_if_predecessor_has(spool, id)?;
    Ok(notices)
}

struct Accepted {
    id: JobId,
    job: Admitted,
    details: Details,
    holds: Holds,
}

/// Nothing is accepted if only a verdict is asked for.
fn check(
    spool: &mut Spool,
    cx: &Context,
    NewJob { mut spec, checks, resolved }: NewJob,
    search: &mut PredecessorSearch,
) -> OpResult<(Vec<Notice>, Option<Accepted>)> {
    let id = spool.header.last_job().0.checked_add(1).map(JobId).ok_or(Denial::OutOfJobNumbers)?;
    let (caller, origin) = (&cx.caller, &mut spec.details.origin);
    (spec.demand.owner, spec.demand.group) = (caller.name.clone(), caller.group.clone());
    (origin.uid, origin.gid, origin.host) = (caller.uid, caller.gid, caller.host_name(spool));
    (spec.attributes.version, spec.demand.front) = (0, None);
    caller.check_submit_host(spool)?;
    // A copy keeps the mark, since whoever makes it has not written what it runs.
    spec.demand.avoids_master |= caller.is_untrusted_root(spool);
    let mut notices = admit::check_job(spool, &mut spec, checks)?;
    notices.extend(path_hosts::settle(spool, cx, &mut spec.details, None, checks)?);
    let dependent = Dependent { spec: &mut spec, id: None, resolved: &resolved };
    let matches = search.resolve(spool, cx, dependent, checks, &mut notices)?;
    let mut verdicts = Verdicts::default();
    let demand = spool.jobs.shared(spec.demand);
    if let Some(horizon) = checks.validation.verdict_horizon() {
        notices.push(Notice::Verdict { job: id, obstacles: verdicts.obstacles(spool, &demand, horizon) });
        return Ok((notices, None));
    }
    notices.extend(verdicts.validate(spool, &demand, checks)?);
    verdicts.check_reservation(spool, &demand)?;
    check_room(spool, &demand)?;
    let job = Admitted { attributes: spec.attributes, demand, matches };
    Ok((notices, Some(Accepted { id, job, details: spec.details, holds: spec.holds })))
}

pub(super) fn check_room(spool: &Spool, demand: &Demand) -> OpResult {
    let settings = &spool.cluster().settings;
    let own = spool.jobs.count_of(&demand.owner);
    if demand.immediate && spool.header.mode() == Mode::Manual {
        deny(Denial::ImmediateInManualMode)
    } else if let Some(limit) = settings.max_jobs.filter(|limit| spool.jobs.len() >= *limit as usize) {
        deny(Denial::ClusterJobLimit(limit))
    } else if let Some(limit) = settings.max_user_jobs.filter(|limit| own >= *limit as usize) {
        deny(Denial::UserJobLimit { limit, jobs: own })
    } else {
        Ok(())
    }
}

fn check_rights(caller: &Caller, spec: &JobSpec) -> OpResult {
    if spec.demand.priority > 0 && caller.rank < Rank::Operator {
        return deny(Denial::PositivePriority { user: caller.name.clone() });
    }
    if spec.demand.override_tickets != 0 {
        caller.require(Rank::Operator, Purpose::OverrideTickets)?;
    }
    caller.check_holds(spec.holds, Purpose::SetHold)
}

/// Why this user may not ask for this job, whatever a JSV script would make of it.
pub fn objection(
    spool: &Spool,
    spec: &JobSpec,
    peer: Peer,
    host: Option<&str>,
    asked: Instant,
) -> Result<Option<Denial>, Inquiry> {
    let caller = Caller::identify(spool, Some(peer), host, asked)?;
    let checked = sizes::job(spec).map_err(Failure::from).and_then(|()| check_rights(&caller, spec));
    Ok(if let Err(Failure::Denied(denial)) = checked { Some(denial) } else { None })
}

/// Whether a submission can be judged without a look at any other job.
pub(in crate::ops) fn stands_alone(spool: &Spool, request::Submit { spec, checks }: &request::Submit) -> bool {
    let settings = &spool.cluster().settings;
    spec.attributes.dependencies.is_empty()
        && spec.demand.reservation.is_none()
        && checks.validation != Validation::OnlyNow
        && settings.max_jobs.or(settings.max_user_jobs).is_none()
}
