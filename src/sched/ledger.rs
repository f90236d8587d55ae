//! Counters: everything that has a capacity, from a queue's slots to one user's share of a quota.

use std::rc::Rc;

use index_vec::IndexVec;
use indexmap::IndexSet;

use crate::model::cluster::{Cluster, Level};
use crate::model::complex::{UNLIMITED, Units};
use crate::model::ids::{ComplexId, EnvironmentId, HostId, InstanceId, ReservationId};
use crate::model::load::Loads;
use crate::model::quota::Allowance;
use crate::model::refusal::QuotaScope;
use crate::model::value::{Relation, Value};

index_vec::define_index_type! { pub struct CounterId = u32; }

/// The capacity of an exclusive resource. An exclusive job takes it all, and any other job one unit a slot.
pub const WHOLE: Units = 1 << 40;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Counted {
    Resource(Level, ComplexId),
    Environment(EnvironmentId),
    Quota(QuotaScope, ComplexId),
    Memory(HostId),
    UserJobs(Rc<str>),
    /// An advance reservation's part of another counter.
    Reserved(ReservationId, CounterId),
}

pub type Debits = Vec<(CounterId, Units)>;

#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub capacity: Units,
    pub used: Units,
}

#[derive(Default)]
pub struct Ledger {
    keys: IndexSet<Counted, foldhash::fast::RandomState>,
    counters: IndexVec<CounterId, Counter>,
    /// Those whose capacity follows from load values.
    variable: Vec<CounterId>,
    slots: IndexVec<InstanceId, CounterId>,
}

impl Ledger {
    pub fn new(cluster: &Cluster, loads: &Loads) -> Ledger {
        let mut ledger = Ledger::default();
        if let Some(slots) = cluster.complexes.find("slots") {
            let counter = |instance| ledger.counter(Counted::Resource(Level::Queue(instance), slots), cluster, loads);
            ledger.slots = cluster.instances.indices().map(counter).collect();
        }
        ledger
    }

    /// Finds a counter, or makes it.
    pub fn counter(&mut self, counted: Counted, cluster: &Cluster, loads: &Loads) -> CounterId {
        let (index, is_new) = self.keys.insert_full(counted);
        let id = CounterId::new(index);
        if is_new {
            let (capacity, varies) = capacity(&self.keys[index], cluster, loads);
            self.counters.push(Counter { capacity, used: 0 });
            self.variable.extend(varies.then_some(id));
        }
        id
    }

    /// Gives an advance reservation counters of its own, as large as what it has booked.
    pub fn set_aside(&mut self, reservation: ReservationId, debits: &Debits) {
        for &(counter, capacity) in debits {
            if self.keys.insert(Counted::Reserved(reservation, counter)) {
                self.counters.push(Counter { capacity, used: 0 });
            }
        }
    }

    /// What a job within a reservation is charged in place of `counter`. It has only the slots that
    /// were booked, and competes with all other jobs for whatever else was not.
    pub fn within(&mut self, reservation: ReservationId, counter: CounterId, instance: InstanceId) -> CounterId {
        if counter == self.slots[instance] {
            self.set_aside(reservation, &vec![(counter, 0)]);
        }
        self.keys.get_index_of(&Counted::Reserved(reservation, counter)).map_or(counter, CounterId::new)
    }

    pub fn find(&self, counted: &Counted) -> Option<Counter> {
        self.keys.get_index_of(counted).map(|index| self.counters[index])
    }

    pub fn reassess(&mut self, cluster: &Cluster, loads: &Loads) {
        for &id in &self.variable {
            self.counters[id].capacity = capacity(&self.keys[id.index()], cluster, loads).0;
        }
    }

    pub fn counted(&self, id: CounterId) -> &Counted {
        &self.keys[id.index()]
    }

    pub fn all(&self) -> impl Iterator<Item = (&Counted, Counter)> {
        self.keys.iter().zip(self.counters.iter().copied())
    }

    pub fn slots(&self, instance: InstanceId) -> CounterId {
        self.slots[instance]
    }

    pub fn get(&self, id: CounterId) -> Counter {
        self.counters[id]
    }

    /// Negative if a limit was lowered below its use.
    pub fn free(&self, id: CounterId) -> Units {
        self.counters[id].capacity.saturating_sub(self.counters[id].used)
    }

    // Wrapping keeps taking and giving back exact even for absurd amounts.
    pub fn debit(&mut self, debits: &Debits) {
        debits.iter().for_each(|&(id, units)| self.counters[id].used = self.counters[id].used.wrapping_add(units));
    }

    pub fn credit(&mut self, debits: &Debits) {
        debits.iter().for_each(|&(id, units)| self.counters[id].used = self.counters[id].used.wrapping_sub(units));
    }
}

/// A counter's capacity, and whether it depends on the loads.
fn capacity(counted: &Counted, cluster: &Cluster, loads: &Loads) -> (Units, bool) {
    let units = |id: ComplexId, number: Option<f64>| match (&cluster.complexes[id], number.unwrap_or(0.0)) {
        (complex, number) if complex.relation == Relation::Exclusive => WHOLE * Units::from(number > 0.0),
        (complex, number) => complex.units(number),
    };
    let host_value =
        |host: HostId, id| loads.on(host, id).or_else(|| cluster.hosts[host].offers.get(&id)).and_then(Value::number);
    match counted {
        Counted::Resource(level, id) => (units(*id, cluster.offers(*level).get(id).and_then(Value::number)), false),
        Counted::Environment(id) => (cluster.environments[*id].slots.into(), false),
        Counted::Reserved(..) => (0, false),
        Counted::UserJobs(_) => (cluster.policy.max_running_per_user.map_or(UNLIMITED, Units::from), false),
        Counted::Memory(host) => {
            let total = cluster.complexes.find("mem_total").and_then(|id| host_value(*host, id));
            (total.map_or(UNLIMITED, |bytes| bytes as Units), true)
        }
        Counted::Quota(scope, id) => {
            let rule = &cluster.rules[scope.rule];
            match rule.limits.iter().find(|(limited, _)| limited == id).map(|(_, allowance)| allowance) {
                Some(Allowance::Fixed(value)) => (units(*id, value.number()), false),
                Some(Allowance::Formula(formula)) => {
                    let named =
                        || rule.covers.position(|covered| *covered).map(|instance| cluster.instances[instance].host);
                    let number = scope.host.or_else(named).map(|host| formula.evaluate(|id| host_value(host, id)));
                    (units(*id, number), true)
                }
                None => (UNLIMITED, false),
            }
        }
    }
}
