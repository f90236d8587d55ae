//! The option tables of the commands that describe a job: `qsub`, `qrsh`, `qlogin` and `qalter`.

use std::num::NonZeroU32;

use bstr::BString;

use super::job_list::JobList;
use super::options::{Opt, OptionError, Parsed, Table, Words, opt, refused, set};
use super::{arguments, successors};
use crate::model::binding::{Binding, BindingEffect};
use crate::model::demand::{Parallel, Scope, Strength};
use crate::model::details::PathList;
use crate::model::holds::Holds;
use crate::model::job::DependencyKind;
use crate::model::refusal::Validation;
use crate::model::setting::{AmountPart, Assignments, Setting};
use crate::model::time::Timestamp;

/// An option as it was read. Some are the job's, and some steer the command.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Set(Setting),
    /// It takes effect after all other options, wherever it stands.
    Edit(Setting),
    Binary(bool),
    Clear,
    CurrentDirectory,
    ExportAll,
    /// An option of another Grid Engine, or for checkpointing, which only lenient mode lets pass.
    Foreign(&'static str),
    Include(BString),
    NoInput,
    Sync(Awaited),
    Terse,
    Validate(Validation),
    Verbose,
    Verifier(String),
    Verify,
}

#[derive(Debug, PartialEq)]
pub enum NewScript {
    File(BString),
    Edited,
}

/// What `qsub -sync` waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Awaited {
    pub start: bool,
    pub end: bool,
}

#[derive(Debug, Default)]
pub struct JobOptions {
    pub items: Vec<Item>,
    /// The jobs that `qalter` is to change.
    pub jobs: JobList,
    /// For `qspool retry`.
    pub new_script: Option<NewScript>,
    /// For `qspool submit`.
    pub file_of_lines: Option<BString>,
    pub lines_per_task: Option<NonZeroU32>,
    now: Timestamp,
}

impl JobOptions {
    /// `now` gives the year to times that have none.
    pub fn new(now: Timestamp) -> JobOptions {
        JobOptions { now, ..JobOptions::default() }
    }

    fn add(&mut self, item: Item) -> Parsed {
        self.items.push(item);
        Ok(())
    }

    fn set(&mut self, setting: Setting) -> Parsed {
        self.add(Item::Set(setting))
    }

    /// `None` is for a list or an attribute that jobs do not have here.
    fn edit(&mut self, setting: Option<Setting>, words: &Words) -> Parsed {
        self.add(setting.map_or(Item::Foreign(words.option()), Item::Edit))
    }

    fn replace_script(&mut self, script: NewScript) -> Parsed {
        match self.new_script.replace(script) {
            Some(_) => Err(OptionError::Malformed("give only one of --script and --edit, once".to_owned())),
            None => Ok(()),
        }
    }

    fn time(&self, words: &mut Words) -> Parsed<Timestamp> {
        words.parsed(|text| arguments::date_time(text, self.now))
    }

    fn foreign(&mut self, words: &mut Words, arguments: usize) -> Parsed {
        for _ in 0..arguments {
            words.bytes()?;
        }
        self.add(Item::Foreign(words.option()))
    }
}

fn resources(words: &mut Words) -> Parsed<Setting> {
    let resources = words.checked(arguments::resources)?;
    Ok(match (words.strength, words.scope) {
        (Strength::Hard, Scope::Master) => Setting::MasterResources(resources),
        (Strength::Hard, Scope::Slave) => Setting::SlaveResources(resources),
        (strength, _) => Setting::Resources(strength, resources),
    })
}

fn queues(words: &mut Words) -> Parsed<Setting> {
    let queues = words.list()?;
    Ok(match (words.strength, words.scope) {
        (Strength::Hard, Scope::Master) => Setting::MasterQueues(queues),
        (Strength::Hard, Scope::Slave) => Setting::SlaveQueues(queues),
        (strength, _) => Setting::Queues(strength, queues),
    })
}

fn awaited(text: &str) -> Result<Awaited, String> {
    match text.to_ascii_lowercase().as_str() {
        "n" | "no" => Ok(Awaited::default()),
        "y" | "yes" | "x" => Ok(Awaited { start: false, end: true }),
        "r" => Ok(Awaited { start: true, end: false }),
        "rx" | "xr" => Ok(Awaited { start: true, end: true }),
        _ => Err("it takes y, n, r, x or rx".to_owned()),
    }
}

