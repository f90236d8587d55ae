//! How the tasks that have left the spool ended.

use rusqlite::params;

use super::{Store, Stored, decode, encode};
use crate::model::ids::JobId;
use crate::model::run::Ending;

impl Store {
    pub fn add_ending(&self, ending: &Ending) -> Stored {
        let sql = "INSERT INTO history (job, owner, name, succeeded, record) VALUES (?, ?, ?, ?, ?)";
        self.write(sql, params![ending.job.0, ending.owner, ending.name, ending.outcome.succeeded(), encode(ending)])
    }

    /// A job's endings with their positions in the history, from behind the position `after`.
    pub fn endings_of(&self, job: JobId, after: i64) -> Stored<Vec<(i64, Ending)>> {
        let sql = "SELECT id, record FROM history WHERE job = ? AND id > ? ORDER BY id";
        self.read(sql, params![job.0, after], |row| Ok((row.get(0)?, decode(row, 1)?)))
    }

    /// The endings of the last `jobs` jobs behind `after` that have any, oldest first.
    pub fn latest_endings(&self, jobs: u32, after: JobId) -> Stored<Vec<Ending>> {
        let sql = "SELECT record FROM history WHERE job IN (SELECT DISTINCT job FROM history WHERE job > ? ORDER BY job DESC LIMIT ?) ORDER BY id";
        self.read(sql, [after.0, jobs], |row| decode(row, 0))
    }

    /// Whether all that has ended of a job succeeded, or `None` if nothing has.
    pub fn succeeded(&self, job: JobId) -> Stored<Option<bool>> {
        Ok(self
            .read("SELECT min(succeeded) FROM history WHERE job = ?", [job.0], |row| Ok(row.get(0)?))?
            .pop()
            .flatten())
    }

    /// Forgets some of the oldest jobs that have left the spool. `is_due` gets a job's last ending, and how many have come since.
    /// Returns whether more may be due.
    pub fn prune_history(&self, is_due: impl Fn(&Ending, i64) -> bool) -> Stored<bool> {
        const AT_A_TIME: u32 = 500;
        let sql = "SELECT record, (SELECT max(id) FROM history) - id FROM history AS own
                   WHERE job NOT IN (SELECT id FROM jobs) AND id = (SELECT max(id) FROM history WHERE job = own.job)
                   ORDER BY id LIMIT ?";
        let oldest = self.read(sql, [AT_A_TIME], |row| Ok((decode::<Ending>(row, 0)?, row.get(1)?)))?;
        let due: Vec<_> =
            oldest.iter().take_while(|(ending, later)| is_due(ending, *later)).map(|(ending, _)| ending.job).collect();
        for job in &due {
            self.write("DELETE FROM history WHERE job = ?", [job.0])?;
            self.write("DELETE FROM failed_jobs WHERE id = ?", [job.0])?;
            self.remove_details(*job, *job)?;
        }
        Ok(due.len() == AT_A_TIME as usize)
    }

    pub fn names_of_finished(&self, owner: &str) -> Stored<Vec<(String, JobId)>> {
        self.read("SELECT DISTINCT name, job FROM history WHERE owner = ?", [owner], |row| {
            Ok((row.get(0)?, JobId(row.get(1)?)))
        })
    }

    /// For each name that a user's finished jobs have had, the latest of them.
    pub fn latest_by_name(&self, owner: &str) -> Stored<Vec<(String, JobId)>> {
        self.read("SELECT name, max(job) FROM history WHERE owner = ? GROUP BY name", [owner], |row| {
            Ok((row.get(0)?, JobId(row.get(1)?)))
        })
    }
}
