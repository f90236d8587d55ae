//! `qsub`, and what `qspool submit` shares with it.

use std::os::fd::AsFd;

use anyhow::Result;
use bstr::ByteSlice;

use super::console::{self, Exit};
use super::submission::{self, Submission};
use super::wait::Failures;
use crate::client::Client;
use crate::model::details::{Details, MailEvents};
use crate::model::ending::{EndReason, Outcome};
use crate::model::ids::{JobId, TaskName};
use crate::protocol::{Notice, Report, Seen, request};
use crate::render::{ends, notices};
use crate::syntax::job_options::QSUB;
use crate::syntax::options::Words;
use crate::sys::layout::Layout;
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::{
    threads, {self},
};

pub fn main(words: Words) -> Result<u8> {
    let mut client = Client::from_environment()?;
    let submission = Submission::read(&QSUB, words, &mut client, false)?;
    if submission.spec.attributes.selected.is_some() && !submission::is_lenient(&mut client)? {
        let text = "qsub: -t takes one range, as in Grid Engine; `qspool submit` and lenient mode take any list";
        return Err(Exit::with(7, text).into());
    }
    submit(submission, client)
}

pub fn submit(mut submission: Submission, mut client: Client) -> Result<u8> {
    submission.spec.details.terminal = submission.terminal == Some(true);
    if submission.spec.details.command.is_empty() {
        return Err(Exit::with(2, "qsub: command required for a binary job").into());
    } else if submission.verify {
        return console::print(submission.verified()).map(|()| 0);
    } else if submission.checks.advise && !submission.checks.lenient {
        warn_of_missing_folders(&submission.spec.details);
    }
    if submission.checks.advise
        && !(submission.spec.details.mail_events - MailEvents::NEVER).is_empty()
        && let Some(mailer) = super::doctor::missing_mailer(&mut client)
    {
        console::complain(format_args!("warning: no mail can be sent, since the mailer {mailer} does not exist"));
    }
    // Held back from before the submission, so that no interrupt leaves a job behind.
    let awaited = submission.sync;
    let is_waiting = awaited.start || awaited.end;
    let interrupts = if is_waiting { Some(Inbox::open(&[Signal::SIGINT, Signal::SIGTERM])?) } else { None };
    submission.checks.is_awaited = is_waiting;
    let Some((job, label)) = announce(&submission.send("qsub", &mut client)?, submission.terse)? else { return Ok(0) };
    if submission.spec.demand.immediate && !await_start(&mut client, job, &label)? {
        return Ok(1);
    }
    let Some(interrupts) = interrupts else { return Ok(0) };
    let layout = client.layout.clone();
    threads::spawn(move || delete_on_interrupt(&interrupts, layout, job))?;
    let has_predecessors = !submission.spec.attributes.dependencies.is_empty();
    let _stop = if has_predecessors { Some(super::wait::warn_when_stuck(client.layout.clone(), job)?) } else { None };
    let has_started = awaited.start && await_first_start(&mut client, job)?;
    if has_started && !awaited.end { Ok(0) } else { await_end(&mut client, job) }
}

/// Prints what the spool said. Returns the new job, also as `-terse` prints it, unless only a verdict was asked for.
pub fn announce(report: &Report, terse: bool) -> Result<Option<(JobId, String)>> {
    for notice in &report.notices {
        let line = notices::line(notice, report);
        match notice {
            Notice::Submitted { job, array, .. } => {
                let label = array.map_or(job.to_string(), |range| format!("{job}.{range}"));
                console::print(format!("{}\n", if terse { &label } else { &line }))?;
                return Ok(Some((*job, label)));
            }
            Notice::Verdict { obstacles: Some(_), .. } => {
                return Err(Exit::with(1, format!("Unable to run job: {line}\nExiting.")).into());
            }
            Notice::Warning(_) => console::complain(line),
            Notice::Unsuitable if terse => console::complain(line),
            _ => console::print(line + "\n")?,
        }
    }
    Ok(None)
}

