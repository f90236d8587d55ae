//! Where a session's command and its job's shepherd meet: a socket in the spool, which only the job's owner can use.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use crate::client::{Client, ClientError};
use crate::exec::session;
use crate::model::session::{Carriage, is_valid_name};
use crate::protocol::{self, Errand, Refused, Response, request};
use crate::sys::layout::Layout;
use crate::sys::signals::wait_for_input;
use crate::sys::{self, OnFile, socket, threads, user};

/// Between two tries to have a link listen again.
const PAUSE: Duration = Duration::from_millis(200);

/// The socket goes with it.
pub struct Rendezvous {
    pub name: String,
    _socket: Option<SessionSocket>,
}

struct SessionSocket {
    path: PathBuf,
    inode: Option<u64>,
}

impl Drop for SessionSocket {
    fn drop(&mut self) {
        // A link may have listened again before it has noticed the end of the earlier connection.
        if sys::inode_of(&self.path) == self.inode {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Rendezvous {
    /// `met` gets the connection to the job. The client that comes with it must be kept for as long as that is used.
    pub fn open(
        layout: &Layout,
        met: impl FnOnce(UnixStream, Client) + Send + 'static,
    ) -> Result<Rendezvous, ClientError> {
        let (mut client, secret) = (Client::new(layout.clone()), sys::random());
        client.ask(request::Collect)?;
        let carriage = if client.relay().is_some() { Carriage::RelayedStream } else { Carriage::Stream };
        let (name, mut own_socket) = (carriage.name(secret), None);
        let path = layout.sessions().join(&name);
        let started = if let Some(relay) = client.relay() {
            let errand = Errand::AwaitSession(name.clone());
            session::send_errand(relay, &errand)
                .and_then(|()| threads::spawn(move || await_through_link(client, &errand, met)))
        } else {
            layout.make_folders()?;
            listen(path.clone()).and_then(|(socket, listener)| {
                own_socket = Some(socket);
                threads::spawn(move || accept_own(&listener).map(|stream| met(stream, client)))
            })
        };
        started.on_file("listen at", &path)?;
        Ok(Rendezvous { name, _socket: own_socket })
    }
}

fn listen(path: PathBuf) -> io::Result<(SessionSocket, UnixListener)> {
    let listener = socket::listen(&path, 0o600)?;
    Ok((SessionSocket { inode: sys::inode_of(&path), path }, listener))
}

/// The shepherd calls as the job's owner, and nobody else may have the streams.
fn accept_own(listener: &UnixListener) -> io::Result<UnixStream> {
    loop {
        let (caller, _) = listener.accept()?;
        if socket::peer(&caller)?.uid == user::uid() {
            return Ok(caller);
        }
    }
}

/// The job waits on through a restart of the master, and so does this, for as long as the command lives.
fn await_through_link(mut client: Client, errand: &Errand, met: impl FnOnce(UnixStream, Client)) {
    loop {
        if let Some(Ok(relay)) = client.relay().map(UnixStream::try_clone)
            && protocol::receive::<Response>(&relay).is_ok()
        {
            return met(relay, client);
        }
        loop {
            std::thread::sleep(PAUSE);
            client = Client::of_existing(client.layout.clone());
            if client.ask(request::Collect).is_ok()
                && client.relay().is_some_and(|relay| session::send_errand(relay, errand).is_ok())
            {
                break;
            }
        }
    }
}

/// A link's part, in a thread that has the caller's ids.
pub(in crate::link) fn run_errand(layout: &Layout, caller: &UnixStream, errand: &Errand) -> io::Result<()> {
    let found = match errand {
        Errand::AwaitSession(name) | Errand::JoinSession(name) if !is_valid_name(name) || name.is_empty() => {
            Err(io::ErrorKind::InvalidInput.into())
        }
        Errand::AwaitSession(name) => await_shepherd(layout, caller, name),
        Errand::JoinSession(name) => session::call(layout, name),
    };
    match found {
        Ok(other) => protocol::send(caller, &Response::Done).and_then(|()| socket::join(caller, &other)),
        Err(error) => protocol::send(caller, &Response::Refused(Refused::because(sys::describe(&error)))),
    }
}

fn await_shepherd(layout: &Layout, caller: &UnixStream, name: &str) -> io::Result<UnixStream> {
    layout.make_folders().map_err(|error| error.cause)?;
    let (_socket, listener) = listen(layout.sessions().join(name))?;
    protocol::send(caller, &Response::Done)?;
    while !wait_for_input(&[listener.as_fd()], Some(Duration::ZERO))[0] {
        if wait_for_input(&[listener.as_fd(), caller.as_fd()], None)[1] {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
    }
    accept_own(&listener)
}
