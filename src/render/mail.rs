//! The subjects and bodies of mail.

use crate::model::job::Job;
use crate::model::reservation::Reservation;
use crate::model::run::{Disposition, Exit, Run};
use crate::model::time::Timestamp;
use crate::syntax::format;

#[derive(Clone, Copy)]
pub enum RunEvent<'a> {
    Started,
    Suspended,
    Continued,
    Ended(&'a Exit, Disposition),
}

#[derive(Clone, Copy)]
pub enum ReservationEvent {
    Started,
    Ended,
    Deleted,
}

pub fn of_run(job: &Job, run: &Run, event: RunEvent<'_>) -> (String, String) {
    let what = match event {
        RunEvent::Started => "Started",
        RunEvent::Suspended => "Suspended",
        RunEvent::Continued => "Continued",
        RunEvent::Ended(Exit { fault: None, .. }, Disposition::Finish) => "Complete",
        RunEvent::Ended(_, Disposition::Finish) => "Aborted",
        RunEvent::Ended(_, Disposition::Park) => "Set in error state",
        RunEvent::Ended(_, Disposition::Return | Disposition::Restart | Disposition::Retry) => "Rescheduled",
    };
    let noun = if job.attributes.array.is_some() { "Job-array task" } else { "Job" };
    let subject = format!("{noun} {} ({}) {what}", job.task_name(run.id.task), job.attributes.name);
    let mut facts = vec![
        ("User", job.demand.owner.clone()),
        ("Queue", run.grant.master.instance.to_string()),
        ("Host", run.host().to_owned()),
    ];
    match event {
        RunEvent::Started => facts.push(("Start Time", format::listing_time(run.started))),
        RunEvent::Ended(exit, _) => facts.extend(of_exit(exit)),
        RunEvent::Suspended | RunEvent::Continued => {}
    }
    with_body(subject, &facts)
}

pub fn of_cancelled(job: &Job, reason: &str) -> (String, String) {
    let noun = if job.attributes.array.is_some() { "Job-array" } else { "Job" };
    let subject = format!("{noun} {} ({}) Aborted", job.id, job.attributes.name);
    with_body(subject, &[("User", job.demand.owner.clone()), ("Reason", reason.to_owned())])
}

fn with_body(subject: String, facts: &[(&str, String)]) -> (String, String) {
    // A line that a job's own text began could be a command to the mailer.
    let line = |(label, value): &(&str, String)| format!(" {label:<16} = {}\n", value.replace(char::is_control, " "));
    let body = format!("{subject}\n{}", facts.iter().map(line).collect::<String>());
    (subject, body)
}

fn of_exit(exit: &Exit) -> Vec<(&'static str, String)> {
    let time = |moment: Option<Timestamp>| moment.map_or("<unknown>".to_owned(), format::listing_time);
    let mut facts = vec![
        ("Start Time", time(exit.began)),
        ("End Time", time(Some(exit.ended))),
        ("User Time", format::clock(exit.usage.user_time)),
        ("System Time", format::clock(exit.usage.system_time)),
        ("Wallclock Time", format::clock(exit.wallclock() as f64)),
        ("CPU", format::clock(exit.usage.cpu())),
        ("Max vmem", format::size(exit.usage.max_virtual_memory, 3)),
        ("Exit Status", exit.status.code().to_string()),
    ];
    if let Some(fault) = &exit.fault {
        facts.push(("Reason", fault.reason.clone()));
    }
    facts
}

pub fn of_reservation(Reservation { id, booking, .. }: &Reservation, event: ReservationEvent) -> (String, String) {
    let what = match event {
        ReservationEvent::Started => "STARTED",
        ReservationEvent::Ended => "TERMINATED",
        ReservationEvent::Deleted => "DELETED",
    };
    let subject = format!("Advance Reservation {id} ({}) {what}", booking.name);
    let [start, end] = [booking.start, booking.end].map(format::listing_time);
    let body = format!("{subject}\n Start Time = {start}\n End Time   = {end}\n");
    (subject, body)
}
