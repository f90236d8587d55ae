//! Shared lists of predecessors, and the jobs that are still to end because they can never run.

use rusqlite::params;

use super::{Store, Stored, decode, encode};
use crate::model::ids::{JobId, ListId};
use crate::model::job::Abandonment;
use crate::model::job_set::JobSet;

impl Store {
    /// Each addition to each list. They may name jobs that have ended since.
    pub fn predecessor_lists(&self) -> Stored<Vec<(ListId, JobSet)>> {
        self.read("SELECT list, record FROM predecessor_lists", [], |row| Ok((ListId(row.get(0)?), decode(row, 1)?)))
    }

    pub fn extend_predecessor_list(&self, list: ListId, jobs: &JobSet) -> Stored {
        let last = jobs.last().unwrap_or_default();
        self.write_in_format_3("REPLACE INTO predecessor_lists VALUES (?, ?, ?)", params![list.0, last.0, encode(jobs)])
    }

    /// Drops the additions of which no job is left: with no first member, all of them.
    pub fn trim_predecessor_list(&self, list: ListId, first_member: Option<JobId>) -> Stored {
        let bound = first_member.map_or(i64::MAX, |job| job.0.into());
        self.write("DELETE FROM predecessor_lists WHERE list = ? AND last < ?", [list.0.into(), bound])
    }

    /// With their row numbers, oldest first.
    pub fn abandonments(&self) -> Stored<Vec<(i64, Abandonment)>> {
        self.read("SELECT id, record FROM abandonments ORDER BY id", [], |row| Ok((row.get(0)?, decode(row, 1)?)))
    }

    /// Returns its row number.
    pub fn add_abandonment(&self, abandonment: &Abandonment) -> Stored<i64> {
        self.write_in_format_3("INSERT INTO abandonments (record) VALUES (?)", [encode(abandonment)])?;
        Ok(self.connection.last_insert_rowid())
    }

    pub fn remove_abandonment(&self, row: i64) -> Stored {
        self.write("DELETE FROM abandonments WHERE id = ?", [row])
    }
}
