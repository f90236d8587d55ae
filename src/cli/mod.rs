//! The commands. Each parses its words, asks the spool and prints the answer.

mod cache;
mod config;
mod console;
mod doctor;
mod editor;
mod hosts;
mod inherit;
mod install;
mod jobs;
mod native;
mod qacct;
mod qconf;
mod qhost;
mod qmod;
mod qquota;
mod qrsh;
mod qstat;
mod qsub;
mod records;
mod reports;
mod reservations;
mod spool;
mod submission;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use bstr::{BString, ByteSlice};

use self::console::Exit;
use crate::client::Client;
use crate::dispatcher::{self, Tenure};
use crate::exec::{mail, role, shepherd};
use crate::link;
use crate::protocol::Request;
use crate::syntax::options::{OptionError, Parsed, Stop, Table, Words};
use crate::sys::layout::Layout;
use crate::sys::{self, process, signals};

/// Returns the exit status.
type Command = fn(Words) -> Result<u8>;

fn command(name: &[u8]) -> Option<Command> {
    Some(match name {
        b"qacct" => qacct::main,
        b"qalter" => jobs::qalter,
        b"qconf" => qconf::main,
        b"qdel" => jobs::qdel,
        b"qhold" => jobs::qhold,
        b"qhost" => qhost::main,
        b"qlogin" => qrsh::qlogin,
        b"qmod" => qmod::main,
        b"qquota" => qquota::main,
        b"qrdel" => reservations::qrdel,
        b"qrstat" => reservations::qrstat,
        b"qrsub" => reservations::qrsub,
        b"qresub" => jobs::qresub,
        b"qrls" => jobs::qrls,
        b"qrsh" => qrsh::qrsh,
        b"qselect" => qstat::qselect,
        b"qstat" => qstat::main,
        b"qsub" => qsub::main,
        _ => return None,
    })
}

pub fn main() -> ExitCode {
    signals::restore_child_signal();
    let words: Vec<BString> = std::env::args_os().map(sys::bytes).collect();
    let own_name = words.first().and_then(|path| path.rsplit_str("/").next()).unwrap_or_default();
    let from = |start: usize| Words::new(words.iter().skip(start).cloned());
    let outcome = match (command(own_name), words.get(1..).unwrap_or_default()) {
        (Some(command), _) => command(from(1)),
        (None, [role, spool]) if role.starts_with(b"__") => internal(role, sys::path(spool)),
        (None, [role, spool, name]) if role == role::LINK => {
            link::main(Layout::at(sys::path(spool)), name.to_string()).map(|()| 0).map_err(Into::into)
        }
        (None, [first, ..]) if first == "submit" => qsub::main(from(2)),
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
        Ok(role::TASK) => crate::exec::task::main()?,
        Ok(role::MAIL) => mail::main()?,
        Ok(role::SHEPHERD) => shepherd::main(layout)?,
        // The spool may have been removed since, and must not come back.
        Ok(role::WAKE) if layout.database().exists() => {
            process::shed_inheritance();
            Client::new(layout).call(Request::Collect)?;
        }
        Ok(role::FIT) if layout.database().exists() => {
            process::shed_inheritance();
            cache::refit(&mut Client::new(layout))?;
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
    let misuse = |error| Exit::with(1, format!("{}: {error}", table.command));
    loop {
        match table.read(parsed, &mut words).map_err(misuse)? {
            Stop::End => return Ok(()),
            Stop::Help => return Err(help(table)),
            Stop::Operand => operand(parsed, &mut words).map_err(misuse)?,
        }
    }
}

fn no_operand<T>(_: &mut T, words: &mut Words) -> Parsed {
    Err(OptionError::Unknown(words.take().unwrap_or_default()))
}

/// Prints the help, and returns what ends the command successfully.
fn help<T>(table: &Table<T>) -> anyhow::Error {
    console::print(table.help()).err().unwrap_or_else(|| Exit::with(0, "").into())
}

/// For a command that was given nothing to do.
fn usage<T>(table: &Table<T>, missing: &str) -> Result<u8> {
    Err(Exit::with(1, format!("{}{}: {missing}", table.help(), table.command)).into())
}
