//! What comes of a pass.

use super::Category;
use crate::model::backfill::FirstInLine;
use crate::model::ids::JobId;
use crate::model::preemption::Claim;
use crate::model::run::Grant;
use crate::model::time::Timestamp;

#[derive(Debug, Default)]
pub struct Decisions {
    /// One for each task to start, in order.
    pub starts: Vec<(JobId, Grant)>,
    /// The jobs that could have started, and wait for room in a cache.
    pub deferred: Vec<JobId>,
    /// All that hold from now on, in place of the situation's. A job's first goes with its next start.
    pub claims: Vec<Claim>,
    /// When a further run will be old enough to be pushed out, if a job waits for that.
    pub next_chance: Option<Timestamp>,
    pub firsts_in_line: Vec<FirstInLine>,
    /// A further pass might make more claims.
    pub is_unfinished: bool,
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
    pub(super) fn add(&mut self, category: &Category) {
        *match &category.plan {
            plan if plan.needs.demand.parallel.is_some() => &mut self.parallel,
            plan if plan.has_soft_requests() => &mut self.with_soft_requests,
            _ => &mut self.sequential,
        } += category.queue.len();
        self.categories += 1;
    }
}
