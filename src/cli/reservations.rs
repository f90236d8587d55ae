//! `qrsub`, `qrstat` and `qrdel`.

use super::time;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::console::{self, Exit};
use super::{no_operand, parse, usage};
use crate::client::{Client, ClientError};
use crate::model::demand::Demand;
use crate::model::reservation::Booking;
use crate::model::time::{Timestamp, finite_duration};
use crate::model::value::parse_seconds;
use crate::protocol::{Notice, request};
use crate::render::{notices, reservations};
use crate::syntax::options::{Table, Words, opt, push, refused, set};
use crate::syntax::{arguments, job_options};
use crate::sys;

#[derive(Default)]
pub struct Asked {
    booking: Booking,
    demand: Demand,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    duration: Option<Duration>,
    only_verify: bool,
    terse: bool,
}

fn duration(text: &str) -> Result<Option<Duration>, String> {
    parse_seconds(text)
        .and_then(finite_duration)
        .map(Some)
        .ok_or_else(|| "a duration is seconds, or hours:minutes:seconds".to_owned())
}

fn only_verify(text: &str) -> Result<bool, String> {
    ["e", "v"].iter().position(|mode| *mode == text).map(|at| at == 1).ok_or_else(|| "it takes e or v".to_owned())
}

#[rustfmt::skip]
pub const QRSUB: Table<Asked> = Table { command: "qrsub", operands: "", options: &[&[
    opt("-a", "date_time", "when it begins; by default, now", |o, w| set(&mut o.start, time(w)?)),
    opt("-A", "account", "label it", |o, w| set(&mut o.booking.account, Some(w.text()?))),
    refused("-ckpt", "name", "refused: there is no checkpointing", |_, w| w.unsupported("there is no checkpointing")),
    opt("-d", "duration", "how long it lasts", |o, w| set(&mut o.duration, w.parsed(duration)?)),
    opt("-e", "date_time", "when it ends", |o, w| set(&mut o.end, time(w)?)),
    opt("-he", "y|n", "ignored", |o, w| set(&mut o.booking.hard_errors, w.yes_or_no()?)),
    opt("-l", "resource[=value],...", "book resources", |o, w| push(&mut o.demand.hard.resources, w.checked(arguments::resources)?)),
    opt("-m", "a|b|e|n", "mail when it is deleted, begins or ends", |o, w| set(&mut o.booking.mail_events, w.parsed(arguments::mail_events)?)),
    opt("-M", "address,...", "who gets the mail", |o, w| set(&mut o.booking.mail_to, w.list()?)),
    opt("-masterq", "queue_list", "where its first slot may be", |o, w| push(&mut o.demand.master_queues, w.list()?)),
    opt("-N", "name", "name it", |o, w| set(&mut o.booking.name, w.text()?)),
    opt("-now", "y|n", "book only interactive queues", |o, w| set(&mut o.demand.immediate, w.yes_or_no()?)),
    opt("-pe", "environment slot_range", "book several slots", |o, w| set(&mut o.demand.parallel, Some(job_options::parallel(w)?))),
    opt("-q", "queue_list", "where its slots may be", |o, w| push(&mut o.demand.hard.queues, w.list()?)),
    opt("-terse", "", "print only its number", |o, _| set(&mut o.terse, true)),
    opt("-u", "[!]user|@set,...", "who may submit into it", |o, w| push(&mut o.booking.users, w.list()?)),
    opt("-w", "e|v", "with v, only say whether it would be granted", |o, w| set(&mut o.only_verify, w.parsed(only_verify)?)),
]] };

pub fn qrsub(words: Words) -> Result<u8> {
    let (mut client, mut asked) = (Client::from_environment()?, Asked::default());
    super::read_defaults(&QRSUB, &mut asked, &mut client, "sge_ar_request", |_| ())?;
    parse(&QRSUB, &mut asked, words, no_operand)?;
    let now = Timestamp::from_seconds(sys::now().seconds());
    let (start, end) = match (asked.start, asked.end, asked.duration) {
        (_, None, None) => return usage(&QRSUB, "give its end with -e, or its duration with -d"),
        (Some(start), Some(end), Some(duration)) if start + duration != end => {
            return Err(Exit::with(1, "qrsub: -a, -d and -e contradict each other").into());
        }
        (None, Some(end), Some(duration)) => (Timestamp::from_seconds(end.seconds() - duration.as_secs() as i64), end),
        (start, Some(end), _) => (start.unwrap_or(now), end),
        (start, None, Some(duration)) => (start.unwrap_or(now), start.unwrap_or(now) + duration),
    };
    let booking = Box::new(Booking { start, end, demand: Rc::new(asked.demand), ..asked.booking });
    let report = match client.ask(request::Reserve { booking, only_verify: asked.only_verify }) {
        // Grid Engine's refusal goes to standard output.
        Err(ClientError::Refused(refused)) => return console::print(format!("{refused}\n")).map(|()| 1),
        other => other?,
    };
    match report.notices[..] {
        [Notice::Reserved(id)] if asked.terse => console::print(format!("{id}\n")).map(|()| 0),
        _ => console::report(&report, notices::line, 1),
    }
}

#[derive(Default)]
pub struct ReservationOptions {
    names: Vec<String>,
    users: Vec<String>,
    explain: bool,
    force: bool,
    xml: bool,
}

#[rustfmt::skip]
pub const QRSTAT: Table<ReservationOptions> = Table { command: "qrstat", operands: "", options: &[&[
    opt("-ar", "ar_list", "all about these reservations", |o, w| push(&mut o.names, w.lists()?)),
    opt("-explain", "", "say what is wrong with a reservation's queues", |o, _| set(&mut o.explain, true)),
    opt("-u", "user_list", "the reservations of these users; * for all", |o, w| push(&mut o.users, w.lists()?)),
    opt("-xml", "", "print XML", |o, _| set(&mut o.xml, true)),
]] };

#[rustfmt::skip]
pub const QRDEL: Table<ReservationOptions> = Table { command: "qrdel", operands: "ar_list", options: &[&[
    opt("-f", "", "drop its running jobs at once", |o, _| set(&mut o.force, true)),
    opt("-u", "user_list", "the reservations of these users", |o, w| push(&mut o.users, w.list()?)),
]] };

pub fn qrstat(words: Words) -> Result<u8> {
    let mut choice = ReservationOptions::default();
    parse(&QRSTAT, &mut choice, words, no_operand)?;
    let views =
        Client::from_environment()?.ask(request::Reservations { names: choice.names.clone(), users: choice.users })?;
    let in_full = !choice.names.is_empty();
    if in_full && views.is_empty() {
        return console::print(format!("Following advance reservations do not exist:\n{}\n", choice.names.join(", ")))
            .map(|()| 1);
    }
    console::print(match (choice.xml, in_full) {
        (true, _) => reservations::xml(&views, in_full),
        (false, true) => reservations::in_full(&views),
        (false, false) => reservations::listing(&views, choice.explain),
    })?;
    Ok(0)
}

pub fn qrdel(words: Words) -> Result<u8> {
    let mut choice = ReservationOptions::default();
    parse(&QRDEL, &mut choice, words, |choice, words| push(&mut choice.names, words.lists()?))?;
    if choice.names.is_empty() && choice.users.is_empty() {
        return usage(&QRDEL, "name the reservations, or their owners with -u");
    }
    console::report(
        &Client::from_environment()?.ask(request::Unreserve {
            names: choice.names,
            users: choice.users,
            force: choice.force,
        })?,
        notices::line,
        1,
    )
}
