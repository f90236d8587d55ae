//! `qrsh` and `qlogin`: a job whose streams are this command's.
//!
//! The command listens on a socket in the spool. The job's shepherd connects, and is handed the job's
//! ends of three pipes or of a pseudo-terminal; the command relays between the other ends and its own
//! streams. The shepherd keeps the connection, and hangs the job up when that closes.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};

use super::console::{self, Exit};
use super::submission::Submission;
use crate::client::{Client, ClientError};
use crate::model::ids::JobId;
use crate::sys::threads;

use crate::model::run::Outcome;
use crate::protocol::{Notice, Seen, request};
use crate::syntax::job_options::{JobOptions, QLOGIN, QRSH};
use crate::syntax::options::{Table, Words};
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::terminal::{self, Pty, RawInput};
use crate::sys::{OnFile, socket, user};

/// What a terminal takes for the end of input.
const END_OF_INPUT: u8 = 4;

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
        submission.spec.attributes.name = shell_name.to_owned();
    }
    if submission.verify {
        return console::print(submission.verified()).map(|()| 0);
    }
    if client.layout.remote_mark().exists() {
        return Err(Exit::with(1, format!("{command}: a session can be opened only on the spool's own machine")).into());
    }
    submission.verbose |= command == "qlogin";
    client.ask(request::Collect)?;
    let signals = Inbox::open(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGWINCH])?;
    let rendezvous = Rendezvous::open(&client)?;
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
    let session = Session {
        job,
        wants_terminal: submission.terminal.unwrap_or(is_shell),
        no_input: submission.no_input,
        verbose: submission.verbose,
    };
    match session.attend(client, &rendezvous.listener, &signals)? {
        Outcome::Ran { status, .. } => Ok(status.code()),
        Outcome::Withdrawn => Err(Exit::with(1, format!("{command}: job {job} was deleted")).into()),
        Outcome::Failed { was_immediate: true, .. } => {
            Err(Exit::with(1, format!("Your \"{command}\" request could not be scheduled, try again later.")).into())
        }
        Outcome::Failed { reason, .. } => Err(Exit::with(1, format!("{command}: {reason}")).into()),
    }
}

/// The socket at which the job's shepherd calls.
struct Rendezvous {
    name: String,
    path: PathBuf,
    listener: UnixListener,
}

impl Rendezvous {
    fn open(client: &Client) -> Result<Rendezvous> {
        let name = format!("{:016x}", getrandom::u64().map_err(io::Error::other)?);
        let path = client.layout.sessions().join(&name);
        client.layout.make_folders()?;
        Ok(Rendezvous { listener: socket::listen(&path, 0o600).on_file("listen at", &path)?, name, path })
    }
}

impl Drop for Rendezvous {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

struct Session {
    job: JobId,
    wants_terminal: bool,
    no_input: bool,
    verbose: bool,
}

/// While the job runs.
struct Relay {
    _shepherd: UnixStream,
    _raw_input: Option<RawInput>,
    terminal: Option<File>,
    outputs: Vec<JoinHandle<()>>,
}

impl Session {
    fn attend(&self, mut client: Client, listener: &UnixListener, signals: &Inbox) -> Result<Outcome> {
        let ((is_over, while_running), job, mut watcher) = (io::pipe()?, self.job, Client::new(client.layout.clone()));
        let waiter = thread::Builder::new().spawn(move || {
            let _closes_at_the_end = while_running;
            outcome(&mut watcher, job)
        })?;
        let mut relay: Option<Relay> = None;
        loop {
            let ready = wait_for_input(&[is_over.as_fd(), listener.as_fd(), signals.as_fd()], None);
            match signals.take() {
                Some(Signal::SIGWINCH) => {
                    if let Some(relay) = &relay
                        && let Some(terminal) = &relay.terminal
                    {
                        terminal::copy_window_size(terminal);
                    }
                }
                // A job that runs is hung up by our going; one that waits must be deleted.
                Some(signal) if relay.is_some() && self.wants_terminal => {
                    return Err(Exit::with(128 + signal as u8, "").into());
                }
                Some(signal) => {
                    client.ask(request::Delete { jobs: job.into(), force: false })?;
                    return Err(Exit::with(128 + signal as u8, "").into());
                }
                None if ready[1] => {
                    let (caller, _) = listener.accept()?;
                    // The shepherd calls as the job's owner, and nobody else may have our streams.
                    if socket::peer(&caller)?.uid == user::uid() {
                        relay = Some(self.connect(caller)?);
                    }
                }
                None if ready[0] => break,
                None => {}
            }
        }
        let outcome = waiter.join().map_err(|_| anyhow!("the wait for the job failed"))??;
        if let Some(relay) = &mut relay {
            for output in relay.outputs.drain(..) {
                let _ = output.join();
            }
        }
        Ok(outcome)
    }

    fn connect(&self, shepherd: UnixStream) -> io::Result<Relay> {
        if self.verbose {
            console::complain(format_args!("Your interactive job {} has been successfully scheduled.", self.job));
        }
        let own = |stream: std::os::fd::BorrowedFd<'_>| stream.try_clone_to_owned().map(File::from);
        let input = if self.no_input { File::open("/dev/null")? } else { own(io::stdin().as_fd())? };
        let (output, errors) = (own(io::stdout().as_fd())?, own(io::stderr().as_fd())?);
        if self.wants_terminal {
            let Pty { master, slave } = Pty::open()?;
            socket::send_descriptors(&shepherd, 1, &[slave.as_fd(); 3])?;
            let raw_input = if self.no_input { None } else { RawInput::begin() };
            pump(input.chain(&[END_OF_INPUT][..]), master.try_clone()?)?;
            return Ok(Relay {
                _shepherd: shepherd,
                _raw_input: raw_input,
                outputs: vec![pump(master.try_clone()?, output)?],
                terminal: Some(master),
            });
        }
        let ((job_input, to_job), (from_output, job_output), (from_errors, job_errors)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        socket::send_descriptors(&shepherd, 0, &[job_input.as_fd(), job_output.as_fd(), job_errors.as_fd()])?;
        pump(input, to_job)?;
        Ok(Relay {
            _shepherd: shepherd,
            _raw_input: None,
            terminal: None,
            outputs: vec![pump(from_output, output)?, pump(from_errors, errors)?],
        })
    }
}

/// Copies until either side ends, and then closes both.
fn pump(mut from: impl Read + Send + 'static, mut to: impl Write + Send + 'static) -> io::Result<JoinHandle<()>> {
    threads::spawn(move || {
        // `io::copy` would splice, which holds a pipe's lock while it waits for input.
        let mut buffer = vec![0; 1 << 16];
        while from.read(&mut buffer).is_ok_and(|read| read > 0 && to.write_all(&buffer[..read]).is_ok()) {}
    })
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
