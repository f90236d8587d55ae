//! One scheduling pass.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, btree_map};
use std::rc::Rc;

use super::fair_share::Rivals;
use super::place::{Placement, Search};
use super::plan::Plan;
use super::rank::Ranking;
use super::timeline::Period;
use super::{Category, Ready, Scheduler, Situation};
use crate::model::demand::Demand;
use crate::model::ids::JobId;
use crate::model::refusal::Horizon;
use crate::model::run::Grant;

#[derive(Debug, Default)]
pub struct Decisions {
    /// One for each task to start, in order.
    pub starts: Vec<(JobId, Grant)>,
    /// The jobs that could have started, and wait for room in a cache.
    pub deferred: Vec<JobId>,
    pub counts: Counts,
}

/// The waiting jobs that a pass decided on, by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub sequential: usize,
    pub with_soft_requests: usize,
    pub parallel: usize,
    /// Those of the above that resources were set aside for.
    pub reserving: usize,
    pub categories: usize,
}

impl Counts {
    fn add(&mut self, category: &Category) {
        *match &category.plan {
            plan if plan.needs.demand.parallel.is_some() => &mut self.parallel,
            plan if plan.has_soft_requests() => &mut self.with_soft_requests,
            _ => &mut self.sequential,
        } += category.queue.len();
        self.categories += 1;
    }
}

impl Scheduler {
    /// The whole pass if full counters rule out every category, for which neither loads nor queues' states matter.
    pub fn pass_if_all_is_ruled_out(&mut self) -> Option<Decisions> {
        self.categories.retain(|_, category| !category.queue.is_empty());
        let mut counts = Counts::default();
        for category @ Category { plan, .. } in self.categories.values() {
            if plan.needs.may_reserve() || !plan.is_ruled_out(&self.ledger, |id| self.ledger.is_constant(id)) {
                return None;
            }
            counts.add(category);
        }
        self.promises.clear();
        Some(Decisions { counts, ..Decisions::default() })
    }

    /// Stops once it has decided on so many starts, and takes nothing: whoever commits them reports them through `occupy`.
    pub fn pass(&mut self, most_starts: usize, situation: &Situation) -> Decisions {
        self.categories.retain(|_, category| !category.queue.is_empty());
        let ranking = self.ranking(situation.now);
        let rivals = Rivals::new();
        let sits_out = |demand: &&Rc<Demand>| self.is_paused(&demand.owner) || self.cap_on(demand, &rivals).is_some();
        let sitting_out: foldhash::HashSet<_> = self.categories.keys().filter(sits_out).map(Rc::as_ptr).collect();
        let categories = std::mem::take(&mut self.categories);
        let mut counts = Counts::default();
        for category in categories.values() {
            counts.add(category);
        }
        let competing = categories.iter().filter(|(demand, _)| !sitting_out.contains(&Rc::as_ptr(demand)));
        let heads = competing
            .filter_map(|(_, category)| Head::first(&category.plan, category.queue.iter(), &ranking))
            .collect();
        let (starts, deferred) = self.serve(heads, ranking, most_starts, situation);
        self.categories = categories;
        Decisions { starts, deferred, counts: Counts { reserving: self.promises.len(), ..counts } }
    }

    /// Takes the best of the categories' first jobs, again and again, until none is left that fits.
    fn serve(
        &mut self,
        mut heads: BinaryHeap<Head<'_>>,
        mut ranking: Ranking,
        most_starts: usize,
        situation: &Situation,
    ) -> (Vec<(JobId, Grant)>, Vec<JobId>) {
        let may_reserve = |plan: &Plan, promised: usize, scheduler: &Scheduler| {
            plan.needs.may_reserve() && promised < scheduler.cluster.policy.max_reservations
        };
        let looks_ahead = heads.iter().any(|head| may_reserve(head.plan, 0, self));
        let (mut openings, mut timeline) = (self.openings(situation), self.timeline(situation.now, looks_ahead));
        let (mut starts, mut taken, mut deferred, mut domains) = (Vec::new(), Vec::new(), Vec::new(), self.domains());
        self.promises.clear();
        while starts.len() < most_starts
            && let Some(mut head) = heads.pop()
        {
            if head.has_fallen(&ranking) {
                heads.push(head);
                continue;
            }
            let (plan, period) = (head.plan, Period::lasting(situation.now, head.plan.needs.duration));
            let free =
                |counter| self.ledger.for_one_job(counter, timeline.free(&self.ledger, counter, period), Horizon::Now);
            let open = self.open_long_enough(&openings.order, &plan.needs, situation.now);
            let search =
                Search { cluster: &self.cluster, loads: &self.loads, horizon: Horizon::Now, open: &open, free };
            let mut placements = Placements::new();
            if plan.is_ruled_out(&self.ledger, |_| true) {
                // No search could succeed.
            } else if plan.needs.demand.is_concurrent() {
                placements.extend(search.place_together(plan, head.ready.tasks).unwrap_or_default());
            } else if let Some(usual) = search.place(plan) {
                placements.extend(match &mut domains {
                    Some(domains) => domains.choose(&search, plan, head.ready.cache, usual),
                    None => Some(usual),
                });
                if placements.is_empty() {
                    deferred.push(head.job);
                    heads.extend(Head::first(plan, head.rest, &ranking));
                    continue;
                }
            }
            let decided = placements.len().max(1) as u32;
            if placements.is_empty() {
                // Room only shrinks during a pass, so a refusal holds for the rest of the category.
                if !may_reserve(plan, self.promises.len(), self) {
                    continue;
                }
                let Some(promise) = self.earliest(plan, &timeline, situation) else { continue };
                timeline.book(promise.period, &promise.debits);
                self.promises.push(promise);
            }
            for placement in placements {
                self.ledger.debit(&placement.debits);
                openings.follow(self, &placement);
                if looks_ahead || timeline.is_in_use() {
                    timeline.release(period.end, &placement.debits);
                }
                starts.extend(placement.grant(&self.cluster).map(|grant| (head.job, grant)));
                taken.push(placement.debits);
            }
            ranking.count(&plan.needs, decided);
            heads.extend(head.after(decided, &ranking));
        }
        for debits in &taken {
            self.ledger.credit(debits);
        }
        (starts, deferred)
    }
}

/// One, but for an array whose tasks start together.
type Placements = smallvec::SmallVec<[Placement; 1]>;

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

    /// Once so many of the job's tasks are decided on.
    fn after(mut self, tasks: u32, ranking: &Ranking) -> Option<Head<'a>> {
        self.ready.tasks -= tasks;
        if self.ready.tasks > 0 { Some(self) } else { Head::first(self.plan, self.rest, ranking) }
    }

    /// Brings the priority up to date. Others' turns can only have lowered it, so it is enough to look when a head is on top.
    fn has_fallen(&mut self, ranking: &Ranking) -> bool {
        let priority = if ranking.has_tickets() {
            ranking.standing(&self.plan.needs, None, self.ready.submitted).priority
        } else {
            self.priority
        };
        priority < std::mem::replace(&mut self.priority, priority)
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
