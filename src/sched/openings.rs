//! The queue instances that can take a job, in the order in which they are tried.

use std::cmp::Ordering;

use index_vec::{IndexVec, index_vec};

use super::place::Placement;
use super::{Scheduler, Situation};
use crate::model::cluster::Cluster;
use crate::model::ids::{ComplexId, HostId, InstanceId};
use crate::model::value::Relation;

pub struct Openings {
    /// Best first.
    pub order: Vec<InstanceId>,
    /// By host: the slots that were taken so lately that its load does not show them yet.
    recent: IndexVec<HostId, f64>,
    /// By host: the load formula's value.
    load: IndexVec<HostId, f64>,
    num_proc: Option<ComplexId>,
}

impl Scheduler {
    pub(super) fn openings(&self, situation: &Situation) -> Openings {
        let mut openings = self.unordered_openings(situation);
        openings.load = self.cluster.hosts.indices().map(|host| openings.formula(self, host)).collect();
        let mut order = std::mem::take(&mut openings.order);
        order.sort_by(|left, right| openings.compare(&self.cluster, *left, *right));
        Openings { order, ..openings }
    }

    pub(super) fn unordered_openings(&self, situation: &Situation) -> Openings {
        let (cluster, policy) = (&self.cluster, &self.cluster.policy);
        let mut openings = Openings {
            order: Vec::new(),
            recent: index_vec![0.0; cluster.hosts.len()],
            load: IndexVec::new(),
            num_proc: cluster.complexes.find("num_proc"),
        };
        if !policy.load_adjustments.is_empty() {
            for holding in self.holdings.values() {
                let unseen =
                    (1.0 - situation.now.since(holding.started).div_duration_f64(policy.adjustment_decay)).max(0.0);
                for (instance, slots) in &holding.shares {
                    openings.recent[cluster.instances[*instance].host] += unseen * f64::from(*slots);
                }
            }
        }
        openings.order = cluster.instances.indices().filter(|id| openings.is_usable(self, *id, situation)).collect();
        openings
    }

    pub(super) fn is_full(&self, instance: InstanceId) -> bool {
        self.ledger.free(self.ledger.slots(instance)) <= 0
    }

    /// The instances that this one suspends as a whole, by the slots that it has in use.
    pub fn subordinated_by(&self, instance: InstanceId) -> impl Iterator<Item = InstanceId> {
        let used = move || {
            self.cluster
                .complexes
                .named("slots")
                .map_or(0.0, |slots| slots.number(self.ledger.get(self.ledger.slots(instance)).used))
        };
        self.cluster.instances[instance]
            .subordinates
            .iter()
            .filter(move |(_, slots)| used() >= f64::from(*slots))
            .map(|(subordinate, _)| *subordinate)
    }
}

impl Openings {
    /// A host's value, with what its latest jobs are expected to add.
    fn adjusted(&self, scheduler: &Scheduler, host: HostId, id: ComplexId) -> Option<f64> {
        let (cluster, value) = (&scheduler.cluster, scheduler.host_offer(host, id)?.value.number()?);
        let Some(per_slot) = cluster.policy.load_adjustments.get(&id).and_then(|value| value.number()) else {
            return Some(value);
        };
        let processors = || scheduler.loads.on(host, self.num_proc?)?.number();
        let change = per_slot * self.recent[host]
            / if cluster.complexes[id].name.starts_with("np_") { processors().unwrap_or(1.0) } else { 1.0 };
        Some(if matches!(cluster.complexes[id].relation, Relation::AtMost | Relation::Less) {
            value - change
        } else {
            value + change
        })
    }

    fn formula(&self, scheduler: &Scheduler, host: HostId) -> f64 {
        scheduler.cluster.policy.load_formula.evaluate(|id| self.adjusted(scheduler, host, id))
    }

    fn has_room(&self, scheduler: &Scheduler, id: InstanceId) -> bool {
        let (cluster, instance) = (&scheduler.cluster, &scheduler.cluster.instances[id]);
        let mut adjusted = instance
            .settings
            .load_thresholds
            .iter()
            .filter(|threshold| cluster.policy.load_adjustments.contains_key(&threshold.complex));
        !scheduler.is_full(id)
            && !adjusted.any(|threshold| {
                let values = self.adjusted(scheduler, instance.host, threshold.complex).zip(threshold.value.number());
                values.is_some_and(|(value, limit)| cluster.complexes[threshold.complex].relation.holds(value, limit))
            })
    }

    /// Whether it could be among the openings, as things stand now.
    pub fn is_usable(&self, scheduler: &Scheduler, id: InstanceId, situation: &Situation) -> bool {
        situation.conditions[id].is_empty() && self.has_room(scheduler, id)
    }

    fn compare(&self, cluster: &Cluster, left: InstanceId, right: InstanceId) -> Ordering {
        let instances = &cluster.instances;
        let by_load = self.load[instances[left].host].total_cmp(&self.load[instances[right].host]);
        let by_sequence = instances[left].settings.sequence.cmp(&instances[right].settings.sequence);
        if cluster.policy.sort_by_sequence { by_sequence.then(by_load) } else { by_load.then(by_sequence) }
            .then(left.cmp(&right))
    }

    /// Follows a start that the ledger has been debited for. Only its hosts' instances change places.
    pub fn follow(&mut self, scheduler: &Scheduler, placement: &Placement) {
        let cluster = &scheduler.cluster;
        for (&instance, &slots) in &placement.shares {
            let host = cluster.instances[instance].host;
            let mut moved: Vec<_> = self.order.extract_if(.., |id| cluster.instances[*id].host == host).collect();
            self.recent[host] += if cluster.policy.load_adjustments.is_empty() { 0.0 } else { f64::from(slots) };
            self.load[host] = self.formula(scheduler, host);
            let subordinated: Vec<_> = scheduler.subordinated_by(instance).collect();
            moved.retain(|id| !subordinated.contains(id) && self.has_room(scheduler, *id));
            for id in moved {
                let place = self.order.partition_point(|other| self.compare(cluster, *other, id).is_lt());
                self.order.insert(place, id);
            }
        }
    }
}
