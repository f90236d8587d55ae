//! Reading a job's endings in slices. An array has one for each task.

use super::context::Context;
use super::{Failure, OpResult};
use crate::model::ending::Ending;
use crate::model::ids::JobId;
use crate::state::Spool;
use crate::store::{HISTORY_PAGE, Store, Stored};

/// Reads the endings of a job that follow a position, each with its own.
type ReadPage = fn(&Store, JobId, i64) -> Stored<Vec<(i64, Ending)>>;

pub(super) struct EndingsOfJob {
    job: JobId,
    /// In the history, of the last that was read.
    pub position: i64,
    read_page: ReadPage,
}

impl EndingsOfJob {
    pub fn new(job: JobId) -> EndingsOfJob {
        EndingsOfJob { job, position: 0, read_page: Store::endings_of }
    }

    pub fn unsuccessful(job: JobId) -> EndingsOfJob {
        EndingsOfJob { job, position: 0, read_page: Store::unsuccessful_endings_of }
    }

    /// Visits those that have not been read, oldest first. After `SliceOver` it goes on where it was.
    pub fn read(&mut self, spool: &Spool, cx: &Context, mut visit: impl FnMut(Ending)) -> OpResult {
        loop {
            let page = (self.read_page)(&spool.store, self.job, self.position)?;
            let is_last = page.len() < HISTORY_PAGE;
            for (position, ending) in page {
                self.position = position;
                visit(ending);
            }
            if is_last {
                return Ok(());
            } else if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
    }
}
