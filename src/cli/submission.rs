//! Putting a job together from default files, its script's directives and the command line.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::console::{self, Exit};
use crate::client::{Client, ClientError};
use crate::exec::verifier::{self, Context};
use crate::model::collections::InsertAll;
use crate::model::config::{GLOBAL, Kind};
use crate::model::details::Origin;
use crate::model::job::{JobSpec, derived_name, made_valid};
use crate::model::setting::Setting;
use crate::model::{limits, setting};
use crate::protocol::{Checks, Notice, Report, request};
use crate::syntax::directives::{self, DirectiveError};
use crate::syntax::job_options::{Awaited, Item, JobOptions};
use crate::syntax::options::{OptionError, Stop, Table, Words};
use crate::syntax::resolve;
use crate::sys::layout::Layout;
use crate::sys::user::{self, Account};
use crate::sys::{self, machine};

/// How many `-@` files one command may read, nested or not.
const MAX_INCLUDES: usize = 64;

/// A job, and what its command is to do about it.
#[derive(Default)]
pub struct Submission {
    pub spec: JobSpec,
    pub checks: Checks,
    pub sync: Awaited,
    pub terse: bool,
    pub verify: bool,
    pub verbose: bool,
    pub no_input: bool,
    /// By `-N`.
    pub is_named: bool,
    /// What `-pty` said.
    pub terminal: Option<bool>,
    foreign: Vec<&'static str>,
    verifiers: Vec<String>,
    /// From `-adds` and its kin.
    edits: Vec<Setting>,
}

/// The options from one place, with `-@` files read in.
type Source = Vec<Item>;

struct Reader<'a> {
    table: &'a Table<JobOptions>,
    includes: usize,
    options: usize,
}

/// Grid Engine's status tells the kinds of mistake apart.
pub fn misuse(error: &OptionError, text: String) -> Exit {
    let status = match error {
        OptionError::Invalid { option: "-ar" | "-binding" | "-js" | "-ot", .. } => 2,
        OptionError::Invalid { .. } => 7,
        OptionError::Impossible { .. } => 1,
        OptionError::Stray(word) if word == "-" => 2,
        OptionError::Stray(_) => 5,
        _ => 2,
    };
    Exit::with(status, text)
}

/// The options on a command line, and the words that follow them.
pub struct CommandLine {
    pub options: JobOptions,
    pub words: Words,
    shown: String,
}

impl CommandLine {
    pub fn read(table: &Table<JobOptions>, mut words: Words) -> Result<CommandLine> {
        let (mut options, shown) = (JobOptions::new(sys::now()), command_line(table.command, &words));
        match table.read(&mut options, &mut words) {
            Ok(Stop::Help) => Err(super::help(table)),
            Ok(_) => Ok(CommandLine { options, words, shown }),
            Err(error) => Err(misuse(&error, format!("{}: {error}", table.command)).into()),
        }
    }
}

impl Submission {
    pub fn read(table: &Table<JobOptions>, words: Words, client: &mut Client, is_command: bool) -> Result<Submission> {
        Submission::of(table, CommandLine::read(table, words)?, client, is_command)
    }

    /// `is_command` is the default for `-b`. Without an operand, a script comes from standard input, and a command is a shell.
    pub fn of(
        table: &Table<JobOptions>,
        CommandLine { options, mut words, shown }: CommandLine,
        client: &mut Client,
        is_command: bool,
    ) -> Result<Submission> {
        let mut reader = Reader { table, includes: 0, options: 0 };
        let mut sources = reader.defaults(client)?;
        sources.push(reader.expand(options.items)?);
        let (mut is_command, mut prefix) = (is_command, BString::from("#$"));
        for item in since_last_clear(sources.clone()).into_iter().flatten() {
            match item {
                Item::Binary(binary) => is_command = binary,
                Item::Set(Setting::DirectivePrefix(given)) => prefix = given,
                _ => {}
            }
        }
        let operand = match words.take() {
            // What follows is all for the script, which comes from standard input.
            Some(word) if word == "--" && !is_command => None,
            Some(word) if word == "--" => words.take(),
            operand => operand.filter(|operand| is_command || operand != "-"),
        };
        let script = if is_command { None } else { Some(read_script(operand.as_ref())?) };
        let command = operand.unwrap_or_else(|| if is_command { "" } else { "STDIN" }.into());
        if let Some(script) = &script
            && !prefix.is_empty()
        {
            sources.insert(sources.len() - 1, reader.directives(script, &prefix, &command)?);
        }

        let mut submission = Submission { checks: checks(), ..Submission::default() };
        submission.spec.demand.immediate = is_command && table.command != "qsub";

        for source in since_last_clear(sources) {
            submission.take(source)?;
        }
        if !submission.is_named {
            let name = derived_name(&command.to_str_lossy(), !is_command);
            submission.spec.attributes.name = if submission.verify { name } else { made_valid(&name) }.into();
        }
        let details = &mut submission.spec.details;
        (details.command, details.arguments, details.script, details.origin) =
            (command, words.take_all(), script, origin(shown));
        submission.apply_edits(client)?;
        Ok(submission)
    }

