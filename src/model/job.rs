//! A job as it is kept in memory, and the states that `qstat` shows of its tasks.

use std::collections::BTreeMap;
use std::rc::Rc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::binding::CoreCount;
use super::demand::{Demand, Resource};
use super::details::Details;
use super::holds::Holds;
use super::ids::{JobId, ListId, TaskId, TaskName};
use super::is_default;
use super::job_set::JobSet;
use super::task_life::{ErrorReason, Tasks};
use super::tasks::{TaskRange, TaskSet};
use super::time::Timestamp;
use crate::model::collections::InsertAll;

/// All that describes a job, before it has a number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    #[serde(rename = "terms")]
    pub attributes: JobAttributes,
    pub demand: Demand,
    pub details: Details,
    pub holds: Holds,
}

/// A job's name, its tasks and when they may start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobAttributes {
    pub name: CompactString,
    #[serde(skip_serializing_if = "is_default")]
    pub array: Option<TaskRange>,
    /// The array's tasks, unless it has all of its range.
    #[serde(skip_serializing_if = "is_default")]
    pub selected: Option<Box<TaskSet>>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_running: Option<u32>,
    /// After so many failed tasks, the others do not start. Zero is no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub max_failures: u32,
    /// How often a task that fails runs again.
    #[serde(skip_serializing_if = "is_default")]
    pub max_retries: u32,
    /// Its details have one.
    #[serde(skip_serializing_if = "is_default")]
    pub has_end_command: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub start_after: Option<Timestamp>,
    /// Unless the job says, its queue decides.
    #[serde(skip_serializing_if = "is_default")]
    pub rerun: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: Vec<Dependency>,
    /// The cores that it is bound to, if we may choose which.
    #[serde(skip_serializing_if = "is_default")]
    pub movable_cores: Option<CoreCount>,
    /// How often `qalter` has changed it.
    #[serde(skip_serializing_if = "is_default")]
    pub version: u32,
    /// The DRMAA session that has submitted it.
    #[serde(skip_serializing_if = "is_default")]
    pub drmaa_session: Option<Box<str>>,
}

impl JobAttributes {
    /// Ended or not.
    pub fn all_tasks(&self) -> TaskSet {
        self.selected.as_deref().cloned().unwrap_or_else(|| self.array.unwrap_or(TaskRange::SINGLE).all())
    }

    pub fn dependency(&self, kind: DependencyKind) -> Option<&Dependency> {
        self.dependencies.iter().find(|dependency| dependency.kind == kind)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub kind: DependencyKind,
    /// Numbers, names and patterns, as given.
    pub asked: Vec<String>,
    /// What they matched at that moment. One that has left the spool no longer holds.
    pub jobs: Vec<JobId>,
    /// In place of `jobs`, for each name that has matched many.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lists: Vec<ListedPredecessors>,
    /// In place of `jobs`, for each array of which only some tasks must succeed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Vec<(JobId, TaskRange)>,
}

impl Dependency {
    /// Before its names are matched.
    pub fn on(kind: DependencyKind, asked: Vec<String>) -> Dependency {
        Dependency { kind, asked, jobs: Vec::new(), lists: Vec::new(), tasks: Vec::new() }
    }
}

/// The members of a shared list of jobs, up to one of them. The list may grow afterwards, by higher numbers only.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedPredecessors {
    pub list: ListId,
    pub through: JobId,
}

