//! The second phase of a pass: claiming room in other queues for the jobs that the first has left waiting.
//!
//! Whatever the first phase would start in a victim queue counts as free here, since not starting it loses nothing.
//! If this phase makes claims, the first is made anew under them.

use std::collections::BinaryHeap;
use std::time::Duration;

use foldhash::HashMap;

use super::head::{self, Head};
use super::ledger::{CounterId, Debits};
use super::place::Placement;
use super::round::{Round, Start};
use super::timeline::{Period, Timeline};
use super::victims::{Exposed, ExposedRuns, VictimChoice, VictimSearch};
use super::{Holding, Scheduler};
use crate::model::collections::SortIndirectly;
use crate::model::complex::Units;
use crate::model::demand::Demand;
use crate::model::ids::{InstanceId, JobId, QueueId, RunId};
use crate::model::preemption::Claim;
use crate::model::time::Timestamp;

const MOST_CLAIMS_IN_A_ROUND: usize = 128;
/// After so many of the search for victims, commands get a turn before the next pass goes on.
const MOST_STEPS_IN_A_PASS: usize = 60_000;

/// What only the spool knows of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exposure {
    /// It cannot run again, or cannot be stopped.
    Safe,
    Rerunnable,
    /// It has been told to end.
    Leaving,
}

/// What the rounds of one pass share.
pub(super) struct Preempting<'a> {
    pub exposure: &'a dyn Fn(RunId) -> Exposure,
    /// Their claims have lapsed in this pass: the victims have gone, and still they cannot start.
    pub lapsed: Vec<JobId>,
    pub steps: usize,
    /// When a further run will be old enough to be pushed out, if a job waits for that.
    pub next_chance: Option<Timestamp>,
}

impl Preempting<'_> {
    pub fn is_exhausted(&self) -> bool {
        self.steps >= MOST_STEPS_IN_A_PASS
    }
}

/// What the jobs that wait for one queue may take.
struct VictimPool {
    /// By instance: whether it is of a victim queue.
    yields: index_vec::IndexVec<InstanceId, bool>,
    exposed: ExposedRuns,
    /// What the first phase has given out there.
    unstarted: HashMap<CounterId, Units>,
    /// The longest that a victim gets to save its state.
    grace: Duration,
    next_exposure: Option<Timestamp>,
}

impl VictimPool {
    fn has<'a>(&self, mut instances: impl Iterator<Item = &'a InstanceId>) -> bool {
        instances.all(|instance| self.yields[*instance])
    }

    fn can_withdraw(&self, start: &Start) -> bool {
        start.may_be_withdrawn && self.has(start.placement.shares.keys())
    }

    fn unstarted(&self, counter: CounterId) -> Units {
        self.unstarted.get(&counter).copied().unwrap_or(0)
    }

    fn has_run(&self, holding: &Holding) -> bool {
        !holding.shares.is_empty() && self.has(holding.shares.iter().map(|(instance, _)| instance))
    }
}

