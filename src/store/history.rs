//! How the tasks that have left the spool ended.

use rusqlite::params;

use super::{Store, Stored, decode, encode};
use crate::model::ending::Ending;
use crate::model::ids::JobId;
use crate::model::pattern;
use crate::model::tasks::{TaskRange, TaskSet};

/// So many endings are read at a time.
pub const HISTORY_PAGE: usize = 256;

impl Store {
    pub fn add_ending(&self, ending: Ending) -> Stored {
        let (record, succeeded) = (encode(&ending), ending.outcome.succeeded());
        let row = [ending.job.0.into(), ending.owner.into(), ending.name.into(), succeeded.into(), record.into()];
        self.new_endings.borrow_mut().push(row);
        self.begin()
    }

    pub(super) fn write_new_endings(&self) -> Stored {
        if self.new_endings.borrow().is_empty() {
            return Ok(());
        }
        self.insert_all("INSERT INTO history (job, owner, name, succeeded, record)", &self.new_endings.take())
    }

    /// A page of a job's endings with their positions in the history, from behind the position `after`.
    pub fn endings_of(&self, job: JobId, after: i64) -> Stored<Vec<(i64, Ending)>> {
        let sql = "SELECT id, record FROM history WHERE job = ? AND id > ? ORDER BY id LIMIT ?";
        self.read(sql, params![job.0, after, HISTORY_PAGE as i64], |row| Ok((row.get(0)?, decode(row, 1)?)))
    }

    /// The same of those that are no success.
    pub fn unsuccessful_endings_of(&self, job: JobId, after: i64) -> Stored<Vec<(i64, Ending)>> {
        let sql = "SELECT id, record FROM history WHERE job = ? AND id > ? AND NOT succeeded ORDER BY id LIMIT ?";
        self.read(sql, params![job.0, after, HISTORY_PAGE as i64], |row| Ok((row.get(0)?, decode(row, 1)?)))
    }

    pub fn last_ending_of(&self, job: JobId) -> Stored<Option<Ending>> {
        let sql = "SELECT record FROM history WHERE job = ? ORDER BY id DESC LIMIT 1";
        Ok(self.read(sql, [job.0], |row| decode(row, 0))?.pop())
    }

    /// For an ending that has lost tasks. It goes with its last.
    pub fn replace_ending(&self, position: i64, ending: &Ending) -> Stored {
        if ending.tasks.is_empty() {
            self.write("DELETE FROM history WHERE id = ?", [position])
        } else {
            self.write("UPDATE history SET record = ? WHERE id = ?", params![encode(ending), position])
        }
    }

    /// The job's range of tasks, if it is an array that has left an ending.
    pub fn array_of(&self, job: JobId) -> Stored<Option<TaskRange>> {
        let sql = "SELECT record FROM history WHERE job = ? LIMIT 1";
        Ok(self.read(sql, [job.0], |row| decode::<Ending>(row, 0))?.pop().and_then(|ending| ending.array))
    }

    /// Those of the job's array that have ended. Their records are read only if some may be missing.
    pub fn ended_tasks(&self, job: JobId, array: TaskRange) -> Stored<TaskSet> {
        let endings =
            self.read("SELECT count(*) FROM history WHERE job = ?", [job.0], |row| Ok(row.get::<_, u32>(0)?))?;
        if endings == [array.count()] {
            return Ok(array.all());
        }
        let mut ended = TaskSet::default();
        self.read("SELECT record FROM history WHERE job = ?", [job.0], |row| {
            ended.add(&decode::<Ending>(row, 0)?.tasks);
            Ok(())
        })?;
        Ok(ended)
    }

    /// The job's tasks that have ended without success, if there are any.
    pub fn unsuccessful_tasks(&self, job: JobId) -> Stored<Option<(TaskRange, TaskSet)>> {
        let mut found = None;
        self.read("SELECT record FROM history WHERE job = ? AND NOT succeeded", [job.0], |row| {
            let Ending { array, tasks, .. } = decode(row, 0)?;
            found.get_or_insert((array.unwrap_or(TaskRange::SINGLE), TaskSet::default())).1.add(&tasks);
            Ok(())
        })?;
        Ok(found)
    }

