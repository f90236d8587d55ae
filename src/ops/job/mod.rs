//! Operations on jobs: submitting, changing, deleting and controlling them.

mod abandon;
mod admit;
mod alter;
mod batch;
mod control;
mod delete;
mod dependencies;
mod lenient;
mod normalise;
mod path_hosts;
mod resubmit;
mod retry;
mod submit;
mod targets;
mod validate;

pub(super) use abandon::end_abandoned;
pub(super) use admit::{check_name, check_requests};
pub(super) use batch::{
    begin_alter, begin_control, begin_delete, begin_resubmit, begin_unreserve, interrupted_batches,
};
pub(super) use retry::retry;
pub use submit::objection;
pub(super) use submit::{stands_alone, submit};
