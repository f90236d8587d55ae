//! The `-on_end` commands that have yet to run, or to end.

use rusqlite::params;

use super::{Store, Stored, decode, encode};
use crate::model::end_command::{EndRun, EndedJob};

impl Store {
    /// Each row's number, oldest first, with the job's owner, and the run if it has one.
    pub fn end_commands(&self) -> Stored<Vec<(i64, String, Option<EndRun>)>> {
        let sql = "SELECT id, owner, run FROM end_commands ORDER BY id";
        self.read(sql, [], |row| Ok((row.get(0)?, row.get(1)?, decode(row, 2)?)))
    }

    /// Returns its row number.
    pub fn add_end_command(&self, job: &EndedJob) -> Stored<i64> {
        let sql = "INSERT INTO end_commands (owner, run, record) VALUES (?, ?, ?)";
        self.write_in_format_3(sql, params![job.owner, encode(&None::<EndRun>), encode(job)])?;
        Ok(self.connection.last_insert_rowid())
    }

    pub fn ended_job(&self, row: i64) -> Stored<EndedJob> {
        let mut found = self.read("SELECT record FROM end_commands WHERE id = ?", [row], |row| decode(row, 0))?;
        Ok(found.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub fn set_end_run(&self, row: i64, run: &EndRun) -> Stored {
        self.write("UPDATE end_commands SET run = ? WHERE id = ?", params![encode(&Some(run)), row])
    }

    pub fn remove_end_command(&self, row: i64) -> Stored {
        self.write("DELETE FROM end_commands WHERE id = ?", [row])
    }
}
