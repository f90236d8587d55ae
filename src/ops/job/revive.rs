//! What `qspool retry` does to one job: it passes a submission's checks, and tasks that have ended wait again.
//!
//! A task waits again in the step that takes its ending out of the history. So it is in exactly one of the two places,
//! whatever comes between two slices.

use super::alter::{self, Memo};
use super::targets::Revival;
use super::{dependencies, submit};
use crate::model::demand::{Demand, Resource};
use crate::model::details::Details;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::{Job, JobSpec};
use crate::model::setting::Setting;
use crate::model::tally::FinalState;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskSet;
use crate::ops::context::Context;
use crate::ops::{Failure, OpResult, deny, run};
use crate::protocol::{Amendments, Denial, Notice, Purpose, StoredScript, request};
use crate::state::{Admitted, Spool};
use crate::store::{HISTORY_PAGE, Stored};

/// A job that has passed the checks, and has not been changed yet.
pub(super) struct Checked {
    job: Job,
    admitted: Admitted,
    old_details: Details,
    details: Details,
    holds: Holds,
    pub warnings: Vec<Notice>,
}

pub(in crate::ops) fn live_or_kept(spool: &mut Spool, id: JobId) -> Stored<Option<Job>> {
    if let Some(job) = spool.jobs.get(id) {
        return Ok(Some(job.clone()));
    }
    // A job that has just ended is found only once it is written.
    spool.flush_jobs()?;
    Ok(spool.store.failed_job(id)?.map(|job| *job))
}

pub(in crate::ops) fn stored_script(
    spool: &mut Spool,
    cx: &Context,
    &request::Script(id): &request::Script,
) -> OpResult<Option<StoredScript>> {
    let Some(job) = live_or_kept(spool, id)? else { return Ok(None) };
    if !cx.caller.owns(&job.demand.owner) {
        return deny(Denial::MayNotRetry { job: id, owner: job.demand.owner.clone() });
    }
    let Details { command, origin, script, directive_prefix, .. } = spool.store.details_with_script(id)?;
    Ok(script.map(|text| StoredScript { path: command, directory: origin.directory, text, directive_prefix }))
}

pub(super) fn check(
    spool: &mut Spool,
    cx: &Context,
    revival: &Revival,
    changes: &Amendments,
    memo: &mut Memo,
) -> OpResult<Checked> {
    let job = live_or_kept(spool, revival.job)?.ok_or(Denial::ScriptNotKept(revival.job))?;
    let for_downstream = Amendments { checks: changes.checks, ..Amendments::default() };
    match admit(spool, cx, job, if revival.is_named { changes } else { &for_downstream }, memo) {
        Err(Failure::Denied(denial)) => deny(Denial::CannotResume(revival.job, Box::new(denial))),
        other => other,
    }
}

fn admit(spool: &mut Spool, cx: &Context, job: Job, changes: &Amendments, memo: &mut Memo) -> OpResult<Checked> {
    let (caller, id, is_live) = (&cx.caller, job.id, spool.jobs.contains(job.id));
    caller.check_submit_host(spool)?;
    let mut old = job.spec(spool.store.details(id)?);
    if old.details.session.is_some() {
        return deny(Denial::NotRetryable);
    }
    caller.check_may_run_in(spool, &old.demand)?;
    let mut warnings = Vec::from_iter(if is_live { None } else { submit::drop_privileges(caller, &mut old.demand) });
    let mut spec = amended(spool, id, &old, changes)?;
    caller.check_holds(spec.holds, Purpose::SetHold)?;
    (spec.demand.group, spec.details.origin.gid) = (caller.group.clone(), caller.gid);
    (spec.demand.immediate, spec.details.origin.uid) = (false, caller.uid);
    let (notices, mut matches) =
        alter::check(spool, cx, id, (&old, &mut spec), changes.checks, &mut memo.predecessors)?;
    warnings.extend(notices);
    for dependency in &mut spec.attributes.dependencies {
        if old.attributes.dependencies.contains(dependency) {
            matches.extend(dependencies::match_again(spool, cx, &job, dependency)?);
        }
    }
    let demand = spool.jobs.shared(spec.demand);
    warnings.extend(memo.verdicts.validate(spool, &demand, changes.checks)?);
    memo.verdicts.check_reservation(spool, &demand)?;
    if !is_live {
        submit::check_room(spool, &demand)?;
    }
    let admitted = Admitted { attributes: spec.attributes, demand, matches };
    Ok(Checked { job, admitted, old_details: old.details, details: spec.details, holds: spec.holds, warnings })
}

/// As `qalter` would change it, but that `-l` keeps the other requests.
fn amended(spool: &Spool, id: JobId, old: &JobSpec, changes: &Amendments) -> OpResult<JobSpec> {
    let mut spec = old.clone();
    let (holds, others): (Vec<_>, Vec<_>) =
        changes.settings.iter().partition(|setting| matches!(setting, Setting::Holds { .. }));
    let is_request = |setting: &Setting| {
        matches!(setting, Setting::Resources(..) | Setting::MasterResources(_) | Setting::SlaveResources(_))
    };
    others.iter().filter(|setting| !is_request(setting)).for_each(|setting| spec.make_room_for(setting));
    alter::apply(spool, &mut spec, &others)?;
    holds.into_iter().for_each(|setting| spec.apply(setting.clone()));
    if let Some((path, text)) = &changes.script {
        let details = &mut spec.details;
        details.script.as_ref().ok_or(Denial::NoScriptToReplace(id))?;
        (details.command, details.script, details.long_script) = (path.clone(), Some(text.clone()), None);
    }
    Ok(spec)
}

