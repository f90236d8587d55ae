//! What has become of a run, by its file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::{fs, io};

use super::run_file::{RunFile, RunFileState};
use super::{role, shepherd};
use crate::model::collections::InsertAll;
use crate::model::ids::RunId;
use crate::model::launch::Order;
use crate::model::run::{Cause, Fault};
use crate::model::run::{Exit, Usage};
use crate::model::time::Timestamp;
use crate::sys::cgroup::Cgroup;
use crate::sys::layout::Layout;
use crate::sys::signals::Signal;
use crate::sys::tree::{self, Identity, Process};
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

/// `None` if the file is missing, which by itself says nothing. That of a run which has not begun is left there.
pub(super) fn examine(layout: &Layout, run: RunId, is_of_this_boot: bool) -> Result<Option<Finding>, FileError> {
    let path = layout.run_file(run);
    // The lock comes first: a shepherd could write its exit and go between a read and a lock.
    let read = |file: RunFile| file.try_lock()?.then(|| Ok((file.state()?, file))).transpose();
    let (state, file) = match RunFile::open(&path).and_then(read) {
        Ok(None) => return Ok(Some(Finding::Running)),
        Ok(Some(found)) => found,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error).on_file("read", &path),
    };
    Ok(Some(match (&state.exit, state.shepherd) {
        (Some(exit), _) => Finding::Ended(exit.clone()),
        // It may have been emptied, and says no more than a missing one.
        (None, None) if file.launch().is_err() => {
            return fs::remove_file(&path).on_file("remove", &path).map(|()| None);
        }
        (None, None) if is_of_this_boot => Finding::NotBegun,
        // A copy has taken the file's place, or the file server has forgotten the lock.
        (None, Some(shepherd)) if is_of_this_boot && shepherd.is_alive() => Finding::Running,
        (None, _) => give_up(layout, run, is_of_this_boot, &state, Some(file)),
    }))
}

/// The spool's shepherds that have claimed none of the files there. One of them may have a run whose file was removed.
pub(super) fn shepherds_without_files(layout: &Layout) -> Vec<Identity> {
    let files = fs::read_dir(layout.runs()).into_iter().flatten().flatten();
    let states = files.filter_map(|entry| RunFile::open(&entry.path()).and_then(|file| file.state()).ok());
    let busy: Vec<Identity> = states.filter(|state| state.exit.is_none()).filter_map(|state| state.shepherd).collect();
    let folder = fs::canonicalize(&layout.folder).ok();
    let is_ours = |process: &Process| match &process.arguments()[..] {
        [_, role, spool] if role == role::SHEPHERD => {
            process.is_ours() && fs::canonicalize(sys::path(spool)).ok() == folder
        }
        _ => false,
    };
    let shepherds = tree::everything().into_iter().filter(is_ours).map(|process| process.identity);
    shepherds.filter(|shepherd| !busy.contains(shepherd)).collect()
}

/// Clears away all that is left of a lost run.
pub(super) fn give_up(
    layout: &Layout,
    run: RunId,
    is_of_this_boot: bool,
    state: &RunFileState,
    file: Option<RunFile>,
) -> Finding {
    if is_of_this_boot {
        kill_survivors(layout, run, state);
    }
    if let (Some(scratch), Some(Ok(launch))) = (&state.scratch, file.map(|file| file.launch())) {
        let _ = user::act_as(launch.owner.map(user::with_groups).as_ref(), || sys::remove_tree(sys::path(scratch)));
    }
    let usage = layout.usage_file(run);
    let last_seen =
        usage_file::read(&usage).zip(fs::metadata(&usage).and_then(|file| file.modified()).ok().map(sys::timestamp));
    sys::remove_tree(&layout.job_folder(run));
    Finding::Lost(last_seen)
}

/// Survivors are known by the run's cgroup, by the job's session, or by the run's mark in their environment; never by a bare pid.
fn kill_survivors(layout: &Layout, run: RunId, state: &RunFileState) {
    /// One that forks as fast as we kill, or that the kernel will not let die, must not hold up the spool.
    const ROUNDS: usize = 20;
    state.cgroup.iter().flat_map(|path| Cgroup::open(path)).for_each(|cgroup| cgroup.remove());
    // A restarted container has ended them all, and hands out the same ids again.
    if Identity::of(1).zip(state.shepherd).is_some_and(|(first, shepherd)| first.start > shepherd.start) {
        return;
    }
    let mark = match state.shepherd {
        Some(shepherd) => format!("{}={}", shepherd::MARK, shepherd::mark(shepherd, run)).into_bytes(),
        None => [b"SGE_JOB_SPOOL_DIR=", &sys::bytes(layout.job_folder(run))[..]].concat(),
    };
    for _ in 0..ROUNDS {
        let all = tree::everything();
        let is_reused = |leader: &Identity| {
            all.iter().any(|process| process.identity.pid == leader.pid && process.identity != *leader)
        };
        let session = state.session.filter(|leader| !is_reused(leader));
        let survives = |process: &&Process| {
            let is_in_session =
                session.is_some_and(|leader| process.session == leader.pid && process.identity.start >= leader.start);
            !process.is_zombie
                && process.identity.pid != std::process::id()
                && (is_in_session || process.has_variable(&mark))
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
