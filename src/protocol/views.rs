//! What listings show.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::BString;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::parameters::Seen;
use crate::model::accounting::Record;
use crate::model::cache::Sampling;
use crate::model::complex::Debit;
use crate::model::config::Mode;
use crate::model::demand::{Demand, Resource};
use crate::model::details::Details;
use crate::model::dialect::Dialect;
use crate::model::ending::Ending;
use crate::model::event::{Event, EventNumber};
use crate::model::fair_share::{Holder, Position};
use crate::model::finding::Point;
use crate::model::gpu_use::GpuUse;
use crate::model::ids::{InstanceName, JobId, TaskId, TaskName};
use crate::model::is_default;
use crate::model::job::{Dependency, DependencyKind, Job, TaskState};
use crate::model::maintenance::{Drain, Note};
use crate::model::queue::Condition;
use crate::model::quota::Filter;
use crate::model::reservation::Reservation;
use crate::model::run::{Grant, ResourceIds, Usage};
use crate::model::standing::Standing;
use crate::model::statistics::Reading;
use crate::model::tally::Tally;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::time::Timestamp;
use crate::model::value::ValueType;
use crate::model::worker::{FailureStreak, WorkerRecord, WorkerStatus};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub hosts: Vec<HostView>,
    pub instances: Vec<InstanceView>,
    /// Those that have started come first; within each part, by priority.
    pub rows: Vec<Row>,
    pub finished: Vec<Ending>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HostView {
    pub name: String,
    /// Its load values.
    pub readings: Vec<OfferView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
    pub resources: Vec<OfferView>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InstanceView {
    pub name: InstanceName,
    pub types: String,
    pub slots: u32,
    pub used: u32,
    pub reserved: u32,
    pub load: Option<f64>,
    pub load_per_processor: Option<f64>,
    pub arch: Option<String>,
    pub condition: Condition,
    /// Why it is in an alarm or error state.
    pub explanations: Vec<(Condition, String)>,
    /// On its being disabled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<Note>,
    /// Its host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
    pub resources: Vec<OfferView>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OfferView {
    pub name: String,
    /// `hl`, `qc` and so on.
    pub origin: String,
    pub kind: ValueType,
    pub text: String,
    pub number: Option<f64>,
}

/// A running task, or a job's waiting tasks that are in the same state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub job: JobId,
    pub name: CompactString,
    pub owner: CompactString,
    pub state: TaskState,
    pub priority: f64,
    pub submitted: Timestamp,
    pub slots: u32,
    /// The bytes that each task reserves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Option<(TaskRange, TaskSet)>,
    /// Why the first of them is in the error state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Box<RunView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standing: Option<Box<StandingView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<Box<RequestsView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub front: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Box<ProgressView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<BString>,
    /// On the way to the command: the next rows, which differ from this one in nothing else.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alike: Vec<AlikeRow>,
}

/// A row's job, name, priority and time of submission.
pub type AlikeRow = (JobId, CompactString, f64, Timestamp);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgressView {
    /// Of the whole job.
    pub tally: Tally,
    /// How many runs `-retry` has added for the row's first task.
    pub retries: u32,
    /// A run's hard requests for memory and time.
    pub requests: Vec<Resource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunView {
    pub task: TaskId,
    pub started: Timestamp,
    pub grant: Grant,
    /// Whether the job's script takes one of a parallel job's slots.
    pub script_takes_slot: bool,
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_use: Option<GpuUse>,
    #[serde(default, rename = "items")]
    pub resource_ids: Vec<ResourceIds>,
    /// The machine's cores, with those of this run in small letters.
    pub binding: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StandingView {
    pub standing: Standing,
    pub demand: Demand,
    pub department: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestsView {
    pub demand: Demand,
    /// What each hard request adds to the urgency.
    pub contributions: Vec<f64>,
    /// With only the predecessors that still exist.
    pub dependencies: Vec<Dependency>,
    pub binding: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Descriptions {
    pub jobs: Vec<Description>,
    /// Why queue instances take no jobs; `None` if the scheduler's settings keep reasons back.
    pub closures: Option<Vec<String>>,
    /// Asked of no job in particular: each reason for waiting, with its jobs.
    pub reasons: Vec<(String, Vec<JobId>)>,
    /// The spool's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dialect: Dialect,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    /// With only the predecessors that still exist.
    pub job: Job,
    /// Without the script.
    pub details: Details,
    pub is_command: bool,
    /// The type and number of each hard and soft request.
    pub values: Vec<(Resource, ValueType, f64)>,
    /// Those of them that are consumed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub consumables: Vec<(String, Debit)>,
    pub successors: Vec<(DependencyKind, JobId)>,
    pub runs: Vec<RunView>,
    pub reasons: Arc<[String]>,
    /// Only on the way: they were left out, since they are those of the job before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_reasons_as_before: bool,
}

/// One limit of a quota rule, for one user, project and so on.
#[derive(Debug, Serialize, Deserialize)]
pub struct QuotaLine {
    pub rule: String,
    pub resource: String,
    /// Nothing is used of what is not consumable.
    pub used: Option<String>,
    pub limit: String,
    /// Users, projects, parallel environments, queues and hosts.
    pub filters: [Option<Filter>; 5],
}

#[derive(Debug, Serialize, Deserialize)]
pub struct News {
    pub seen: Seen,
    pub endings: Vec<Ending>,
    pub errors: Vec<(TaskName, String)>,
    pub is_over: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Dispatched {
    /// Each with its job's name.
    pub started: Vec<(TaskName, String, Grant)>,
    /// Each with the job that it makes way for.
    #[serde(default)]
    pub preempted: Vec<(TaskName, JobId)>,
    pub profile: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReservationView {
    pub reservation: Reservation,
    pub is_running: bool,
    /// What is wrong with its queues.
    pub troubles: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShareView {
    pub holder: Holder,
    pub name: String,
    pub position: Position,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StatisticsView {
    pub reading: Reading,
    /// How many are in each state.
    pub tasks: Vec<(String, u64)>,
    /// By queue: those in use, and all.
    pub slots: BTreeMap<String, (u64, u64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CacheView {
    pub is_on: bool,
    pub sampling: Sampling,
    /// How the sampler last worked.
    pub note: String,
    pub mode: Mode,
    pub rows: u32,
    /// Those that placement has an estimate for.
    pub classes: usize,
    /// Each other host that is sampled, with its sampler's last word.
    #[serde(default)]
    pub hosts: Vec<(String, String)>,
}

/// Of one job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Explanation {
    pub id: JobId,
    pub name: String,
    pub points: Vec<Point>,
    /// Some that no person must release first.
    #[serde(default)]
    pub has_waiting_tasks: bool,
    /// Of the first task that has failed, or else of the last that has ended.
    pub log: Option<Box<Log>>,
    /// Of the first task that has failed in each other way.
    #[serde(default)]
    pub further_logs: Vec<Log>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Log {
    pub task: TaskName,
    pub streams: crate::model::streams::Streams,
    /// The bytes that `h_vmem` allowed a run which has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_space: Option<f64>,
    /// It is of an attempt before the last, which may have left no file there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_earlier: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredScript {
    /// As it was given, in this folder.
    pub path: BString,
    pub directory: BString,
    pub text: BString,
    pub directive_prefix: Option<BString>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SchedulerStatus {
    pub mode: Mode,
    /// The dispatcher's, if one runs.
    pub pid: Option<u32>,
    pub spool: String,
    #[serde(default)]
    pub shared: bool,
    pub running: usize,
    pub waiting: u64,
    /// The spool's own machine.
    #[serde(default)]
    pub host: String,
    /// The dispatcher runs a binary that has been replaced since.
    #[serde(default)]
    pub is_replaced: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FilePart {
    pub bytes: BString,
    /// Of the whole file.
    pub length: u64,
    pub inode: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LinkView {
    pub host: String,
    pub is_login: bool,
    pub is_admin: bool,
    pub may_submit: bool,
    pub is_over_ssh: bool,
    /// It is the same for all names of one machine, as far as their agents have said.
    pub machine: Option<String>,
    pub has_answered: bool,
    /// It has yet to say which runs it has started since the backup from which the spool is restored.
    pub is_awaited: bool,
    /// Why it cannot be reached.
    pub unreachable: Option<String>,
    pub behind: Option<Lag>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WorkersView {
    pub workers: Vec<WorkerStatus>,
    pub streaks: Vec<FailureStreak>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerCosts {
    pub records: Vec<WorkerRecord>,
    /// The row to go on behind, unless these are the last.
    pub next: Option<i64>,
}

/// How an agent differs from the dispatcher.
#[derive(Debug, Serialize, Deserialize)]
pub enum Lag {
    FirstRelease,
    OtherRelease(String),
    /// Its binary has been replaced, and it still carries a session or a task.
    Replaced,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningRecords {
    /// What the running jobs' accounting records would be if they ended now.
    pub records: Vec<Record>,
    /// The same as lines of the accounting file, in protocol 3 and earlier.
    pub lines: Vec<String>,
    /// The accounting file's length. What follows it may be about the same runs.
    pub accounted: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EventPage {
    pub events: Vec<(EventNumber, Event)>,
    /// The last that was looked at, whether or not it is shown.
    pub last: EventNumber,
    pub has_more: bool,
}

/// A card or a MIG instance that a host offers.
#[derive(Debug, Serialize, Deserialize)]
pub struct GpuView {
    pub host: String,
    pub id: String,
    pub model: Option<String>,
    /// In bytes, as is the next.
    pub memory: Option<u64>,
    pub memory_used: Option<u64>,
    /// From 0 to 1.
    pub utilisation: Option<f64>,
    /// The runs that have it, each with its owner.
    pub tasks: Vec<(TaskName, String)>,
}
