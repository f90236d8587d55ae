//! The time that long work gets before others have their turn.

use std::time::{Duration, Instant};

/// Work asks it after each step, so that even an empty slice gets one step done.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    end: Option<Instant>,
}

/// The slice has ended before something was found. Asking again goes on from there.
#[derive(Debug)]
pub struct SliceOver;

impl Slice {
    /// For a holder of the spool for whom nobody else's request waits.
    pub const UNLIMITED: Slice = Slice { end: None };

    /// Several may come before another user's request does, each with its commit, and that user is to wait less than 100 ms.
    pub fn usual() -> Slice {
        Slice::lasting(Duration::from_millis(10))
    }

    pub fn lasting(length: Duration) -> Slice {
        Slice { end: Some(Instant::now() + length) }
    }

    pub fn is_over(self) -> bool {
        self.end.is_some_and(|end| Instant::now() >= end)
    }
}
