//! Opening a spool: creating it, and reading its state.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use super::adoption::{Adoption, Move};
use super::cache;
use super::commit::LATEST_WINDOW;
use super::commit::{BINS, TALLY, WINDOWS};
use super::commit::{HEADER, Pending, RESERVATIONS, SENSED, SPENDING, SWITCHES};
use super::{Header, Spool};
use crate::model::collections::InsertAll;
use crate::model::fair_share::{Amounts, Windows};
use crate::model::ids::{InstanceName, RunId};
use crate::model::job::Job;
use crate::model::queue::Switches;
use crate::model::run::Run;
use crate::model::statistics::Statistics;
use crate::sched::Scheduler;
use crate::store::{Store, StoreError, Stored};
use crate::syntax::accounting;
use crate::syntax::config::fresh;
use crate::syntax::resolve::{ConfigError, resolve};
use crate::sys::claim::Claim;
use crate::sys::layout::Layout;
use crate::sys::user::{self, Account};
use crate::sys::{self, gpus, machine};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the spool's configuration is not valid: {0}")]
    Config(#[from] ConfigError),
    #[error(
        "the spool has jobs running on the machine \"{0}\"; use it there, or give them up with `qspool init --adopt`"
    )]
    Elsewhere(String),
    #[error(
        "this machine is the spool's host \"{host}\", and its commands work on \"{master}\"; run them there, or move \
         the spool here with `qspool init --adopt`"
    )]
    OnOtherHost { host: String, master: String },
}

impl OpenError {
    /// Whether waiting cannot mend it.
    pub fn is_lasting(&self) -> bool {
        !matches!(self, OpenError::Store(error) if !error.is_lasting())
    }
}

impl Spool {
    /// The caller holds the spool's lock. Nothing is committed once its claim is lost.
    pub fn open(layout: &Layout, claim: Option<Claim>, adoption: Adoption) -> Result<Spool, OpenError> {
        Spool::read(layout, Rc::new(Store::open(&layout.database())?.guarded_by(claim)), adoption)
    }

    /// Goes back to the last commit.
    pub fn reload(&mut self) -> Result<(), OpenError> {
        self.store.roll_back()?;
        *self = Spool::read(&self.layout, self.store.clone(), Adoption::IfIdle)?;
        Ok(self.read_jobs()?)
    }

