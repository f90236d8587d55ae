//! How a command reaches the spool.

mod calls;
mod common_file;
mod direct;
mod error;
pub mod mailbox;
pub mod own_ssh;
mod socket;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

pub use calls::ABSENCE_PAUSE;
pub use common_file::CommonFile;
pub use error::ClientError;
pub use socket::Patience;

use self::direct::IfMissing;
use self::error::PATIENCE;
use crate::dispatcher::{Attempt, SpoolLock};
use crate::exec::shepherd;
use crate::model::limits;
use crate::model::time::Backoff;
use crate::protocol::{self, Ask, Class, Envelope, Reply, Request, Response, Token, request};
use crate::state::Adoption;
use crate::sys::conduit::Conduit;
use crate::sys::layout::Layout;
use crate::sys::membership::Membership;
use crate::sys::{self, machine, user};

/// Between two tries.
const PAUSE: Backoff = Backoff { first: Duration::from_micros(250), longest: Duration::from_millis(20) };
/// There may be thousands of waiters, and each try of one on another machine costs its link some threads.
const WAITERS_PAUSE: Backoff = Backoff { first: PAUSE.first, longest: Duration::from_secs(1) };
/// How often a waiter asks while there is no dispatcher to tell it.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Client {
    pub layout: Layout,
    pub adoption: Adoption,
    if_missing: IfMissing,
    connection: Option<UnixStream>,
    /// While `connection` is its stream.
    ssh: Option<Conduit>,
    patience: Patience,
}

/// The way to the spool that a command has here. All but the mailbox begin with a try at the socket.
#[derive(Clone, Copy, PartialEq)]
enum Transport {
    /// While no dispatcher answers, the command takes the lock itself.
    Direct,
    /// Only the dispatcher's socket: the spool is shared, and the user is not root.
    Socket,
    /// On another host, the socket of the agent, which relays to the spool.
    Relayed,
    /// On another host, files on a shared file system.
    Mailbox,
}

impl Transport {
    fn of(layout: &Layout) -> Transport {
        if layout.site.is_some() {
            Transport::Relayed
        } else if layout.mailbox().is_dir() {
            Transport::Mailbox
        } else if layout.remote_mark().exists() {
            Transport::Relayed
        } else if user::uid() != user::ROOT && layout.is_shared() {
            Transport::Socket
        } else {
            Transport::Direct
        }
    }
}

impl Client {
    pub fn new(layout: Layout) -> Client {
        Client {
            layout,
            adoption: Adoption::IfIdle,
            if_missing: IfMissing::Make,
            connection: None,
            ssh: None,
            patience: Patience::Unlimited,
        }
    }

    /// For work that follows from an earlier request. A spool that is removed meanwhile must not come back.
    pub fn of_existing(layout: Layout) -> Client {
        Client { if_missing: IfMissing::Fail, ..Client::new(layout) }
    }

    /// For links and the like, which have nothing to do once the spool has left this machine.
    pub fn of_local(layout: Layout) -> Client {
        Client { adoption: Adoption::Never, ..Client::of_existing(layout) }
    }

    pub fn with_patience(self, patience: Patience) -> Client {
        Client { patience, ..self }
    }

    pub fn from_environment() -> Result<Client, ClientError> {
        Ok(Client::new(Layout::from_environment()?))
    }

    /// The connection of the last request, if that leads to a link or its like on another machine.
    pub fn relay(&self) -> Option<&UnixStream> {
        if self.layout.site.is_some() || self.ssh.is_some() { self.connection.as_ref() } else { None }
    }

    pub fn ask<R: Ask>(&mut self, request: R) -> Result<R::Reply, ClientError> {
        R::Reply::from_response(self.call(request.into())?).ok_or(ClientError::Unreadable)
    }

    fn call(&mut self, request: Request) -> Result<Response, ClientError> {
        let new_token = || Token::new(sys::now(), sys::random());
        let token = (request.class() == Class::Change).then(new_token);
        match protocol::decode_answer(&self.exchange(Envelope::new(token, request))?)
            .map_err(|_| ClientError::Unreadable)?
        {
            Response::Refused(refused) => Err(refused.into()),
            response => Ok(response),
        }
    }