fn paths(words: &mut Words) -> Parsed<PathList> {
    let text = words.bytes()?;
    arguments::paths(&text).map_err(|why| words.invalid(text, why))
}

fn assignments(words: &mut Words) -> Parsed<Assignments> {
    let text = words.bytes()?;
    arguments::assignments(&text).map_err(|why| words.invalid(text, why))
}

pub fn parallel(words: &mut Words) -> Parsed<Parallel> {
    let environment = words.text()?;
    if words.peek().is_none() {
        return Err(OptionError::Malformed("-pe option must have range as 2nd argument".to_owned()));
    }
    Ok(Parallel { environment, slots: words.checked(arguments::slot_ranges)? })
}

/// The effect may be a word of its own, or share one with the strategy.
fn binding(words: &mut Words) -> Parsed<Option<Binding>> {
    let effect = |word: &[u8]| match word {
        b"env" => Some(BindingEffect::Environment),
        b"pe" => Some(BindingEffect::HostFile),
        b"set" => Some(BindingEffect::Set),
        _ => None,
    };
    let before = words.peek().and_then(|word| effect(word));
    if before.is_some() {
        words.take();
    }
    words.parsed(|text| {
        let within = text.split_once(' ').and_then(|(first, rest)| Some((effect(first.as_bytes())?, rest)));
        let (effect, text) = within.unwrap_or((before.unwrap_or(BindingEffect::Set), text));
        if super::is_none(text) {
            return Ok(None);
        }
        Ok(Some(Binding { effect, strategy: arguments::binding_strategy(text)? }))
    })
}

fn validation(text: &str) -> Result<Validation, String> {
    match text {
        "n" => Ok(Validation::None),
        "w" => Ok(Validation::Warn),
        "e" => Ok(Validation::Refuse),
        "v" => Ok(Validation::OnlyEver),
        "p" => Ok(Validation::OnlyNow),
        _ => Err("it takes e, w, n, v or p".to_owned()),
    }
}

fn dependency(options: &mut JobOptions, words: &mut Words, kind: DependencyKind) -> Parsed {
    options.set(Setting::Dependency(kind, words.list()?))
}

fn array(words: &mut Words) -> Parsed<Setting> {
    Ok(match words.checked(arguments::task_list)? {
        (range, None) => Setting::Array(range),
        (range, Some(tasks)) => Setting::TaskList(range, tasks),
    })
}

fn lines_per_task(text: &str) -> Result<NonZeroU32, String> {
    text.parse().map_err(|_| "it takes a whole number above zero".to_owned())
}

fn changed_holds(words: &mut Words) -> Parsed<Setting> {
    words.parsed(arguments::holds).map(|(set, release)| Setting::Holds { set, release })
}

