//! The database as it is at one commit, for a thread to read while the holder goes on writing.
//!
//! While there is a snapshot, commits stay in the write-ahead log, so the database's own file does not change.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use rusqlite::{Connection, OpenFlags};

use super::{Store, StoreError, Stored};
use crate::sys;

/// SQLite's default for `wal_autocheckpoint`.
const PAGES_UNTIL_CHECKPOINT: u32 = 1000;

pub struct Snapshot {
    path: PathBuf,
    inode: u64,
    /// The file had to be written after all.
    is_spoilt: Arc<AtomicBool>,
}

/// The store's side of a snapshot.
pub(super) type Watch = Weak<AtomicBool>;

impl Store {
    /// `None` if the log cannot be copied into the database first, as on a full disk, or there is a snapshot already.
    pub fn snapshot(&self) -> Stored<Option<Snapshot>> {
        if self.has_snapshot() || self.has_uncommitted_writes() {
            return Ok(None);
        }
        self.check_claim()?;
        self.check_log_length()?;
        if !self.checkpoint() {
            return Ok(None);
        }
        self.connection.pragma_update(None, "wal_autocheckpoint", 0)?;
        let is_spoilt = Arc::default();
        self.snapshot.replace(Some(Arc::downgrade(&is_spoilt)));
        Ok(Some(Snapshot { path: self.path.clone(), inode: self.inode, is_spoilt }))
    }

    pub fn has_snapshot(&self) -> bool {
        self.snapshot.borrow().as_ref().is_some_and(|watch| watch.strong_count() > 0)
    }

    /// Comes before any write to the database's file that cannot wait.
    pub(super) fn spoil_snapshot(&self) {
        if let Some(is_spoilt) = self.snapshot.borrow().as_ref().and_then(Weak::upgrade) {
            is_spoilt.store(true, Ordering::SeqCst);
        }
    }

    pub(super) fn forget_dropped_snapshot(&self) -> Stored {
        if self.snapshot.borrow_mut().take_if(|watch| watch.strong_count() == 0).is_some() {
            self.connection.pragma_update(None, "wal_autocheckpoint", PAGES_UNTIL_CHECKPOINT)?;
        }
        Ok(())
    }
}

impl Drop for Store {
    /// Closing copies the log into the database, and the next holder knows of no snapshot.
    fn drop(&mut self) {
        self.spoil_snapshot();
    }
}

impl Snapshot {
    /// SQLite knows the files that this process has open, so closing this connection keeps the holder's locks.
    pub fn read<T>(self, reading: impl FnOnce(&Store) -> Stored<T>) -> Stored<T> {
        let escaped = String::from_iter(sys::bytes(&self.path).iter().map(|byte| format!("%{byte:02X}")));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
        let outcome = reading(&Store::over(connection, &self.path, self.inode));
        if self.is_spoilt.load(Ordering::SeqCst) { Err(StoreError::SpoiltSnapshot) } else { outcome }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn write(store: &Store, value: u8, mebibytes: usize) {
        store.set_fact("value", &value).unwrap();
        store.set_fact("ballast", &bstr::BString::new(vec![value; mebibytes << 20])).unwrap();
        store.commit().unwrap();
    }

    #[test]
    fn a_snapshot_stays_as_it_was_and_the_log_is_saved_again_after_it() {
        let folder = tempfile::Builder::new().prefix("a b?%#").tempdir_in("/dev/shm").unwrap();
        let path = folder.path().join("db");
        let store = Store::open(&path).unwrap();
        write(&store, 1, 0);
        let snapshot = store.snapshot().unwrap().unwrap();
        write(&store, 2, 6);
        store.save_log().unwrap();
        assert!(store.snapshot().unwrap().is_none());
        assert_eq!(snapshot.read(|then| then.check_every_page().and_then(|()| then.fact("value"))).unwrap(), Some(1));
        let lock = format!(":{} ", sys::inode_of(&path).unwrap());
        assert!(fs::read_to_string("/proc/locks").unwrap().contains(&lock), "the holder's lock is gone");
        write(&store, 3, 6);
        assert!(fs::metadata(&path).unwrap().len() > 6 << 20);
    }

    #[test]
    fn a_removed_log_is_saved_at_once_and_spoils_the_snapshot() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db")).unwrap();
        write(&store, 1, 0);
        let snapshot = store.snapshot().unwrap().unwrap();
        write(&store, 2, 0);
        fs::remove_file(folder.path().join("db-wal")).unwrap();
        store.save_log().unwrap();
        assert!(matches!(snapshot.read(|_| Ok(())), Err(StoreError::SpoiltSnapshot)));
        assert_eq!(store.snapshot().unwrap().unwrap().read(|now| now.fact("value")).unwrap(), Some(2));
    }
}
