//! `BACKFILL`: which jobs get a reservation and for when, and who is tried first behind them.

use std::collections::BinaryHeap;
use std::time::Duration;

use super::Scheduler;
use super::cache::CacheDomains;
use super::head::Head;
use super::ledger::{Counted, CounterId};
use super::plan::Plan;
use super::round::{Attempt, Round};
use super::shadow::Shadow;
use super::timeline::Timeline;
use crate::model::backfill::{Backfill, FirstInLine};
use crate::model::complex::Units;
use crate::model::ids::InstanceId;
use crate::model::queue::Condition;
use crate::model::refusal::Horizon;
use crate::model::time::Timestamp;

/// Once a job has been first in line for so long, all go by their limits until it has started.
const PATIENCE: Duration = Duration::from_secs(12 * 3600);
/// Jobs that are predicted to take less are brief. One that has waited longer lets them go ahead, for as long again.
const BRIEF: Duration = Duration::from_secs(15 * 60);

impl Scheduler {
    /// Gives a refused job a reservation on the instances that no other is first in line for, if it lacks only room there.
    pub(super) fn reserve_for_first(&self, round: &mut Round<'_>, head: &Head<'_>) {
        let (plan, situation) = (head.plan, round.situation);
        if !plan.needs.can_wait_for_room() || !self.opens_line(round) {
            return;
        }
        // A job of one slot and GPU that waits for its owner's quota cannot be passed by smaller ones of that owner.
        let is_wide = plan.needs.demand.min_slots() > 1 || plan.needs.gpus_for(1, &self.cluster) > 1;
        if !is_wide && plan.is_ruled_out(&self.ledger, |counter| self.is_personal(counter)) {
            return;
        }
        let stays_open = |id: &InstanceId| self.check_closing(*id, &plan.needs, situation.now, situation).is_ok();
        let open = Vec::from_iter(round.line.without_first_for(plan).filter(stays_open));
        round.line.looks += 1 + open.len() + self.cluster.instances.len() / 16;
        let fits = |free: &dyn Fn(CounterId) -> Units| {
            self.search(Horizon::Now, self.present_workers(), &open, free).place(plan).is_some()
        };
        let capacity = |id| self.ledger.get(id).capacity;
        let is_within_quota = fits(&|id| if self.is_personal(id) { self.ledger.free(id) } else { capacity(id) });
        let is_owners_first = || round.line.shadows.iter().all(|it| it.promise.demand.owner != plan.needs.demand.owner);
        if !(is_within_quota || (is_wide && is_owners_first() && fits(&capacity))) {
            return;
        }
        round.line.looks += self.holdings.len() + 16 * open.len();
        let Some(shadow) = self.shadow_among(&open, round, head) else { return };
        round.line.shadows.push(shadow);
        // A user with a backlog at a quota would otherwise be first for ever.
        if is_within_quota {
            round.line.add_first(plan);
        }
    }

    /// For a job with `-R y` that has got its promise, which stands in for a reservation.
    pub(super) fn count_as_first(&self, round: &mut Round<'_>, plan: &Plan) {
        if self.opens_line(round) && round.line.without_first_for(plan).next().is_some() {
            round.line.add_first(plan);
        }
    }

    /// Returns whether a further job may become first. A queue that its calendar has closed would have one all day in vain.
    fn opens_line(&self, round: &mut Round<'_>) -> bool {
        if self.cluster.policy.backfill == Backfill::Off || round.line.is_complete() {
            return false;
        }
        let situation = round.situation;
        round.line.without_first.get_or_insert_with(|| {
            let mut open = self.open_some_day(situation);
            open.retain(|id| (situation.conditions[*id] - Condition::ALARM).is_empty());
            open
        });
        true
    }

    fn shadow_among(&self, open: &[InstanceId], round: &Round<'_>, head: &Head<'_>) -> Option<Shadow> {
        let new = FirstInLine { job: head.job, since: round.situation.now, could_start: None };
        let first = round.line.earlier.iter().copied().find(|first| first.job == head.job).unwrap_or(new);
        let is_predicted = self.learns() && round.situation.now.since(first.since) <= PATIENCE;
        let timeline = self.timeline_for_reservation(round, is_predicted);
        let promise = self.earliest_among(open, head.plan, &timeline, round.situation)?;
        let extra = |&(counter, units): &(CounterId, Units)| {
            (counter, timeline.free(&self.ledger, counter, promise.period).saturating_sub(units))
        };
        Some(Shadow { first, extra: promise.debits.iter().map(extra).collect(), promise, is_predicted })
    }

