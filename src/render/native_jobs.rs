//! `qspool list`.

use std::collections::BTreeMap;

use comfy_table::{Cell, Color};
use serde::Serialize;

use super::arrays::ArraySummary;
use super::form::{Form, json, or_blank, span, table, to_thousandths};
use super::rows::Repeated;
use crate::model::ending::{Ending, Outcome};
use crate::model::ids::{JobId, TaskId, TaskName};
use crate::model::job::Phase;
use crate::model::run::Status;
use crate::model::tally::FinalState;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::time::Timestamp;
use crate::protocol::{Listing, Row};
use crate::syntax::{format, join};

#[derive(Clone, Serialize)]
struct Task {
    id: JobId,
    /// Null for a job that is no array.
    task: Option<TaskId>,
    name: String,
    owner: String,
    /// As in `qstat`, with `z` for finished.
    state: String,
    status: &'static str,
    exit_status: Option<u8>,
    reason: Option<String>,
    queue: Option<String>,
    slots: Option<u32>,
    /// In bytes; null once the task has ended, or if it reserves none.
    memory: Option<u64>,
    /// The ids that it holds, by resource.
    ids: BTreeMap<String, Vec<String>>,
    submitted: String,
    /// For a task that waits, and in a table for the first of a row's. Null if that is not known.
    expected_start: Option<String>,
    started: Option<String>,
    ended: Option<String>,
    /// In bytes: the most that all its processes have had resident.
    peak_memory: Option<u64>,
    cpu_seconds: Option<f64>,
    elapsed_seconds: Option<f64>,
    /// 1, and with each run that `-retry` has added, one more.
    attempt: u32,
    directory: Option<String>,
}

/// Tasks that differ only in their numbers, which a table folds into one row.
struct TaskGroup {
    model: Task,
    ids: Option<(TaskRange, TaskSet)>,
    /// Also where a failed predecessor gives them the status `failed`.
    is_unrun: bool,
}

pub(super) fn moment(moment: Timestamp) -> String {
    moment.local().strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

fn expected_start(starts: &ExpectedStarts, job: JobId, task: Option<TaskId>) -> Option<String> {
    starts.get(&TaskName { job, task }).copied().map(moment)
}

impl TaskGroup {
    fn of_row(row: &Row, starts: &ExpectedStarts, now: Timestamp, submissions: &mut Repeated) -> TaskGroup {
        let status = match row.state.phase {
            _ if row.state.deleting => "stopping",
            Phase::Waiting if row.state.holds.is_empty() => "waiting",
            Phase::Waiting => "held",
            Phase::Error => "error",
            Phase::Suspended(_) => "suspended",
            Phase::Running | Phase::Finished => "running",
        };
        let first_task = row.tasks.as_ref().and_then(|(array, tasks)| Some(array.task_at(tasks.first()?)));
        let usage = row.run.as_ref().and_then(|run| run.usage);
        let model = Task {
            id: row.job,
            task: None,
            name: row.name.to_string(),
            owner: row.owner.to_string(),
            state: row.state.letters(),
            status,
            exit_status: None,
            reason: row.error.clone(),
            queue: row.run.as_ref().map(|run| run.grant.master.instance.to_string()),
            slots: Some(row.slots),
            memory: row.memory,
            ids: row.run.iter().flat_map(|run| &run.resource_ids).fold(BTreeMap::new(), |mut ids, held| {
                ids.entry(held.resource.clone()).or_default().extend(held.ids.clone());
                ids
            }),
            submitted: submissions.time(row.submitted).to_owned(),
            expected_start: expected_start(starts, row.job, first_task),
            started: row.run.as_ref().map(|run| moment(run.started)),
            ended: None,
            peak_memory: usage.map(|usage| usage.max_resident as u64),
            cpu_seconds: usage.map(|usage| to_thousandths(usage.cpu())),
            elapsed_seconds: row.run.as_ref().map(|run| now.since(run.started).as_secs_f64()),
            attempt: row.progress.as_ref().map_or(0, |progress| progress.retries) + 1,
            directory: row.directory.as_ref().map(ToString::to_string),
        };
        TaskGroup { model, ids: row.tasks.clone(), is_unrun: false }
    }

    fn of_ending(ending: &Ending, submissions: &mut Repeated) -> TaskGroup {
        let (status, reason) = match &ending.outcome {
            Outcome::Withdrawn | Outcome::Ran { deleted: true, .. } => ("deleted", ending.error.clone()),
            Outcome::Ran { status: Status::Exited(0), reason: None, .. } => ("done", None),
            Outcome::Ran { reason, .. } => ("failed", reason.clone()),
            Outcome::Failed { reason, was_spared: true, .. } => ("unrun", Some(reason.clone())),
            Outcome::Failed { reason, .. } => ("failed", Some(reason.clone())),
        };
        let run = if let Outcome::Ran { instance, slots, began, .. } = &ending.outcome {
            Some((instance, *slots, *began))
        } else {
            None
        };
        let traces = ending.traces.as_deref();
        let usage = if run.is_some() { traces.map(|traces| traces.usage) } else { None };
        let model = Task {
            id: ending.job,
            task: None,
            name: ending.name.clone(),
            owner: ending.owner.clone(),
            state: "z".to_owned(),
            status,
            exit_status: ending.outcome.exit_status(),
            reason,
            queue: run.map(|(instance, ..)| instance.to_string()),
            slots: run.map(|(_, slots, _)| slots),
            memory: None,
            ids: BTreeMap::new(),
            submitted: submissions.time(ending.submitted).to_owned(),
            expected_start: None,
            started: run.map(|(.., began)| moment(began)),
            ended: Some(moment(ending.ended)),
            peak_memory: usage.map(|usage| usage.max_resident as u64),
            cpu_seconds: usage.map(|usage| to_thousandths(usage.cpu())),
            elapsed_seconds: ending.seconds().map(to_thousandths),
            attempt: traces.map_or(0, |traces| traces.retries) + 1,
            directory: traces.and_then(|traces| traces.directory.as_ref()).map(ToString::to_string),
        };
        TaskGroup {
            model,
            ids: ending.array.map(|range| (range, ending.tasks.clone())),
            is_unrun: ending.fate() == FinalState::Unrun,
        }
    }
}

pub type ExpectedStarts = BTreeMap<TaskName, Timestamp>;

/// Which tasks a list shows, and how.
pub struct ListStyle<'a> {
    /// Only tasks with one of these statuses are shown, unless there are none.
    pub statuses: &'a [String],
    pub folds_arrays: bool,
    /// A terminal has no room for empty columns.
    pub is_for_terminal: bool,
    pub form: Form,
}

