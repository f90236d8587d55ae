//! The database's tables, and the steps that bring an older format up to date.

use super::{Store, StoreError, Stored};

/// Each step leads to the next format. A released step never changes.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE facts (name TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE objects (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, demand BLOB NOT NULL, record BLOB NOT NULL);
    CREATE TABLE details (job INTEGER PRIMARY KEY, environment INTEGER, difference BLOB, record BLOB NOT NULL);
    CREATE INDEX details_by_environment ON details (environment) WHERE environment IS NOT NULL;
    CREATE TABLE environments (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, record BLOB NOT NULL);
    CREATE TABLE runs (serial INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE history (
        id INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL, owner TEXT NOT NULL, name TEXT NOT NULL,
        succeeded INTEGER NOT NULL, record BLOB NOT NULL
    );
    CREATE INDEX history_by_job ON history (job);
    CREATE TABLE replies (token BLOB PRIMARY KEY, reply BLOB NOT NULL) WITHOUT ROWID;
"];

pub const VERSION: u32 = MIGRATIONS.len() as u32;

/// Migrations stay uncommitted, so that they become durable together with the opener's first change.
pub fn prepare(store: &Store) -> Stored {
    let connection = &store.connection;
    // Exclusive locking must come before the first read for the write-ahead log to need no shared memory.
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let steps = MIGRATIONS.get(version as usize..).ok_or(StoreError::Newer(version))?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    for step in steps {
        store.begin()?;
        connection.execute_batch(step)?;
        connection.pragma_update(None, "user_version", VERSION)?;
    }
    Ok(())
}