#[rustfmt::skip]
const EVERY_JOB: &[Opt<JobOptions>] = &[
    opt("-a", "date_time", "start no earlier than [[CC]YY]MMDDhhmm[.SS]", |o, w| o.set(Setting::StartAfter(o.time(w)?))),
    opt("-A", "account", "label the job's accounting record", |o, w| o.set(Setting::Account(w.text()?))),
    opt("-ac", "name[=value],...", "add to the job's context", |o, w| o.set(Setting::ContextAdd(assignments(w)?))),
    opt("-after_ok", "job_list", "start only if these jobs succeed", |o, w| dependency(o, w, DependencyKind::Success)),
    opt("-after_ok_ad", "job_list", "task N starts only if task N of these arrays succeeds", |o, w| dependency(o, w, DependencyKind::EachTaskSuccess)),
    opt("-ar", "ar_id", "run within an advance reservation", |o, w| o.set(Setting::Reservation(w.number()?))),
    opt("-binding", "[env|pe|set] strategy", "give the job cores of its own", |o, w| o.set(Setting::Binding(binding(w)?))),
    refused("-c", "occasions", NO_CHECKPOINTS, |o, w| o.foreign(w, 1)),
    refused("-ckpt", "name", NO_CHECKPOINTS, |o, w| o.foreign(w, 1)),
    opt("-cwd", "", "run in the current folder", |o, _| o.add(Item::CurrentDirectory)),
    opt("-dc", "name,...", "remove from the job's context", |o, w| o.set(Setting::ContextRemove(assignments(w)?))),
    opt("-dl", "date_time", "raise urgency as this deadline nears", |o, w| o.set(Setting::Deadline(o.time(w)?))),
    opt("-e", "[host:]path,...", "where standard error goes", |o, w| o.set(Setting::Errors(paths(w)?))),
    opt("-hard", "", "the -l and -q that follow must be met", |_, w| set(&mut w.strength, Strength::Hard)),
    opt("-hold_jid", "job_list", "wait until these jobs have ended", |o, w| dependency(o, w, DependencyKind::End)),
    opt("-hold_jid_ad", "job_list", "task N waits until task N of these arrays has ended", |o, w| dependency(o, w, DependencyKind::EachTask)),
    opt("-i", "[host:]path,...", "where standard input comes from", |o, w| o.set(Setting::Input(paths(w)?))),
    opt("-j", "y|n", "send standard error to the output file", |o, w| o.set(Setting::Merge(w.yes_or_no()?))),
    opt("-js", "share", "the job's functional share, among its owner's jobs", |o, w| o.set(Setting::Share(w.amount()?))),
    opt("-l", "resource[=value],...", "ask for resources", |o, w| o.set(resources(w)?)),
    opt("-m", "a|b|e|s|n", "mail on abort, begin, end, suspension or never", |o, w| o.set(Setting::MailEvents(w.parsed(arguments::mail_events)?))),
    opt("-M", "address,...", "who gets the mail", |o, w| o.set(Setting::MailTo(w.list()?))),
    opt("-masterq", "queue_list", "where a parallel job's script may run", |o, w| o.set(Setting::MasterQueues(w.list()?))),
    opt("-max_fails", "count", "start no further task once this many have failed", |o, w| o.set(Setting::MaxFailures(w.number()?))),
    opt("-N", "name", "name the job", |o, w| o.set(Setting::Name(w.text()?))),
    opt("-notify", "", "send SIGUSR1 before a suspension, and SIGUSR2 before a kill", |o, _| o.set(Setting::Notify)),
    opt("-o", "[host:]path,...", "where standard output goes", |o, w| o.set(Setting::Output(paths(w)?))),
    opt("-on_end", "command", "run a shell command when the whole job has ended", |o, w| o.set(Setting::EndCommand(w.bytes()?))),
    opt("-p", "priority", "rank among waiting jobs, -1023 to 1024", |o, w| o.set(Setting::Priority(w.parsed(arguments::priority)?))),
    opt("-P", "project", "the project that the job belongs to", |o, w| o.set(Setting::Project(w.text()?))),
    opt("-pe", "environment slot_range", "ask for several slots", |o, w| o.set(Setting::Parallel(parallel(w)?))),
    opt("-q", "queue_list", "where the job may run", |o, w| o.set(queues(w)?)),
    opt("-r", "y|n", "whether the job may run again if it is lost or pre-empted", |o, w| o.set(Setting::Rerun(w.yes_or_no()?))),
    opt("-R", "y|n", "set resources aside while the job waits", |o, w| o.set(Setting::Reserve(w.yes_or_no()?))),
    opt("-retry", "count", "run a failed task again, with twice the memory or time if it lacked that", |o, w| o.set(Setting::MaxRetries(w.number()?))),
    opt("-S", "[host:]path,...", "the script's interpreter", |o, w| o.set(Setting::Shell(paths(w)?))),
    opt("-sc", "name[=value],...", "replace the job's context", |o, w| o.set(Setting::ContextSet(assignments(w)?))),
    opt("-soft", "", "the -l and -q that follow are preferences", |_, w| set(&mut w.strength, Strength::Soft)),
    opt("-tc", "count", "how many tasks may run at once", |o, w| o.set(Setting::MaxRunning(w.number()?))),
    opt("-v", "name[=value],...", "set or pass on variables", |o, w| o.set(Setting::Variables(assignments(w)?))),
    opt("-V", "", "pass on the whole environment", |o, _| o.add(Item::ExportAll)),
    opt("-verify", "", "show what was understood, and do nothing", |o, _| o.add(Item::Verify)),
    opt("-w", "e|w|n|v|p", "if the job can never run, refuse it (e), warn (w) or do nothing (n); v and p submit nothing, and say if it could run on empty hosts (v) or now (p)", |o, w| o.add(Item::Validate(w.parsed(validation)?))),
    opt("-wd", "folder", "run in this folder", |o, w| o.set(Setting::Directory(w.bytes()?))),
];

