//! Deciding which jobs start where. Nothing here does I/O or reads a clock.
//!
//! Jobs with equal demands share a category, which has one ordered queue and one `Plan`. So a pass
//! costs what its categories and its starts cost, never what the backlog does.

mod backfill;
mod backlog;
mod cache;
mod charges;
mod checks;
mod claims;
mod closing;
mod decisions;
mod entitlement;
mod explain;
mod fair_share;
mod gpus;
mod head;
mod ledger;
mod line;
mod needs;
mod offers;
mod openings;
mod pass;
mod place;
mod plan;
mod prediction;
mod preempt;
mod rank;
mod reserve;
mod roles;
mod round;
mod serve;
mod shadow;
#[cfg(test)]
mod tests;
mod tickets;
mod timeline;
mod victims;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use index_vec::IndexVec;
use indexmap::IndexMap;

pub use backlog::Backlog;
pub use cache::{CacheDemand, CacheDomain, Tenancy};
pub use decisions::{Counts, Decisions};
pub use needs::Needs;
pub use preempt::Exposure;
pub use rank::Ranking;

use self::ledger::{CounterId, Debits, Ledger};
use self::place::Search;
use self::plan::Plan;
use self::reserve::Promise;
use self::shadow::Shadow;
use self::timeline::Period;
use self::workers::{OpenWorker, Workers};
use crate::model::backfill::FirstInLine;
use crate::model::cluster::Cluster;
use crate::model::complex::Units;
use crate::model::demand::Demand;
use crate::model::fair_share::Amounts;
use crate::model::ids::{HostId, InstanceId, JobId, RunId};
use crate::model::load::{CONSTANT, Loads};
use crate::model::preemption::Claim;
use crate::model::queue::Condition;
use crate::model::refusal::Horizon;
use crate::model::run::Grant;
use crate::model::run_times::RunTimes;
use crate::model::share_tree::Spending;
use crate::model::time::Timestamp;

pub struct Scheduler {
    cluster: Rc<Cluster>,
    loads: Loads,
    ledger: Ledger,
    categories: ByDemand<Category>,
    /// Those taken over from an earlier scheduler, whose plans were void. The last is planned next.
    unplanned: ByDemand<Unplanned>,
    holdings: HashMap<RunId, Holding>,
    /// What the advance reservations take.
    booked: Vec<(Period, Debits)>,
    promises: Vec<Promise>,
    /// What the last pass has reserved under `BACKFILL`.
    shadows: Vec<Shadow>,
    pub run_times: Rc<RunTimes>,
    workers: Vec<OpenWorker>,
    /// For the share tree.
    pub spending: Spending,
    /// For fair share.
    pub delivered: Rc<Amounts>,
    /// This machine's cache domains, if jobs are placed by them.
    pub cache_domains: IndexVec<HostId, Vec<CacheDomain>>,
    /// Users none of whose jobs may start for the moment, once for each cause.
    paused_owners: Vec<String>,
}

type ByDemand<T> = IndexMap<Rc<Demand>, T, foldhash::fast::RandomState>;
/// Oldest first.
type Queue = BTreeMap<JobId, Ready>;

struct Category {
    plan: Plan,
    queue: Queue,
}

struct Unplanned {
    needs: Rc<Needs>,
    queue: Queue,
}

/// A job with tasks that nothing but the scheduler keeps from starting.
#[derive(Clone, Copy, Debug)]
pub struct Ready {
    pub submitted: Timestamp,
    pub tasks: u32,
    pub cache: CacheDemand,
}

/// What a run has taken.
struct Holding {
    debits: Debits,
    needs: Rc<Needs>,
    shares: Vec<(InstanceId, u32)>,
    submitted: Timestamp,
    started: Timestamp,
    /// How long it was taken to run when it was counted.
    predicted: Duration,
    tenancy: Tenancy,
    /// Its slots, and those that its consumables count for.
    size: f64,
}

