//! `qspool list`.

use std::collections::BTreeMap;

use comfy_table::{Cell, Color};
use serde::Serialize;

use super::form::{Form, json, or_blank, table};
use super::rows::Repeated;
use crate::model::ids::{JobId, TaskId};
use crate::model::job::Phase;
use crate::model::run::{Ending, Outcome, Status};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::time::Timestamp;
use crate::protocol::{Listing, Row};
use crate::syntax::format;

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
    started: Option<String>,
    ended: Option<String>,
}

/// Tasks that differ only in their numbers, which a table folds into one row.
struct Tasks {
    model: Task,
    ids: Option<(TaskRange, TaskSet)>,
}

fn moment(moment: Timestamp) -> String {
    moment.local().strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

impl Tasks {
    fn of_row(row: &Row, submissions: &mut Repeated) -> Tasks {
        let status = match row.state.phase {
            _ if row.state.deleting => "stopping",
            Phase::Waiting if row.state.holds.is_empty() => "waiting",
            Phase::Waiting => "held",
            Phase::Error => "error",
            Phase::Suspended(_) => "suspended",
            Phase::Running | Phase::Finished => "running",
        };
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
            started: row.run.as_ref().map(|run| moment(run.started)),
            ended: None,
        };
        Tasks { model, ids: row.tasks.clone() }
    }

    fn of_ending(ending: &Ending, submissions: &mut Repeated) -> Tasks {
        let (status, reason) = match &ending.outcome {
            Outcome::Withdrawn | Outcome::Ran { deleted: true, .. } => ("deleted", ending.error.clone()),
            Outcome::Ran { status: Status::Exited(0), reason: None, .. } => ("done", None),
            Outcome::Ran { reason, .. } => ("failed", reason.clone()),
            Outcome::Failed { reason, .. } => ("failed", Some(reason.clone())),
        };
        let run = if let Outcome::Ran { instance, slots, began, .. } = &ending.outcome {
            Some((instance, *slots, *began))
        } else {
            None
        };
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
            started: run.map(|(.., began)| moment(began)),
            ended: Some(moment(ending.ended)),
        };
        Tasks { model, ids: ending.array.map(|range| (range, ending.tasks.clone())) }
    }
}

/// Only tasks with one of these statuses are shown, unless there are none.
pub fn jobs(listing: &Listing, statuses: &[String], form: Form) -> String {
    let (mut all, mut submissions) =
        (Vec::with_capacity(listing.finished.len() + listing.rows.len()), Repeated::new(moment));
    all.extend(listing.finished.iter().map(|ending| Tasks::of_ending(ending, &mut submissions)));
    all.extend(listing.rows.iter().map(|row| Tasks::of_row(row, &mut submissions)));
    all.retain(|tasks| statuses.is_empty() || statuses.iter().any(|status| status == tasks.model.status));
    all.sort_by_key(|tasks| (tasks.model.id, tasks.ids.as_ref().map(|(_, set)| set.first())));
    if form == Form::Json {
        let mut tasks = Vec::with_capacity(all.len());
        for Tasks { model, ids } in all {
            match ids {
                Some((range, set)) => {
                    tasks.extend(set.numbers().map(|at| Task { task: Some(range.task_at(at)), ..model.clone() }));
                }
                None => tasks.push(model),
            }
        }
        tasks.sort_by_key(|task| (task.id, task.task));
        return json(&tasks);
    } else if all.is_empty() {
        return "No jobs.\n".to_owned();
    }
    let row = |Tasks { model, ids }: Tasks| {
        let colour = match model.status {
            "running" | "done" => Color::Green,
            "error" | "failed" => Color::Red,
            _ => Color::Yellow,
        };
        let since = model.ended.or(model.started).unwrap_or(model.submitted).replace('T', " ");
        let (id, tasks) = (Cell::new(model.id), or_blank(ids.map(|(range, set)| range.describe(&set))));
        let state = Cell::new_owned(if model.state == "z" {
            model.status.to_owned()
        } else {
            format!("{} ({})", model.status, model.state)
        })
        .fg(colour);
        let held = model
            .ids
            .iter()
            .map(|(name, ids)| format!("{name} {}", ids.join(",")))
            .reduce(|all, next| all + "; " + &next);
        vec![
            id,
            tasks,
            Cell::new_owned(model.name),
            Cell::new_owned(model.owner),
            state,
            or_blank(since.get(..19)),
            or_blank(model.queue),
            or_blank(model.slots),
            or_blank(model.exit_status),
            or_blank(model.memory.map(|bytes| format::size(bytes as f64, 1))),
            or_blank(model.reason.map(|reason| reason.replace(char::is_control, " ")).or(held)),
        ]
    };
    table(
        &["JOB", "TASKS", "NAME", "OWNER", "STATE", "SINCE", "QUEUE", "SLOTS", "EXIT", "MEMORY", "NOTE"],
        all.into_iter().map(row),
        form,
    )
}
