//! An answer is one frame, or for a long reply, a frame for each part. What repeats within a frame is sent once.
//!
//! The command puts the parts together, so that the dispatcher neither holds nor sorts the whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;

use super::notice::{Notice, Report, TasksChange};
use super::parameters::Action;
use super::response::Response;
use super::views::{Descriptions, Listing, Row};
use super::{Effected, HEADER, Refused, decode, encode, peek, read_frame};
use crate::model::collections::InsertAll;
use crate::model::ids::{JobId, TaskName};
use crate::model::job::Phase;
use crate::model::tasks::TaskSet;
use crate::msgpack::DecodeError;
use crate::syntax::accounting;

/// The first version whose commands read parts, and what is sent once.
const PARTS_VERSION: u32 = 4;

pub fn encode_part(response: Response) -> Vec<u8> {
    encode(&Response::Part(Box::new(shortened(response))))
}

pub fn encode_end(response: Response) -> Vec<u8> {
    encode(&shortened(response))
}

pub fn encode_refusal(reason: impl ToString) -> Vec<u8> {
    encode(&Response::Refused(Refused::because(reason)))
}

pub fn is_part(frame: &[u8]) -> bool {
    // A map with one entry, whose key has four letters.
    frame.get(HEADER..).is_some_and(|message| message.starts_with(b"\x81\xa4Part"))
}

/// All its frames.
pub fn read_answer(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut answer = read_frame(stream)?;
    let mut last = 0;
    while is_part(&answer[last..]) {
        last = answer.len();
        answer.extend(read_frame(stream)?);
    }
    Ok(answer)
}

pub fn decode_answer(mut answer: &[u8]) -> Result<Response, DecodeError> {
    let mut whole = None;
    loop {
        let size = peek(answer).map_or(0, |(size, _)| size).min(answer.len());
        let (part, is_last) = match decode(&answer[..size])? {
            Response::Part(part) => (*part, false),
            end => (end, true),
        };
        let has_parts = whole.is_some();
        let sum = joined(whole, restored(part));
        if is_last {
            return Ok(finished(sum, has_parts));
        }
        (whole, answer) = (Some(sum), &answer[size..]);
    }
}

pub fn reads_parts(version: u32) -> bool {
    version >= PARTS_VERSION
}

/// The same answer, as a command of that version of the protocol reads it.
pub fn answer_for_version(answer: Vec<u8>, version: u32) -> Vec<u8> {
    if reads_parts(version) {
        return answer;
    }
    let Ok(mut response) = decode_answer(&answer) else { return answer };
    match &mut response {
        Response::Running(running) => {
            running.lines = running.records.drain(..).map(|record| accounting::print(&record)).collect()
        }
        Response::Task(task) => task.accounting_line = task.accounting.as_ref().map(accounting::print),
        _ => {}
    }
    encode(&response)
}

fn joined(earlier: Option<Response>, next: Response) -> Response {
    match (earlier, next) {
        (Some(Response::Report(mut sum)), Response::Report(part)) => {
            sum.notices.extend(part.notices);
            Response::Report(sum)
        }
        (Some(Response::Listing(mut sum)), Response::Listing(part)) => {
            sum.hosts.extend(part.hosts);
            sum.instances.extend(part.instances);
            sum.rows.extend(part.rows);
            sum.finished.extend(part.finished);
            Response::Listing(sum)
        }
        (Some(Response::Descriptions(mut sum)), Response::Descriptions(part)) => {
            sum.jobs.extend(part.jobs);
            sum.reasons.extend(part.reasons);
            sum.closures = sum.closures.or(part.closures);
            Response::Descriptions(sum)
        }
        (Some(Response::Jobs(mut sum)), Response::Jobs(part)) => {
            sum.extend(part);
            Response::Jobs(sum)
        }
        (Some(Response::Logs(mut sum)), Response::Logs(part)) => {
            sum.extend(part);
            Response::Logs(sum)
        }
        // The other replies come whole with the last frame, and so does a refusal.
        (_, next) => next,
    }
}

fn finished(mut response: Response, has_parts: bool) -> Response {
    match &mut response {
        Response::Listing(listing) => {
            listing.restore_rows();
            if has_parts {
                drop_rows_that_have_ended(listing);
            }
            listing.rows.sort_by(|left, right| {
                right.run.is_some().cmp(&left.run.is_some()).then(right.priority.total_cmp(&left.priority))
            });
            put_in_front(&mut listing.rows);
        }
        Response::Descriptions(found) if has_parts => {
            let mut by_reason = BTreeMap::<String, Vec<JobId>>::new();
            for (reason, jobs) in std::mem::take(&mut found.reasons) {
                by_reason.entry(reason).or_default().extend(jobs);
            }
            found.reasons = by_reason.into_iter().collect();
        }
        Response::Logs(logs) => {
            // Of a task that has ended while they were read, the later one counts.
            let by_task: BTreeMap<_, _> = logs.drain(..).map(|log| (log.task.task, log)).insert_all();
            logs.extend(by_task.into_values());
        }
        _ => {}
    }
    response
}

