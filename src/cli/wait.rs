//! `qspool wait`.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use indexmap::IndexMap;
use indicatif::ProgressBar;

use super::console::{self, Exit};
use super::naming::{find_named, ids_in, numbered, parse};
use crate::client::Client;
use crate::model::ids::{JobId, TaskName};
use crate::model::selection::{JobName, JobTasks};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::protocol::{Finished, Listing, News, Query, Seen, States, request};
use crate::render::notices;
use crate::syntax::arguments::duration;
use crate::sys::layout::Layout;
use crate::sys::threads;

/// Between two looks for a job in the error state, unless a look takes long.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// As timeout(1) has it.
const TIMED_OUT: i32 = 124;

#[derive(Args)]
pub struct Wait {
    /// Numbers, names or patterns; 7.3 is one task of an array
    #[arg(value_name = "JOB", required_unless_present_any = ["all", "user"])]
    jobs: Vec<String>,
    /// All your jobs that have not ended, and any that they submit
    #[arg(long, short, conflicts_with = "jobs")]
    all: bool,
    /// The same for these users' jobs, or with '*' for everybody's
    #[arg(long, short, value_delimiter = ',', conflicts_with = "jobs")]
    user: Vec<String>,
    /// Give up after this time, with status 124, and leave the jobs as they are: 90, 10m, 2h or 1:30:00
    #[arg(long, short, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

struct Tally {
    progress: ProgressBar,
    /// Of the first task that has failed.
    status: u8,
    failures: u64,
}

/// One job's tasks whose latest attempt has failed, by exit status, in the order in which those came up.
#[derive(Default)]
pub struct Failures(IndexMap<u8, TaskSet>);

impl Failures {
    pub fn note(&mut self, tasks: &TaskSet, status: u8) {
        self.0.values_mut().for_each(|earlier| earlier.remove(tasks));
        if status != 0 {
            self.0.entry(status).or_default().add(tasks);
        }
    }

    fn count(&self) -> u32 {
        self.0.values().map(TaskSet::count).sum()
    }

