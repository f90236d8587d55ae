//! Asking over a socket: the dispatcher's, or on another host, that of the agent which relays to it.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::error::{ClientError, PATIENCE};
use crate::protocol;
use crate::sys::layout::Layout;
use crate::sys::signals::wait_for_input;
use crate::sys::{claim, machine, socket, user};

/// How long a user of a shared spool waits for a dispatcher that systemd may be restarting.
const RESTART_TIME: Duration = Duration::from_secs(5);
/// How long a command waits for an agent that is not there. Links are back sooner after the master's restart.
const AGENT_PATIENCE: Duration = Duration::from_secs(12);

/// A job's script and environment go to no other user's process.
pub(super) fn connect(layout: &Layout) -> io::Result<UnixStream> {
    let connection = socket::connect(&layout.socket())?;
    let is_trusted = [user::uid(), user::ROOT].contains(&socket::peer(&connection)?.uid);
    if is_trusted { Ok(connection) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// How long a client that asks for somebody else waits for a slow answer.
pub enum Patience {
    Unlimited,
    /// Until the command on this stream hangs up.
    WhileOpen(UnixStream),
    Until(Instant),
}

impl Patience {
    /// Fails once it has run out.
    pub(super) fn check(&self) -> Result<(), ClientError> {
        match self {
            Patience::WhileOpen(caller) if wait_for_input(&[caller.as_fd()], Some(Duration::ZERO))[0] => {
                Err(ClientError::CallerGone)
            }
            Patience::Until(end) if Instant::now() >= *end => Err(ClientError::Crowded),
            _ => Ok(()),
        }
    }

    /// Returns whether an answer has begun to come in time.
    fn await_answer(&self, connection: &UnixStream) -> bool {
        match self {
            Patience::Unlimited => true,
            Patience::WhileOpen(caller) => !wait_for_input(&[connection.as_fd(), caller.as_fd()], None)[1],
            Patience::Until(end) => {
                wait_for_input(&[connection.as_fd()], Some(end.saturating_duration_since(Instant::now())))[0]
            }
        }
    }
}

pub(super) fn exchange(
    mut connection: &UnixStream,
    frame: &[u8],
    may_take_long: bool,
    patience: &Patience,
) -> io::Result<Vec<u8>> {
    connection.set_write_timeout(Some(PATIENCE))?;
    connection.set_read_timeout((!may_take_long).then_some(PATIENCE))?;
    connection.write_all(frame)?;
    if (may_take_long || matches!(patience, Patience::Until(_))) && !patience.await_answer(connection) {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    protocol::read_answer(&mut connection)
}

/// For a user of a shared spool, who cannot start one. `None` while it is worth waiting.
pub(super) fn absent_dispatcher(layout: &Layout, since: Instant, was_sent: bool) -> Option<ClientError> {
    let holder = claim::find(layout).map(|rival| rival.claimant);
    let patience = match holder {
        Some(holder) if machine::is_other(&holder.host, &holder.boot) => {
            return Some(ClientError::elsewhere(layout, holder.host));
        }
        _ if was_sent => PATIENCE,
        None if !layout.socket().exists() && !layout.service_mark().exists() => Duration::ZERO,
        _ => RESTART_TIME,
    };
    (since.elapsed() >= patience).then(|| ClientError::NotServed(layout.folder.clone()))
}

/// For a command on another host. `None` while it is worth waiting.
pub(super) fn absent_agent(layout: &Layout, since: Instant, was_sent: bool) -> Option<ClientError> {
    let patience = if was_sent || layout.site.is_none() { PATIENCE } else { AGENT_PATIENCE };
    (since.elapsed() >= patience).then(|| ClientError::cut_off(layout))
}
