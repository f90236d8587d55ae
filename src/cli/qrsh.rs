//! `qrsh` and `qlogin`: a job whose streams are this command's. `link::session` carries them.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Result, bail};
use bstr::{BStr, ByteSlice};
use flume::{Receiver, Sender};

use super::console::{self, Exit};
use super::submission::Submission;
use crate::client::{Client, ClientError};
use crate::link::session::{AttachOptions, Attachment, Detachment, Rendezvous};
use crate::model::details::Details;
use crate::model::ending::Outcome;
use crate::model::ids::JobId;
use crate::protocol::{Notice, Seen, request};
use crate::syntax::job_options::{JobOptions, QLOGIN, QRSH};
use crate::syntax::options::{Table, Words};
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::x11::Display;
use crate::sys::{self, threads};

const DISPLAY: &str = "DISPLAY";
pub const SESSION_SIGNALS: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGWINCH];

pub fn qrsh(mut words: Words) -> Result<u8> {
    let words = words.take_all();
    super::inherit::main(&words).unwrap_or_else(|| main(&QRSH, Words::new(words), "QRLOGIN"))
}

pub fn qlogin(words: Words) -> Result<u8> {
    main(&QLOGIN, words, "QLOGIN")
}

fn main(table: &Table<JobOptions>, words: Words, shell_name: &str) -> Result<u8> {
    let (mut client, command) = (Client::from_environment()?, table.command);
    let mut submission = Submission::read(table, words, &mut client, true)?;
    let is_shell = submission.spec.details.command.is_empty();
    if submission.spec.attributes.array.is_some() || (command == "qlogin" && !is_shell) {
        return Err(Exit::with(
            2,
            format!(
                "{command}: {}",
                if is_shell || command == "qrsh" {
                    "an interactive job cannot be an array (-t)"
                } else {
                    "it takes no command; qrsh does"
                }
            ),
        )
        .into());
    } else if is_shell && !submission.is_named {
        submission.spec.attributes.name = shell_name.into();
    }
    if submission.verify {
        return console::print(submission.verified()).map(|()| 0);
    }
    require_way_for_session(&client, command)?;
    submission.verbose |= command == "qlogin";
    let display = pass_display(&mut submission.spec.details).map(Arc::new);
    let signals = Inbox::open(&SESSION_SIGNALS)?;
    let (news, inbox) = flume::unbounded();
    let meeting = news.clone();
    let rendezvous =
        Rendezvous::open(&client.layout, move |job, client| _ = meeting.send(Event::Met(job, Box::new(client))))?;
    submission.spec.details.session = Some(rendezvous.name.clone());
    let mut report = submission.send(command, &mut client)?;
    let job = report
        .notices
        .iter()
        .find_map(|notice| if let Notice::Submitted { job, .. } = notice { Some(*job) } else { None });
    report.notices.retain(|notice| submission.verbose || !matches!(notice, Notice::Submitted { .. }));
    super::qsub::announce(&report, false)?;
    let Some(job) = job else { return Ok(0) };
    if submission.verbose {
        console::complain("waiting for interactive job to be scheduled ...");
    }
    let options = AttachOptions {
        wants_terminal: submission.terminal.unwrap_or(is_shell),
        is_shell,
        no_input: submission.no_input,
        display,
        wants_status: false,
    };
    let session = Session { command, job, options, verbose: submission.verbose, news };
    match session.attend(client, signals, &inbox)? {
        Outcome::Ran { status, .. } => Ok(status.code()),
        Outcome::Withdrawn => Err(Exit::with(1, format!("{command}: job {job} was deleted")).into()),
        Outcome::Failed { was_immediate: true, .. } => {
            Err(Exit::with(1, format!("Your \"{command}\" request could not be scheduled, try again later.")).into())
        }
        Outcome::Failed { reason, .. } => Err(Exit::with(1, format!("{command}: {reason}")).into()),
    }
}

pub fn require_way_for_session(client: &Client, command: &str) -> Result<(), Exit> {
    let has_none = client.layout.is_relayed() && client.layout.site.is_none();
    if has_none { Err(Exit::with(1, format!("{command}: no session can be opened from this host"))) } else { Ok(()) }
}

