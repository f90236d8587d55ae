//! The dispatcher's connections to commands. None of them can make it wait, and users take turns.
//!
//! A user who holds too many descriptors or too much memory loses connections of their own. A command then simply
//! asks again.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Read, Write};

use foldhash::HashMap;
use indexmap::IndexMap;
use mio::net::{UnixListener, UnixStream};
use mio::{Interest, Registry, Token};

use crate::model::limits;
use crate::protocol;
use crate::sys::socket::{self, Peer};
use crate::sys::{process, user};

pub const LISTENER: Token = Token(0);
/// For threads that have something for the dispatcher's loop.
pub const WAKER: Token = Token(1);
/// The bytes of requests and answers that one user of a shared spool may have under way.
const BYTES_PER_USER: usize = 4 * limits::REQUEST;
const ACCEPTS_AT_A_TIME: usize = 128;

/// Who has sent a request, and how to answer it.
#[derive(Clone, Copy)]
pub struct Asker {
    pub connection: Token,
    pub peer: Peer,
    pub token: Option<protocol::Token>,
    /// Of the protocol.
    pub version: u32,
}

struct Connection {
    stream: UnixStream,
    peer: Peer,
    received: Vec<u8>,
    /// A command has one request under way at a time.
    has_asked: bool,
    unsent: io::Cursor<Vec<u8>>,
}

impl Connection {
    fn bytes(&self) -> usize {
        self.received.len() + self.unsent.get_ref().len()
    }

