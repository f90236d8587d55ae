//! A job's priority, and the parts that it is the sum of.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub priority: f64,
    /// These three lie between 0 and 1, and are weighted to give the priority.
    pub relative_urgency: f64,
    pub relative_posix: f64,
    pub relative_tickets: f64,
    pub urgency: Urgency,
    pub tickets: Tickets,
    /// Its part of all jobs' tickets.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Urgency {
    pub resources: f64,
    pub waiting: f64,
    pub deadline: f64,
}

impl Urgency {
    pub fn total(self) -> f64 {
        self.resources + self.waiting + self.deadline
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tickets {
    pub overriding: f64,
    pub functional: f64,
    pub share_tree: f64,
}

impl Tickets {
    pub fn total(self) -> f64 {
        self.overriding + self.functional + self.share_tree
    }
}
