//! What those who follow a job ask: whether there is news of it, and where it writes.

use crate::model::details::Details;
use crate::model::ending::{Ending, Outcome};
use crate::model::ids::{JobId, TaskName};
use crate::model::job::Job;
use crate::model::tasks::TaskSet;
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::run::{self, Setup};
use crate::ops::{Failure, LongOperation, OpResult, Step, job};
use crate::protocol::{Log, News, Seen, request};
use crate::state::Spool;
use crate::store::{HISTORY_PAGE, Stored};

pub(in crate::ops) fn wait(spool: &mut Spool, _: &Context, request: &request::Wait) -> OpResult<News> {
    Ok(news(spool, request.job, request.seen)?)
}

/// With a page of endings at most. The waiter asks again for the next.
pub fn news(spool: &Spool, id: JobId, seen: Seen) -> Stored<News> {
    let (positions, endings): (Vec<i64>, Vec<Ending>) = spool.store.endings_of(id, seen.endings)?.into_iter().unzip();
    let job = spool.jobs.get(id);
    let tasks_in_error = job.map_or(0, |job| job.tasks.errors.tasks().count());
    let errors = match job {
        Some(job) if tasks_in_error != seen.tasks_in_error => {
            job.errors().into_iter().map(|(task, reason)| (job.task_name(task), reason.to_string())).collect()
        }
        _ => Vec::new(),
    };
    let started = seen.started
        || spool.runs.of(id).any(|run| !run.is_on_its_way())
        || endings.iter().any(|ending| matches!(ending.outcome, Outcome::Ran { .. }));
    let seen = Seen { endings: positions.last().copied().unwrap_or(seen.endings), tasks_in_error, started };
    Ok(News { seen, is_over: job.is_none() && endings.len() < HISTORY_PAGE, endings, errors })
}

pub(super) fn log_of(ending: &Ending) -> Option<Log> {
    let task = TaskName { job: ending.job, task: ending.task_ids().next()? };
    let traces = ending.traces.as_ref()?;
    Some(Log { task, streams: traces.streams.clone(), address_space: traces.address_space, is_earlier: false })
}

/// For a task that has had a run, and has none now.
pub(super) fn earlier_log(spool: &Spool, job: &Job, details: &Details, position: u32) -> Log {
    let task = job.range().task_at(position);
    let streams = run::earlier_streams(spool, job, details, task);
    Log { task: job.task_name(task), streams, address_space: None, is_earlier: true }
}

pub(in crate::ops) struct LogFinder {
    id: JobId,
    endings: EndingsOfJob,
    /// The tasks that were deleted between two runs.
    deleted: TaskSet,
    /// The position of the first such task, or waiting one, whose log has not been given.
    next_tried: u32,
}

pub(in crate::ops) fn logs(_: &mut Spool, _: &Context, &request::Logs(id): &request::Logs) -> OpResult<LogFinder> {
    Ok(LogFinder { id, endings: EndingsOfJob::new(id), deleted: TaskSet::default(), next_tried: 0 })
}

impl LogFinder {
    fn add_earlier_logs(&mut self, spool: &mut Spool, cx: &Context, logs: &mut Vec<Log>) -> OpResult {
        let mut tried = self.deleted.clone();
        if let Some(job) = spool.jobs.get(self.id) {
            tried.add(&job.tasks.tried.and(&job.tasks.waiting));
        }
        let found = if tried.is_empty() { None } else { job::live_or_kept(spool, self.id)? };
        let Some(job) = found else { return Ok(()) };
        let details = spool.store.details(self.id)?;
        while let Some(position) = tried.first_from(self.next_tried) {
            logs.push(earlier_log(spool, &job, &details, position));
            self.next_tried = position + 1;
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(())
    }
}

impl LongOperation for LogFinder {
    type Reply = Vec<Log>;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Vec<Log>>> {
        let mut logs = Vec::new();
        let read = self.endings.read(spool, cx, |ending| {
            self.deleted.add(&ending.tried);
            logs.extend(log_of(&ending));
        });
        match read.and_then(|()| self.add_earlier_logs(spool, cx, &mut logs)) {
            Err(Failure::SliceOver) => return Ok(Step::Part(logs)),
            read => read?,
        }
        if let Some(job) = spool.jobs.get(self.id) {
            let details = spool.store.details(self.id)?;
            for run in spool.runs.of(self.id) {
                let task = job.task_name(run.id.task);
                logs.extend(Setup::of(spool, job, run, &details).map(|setup| Log {
                    address_space: None,
                    is_earlier: false,
                    task,
                    streams: setup.streams(),
                }));
            }
        }
        Ok(Step::End(logs))
    }
}
