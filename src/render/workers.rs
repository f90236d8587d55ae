//! Workers in Slurm, for `qspool host list`, `top`, `why` and `doctor`.

use comfy_table::{Cell, Color};

use super::form::{Form, figure, printable, table};
use crate::model::worker::{FailureStreak, Stage, WorkerStatus};
use crate::syntax::format;

fn word(stage: Stage) -> &'static str {
    match stage {
        Stage::Waiting => "waiting",
        Stage::Starting => "starting",
        Stage::Running => "running",
        Stage::Draining => "draining",
        Stage::Suspended => "suspended",
        Stage::Unreachable => "unreachable",
        Stage::Leaving => "leaving",
    }
}

/// Such as `waiting: Priority` or `running, 03:10:00 left`.
pub fn state(worker: &WorkerStatus) -> String {
    match (&worker.reason, worker.time_left) {
        (Some(reason), _) => format!("{}: {reason}", word(worker.stage)),
        (None, Some(left)) if worker.stage != Stage::Leaving => {
            format!("{}, {} left", word(worker.stage), format::clock(left.as_secs_f64()))
        }
        (None, _) => word(worker.stage).to_owned(),
    }
}

fn name(worker: &WorkerStatus) -> String {
    worker.slurm_id.as_ref().map_or("A worker".to_owned(), |id| format!("Worker {id}"))
}

pub fn sentence(worker: &WorkerStatus) -> String {
    let mut text = format!("{} is {}", name(worker), state(worker));
    if worker.stage == Stage::Running {
        text += &format!(", with {} of its {} slots in use", worker.used, worker.slots);
        if worker.is_in_last_tenth {
            text += "; it starts only jobs whose h_rt fits into that time";
        }
    } else if worker.is_stuck() {
        text += ", and Slurm will not start it as things are";
    }
    text + "."
}

pub fn streak(streak @ FailureStreak { host, user, failures, reason, .. }: &FailureStreak) -> String {
    let how = if *failures == 1 { "has failed".to_owned() } else { format!("has failed {failures} times in a row") };
    let next = format::listing_time(streak.next_try());
    format!("{user}'s worker on {host} {how} ({reason}), and no other is asked for before {next}")
}

pub fn as_json(worker: &WorkerStatus) -> serde_json::Value {
    serde_json::json!({
        "slurm_job": worker.slurm_id,
        "user": worker.user,
        "state": word(worker.stage),
        "reason": worker.reason,
        "node": worker.node,
        "slots": worker.slots,
        "used": worker.used,
        "seconds_left": worker.time_left.map(|left| left.as_secs()),
    })
}

/// What follows the table of hosts.
pub fn listing(workers: &[WorkerStatus], streaks: &[FailureStreak], form: Form) -> String {
    let row = |worker: &WorkerStatus| {
        let colour = match worker.stage {
            Stage::Running => Color::Green,
            Stage::Unreachable => Color::Red,
            _ => Color::Yellow,
        };
        let [id, node] = [&worker.slurm_id, &worker.node].map(|text| printable(text.as_deref().unwrap_or("-")));
        let (host, user, state) = (Cell::new(&worker.host), printable(&worker.user), printable(&state(worker)));
        vec![id, host, user, node, figure(worker.used), figure(worker.slots), state.fg(colour)]
    };
    let mut text = String::new();
    if !workers.is_empty() {
        let titles = ["WORKER", "HOST", "USER", "NODE", "USED", "SLOTS", "STATE"];
        text = format!("\n{}", table(&titles, workers.iter().map(row), form));
    }
    for failing in streaks {
        text += &format!("\n{}.\n", streak(failing).replace(char::is_control, " "));
    }
    text
}
