//! How many further workers the waiting jobs could use. They are served in a pass's order and within all its limits,
//! on workers that are imagined.

use std::collections::BinaryHeap;

use super::head::{self, Head};
use super::ledger::{Counted, CounterId};
use super::place::Placement;
use super::plan::Plan;
use super::workers::{Room, Workers, room_of};
use super::{Scheduler, Situation};
use crate::model::cluster::Level;
use crate::model::complex::Units;
use crate::model::demand::Demand;
use crate::model::ids::{HostId, InstanceId, JobId};
use crate::model::refusal::Horizon;
use crate::model::worker::Tenant;

/// Both lists have the best rank first.
#[derive(Debug, Default)]
pub struct Backlog {
    /// One for each further worker, with the first job that would go there. A host has no more than its pool allows.
    pub wanted: Vec<(HostId, Tenant, JobId)>,
    /// Each tenant with a job that would start there if nothing else ran there.
    pub tenants: Vec<(HostId, Tenant)>,
}

impl Scheduler {
    /// It is meant for after a pass, whose starts are no longer among the waiting jobs.
    pub fn backlog(&mut self, situation: &Situation) -> Backlog {
        let (sitting_out, mut ranking) = (self.sitting_out(situation), self.ranking(situation.now));
        let has_pool = |id: &InstanceId| self.cluster.hosts[self.cluster.instances[*id].host].worker_shape.is_some();
        let open = self.cluster.instances.indices().filter(|id| situation.conditions[*id].is_empty());
        let open = Vec::from_iter(open.filter(has_pool));
        let categories = std::mem::take(&mut self.categories);
        let mut heads = head::first_of_each(&categories, &sitting_out, &ranking);
        let mut backlog = Backlog { tenants: self.tenants(heads.clone(), &open, situation), ..Backlog::default() };
        let (has_fronts, mut rooms, mut taken) = (head::has_fronts(&heads), Vec::<Room>::new(), Vec::new());
        while let Some(head) = head::take_best(&mut heads, &ranking, has_fronts) {
            let (plan, mut open) = (head.plan, open.clone());
            while let Some((placement, host, slots)) =
                self.place_in_pool(plan, &open, situation, &|id| self.ledger.free(id))
            {
                if self.imagine(&head, host, slots, &mut backlog, &mut rooms) {
                    self.ledger.debit(&placement.debits);
                    taken.push(placement.debits);
                    ranking.count(&plan.needs, 1);
                    heads.extend(head.after(1, &ranking));
                    break;
                }
                open.retain(|id| self.cluster.instances[*id].host != host);
            }
        }
        for debits in &taken {
            self.ledger.credit(debits);
        }
        self.categories = categories;
        backlog
    }

    /// Whether such a job would start now if it had a worker.
    pub fn lacks_only_a_worker(&self, demand: &Demand, situation: &Situation) -> bool {
        let open = self.unordered_openings(situation).order;
        let has_place = |plan| self.place_in_pool(plan, &open, situation, &|id| self.ledger.free(id)).is_some();
        self.categories.get(demand).is_some_and(|category| has_place(&category.plan))
    }

    /// On a new worker, with its host and the job's slots.
    fn place_in_pool(
        &self,
        plan: &Plan,
        open: &[InstanceId],
        situation: &Situation,
        free: &dyn Fn(CounterId) -> Units,
    ) -> Option<(Placement, HostId, u32)> {
        let open = &*self.open_long_enough(open, &plan.needs, situation.now, situation);
        let placement = self.search(Horizon::Now, Workers::Assumed, open, free).place(plan)?;
        let (host, slots) = plan.workers.pool_in(&placement.debits)?;
        Some((placement, host, slots))
    }

    /// Puts the head's task on the first imagined worker that has room. Returns whether the pool allows one.
    fn imagine(&self, head: &Head<'_>, host: HostId, slots: u32, backlog: &mut Backlog, rooms: &mut Vec<Room>) -> bool {
        let (found, demand) = (&self.cluster.hosts[host], &head.plan.needs.demand);
        let (Some(footprint), Some(shape), Some(pool)) =
            (head.plan.workers.footprint, found.worker_shape, found.pool())
        else {
            return false;
        };
        let has_room = |((on, tenant, _), room): (&(HostId, Tenant, JobId), &Room)| {
            *on == host && footprint.slots_in(*room) >= slots.into() && tenant.owns(demand)
        };
        // The latest is the likeliest to have room.
        let at = match backlog.wanted.iter().zip(&*rooms).rposition(has_room) {
            Some(at) => at,
            None if backlog.wanted.iter().filter(|(on, ..)| *on == host).count() >= pool.most as usize => return false,
            None => {
                backlog.wanted.push((host, Tenant::of(demand), head.job));
                rooms.push(room_of(&shape));
                rooms.len() - 1
            }
        };
        for (left, units) in rooms[at].iter_mut().zip(footprint.for_slots(slots)) {
            *left -= units;
        }
        true
    }

    fn tenants(
        &self,
        mut heads: BinaryHeap<Head<'_>>,
        open: &[InstanceId],
        situation: &Situation,
    ) -> Vec<(HostId, Tenant)> {
        let on_empty_host = |id| match self.ledger.counted(id) {
            Some(Counted::Resource(Level::Host(_) | Level::Queue(_), _) | Counted::Memory(_)) => {
                self.ledger.get(id).capacity
            }
            _ => self.ledger.free(id),
        };
        let mut tenants = Vec::new();
        while let Some(Head { plan, .. }) = heads.pop() {
            let place = self.place_in_pool(plan, open, situation, &on_empty_host);
            let tenant = place.map(|(_, host, _)| (host, Tenant::of(&plan.needs.demand)));
            tenants.extend(tenant.filter(|tenant| !tenants.contains(tenant)));
        }
        tenants
    }
}
