//! One round of a pass: what it has given out so far, and how it starts a job or redeems a claim.

use std::rc::Rc;

use foldhash::HashMap;

use super::cache::CacheDomains;
use super::claims::KeptRoom;
use super::decisions::Decisions;
use super::head::Head;
use super::ledger::Debits;
use super::line::Line;
use super::needs::Needs;
use super::openings::Openings;
use super::place::Placement;
use super::plan::Plan;
use super::rank::Ranking;
use super::timeline::{Period, Timeline};
use super::{ByDemand, Category, Scheduler, Situation};
use crate::model::collections::SortIndirectly;
use crate::model::ids::{InstanceId, JobId};
use crate::model::preemption::Claim;
use crate::model::refusal::Horizon;
use crate::model::time::Timestamp;

/// All that it gives out is debited in the ledger until it ends.
pub(super) struct Round<'a> {
    pub situation: &'a Situation,
    pub ranking: Ranking,
    pub openings: Openings,
    pub timeline: Timeline,
    pub looks_ahead: bool,
    pub line: Line,
    pub starts: Vec<Start>,
    pub deferred: Vec<JobId>,
    /// The heads that have not fitted, and may pre-empt.
    pub refused: Vec<Head<'a>>,
    /// Those whose victims have gone come first.
    claims: Vec<Held>,
    pub room: KeptRoom,
    /// By the claims of the second phase.
    pub taken: Vec<Debits>,
    /// A job has started without its victims, so what it has drawn on them is wrong.
    pub has_spared_victims: bool,
}

pub(super) struct Start {
    job: JobId,
    pub needs: Rc<Needs>,
    pub placement: Placement,
    pub end: Timestamp,
    /// In favour of a job that could push it out afterwards.
    pub may_be_withdrawn: bool,
}

struct Held {
    claim: Claim,
    /// Of the room that is free.
    kept: Debits,
    state: ClaimState,
}

#[derive(Clone, Copy, PartialEq)]
enum ClaimState {
    Waiting,
    Started,
    Lapsed,
}

pub(super) enum Attempt {
    /// So many tasks.
    Started(u32),
    /// It waits for room in a cache.
    Deferred,
    Refused,
}

/// One, but for an array whose tasks start together.
type Placements = smallvec::SmallVec<[Placement; 1]>;

impl Round<'_> {
    fn count_claims(&self, state: ClaimState) -> HashMap<JobId, u32> {
        let mut counts = HashMap::default();
        for held in self.claims.iter().filter(|held| held.state == state) {
            *counts.entry(held.claim.job).or_default() += 1;
        }
        counts
    }

    /// By job: how many tasks have started on their claims.
    pub fn count_redeemed(&self) -> HashMap<JobId, u32> {
        self.count_claims(ClaimState::Started)
    }

    pub fn has_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    pub fn has_waiting_claim(&self, job: JobId) -> bool {
        self.claims.iter().any(|held| held.claim.job == job && held.state == ClaimState::Waiting)
    }

    /// By job: how many of the tasks that the refused heads have yet to reach need no further claim.
    pub fn count_provided(&self) -> HashMap<JobId, u32> {
        let (mut counts, mut started) =
            (self.count_claims(ClaimState::Waiting), self.count_claims(ClaimState::Started));
        for head in &self.refused {
            started.remove(&head.job);
        }
        for (job, tasks) in started {
            *counts.entry(job).or_default() += tasks;
        }
        counts
    }
}

