//! Counting the streams that a link serves, so that no user can take them all.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::sys::process;

/// Each stream takes so many of the link's descriptors.
const DESCRIPTORS_EACH: usize = 4;
/// And some threads.
const MOST: usize = 8192;
/// One user gets one part in so many.
const SHARES: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Streams(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    /// A personal spool's streams have no user.
    by_user: HashMap<Option<u32>, usize>,
    lasting: usize,
}

/// It counts until it is dropped.
pub(super) struct SizeOf {
    streams: Streams,
    user: Option<u32>,
    is_lasting: bool,
}

fn most() -> usize {
    MOST.min(process::max_descriptors() / DESCRIPTORS_EACH)
}

impl Streams {
    /// `None` if there is no room. A command then asks again.
    pub fn admit(&self, user: Option<u32>) -> Option<SizeOf> {
        let (mut counts, most) = (self.0.lock().ok()?, most());
        let own = counts.by_user.get(&user).copied().unwrap_or(0);
        if counts.by_user.values().sum::<usize>() >= most || (user.is_some() && own >= most / SHARES) {
            return None;
        }
        counts.by_user.insert(user, own + 1);
        Some(SizeOf { streams: self.clone(), user, is_lasting: false })
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_ok_and(|counts| counts.by_user.is_empty())
    }

    /// Whether a session or a parallel task would end with the connection. A request is simply sent again.
    pub fn has_lasting(&self) -> bool {
        self.0.lock().is_ok_and(|counts| counts.lasting > 0)
    }
}

impl SizeOf {
    /// Whether its user has three quarters of their share.
    pub fn is_crowding(&self) -> bool {
        let share = if self.user.is_some() { most() / SHARES } else { most() };
        self.streams.0.lock().is_ok_and(|counts| counts.by_user.get(&self.user).is_some_and(|own| *own > share / 4 * 3))
    }

    pub fn make_lasting(&mut self) {
        if !self.is_lasting
            && let Ok(mut counts) = self.streams.0.lock()
        {
            (counts.lasting, self.is_lasting) = (counts.lasting + 1, true);
        }
    }
}

impl Drop for SizeOf {
    fn drop(&mut self) {
        let Ok(mut counts) = self.streams.0.lock() else { return };
        counts.lasting -= usize::from(self.is_lasting);
        if let Some(own @ 2..) = counts.by_user.remove(&self.user) {
            counts.by_user.insert(self.user, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_who_has_taken_all_that_one_may_leaves_room_for_others() {
        let streams = Streams::default();
        let mut taken = Vec::from_iter(std::iter::from_fn(|| streams.admit(Some(1))));
        assert!(streams.admit(Some(2)).is_some() && !streams.has_lasting());
        assert!(taken[0].is_crowding() && !streams.admit(Some(2)).unwrap().is_crowding());
        taken[0].make_lasting();
        taken.pop();
        assert!(streams.admit(Some(1)).is_some() && streams.has_lasting());
        drop(taken);
        assert!(streams.is_empty() && !streams.has_lasting());
    }
}