#[rustfmt::skip]
const NEW_JOB: &[Opt<JobOptions>] = &[
    opt("-@", "file", "read further options from a file", |o, w| o.add(Item::Include(w.bytes()?))),
    opt("-b", "y|n", "the job is a command, not a script", |o, w| o.add(Item::Binary(w.yes_or_no()?))),
    opt("-C", "prefix", "what marks a directive, in place of #$", |o, w| o.set(Setting::DirectivePrefix(w.bytes()?))),
    opt("-clear", "", "forget all earlier options and defaults", |o, _| o.add(Item::Clear)),
    opt("-h", "", "hold the job until qrls", |o, _| o.set(Setting::Holds { set: Holds::USER, release: Holds::empty() })),
    opt("-jsv", "url", "have a job submission verifier (JSV) check the job", |o, w| o.add(Item::Verifier(w.text()?))),
    opt("-now", "y|n", "start at once or not at all", |o, w| o.set(Setting::Immediate(w.yes_or_no()?))),
    opt("-pty", "y|n", "give the job a terminal", |o, w| o.set(Setting::Terminal(w.yes_or_no()?))),
    opt("-shell", "y|n", "whether a shell reads a -b y command", |o, w| o.set(Setting::NoShell(!w.yes_or_no()?))),
    opt("-sync", "y|n|r|x", "y or x: wait until the job ends, and exit as it does; r: wait until it starts", |o, w| o.add(Item::Sync(w.parsed(awaited)?))),
    opt("-t", "first[-last[:step]]", "make an array of tasks; qspool submit takes a list of ranges too", |o, w| o.set(array(w)?)),
    opt("-terse", "", "print only the job's number", |o, _| o.add(Item::Terse)),
];

const NO_CHECKPOINTS: &str = "refused: there is no checkpointing";
const NO_CONTAINERS: &str = "refused: Univa's Docker jobs are not supported";
const HINT: &str = "Univa's: ignored";

/// The options of Univa Grid Engine and of Open Cluster Scheduler (OCS).
#[rustfmt::skip]
const SUCCESSORS: &[Opt<JobOptions>] = &[
    opt("-adds", "list key value", "Univa's: add one entry to a list such as l_hard", |o, w| o.edit(successors::put_entry(w)?, w)),
    opt("-bamount", "count", "OCS's: bind this many units", |o, w| o.set(Setting::BindingAmount(AmountPart::Count(w.number()?)))),
    opt("-bgio", "buffering", HINT, |_, w| w.bytes().map(drop)),
    opt("-btype", "slot|host", "OCS's: what -bamount is for; by default each slot", |o, w| o.set(w.parsed(successors::binding_type)?)),
    opt("-bunit", "T|C|S", "OCS's: -bamount counts threads, cores or sockets", |o, w| o.set(w.parsed(successors::binding_unit)?)),
    opt("-clearp", "attribute", "Univa's: empty a list or another attribute", |o, w| o.edit(successors::cleared(&w.text()?), w)),
    opt("-clears", "list key", "Univa's: remove one entry from a list", |o, w| o.edit(successors::removed_entry(w)?, w)),
    opt("-dept", "department", "OCS's: which of the owner's departments it counts for", |o, w| o.set(Setting::Department(w.text()?))),
    refused("-g", "group", "refused: some sites charge jobs to a group; use -P", |o, w| o.foreign(w, 1)),
    refused("-jc", "class", "refused: there are no job classes", |o, w| o.foreign(w, 1)),
    opt("-masterl", "resource[=value],...", "Univa's: resources for the script's slot alone", |o, w| o.set(Setting::MasterResources(w.checked(arguments::resources)?))),
    refused("-mbind", "strategy", "refused: there are no memory policies", |o, w| o.foreign(w, 1)),
    opt("-mods", "list key value", "Univa's: the same as -adds", |o, w| o.edit(successors::put_entry(w)?, w)),
    opt("-par", "$pe_slots|$fill_up|$round_robin|N", "Univa's and OCS's: this job's allocation rule", |o, w| o.set(successors::allocation(w)?)),
    opt("-rdi", "y|n", HINT, |_, w| w.bytes().map(drop)),
    opt("-rou", "variables", HINT, |_, w| w.bytes().map(drop)),
    opt("-scope", "global|master|slave", "OCS's: the slots that the following -l, -q and -par apply to", |_, w| { let scope = w.parsed(successors::scope)?; set(&mut w.scope, scope) }),
    opt("-si", "session", HINT, |_, w| w.bytes().map(drop)),
    opt("-tcon", "y|n", "Univa's: all tasks start together", |o, w| o.set(Setting::Concurrent(w.yes_or_no()?))),
    opt("-umask", "mask", "Univa's: the job's umask, in octal", |o, w| o.set(w.parsed(successors::umask)?)),
    refused("-xd", "options", NO_CONTAINERS, |o, w| o.foreign(w, 1)),
    refused("-xd_run_as_image_user", "y|n", NO_CONTAINERS, |o, w| o.foreign(w, 1)),
    refused("-xdv", "volumes", NO_CONTAINERS, |o, w| o.foreign(w, 1)),
];

