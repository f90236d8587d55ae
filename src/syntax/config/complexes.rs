//! The table of `qconf -sc`.

use super::schema::Schema;
use super::{Loaded, TextError};
use crate::model::collections::SortIndirectly;
use crate::model::config::{Kind, Object};
use crate::model::dialect::Dialect;
use crate::model::limits;

/// Each title, with the least width of its column.
const COLUMNS: [(&str, usize); 8] = [
    ("#name", 19),
    ("shortcut", 10),
    ("type", 9),
    ("relop", 5),
    ("requestable", 11),
    ("consumable", 10),
    ("default", 8),
    ("urgency", 7),
];

/// Univa's further columns, each with the one value that it has here.
const UNIVA_COLUMNS: [(&str, &str); 4] =
    [("aapre", "NO"), ("affinity", "0.000000"), ("do_report", "YES"), ("is_static", "NO")];

/// Such columns are no news when they come back as they were shown.
fn says_more(further: &[&str]) -> bool {
    let is_same = |(word, (_, ours)): (&&str, (&str, &str))| word.eq_ignore_ascii_case(ours) || word.parse() == Ok(0.0);
    further.len() > UNIVA_COLUMNS.len() || !further.iter().zip(UNIVA_COLUMNS).all(is_same)
}

pub(super) fn parse(lines: &[(usize, String)]) -> Result<Loaded, TextError> {
    let mut loaded = Loaded::default();
    for (number, line) in lines {
        let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let object = parse_row(&words).map_err(TextError::at(*number))?;
        if loaded.objects.iter().any(|earlier| earlier.name == object.name) {
            return Err(TextError::at(*number)(format!(
                "complex \"{}\" already exists on an earlier line",
                object.name
            )));
        }
        if says_more(words.get(COLUMNS.len()..).unwrap_or_default()) && loaded.dropped.is_empty() {
            loaded.dropped.push("the columns after urgency".to_owned());
        }
        loaded.objects.push(object);
    }
    Ok(loaded)
}

pub(super) fn parse_row(words: &[&str]) -> Result<Object, String> {
    let (name, values) = words.split_first().unwrap_or((&"", &[]));
    let schema = Schema::of(Kind::Complex);
    if values.len() < schema.fields.len() {
        return Err(format!("complex \"{name}\" has {} of the {} columns", words.len(), COLUMNS.len()));
    }
    let mut object = Object::named(name);
    for (field, value) in schema.fields.iter().zip(values) {
        let value = match (field.0, value.to_ascii_lowercase().as_str()) {
            ("requestable" | "consumable", "y") => "YES",
            ("requestable" | "consumable", "n") => "NO",
            ("requestable", "f") => "FORCED",
            ("consumable", "j") => "JOB",
            _ => value,
        };
        schema.assign(&mut object, field.0, value).map_err(|problem| format!("complex \"{name}\": {problem}"))?;
    }
    Ok(object)
}

pub fn row(object: &Object) -> Vec<&str> {
    let schema = Schema::of(Kind::Complex);
    std::iter::once(object.name.as_str())
        .chain(schema.fields.iter().map(|field| schema.value(object, field.0)))
        .collect()
}

pub fn print(objects: &[Object], dialect: Dialect) -> String {
    let further = if dialect == Dialect::Univa { &UNIVA_COLUMNS[..] } else { &[] };
    let columns = Vec::from_iter(COLUMNS.into_iter().chain(further.iter().map(|(title, _)| (*title, title.len()))));
    let whole_row = |object| row(object).into_iter().chain(further.iter().map(|(_, value)| *value)).collect();
    let mut rows: Vec<Vec<&str>> = objects.iter().map(whole_row).collect();
    rows.sort_indirectly(Ord::cmp);
    // The first three columns and the default keep two blanks more than their longest value needs.
    let width = |column: usize| {
        let margin = if matches!(column, 0..=2 | 6) { 3 } else { 0 };
        rows.iter().map(|row| row[column].len() + margin).fold(columns[column].1, usize::max).min(limits::COLUMN)
    };
    let widths: Vec<usize> = (0..columns.len()).map(width).collect();
    let line =
        |cells: &[&str]| cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$} ")).collect::<String>();
    let header = line(&Vec::from_iter(columns.iter().map(|(title, _)| *title)));
    let body: String = rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect();
    format!(
        "{header}\n#{}\n{body}# >#< starts a comment but comments are not saved across edits --------\n",
        "-".repeat(header.len() - 1)
    )
}
