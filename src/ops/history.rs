//! Reading a job's endings in slices. An array has one for each task.

use super::context::Context;
use super::{Failure, OpResult};
use crate::model::ids::JobId;
use crate::model::run::Ending;
use crate::state::Spool;
use crate::store::HISTORY_PAGE;

pub(super) struct EndingsOfJob {
    job: JobId,
    /// In the history, of the last that was read.
    position: i64,
}

impl EndingsOfJob {
    pub fn new(job: JobId) -> EndingsOfJob {
        EndingsOfJob { job, position: 0 }
    }

    /// Visits those that have not been read, oldest first. After `SliceOver` it goes on where it was.
    pub fn read(&mut self, spool: &Spool, cx: &Context, mut visit: impl FnMut(Ending)) -> OpResult {
        loop {
            let page = spool.store.endings_of(self.job, self.position)?;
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
