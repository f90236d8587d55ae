//! The spool's state, and every change to it.
//!
//! An operation checks first and changes afterwards, in memory and in the store's open transaction.
//! `commit` makes all changes durable at once, and only then hands out what must happen in the world.
//! After a store error the memory is ahead of the disk, so the `Spool` must be dropped and opened again.

mod admit;
mod alter;
mod commit;
mod configure;
mod control;
mod delete;
mod dependencies;
mod describe;
mod dispatch;
mod endings;
mod import;
mod jobs;
mod launch;
mod lenient;
mod list;
mod loads;
mod mail;
mod objects;
mod open;
mod quotas;
mod reservations;
mod select;
mod situation;
mod spending;
mod submit;
mod suspension;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;
use index_vec::IndexVec;
use serde::{Deserialize, Serialize};

pub use open::{Adoption, OpenError};

use self::commit::Pending;
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Mode};
use crate::model::ids::{InstanceId, InstanceName, JobId, ReservationId, RunId};
use crate::model::job::Job;
use crate::model::launch::Order;
use crate::model::load::Sensed;
use crate::model::queue::{Condition, Switches};
use crate::model::reservation::Reservation;
use crate::model::run::Run;
use crate::model::share_tree::{Spender, Spending};
use crate::model::time::Timestamp;
use crate::protocol::{Envelope, Notice, Refused, Report, Request, Response, SchedulerStatus, Token};
use crate::sched::Scheduler;
use crate::store::{Store, StoreError, Stored};
use crate::sys::layout::Layout;
use crate::sys::user::Account;
use crate::{protocol, sys};

pub struct Spool {
    layout: Layout,
    store: Store,
    /// A personal spool has one user, who is every caller.
    owner: Account,
    header: Header,
    config: Config,
    cluster: Rc<Cluster>,
    switches: BTreeMap<InstanceName, Switches>,
    jobs: BTreeMap<JobId, Job>,
    /// A plain submission needs no other job, so they are read on demand.
    has_read_jobs: bool,
    runs: BTreeMap<RunId, Run>,
    successors: HashMap<JobId, BTreeSet<JobId>>,
    /// When to look again at jobs that wait for a time.
    alarms: BTreeSet<(Timestamp, JobId)>,
    /// Jobs that have just been requeued, and until when they stand back.
    resting: HashMap<JobId, Timestamp>,
    /// Immediate jobs that have yet to see a pass.
    immediate: BTreeSet<JobId>,
    /// The last order given to each run since the spool was opened.
    orders: HashMap<RunId, Order>,
    scheduler: Scheduler,
    loads_read: Option<Timestamp>,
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
    /// Returns the encoded response, which must not be sent before the next commit.
    ///
    /// `dispatcher` is the pid of the dispatcher that asks.
    pub fn answer(&mut self, Envelope { token, request }: Envelope, dispatcher: Option<u32>) -> Stored<Vec<u8>> {
        if let Some(first_answer) = token.map(|token| self.store.reply(&token.0)).transpose()?.flatten() {
            return Ok(first_answer);
        }
        self.look_at_the_clock();
        let response = match self.apply(request, dispatcher) {
            Ok(response) => protocol::encode(&response),
            Err(Failure::Refused(refused)) => return Ok(protocol::encode(&Response::Refused(refused))),
            Err(Failure::Store(error)) => return Err(error),
        };
        if let Some(token) = token {
            self.store.keep_reply(&token.0, &response, &Token::oldest_alive(self.now).0)?;
        }
        Ok(response)
    }

    fn apply(&mut self, request: Request, dispatcher: Option<u32>) -> Outcome<Response> {
        if !matches!(&request, Request::Submit { spec, checks } if self.stands_alone(spec, *checks)) {
            self.read_jobs()?;
        }
        self.tend_reservations()?;
        let notices = match request {
            Request::Import(import) => self.import(*import)?,
            Request::ClearUsage(users) => self.clear_usage(&users),
            Request::Reserve { booking, only_verify } => self.reserve(*booking, only_verify)?,
            Request::Unreserve { names, users, force } => self.cancel_reservations(&names, &users, force)?,
            Request::Reservations { names, users } => {
                return Ok(Response::Reservations(self.reservation_views(&names, &users)));
            }
            Request::WholeConfig => return Ok(Response::WholeConfig(self.config.clone().into_objects())),
            Request::Submit { spec, checks } => self.submit(*spec, checks)?,
            Request::Resubmit { jobs, holds } => self.resubmit(&jobs, holds)?,
            Request::Alter { jobs, settings, checks } => self.alter(&jobs, &settings, checks)?,
            Request::Delete { jobs, force } => self.delete(&jobs, force)?,
            Request::Control { commands, force } => self.control(&commands, force)?,
            Request::Configure(change) => self.configure(change)?,
            Request::SetMode(mode) => self.set_mode(mode),
            Request::Dispatch => return Ok(Response::Dispatched(self.tick().and_then(|()| self.dispatch(true))?)),
            Request::Objects { kind, names } => return Ok(Response::Objects(self.objects(kind, &names)?)),
            Request::List(query) => return Ok(Response::Listing(Box::new(self.list(&query)?))),
            Request::Describe(jobs) => return Ok(Response::Descriptions(self.describe(&jobs)?)),
            Request::Quotas(query) => return Ok(Response::Quotas(self.quotas(&query))),
            Request::Wait { job, seen } => return Ok(Response::News(self.news(job, seen)?)),
            Request::Scheduler => return Ok(Response::Scheduler(self.status(dispatcher))),
            Request::Collect => return Ok(Response::Done),
        };
        Ok(Response::Report(Report { user: self.owner.name.clone(), host: self.header.host.clone(), notices }))
    }

    /// Reads the time, and wakes the jobs that waited for it.
    fn look_at_the_clock(&mut self) {
        self.now = sys::now();
        while let Some(&(due, job)) = self.alarms.first().filter(|(due, _)| *due <= self.now) {
            self.alarms.remove(&(due, job));
            self.resting.remove(&job);
            self.requeue(job);
        }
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
            running: self.runs.len(),
            waiting,
        }
    }

    pub fn mode(&self) -> Mode {
        self.header.mode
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
