//! An event as a line of `spool/qmaster/messages`, in Grid Engine's five columns.

use std::borrow::Cow;

use super::format;
use crate::model::event::{Event, EventKind};

pub fn sentence(Event { user, host, text, .. }: &Event) -> String {
    user.as_ref().map_or_else(|| text.clone(), |user| [user, "@", host, " ", text].concat())
}

pub fn add_lines<'a>(text: &mut String, events: impl IntoIterator<Item = &'a Event>) {
    // Printing a time takes longer than all the rest, and a mass deletion's events share a few.
    let mut time = (None, String::new());
    for event in events {
        if time.0 != Some(event.time) {
            time = (Some(event.time), format::listing_time(event.time));
        }
        let level = match event.kind {
            EventKind::Hook | EventKind::Mail => "E",
            EventKind::Kill | EventKind::Host if event.user.is_none() => "W",
            _ => "I",
        };
        text.extend([&time.1, "|worker|", &column(&event.host), "|", level, "|", &column(&sentence(event)), "\n"]);
    }
}

/// Users' text can neither end the line nor add a column.
fn column(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'|') {
        return text.into();
    }
    text.replace(|sign: char| sign.is_control() || ['\u{2028}', '\u{2029}'].contains(&sign), " ")
        .replace('|', "¦")
        .into()
}