/// Jobs whose waiting tasks can never run, and are still to be ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Abandonment {
    pub cause: AbandonmentCause,
    pub jobs: JobSet,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AbandonmentCause {
    /// They needed it to succeed.
    FailedPredecessor(JobId),
    /// Only the tasks that needed these tasks of that array end.
    FailedPeers(JobId, TaskRange, TaskSet),
    /// `-max_fails`
    TooManyFailures,
    EndedReservation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DependencyKind {
    End,
    EachTask,
    Success,
    EachTaskSuccess,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub submitted: Timestamp,
    #[serde(rename = "terms")]
    pub attributes: JobAttributes,
    pub demand: Rc<Demand>,
    pub tasks: Tasks,
}

impl Job {
    pub fn range(&self) -> TaskRange {
        self.attributes.array.unwrap_or(TaskRange::SINGLE)
    }

    pub fn task_name(&self, task: TaskId) -> TaskName {
        TaskName { job: self.id, task: self.attributes.array.map(|_| task) }
    }

    /// The requests that `-retry` has raised, each with its tasks.
    pub fn raised_requests(&self) -> &[(Vec<Resource>, TaskSet)] {
        self.tasks.retries.as_ref().map_or(&[], |retries| retries.raised())
    }

    pub fn raised_requests_of(&self, position: u32) -> Option<&[Resource]> {
        self.raised_requests().iter().find(|(_, tasks)| tasks.contains(position)).map(|(requests, _)| &requests[..])
    }

    /// What the task asks for.
    pub fn demand_of(&self, position: u32) -> Rc<Demand> {
        let raised = self.raised_requests_of(position);
        raised.map_or_else(|| self.demand.clone(), |requests| Rc::new(self.demand.with_requests(requests)))
    }

    pub fn has_failed_too_often(&self) -> bool {
        (1..=self.tasks.tally().recent_failures).contains(&self.attributes.max_failures)
    }

    /// Each task in the error state, in order, with the reason.
    pub fn errors(&self) -> BTreeMap<TaskId, &ErrorReason> {
        self.tasks
            .errors
            .iter()
            .flat_map(|(reason, tasks)| tasks.numbers().map(move |at| (self.range().task_at(at), reason)))
            .insert_all()
    }

    pub fn spec(&self, details: Details) -> JobSpec {
        JobSpec {
            attributes: self.attributes.clone(),
            demand: Demand::clone(&self.demand),
            details,
            holds: Holds::empty(),
        }
    }
}

/// What `qstat` shows of a task, or of several that are alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskState {
    pub phase: Phase,
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Holds,
    #[serde(skip_serializing_if = "is_default")]
    pub restarted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub deleting: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Waiting,
    Error,
    Running,
    Suspended(Suspension),
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Suspension {
    /// `qmod -sj`
    Job,
    /// With its queue, or by subordination.
    Queue,
    Threshold,
}

impl TaskState {
    pub fn has_started(self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Suspended(_))
    }

    /// No person must release or clear it first.
    pub fn may_start_by_itself(self) -> bool {
        self.phase == Phase::Waiting && !self.holds.intersects(Holds::USER | Holds::OPERATOR | Holds::SYSTEM)
    }

    /// `qw`, `hqw`, `Eqw`, `Rr`, `dr` and so on.
    pub fn letters(self) -> String {
        let held = !(self.holds - Holds::TIME).is_empty();
        let phase = match self.phase {
            Phase::Waiting | Phase::Error if self.restarted => "q",
            Phase::Waiting | Phase::Error => "qw",
            Phase::Running => "r",
            Phase::Suspended(Suspension::Job) => "s",
            Phase::Suspended(Suspension::Queue) => "S",
            Phase::Suspended(Suspension::Threshold) => "T",
            Phase::Finished => "z",
        };
        let marks = [(self.deleting, "d"), (self.phase == Phase::Error, "E"), (held, "h"), (self.restarted, "R")];
        marks.iter().filter(|(shown, _)| *shown).map(|(_, letter)| *letter).chain([phase]).collect()
    }
}

/// In bytes.
pub const LONGEST_NAME: usize = 512;

pub fn is_barred_in_name(sign: char) -> bool {
    sign.is_whitespace() || sign.is_control() || "/:@\\*?".contains(sign)
}

pub fn is_keyword(name: &str) -> bool {
    ["none", "all", "template"].iter().any(|keyword| name.eq_ignore_ascii_case(keyword))
}

/// The name of a job that was given none: the last part of its script's or command's path.
pub fn derived_name(command: &str, is_script: bool) -> String {
    let path = if is_script {
        command
    } else {
        command.split([' ', '\t', '\n', ';']).find(|word| !word.is_empty()).unwrap_or_default()
    };
    path.rsplit('/').next().unwrap_or_default().chars().take(120).collect()
}

/// For a derived name, which nobody chose, and in lenient mode for any.
pub fn made_valid(base: &str) -> String {
    let name = base.replace(is_barred_in_name, "_");
    let needs_prefix = name.is_empty() || name.starts_with(|sign: char| sign.is_ascii_digit()) || is_keyword(&name);
    let mut name = if needs_prefix { format!("_{name}") } else { name };
    while name.len() > LONGEST_NAME {
        name.pop();
    }
    name
}

impl DependencyKind {
    pub const ALL: [DependencyKind; 4] =
        [DependencyKind::End, DependencyKind::EachTask, DependencyKind::Success, DependencyKind::EachTaskSuccess];

    pub fn option(self) -> &'static str {
        match self {
            DependencyKind::End => "-hold_jid",
            DependencyKind::EachTask => "-hold_jid_ad",
            DependencyKind::Success => "-after_ok",
            DependencyKind::EachTaskSuccess => "-after_ok_ad",
        }
    }

    pub fn is_task_by_task(self) -> bool {
        matches!(self, DependencyKind::EachTask | DependencyKind::EachTaskSuccess)
    }

    pub fn needs_success(self) -> bool {
        matches!(self, DependencyKind::Success | DependencyKind::EachTaskSuccess)
    }
}
