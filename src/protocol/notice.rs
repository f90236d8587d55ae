//! What a request did, piece by piece. `render::notices` puts it into Grid Engine's words.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::parameters::Action;
use crate::model::config::Kind;
use crate::model::ids::{InstanceName, JobId, ReservationId, TaskName};
use crate::model::job::DependencyKind;
use crate::model::selection::JobName;
use crate::model::tasks::{TaskRange, TaskSet};

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// Who asked, and where.
    pub user: String,
    pub host: String,
    pub notices: Vec<Notice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Submitted {
        job: JobId,
        name: String,
        array: Option<TaskRange>,
    },
    /// What lenient mode changed, or a likely mistake.
    Warning(String),
    /// Of `-w w`.
    Unsuitable,
    /// No obstacles means that the job can run.
    Verdict {
        job: JobId,
        obstacles: Option<Arc<[String]>>,
    },
    NotWaiting,
    /// Nothing was submitted: this script must pass the job first. The command runs it, so that it may call commands itself.
    NeedsVerifying {
        url: String,
        job: JobId,
    },
    Reserved(ReservationId),
    /// It is pending while its jobs are being stopped.
    Unreserved {
        id: ReservationId,
        is_pending: bool,
    },
    /// A node of the share tree has got these shares, or with none, is gone.
    Node {
        path: String,
        shares: Option<u32>,
    },

    Resumed {
        job: JobId,
        name: String,
        /// For an array.
        tasks: Option<(TaskRange, TaskSet)>,
        is_dry_run: bool,
    },
    /// The job, or these of its tasks, would again lack a predecessor's success.
    NotResumed {
        job: JobId,
        tasks: Option<(TaskRange, TaskSet)>,
        needed: JobId,
    },
    NothingToResume(JobId),
    InFront {
        job: JobId,
        owner: String,
    },

    Deleted(TaskName),
    DeletedTasks {
        job: JobId,
        tasks: String,
    },
    Deleting {
        task: TaskName,
        forced: bool,
    },
    AlreadyDeleting(JobId),

    /// The aspect is as in "modified job name of job 1".
    Altered {
        task: TaskName,
        aspect: String,
    },
    /// The aspect is as in "sets job share of job 1 to 4".
    Assigned {
        job: JobId,
        aspect: String,
        value: i64,
    },
    Predecessors {
        job: JobId,
        kind: DependencyKind,
        blocking: Arc<[JobId]>,
        exited: Vec<String>,
    },

    Task {
        task: TaskName,
        action: Action,
        result: Effected,
    },
    Rescheduled {
        task: TaskName,
        host: String,
        forced: bool,
    },
    NotRestartable(TaskName),
    NotStarted(TaskName),
    Queue {
        instance: InstanceName,
        action: Action,
        result: Effected,
    },

    Object {
        kind: Kind,
        name: String,
        happened: Happened,
    },
    Member {
        user: String,
        set: String,
        join: bool,
        result: Effected,
    },
    Remark(String),

    NoSuchJob {
        job: JobName,
        users: Vec<String>,
    },
    NoSuchTasks {
        job: JobId,
        tasks: TaskRange,
    },
    NoJobsOf(Vec<String>),
    NoSuchQueue(String),
    NoSuchQueueOrJob(String),
    Denied(String),

    /// Only on the way: it stands for a notice about each of these tasks.
    EachTask {
        job: JobId,
        array: Option<TaskRange>,
        tasks: TaskSet,
        change: TasksChange,
    },
    /// Only on the way: an earlier notice that has a long list, counted back among those, holds for this job too.
    AsBefore {
        job: JobId,
        back: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TasksChange {
    Hold,
    ErrorCleared,
    NotStarted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effected {
    Changed,
    Forced,
    AlreadySo,
}

impl Effected {
    pub fn of(changed: bool, force: bool) -> Effected {
        match (force, changed) {
            (true, _) => Effected::Forced,
            (_, true) => Effected::Changed,
            _ => Effected::AlreadySo,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Happened {
    Added,
    Modified,
    /// One field of it.
    Edited,
    Removed,
}

impl Notice {
    /// Its job, if it has a list that is often the same for many jobs.
    pub(super) fn job_of_long_list(&self) -> Option<JobId> {
        match self {
            Notice::Verdict { job, .. } | Notice::Predecessors { job, .. } => Some(*job),
            _ => None,
        }
    }

    /// Such a notice, of another job.
    pub(super) fn for_job(&self, other: JobId) -> Option<Notice> {
        let mut copy = self.clone();
        let (Notice::Verdict { job, .. } | Notice::Predecessors { job, .. }) = &mut copy else { return None };
        *job = other;
        Some(copy)
    }

    /// Whether part of the request could not be done.
    pub fn is_failure(&self) -> bool {
        use Notice::*;
        match self {
            NoSuchJob { .. }
            | NoSuchTasks { .. }
            | NoJobsOf(_)
            | NoSuchQueue(_)
            | NoSuchQueueOrJob(_)
            | Denied(_)
            | NotRestartable(_) => true,
            Verdict { obstacles, .. } => obstacles.is_some(),
            Member { result, .. } => *result == Effected::AlreadySo,
            _ => false,
        }
    }
}
