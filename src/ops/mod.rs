//! Operations: plain functions of the spool, a context and a request.
//!
//! An operation checks first and changes afterwards. So it may give up with any `Failure`, and one that only lacks a
//! look-up or time is called again from its beginning. So an operation whose work grows with the backlog or the request
//! returns a `LongOperation`, which keeps what it has done so far and goes on in slices.

mod backup;
mod config;
mod context;
mod drain;
mod events;
mod history;
mod idleness;
mod job;
mod query;
mod requests;
mod reservation;
mod run;
mod scheduler_log;
mod select;
#[cfg(test)]
mod tests;
mod upkeep;
mod work;

pub use idleness::*;
pub use job::{normalise_requests, objection};
pub use query::news;
pub use run::{end_run, links, pass_if_due, relaunch, watched_runs};
pub use scheduler_log::log_error;
pub use upkeep::*;
pub use work::{Advance, Work, earlier_answer, finish_interrupted_batches};

use self::context::Context;
use crate::protocol::Denial;
use crate::state::{Inquiry, SliceOver, Spool};
use crate::store::StoreError;

/// Why an operation has not happened.
#[derive(Debug)]
enum Failure {
    Denied(Denial),
    /// It is called again once this is known.
    Needs(Inquiry),
    /// It is called again in its next slice.
    SliceOver,
    Store(StoreError),
}

type OpResult<T = ()> = Result<T, Failure>;

fn deny<T>(denial: Denial) -> OpResult<T> {
    Err(Failure::Denied(denial))
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Failure {
        Failure::Denied(denial)
    }
}

impl From<Inquiry> for Failure {
    fn from(inquiry: Inquiry) -> Failure {
        Failure::Needs(inquiry)
    }
}

impl From<SliceOver> for Failure {
    fn from(_: SliceOver) -> Failure {
        Failure::SliceOver
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Failure {
        Failure::Store(error)
    }
}

/// Between two of its slices, anything may happen to the spool.
trait LongOperation {
    type Reply;

    /// Goes on until the context's slice is over.
    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Self::Reply>>;
}

enum Step<Reply> {
    /// A part of the reply, with more to come.
    Part(Reply),
    End(Reply),
}
