//! How the tasks that have left the spool ended.

use rusqlite::params;

use super::{Store, Stored, decode, encode};
use crate::model::ids::JobId;
use crate::model::run::Ending;

impl Store {
    pub fn add_ending(&self, ending: &Ending) -> Stored {
        let sql = "INSERT INTO history (job, owner, name, succeeded, record) VALUES (?, ?, ?, ?, ?)";
        self.write(sql, params![ending.job.0, ending.owner, ending.name, ending.outcome.succeeded(), encode(ending)?])
    }

    /// A job's endings with their positions in the history, from behind the position `after`.
    pub fn endings_of(&self, job: JobId, after: i64) -> Stored<Vec<(i64, Ending)>> {
        let sql = "SELECT id, record FROM history WHERE job = ? AND id > ? ORDER BY id";
        self.read(sql, params![job.0, after], |row| Ok((row.get(0)?, decode(row, 1)?)))
    }

    /// The endings of the last `jobs` jobs that have any, oldest first.
    pub fn latest_endings(&self, jobs: u32) -> Stored<Vec<Ending>> {
        let sql = "SELECT record FROM history WHERE job IN (SELECT DISTINCT job FROM history ORDER BY job DESC LIMIT ?) ORDER BY id";
        self.read(sql, [jobs], |row| decode(row, 0))
    }

    /// Whether all that has ended of a job succeeded, or `None` if nothing has.
    pub fn succeeded(&self, job: JobId) -> Stored<Option<bool>> {
        Ok(self
            .read("SELECT min(succeeded) FROM history WHERE job = ?", [job.0], |row| Ok(row.get(0)?))?
            .pop()
            .flatten())
    }

    /// For each name that a user's finished jobs have had, the latest of them.
    pub fn latest_by_name(&self, owner: &str) -> Stored<Vec<(String, JobId)>> {
        self.read("SELECT name, max(job) FROM history WHERE owner = ? GROUP BY name", [owner], |row| {
            Ok((row.get(0)?, JobId(row.get(1)?)))
        })
    }
}
