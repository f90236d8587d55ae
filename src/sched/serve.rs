//! The first phase of a pass: starting the jobs that fit, and making promises to those that reserve.

use std::collections::BinaryHeap;

use super::Scheduler;
use super::head::{self, Head};
use super::round::{Attempt, Round};

impl Scheduler {
    /// Takes the best of the categories' first jobs, again and again, until none is left that fits.
    pub(super) fn serve<'a>(&mut self, round: &mut Round<'a>, mut heads: BinaryHeap<Head<'a>>, most_starts: usize) {
        let (mut domains, mut started) = (self.domains(), round.count_redeemed());
        let has_fronts = head::has_fronts(&heads);
        self.count_on_claimants_ends(round);
        let mut ordered_for = 0;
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
            let (firsts, may_reserve) = (round.line.firsts, head.plan.needs.may_reserve());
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
            let is_due = round.line.firsts > firsts || (may_reserve && round.line.firsts > ordered_for);
            if is_due && self.learns() && !self.has_promises_to_make(round, &heads) {
                (heads, ordered_for) = (self.order_by_length(round, heads), round.line.firsts);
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
        if may_reserve
            && !has_claim
            && let Some(promise) = self.earliest(plan, &round.timeline, round.situation)
        {
            round.timeline.book(promise.period, &promise.debits);
            self.promises.push(promise);
            self.count_as_first(round, plan);
            return true;
        } else if !has_claim {
            self.reserve_for_first(round, head);
        }
        false
    }
}
