//! `qrsh -inherit HOST COMMAND`: a task of the parallel job that this command is part of.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, bail};
use bstr::BString;

use super::console::Exit;
use crate::client::Client;
use crate::link;
use crate::model::details::Environment;
use crate::model::ids::TaskId;
use crate::protocol::{self, TaskRequest, TaskTraffic, request};
use crate::syntax::arguments;
use crate::syntax::options::{Parsed, Stop, Table, Words, opt, set};
use crate::sys;
use crate::sys::blocking::Blocking;
use crate::sys::threads;

#[derive(Default)]
struct Options {
    inherits: bool,
    no_input: bool,
    no_shell: bool,
    variables: Environment,
    directory: Option<BString>,
}

impl Options {
    fn variables(&mut self, words: &mut Words) -> Parsed {
        let text = words.bytes()?;
        let own = |name: &BString| std::env::var_os(sys::os_str(name)).map(sys::bytes);
        for (name, value) in arguments::assignments(&text).map_err(|why| words.invalid(text.clone(), why))? {
            self.variables.extend(value.or_else(|| own(&name)).map(|value| (name, value)));
        }
        Ok(())
    }

    fn export(&mut self, _: &mut Words) -> Parsed {
        for (name, value) in std::env::vars_os() {
            self.variables.entry(sys::bytes(name)).or_insert(sys::bytes(value));
        }
        Ok(())
    }
}

#[rustfmt::skip]
const INHERIT: Table<Options> = Table { command: "qrsh", operands: "host command [argument...]", options: &[&[
    opt("-cwd", "", "start in this folder", |o, _| set(&mut o.directory, std::env::current_dir().ok().map(sys::bytes))),
    opt("-inherit", "", "start a task within a parallel job", |o, _| set(&mut o.inherits, true)),
    opt("-noshell", "", "keep the arguments from the shell", |o, _| set(&mut o.no_shell, true)),
    opt("-nostdin", "", "give the command no input", |o, _| set(&mut o.no_input, true)),
    opt("-v", "name[=value],...", "set variables", Options::variables),
    opt("-V", "", "pass on all variables", Options::export),
    opt("-verbose", "", "ignored", |_, _| Ok(())),
    opt("-wd", "folder", "start in that folder", |o, w| set(&mut o.directory, Some(w.bytes()?))),
]] };

/// `None` if these are not the words of `qrsh -inherit`.
pub fn main(words: &[BString]) -> Option<Result<u8>> {
    let (mut options, mut words) = (Options::default(), Words::new(words.iter().cloned()));
    let is_whole = matches!(INHERIT.read(&mut options, &mut words), Ok(Stop::Operand | Stop::End));
    (is_whole && options.inherits).then(|| run(options, &words.take_all()))
}

fn run(options: Options, operands: &[BString]) -> Result<u8> {
    // GNU parallel writes `--` behind the host, as for ssh.
    let operands = match operands {
        [dashes, host, words @ ..] | [host, dashes, words @ ..] if dashes == "--" => Some((host, words)),
        _ => operands.split_first(),
    };
    let Some((host, words)) = operands.filter(|(_, words)| !words.is_empty()) else {
        bail!("qrsh -inherit needs a host and a command")
    };
    let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let job = crate::model::ids::JobId(
        number("JOB_ID").context("qrsh -inherit works only within a job, and JOB_ID is not set")?,
    );
    let quoted = |word: &BString| {
        if options.no_shell {
            [b"'", &bstr::ByteSlice::replace(&word[..], "'", r"'\''")[..], b"'"].concat()
        } else {
            word.to_vec()
        }
    };
    let command = BString::from(bstr::join(" ", words.iter().map(quoted)));
    let mut client = Client::from_environment()?;
    if client.layout.is_in_slurm() {
        return within_slurm(host, &command, &options);
    }
    let task = TaskId(number("SGE_TASK_ID").unwrap_or(1));
    let request = TaskRequest {
        job,
        task,
        host: host.to_string(),
        command,
        variables: options.variables,
        directory: options.directory,
        paces_input: true,
    };
    let layout = client.layout.clone();
    let socket = if layout.is_relayed() {
        layout.socket()
    } else {
        layout.link_socket(&client.ask(request::Inherit(Box::new(request.clone())))?.link)
    };
    match link::reach(&socket, request).with_context(|| format!("cannot reach the host {host}"))? {
        Err(refused) => Err(Exit::with(1, refused.reason).into()),
        Ok(stream) => relay(&stream, options.no_input),
    }
}

/// Slurm has its own way to start a task within an allocation.
fn within_slurm(node: &BString, command: &BString, options: &Options) -> Result<u8> {
    let mut srun = std::process::Command::new("srun");
    srun.args(["--nodes=1", "--ntasks=1", "--overlap", "--whole", &format!("--nodelist={node}")])
        .args(options.no_input.then_some("--input=none"));
    srun.args(options.directory.iter().flat_map(|folder| ["--chdir".as_ref(), sys::os_str(folder)]));
    srun.envs(options.variables.iter().map(|(name, value)| (sys::os_str(name), sys::os_str(value))))
        .env("HOSTNAME", sys::os_str(node));
    Err(srun.args(["/bin/sh", "-c"]).arg(sys::os_str(command)).exec()).context("cannot start srun")
}

fn relay(stream: &UnixStream, no_input: bool) -> Result<u8> {
    let (sink, (tell_taken, taken)) = (stream.try_clone()?, flume::unbounded());
    threads::spawn(move || {
        if !no_input {
            send_input(&sink, &taken)?;
        }
        protocol::send(&sink, &TaskTraffic::Input(BString::default()))
    })?;
    loop {
        match protocol::receive(stream).context("the connection to the task was lost")? {
            TaskTraffic::Output(bytes) => super::console::print(bytes)?,
            TaskTraffic::Errors(bytes) => _ = Blocking(io::stderr()).write_all(&bytes),
            TaskTraffic::Exit(exit) => return exit.fault.map_or(Ok(exit.status.code()), |fault| bail!(fault.reason)),
            TaskTraffic::InputTaken(chunks) => _ = tell_taken.send(chunks),
            TaskTraffic::Input(_) | TaskTraffic::Suspend(_) | TaskTraffic::Kill => {}
        }
    }
}

/// A task on a node of the first release never says what it has taken, and gets all there is.
fn send_input(task: &UnixStream, reports: &flume::Receiver<u64>) -> io::Result<()> {
    const MOST_CHUNKS_AHEAD: u64 = 64;
    let (mut buffer, mut sent, mut taken) = (vec![0; 1 << 16], 0, None);
    while let Ok(read @ 1..) = Blocking(io::stdin()).read(&mut buffer) {
        protocol::send(task, &TaskTraffic::Input(buffer[..read].into()))?;
        (sent, taken) = (sent + 1, reports.try_iter().last().or(taken));
        while taken.is_some_and(|taken| sent >= taken.saturating_add(MOST_CHUNKS_AHEAD)) {
            taken = Some(reports.recv().map_err(io::Error::other)?);
        }
    }
    Ok(())
}
