//! The run times that `BACKFILL=LEARNED` predicts by: one fact for each user.

use super::{Store, Stored, decode};
use crate::model::run_times::{RunTimes, UserRuns};

const PREFIX: &str = "run times of ";

impl Store {
    pub fn run_times(&self) -> Stored<RunTimes> {
        let sql = "SELECT substr(name, length(?1) + 1), record FROM facts WHERE name GLOB ?1 || '*'";
        let users = self.read(sql, [PREFIX], |row| Ok((row.get(0)?, decode(row, 1)?)))?;
        Ok(RunTimes { by_user: users.into_iter().collect() })
    }

    pub fn put_run_times(&self, user: &str, runs: &UserRuns) -> Stored {
        self.set_fact(&format!("{PREFIX}{user}"), runs)
    }

    pub fn forget_run_times(&self) -> Stored {
        self.write("DELETE FROM facts WHERE name GLOB ? || '*'", [PREFIX])
    }
}
