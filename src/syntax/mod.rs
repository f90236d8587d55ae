//! Texts, mostly Grid Engine's, to and from `model`.

pub mod accounting;
pub mod arguments;
pub mod cache_rows;
pub mod config;
pub mod directives;
pub mod format;
pub mod host_names;
pub mod job_list;
pub mod job_options;
pub mod jsv;
pub mod messages;
pub mod options;
pub mod resolve;
#[cfg(test)]
mod round_trips;
pub mod route;
pub mod setting_path;
mod successors;
pub mod swf;
pub mod yaml;

use std::borrow::Cow;

/// A file's text, whichever Unicode form an editor saved it in.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

pub fn is_none(text: &str) -> bool {
    text.eq_ignore_ascii_case("none")
}

/// The items of a list that commas or blanks separate; `NONE` is the empty list.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let list = if is_none(text.trim()) { "" } else { text };
    list.split(|sign: char| sign == ',' || sign.is_whitespace()).filter(|item| !item.is_empty())
}

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
