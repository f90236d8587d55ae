//! `qspool attach`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bstr::BString;
use clap::Args;

use super::naming::find_one;
use super::qrsh::{SESSION_SIGNALS, pass_signals_on, require_way_for_session};
use crate::client::Client;
use crate::link::session::{AttachOptions, Attachment, Detachment, Rendezvous};
use crate::model::session::Visit;
use crate::protocol::request;
use crate::sys;
use crate::sys::signals::{Inbox, Signal};

/// For the job's host to call back.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Attach {
    /// Its number or name; 7.3 is one task of an array
    job: String,
    /// A program with its arguments, or one quoted line for your shell [default: your shell]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

enum Event {
    /// The job's host has called, by way of this client.
    Met(UnixStream, Box<Client>),
    Detached(Detachment),
    Signal(Signal),
}

/// Returns the command's exit status.
pub fn main(client: &mut Client, Attach { job: word, command }: Attach) -> Result<u8> {
    require_way_for_session(client, "qspool attach")?;
    let (job, tasks) = find_one(client, &word)?;
    // `-terse` prints an array with its range, which names no task.
    let task = tasks.filter(|range| range.count() == 1).map(|range| range.task_at(0));
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(sys::bytes);
    let (mut arguments, shell): (Vec<BString>, _) =
        (command.into_iter().map(sys::bytes).collect(), variable("SHELL").unwrap_or("/bin/sh".into()));
    let is_shell = arguments.is_empty();
    let program = match arguments.len() {
        0 => shell,
        1 => {
            arguments.insert(0, "-c".into());
            shell
        }
        _ => arguments.remove(0),
    };
    let (signals, (news, inbox)) = (Inbox::open(&SESSION_SIGNALS)?, flume::unbounded());
    let meeting = news.clone();
    let rendezvous =
        Rendezvous::open(&client.layout, move |host, way| _ = meeting.send(Event::Met(host, Box::new(way))))?;
    pass_signals_on(signals, news.clone(), Event::Signal)?;
    let visit = Visit { session: rendezvous.name.clone(), program, arguments, terminal_type: variable("TERM") };
    client.ask(request::Attach { job, task, visit })?;
    let wants_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let options = AttachOptions { wants_terminal, is_shell, no_input: false, display: None, wants_status: true };
    let mut attached = None::<(Attachment, _)>;
    loop {
        let Ok(event) = inbox.recv_timeout(PATIENCE) else {
            ensure!(attached.is_some(), "the host of job {word} has not answered; it may run an older qspool");
            continue;
        };
        match event {
            Event::Met(host, way) => {
                let news = news.clone();
                attached =
                    Some((Attachment::begin(host, &options, move |how| _ = news.send(Event::Detached(how)))?, way));
            }
            Event::Signal(Signal::SIGWINCH) => {
                if let Some((attachment, _)) = &attached {
                    attachment.follow_window();
                }
            }
            Event::Signal(signal) => return Ok(128 + signal as u8),
            Event::Detached(how) => {
                if let Some((attachment, _)) = attached {
                    attachment.finish();
                }
                let Detachment::Over(Some(status)) = how else { bail!("the connection to job {word} was lost") };
                return Ok(status);
            }
        }
    }
}
