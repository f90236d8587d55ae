//! Calendars: when a queue is open, closed or suspended.

use std::cell::RefCell;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};

use super::time::Timestamp;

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
    /// What `next_closing` has found, with the period that it holds for.
    pub outlook: RefCell<(Range<Timestamp>, Option<Closing>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Closing {
    pub at: Timestamp,
    pub longest_later_opening: Duration,
}

#[derive(Clone, Debug)]
pub struct Entry<Days> {
    /// Empty means every day.
    pub days: Vec<Days>,
    /// Seconds since midnight; empty means all day. One that ends before it begins covers both ends of the day.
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
        let moments = self.turns_after(start, 3660).take_while(|moment| *moment < end);
        moments.chain([start]).all(|moment| self.at(moment) == Opening::On)
    }

    /// `None` if it is closed now, or stays open for as long as it looks ahead, which is a year.
    pub fn next_closing(&self, now: Timestamp) -> Option<Closing> {
        let mut outlook = self.outlook.borrow_mut();
        if !outlook.0.contains(&now) {
            *outlook = (now..self.next_turn(now).unwrap_or(now), self.find_closing(now.local().datetime()));
        }
        outlook.1
    }

    /// The next moment at which it may change. In an hour that the clock repeats, one may have passed already.
    pub fn next_turn(&self, now: Timestamp) -> Option<Timestamp> {
        self.turns_after(now.local().datetime(), 2).filter_map(Timestamp::from_local).find(|turn| *turn > now)
    }

    fn find_closing(&self, start: DateTime) -> Option<Closing> {
        /// Each look at a moment reads all entries, so a calendar with very many is followed less far.
        const MOST_ENTRIES_READ: usize = 100_000;
        let most_turns = MOST_ENTRIES_READ / (self.year.len() + self.week.len() + 1);
        let mut states = self.turns_after(start, 366).take(most_turns).map(|at| (at, self.at(at) == Opening::On));
        if self.at(start) != Opening::On {
            return None;
        }
        let (closes, _) = states.find(|(_, is_on)| !is_on)?;
        let (mut opened, mut longest) = (None, Duration::ZERO);
        for (moment, is_on) in states {
            longest = longest.max(opened.map_or(Duration::ZERO, |opened| moment.duration_since(opened).unsigned_abs()));
            opened = if is_on { opened.or(Some(moment)) } else { None };
        }
        Some(Closing { at: Timestamp::from_local(closes)?, longest_later_opening: longest })
    }

    /// The moments at which it may change, in order: midnight, and where an entry's hours begin or end.
    fn turns_after(&self, start: DateTime, days: usize) -> impl Iterator<Item = DateTime> {
        let hours = self.year.iter().map(|entry| &entry.hours).chain(self.week.iter().map(|entry| &entry.hours));
        let mut seconds: Vec<u32> = hours.flatten().flat_map(|(from, until)| [*from, *until]).chain([0]).collect();
        seconds.sort_unstable();
        seconds.dedup();
        let turns_of = move |day: Date| {
            let at = move |second: u32| DateTime::from(day).checked_add(i64::from(second).seconds()).ok();
            seconds.clone().into_iter().filter_map(at)
        };
        start.date().series(1.day()).take(days).flat_map(turns_of).filter(move |moment| *moment > start)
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
