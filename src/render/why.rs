//! `qspool why`.

use super::form::{Form, json, span};
use super::native_jobs::moment;
use crate::model::finding::Point;
use crate::model::refused_memory;
use crate::model::time::Timestamp;
use crate::protocol::{Explanation, Log};
use crate::syntax::format;

/// The last lines of a finished task's error output.
pub struct Tail<'a> {
    pub log: &'a Log,
    pub path: String,
    pub lines: Vec<String>,
}

fn refused_memory(Tail { log, lines, .. }: &Tail<'_>) -> Option<Point> {
    let limit = log.address_space?;
    if !lines.iter().any(|line| refused_memory::is_complaint(line)) {
        return None;
    }
    let whose = log.task.task.map_or("Its".to_owned(), |task| format!("Task {task}'s"));
    Some(Point::new(format!(
        "{whose} errors speak of memory, and h_vmem limited its address space to {}. A retry needs more, as with `qspool retry -l h_vmem=MORE {}`.",
        format::size(limit, 3),
        log.task.job
    )))
}

fn expected_start(start: Option<Timestamp>, now: Timestamp) -> String {
    let Some(start) = start else { return "Expected start: unknown.".to_owned() };
    match start.since(now).as_secs() {
        0 => "Expected start: at the next scheduling pass.".to_owned(),
        seconds => {
            format!("Expected start: {}, in {}.", start.local().strftime("%Y-%m-%d %H:%M"), span(seconds as f64))
        }
    }
}

pub fn explanation(
    found: &Explanation,
    start: Option<Timestamp>,
    tails: &[Tail<'_>],
    now: Timestamp,
    form: Form,
) -> String {
    let Explanation { id, name, .. } = found;
    let mut points = found.points.clone();
    points.extend(tails.iter().find_map(refused_memory));
    if form == Form::Json {
        let (path, lines) = tails.first().map(|tail| (&tail.path, &tail.lines)).unzip();
        let each = |tail: &Tail<'_>| serde_json::json!({"task": tail.log.task.task, "error_file": tail.path, "error_tail": tail.lines});
        let all = Vec::from_iter(tails.iter().map(each));
        return json(&serde_json::json!({
            "id": id, "name": name, "points": points, "error_file": path, "error_tail": lines, "error_tails": all,
            "expected_start": start.map(moment)
        }));
    }
    let mut lines = vec![format!("Job {id} ({name})")];
    for Point { text, cure } in &points {
        lines.push(format!("  {text}"));
        lines.extend(cure.iter().map(|command| format!("    Try: {command}")));
    }
    lines.extend(found.has_waiting_tasks.then(|| format!("  {}", expected_start(start, now))));
    for tail in tails.iter().filter(|tail| !tail.lines.is_empty()) {
        lines.push(format!("  The end of {}:", tail.path));
        lines.extend(tail.lines.iter().map(|line| format!("    {line}")));
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}
