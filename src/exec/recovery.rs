//! What has become of a run, by its file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::{fs, io};

use super::run_file::{RunFile, Story};
use super::shepherd;
use crate::model::collections::InsertAll;
use crate::model::ids::RunId;
use crate::model::launch::Order;
use crate::model::run::{Cause, Fault};
use crate::model::run::{Exit, Usage};
use crate::model::time::Timestamp;
use crate::sys::cgroup::Cgroup;
use crate::sys::layout::Layout;
use crate::sys::signals::Signal;
use crate::sys::tree::{self, Process};
use crate::sys::usage_file;
use crate::sys::{self, FileError, OnFile, user};

#[derive(Debug)]
pub enum Finding {
    Running,
    Ended(Exit),
    NotBegun,
    /// Nothing is left of it by the time this is reported. It has the last sample of its usage, and that one's time.
    Lost(Option<(Usage, Timestamp)>),
}

/// For `Finding::Lost`.
pub fn lost(last_seen: Option<(Usage, Timestamp)>, started: Timestamp, is_of_this_boot: bool) -> Exit {
    let fault = Fault::new(Cause::Lost, "its shepherd died, or its machine restarted");
    let (usage, seen) = last_seen.unwrap_or((Usage::default(), started));
    // Nobody is charged for the time that the machine was down.
    let ended = if is_of_this_boot { sys::now() } else { seen.max(started) };
    Exit { usage, ..Exit::killed(started, ended, Some(fault)) }
}

pub fn examine(layout: &Layout, run: RunId, is_of_this_boot: bool) -> Result<Finding, FileError> {
    let path = layout.run_file(run);
    // The lock comes first: a shepherd could write its exit and go between a read and a lock.
    let read = |file: RunFile| file.try_lock()?.then(|| Ok((file.story()?, Some(file)))).transpose();
    let (story, file) = match RunFile::open(&path).and_then(read) {
        Ok(None) => return Ok(Finding::Running),
        Ok(Some(found)) => found,
        Err(error) if error.kind() == io::ErrorKind::NotFound => (Story::default(), None),
        Err(error) => return Err(error).on_file("read", &path),
    };
    if let Some(exit) = story.exit {
        return Ok(Finding::Ended(exit));
    } else if story.shepherd.is_none() && is_of_this_boot {
        let _ = fs::remove_file(&path);
        return Ok(Finding::NotBegun);
    }
    if is_of_this_boot {
        kill_survivors(run, &story);
    }
    if let (Some(scratch), Some(Ok(launch))) = (&story.scratch, file.map(|file| file.launch())) {
        let _ = user::act_as(launch.owner.map(user::with_groups).as_ref(), || sys::remove_tree(sys::path(scratch)));
    }
    let usage = layout.usage_file(run);
    let last_seen =
        usage_file::read(&usage).zip(fs::metadata(&usage).and_then(|file| file.modified()).ok().map(sys::timestamp));
    sys::remove_tree(&layout.job_folder(run));
    Ok(Finding::Lost(last_seen))
}

/// Survivors are known by the run's cgroup, by the job's session, or by the run's mark in their environment; never by a bare pid.
fn kill_survivors(run: RunId, story: &Story) {
    /// One that forks as fast as we kill, or that the kernel will not let die, must not hold up the spool.
    const ROUNDS: usize = 20;
    let Some(shepherd) = story.shepherd else { return };
    story.cgroup.iter().flat_map(|path| Cgroup::open(path)).for_each(|cgroup| cgroup.remove());
    // A restarted container has ended them all, and hands out the same ids again.
    if tree::Identity::of(1).is_some_and(|first| first.start > shepherd.start) {
        return;
    }
    let mark = format!("{}={}", shepherd::MARK, shepherd::mark(shepherd, run));
    for _ in 0..ROUNDS {
        let all = tree::everything();
        let is_reused = |leader: &tree::Identity| {
            all.iter().any(|process| process.identity.pid == leader.pid && process.identity != *leader)
        };
        let session = story.session.filter(|leader| !is_reused(leader));
        let survives = |process: &&Process| {
            let is_in_session =
                session.is_some_and(|leader| process.session == leader.pid && process.identity.start >= leader.start);
            !process.is_zombie
                && process.identity.pid != std::process::id()
                && (is_in_session || process.has_variable(mark.as_bytes()))
        };
        if all.iter().filter(survives).map(|process| process.identity.signal(Signal::SIGKILL)).count() == 0 {
            return;
        }
    }
}

/// Removes the files of runs that the database no longer knows.
pub fn sweep(layout: &Layout, known: impl Iterator<Item = RunId>) {
    let known: BTreeSet<OsString> = known.map(|run| run.to_string().into()).insert_all();
    for stray in
        fs::read_dir(layout.runs()).into_iter().flatten().flatten().filter(|entry| !known.contains(&entry.file_name()))
    {
        // A run that was deleted by force may not have heard of it yet.
        let _ = super::supervisor::give_order(&stray.path(), Order::KillNow);
        let _ = fs::remove_file(stray.path());
    }
}