impl Scheduler {
    pub(super) fn begin_round<'a>(&mut self, claims: Vec<Claim>, situation: &'a Situation) -> Round<'a> {
        let (kept, room) = self.room_for(&claims);
        let mut claims = Vec::from_iter(claims.into_iter().zip(kept).map(|(claim, kept)| Held {
            claim,
            kept,
            state: ClaimState::Waiting,
        }));
        claims.sort_indirectly_by_key(|held| !self.have_victims_gone(&held.claim));
        let looks_ahead =
            self.cluster.policy.max_reservations > 0 && self.waiting().any(|(needs, _)| needs.may_reserve());
        let (openings, mut timeline) = (self.openings(situation), Timeline::default());
        if looks_ahead || !self.booked.is_empty() {
            // What claims draw on a victim does not come free at its end.
            timeline = self.timeline_of(situation.now, |run| !room.is_leaving(run));
            for (holding, undrawn) in
                room.leaving().filter_map(|(run, undrawn)| Some((self.holdings.get(&run)?, undrawn)))
            {
                timeline.release(holding.expected_end(situation.now), undrawn);
            }
        }
        // After the openings, since a queue that claims have filled is open to them.
        for held in &claims {
            self.ledger.debit(&held.kept);
        }
        self.promises.clear();
        let (ranking, (starts, deferred, refused, taken)) = (self.ranking(situation.now), Default::default());
        Round {
            situation,
            ranking,
            openings,
            timeline,
            looks_ahead,
            line: Line { earlier: situation.firsts_in_line.clone(), ..Line::default() },
            starts,
            deferred,
            refused,
            claims,
            room,
            taken,
            has_spared_victims: false,
        }
    }

    /// Of the claims that have not lapsed, those that start come first.
    pub(super) fn end_round(&mut self, mut round: Round<'_>, decisions: &mut Decisions) {
        let kept = round.claims.iter().filter(|held| held.state == ClaimState::Waiting).map(|held| &held.kept);
        for debits in round.starts.iter().map(|start| &start.placement.debits).chain(kept).chain(&round.taken) {
            self.ledger.credit(debits);
        }
        let starts = round.starts.iter().filter_map(|start| Some((start.job, start.placement.grant(&self.cluster)?)));
        round.claims.sort_indirectly_by_key(|held| held.state != ClaimState::Started);
        let claims = round.claims.into_iter().filter(|held| held.state != ClaimState::Lapsed);
        (decisions.starts, decisions.deferred) = (starts.collect(), round.deferred);
        decisions.claims = claims.map(|held| held.claim).collect();
        self.shadows = round.line.shadows;
        decisions.firsts_in_line =
            if self.learns() { self.shadows.iter().map(|shadow| shadow.first).collect() } else { Vec::new() };
    }

    /// Starts the jobs whose victims have all gone, before any other. Returns those that cannot start after all.
    pub(super) fn serve_due_claims(&mut self, round: &mut Round<'_>, categories: &ByDemand<Category>) -> Vec<JobId> {
        let mut lapsed = Vec::new();
        for at in 0..round.claims.len() {
            let Held { claim, kept, .. } = &round.claims[at];
            let is_due = self.have_victims_gone(claim) && !self.is_paused(&claim.demand.owner);
            if !is_due {
                continue;
            }
            let Some(Category { plan, .. }) = categories.get(&claim.demand) else { continue };
            self.ledger.credit(kept);
            let claimed =
                claim.grant.shares().filter_map(|share| self.cluster.instance_ids.get(&share.instance).copied());
            let claimed =
                Vec::from_iter(claimed.filter(|instance| round.openings.is_usable(self, *instance, round.situation)));
            let placement = self
                .place_among(&claimed, plan, round)
                .or_else(|| self.place_among(&round.openings.order, plan, round));
            let job = claim.job;
            if let Some(placement) = placement {
                self.redeem(round, at, plan, placement);
            } else {
                round.claims[at].state = ClaimState::Lapsed;
                lapsed.push(job);
            }
        }
        lapsed
    }

    pub(super) fn place_among(&self, instances: &[InstanceId], plan: &Plan, round: &Round<'_>) -> Option<Placement> {
        let (situation, period) = (round.situation, Period::lasting(round.situation.now, plan.needs.duration));
        let free = &|counter| round.timeline.free(&self.ledger, counter, period);
        let (open, free) =
            (&*self.open_long_enough(instances, &plan.needs, situation.now, situation), free as &dyn Fn(_) -> _);
        self.search(Horizon::Now, self.present_workers(), open, free).place(plan)
    }

    /// A promise may count on a claimant's end. A start beside an advance reservation may not, since that end is not fixed yet.
    pub(super) fn count_on_claimants_ends(&mut self, round: &mut Round<'_>) {
        if round.looks_ahead && self.booked.is_empty() {
            for Held { claim, .. } in round.claims.iter().filter(|held| held.state == ClaimState::Waiting) {
                let (duration, debits) = self.whole_of(claim);
                round.timeline.release(round.situation.now + duration, &debits);
            }
        }
    }

    pub(super) fn try_start(
        &mut self,
        round: &mut Round<'_>,
        head: &Head<'_>,
        domains: &mut Option<CacheDomains>,
    ) -> Attempt {
        let (plan, situation) = (head.plan, round.situation);
        if plan.is_ruled_out(&self.ledger, |_| true) {
            return Attempt::Refused;
        }
        let period = Period::lasting(situation.now, plan.needs.duration);
        let in_the_way = self.in_the_way(&round.line.shadows, &plan.needs, situation.now);
        let free = |counter| round.timeline.free(&self.ledger, counter, period).min(in_the_way.leave(counter));
        let open = self.open_long_enough(&round.openings.order, &plan.needs, situation.now, situation);
        let search = self.search(Horizon::Now, self.present_workers(), &open, free);
        let mut placements = Placements::new();
        if plan.needs.demand.is_concurrent() {
            placements.extend(search.place_together(plan, head.ready.tasks).unwrap_or_default());
        } else if let Some(usual) = search.place(plan) {
            let chosen = match domains {
                Some(domains) => domains.choose(&search, plan, head.ready.cache, usual),
                None => Some(usual),
            };
            let Some(chosen) = chosen else { return Attempt::Deferred };
            placements.push(chosen);
        }
        if placements.is_empty() {
            return Attempt::Refused;
        }
        drop(in_the_way);
        let tasks = placements.len() as u32;
        let may_be_withdrawn = !plan.needs.demand.is_concurrent() && plan.needs.demand.reservation.is_none();
        for placement in placements {
            self.start(round, head.job, plan, placement, may_be_withdrawn);
        }
        round.ranking.count(&plan.needs, tasks);
        Attempt::Started(tasks)
    }

    /// A job with a claim need not wait for it if other room has come free.
    pub(super) fn start_before_its_victims_end(&mut self, round: &mut Round<'_>, head: &Head<'_>) -> bool {
        let is_own = |held: &Held| held.claim.job == head.job && held.state == ClaimState::Waiting;
        let Some(at) = round.claims.iter().position(is_own) else { return false };
        self.ledger.credit(&round.claims[at].kept);
        let Some(placement) = self.place_among(&round.openings.order, head.plan, round) else {
            self.ledger.debit(&round.claims[at].kept);
            return false;
        };
        self.redeem(round, at, head.plan, placement);
        round.has_spared_victims = true;
        true
    }

    /// The claim stays until the start is committed, and is now one on exactly this room.
    fn redeem(&mut self, round: &mut Round<'_>, at: usize, plan: &Plan, placement: Placement) {
        let Held { claim, state, .. } = &mut round.claims[at];
        let (job, Some(grant)) = (claim.job, placement.grant(&self.cluster)) else { return };
        (claim.grant, claim.victims, *state) = (grant, Vec::new(), ClaimState::Started);
        self.start(round, job, plan, placement, false);
        round.ranking.count(&plan.needs, 1);
    }

    fn start(&mut self, round: &mut Round<'_>, job: JobId, plan: &Plan, placement: Placement, may_be_withdrawn: bool) {
        let end = round.situation.now + plan.needs.duration;
        self.ledger.debit(&placement.debits);
        round.openings.follow(self, &placement);
        if round.looks_ahead || round.timeline.is_in_use() {
            round.timeline.release(end, &placement.debits);
        }
        for shadow in &mut round.line.shadows {
            if shadow.is_in_the_way(self.lengths(&plan.needs), round.situation.now) {
                shadow.give(&placement.debits);
            }
        }
        round.line.earlier.retain(|first| first.job != job);
        round.starts.push(Start { job, needs: plan.needs.clone(), placement, end, may_be_withdrawn });
    }
}
