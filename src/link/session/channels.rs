//! The numbers of a session's streams.

pub(super) const INPUT: u64 = 0;
pub(super) const OUTPUT: u64 = 1;
pub(super) const ERRORS: u64 = 2;
pub(super) const FIRST_X_CLIENT: u64 = 3;
