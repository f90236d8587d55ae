//! The reservation of `BACKFILL`, and what it leaves to the jobs behind it.

use std::rc::Rc;

use super::Scheduler;
use super::ledger::{CounterId, Debits};
use super::needs::Needs;
use crate::model::backfill::FirstInLine;
use crate::model::complex::Units;
use crate::model::demand::Demand;
use crate::model::ids::InstanceId;
use crate::model::time::Timestamp;

pub(super) struct Shadow {
    pub demand: Rc<Demand>,
    pub instances: Vec<InstanceId>,
    pub start: Timestamp,
    /// What will be left of each counter that it takes.
    pub extra: Debits,
    pub is_predicted: bool,
}

/// How far a round has come with the reservation.
#[derive(Default)]
pub(super) enum Reserving {
    #[default]
    Open,
    /// The first job that does not fit has `-R y`, and so a promise by the time limits.
    Promised,
    Made(Shadow, FirstInLine),
}

impl Reserving {
    pub fn shadow(&self) -> Option<&Shadow> {
        if let Reserving::Made(shadow, _) = self { Some(shadow) } else { None }
    }
}

impl Shadow {
    /// The most that a job may have of a counter if it is still there when the reservation begins.
    pub fn leaves(&self, counter: CounterId) -> Units {
        self.extra.iter().find(|(taken, _)| *taken == counter).map_or(Units::MAX, |(_, extra)| *extra)
    }

    /// For such a job.
    pub fn give(&mut self, debits: &Debits) {
        for (counter, extra) in &mut self.extra {
            let taken = debits.iter().filter(|(wanted, _)| wanted == counter);
            *extra = taken.fold(*extra, |extra, (_, units)| extra.saturating_sub(*units));
        }
    }
}

impl Scheduler {
    /// The reservation, if a job that starts now would still be there when it begins.
    pub(super) fn in_the_way<'a>(
        &self,
        shadow: Option<&'a Shadow>,
        needs: &Needs,
        now: Timestamp,
    ) -> Option<&'a Shadow> {
        shadow.filter(|shadow| {
            let predicted = || self.typical_duration(needs) + self.cluster.policy.duration_offset;
            now + if shadow.is_predicted { predicted() } else { needs.duration } > shadow.start
        })
    }
}
