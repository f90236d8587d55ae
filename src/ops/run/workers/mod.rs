//! Workers in Slurm.
//!
//! A worker has two links. Its host's submits it, follows it and cancels it as it does a run, and alone says that it has
//! ended. Its own carries its tasks. A worker is sent away only while it has no run, so that costs none.

mod allocations;
mod reports;
mod sizing;

pub(super) use allocations::{add_orders, note_progress};
pub(super) use reports::{duties, note_contact, plausible, wanted};
pub(in crate::ops) use sizing::{size_pools, size_pools_if_due, tend_workers};
