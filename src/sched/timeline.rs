//! Counters over time: what running jobs will give back, and what reservations will take.

use std::cell::OnceCell;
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
    releases: HashMap<CounterId, Releases>,
    bookings: HashMap<CounterId, Vec<(Period, Units)>>,
    /// Every moment at which something comes free.
    ends: Vec<Timestamp>,
}

/// What comes free of one counter. One that all jobs share has thousands of them, and is asked about for each host.
#[derive(Default)]
struct Releases {
    all: Vec<(Timestamp, Units)>,
    /// Those that there were at the first question, in order, each with the sum so far.
    sums: OnceCell<Vec<(Timestamp, Units)>>,
}

impl Releases {
    fn until(&self, moment: Timestamp) -> Units {
        /// Reading so few takes less than sorting them.
        const FEW: usize = 32;
        let sums =
            if self.all.len() > FEW { &self.sums.get_or_init(|| running_sums(self.all.clone()))[..] } else { &[] };
        let summed = sums[..sums.partition_point(|(end, _)| *end <= moment)].last().map_or(0, |(_, sum)| *sum);
        let later = self.all[sums.len()..].iter().filter(|(end, _)| *end <= moment);
        later.fold(summed, |sum, (_, units)| sum.saturating_add(*units))
    }
}

fn running_sums(mut releases: Vec<(Timestamp, Units)>) -> Vec<(Timestamp, Units)> {
    releases.sort_unstable();
    let mut sum: Units = 0;
    for (_, units) in &mut releases {
        sum = sum.saturating_add(*units);
        *units = sum;
    }
    releases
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
            self.releases.entry(*counter).or_default().all.push((end, *units));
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

    pub fn next_end_of_booking(&self, after: Timestamp) -> Option<Timestamp> {
        self.bookings.values().flatten().map(|(period, _)| period.end).filter(|end| *end > after).min()
    }

    /// What would be free at a moment if nothing were booked. It only grows with time.
    pub fn unused_at(&self, ledger: &Ledger, counter: CounterId, moment: Timestamp) -> Units {
        ledger.free(counter).saturating_add(self.releases.get(&counter).map_or(0, |releases| releases.until(moment)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_add_up_whether_they_came_before_a_question_or_after() {
        let (mut random, mut releases) = (fastrand::Rng::with_seed(1), Releases::default());
        for _ in 0..200 {
            releases.all.push((Timestamp(random.i64(0..50)), random.i64(1..9)));
            let moment = Timestamp(random.i64(-1..51));
            let due = releases.all.iter().filter(|(end, _)| *end <= moment);
            assert_eq!(releases.until(moment), due.map(|(_, units)| units).sum::<Units>());
        }
    }
}