/// As in a pass, its owner's waiting jobs go behind one that `qspool front` has named.
fn put_in_front(rows: &mut Vec<Row>) {
    let is_ready = |row: &Row| row.run.is_none() && row.state.holds.is_empty() && row.state.phase == Phase::Waiting;
    let mut last_places = HashMap::<_, BTreeMap<_, usize>>::default();
    for (at, row) in rows.iter().enumerate().filter(|(_, row)| row.front.is_some() && is_ready(row)) {
        last_places.entry(row.owner.clone()).or_default().insert(row.front, at);
    }
    if last_places.is_empty() {
        return;
    }
    let place = |(at, row): (usize, Row)| {
        let fronts = if is_ready(&row) { last_places.get(&row.owner) } else { None };
        let in_front =
            fronts.into_iter().flat_map(|fronts| fronts.range((Bound::Excluded(row.front), Bound::Unbounded)));
        ((in_front.map(|(_, place)| *place).fold(at, usize::max), Reverse(row.front), at), row)
    };
    let by_place: BTreeMap<_, _> = rows.drain(..).enumerate().map(place).insert_all();
    rows.extend(by_place.into_values());
}

/// A task that has ended while the listing was made is in it twice.
fn drop_rows_that_have_ended(listing: &mut Listing) {
    let mut ended = HashMap::<JobId, TaskSet>::default();
    for ending in &listing.finished {
        ended.entry(ending.job).or_default().add(&ending.tasks);
    }
    listing.rows.retain_mut(|row| match (ended.get(&row.job), &mut row.tasks) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(ended), Some((_, tasks))) => {
            tasks.remove(ended);
            !tasks.is_empty()
        }
    });
}

fn shortened(mut response: Response) -> Response {
    match &mut response {
        Response::Report(report) => shorten_notices(report),
        Response::Descriptions(Descriptions { jobs, .. }) => {
            let mut last = Arc::default();
            for description in jobs {
                description.has_reasons_as_before = !description.reasons.is_empty() && description.reasons == last;
                if description.has_reasons_as_before {
                    description.reasons = Arc::default();
                } else {
                    last = description.reasons.clone();
                }
            }
        }
        _ => {}
    }
    response
}

fn restored(mut response: Response) -> Response {
    match &mut response {
        Response::Report(report) => report.notices = restored_notices(std::mem::take(&mut report.notices)),
        Response::Descriptions(Descriptions { jobs, .. }) => {
            let mut last = Arc::default();
            for description in jobs {
                if std::mem::take(&mut description.has_reasons_as_before) {
                    description.reasons = Arc::clone(&last);
                }
                last = description.reasons.clone();
            }
        }
        _ => {}
    }
    response
}

/// A request says a few things of each job, so a repetition is looked for only so far back.
const RECENT_NOTICES: usize = 4;

fn shorten_notices(report: &mut Report) {
    let mut recent = Vec::<usize>::new();
    for at in 0..report.notices.len() {
        let Some(job) = report.notices[at].job_of_long_list() else { continue };
        let is_same = |earlier: &usize| report.notices[*earlier].for_job(job).as_ref() == Some(&report.notices[at]);
        match recent.iter().rev().take(RECENT_NOTICES).position(is_same) {
            Some(back) => report.notices[at] = Notice::AsBefore { job, back },
            None => recent.push(at),
        }
    }
}

fn restored_notices(sent: Vec<Notice>) -> Vec<Notice> {
    let (mut notices, mut recent) = (Vec::<Notice>::with_capacity(sent.len()), Vec::<usize>::new());
    for notice in sent {
        match notice {
            Notice::AsBefore { job, back } => {
                notices.extend(recent.iter().rev().nth(back).and_then(|at| notices[*at].for_job(job)));
            }
            Notice::EachTask { job, array, tasks, change } => {
                let names = tasks.numbers().map(|at| TaskName { job, task: array.map(|range| range.task_at(at)) });
                notices.extend(names.map(|task| match change {
                    TasksChange::Hold => Notice::Altered { task, aspect: "hold".to_owned() },
                    TasksChange::NotStarted => Notice::NotStarted(task),
                    TasksChange::ErrorCleared => {
                        Notice::Task { task, action: Action::ClearError, result: Effected::Changed }
                    }
                }));
            }
            notice => {
                if notice.job_of_long_list().is_some() {
                    recent.push(notices.len());
                }
                notices.push(notice);
            }
        }
    }
    notices
}
