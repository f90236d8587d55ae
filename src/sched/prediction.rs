//! How long jobs are expected to run: by their limits or, under `BACKFILL=LEARNED`, by their owners' earlier runs.

use std::rc::Rc;
use std::time::Duration;

use super::{Holding, Needs, Scheduler};
use crate::model::backfill::Backfill;
use crate::model::demand::Demand;
use crate::model::run_times::{Likeness, UserRuns};
use crate::model::time::{Timestamp, finite_duration};

fn likeness(demand: &Demand) -> Likeness {
    Likeness::of(demand.min_slots(), &demand.resources_for(true))
}

impl Scheduler {
    pub fn learns(&self) -> bool {
        self.cluster.policy.backfill == Backfill::Learned
    }

    /// For a run that has come to its own end.
    pub fn learn(&mut self, demand: &Demand, seconds: f64) {
        if self.learns() {
            Rc::make_mut(&mut self.run_times).learn(&demand.owner, likeness(demand), seconds);
        }
    }

    fn earlier_runs(&self, needs: &Needs) -> Option<&UserRuns> {
        if self.learns() { self.run_times.by_user.get(&*needs.owner) } else { None }
    }

    /// For a job that waits. `DURATION_OFFSET` is not in it.
    pub(super) fn typical_duration(&self, needs: &Needs) -> Duration {
        let limit = needs.time_limit(&self.cluster);
        let Some(runs) = self.earlier_runs(needs) else { return limit };
        if let Some((count, duration)) = needs.typical.get()
            && count == runs.count
        {
            return duration;
        }
        let duration = runs.typical(likeness(&needs.demand), limit, Duration::ZERO);
        needs.typical.set(Some((runs.count, duration)));
        duration
    }

    /// For a job that starts. A reservation that counted on its typical end would be put off half of the time.
    pub(super) fn cautious_duration(&self, needs: &Needs) -> Duration {
        let limit = needs.time_limit(&self.cluster);
        self.earlier_runs(needs).map_or(limit, |runs| runs.cautious(likeness(&needs.demand), limit))
    }

    /// A run that has outlasted its prediction counts by its limit or, without one, as half done.
    pub(super) fn predicted_end(&self, holding: &Holding, now: Timestamp) -> Timestamp {
        let (elapsed, limit) = (now.since(holding.started), holding.needs.time_limit(&self.cluster));
        let duration = if elapsed < holding.predicted {
            holding.predicted
        } else if finite_duration(limit.as_secs_f64()).is_some() {
            limit
        } else {
            elapsed * 2
        };
        (holding.started + duration + self.cluster.policy.duration_offset).max(now + Duration::from_secs(1))
    }

    /// The best guess at the whole length of a run that has lasted so long. `None` if nothing is known of it.
    pub fn likely_duration(&self, needs: &Needs, elapsed: Duration) -> Option<Duration> {
        let limit = needs.time_limit(&self.cluster);
        let likely =
            self.earlier_runs(needs).map_or(limit, |runs| runs.typical(likeness(&needs.demand), limit, elapsed));
        // Only `default_duration` can be outlasted, and then says nothing more.
        finite_duration(likely.as_secs_f64()).filter(|likely| needs.has_time_limit || *likely >= elapsed)
    }
}
