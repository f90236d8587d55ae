//! Operations that only read. Those that walk over jobs do so in slices, so each job is shown as it was at one moment.

mod blocked;
mod cache;
mod common_files;
mod describe;
mod events;
mod gpus;
mod hosts;
mod list;
mod objects;
mod quotas;
mod reservations;
mod rows;
mod shares;
mod statistics;
mod status;
mod waiters;
mod why;
mod workers;

pub(super) use blocked::{hopeless, stuck};
pub(super) use cache::{cache, cache_rows};
pub(super) use common_files::read_common;
pub(super) use describe::describe;
pub(super) use events::events;
pub(super) use gpus::gpus;
pub(super) use list::list;
pub(super) use objects::{objects, whole_config};
pub(super) use quotas::quotas;
pub(super) use reservations::reservations;
pub(super) use shares::shares;
pub(super) use statistics::statistics;
pub(super) use status::{accounted, linked_hosts, running, scheduler};
pub use waiters::news;
pub(super) use waiters::{logs, wait};
pub(super) use why::why;
pub(super) use workers::{worker_records, workers};
