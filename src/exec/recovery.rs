//! What has become of a run, by its file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use super::clearing::{LastSeen, Remains};
use super::run_file::{Entry, RunFile};
use super::{role, shepherd};
use crate::model::collections::InsertAll;
use crate::model::ids::RunId;
use crate::model::launch::Order;
use crate::model::run::{Cause, Exit, Fault, Usage};
use crate::model::time::Timestamp;
use crate::sys::layout::Layout;
use crate::sys::tree::{self, Identity, Process};
use crate::sys::{self, FileError, OnFile};

#[derive(Debug)]
pub enum Finding {
    Running,
    Ended(Exit),
    NotBegun,
    /// It is lost, and what is left of it is being cleared away.
    BeingCleared,
    /// Nothing is left of it.
    Lost(LastSeen),
}

/// What a run's file says.
pub(super) enum Evidence {
    /// It is missing, which by itself says nothing.
    None,
    Shows(Finding),
    Lost(Box<Remains>),
}

/// For `Finding::Lost`.
pub fn lost(last_seen: LastSeen, started: Timestamp, is_of_this_boot: bool) -> Exit {
    let fault = Fault::new(Cause::Lost, "its shepherd died, or its machine restarted");
    let (usage, seen) = last_seen.unwrap_or((Usage::default(), started));
    // Nobody is charged for the time that the machine was down.
    let ended = if is_of_this_boot { sys::now() } else { seen.max(started) };
    Exit { usage, ..Exit::killed(started, ended, Some(fault)) }
}

/// The file of a run which has not begun is left there.
pub(super) fn examine(layout: &Layout, run: RunId, is_of_this_boot: bool) -> Result<Evidence, FileError> {
    let path = layout.run_file(run);
    // The lock comes first: a shepherd could write its exit and go between a read and a lock.
    let read = |file: RunFile| Ok(if file.try_lock()? { Some((file.state()?, file)) } else { None });
    let (state, file) = match RunFile::open(&path).and_then(read) {
        Ok(None) => return Ok(Evidence::Shows(Finding::Running)),
        Ok(Some(found)) => found,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Evidence::None),
        Err(error) => return Err(error).on_file("read", &path),
    };
    Ok(Evidence::Shows(match (&state.exit, state.shepherd) {
        (Some(exit), _) => Finding::Ended(exit.clone()),
        // It may have been emptied, and says no more than a missing one.
        (None, None) if file.launch().is_err() => {
            return fs::remove_file(&path).on_file("remove", &path).map(|()| Evidence::None);
        }
        (None, None) if is_of_this_boot => Finding::NotBegun,
        // A copy has taken the file's place, or the file server has forgotten the lock.
        (None, Some(shepherd)) if is_of_this_boot && shepherd.is_alive() => Finding::Running,
        (None, _) => {
            let scratch = state.scratch.clone().zip(file.launch().ok().map(|launch| launch.owner));
            return Ok(Evidence::Lost(Box::new(Remains { run, is_of_this_boot, state, scratch })));
        }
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

/// Removes the files of runs that the database no longer knows.
pub fn sweep(layout: &Layout, known: impl Iterator<Item = RunId>) {
    let known: BTreeSet<OsString> = known.map(|run| run.to_string().into()).insert_all();
    for stray in
        fs::read_dir(layout.runs()).into_iter().flatten().flatten().filter(|entry| !known.contains(&entry.file_name()))
    {
        // A run that was deleted by force may not have heard of it yet.
        let _ = give_order(&stray.path(), Order::KillNow);
        let _ = fs::remove_file(stray.path());
    }
}

/// The order is written before the claim is looked for, and a shepherd claims before it looks for
/// orders, so one of the two always sees the other.
pub(super) fn give_order(path: &Path, order: Order) -> io::Result<()> {
    let file = RunFile::open(path)?;
    if file.state()?.order != order {
        file.append(&Entry::Order(order))?;
        if let Some(claimant) = file.state()?.shepherd {
            claimant.signal(shepherd::ORDER);
        }
    }
    Ok(())
}