/// Has a thread send each signal as an event.
pub fn pass_signals_on<E: Send + 'static>(signals: Inbox, news: Sender<E>, event: fn(Signal) -> E) -> Result<()> {
    threads::spawn(move || {
        loop {
            wait_for_input(&[signals.as_fd()], None);
            if signals.take().is_some_and(|signal| news.send(event(signal)).is_err()) {
                return;
            }
        }
    })?;
    Ok(())
}

/// The job gets this command's `DISPLAY`, unless it has been given another. Returns the display if that needs forwarding.
fn pass_display(details: &mut Details) -> Option<Display> {
    if !details.variables.contains_key(BStr::new(DISPLAY)) {
        details.variables.insert(DISPLAY.into(), Some(sys::bytes(std::env::var_os(DISPLAY)?)));
    }
    Display::find(details.variables.get(BStr::new(DISPLAY))?.as_ref()?.to_str().ok()?)
}

enum Event {
    /// The job's shepherd has called, by way of this client.
    Met(UnixStream, Box<Client>),
    Detached(Detachment),
    Ended(Result<Outcome, String>),
    Signal(Signal),
}

struct Session {
    command: &'static str,
    job: JobId,
    options: AttachOptions,
    verbose: bool,
    news: Sender<Event>,
}

impl Session {
    fn attend(&self, mut client: Client, signals: Inbox, inbox: &Receiver<Event>) -> Result<Outcome> {
        self.watch(Client::of_existing(client.layout.clone()), signals)?;
        let (mut attached, mut is_over, mut ended) = (None::<(Attachment, _)>, false, None);
        let mut give_up = |exit: Exit| {
            client.ask(request::Delete { jobs: self.job.into(), force: false })?;
            Err(exit.into())
        };
        loop {
            match inbox.recv()? {
                Event::Met(job, way) => {
                    if self.verbose {
                        console::complain(format_args!(
                            "Your interactive job {} has been successfully scheduled.",
                            self.job
                        ));
                    }
                    let news = self.news.clone();
                    attached = Some((
                        Attachment::begin(job, &self.options, move |how| _ = news.send(Event::Detached(how)))?,
                        way,
                    ));
                }
                Event::Detached(Detachment::Over(_)) => is_over = true,
                Event::Detached(Detachment::Lost) => {
                    if let Some((attachment, _)) = attached {
                        attachment.finish();
                    }
                    console::complain(format_args!("{}: the connection to job {} was lost", self.command, self.job));
                    return give_up(Exit::with(1, ""));
                }
                Event::Ended(Ok(outcome)) => ended = Some(outcome),
                Event::Ended(Err(error)) => bail!(error),
                Event::Signal(Signal::SIGWINCH) => {
                    if let Some((attachment, _)) = &attached {
                        attachment.follow_window();
                    }
                }
                // A job on a terminal is hung up by our going; any other must be deleted.
                Event::Signal(signal) if attached.is_some() && self.options.wants_terminal => {
                    return Err(Exit::with(128 + signal as u8, "").into());
                }
                Event::Signal(signal) => return give_up(Exit::with(128 + signal as u8, "")),
            }
            if let Some(outcome) = ended.take_if(|_| is_over || attached.is_none()) {
                let Some((attachment, _)) = attached else { return Ok(before_meeting(outcome)) };
                attachment.finish();
                return Ok(outcome);
            }
        }
    }

    /// Has threads tell of the job's end and of signals.
    fn watch(&self, mut watcher: Client, signals: Inbox) -> Result<()> {
        let (job, news) = (self.job, self.news.clone());
        threads::spawn(move || news.send(Event::Ended(outcome(&mut watcher, job).map_err(|error| error.to_string()))))?;
        pass_signals_on(signals, self.news.clone(), Event::Signal)
    }
}

/// A job that is ended while it waits in Slurm is accounted as killed, and would here end without a word.
fn before_meeting(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Ran { deleted: true, .. } => Outcome::Withdrawn,
        Outcome::Ran { reason: Some(reason), .. } => Outcome::failure(reason),
        other => other,
    }
}

fn outcome(client: &mut Client, job: JobId) -> Result<Outcome, ClientError> {
    let mut seen = Seen { started: true, ..Seen::default() };
    loop {
        let mut news = client.wait(job, seen)?;
        match news.endings.pop() {
            Some(ending) => return Ok(ending.outcome),
            None if news.is_over => return Ok(Outcome::Withdrawn),
            None => seen = news.seen,
        }
    }
}
