//! The first phase of a pass: starting the jobs that fit, and making promises to those that reserve.

use std::collections::BinaryHeap;

use super::Scheduler;
use super::head::{self, Head};
use super::round::{Attempt, Round};
use super::shadow::Reserving;
use crate::model::backfill::Backfill;

impl Scheduler {
    /// Takes the best of the categories' first jobs, again and again, until none is left that fits.
    pub(super) fn serve<'a>(&mut self, round: &mut Round<'a>, mut heads: BinaryHeap<Head<'a>>, most_starts: usize) {
        let (mut domains, mut started) = (self.domains(), round.count_redeemed());
        let has_fronts = head::has_fronts(&heads);
        self.count_on_claimants_ends(round);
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

    /// Returns whether the task has got a promise, so that its category goes on.
    fn refuse<'a>(&mut self, round: &mut Round<'a>, head: &Head<'a>) -> bool {
        let (plan, promises_ahead) = (head.plan, self.promises.len());
        let follows_promise = || self.promises.iter().any(|promise| promise.demand == plan.needs.demand);
        if !plan.preempting.is_empty() && !follows_promise() {
            round.refused.push(head.refused_behind(promises_ahead));
        }
        let may_reserve = plan.needs.may_reserve() && promises_ahead < self.cluster.policy.max_reservations;
        let has_claim = round.has_waiting_claim(head.job);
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
}
