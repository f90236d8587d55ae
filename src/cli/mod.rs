//! The commands. Each parses its words, asks the spool and prints the answer.

mod attach;
mod cache;
mod change;
mod complete;
mod config;
mod console;
mod dialect;
mod doctor;
mod drain;
mod drmaa;
mod editor;
mod efficiency;
mod events;
mod front;
mod hosts;
mod inherit;
mod install;
mod jobs;
mod list;
mod logs;
mod manual;
mod naming;
mod native;
mod output;
mod qacct;
mod qconf;
mod qhost;
mod qmod;
mod qquota;
mod qrsh;
mod qstat;
mod qsub;
mod queues;
mod records;
mod reports;
mod reservations;
mod retry;
mod simulate;
mod spool;
mod submission;
mod submit;
mod top;
mod wait;
mod when;
mod why;
mod workers;

use crate::model::time::Timestamp;
use crate::protocol::request;
use crate::syntax::{arguments, directives};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use bstr::{BString, ByteSlice};

use self::console::Exit;
use crate::client::Client;
use crate::dispatcher::{self, Tenure};
use crate::exec::{mail, role, shepherd_process};
use crate::link;
use crate::syntax::job_options;
use crate::syntax::options::{OptionError, Outline, Parsed, Stop, Table, Words};
use crate::sys::layout::Layout;
use crate::sys::{self, OnFile, process, signals};

/// Returns the exit status.
type EntryPoint = fn(Words) -> Result<u8>;
type Describe = fn() -> Outline;

/// Grid Engine's commands, each with its options as the manual and the completions need them.
#[rustfmt::skip]
const COMMANDS: [(&str, EntryPoint, Describe); 18] = [
    ("qacct", qacct::main, || qacct::QACCT.outline()),
    ("qalter", jobs::qalter, || job_options::QALTER.outline()),
    ("qconf", qconf::main, || qconf::QCONF.outline()),
    ("qdel", jobs::qdel, || jobs::QDEL.outline()),
    ("qhold", jobs::qhold, || jobs::QHOLD.outline()),
    ("qhost", qhost::main, || qhost::QHOST.outline()),
    ("qlogin", qrsh::qlogin, || job_options::QLOGIN.outline()),
    ("qmod", qmod::main, || qmod::QMOD.outline()),
    ("qquota", qquota::main, || qquota::QQUOTA.outline()),
    ("qrdel", reservations::qrdel, || reservations::QRDEL.outline()),
    ("qresub", jobs::qresub, || jobs::QRESUB.outline()),
    ("qrls", jobs::qrls, || jobs::QRLS.outline()),
    ("qrsh", qrsh::qrsh, || job_options::QRSH.outline()),
    ("qrstat", reservations::qrstat, || reservations::QRSTAT.outline()),
    ("qrsub", reservations::qrsub, || reservations::QRSUB.outline()),
    ("qselect", qstat::qselect, || qstat::QSELECT.outline()),
    ("qstat", qstat::main, || qstat::QSTAT.outline()),
    ("qsub", qsub::main, || job_options::QSUB.outline()),
];

fn command(name: &[u8]) -> Option<EntryPoint> {
    COMMANDS.iter().find(|(known, ..)| known.as_bytes() == name).map(|(_, main, _)| *main)
}

pub fn main() -> ExitCode {
    signals::restore_child_signal();
    signals::survive_file_size_limit();
    let words: Vec<BString> = std::env::args_os().map(sys::bytes).collect();
    // Not bstr's search, whose first use asks the processor for its features: that is slow in a virtual machine.
    let own_name = words.first().and_then(|path| path.rsplit(|byte| *byte == b'/').next()).unwrap_or_default();
    let from = |start: usize| Words::new(words.iter().skip(start).cloned());
    let outcome = match (command(own_name), words.get(1..).unwrap_or_default()) {
        (Some(command), _) => command(from(1)),
        (None, [first, rest @ ..]) if first == "__complete" => complete::main(rest, native::grammar),
        (None, [only]) if only == "__drmaa" => drmaa::main(),
        (None, [role, spool]) if role.starts_with(b"__") => internal(role, sys::path(spool)),
        (None, [role, spool, name]) if role == role::LINK => {
            link::main(Layout::at(sys::path(spool)), name.to_string()).map(|()| 0).map_err(Into::into)
        }
        (None, [role, folder, word]) if role == role::STEP => {
            link::steps::main(sys::path(folder), &word.to_string()).map(|()| 0).map_err(Into::into)
        }
        (None, [role, spool, host]) if role == role::RELAY => {
            link::relay_for(Layout::at(sys::path(spool)), host.to_string()).map(|()| 0).map_err(Into::into)
        }
        (None, [first, rest @ ..]) if first == "submit" && !submit::is_for_clap(rest) => submit::main(from(2)),
        (None, [first, rest @ ..])
            if first == "retry" && !rest.is_empty() && rest.iter().all(|word| word != "--help") =>
        {
            retry::main(from(2))
        }
        (None, rest) => {
            rest.first().and_then(|first| command(first)).map_or_else(native::main, |command| command(from(2)))
        }
    };
    ExitCode::from(outcome.unwrap_or_else(console::explain))
}

