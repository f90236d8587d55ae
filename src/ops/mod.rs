//! The spool's state, and every change to it.
//!
//! An operation checks first and changes afterwards, in memory and in the store's open transaction.
//! `commit` makes all changes durable at once, and only then hands out what must happen in the world.
//! After a store error the memory is ahead of the disk, so the `Spool` must be reloaded.

mod admit;
mod adoption;
mod alter;
mod answer;
mod backup;
mod cache;
mod commit;
mod configure;
mod control;
mod delete;
mod dependencies;
mod describe;
mod dispatch;
mod draft;
mod endings;
mod fair_share;
mod history;
mod import;
mod items;
mod jobs;
mod launch;
mod lenient;
mod links;
mod list;
mod loads;
mod mail;
mod objects;
mod open;
mod places;
mod quotas;
mod records;
mod reservations;
mod rights;
mod select;
mod setbacks;
mod situation;
mod sizes;
mod spending;
mod statistics;
mod submit;
mod suspension;
mod tasks;
#[cfg(test)]
mod tests;
mod why;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bstr::BString;
use foldhash::HashMap;
use index_vec::IndexVec;
use serde::{Deserialize, Serialize};

pub use adoption::Adoption;
pub use open::OpenError;

use self::commit::Pending;
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Mode};
use crate::model::fair_share::{Amounts, Windows};
use crate::model::ids::{InstanceId, InstanceName, JobId, ReservationId, RunId};
use crate::model::job::Job;
use crate::model::launch::Order;
use crate::model::load::Runnable;
use crate::model::load::Sensed;
use crate::model::queue::{Condition, Switches};
use crate::model::remote::Contact;
use crate::model::reservation::Reservation;
use crate::model::run::Run;
use crate::model::share_tree::{Spender, Spending};
use crate::model::statistics::Statistics;
use crate::model::time::Timestamp;
use crate::protocol::{Notice, Refused, SchedulerStatus};
use crate::sched::Scheduler;
use crate::store::{Store, StoreError};
use crate::sys;
use crate::sys::layout::Layout;
use crate::sys::user::Account;

pub struct Spool {
    layout: Layout,
    store: Rc<Store>,
    is_shared: bool,
    /// A personal spool's owner is every caller. A shared one's is root.
    owner: Rc<Account>,
    /// Of the request being answered.
    caller: Rc<Account>,
    accounts: rights::Accounts,
    cards_in_use: items::CardsInUse,
    header: Header,
    config: Config,
    cluster: Rc<Cluster>,
    switches: BTreeMap<InstanceName, Switches>,
    /// Boxed, since a tree that grows at its end leaves half of each node empty.
    jobs: BTreeMap<JobId, Box<Job>>,
    /// A plain submission needs no other job, so they are read on demand.
    has_read_jobs: bool,
    runs: BTreeMap<RunId, Run>,
    /// Each live job with each that waits for it.
    successors: BTreeSet<(JobId, JobId)>,
    /// Jobs that some other has waited for task by task. Only the last task's end matters to the others' successors.
    followed_by_task: BTreeSet<JobId>,
    /// When to look again at jobs that wait for a time.
    alarms: BTreeSet<(Timestamp, JobId)>,
    /// Jobs that have just been requeued, and until when they stand back.
    resting: HashMap<JobId, Timestamp>,
    setbacks: setbacks::Setbacks,
    /// Immediate jobs that have yet to see a pass.
    immediate: BTreeSet<JobId>,
    /// The last order given to each run since the spool was opened.
    orders: HashMap<RunId, Order>,
    scheduler: Scheduler,
    loads_read: Option<Timestamp>,
    proc: std::path::PathBuf,
    runnable: std::cell::Cell<Option<Runnable>>,
    /// Each load sensor's latest report.
    sensed: BTreeMap<String, Vec<Sensed>>,
    /// As of the last tick.
    last_conditions: IndexVec<InstanceId, Condition>,
    /// When each instance's suspend thresholds last suspended or resumed a job.
    throttled_at: HashMap<InstanceName, Timestamp>,
    reservations: BTreeMap<ReservationId, Reservation>,
    /// Of finished runs.
    spending: Spending,
    running_costs: HashMap<RunId, (Spender, f64)>,
    measured_at: Timestamp,
    pruned_at: Timestamp,
    windows: Windows,
    /// What fair share charges for each second, with the runs of this moment.
    rates: Amounts,
    statistics: Statistics,
    cache: cache::State,
    /// By host: the last word of its link.
    contacts: BTreeMap<String, Contact>,
    remote_usage: HashMap<RunId, crate::model::run::Usage>,
    footprints: crate::model::cache::Footprints,
    /// Something has changed that may let a job start.
    wants_pass: bool,
    now: Timestamp,
    pending: Pending,
}

