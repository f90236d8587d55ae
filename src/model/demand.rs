//! All that the scheduler needs to know of a job. Jobs with equal demands share a category.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ids::ReservationId;
use super::is_default;
use super::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Demand {
    pub owner: String,
    pub group: String,
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub hard: Requests,
    #[serde(skip_serializing_if = "is_default")]
    pub soft: Requests,
    #[serde(skip_serializing_if = "is_default")]
    pub parallel: Option<Parallel>,
    #[serde(skip_serializing_if = "is_default")]
    pub master_queues: Vec<String>,
    /// Starts at once or never (`-now y`), and needs an interactive queue.
    #[serde(skip_serializing_if = "is_default")]
    pub immediate: bool,
    /// Its streams are those of a `qrsh` or `qlogin`.
    #[serde(skip_serializing_if = "is_default")]
    pub attached: bool,
    /// They come as bytes, which an agent can carry.
    #[serde(skip_serializing_if = "is_default")]
    pub streamed: bool,
    /// Root has submitted it on a host that is no administrative one, so it must not run on the spool's own machine.
    #[serde(skip_serializing_if = "is_default")]
    pub avoids_master: bool,
    /// Resources are set aside for it while it waits (`-R y`).
    #[serde(skip_serializing_if = "is_default")]
    pub reserve: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub reservation: Option<ReservationId>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i16,
    #[serde(skip_serializing_if = "is_default")]
    pub share: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub override_tickets: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Timestamp>,
}

impl Demand {
    pub fn min_slots(&self) -> u32 {
        self.parallel.as_ref().map_or(1, |parallel| parallel.slots.min())
    }

    /// How many resources and queues it names.
    pub fn request_count(&self) -> usize {
        [&self.hard, &self.soft].iter().map(|requests| requests.resources.len() + requests.queues.len()).sum::<usize>()
            + self.master_queues.len()
    }

    /// Follows a machine to its new name.
    pub fn rename_host(&mut self, old: &str, new: &str) {
        let resources = self.hard.resources.iter_mut().chain(&mut self.soft.resources);
        for resource in resources.filter(|resource| resource.name == "hostname" && resource.value == old) {
            resource.value = new.to_owned();
        }
        for wanted in self.hard.queues.iter_mut().chain(&mut self.soft.queues).chain(&mut self.master_queues) {
            if let Some((queue, _)) = wanted.split_once('@').filter(|(_, host)| *host == old) {
                *wanted = format!("{queue}@{new}");
            }
        }
    }

    pub fn requests_mut(&mut self, strength: Strength) -> &mut Requests {
        match strength {
            Strength::Hard => &mut self.hard,
            Strength::Soft => &mut self.soft,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strength {
    #[default]
    Hard,
    Soft,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requests {
    pub resources: Vec<Resource>,
    pub queues: Vec<String>,
}

/// A request as written; its value is read by the type that the complex has when it is judged.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resource {
    pub name: String,
    pub value: String,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parallel {
    /// A name or a wildcard.
    pub environment: String,
    pub slots: SlotRanges,
}

/// The slot counts that a job accepts, as inclusive ranges.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SlotRanges(pub Vec<(u32, u32)>);

impl SlotRanges {
    /// Grid Engine's upper end of an open range.
    pub const OPEN: u32 = 9_999_999;

    pub fn exactly(slots: u32) -> SlotRanges {
        SlotRanges(vec![(slots, slots)])
    }

    pub fn min(&self) -> u32 {
        self.0.iter().map(|(low, _)| *low).min().unwrap_or(1)
    }

    pub fn largest_up_to(&self, limit: u32) -> Option<u32> {
        self.0.iter().filter(|(low, _)| *low <= limit).map(|(_, high)| limit.min(*high)).max()
    }
}

impl fmt::Display for SlotRanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |&(low, high): &(u32, u32)| if low == high { low.to_string() } else { format!("{low}-{high}") };
        f.write_str(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}
