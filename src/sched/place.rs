//! Finding slots for one job, by its plan and its allocation rule.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::charges::CounterCharge;
use super::checks;
use super::ledger::{CounterId, Debits};
use super::plan::{Alternative, Candidate, Plan};
use super::roles::Role;
use super::workers::Workers;
use crate::model::cluster::Cluster;
use crate::model::complex::{Debit, Units};
use crate::model::demand::Allocation;
use crate::model::ids::{EnvironmentId, HostId, InstanceId, WorkerId};
use crate::model::load::Loads;
use crate::model::refusal::Horizon;
use crate::model::run::{Grant, ResourceIds, Share};

pub type FastMap<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

pub struct Placement {
    pub environment: Option<EnvironmentId>,
    /// The master's first.
    pub shares: FastMap<InstanceId, u32>,
    pub debits: Debits,
    pub gpus: Vec<ResourceIds>,
    pub worker: Option<WorkerId>,
}

impl Placement {
    pub fn grant(&self, cluster: &Cluster) -> Option<Grant> {
        let mut shares = self
            .shares
            .iter()
            .map(|(id, slots)| Share { instance: cluster.instances[*id].name.clone(), slots: *slots });
        Some(Grant {
            environment: self.environment.map(|id| cluster.environments[id].name.clone()),
            master: shares.next()?,
            others: shares.collect(),
            gpus: self.gpus.clone(),
            worker: self.worker,
        })
    }
}

/// The cluster as a search sees it: `free` tells what is left of a counter.
pub struct Search<'a, F> {
    pub cluster: &'a Cluster,
    pub loads: &'a Loads,
    pub horizon: Horizon,
    pub workers: Workers<'a>,
    /// The instances to try, best first.
    pub open: &'a [InstanceId],
    pub free: F,
}

