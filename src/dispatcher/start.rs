//! How a dispatcher comes to hold the lock and the socket: from a command, in the foreground, or from its older self.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;

use super::keeper::Kept;
use super::lock::SpoolLock;
use super::serve::{self, Ending, Tenure};
use crate::exec::role;
use crate::sys::layout::Layout;
use crate::sys::{process, socket};

fn listen(layout: &Layout) -> io::Result<UnixListener> {
    socket::listen(&layout.socket(), if layout.is_shared() { 0o666 } else { 0o600 })
}

/// Starts a dispatcher, and hands it the lock and a socket that commands can already connect to.
pub fn start(layout: &Layout, lock: SpoolLock) -> io::Result<()> {
    let mut command = process::own_program(role::DISPATCHER, &layout.folder);
    command.stdin(OwnedFd::from(lock)).stdout(OwnedFd::from(listen(layout)?));
    process::spawn_detached(command)
}

/// In a process that was handed the lock and the socket as its standard input and output.
pub fn take_over(layout: &Layout, tenure: Tenure) -> Kept {
    process::shed_inheritance();
    let (lock, listener) = process::take_passed_descriptors()?;
    hold(layout, lock.into(), listener.into(), tenure)
}

/// This process becomes the dispatcher, until it is told to stop.
pub fn serve_here(layout: &Layout, lock: SpoolLock) -> Kept {
    process::raise_limits();
    hold(layout, lock, listen(layout)?, Tenure::Service)
}

fn hold(layout: &Layout, lock: SpoolLock, listener: UnixListener, tenure: Tenure) -> Kept {
    match serve::serve(layout, &lock, listener, tenure)? {
        Ending::Leave => Ok(()),
        Ending::Become(program, listener) => {
            let role = if tenure == Tenure::Service { role::SERVICE } else { role::DISPATCHER };
            let mut command = process::in_role(&program, role, &layout.folder);
            Err(command
                .stdin(OwnedFd::from(lock))
                .stdout(listener)
                .stderr(std::process::Stdio::inherit())
                .exec()
                .into())
        }
    }
}
