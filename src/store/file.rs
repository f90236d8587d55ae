//! The database as a file: creating, opening, checking and copying it.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::{Store, StoreError, Stored, schema};
use crate::sys::claim::Claim;
use crate::sys::growing_file::GrowingFile;
use crate::sys::{self, OnFile, inode_of};

/// Copying a row takes SQLite about five steps.
const STEPS_BETWEEN_LOOKS_AT_A_COPY: i32 = 50;

impl Store {
    /// Creates a missing database. One that is damaged, or of a newer format, is not written to.
    pub fn open(path: &Path) -> Stored<Store> {
        if !path.exists() {
            create(path)?;
        }
        let store = connect(path)?;
        store.keep_untouched(true);
        schema::check(&store)?;
        store.keep_untouched(false);
        store.connection.pragma_update(None, "journal_mode", "WAL")?;
        store.connection.pragma_update(None, "synchronous", "FULL")?;
        schema::migrate(&store)?;
        store.log_inode.set(inode_of(&log_of(path)));
        store.scripts.has_lost_jobs.set(true);
        Ok(store)
    }

    pub(super) fn over(connection: Connection, path: &Path, inode: u64) -> Store {
        connection.set_prepared_statement_cache_capacity(64);
        let (log_inode, log_length, snapshot, scripts, new_endings) = Default::default();
        Store {
            connection,
            path: path.to_owned(),
            inode,
            log_inode,
            log_length,
            snapshot,
            scripts,
            claim: None,
            new_endings,
        }
    }

    pub fn guarded_by(mut self, claim: Option<Claim>) -> Store {
        self.claim = claim;
        self
    }

    /// Once another holder has the spool, the log is theirs, and must be neither written nor removed.
    pub(super) fn check_claim(&self) -> Stored {
        self.guarded(
            || if self.claim.as_ref().is_none_or(Claim::confirm) { Ok(()) } else { Err(StoreError::TakenOver) },
        )
    }

    /// A log that was removed is still open here, so all that it holds goes into the database, and a new one begins.
    /// Returns the length of one that is in place.
    pub(super) fn keep_log_in_place(&self) -> Stored<Option<u64>> {
        let length = self.length_of_own_log();
        if length.is_none() {
            self.check_in_place()?;
            self.spoil_snapshot();
            self.connection.pragma_update(None, "journal_mode", "DELETE")?;
            self.connection.pragma_update(None, "journal_mode", "WAL")?;
            // The first reading creates it.
            self.connection.pragma_query_value(None, "user_version", |_| Ok(()))?;
            self.log_inode.set(inode_of(&log_of(&self.path)));
            self.log_length.set(None);
        }
        Ok(length)
    }

    fn length_of_own_log(&self) -> Option<u64> {
        let log = fs::metadata(log_of(&self.path)).ok();
        log.filter(|log| Some(log.ino()) == self.log_inode.get()).map(|log| log.len())
    }

    /// What was written behind the gap in an emptied log could never be read again.
    pub(super) fn check_log_length(&self) -> Stored {
        let is_cut = |known| self.length_of_own_log().is_some_and(|length| length < known);
        match self.log_length.get() {
            Some(known) if is_cut(known) => self.guarded(|| Err(StoreError::Damaged("its log was emptied".to_owned()))),
            _ => Ok(()),
        }
    }

    /// Copies the log's commits into the database, which is then whole by itself. It creates no file, and so does not
    /// hinder somebody who is removing the spool. If there is no room, they stay in the log.
    pub fn save_log(&self) -> Stored {
        let can_wait = self.has_snapshot() && self.length_of_own_log().is_some();
        if self.log_length.get().is_none() || can_wait || !self.claim.as_ref().is_none_or(Claim::is_held) {
            return Ok(());
        }
        self.check_log_length()?;
        self.checkpoint();
        Ok(())
    }