impl<F: Fn(CounterId) -> Units> Search<'_, F> {
    /// Of several parallel environments, the first that gives the most slots wins.
    pub fn place(&self, plan: &Plan) -> Option<Placement> {
        let placements = plan.alternatives.iter().rev().filter_map(|alternative| self.place_by(plan, alternative));
        let best = placements.max_by_key(|draft| draft.slots)?;
        let mut debits = Debits::from_iter(best.borne);
        let gpus = plan.gpus.pick(&mut debits, self.cluster, self.loads, &self.free)?;
        let worker = plan.workers.pick(&mut debits, &plan.needs, self.workers, &self.free);
        Some(Placement { environment: best.alternative.environment, debits, shares: best.shares, gpus, worker })
    }

    /// What such a job can have of a counter.
    #[inline]
    pub fn free_for(&self, plan: &Plan, counter: CounterId) -> Units {
        let in_pool = plan.workers.free(counter, &plan.needs, self.workers, &self.free);
        in_pool.unwrap_or_else(|| plan.gpus.free(counter, self.cluster, &self.free))
    }

    /// Places for so many tasks at once, or else how many would fit.
    pub fn place_together(&self, plan: &Plan, tasks: u32) -> Result<Vec<Placement>, u32> {
        let (mut placements, mut taken) = (Vec::new(), FastMap::<CounterId, Units>::default());
        for placed in 0..tasks {
            let free = |counter| (self.free)(counter).saturating_sub(taken.get(&counter).copied().unwrap_or(0));
            let Search { cluster, loads, horizon, workers, open, .. } = *self;
            let placement = Search { cluster, loads, horizon, workers, open, free }.place(plan).ok_or(placed)?;
            for (counter, units) in &placement.debits {
                let sum = taken.entry(*counter).or_default();
                *sum = sum.saturating_add(*units);
            }
            placements.push(placement);
        }
        Ok(placements)
    }

    fn place_by<'p>(&'p self, plan: &'p Plan, alternative: &'p Alternative) -> Option<PartialPlacement<'p, F>> {
        let acceptable = |limit: u32| match &plan.needs.demand.parallel {
            Some(parallel) => parallel.slots.largest_up_to(limit),
            None => (limit > 0).then_some(1),
        };
        if alternative.candidates.is_empty() {
            return None;
        }
        let mut wanted =
            acceptable(PartialPlacement::new(self, plan, alternative).room(alternative.everywhere.iter().copied()))?;
        let order = self.order(plan, alternative);
        loop {
            let draft = self.fill(plan, alternative, &order, wanted);
            match acceptable(draft.slots)? {
                slots if slots == draft.slots => return Some(draft),
                fewer => wanted = fewer,
            }
        }
    }

    /// How many slots a way could give, whether or not the job accepts that number.
    pub fn most_slots(&self, plan: &Plan, alternative: &Alternative) -> u32 {
        self.fill(plan, alternative, &self.order(plan, alternative), u32::MAX).slots
    }

    /// The instances that meet most soft requests come first, and before them one that can be master.
    /// Among equals, those with the smallest GPUs do.
    fn order(&self, plan: &Plan, alternative: &Alternative) -> Cow<'_, [InstanceId]> {
        let mut order = Cow::Borrowed(self.open);
        if plan.gpus.ranks_hosts() {
            order.to_mut().sort_by_cached_key(|id| {
                let instance = &self.cluster.instances[*id];
                let sequence = self.cluster.policy.sort_by_sequence.then_some(instance.settings.sequence);
                (sequence, plan.gpus.smallest_on(instance.host, &self.free))
            });
        }
        if plan.needs.demand.attached {
            // Somebody waits for a session, and Slurm may take long.
            order.to_mut().sort_by_cached_key(|id| self.has_own_scheduler(*id));
        }
        if plan.has_soft_requests() {
            let misses_queue = |id: InstanceId| plan.soft_queues.as_ref().is_some_and(|soft| !soft[id]);
            order.to_mut().sort_by_cached_key(|id| {
                checks::soft_misses(self.cluster, self.loads, &plan.needs, *id) + usize::from(misses_queue(*id))
            });
        }
        if plan.needs.demand.has_roles() {
            let draft = PartialPlacement::new(self, plan, alternative);
            if let Some(master) = order.iter().position(|id| draft.room_on(*id) > 0) {
                order.to_mut()[..=master].rotate_right(1);
            }
        }
        order
    }

    fn has_own_scheduler(&self, instance: InstanceId) -> bool {
        self.cluster.hosts[self.cluster.instances[instance].host].capabilities().has_own_scheduler
    }

    /// Takes as many slots as the allocation rule yields, up to `wanted`.
    fn fill<'p>(
        &'p self,
        plan: &'p Plan,
        alternative: &'p Alternative,
        order: &[InstanceId],
        wanted: u32,
    ) -> PartialPlacement<'p, F> {
        let has_own_scheduler = |id: &InstanceId| self.has_own_scheduler(*id);
        if plan.needs.demand.parallel.is_none() || !order.iter().any(has_own_scheduler) {
            return self.allocate(plan, alternative, alternative.allocation, order, wanted);
        }
        // A job is wholly within one partition or wholly outside, whose own scheduler spreads the slots over its nodes.
        let (partitions, hosts): (Vec<_>, Vec<_>) = order.iter().copied().partition(has_own_scheduler);
        let (there, here) = (
            self.allocate(plan, alternative, Allocation::OneHost, &partitions, wanted),
            self.allocate(plan, alternative, alternative.allocation, &hosts, wanted),
        );
        let is_first = order.first().is_some_and(has_own_scheduler);
        if (there.slots, is_first) > (here.slots, false) { there } else { here }
    }

    fn allocate<'p>(
        &'p self,
        plan: &'p Plan,
        alternative: &'p Alternative,
        rule: Allocation,
        order: &[InstanceId],
        wanted: u32,
    ) -> PartialPlacement<'p, F> {
        let empty = PartialPlacement::new(self, plan, alternative);
        let on_master_host = match plan.needs.demand.master_allocation {
            None => return self.spread(empty, rule, order, wanted),
            Some(Allocation::PerHost(slots)) => slots,
            Some(Allocation::RoundRobin) => 1,
            Some(Allocation::OneHost | Allocation::FillUp) => wanted,
        };
        let must_fit = plan.needs.demand.master_allocation != Some(Allocation::FillUp);
        for (host, instances) in self.by_host(alternative, order) {
            let mut draft = empty.copy();
            let taken = draft.take(&instances, on_master_host.min(wanted));
            if taken == on_master_host || (taken > 0 && !must_fit) {
                let others =
                    Vec::from_iter(order.iter().copied().filter(|id| self.cluster.instances[*id].host != host));
                return self.spread(draft, rule, &others, wanted);
            }
        }
        empty
    }

    /// Adds slots to `draft` by the rule, until it has `wanted`.
    fn spread<'p>(
        &'p self,
        mut draft: PartialPlacement<'p, F>,
        rule: Allocation,
        order: &[InstanceId],
        wanted: u32,
    ) -> PartialPlacement<'p, F> {
        let (alternative, missing) = (draft.alternative, wanted - draft.slots);
        match rule {
            Allocation::FillUp => drop(draft.take(order, missing)),
            Allocation::OneHost => {
                let start = draft.copy();
                for host in self.by_host(alternative, order).values() {
                    let mut attempt = start.copy();
                    if start.slots + attempt.take(host, missing) > draft.slots {
                        draft = attempt;
                    }
                    if draft.slots == wanted {
                        break;
                    }
                }
            }
            Allocation::PerHost(each) => {
                for host in self.by_host(alternative, order).values() {
                    if wanted - draft.slots < each {
                        break;
                    }
                    let mut attempt = draft.copy();
                    if attempt.take(host, each) == each {
                        draft = attempt;
                    }
                }
            }
            Allocation::RoundRobin => {
                let mut hosts = self.by_host(alternative, order);
                while !hosts.is_empty() {
                    hosts.retain(|_, host| draft.slots < wanted && draft.take(host, 1) == 1);
                }
            }
        }
        draft
    }

    fn by_host(&self, alternative: &Alternative, order: &[InstanceId]) -> FastMap<HostId, Vec<InstanceId>> {
        let mut hosts = FastMap::<HostId, Vec<InstanceId>>::default();
        for id in order.iter().filter(|id| alternative.candidate(**id).is_some()) {
            hosts.entry(self.cluster.instances[*id].host).or_default().push(*id);
        }
        hosts
    }
}

