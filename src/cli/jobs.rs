//! The commands that act on a list of jobs: `qdel`, `qhold`, `qrls`, `qresub` and `qalter`.

use anyhow::Result;

use super::console::{self, Exit};
use super::{parse, submission, usage};
use crate::client::Client;
use crate::model::holds::Holds;
use crate::model::job::JobSpec;
use crate::model::selection::Selection;
use crate::model::setting::Setting;
use crate::protocol::{Ask, Checks, Notice, Report, request};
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

/// How a command says what has come of each job.
type Line = fn(&Notice, &Report) -> String;

/// `failure` is Grid Engine's exit status for a job that is not there.
fn act<R: Ask<Reply = Report>>(
    table: &Table<Options>,
    words: Words,
    (line, failure): (Line, u8),
    request: impl FnOnce(Selection, &Options) -> R,
) -> Result<u8> {
    let mut options = Options::default();
    parse(table, &mut options, words, |options, words| options.jobs.read_jobs(words))?;
    if options.jobs.is_empty() {
        return lacks_jobs(table, &options.jobs);
    }
    let report = Client::from_environment()?.ask(request(options.jobs.selection.clone(), &options))?;
    console::report(&report, line, failure)
}

fn lacks_jobs<T>(table: &Table<T>, jobs: &JobList) -> Result<u8> {
    if jobs.has_operand && table.command != QDEL.command {
        return Err(Exit::with(7, format!("{}: the list of jobs is empty", table.command)).into());
    }
    usage(table, "name the jobs, or their owners with -u")
}

pub fn qdel(words: Words) -> Result<u8> {
    act(&QDEL, words, (notices::line_for_qdel, 1), |jobs, options| request::Delete { jobs, force: options.force })
}

pub fn qhold(words: Words) -> Result<u8> {
    act(&QHOLD, words, (notices::line_for_qalter, 3), |jobs, options| {
        request::Alter::holds(jobs, options.holds.unwrap_or(Holds::USER), Holds::empty())
    })
}

pub fn qrls(words: Words) -> Result<u8> {
    act(&QRLS, words, (notices::line_for_qalter, 3), |jobs, options| {
        request::Alter::holds(jobs, Holds::empty(), options.holds.unwrap_or(Holds::USER))
    })
}

pub fn qresub(words: Words) -> Result<u8> {
    act(&QRESUB, words, (notices::line_for_qresub, 4), |jobs, options| request::Resubmit {
        jobs,
        holds: options.holds.unwrap_or_default(),
    })
}

/// What `qalter`'s options come to.
pub struct Alteration {
    pub settings: Vec<Setting>,
    pub foreign: Vec<&'static str>,
    pub checks: Checks,
    pub verify: bool,
}

impl Alteration {
    pub fn of(items: Vec<Item>) -> Result<Alteration> {
        let mut all =
            Alteration { settings: Vec::new(), foreign: Vec::new(), checks: submission::checks(), verify: false };
        let (edits, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| matches!(item, Item::Edit(_)));
        for item in others.into_iter().chain(edits) {
            match item {
                Item::Foreign(option) => all.foreign.push(option),
                Item::Validate(validation) => all.checks.validation = validation,
                Item::Verify => all.verify = true,
                other => all.settings.extend(submission::setting(other)?),
            }
        }
        Ok(all)
    }
}

pub fn qalter(words: Words) -> Result<u8> {
    let mut options = JobOptions::new(sys::now());
    parse(&QALTER, &mut options, words, |options, words| options.jobs.read_jobs(words))?;
    if options.jobs.is_empty() {
        return lacks_jobs(&QALTER, &options.jobs);
    }
    let Alteration { settings, foreign, checks, verify } = Alteration::of(options.items)?;
    if verify {
        let mut changes = JobSpec::default();
        for setting in settings {
            changes.apply(setting);
        }
        return console::print(render::job::changes(&changes)).map(|()| 0);
    }
    let mut client = Client::from_environment()?;
    submission::pass_foreign_options("qalter", &foreign, &mut client)?;
    let jobs = options.jobs.selection;
    let mut failure = 1;
    for setting in &settings {
        match setting {
            Setting::Holds { .. } => {}
            _ if jobs.jobs.iter().any(|named| named.tasks.is_some()) => failure = 4,
            Setting::Name(name) => failure = submission::refusal_status(name),
            _ => {}
        }
    }
    console::report(&client.ask(request::Alter { jobs, settings, checks })?, notices::line_for_qalter, failure)
}
