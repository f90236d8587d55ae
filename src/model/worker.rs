//! A worker: one allocation in Slurm, which runs one user's tasks until it is idle or its time is up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::ids::{HostId, RunId, WorkerId};
use super::pool::{self, Pool, Shape};
use super::progress::Lease;
use super::remote::Remote;
use super::time::{Backoff, Timestamp};

/// Before the next request, after workers have failed.
const PAUSE: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(1800) };
const PROBATION: Duration = Duration::from_secs(60);

/// Whom a worker runs as, and Slurm charges for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub user: String,
    pub group: String,
}

impl Tenant {
    pub fn of(demand: &Demand) -> Tenant {
        Tenant { user: demand.owner.clone(), group: demand.group.clone() }
    }

    pub fn owns(&self, demand: &Demand) -> bool {
        self.user == demand.owner && self.group == demand.group
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worker {
    pub id: WorkerId,
    pub host: String,
    /// As it was when the worker was asked for.
    pub pool: Pool,
    pub tenant: Tenant,
    pub asked: Timestamp,
    /// Its job in Slurm, which is followed like a run's.
    pub remote: Remote,
    pub lease: Option<Lease>,
    /// Once its link has reached it.
    pub resources: Option<NodeResources>,
    /// Why its link does not reach it just now.
    pub outage: Option<String>,
    pub duty: Duty,
    /// When it last had a task, or as a request, when the backlog last needed it.
    pub last_needed: Timestamp,
    /// When it last reported on its tasks.
    pub last_heard: Timestamp,
    /// Those that have come to their own end on it.
    pub finished_tasks: u64,
    /// By all its tasks that have ended, in core-seconds.
    pub occupied: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Duty {
    #[default]
    Serving,
    /// It takes no further task.
    Draining,
    /// It has no task, and has been told to leave at that moment.
    Dismissed(Timestamp),
}

/// What a worker finds in its allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeResources {
    pub node: String,
    /// The root of its remote run folder, on the node.
    pub folder: String,
    pub slots: u32,
    /// In bytes.
    pub memory: u64,
    /// As CUDA calls them.
    pub gpus: Vec<String>,
}

/// A worker as a pass sees it.
#[derive(Clone, Debug)]
pub struct Availability {
    pub worker: WorkerId,
    pub host: HostId,
    pub tenant: Tenant,
    /// Its `time` is what is left.
    pub shape: Shape,
    pub is_in_last_tenth: bool,
}

impl WorkerId {
    /// What stands for it in the link to Slurm. No job has the number 0.
    pub fn as_run(self) -> RunId {
        RunId { serial: self.0, ..RunId::default() }
    }

    pub fn of_run(run: RunId) -> Option<WorkerId> {
        Some(WorkerId(run.serial)).filter(|id| id.as_run() == run)
    }

    /// No host has a name like it.
    pub fn link(self, host: &str) -> String {
        format!("{self}@{host}")
    }

    pub fn of_link(link: &str) -> Option<(WorkerId, &str)> {
        let (id, host) = link.split_once('@')?;
        Some((id.parse().ok()?, host))
    }
}

impl Worker {
    pub fn link(&self) -> String {
        self.id.link(&self.host)
    }

    pub fn slurm_id(&self) -> Option<&str> {
        self.remote.slurm.as_ref().map(|(id, _)| id.as_str())
    }

    pub fn dismissed_at(&self) -> Option<Timestamp> {
        if let Duty::Dismissed(moment) = self.duty { Some(moment) } else { None }
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissed_at().is_some()
    }

    /// It will take tasks, and has yet to be reached.
    pub fn is_coming(&self) -> bool {
        self.duty == Duty::Serving && self.resources.is_none()
    }

    pub fn has_link(&self) -> bool {
        self.lease.is_some() && !self.is_dismissed()
    }

    /// `None` unless Slurm has named an end.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        Some(self.lease?.end?.since(now))
    }

    pub fn length(&self) -> Option<Duration> {
        self.lease.and_then(|lease| Some(lease.end?.since(lease.start?)))
    }

    pub fn is_in_last_tenth(&self, now: Timestamp) -> bool {
        self.time_left(now).zip(self.length()).is_some_and(|(left, length)| left <= length / 10)
    }

    /// What the next worker is likely to hold.
    pub fn shape(&self) -> Option<Shape> {
        let (NodeResources { slots, memory, gpus, .. }, _) = self.resources.as_ref().zip(self.lease)?;
        let time = self.length().map_or(Duration::MAX, pool::usable_time);
        Some(Shape { slots: *slots, memory: Some(*memory), gpus: gpus.len() as u32, time })
    }

    /// `None` unless it takes tasks.
    pub fn availability(&self, host: HostId, now: Timestamp) -> Option<Availability> {
        let shape = Shape { time: self.time_left(now).unwrap_or(Duration::MAX), ..self.shape()? };
        if self.duty != Duty::Serving || self.outage.is_some() || self.remote.is_suspended || shape.time.is_zero() {
            return None;
        }
        let (tenant, is_in_last_tenth) = (self.tenant.clone(), self.is_in_last_tenth(now));
        Some(Availability { worker: self.id, host, tenant, shape, is_in_last_tenth })
    }

    /// `None` if it has never had a node.
    pub fn record(&self, end: Timestamp) -> Option<WorkerRecord> {
        let Lease { cpus, start, .. } = self.lease?;
        let (host, tenant) = (self.host.clone(), self.tenant.clone());
        Some(WorkerRecord { host, tenant, cpus, start: start?, end, occupied: self.occupied })
    }
}

/// A worker as users are shown it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerStatus {
    pub host: String,
    pub user: String,
    pub slurm_id: Option<String>,
    pub stage: Stage,
    /// Why it waits, or cannot be reached.
    pub reason: Option<String>,
    pub node: Option<String>,
    pub slots: u32,
    pub used: u32,
    pub time_left: Option<Duration>,
    pub is_in_last_tenth: bool,
}