    /// Returns the frames of the answer.
    pub fn exchange(&mut self, envelope: Envelope) -> Result<Vec<u8>, ClientError> {
        let frame = protocol::encode(&envelope);
        if frame.len() > limits::REQUEST {
            return Err(ClientError::TooLarge);
        }
        // Its job goes on, so a waiter sits out any absence of the dispatcher.
        let is_waiter = matches!(envelope.request, Request::Wait(_));
        if Transport::of(&self.layout) == Transport::Mailbox {
            return mailbox::exchange(&self.layout, &frame, is_waiter, &self.patience);
        }
        let (may_take_long, is_change) = (envelope.request.class() == Class::SlowQuery, envelope.token.is_some());
        let (mut envelope, mut began, mut pauses, mut was_sent) = (Some(envelope), Instant::now(), 0, false);
        loop {
            let mut was_turned_away = false;
            if let Ok(connection) = self.connection.take().map_or_else(|| self.connect(), Ok) {
                was_sent = true;
                match socket::exchange(&connection, &frame, may_take_long, &self.patience) {
                    Ok(answer) => {
                        self.connection = Some(connection);
                        return Ok(answer);
                    }
                    Err(_) if is_waiter => began = Instant::now(),
                    Err(error) => was_turned_away = error.kind() != io::ErrorKind::WouldBlock,
                }
            }
            self.patience.check()?;
            self.follow_membership()?;
            let mut obstacle = match Transport::of(&self.layout) {
                Transport::Mailbox => return mailbox::exchange(&self.layout, &frame, is_waiter, &self.patience),
                Transport::Relayed | Transport::Socket if is_waiter => None,
                Transport::Relayed => socket::absent_agent(&self.layout, began, was_sent)
                    .map(|absence| if was_turned_away { ClientError::TurnedAway } else { absence }),
                Transport::Socket => socket::absent_dispatcher(&self.layout, began, was_sent),
                Transport::Direct => match direct::try_lock(&self.layout, self.adoption, self.if_missing)? {
                    Attempt::Taken(lock) => {
                        self.remember_session();
                        self.ssh = None;
                        let envelope =
                            envelope.take().or_else(|| protocol::decode(&frame).ok()).ok_or(ClientError::Unreadable)?;
                        match direct::exchange(&self.layout, self.adoption, lock, envelope).map_err(ClientError::from) {
                            Err(error) if error.holder().is_some() => Some(error),
                            answer => return answer,
                        }
                    }
                    failed => direct::holder_in_the_way(&self.layout, failed, began),
                },
            };
            if began.elapsed() < PATIENCE || is_waiter {
                obstacle = obstacle.and_then(|error| self.go_to_holder(error));
            }
            match obstacle {
                Some(error) if was_sent && is_change => return Err(ClientError::Unanswered(Box::new(error))),
                Some(error) => return Err(error),
                None => thread::sleep(if is_waiter { WAITERS_PAUSE } else { PAUSE }.after(pauses)),
            }
            pauses = pauses.saturating_add(1);
        }
    }

    /// While its agent is away, this machine may have become the master, or have been removed from the site.
    fn follow_membership(&mut self) -> Result<(), ClientError> {
        let Some(site) = self.layout.site.clone().filter(|site| site.is_shared) else { return Ok(()) };
        match Membership::read(&Membership::path_for(site.spool)) {
            Some(now) if now.generation > site.generation => self.layout = Layout::of_site(&now),
            Some(_) => {}
            None if site.remote_folder.as_ref().is_some_and(|folder| Layout::at(folder).membership_file().exists()) => {
            }
            None => return Err(ClientError::Dismissed(site.master.clone())),
        }
        Ok(())
    }

    fn connect(&mut self) -> io::Result<UnixStream> {
        let connection = socket::connect(&self.layout)?;
        self.remember_session();
        self.ssh = None;
        Ok(connection)
    }

    /// Tries the user's own `ssh` if the obstacle is another machine. Returns what still stands in the way.
    fn go_to_holder(&mut self, obstacle: ClientError) -> Option<ClientError> {
        let may_go = self.adoption == Adoption::IfIdle && !self.layout.is_shared();
        let Some(host) = obstacle.holder().filter(|host| may_go && **host != machine::host_name()) else {
            return Some(obstacle);
        };
        match own_ssh::connect(&self.layout, host) {
            Ok(ssh) => (self.connection, self.ssh) = (ssh.stream.try_clone().ok(), Some(ssh)),
            Err(words) => {
                return Some(ClientError::Elsewhere { host: host.clone(), is_shared: false, ssh_failure: Some(words) });
            }
        }
        None
    }

    /// For the links' `ssh`. It fails, harmlessly, for all but the spool's owner.
    fn remember_session(&self) {
        if self.layout.site.is_some() {
            return;
        }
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

    /// Takes the lock for good, from a dispatcher that a command has started if need be.
    pub fn take_lock(&mut self) -> Result<SpoolLock, ClientError> {
        let (began, frame) = (Instant::now(), protocol::encode(&Envelope::new(None, request::StepDown)));
        loop {
            let failed = match direct::try_lock(&self.layout, self.adoption, self.if_missing)? {
                Attempt::Taken(lock) => return Ok(lock),
                failed => failed,
            };
            let answer = socket::connect(&self.layout)
                .and_then(|connection| socket::exchange(&connection, &frame, false, &Patience::Unlimited));
            if let Ok(Ok(Response::Refused(refused))) = answer.map(|answer| protocol::decode(&answer)) {
                return Err(refused.into());
            }
            if let Some(error) = direct::holder_in_the_way(&self.layout, failed, began) {
                return Err(error);
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}