impl Holding {
    /// A run that has overrun its estimate is expected to end at any moment.
    fn expected_end(&self, now: Timestamp) -> Timestamp {
        (self.started + self.needs.duration).max(now + Duration::from_secs(1))
    }
}

/// What a decision depends on besides the configuration, the loads and the jobs.
#[derive(Clone, Default)]
pub struct Situation {
    pub now: Timestamp,
    pub conditions: IndexVec<InstanceId, Condition>,
    /// When the hosts that are to be drained must be empty.
    pub drain_times: HashMap<HostId, Timestamp>,
    pub claims: Rc<Vec<Claim>>,
    pub firsts_in_line: Vec<FirstInLine>,
}

impl Scheduler {
    pub fn new(cluster: Rc<Cluster>, loads: Loads) -> Scheduler {
        let ledger = Ledger::new(&cluster, &loads);
        Scheduler {
            cluster,
            loads,
            ledger,
            categories: ByDemand::default(),
            unplanned: ByDemand::default(),
            holdings: HashMap::default(),
            booked: Vec::new(),
            promises: Vec::new(),
            shadows: Vec::new(),
            run_times: Rc::default(),
            workers: Vec::new(),
            spending: Spending::default(),
            delivered: Rc::default(),
            cache_domains: IndexVec::new(),
            paused_owners: Vec::new(),
        }
    }

    /// Takes over the waiting jobs of the scheduler that this one replaces. They are ranked at once, but no pass may be
    /// made until all their categories have been planned.
    pub fn inherit_jobs(&mut self, old: Scheduler) {
        let unplanned = old.unplanned.into_iter().map(|(demand, category)| (demand, category.queue));
        let planned = old.categories.into_iter().rev().map(|(demand, category)| (demand, category.queue));
        for (demand, queue) in unplanned.chain(planned).filter(|(_, queue)| !queue.is_empty()) {
            let needs = Rc::new(Needs::of(&demand, &self.cluster));
            self.unplanned.insert(demand, Unplanned { needs, queue });
        }
        (self.paused_owners, self.run_times) = (old.paused_owners, old.run_times);
    }

    pub fn is_planned(&self) -> bool {
        self.unplanned.is_empty()
    }

    /// Returns whether an inherited category was left.
    pub fn plan_next_category(&mut self) -> bool {
        let Some((demand, _)) = self.unplanned.last() else { return false };
        self.category(&demand.clone());
        true
    }

    fn category(&mut self, demand: &Rc<Demand>) -> &mut Category {
        let Scheduler { cluster, loads, ledger, categories, unplanned, .. } = self;
        categories.entry(demand.clone()).or_insert_with(|| {
            let new = || Unplanned { needs: Rc::new(Needs::of(demand, cluster)), queue: Queue::new() };
            let Unplanned { needs, queue } = unplanned.swap_remove(demand).unwrap_or_else(new);
            Category { plan: Plan::new(needs, cluster, loads, ledger), queue }
        })
    }

