//! Queues and hosts that somebody has closed: who, when and why.

use serde::{Deserialize, Serialize};

use super::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// As `user@host`.
    pub by: String,
    pub given: Timestamp,
    pub reason: Option<String>,
}

/// It holds for all of a host's queues, also for later ones, and leaves their own states as they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub note: Note,
    /// Until then, jobs still start if their limit ends before.
    pub at: Option<Timestamp>,
}

impl Drain {
    /// `None` once no job starts any more.
    pub fn pending(&self, now: Timestamp) -> Option<Timestamp> {
        self.at.filter(|at| now < *at)
    }
}