    /// An edit and the request that it is for may call a resource by its name or by its shortcut.
    fn apply_edits(&mut self, client: &mut Client) -> Result<()> {
        let has_resource_edits = self.edits.iter_mut().any(|edit| edit.edited_resource().is_some());
        let complexes = if has_resource_edits { client.objects(Kind::Complex, &[])? } else { Vec::new() };
        let full_name = |name: &[u8]| {
            complexes
                .iter()
                .find(|complex| complex.fields.get("shortcut").is_some_and(|short| short.as_bytes() == name))
        };
        if has_resource_edits {
            for list in self.spec.demand.resource_lists_mut() {
                let mut requests = std::mem::take(list);
                for request in &mut requests {
                    request.name =
                        full_name(request.name.as_bytes()).map_or(&request.name, |complex| &complex.name).clone();
                }
                setting::put(list, requests);
            }
        }
        for mut edit in std::mem::take(&mut self.edits) {
            if let Some(key) = edit.edited_resource()
                && let Some(complex) = full_name(key)
            {
                *key = complex.name.as_str().into();
            }
            self.spec.apply(edit);
        }
        Ok(())
    }

    fn take(&mut self, source: Source) -> Result<()> {
        // Queues add up within one source, but replace those of an earlier one.
        for item in &source {
            if let Item::Set(setting @ (Setting::Queues(..) | Setting::MasterQueues(_) | Setting::SlaveQueues(_))) =
                item
            {
                self.spec.make_room_for(setting);
            }
        }
        for item in source {
            self.is_named |= matches!(item, Item::Set(Setting::Name(_)));
            match item {
                Item::Foreign(option) => self.foreign.push(option),
                Item::Edit(edit) => self.edits.push(edit),
                Item::NoInput => self.no_input = true,
                Item::Sync(sync) => self.sync = sync,
                Item::Terse => self.terse = true,
                Item::Validate(validation) => self.checks.validation = validation,
                Item::Verbose => self.verbose = true,
                Item::Verifier(url) => self.verifiers.push(url),
                Item::Verify => self.verify = true,
                Item::Set(Setting::Terminal(terminal)) => self.terminal = Some(terminal),
                other => {
                    if let Some(setting) = setting(other)? {
                        self.spec.apply(setting);
                    }
                }
            }
            if self.spec.demand.request_count() > limits::REQUESTS {
                return Err(
                    Exit::with(2, format!("a job may name at most {} resources and queues", limits::REQUESTS)).into()
                );
            }
        }
        Ok(())
    }

    /// What `-verify` prints.
    pub fn verified(mut self) -> String {
        self.spec.demand.owner = Account::own(user::name_from_environment).name;
        crate::render::job::verified(&self.spec)
    }

    /// A refusal ends the command in Grid Engine's words.
    pub fn send(&mut self, command: &str, client: &mut Client) -> Result<Report> {
        pass_foreign_options(command, &self.foreign, client)?;
        // The command line's script comes first, and the cell's default file's last.
        for url in self.verifiers.iter().rev() {
            let log = |line: &[u8]| drop(console::print([line, b"\n"].concat()));
            verify(url, &Context::Client(command, log), &mut self.spec, &client.layout)?;
        }
        let report = self.offer(client)?;
        let [Notice::NeedsVerifying { url, job }] = &report.notices[..] else { return Ok(report) };
        verify(url, &Context::Server(*job), &mut self.spec, &client.layout)?;
        self.checks.is_verified = true;
        self.offer(client)
    }

