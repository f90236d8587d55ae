//! The shepherd process. It sees one run after another through, and never opens the database.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::run_file::{Entry, RunFile};
use super::shepherd::{ORDER, Shepherd, WAKE};
use super::{attempt, message};
use crate::model::run::Exit;
use crate::sys::layout::Layout;
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::{process, socket};

/// Standard input is a socket to whoever started us.
pub fn main(layout: Layout) -> io::Result<()> {
    process::shed_inheritance();
    let inbox = Inbox::open(&[Signal::SIGCHLD, ORDER, WAKE])?;
    // Slurm signals every process of a worker that it ends, and the run's true exit must still be recorded.
    let _ignored = if layout.worker_mark().exists() { Some(Inbox::open(&[Signal::SIGTERM])?) } else { None };
    let mut supervisor = UnixStream::from(process::take_passed_descriptors()?.0);
    process::adopt_orphans()?;
    let mut shepherd = Shepherd::new(layout, inbox, &supervisor)?;
    while let Ok(Some((byte, mut descriptors))) = socket::receive_descriptors(&supervisor) {
        let (message::RUN, Some(descriptor)) = (byte, descriptors.pop()) else { return Ok(()) };
        let file = RunFile::from(descriptor);
        shepherd.anchor_to_spool();
        let exit = see_through(&shepherd, &file)?;
        file.unlock()?;
        let is_short = exit.began.is_none() && exit.fault.is_some_and(|fault| fault.is_shortage);
        let has_supervisor = || wait_for_input(&[supervisor.as_fd()], Some(Duration::ZERO)) == [false];
        if is_short && has_supervisor() {
            // Its leaving says that it is done, and makes room for others.
            return Ok(());
        }
        if supervisor.write_all(&[message::DONE]).is_err() {
            // Nobody accounts for the run just now, so its exit must last by itself.
            let _ = file.sync();
            break;
        }
    }
    // A socket with nobody behind it is what a dispatcher leaves when it dies.
    if shepherd.layout.socket().exists() { shepherd.wake_the_spool() } else { Ok(()) }
}

fn see_through(shepherd: &Shepherd, file: &RunFile) -> io::Result<Exit> {
    let launch = file.launch()?;
    let run = launch.run;
    shepherd.once_there_is_room(|| file.append(&Entry::Claimed(shepherd.identity)))?;
    let exit = attempt::make(shepherd, file, launch);
    shepherd.once_there_is_room(|| file.append(&Entry::Exit(exit.clone())))?;
    shepherd.keep_in_place(file, run);
    Ok(exit)
}
