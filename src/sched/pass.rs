//! One scheduling pass.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, btree_map};

use super::place::Search;
use super::plan::Plan;
use super::rank::Ranking;
use super::{Category, Ready, Scheduler, Situation};
use crate::model::ids::{InstanceId, JobId};
use crate::model::refusal::Horizon;
use crate::model::run::Grant;

#[derive(Debug, Default)]
pub struct Decisions {
    /// One for each task to start, in order.
    pub starts: Vec<(JobId, Grant)>,
    pub counts: Counts,
}

/// The waiting jobs that a pass decided on, by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub sequential: usize,
    pub with_wishes: usize,
    pub parallel: usize,
    pub reserving: usize,
    pub categories: usize,
}

impl Counts {
    fn add(&mut self, category: &Category) {
        *match &category.plan {
            plan if plan.needs.demand.parallel.is_some() => &mut self.parallel,
            plan if plan.has_wishes() => &mut self.with_wishes,
            _ => &mut self.sequential,
        } += category.queue.len();
        self.categories += 1;
    }
}

/// The next job of a category.
struct Head<'a> {
    priority: f64,
    job: JobId,
    ready: Ready,
    plan: &'a Plan,
    rest: btree_map::Iter<'a, JobId, Ready>,
}

impl<'a> Head<'a> {
    fn first(plan: &'a Plan, mut rest: btree_map::Iter<'a, JobId, Ready>, ranking: &Ranking) -> Option<Head<'a>> {
        let (&job, &ready) = rest.next()?;
        Some(Head { priority: ranking.standing(&plan.needs, None, ready.submitted).priority, job, ready, plan, rest })
    }
}

impl Scheduler {
    /// Decides, and changes nothing: whoever commits the starts reports them through `occupy`.
    pub fn pass(&mut self, situation: &Situation) -> Decisions {
        self.categories.retain(|_, category| !category.queue.is_empty());
        let mut open = self.open_instances(situation);
        let ranking = self.ranking(situation.now);
        let Scheduler { cluster, loads, ledger, categories, .. } = self;
        let head_of = |plan, rest| Head::first(plan, rest, &ranking);
        let mut decisions = Decisions::default();
        categories.values().for_each(|category| decisions.counts.add(category));
        let mut heads: BinaryHeap<Head> =
            categories.values().filter_map(|category| head_of(&category.plan, category.queue.iter())).collect();
        let mut taken = Vec::new();
        while let Some(mut head) = heads.pop() {
            let search =
                Search { cluster, loads, horizon: Horizon::Now, open: &open, free: |counter| ledger.free(counter) };
            // Room only shrinks during a pass, so a refusal holds for the rest of the category.
            let Some(placement) = search.place(head.plan) else { continue };
            ledger.debit(&placement.debits);
            if placement.shares.keys().any(|id| ledger.free(ledger.slots(*id)) <= 0) {
                open.retain(|id| ledger.free(ledger.slots(*id)) > 0);
            }
            decisions.starts.extend(placement.grant(cluster).map(|grant| (head.job, grant)));
            taken.push(placement.debits);
            head.ready.tasks -= 1;
            heads.extend(if head.ready.tasks > 0 { Some(head) } else { head_of(head.plan, head.rest) });
        }
        taken.iter().for_each(|debits| ledger.credit(debits));
        decisions
    }

    /// The instances that could take a job now, in the order in which they are tried.
    pub(super) fn open_instances(&self, situation: &Situation) -> Vec<InstanceId> {
        let is_open =
            |id: &InstanceId| situation.conditions[*id].is_empty() && self.ledger.free(self.ledger.slots(*id)) > 0;
        let formula = &self.cluster.policy.load_formula;
        let keyed = |id: InstanceId| {
            let instance = &self.cluster.instances[id];
            let load = formula.evaluate(|complex| self.host_offer(instance.host, complex)?.value.number());
            let sequence = f64::from(instance.settings.sequence);
            (if self.cluster.policy.sort_by_sequence { [sequence, load] } else { [load, sequence] }, id)
        };
        let mut open: Vec<_> = self.cluster.instances.indices().filter(is_open).map(keyed).collect();
        open.sort_by(|(left, _), (right, _)| left[0].total_cmp(&right[0]).then(left[1].total_cmp(&right[1])));
        open.into_iter().map(|(_, id)| id).collect()
    }
}

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.priority.total_cmp(&other.priority).then(other.job.cmp(&self.job))
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head<'_> {}
