//! The database and the accounting file. All SQL is here.
//!
//! Only the holder of the spool's lock opens the database, so it uses exclusive locking and no shared
//! memory. The first write begins a transaction, and `commit` makes it durable.

mod accounting;
mod accounting_index;
mod answers;
mod cache;
mod dependencies;
mod details;
mod end_commands;
mod events;
mod file;
mod history;
mod jobs;
mod run_times;
mod schema;
mod scripts;
mod snapshot;
mod workers;

use std::cell::{Cell, RefCell};

use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, Params, params, params_from_iter};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use accounting::AccountingFile;
pub use answers::EarlierAnswer;
pub use events::EVENT_PAGE;
pub use history::HISTORY_PAGE;
pub use scripts::{NewScript, has_long_text};
pub use snapshot::Snapshot;

use crate::model::config::{Config, Kind, Object};

use crate::msgpack::{self, DecodeError, encode};
use crate::sys::claim::Claim;
use crate::sys::{FileError, process};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the spool's database failed: {0}")]
    Sql(rusqlite::Error),
    #[error("the spool's disk is full; nothing was changed, and running jobs go on")]
    Full,
    #[error("the spool's database cannot grow past this process's file size limit of {0} bytes; raise `ulimit -f`")]
    FileSizeLimit(u64),
    #[error(
        "the spool's database is damaged ({0}), and was left as it is. Restore a backup, or move the spool's folder \
         aside to start afresh; `qspool doctor` names the folder"
    )]
    Damaged(String),
    #[error("the spool's database was moved or replaced while it was open")]
    Moved,
    #[error("the spool's files were changed from outside while they were being read; try again")]
    SpoiltSnapshot,
    #[error("no thread could be started to read the spool's database; try again")]
    NoThread,
    #[error("another holder has taken the spool over")]
    TakenOver,
    #[error(
        "the spool has format {0}, which a newer qspool wrote; this one reads up to {known}. Upgrade qspool to use it",
        known = schema::VERSION
    )]
    Newer(u32),
    #[error(transparent)]
    File(#[from] FileError),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => StoreError::Full,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => StoreError::Damaged(error.to_string()),
            // SQLite has no code of its own for it.
            Some(ErrorCode::SystemIoFailure) => {
                process::file_size_limit().map_or(StoreError::Sql(error), StoreError::FileSizeLimit)
            }
            _ => StoreError::Sql(error),
        }
    }
}

impl From<DecodeError> for StoreError {
    fn from(error: DecodeError) -> StoreError {
        StoreError::Damaged(format!("a record cannot be read: {error}"))
    }
}

impl StoreError {
    /// Whether a process with a higher `ulimit -f` would not have met it.
    pub fn is_over_file_size_limit(&self) -> bool {
        match self {
            StoreError::File(error) => error.cause.kind() == std::io::ErrorKind::FileTooLarge,
            other => matches!(other, StoreError::FileSizeLimit(_)),
        }
    }

    /// Whether waiting cannot mend it.
    pub fn is_lasting(&self) -> bool {
        matches!(self, StoreError::Damaged(_) | StoreError::Moved | StoreError::TakenOver | StoreError::Newer(_))
    }
}

pub type Stored<T = ()> = Result<T, StoreError>;

pub struct Store {
    connection: Connection,
    path: std::path::PathBuf,
    inode: u64,
    /// That of the write-ahead log.
    log_inode: Cell<Option<u64>>,
    /// The log's length at the last commit, if it has any that the database lacks.
    log_length: Cell<Option<u64>>,
    snapshot: RefCell<Option<snapshot::Watch>>,
    scripts: scripts::Scripts,
    claim: Option<Claim>,
    /// Rows of the history that belong to the open transaction. They are written together, before any other statement.
    new_endings: RefCell<Vec<[Value; 5]>>,
}

fn decode<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> Stored<T> {
    Ok(msgpack::decode(row.get_ref(column)?.as_blob().map_err(rusqlite::Error::from)?)?)
}

impl Store {
    fn begin(&self) -> Stored {
        if self.connection.is_autocommit() {
            self.connection.prepare_cached("BEGIN")?.execute([])?;
        }
        Ok(())
    }