    fn search<'a, F: Fn(CounterId) -> Units>(
        &'a self,
        horizon: Horizon,
        workers: Workers<'a>,
        open: &'a [InstanceId],
        free: F,
    ) -> Search<'a, F> {
        Search { cluster: &self.cluster, loads: &self.loads, horizon, workers, open, free }
    }

    /// The categories that have a ready job, planned or not.
    fn waiting(&self) -> impl Iterator<Item = (&Needs, &Queue)> + Clone {
        let planned = self.categories.values().map(|category| (&*category.plan.needs, &category.queue));
        let unplanned = self.unplanned.values().map(|category| (&*category.needs, &category.queue));
        planned.chain(unplanned).filter(|(_, queue)| !queue.is_empty())
    }

    pub fn pause(&mut self, owner: &str) {
        self.paused_owners.push(owner.to_owned());
    }

    pub fn resume(&mut self, owner: &str) {
        if let Some(at) = self.paused_owners.iter().position(|paused| paused == owner) {
            self.paused_owners.swap_remove(at);
        }
    }

    pub fn is_paused(&self, owner: &str) -> bool {
        self.paused_owners.iter().any(|paused| paused == owner)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn loads(&self) -> &Loads {
        &self.loads
    }

    pub fn observe(&mut self, loads: Loads) {
        self.ledger.reassess(&self.cluster, &loads);
        self.loads = loads;
    }

    pub fn observe_busy_gpus(&mut self, busy: BTreeMap<HostId, BTreeSet<String>>) {
        self.loads.busy_gpus = busy;
    }

    pub fn has_ready_jobs(&self) -> bool {
        self.waiting().next().is_some()
    }

    /// Puts a job in its category's queue, or takes it out if it has no ready task.
    ///
    /// Returns whether it is the first there. Any other has no better chance than the first has.
    pub fn offer(&mut self, job: JobId, demand: &Rc<Demand>, ready: Ready) -> bool {
        if ready.tasks == 0 {
            self.withdraw(job, demand);
            return false;
        }
        let queue = &mut self.category(demand).queue;
        queue.insert(job, ready);
        queue.first_key_value().is_some_and(|(first, _)| *first == job)
    }

    /// Each has ready tasks.
    pub fn offer_many(&mut self, demand: &Rc<Demand>, jobs: Vec<(JobId, Ready)>) {
        self.category(demand).queue.append(&mut Queue::from_iter(jobs));
    }

    pub fn withdraw(&mut self, job: JobId, demand: &Demand) {
        if let Some(category) = self.categories.get_mut(demand) {
            category.queue.remove(&job);
        } else if let Some(category) = self.unplanned.get_mut(demand) {
            category.queue.remove(&job);
        }
    }

    /// Whether a waiting job may come to fit with no change but one in the loads.
    pub fn waits_on_load(&self) -> bool {
        self.waiting().flat_map(|(needs, _)| needs.all_hard()).any(|need| {
            self.loads.is_reported(need.complex)
                && !CONSTANT.contains(&self.cluster.complexes[need.complex].name.as_str())
        })
    }

    pub fn needs(&self, demand: &Rc<Demand>) -> Rc<Needs> {
        if let Some(category) = self.categories.get(demand) {
            category.plan.needs.clone()
        } else if let Some(category) = self.unplanned.get(demand) {
            category.needs.clone()
        } else {
            Rc::new(Needs::of(demand, &self.cluster))
        }
    }

    /// Counts a run against all that it uses, whether or not there is room.
    pub fn occupy(&mut self, run: RunId, demand: &Rc<Demand>, grant: &Grant, submitted: Timestamp, started: Timestamp) {
        let needs = self.needs(demand);
        let debits = charges::of_grant(&needs, grant, &self.cluster, &self.loads, &mut self.ledger);
        self.ledger.debit(&debits);
        let shares = grant
            .shares()
            .filter_map(|share| Some((*self.cluster.instance_ids.get(&share.instance)?, share.slots)))
            .collect();
        let size = f64::from(grant.slots()) + self.surcharge(&needs, grant);
        let (predicted, tenancy) = (self.cautious_duration(&needs), Tenancy::default());
        self.holdings.insert(run, Holding { size, debits, needs, shares, submitted, started, predicted, tenancy });
    }

    /// The needs that a run was counted with, by which a `Ranking` knows it.
    pub fn needs_of_run(&self, run: RunId) -> Option<&Needs> {
        self.holdings.get(&run).map(|holding| &*holding.needs)
    }

    /// For a run that has had to wait on its host, and so ends later than was expected.
    pub fn move_start(&mut self, run: RunId, started: Timestamp) {
        if let Some(holding) = self.holdings.get_mut(&run) {
            holding.started = started;
        }
    }

    pub fn vacate(&mut self, run: RunId) {
        if let Some(holding) = self.holdings.remove(&run) {
            self.ledger.credit(&holding.debits);
        }
    }
}
