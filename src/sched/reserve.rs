//! Setting resources aside: for a job that waits with `-R y`, and for an advance reservation.

use std::rc::Rc;

use super::ledger::{CounterId, Debits};
use super::needs::Needs;
use super::plan::Plan;
use super::timeline::{Period, Timeline};
use super::workers::Workers;
use super::{Scheduler, Situation, charges};
use crate::model::collections::SortIndirectly;
use crate::model::complex::Units;
use crate::model::demand::Demand;
use crate::model::ids::InstanceId;
use crate::model::queue::Condition;
use crate::model::refusal::Horizon;
use crate::model::reservation::{Booking, Reservation};
use crate::model::run::Grant;
use crate::model::time::Timestamp;

/// What the last pass set aside for a waiting job.
pub(super) struct Promise {
    pub demand: Rc<Demand>,
    pub period: Period,
    pub debits: Debits,
    pub instances: Vec<InstanceId>,
}

impl Scheduler {
    /// Those that are full, or in a passing state, will be open again.
    pub(super) fn open_some_day(&self, situation: &Situation) -> Vec<InstanceId> {
        let mut open: Vec<_> = self
            .cluster
            .instances
            .indices()
            .filter(|id| !situation.conditions[*id].intersects(Condition::NEEDS_ADMIN))
            .collect();
        open.sort_indirectly_by_key(|id| self.cluster.instances[*id].settings.sequence);
        open
    }

    /// The earliest period for which a job fits, given what runs and what is booked.
    pub(super) fn earliest(&self, plan: &Plan, timeline: &Timeline, situation: &Situation) -> Option<Promise> {
        let some_day = self.open_some_day(situation);
        let open = self.open_long_enough(&some_day, &plan.needs, situation.now, situation);
        self.earliest_among(&open, plan, timeline, situation)
    }

    pub(super) fn earliest_among(
        &self,
        open: &[InstanceId],
        plan: &Plan,
        timeline: &Timeline,
        situation: &Situation,
    ) -> Option<Promise> {
        let (ends, mut open) = (timeline.ends_after(situation.now), open.to_vec());
        let place = |open: &[InstanceId], free: &dyn Fn(CounterId) -> Units| {
            self.search(Horizon::Ever, self.present_workers(), open, free).place(plan)
        };
        // Without the bookings room only grows, so a bisection finds where the search may begin.
        let first_unbooked = |open: &[InstanceId]| {
            ends.partition_point(|moment| place(open, &|id| timeline.unused_at(&self.ledger, id, *moment)).is_none())
        };
        let mut next = first_unbooked(&open);
        loop {
            let (period, before) = (Period::lasting(*ends.get(next)?, plan.needs.duration), open.len());
            // A host whose drain is too near for this start is so for each later one.
            open.retain(|id| self.check_drain(*id, &plan.needs, period.start, situation).is_ok());
            if let Some(placement) = place(&open, &|id| timeline.free(&self.ledger, id, period)) {
                let (demand, instances) = (plan.needs.demand.clone(), placement.shares.into_keys().collect());
                return Some(Promise { demand, period, debits: placement.debits, instances });
            }
            let without_runs = |id| {
                timeline
                    .unused_at(&self.ledger, id, Timestamp(i64::MAX))
                    .saturating_sub(timeline.most_booked(id, period))
            };
            next = if open.len() < before {
                first_unbooked(&open).max(next + 1)
            } else if place(&open, &without_runs).is_none() {
                // No run's end can help before a booking has ended.
                let booking_end = timeline.next_end_of_booking(period.start)?;
                ends.partition_point(|moment| *moment < booking_end)
            } else {
                next + 1
            };
        }
    }

    /// Where a new advance reservation can be, if anywhere.
    pub fn find_room(&mut self, booking: &Booking, situation: &Situation) -> Option<Grant> {
        let plan = Plan::new(
            Rc::new(Needs::of(&booking.demand, &self.cluster).for_booking()),
            &self.cluster,
            &self.loads,
            &mut self.ledger,
        );
        let (timeline, period) =
            (self.timeline(situation.now, true), Period { start: booking.start, end: booking.end });
        let drain_time = |id: &InstanceId| situation.drain_times.get(&self.cluster.instances[*id].host);
        let mut open = self.open_some_day(situation);
        open.retain(|id| drain_time(id).is_none_or(|at| booking.end <= *at));
        let open = &open;
        let search = self.search(Horizon::Ever, Workers::Assumed, open, |id| {
            timeline.free(&self.ledger, id, period).saturating_sub(self.ledger.get(id).ahead)
        });
        search.place(&plan)?.grant(&self.cluster)
    }

    /// Must come before the reservation's jobs are offered, since their plans draw on it.
    pub fn honour(&mut self, Reservation { id, booking, grant, .. }: &Reservation) {
        let needs = Needs::of(&booking.demand, &self.cluster).for_booking();
        let debits = charges::of_grant(&needs, grant, &self.cluster, &self.loads, &mut self.ledger);
        self.ledger.set_aside(*id, &debits);
        self.booked.push((Period { start: booking.start, end: booking.end }, debits));
    }
}
