//! The jobs that will wait for ever unless somebody helps: those that no queue can run, and those behind an error.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::model::demand::Demand;
use crate::model::ids::{JobId, TaskName};
use crate::model::job_set::JobSet;
use crate::model::refusal::Horizon;
use crate::model::selection::{JobName, JobTasks};
use crate::model::tasks::TaskRange;
use crate::ops::context::Context;
use crate::ops::{Failure, LongOperation, OpResult, Step, select};
use crate::protocol::request;
use crate::state::{Ancestors, Spool};

#[derive(Default)]
pub(in crate::ops) struct HopelessSearch {
    last_job: JobId,
    verdicts: HashMap<Rc<Demand>, bool>,
}

pub(in crate::ops) fn hopeless(_: &mut Spool, _: &Context, _: &request::Hopeless) -> OpResult<HopelessSearch> {
    Ok(HopelessSearch::default())
}

impl LongOperation for HopelessSearch {
    type Reply = Vec<JobId>;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Vec<JobId>>> {
        let (situation, mut found) = (spool.situation(), Vec::new());
        loop {
            let Some(job) = spool.jobs.after(self.last_job).next() else { return Ok(Step::End(found)) };
            self.last_job = job.id;
            if !job.tasks.waiting.is_empty() {
                let verdict = self.verdicts.entry(job.demand.clone());
                if *verdict.or_insert_with_key(|demand| spool.refusals(demand, &situation, Horizon::Ever).is_some()) {
                    found.push(self.last_job);
                }
            }
            if cx.slice.is_over() {
                return Ok(Step::Part(found));
            }
        }
    }
}

type Stuck = Option<(TaskName, String)>;

#[derive(Default)]
pub(in crate::ops) struct StuckSearch {
    names: Vec<JobTasks>,
    /// Those of the name that is being looked at, with its range.
    named: (JobSet, Option<TaskRange>),
    ancestors: Ancestors,
    /// Parts of arrays that have been put among the names.
    seen_parts: HashSet<(JobId, TaskRange)>,
}

pub(in crate::ops) fn stuck(
    _: &mut Spool,
    _: &Context,
    request::Stuck(names): &request::Stuck,
) -> OpResult<StuckSearch> {
    Ok(StuckSearch { names: names.clone(), ..StuckSearch::default() })
}

impl LongOperation for StuckSearch {
    type Reply = Stuck;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Stuck>> {
        loop {
            let next = match self.ancestors.take_next() {
                Some(id) => Some((id, None)),
                None => self.named.0.pop_first().map(|id| (id, self.named.1)),
            };
            if let Some((id, range)) = next {
                if let Some(found) = self.look_at(spool, id, range) {
                    return Ok(Step::End(Some(found)));
                }
            } else if let Some(name) = self.names.last() {
                self.named = (select::find_jobs(spool, cx, &name.job)?, name.tasks);
                self.names.pop();
            } else {
                return Ok(Step::End(None));
            }
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
    }
}

impl StuckSearch {
    /// Returns a task of the job's that is in the error state, with the reason.
    fn look_at(&mut self, spool: &Spool, id: JobId, range: Option<TaskRange>) -> Stuck {
        let job = spool.jobs.get(id)?;
        if !job.tasks.errors.is_empty() {
            let meant = spool.unfinished_tasks(job, range);
            if let Some((at, why)) =
                job.tasks.errors.iter().find_map(|(why, tasks)| Some((tasks.and(&meant).first()?, why)))
            {
                return Some((job.task_name(job.range().task_at(at)), why.to_string()));
            }
        }
        for &(array, tasks) in spool.awaited_tasks(job).filter(|part| self.seen_parts.insert(**part)) {
            self.names.push(JobTasks { job: JobName::Number(array), tasks: Some(tasks) });
        }
        for dependency in &job.attributes.dependencies {
            // Task by task, only some of a predecessor's tasks may matter.
            if range.is_none() || !dependency.kind.is_task_by_task() {
                self.ancestors.add(&spool.jobs, dependency);
            }
        }
        None
    }
}
