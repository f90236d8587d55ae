//! Keeping a job out of a queue whose calendar closes, or whose host is drained, before the job would end.

use std::borrow::Cow;

use super::{Needs, Scheduler, Situation};
use crate::model::ids::InstanceId;
use crate::model::queue::{Instance, Limited};
use crate::model::refusal::Refusal;
use crate::model::time::{Timestamp, finite_duration};

impl Scheduler {
    pub(super) fn open_long_enough<'a>(
        &self,
        open: &'a [InstanceId],
        needs: &Needs,
        start: Timestamp,
        situation: &Situation,
    ) -> Cow<'a, [InstanceId]> {
        if self.cluster.calendars.is_empty() && situation.drain_times.is_empty() {
            return Cow::Borrowed(open);
        }
        open.iter().copied().filter(|instance| self.check_closing(*instance, needs, start, situation).is_ok()).collect()
    }

    pub(super) fn check_closing(
        &self,
        instance: InstanceId,
        needs: &Needs,
        start: Timestamp,
        situation: &Situation,
    ) -> Result<(), Refusal> {
        self.check_drain(instance, needs, start, situation)?;
        self.check_calendar(instance, needs, start)
    }

    /// Only a limit counts, the job's or the queue's, and no assumption.
    pub(super) fn check_drain(
        &self,
        instance: InstanceId,
        needs: &Needs,
        start: Timestamp,
        situation: &Situation,
    ) -> Result<(), Refusal> {
        let Instance { host, settings, .. } = &self.cluster.instances[instance];
        let Some(&at) = situation.drain_times.get(host) else { return Ok(()) };
        let own = needs.own_time_limit(&self.cluster);
        let limit = own.into_iter().chain(finite_duration(settings.limits.of(Limited::RunTime).hard)).min();
        if limit.is_some_and(|limit| start + limit <= at) { Ok(()) } else { Err(Refusal::Drains(*host, at)) }
    }

    /// Grid Engine looks ahead only while `max_reservation` is above zero, and then holds a job for ever that no opening is
    /// long enough for. Here that befalls only such a job with a limit of its own. Others wait only for an opening that comes.
    fn check_calendar(&self, instance: InstanceId, needs: &Needs, now: Timestamp) -> Result<(), Refusal> {
        let reserves = self.cluster.policy.max_reservations > 0;
        if !(needs.has_time_limit || reserves) || needs.demand.reservation.is_some() {
            return Ok(());
        }
        let calendar = self.cluster.calendar_of(&self.cluster.instances[instance]);
        let Some(closing) = calendar.and_then(|calendar| calendar.next_closing(now)) else { return Ok(()) };
        let fits_later = needs.duration <= closing.longest_later_opening;
        if needs.duration > closing.at.since(now) && (fits_later || (needs.has_time_limit && reserves)) {
            return Err(Refusal::Closes { instance, at: closing.at, fits_later });
        }
        Ok(())
    }
}
