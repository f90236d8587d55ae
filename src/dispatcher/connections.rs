//! The dispatcher's connections to commands. None of them can make it wait.

use std::io::{self, Read, Write};

use foldhash::HashMap;
use mio::net::{UnixListener, UnixStream};
use mio::{Interest, Registry, Token};

use crate::protocol;
use crate::sys::{socket, user};

pub const LISTENER: Token = Token(0);

struct Connection {
    stream: UnixStream,
    received: Vec<u8>,
    unsent: io::Cursor<Vec<u8>>,
}

pub struct Connections {
    listener: UnixListener,
    registry: Registry,
    open: HashMap<Token, Connection>,
    last_token: usize,
    /// Accepting failed for want of descriptors, and no event will say that some still wait.
    pub has_unaccepted: bool,
}

impl Connections {
    pub fn new(listener: std::os::unix::net::UnixListener, registry: Registry) -> io::Result<Connections> {
        listener.set_nonblocking(true)?;
        let mut listener = UnixListener::from_std(listener);
        registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Connections { listener, registry, open: HashMap::default(), last_token: LISTENER.0, has_unaccepted: false })
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_open(&self, token: Token) -> bool {
        self.open.contains_key(&token)
    }

    /// Returns the new connections, whose requests have often arrived already.
    pub fn accept(&mut self) -> Vec<Token> {
        let mut accepted = Vec::new();
        loop {
            let mut stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) => {
                    self.has_unaccepted = error.kind() != io::ErrorKind::WouldBlock;
                    return accepted;
                }
            };
            self.last_token += 1;
            let token = Token(self.last_token);
            if socket::peer_uid(&stream).is_ok_and(|uid| uid == user::uid())
                && self.registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE).is_ok()
            {
                self.open.insert(token, Connection { stream, received: Vec::new(), unsent: io::Cursor::default() });
                accepted.push(token);
            }
        }
    }

    /// Sends and receives what can be, and returns a request once it is whole. A command has one under way at a time.
    pub fn attend(&mut self, token: Token) -> Option<Vec<u8>> {
        self.flush(token);
        let connection = self.open.get_mut(&token)?;
        let room = (protocol::MAX_REQUEST + 1).saturating_sub(connection.received.len());
        match (&connection.stream).take(room as u64).read_to_end(&mut connection.received) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let is_whole =
                    protocol::peek(&connection.received).is_some_and(|(size, _)| connection.received.len() >= size);
                is_whole.then(|| std::mem::take(&mut connection.received))
            }
            // It has closed, failed, or sent too much.
            _ => self.open.remove(&token).and(None),
        }
    }

    pub fn send(&mut self, token: Token, frame: Vec<u8>) {
        if let Some(connection) = self.open.get_mut(&token) {
            connection.unsent = io::Cursor::new(frame);
            self.flush(token);
        }
    }

    fn flush(&mut self, token: Token) {
        let Some(Connection { stream, unsent, .. }) = self.open.get_mut(&token) else { return };
        while let Some(rest) = unsent.get_ref().get(unsent.position() as usize..).filter(|rest| !rest.is_empty()) {
            match stream.write(rest) {
                Ok(sent) => unsent.set_position(unsent.position() + sent as u64),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(_) => return drop(self.open.remove(&token)),
            }
        }
        *unsent = io::Cursor::default();
    }
}
