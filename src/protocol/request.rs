//! Requests.

use serde::{Deserialize, Serialize};

use super::{LinkReport, TaskRequest};
use crate::model::cache::{Footprints, Sampling};
use crate::model::config::{Edit, Kind, Mode, Object};
use crate::model::demand::Resource;
use crate::model::ids::JobId;
use crate::model::job::{Holds, JobSpec};
use crate::model::queue::Condition;
use crate::model::refusal::Validation;
use crate::model::reservation::Booking;
use crate::model::selection::JobTasks;
use crate::model::selection::{JobName, Selection};
use crate::model::setting::Setting;
use crate::model::tasks::TaskRange;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Submit {
        spec: Box<JobSpec>,
        checks: Checks,
    },
    Resubmit {
        jobs: Selection,
        holds: Holds,
    },
    Alter {
        jobs: Selection,
        settings: Vec<Setting>,
        checks: Checks,
    },
    Delete {
        jobs: Selection,
        force: bool,
    },
    Control {
        commands: Vec<Command>,
        force: bool,
    },
    Configure(Change),
    Import(Box<Import>),
    /// Of these users, or of everyone.
    ClearUsage(Vec<String>),
    Reserve {
        booking: Box<Booking>,
        only_verify: bool,
    },
    Unreserve {
        names: Vec<String>,
        users: Vec<String>,
        force: bool,
    },
    Reservations {
        names: Vec<String>,
        users: Vec<String>,
    },
    WholeConfig,
    SetMode(Mode),
    Dispatch,
    /// No names means all objects of the kind.
    Objects {
        kind: Kind,
        names: Vec<String>,
    },
    List(Box<Query>),
    /// No jobs means why each waiting one waits.
    Describe(Vec<JobName>),
    Quotas(QuotaQuery),
    /// A dispatcher answers once there is news; without one, the answer comes at once.
    Wait {
        job: JobId,
        seen: Seen,
    },
    Scheduler,
    /// Copies the spool into this folder, which is empty.
    Backup(bstr::BString),
    /// Reads the whole database, to find any damage.
    CheckDatabase,
    /// A dispatcher gives up the lock for the caller.
    StepDown,
    /// Only what every request does first: accounts for the runs that have ended.
    Collect,
    /// What the running jobs' accounting records would be if they ended now.
    Running,
    Shares,
    Statistics {
        /// It wants the gauges too, and does not count as a reading.
        is_scrape: bool,
    },
    ResetStatistics,
    Why(JobId, Option<TaskRange>),
    /// The waiting jobs that no queue can ever run.
    Hopeless,
    /// The first task in the error state among these jobs and all that they wait for.
    Stuck(Vec<JobTasks>),
    /// Where the job's tasks write, or have written.
    Logs(JobId),
    /// Submits a job's failed tasks anew.
    Retry(JobId, Holds),
    /// From the link of this name.
    Link(String, Box<LinkReport>),
    Inherit(Box<TaskRequest>),
    /// From a link: the accounting line of a parallel job's task.
    AccountTask(String),
    /// Where the job's accounting lines are.
    Accounted(JobId),
    IndexAccounting,
    /// `None` turns cache sampling off.
    SetSampling(Option<Sampling>),
    SetFootprints(Footprints),
    Cache,
    /// Some of the rows behind this one.
    CacheRows {
        after: i64,
    },
    /// Looks for GPUs again, with this program.
    FindCards(bstr::BString),
    /// The same, among those that this `CUDA_VISIBLE_DEVICES` leaves.
    FindVisibleCards(bstr::BString, String),
}

impl Request {
    pub fn holds(jobs: Selection, set: Holds, release: Holds) -> Request {
        Request::Alter { jobs, settings: vec![Setting::Holds { set, release }], checks: Checks::default() }
    }

    pub fn changes_something(&self) -> bool {
        use Request::*;
        match self {
            Submit { checks, .. } | Alter { checks, .. } => checks.validation.verdict_horizon().is_none(),
            Reserve { only_verify, .. } => !only_verify,
            Import(_) | ClearUsage(_) | Unreserve { .. } | ResetStatistics | FindCards(_) | FindVisibleCards(..) => {
                true
            }
            SetSampling(_) | SetFootprints(_) | AccountTask(_) | Retry(..) | IndexAccounting => true,
            Why(..) | Hopeless | Stuck(_) | Logs(_) | Accounted(_) => false,
            // A report says how things are, and can be repeated without a token.
            Link(..) | Inherit(_) => false,
            Running | Shares | Statistics { .. } | Cache | CacheRows { .. } => false,
            Reservations { .. } | WholeConfig | Backup(_) | CheckDatabase | StepDown => false,
            Resubmit { .. } | Delete { .. } | Control { .. } | Configure(_) | SetMode(_) | Dispatch => true,
            Objects { .. } | List(_) | Describe(_) | Quotas(_) | Wait { .. } | Scheduler | Collect => false,
        }
    }
}

