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

    pub fn lasting(length: Duration) -> Slice {
        Slice { end: Some(Instant::now() + length) }
    }

    pub fn is_over(self) -> bool {
        self.end.is_some_and(|end| Instant::now() >= end)
    }
}
