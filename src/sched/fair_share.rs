//! What fair share needs of the scheduler: its hard caps, and what a job's memory and consumables are worth.

use std::cell::OnceCell;

use super::timeline::Period;
use super::workers::Workers;
use super::{Category, Needs, Scheduler, Situation};
use crate::model::collections::SortIndirectly;
use crate::model::complex::Debit;
use crate::model::demand::Demand;
use crate::model::fair_share::{Aim, FairShare, Holder, Scope, Size};
use crate::model::ids::HostId;
use crate::model::refusal::{Horizon, Refusal};
use crate::model::run::Grant;

/// The waiting jobs that a cap in percent can make others wait for, each with its excess, the least first.
/// Finding them tries every category, so that is left until a cap depends on them.
pub(super) type Rivals<'a> = OnceCell<Vec<(f64, &'a Demand)>>;

impl Scheduler {
    /// Only a job that could start if no job ran counts, since waiting for any other would leave the cluster idle.
    fn find_rivals(&self, policy: &FairShare, situation: &Situation) -> Vec<(f64, &Demand)> {
        let open = Vec::from_iter(self.cluster.instances.indices().filter(|id| situation.conditions[*id].is_empty()));
        let booked = self.timeline_of(situation.now, |_| false);
        let has_chance = |Category { plan, queue }: &&Category| {
            let (Some(first), None) = (queue.values().next(), plan.needs.demand.reservation) else { return false };
            let period = Period::lasting(situation.now, plan.needs.duration);
            // A user at a quota would gain nothing from others' waiting.
            let free = |id| {
                if self.is_personal(id) {
                    self.ledger.free(id)
                } else {
                    self.ledger.get(id).capacity.saturating_sub(booked.most_booked(id, period))
                }
            };
            let open = &*self.open_long_enough(&open, &plan.needs, situation.now, situation);
            let search = self.search(Horizon::Now, Workers::Assumed, open, free);
            search.place_together(plan, if plan.needs.demand.is_concurrent() { first.tasks } else { 1 }).is_ok()
        };
        let demands = self.categories.values().filter(has_chance).map(|category| &*category.plan.needs.demand);
        let mut rivals = Vec::from_iter(demands.map(|demand| (policy.excess(&self.delivered, demand), demand)));
        rivals.sort_indirectly(|(left, _), (right, _)| left.total_cmp(right));
        rivals
    }

    /// The hard cap that keeps such a job from starting, if one does.
    ///
    /// One in percent holds only for the sake of somebody who is less far beyond any cap, so not everybody can wait.
    pub(super) fn cap_on<'a>(&'a self, demand: &Demand, rivals: &Rivals<'a>, situation: &Situation) -> Option<Refusal> {
        let policy = self.cluster.policy.fair_share.as_ref()?;
        Holder::of(demand).find_map(|(holder, name)| {
            let cap = policy.position(&self.delivered, holder, name).cap()?;
            let has_rival = || {
                let (own, rivals) = (
                    policy.excess(&self.delivered, demand),
                    rivals.get_or_init(|| self.find_rivals(policy, situation)),
                );
                let below = rivals.iter().take_while(|(excess, _)| *excess < own);
                below.flat_map(|(_, rival)| Holder::of(rival)).any(|(kind, other)| kind == holder && other != name)
            };
            (cap.aim == Aim::UsageCap || has_rival()).then(|| Refusal::Capped(holder, name.to_owned(), cap))
        })
    }

    /// How many slots a run's consumables count for, by `FSCHARGE`.
    pub fn surcharge(&self, needs: &Needs, grant: &Grant) -> f64 {
        let charge = |(name, rate): &(String, f64)| {
            let id = self.cluster.complexes.find(name)?;
            let on = |host| needs.consumes(id, grant.slots_on(host), host == grant.master.instance.host);
            let amount =
                self.cluster.complexes[id].number(grant.hosts().into_iter().map(on).fold(0, i64::saturating_add));
            Some(rate * amount).filter(|slots| slots.is_finite())
        };
        self.cluster.policy.fair_share.iter().flat_map(|policy| &policy.surcharges).filter_map(charge).sum()
    }

    pub fn equivalents(&self, needs: &Needs, grant: &Grant, scope: Scope) -> f64 {
        let cluster = &self.cluster;
        let size = |host: HostId| {
            let value = |name| self.loads.on(host, cluster.complexes.find(name)?)?.number();
            Size { processors: value("num_proc").unwrap_or(0.0), memory: value("mem_total").unwrap_or(0.0) }
        };
        let parts = grant.hosts().into_iter().filter_map(|name| {
            let (whole, slots) = (size(cluster.host_id(name)?), grant.slots_on(name));
            let least = if needs.is_exclusive(cluster) { whole.processors } else { 0.0 };
            let memory = self.memory_on(needs, slots, name == grant.master.instance.host);
            Some((Size { processors: f64::from(slots).max(least), memory }, whole))
        });
        match scope {
            Scope::Host => parts.map(|(part, whole)| part.equivalents(whole)).sum(),
            Scope::Cluster => {
                parts.map(|(part, _)| part).sum::<Size>().equivalents(cluster.hosts.indices().map(size).sum())
            }
        }
    }

    /// The largest of the three usual requests or, without any, what another name for memory reserves.
    fn memory_on(&self, needs: &Needs, slots: u32, is_master: bool) -> f64 {
        let complexes = &self.cluster.complexes;
        let bytes = |id| match complexes[id].consumable {
            Some(_) => needs.consumes(id, slots, is_master),
            None => Debit::PerSlot.of(needs.asked(id).map_or(0, |bytes| complexes[id].units(bytes)), slots, is_master),
        };
        let usual = ["h_vmem", "mem_free", "virtual_free"].into_iter().filter_map(|name| complexes.find(name));
        let reserved = || needs.memory.map_or(0, |(bytes, debit)| debit.of(bytes, slots, is_master));
        usual.map(bytes).max().filter(|bytes| *bytes > 0).unwrap_or_else(reserved) as f64
    }
}
