//! Queue instances: their settings and their states.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::complex::Values;
use super::ids::{ComplexId, EnvironmentId, HostId, InstanceId, InstanceName, QueueId};

use super::maintenance::Note;
use super::value::Value;

#[derive(Clone, Debug)]
pub struct Instance {
    pub name: InstanceName,
    pub queue: QueueId,
    pub host: HostId,
    /// Shared by the hosts on which a queue has the same values.
    pub settings: Rc<QueueSettings>,
    /// The instances that it suspends as a whole, each once it has so many slots in use.
    pub subordinates: Vec<(InstanceId, u32)>,
    /// The first instance of its queue that any job gets the same answers from, unless it asks for a host by name.
    pub twin: InstanceId,
}

#[derive(Clone, Debug)]
pub struct QueueSettings {
    pub sequence: u32,
    pub slots: u32,
    pub batch: bool,
    pub interactive: bool,
    pub environments: Vec<EnvironmentId>,
    pub access: Access,
    /// Users who may switch the queue without being operators.
    pub owners: Vec<String>,
    /// `complex_values`, and the settings that are complexes too, such as `slots` and `h_rt`.
    pub offers: Values,
    pub load_thresholds: Vec<Threshold>,
    pub suspend_thresholds: Vec<Threshold>,
    /// While one of them is passed, so many jobs are suspended in each interval; afterwards, resumed.
    pub suspend_count: u32,
    pub suspend_interval: Duration,
    pub subordinates: Subordinates,
    pub calendar: Option<String>,
    pub rerun: bool,
    pub starts_disabled: bool,
    pub nice: i32,
    pub scratch: String,
    pub shell: String,
    pub start_mode: StartMode,
    pub notify: Duration,
    pub prolog: Option<String>,
    pub epilog: Option<String>,
    pub methods: Methods,
    pub limits: Limits,
}

impl QueueSettings {
    /// `BIP`, or `N` for none.
    pub fn type_letters(&self) -> String {
        let kinds = [(self.batch, 'B'), (self.interactive, 'I'), (!self.environments.is_empty(), 'P')];
        let letters: String = kinds.iter().filter(|(has, _)| *has).map(|(_, letter)| letter).collect();
        if letters.is_empty() { "N".to_owned() } else { letters }
    }
}

#[derive(Clone, Debug)]
pub struct Threshold {
    pub complex: ComplexId,
    pub value: Value,
    pub as_written: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subordinates {
    /// Each is suspended once this queue has so many slots in use, or else all.
    Whole(Vec<(String, Option<u32>)>),
    /// Single jobs are suspended, until this queue and those have no more than `slots` in use together.
    BySlot { slots: u32, queues: Vec<Subordinate> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subordinate {
    pub queue: String,
    /// The highest gives way first.
    pub sequence: u32,
    pub longest_first: bool,
}

impl Subordinates {
    pub fn names(&self) -> Vec<&String> {
        match self {
            Subordinates::Whole(queues) => queues.iter().map(|(name, _)| name).collect(),
            Subordinates::BySlot { queues, .. } => queues.iter().map(|entry| &entry.queue).collect(),
        }
    }
}

/// A site's own ways to start, stop, resume and kill jobs: each a command, or a signal's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Methods {
    pub starter: Option<String>,
    pub suspend: Option<String>,
    pub resume: Option<String>,
    pub terminate: Option<String>,
}

/// Something that a queue or a job can limit, with `s_NAME` and `h_NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limited {
    RunTime,
    Cpu,
    FileSize,
    Data,
    Stack,
    Core,
    Resident,
    Virtual,
}

impl Limited {
    /// With the names of the soft and the hard limit.
    pub const ALL: [(Limited, &str, &str); 8] = [
        (Self::RunTime, "s_rt", "h_rt"),
        (Self::Cpu, "s_cpu", "h_cpu"),
        (Self::FileSize, "s_fsize", "h_fsize"),
        (Self::Data, "s_data", "h_data"),
        (Self::Stack, "s_stack", "h_stack"),
        (Self::Core, "s_core", "h_core"),
        (Self::Resident, "s_rss", "h_rss"),
        (Self::Virtual, "s_vmem", "h_vmem"),
    ];

    pub fn grows_with_slots(self) -> bool {
        matches!(self, Self::Cpu | Self::Data | Self::Stack | Self::Resident | Self::Virtual)
    }
}

/// Seconds or bytes; infinite where there is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub soft: f64,
    pub hard: f64,
}

/// Only the things that are limited.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Limits(pub Vec<(Limited, Limit)>);

impl Limits {
    pub fn of(&self, what: Limited) -> Limit {
        let found = self.0.iter().find(|(limited, _)| *limited == what);
        found.map_or(Limit { soft: f64::INFINITY, hard: f64::INFINITY }, |(_, limit)| *limit)
    }
}

impl FromIterator<(Limited, Limit)> for Limits {
    fn from_iter<I: IntoIterator<Item = (Limited, Limit)>>(limits: I) -> Limits {
        Limits(limits.into_iter().filter(|(_, limit)| limit.soft.is_finite() || limit.hard.is_finite()).collect())
    }
}

bitflags::bitflags! {
    /// Why a queue instance takes no jobs. It is open when none applies.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Condition: u16 {
        const ALARM = 1;
        const SUSPEND_ALARM = 1 << 1;
        const CALENDAR_SUSPENDED = 1 << 2;
        const CALENDAR_DISABLED = 1 << 3;
        const DISABLED = 1 << 4;
        const UNREACHABLE = 1 << 5;
        const ERROR = 1 << 6;
        const SUBORDINATED = 1 << 7;
        const SUSPENDED = 1 << 8;
    }
}

impl Condition {
    pub const LETTERS: [(char, Condition); 9] = [
        ('a', Self::ALARM),
        ('A', Self::SUSPEND_ALARM),
        ('C', Self::CALENDAR_SUSPENDED),
        ('D', Self::CALENDAR_DISABLED),
        ('d', Self::DISABLED),
        ('u', Self::UNREACHABLE),
        ('E', Self::ERROR),
        ('S', Self::SUBORDINATED),
        ('s', Self::SUSPENDED),
    ];
    /// Those that also stop the jobs that run there.
    pub const STOPS_JOBS: Condition = Self::SUSPENDED.union(Self::SUBORDINATED).union(Self::CALENDAR_SUSPENDED);
    /// Those that last until someone acts.
    pub const NEEDS_ADMIN: Condition =
        Self::DISABLED.union(Self::SUSPENDED).union(Self::UNREACHABLE).union(Self::ERROR);

    /// Those that follow from calendars and thresholds.
    pub const COMES_BY_ITSELF: Condition =
        Self::ALARM.union(Self::SUSPEND_ALARM).union(Self::CALENDAR_SUSPENDED).union(Self::CALENDAR_DISABLED);

    pub fn letters(self) -> String {
        Self::LETTERS.iter().filter(|(_, flag)| self.contains(*flag)).map(|(letter, _)| letter).collect()
    }
}

/// The part of a queue instance's state that is stored; the rest follows from the situation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switches {
    pub condition: Condition,
    /// Why it is in the error state.
    pub error: Option<String>,
    /// On its being disabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StartMode {
    /// `#!` chooses the interpreter.
    Unix,
    /// The queue's shell runs every script.
    Posix,
    /// The queue's shell reads the script from its standard input.
    FromInput,
}
