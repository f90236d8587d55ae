//! Drained hosts and disabled queues in words.

use crate::model::ids::InstanceName;
use crate::model::maintenance::{Drain, Note};
use crate::model::time::Timestamp;
use crate::protocol::{InstanceView, Notice};
use crate::syntax::{format, join};

/// `new disks (ann@login1, 03/29/2027 16:24:12)`
pub fn note(Note { by, given, reason }: &Note) -> String {
    let source = format!("{by}, {}", format::listing_time(*given));
    reason.as_ref().map_or(format!("no reason given ({source})"), |reason| {
        format!("{} ({source})", reason.replace(char::is_control, " "))
    })
}

/// With its state in Slurm's words.
pub(super) fn drain(drain: &Drain, has_jobs: bool) -> String {
    let state = match drain.pending(crate::sys::now()) {
        Some(at) => format!("drains at {}", format::listing_time(at)),
        None if has_jobs => "draining".to_owned(),
        None => "drained".to_owned(),
    };
    format!("{state}: {}", note(&drain.note))
}

/// The reason for which a queue instance was disabled, if one was given.
pub(super) fn reason(view: &InstanceView) -> Option<String> {
    view.note.as_ref().filter(|note| note.reason.is_some()).map(note)
}

/// The same, and its host's drain.
pub(super) fn closure(view: &InstanceView) -> Option<String> {
    let of_host = view.drain.as_ref().map(|it| format!("host {}", drain(it, view.used > 0)));
    Some(join(reason(view).into_iter().chain(of_host), "; ")).filter(|text| !text.is_empty())
}

pub(super) fn note_as_json(Note { by, given, reason }: &Note) -> serde_json::Value {
    serde_json::json!({"reason": reason, "by": by, "since": format::iso_time(*given)})
}

pub(super) fn drain_as_json(drain: &Drain) -> serde_json::Value {
    let mut object = note_as_json(&drain.note);
    object["at"] = drain.at.map(format::iso_time).into();
    object
}

pub fn brought_forward(host: &str, at: Timestamp) -> Notice {
    Notice::Remark(format!("{host} was to drain at {}. Without --at, it drains now.", format::listing_time(at)))
}

pub fn drained(host: &str, at: Option<Timestamp>, runs: usize) -> Notice {
    Notice::Remark(match (at, runs) {
        (Some(at), _) => format!("{host} takes only jobs whose h_rt ends before {}.", format::listing_time(at)),
        (None, 0) => format!("{host} is drained."),
        (None, 1) => format!("{host} takes no further job, and 1 still runs there."),
        (None, _) => format!("{host} takes no further job, and {runs} still run there."),
    })
}

pub fn resumed(host: &str, was_drained: bool, disabled: &[&InstanceName]) -> Notice {
    let state = if was_drained { "is no longer drained" } else { "was not drained" };
    let rest = if disabled.is_empty() { String::new() } else { format!(" Still disabled: {}", join(disabled, " ")) };
    Notice::Remark(format!("{host} {state}.{rest}"))
}
