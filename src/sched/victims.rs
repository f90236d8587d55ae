//! Choosing the runs to push out for one task: the fewest that make room, and among those the ones that lose least work.
//!
//! That is a covering problem. A greedy choice comes first, and a search with bounds then improves on it, host by host
//! where the job stays on one. The search is exact unless it runs out of steps.

use std::cmp::Reverse;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::Scheduler;
use super::ledger::{CounterId, Debits};
use super::place::{FastMap, Placement};
use super::plan::Plan;
use super::timeline::{Period, Timeline};
use crate::model::collections::SortIndirectly;
use crate::model::complex::Units;
use crate::model::ids::{HostId, InstanceId, RunId};
use crate::model::refusal::Horizon;
use crate::model::time::Timestamp;

/// For one task. A step is about one look at a queue instance or a run.
const MOST_STEPS: usize = 20_000;
/// For more victims than these, the greedy choice stands.
const MOST_SEARCHED: usize = 256;

/// A run that may be pushed out.
pub(super) struct Exposed {
    pub run: RunId,
    pub debits: Debits,
    /// When it would end by itself.
    pub end: Timestamp,
    /// In milliseconds of a slot.
    pub loss: u64,
}

type Sums = HashMap<CounterId, Units>;

fn add(sums: &mut Sums, debits: &Debits, sign: Units) {
    for (counter, units) in debits {
        let sum = sums.entry(*counter).or_default();
        *sum = sum.saturating_add(sign * units);
    }
}

fn units_of(debits: &Debits, counter: CounterId) -> Units {
    debits.iter().filter(|(held, _)| *held == counter).map(|(_, units)| *units).sum()
}

#[derive(Default)]
pub(super) struct ExposedRuns {
    runs: Vec<Exposed>,
    /// The positions of the runs that hold some of each counter.
    holders: HashMap<CounterId, Vec<usize>>,
    totals: Sums,
}

impl ExposedRuns {
    /// Of equal runs, the one that is added first is pushed out first.
    pub fn add(&mut self, run: Exposed) {
        for (counter, _) in run.debits.iter().filter(|(_, units)| *units > 0) {
            self.holders.entry(*counter).or_default().push(self.runs.len());
        }
        add(&mut self.totals, &run.debits, 1);
        self.runs.push(run);
    }

    pub fn take(&mut self, position: usize) -> &Exposed {
        let run = &self.runs[position];
        add(&mut self.totals, &run.debits, -1);
        for (counter, _) in &run.debits {
            self.holders.entry(*counter).or_default().retain(|other| *other != position);
        }
        run
    }

    fn holders_of(&self, counter: CounterId) -> &[usize] {
        self.holders.get(&counter).map_or(&[], Vec::as_slice)
    }
}

/// How many runs, and how much work.
pub(super) type Cost = (usize, u64);

pub(super) struct VictimChoice {
    pub cost: Cost,
    /// Their positions among the exposed runs.
    pub victims: Vec<usize>,
    pub placement: Placement,
}

pub(super) struct VictimSearch<'a> {
    pub scheduler: &'a Scheduler,
    pub plan: &'a Plan,
    pub exposed: &'a ExposedRuns,
    pub timeline: &'a Timeline,
    pub period: Period,
    /// What the task can have of a counter beyond what is free, with nobody pushed out.
    pub spare: &'a dyn Fn(CounterId) -> Units,
}

/// The runs that are tried as victims, and the best so far.
#[derive(Default)]
struct Trial {
    chosen: Vec<usize>,
    freed: Sums,
    loss: u64,
    best: Option<VictimChoice>,
    steps: usize,
}

impl Trial {
    fn push(&mut self, position: usize, run: &Exposed) {
        self.chosen.push(position);
        add(&mut self.freed, &run.debits, 1);
        self.loss = self.loss.wrapping_add(run.loss);
    }

    fn remove(&mut self, position: usize, run: &Exposed) {
        self.chosen.retain(|other| *other != position);
        add(&mut self.freed, &run.debits, -1);
        self.loss = self.loss.wrapping_sub(run.loss);
    }

    fn keep_as_best(&mut self, placement: Placement) {
        self.best =
            Some(VictimChoice { cost: (self.chosen.len(), self.loss), victims: self.chosen.clone(), placement });
    }
}