    fn offer(&self, client: &mut Client) -> Result<Report> {
        match client.ask(request::Submit { spec: Box::new(self.spec.clone()), checks: self.checks }) {
            Err(ClientError::Refused(refused)) => {
                let hint = match &refused.hint {
                    Some(hint) if self.checks.advise => format!("\nhint: {hint}"),
                    _ => String::new(),
                };
                let status = if refused.try_later { 25 } else { refusal_status(&self.spec.attributes.name) };
                Err(Exit::with(status, format!("Unable to run job: {refused}\nExiting.{hint}")).into())
            }
            other => Ok(other?),
        }
    }
}

/// Grid Engine's commands refuse a slash in `-N` themselves, with another status than its master's.
pub fn refusal_status(job_name: &str) -> u8 {
    if job_name.contains('/') { 2 } else { 1 }
}

fn verify(url: &str, context: &Context<'_>, spec: &mut JobSpec, layout: &Layout) -> Result<(), Exit> {
    verifier::verify(url, context, &Account::own(user::name_from_environment), spec, layout).map_err(|why| {
        let is_missing = matches!(context, Context::Client(..)) && !verifier::script_path(url).exists();
        Exit::with(if is_missing { 3 } else { 1 }, format!("Unable to run job: {why}\nExiting."))
    })
}

pub fn checks() -> Checks {
    let lenient = env::var("QSPOOL_LENIENT")
        .is_ok_and(|value| ["1", "true", "yes", "y", "on"].contains(&value.to_lowercase().as_str()));
    Checks { lenient, advise: console::is_watched(), ..Checks::default() }
}

pub fn is_lenient(client: &mut Client) -> Result<bool> {
    Ok(checks().lenient || client.objects(Kind::Settings, &[GLOBAL.to_owned()])?.iter().any(resolve::is_lenient))
}

/// Drops other versions' options with a warning in lenient mode, and refuses them otherwise.
pub fn pass_foreign_options(command: &str, options: &[&str], client: &mut Client) -> Result<()> {
    let Some(first) = options.first() else { return Ok(()) };

    if is_lenient(client)? {
        for option in options {
            console::complain(format_args!("warning: dropped the option {option}, which has no meaning here"));
        }
        return Ok(());
    }
    let hint = if console::is_watched() { "\nhint: with QSPOOL_LENIENT=1 it is dropped instead" } else { "" };
    Err(match *first {
        "-c" | "-ckpt" => Exit::with(
            1,
            format!("Unable to run job: job rejected: there is no checkpointing ({first})\nExiting.{hint}"),
        ),
        "-adds" | "-mods" | "-clears" | "-clearp" => {
            Exit::with(2, format!("{command}: {first} names no list or attribute that jobs have here{hint}"))
        }
        _ => Exit::with(2, format!("{command}: {}{hint}", OptionError::Unknown((*first).into()))),
    }
    .into())
}

/// Completes an option from this process's surroundings. `None` for one that is not the job's.
pub fn setting(item: Item) -> Result<Option<Setting>> {
    let here = || {
        env::current_dir()
            .map_err(|error| Exit::with(1, format!("error: cannot tell the current folder: {}", sys::describe(&error))))
    };
    Ok(Some(match item {
        Item::CurrentDirectory => Setting::Directory(sys::bytes(here()?)),
        Item::ExportAll => {
            Setting::Export(env::vars_os().map(|(name, value)| (sys::bytes(name), sys::bytes(value))).insert_all())
        }
        Item::Set(Setting::Directory(path)) if !matches!(path.first(), Some(b'/' | b'~' | b'$')) => {
            Setting::Directory(sys::bytes(here()?.join(sys::path(&path)).components().collect::<PathBuf>()))
        }
        Item::Set(Setting::Variables(given)) => {
            let completed = |(name, value): (BString, Option<BString>)| {
                let value = value.or_else(|| env::var_os(sys::os_str(&name)).map(sys::bytes));
                (name, value)
            };
            Setting::Variables(given.into_iter().map(completed).collect())
        }
        Item::Set(setting) | Item::Edit(setting) => setting,
        _ => return Ok(None),
    }))
}

fn since_last_clear(mut sources: Vec<Source>) -> Vec<Source> {
    let last = sources
        .iter()
        .enumerate()
        .rev()
        .find_map(|(source, items)| Some((source, items.iter().rposition(|item| *item == Item::Clear)?)));
    if let Some((source, item)) = last {
        // It says how to answer, and nothing of the job.
        let is_terse = sources.iter().flatten().any(|item| *item == Item::Terse);
        sources[source].drain(..=item);
        sources[source].extend(is_terse.then_some(Item::Terse));
        sources.drain(..source);
    }
    sources
}

