//! Operations that only read. Those that walk over jobs do so in slices, so each job is shown as it was at one moment.

mod describe;
mod hosts;
mod list;
mod objects;
mod outlook;
mod quotas;
mod rows;
mod status;
mod waiters;
mod why;

pub(super) use describe::describe;
pub(super) use list::list;
pub(super) use objects::{objects, reservations, whole_config};
pub(super) use outlook::{hopeless, stuck};
pub(super) use quotas::quotas;
pub(super) use status::{accounted, cache, cache_rows, running, scheduler, shares, statistics};
pub use waiters::news;
pub(super) use waiters::{logs, wait};
pub(super) use why::why;
