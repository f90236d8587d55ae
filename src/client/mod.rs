//! How a command reaches the spool: through the dispatcher's socket, or else by taking the lock itself.

mod calls;
pub mod mailbox;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::dispatcher::{self, Attempt, Keeper, KeeperError, LockError, SpoolLock};
use crate::exec::shepherd::{self, Enclosing};
use crate::model::limits;
use crate::ops::Adoption;
use crate::protocol::{self, Envelope, Refused, Request, Response, Token};
use crate::sys::layout::{Layout, LayoutError};
use crate::sys::{self, FileError, claim, machine, process, socket, user};

/// How long a command tries before it names the lock's holder and gives up.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long it waits for a holder on another machine, which may be a command that is soon done.
const DOUBT: Duration = Duration::from_secs(2);
/// How long a user of a shared spool waits for a dispatcher that systemd may be restarting.
const RESTART_TIME: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Keeper(#[from] KeeperError),
    #[error("the spool is held by {0}, which has not answered for {seconds} s", seconds = PATIENCE.as_secs())]
    Busy(String),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(
        "the spool is in use on the machine \"{0}\"; run commands there. If that machine is down, its owner can \
         take the spool over with `qspool init --adopt`"
    )]
    Elsewhere(String),
    #[error("the shared spool {} has no dispatcher; root must start one, with `qspool serve` or `systemctl start qspool`", .0.display())]
    NotServed(PathBuf),
    #[error("the spool cannot be reached from this host just now")]
    CutOff,
    #[error("{0}. The request was sent, and may have taken effect")]
    Unanswered(Box<ClientError>),
    #[error("the request is larger than {} MiB", limits::REQUEST >> 20)]
    TooLarge,
    #[error("the dispatcher's answer cannot be read; it may be of another release")]
    Unreadable,
}

pub struct Client {
    pub layout: Layout,
    pub adoption: Adoption,
    connection: Option<UnixStream>,
}

impl Client {
    pub fn new(layout: Layout) -> Client {
        Client { layout, adoption: Adoption::IfIdle, connection: None }
    }

    pub fn from_environment() -> Result<Client, ClientError> {
        Ok(Client::new(Layout::from_environment()?))
    }

    pub fn call(&mut self, request: Request) -> Result<Response, ClientError> {
        let token = request
            .changes_something()
            .then(|| Token::new(sys::now(), getrandom::u64().unwrap_or(std::process::id().into())));
        let answer = self.exchange(Envelope { token, request })?;
        match protocol::decode(&answer).map_err(|_| ClientError::Unreadable)? {
            Response::Refused(refused) => Err(refused.into()),
            response => Ok(response),
        }
    }

