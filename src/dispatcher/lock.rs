//! The right to open the spool's database: a file lock against this machine's processes, then the claim against other
//! machines. The lock's file says which process holds it, for whoever has to wait.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::state::Adoption;
use crate::sys::claim::{self, Claim, Claimant, Liveness};
use crate::sys::layout::Layout;
use crate::sys::{self, FileError, OnFile, file_system, lock, machine};

/// On a network file system a dispatcher touches the lock's file each second. After so long without, it counts as dead.
const SILENCE: Duration = Duration::from_secs(3);
const LISTENING_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error(
        "the spool's file system ({kind}) has no working flock: {}. Mount it with locks, even local ones \
         (Lustre: flock or localflock; NFS: nolock), or set QSPOOL_ROOT to a folder elsewhere",
        sys::describe(cause)
    )]
    Unsupported { kind: String, cause: io::Error },
    #[error(transparent)]
    File(#[from] FileError),
}

pub struct SpoolLock {
    file: File,
    claim: Claim,
    is_local: bool,
    /// Another process goes on with the claim.
    is_passed_on: bool,
}

pub enum Attempt {
    Taken(SpoolLock),
    /// Another process has the lock, or the claim is just changing hands.
    Busy,
    /// The machine of this name has the claim.
    Elsewhere(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LockHolder {
    pub pid: u32,
    pub host: String,
    boot: String,
}

impl LockHolder {
    pub fn is_on_another_machine(&self) -> bool {
        machine::is_other(&self.host, &self.boot)
    }
}

impl SpoolLock {
    /// It waits only to see whether a holder on a network file system is dead.
    pub fn try_take(layout: &Layout, adoption: Adoption) -> Result<Attempt, LockError> {
        let path = layout.lock();
        let file = lock::open(&path).on_file("open the spool's lock", &path)?;
        match lock::try_lock(&file) {
            Ok(true) => Ok(SpoolLock::claim(layout, file, adoption)?),
            Ok(false) => Ok(Attempt::Busy),
            Err(cause) if lock::is_unsupported(&cause) => {
                let kind = file_system::mount_of(&layout.folder).map_or("unknown".to_owned(), |mount| mount.kind);
                Err(LockError::Unsupported { kind, cause })
            }
            Err(cause) => Err(FileError { action: "lock", path, cause }.into()),
        }
    }

    /// For a lock that another process has handed over.
    pub fn inherit(layout: &Layout, descriptor: OwnedFd) -> Result<Attempt, FileError> {
        SpoolLock::claim(layout, descriptor.into(), Adoption::IfIdle)
    }

    fn claim(layout: &Layout, file: File, adoption: Adoption) -> Result<Attempt, FileError> {
        let own = Claimant::own(&file).on_file("read", &layout.lock())?;
        let claim = Claim::new(layout, &own);
        let taken = take(&claim, layout, &own, adoption).on_file("claim the spool in", &layout.claim_folder())?;
        if let Err(obstacle) = taken {
            claim.release();
            return Ok(obstacle);
        }
        let holder = LockHolder { pid: std::process::id(), host: own.host, boot: own.boot };
        // Padded, so that it covers the last holder's line without a truncation.
        let _ = serde_json::to_string(&holder).map(|line| file.write_all_at(format!("{line:<160}\n").as_bytes(), 0));
        if !own.is_local {
            // Other machines get to see the line only once it is flushed.
            let _ = file.sync_data();
        }
        Ok(Attempt::Taken(SpoolLock { file, claim, is_local: own.is_local, is_passed_on: false }))
    }

    pub fn holder(layout: &Layout) -> Option<LockHolder> {
        serde_json::from_slice(&fs::read(layout.lock()).ok()?).ok()
    }

    pub fn own_claim(&self) -> &Claim {
        &self.claim
    }

    /// Whether the file is still the spool's.
    pub fn is_in_place(&self, layout: &Layout) -> bool {
        sys::is_at(&self.file, &layout.lock())
    }

    /// Whether other machines may be looking for signs of life.
    pub fn is_watched(&self) -> bool {
        !self.is_local
    }

    pub fn show_life(&self) {
        // Some FUSE file systems ignore a change of only one of the times.
        let now = SystemTime::now();
        let _ = self.file.set_times(FileTimes::new().set_accessed(now).set_modified(now));
    }

    /// Gives `start` a copy of the descriptor. If that succeeds, the claim stays for whoever has the copy.
    pub fn pass_on(mut self, start: impl FnOnce(OwnedFd) -> io::Result<()>) -> io::Result<()> {
        start(self.file.try_clone()?.into())?;
        self.is_passed_on = true;
        Ok(())
    }
}

impl Drop for SpoolLock {
    fn drop(&mut self) {
        if !self.is_passed_on {
            self.claim.release();
        }
    }
}

/// Takes the claim, or says what stands in the way.
fn take(claim: &Claim, layout: &Layout, own: &Claimant, adoption: Adoption) -> io::Result<Result<(), Attempt>> {
    if claim.take_if_free()? {
        return Ok(check_for_unclaimed_holder(layout, own, adoption));
    }
    let Some(rival) = claim::find(layout) else {
        let is_taken = claim.create()?;
        return Ok(if is_taken { check_for_unclaimed_holder(layout, own, adoption) } else { Err(Attempt::Busy) });
    };
    let is_dead = match own.liveness_of(&rival.claimant) {
        Liveness::Dead => true,
        Liveness::Unknown if adoption != Adoption::Always => false,
        Liveness::LikelyDead | Liveness::Unknown => !shows_life(layout),
    };
    if !is_dead {
        return Ok(Err(Attempt::Elsewhere(rival.claimant.host)));
    }
    Ok(if claim.take_from(&rival)? { Ok(()) } else { Err(Attempt::Busy) })
}

/// A holder without a claim, as of a release before claims, shows by the database's log and the lock's line.
fn check_for_unclaimed_holder(layout: &Layout, own: &Claimant, adoption: Adoption) -> Result<(), Attempt> {
    if own.is_local || adoption == Adoption::Always {
        return Ok(());
    }
    // Opening the folder has NFS forget which files it has found missing there, the database among them.
    let _ = File::open(&layout.folder);
    match SpoolLock::holder(layout).filter(LockHolder::is_on_another_machine) {
        Some(holder) if layout.database_log().exists() => Err(Attempt::Elsewhere(holder.host)),
        _ => Ok(()),
    }
}

fn shows_life(layout: &Layout) -> bool {
    let touched = || File::open(layout.lock()).and_then(|file| file.metadata()?.modified()).ok();
    let (began, first) = (Instant::now(), touched());
    while began.elapsed() < SILENCE {
        std::thread::sleep(LISTENING_PAUSE);
        if touched() != first {
            return true;
        }
    }
    false
}
