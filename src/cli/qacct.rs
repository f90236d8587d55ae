//! `qacct`: it reads the accounting file itself, in one pass and in constant memory.

use super::time;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::console::{self, Exit};
use super::records::Scan;
use super::{dialect, parse};
use crate::client::Client;
use crate::model::accounting::{Record, Whereabouts};
use crate::model::demand::Resource;
use crate::model::ending::{Ending, Outcome, Traces};
use crate::model::ids::{InstanceName, JobId, TaskId};
use crate::model::pattern;
use crate::model::selection::JobName;
use crate::model::tasks::TaskRange;
use crate::model::time::Timestamp;
use crate::protocol::{Finished, Query, QueueFilter, States, request};
use crate::render::accounting::{self, Column, Sums};
use crate::syntax::options::{OptionError, Parsed, Table, Words, opt, push, set};
use crate::syntax::{self, arguments};
use crate::sys::layout::ACCOUNTING;
use crate::sys::{self, user};

#[derive(Default)]
pub struct Options {
    file: Option<PathBuf>,
    /// What to group by, each perhaps narrowed to one value.
    columns: BTreeMap<Column, Option<String>>,
    /// Show records: of these jobs, or of all.
    jobs: Option<Option<JobName>>,
    tasks: Option<TaskRange>,
    begin: Option<Timestamp>,
    end: Option<Timestamp>,
    days: Option<u32>,
    by_end_time: bool,
    only_masters: bool,
    resources: Vec<Resource>,
    /// Where `-l` or `-q QUEUE@@GROUP` leave jobs to have run.
    instances: Option<Vec<InstanceName>>,
}

impl Options {
    fn column(&mut self, words: &mut Words, column: Column) -> Parsed {
        let value = words.optional()?;
        let group_name = match (column, &value) {
            (Column::Group, Some(number)) => number.parse().ok().and_then(user::group_name),
            _ => None,
        };
        let wanted = self.columns.entry(column).or_default();
        *wanted = group_name.or(value).or(wanted.take());
        Ok(())
    }

    fn file(&mut self, words: &mut Words) -> Parsed {
        set(&mut self.file, Some(sys::path(&words.bytes()?).to_owned()))
    }

    fn job(&mut self, words: &mut Words) -> Parsed {
        let Some(name) = words.optional()? else { return set(&mut self.jobs, Some(None)) };
        // Univa's clients name a task as `7.3`.
        let named = syntax::job_list::job_tasks(&name).ok();
        self.tasks = self.tasks.or(named.as_ref().and_then(|named| named.tasks));
        set(&mut self.jobs, Some(Some(named.map_or(JobName::Pattern(name), |named| named.job))))
    }

    fn admits(&self, record: &Record) -> bool {
        let time = if self.by_end_time { record.ended } else { record.began };
        let is_named = |name: &JobName| match name {
            JobName::Number(id) => record.job == *id,
            JobName::Pattern(wanted) => pattern::matches(wanted, &record.name),
        };
        self.jobs.iter().flatten().all(is_named)
            && self.tasks.is_none_or(|range| record.task.is_some_and(|task| range.position_of(task).is_some()))
            && self.begin.is_none_or(|begin| time.is_some_and(|time| time >= begin))
            && self.end.is_none_or(|end| time.is_some_and(|time| time <= end))
            && !(self.only_masters && record.parallel_task.is_some())
            && self
                .instances
                .as_ref()
                .is_none_or(|names| names.iter().any(|name| name.queue == record.queue && name.host == record.host))
            && self.columns.iter().all(|(column, wanted)| {
                wanted.as_ref().is_none_or(|wanted| {
                    let value = column.of(record);
                    pattern::matches(wanted, value.trim_start())
                        || (*column == Column::Host && wanted.eq_ignore_ascii_case(&value))
                })
            })
    }
}

