//! The order in which a pass takes up the categories' jobs.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, btree_map};
use std::time::Duration;

use std::rc::Rc;

use super::plan::Plan;
use super::rank::Ranking;
use super::{ByDemand, Category, Ready};
use crate::model::demand::Demand;
use crate::model::ids::JobId;

/// The next job of a category.
#[derive(Clone)]
pub(super) struct Head<'a> {
    /// The predicted run time where the shortest go first, and else zero.
    length: Duration,
    priority: f64,
    /// Of equal priorities, the lower comes first. It is the job's own number, unless the job has made way for another.
    place: JobId,
    pub job: JobId,
    pub ready: Ready,
    pub plan: &'a Plan,
    /// How many promises had been made when it was refused.
    pub promises_ahead: usize,
    pub rest: btree_map::Iter<'a, JobId, Ready>,
}

/// The categories that have no turn in a pass.
pub(super) type SittingOut = foldhash::HashSet<*const Demand>;

pub(super) fn first_of_each<'a>(
    categories: &'a ByDemand<Category>,
    sitting_out: &SittingOut,
    ranking: &Ranking,
) -> BinaryHeap<Head<'a>> {
    let competing = categories.iter().filter(|(demand, _)| !sitting_out.contains(&Rc::as_ptr(demand)));
    competing.filter_map(|(_, category)| Head::first(&category.plan, category.queue.iter(), ranking)).collect()
}

pub(super) fn has_fronts(heads: &BinaryHeap<Head<'_>>) -> bool {
    heads.iter().any(|head| head.plan.needs.demand.front.is_some())
}

/// The head whose turn it is.
pub(super) fn take_best<'a>(heads: &mut BinaryHeap<Head<'a>>, ranking: &Ranking, has_fronts: bool) -> Option<Head<'a>> {
    loop {
        let mut head = heads.pop()?;
        if !(head.has_fallen(ranking) || (has_fronts && head.makes_way(heads))) {
            return Some(head);
        }
        heads.push(head);
    }
}

impl<'a> Head<'a> {
    pub fn first(plan: &'a Plan, mut rest: btree_map::Iter<'a, JobId, Ready>, ranking: &Ranking) -> Option<Head<'a>> {
        let (&job, &ready) = rest.next()?;
        Some(Head {
            length: Duration::ZERO,
            priority: ranking.standing(&plan.needs, None, ready.submitted).priority,
            place: job,
            job,
            ready,
            plan,
            promises_ahead: 0,
            rest,
        })
    }

    pub fn refused_behind(&self, promises_ahead: usize) -> Head<'a> {
        Head { promises_ahead, ..self.clone() }.by_priority()
    }

    pub fn by_length(self, length: Duration) -> Head<'a> {
        Head { length, ..self }
    }

    pub fn by_priority(self) -> Head<'a> {
        self.by_length(Duration::ZERO)
    }

    /// The category's next job, whatever is left of this one.
    pub fn next(self, ranking: &Ranking) -> Option<Head<'a>> {
        let Head { length, promises_ahead, .. } = self;
        Some(Head { length, promises_ahead, ..Head::first(self.plan, self.rest, ranking)? })
    }

    /// Once so many of the job's tasks are decided on.
    pub fn after(mut self, tasks: u32, ranking: &Ranking) -> Option<Head<'a>> {
        self.ready.tasks = self.ready.tasks.saturating_sub(tasks);
        if self.ready.tasks > 0 { Some(self) } else { self.next(ranking) }
    }

    /// Goes behind a job that its owner has put in front and that has yet to have its turn. So that one passes nobody else's.
    fn makes_way(&mut self, others: &BinaryHeap<Head<'_>>) -> bool {
        let in_front = others.iter().filter(|other| other.plan.needs.demand.is_in_front_of(&self.plan.needs.demand));
        let Some(last) = in_front.min() else { return false };
        (self.length, self.priority, self.place) = (last.length, last.priority, last.place);
        true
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
        let among_owners_jobs =
            || (self.plan.needs.demand.front, other.job).cmp(&(other.plan.needs.demand.front, self.job));
        let by_priority = self.priority.total_cmp(&other.priority).then(other.place.cmp(&self.place));
        other.length.cmp(&self.length).then(by_priority).then_with(among_owners_jobs)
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
