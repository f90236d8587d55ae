//! How many of a job's tasks have ended in which way.

use serde::{Deserialize, Serialize};

/// How a task has ended for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FinalState {
    Done,
    Failed,
    Deleted,
    /// The spool has ended it without a run, as after a predecessor's failure.
    Unrun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub done: u32,
    pub failed: u32,
    pub deleted: u32,
    pub unrun: u32,
    /// The run time of those that are done.
    pub seconds: f64,
    /// What `-max_fails` counts: the failures since the job was submitted or resumed.
    pub recent_failures: u32,
}

impl Tally {
    pub fn add(&mut self, fate: FinalState, tasks: u32, seconds: f64) {
        let count = self.count_of(fate);
        *count = count.saturating_add(tasks);
        match fate {
            FinalState::Done => self.seconds += seconds,
            FinalState::Failed => self.recent_failures = self.recent_failures.saturating_add(tasks),
            FinalState::Deleted | FinalState::Unrun => {}
        }
    }

    /// For tasks that are to run again.
    pub fn take_back(&mut self, fate: FinalState, tasks: u32) {
        let count = self.count_of(fate);
        *count = count.saturating_sub(tasks);
        self.recent_failures = 0;
    }

    fn count_of(&mut self, fate: FinalState) -> &mut u32 {
        match fate {
            FinalState::Done => &mut self.done,
            FinalState::Failed => &mut self.failed,
            FinalState::Deleted => &mut self.deleted,
            FinalState::Unrun => &mut self.unrun,
        }
    }
}