    /// Returns whether a request has become whole. An error means that the connection is over.
    fn receive(&mut self) -> io::Result<bool> {
        let (before, room) = (self.received.len(), (limits::REQUEST + 1).saturating_sub(self.received.len()));
        self.received.reserve(2048);
        match (&self.stream).take(room as u64).read_to_end(&mut self.received) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // It has closed, failed, or sent too much.
            _ => return Err(io::ErrorKind::ConnectionAborted.into()),
        }
        match protocol::peek(&self.received) {
            _ if self.received.len() == before => Ok(false),
            _ if self.has_asked => Err(io::ErrorKind::InvalidData.into()),
            Some((size, _)) if size > limits::REQUEST => Err(io::ErrorKind::InvalidData.into()),
            header => {
                self.has_asked = header.is_some_and(|(size, _)| self.received.len() >= size);
                Ok(self.has_asked)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let Connection { stream, unsent, .. } = self;
        while let Some(rest) = unsent.get_ref().get(unsent.position() as usize..).filter(|rest| !rest.is_empty()) {
            match stream.write(rest) {
                Ok(sent) => unsent.set_position(unsent.position() + sent as u64),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        *unsent = io::Cursor::default();
        Ok(())
    }
}

#[derive(Default)]
struct User {
    connections: BTreeSet<Token>,
    /// Those with a whole request, oldest first.
    asking: VecDeque<Token>,
    bytes: usize,
}

pub struct Connections {
    listener: UnixListener,
    registry: Registry,
    is_shared: bool,
    /// The other descriptors are for shepherds.
    capacity: usize,
    open: HashMap<Token, Connection>,
    /// By uid.
    users: IndexMap<u32, User>,
    next_turn: usize,
    last_token: usize,
    /// Some still wait to be accepted, and no event will say so.
    pub has_unaccepted: bool,
}

impl Connections {
    pub fn new(
        listener: std::os::unix::net::UnixListener,
        registry: Registry,
        is_shared: bool,
    ) -> io::Result<Connections> {
        listener.set_nonblocking(true)?;
        let mut listener = UnixListener::from_std(listener);
        registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        let (open, users) = Default::default();
        let capacity = process::max_descriptors() / 4 * 3;
        Ok(Connections {
            listener,
            registry,
            is_shared,
            capacity,
            open,
            users,
            next_turn: 0,
            last_token: WAKER.0,
            has_unaccepted: false,
        })
    }

    pub fn into_listener(self) -> std::os::fd::OwnedFd {
        self.listener.into()
    }

    pub fn is_open(&self, token: Token) -> bool {
        self.open.contains_key(&token)
    }

    /// Returns whether it should be called again at once.
    pub fn accept(&mut self) -> bool {
        for _ in 0..ACCEPTS_AT_A_TIME {
            match self.listener.accept() {
                Ok((stream, _)) => self.admit(stream),
                Err(error) => {
                    self.has_unaccepted = error.kind() != io::ErrorKind::WouldBlock;
                    return false;
                }
            }
        }
        self.has_unaccepted = true;
        true
    }

    fn admit(&mut self, mut stream: UnixStream) {
        self.last_token += 1;
        let token = Token(self.last_token);
        let Some(peer) = socket::peer(&stream).ok().filter(|peer| self.is_shared || peer.uid == user::uid()) else {
            return;
        };
        if self.registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE).is_err() {
            return;
        }
        self.open.insert(
            token,
            Connection { stream, peer, received: Vec::new(), has_asked: false, unsent: Default::default() },
        );
        self.users.entry(peer.uid).or_default().connections.insert(token);
        if self.open.len() > self.capacity {
            let greediest = self.users.values().max_by_key(|user| user.connections.len());
            if let Some(oldest) = greediest.and_then(|user| user.connections.first().copied()) {
                self.close(oldest);
            }
        }
        // Its request has often arrived already.
        self.attend(token);
    }

    pub fn close(&mut self, token: Token) {
        let Some(connection) = self.open.remove(&token) else { return };
        let Some(user) = self.users.get_mut(&connection.peer.uid) else { return };
        user.connections.remove(&token);
        user.asking.retain(|asking| *asking != token);
        user.bytes -= connection.bytes();
        if user.connections.is_empty() {
            self.users.shift_remove(&connection.peer.uid);
        }
    }

    /// Acts on a connection, and keeps its user within their share of memory.
    fn with<T>(&mut self, token: Token, act: impl FnOnce(&mut Connection, &mut User) -> io::Result<T>) -> Option<T> {
        let connection = self.open.get_mut(&token)?;
        let (uid, before) = (connection.peer.uid, connection.bytes());
        let user = self.users.get_mut(&uid)?;
        let outcome = act(connection, user);
        user.bytes = user.bytes + connection.bytes() - before;
        let excess = |users: &IndexMap<u32, User>| users.get(&uid).is_some_and(|user| user.bytes > BYTES_PER_USER);
        if outcome.is_err() {
            self.close(token);
        } else if excess(&self.users) && uid != user::uid() {
            let holds_memory =
                |other: &Token| *other != token && self.open.get(other).is_some_and(|open| open.bytes() > 0);
            for other in self.users[&uid].connections.iter().copied().filter(holds_memory).collect::<Vec<_>>() {
                if excess(&self.users) {
                    self.close(other);
                }
            }
        }
        outcome.ok()
    }

    /// Sends and receives what can be.
    pub fn attend(&mut self, token: Token) {
        self.with(token, |connection, user| {
            connection.flush()?;
            user.asking.extend(connection.receive()?.then_some(token));
            Ok(())
        });
    }

    pub fn has_request(&self, must_wait: impl Fn(u32) -> bool) -> bool {
        self.users.iter().any(|(uid, user)| !user.asking.is_empty() && !must_wait(*uid))
    }

    /// The oldest request of the user whose turn it is.
    pub fn next_request(&mut self, must_wait: impl Fn(u32) -> bool) -> Option<(Token, Peer, Vec<u8>)> {
        let count = self.users.len();
        let (at, token) = (self.next_turn..self.next_turn + count).map(|at| at % count).find_map(|at| {
            let (_, user) = self.users.get_index_mut(at).filter(|(uid, _)| !must_wait(**uid))?;
            Some((at, user.asking.pop_front()?))
        })?;
        self.next_turn = at + 1;
        self.with(token, |connection, _| Ok((token, connection.peer, std::mem::take(&mut connection.received))))
    }

    /// The whole answer, or the rest of it.
    pub fn send(&mut self, token: Token, frames: Vec<u8>) {
        self.append(token, frames, true);
    }

    pub fn send_part(&mut self, token: Token, frame: Vec<u8>) {
        self.append(token, frame, false);
    }

    fn append(&mut self, token: Token, bytes: Vec<u8>, is_end: bool) {
        self.with(token, |connection, _| {
            match connection.unsent.get_mut() {
                unsent if unsent.is_empty() => *unsent = bytes,
                unsent => unsent.extend(bytes),
            }
            connection.has_asked = !is_end;
            connection.flush()
        });
    }

    /// Whether the command has yet to take some of what was sent to it.
    pub fn is_congested(&self, token: Token) -> bool {
        self.open.get(&token).is_some_and(|connection| !connection.unsent.get_ref().is_empty())
    }
}
