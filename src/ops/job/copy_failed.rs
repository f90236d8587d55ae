//! `qspool submit --retry-failed`: a job's failed tasks as a new job.

use super::dependencies::PredecessorSearch;
use super::submit::{self, NewJob};
use crate::model::ending::Outcome;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::JobSpec;
use crate::model::tasks::TaskSet;
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::{LongOperation, OpResult, Step, deny};
use crate::protocol::{Checks, Denial, Report, request};
use crate::render::notices;
use crate::state::Spool;

/// It reads the job's endings in slices, and submits in the last.
pub(in crate::ops) struct FailedCopy {
    id: JobId,
    holds: Holds,
    endings: EndingsOfJob,
    has_endings: bool,
    has_tasks_that_never_ran: bool,
    failed: TaskSet,
}

pub(in crate::ops) fn begin_copy_of_failed(
    _: &mut Spool,
    _: &Context,
    &request::Retry(id, holds): &request::Retry,
) -> OpResult<FailedCopy> {
    let endings = EndingsOfJob::new(id);
    Ok(FailedCopy {
        id,
        holds,
        endings,
        has_endings: false,
        has_tasks_that_never_ran: false,
        failed: TaskSet::default(),
    })
}

impl LongOperation for FailedCopy {
    type Reply = Report;

    /// The new job has the old one's range, so `SGE_TASK_FIRST` and `SGE_TASK_LAST` stay as they were.
    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Report>> {
        self.endings.read(spool, cx, |ending| {
            self.has_endings = true;
            self.has_tasks_that_never_ran |= matches!(ending.outcome, Outcome::Failed { was_spared: false, .. });
            if ending.outcome.failed() {
                self.failed.add(&ending.tasks);
            }
        })?;
        // A job that has just ended is found only once it is written.
        spool.flush_jobs()?;
        let mut spec = self.spec(spool, cx)?;
        let warning = submit::drop_privileges(&cx.caller, &mut spec.demand);
        submit::check_copy(cx, &spec)?;
        let array = spec.attributes.array;
        spec.attributes.selected = array.map(|_| Box::new(self.failed.clone()));
        let new = NewJob { spec, checks: Checks::default(), resolved: Vec::new() };
        let mut notices = submit::add(spool, cx, new, &mut PredecessorSearch::default())?;
        if let Some(array) = array {
            notices.push(notices::only_failed_tasks(array, &self.failed));
        }
        notices.extend(warning);
        Ok(Step::End(cx.report(spool, notices)))
    }
}

impl FailedCopy {
    fn spec(&self, spool: &Spool, cx: &Context) -> OpResult<JobSpec> {
        let id = self.id;
        let retired = spool.store.failed_job(self.id)?;
        let job = match spool.jobs.get(id).or(retired.as_deref()) {
            None if !self.has_endings => return deny(Denial::NoJobToRetry(id)),
            _ if self.failed.is_empty() => return deny(Denial::NoFailedTask(id)),
            None => return deny(Denial::ScriptNotKept(id)),
            Some(job) if !cx.caller.owns(&job.demand.owner) => {
                return deny(Denial::MayNotRetry { job: id, owner: job.demand.owner.clone() });
            }
            Some(job) => job,
        };
        if self.has_tasks_that_never_ran
            && let Some(dependency) =
                job.attributes.dependencies.iter().find(|dependency| dependency.kind.needs_success())
        {
            let numbers = || dependency.jobs.iter().map(JobId::to_string).collect();
            let needed = if (dependency.lists.is_empty() && dependency.tasks.is_empty()) || dependency.asked.is_empty()
            {
                numbers()
            } else {
                dependency.asked.clone()
            };
            return deny(Denial::RetryNeedsPredecessors { job: id, needed });
        }
        let mut spec = JobSpec { holds: self.holds, ..job.spec(spool.store.details(id)?) };
        if spec.details.session.is_some() {
            return deny(Denial::NotRetryable);
        }
        spec.attributes.drmaa_session = None;
        // What it waited for is over.
        (spec.attributes.dependencies, spec.attributes.start_after) = (Vec::new(), None);
        Ok(spec)
    }
}
