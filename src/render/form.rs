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
    table.trim_fmt() + "\n"
}

pub(super) fn or_blank(value: Option<impl ToString>) -> Cell {
    Cell::new(value.map_or(String::new(), |value| value.to_string()))
}
