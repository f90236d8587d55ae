//! The first phase of a pass: starting the jobs that fit, and making promises to those that reserve.

use std::collections::BinaryHeap;
use std::rc::Rc;

use foldhash::HashMap;

use super::backfill::{BRIEF, Reserving};
use super::cache::CacheDomains;
use super::claims::KeptRoom;
use super::head::{self, Head};
use super::ledger::Debits;
use super::needs::Needs;
use super::openings::Openings;
use super::pass::Decisions;
use super::place::Placement;
use super::plan::Plan;
use super::rank::Ranking;
use super::timeline::{Period, Timeline};
use super::{ByDemand, Category, Scheduler, Situation};
use crate::model::backfill::{Backfill, FirstInLine};
use crate::model::collections::SortIndirectly;
use crate::model::complex::Units;
use crate::model::ids::{InstanceId, JobId};
use crate::model::preemption::Claim;
use crate::model::refusal::Horizon;
use crate::model::time::Timestamp;

/// All that it gives out is debited in the ledger until it ends.
pub(super) struct Round<'a> {
    pub situation: &'a Situation,
    pub ranking: Ranking,
    pub openings: Openings,
    timeline: Timeline,
    looks_ahead: bool,
    pub reserving: Reserving,
    /// As the last pass has left it, until one of its tasks starts.
    pub first_in_line: Option<FirstInLine>,
    pub starts: Vec<Start>,
    deferred: Vec<JobId>,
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

