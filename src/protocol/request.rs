//! Every request, each declared once: its fields, its reply, its class, who may ask it, and its size check.
//!
//! Names and fields are what is sent, so they never change. `ops::requests` says which operation answers each.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::declaration::Access::{Anyone, Manager, OwnProcess, SpoolOwner};
use super::declaration::Class::{Query, SlowQuery};
use super::declaration::{Access, Checked, Class, requests};
use super::link::{LinkOrders, LinkReport, TaskRequest};
use super::notice::Report;
use super::parameters::{self, Amendments, Checks, Command, QuotaQuery, Seen};
use super::response::Reply;
use super::sizes;
use super::views::*;
use crate::model::accounting::{Record, Whereabouts};
use crate::model::cache::{self, Footprints, Sampling};
use crate::model::config::{Kind, Mode, Object};
use crate::model::event::{EventNumber, Party};
use crate::model::holds::Holds;
use crate::model::ids::{JobId, TaskId, TaskName};
use crate::model::job::JobSpec;
use crate::model::job_set::JobSet;
use crate::model::machines::Machines;
use crate::model::parallel_task::Task;
use crate::model::reservation::Booking;
use crate::model::selection::{JobName, JobTasks, Selection};
use crate::model::session::Visit;
use crate::model::setting::Setting;
use crate::model::tasks::TaskRange;
use crate::model::time::Timestamp;

/// A request, with the type of its reply.
pub trait Ask: Into<Request> {
    type Reply: Reply;
}

const CHANGE: Class = Class::Change;
/// For a request that has no list.
const SMALL: Checked = Ok(());
/// For a request of those who run the spool, which only the limit on every request bounds.
const TRUSTED: Checked = Ok(());

