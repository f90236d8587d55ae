//! Setting resources aside: for a job that waits with `-R y`, and for an advance reservation.

use std::rc::Rc;

use super::ledger::Debits;
use super::needs::Needs;
use super::plan::Plan;
use super::timeline::{Period, Timeline};
use super::workers::Workers;
use super::{Scheduler, Situation, charges};
use crate::model::collections::SortIndirectly;
use crate::model::demand::Demand;
use crate::model::ids::InstanceId;
use crate::model::queue::Condition;
use crate::model::refusal::Horizon;
use crate::model::reservation::{Booking, Reservation};
use crate::model::run::Grant;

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
        let ends = timeline.ends_after(situation.now);
        // Without the bookings room only grows, so a bisection finds where the search may begin.
        let fits_unbooked = |moment| {
            self.search(Horizon::Ever, self.present_workers(), open, |id| timeline.unused_at(&self.ledger, id, moment))
                .place(plan)
                .is_some()
        };
        ends[ends.partition_point(|moment| !fits_unbooked(*moment))..].iter().find_map(|start| {
            let period = Period::lasting(*start, plan.needs.duration);
            let is_undrained = |id: &InstanceId| self.check_drain(*id, &plan.needs, *start, situation).is_ok();
            let open = &Vec::from_iter(open.iter().copied().filter(is_undrained));
            let placement = self
                .search(Horizon::Ever, self.present_workers(), open, |id| timeline.free(&self.ledger, id, period))
                .place(plan)?;
            Some(Promise {
                demand: plan.needs.demand.clone(),
                period,
                debits: placement.debits,
                instances: placement.shares.into_keys().collect(),
            })
        })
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
