//! The database's tables, and the steps that bring an older format up to date.

use super::{Store, StoreError, Stored};

/// Each step leads to the next format. A released step never changes.
const MIGRATIONS: [&str; 2] = [
    "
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
",
    "
    CREATE TABLE answers (id INTEGER PRIMARY KEY, token BLOB NOT NULL UNIQUE, reply BLOB NOT NULL);
    INSERT INTO answers (token, reply) SELECT token, reply FROM replies;
    DROP TABLE replies;
    CREATE TABLE failed_jobs (id INTEGER PRIMARY KEY, demand BLOB NOT NULL, record BLOB NOT NULL);
    CREATE TABLE cache_rows (id INTEGER PRIMARY KEY, model TEXT NOT NULL, record BLOB NOT NULL);
    CREATE TABLE accounting_index (
        job INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, PRIMARY KEY (job, start)
    ) WITHOUT ROWID;
",
];

/// What format 3 adds. Format 2's release ignores all of it, so a spool keeps that number until it holds a row that
/// must not be ignored.
const ADDITIONS: &str = "
    CREATE INDEX IF NOT EXISTS history_by_name ON history (owner, name, job);
    CREATE TABLE IF NOT EXISTS task_events (job INTEGER NOT NULL, serial INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (job, serial));
    CREATE TABLE IF NOT EXISTS predecessor_lists (list INTEGER NOT NULL, last INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (list, last));
    CREATE TABLE IF NOT EXISTS abandonments (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS answer_parts (id INTEGER PRIMARY KEY, token BLOB NOT NULL, serial INTEGER NOT NULL, part BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS script_parts (script INTEGER NOT NULL, serial INTEGER NOT NULL, part BLOB NOT NULL, PRIMARY KEY (script, serial));
    CREATE TABLE IF NOT EXISTS long_scripts (job INTEGER PRIMARY KEY, script INTEGER NOT NULL);
    CREATE INDEX IF NOT EXISTS long_scripts_by_script ON long_scripts (script);
    CREATE TABLE IF NOT EXISTS job_lines (job INTEGER PRIMARY KEY, script INTEGER NOT NULL);
    CREATE INDEX IF NOT EXISTS job_lines_by_script ON job_lines (script);
    CREATE TABLE IF NOT EXISTS batches (token BLOB PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS batch_positions (token BLOB PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS end_commands (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, run BLOB NOT NULL, record BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, job INTEGER, other_job INTEGER, record BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS events_by_job ON events (job);
    CREATE INDEX IF NOT EXISTS events_by_other_job ON events (other_job) WHERE other_job IS NOT NULL;
    CREATE TABLE IF NOT EXISTS workers (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS worker_records (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
";
/// A spool that has it has all the others.
const LAST_ADDITION: &str = "worker_records";

pub const VERSION: u32 = 3;

/// Up to this size every page is checked at each opening. A larger database is checked as it is read.
const CHECKED_PAGES: u32 = 1024;

/// Writes nothing. Returns the format.
pub fn check(store: &Store) -> Stored<u32> {
    let connection = &store.connection;
    // Exclusive locking must come before the first read for the write-ahead log to need no shared memory.
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    match number("user_version")? {
        0 => Err(StoreError::Damaged("it is empty, or is not a spool's".to_owned())),
        version if version > VERSION => Err(StoreError::Newer(version)),
        version if number("page_count")? <= CHECKED_PAGES => store.check_every_page().map(|()| version),
        version => Ok(version),
    }
}

/// Migrations stay uncommitted, so that they become durable together with the opener's first change.
pub fn migrate(store: &Store) -> Stored {
    let connection = &store.connection;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for step in MIGRATIONS.iter().skip(version as usize) {
        store.begin()?;
        connection.execute_batch(step)?;
        connection.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    }
    if !connection.table_exists(None, LAST_ADDITION)? {
        store.begin()?;
        connection.execute_batch(ADDITIONS)?;
    }
    Ok(())
}

impl Store {
    /// For a row without which the spool would be misread.
    pub(super) fn write_in_format_3(&self, sql: &str, values: impl rusqlite::Params) -> Stored {
        self.write(sql, values)?;
        self.require_format_3()
    }

    /// For anything else that format 2's release must not ignore.
    pub fn require_format_3(&self) -> Stored {
        self.begin()?;
        if self.connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? < 3 {
            self.connection.pragma_update(None, "user_version", 3)?;
        }
        Ok(())
    }
}