/// How a new or changed job is checked.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    pub validation: Validation,
    /// What is unknown here is dropped or mapped instead of refused.
    pub lenient: bool,
    /// Somebody is watching, so likely mistakes are worth a warning.
    pub advise: bool,
    /// The script that `jsv_url` names has passed the job.
    pub is_verified: bool,
    /// The command goes on to wait for the job, so its start matters more than its number.
    pub is_awaited: bool,
}

/// One option of `qmod`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub action: Action,
    pub subject: Subject,
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Disable,
    Enable,
    Suspend,
    Unsuspend,
    ClearError,
    Reschedule,
    /// Drops a queue's jobs at once (`qconf -cq`).
    Purge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    Jobs,
    Queues,
    Either,
}

/// A change to the configuration. It happens wholly or not at all.
#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Add(Kind, Vec<Object>),
    Modify(Kind, Vec<Object>),
    /// These become all the objects of their kind.
    ReplaceAll(Kind, Vec<Object>),
    Remove(Kind, Vec<String>),
    /// A target is `OBJECT`, `QUEUE@HOST` or `SET/RULE`.
    Edit {
        kind: Kind,
        targets: Vec<String>,
        edit: Edit,
        fields: Vec<(String, String)>,
    },
    Members {
        join: bool,
        users: Vec<String>,
        sets: Vec<String>,
    },
    AddLocalHost(String),
    AddHost {
        name: String,
        via: String,
        /// In `all.q`, if not the usual number.
        slots: Option<u32>,
        gpus: u32,
        /// It takes this machine's place.
        replaces: Option<String>,
        /// The variables with which `ssh` has reached it.
        #[serde(default)]
        environment: crate::model::details::Environment,
    },
    /// With all that names it.
    RemoveHost(String),
    AddRule {
        set: String,
        rule: String,
    },
    RemoveRule {
        set: String,
        rule: String,
    },
    /// Of the share tree's nodes at these paths.
    SetShares {
        nodes: Vec<(String, u32)>,
        may_add: bool,
    },
    RemoveNodes(Vec<String>),
    /// These become the whole configuration.
    Everything(Vec<(Kind, Object)>),
}

/// What is taken over from a Grid Engine cell.
#[derive(Debug, Serialize, Deserialize)]
pub struct Import {
    pub objects: Vec<(Kind, Object)>,
    /// The path of its accounting file.
    pub accounting: Option<bstr::BString>,
    pub last_job: JobId,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Whose jobs; none means the caller's.
    pub users: Vec<String>,
    pub states: States,
    pub queues: QueueFilter,
    pub with_instances: bool,
    /// With these hosts, or all if there are none.
    pub with_hosts: Option<Vec<String>>,
    /// Only hosts that have this free.
    pub host_resources: Vec<Resource>,
    /// With these resources of each instance and host, or all if there are none.
    pub with_resources: Option<Vec<String>>,
    pub with_standing: bool,
    pub with_requests: bool,
    /// Only these, if any are named. A name stands for the live jobs that have it, or else for the caller's latest.
    pub jobs: Vec<JobName>,
    /// A name stands for all of the caller's finished jobs that have it, too.
    pub with_namesakes: bool,
    /// Of finished jobs, only those with a higher number.
    pub finished_after: JobId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct States {
    pub waiting: bool,
    pub running: bool,
    pub suspended: bool,
    /// Jobs under any of these holds.
    pub held: Holds,
    pub finished: Finished,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Finished {
    #[default]
    None,
    /// As many as `finished_jobs` says.
    Recent,
    All,
}

impl States {
    pub fn live() -> States {
        States { waiting: true, running: true, suspended: true, ..States::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueFilter {
    pub names: Vec<String>,
    pub resources: Vec<Resource>,
    pub environments: Vec<String>,
    /// Users of whom one must have access.
    pub users: Vec<String>,
    pub condition: Option<Condition>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaQuery {
    /// Users, projects, parallel environments, queues and hosts. No users means the caller.
    pub members: [Vec<String>; 5],
    pub resources: Vec<String>,
}

/// What a waiter already knows of its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    /// A position in the history.
    pub endings: i64,
    pub tasks_in_error: u32,
    pub started: bool,
}
