//! Counters: everything that has a capacity, from a queue's slots to one user's share of a quota.

use std::mem;
use std::ops::Range;
use std::rc::Rc;

use index_vec::IndexVec;
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::model::cluster::{Cluster, Level};
use crate::model::complex::{UNLIMITED, Units};
use crate::model::ids::{ComplexId, EnvironmentId, HostId, InstanceId, ReservationId, WorkerId};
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
    /// One GPU, by its name. It has `WHOLE` units, of which those who share it take their parts.
    Gpu(Level, Rc<str>),
    UserJobs(Rc<str>),
    /// The slots on a host's workers. It has no limit of its own.
    Pool(HostId),
    Worker(WorkerId, Part),
    /// An advance reservation's part of another counter.
    Reserved(ReservationId, CounterId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Slots,
    Memory,
    Gpus,
}

/// Counters that differ only in their host, or only in their queue instance, lie side by side in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Single,
    Hosts,
    Instances,
}

impl Axis {
    pub fn offset(self, instance: InstanceId, host: HostId) -> usize {
        match self {
            Axis::Single => 0,
            Axis::Hosts => host.index(),
            Axis::Instances => instance.index(),
        }
    }
}

impl Counted {
    /// Moves it to another position in its row. Returns the row's axis, and the position that it had.
    fn move_to(&mut self, offset: usize) -> (Axis, usize) {
        match self {
            Counted::Resource(Level::Queue(instance), _) => {
                (Axis::Instances, mem::replace(instance, offset.into()).index())
            }
            Counted::Resource(Level::Host(host), _)
            | Counted::Memory(host)
            | Counted::Pool(host)
            | Counted::Quota(QuotaScope { host: Some(host), .. }, _) => {
                (Axis::Hosts, mem::replace(host, offset.into()).index())
            }
            _ => (Axis::Single, 0),
        }
    }

    fn at(&self, offset: usize) -> Counted {
        let mut member = self.clone();
        member.move_to(offset);
        member
    }
}

pub type Debits = Vec<(CounterId, Units)>;

#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub capacity: Units,
    pub used: Units,
    /// So much more may be given out, and then waits in Slurm.
    pub ahead: Units,
}

impl Counter {
    fn with_capacity(capacity: Units) -> Counter {
        Counter { capacity, used: 0, ahead: 0 }
    }

    /// What has been given out ahead.
    pub fn waiting(&self) -> Units {
        self.used.saturating_sub(self.capacity).clamp(0, self.ahead)
    }

    fn free(&self) -> Units {
        (self.capacity + self.ahead).saturating_sub(self.used)
    }
}

#[derive(Default)]
pub struct Ledger {
    /// By what each row's first counter counts.
    rows: IndexMap<Counted, Range<usize>, foldhash::fast::RandomState>,
    counters: IndexVec<CounterId, Counter>,
    /// The rows whose capacities follow from load values.
    variable: Vec<usize>,
    slots: IndexVec<InstanceId, CounterId>,
}

impl Ledger {
    pub fn new(cluster: &Cluster, loads: &Loads) -> Ledger {
        let mut ledger = Ledger::default();
        if let Some(slots) = cluster.complexes.find("slots") {
            let counter = |instance| ledger.counter(Counted::Resource(Level::Queue(instance), slots), cluster, loads);
            ledger.slots = cluster.instances.indices().map(counter).collect();
            for (id, instance) in cluster.instances.iter_enumerated() {
                ledger.counters[ledger.slots[id]].ahead =
                    cluster.complexes[slots].units(cluster.slots_ahead(instance).into());
            }
        }
        ledger
    }

    /// Finds a counter, or makes its row.
    pub fn counter(&mut self, mut counted: Counted, cluster: &Cluster, loads: &Loads) -> CounterId {
        let (axis, offset) = counted.move_to(0);
        if let Some(row) = self.rows.get(&counted) {
            return CounterId::new(row.start + offset);
        }
        let length = match axis {
            Axis::Single => 1,
            Axis::Hosts => cluster.hosts.len(),
            Axis::Instances => cluster.instances.len(),
        };
        let start = self.counters.len();
        self.counters.extend((0..length).map(|at| Counter::with_capacity(capacity(&counted.at(at), cluster, loads).0)));
        self.variable.extend(capacity(&counted, cluster, loads).1.then_some(self.rows.len()));
        self.rows.insert(counted, start..start + length);
        CounterId::new(start + offset)
    }