    /// Where the endings of the last `jobs` jobs behind `after` lie: behind this job, and behind this position.
    pub fn start_of_latest(&self, jobs: Option<u32>, mut after: JobId) -> Stored<(JobId, i64)> {
        if let Some(jobs) = jobs {
            // Each step of the recursion is one look into the index, however many tasks a job has.
            let sql = "WITH RECURSIVE latest(job) AS (
                           SELECT max(job) FROM history
                           UNION ALL SELECT (SELECT max(job) FROM history WHERE job < latest.job) FROM latest WHERE job NOT NULL
                       ) SELECT job FROM latest LIMIT 1 OFFSET ?";
            let before: Option<u32> = self.read(sql, [jobs], |row| Ok(row.get(0)?))?.pop().flatten();
            after = after.max(JobId(before.unwrap_or(0)));
        }
        if after == JobId(0) {
            return Ok((after, 0));
        }
        let sql = "SELECT min(id) FROM history INDEXED BY history_by_job WHERE job > ?";
        let first: Option<i64> = self.read(sql, [after.0], |row| Ok(row.get(0)?))?.pop().flatten();
        Ok((after, first.map_or(i64::MAX, |first| first - 1)))
    }

    /// A page of the history from behind the position `after`, with only the endings whose job and owner are wanted.
    pub fn endings(&self, after: i64, is_wanted: impl Fn(JobId, &str) -> bool) -> Stored<Vec<(i64, Option<Ending>)>> {
        let sql = "SELECT id, job, owner, record FROM history WHERE id > ? ORDER BY id LIMIT ?";
        self.read(sql, [after, HISTORY_PAGE as i64], |row| {
            let owner = row.get_ref(2)?.as_str().map_err(rusqlite::Error::from)?;
            Ok((row.get(0)?, if is_wanted(JobId(row.get(1)?), owner) { Some(decode(row, 3)?) } else { None }))
        })
    }

    /// Oldest first.
    pub fn latest_endings(&self, count: u32) -> Stored<Vec<Ending>> {
        let sql = "SELECT record FROM (SELECT id, record FROM history ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.read(sql, [count], |row| decode(row, 0))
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
        const ROWS_AT_A_TIME: u32 = 4000;
        let sql = "SELECT record, (SELECT max(id) FROM history) - id FROM history AS own
                   WHERE job NOT IN (SELECT id FROM jobs) AND id = (SELECT max(id) FROM history WHERE job = own.job)
                   ORDER BY id LIMIT ?";
        let oldest = self.read(sql, [AT_A_TIME], |row| Ok((decode::<Ending>(row, 0)?, row.get(1)?)))?;
        let due: Vec<_> =
            oldest.iter().take_while(|(ending, later)| is_due(ending, *later)).map(|(ending, _)| ending.job).collect();
        let mut rows_left = ROWS_AT_A_TIME;
        for job in &due {
            // With only a part of its history, it could not be resumed.
            self.remove_failed_job(*job)?;
            // An array's last ending goes last, since that says when the job is due.
            let sql = "DELETE FROM history WHERE id IN (SELECT id FROM history WHERE job = ? ORDER BY id LIMIT ?)";
            self.write(sql, [job.0, rows_left])?;
            rows_left = rows_left.saturating_sub(self.connection.changes() as u32);
            if !self.read("SELECT 1 FROM history WHERE job = ? LIMIT 1", [job.0], |_| Ok(()))?.is_empty() {
                return Ok(true);
            }
            self.remove_details(*job, *job)?;
        }
        Ok(due.len() == AT_A_TIME as usize)
    }

    /// A user's finished jobs that have this name or match this pattern: all of them, or the latest of each name.
    pub fn finished_named(&self, owner: &str, wanted: &str, only_latest: bool) -> Stored<Vec<(String, JobId)>> {
        let is_pattern = pattern::is_pattern(wanted);
        let first = if is_pattern { pattern::beginning(wanted) } else { wanted };
        let last = if is_pattern { format!("{first}{}", char::MAX) } else { wanted.to_owned() };
        let sql = match (only_latest, is_pattern) {
            (true, false) => {
                "SELECT name, job FROM history WHERE owner = ?1 AND name = ?2 AND name = ?3 ORDER BY job DESC LIMIT 1"
            }
            (true, true) => "SELECT name, max(job) FROM history WHERE owner = ? AND name BETWEEN ? AND ? GROUP BY name",
            (false, _) => "SELECT DISTINCT name, job FROM history WHERE owner = ? AND name BETWEEN ? AND ?",
        };
        let mut found: Vec<(String, JobId)> =
            self.read(sql, [owner, first, &last], |row| Ok((row.get(0)?, JobId(row.get(1)?))))?;
        found.retain(|(name, _)| pattern::matches(wanted, name));
        Ok(found)
    }
}