/// A run's position, and what it holds of the counters that are short.
type Blocker = (usize, Debits);

impl VictimSearch<'_> {
    /// Also returns how many steps it has taken.
    pub fn choose(&self, open: &[InstanceId]) -> (Option<VictimChoice>, usize) {
        let mut trial = Trial::default();
        if let Some(placement) = self.place(open, |counter| self.free(counter, &trial)) {
            trial.keep_as_best(placement);
        } else if let Some(placement) = self.place(open, |counter| self.free_at_most(counter, &self.exposed.totals)) {
            self.choose_greedily(placement, &mut trial);
            for scope in self.scopes(open) {
                if trial.steps < MOST_STEPS {
                    let blockers = self.blockers_in(&scope);
                    trial.steps += blockers.len();
                    self.improve(&scope, &blockers, &mut trial);
                }
            }
        }
        (trial.best, trial.steps)
    }

    fn place(&self, open: &[InstanceId], free: impl Fn(CounterId) -> Units) -> Option<Placement> {
        let free = &free as &dyn Fn(CounterId) -> Units;
        self.scheduler.search(Horizon::Now, self.scheduler.present_workers(), open, free).place(self.plan)
    }

    /// Once the chosen runs have gone. The timeline has each one's room from its own end on already.
    fn free(&self, counter: CounterId, trial: &Trial) -> Units {
        let early = |moment| {
            if moment == self.period.start {
                return trial.freed.get(&counter).copied().unwrap_or(0);
            }
            let chosen = trial.chosen.iter().map(|position| &self.exposed.runs[*position]);
            chosen
                .filter(|run| run.end > moment)
                .map(|run| units_of(&run.debits, counter))
                .fold(0, Units::saturating_add)
        };
        self.timeline
            .free_with(&self.scheduler.ledger, counter, self.period, early)
            .saturating_add((self.spare)(counter))
    }

    /// A bound for any runs that hold no more than `freed` together.
    fn free_at_most(&self, counter: CounterId, freed: &Sums) -> Units {
        let own =
            self.timeline.free(&self.scheduler.ledger, counter, self.period).saturating_add((self.spare)(counter));
        own.saturating_add(freed.get(&counter).copied().unwrap_or(0))
    }

    /// Makes room for exactly this placement, with the largest runs first, and then spares those that it can.
    fn choose_greedily(&self, placement: Placement, trial: &mut Trial) {
        let runs = &self.exposed.runs;
        let has_room =
            |trial: &Trial, &(counter, units): &(CounterId, Units)| units == 0 || self.free(counter, trial) >= units;
        for debit @ (counter, _) in &placement.debits {
            if has_room(trial, debit) {
                continue;
            }
            let mut holders = self.exposed.holders_of(*counter).to_vec();
            holders.sort_by_cached_key(|at| (Reverse(units_of(&runs[*at].debits, *counter)), runs[*at].loss));
            trial.steps += holders.len() / 8;
            for position in holders {
                if !has_room(trial, debit) && !trial.chosen.contains(&position) {
                    trial.push(position, &runs[position]);
                }
            }
        }
        let mut chosen = trial.chosen.clone();
        chosen.sort_indirectly_by_key(|at| Reverse(runs[*at].loss));
        let needed = Sums::from_iter(placement.debits.iter().copied());
        for position in chosen {
            trial.remove(position, &runs[position]);
            let mut concerned =
                runs[position].debits.iter().filter_map(|(counter, _)| Some((*counter, *needed.get(counter)?)));
            if !concerned.all(|debit| has_room(trial, &debit)) {
                trial.push(position, &runs[position]);
            }
        }
        if placement.debits.iter().all(|debit| has_room(trial, debit)) {
            trial.keep_as_best(placement);
        }
        (trial.chosen, trial.freed, trial.loss) = Default::default();
    }

    /// The groups of instances that are searched by themselves.
    fn scopes(&self, open: &[InstanceId]) -> Vec<Vec<InstanceId>> {
        if self.plan.spans_hosts() {
            return vec![open.to_vec()];
        }
        let mut hosts = FastMap::<HostId, Vec<InstanceId>>::default();
        for instance in open {
            hosts.entry(self.scheduler.cluster.instances[*instance].host).or_default().push(*instance);
        }
        hosts.into_values().collect()
    }

    /// The runs that hold something which the task may lack there: the largest first, and equal ones by their loss.
    fn blockers_in(&self, scope: &[InstanceId]) -> Vec<Blocker> {
        let slots = self.plan.needs.demand.max_slots();
        let (nobody, mut short) = (Trial::default(), IndexSet::<CounterId, foldhash::fast::RandomState>::default());
        for way in &self.plan.alternatives {
            let own = scope.iter().filter_map(|id| Some(way.candidate(*id)?.charges_on(*id, &self.scheduler.cluster)));
            for charge in own.flatten().chain(way.everywhere.iter().copied()) {
                let most = charge.cost(slots, true, 0).max(charge.cost(slots, false, 0));
                let of_workers =
                    self.plan.workers.parts_of(charge.counter, &self.plan.needs, slots, &self.scheduler.workers);
                let wanted = [(charge.counter, most)]
                    .into_iter()
                    .chain(self.plan.gpus.cards_of(charge.counter))
                    .chain(of_workers);
                short.extend(
                    wanted.filter(|(counter, units)| self.free(*counter, &nobody) < *units).map(|(counter, _)| counter),
                );
            }
        }
        let mut positions = Vec::from_iter(short.iter().flat_map(|counter| self.exposed.holders_of(*counter)).copied());
        positions.sort_unstable();
        positions.dedup();
        let blocker = |position: usize| {
            let mut held = self.exposed.runs[position].debits.clone();
            held.retain(|(counter, _)| short.contains(counter));
            held.sort_unstable();
            (position, held)
        };
        let mut blockers = Vec::from_iter(positions.into_iter().map(blocker));
        let size = |held: &Debits| held.iter().map(|(_, units)| *units).fold(0, Units::saturating_add);
        let loss = |position: &usize| self.exposed.runs[*position].loss;
        blockers.sort_indirectly(|(left, ours), (right, theirs)| {
            (size(theirs), theirs, loss(left)).cmp(&(size(ours), ours, loss(right)))
        });
        blockers
    }

    /// Tries each of the blockers as the next victim, with only later ones behind it.
    fn improve(&self, scope: &[InstanceId], blockers: &[Blocker], trial: &mut Trial) {
        for (at, (position, held)) in blockers.iter().enumerate() {
            let run = &self.exposed.runs[*position];
            let cost = (trial.chosen.len() + 1, trial.loss.saturating_add(run.loss));
            // A run that frees the same as the one before can only cost more. Beside bookings their ends matter too.
            let is_like_last = at > 0 && blockers[at - 1].1 == *held && !self.timeline.has_bookings();
            if trial.steps >= MOST_STEPS {
                return;
            } else if is_like_last || trial.best.as_ref().is_some_and(|best| best.cost <= cost) {
                continue;
            }
            trial.push(*position, run);
            trial.steps += scope.len();
            match self.place(scope, |counter| self.free(counter, trial)) {
                Some(placement) => trial.keep_as_best(placement),
                None if self.may_succeed(scope, &blockers[at + 1..], trial) => {
                    self.improve(scope, &blockers[at + 1..], trial)
                }
                None => {}
            }
            trial.remove(*position, run);
        }
    }

    /// Whether further blockers could make room, without their being more than the best choice has.
    fn may_succeed(&self, scope: &[InstanceId], blockers: &[Blocker], trial: &mut Trial) -> bool {
        let most = trial.best.as_ref().map_or(MOST_SEARCHED, |best| best.cost.0.min(MOST_SEARCHED));
        let further @ 1.. = most.saturating_sub(trial.chosen.len()) as Units else { return false };
        let mut sums_and_largest = HashMap::<CounterId, (Units, Units)>::default();
        for (counter, units) in blockers.iter().flat_map(|(_, held)| held) {
            let (sum, largest) = sums_and_largest.entry(*counter).or_default();
            (*sum, *largest) = (sum.saturating_add(*units), (*largest).max(*units));
        }
        let mut freed = trial.freed.clone();
        let bound = |(counter, (sum, largest)): (CounterId, (Units, Units))| {
            (counter, sum.min(largest.saturating_mul(further)))
        };
        add(&mut freed, &sums_and_largest.into_iter().map(bound).collect(), 1);
        trial.steps += scope.len() + blockers.len() / 8;
        self.place(scope, |counter| self.free_at_most(counter, &freed)).is_some()
    }
}
