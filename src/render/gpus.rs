//! The list of GPUs: `qspool gpus`, `qhost -gpu`, and a pane of `qspool top`.

use comfy_table::{Cell, Color};

use super::form::{Form, figure, json, percent, printable, table};
use crate::protocol::{GpuView, Notice};
use crate::syntax::{format, join};

pub(super) const TITLES: [&str; 6] = ["HOST", "GPU", "MODEL", "MEMORY", "USE", "JOB"];

pub(super) fn cells(gpu: &GpuView) -> [String; 6] {
    let or_dash = |text: Option<String>| text.unwrap_or("-".to_owned());
    let size = |bytes: Option<u64>| or_dash(bytes.map(|bytes| format::size(bytes as f64, 1)));
    [
        gpu.host.clone(),
        gpu.id.clone(),
        or_dash(gpu.model.clone()),
        format!("{}/{}", size(gpu.memory_used), size(gpu.memory)),
        or_dash(gpu.utilisation.map(percent)),
        join(gpu.tasks.iter().map(|(task, owner)| format!("{task} ({owner})")), ", "),
    ]
}

/// A job has it, and does not compute on it just now.
pub(super) fn is_held_idle(gpu: &GpuView) -> bool {
    !gpu.tasks.is_empty() && gpu.utilisation == Some(0.0)
}

pub fn list(gpus: &[GpuView], form: Form) -> String {
    let object = |gpu: &GpuView| {
        let jobs = gpu
            .tasks
            .iter()
            .map(|(name, owner)| serde_json::json!({"id": name.job, "task": name.task, "owner": owner}));
        serde_json::json!({
            "host": gpu.host, "id": gpu.id, "model": gpu.model, "memory": gpu.memory, "memory_used": gpu.memory_used,
            "utilisation": gpu.utilisation, "jobs": Vec::from_iter(jobs),
        })
    };
    let row = |gpu: &GpuView| {
        let [host, id, model, memory, used, jobs] = cells(gpu);
        let used = if is_held_idle(gpu) { figure(used).fg(Color::Yellow) } else { figure(used) };
        vec![Cell::new(host), printable(&id), printable(&model), figure(memory), used, printable(&jobs)]
    };
    match form {
        Form::Json => json(&Vec::from_iter(gpus.iter().map(object))),
        _ if gpus.is_empty() => "No host offers a GPU.\n".to_owned(),
        _ => table(&TITLES, gpus.iter().map(row), form),
    }
}

pub fn all_lost() -> Notice {
    Notice::Remark("nvidia-smi lists no GPU, so none is offered now. Once it does, run `qspool init` again.".to_owned())
}
