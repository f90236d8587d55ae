//! Operations on jobs: submitting, changing, deleting and controlling them.

mod abandon;
mod admit;
mod alter;
mod batch;
mod control;
mod copy_failed;
mod delete;
mod dependencies;
mod downstream;
mod front;
mod lenient;
mod normalise;
mod path_hosts;
mod resubmit;
mod resume;
mod revive;
mod submit;
mod targets;
mod validate;

pub(super) use abandon::end_abandoned;
pub(super) use admit::{check_name, check_requests};
pub(super) use batch::{
    begin_alter, begin_control, begin_delete, begin_disable, begin_front, begin_resubmit, begin_unreserve,
    interrupted_batches,
};
pub(super) use copy_failed::begin_copy_of_failed;
pub use normalise::normalise_requests;
pub(super) use resume::resume;
pub(super) use revive::{live_or_kept, stored_script};
pub use submit::objection;
pub(super) use submit::{stands_alone, submit};
