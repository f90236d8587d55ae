//! What requests are made of.

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::model::config::{Edit, Kind, Object, SettingPath};
use crate::model::demand::Resource;
use crate::model::details::Environment;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::queue::Condition;
use crate::model::refusal::Validation;
use crate::model::selection::JobName;
use crate::model::setting::Setting;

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

/// What `qspool retry` changes in the jobs that it names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Amendments {
    pub settings: Vec<Setting>,
    pub checks: Checks,
    /// With its path.
    pub script: Option<(BString, BString)>,
}

/// One option of `qmod`.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// Without a value, a field gets its default and an entry is removed.
    Set(Vec<(SettingPath, Option<String>)>),
    AddLocalHost(String),
    AddHosts {
        hosts: Vec<NewHost>,
        /// The variables with which `ssh` has reached them.
        environment: Environment,
        /// An imported cell has said which of them may submit.
        keeps_submit_hosts: bool,
        /// The command has named one host only, which may therefore change its role.
        is_single: bool,
        /// They take this machine's place.
        replaces: Option<String>,
    },
    /// From a command of protocol 3 or earlier.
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
        environment: Environment,
    },
    /// With all that names it.
    RemoveHost(String),
    /// Likewise, all or none.
    RemoveHosts(Vec<String>),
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewHost {
    pub name: String,
    pub via: String,
    /// It only submits.
    pub is_login: bool,
    /// In `all.q`, as the administrator has asked.
    pub slots: Option<u32>,
    /// As it was found there.
    pub processors: Option<u32>,
    pub gpus: u32,
}

impl NewHost {
    pub fn is_over_ssh(&self) -> bool {
        self.via.starts_with("ssh ")
    }

    /// Of the object that gets its `via`.
    pub fn kind(&self) -> Kind {
        if self.is_login { Kind::SubmitHost } else { Kind::Host }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// What runs have asked for and used so far, and how far arrays have come.
    pub with_progress: bool,
    pub with_directories: bool,
    /// Only these, if any are named. A name stands for the live jobs that have it, or else for the caller's latest.
    pub jobs: Vec<JobName>,
    /// A name stands for all of the caller's finished jobs that have it, too.
    pub with_namesakes: bool,
    /// Of finished jobs, only those with a higher number.
    pub finished_after: JobId,
    /// Of live jobs, only those of this session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drmaa_session: Option<String>,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaQuery {
    /// Users, projects, parallel environments, queues and hosts. No users means the caller.
    pub members: [Vec<String>; 5],
    pub resources: Vec<String>,
}

impl QuotaQuery {
    pub const USERS: usize = 0;
    pub const PROJECTS: usize = 1;
    pub const ENVIRONMENTS: usize = 2;
    pub const QUEUES: usize = 3;
    pub const HOSTS: usize = 4;

    pub fn of_everyone() -> QuotaQuery {
        let mut query = QuotaQuery::default();
        query.members[Self::USERS].push("*".to_owned());
        query
    }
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

impl Seen {
    pub fn has_no_ending(&self) -> bool {
        self.endings == Seen::default().endings
    }
}
