//! How a command reaches the spool.

mod calls;
mod direct;
mod error;
pub mod mailbox;
mod socket;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

pub use error::ClientError;

use self::direct::IfMissing;
use self::error::PATIENCE;
use crate::dispatcher::{Attempt, SpoolLock};
use crate::exec::shepherd;
use crate::model::limits;
use crate::model::time::Backoff;
use crate::protocol::{self, Ask, Class, Envelope, Reply, Request, Response, Token, request};
use crate::state::Adoption;
use crate::sys::layout::Layout;
use crate::sys::{self, user};

/// Between two tries.
const PAUSE: Backoff = Backoff { first: Duration::from_micros(250), longest: Duration::from_millis(20) };
/// How often a waiter asks while there is no dispatcher to tell it.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Client {
    pub layout: Layout,
    pub adoption: Adoption,
    if_missing: IfMissing,
    connection: Option<UnixStream>,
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
        if layout.mailbox().is_dir() {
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
        Client { layout, adoption: Adoption::IfIdle, if_missing: IfMissing::Make, connection: None }
    }

    /// For work that follows from an earlier request. A spool that is removed meanwhile must not come back.
    pub fn of_existing(layout: Layout) -> Client {
        Client { if_missing: IfMissing::Fail, ..Client::new(layout) }
    }

    pub fn from_environment() -> Result<Client, ClientError> {
        Ok(Client::new(Layout::from_environment()?))
    }

    pub fn ask<R: Ask>(&mut self, request: R) -> Result<R::Reply, ClientError> {
        R::Reply::from_response(self.call(request.into())?).ok_or(ClientError::Unreadable)
    }

    fn call(&mut self, request: Request) -> Result<Response, ClientError> {
        let new_token = || Token::new(sys::now(), getrandom::u64().unwrap_or(std::process::id().into()));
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
            return mailbox::exchange(&self.layout, &frame, is_waiter);
        }
        self.remember_session();
        let (mut began, mut pauses, mut was_sent) = (Instant::now(), 0, false);
        loop {
            if let Ok(connection) = self.connection.take().map_or_else(|| socket::connect(&self.layout), Ok) {
                was_sent = true;
                match socket::exchange(&connection, &frame, envelope.request.class() == Class::SlowQuery) {
                    Ok(answer) => {
                        self.connection = Some(connection);
                        return Ok(answer);
                    }
                    Err(_) if is_waiter => began = Instant::now(),
                    Err(_) => {}
                }
            }
            let obstacle = match Transport::of(&self.layout) {
                Transport::Mailbox => return mailbox::exchange(&self.layout, &frame, is_waiter),
                Transport::Relayed | Transport::Socket if is_waiter => None,
                Transport::Relayed => (began.elapsed() >= PATIENCE).then_some(ClientError::CutOff),
                Transport::Socket => socket::absent_dispatcher(&self.layout, began, was_sent),
                Transport::Direct => match direct::try_lock(&self.layout, self.adoption, self.if_missing)? {
                    Attempt::Taken(lock) => return Ok(direct::exchange(&self.layout, self.adoption, lock, envelope)?),
                    failed => direct::holder_in_the_way(&self.layout, failed, began),
                },
            };
            match obstacle {
                Some(error) if was_sent && envelope.token.is_some() => {
                    return Err(ClientError::Unanswered(Box::new(error)));
                }
                Some(error) => return Err(error),
                None => thread::sleep(if began.elapsed() < PATIENCE { PAUSE.after(pauses) } else { POLL_INTERVAL }),
            }
            pauses = pauses.saturating_add(1);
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

    /// Takes the lock for good, from a dispatcher that a command has started if need be.
    pub fn take_lock(&mut self) -> Result<SpoolLock, ClientError> {
        let (began, frame) = (Instant::now(), protocol::encode(&Envelope::new(None, request::StepDown)));
        loop {
            let failed = match direct::try_lock(&self.layout, self.adoption, self.if_missing)? {
                Attempt::Taken(lock) => return Ok(lock),
                failed => failed,
            };
            let answer =
                socket::connect(&self.layout).and_then(|connection| socket::exchange(&connection, &frame, false));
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