const TITLES: [&str; 14] = [
    "JOB", "TASKS", "NAME", "OWNER", "STATE", "SINCE", "QUEUE", "SLOTS", "EXIT", "MEMORY", "PEAK", "CPU", "TIME",
    "NOTE",
];

/// A folded array has the first of these statuses that one of its tasks has.
const FOREMOST: [&str; 10] =
    ["error", "running", "stopping", "suspended", "waiting", "held", "failed", "deleted", "unrun", "done"];

pub fn jobs(listing: &Listing, starts: &ExpectedStarts, style: &ListStyle<'_>, now: Timestamp) -> String {
    let &ListStyle { statuses, form, .. } = style;
    let (mut all, mut submissions) =
        (Vec::with_capacity(listing.finished.len() + listing.rows.len()), Repeated::new(moment));
    all.extend(listing.finished.iter().map(|ending| TaskGroup::of_ending(ending, &mut submissions)));
    all.extend(listing.rows.iter().map(|row| TaskGroup::of_row(row, starts, now, &mut submissions)));
    let has = |tasks: &TaskGroup, status: &str| status == tasks.model.status || (status == "unrun" && tasks.is_unrun);
    all.retain(|tasks| statuses.is_empty() || statuses.iter().any(|status| has(tasks, status)));
    all.sort_by_key(|tasks| (tasks.model.id, tasks.ids.as_ref().map(|(_, set)| set.first())));
    if form == Form::Json {
        let mut tasks = Vec::with_capacity(all.len());
        for TaskGroup { model, ids, .. } in all {
            match ids {
                Some((range, set)) => {
                    tasks.extend(set.numbers().map(|at| Some(range.task_at(at))).map(|task| Task {
                        task,
                        expected_start: if model.ended.is_some() {
                            None
                        } else {
                            expected_start(starts, model.id, task)
                        },
                        ..model.clone()
                    }));
                }
                None => tasks.push(model),
            }
        }
        tasks.sort_by_key(|task| (task.id, task.task));
        return json(&tasks);
    } else if all.is_empty() {
        return "No jobs.\n".to_owned();
    }
    if style.folds_arrays {
        all = folded(&all, listing, now);
    }
    let rows = all.into_iter().map(|tasks| cells(tasks, style));
    if !style.is_for_terminal {
        return table(&TITLES, rows, form);
    }
    let rows = Vec::from_iter(rows);
    let shown = Vec::from_iter((0..TITLES.len()).filter(|at| rows.iter().any(|row| !row[*at].content().is_empty())));
    let titles = Vec::from_iter(shown.iter().map(|at| TITLES[*at]));
    table(&titles, rows.iter().map(|row| shown.iter().map(|at| row[*at].clone()).collect()), form)
}