requests! {
    // Jobs
    Submit { spec: Box<JobSpec>, checks: Checks } -> Report:
        |it| change_unless(it.checks.validation.verdict_horizon().is_some()), Anyone, sizes::job(&it.spec);
    Resubmit { jobs: Selection, holds: Holds } -> Report: |it| CHANGE, Anyone, sizes::selection(&it.jobs);
    Alter { jobs: Selection, settings: Vec<Setting>, checks: Checks } -> Report:
        |it| change_unless(it.checks.validation.verdict_horizon().is_some()), access_to(&it.jobs),
        sizes::settings(&it.settings).and_then(|()| sizes::selection(&it.jobs));
    Delete { jobs: Selection, force: bool } -> Report: |it| CHANGE, access_to(&it.jobs), sizes::selection(&it.jobs);
    /// `qmod`, for jobs and queues.
    Control { commands: Vec<Command>, force: bool } -> Report: |it| CHANGE, Anyone, sizes::commands(&it.commands);
    /// These queues, with a reason.
    Disable(Vec<String>, String) -> Report: |it| CHANGE, Anyone, sizes::reason(&it.1).and_then(|()| sizes::words(&it.0));
    Front(Selection) -> Report: |it| CHANGE, Anyone, sizes::selection(&it.0);
    /// Submits a job's failed tasks anew.
    Retry(JobId, Holds) -> Report: |_| CHANGE, Anyone, SMALL;
    /// `qspool retry`: the tasks that have not succeeded wait again under the same numbers, with all that they have
    /// kept from running.
    Resume { jobs: Vec<(JobId, Option<TaskRange>)>, changes: Box<Amendments>, is_dry_run: bool } -> Report:
        |it| change_unless(it.is_dry_run), Anyone, sizes::resumption(&it.jobs, &it.changes);

    // Runs
    Dispatch -> Dispatched: |_| CHANGE, Manager, SMALL;
    /// From the link of this name. A report says how things are, so it can be repeated.
    Link(String, Box<LinkReport>) -> Box<LinkOrders>: |_| Query, OwnProcess, TRUSTED;
    /// `qrsh -inherit`
    Inherit(Box<TaskRequest>) -> Box<Task>: |it| Query, Anyone, sizes::words([&it.0.host]);
    /// For an array, the task may be left out if only one runs.
    Attach { job: JobId, task: Option<TaskId>, visit: Visit } -> (): |it| CHANGE, Anyone, sizes::visit(&it.visit);
    /// From a link: the record of a parallel job's task.
    AccountRecord(Box<Record>) -> Report: |_| CHANGE, OwnProcess, TRUSTED;
    /// The same as a line of the accounting file, from a link of protocol 3 or earlier.
    AccountTask(String) -> Report: |_| CHANGE, OwnProcess, TRUSTED;

    /// From the process that hands mail to the mailer: each mail's job, and what went wrong.
    MailFailed(Vec<(Option<Party>, String)>) -> (): |_| Query, OwnProcess, TRUSTED;

    // The configuration
    Configure(parameters::Change) -> Report: |it| CHANGE, access_for(&it.0), TRUSTED;
    /// Whether these objects could become the whole configuration.
    CheckConfig(Vec<(Kind, Object)>) -> Report: |_| Query, Anyone, TRUSTED;
    /// What is taken over from a Grid Engine cell.
    Import {
        objects: Vec<(Kind, Object)>,
        /// The path of its accounting file.
        accounting: Option<BString>,
        last_job: JobId,
    } -> Report: |_| CHANGE, Manager, TRUSTED;
    /// Likewise, and the configuration stays.
    ImportHistory { accounting: Option<BString>, last_job: JobId } -> Report: |_| CHANGE, Manager, TRUSTED;
    SetMode(Mode) -> Report: |_| CHANGE, Manager, SMALL;
    /// Of these users, or of everyone.
    ClearUsage(Vec<String>) -> Report: |_| CHANGE, Manager, TRUSTED;
    ResetStatistics -> Report: |_| CHANGE, Manager, SMALL;
    /// `None` turns cache sampling off.
    SetSampling(Option<Sampling>) -> Report: |_| CHANGE, Manager, TRUSTED;
    SetFootprints(Footprints) -> Report: |_| CHANGE, Manager, TRUSTED;
    /// Looks for GPUs again, with this program.
    FindCards(BString) -> Report: |_| CHANGE, Manager, TRUSTED;
    /// The same, among those that this `CUDA_VISIBLE_DEVICES` leaves.
    FindVisibleCards(BString, String) -> Report: |_| CHANGE, Manager, TRUSTED;

    // Maintenance
    Drain { hosts: Vec<String>, reason: Option<String>, at: Option<Timestamp> } -> Report:
        |it| CHANGE, Access::Operator, sizes::reason(it.reason.as_deref().unwrap_or_default());
    ResumeHosts(Vec<String>) -> Report: |_| CHANGE, Access::Operator, TRUSTED;

    // Advance reservations
    Reserve { booking: Box<Booking>, only_verify: bool } -> Report:
        |it| change_unless(it.only_verify), Access::Reservations, sizes::booking(&it.booking);
    Unreserve { names: Vec<String>, users: Vec<String>, force: bool } -> Report:
        |it| CHANGE, Access::Reservations, sizes::words(it.names.iter().chain(&it.users));
    Reservations { names: Vec<String>, users: Vec<String> } -> Vec<ReservationView>:
        |it| Query, Anyone, sizes::words(it.names.iter().chain(&it.users));

    // Queries about jobs
    List(Box<parameters::Query>) -> Box<Listing>: |it| Query, Anyone, sizes::query(&it.0);
    /// No jobs means why each waiting one waits.
    Describe(Vec<JobName>) -> Descriptions: |it| Query, Anyone, sizes::job_names(it.0.iter());
    Why(JobId, Option<TaskRange>) -> Explanation: |_| Query, Anyone, SMALL;
    /// When the next task of each, or each of their tasks, is expected to start. Those of which that is not known are left out.
    Forecast { jobs: JobSet, of_all_tasks: bool } -> Vec<(TaskName, Timestamp)>: |_| Query, Anyone, SMALL;
    /// A dispatcher answers once there is news; without one, the answer comes at once.
    Wait { job: JobId, seen: Seen } -> News: |_| SlowQuery, Anyone, SMALL;
    /// The waiting jobs that no queue can ever run.
    Hopeless -> Vec<JobId>: |_| Query, Anyone, SMALL;
    /// The first task in the error state among these jobs and all that they wait for.
    Stuck(Vec<JobTasks>) -> Option<(TaskName, String)>:
        |it| Query, Anyone, sizes::job_names(it.0.iter().map(|named| &named.job));
    /// Where the job's tasks write, or have written.
    Logs(JobId) -> Vec<Log>: |_| Query, Anyone, SMALL;
    /// `None` for a command, and for a job that can no longer be resumed.
    Script(JobId) -> Option<StoredScript>: |_| Query, Anyone, SMALL;

    // Other queries
    /// A page of the event log from behind the event `after`.
    Events { after: EventNumber, since: Timestamp, job: Option<JobId> } -> EventPage: |_| Query, Anyone, SMALL;
    /// No names means all objects of the kind.
    Objects { kind: Kind, names: Vec<String> } -> Vec<Object>: |it| Query, Anyone, sizes::words(&it.names);
    WholeConfig -> Vec<(Kind, Object)>: |_| Query, Anyone, SMALL;
    Inventory -> Box<Machines>: |_| Query, Anyone, SMALL;
    Quotas(QuotaQuery) -> Vec<QuotaLine>:
        |it| Query, Anyone, sizes::words(it.0.members.iter().flatten().chain(&it.0.resources));
    Scheduler -> SchedulerStatus: |_| Query, Anyone, SMALL;
    /// The hosts that have a link.
    LinkedHosts -> Vec<LinkView>: |_| Query, Anyone, SMALL;
    Workers -> WorkersView: |_| Query, Anyone, SMALL;
    /// Those behind this row.
    WorkerRecords(i64) -> WorkerCosts: |_| Query, Anyone, SMALL;
    Gpus -> Vec<GpuView>: |_| Query, Anyone, SMALL;
    Running -> RunningRecords: |_| Query, Anyone, SMALL;
    /// The reply is `None` while fair share is off.
    Shares -> Option<Vec<ShareView>>: |_| Query, Anyone, SMALL;
    Statistics {
        /// It wants the gauges too, and does not count as a reading.
        is_scrape: bool,
    } -> Box<StatisticsView>: |_| Query, Anyone, SMALL;
    /// Where the job's accounting lines are.
    Accounted(JobId) -> Whereabouts: |_| Query, Anyone, SMALL;
    /// A part of a file in the spool's `common` folder, for a command on another machine. `None` if it is missing.
    ReadCommon { name: String, offset: u64, most: u32 } -> Option<FilePart>: |it| Query, Anyone, sizes::words([&it.name]);
    Cache -> CacheView: |_| Query, Anyone, SMALL;
    /// Some of the rows behind this one.
    CacheRows { after: i64 } -> Vec<(i64, cache::Row)>: |_| Query, Anyone, SMALL;

    // The spool itself
    /// Only what every request does first: accounts for the runs that have ended.
    Collect -> (): |_| Query, Anyone, SMALL;
    IndexAccounting -> Report: |_| CHANGE, Anyone, SMALL;
    /// Copies the spool into this folder, which is empty.
    Backup(BString) -> (): |_| SlowQuery, SpoolOwner, TRUSTED;
    /// Reads the whole database, to find any damage.
    CheckDatabase -> (): |_| SlowQuery, Manager, SMALL;
    /// Makes this machine the master of the spool's other hosts, whoever else has been.
    TakeOver -> Report: |_| CHANGE, OwnProcess, SMALL;
    /// A dispatcher gives up the lock for the caller.
    StepDown -> (): |_| Query, OwnProcess, SMALL;
}

fn change_unless(only_verifies: bool) -> Class {
    if only_verifies { Query } else { CHANGE }
}

fn access_to(selection: &Selection) -> Access {
    let is_everything = selection.jobs.is_empty() && selection.users.iter().any(|user| user == "*");
    if is_everything { Access::AllJobs } else { Anyone }
}

/// Operators keep the access lists.
fn access_for(change: &parameters::Change) -> Access {
    use parameters::Change::{Add, Edit, Members, Modify, Remove};
    match change {
        Add(Kind::UserSet, _) | Modify(Kind::UserSet, _) | Remove(Kind::UserSet, _) => Access::Operator,
        Edit { kind: Kind::UserSet, .. } | Members { .. } => Access::Operator,
        _ => Manager,
    }
}

impl Alter {
    pub fn holds(jobs: Selection, set: Holds, release: Holds) -> Alter {
        Alter { jobs, settings: vec![Setting::Holds { set, release }], checks: Checks::default() }
    }
}
