//! The process beside a session's job. It is the job's owner, and no part of the job, so that output outlasts that.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::channels::{ERRORS, FIRST_X_CLIENT, INPUT, OUTPUT};
use crate::link::wire::Wire;
use crate::model::session::SessionRequest;
use crate::protocol::{self, Message};
use crate::sys::terminal::{self, Pty};
use crate::sys::x11::StandIn;
use crate::sys::{machine, process, socket, threads, user};

/// Standard input leads to the session's command, and standard output to the shepherd or the visitor.
pub fn main() -> io::Result<()> {
    user::keep_only_effective_id()?;
    process::shed_inheritance();
    let (command, shepherd) = process::take_passed_descriptors()?;
    let (command, shepherd) = (UnixStream::from(command), UnixStream::from(shepherd));
    let request: SessionRequest = protocol::receive(&command)?;
    let wire = Wire::new(command.try_clone()?, FIRST_X_CLIENT)?;
    let (mut master, mut outputs) = (None, Vec::new());
    if let Some(state) = &request.terminal {
        let pty = Pty::open()?.like(state)?;
        socket::send_descriptors(&shepherd, 1, &[pty.slave.as_fd(); 3])?;
        wire.receive_into(INPUT, pty.master.try_clone()?)?;
        outputs.push(wire.send_from(OUTPUT, pty.master.try_clone()?)?);
        master = Some(pty.master);
    } else {
        let ((input, to_input), (from_output, output), (from_errors, errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        socket::send_descriptors(&shepherd, 0, &[input.as_fd(), output.as_fd(), errors.as_fd()])?;
        wire.receive_into(INPUT, to_input)?;
        outputs.extend([wire.send_from(OUTPUT, from_output)?, wire.send_from(ERRORS, from_errors)?]);
    }
    let is_display_elsewhere = request.display_on.is_some_and(|theirs| theirs != machine::identity());
    // A job runs without its display too.
    let stand_in = if is_display_elsewhere { forward_display(&wire).ok() } else { None };
    protocol::send(&shepherd, &stand_in.as_ref().map(|stand_in| format!(":{}", stand_in.number)))?;
    let ending = wire.clone();
    let status_from = if request.wants_status { Some(shepherd.try_clone()?) } else { None };
    threads::spawn(move || {
        for output in outputs {
            let _ = output.join();
        }
        if let Some(Ok(status)) = status_from.as_ref().map(protocol::receive) {
            ending.send(Message::Exited(status));
        }
        ending.send(Message::SessionOver);
    })?;
    wire.listen(&command, |message| match (message, &master) {
        (Message::Resize(size), Some(master)) => terminal::resize(master, size),
        (Message::SessionOver, _) => _ = hang_up_after_job(&shepherd, &command),
        _ => {}
    });
    Ok(())
}

/// The command has all output. A job in Slurm ends only once this connection has, and the command waits for that end.
fn hang_up_after_job(shepherd: &UnixStream, command: &UnixStream) -> io::Result<()> {
    let (shepherd, command) = (shepherd.try_clone()?, command.try_clone()?);
    let wait = move || {
        socket::pump(shepherd, io::sink());
        command.shutdown(std::net::Shutdown::Both)
    };
    threads::spawn(wait).map(drop)
}

fn forward_display(wire: &Arc<Wire>) -> io::Result<StandIn> {
    let (stand_in, listeners) = StandIn::open()?;
    for listener in listeners {
        let wire = wire.clone();
        threads::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                if socket::peer(&client).is_ok_and(|peer| peer.uid == user::uid()) {
                    let _ = wire.open(client, None);
                }
            }
        })?;
    }
    Ok(stand_in)
}
