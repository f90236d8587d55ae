//! `qspool list`.

use anyhow::Result;
use clap::Args;
use indexmap::IndexMap;

use super::console;
use super::naming::{ids_in, numbered, parse, require_known};
use super::output::Output;
use super::when::moment;
use crate::client::Client;
use crate::model::ids::JobId;
use crate::model::job_set::JobSet;
use crate::model::selection::JobTasks;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::time::Timestamp;
use crate::protocol::{Finished, Listing, Query, QueueFilter, States, request};
use crate::render::form::Form;
use crate::render::native_jobs::{self, ExpectedStarts, ListStyle};
use crate::sys;

const STATUSES: [&str; 10] =
    ["waiting", "held", "error", "running", "suspended", "stopping", "done", "failed", "deleted", "unrun"];

#[derive(Args)]
pub struct List {
    /// Only these, finished or not: numbers, names or patterns
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// Include finished jobs
    #[arg(long, short)]
    all: bool,
    /// Include the tasks that have ended since then: 2h, 7d, 2027-03-29 or 2027-03-29T16:00
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// On a terminal, show an array's tasks, and not one row for all of them
    #[arg(long, short)]
    tasks: bool,
    /// Only these users' jobs
    #[arg(long, short, value_delimiter = ',', default_value = "*", hide_default_value = true)]
    user: Vec<String>,
    /// Only tasks in these states
    #[arg(long, short, value_delimiter = ',', value_parser = STATUSES)]
    state: Vec<String>,
    /// Only jobs that are, were or may go there
    #[arg(long, short, value_delimiter = ',')]
    queue: Vec<String>,
    #[command(flatten)]
    output: Output,
}

pub fn main(client: &mut Client, List { jobs, all, since, tasks, user, state, queue, output }: List) -> Result<u8> {
    let named = parse(client, &jobs)?;
    let jobs: Vec<_> = named.iter().map(|named| named.job.clone()).collect();
    let wants_finished = all
        || since.is_some()
        || !jobs.is_empty()
        || state.iter().any(|status| STATUSES[6..].contains(&status.as_str()));
    let states = States { finished: if wants_finished { Finished::All } else { Finished::None }, ..States::live() };
    let (with_instances, queues) = (!queue.is_empty(), QueueFilter { names: queue, ..QueueFilter::default() });
    let mut listing = client.list(Query {
        users: user,
        states,
        queues,
        with_instances,
        jobs,
        with_namesakes: true,
        with_progress: true,
        with_directories: output.form() == Form::Json,
        ..Query::default()
    })?;
    let known = require_known(client, &named, &listing);
    keep_named_tasks(&mut listing, &named);
    let was_there = |outcome: &_| matches!(outcome, crate::model::ending::Outcome::Ran { instance, .. } if listing.instances.iter().any(|view| view.name == *instance));
    listing.finished = std::mem::take(&mut listing.finished)
        .into_iter()
        .filter(|ending| !with_instances || was_there(&ending.outcome))
        .collect();
    let is_whole = state.is_empty() && !with_instances && named.iter().all(|named| named.tasks.is_none());
    let style = ListStyle {
        statuses: &state,
        folds_arrays: output.is_for_terminal() && is_whole && !tasks,
        is_for_terminal: output.is_for_terminal(),
        form: output.form(),
    };
    if let Some(since) = since {
        keep_ended_since(&mut listing, since, style.folds_arrays);
    }
    if known.is_ok() || !ids_in(&listing).is_empty() {
        let waiting = listing.rows.iter().filter(|row| row.state.may_start_by_itself()).map(|row| row.job);
        let of_all_tasks = style.form == Form::Json || named.iter().any(|named| named.tasks.is_some());
        let starts = expected_starts(client, waiting.collect(), of_all_tasks)?;
        console::print(native_jobs::jobs(&listing, &starts, &style, sys::now()))?;
    }
    known.map(|()| 0)
}

pub fn expected_starts(client: &mut Client, jobs: JobSet, of_all_tasks: bool) -> Result<ExpectedStarts> {
    Ok(if jobs.is_empty() {
        ExpectedStarts::default()
    } else {
        client.ask(request::Forecast { jobs, of_all_tasks })?.into_iter().collect()
    })
}

/// With `by_job`, a job keeps all its endings if it is live or one of them is late enough.
pub fn keep_ended_since(listing: &mut Listing, since: Timestamp, by_job: bool) {
    let late = listing.finished.iter().filter(|ending| ending.ended >= since).map(|ending| ending.job);
    let recent: JobSet = late.chain(listing.rows.iter().map(|row| row.job)).collect();
    listing.finished.retain(|ending| if by_job { recent.contains(ending.job) } else { ending.ended >= since });
}

/// Narrows the arrays that are named only with ranges.
pub fn keep_named_tasks(listing: &mut Listing, named: &[JobTasks]) {
    let mut ranges = IndexMap::<JobId, Option<Vec<TaskRange>>>::new();
    for (job, tasks) in numbered(named, listing) {
        let known = ranges.entry(job).or_insert(Some(Vec::new()));
        *known = known.take().zip(tasks).map(|(known, range)| [known, vec![range]].concat());
    }
    let narrow = |job: JobId, array: TaskRange, tasks: &mut TaskSet| {
        if let Some(Some(ranges)) = ranges.get(&job) {
            *tasks =
                ranges.iter().flat_map(|range| tasks.and(&array.select(*range)).ranges().collect::<Vec<_>>()).collect();
        }
        !tasks.is_empty()
    };
    listing.rows.retain_mut(|row| row.tasks.as_mut().is_none_or(|(array, tasks)| narrow(row.job, *array, tasks)));
    listing.finished.retain_mut(|ending| ending.array.is_none_or(|array| narrow(ending.job, array, &mut ending.tasks)));
}