/// The slots gathered so far, and what they cost.
struct PartialPlacement<'a, F> {
    search: &'a Search<'a, F>,
    plan: &'a Plan,
    alternative: &'a Alternative,
    /// Whether a load value may stand against one of the job's requests.
    watches_load: bool,
    slots: u32,
    shares: FastMap<InstanceId, u32>,
    borne: FastMap<CounterId, Units>,
}

impl<'a, F: Fn(CounterId) -> Units> PartialPlacement<'a, F> {
    fn new(search: &'a Search<'a, F>, plan: &'a Plan, alternative: &'a Alternative) -> Self {
        let watches_load = plan.needs.all_hard().any(|need| search.loads.is_reported(need.complex));
        PartialPlacement {
            search,
            plan,
            alternative,
            watches_load,
            slots: 0,
            shares: FastMap::default(),
            borne: FastMap::default(),
        }
    }

    fn copy(&self) -> Self {
        PartialPlacement { shares: self.shares.clone(), borne: self.borne.clone(), ..*self }
    }

    fn borne(&self, counter: CounterId) -> Units {
        if self.slots == 0 { 0 } else { self.borne.get(&counter).copied().unwrap_or(0) }
    }

    /// How many further slots these charges allow.
    fn room(&self, charges: impl Iterator<Item = CounterCharge>) -> u32 {
        let mut room = u32::MAX;
        for charge in charges {
            let borne = self.borne(charge.counter);
            let left = self.search.free_for(self.plan, charge.counter).saturating_sub(borne);
            let first = charge.cost(1, self.slots == 0, borne);
            if first > left.max(0) {
                return 0;
            } else if charge.debit == Debit::PerSlot && charge.units > 0 {
                room = room.min(u32::try_from((left - first).max(0) / charge.units + 1).unwrap_or(u32::MAX));
            }
        }
        room
    }

    fn room_on(&self, instance: InstanceId) -> u32 {
        let Some(candidate @ Candidate { role, relies_on_load, .. }) = self.alternative.candidate(instance) else {
            return 0;
        };
        let by_role = match (role, self.slots) {
            (Role::NotMaster, 0) | (Role::MasterOnly, 1..) => return 0,
            (Role::MasterOnly, 0) => 1,
            // One job gets none of the slots that are given out ahead.
            _ if self.alternative.environment.is_some() && self.search.has_own_scheduler(instance) => {
                self.search.cluster.instances[instance].settings.slots
            }
            _ => u32::MAX,
        };
        let room @ 1.. = self.room(candidate.charges_on(instance, self.search.cluster)) else { return 0 };
        let by_load = if *relies_on_load || self.watches_load { self.room_by_load(instance) } else { u32::MAX };
        room.min(by_role).min(by_load).min(self.room(self.alternative.everywhere.iter().copied()))
    }

    /// Load values admit any number of slots, or none, or only the script's.
    fn room_by_load(&self, instance: InstanceId) -> u32 {
        let Search { cluster, loads, horizon, .. } = *self.search;
        let admits = |needs| checks::check_loads(cluster, loads, needs, instance, horizon).is_ok();
        let unplaced_master = if self.slots == 0 { self.plan.needs.master.as_deref() } else { None };
        match unplaced_master {
            Some(master) if !admits(master) => 0,
            _ if admits(&self.plan.needs) => u32::MAX,
            Some(_) => 1,
            None => 0,
        }
    }

    /// Takes up to `wanted` slots from the instances in turn, and returns how many it got.
    fn take(&mut self, instances: &[InstanceId], wanted: u32) -> u32 {
        let (mut taken, mut instances) = (0, Cow::Borrowed(instances));
        // The first slot is the master's, and an instance that cannot have it may still have further ones.
        if self.slots == 0
            && self.plan.needs.demand.has_roles()
            && let Some(master @ 1..) = instances.iter().position(|id| self.room_on(*id) > 0)
        {
            instances.to_mut()[..=master].rotate_right(1);
        }
        for &instance in instances.iter() {
            if taken == wanted {
                break;
            }
            let Some(candidate) = self.alternative.candidate(instance) else { continue };
            // On a busy cluster most instances end here, which takes less than counting their room.
            let is_full = |charge: CounterCharge| charge.cost(1, true, 0) > (self.search.free)(charge.counter).max(0);
            if self.slots == 0 && candidate.charges_on(instance, self.search.cluster).any(is_full) {
                continue;
            }
            let slots @ 1.. = self.room_on(instance).min(wanted - taken) else { continue };
            for charge in
                self.alternative.everywhere.iter().copied().chain(candidate.charges_on(instance, self.search.cluster))
            {
                let borne = self.borne.entry(charge.counter).or_default();
                *borne += charge.cost(slots, self.slots == 0, *borne);
            }
            *self.shares.entry(instance).or_default() += slots;
            self.slots += slots;
            taken += slots;
        }
        taken
    }
}
