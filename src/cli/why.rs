//! `qspool why`.

use anyhow::Result;

use super::logs::{files, tail};
use super::naming::find_one;
use crate::client::Client;
use crate::model::ids::{JobId, TaskName};
use crate::model::tasks::TaskRange;
use crate::protocol::request;
use crate::render::form::Form;
use crate::render::why;
use crate::sys;

use super::list::expected_starts;

pub fn main(client: &mut Client, word: &str, form: Form) -> Result<String> {
    let (job, tasks) = find_one(client, word)?;
    explain(client, job, tasks, form)
}

pub fn explain(client: &mut Client, job: JobId, tasks: Option<TaskRange>, form: Form) -> Result<String> {
    let found = client.ask(request::Why(job, tasks))?;
    let mut tails = Vec::<why::Tail<'_>>::new();
    for log in found.log.as_deref().into_iter().chain(&found.further_logs) {
        if let Some([_, path]) = files(log)
            && tails.iter().all(|known| known.path != path)
        {
            tails.push(why::Tail { log, lines: tail(&path, 10), path: path.to_string() });
        }
    }
    let waiting = found.has_waiting_tasks.then_some(job);
    let is_asked = |name: &TaskName| tasks.zip(name.task).is_none_or(|(range, task)| range.position_of(task).is_some());
    let starts = expected_starts(client, waiting.into_iter().collect(), tasks.is_some())?;
    let start = starts.into_iter().filter(|(name, _)| is_asked(name)).map(|(_, start)| start).min();
    Ok(why::explanation(&found, start, &tails, sys::now(), form))
}
