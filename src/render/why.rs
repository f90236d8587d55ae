//! `qspool why`.

use super::form::{Form, json};
use crate::model::finding::Point;
use crate::protocol::Explanation;

/// `tail` has the path and the last lines of a finished job's error output.
pub fn explanation(found: &Explanation, tail: Option<&(String, Vec<String>)>, form: Form) -> String {
    let Explanation { id, name, points, .. } = found;
    if form == Form::Json {
        let (path, lines) = tail.map(|(path, lines)| (path, lines)).unzip();
        return json(
            &serde_json::json!({"id": id, "name": name, "points": points, "error_file": path, "error_tail": lines}),
        );
    }
    let mut lines = vec![format!("Job {id} ({name})")];
    for Point { text, cure } in points {
        lines.push(format!("  {text}"));
        lines.extend(cure.iter().map(|command| format!("    Try: {command}")));
    }
    if let Some((path, last)) = tail.filter(|(_, last)| !last.is_empty()) {
        lines.push(format!("  The end of {path}:"));
        lines.extend(last.iter().map(|line| format!("    {line}")));
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}
