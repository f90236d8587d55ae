//! The process that sees a `qspool attach` through, beside the run's shepherd, which must not wait for anybody.
//!
//! Its guest gets the run's environment, limits and cgroup. It names itself in the run's file, so that the shepherd
//! measures and signals the guest's processes with the run's own. None of them outlasts the guest, the run or the session.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use super::run_file::{Entry, RunFile};
use super::session::{self, Session};
use super::{program, role};
use crate::model::ids::RunId;
use crate::model::launch::Launch;
use crate::model::run::{Status, Usage};
use crate::model::session::Visit;
use crate::protocol;
use crate::sys::cgroup::Cgroup;
use crate::sys::layout::Layout;
use crate::sys::process::{self, Reaped};
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::tree::{self, Identity};
use crate::sys::{self, user};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// As a shell has them.
const NOT_FOUND: u8 = 127;
const NOT_STARTED: u8 = 126;

pub(super) fn begin(layout: &Layout, run: RunId, visit: &Visit) -> io::Result<()> {
    let mut command = process::own_program(role::VISIT, &layout.folder);
    command.stdin(process::input_holding(&protocol::encode(&(run, visit)))?);
    process::spawn_detached(command)
}

/// Standard input holds the run and the visit.
pub fn main(layout: &Layout) -> io::Result<()> {
    process::shed_inheritance();
    let (run, visit): (RunId, Visit) = protocol::receive(io::stdin())?;
    let file = RunFile::open(&layout.run_file(run))?;
    let mut launch = file.launch()?;
    launch.owner = launch.owner.take().map(user::with_groups);
    let session = user::act_as(launch.owner.as_ref(), || session::open(layout, &visit.session))??;
    let children = Inbox::open(&[Signal::SIGCHLD])?;
    process::adopt_orphans()?;
    // The streams are of the owner's choosing, so root does not write to them.
    let owner = launch.owner.clone();
    let say = |words: &str| _ = user::act_as(owner.as_ref(), || writeln!(&session.files[2], "qspool attach: {words}"));
    let status = match start(&file, layout, launch, &visit, &session) {
        Ok(Some((guest, leader))) => {
            let status = attend(guest, leader, &session, &children);
            if status == Status::KILLED && !is_still_alive(leader) {
                say("the job has ended");
            }
            status.code()
        }
        Ok(None) => {
            say("the job has ended");
            1
        }
        Err(error) => {
            say(&format!("cannot start {}: {}", visit.program, sys::describe(&error)));
            if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_STARTED }
        }
    };
    let Session { files, lifeline, .. } = session;
    drop(files);
    protocol::send(&lifeline, &status)
}

/// The guest and the job are killed together, and either may be seen to go first.
fn is_still_alive(leader: Identity) -> bool {
    std::thread::sleep(LOOK_INTERVAL);
    leader.is_alive()
}

/// Returns the guest and the job's first process, or `None` if the job or the session has ended.
fn start(
    file: &RunFile,
    layout: &Layout,
    mut launch: Launch,
    visit: &Visit,
    session: &Session,
) -> io::Result<Option<(u32, Identity)>> {
    // The run's prolog may take a while.
    let (state, leader, shepherd) = loop {
        let state = file.state()?;
        if state.exit.is_some() || state.shepherd.is_some_and(|shepherd| !shepherd.is_alive()) {
            return Ok(None);
        } else if let Some((leader, shepherd)) = state.session.zip(state.shepherd) {
            break (state, leader, shepherd);
        } else if wait_for_input(&[session.lifeline.as_fd()], Some(LOOK_INTERVAL)) == [true] {
            return Ok(None);
        }
    };
    let (owner, scratch) = (launch.owner.clone(), state.scratch.unwrap_or_default());
    user::act_as(owner.as_ref(), || program::complete_environment(&mut launch, scratch, shepherd, layout))?;
    let mut command = program::in_job(&visit.program, &launch);
    command.args(&visit.arguments);
    if let Some(terminal_type) = &visit.terminal_type {
        command.env("TERM", terminal_type);
    }
    file.append(&Entry::Visitor(Identity::of(std::process::id()).ok_or(io::ErrorKind::NotFound)?))?;
    shepherd.signal(super::shepherd::ORDER);
    let cgroup = state.cgroup.and_then(|path| Cgroup::open(&path).ok());
    if !leader.is_alive() {
        return Ok(None);
    }
    let bounds = program::bounds(&launch, session.is_terminal.then_some(0));
    Ok(Some((command.spawn(session.files.each_ref().map(AsFd::as_fd), bounds, cgroup.as_ref())?, leader)))
}

/// Returns the guest's status once none of its processes is left.
fn attend(guest: u32, leader: Identity, session: &Session, children: &Inbox) -> Status {
    let (mut status, mut is_hung_up) = (None, false);
    loop {
        match process::reap(&mut Usage::default()) {
            Reaped::Child(pid, ended) => status = status.or((pid == guest).then_some(ended)),
            Reaped::NoChildren => return status.unwrap_or(Status::KILLED),
            Reaped::NoneEnded => {
                if status.is_some() || is_hung_up || !leader.is_alive() {
                    tree::signal_descendants(Signal::SIGKILL);
                }
                let watched = [children.as_fd(), session.lifeline.as_fd()];
                if wait_for_input(&watched[..if is_hung_up { 1 } else { 2 }], Some(LOOK_INTERVAL)).get(1) == Some(&true)
                {
                    tree::signal_descendants(Signal::SIGHUP);
                    std::thread::sleep(LOOK_INTERVAL);
                    is_hung_up = true;
                }
                while children.take().is_some() {}
            }
        }
    }
}