#[rustfmt::skip]
const INTERACTIVE: &[Opt<JobOptions>] = &[
    opt("-display", "display", "set DISPLAY in the job", |o, w| o.set(Setting::Variables(vec![("DISPLAY".into(), Some(w.bytes()?))]))),
    opt("-inherit", "", "within a parallel job: run the command on the host that comes before it", |_, w| w.unsupported("it goes only with -cwd, -noshell, -nostdin, -v, -V, -verbose and -wd")),
    opt("-noshell", "", "start the command without a shell", |o, _| o.set(Setting::NoShell(true))),
    opt("-nostdin", "", "give the command no input", |o, _| o.add(Item::NoInput)),
    opt("-verbose", "", "report while the job waits to start", |o, _| o.add(Item::Verbose)),
];

#[rustfmt::skip]
const CHANGE: &[Opt<JobOptions>] = &[
    opt("--", "arguments", "replace the script's arguments", |o, w| o.set(Setting::Arguments(w.take_all()))),
    opt("-h", "u|o|s|U|O|S|n", "set holds, or release them in capitals", |o, w| o.set(changed_holds(w)?)),
    opt("-ot", "tickets", "give the job override tickets", |o, w| o.set(Setting::OverrideTickets(w.amount()?))),
    opt("-t", "task_range", "only these tasks of the job named before", |o, w| o.jobs.read_tasks(w)),
];

#[rustfmt::skip]
const LINES: &[Opt<JobOptions>] = &[
    opt("--chunk", "count", "give each task this many lines", |o, w| set(&mut o.lines_per_task, Some(w.parsed(lines_per_task)?))),
    opt("--each-line", "file", "make a task of each line that is not empty", |o, w| set(&mut o.file_of_lines, Some(w.bytes()?))),
    opt("--hold", "", "hold the job until qrls", |o, _| o.set(Setting::Holds { set: Holds::USER, release: Holds::empty() })),
];

const OF_USERS: &[Opt<JobOptions>] = &[opt("-u", "user_list", "all jobs of these users", |o, w| o.jobs.read_users(w))];

#[rustfmt::skip]
const RESUMPTION: &[Opt<JobOptions>] = &[
    opt("--dry-run", "", "say what would run again, and change nothing", |o, _| o.add(Item::Verify)),
    opt("--edit", "", "change the stored script in $EDITOR first", |o, _| o.replace_script(NewScript::Edited)),
    opt("--hold", "", "hold the tasks until qrls", |o, _| o.set(Setting::Holds { set: Holds::USER, release: Holds::empty() })),
    opt("--script", "file", "run this script in place of the stored one", |o, w| o.replace_script(NewScript::File(w.bytes()?))),
];

pub const QSUB: Table<JobOptions> =
    Table { command: "qsub", operands: "[script|command|- [arguments]]", options: &[EVERY_JOB, NEW_JOB, SUCCESSORS] };
pub const SUBMIT: Table<JobOptions> = Table { options: &[EVERY_JOB, NEW_JOB, SUCCESSORS, LINES], ..QSUB };
pub const QRSH: Table<JobOptions> = Table {
    command: "qrsh",
    operands: "[command [arguments]]",
    options: &[EVERY_JOB, NEW_JOB, SUCCESSORS, INTERACTIVE],
};
pub const QLOGIN: Table<JobOptions> = Table { command: "qlogin", operands: "", ..QRSH };
pub const QALTER: Table<JobOptions> =
    Table { command: "qalter", operands: "job_task_list", options: &[EVERY_JOB, SUCCESSORS, CHANGE, OF_USERS] };
pub const RETRY: Table<JobOptions> =
    Table { command: "qspool retry", options: &[EVERY_JOB, SUCCESSORS, CHANGE, RESUMPTION], ..QALTER };