    pub fn exchange(&mut self, envelope: Envelope) -> Result<Vec<u8>, ClientError> {
        let frame = Some(protocol::encode(&envelope))
            .filter(|frame| frame.len() <= limits::REQUEST)
            .ok_or(ClientError::TooLarge)?;
        if self.layout.mailbox().is_dir() {
            return mailbox::exchange(&self.layout, &frame, matches!(envelope.request, Request::Wait { .. }));
        }
        self.remember_session();
        let is_waiter = matches!(envelope.request, Request::Wait { .. });
        let may_take_long = is_waiter || matches!(envelope.request, Request::Backup(_) | Request::CheckDatabase);
        let (mut began, mut pause, mut was_sent) = (Instant::now(), Duration::from_micros(250), false);
        loop {
            if let Ok(connection) = self.connect() {
                was_sent = true;
                match self.ask(connection, &frame, may_take_long) {
                    Ok(answer) => return Ok(answer),
                    Err(_) if is_waiter => began = Instant::now(),
                    Err(_) => {}
                }
            }
            let obstacle = if self.layout.remote_mark().exists() {
                (!is_waiter && began.elapsed() >= PATIENCE).then_some(ClientError::CutOff)
            } else if user::uid() != user::ROOT && self.layout.is_shared() {
                // Its job goes on, so a waiter sits out any absence of the dispatcher.
                self.absent_dispatcher(began, was_sent).filter(|_| !is_waiter)
            } else {
                match self.try_lock()? {
                    Attempt::Taken(lock) => return Ok(self.keep_spool(lock, envelope)?),
                    failed => self.holder_in_the_way(failed, began),
                }
            };
            match obstacle {
                Some(error) if was_sent && envelope.token.is_some() => {
                    return Err(ClientError::Unanswered(Box::new(error)));
                }
                Some(error) => return Err(error),
                None => thread::sleep(if began.elapsed() < PATIENCE { pause } else { calls::POLL_INTERVAL }),
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// For the links' `ssh`. It fails, harmlessly, for all but the spool's owner.
    fn remember_session(&self) {
        for (name, path) in self.layout.session_variables() {
            let value = std::env::var_os(name).map(PathBuf::from);
            // A job may have the values of a login that is long over.
            let is_new = |value: &PathBuf| {
                fs::read_link(&path).ok().as_ref() != Some(value) && std::env::var_os(shepherd::MARK).is_none()
            };
            if let Some(value) = value.filter(is_new) {
                let _ = fs::remove_file(&path);
                let _ = std::os::unix::fs::symlink(value, path);
            }
        }
    }

    fn try_lock(&self) -> Result<Attempt, ClientError> {
        self.layout.make_own_folder()?;
        Ok(SpoolLock::try_take(&self.layout, self.adoption)?)
    }

    /// For a user of a shared spool, who cannot start one. `None` while it is worth waiting.
    fn absent_dispatcher(&self, since: Instant, was_sent: bool) -> Option<ClientError> {
        let holder = claim::find(&self.layout).map(|rival| rival.claimant);
        let patience = match holder {
            Some(holder) if holder.boot != machine::boot_id() && holder.host != machine::host_name() => {
                return Some(ClientError::Elsewhere(holder.host));
            }
            _ if was_sent => PATIENCE,
            None if !self.layout.socket().exists() => Duration::ZERO,
            _ => RESTART_TIME,
        };
        (since.elapsed() >= patience).then(|| ClientError::NotServed(self.layout.folder.clone()))
    }

    /// `None` while it is worth waiting.
    fn holder_in_the_way(&self, failed: Attempt, since: Instant) -> Option<ClientError> {
        if let Attempt::Elsewhere(host) = failed {
            return (since.elapsed() >= DOUBT).then_some(ClientError::Elsewhere(host));
        }
        match SpoolLock::holder(&self.layout) {
            Some(holder) if since.elapsed() >= DOUBT && holder.is_on_another_machine() => {
                Some(ClientError::Elsewhere(holder.host))
            }
            holder => (since.elapsed() >= PATIENCE).then(|| {
                ClientError::Busy(holder.map_or("another process".to_owned(), |holder| {
                    format!("process {} on {}", holder.pid, holder.host)
                }))
            }),
        }
    }

    /// Takes the lock for good, from a dispatcher that a command has started if need be.
    pub fn take_lock(&mut self) -> Result<SpoolLock, ClientError> {
        let (began, frame) = (Instant::now(), protocol::encode(&Envelope { token: None, request: Request::StepDown }));
        loop {
            let failed = match self.try_lock()? {
                Attempt::Taken(lock) => return Ok(lock),
                failed => failed,
            };
            let answer = self.connect().and_then(|connection| self.ask(connection, &frame, false));
            if let Ok(Ok(Response::Refused(refused))) = answer.map(|answer| protocol::decode(&answer)) {
                return Err(refused.into());
            }
            self.holder_in_the_way(failed, began).map_or(Ok(()), Err)?;
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// A job's script and environment go to no other user's process.
    fn connect(&mut self) -> io::Result<UnixStream> {
        self.connection.take().map_or_else(
            || {
                let connection = socket::connect(&self.layout.socket())?;
                let is_trusted = [user::uid(), user::ROOT].contains(&socket::peer(&connection)?.uid);
                if is_trusted { Ok(connection) } else { Err(io::ErrorKind::PermissionDenied.into()) }
            },
            Ok,
        )
    }

    fn ask(&mut self, mut connection: UnixStream, frame: &[u8], may_take_long: bool) -> io::Result<Vec<u8>> {
        connection.set_write_timeout(Some(PATIENCE))?;
        connection.set_read_timeout((!may_take_long).then_some(PATIENCE))?;
        connection.write_all(frame)?;
        let answer = protocol::read_frame(&mut connection)?;
        self.connection = Some(connection);
        Ok(answer)
    }

    /// Does the dispatcher's work for one request, then starts a dispatcher if one is called for.
    fn keep_spool(&self, lock: SpoolLock, envelope: Envelope) -> Result<Vec<u8>, KeeperError> {
        let (is_change, enclosing) = (envelope.token.is_some(), Enclosing::find(&self.layout));
        process::set_usual_umask();
        process::lift_file_size_limit();
        let mut keeper = Keeper::open(&self.layout, &lock, self.adoption, None)?;
        let is_pass = matches!(envelope.request, Request::Dispatch);
        if is_pass {
            keeper.read_sensors_once(&self.layout);
        }
        let answer = if is_change {
            keeper.collect_adopted()?;
            let answer = keeper.spool.answer(envelope, None)?;
            keeper.commit().map(|_| answer)?
        } else {
            keeper.answer_reader(envelope)?
        };
        let links = keeper.spool.links(is_pass);
        let has_effects = keeper.supervisor.is_busy() || !links.is_empty();
        let has_service = keeper.spool.is_shared() && self.layout.service_mark().exists();
        if enclosing.is_some() || (has_service && !is_pass) {
            // Whatever a command starts would be counted and killed with its job or its login session.
            keeper.supervisor.drop_launches();
        } else {
            keeper.supervisor.keep_links(links);
        }
        // The change is on disk, so it is acknowledged whatever fails from here on; recovery sees to the rest.
        let _ = keeper.finish();
        let spool = &keeper.spool;
        let wants_dispatcher = spool.wants_dispatcher() && (is_change || spool.has_work() || spool.is_shared());
        drop(keeper);
        match enclosing {
            _ if has_service => {}
            None if wants_dispatcher => drop(dispatcher::start(&self.layout, lock)),
            Some(shepherd) if wants_dispatcher || has_effects => shepherd.wake_the_spool(),
            _ => drop(fs::remove_file(self.layout.socket())),
        }
        Ok(answer)
    }
}
