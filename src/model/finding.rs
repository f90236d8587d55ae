//! What can be said of why a job waits, where it is, or how it has ended. `render` has the words.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::contact::Unreachable;
use super::demand::Resource;
use super::event::Event;
use super::holds::Holds;
use super::ids::{ComplexId, InstanceName, JobId, TaskName};
use super::job::{DependencyKind, Suspension};
use super::maintenance::Note;
use super::queue::Limited;
use super::refusal::{Horizon, Refusal};
use super::remote::Remote;
use super::run::Status;
use super::task_life::ErrorReason;
use super::tasks::{TaskRange, TaskSet};
use super::time::Timestamp;
use super::worker::{FailureStreak, WorkerStatus};

/// Why `qstat -j` says that tasks wait, besides what the scheduler's checks say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitReason {
    InError,
    Held,
    Dependencies,
    StartTime,
    TaskLimit,
    Deferred(Deferral),
}

/// A job waits for room in a cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deferral {
    pub mebibytes: f64,
    pub until: Timestamp,
}

/// How it is with a run on another host.
#[derive(Clone, Debug, PartialEq)]
pub struct RemoteRun {
    pub task: TaskName,
    pub host: String,
    pub remote: Remote,
    pub worker: Option<WorkerStatus>,
    pub unreachable: Option<Unreachable>,
}

/// One thing that `qspool why` has found.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    // Waiting tasks
    TasksWait(TaskRange, TaskSet),
    InError(ErrorReason),
    /// By one kind of hold.
    Held(Holds),
    WaitsFor {
        job: JobId,
        /// If it needs only these.
        tasks: Option<TaskRange>,
        name: String,
        kind: DependencyKind,
        is_hopeless: bool,
    },
    StartTime(Timestamp),
    CanNeverRun,
    QueueWithoutHosts(String),
    /// Nothing else says why it can never run.
    NoInstance,
    Obstacles(Horizon, Vec<(Refusal, Detail)>),
    /// Its own `-tc`, if that is below the cluster's limit.
    TaskLimit(Option<u32>),
    Deferred(Deferral),
    /// They start together with others that are held.
    AwaitsOtherTasks,
    Resting,
    /// The first few of the runs that it needs to end.
    AwaitsVictims(Vec<TaskName>),
    /// Out of these queues, once they have run for so long.
    MayPreempt(Vec<String>, Duration),
    /// The first of the tasks has failed, and is to have this attempt of so many.
    Retried {
        attempt: u32,
        attempts: u32,
        end_of_pause: Option<Timestamp>,
        raised: Vec<Resource>,
    },
    /// One of its owner's on a host where it waits for one.
    Worker(Box<WorkerStatus>),
    /// All that the host may have are other users'.
    WorkersAreOthers(String, u32),
    WorkersFail(Box<FailureStreak>),
    /// It has a reservation of `BACKFILL`.
    FirstInLine,
    /// That job's reservation is in its way. It begins at this moment, if that is known.
    BehindReservation(JobId, Option<Timestamp>),
    ManualMode,
    StartsNext,
    /// So many jobs, with the first of them.
    Ahead(usize, Option<JobId>),

    // Runs
    Remote(Box<RemoteRun>),
    Stopping(TaskName),
    MakingWay(TaskName),
    Suspended(TaskName, Suspension, InstanceName),
    Running(TaskName, InstanceName, Timestamp),

    /// The tasks, if it is an array, and when its last ended.
    Ended {
        how: End,
        tasks: Option<(TaskRange, TaskSet)>,
        at: Timestamp,
        /// The limit that they have met, and the most that one of them used of it.
        peak: Option<(Limited, f64)>,
        can_be_retried: bool,
        /// The predecessor that has kept them from running.
        needed: Option<JobId>,
    },
    /// The first of a task's lines from `--each-line`, and how many it has.
    Lines(TaskName, String, usize),
    /// A crash may have been for want of it: the bytes that `h_vmem` allowed.
    AddressSpace(f64),

    /// What the event log has of it.
    Logged(Box<Event>),
    /// So many further ones are not spelt out.
    More(usize, Omitted),
}

/// What only the spool knows of a refusal.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    None,
    /// Of a quota: each resource, with how much is used and allowed.
    Counters(Vec<(ComplexId, f64, f64)>),
    Unreachable(Unreachable),
    QueueError(String),
    /// Of a queue that is disabled for a reason.
    Disabled(Note),
    Drained(Note),
    /// The host is not overloaded, but is expected to be.
    LoadAdjustments,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Omitted {
    Runs,
    Predecessors,
    Ends,
    Workers,
}

/// Of one kind of thing, no more than so many are spelt out, or one more if that is all.
pub const MOST_SPELT_OUT: usize = 5;

/// How tasks have ended, as far as those that ended alike share a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// With the cause, if they were in the error state.
    Withdrawn(Option<String>),
    NeverRan(String),
    DeletedWhileRunning,
    DeletedBetweenRuns,
    Spoiled {
        reason: String,
        is_over_limit: bool,
    },
    Exited(Status),
}

impl End {
    /// By itself, and not because somebody deleted it.
    pub fn is_failure(&self) -> bool {
        !matches!(
            self,
            End::Withdrawn(_) | End::DeletedWhileRunning | End::DeletedBetweenRuns | End::Exited(Status::Exited(0))
        )
    }

    /// A copy would meet the same limit, or lack the same predecessor.
    pub fn is_worth_retrying(&self) -> bool {
        self.is_failure() && !matches!(self, End::NeverRan(_) | End::Spoiled { is_over_limit: true, .. })
    }
}

/// One plain sentence about a job, with the command that would help.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Point {
    pub text: String,
    pub cure: Option<String>,
}

impl Point {
    pub fn new(text: impl Into<String>) -> Point {
        Point { text: text.into(), cure: None }
    }

    pub fn cured_by(self, command: impl Into<String>) -> Point {
        Point { cure: Some(command.into()), ..self }
    }
}
