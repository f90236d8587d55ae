//! Which runs are suspended, and the orders that their shepherds need for it.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Spool;
use crate::model::collections::SortIndirectly;
use crate::model::ids::{InstanceName, RunId};
use crate::model::job::Suspension;
use crate::model::launch::{Effect, Order};
use crate::model::queue::{Condition, Subordinate, Subordinates};
use crate::model::run::Run;
use crate::sched::Situation;
use crate::store::Stored;

type Suspensions = HashMap<RunId, Suspension>;

/// The runs on each instance, oldest first, with their slots there.
type Occupants<'a> = HashMap<&'a InstanceName, Vec<(&'a Run, u32)>>;

impl Spool {
    pub(super) fn suspensions(&self, situation: &Situation) -> Suspensions {
        let is_stopped = |instance| {
            self.cluster
                .instance_ids
                .get(instance)
                .is_some_and(|id| situation.conditions[*id].intersects(Condition::STOPS_JOBS))
        };
        let mut suspensions = Suspensions::default();
        for run in self.runs.values() {
            let causes = [
                (run.suspended, Suspension::Job),
                (run.grant.shares().any(|share| is_stopped(&share.instance)), Suspension::Queue),
                (run.throttled, Suspension::Threshold),
            ];
            suspensions.extend(causes.into_iter().find(|(applies, _)| *applies).map(|(_, cause)| (run.id, cause)));
        }
        if self.cluster.has_subordinates {
            let occupants = self.occupants();
            self.cluster
                .instances
                .iter()
                .for_each(|instance| self.make_way(&instance.name, &occupants, &mut suspensions));
        }
        suspensions
    }

    fn occupants(&self) -> Occupants<'_> {
        let mut occupants = Occupants::default();
        for run in self.runs.values() {
            run.grant.shares().for_each(|share| occupants.entry(&share.instance).or_default().push((run, share.slots)));
        }
        occupants.values_mut().for_each(|runs| runs.sort_indirectly_by_key(|(run, _)| run.id.serial));
        occupants
    }

    fn slotwise(&self, instance: &InstanceName) -> Option<(u32, &[Subordinate])> {
        match &self.cluster.instance(instance)?.settings.subordinates {
            Subordinates::BySlot { slots, queues } => Some((*slots, queues)),
            Subordinates::Whole(_) => None,
        }
    }

    /// Slot-wise subordination: suspends jobs below an instance until its tree is within its limit.
    fn make_way(&self, top: &InstanceName, occupants: &Occupants<'_>, suspensions: &mut Suspensions) {
        let Some((limit, children)) = self.slotwise(top) else { return };
        let beside = |queue: &Subordinate| InstanceName { queue: queue.queue.clone(), host: top.host.clone() };
        let (mut below, mut unvisited) =
            (Vec::<(u32, &Subordinate)>::new(), Vec::from_iter(children.iter().map(|child| (1, child))));
        while let Some((depth, queue)) = unvisited.pop() {
            if below.iter().all(|(_, seen)| seen.queue != queue.queue) {
                unvisited.extend(
                    self.slotwise(&beside(queue))
                        .into_iter()
                        .flat_map(|(_, children)| children)
                        .map(|child| (depth + 1, child)),
                );
                below.push((depth, queue));
            }
        }
        below.sort_indirectly_by_key(|(depth, queue)| Reverse((*depth, queue.sequence)));
        let active = |name: &InstanceName| {
            occupants
                .get(name)
                .into_iter()
                .flatten()
                .filter(|(run, _)| !suspensions.contains_key(&run.id))
                .map(|(run, slots)| (run.id, *slots))
                .collect::<Vec<_>>()
        };
        let in_order = |(_, queue): &(u32, &Subordinate)| {
            if queue.longest_first {
                active(&beside(queue))
            } else {
                active(&beside(queue)).into_iter().rev().collect()
            }
        };
        let victims: Vec<(RunId, u32)> = below.iter().flat_map(in_order).collect();
        let mut used: u32 = active(top).iter().chain(&victims).map(|(_, slots)| slots).sum();
        for (run, slots) in victims {
            if used > limit {
                suspensions.insert(run, Suspension::Queue);
                used -= slots;
            }
        }
    }

    /// Suspend thresholds: in each interval, suspends the youngest jobs while one is passed, and else resumes the oldest.
    pub(super) fn throttle(&mut self, situation: &Situation) -> Stored {
        let (occupants, mut changes) = (self.occupants(), Vec::new());
        for (id, instance) in self.cluster.instances.iter_enumerated() {
            let (settings, is_alarmed) =
                (&instance.settings, situation.conditions[id].contains(Condition::SUSPEND_ALARM));
            if self
                .throttled_at
                .get(&instance.name)
                .is_none_or(|last| self.now.since(*last) >= settings.suspend_interval)
            {
                let runs = occupants.get(&instance.name).into_iter().flatten().map(|(run, _)| run);
                let mut runs: Vec<_> = runs
                    .filter(|run| run.throttled != is_alarmed && run.grant.master.instance == instance.name)
                    .collect();
                if is_alarmed {
                    runs.reverse();
                }
                changes.extend(
                    runs.iter()
                        .take(settings.suspend_count as usize)
                        .map(|run| (instance.name.clone(), run.id, is_alarmed)),
                );
            }
        }
        for (instance, id, throttled) in changes {
            self.throttled_at.insert(instance, self.now);
            self.change_run(id, |run| run.throttled = throttled)?;
        }
        Ok(())
    }

    /// Gives each run the order that its state calls for, unless that was its last.
    pub(super) fn review_orders(&mut self) -> Stored {
        if self.runs.is_empty() {
            return Ok(());
        }
        let situation = self.situation();
        let suspensions = self.suspensions(&situation);
        for id in self.runs.keys().copied().collect::<Vec<_>>() {
            let is_away = self.runs.get(&id).is_some_and(|run| run.is_on_its_way() || run.is_suspended_by_slurm());
            self.displace(id, is_away || suspensions.get(&id).is_some_and(|cause| *cause != Suspension::Job))?;
        }
        let order_for = |run: &Run| match (run.stop_reason, suspensions.get(&run.id)) {
            (Some(_), _) => Order::Terminate,
            (None, Some(_)) => Order::Suspend,
            (None, None) => Order::Run,
        };
        let orders: Vec<(RunId, Order)> = self.runs.values().map(|run| (run.id, order_for(run))).collect();
        for (id, order) in orders {
            match self.orders.insert(id, order) {
                Some(last) if last == order => continue,
                Some(_) if order != Order::Terminate => self.mail_suspension(id, order)?,
                _ => {}
            }
            self.runs.get(&id).cloned().iter().for_each(|run| self.cause_for(run, Effect::Order(id, order)));
        }
        Ok(())
    }
}