    /// Whether it is a limit on some users or projects, and not on the size of the cluster.
    pub(super) fn is_personal(&self, counter: CounterId) -> bool {
        if self.cluster.rules.is_empty() && self.cluster.policy.max_running_per_user.is_none() {
            return false;
        }
        match self.ledger.counted(counter) {
            Some(Counted::Quota(scope, _)) => self.cluster.rules[scope.rule].rule.singles_people_out(),
            counted => matches!(counted, Some(Counted::UserJobs(_))),
        }
    }

    fn timeline_for_reservation(&self, round: &Round<'_>, is_predicted: bool) -> Timeline {
        let (now, mut timeline) = (round.situation.now, self.timeline_of(round.situation.now, |_| false));
        for promise in self.promises.iter().chain(round.line.shadows.iter().map(|shadow| &shadow.promise)) {
            timeline.book(promise.period, &promise.debits);
        }
        for (_, holding) in self.holdings.iter().filter(|(run, _)| !round.room.is_leaving(**run)) {
            let end = if is_predicted { self.predicted_end(holding, now) } else { holding.expected_end(now) };
            timeline.release(end, &holding.debits);
        }
        for start in &round.starts {
            let predicted = || now + self.cautious_duration(&start.needs) + self.cluster.policy.duration_offset;
            timeline.release(if is_predicted { predicted() } else { start.end }, &start.placement.debits);
        }
        timeline
    }

    /// Whether a job that was first in line lets brief ones go ahead, now that it may fit.
    ///
    /// Room for a wide job is rare. A brief job that is wide too would otherwise wait for the whole of that one's run.
    fn gives_way(&self, first: FirstInLine, submitted: Timestamp, now: Timestamp) -> bool {
        self.learns()
            && now.since(submitted) >= BRIEF
            && now.since(first.could_start.unwrap_or(now)) < BRIEF
            && now.since(first.since) <= PATIENCE
    }

    /// Puts the shortest first among the jobs that are behind a first one wherever they may run. The others keep their
    /// priorities, since one of them may yet become first.
    pub(super) fn order_by_length<'a>(&self, round: &Round<'_>, heads: BinaryHeap<Head<'a>>) -> BinaryHeap<Head<'a>> {
        let is_behind = |head: &Head<'_>| round.line.without_first_for(head.plan).next().is_none();
        heads.into_iter().map(|head| if is_behind(&head) { self.by_length(head) } else { head }).collect()
    }

    fn by_length<'a>(&self, head: Head<'a>) -> Head<'a> {
        let length = self.typical_duration(&head.plan.needs);
        head.by_length(length)
    }

    /// A job with `-R y` keeps its place by priority, and so do all before it.
    pub(super) fn has_promises_to_make(&self, round: &Round<'_>, heads: &BinaryHeap<Head<'_>>) -> bool {
        round.looks_ahead
            && self.promises.len() < self.cluster.policy.max_reservations
            && heads.iter().any(|head| head.plan.needs.may_reserve())
    }

    /// Where the job that was first in line fits at last, and gives way.
    pub(super) fn serve_brief_jobs<'a>(
        &mut self,
        round: &mut Round<'a>,
        first: &Head<'a>,
        heads: &mut BinaryHeap<Head<'a>>,
        domains: &mut Option<CacheDomains>,
        most_starts: usize,
    ) {
        let now = round.situation.now;
        let Some(at) = round.line.earlier.iter().position(|earlier| earlier.job == first.job) else { return };
        if !self.gives_way(round.line.earlier[at], first.ready.submitted, now)
            || round.has_claims()
            || self.has_promises_to_make(round, heads)
            || self.place_among(&round.openings.order, first.plan, round).is_none()
        {
            return;
        }
        round.line.earlier[at].could_start.get_or_insert(now);
        let longest = BRIEF.min(self.typical_duration(&first.plan.needs));
        let is_brief = |head: &Head<'_>| {
            self.typical_duration(&head.plan.needs) < longest
                && !first.plan.needs.demand.is_in_front_of(&head.plan.needs.demand)
                && round.openings.order.iter().any(|id| head.plan.may_use(*id) && first.plan.may_use(*id))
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
}
