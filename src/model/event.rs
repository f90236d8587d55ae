//! An entry of the event log: who changed what, or what went wrong.

use serde::{Deserialize, Serialize};

use super::ids::JobId;
use super::time::Timestamp;

/// Numbers grow with each event, and are never used again.
pub type EventNumber = i64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    pub kind: EventKind,
    /// `None` if nobody has asked for it.
    pub user: Option<String>,
    /// Where the user was, or else where it happened.
    pub host: String,
    /// The job that it is about, and for a pre-emption, the one that this made way for.
    pub parties: Vec<Party>,
    /// A sentence in `render`'s words. If there is a user, that is its subject, and is left out.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    pub job: JobId,
    pub owner: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Configuration,
    Queue,
    Host,
    Deletion,
    Kill,
    Preemption,
    Hook,
    Mail,
}

impl Event {
    /// For somebody who is no operator: the states of queues and hosts, and what concerns their own jobs.
    pub fn is_shown_to(&self, user: &str) -> bool {
        matches!(self.kind, EventKind::Queue | EventKind::Host) || self.parties.iter().any(|party| party.owner == user)
    }
}