pub(super) fn job(
    spool: &mut Spool,
    cx: &Context,
    revival: &Revival,
    changes: &Amendments,
    memo: &mut Memo,
) -> OpResult<Vec<Notice>> {
    let id = revival.job;
    let mut checked = check(spool, cx, revival, changes, memo)?;
    let (mut notices, holds) = (std::mem::take(&mut checked.warnings), checked.holds);
    let mut parked = checked.job.tasks.errors.tasks().and(&revival.tasks);
    let demand = checked.admitted.demand.clone();
    let mut unchanged = Some(checked);
    loop {
        let (ended, is_last) = take_endings(spool, revival, &mut memo.history_position)?;
        let mut events = Vec::new();
        for Ended { fate, requests, tasks } in ended {
            events.push((TaskEvent::Resumed(fate), tasks.clone()));
            let raised = still_raised(requests, &demand, revival.is_named.then_some(changes));
            events.extend((!raised.is_empty()).then_some((TaskEvent::Raised(raised), tasks)));
        }
        events.extend((!parked.is_empty()).then(|| (TaskEvent::ErrorCleared, std::mem::take(&mut parked))));
        if let Some(checked) = unchanged.take_if(|_| !events.is_empty()) {
            change(spool, checked)?;
        }
        for (event, tasks) in events {
            spool.transition(id, &tasks, &event);
            spool.transition(id, &tasks, &TaskEvent::HoldsChanged { set: holds, release: Holds::empty() });
            memo.resumed.add(&tasks);
        }
        if is_last {
            break;
        } else if cx.slice.is_over() {
            return Err(Failure::SliceOver);
        }
    }
    let job = match spool.jobs.get(id) {
        Some(job) if !memo.resumed.is_empty() => job,
        // Another command has been quicker.
        _ => return Ok(vec![Notice::NothingToResume(id)]),
    };
    let tasks = job.attributes.array.map(|array| (array, memo.resumed.clone()));
    notices.push(Notice::Resumed { job: id, name: job.attributes.name.to_string(), tasks, is_dry_run: false });
    if spool.store.succeeded(id)? != Some(false) {
        spool.transition(id, &TaskSet::default(), &TaskEvent::Mended);
    }
    dependencies::fail_if_predecessor_has(spool, id)?;
    Ok(notices)
}

fn change(spool: &mut Spool, Checked { job, admitted, old_details, details, .. }: Checked) -> Stored {
    let is_changed = details != old_details || admitted.demand != job.demand;
    alter::put_details(spool, job.id, &job.demand.owner, &old_details, details)?;
    if !spool.jobs.contains(job.id) {
        return spool.bring_back(job, admitted);
    }
    spool.respecify(job.id, admitted);
    if is_changed {
        run::recall(spool, job.id, None);
    }
    Ok(())
}

/// Tasks that have ended alike.
struct Ended {
    fate: FinalState,
    /// Of their last attempt, if `-retry` had added one.
    requests: Vec<Resource>,
    tasks: TaskSet,
}

/// What `-retry` has raised stays so, unless the command asks for it anew.
fn still_raised(mut requests: Vec<Resource>, demand: &Demand, changes: Option<&Amendments>) -> Vec<Resource> {
    let is_given = |name: &str| {
        let gives = |setting: &Setting| matches!(setting, Setting::Resources(_, given) if given.iter().any(|it| it.name == name));
        changes.is_some_and(|changes| changes.settings.iter().any(gives))
    };
    requests.retain(|request| {
        let own = demand.hard.resources.iter().find(|own| own.name == request.name);
        own.is_some_and(|own| request.amount() > own.amount()) && !is_given(&request.name)
    });
    requests
}

/// Takes the tasks out of one page of the history, which begins behind `position`. Also returns whether it was the last.
fn take_endings(spool: &Spool, revival: &Revival, position: &mut i64) -> Stored<(Vec<Ended>, bool)> {
    let mut page = spool.store.unsuccessful_endings_of(revival.job, *position)?;
    page.retain(|(at, _)| *at <= revival.through);
    let (mut taken, is_last) = (Vec::<Ended>::new(), page.len() < HISTORY_PAGE);
    for (at, mut ending) in page {
        *position = at;
        let tasks = ending.tasks.and(&revival.tasks);
        if tasks.is_empty() {
            continue;
        }
        ending.tasks.remove(&tasks);
        spool.store.replace_ending(at, &ending)?;
        let fate = ending.fate();
        let requests = ending.traces.filter(|traces| traces.retries > 0).map_or(Vec::new(), |traces| traces.requests);
        match taken.iter_mut().find(|alike| alike.fate == fate && alike.requests == requests) {
            Some(alike) => alike.tasks.add(&tasks),
            None => taken.push(Ended { fate, requests, tasks }),
        }
    }
    Ok((taken, is_last))
}
