//! All that the scheduler needs to know of a job. Jobs with equal demands share a category.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::aliases::{self, Meaning};
use super::ids::ReservationId;
use super::is_default;
use super::time::Timestamp;
use super::value::ValueType;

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
    /// For a parallel job's script, each in place of a hard request of the same name.
    #[serde(skip_serializing_if = "is_default")]
    pub master_resources: Vec<Resource>,
    /// The same for its other slots, whose queues must be among the hard ones too.
    #[serde(skip_serializing_if = "is_default")]
    pub slave: Requests,
    /// In place of the parallel environment's rule (`-par`).
    #[serde(skip_serializing_if = "is_default")]
    pub allocation: Option<Allocation>,
    /// For the host of the script, which then is left out when the other slots are spread.
    #[serde(skip_serializing_if = "is_default")]
    pub master_allocation: Option<Allocation>,
    /// With `-tcon y`, 1 until the job is admitted, and then the size of its array. Arrays of different sizes have different chances.
    #[serde(skip_serializing_if = "is_default")]
    pub tasks_together: u32,
    /// In place of the owner's first (`-dept`).
    #[serde(skip_serializing_if = "is_default")]
    pub department: Option<String>,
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
    /// When `qspool front` was used on it. Its owner's jobs wait behind it, unless they have a later time.
    #[serde(skip_serializing_if = "is_default")]
    pub front: Option<Timestamp>,
}

impl Resource {
    /// In bytes or seconds, if it is a limited request for memory or time.
    pub fn amount(&self) -> Option<f64> {
        self.amount_of(aliases::meaning(&self.name)?.kind())
    }

    pub fn amount_of(&self, kind: ValueType) -> Option<f64> {
        kind.parse(&self.value)?.number().filter(|amount| amount.is_finite() && *amount > 0.0)
    }
}

impl Demand {
    pub fn min_slots(&self) -> u32 {
        self.parallel.as_ref().map_or(1, |parallel| parallel.slots.min())
    }

    pub fn max_slots(&self) -> u32 {
        self.parallel.as_ref().and_then(|parallel| parallel.slots.largest_up_to(SlotRanges::OPEN)).unwrap_or(1)
    }

    /// How many resources and queues it names.
    pub fn request_count(&self) -> usize {
        self.all_resources().count() + self.all_queues().count()
    }

    pub fn all_resources(&self) -> impl Iterator<Item = &Resource> {
        [&self.hard.resources, &self.soft.resources, &self.master_resources, &self.slave.resources]
            .into_iter()
            .flatten()
    }

    pub fn all_queues(&self) -> impl Iterator<Item = &String> {
        [&self.hard.queues, &self.soft.queues, &self.master_queues, &self.slave.queues].into_iter().flatten()
    }

    pub fn resource_lists_mut(&mut self) -> [&mut Vec<Resource>; 4] {
        [&mut self.hard.resources, &mut self.soft.resources, &mut self.master_resources, &mut self.slave.resources]
    }

    pub fn queue_lists_mut(&mut self) -> [&mut Vec<String>; 4] {
        [&mut self.hard.queues, &mut self.soft.queues, &mut self.master_queues, &mut self.slave.queues]
    }

    /// Whether the script's slot needs other resources than the rest.
    pub fn has_resources_by_role(&self) -> bool {
        !self.master_resources.is_empty() || !self.slave.resources.is_empty()
    }

    /// Whether an instance may suit the script and not the other slots, or the other way round.
    pub fn has_roles(&self) -> bool {
        self.has_resources_by_role() || !self.master_queues.is_empty() || !self.slave.queues.is_empty()
    }

    pub fn is_in_front_of(&self, other: &Demand) -> bool {
        self.front > other.front && self.owner == other.owner
    }

    pub fn is_concurrent(&self) -> bool {
        self.tasks_together > 0
    }

    /// Slurm cannot be asked for resources by role, or to start tasks together.
    pub fn is_beyond_slurm(&self) -> bool {
        self.has_resources_by_role() || self.master_allocation.is_some() || self.is_concurrent()
    }

    /// The hard requests that hold for the script's slot, or for each of the others.
    pub fn resources_for(&self, is_master: bool) -> Cow<'_, [Resource]> {
        let own = if is_master { &self.master_resources } else { &self.slave.resources };
        if own.is_empty() {
            return Cow::Borrowed(&self.hard.resources);
        }
        let common = self.hard.resources.iter().filter(|common| own.iter().all(|own| own.name != common.name));
        common.chain(own).cloned().collect()
    }

    pub fn memory_and_time(&self) -> Vec<Resource> {
        let is_either = |name: &str| matches!(aliases::meaning(name), Some(Meaning::Memory(_) | Meaning::RunTime));
        self.resources_for(true).iter().filter(|resource| is_either(&resource.name)).cloned().collect()
    }

    /// With these in place of its hard requests of the same names.
    pub fn with_requests(&self, requests: &[Resource]) -> Demand {
        let mut demand = self.clone();
        for own in &mut demand.hard.resources {
            if let Some(request) = requests.iter().find(|request| request.name == own.name) {
                own.value.clone_from(&request.value);
            }
        }
        demand
    }

    /// Follows a machine to its new name.
    pub fn rename_host(&mut self, old: &str, new: &str) {
        let resources = self.resource_lists_mut().into_iter().flatten();
        for resource in resources.filter(|resource| resource.name == "hostname" && resource.value == old) {
            resource.value = new.to_owned();
        }
        for wanted in self.queue_lists_mut().into_iter().flatten() {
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

/// How a parallel job's slots are spread over hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Allocation {
    OneHost,
    FillUp,
    RoundRobin,
    PerHost(u32),
}

impl Allocation {
    pub fn parse(text: &str) -> Option<Allocation> {
        match text {
            "$pe_slots" => Some(Allocation::OneHost),
            "$fill_up" => Some(Allocation::FillUp),
            "$round_robin" => Some(Allocation::RoundRobin),
            _ => text.parse().ok().filter(|slots| *slots > 0).map(Allocation::PerHost),
        }
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Allocation::OneHost => f.write_str("$pe_slots"),
            Allocation::FillUp => f.write_str("$fill_up"),
            Allocation::RoundRobin => f.write_str("$round_robin"),
            Allocation::PerHost(slots) => slots.fmt(f),
        }
    }
}

/// Which of a parallel job's slots a request is for (`-scope`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Global,
    Master,
    Slave,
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
