//! Complexes: the resources that jobs can ask for and that hosts and queues can offer.

use foldhash::HashMap;
use index_vec::IndexVec;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::ids::ComplexId;
use super::value::{Relation, Value, ValueType};

#[derive(Clone, Debug)]
pub struct Complex {
    pub name: String,
    pub shortcut: String,
    pub kind: ValueType,
    pub relation: Relation,
    pub requestable: Requestable,
    pub consumable: Option<Debit>,
    /// Debited from jobs that do not ask.
    pub default: f64,
    pub urgency: f64,
    /// It is a resource map whose ids are GPUs.
    pub is_of_gpus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requestable {
    No,
    Yes,
    /// Only jobs that ask for it go where it is offered.
    Forced,
}

/// How often a job is charged an amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Debit {
    PerSlot,
    /// Once, where the job's script runs.
    PerJob,
    /// Once for each counter, however many of the job's slots fall under it.
    Once,
}

impl Debit {
    /// What so many slots in one place cost.
    pub fn of(self, units: Units, slots: u32, is_master: bool) -> Units {
        self.by_role(units, units, slots, is_master)
    }

    /// The same where the script's slot has an amount of its own.
    pub fn by_role(self, master_units: Units, units: Units, slots: u32, is_master: bool) -> Units {
        match (self, is_master) {
            (Debit::PerSlot, true) if slots > 0 => {
                units.saturating_mul((slots - 1).into()).saturating_add(master_units)
            }
            (Debit::PerSlot, _) => units.saturating_mul(slots.into()),
            (Debit::PerJob, true) => master_units,
            (Debit::PerJob, false) => 0,
            (Debit::Once, true) if slots > 1 => master_units.max(units),
            (Debit::Once, true) => master_units,
            (Debit::Once, false) => units,
        }
    }
}

/// Counters hold whole units, so that taking and giving back never drifts.
pub type Units = i64;

/// More than anything can use, and small enough to add to.
pub const UNLIMITED: Units = 1 << 60;

impl Complex {
    fn units_per_one(&self) -> f64 {
        if matches!(self.kind, ValueType::Double | ValueType::Int | ValueType::Map) { 1e6 } else { 1.0 }
    }

    pub fn units(&self, number: f64) -> Units {
        ((number * self.units_per_one()).round() as Units).clamp(0, UNLIMITED)
    }

    pub fn number(&self, units: Units) -> f64 {
        if units > UNLIMITED / 2 { f64::INFINITY } else { units as f64 / self.units_per_one() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Complexes {
    pub all: IndexVec<ComplexId, Complex>,
    by_name: HashMap<String, ComplexId>,
}

impl Complexes {
    pub fn add(&mut self, complex: Complex) {
        let id = self.all.next_idx();
        self.by_name.extend([(complex.name.clone(), id), (complex.shortcut.clone(), id)]);
        self.all.push(complex);
    }

    /// By name or shortcut.
    pub fn find(&self, name: &str) -> Option<ComplexId> {
        self.by_name.get(name).copied()
    }

    pub fn named(&self, name: &str) -> Option<&Complex> {
        self.find(name).map(|id| &self[id])
    }
}

impl std::ops::Index<ComplexId> for Complexes {
    type Output = Complex;

    fn index(&self, id: ComplexId) -> &Complex {
        &self.all[id]
    }
}

/// Values by complex, in the order in which they are shown.
pub type Values = IndexMap<ComplexId, Value, foldhash::fast::RandomState>;
