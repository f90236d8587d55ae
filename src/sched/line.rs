//! Who is first in line under `BACKFILL`, as far as a round has come. Each queue instance has one such job.

use super::plan::Plan;
use super::shadow::Shadow;
use crate::model::backfill::FirstInLine;
use crate::model::ids::InstanceId;

/// So that a pass stays short, it looks at so many runs and queue instances for its reservations, and then makes no more.
const MOST_LOOKS: usize = 100_000;
const MOST_RESERVATIONS: usize = 8;

#[derive(Default)]
pub(super) struct Line {
    /// As the last pass has left them, until one of their tasks starts.
    pub earlier: Vec<FirstInLine>,
    pub shadows: Vec<Shadow>,
    /// The open instances that no job is first in line for yet. `None` until a job has been refused.
    pub without_first: Option<Vec<InstanceId>>,
    /// How many jobs have become first.
    pub firsts: usize,
    pub looks: usize,
}

impl Line {
    pub fn is_complete(&self) -> bool {
        self.looks >= MOST_LOOKS
            || self.shadows.len() >= MOST_RESERVATIONS
            || self.without_first.as_ref().is_some_and(Vec::is_empty)
    }

    /// Of the instances that such a job may use.
    pub fn without_first_for<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = InstanceId> + 'a {
        self.without_first.iter().flatten().copied().filter(|instance| plan.may_use(*instance))
    }

    /// Makes such a job the first for all that it may use.
    pub fn add_first(&mut self, plan: &Plan) {
        if let Some(without_first) = &mut self.without_first {
            without_first.retain(|instance| !plan.may_use(*instance));
        }
        self.firsts += 1;
    }
}