fn warn_of_missing_folders(details: &Details) {
    let base =
        details.directory.as_ref().or(details.origin.variable("HOME")).map_or(sys::path(b"/"), |path| sys::path(path));
    let files = details
        .output
        .0
        .iter()
        .chain(if details.merge { &[][..] } else { &details.errors.0 })
        .filter(|entry| !entry.path.starts_with(b"~"));
    let folders = files.filter_map(|entry| Some(base.join(sys::path(&entry.path[..=entry.path.rfind_byte(b'/')?]))));
    let mut missing: Vec<_> = [base.to_owned()]
        .into_iter()
        .chain(folders)
        .filter(|folder| !folder.is_dir() && !sys::bytes(folder).contains(&b'$') && folder.is_absolute())
        .collect();
    missing.dedup();
    for folder in missing {
        console::complain(format_args!(
            "warning: the folder {} does not exist; unless it does when the job starts, the job goes into Eqw",
            folder.display()
        ));
    }
}

fn await_start(client: &mut Client, job: JobId, label: &str) -> Result<bool> {
    console::complain("Waiting for immediate job to be scheduled.\n");
    let news = client.wait(job, Seen::default())?;
    let started = news.seen.started || news.seen.tasks_in_error > 0;
    console::complain(if started {
        format!("Your immediate job {label} has been successfully scheduled.")
    } else if let Some(Outcome::Failed { reason, .. }) = news.endings.first().map(|ending| &ending.outcome)
        && *reason != ends::reason(EndReason::NoRoomAtOnce)
    {
        format!("Your qsub request has failed: {reason}")
    } else {
        "Your qsub request could not be scheduled; try again later.".to_owned()
    });
    Ok(started)
}

/// `-sync r`. Returns false if the job has ended without running.
fn await_first_start(client: &mut Client, job: JobId) -> Result<bool> {
    let mut seen = Seen::default();
    while !seen.started {
        let news = super::wait::next_news(client, job, seen)?;
        if let Some((task, reason)) = news.errors.first() {
            complain_of_error(*task, reason);
        }
        if news.is_over && !news.seen.started {
            return Ok(false);
        }
        seen = news.seen;
    }
    console::print(format!("Job {job} has started.\n")).map(|()| true)
}

fn complain_of_error(task: TaskName, reason: &str) {
    console::complain(format_args!("Job {task} is in the error state (Eqw), until qmod -cj or qdel: {reason}"));
}

/// Returns the first status that is not zero.
fn await_end(client: &mut Client, job: JobId) -> Result<u8> {
    let (mut seen, mut failures, mut reported) =
        (Seen { started: true, ..Seen::default() }, Failures::default(), std::collections::HashSet::new());
    loop {
        let news = super::wait::next_news(client, job, seen)?;
        for (task, reason) in
            news.errors.into_iter().filter(|(task, reason)| reported.insert((task.task, reason.clone())))
        {
            complain_of_error(task, &reason);
        }
        for (ending, task) in news.endings.iter().flat_map(|ending| ending.task_ids().map(move |task| (ending, task))) {
            let (line, status) = notices::ending(TaskName { job, task }, ending);
            if status == 0 {
                // The job's status matters more than a reader that has gone.
                let _ = console::print(line + "\n");
            } else {
                console::complain(line);
            }
            failures
                .note(&ending.array.zip(task).map_or(ending.tasks.clone(), |(array, task)| array.only(task)), status);
        }
        if news.is_over {
            return Ok(failures.first_status());
        }
        seen = news.seen;
    }
}

/// The waiter then hears of the deletion, and ends as for any other. A second interrupt does not wait for that.
fn delete_on_interrupt(interrupts: &Inbox, layout: Layout, job: JobId) {
    let next = || {
        while interrupts.take().is_none() {
            wait_for_input(&[interrupts.as_fd()], None);
        }
    };
    next();
    console::complain("\nInterrupted!\nPlease wait while qsub shuts down.");
    if Client::of_existing(layout).ask(request::Delete { jobs: job.into(), force: false }).is_ok() {
        next();
    }
    std::process::exit(1);
}
