//! Whoever holds the spool's lock: a command for a moment, or the dispatcher while it lives.

mod connections;
mod keeper;
mod lock;
mod sampling;
mod serve;
mod start;
mod verifying;

pub use keeper::{Keeper, KeeperError};
pub use lock::{Attempt, LockError, SpoolLock};
pub use serve::Tenure;
pub use start::{serve_here, start, take_over};
