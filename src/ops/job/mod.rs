//! Operations on jobs: submitting, changing, deleting and controlling them.

mod abandon;
mod admit;
mod alter;
mod batch;
mod control;
mod copy;
mod delete;
mod dependencies;
mod lenient;
mod requests;
mod submit;
mod targets;
mod verdict;

pub(super) use abandon::end_abandoned;
pub(super) use admit::{check_name, check_requests};
pub(super) use batch::{begin_alter, begin_control, begin_delete, begin_resubmit, interrupted_batches};
pub(super) use copy::retry;
pub use submit::objection;
pub(super) use submit::{stands_alone, submit};
