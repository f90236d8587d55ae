//! Counters over time: what running jobs will give back, and what reservations will take.

use std::time::Duration;

use foldhash::HashMap;

use super::Scheduler;
use super::ledger::{CounterId, Debits, Ledger};
use crate::model::complex::Units;
use crate::model::ids::RunId;
use crate::model::time::Timestamp;

/// From its start up to, and not including, its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Period {
    pub fn lasting(start: Timestamp, duration: Duration) -> Period {
        Period { start, end: start + duration }
    }
}

#[derive(Default)]
pub struct Timeline {
    releases: HashMap<CounterId, Vec<(Timestamp, Units)>>,
    bookings: HashMap<CounterId, Vec<(Period, Units)>>,
    /// Every moment at which something comes free.
    ends: Vec<Timestamp>,
}

impl Scheduler {
    /// With the advance reservations. It stays empty, and costs nothing, unless `looks_ahead` or there are any.
    pub(super) fn timeline(&self, now: Timestamp, looks_ahead: bool) -> Timeline {
        if looks_ahead || !self.booked.is_empty() { self.timeline_of(now, |_| true) } else { Timeline::default() }
    }

    /// With the advance reservations, and the ends of these runs.
    pub(super) fn timeline_of(&self, now: Timestamp, counts: impl Fn(RunId) -> bool) -> Timeline {
        let mut timeline = Timeline::default();
        for (period, debits) in &self.booked {
            timeline.book(*period, debits);
        }
        for (_, holding) in self.holdings.iter().filter(|(run, _)| counts(**run)) {
            timeline.release(holding.expected_end(now), &holding.debits);
        }
        timeline
    }
}

impl Timeline {
    pub fn is_in_use(&self) -> bool {
        !self.ends.is_empty()
    }

    pub fn has_bookings(&self) -> bool {
        !self.bookings.is_empty()
    }

    /// For what the ledger already counts as used.
    pub fn release(&mut self, end: Timestamp, debits: &Debits) {
        for (counter, units) in debits {
            self.releases.entry(*counter).or_default().push((end, *units));
        }
        self.ends.push(end);
    }

    pub fn book(&mut self, period: Period, debits: &Debits) {
        for (counter, units) in debits {
            self.bookings.entry(*counter).or_default().push((period, *units));
        }
        self.ends.push(period.end);
    }

    /// In order, each once.
    pub fn ends_after(&self, now: Timestamp) -> Vec<Timestamp> {
        let mut ends: Vec<_> = self.ends.iter().copied().filter(|end| *end > now).collect();
        ends.sort_unstable();
        ends.dedup();
        ends
    }

    /// What would be free at a moment if nothing were booked. It only grows with time.
    pub fn unused_at(&self, ledger: &Ledger, counter: CounterId, moment: Timestamp) -> Units {
        let released = self.releases.get(&counter).into_iter().flatten().filter(|(end, _)| *end <= moment);
        released.fold(ledger.free(counter), |free, (_, units)| free.saturating_add(*units))
    }

    /// At any moment of a period.
    pub fn most_booked(&self, counter: CounterId, period: Period) -> Units {
        let bookings = self.bookings.get(&counter).map_or(&[][..], Vec::as_slice);
        turning_points(bookings, period).map(|moment| booked_at(bookings, moment)).max().unwrap_or(0)
    }

    /// The least that is free at any moment of a period.
    #[inline]
    pub fn free(&self, ledger: &Ledger, counter: CounterId, period: Period) -> Units {
        if self.is_in_use() { self.free_with(ledger, counter, period, |_| 0) } else { ledger.free(counter) }
    }

    /// The same if at each moment so much more has come free, before its time.
    pub fn free_with(
        &self,
        ledger: &Ledger,
        counter: CounterId,
        period: Period,
        early: impl Fn(Timestamp) -> Units,
    ) -> Units {
        let bookings = self.bookings.get(&counter).map_or(&[][..], Vec::as_slice);
        let free_at = |moment: Timestamp| {
            self.unused_at(ledger, counter, moment)
                .saturating_add(early(moment))
                .saturating_sub(booked_at(bookings, moment))
        };
        turning_points(bookings, period).map(free_at).fold(Units::MAX, Units::min)
    }
}

/// Room shrinks only where a booking begins.
fn turning_points(bookings: &[(Period, Units)], period: Period) -> impl Iterator<Item = Timestamp> {
    let begins = bookings.iter().map(|(booked, _)| booked.start);
    begins.filter(move |start| (period.start..period.end).contains(start)).chain([period.start])
}

fn booked_at(bookings: &[(Period, Units)], moment: Timestamp) -> Units {
    let current = bookings.iter().filter(|(booked, _)| (booked.start..booked.end).contains(&moment));
    current.map(|(_, units)| *units).fold(0, Units::saturating_add)
}
