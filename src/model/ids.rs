//! Identifiers: lasting ones that users see, and indices that hold for one configuration.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;
            fn from_str(text: &str) -> Result<Self, ParseIntError> {
                text.parse().map(Self)
            }
        }
    };
}

number!(
    /// Never reused within a spool.
    JobId(u32)
);
number!(
    /// A task's number as users see it. A job that is no array has the one task 1.
    TaskId(u32)
);
number!(
    /// A long script or a file of lines, which is stored apart from the jobs that have it.
    ScriptId(u32)
);
number!(
    /// An advance reservation.
    ReservationId(u32)
);
number!(
    /// Never reused within a spool.
    WorkerId(u64)
);

number!(
/// A list of predecessors that several jobs share.
ListId(u32)
);

/// One attempt at a job or task. The serial number tells attempts apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub job: JobId,
    pub task: TaskId,
    pub serial: u64,
}

impl RunId {
    /// Bounds that hold every run of a job, for ordered maps.
    pub fn all_of(job: JobId) -> std::ops::RangeInclusive<RunId> {
        RunId { job, ..RunId::default() }..=RunId { job, task: TaskId(u32::MAX), serial: u64::MAX }
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.job, self.task, self.serial)
    }
}

/// A job, or one task of an array: `7` or `7.3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskName {
    pub job: JobId,
    pub task: Option<TaskId>,
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            Some(task) => write!(f, "{}.{task}", self.job),
            None => write!(f, "{}", self.job),
        }
    }
}

/// A queue on a host: `all.q@node1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceName {
    pub queue: String,
    pub host: String,
}

impl fmt::Display for InstanceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.queue, self.host)
    }
}

index_vec::define_index_type! { pub struct ComplexId = u32; }
index_vec::define_index_type! { pub struct HostId = u32; }
index_vec::define_index_type! { pub struct QueueId = u32; }
index_vec::define_index_type! { pub struct InstanceId = u32; }
index_vec::define_index_type! { pub struct EnvironmentId = u32; }
index_vec::define_index_type! { pub struct RuleId = u32; }