    fn write(&self, sql: &str, values: impl Params) -> Stored {
        self.write_new_endings()?;
        self.begin()?;
        self.guarded(|| Ok(self.connection.prepare_cached(sql)?.execute(values).map(drop)?))
    }

    /// `insert` ends before VALUES. A statement costs about as much as a row, so one takes many rows.
    fn insert_all<const N: usize>(&self, insert: &str, rows: &[[Value; N]]) -> Stored {
        const ROWS_AT_A_TIME: usize = 32;
        let sql = |rows| format!("{insert} VALUES {}", vec![format!("({})", ["?"; N].join(",")); rows].join(","));
        let (groups, rest) = rows.as_chunks::<ROWS_AT_A_TIME>();
        for group in groups {
            self.write(&sql(ROWS_AT_A_TIME), params_from_iter(group.as_flattened()))?;
        }
        rest.iter().try_for_each(|row| self.write(&sql(1), params_from_iter(row)))
    }

    fn read<T>(
        &self,
        sql: &str,
        values: impl Params,
        record: impl FnMut(&rusqlite::Row<'_>) -> Stored<T>,
    ) -> Stored<Vec<T>> {
        self.write_new_endings()?;
        self.guarded(|| self.connection.prepare_cached(sql)?.query_and_then(values, record)?.collect())
    }

    pub fn has_uncommitted_writes(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub fn commit(&self) -> Stored {
        self.write_new_endings()?;
        self.check_in_place()?;
        if self.has_uncommitted_writes() {
            self.check_claim()?;
            self.check_log_length()?;
            self.forget_dropped_snapshot()?;
            self.connection.prepare_cached("COMMIT")?.execute([])?;
            let length = self.keep_log_in_place()?;
            self.log_length.set(length);
        }
        Ok(())
    }

    /// Commits, and looks for what was taken away even if nothing has been written.
    pub fn check_files(&self) -> Stored {
        self.commit()?;
        self.check_claim()?;
        self.keep_log_in_place()?;
        self.save_log()
    }

    /// Drops all that was written since the last commit.
    pub fn roll_back(&self) -> Stored {
        self.new_endings.take();
        if self.has_uncommitted_writes() {
            self.connection.execute_batch("ROLLBACK")?;
        }
        self.scripts.has_lost_jobs.set(true);
        schema::migrate(self)
    }

    /// One of the records that exist only once.
    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Stored<Option<T>> {
        Ok(self.read("SELECT record FROM facts WHERE name = ?", [name], |row| decode(row, 0))?.pop())
    }

    pub fn set_fact(&self, name: &str, record: &impl Serialize) -> Stored {
        self.write("REPLACE INTO facts VALUES (?, ?)", params![name, encode(record)])
    }

    pub fn remove_fact(&self, name: &str) -> Stored {
        self.write("DELETE FROM facts WHERE name = ?", [name])
    }

    pub fn config(&self) -> Stored<Config> {
        Ok(self
            .read("SELECT record FROM objects ORDER BY id", [], |row| decode::<(Kind, Object)>(row, 0))?
            .into_iter()
            .collect())
    }

    /// Writes only what differs. Objects keep the order in which they were added.
    pub fn change_config(&self, old: &Config, new: &Config) -> Stored {
        // A kind's name is the same here as in the record.
        let key = |kind: Kind, object: &Object| format!("{kind:?} {}", object.name);
        let keeps_order = |kind| {
            let kept = old.all(kind).filter(|object| new.get(kind, &object.name).is_some());
            kept.zip(new.all(kind)).all(|(before, after)| before.name == after.name)
        };
        let is_reordered = |kind| kind == Kind::QuotaSet && !keeps_order(kind);
        for (kind, object) in
            old.everything().filter(|(kind, object)| new.get(*kind, &object.name).is_none() || is_reordered(*kind))
        {
            self.write("DELETE FROM objects WHERE key = ?", [key(kind, object)])?;
        }
        for (kind, object) in new
            .everything()
            .filter(|(kind, object)| old.get(*kind, &object.name) != Some(object) || is_reordered(*kind))
        {
            let sql = "INSERT INTO objects (key, record) VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET record = excluded.record";
            self.write(sql, params![key(kind, object), encode(&(kind, object))])?;
        }
        Ok(())
    }
}
