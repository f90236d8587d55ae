//! The fields of configuration objects: their meanings from the manual's text, and their types and defaults from the schema.

use super::roff;
use super::source::{Block, Page};
use crate::model::config::Kind;
use crate::syntax::config::ignored;
use crate::syntax::config::schema::{Field, Schema};
use crate::syntax::config::shape::Shape;

pub const FIELDS: &str = "FIELDS";

const OBJECTS: [(&str, Kind); 11] = [
    ("queue_conf", Kind::Queue),
    ("host_conf", Kind::Host),
    ("hostgroup", Kind::HostGroup),
    ("sge_conf", Kind::Settings),
    ("sched_conf", Kind::Scheduler),
    ("complex", Kind::Complex),
    ("sge_pe", Kind::Environment),
    ("access_list", Kind::UserSet),
    ("project", Kind::Project),
    ("sge_user", Kind::User),
    ("calendar_conf", Kind::Calendar),
];

fn schema_of(page: &Page) -> Option<Schema> {
    OBJECTS.iter().find(|(name, _)| *name == page.name).map(|(_, kind)| Schema::of(*kind))
}

/// An entry may name several fields, which then have one type and one default.
pub fn section(page: &Page) -> String {
    let Some(schema) = schema_of(page) else { return roff::blocks(page.under(FIELDS)) };
    let mut markup = String::new();
    for block in page.under(FIELDS) {
        let Block::Entry { term, meaning } = block else { continue };
        markup += &match schema.field(term.split(',').next().unwrap_or(term)) {
            Ok(Field(_, default, shape)) => {
                roff::entry(term, &format!("{meaning} ({}default: {default})", takes(shape)))
            }
            Err(_) => roff::entry(term, meaning),
        };
    }
    let names = schema.fields.iter().map(|field| field.0);
    let ignored = Vec::from_iter(names.filter(|name| ignored::is_field(schema.kind, name)));
    if !ignored.is_empty() {
        markup += &roff::paragraph(&format!("Stored and shown, but without effect: {}.", ignored.join(", ")));
    }
    markup
}

fn takes(shape: &Shape) -> String {
    let text = match shape {
        Shape::Text | Shape::Subordinates => return String::new(),
        Shape::Choice(choices) => &format!("one of {}", choices.join(", ")),
        Shape::Count => "a whole number",
        Shape::Integer => "an integer",
        Shape::Real => "a number",
        Shape::Bool => "TRUE or FALSE",
        Shape::Time => "seconds, or h:m:s",
        Shape::Memory => "bytes, or with K, M, G or T",
        Shape::Names | Shape::CommaNames => "a list",
        Shape::Pairs => "a list of name=value",
    };
    format!("{text}; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_that_has_an_effect_is_explained_once() {
        let pages = Vec::from_iter(super::super::source::pages().filter_map(|page| Some((schema_of(&page)?, page))));
        assert_eq!(pages.len(), OBJECTS.len());
        for (schema, page) in pages {
            let mut explained = Vec::new();
            for block in page.under(FIELDS) {
                let Block::Entry { term, .. } = block else { panic!("{}: {block:?}", page.name) };
                let fields = Vec::from_iter(term.split(", ").filter(|name| Some(*name) != schema.name_key));
                let fields = Vec::from_iter(fields.iter().map(|name| schema.field(name).unwrap()));
                let is_like_first = |field: &&Field| field.1 == fields[0].1 && takes(&field.2) == takes(&fields[0].2);
                assert!(fields.iter().all(is_like_first), "{term}");
                explained.extend(fields.iter().map(|field| field.0));
            }
            let names = schema.fields.iter().map(|field| field.0);
            let mut wanted = Vec::from_iter(names.filter(|name| !ignored::is_field(schema.kind, name)));
            explained.sort_unstable();
            wanted.sort_unstable();
            assert_eq!(explained, wanted, "{}", page.name);
        }
    }
}
