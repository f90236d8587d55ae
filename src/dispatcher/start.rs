//! How a dispatcher comes to hold the lock and the socket: from a command, in the foreground, or from its older self.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;

use super::keeper::Kept;
use super::lock::{Attempt, SpoolLock};
use super::serve::{self, Departure, Tenure};
use crate::exec::role;
use crate::state::Adoption;
use crate::sys::layout::Layout;
use crate::sys::{process, socket};

fn listen(layout: &Layout) -> io::Result<UnixListener> {
    socket::listen(&layout.socket(), if layout.is_shared() { 0o666 } else { 0o600 })
}

/// Starts a dispatcher, and hands it the lock and a socket that commands can already connect to.
pub fn start(layout: &Layout, lock: SpoolLock) -> io::Result<()> {
    lock.pass_on(|descriptor| {
        let mut command = process::own_program(role::DISPATCHER, &layout.folder);
        command.stdin(descriptor).stdout(OwnedFd::from(listen(layout)?));
        process::spawn_detached(command)
    })
}

/// In a process that was handed the lock and the socket as its standard input and output.
pub fn take_over(layout: &Layout, tenure: Tenure) -> Kept {
    process::shed_inheritance();
    let (lock, listener) = process::take_passed_descriptors()?;
    // A spool that has been removed meanwhile must not come back.
    if !layout.lock().exists() {
        return Ok(());
    }
    match SpoolLock::inherit(layout, lock)? {
        Attempt::Taken(lock) => hold(layout, lock, listener.into(), tenure),
        Attempt::Busy | Attempt::Elsewhere(_) => Ok(()),
    }
}

/// This process becomes the dispatcher, until it is told to stop.
pub fn serve_here(layout: &Layout, lock: SpoolLock) -> Kept {
    process::raise_limits();
    hold(layout, lock, listen(layout)?, Tenure::Service)
}

fn hold(layout: &Layout, mut lock: SpoolLock, mut listener: UnixListener, tenure: Tenure) -> Kept {
    loop {
        match serve::serve(layout, &lock, listener, tenure)? {
            Departure::Leave => return Ok(()),
            Departure::Reopen if lock.is_in_place(layout) => {}
            Departure::Reopen => {
                drop(lock);
                let Attempt::Taken(new) = SpoolLock::try_take(layout, Adoption::IfIdle)? else { return Ok(()) };
                lock = new;
            }
            Departure::Become(program, listener) => {
                let role = if tenure == Tenure::Service { role::SERVICE } else { role::DISPATCHER };
                let mut command = process::in_role(&program, role, &layout.folder);
                command.stdout(listener).stderr(std::process::Stdio::inherit());
                return Ok(lock.pass_on(|descriptor| Err(command.stdin(descriptor).exec()))?);
            }
        }
        listener = listen(layout)?;
    }
}
