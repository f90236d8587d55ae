//! Advance reservations: granting them, and ending them by request or by the clock.

use std::rc::Rc;

use super::context::Context;
use super::job::{check_name, check_requests, end_abandoned};
use super::run::stop;
use super::select::Users;
use super::{OpResult, deny, events};
use crate::model::demand::Demand;
use crate::model::details::MailEvents;
use crate::model::ids::{JobId, ReservationId};
use crate::model::launch::{Effect, Mail};
use crate::model::pattern;
use crate::model::queue::Condition;
use crate::model::reservation::{Booking, Reservation};
use crate::model::run::StopReason;
use crate::protocol::{Denial, Notice, Report, request};
use crate::render::events::Happening;
use crate::render::mail::{self, ReservationEvent};
use crate::render::notices;
use crate::state::{Slice, Spool};
use crate::store::Stored;

/// The command read the clock a moment ago, so a start may lie so many seconds back.
const MOST_LATENESS: u64 = 60;

pub(super) fn reserve(spool: &mut Spool, cx: &Context, request: &request::Reserve) -> OpResult<Report> {
    cx.await_plans(spool)?;
    let (owner, group) = (cx.caller.name.clone(), cx.caller.group.clone());
    let mut demand = Demand { owner, group, ..Demand::clone(&request.booking.demand) };
    check_requests(spool, &mut demand, false)?;
    let booking = Booking { demand: Rc::new(demand), ..Booking::clone(&request.booking) };
    check_booking(spool, &booking)?;
    let mut situation = spool.situation();
    let start = booking.start.local().datetime();
    let end = booking.end.local().datetime();
    for (id, instance) in spool.cluster().instances.iter_enumerated() {
        if spool.cluster().calendar_of(instance).is_some_and(|calendar| !calendar.is_on_throughout(start, end)) {
            situation.conditions[id] |= Condition::DISABLED;
        }
    }
    let grant = spool.find_room(&booking, &situation).ok_or(Denial::NoRoomForReservation)?;
    if request.only_verify {
        let verdict = match grant.environment {
            Some(_) => notices::possible_assignment(grant.slots()),
            None => Notice::Verdict { job: JobId(0), obstacles: None },
        };
        return Ok(cx.report(spool, vec![verdict]));
    }
    let id = spool.header.take_reservation_number();
    spool.add_reservation(Reservation { id, submitted: spool.now(), booking, grant, has_begun: false });
    Ok(cx.report(spool, vec![Notice::Reserved(id)]))
}

fn check_booking(spool: &Spool, booking: &Booking) -> OpResult {
    let now = spool.now();
    let limit = spool.cluster().settings.max_advance_reservations;
    if booking.start >= booking.end {
        deny(Denial::EndBeforeStart)
    } else if now.since(booking.start).as_secs() > MOST_LATENESS || booking.end <= now {
        deny(Denial::StartInThePast)
    } else if limit.is_some_and(|limit| spool.reservations.len() >= limit as usize) {
        deny(Denial::ReservationLimit)
    } else if booking.name.is_empty() {
        Ok(())
    } else {
        check_name(&booking.name)
    }
}

/// By number, name or pattern; with none of those, all of these users'.
pub(super) fn named(spool: &Spool, name: Option<&str>, users: Users<'_>) -> Vec<ReservationId> {
    let is_meant = |Reservation { id, booking, .. }: &&Reservation| {
        let is_theirs = users.include(spool.cluster(), &booking.demand.owner, &booking.demand.group);
        match name {
            Some(name) => name.parse() == Ok(*id) || (is_theirs && pattern::matches(name, &booking.name)),
            None => is_theirs,
        }
    };
    spool.reservations.iter().filter(is_meant).map(|reservation| reservation.id).collect()
}

/// One of `qrdel`'s. Its waiting jobs are abandoned, and the batch that calls this ends them.
pub(super) fn delete(spool: &mut Spool, cx: &Context, id: ReservationId, force: bool) -> OpResult<Vec<Notice>> {
    let Some(reservation) = spool.reservations.get(id) else { return deny(Denial::NoSuchReservation(id.to_string())) };
    if !cx.caller.may_act_as(&reservation.booking.demand.owner) {
        return deny(Denial::MayNotUnreserve { user: cx.caller.name.clone(), id });
    }
    let had_runs = end(spool, id, force, ReservationEvent::Deleted, Some(cx))?;
    Ok(vec![Notice::Unreserved { id, is_pending: had_runs && !force }])
}

/// Its jobs end with it. Returns whether any was running.
fn end(
    spool: &mut Spool,
    id: ReservationId,
    force: bool,
    event: ReservationEvent,
    by: Option<&Context>,
) -> Stored<bool> {
    let is_within = |job| spool.jobs.get(job).is_some_and(|job| job.demand.reservation == Some(id));
    let runs = Vec::from_iter(spool.runs.iter().map(|run| run.id).filter(|run| is_within(run.job)));
    for run in &runs {
        match (events::task_of(spool, *run).map(|task| Happening::ReservationEnded(task, id)), by) {
            (Some(happening), Some(cx)) => events::record(spool, cx, happening),
            (Some(happening), None) => events::record_here(spool, happening),
            (None, _) => {}
        }
        stop(spool, *run, StopReason::Delete, force)?;
    }
    send_mail(spool, id, event);
    spool.remove_reservation(id);
    Ok(!runs.is_empty())
}

/// Begins and ends those whose time has come.
pub(super) fn follow_the_clock(spool: &mut Spool) -> Stored {
    let now = spool.now();
    let begun = spool.reservations.iter().filter(|reservation| reservation.booking.start <= now);
    for (id, is_over, has_begun) in
        Vec::from_iter(begun.map(|found| (found.id, found.booking.end <= now, found.has_begun)))
    {
        if is_over {
            spool.load_jobs()?;
            let others_abandonments = spool.jobs.count_abandonments();
            end(spool, id, false, ReservationEvent::Ended, None)?;
            end_abandoned(spool, others_abandonments, Slice::usual())?;
        } else if !has_begun {
            spool.reservations.mark_as_begun(id);
            send_mail(spool, id, ReservationEvent::Started);
        }
    }
    Ok(())
}

fn send_mail(spool: &mut Spool, id: ReservationId, event: ReservationEvent) {
    let asked_by = match event {
        ReservationEvent::Started => MailEvents::BEGIN,
        ReservationEvent::Ended => MailEvents::END,
        ReservationEvent::Deleted => MailEvents::ABORT | MailEvents::END,
    };
    let Some(reservation) = spool.reservations.get(id).filter(|found| found.booking.mail_events.intersects(asked_by))
    else {
        return;
    };
    let ((subject, body), Booking { demand, mail_to, .. }) =
        (mail::of_reservation(reservation, event), &reservation.booking);
    let to =
        if mail_to.is_empty() { vec![format!("{}@{}", demand.owner, spool.header.host())] } else { mail_to.clone() };
    let sender_name = spool.header.is_shared().then(|| demand.owner.clone());
    let mailer = spool.cluster().global.settings.mailer.clone();
    spool.outbox.add(Effect::Mail(Mail { sender: None, sender_name, mailer, to, subject, body, job: None }));
}
