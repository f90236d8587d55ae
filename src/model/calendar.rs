//! Calendars: when a queue is open, closed or suspended.

use std::ops::RangeInclusive;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};

/// Where entries overlap, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opening {
    Off,
    Suspended,
    On,
}

#[derive(Clone, Debug, Default)]
pub struct Calendar {
    pub year: Vec<Entry<RangeInclusive<Date>>>,
    /// Days are counted from Monday, and a range may wrap around.
    pub week: Vec<Entry<(i8, i8)>>,
}

#[derive(Clone, Debug)]
pub struct Entry<Days> {
    /// None means every day.
    pub days: Vec<Days>,
    /// Seconds since midnight; none means all day. One that ends before it begins covers both ends of the day.
    pub hours: Vec<(u32, u32)>,
    pub opening: Opening,
}

impl Calendar {
    /// The year's entries come before the week's.
    pub fn at(&self, moment: DateTime) -> Opening {
        let second = moment.time().duration_since(jiff::civil::Time::midnight()).as_secs() as u32;
        let weekday = moment.weekday().to_monday_zero_offset();
        let by_year = strongest(&self.year, second, |days| days.contains(&moment.date()));
        let by_week = || {
            strongest(&self.week, second, |&(first, last)| {
                (weekday - first).rem_euclid(7) <= (last - first).rem_euclid(7)
            })
        };
        by_year.or_else(by_week).unwrap_or(Opening::On)
    }

    /// From `start` up to, and not including, `end`. It looks ten years ahead at most.
    pub fn is_on_throughout(&self, start: DateTime, end: DateTime) -> bool {
        let hours = self.year.iter().map(|entry| &entry.hours).chain(self.week.iter().map(|entry| &entry.hours));
        // It changes only at midnight and where an entry's hours begin or end.
        let turns: Vec<u32> = hours.flatten().flat_map(|(from, until)| [*from, *until]).chain([0]).collect();
        let days = start.date().series(1.day()).take(3660).take_while(|day| *day <= end.date());
        let turns_of = |day: Date| {
            turns.iter().filter_map(move |second| DateTime::from(day).checked_add(i64::from(*second).seconds()).ok())
        };
        let moments = days.flat_map(turns_of).filter(|moment| (start..end).contains(moment));
        moments.chain([start]).all(|moment| self.at(moment) == Opening::On)
    }
}

fn strongest<Days>(entries: &[Entry<Days>], second: u32, has_today: impl Fn(&Days) -> bool) -> Option<Opening> {
    let has_now = |&(from, until): &(u32, u32)| {
        if from < until { (from..until).contains(&second) } else { !(until..from).contains(&second) }
    };
    let applies = |entry: &&Entry<Days>| {
        (entry.days.is_empty() || entry.days.iter().any(&has_today))
            && (entry.hours.is_empty() || entry.hours.iter().any(has_now))
    };
    entries.iter().filter(applies).map(|entry| entry.opening).max()
}