    pub fn first_status(&self) -> u8 {
        self.0.iter().find(|(_, tasks)| !tasks.is_empty()).map_or(0, |(status, _)| *status)
    }
}

pub fn main(client: &mut Client, Wait { jobs, all, user, timeout }: Wait) -> Result<u8> {
    let all = all || !user.is_empty();
    let (named, began) = (parse(client, &jobs)?, crate::sys::now());
    let theirs = Query { users: user, states: States::live(), ..Query::default() };
    let mut listing = if all { client.list(theirs.clone())? } else { find_named(client, &named)? };
    let progress = console::progress(Some(0), "{wide_bar} {pos}/{len} tasks, {elapsed} {msg}");
    // Jobs that have all ended are not waited for, so even a timeout of zero gives their status.
    if let Some(timeout) = timeout
        && !listing.rows.is_empty()
    {
        give_up_after(timeout, progress.clone())?;
    }
    let mut tally = Tally { progress, status: 0, failures: 0 };
    while let Some(last) = ids_in(&listing).pop_last() {
        let meant = if all {
            ids_in(&listing).into_iter().map(|job| (job, None)).collect()
        } else {
            numbered(&named, &listing)
        };
        let awaited = awaited(&listing, &meant)?;
        tally.progress.inc_length(awaited.iter().map(|(_, tasks)| u64::from(tasks.count())).sum());
        let _stop = give_up_when_stuck(client.layout.clone(), &meant)?;
        for (job, tasks) in awaited {
            tally.follow(client, job, tasks)?;
        }
        if !all {
            break;
        }
        // A job may have come and gone meanwhile.
        let states = States { finished: Finished::All, ..States::live() };
        listing = client
            .outlasting_absence(|client| client.list(Query { states, finished_after: last, ..theirs.clone() }))?;
        listing.finished.retain(|ending| ending.ended >= began);
    }
    Ok(tally.status)
}

fn give_up_after(timeout: Duration, progress: ProgressBar) -> Result<()> {
    threads::spawn(move || {
        std::thread::sleep(timeout);
        progress.finish_and_clear();
        console::complain("error: gave up waiting at the timeout; the jobs have not been stopped");
        std::process::exit(TIMED_OUT)
    })?;
    Ok(())
}

/// A job that has left no ending must not pass for one that has succeeded.
pub(super) fn next_news(client: &mut Client, job: JobId, seen: Seen) -> Result<News> {
    let news = client.wait(job, seen)?;
    if news.is_over && news.seen.has_no_ending() {
        bail!("the spool no longer knows job {job}, as after a restore from an older backup; how it ends is unknown");
    }
    Ok(news)
}

/// Each job with those of its tasks that are meant, ended or not.
fn awaited(listing: &Listing, meant: &[(JobId, Option<TaskRange>)]) -> Result<Vec<(JobId, TaskSet)>> {
    let single = || (TaskRange::SINGLE, TaskRange::SINGLE.all());
    let live = listing.rows.iter().map(|row| (row.job, row.tasks.clone().unwrap_or_else(single)));
    let ended = listing
        .finished
        .iter()
        .map(|ending| (ending.job, (ending.array.unwrap_or(TaskRange::SINGLE), ending.tasks.clone())));
    let mut jobs = BTreeMap::<JobId, (TaskRange, Vec<_>)>::new();
    for (job, (range, tasks)) in live.chain(ended) {
        jobs.entry(job).or_insert((range, Vec::new())).1.extend(tasks.ranges());
    }
    let mut wanted = HashMap::<JobId, Vec<_>>::new();
    for (job, tasks) in meant {
        wanted.entry(*job).or_default().push(*tasks);
    }
    let narrow = |(job, (range, ranges)): (JobId, (TaskRange, Vec<_>))| {
        let parts = wanted.get(&job).map_or(&[None][..], Vec::as_slice).iter();
        let meant: TaskSet =
            parts.flat_map(|part| range.select(part.unwrap_or(range)).ranges().collect::<Vec<_>>()).collect();
        let tasks = Some(meant.and(&ranges.into_iter().collect())).filter(|tasks| !tasks.is_empty());
        Ok((job, tasks.ok_or_else(|| Exit::with(2, format!("error: job {job} has no such task")))?))
    };
    jobs.into_iter().map(narrow).collect()
}

impl Tally {
    /// A task that `qspool retry` resumes meanwhile counts by its latest attempt.
    fn follow(&mut self, client: &mut Client, job: JobId, tasks: TaskSet) -> Result<()> {
        let (mut seen, mut left) = (Seen { started: true, ..Seen::default() }, tasks.clone());
        let mut failures = Failures::default();
        while !left.is_empty() {
            let news = next_news(client, job, seen)?;
            for ending in &news.endings {
                let ended = ending.tasks.and(&tasks);
                let Some(first) = ended.first() else { continue };
                let task = ending.array.map(|range| range.task_at(first));
                let (line, status) = notices::ending_with_cause(TaskName { job, task }, ending);
                failures.note(&ended, if ending.outcome.succeeded() { 0 } else { status.max(1) });
                if !ending.outcome.succeeded() {
                    self.progress.suspend(|| console::complain(line));
                    self.progress.set_message(format!("{} failed", self.failures + u64::from(failures.count())));
                }
                self.progress.inc(ended.and(&left).count().into());
                left.remove(&ended);
            }
            seen = news.seen;
            if news.is_over {
                break;
            } else if left.is_empty() && failures.count() > 0 {
                left = unfinished(client, job)?.and(&tasks);
            }
        }
        self.failures += u64::from(failures.count());
        self.status = if self.status == 0 { failures.first_status() } else { self.status };
        Ok(())
    }
}

fn unfinished(client: &mut Client, job: JobId) -> Result<TaskSet> {
    let mut tasks = TaskSet::default();
    for row in client.outlasting_absence(|client| client.live_rows(job))? {
        tasks.add(&row.tasks.map_or(TaskRange::SINGLE.all(), |(_, tasks)| tasks));
    }
    Ok(tasks)
}

/// Ends the command once one of the tasks, or a job that they wait for, is in the error state. It watches until the
/// result is dropped.
pub fn give_up_when_stuck(layout: Layout, jobs: &[(JobId, Option<TaskRange>)]) -> Result<flume::Sender<()>> {
    watch_for_errors(layout, jobs, |task, reason| {
        console::complain(format_args!(
            "error: job {task} is in the error state, so this would wait for ever: {reason}"
        ));
        std::process::exit(1);
    })
}

/// For `qsub -sync y`, which goes on waiting as Grid Engine's does, and hears of its own job's errors anyway.
pub fn warn_when_stuck(layout: Layout, job: JobId) -> Result<flume::Sender<()>> {
    let mut last = None;
    watch_for_errors(layout, &[(job, None)], move |task, reason| {
        if task.job != job && last.replace(task) != Some(task) {
            console::complain(format_args!(
                "Job {job} waits for job {task}, which is in the error state (Eqw), until qmod -cj or qdel: {reason}"
            ));
        }
    })
}

fn watch_for_errors(
    layout: Layout,
    jobs: &[(JobId, Option<TaskRange>)],
    mut react: impl FnMut(TaskName, String) + Send + 'static,
) -> Result<flume::Sender<()>> {
    let jobs: Vec<_> = jobs.iter().map(|&(job, tasks)| JobTasks { job: JobName::Number(job), tasks }).collect();
    let ((stop, stopped), mut client, mut pause) =
        (flume::unbounded(), Client::of_existing(layout), Duration::from_millis(100));
    threads::spawn(move || {
        while stopped.recv_timeout(pause) == Err(flume::RecvTimeoutError::Timeout) {
            let asked = Instant::now();
            let Ok(found) = client.ask(request::Stuck(jobs.clone())) else {
                pause = LONGEST_PAUSE;
                continue;
            };
            if let Some((task, reason)) = found {
                react(task, reason);
            }
            pause = (pause * 2).min(LONGEST_PAUSE).max(asked.elapsed() * 20);
        }
    })?;
    Ok(stop)
}