fn internal(role: &[u8], spool: &Path) -> Result<u8> {
    let layout = Layout::at(spool);
    match role.to_str() {
        Ok(role::DISPATCHER) => dispatcher::take_over(&layout, Tenure::WhileWanted)?,
        Ok(role::SERVICE) => dispatcher::take_over(&layout, Tenure::Service)?,
        Ok(role::AGENT) => link::agent::main(spool)?,
        Ok(role::BATCH) => return Ok(link::batch::main(spool)?),
        Ok(role::WORKER) => return Ok(link::agent::worker::main(spool)?),
        Ok(role::SESSION) => link::session::job_end::main()?,
        Ok(role::TASK) => crate::exec::task::main()?,
        Ok(role::VISIT) => crate::exec::visit::main(&layout)?,
        Ok(role::MAIL) => {
            let failures = mail::main();
            if !failures.is_empty() && layout.database().exists() {
                Client::of_local(layout).ask(request::MailFailed(failures))?;
            }
        }
        Ok(role::SHEPHERD) => shepherd_process::main(layout)?,
        // Only the spool's own machine has the database.
        Ok(role::WAKE) if layout.database().exists() => {
            process::shed_inheritance();
            Client::of_local(layout).ask(request::Collect)?;
        }
        Ok(role::FIT) if layout.database().exists() => {
            process::shed_inheritance();
            cache::refit(&mut Client::of_local(layout))?;
        }
        Ok(role::WAKE | role::FIT) => {}
        _ => return native::main(),
    }
    Ok(0)
}

/// Reads a whole command line, in which options and operands may alternate.
fn parse<T>(
    table: &Table<T>,
    parsed: &mut T,
    mut words: Words,
    operand: fn(&mut T, &mut Words) -> Parsed,
) -> Result<()> {
    let misuse = |error| {
        let text = format!("{}: {error}", table.command);
        // In Grid Engine these share their parser with qsub.
        let is_like_qsub = ["qalter", "qhold", "qresub", "qrls"].contains(&table.command);
        if is_like_qsub { submission::misuse(&error, text) } else { Exit::with(1, text) }
    };
    loop {
        match table.read(parsed, &mut words).map_err(misuse)? {
            Stop::End => return Ok(()),
            Stop::Help => return Err(help(table)),
            Stop::Operand => operand(parsed, &mut words).map_err(misuse)?,
        }
    }
}

fn time(words: &mut Words) -> Parsed<Option<Timestamp>> {
    words.parsed(|text| arguments::date_time(text, sys::now())).map(Some)
}

/// Reads the options in the spool's file of this name, then in the user's, and calls `after_each`.
fn read_defaults<T>(
    table: &Table<T>,
    parsed: &mut T,
    client: &mut Client,
    name: &str,
    after_each: fn(&mut T),
) -> Result<()> {
    for (path, text) in default_files(client, name, std::env::home_dir())? {
        directives::read_file(table, parsed, &text)
            .map_err(|error| Exit::with(1, format!("{}: {}: {error}", table.command, path.display())))?;
        after_each(parsed);
    }
    Ok(())
}

/// Those that there are: the cell's file of this name, and the hidden ones in these folders.
fn default_files(
    client: &mut Client,
    name: &str,
    folders: impl IntoIterator<Item = PathBuf>,
) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = Vec::new();
    if let Some(file) = client.open_common(name)? {
        let path = file.path.clone();
        let text = console::read_whole(file.up_to(u64::MAX)).on_file("read", &path)?;
        files.push((path, text));
    }
    let mut paths = Vec::from_iter(folders.into_iter().map(|folder| folder.join(format!(".{name}"))));
    paths.dedup();
    for path in paths {
        files.extend(console::read_if_present(&path)?.map(|text| (path, text)));
    }
    Ok(files)
}

fn no_operand<T>(_: &mut T, words: &mut Words) -> Parsed {
    Err(OptionError::Unknown(words.take().unwrap_or_default()))
}

/// Prints the help, and returns what ends the command successfully.
fn help<T>(table: &Table<T>) -> anyhow::Error {
    let examples = manual::help::examples_for_table(table.command);
    let printed = dialect::at_a_glance().and_then(|dialect| console::print(table.help(dialect) + &examples));
    printed.err().unwrap_or_else(|| Exit::with(0, "").into())
}

/// For a command that was given nothing to do.
fn usage<T>(table: &Table<T>, missing: &str) -> Result<u8> {
    Err(Exit::with(1, format!("{}{}: {missing}", table.help(dialect::at_a_glance()?), table.command)).into())
}