#[rustfmt::skip]
pub const QACCT: Table<Options> = Table { command: "qacct", operands: "[file]", options: &[&[
    opt("-A", "[account]", "sum by account, or for this one", |o, w| o.column(w, Column::Account)),
    opt("-ar", "[ar_id]", "sum by advance reservation, or for this one", |o, w| o.column(w, Column::Reservation)),
    opt("-b", "date_time", "only jobs that started from then on", |o, w| set(&mut o.begin, time(w)?)),
    opt("-d", "days", "only the last days, or those after -b or before -e", |o, w| set(&mut o.days, Some(w.number()?))),
    opt("-D", "[department]", "sum by department, or for this one", |o, w| o.column(w, Column::Department)),
    opt("-e", "date_time", "only jobs that started until then", |o, w| set(&mut o.end, time(w)?)),
    opt("-E", "", "-b, -d and -e go by when jobs ended", |o, _| set(&mut o.by_end_time, true)),
    opt("-f", "file", "read this accounting file; - for standard input", Options::file),
    opt("-g", "[group]", "sum by group, or for this one", |o, w| o.column(w, Column::Group)),
    opt("-h", "[host]", "sum by host, or for this one", |o, w| o.column(w, Column::Host)),
    opt("-j", "[job]", "show the records of this number, name or pattern, or all", Options::job),
    opt("-l", "resource[=value],...", "only jobs in queues that have this", |o, w| push(&mut o.resources, w.checked(arguments::resources)?)),
    opt("-m", "", "leave out the further tasks of parallel jobs", |o, _| set(&mut o.only_masters, true)),
    opt("-o", "[owner]", "sum by owner, or for this one", |o, w| o.column(w, Column::Owner)),
    opt("-P", "[project]", "sum by project, or for this one", |o, w| o.column(w, Column::Project)),
    opt("-pe", "[environment]", "sum by parallel environment, or for this one", |o, w| o.column(w, Column::Environment)),
    opt("-q", "[queue]", "sum by queue, or for this one", |o, w| o.column(w, Column::Queue)),
    opt("-slots", "[count]", "sum by slot count, or for this one", |o, w| o.column(w, Column::Slots)),
    opt("-t", "task_range", "with -j: only these tasks", |o, w| set(&mut o.tasks, Some(w.checked(arguments::task_range)?))),
    opt("-u", "[owner]", "the same as -o", |o, w| o.column(w, Column::Owner)),
]] };

pub fn main(words: Words) -> Result<u8> {
    let mut options = Options::default();
    parse(&QACCT, &mut options, words, |options, words| {
        if options.file.is_none() { options.file(words) } else { Err(OptionError::Unknown(words.bytes()?)) }
    })?;
    if options.tasks.is_some() && options.jobs.is_none() {
        return Err(Exit::with(1, "qacct: -t needs -j").into());
    }
    settle_period(&mut options);
    settle_places(&mut options)?;
    let (mut sums, mut text, mut found) = (Sums::by(options.columns.clone()), String::new(), false);
    let mut client = if options.file.is_none() { Some(Client::from_environment()?) } else { None };
    let remembered = remembered_runs(&options, client.as_mut())?;
    scan(&options, client, |record| {
        found = true;
        sums.add(record);
        if options.jobs.is_some() {
            accounting::record(&mut text, record);
        }
        if let Some(runs) = &remembered {
            let run = record.began.and_then(|began| runs.get(&(record.job, record.task, began.seconds())));
            accounting::univa_lines(&mut text, record, run);
        }
        if text.len() > 1 << 16 { console::print(std::mem::take(&mut text)) } else { Ok(()) }
    })?;
    match (options.jobs.flatten(), options.tasks) {
        (None, _) => console::print(text + &sums.render()).map(|()| 0),
        _ if found => console::print(text).map(|()| 0),
        (Some(job), Some(tasks)) => {
            Err(Exit::with(1, format!("error: Job-array tasks {job}.{tasks} not found")).into())
        }
        (Some(JobName::Number(id)), None) => Err(Exit::with(1, format!("error: job id {id} not found")).into()),
        (Some(name), None) => Err(Exit::with(1, format!("error: job name {name} not found")).into()),
    }
}

/// By job, task and the second of the start.
type Remembered = foldhash::HashMap<(JobId, Option<TaskId>, i64), Traces>;

