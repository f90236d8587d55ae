//! The reservations of `BACKFILL`, and what they leave to the jobs behind them.

use std::time::Duration;

use super::Scheduler;
use super::ledger::{CounterId, Debits};
use super::needs::Needs;
use super::reserve::Promise;
use crate::model::backfill::FirstInLine;
use crate::model::complex::Units;
use crate::model::ids::JobId;
use crate::model::time::Timestamp;

pub(super) struct Shadow {
    pub first: FirstInLine,
    pub promise: Promise,
    /// What will be left of each counter that it takes.
    pub extra: Debits,
    pub is_predicted: bool,
}

/// How long a job is taken to run.
#[derive(Clone, Copy)]
pub(super) struct Lengths {
    limit: Duration,
    predicted: Duration,
}

impl Shadow {
    /// Whether a job that starts now would still be there when the reservation begins.
    pub fn is_in_the_way(&self, lengths: Lengths, now: Timestamp) -> bool {
        now + if self.is_predicted { lengths.predicted } else { lengths.limit } > self.promise.period.start
    }

    /// To such a job.
    pub fn give(&mut self, debits: &Debits) {
        for (counter, extra) in &mut self.extra {
            let taken = debits.iter().filter(|(wanted, _)| wanted == counter);
            *extra = taken.fold(*extra, |extra, (_, units)| extra.saturating_sub(*units));
        }
    }
}

/// The reservations that are in one job's way.
#[derive(Default)]
pub(super) struct InTheWay<'a>(pub smallvec::SmallVec<[&'a Shadow; 2]>);

impl InTheWay<'_> {
    /// The most that the job may have of a counter.
    pub fn leave(&self, counter: CounterId) -> Units {
        let extras = self.0.iter().filter_map(|shadow| shadow.extra.iter().find(|(taken, _)| *taken == counter));
        extras.map(|(_, extra)| *extra).min().unwrap_or(Units::MAX)
    }
}

impl Scheduler {
    pub(super) fn lengths(&self, needs: &Needs) -> Lengths {
        Lengths { limit: needs.duration, predicted: self.typical_duration(needs) + self.cluster.policy.duration_offset }
    }

    /// Those made before any for such a job itself.
    pub(super) fn in_the_way<'a>(&self, shadows: &'a [Shadow], needs: &Needs, now: Timestamp) -> InTheWay<'a> {
        if shadows.is_empty() {
            return InTheWay::default();
        }
        let (lengths, ahead) = (self.lengths(needs), shadows.iter().take_while(|it| it.promise.demand != needs.demand));
        InTheWay(ahead.filter(|shadow| shadow.is_in_the_way(lengths, now)).collect())
    }

    pub fn has_reserved_for(&self, job: JobId) -> bool {
        self.shadows.iter().any(|shadow| shadow.first.job == job)
    }

    /// A job whose reservation is in such a job's way, with the time at which that begins.
    pub fn reserved_ahead_of(&self, needs: &Needs, now: Timestamp) -> Option<(JobId, Timestamp)> {
        let in_the_way = self.in_the_way(&self.shadows, needs, now);
        in_the_way.0.first().map(|shadow| (shadow.first.job, shadow.promise.period.start))
    }
}