impl Scheduler {
    /// The queues that such a waiting job may push others out of.
    pub fn victim_queues_of(&self, demand: &Demand) -> Vec<String> {
        let queues = self.categories.get(demand).into_iter().flat_map(|category| &category.plan.preempting);
        let victims =
            queues.filter_map(|queue| self.cluster.policy.preemption.victim_queues.get(&self.cluster.queues[*queue]));
        victims.flatten().cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// Serves the refused heads by their rank. A claim in one queue's pool makes those of others stale, so it stops where
    /// it would need another. The claims' room stays debited, as the round's.
    pub(super) fn claim_room(&mut self, round: &mut Round<'_>, pass: &mut Preempting<'_>) -> Vec<Claim> {
        let mut provided = round.count_provided();
        let (mut heads, mut claims) = (BinaryHeap::from(std::mem::take(&mut round.refused)), Vec::new());
        let (mut pools, mut claimed_in) = (HashMap::<QueueId, VictimPool>::default(), None);
        let has_fronts = head::has_fronts(&heads);
        while let Some(head) = head::take_best(&mut heads, &round.ranking, has_fronts) {
            if let Some(tasks) = provided.remove(&head.job) {
                heads.extend(head.after(tasks, &round.ranking));
                continue;
            } else if pass.lapsed.contains(&head.job) {
                continue;
            } else if claims.len() >= MOST_CLAIMS_IN_A_ROUND
                || (pass.is_exhausted() && !claims.is_empty())
                || claimed_in.is_some_and(|queue| head.plan.preempting != [queue])
            {
                break;
            }
            let mut best = None::<(VictimChoice, QueueId)>;
            for &queue in &head.plan.preempting {
                let pool = pools.entry(queue).or_insert_with(|| self.pool(queue, round, pass));
                match self.choose_victims(&head, queue, pool, round, pass) {
                    Some(choice) if best.as_ref().is_none_or(|(best, _)| choice.cost < best.cost) => {
                        best = Some((choice, queue))
                    }
                    Some(_) => {}
                    None => pass.next_chance = pass.next_chance.into_iter().chain(pool.next_exposure).min(),
                }
            }
            // As in the first phase, a refusal holds for the rest of the category.
            let Some((choice, queue)) = best else { continue };
            claims.extend(pools.get_mut(&queue).and_then(|pool| self.claim(&head, choice, pool, round)));
            claimed_in = Some(queue);
            round.ranking.count(&head.plan.needs, 1);
            heads.extend(head.after(1, &round.ranking));
        }
        claims
    }

    fn pool(&self, queue: QueueId, round: &mut Round<'_>, pass: &Preempting<'_>) -> VictimPool {
        let (cluster, policy, now) = (&self.cluster, &self.cluster.policy.preemption, round.situation.now);
        let names = policy.victim_queues.get(&cluster.queues[queue]).map_or(&[][..], Vec::as_slice);
        let yields: index_vec::IndexVec<_, _> =
            cluster.instances.iter().map(|it| names.contains(&it.name.queue)).collect();
        let graces =
            cluster.instances.iter().zip(&yields).filter(|(_, yields)| **yields).map(|(it, _)| it.settings.notify);
        let grace = graces.max().unwrap_or_default();
        let mut pool = VictimPool {
            yields,
            exposed: ExposedRuns::default(),
            unstarted: HashMap::default(),
            grace,
            next_exposure: None,
        };
        let mut runs = Vec::from_iter(self.holdings.iter().filter(|(_, holding)| pool.has_run(holding)));
        runs.sort_indirectly_by_key(|(run, _)| std::cmp::Reverse(run.serial));
        for (&run, holding) in runs {
            let (exposed_at, debits) = (holding.started + policy.after, &holding.debits);
            match (pass.exposure)(run) {
                _ if round.room.is_leaving(run) || holding.needs.demand.reservation.is_some() => {}
                Exposure::Leaving => round.room.add_leaving(run, debits),
                Exposure::Rerunnable if now < exposed_at => {
                    pool.next_exposure = pool.next_exposure.into_iter().chain([exposed_at]).min();
                }
                Exposure::Rerunnable => {
                    let loss = (now.since(holding.started).as_millis() as f64 * holding.size).min(1e16) as u64;
                    pool.exposed.add(Exposed { run, debits: debits.clone(), end: holding.expected_end(now), loss });
                }
                Exposure::Safe => {}
            }
        }
        for start in &round.starts {
            if pool.can_withdraw(start) {
                for (counter, units) in &start.placement.debits {
                    *pool.unstarted.entry(*counter).or_default() += units;
                }
                pool.next_exposure.get_or_insert(now + policy.after);
            }
        }
        pool
    }

    fn choose_victims(
        &self,
        head: &Head<'_>,
        queue: QueueId,
        pool: &VictimPool,
        round: &Round<'_>,
        pass: &mut Preempting<'_>,
    ) -> Option<VictimChoice> {
        let (plan, situation) = (head.plan, round.situation);
        let of_queue = Vec::from_iter(
            round.openings.order.iter().copied().filter(|id| self.cluster.instances[*id].queue == queue),
        );
        let open = self.open_long_enough(&of_queue, &plan.needs, situation.now + pool.grace, situation);
        let timeline = &self.timeline_for(head, pool, round);
        pass.steps += if timeline.is_in_use() { self.holdings.len() } else { 0 };
        let mut in_the_way = self.in_the_way(&round.line.shadows, &plan.needs, situation.now);
        in_the_way.0.retain(|shadow| !pool.has(shadow.promise.instances.iter()));
        let spare = |counter| {
            let withheld = self.ledger.free(counter).saturating_sub(in_the_way.leave(counter)).max(0);
            round.room.undrawn(counter).saturating_add(pool.unstarted(counter)).saturating_sub(withheld)
        };
        let search = VictimSearch {
            scheduler: self,
            plan,
            exposed: &pool.exposed,
            timeline,
            // It starts at some moment of the grace time.
            period: Period::lasting(situation.now, pool.grace + plan.needs.duration),
            spare: &spare,
        };
        let (choice, steps) = search.choose(&open);
        pass.steps += steps;
        choice
    }

    /// With the advance reservations, and the promises to jobs of a higher rank unless those lie in the victim queues.
    fn timeline_for(&self, head: &Head<'_>, pool: &VictimPool, round: &Round<'_>) -> Timeline {
        let mut promises =
            self.promises.iter().take(head.promises_ahead).filter(|it| !pool.has(it.instances.iter())).peekable();
        if promises.peek().is_none() && self.booked.is_empty() {
            return Timeline::default();
        }
        let mut timeline = self.timeline_of(round.situation.now, |run| !round.room.is_leaving(run));
        for promise in promises {
            timeline.book(promise.period, &promise.debits);
        }
        for start in round.starts.iter().filter(|start| !pool.can_withdraw(start)) {
            timeline.release(start.end, &start.placement.debits);
        }
        timeline
    }

    fn claim(
        &mut self,
        head: &Head<'_>,
        choice: VictimChoice,
        pool: &mut VictimPool,
        round: &mut Round<'_>,
    ) -> Option<Claim> {
        let (grant, Placement { debits: mut needed, .. }) = (choice.placement.grant(&self.cluster)?, choice.placement);
        let mut victims = Vec::new();
        for position in choice.victims {
            let Exposed { run, debits, .. } = pool.exposed.take(position);
            round.room.add_leaving(*run, debits);
            round.room.draw(*run, &mut needed);
            victims.push(*run);
        }
        // It waits for runs that are ending anyway only as far as it must.
        let is_short = |needed: &Debits, counter: CounterId| {
            let free = self.ledger.free(counter).saturating_add(pool.unstarted(counter));
            needed.iter().any(|(wanted, units)| *wanted == counter && *units > free.max(0))
        };
        loop {
            let helps = |(_, held): &(RunId, &Debits)| {
                held.iter().any(|(counter, units)| *units > 0 && is_short(&needed, *counter))
            };
            let Some((run, _)) = round.room.leaving().find(helps) else { break };
            round.room.draw(run, &mut needed);
            victims.push(run);
        }
        self.ledger.debit(&needed);
        round.taken.push(needed);
        Some(Claim { job: head.job, demand: head.plan.needs.demand.clone(), grant, victims })
    }
}
