//! Backfilling for all jobs: the setting, and what a pass must know of the passes before it.

use serde::{Deserialize, Serialize};

use super::ids::JobId;
use super::time::Timestamp;

/// The scheduler's `BACKFILL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backfill {
    /// Only jobs with `-R y` reserve.
    #[default]
    Off,
    /// The first job that does not fit reserves, and all go by their time limits.
    Easy,
    /// The same by predicted run times, the shortest first.
    Learned,
}

/// A job that has a reservation under `Backfill::Learned`. Wrong predictions may put it off only for so long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstInLine {
    pub job: JobId,
    pub since: Timestamp,
    /// When it could first have started, if brief jobs have gone ahead of it then.
    pub could_start: Option<Timestamp>,
}