    fn read(layout: &Layout, store: Rc<Store>, adoption: Adoption) -> Result<Spool, OpenError> {
        let stored: Header = store.fact(HEADER)?.unwrap_or_default();
        let is_new = stored == Header::default();
        let owner = Rc::new(Account::own(|| if is_new { user::name_from_environment() } else { stored.owner.clone() }));
        let (host, boot, processors) = (machine::host_name(), machine::boot_id(), machine::processors());
        let mut runs: BTreeMap<RunId, Run> = store.runs()?.into_iter().map(|run| (run.id, run)).insert_all();
        let stored_config = store.config()?;
        let mut config = if is_new { fresh::config(&host, processors, &owner.name) } else { stored_config.clone() };
        let mut switches: BTreeMap<InstanceName, Switches> = store.fact(SWITCHES)?.unwrap_or_default();
        let mut header = Header { owner: owner.name.clone(), boot, ..stored.clone() };
        let mut pending = Pending::new(stored.clone());
        let contacts = store.fact(super::links::CONTACTS)?.unwrap_or_default();
        if host != stored.host {
            (header.host, header.processors) = (host.clone(), processors);
            if !is_new {
                Move { from: &stored, to: &header, config: &mut config, switches: &mut switches, runs: &mut runs }
                    .make(&store, &contacts, adoption)?;
                pending.switches = true;
            }
        }
        // A spool that was made within one allotment of GPUs is opened within another. A job's own mask is none.
        let mask = gpus::inherited_mask();
        let has_new_allotment = stored.card_mask.is_some()
            && mask.is_some()
            && mask != stored.card_mask
            && !layout.is_shared()
            && runs.values().all(|run| run.remote.is_some());
        if host != stored.host || has_new_allotment {
            let tool = gpus::find_tool();
            header.cards = tool.as_deref().map(|tool| gpus::discover(tool, mask.as_deref())).unwrap_or_default();
            header.card_mask = mask;
            header.card_tool = tool.map(sys::bytes);
            fresh::follow_gpus(&mut config, &host, &stored.cards, &header.cards);
            store.change_config(&stored_config, &config)?;
        }
        let cluster = Rc::new(resolve(&config)?);
        let tally = store.fact(TALLY)?;
        pending.tally = tally.is_none();
        let closed = store.fact(BINS)?.unwrap_or_default();
        let statistics = tally.map_or_else(
            || Statistics::new(sys::now(), cluster.settings.statistics_window),
            |tally| Statistics { tally, closed },
        );
        let (as_of, latest): (_, Option<(i64, Amounts)>) = store.fact(LATEST_WINDOW)?.unwrap_or_default();
        let mut windows = Windows { as_of, charges: store.fact(WINDOWS)?.unwrap_or_default(), has_past_changed: false };
        windows.charges.extend(latest);
        let cache: cache::State = store.fact(cache::STATE)?.unwrap_or_default();
        let footprints =
            if cache.is_on { store.fact(cache::FOOTPRINTS)?.unwrap_or_default() } else { Default::default() };
        let mut spool = Spool {
            scheduler: Scheduler::new(cluster.clone(), Default::default()),
            sensed: store.fact(SENSED)?.unwrap_or_default(),
            reservations: store.fact(RESERVATIONS)?.unwrap_or_default(),
            spending: store.fact(SPENDING)?.unwrap_or_default(),
            last_conditions: Default::default(),
            throttled_at: HashMap::default(),
            running_costs: HashMap::default(),
            measured_at: Default::default(),
            pruned_at: Default::default(),
            layout: layout.clone(),
            store,
            is_shared: layout.is_shared(),
            caller: owner.clone(),
            owner,
            accounts: Default::default(),
            cards_in_use: Default::default(),
            header,
            config,
            cluster,
            switches,
            jobs: BTreeMap::new(),
            has_read_jobs: false,
            runs,
            successors: BTreeSet::new(),
            followed_by_task: BTreeSet::new(),
            alarms: BTreeSet::new(),
            resting: HashMap::default(),
            setbacks: Default::default(),
            immediate: BTreeSet::new(),
            orders: HashMap::default(),
            loads_read: None,
            proc: machine::PROC.into(),
            runnable: Default::default(),
            windows,
            rates: Default::default(),
            contacts,
            remote_usage: HashMap::default(),
            cache,
            footprints,
            statistics,
            wants_pass: true,
            now: sys::now(),
            pending,
        };
        spool.sum_rates();
        spool.repair_accounting()?;
        Ok(spool)
    }

    fn repair_accounting(&mut self) -> Stored {
        let is_of_live_run = |line: &str| {
            // Tasks that fail with their predecessor get lines without having had a run.
            accounting::parse(line).is_some_and(|record| {
                let is_its = |job: Box<Job>| job.submitted.seconds() == record.submitted.seconds();
                let runs = self.runs_of(record.job).any(|run| record.task.is_none_or(|task| task == run.id.task));
                let is_of_live_job = || self.store.job(record.job).is_ok_and(|job| job.is_some_and(is_its));
                // A parallel job's task may end after the job, and its link then repeats the line.
                ((runs || record.slots == 0) && is_of_live_job())
                    || (record.parallel_task.is_some() && self.cluster.host(&record.host).is_some())
            })
        };
        self.accounting_file().cut_back(accounting::HEADER, is_of_live_run)
    }

    pub fn read_jobs(&mut self) -> Stored {
        if !self.has_read_jobs {
            let mut jobs = BTreeMap::from_iter(self.store.all_jobs()?);
            jobs.extend(std::mem::take(&mut self.jobs));
            (self.jobs, self.has_read_jobs) = (jobs, true);
            self.index_jobs();
        }
        Ok(())
    }

    /// Builds all that follows from the jobs and runs.
    pub(super) fn index_jobs(&mut self) {
        self.scheduler = Scheduler::new(self.cluster.clone(), self.read_loads());
        self.loads_read = Some(self.now);
        self.scheduler.cache_domains = self.cache_domains();
        self.reservations.values().for_each(|reservation| self.scheduler.honour(reservation));
        self.tell_spending();
        let jobs: Vec<_> = self.jobs.iter().map(|(id, job)| (*id, !job.attributes.dependencies.is_empty())).collect();
        for (id, has_dependencies) in jobs {
            if has_dependencies {
                self.link_to_predecessors(id);
            }
            self.requeue(id);
        }
        for run in self.runs.values() {
            let submitted = self.jobs.get(&run.id.job).map_or(run.started, |job| job.submitted);
            self.scheduler.occupy(run.id, &run.demand, &run.grant, submitted, run.started);
            self.scheduler.set_tenancy(run.id, self.tenancy(run));
        }
        self.pending.review_orders = true;
    }
}