/// `all` is in the order of the jobs.
fn folded(all: &[TaskGroup], listing: &Listing, now: Timestamp) -> Vec<TaskGroup> {
    let mut summaries = BTreeMap::<JobId, ArraySummary>::new();
    for row in listing.rows.iter().filter(|row| row.tasks.is_some()) {
        summaries.entry(row.job).or_default().add_row(row, now);
    }
    for ending in listing.finished.iter().filter(|ending| ending.array.is_some()) {
        summaries.entry(ending.job).or_default().add_ending(ending);
    }
    let fold = |parts: &[TaskGroup]| {
        let foremost =
            parts.iter().min_by_key(|part| FOREMOST.iter().position(|status| *status == part.model.status))?;
        let (Some((range, _)), Some(summary)) = (&foremost.ids, summaries.get(&foremost.model.id)) else {
            return Some(TaskGroup { model: foremost.model.clone(), ids: None, ..*foremost });
        };
        let models = || parts.iter().map(|part| &part.model);
        let is_over = foremost.model.ended.is_some();
        let model = Task {
            reason: Some(summary.words()),
            ended: if is_over { models().filter_map(|task| task.ended.clone()).max() } else { None },
            peak_memory: models().filter_map(|task| task.peak_memory).max(),
            queue: None,
            exit_status: None,
            cpu_seconds: None,
            elapsed_seconds: None,
            ..foremost.model.clone()
        };
        let listed: TaskSet = parts.iter().flat_map(|part| &part.ids).flat_map(|(_, tasks)| tasks.ranges()).collect();
        // The tasks that have ended may have been left out.
        let tasks = if listed.count() == summary.count() { listed } else { range.all() };
        Some(TaskGroup { model, ids: Some((*range, tasks)), ..*foremost })
    };
    all.chunk_by(|left, right| left.model.id == right.model.id).filter_map(fold).collect()
}

fn cells(TaskGroup { model, ids, .. }: TaskGroup, style: &ListStyle<'_>) -> Vec<Cell> {
    let colour = match model.status {
        "running" | "done" => Color::Green,
        "error" | "failed" => Color::Red,
        _ => Color::Yellow,
    };
    let since = model.ended.or(model.started).unwrap_or(model.submitted).replace('T', " ");
    let state =
        if model.state == "z" { model.status.to_owned() } else { format!("{} ({})", model.status, model.state) };
    let held = model.ids.iter().map(|(name, ids)| format!("{name} {}", ids.join(",")));
    let start = match model.expected_start.as_ref().and_then(|moment| moment.get(..16)) {
        Some(minute) => Some(format!("expected start {}", minute.replace('T', " "))),
        None => (model.status == "waiting" && style.is_for_terminal).then(|| "expected start unknown".to_owned()),
    };
    let notes = join(held.chain((model.attempt > 1).then(|| format!("attempt {}", model.attempt))).chain(start), "; ");
    let size = |bytes: u64| format::size(bytes as f64, 1);
    vec![
        Cell::new(model.id),
        or_blank(ids.map(|(range, set)| range.describe(&set))),
        Cell::new_owned(model.name),
        Cell::new_owned(model.owner),
        Cell::new_owned(state).fg(colour),
        or_blank(since.get(..19)),
        or_blank(model.queue),
        or_blank(model.slots),
        or_blank(model.exit_status),
        or_blank(model.memory.map(size)),
        or_blank(model.peak_memory.map(size)),
        or_blank(model.cpu_seconds.map(span)),
        or_blank(model.elapsed_seconds.map(span)),
        Cell::new_owned(model.reason.map_or(notes, |reason| reason.replace(char::is_control, " "))),
    ]
}
