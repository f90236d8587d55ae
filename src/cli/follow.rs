//! Following one's jobs: `qspool list`, `why`, `wait`, `logs` and `submit --retry-failed`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use clap::Args;
use indexmap::IndexMap;

use super::console::{self, Exit};
use super::native::{Output, change};
use crate::client::Client;
use crate::exec::file_of;
use crate::model::ids::{JobId, TaskId, TaskName};
use crate::model::launch::Streams;
use crate::model::selection::{JobName, JobTasks};
use crate::protocol::{Finished, Listing, Log, Query, QueueFilter, Request, Seen, States};
use crate::render::form::Form;
use crate::render::{native, notices, why};
use crate::syntax::job_list::job_tasks;
use crate::sys::{self, OnFile, process};

const STATUSES: [&str; 9] =
    ["waiting", "held", "error", "running", "suspended", "stopping", "done", "failed", "deleted"];
const FOLLOWING_INTERVAL: Duration = Duration::from_millis(200);

/// `-terse` prints an array as `7.1-9:1`, so a range may follow a number.
fn parse(words: &[String]) -> Result<Vec<JobTasks>> {
    Ok(words
        .iter()
        .flat_map(|word| word.split([',', ' ', '\n']))
        .filter(|name| !name.is_empty())
        .map(job_tasks)
        .collect::<Result<_, _>>()?)
}

fn ids_in(listing: &Listing) -> BTreeSet<JobId> {
    listing.rows.iter().map(|row| row.job).chain(listing.finished.iter().map(|ending| ending.job)).collect()
}

/// The first of the names that nothing in the listing has.
fn unknown<'a>(names: &'a [JobName], listing: &Listing) -> Option<&'a JobName> {
    let (ids, titles) = (
        ids_in(listing),
        listing.rows.iter().map(|row| &row.name).chain(listing.finished.iter().map(|ending| &ending.name)),
    );
    names.iter().find(|name| match name {
        JobName::Number(id) => !ids.contains(id),
        JobName::Pattern(wanted) => !titles.clone().any(|title| crate::model::pattern::matches(wanted, title)),
    })
}

fn find_all(client: &mut Client, words: &[String]) -> Result<Listing> {
    let names: Vec<_> = parse(words)?.into_iter().map(|named| named.job).collect();
    if names.is_empty() {
        return Err(Exit::with(2, "error: no job is named").into());
    }
    let listing = client.find(names.clone())?;
    unknown(&names, &listing)
        .map_or(Ok(listing), |name| Err(Exit::with(2, format!("error: there is no job {name}")).into()))
}

/// Of several jobs with one name, the latest.
fn find_one(client: &mut Client, word: &str) -> Result<JobId> {
    Ok(ids_in(&find_all(client, &[word.to_owned()])?).pop_last().unwrap_or_default())
}

#[derive(Args)]
pub struct List {
    /// Only these, finished or not: numbers, names or patterns
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// Include finished jobs
    #[arg(long, short)]
    all: bool,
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

pub fn list(client: &mut Client, List { jobs, all, user, state, queue, output }: List) -> Result<u8> {
    let jobs: Vec<_> = parse(&jobs)?.into_iter().map(|named| named.job).collect();
    let wants_finished = all || !jobs.is_empty() || state.iter().any(|status| STATUSES[6..].contains(&status.as_str()));
    let states = States { finished: if wants_finished { Finished::All } else { Finished::None }, ..States::live() };
    let (with_instances, queues) = (!queue.is_empty(), QueueFilter { names: queue, ..QueueFilter::default() });
    let mut listing = client.list(Query { users: user, states, queues, with_instances, jobs, ..Query::default() })?;
    let was_there = |outcome: &_| matches!(outcome, crate::model::run::Outcome::Ran { instance, .. } if listing.instances.iter().any(|view| view.name == *instance));
    listing.finished = std::mem::take(&mut listing.finished)
        .into_iter()
        .filter(|ending| !with_instances || was_there(&ending.outcome))
        .collect();
    console::print(native::jobs(&listing, &state, output.form())).map(|()| 0)
}

pub fn retry(client: &mut Client, job: &str) -> Result<u8> {
    let job = find_one(client, job)?;
    change(client, Request::Retry(job))
}

/// Output and errors, which may be one file. An interactive job has none.
pub fn files(log: &Log) -> Option<[BString; 2]> {
    let Streams::Files { output, errors, .. } = &log.streams else { return None };
    Some([output, errors.as_ref().unwrap_or(output)].map(file_of))
}

/// A job may write to a device or a pipe, which must not be read.
fn open(path: &BString) -> io::Result<Option<File>> {
    let file = process::open_without_waiting(File::options().read(true), sys::path(path))?;
    Ok(file.metadata()?.is_file().then_some(file))
}

pub fn tail(path: &BString, lines: usize) -> Vec<String> {
    let mut bytes = Vec::new();
    let mut read = |mut file: File| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(16 << 10)))?;
        file.take(16 << 10).read_to_end(&mut bytes)
    };
    let _ = open(path).and_then(|file| file.map(&mut read).transpose());
    let all: Vec<_> = bytes.lines().collect();
    all[all.len().saturating_sub(lines)..].iter().map(|line| line.to_str_lossy().into_owned()).collect()
}