    /// Returns whether the database's file now has every commit.
    pub(super) fn checkpoint(&self) -> bool {
        self.spoil_snapshot();
        let is_whole =
            self.connection.query_row("PRAGMA wal_checkpoint(RESTART)", [], |row| row.get(0)).ok() == Some(0);
        if is_whole {
            self.log_length.set(None);
        }
        is_whole
    }

    /// Closing a database would otherwise copy its write-ahead log into it.
    fn keep_untouched(&self, is_kept: bool) {
        let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_kept);
    }

    pub fn guarded<T>(&self, access: impl FnOnce() -> Stored<T>) -> Stored<T> {
        let outcome = access();
        if outcome.as_ref().is_err_and(StoreError::is_lasting) {
            self.keep_untouched(true);
        }
        outcome
    }

    /// Fails if the file has been moved or replaced. Its log goes with it, since that would ruin any other file.
    pub(super) fn check_in_place(&self) -> Stored {
        if inode_of(&self.path) == Some(self.inode) {
            return Ok(());
        }
        let _ = self.connection.execute_batch("ROLLBACK");
        self.empty_log().and(Err(StoreError::Moved))
    }

    fn empty_log(&self) -> Stored {
        self.spoil_snapshot();
        self.log_length.set(None);
        Ok(self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
    }

    /// As it is on the disk, and not as it is remembered. What the log has newer copies of is then written over.
    pub fn check_on_disk(&self) -> Stored {
        self.connection.execute_batch("PRAGMA shrink_memory")?;
        self.check_every_page().and_then(|()| self.empty_log())
    }

    pub fn check_every_page(&self) -> Stored {
        match self.read("PRAGMA quick_check(1)", [], |row| Ok(row.get::<_, String>(0)?))?.pop() {
            Some(finding) if finding != "ok" => self.guarded(|| Err(StoreError::Damaged(finding.replace('\n', " ")))),
            _ => Ok(()),
        }
    }

    /// Writes all that is committed to a new file, and opens that.
    pub fn copy_to(&self, path: &Path) -> Stored<Store> {
        let mut copy = GrowingFile::new(make_private_file(path)?);
        let keep_flushing = move || {
            // SQLite's own flush reports a failure, and names it better than an interruption would.
            let _ = copy.flush_if_grown();
            false
        };
        self.connection.progress_handler(STEPS_BETWEEN_LOOKS_AT_A_COPY, Some(keep_flushing))?;
        // Cast from bytes, so that the path need not be UTF-8.
        let copied = self.connection.execute("VACUUM INTO CAST(? AS TEXT)", [sys::bytes(path).as_slice()]);
        // Closing the handler's file ends this process's locks on it, so that comes before the copy is opened.
        self.connection.progress_handler(0, None::<fn() -> bool>)?;
        copied?;
        Store::open(path)
    }
}

fn log_of(database: &Path) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

fn connect(path: &Path) -> Stored<Store> {
    let inode = File::open(path).and_then(|file| file.metadata()).on_file("open the spool's database", path)?.ino();
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    Ok(Store::over(connection, path, inode))
}

/// SQLite gives its log the database's permissions.
fn make_private_file(path: &Path) -> Stored<File> {
    Ok(File::options().write(true).create(true).truncate(true).mode(0o600).open(path).on_file("create", path)?)
}

/// The file appears with its tables in it, so an empty one has been damaged.
fn create(path: &Path) -> Stored {
    let fresh = path.with_extension("new");
    make_private_file(&fresh)?;
    let store = connect(&fresh)?;
    store.connection.pragma_update(None, "journal_mode", "OFF")?;
    schema::migrate(&store)?;
    store.commit()?;
    drop(store);
    // The log of a database that was removed would be taken for this one's.
    let _ = fs::remove_file(log_of(path));
    fs::rename(&fresh, path).and_then(|()| sys::sync_folder_of(path)).on_file("create", path)?;
    Ok(())
}
