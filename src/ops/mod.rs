//! The spool's state, and every change to it.
//!
//! An operation checks first and changes afterwards, in memory and in the store's open transaction.
//! `commit` makes all changes durable at once, and only then hands out what must happen in the world.
//! After a store error the memory is ahead of the disk, so the `Spool` must be reloaded.

mod admit;
mod alter;
mod backup;
mod cache;
mod commit;
mod configure;
mod control;
mod delete;
mod dependencies;
mod describe;
mod dispatch;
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
mod quotas;
mod records;
mod reservations;
mod rights;
mod select;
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

pub use open::{Adoption, OpenError};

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
use crate::protocol::{Envelope, Notice, Refused, Report, Request, Response, SchedulerStatus, Token};
use crate::sched::Scheduler;
use crate::store::{Store, StoreError, Stored};
use crate::sys::layout::Layout;
use crate::sys::socket::Peer;
use crate::sys::user::Account;
use crate::{protocol, sys};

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
    /// The ids of the graphics cards that were found on that host, and the program that found them.
    cards: Vec<String>,
    card_tool: Option<BString>,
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
    /// Returns the encoded response, which must not be sent before the next commit.
    ///
    /// A dispatcher says who has asked it. Without one, the caller holds the lock, and so is the owner.
    pub fn answer(&mut self, Envelope { token, request }: Envelope, peer: Option<Peer>) -> Stored<Vec<u8>> {
        let token = token.filter(|_| request.changes_something());
        if let Some(first_answer) = self.first_answer(token)? {
            return Ok(first_answer);
        }
        self.caller = peer.map_or_else(|| self.owner.clone(), |peer| self.account_of(peer));
        let dispatcher = peer.map(|_| std::process::id());
        self.look_at_the_clock();
        let response = match self.apply(request, dispatcher) {
            Ok(response) => protocol::encode(&response),
            Err(Failure::Refused(refused)) => return Ok(protocol::encode(&Response::Refused(refused))),
            Err(Failure::Store(error)) => return Err(error),
        };
        if let Some(token) = token {
            self.store.keep_reply(&token.0, &response)?;
        }
        Ok(response)
    }

    pub fn first_answer(&self, token: Option<Token>) -> Stored<Option<Vec<u8>>> {
        token.map_or(Ok(None), |token| self.store.reply(&token.0))
    }

    fn apply(&mut self, request: Request, dispatcher: Option<u32>) -> Outcome<Response> {
        sizes::check_request(&request)?;
        self.authorise(&request)?;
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
            Request::Backup(folder) => return self.back_up(sys::path(&folder)).map(|()| Response::Done),
            Request::CheckDatabase => {
                return Ok(self.write_through().and_then(|()| self.store.check_on_disk()).map(|()| Response::Done)?);
            }
            Request::Collect | Request::StepDown => return Ok(Response::Done),
            Request::Running => return Ok(self.running_records()?),
            Request::Shares => return Ok(Response::Shares(self.shares()?)),
            Request::Statistics { is_scrape } => {
                return Ok(Response::Statistics(Box::new(self.take_reading(is_scrape))));
            }
            Request::ResetStatistics => self.reset_statistics(),
            Request::Why(job) => return Ok(Response::Why(self.why(job)?)),
            Request::Hopeless => return Ok(Response::Jobs(self.hopeless_jobs())),
            Request::Logs(job) => return Ok(Response::Logs(self.logs(job)?)),
            Request::Retry(job) => self.retry(job)?,
            Request::Link(name, report) => {
                return Ok(Response::LinkOrders(Box::new(self.hear_link(&name, *report, dispatcher.is_some())?)));
            }
            Request::Inherit(request) => return Ok(Response::Task(Box::new(self.grant_task(*request)?))),
            Request::AccountTask(line) => self.account_task(&line),
            Request::SetSampling(sampling) => self.set_sampling(sampling)?,
            Request::SetFootprints(footprints) => self.set_footprints(footprints)?,
            Request::Cache => return Ok(Response::Cache(self.cache_view()?)),
            Request::CacheRows { after } => {
                return Ok(Response::CacheRows(self.store.cache_rows(&self.cache.hardware.model, after)?));
            }
            Request::FindCards(tool) => self.find_cards(tool).map(|()| Vec::new())?,
        };
        Ok(Response::Report(Report { user: self.caller.name.clone(), host: self.header.host.clone(), notices }))
    }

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
        self.throttled_at.clear();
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