    /// Gives an advance reservation counters of its own, as large as what it has booked.
    pub fn set_aside(&mut self, reservation: ReservationId, debits: &Debits) {
        for &(counter, capacity) in debits {
            // What waited in Slurm would come before the reservation's jobs there.
            self.counters[counter].ahead = 0;
            if let Entry::Vacant(row) = self.rows.entry(Counted::Reserved(reservation, counter)) {
                row.insert(self.counters.len()..self.counters.len() + 1);
                self.counters.push(Counter::with_capacity(capacity));
            }
        }
    }

    /// What a job within a reservation is charged in place of `counter`. It has only the slots that
    /// were booked, and competes with all other jobs for whatever else was not.
    pub fn within(&mut self, reservation: ReservationId, counter: CounterId, instance: InstanceId) -> CounterId {
        if counter == self.slots[instance] {
            self.set_aside(reservation, &vec![(counter, 0)]);
        }
        self.booked_or_common(Some(reservation), counter)
    }

    /// The reservation's own part of a counter, if it has one.
    pub fn booked_or_common(&self, reservation: Option<ReservationId>, counter: CounterId) -> CounterId {
        let row = reservation.and_then(|id| self.rows.get(&Counted::Reserved(id, counter)));
        row.map_or(counter, |row| CounterId::new(row.start))
    }

    pub fn find(&self, mut counted: Counted) -> Option<Counter> {
        let (_, offset) = counted.move_to(0);
        self.rows.get(&counted).map(|row| self.counters[row.start + offset])
    }

    pub fn reassess(&mut self, cluster: &Cluster, loads: &Loads) {
        for (first, row) in self.variable.iter().filter_map(|index| self.rows.get_index(*index)) {
            for (offset, id) in row.clone().enumerate() {
                self.counters[id].capacity = capacity(&first.at(offset), cluster, loads).0;
            }
        }
    }

    fn row_of(&self, id: CounterId) -> Option<(&Counted, &Range<usize>)> {
        self.rows.get_index(self.rows.partition_point(|_, row| row.end <= id.index()))
    }

    pub fn counted(&self, id: CounterId) -> Option<Counted> {
        self.row_of(id).map(|(first, row)| first.at(id.index() - row.start))
    }

    /// The axis of a counter's row, and the row's first counter.
    pub fn locate(&self, id: CounterId) -> (Axis, CounterId) {
        self.row_of(id).map_or((Axis::Single, id), |(first, row)| (first.clone().move_to(0).0, row.start.into()))
    }

    pub fn in_use(&self) -> impl Iterator<Item = (Counted, Counter)> {
        self.rows.iter().flat_map(|(first, row)| {
            let members = row.clone().map(|id| self.counters[id]).enumerate();
            members.filter(|(_, counter)| counter.used > 0).map(|(offset, counter)| (first.at(offset), counter))
        })
    }

    /// Whether this counter has so much left or, along an axis, any of its row.
    pub fn has_room(&self, id: CounterId, axis: Axis, units: Units) -> bool {
        let row = (axis != Axis::Single)
            .then(|| self.row_of(id))
            .flatten()
            .map_or(id.index()..id.index() + 1, |(_, row)| row.clone());
        self.counters.raw[row].iter().any(|counter| counter.free() >= units)
    }

    /// Whether nothing but runs changes what is left of a counter.
    pub fn is_constant(&self, id: CounterId) -> bool {
        self.variable.binary_search(&self.rows.partition_point(|_, row| row.end <= id.index())).is_err()
    }

    pub fn slots(&self, instance: InstanceId) -> CounterId {
        self.slots[instance]
    }

    pub fn get(&self, id: CounterId) -> Counter {
        self.counters[id]
    }

    /// For a counter of which the configuration says nothing.
    pub fn set_capacity(&mut self, id: CounterId, capacity: Units) {
        self.counters[id].capacity = capacity;
    }

    /// Negative if a limit was lowered below its use.
    pub fn free(&self, id: CounterId) -> Units {
        self.counters[id].free()
    }

    // Wrapping keeps taking and giving back exact even for absurd amounts.
    pub fn debit(&mut self, debits: &Debits) {
        for &(id, units) in debits {
            self.counters[id].used = self.counters[id].used.wrapping_add(units);
        }
    }

    pub fn credit(&mut self, debits: &Debits) {
        for &(id, units) in debits {
            self.counters[id].used = self.counters[id].used.wrapping_sub(units);
        }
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
        Counted::Reserved(..) | Counted::Worker(..) => (0, false),
        Counted::Pool(_) => (UNLIMITED, false),
        Counted::Gpu(..) => (WHOLE, false),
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
