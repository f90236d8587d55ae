//! The scheduler's counters: over its lifetime, and over a recent window of bins.

use std::collections::VecDeque;
use std::ops::Index;

use serde::{Deserialize, Serialize};

use super::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Submitted,
    Started,
    Exited,
    Completed,
    Exceptions,
    /// In seconds, as is the next.
    TimeToStart,
    RunningTime,
}

/// By `Counter`, whose order is thus part of the spool's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts(pub [u64; 7]);

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl Counts {
    fn plus(self, other: Counts) -> Counts {
        Counts(std::array::from_fn(|at| self.0[at].saturating_add(other.0[at])))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub bins: u64,
    /// A bin's seconds.
    pub quantum: u64,
}

impl Default for Window {
    fn default() -> Window {
        Window { bins: 6, quantum: 200 }
    }
}

/// All that changes with each event. Ages are whole seconds since `origin`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    origin: Timestamp,
    /// The greatest seen, so that a clock which is set back moves nothing.
    age: u64,
    window: Window,
    /// When the window was last changed.
    ring_began: u64,
    last_reading: u64,
    lifetime: Counts,
    current: Counts,
}

/// The two parts are stored apart, since the second may be long and changes seldom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statistics {
    pub tally: Tally,
    /// The earlier bins that hold anything, by their numbers.
    pub closed: VecDeque<(u64, Counts)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub lifetime: Counts,
    pub recent: Counts,
    /// In seconds, as are the rest.
    pub age: u64,
    pub recent_age: u64,
    pub window: u64,
    pub since_last: u64,
    pub taken: Timestamp,
}

impl Statistics {
    pub fn new(now: Timestamp, window: Window) -> Statistics {
        Statistics { tally: Tally { origin: now, window, ..Tally::default() }, closed: VecDeque::new() }
    }

    fn bin(&self) -> u64 {
        (self.tally.age - self.tally.ring_began) / self.tally.window.quantum
    }

    /// It comes before every event and reading. Returns whether the closed bins may have changed.
    pub fn advance(&mut self, now: Timestamp, window: Window) -> bool {
        let before = self.bin();
        self.tally.age = self.tally.age.max(now.since(self.tally.origin).as_secs());
        if window != self.tally.window {
            self.tally = Tally { window, ring_began: self.tally.age, current: Counts::default(), ..self.tally };
            self.closed.clear();
            return true;
        }
        let bin = self.bin();
        if bin > before {
            let full = std::mem::take(&mut self.tally.current);
            self.closed.extend((full != Counts::default()).then_some((before, full)));
            self.closed.retain(|(number, _)| number + window.bins > bin);
        }
        bin > before
    }

    pub fn add(&mut self, counter: Counter, amount: u64) {
        for Counts(counts) in [&mut self.tally.lifetime, &mut self.tally.current] {
            counts[counter as usize] = counts[counter as usize].saturating_add(amount);
        }
    }

    pub fn read(&self, now: Timestamp) -> Reading {
        let Tally { age, window, ring_began, last_reading, lifetime, current, .. } = self.tally;
        let (recent, window) =
            (self.closed.iter().map(|(_, counts)| *counts).fold(current, Counts::plus), window.bins * window.quantum);
        Reading {
            lifetime,
            recent,
            age,
            recent_age: window.min(age - ring_began),
            window,
            since_last: age - last_reading,
            taken: now,
        }
    }

    pub fn note_reading(&mut self) {
        self.tally.last_reading = self.tally.age;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_flow_saws_with_the_size_of_the_bins() {
        for (window, expected) in [(Window::default(), [1200, 1001]), (Window { bins: 1200, quantum: 1 }, [1200, 1200])]
        {
            let mut statistics = Statistics::new(Timestamp(0), window);
            let recent = (0..=1200).map(Timestamp::from_seconds).map(|now| {
                statistics.advance(now, window);
                statistics.add(Counter::Submitted, 1);
                statistics.read(now).recent[Counter::Submitted]
            });
            assert_eq!(recent.collect::<Vec<_>>()[1199..], expected);
        }
    }
}