impl WorkerStatus {
    /// Whether it waits for one of Slurm's reasons that time does not mend.
    pub fn is_stuck(&self) -> bool {
        const LASTING: [&str; 8] = [
            "PartitionConfig",
            "PartitionTimeLimit",
            "PartitionNodeLimit",
            "JobHeld",
            "BadConstraints",
            "Invalid",
            "NotAllowed",
            "PerJob",
        ];
        let is_lasting = |reason: &String| LASTING.iter().any(|part| reason.contains(part));
        self.stage == Stage::Waiting && self.reason.as_ref().is_some_and(is_lasting)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Waiting,
    Starting,
    Running,
    Draining,
    Suspended,
    Unreachable,
    Leaving,
}

/// What a worker has cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerRecord {
    pub host: String,
    pub tenant: Tenant,
    pub cpus: u32,
    pub start: Timestamp,
    pub end: Timestamp,
    /// In core-seconds.
    pub occupied: f64,
}

/// One user's workers on a host have failed so many times in a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureStreak {
    pub host: String,
    pub user: String,
    pub failures: u32,
    pub last: Timestamp,
    pub reason: String,
    /// The last had finished tasks first, so a finished task alone does not show that all is well again.
    pub had_served: bool,
}

impl FailureStreak {
    pub fn next_try(&self) -> Timestamp {
        self.last + PAUSE.after(self.failures.saturating_sub(1))
    }

    /// Whether a task that finishes at this moment ends it.
    pub fn is_mended_at(&self, now: Timestamp) -> bool {
        !self.had_served || now.since(self.next_try()) >= PROBATION
    }

    /// A clock that is set back ends the pause.
    pub fn is_pausing(&self, now: Timestamp) -> bool {
        (self.last..self.next_try()).contains(&now)
    }
}
