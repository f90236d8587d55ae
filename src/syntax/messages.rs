//! An event as a line of `spool/qmaster/messages`, in Grid Engine's five columns.

use super::format;
use crate::model::event::{Event, EventKind};

pub fn sentence(Event { user, host, text, .. }: &Event) -> String {
    user.as_ref().map_or_else(|| text.clone(), |user| format!("{user}@{host} {text}"))
}

pub fn line(event: &Event) -> String {
    let level = match event.kind {
        EventKind::Hook | EventKind::Mail => 'E',
        EventKind::Kill | EventKind::Host if event.user.is_none() => 'W',
        _ => 'I',
    };
    format!(
        "{}|worker|{}|{level}|{}\n",
        format::listing_time(event.time),
        column(&event.host),
        column(&sentence(event))
    )
}

/// Users' text can neither end the line nor add a column.
fn column(text: &str) -> String {
    text.replace(|sign: char| sign.is_control() || ['\u{2028}', '\u{2029}'].contains(&sign), " ").replace('|', "¦")
}
