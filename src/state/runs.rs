//! The runs, and the orders that they have been given. Only this part counts runs in the scheduler.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::model::binding::CoreName;
use crate::model::cluster::Host;
use crate::model::gpu_use::GpuUse;
use crate::model::ids::{JobId, RunId, WorkerId};
use crate::model::launch::Order;
use crate::model::run::{Run, Usage};
use crate::model::session::Visit;
use crate::model::time::Timestamp;
use crate::sched::{Scheduler, Tenancy};
use crate::store::{Store, Stored};

#[derive(Default)]
pub struct Runs {
    by_id: BTreeMap<RunId, Run>,
    /// Each run is under every host where it has slots or ids. Those of the whole cluster are under `global`.
    by_host: HashMap<String, BTreeSet<RunId>>,
    by_worker: BTreeSet<(WorkerId, RunId)>,
    /// The last that each was given since the spool was opened.
    orders: HashMap<RunId, Order>,
    /// As their links last reported it.
    remote_usage: HashMap<RunId, Usage>,
    /// Until their links fetch them. They are not stored, since their commands wait only for a moment.
    remote_visits: Vec<(RunId, Visit)>,
    /// Some run may have to be stopped, resumed or killed.
    are_orders_stale: bool,
    unsaved: BTreeSet<RunId>,
}

fn hosts_of(run: &Run) -> impl Iterator<Item = &String> {
    run.grant.shares().map(|share| &share.instance.host).chain(run.resource_ids.iter().map(|held| &held.host))
}