enum Attempt {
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
            reserving: Reserving::Open,
            first_in_line: situation.first_in_line,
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
        (self.shadow, decisions.first_in_line) = match round.reserving {
            Reserving::Made(shadow, first) => (Some(shadow), self.learns().then_some(first)),
            Reserving::Open | Reserving::Promised => (None, None),
        };
    }

    /// Starts the jobs whose victims have all gone, before any other. Returns those that cannot start after all.
    pub(super) fn serve_due_claims(&mut self, round: &mut Round<'_>, categories: &ByDemand<Category>) -> Vec<JobId> {
        let mut lapsed = Vec::new();
        for at in 0..round.claims.len() {
            let Held { claim, kept, .. } = &round.claims[at];
            let is_due = self.have_victims_gone(claim) && !self.is_paused(&claim.demand.owner);
            let Some(Category { plan, .. }) = categories.get(&claim.demand).filter(|_| is_due) else { continue };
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

    fn place_among(&self, instances: &[InstanceId], plan: &Plan, round: &Round<'_>) -> Option<Placement> {
        let (situation, period) = (round.situation, Period::lasting(round.situation.now, plan.needs.duration));
        let free = &|counter| round.timeline.free(&self.ledger, counter, period);
        let (open, free) =
            (&*self.open_long_enough(instances, &plan.needs, situation.now, situation), free as &dyn Fn(_) -> _);
        self.search(Horizon::Now, self.present_workers(), open, free).place(plan)
    }

    /// Takes the best of the categories' first jobs, again and again, until none is left that fits.
    pub(super) fn serve<'a>(&mut self, round: &mut Round<'a>, mut heads: BinaryHeap<Head<'a>>, most_starts: usize) {
        let (situation, mut domains, mut started) =
            (round.situation, self.domains(), round.count_claims(ClaimState::Started));
        let has_fronts = head::has_fronts(&heads);
        // A promise may count on a claimant's end. A start beside an advance reservation may not, since that end is not fixed yet.
        if round.looks_ahead && self.booked.is_empty() {
            for Held { claim, .. } in round.claims.iter().filter(|held| held.state == ClaimState::Waiting) {
                let (duration, debits) = self.whole_of(claim);
                round.timeline.release(situation.now + duration, &debits);
            }
        }
        let mut is_by_length = false;
        while round.starts.len() < most_starts
            && let Some(head) = head::take_best(&mut heads, &round.ranking, has_fronts)
        {
            if let Some(tasks) = started.remove(&head.job) {
                heads.extend(head.after(tasks, &round.ranking));
                continue;
            } else if self.start_before_its_victims_end(round, &head) {
                heads.extend(head.after(1, &round.ranking));
                continue;
            }
            self.serve_brief_jobs(round, &head, &mut heads, &mut domains, most_starts);
            match self.try_start(round, &head, &mut domains) {
                Attempt::Started(tasks) => heads.extend(head.after(tasks, &round.ranking)),
                Attempt::Deferred => {
                    round.deferred.push(head.job);
                    heads.extend(head.next(&round.ranking));
                }
                Attempt::Refused if self.refuse(round, &head) => {
                    round.ranking.count(&head.plan.needs, 1);
                    heads.extend(head.after(1, &round.ranking));
                }
                // Room only shrinks during a round, so a refusal holds for the rest of the category.
                Attempt::Refused => {}
            }
            let has_reserved = !matches!(round.reserving, Reserving::Open);
            if !is_by_length && has_reserved && self.learns() && !self.has_promises_to_make(round, &heads) {
                is_by_length = true;
                heads = heads.into_iter().map(|head| self.by_length(head)).collect();
            }
        }
    }

    fn by_length<'a>(&self, head: Head<'a>) -> Head<'a> {
        let length = self.typical_duration(&head.plan.needs);
        head.by_length(length)
    }

    /// A job with `-R y` keeps its place by priority, and so do all before it.
    fn has_promises_to_make(&self, round: &Round<'_>, heads: &BinaryHeap<Head<'_>>) -> bool {
        round.looks_ahead
            && self.promises.len() < self.cluster.policy.max_reservations
            && heads.iter().any(|head| head.plan.needs.may_reserve())
    }

    /// Where the job that was first in line fits at last, and gives way.
    fn serve_brief_jobs<'a>(
        &mut self,
        round: &mut Round<'a>,
        first: &Head<'a>,
        heads: &mut BinaryHeap<Head<'a>>,
        domains: &mut Option<CacheDomains>,
        most_starts: usize,
    ) {
        let Some(in_line) = self.gives_way(round, first) else { return };
        if !matches!(round.reserving, Reserving::Open)
            || !round.claims.is_empty()
            || self.has_promises_to_make(round, heads)
            || self.place_among(&round.openings.order, first.plan, round).is_none()
        {
            return;
        }
        round.first_in_line = Some(in_line);
        let longest = BRIEF.min(self.typical_duration(&first.plan.needs));
        let is_brief = |head: &Head<'_>| {
            self.typical_duration(&head.plan.needs) < longest
                && !first.plan.needs.demand.is_in_front_of(&head.plan.needs.demand)
        };
        let (brief, others): (Vec<_>, Vec<_>) = std::mem::take(heads).into_iter().partition(is_brief);
        let mut brief = BinaryHeap::from_iter(brief.into_iter().map(|head| self.by_length(head)));
        heads.extend(others);
        while round.starts.len() + 1 < most_starts
            && let Some(head) = brief.pop()
        {
            match self.try_start(round, &head, domains) {
                Attempt::Started(tasks) => brief.extend(head.after(tasks, &round.ranking)),
                Attempt::Deferred | Attempt::Refused => heads.push(head.by_priority()),
            }
        }
        heads.extend(brief.into_iter().map(Head::by_priority));
    }

    fn try_start(&mut self, round: &mut Round<'_>, head: &Head<'_>, domains: &mut Option<CacheDomains>) -> Attempt {
        let (plan, situation) = (head.plan, round.situation);
        if plan.is_ruled_out(&self.ledger, |_| true) {
            return Attempt::Refused;
        }
        let period = Period::lasting(situation.now, plan.needs.duration);
        let shadow = self.in_the_way(round.reserving.shadow(), &plan.needs, situation.now);
        let free = |counter| {
            let left = shadow.map_or(Units::MAX, |shadow| shadow.leaves(counter));
            round.timeline.free(&self.ledger, counter, period).min(left)
        };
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
        let tasks = placements.len() as u32;
        let may_be_withdrawn = !plan.needs.demand.is_concurrent() && plan.needs.demand.reservation.is_none();
        for placement in placements {
            self.start(round, head.job, plan, placement, may_be_withdrawn);
        }
        round.ranking.count(&plan.needs, tasks);
        Attempt::Started(tasks)
    }

    /// A job with a claim need not wait for it if other room has come free.
    fn start_before_its_victims_end(&mut self, round: &mut Round<'_>, head: &Head<'_>) -> bool {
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

    /// Returns whether the task has got a promise, so that its category goes on.
    fn refuse<'a>(&mut self, round: &mut Round<'a>, head: &Head<'a>) -> bool {
        let (plan, promises_ahead) = (head.plan, self.promises.len());
        let follows_promise = || self.promises.iter().any(|promise| promise.demand == plan.needs.demand);
        if !plan.preempting.is_empty() && !follows_promise() {
            round.refused.push(head.refused_behind(promises_ahead));
        }
        let may_reserve = plan.needs.may_reserve() && promises_ahead < self.cluster.policy.max_reservations;
        let has_claim = round.claims.iter().any(|held| held.claim.job == head.job && held.state == ClaimState::Waiting);
        let is_first = !has_claim && matches!(round.reserving, Reserving::Open);
        if may_reserve
            && !has_claim
            && let Some(promise) = self.earliest(plan, &round.timeline, round.situation)
        {
            round.timeline.book(promise.period, &promise.debits);
            self.promises.push(promise);
            if is_first && self.cluster.policy.backfill != Backfill::Off {
                round.reserving = Reserving::Promised;
            }
            return true;
        } else if is_first {
            round.reserving = self.reserve_for_first(round, head);
        }
        false
    }

    fn start(&mut self, round: &mut Round<'_>, job: JobId, plan: &Plan, placement: Placement, may_be_withdrawn: bool) {
        let end = round.situation.now + plan.needs.duration;
        self.ledger.debit(&placement.debits);
        round.openings.follow(self, &placement);
        if round.looks_ahead || round.timeline.is_in_use() {
            round.timeline.release(end, &placement.debits);
        }
        let outlasts = self.in_the_way(round.reserving.shadow(), &plan.needs, round.situation.now).is_some();
        if outlasts && let Reserving::Made(shadow, _) = &mut round.reserving {
            shadow.give(&placement.debits);
        }
        round.first_in_line.take_if(|first| first.job == job);
        round.starts.push(Start { job, needs: plan.needs.clone(), placement, end, may_be_withdrawn });
    }
}
