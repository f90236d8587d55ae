//! The commands that act on a list of jobs: `qdel`, `qhold`, `qrls`, `qresub` and `qalter`.

use anyhow::Result;

use super::console::{self, Exit};
use super::{parse, submission, usage};
use crate::client::Client;
use crate::model::holds::Holds;
use crate::model::job::JobSpec;
use crate::model::selection::Selection;
use crate::protocol::request;
use crate::protocol::{Ask, Report};
use crate::render::{self, notices};
use crate::syntax::arguments;
use crate::syntax::job_list::JobList;
use crate::syntax::job_options::{Item, JobOptions, QALTER};
use crate::syntax::options::{Opt, Parsed, Table, Words, opt, set};
use crate::sys;

#[derive(Default)]
pub struct Options {
    jobs: JobList,
    force: bool,
    holds: Option<Holds>,
}

fn holds(options: &mut Options, words: &mut Words) -> Parsed {
    let named = words.parsed(|text| {
        Some(arguments::holds(text)?.0).filter(|holds| !holds.is_empty()).ok_or("the holds are u, o and s".to_owned())
    })?;
    *options.holds.get_or_insert_default() |= named;
    Ok(())
}

const WHICH: &[Opt<Options>] = &[
    opt("-t", "task_range", "only these tasks of the job named before", |o, w| o.jobs.read_tasks(w)),
    opt("-u", "user_list", "the jobs of these users", |o, w| o.jobs.read_users(w)),
];
const FORCE: &[Opt<Options>] =
    &[opt("-f", "", "drop running jobs at once, with no warning or wait", |o, _| set(&mut o.force, true))];
const HOLDS: &[Opt<Options>] =
    &[opt("-h", "u|o|s", "which holds: the user's (the default), an operator's, the system's", holds)];

pub const QDEL: Table<Options> = Table { command: "qdel", operands: "job_task_list", options: &[WHICH, FORCE] };
pub const QHOLD: Table<Options> = Table { command: "qhold", options: &[WHICH, HOLDS], ..QDEL };
pub const QRLS: Table<Options> = Table { command: "qrls", ..QHOLD };
pub const QRESUB: Table<Options> = Table { command: "qresub", ..QHOLD };

/// `failure` is Grid Engine's exit status for a job that is not there.
fn act<R: Ask<Reply = Report>>(
    table: &Table<Options>,
    words: Words,
    failure: u8,
    request: impl FnOnce(Selection, &Options) -> R,
) -> Result<u8> {
    let mut options = Options::default();
    parse(table, &mut options, words, |options, words| options.jobs.read_jobs(words))?;
    if options.jobs.is_empty() {
        return usage(table, "name the jobs, or their owners with -u");
    }
    let report = Client::from_environment()?.ask(request(options.jobs.0.clone(), &options))?;
    console::report(
        &report,
        if table.command == QDEL.command { notices::line_for_qdel } else { notices::line },
        failure,
    )
}

pub fn qdel(words: Words) -> Result<u8> {
    act(&QDEL, words, 1, |jobs, options| request::Delete { jobs, force: options.force })
}

pub fn qhold(words: Words) -> Result<u8> {
    act(&QHOLD, words, 3, |jobs, options| {
        request::Alter::holds(jobs, options.holds.unwrap_or(Holds::USER), Holds::empty())
    })
}

pub fn qrls(words: Words) -> Result<u8> {
    act(&QRLS, words, 3, |jobs, options| {
        request::Alter::holds(jobs, Holds::empty(), options.holds.unwrap_or(Holds::USER))
    })
}

pub fn qresub(words: Words) -> Result<u8> {
    act(&QRESUB, words, 4, |jobs, options| request::Resubmit { jobs, holds: options.holds.unwrap_or_default() })
}

pub fn qalter(words: Words) -> Result<u8> {
    let mut options = JobOptions::new(sys::now());
    parse(&QALTER, &mut options, words, |options, words| options.jobs.read_jobs(words))?;
    if options.jobs.is_empty() {
        return usage(&QALTER, "name the jobs, or their owners with -u");
    }
    let (mut settings, mut foreign, mut checks, mut verify) = (Vec::new(), Vec::new(), submission::checks(), false);
    for item in options.items {
        match item {
            Item::Foreign(option) => foreign.push(option),
            Item::Validate(validation) => checks.validation = validation,
            Item::Verify => verify = true,
            other => settings.extend(submission::setting(other)?),
        }
    }
    if verify {
        let mut changes = JobSpec::default();
        for setting in settings {
            changes.apply(setting);
        }
        return console::print(render::job::changes(&changes)).map(|()| 0);
    } else if settings.is_empty() && foreign.is_empty() && checks.validation == Default::default() {
        return Err(Exit::with(1, "qalter: no option says what to change").into());
    }
    let mut client = Client::from_environment()?;
    submission::pass_foreign_options("qalter", &foreign, &mut client)?;
    console::report(&client.ask(request::Alter { jobs: options.jobs.0, settings, checks })?, notices::line, 1)
}