impl Runs {
    pub(super) fn load(store: &Store) -> Stored<Runs> {
        let mut runs = Runs::default();
        for run in store.runs()? {
            runs.index(run);
        }
        Ok(runs)
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        for id in std::mem::take(&mut self.unsaved) {
            match self.by_id.get(&id) {
                Some(run) => store.put_run(run)?,
                None => store.remove_run(id)?,
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.by_id.values()
    }

    pub fn get(&self, id: RunId) -> Option<&Run> {
        self.by_id.get(&id)
    }

    pub fn of(&self, job: JobId) -> impl Iterator<Item = &Run> {
        self.by_id.range(RunId::all_of(job)).map(|(_, run)| run)
    }

    /// Those that have slots or ids there.
    pub fn using(&self, host: &str) -> impl Iterator<Item = &Run> {
        self.by_host.get(host).into_iter().flatten().filter_map(|id| self.by_id.get(id))
    }

    /// Those whose script runs there.
    pub fn on<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a Run> {
        self.using(host).filter(move |run| run.host() == host)
    }

    pub fn on_worker(&self, worker: WorkerId) -> impl Iterator<Item = &Run> {
        let own = self.by_worker.range((worker, RunId::default())..).take_while(move |(id, _)| *id == worker);
        own.filter_map(|(_, id)| self.by_id.get(id))
    }

    /// Those that this link reports on.
    pub fn followed_by<'a>(&'a self, link: &'a str) -> impl Iterator<Item = &'a Run> {
        let on_worker = WorkerId::of_link(link).into_iter().flat_map(|(worker, _)| self.on_worker(worker));
        self.on(link).filter(|run| run.remote.is_some() && run.grant.worker.is_none()).chain(on_worker)
    }

    /// An id of a resource map is free once no run holds it.
    pub fn held_ids(&self, host: &str, resource: &str) -> Vec<&String> {
        let all = self.using(host).flat_map(|run| &run.resource_ids);
        all.filter(|held| held.resource == resource && held.host == host).flat_map(|held| &held.ids).collect()
    }

    /// On that host's machine. All local hosts are this one, so they share its cores.
    pub fn bound_cores(&self, host: &Host) -> Vec<CoreName> {
        let names = |run: &Run| Vec::from_iter(run.cores.iter().map(|core| core.name));
        if host.route.is_some() {
            self.on(&host.name).flat_map(names).collect()
        } else {
            self.iter().filter(|run| run.remote.is_none()).flat_map(names).collect()
        }
    }

    fn index(&mut self, run: Run) {
        for host in hosts_of(&run) {
            self.by_host.entry(host.clone()).or_default().insert(run.id);
        }
        self.by_worker.extend(run.grant.worker.map(|worker| (worker, run.id)));
        self.by_id.insert(run.id, run);
    }

    pub(super) fn insert(&mut self, run: Run, job: (Timestamp, Tenancy), scheduler: &mut Scheduler) {
        occupy(&run, job, scheduler);
        self.orders.insert(run.id, Order::Run);
        self.unsaved.insert(run.id);
        self.index(run);
    }

    /// For a new scheduler. `jobs` has for each run the time at which its job was submitted, and what it takes of a cache.
    pub(super) fn count_in(&self, scheduler: &mut Scheduler, jobs: Vec<(Timestamp, Tenancy)>) {
        for (run, job) in self.iter().zip(jobs) {
            occupy(run, job, scheduler);
        }
    }

    pub(super) fn remove(&mut self, id: RunId, scheduler: &mut Scheduler) -> Option<Run> {
        let run = self.by_id.remove(&id)?;
        scheduler.vacate(id);
        for host in hosts_of(&run) {
            if let Some(runs) = self.by_host.get_mut(host) {
                runs.remove(&id);
            }
        }
        if let Some(worker) = run.grant.worker {
            self.by_worker.remove(&(worker, id));
        }
        self.orders.remove(&id);
        self.remote_usage.remove(&id);
        self.remote_visits.retain(|(run, _)| *run != id);
        self.unsaved.insert(id);
        Some(run)
    }

    /// For a change that leaves its place as it is.
    pub(super) fn edit(&mut self, id: RunId) -> Option<&mut Run> {
        self.unsaved.insert(id);
        self.by_id.get_mut(&id)
    }

    pub(super) fn note_gpu_use(&mut self, id: RunId, sum: GpuUse, is_stored: bool) {
        if let Some(run) = self.by_id.get_mut(&id) {
            run.gpu_use = Some(sum);
            self.unsaved.extend(is_stored.then_some(id));
        }
    }

    pub fn order(&self, id: RunId) -> Option<Order> {
        self.orders.get(&id).copied()
    }

    /// Returns the order that the run had before.
    pub fn note_order(&mut self, id: RunId, order: Order) -> Option<Order> {
        self.orders.insert(id, order)
    }

    /// For a run whose new file holds none of the orders that it was given.
    pub fn forget_order(&mut self, id: RunId) {
        self.orders.remove(&id);
        self.mark_orders_stale();
    }

    pub(super) fn mark_orders_stale(&mut self) {
        self.are_orders_stale = true;
    }

    /// Whether the orders need a review, which the caller then makes.
    pub fn take_orders_stale(&mut self) -> bool {
        std::mem::take(&mut self.are_orders_stale)
    }

    pub(super) fn remote_usage(&self, id: RunId) -> Option<Usage> {
        self.remote_usage.get(&id).copied()
    }

    pub fn add_remote_visit(&mut self, id: RunId, visit: Visit) {
        self.remote_visits.push((id, visit));
    }

    pub fn take_visits_to(&mut self, link: &str) -> Vec<(RunId, Visit)> {
        let is_there = |(id, _): &mut (RunId, _)| self.by_id.get(id).is_some_and(|run| run.link() == link);
        self.remote_visits.extract_if(.., is_there).collect()
    }

    pub fn note_remote_usage(&mut self, id: RunId, usage: Usage) {
        self.remote_usage.insert(id, usage);
    }
}

fn occupy(run: &Run, (submitted, tenancy): (Timestamp, Tenancy), scheduler: &mut Scheduler) {
    scheduler.occupy(run.id, &run.demand, &run.counted_grant(), submitted, run.started);
    scheduler.set_tenancy(run.id, tenancy);
}
