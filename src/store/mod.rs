//! The database and the accounting file. All SQL is here.
//!
//! Only the holder of the spool's lock opens the database, so it uses exclusive locking and no shared
//! memory. The first write begins a transaction, and `commit` makes it durable.

mod accounting;
mod details;
mod history;
mod jobs;
mod schema;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use accounting::AccountingFile;

use crate::model::config::{Config, Kind, Object};
use crate::sys::FileError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the spool's database failed: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("cannot open the spool's database {}: {}", .0.display(), .1)]
    Open(PathBuf, rusqlite::Error),
    #[error("a record in the spool's database is damaged: {0}")]
    Damaged(#[from] rmp_serde::decode::Error),
    #[error("cannot encode a record: {0}")]
    Encode(#[from] rmp_serde::encode::Error),
    #[error("the spool has format {0}, which a newer qspool wrote; this one reads up to {known}", known = schema::VERSION)]
    Newer(u32),
    #[error(transparent)]
    File(#[from] FileError),
}

pub type Stored<T = ()> = Result<T, StoreError>;

pub struct Store {
    connection: Connection,
}

/// Records are MessagePack maps, so that a later release can add fields without a migration.
fn encode(record: &impl Serialize) -> Stored<Vec<u8>> {
    Ok(rmp_serde::to_vec_named(record)?)
}

fn decode<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> Stored<T> {
    Ok(rmp_serde::from_slice(row.get_ref(column)?.as_blob().map_err(rusqlite::Error::from)?)?)
}

impl Store {
    pub fn open(path: &Path) -> Stored<Store> {
        let named = |error| match error {
            StoreError::Sql(error) => StoreError::Open(path.to_owned(), error),
            other => other,
        };
        let store = Store { connection: Connection::open(path).map_err(|error| named(error.into()))? };
        store.connection.set_prepared_statement_cache_capacity(32);
        schema::prepare(&store).map_err(named)?;
        Ok(store)
    }

    fn begin(&self) -> Stored {
        if self.connection.is_autocommit() {
            self.connection.prepare_cached("BEGIN")?.execute([])?;
        }
        Ok(())
    }

    fn write(&self, sql: &str, values: impl Params) -> Stored {
        self.begin()?;
        self.connection.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    fn read<T>(
        &self,
        sql: &str,
        values: impl Params,
        record: impl FnMut(&rusqlite::Row<'_>) -> Stored<T>,
    ) -> Stored<Vec<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(values, record)?.collect()
    }

    pub fn has_uncommitted_writes(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub fn commit(&self) -> Stored {
        if self.has_uncommitted_writes() {
            self.connection.prepare_cached("COMMIT")?.execute([])?;
        }
        Ok(())
    }

    /// One of the records that exist only once.
    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Stored<Option<T>> {
        Ok(self.read("SELECT record FROM facts WHERE name = ?", [name], |row| decode(row, 0))?.pop())
    }

    pub fn set_fact(&self, name: &str, record: &impl Serialize) -> Stored {
        self.write("REPLACE INTO facts VALUES (?, ?)", params![name, encode(record)?])
    }

    pub fn config(&self) -> Stored<Config> {
        Ok(self
            .read("SELECT record FROM objects ORDER BY id", [], |row| decode::<(Kind, Object)>(row, 0))?
            .into_iter()
            .collect())
    }

    /// Writes only what differs. Objects keep the order in which they were added.
    pub fn change_config(&self, old: &Config, new: &Config) -> Stored {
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
            self.write(sql, params![key(kind, object), encode(&(kind, object))?])?;
        }
        Ok(())
    }

    /// The answer that a request with this token got before.
    pub fn reply(&self, token: &[u8]) -> Stored<Option<Vec<u8>>> {
        Ok(self
            .connection
            .prepare_cached("SELECT reply FROM replies WHERE token = ?")?
            .query_row([token], |row| row.get(0))
            .optional()?)
    }

    /// Tokens begin with their time, so those before `expired` are the old ones.
    pub fn keep_reply(&self, token: &[u8], reply: &[u8], expired: &[u8]) -> Stored {
        self.write("DELETE FROM replies WHERE token < ?", [expired])?;
        self.write("REPLACE INTO replies VALUES (?, ?)", [token, reply])
    }
}
