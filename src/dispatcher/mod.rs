//! Whoever holds the spool's lock: a command for a moment, or the dispatcher while it lives.

mod connections;
mod inquiries;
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

/// How often it looks at what sends no event: the clock, sensors, adopted runs, and whether the spool is still there.
const ROUND: std::time::Duration = std::time::Duration::from_secs(1);
