//! Configuration objects as `qconf` shows and reads them.

pub mod attribute;
pub mod automatic_users;
pub mod calendar;
pub mod complexes;
pub mod fresh;
pub mod ignored;
pub mod object;
pub mod quota;
pub mod renaming;
pub mod schema;
pub mod shape;
pub mod share_tree;
pub mod subordinates;

use crate::model::config::{Kind, Object};
use crate::model::dialect::Dialect;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}{problem}", line.map_or(String::new(), |line| format!("line {line}: ")))]
pub struct TextError {
    pub line: Option<usize>,
    pub problem: String,
}

impl TextError {
    fn at(line: usize) -> impl Fn(String) -> TextError {
        move |problem| TextError { line: Some(line), problem }
    }
}

impl From<String> for TextError {
    fn from(problem: String) -> TextError {
        TextError { line: None, problem }
    }
}

/// What a file held.
#[derive(Debug, Default, PartialEq)]
pub struct Loaded {
    pub objects: Vec<Object>,
    /// Other versions' keys, which were dropped.
    pub dropped: Vec<String>,
}

/// `name` names an object whose file does not, as for the settings.
pub fn parse(kind: Kind, file: &[u8], name: &str) -> Result<Loaded, TextError> {
    let text = super::decode(file);
    let lines = logical_lines(&text);
    match kind {
        Kind::Complex => complexes::parse(&lines),
        Kind::QuotaSet => quota::parse_sets(&lines),
        Kind::ShareTree => share_tree::parse(&lines),
        _ => object::parse(kind, &lines, name),
    }
}

/// One complex as `key value` lines.
pub fn parse_entry(file: &[u8]) -> Result<Loaded, TextError> {
    object::parse(Kind::Complex, &logical_lines(&super::decode(file)), "")
}

pub fn print_entry(complex: &Object) -> String {
    object::print(Kind::Complex, complex)
}

/// A file of `key value` lines, whatever its keys.
pub fn parse_fields(file: &[u8]) -> Vec<(String, String)> {
    logical_lines(&super::decode(file))
        .iter()
        .map(|(_, line)| key_and_value(line))
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

pub fn print(kind: Kind, objects: &[Object], fold_lines: bool) -> String {
    let text = match kind {
        Kind::Complex => return complexes::print(objects, Dialect::Sge),
        Kind::ShareTree => return objects.iter().map(share_tree::print).collect(),
        Kind::QuotaSet => objects.iter().map(quota::print_set).collect::<String>(),
        _ => objects.iter().map(|object| object::print(kind, object)).collect(),
    };
    if fold_lines { text.lines().map(fold).collect() } else { text }
}

/// Numbered lines without comments or empty lines, joined where they end in a backslash.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continued = false;
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continued &= !line.is_empty();
            continue;
        }
        let content = line.trim_end_matches(|sign: char| sign == '\\' || sign.is_whitespace());
        match lines.last_mut() {
            Some((_, joined)) if continued && joined.ends_with(',') => *joined += content,
            Some((_, joined)) if continued => *joined += &format!(" {content}"),
            _ => lines.push((number, content.to_owned())),
        }
        continued = line.ends_with('\\');
    }
    lines
}

/// A line's first word and the rest.
fn key_and_value(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(key, value)| (key, value.trim()))
}

/// Breaks a long line after commas or blanks, and indents the rest to where its second word began.
fn fold(line: &str) -> String {
    const WIDTH: usize = 80;
    let indent = line.len() - line.trim_start_matches(|sign| sign != ' ').trim_start_matches(' ').len();
    let (mut folded, mut rest) = (String::new(), line.to_owned());
    while rest.len() > WIDTH {
        let breaks =
            || rest.match_indices([',', ' ']).map(|(at, _)| at + 1).filter(|end| *end > indent && *end < rest.len());
        let Some(end) = breaks().take_while(|end| *end <= WIDTH - 2).last().or_else(|| breaks().next()) else { break };
        folded += &format!("{} \\\n", rest[..end].trim_end());
        rest = format!("{:indent$}{}", "", rest[end..].trim_start());
    }
    folded + &rest + "\n"
}