/// `None` unless records are shown in a successor's dialect. Only the spool's own records have a history.
fn remembered_runs(options: &Options, client: Option<&mut Client>) -> Result<Option<Remembered>> {
    let Some(job) = &options.jobs else { return Ok(None) };
    let Some(client) = client else { return Ok(dialect::at_a_glance()?.is_successor().then(Remembered::default)) };
    if !dialect::of(client)?.is_successor() {
        return Ok(None);
    }
    let numbered = job.iter().filter(|name| matches!(name, JobName::Number(_))).cloned().collect();
    let run = |ending: Ending| {
        let Outcome::Ran { began, .. } = ending.outcome else { return None };
        let task = ending.task_ids().next()?;
        Some(((ending.job, task, began.seconds()), *ending.traces?))
    };
    let (users, states) = (vec!["*".to_owned()], States { finished: Finished::All, ..States::default() });
    let listing = client.list(Query { users, states, jobs: numbered, ..Query::default() })?;
    Ok(Some(listing.finished.into_iter().filter_map(run).collect()))
}

fn settle_period(options: &mut Options) {
    let Some(length) = options.days.map(|days| Duration::from_secs(u64::from(days) * 86_400)) else { return };
    match options.begin {
        Some(begin) => options.end = options.end.or(Some(begin + length)),
        None => {
            options.begin =
                Some(Timestamp::from_seconds(options.end.unwrap_or_else(sys::now).seconds() - length.as_secs() as i64))
        }
    }
}

/// Turns `-q QUEUE[@HOST]` into two columns, and asks the spool for what only it knows.
fn settle_places(options: &mut Options) -> Result<()> {
    let mut filter = QueueFilter { resources: std::mem::take(&mut options.resources), ..QueueFilter::default() };
    let wanted = options.columns.get(&Column::Queue).cloned().flatten().unwrap_or_default();
    if !wanted.is_empty() {
        let (queue, host) = wanted.split_once('@').map_or((wanted.as_str(), None), |(queue, host)| (queue, Some(host)));
        filter.names.extend(host.filter(|host| host.starts_with('@')).map(|_| wanted.clone()));
        options.columns.insert(Column::Queue, Some(queue.to_owned()));
        let column = options.columns.entry(Column::Host).or_default();
        *column = host.filter(|host| !host.starts_with('@')).map(str::to_owned).or(column.take());
    }
    if filter != QueueFilter::default() {
        let listing =
            Client::from_environment()?.list(Query { queues: filter, with_instances: true, ..Query::default() })?;
        options.instances = Some(listing.instances.into_iter().map(|view| view.name).collect());
    }
    Ok(())
}

/// Visits the records that the options admit.
fn scan(options: &Options, client: Option<Client>, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
    let job = if let Some(Some(JobName::Number(id))) = options.jobs { Some(id) } else { None };
    let visit = |record: &Record| if options.admits(record) { visit(record) } else { Ok(()) };
    if let Some(path) = &options.file {
        return Scan { job, ..Scan::default() }.run(path, visit);
    }
    let mut client = client.map_or_else(Client::from_environment, Ok)?;
    let only = match job {
        Some(job) => Some(whereabouts(&mut client, job)?),
        None => client.ask(request::Collect).map(|_| None)?,
    };
    client.open_common(ACCOUNTING)?.map_or(Ok(()), |file| Scan { job, only, ..Scan::default() }.run_own(file, visit))
}

/// Where in the spool's file the job is.
fn whereabouts(client: &mut Client, job: JobId) -> Result<Whereabouts> {
    const MOST_UNINDEXED: u64 = 256 << 10;
    let found = client.ask(request::Accounted(job))?;
    let is_behind = client.open_common(ACCOUNTING)?.is_some_and(|file| file.length > found.rest + MOST_UNINDEXED);
    // Without the index, as on a full disk, it is only slower.
    Ok(if is_behind && client.ask(request::IndexAccounting).is_ok() {
        client.ask(request::Accounted(job))?
    } else {
        found
    })
}
