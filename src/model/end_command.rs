//! `-on_end`: the command that runs once a job has left the spool.

use serde::{Deserialize, Serialize};

use super::details::Details;
use super::ids::{JobId, RunId};
use super::tally::{FinalState, Tally};
use super::time::Timestamp;

/// All that is left of the job for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndedJob {
    pub id: JobId,
    pub name: String,
    pub owner: String,
    pub tasks: u32,
    pub tally: Tally,
    /// Of the tasks that ended last.
    pub last_fate: FinalState,
    /// With the command, and without the script.
    pub details: Details,
}

impl EndedJob {
    /// A job that ends by being deleted counts as that, whatever has failed before.
    pub fn status(&self) -> &'static str {
        match self.tally {
            _ if self.last_fate == FinalState::Deleted => "deleted",
            Tally { failed: 1.., .. } | Tally { unrun: 1.., .. } => "failed",
            Tally { deleted: 1.., .. } => "deleted",
            _ => "done",
        }
    }
}

/// A shepherd sees the command through as it does a run, and so starts it at most once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndRun {
    /// With the task 0, which no job has.
    pub id: RunId,
    pub started: Timestamp,
    pub boot: String,
}