/// As Univa's `qacct` shows it to anybody, so without the values of variables or an end command. A very long one is cut.
fn command_line(command: &str, words: &Words) -> String {
    const LONGEST: usize = 1000;
    let (mut line, mut earlier) = (command.to_owned(), ["".as_bytes(); 3]);
    for word in words.iter() {
        let is_secret = matches!(earlier[2], b"-v" | b"-on_end")
            || (matches!(earlier[0], b"-adds" | b"-mods") && earlier[1] == b"v");
        line.push(' ');
        line.extend(if is_secret { "...".into() } else { word.to_str_lossy() }.chars().take(LONGEST));
        if line.len() > LONGEST {
            break;
        }
        earlier = [earlier[1], earlier[2], word];
    }
    line.replace(char::is_control, " ")
}

fn origin(command_line: String) -> Origin {
    let names = Origin::SHOWN.into_iter().chain(Origin::KEPT);
    let variables = names.filter_map(|name| Some((name.into(), sys::bytes(env::var_os(name)?)))).insert_all();
    Origin {
        host: machine::host_name(),
        directory: env::current_dir().map(sys::bytes).unwrap_or_default(),
        variables,
        command_line,
        ..Origin::default()
    }
}

fn unreadable(status: u8, cause: impl std::fmt::Display) -> Exit {
    Exit::with(status, format!("Unable to read script file because of error: {cause}"))
}

pub fn read_script(path: Option<&BString>) -> Result<BString, Exit> {
    let name = path.map_or("stdin".into(), |path| path.to_str_lossy());
    let opened = path
        .map(|path| File::open(sys::path(path)))
        .transpose()
        .map_err(|error| unreadable(14, format!("error opening {name}: {}", sys::describe(&error))))?;
    let text = opened.map_or_else(console::read_input, console::read_whole);
    let text = text.map_err(|error| unreadable(4, format!("error reading from {name}: {}", sys::describe(&error))))?;
    match path {
        Some(_) if text.is_empty() => Err(Exit::with(
            1,
            format!("Unable to run job: job rejected: no script in your request, as {name} is empty\nExiting."),
        )),
        None if text.is_empty() => Err(unreadable(4, "no input read from stdin")),
        _ if text.starts_with(b"\x7fELF") => {
            Err(unreadable(4, format!("{name} is a program, not a script; submit it with -b y")))
        }
        _ => directives::runnable_script(&text).map_err(|error| unreadable(4, format!("{name}: {error}"))),
    }
}

impl Reader<'_> {
    /// The cell's file, the user's and the current folder's, in that order.
    fn defaults(&mut self, client: &mut Client) -> Result<Vec<Source>> {
        let folders = [env::home_dir(), env::current_dir().ok()].into_iter().flatten();
        super::default_files(client, "sge_request", folders)?.iter().map(|(path, text)| self.file(path, text)).collect()
    }

    fn file(&mut self, path: &Path, text: &[u8]) -> Result<Source> {
        let mut options = JobOptions::new(sys::now());
        let located = |DirectiveError { line, error }| {
            misuse(&error, format!("{}: {error} (line {line} of {})", self.table.command, path.display()))
        };
        directives::read_file(self.table, &mut options, text).map_err(located)?;
        self.expand(options.items)
    }

    fn directives(&mut self, script: &[u8], prefix: &[u8], name: &BString) -> Result<Source> {
        let mut options = JobOptions::new(sys::now());
        let located = |DirectiveError { line, error }| {
            misuse(&error, format!("Unable to read script file because of error: {error} (line {line} of {name})"))
        };
        directives::read_script(self.table, &mut options, script, prefix).map_err(located)?;
        self.expand(options.items)
    }

    fn expand(&mut self, items: Vec<Item>) -> Result<Source> {
        self.options += items.len();
        if self.options > limits::LIST {
            return Err(Exit::with(2, format!("{}: more than {} options", self.table.command, limits::LIST)).into());
        }
        let mut expanded = Vec::with_capacity(items.len());
        for item in items {
            let Item::Include(path) = item else {
                expanded.push(item);
                continue;
            };
            self.includes += 1;
            if self.includes > MAX_INCLUDES {
                return Err(Exit::with(
                    2,
                    format!(
                        "{}: more than {MAX_INCLUDES} option files; does {path} include itself?",
                        self.table.command
                    ),
                )
                .into());
            }
            expanded.extend(self.file(sys::path(&path), &console::read_file(sys::path(&path))?)?);
        }
        Ok(expanded)
    }
}
