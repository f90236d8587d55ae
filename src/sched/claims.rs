//! Keeping room for the jobs that others are making way for.
//!
//! A claim draws on what its victims still hold. Only the rest is taken from what is free, so it grows as they end.

use std::time::Duration;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::ledger::{CounterId, Debits};
use super::{Scheduler, charges};
use crate::model::complex::Units;
use crate::model::ids::RunId;
use crate::model::preemption::Claim;

#[derive(Default)]
pub(super) struct KeptRoom {
    /// What runs that are about to end hold, and no claim has drawn on.
    leaving: IndexMap<RunId, Debits, foldhash::fast::RandomState>,
    /// The same by counter.
    undrawn: HashMap<CounterId, Units>,
}

impl KeptRoom {
    /// It does nothing the second time.
    pub fn add_leaving(&mut self, run: RunId, debits: &Debits) {
        if !self.leaving.contains_key(&run) {
            for (counter, units) in debits {
                let sum = self.undrawn.entry(*counter).or_default();
                *sum = sum.saturating_add(*units);
            }
            self.leaving.insert(run, debits.clone());
        }
    }

    pub fn is_leaving(&self, run: RunId) -> bool {
        self.leaving.contains_key(&run)
    }

    pub fn leaving(&self) -> impl Iterator<Item = (RunId, &Debits)> {
        self.leaving.iter().map(|(run, debits)| (*run, debits))
    }

    pub fn undrawn(&self, counter: CounterId) -> Units {
        self.undrawn.get(&counter).copied().unwrap_or(0)
    }

    /// Takes from `needed` what this run has left.
    pub fn draw(&mut self, run: RunId, needed: &mut Debits) {
        for (counter, held) in self.leaving.get_mut(&run).into_iter().flatten() {
            for (_, units) in needed.iter_mut().filter(|(wanted, _)| wanted == counter) {
                let drawn = (*units).min(*held);
                (*units, *held) = (*units - drawn, *held - drawn);
                *self.undrawn.entry(*counter).or_default() -= drawn;
            }
        }
    }
}

impl Scheduler {
    /// Whether all its victims have gone.
    pub(super) fn have_victims_gone(&self, claim: &Claim) -> bool {
        claim.victims.iter().all(|run| !self.holdings.contains_key(run))
    }

    /// For how long its job will take room, and all that it will take.
    pub(super) fn whole_of(&mut self, claim: &Claim) -> (Duration, Debits) {
        let needs = self.needs(&claim.demand);
        (needs.duration, charges::of_grant(&needs, &claim.grant, &self.cluster, &self.loads, &mut self.ledger))
    }

    /// What each claim needs of the room that is free now.
    pub(super) fn room_for(&mut self, claims: &[Claim]) -> (Vec<Debits>, KeptRoom) {
        let (mut kept, mut room) = (Vec::new(), KeptRoom::default());
        for claim in claims {
            let (_, mut needed) = self.whole_of(claim);
            for (run, holding) in claim.victims.iter().filter_map(|run| self.holdings.get_key_value(run)) {
                room.add_leaving(*run, &holding.debits);
                room.draw(*run, &mut needed);
            }
            kept.push(needed);
        }
        (kept, room)
    }
}
