//! The time that long work gets before others have their turn.

use std::time::{Duration, Instant};

/// Work asks it after each step, so that even an empty slice gets one step done.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    /// `None` if it has no end.
    length: Option<Duration>,
    end: Option<Instant>,
}

/// The slice has ended before something was found. Asking again goes on from there.
#[derive(Debug)]
pub struct SliceOver;

impl Slice {
    /// For a holder of the spool for whom nobody else's request waits.
    pub const UNLIMITED: Slice = Slice { length: None, end: None };

    /// Several may come before another user's request does, each with its commit, and that user is to wait less than 100 ms.
    pub fn usual() -> Slice {
        Slice::lasting(Duration::from_millis(10))
    }

    pub fn lasting(length: Duration) -> Slice {
        Slice { length: Some(length), end: Some(Instant::now() + length) }
    }

    /// One of the same length that begins now.
    pub fn renewed(self) -> Slice {
        self.length.map_or(self, Slice::lasting)
    }

    pub fn is_over(self) -> bool {
        self.end.is_some_and(|end| Instant::now() >= end)
    }
}
