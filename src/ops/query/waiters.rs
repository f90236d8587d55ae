//! What those who follow a job ask: whether there is news of it, and where it writes.

use crate::model::ids::{JobId, TaskName};
use crate::model::run::{Ending, Outcome};
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::run::Setup;
use crate::ops::{Failure, LongOperation, OpResult, Step};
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
    Some(Log { task, streams: traces.streams.clone(), address_space: traces.address_space })
}

pub(in crate::ops) struct LogFinder {
    id: JobId,
    endings: EndingsOfJob,
}

pub(in crate::ops) fn logs(_: &mut Spool, _: &Context, &request::Logs(id): &request::Logs) -> OpResult<LogFinder> {
    Ok(LogFinder { id, endings: EndingsOfJob::new(id) })
}

impl LongOperation for LogFinder {
    type Reply = Vec<Log>;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Vec<Log>>> {
        let mut logs = Vec::new();
        match self.endings.read(spool, cx, |ending| logs.extend(log_of(&ending))) {
            Err(Failure::SliceOver) => return Ok(Step::Part(logs)),
            read => read?,
        }
        if let Some(job) = spool.jobs.get(self.id) {
            let details = spool.store.details(self.id)?;
            for run in spool.runs.of(self.id) {
                let task = job.task_name(run.id.task);
                logs.extend(Setup::of(spool, job, run, &details).map(|setup| Log {
                    address_space: None,
                    task,
                    streams: setup.streams(),
                }));
            }
        }
        Ok(Step::End(logs))
    }
}