/// What the spool knows of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Header {
    mode: Mode,
    last_job: JobId,
    last_run: u64,
    last_reservation: ReservationId,
    /// What the owner is called if the system does not say.
    owner: String,
    host: String,
    boot: String,
    processors: u32,
    /// The ids of the GPUs that were found on that host, and the program that found them.
    cards: Vec<String>,
    card_tool: Option<BString>,
    /// The `CUDA_VISIBLE_DEVICES` under which they were found.
    card_mask: Option<String>,
    /// Random, and made when it is first needed.
    id: u64,
}

/// Why an operation did not happen.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Outcome<T = ()> = Result<T, Failure>;

fn refuse<T>(reason: impl ToString) -> Outcome<T> {
    Err(Refused::because(reason).into())
}

impl Spool {
    /// Reads the time, and wakes the jobs that waited for it.
    fn look_at_the_clock(&mut self) {
        let now = sys::now();
        if now < std::mem::replace(&mut self.now, now) {
            self.follow_clock_back();
        }
        while let Some(&(due, job)) = self.alarms.first().filter(|(due, _)| *due <= self.now) {
            self.alarms.remove(&(due, job));
            self.resting.remove(&job);
            self.requeue(job);
        }
    }

    /// Pauses that were measured from the old time would last as much longer as the clock was set back.
    fn follow_clock_back(&mut self) {
        self.alarms.clear();
        self.resting.clear();
        self.setbacks.end_rests();
        self.throttled_at.clear();
        self.setbacks.expire_shortages(self.now);
        (self.measured_at, self.pruned_at) = Default::default();
        self.index_jobs();
    }

    fn set_mode(&mut self, mode: Mode) -> Vec<Notice> {
        self.header.mode = mode;
        self.wants_pass = true;
        Vec::new()
    }

    fn status(&self, pid: Option<u32>) -> SchedulerStatus {
        let waiting = self.jobs.values().map(|job| u64::from(job.tasks.waiting.count())).sum();
        SchedulerStatus {
            mode: self.mode(),
            pid,
            spool: self.layout.folder.display().to_string(),
            shared: self.is_shared,
            running: self.runs.len(),
            waiting,
        }
    }

    pub fn mode(&self) -> Mode {
        self.header.mode
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whether a dispatcher should be there while there is work. A shared spool's users always need one.
    pub fn wants_dispatcher(&self) -> bool {
        self.is_shared || self.mode() == Mode::Auto
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values()
    }

    pub fn run(&self, id: RunId) -> Option<&Run> {
        self.runs.get(&id)
    }

    pub fn is_of_this_boot(&self, run: RunId) -> bool {
        self.runs.get(&run).is_some_and(|run| run.boot == self.header.boot)
    }

    /// Whether a dispatcher would have anything to do.
    pub fn has_work(&self) -> bool {
        !self.runs.is_empty()
            || !self.alarms.is_empty()
            || !self.immediate.is_empty()
            || self.scheduler.has_ready_jobs()
            || !self.sensors().0.is_empty()
    }
}
