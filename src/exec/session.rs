//! How a shepherd gets the streams of a `qrsh` or `qlogin`.
//!
//! The command, or a link for it, listens at a socket in the spool, and the shepherd calls there as the job's owner. It
//! hands the connection to a process of its own, which gives it the job's streams. When that process goes, the job is hung up.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::role;
use crate::model::session::Carriage;
use crate::protocol::{self, Errand, Response};
use crate::sys::layout::Layout;
use crate::sys::{process, socket, user};

/// How long a `qrsh` may take to hand over its streams; it may have been stopped.
const PATIENCE: Duration = Duration::from_secs(30);
/// After the master's restart, a command on another machine needs so long to have its link listen again.
const RELAY_PATIENCE: Duration = Duration::from_secs(15);

pub(super) struct Session {
    pub files: [File; 3],
    pub is_terminal: bool,
    /// In place of the user's `DISPLAY`.
    pub display: Option<String>,
    /// It closes when the session's command goes.
    pub lifeline: UnixStream,
}

/// Calls at the socket of a session of this thread's user, on the spool's machine.
pub fn call(layout: &Layout, name: &str) -> io::Result<UnixStream> {
    let patience = if Carriage::of(name) == Carriage::RelayedStream { RELAY_PATIENCE } else { Duration::ZERO };
    let began = Instant::now();
    loop {
        match socket::connect(&layout.sessions().join(name)) {
            Ok(stream) if socket::peer(&stream)?.uid == user::uid() => return Ok(stream),
            Ok(_) => return Err(io::ErrorKind::PermissionDenied.into()),
            Err(_) if began.elapsed() < patience => std::thread::sleep(Duration::from_millis(100)),
            Err(error) => return Err(error),
        }
    }
}

/// Has a link run an errand on this connection, which then leads where the errand says.
pub fn send_errand(relay: &UnixStream, errand: &Errand) -> io::Result<()> {
    relay.set_read_timeout(Some(PATIENCE))?;
    protocol::send(relay, errand)?;
    match protocol::receive(relay)? {
        Response::Refused(refused) => Err(io::Error::other(refused.reason)),
        _ => relay.set_read_timeout(None),
    }
}

pub(super) fn open(layout: &Layout, name: &str) -> io::Result<Session> {
    let mut lifeline = if layout.is_relayed() {
        let agent = socket::connect(&layout.socket())?;
        send_errand(&agent, &Errand::JoinSession(name.to_owned())).map(|()| agent)?
    } else {
        call(layout, name)?
    };
    let is_streamed = Carriage::of(name) != Carriage::Descriptors;
    if is_streamed {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = process::own_program(role::SESSION, &layout.folder);
        command.stdin(OwnedFd::from(std::mem::replace(&mut lifeline, ours))).stdout(OwnedFd::from(theirs));
        process::spawn_detached(command)?;
    }
    lifeline.set_read_timeout(Some(PATIENCE))?;
    // One byte says whether they are a terminal, with the three streams attached.
    let (is_terminal, descriptors) = socket::receive_descriptors(&lifeline)?.ok_or(io::ErrorKind::UnexpectedEof)?;
    let descriptors: [_; 3] = descriptors.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
    let display = if is_streamed { protocol::receive(&lifeline)? } else { None };
    Ok(Session { files: descriptors.map(File::from), is_terminal: is_terminal == 1, display, lifeline })
}
