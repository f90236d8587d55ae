//! What our own commands print: tables for people, and JSON for programs.

use comfy_table::{Attribute, Cell, Table, presets};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    Coloured,
    Json,
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

pub(super) fn table(titles: &[&str], rows: impl Iterator<Item = Vec<Cell>>, form: Form) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(titles.iter().map(|title| Cell::new(title).add_attribute(Attribute::Bold)))
        .add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if form == Form::Plain {
        table.force_no_tty();
    }
    let mut text = String::new();
    for line in table.lines() {
        text += line.trim_end();
        text.push('\n');
    }
    text
}

pub(super) fn or_blank(value: Option<impl ToString>) -> Cell {
    Cell::new_owned(value.map_or(String::new(), |value| value.to_string()))
}

/// As long as `part` is of `width` cells, in eighths of a cell.
pub(super) fn bar(part: f64, width: usize) -> String {
    let eighths = (part.clamp(0.0, 1.0) * 8.0 * width as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

pub(super) fn percent(part: f64) -> String {
    format!("{:.0}%", 100.0 * part)
}

/// For JSON, where further digits would only be noise.
pub(super) fn to_thousandths(figure: f64) -> f64 {
    (figure * 1000.0).round() / 1000.0
}

/// For people: `45s`, `12m 5s`, `3h 20m`, `2d 4h`.
pub(super) fn span(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 => format!("{seconds:.1}s"),
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {}s", whole / 60, whole % 60),
        whole @ ..86_400 => format!("{}h {}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d {}h", whole / 86_400, whole / 3600 % 24),
    }
}

pub(super) fn figure(text: impl ToString) -> Cell {
    Cell::new(text.to_string()).set_alignment(comfy_table::CellAlignment::Right)
}

/// Others' text, which must not steer the terminal.
pub(super) fn printable(text: &str) -> Cell {
    Cell::new(text.replace(char::is_control, " "))
}

/// So that a spreadsheet takes it for text and not for a formula.
pub(super) fn inert(text: &str) -> String {
    let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

pub(super) fn csv<'a, Row: IntoIterator<Item = String>>(
    titles: Option<impl IntoIterator<Item = &'a str>>,
    rows: impl Iterator<Item = Row>,
) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail.
    if let Some(titles) = titles {
        _ = writer.write_record(titles);
    }
    for row in rows {
        _ = writer.write_record(row);
    }
    String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default()
}
