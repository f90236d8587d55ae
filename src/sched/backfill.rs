//! `BACKFILL`: which job gets the reservation and for when, and who is tried first behind it.

use std::collections::BinaryHeap;
use std::time::Duration;

use super::cache::CacheDomains;
use super::head::Head;
use super::ledger::{Counted, CounterId};
use super::needs::Needs;
use super::plan::Plan;
use super::round::{Attempt, Round};
use super::shadow::{Reserving, Shadow};
use super::timeline::Timeline;
use super::{Scheduler, Situation};
use crate::model::backfill::{Backfill, FirstInLine};
use crate::model::complex::Units;
use crate::model::ids::InstanceId;
use crate::model::queue::Condition;
use crate::model::refusal::Horizon;

/// Once a job has been first in line for so long, all go by their limits until it has started.
const PATIENCE: Duration = Duration::from_secs(12 * 3600);
/// Jobs that are predicted to take less are brief. One that has waited longer lets them go ahead, for as long again.
const BRIEF: Duration = Duration::from_secs(15 * 60);

impl Scheduler {
    /// Gives the reservation to a refused job, unless it waits for something else than room.
    pub(super) fn reserve_for_first(&self, round: &Round<'_>, head: &Head<'_>) -> Reserving {
        let (plan, situation) = (head.plan, round.situation);
        if self.cluster.policy.backfill == Backfill::Off
            || !plan.needs.can_wait_for_room()
            || plan.is_ruled_out(&self.ledger, |counter| self.is_personal(counter))
        {
            return Reserving::Open;
        }
        let open = self.open_once_jobs_end(&plan.needs, situation);
        if !self.lacks_only_room(plan, &open) {
            return Reserving::Open;
        }
        let new = FirstInLine { job: head.job, since: situation.now, could_start: None };
        let first = round.first_in_line.filter(|first| first.job == head.job).unwrap_or(new);
        let is_predicted = self.learns() && situation.now.since(first.since) <= PATIENCE;
        let timeline = self.timeline_for_reservation(round, is_predicted);
        let Some(promise) = self.earliest_among(&open, plan, &timeline, situation) else { return Reserving::Open };
        let extra = |&(counter, units): &(CounterId, Units)| {
            (counter, timeline.free(&self.ledger, counter, promise.period).saturating_sub(units))
        };
        let (extra, start) = (promise.debits.iter().map(extra).collect(), promise.period.start);
        Reserving::Made(
            Shadow { demand: promise.demand, instances: promise.instances, start, extra, is_predicted },
            first,
        )
    }

    /// A queue that its calendar has closed would keep the reservation from others all day.
    fn open_once_jobs_end(&self, needs: &Needs, situation: &Situation) -> Vec<InstanceId> {
        let mut open = self.open_some_day(situation);
        open.retain(|id| {
            (situation.conditions[*id] - Condition::ALARM).is_empty()
                && self.check_closing(*id, needs, situation.now, situation).is_ok()
        });
        open
    }

    /// Whether it would start if all runs ended but those under its owner's or its project's own limits.
    fn lacks_only_room(&self, plan: &Plan, open: &[InstanceId]) -> bool {
        let free = |id| if self.is_personal(id) { self.ledger.free(id) } else { self.ledger.get(id).capacity };
        self.search(Horizon::Now, self.present_workers(), open, free).place(plan).is_some()
    }

    fn is_personal(&self, counter: CounterId) -> bool {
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
        for promise in &self.promises {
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

    /// The first in line as it is once brief jobs have gone ahead of this job, if they may.
    ///
    /// Room for a wide job is rare. A brief job that is wide too would else wait for the whole of that one's run.
    fn gives_way(&self, round: &Round<'_>, head: &Head<'_>) -> Option<FirstInLine> {
        let (now, first) = (round.situation.now, round.first_in_line.filter(|first| first.job == head.job)?);
        let could_start = first.could_start.unwrap_or(now);
        let has_time = now.since(head.ready.submitted) >= BRIEF
            && now.since(could_start) < BRIEF
            && now.since(first.since) <= PATIENCE;
        (self.learns() && has_time).then_some(FirstInLine { could_start: Some(could_start), ..first })
    }

    pub(super) fn by_length<'a>(&self, head: Head<'a>) -> Head<'a> {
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
        let Some(in_line) = self.gives_way(round, first) else { return };
        if !matches!(round.reserving, Reserving::Open)
            || round.has_claims()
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
}
