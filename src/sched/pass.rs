//! One scheduling pass. It has a single round, unless it makes claims: each round after that serves the jobs anew under them.

use std::rc::Rc;

use super::decisions::{Counts, Decisions};
use super::fair_share::Rivals;
use super::head::{self, SittingOut};
use super::preempt::{Exposure, Preempting};
use super::{Category, Scheduler, Situation};
use crate::model::backfill::FirstInLine;
use crate::model::demand::Demand;
use crate::model::ids::{JobId, RunId};
use crate::model::preemption::Claim;

const MOST_ROUNDS: usize = 9;

impl Scheduler {
    /// The whole pass if full counters rule out every category, for which neither loads nor queues' states matter.
    pub fn pass_if_all_is_ruled_out(&mut self, firsts_in_line: &[FirstInLine]) -> Option<Decisions> {
        self.categories.retain(|_, category| !category.queue.is_empty());
        let mut counts = Counts::default();
        for category @ Category { plan, .. } in self.categories.values() {
            if plan.needs.may_reserve()
                || !plan.preempting.is_empty()
                || !plan.is_ruled_out(&self.ledger, |id| self.ledger.is_constant(id))
            {
                return None;
            }
            counts.add(category);
        }
        self.promises.clear();
        self.shadows.clear();
        Some(Decisions { counts, firsts_in_line: firsts_in_line.to_vec(), ..Decisions::default() })
    }

    /// Stops once it has decided on so many starts, and takes nothing: whoever commits them reports them through `occupy`.
    pub fn pass(
        &mut self,
        most_starts: usize,
        situation: &Situation,
        exposure: &dyn Fn(RunId) -> Exposure,
    ) -> Decisions {
        self.categories.retain(|_, category| !category.queue.is_empty());
        let sitting_out = self.sitting_out(situation);
        let mut decisions =
            Decisions { claims: self.valid_claims(&situation.claims, exposure), ..Decisions::default() };
        let mut preempting = Preempting { exposure, lapsed: Vec::new(), steps: 0, next_chance: None };
        for rounds_left in (0..MOST_ROUNDS).rev() {
            let may_claim = rounds_left > 0 && !preempting.is_exhausted();
            match self.round(&mut decisions, most_starts, situation, &sitting_out, may_claim, &mut preempting) {
                Some(new) => decisions.claims.extend(new),
                None => break,
            }
        }
        for category in self.categories.values() {
            decisions.counts.add(category);
        }
        (decisions.counts.reserving, decisions.next_chance) =
            (self.promises.len() + self.shadows.len(), preempting.next_chance);
        decisions
    }

    pub(super) fn sitting_out(&self, situation: &Situation) -> SittingOut {
        let rivals = Rivals::new();
        let sits_out =
            |demand: &&Rc<Demand>| self.is_paused(&demand.owner) || self.cap_on(demand, &rivals, situation).is_some();
        self.categories.keys().filter(sits_out).map(Rc::as_ptr).collect()
    }

    /// Decides anew under the decisions' claims, and returns further ones if another round is needed.
    pub(super) fn round(
        &mut self,
        decisions: &mut Decisions,
        most_starts: usize,
        situation: &Situation,
        sitting_out: &SittingOut,
        may_claim: bool,
        preempting: &mut Preempting<'_>,
    ) -> Option<Vec<Claim>> {
        let mut round = self.begin_round(std::mem::take(&mut decisions.claims), situation);
        let categories = std::mem::take(&mut self.categories);
        let heads = head::first_of_each(&categories, sitting_out, &round.ranking);
        preempting.lapsed.extend(self.serve_due_claims(&mut round, &categories));
        self.serve(&mut round, heads, most_starts);
        let wants_claims = !round.refused.is_empty() && round.starts.len() < most_starts;
        let new = if round.has_spared_victims {
            Some(Vec::new())
        } else if wants_claims && may_claim {
            Some(self.claim_room(&mut round, preempting)).filter(|claims| !claims.is_empty())
        } else {
            None
        };
        decisions.is_unfinished = (wants_claims || round.has_spared_victims) && !may_claim;
        self.end_round(round, decisions);
        self.categories = categories;
        new
    }

    /// Those for tasks that are still ready and ask for the same, and whose victims can still be stopped.
    fn valid_claims(&self, claims: &[Claim], exposure: &dyn Fn(RunId) -> Exposure) -> Vec<Claim> {
        let mut counts = foldhash::HashMap::<JobId, u32>::default();
        let is_valid = |claim: &&Claim| {
            let count = counts.entry(claim.job).and_modify(|count| *count += 1).or_insert(1);
            let ready = self.categories.get(&claim.demand).and_then(|category| category.queue.get(&claim.job));
            let is_stuck = |run: &RunId| self.holdings.contains_key(run) && exposure(*run) == Exposure::Safe;
            ready.is_some_and(|ready| ready.tasks >= *count) && !claim.victims.iter().any(is_stuck)
        };
        claims.iter().filter(is_valid).cloned().collect()
    }
}
