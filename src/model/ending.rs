//! The history's record of tasks that have left the spool: how they ended, and what their last run left.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::demand::Resource;
use super::gpu_use::GpuUse;
use super::ids::{InstanceName, JobId, TaskId};
use super::queue::Limited;
use super::run::{Status, Usage};
use super::streams::Streams;
use super::tally::FinalState;
use super::tasks::{TaskRange, TaskSet};
use super::time::Timestamp;

/// A cause of a run's or a task's end that the spool finds, and not a shepherd. It is stored in `render`'s words.
#[derive(Clone, Copy, Debug)]
pub enum EndReason<'a> {
    Rescheduled,
    /// For this job.
    Preempted(JobId),
    /// 99 or 100.
    SpecialExitStatus(u8),
    Signal(u8),
    OverLimit {
        what: Limited,
        is_soft: bool,
    },
    HostRestarted(&'a str),
    /// With what Slurm has done to it, if anything.
    WorkerEnded {
        slurm_id: Option<&'a str>,
        cause: Option<&'a str>,
    },
    LongerThanWorkers,
    WorkerOfNoUse,
    ShepherdsFailed,
    FailedPredecessor(JobId),
    FailedPeer(JobId),
    TooManyFailures(u32),
    NoRoomAtOnce,
    /// With the first obstacle.
    NoRoomEver(Option<&'a str>),
}

/// A line of history: tasks that have left the spool, and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub job: JobId,
    pub name: String,
    pub owner: String,
    pub array: Option<TaskRange>,
    pub tasks: TaskSet,
    pub submitted: Timestamp,
    pub ended: Timestamp,
    pub outcome: Outcome,
    /// Of its last run, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traces: Option<Box<Traces>>,
    /// Why they were in the error state, if they were deleted in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Those of them that were deleted while they waited for another run.
    #[serde(default, skip_serializing_if = "TaskSet::is_empty")]
    pub tried: TaskSet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traces {
    pub usage: Usage,
    /// How long it took. Format 2 has not recorded that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// Its hard requests for memory and time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Resource>,
    /// How many runs `-retry` has added.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub retries: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<BString>,
    pub streams: Streams,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub command_line: String,
    /// The limit that it was ended for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exceeded: Option<Limited>,
    /// The bytes that `h_vmem` allowed, if it has failed for no known cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_space: Option<f64>,
    /// Its errors have then spoken of memory.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub was_refused_memory: bool,
    /// As `user@host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_use: Option<GpuUse>,
}

impl Ending {
    pub fn fate(&self) -> FinalState {
        match &self.outcome {
            outcome if outcome.succeeded() => FinalState::Done,
            Outcome::Withdrawn | Outcome::Ran { deleted: true, .. } => FinalState::Deleted,
            Outcome::Failed { .. } if self.traces.is_none() => FinalState::Unrun,
            Outcome::Ran { .. } | Outcome::Failed { .. } => FinalState::Failed,
        }
    }

    /// How long its last run took.
    pub fn seconds(&self) -> Option<f64> {
        let Outcome::Ran { began, .. } = self.outcome else { return None };
        let measured = self.traces.as_ref().and_then(|traces| traces.seconds);
        Some(measured.unwrap_or_else(|| self.ended.since(began).as_secs_f64()))
    }

    /// `None` stands for the one task of a job that is no array.
    pub fn task_ids(&self) -> impl Iterator<Item = Option<TaskId>> + '_ {
        self.tasks.numbers().map(|position| self.array.map(|range| range.task_at(position)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Ran {
        instance: InstanceName,
        slots: u32,
        began: Timestamp,
        status: Status,
        deleted: bool,
        reason: Option<String>,
        #[serde(default, skip_serializing_if = "super::is_default")]
        is_over_limit: bool,
    },
    /// Deleted before it could run.
    Withdrawn,
    /// It cannot run any more.
    Failed {
        reason: String,
        /// It was to start at once, and there was no room.
        #[serde(default, skip_serializing_if = "super::is_default")]
        was_immediate: bool,
        /// Nothing was wrong with it, but `-max_fails` has stopped its array.
        #[serde(default, skip_serializing_if = "super::is_default")]
        was_spared: bool,
        /// The predecessor that has failed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        needed: Option<JobId>,
    },
}

impl Outcome {
    pub fn failure(reason: String) -> Outcome {
        Outcome::Failed { reason, was_immediate: false, was_spared: false, needed: None }
    }

    pub fn exit_status(&self) -> Option<u8> {
        match self {
            Outcome::Ran { status, .. } => Some(status.code()),
            Outcome::Withdrawn => None,
            Outcome::Failed { .. } => Some(1),
        }
    }

    /// By itself, and not because somebody deleted it.
    pub fn failed(&self) -> bool {
        !self.succeeded() && !matches!(self, Outcome::Withdrawn | Outcome::Ran { deleted: true, .. })
    }

    pub fn succeeded(&self) -> bool {
        matches!(self, Outcome::Ran { status: Status::Exited(0), deleted: false, reason: None, .. })
    }
}
