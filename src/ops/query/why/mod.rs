//! `qspool why`: what a job waits for, or how it has ended. It asks the pass's own checks.

mod live;
mod past;

use std::rc::Rc;

use self::live::of_live_job;
use self::past::Past;
use super::waiters;
use crate::model::finding::{Finding, MOST_SPELT_OUT, Omitted};
use crate::model::ids::JobId;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::{Failure, LongOperation, OpResult, Step, deny};
use crate::protocol::{Denial, Explanation, request};
use crate::render::asker::Asker;
use crate::render::findings;
use crate::state::Spool;

/// It reads the job's endings in slices, and looks at the rest in the last.
pub(in crate::ops) struct Explainer {
    id: JobId,
    range: Option<TaskRange>,
    endings: EndingsOfJob,
    past: Past,
}

pub(in crate::ops) fn why(_: &mut Spool, _: &Context, &request::Why(id, range): &request::Why) -> OpResult<Explainer> {
    Ok(Explainer { id, range, endings: EndingsOfJob::new(id), past: Past::default() })
}

impl LongOperation for Explainer {
    type Reply = Explanation;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Explanation>> {
        let (id, range) = (self.id, self.range);
        self.endings.read(spool, cx, |ending| self.past.add(ending, range))?;
        // Who is ahead depends on who can run at all, which the plans say.
        spool.plan_categories(cx.slice);
        if !spool.scheduler().is_planned() {
            return Err(Failure::SliceOver);
        }
        let job = spool.jobs.get(id).cloned();
        let name = job
            .as_ref()
            .map(|job| job.attributes.name.clone())
            .or(self.past.name.take())
            .ok_or(Denial::JobNotRemembered(id))?;
        let mut found = job.as_ref().map_or(Vec::new(), |job| of_live_job(spool, job, range));
        let is_over = found.is_empty();
        found.extend(self.past.findings(can_be_retried(spool, id)?));
        if let Some(range) = range
            && found.is_empty()
        {
            return deny(Denial::NoTaskInRange(id, range));
        }
        let mut logs = self.past.worth_quoting(is_over).into_iter().filter_map(waiters::log_of);
        let owner = job.as_ref().map(|job| &job.demand.owner).or(self.past.last.as_ref().map(|ending| &ending.owner));
        let asker = Asker {
            name: &cx.caller.name,
            rank: cx.caller.rank,
            is_owner: owner.is_some_and(|owner| cx.caller.owns(owner)),
        };
        let demand = job.map_or_else(Rc::default, |job| job.demand);
        let points = findings::points(&found, id, &demand, spool.cluster(), asker);
        Ok(Step::End(Explanation { id, name, points, log: logs.next().map(Box::new), further_logs: logs.collect() }))
    }
}

fn can_be_retried(spool: &Spool, id: JobId) -> OpResult<bool> {
    Ok(match spool.jobs.get(id) {
        Some(job) => !job.demand.attached,
        None => spool.store.failed_job(id)?.is_some_and(|job| !job.demand.attached),
    })
}

/// A job that is no array has its one task whatever the range.
fn narrowed(tasks: TaskSet, array: Option<TaskRange>, range: Option<TaskRange>) -> TaskSet {
    match array.zip(range) {
        Some((array, range)) if tasks.count() == 1 => {
            if tasks.numbers().all(|at| range.position_of(array.task_at(at)).is_some()) {
                tasks
            } else {
                TaskSet::default()
            }
        }
        Some((array, range)) => tasks.and(&array.select(range)),
        None => tasks,
    }
}

/// `all` is how many there are, of which `first` has at least as many as may be spelt out.
fn few(mut first: Vec<Finding>, all: usize, what: Omitted) -> Vec<Finding> {
    if all > MOST_SPELT_OUT + 1 {
        first.truncate(MOST_SPELT_OUT);
        first.push(Finding::More(all - MOST_SPELT_OUT, what));
    }
    first
}
