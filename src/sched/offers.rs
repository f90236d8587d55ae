//! What hosts, queue instances and quotas have left, for listings and for alarms.

use indexmap::IndexSet;

use super::Scheduler;
use super::ledger::{Counted, WHOLE};
use super::needs::Needs;
use crate::model::cluster::Level;
use crate::model::complex::{Complex, Units};
use crate::model::ids::{ComplexId, HostId, InstanceId};
use crate::model::queue::Threshold;
use crate::model::refusal::{Offer, QuotaScope, Source};
use crate::model::value::{Relation, Value};

/// One allowance of a quota rule that running jobs count against.
pub struct QuotaUse {
    pub scope: QuotaScope,
    pub complex: ComplexId,
    pub used: f64,
    pub limit: f64,
}

pub(super) fn remaining(complex: &Complex, free: Units) -> f64 {
    if complex.relation == Relation::Exclusive { f64::from(free == WHOLE) } else { complex.number(free) }
}

impl Scheduler {
    /// The value that counts at the last of these levels: the scarcest, or else the nearest.
    fn offer_at(&self, levels: &[Level], id: ComplexId) -> Option<Offer> {
        let complex = &self.cluster.complexes[id];
        let offers_of = |&level: &Level| {
            let load = match level {
                Level::Global => self.loads.global.get(&id),
                Level::Host(host) => self.loads.hosts.get(host).and_then(|values| values.get(&id)),
                Level::Queue(_) => None,
            };
            let configured = self.cluster.offers(level).get(&id).map(|value| match complex.consumable {
                None => (Source::Fixed, value.clone()),
                Some(_) => {
                    let counter = self.ledger.find(Counted::Resource(level, id));
                    (
                        Source::Consumable,
                        counter.map_or(value.clone(), |counter| {
                            Value::Number(remaining(complex, counter.capacity - counter.used + counter.waiting()))
                        }),
                    )
                }
            });
            let found = load.map(|value| (Source::Load, value.clone())).into_iter().chain(configured);
            found.map(move |(source, value)| Offer { level, source, complex: id, value })
        };
        levels.iter().flat_map(offers_of).reduce(|kept, next| {
            match (kept.value.number(), next.value.number(), complex.relation) {
                (Some(old), Some(new), Relation::AtMost | Relation::Less | Relation::Exclusive) if old < new => kept,
                (Some(old), Some(new), Relation::AtLeast | Relation::Greater) if old > new => kept,
                _ => next,
            }
        })
    }

    pub fn host_offer(&self, host: HostId, complex: ComplexId) -> Option<Offer> {
        self.offer_at(&[Level::Global, Level::Host(host)], complex)
    }

    /// Everything that has a value at the last of these levels.
    pub fn offers(&self, levels: &[Level]) -> Vec<Offer> {
        let mut complexes = IndexSet::<ComplexId>::new();
        for &level in levels {
            match level {
                Level::Global => complexes.extend(self.loads.global.keys()),
                Level::Host(host) => {
                    complexes.extend(self.loads.hosts.get(host).into_iter().flat_map(|values| values.keys()))
                }
                Level::Queue(_) => {}
            }
            complexes.extend(self.cluster.offers(level).keys());
        }
        complexes.into_iter().filter_map(|id| self.offer_at(levels, id)).collect()
    }

    /// Whether what a selection by `-l` asks for is free at this moment.
    pub fn has_left(&self, needs: &Needs, levels: &[Level]) -> bool {
        needs.unknown.is_none()
            && needs.hard.iter().all(|need| {
                self.offer_at(levels, need.complex)
                    .is_some_and(|offer| need.is_met_by(&offer.value, &self.cluster.complexes[need.complex]))
            })
    }

    /// The thresholds that are passed on an instance, each with the value that passes it.
    pub fn alarms<'a>(
        &'a self,
        instance: InstanceId,
        thresholds: &'a [Threshold],
    ) -> impl Iterator<Item = (&'a Threshold, Offer)> {
        thresholds.iter().filter_map(move |threshold| {
            let offer = self.offer_at(&self.cluster.levels(instance), threshold.complex)?;
            let relation = self.cluster.complexes[threshold.complex].relation;
            let is_passed = match (&offer.value, &threshold.value) {
                (Value::Number(value), Value::Number(limit)) => relation.holds(*value, *limit),
                (value, limit) => (value == limit) == (relation == Relation::Equal),
            };
            is_passed.then_some((threshold, offer))
        })
    }

    /// Those for which an instance has no value at all.
    pub fn unreported<'a>(
        &'a self,
        instance: InstanceId,
        thresholds: &'a [Threshold],
    ) -> impl Iterator<Item = &'a Threshold> {
        thresholds
            .iter()
            .filter(move |threshold| self.offer_at(&self.cluster.levels(instance), threshold.complex).is_none())
    }

    pub fn quota_use(&self) -> impl Iterator<Item = QuotaUse> {
        self.ledger.in_use().filter_map(|(counted, counter)| {
            let Counted::Quota(scope, id) = counted else { return None };
            let complex = &self.cluster.complexes[id];
            Some(QuotaUse {
                scope,
                complex: id,
                used: complex.number(counter.used),
                limit: complex.number(counter.capacity),
            })
        })
    }
}
