//! The spool's lock. Its file says who holds it, for whoever has to wait.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};

use serde::{Deserialize, Serialize};

use crate::sys::layout::Layout;
use crate::sys::{FileError, OnFile, lock, machine};

pub struct SpoolLock(File);

#[derive(Debug, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    pub host: String,
    boot: String,
}

impl Holder {
    pub fn is_on_another_machine(&self) -> bool {
        self.boot != machine::boot_id() && self.host != machine::host_name()
    }
}

impl SpoolLock {
    /// Never waits.
    pub fn try_take(layout: &Layout) -> Result<Option<SpoolLock>, FileError> {
        let path = layout.lock();
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path)
            .on_file("open the spool's lock", &path)?;
        Ok(lock::try_lock(&file).on_file("lock", &path)?.then(|| SpoolLock::from(OwnedFd::from(file))))
    }

    pub fn holder(layout: &Layout) -> Option<Holder> {
        serde_json::from_slice(&fs::read(layout.lock()).ok()?).ok()
    }

    /// Whether the file is still the spool's, which it is not once the spool has been removed.
    pub fn is_in_place(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() > 0)
    }
}

/// Signs a lock that has just been taken or handed over.
impl From<OwnedFd> for SpoolLock {
    fn from(descriptor: OwnedFd) -> SpoolLock {
        let file = File::from(descriptor);
        let holder = Holder { pid: std::process::id(), host: machine::host_name(), boot: machine::boot_id() };
        // Padded, so that it covers the last holder's line without a truncation.
        let _ = serde_json::to_string(&holder).map(|line| file.write_all_at(format!("{line:<160}\n").as_bytes(), 0));
        SpoolLock(file)
    }
}

impl From<SpoolLock> for OwnedFd {
    fn from(lock: SpoolLock) -> OwnedFd {
        lock.0.into()
    }
}
