//! Adding to the event log.

use super::context::Context;
use super::{OpResult, scheduler_log};
use crate::model::config::{Config, Kind};
use crate::model::event::Event;
use crate::model::ids::RunId;
use crate::protocol::{Rank, request};
use crate::render::events::{Happening, Tasks, changed_fields};
use crate::state::Spool;

/// For what the caller has done.
pub(super) fn record(spool: &mut Spool, cx: &Context, happening: Happening<'_>) {
    let host = cx.caller.host.as_deref().unwrap_or(spool.header.host());
    spool.events.add(happening.into_event(spool.now(), Some(&cx.caller.name), host));
}

/// For what has happened by itself on a host.
pub(super) fn record_on(spool: &mut Spool, host: &str, happening: Happening<'_>) {
    spool.events.add(happening.into_event(spool.now(), None, host));
}

/// The same on the spool's own machine.
pub(super) fn record_here(spool: &mut Spool, happening: Happening<'_>) {
    spool.events.add(happening.into_event(spool.now(), None, spool.header.host()));
}

pub(super) fn task_of(spool: &Spool, run: RunId) -> Option<Tasks> {
    spool.jobs.get(run.job).map(|job| Tasks::of(job, &job.range().only(run.task)))
}

/// One event for each object that now differs from the `old` one.
pub(super) fn record_configuration(spool: &mut Spool, cx: &Context, old: &Config) {
    let (new, mut happenings) = (spool.config.objects(), Vec::new());
    for (kind, object) in new.everything() {
        match old.get(kind, &object.name) {
            None => happenings.push(Happening::ObjectAdded(kind, object)),
            Some(before) if before == object || changed_fields(kind, before, object).is_empty() => {}
            Some(before) => happenings.push(Happening::ObjectChanged { kind, old: before, new: object }),
        }
    }
    for (kind, object) in old.everything().filter(|(kind, object)| new.get(*kind, &object.name).is_none()) {
        happenings.push(Happening::ObjectRemoved(kind, &object.name));
    }
    if happenings.is_empty() && old.all(Kind::QuotaSet).ne(new.all(Kind::QuotaSet)) {
        happenings.push(Happening::QuotaSetsReordered);
    }
    let (now, host) = (spool.now(), cx.caller.host_name(spool));
    for happening in happenings {
        spool.events.add(happening.into_event(now, Some(&cx.caller.name), &host));
    }
}

pub(super) fn may_see(spool: &Spool, cx: &Context, event: &Event) -> bool {
    !spool.header.is_shared() || cx.caller.rank >= Rank::Operator || event.is_shown_to(&cx.caller.name)
}

pub(super) fn note_mail_failures(spool: &mut Spool, _: &Context, request: &request::MailFailed) -> OpResult {
    for (party, problem) in &request.0 {
        scheduler_log::log_error(spool, problem);
        let tasks = party.as_ref().map(|party| Tasks::whole(party.job, &party.owner));
        record_here(spool, Happening::MailFailed { tasks, problem });
    }
    Ok(())
}