pub fn why(client: &mut Client, job: &str, form: Form) -> Result<String> {
    let job = find_one(client, job)?;
    explain(client, job, form)
}

pub fn explain(client: &mut Client, job: JobId, form: Form) -> Result<String> {
    let found = client.why(job)?;
    let errors = found.log.as_ref().and_then(files).map(|[_, errors]| (errors.to_string(), tail(&errors, 10)));
    Ok(why::explanation(&found, errors.as_ref(), form))
}

#[derive(Args)]
pub struct Wait {
    /// Numbers, names or patterns
    #[arg(value_name = "JOB", required_unless_present = "all")]
    jobs: Vec<String>,
    /// All your jobs, and any that they submit
    #[arg(long, short, conflicts_with = "jobs")]
    all: bool,
}

/// A task in the error state would never end, so it ends the wait.
pub fn wait(client: &mut Client, Wait { jobs, all }: Wait) -> Result<u8> {
    let own = |client: &mut Client| client.list(Query { states: States::live(), ..Query::default() });
    let mut listing = if all { own(client)? } else { find_all(client, &jobs)? };
    let (progress, mut status) = (console::progress(Some(0), "{wide_bar} {pos}/{len} tasks, {elapsed} {msg}"), 0);
    let mut failures = 0_u64;
    while !ids_in(&listing).is_empty() {
        let live = listing.rows.iter().map(|row| row.tasks.as_ref().map_or(1, |(_, tasks)| tasks.count()));
        progress
            .inc_length(live.chain(listing.finished.iter().map(|ending| ending.tasks.count())).map(u64::from).sum());
        for job in ids_in(&listing) {
            let mut seen = Seen { started: true, ..Seen::default() };
            loop {
                let news = client.wait(job, seen)?;
                for ending in &news.endings {
                    let (line, code) =
                        notices::ending(TaskName { job, task: ending.task_ids().next().flatten() }, ending);
                    if !ending.outcome.succeeded() {
                        (status, failures) = (
                            if status == 0 { code.max(1) } else { status },
                            failures + u64::from(ending.tasks.count()),
                        );
                        progress.suspend(|| console::complain(line));
                        progress.set_message(format!("{failures} failed"));
                    }
                    progress.inc(ending.tasks.count().into());
                }
                if let Some((task, reason)) = news.errors.first() {
                    bail!("job {task} is in the error state, and would wait for ever: {reason}");
                } else if news.is_over {
                    break;
                }
                seen = news.seen;
            }
        }
        listing = if all { own(client)? } else { Listing::default() };
    }
    Ok(status)
}

#[derive(Args)]
pub struct Logs {
    /// Its number or name; 7.3 is one task of an array
    job: String,
    /// Go on until the job has ended
    #[arg(long, short)]
    follow: bool,
}

/// Errors go to standard error. With several tasks, each file's part gets a heading there too.
pub fn logs(client: &mut Client, Logs { job: word, follow }: &Logs) -> Result<()> {
    let (job, range) =
        (find_one(client, word)?, parse(std::slice::from_ref(word))?.pop().and_then(|named| named.tasks));
    let is_meant = |task: Option<TaskId>| range.zip(task).is_none_or(|(range, task)| range.position_of(task).is_some());
    let (mut shown, mut last) = (IndexMap::<BString, u64>::new(), None);
    loop {
        // It is asked first, so that nothing written before the end is missed.
        let rows = client
            .list(Query {
                users: vec!["*".to_owned()],
                states: States::live(),
                jobs: vec![JobName::Number(job)],
                ..Query::default()
            })?
            .rows;
        let is_live = rows.iter().any(|row| {
            row.tasks.as_ref().is_none_or(|(all, tasks)| tasks.positions().any(|at| is_meant(Some(all.task_at(at)))))
        });
        let logs: Vec<_> = client.logs(job)?.into_iter().filter(|log| is_meant(log.task.task)).collect();
        let has_headings =
            logs.iter().any(|log| log.task.task.is_some()) && range.is_none_or(|range| range.count() > 1);
        for (path, is_errors) in logs.iter().filter_map(files).flat_map(|paths| paths.into_iter().zip([false, true])) {
            let position = shown.entry(path.clone()).or_default();
            let mut file = match open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && is_live => continue,
                opened => match opened.on_file("read", sys::path(&path))? {
                    Some(file) if file.metadata()?.len() > *position => file,
                    _ => continue,
                },
            };
            if has_headings && last.replace(path.clone()).as_ref() != Some(&path) {
                console::complain(format_args!("==> {path} <=="));
            }
            file.seek(SeekFrom::Start(*position))?;
            let mut buffer = vec![0; 1 << 16];
            while let read @ 1.. = file.read(&mut buffer)? {
                *position += read as u64;
                if is_errors {
                    _ = io::Write::write_all(&mut io::stderr(), &buffer[..read])
                } else {
                    console::print(&buffer[..read])?
                }
            }
        }
        match (*follow && is_live, logs.is_empty()) {
            (true, _) => std::thread::sleep(FOLLOWING_INTERVAL),
            (false, true) => bail!("job {word} has not run; `qspool why {job}` says why"),
            (false, false) => return Ok(()),
        }
    }
}
