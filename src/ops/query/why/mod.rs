//! `qspool why`: what a job waits for, or how it has ended. It asks the pass's own checks.

mod live;
mod past;

use std::rc::Rc;

use bstr::ByteSlice;

use self::live::of_live_job;
use self::past::Past;
use super::waiters;
use crate::model::event::EventKind;
use crate::model::finding::{Finding, MOST_SPELT_OUT, Omitted};
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::{Failure, LongOperation, OpResult, Step, deny, events};
use crate::protocol::{Denial, Explanation, Log, request};
use crate::render::asker::Asker;
use crate::render::findings;
use crate::state::Spool;
use crate::store::Stored;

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
            .map(|job| job.attributes.name.to_string())
            .or(self.past.name.take())
            .ok_or(Denial::JobNotRemembered(id))?;
        let mut found = job.as_ref().map_or(Vec::new(), |job| of_live_job(spool, job, range));
        let is_over = found.is_empty();
        let can_be_retried = can_be_retried(spool, id)?;
        found.extend(self.past.findings(can_be_retried));
        if let Some(range) = range
            && found.is_empty()
        {
            return deny(Denial::NoTaskInRange(id, range));
        }
        found.extend(logged(spool, cx, id)?);
        let mut logs = Vec::from_iter(self.past.worth_quoting(is_over).into_iter().filter_map(waiters::log_of));
        let owner = job.as_ref().map(|job| &job.demand.owner).or(self.past.last.as_ref().map(|ending| &ending.owner));
        let asker = Asker {
            name: &cx.caller.name,
            rank: cx.caller.rank,
            is_owner: owner.is_some_and(|owner| cx.caller.owns(owner)),
        };
        if let Some(job) = &job {
            logs.extend(log_of_retried(spool, job, range)?);
        }
        // Lines may be commands, which are as private as a script.
        if asker.is_owner && (job.is_some() || can_be_retried) {
            found.extend(lines_of(spool, id, &logs)?);
        }
        let waits = |job: &Job| !narrowed(job.tasks.unheld(), job.attributes.array, range).is_empty();
        let (mut logs, has_waiting_tasks) = (logs.into_iter(), job.as_ref().is_some_and(waits));
        let demand = job.map_or_else(Rc::default, |job| job.demand);
        let points = findings::points(&found, id, &demand, spool.cluster(), asker);
        let (log, further_logs) = (logs.next().map(Box::new), logs.collect());
        Ok(Step::End(Explanation { id, name, points, has_waiting_tasks, log, further_logs }))
    }
}

/// Who has deleted it or pushed it out. Other ends have their own findings.
fn logged(spool: &mut Spool, cx: &Context, id: JobId) -> Stored<Vec<Finding>> {
    spool.events.flush(&spool.store)?;
    let mut found = spool.store.last_events_of(id, MOST_SPELT_OUT)?;
    found.retain(|event| {
        (event.user.is_some() || event.kind == EventKind::Preemption) && events::may_see(spool, cx, event)
    });
    Ok(found.into_iter().map(|event| Finding::Logged(Box::new(event))).collect())
}

/// Of the first task that has failed and waits for its next attempt.
fn log_of_retried(spool: &Spool, job: &Job, range: Option<TaskRange>) -> Stored<Option<Log>> {
    let waiting = narrowed(job.tasks.restarted.and(&job.tasks.waiting), job.attributes.array, range);
    let Some(position) = waiting.first().filter(|position| job.tasks.retries_of(*position) > 0) else {
        return Ok(None);
    };
    Ok(Some(waiters::earlier_log(spool, job, &spool.store.details(job.id)?, position)))
}

/// Of the tasks whose errors are quoted.
fn lines_of(spool: &Spool, id: JobId, logs: &[Log]) -> Stored<Vec<Finding>> {
    let mut found = Vec::new();
    for Log { task: name, .. } in logs {
        let Some(task) = name.task else { break };
        let Some(lines) = spool.store.with_lines_of(task, spool.store.details(id)?)?.lines else { break };
        found.extend(
            lines
                .iter()
                .next()
                .map(|first| Finding::Lines(*name, first.to_str_lossy().into_owned(), lines.iter().count())),
        );
    }
    Ok(found)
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
