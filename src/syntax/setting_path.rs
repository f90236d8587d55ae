//! The names that `qspool config set` takes: paths in the YAML document, whose steps are between slashes or dots.

use super::config::attribute;
use super::config::schema::Schema;
use super::config::shape::{Shape, key};
use super::{items, yaml};
use crate::model::config::{Edit, GLOBAL, Kind, Object, SettingPath};

const SEPARATORS: [char; 2] = ['/', '.'];

fn first_step(path: &str) -> (&str, Option<&str>) {
    path.split_once(SEPARATORS).map_or((path, None), |(first, rest)| (first, Some(rest)))
}

/// Grid Engine keeps these lists as free text.
pub fn is_parameter_list(field: &str) -> bool {
    field.ends_with("params")
}

/// The sections `scheduler` and `settings` may be left out. Names may have dots, so one ends where a field follows.
pub fn parse(path: &str) -> Result<SettingPath, String> {
    let within = |kind, name: &str, path: &str| {
        let (field, entry) = first_step(path);
        let (name, field) = (name.to_owned(), Schema::of(kind).field(field).ok()?.0.to_owned());
        Some(SettingPath { kind, name, field, entry: entry.map(str::to_owned) })
    };
    let (section, rest) = first_step(path);
    let found = match yaml::SECTIONS.iter().find(|(name, _)| *name == section).zip(rest) {
        Some(((_, kind @ (Kind::Scheduler | Kind::Settings)), rest)) => within(*kind, GLOBAL, rest),
        Some(((_, kind), rest)) => {
            rest.match_indices(SEPARATORS).find_map(|(at, _)| within(*kind, &rest[..at], &rest[at + 1..]))
        }
        None => within(Kind::Scheduler, GLOBAL, path).or_else(|| within(Kind::Settings, GLOBAL, path)),
    };
    found.ok_or_else(|| {
        if section.chars().any(|sign| sign.is_ascii_lowercase()) {
            format!(
                "\"{path}\" is no setting. Settings are like max_reservation, params.FSPOLICY and queues.all.q.slots"
            )
        } else {
            format!("\"{path}\" needs its list in front: params.{path} for the scheduler, or qmaster_params.{path}")
        }
    })
}

pub fn apply(
    object: &mut Object,
    SettingPath { kind, field, entry, .. }: &SettingPath,
    value: Option<&str>,
) -> Result<(), String> {
    let schema = Schema::of(*kind);
    match (entry, value) {
        // Hosts' own values stay.
        (None, Some(value)) if schema.varies_by_host(field) => {
            attribute::edit(*kind, object, None, Edit::Replace, field, value).map(drop)
        }
        (None, Some(value)) => schema.assign(object, field, value),
        (None, None) => {
            object.fields.remove(field);
            Ok(())
        }
        (Some(entry), _) if is_parameter_list(field) => {
            let list = with_parameter(schema.value(object, field), entry, value)?;
            schema.assign(object, field, &list)
        }
        (Some(entry), _) if schema.field(field)?.2 == Shape::Pairs => {
            let (edit, given) =
                value.map_or((Edit::Delete, entry.clone()), |value| (Edit::Modify, format!("{entry}={value}")));
            let remarks = attribute::edit(*kind, object, None, edit, field, &given)?;
            match remarks.into_iter().next() {
                Some(remark) if edit == Edit::Delete => Err(remark),
                _ => Ok(()),
            }
        }
        (Some(entry), _) => Err(format!("{field} is no list of name=value, so it has no entry \"{entry}\"")),
    }
}

/// A setting's own name may be in either case, and that of a user or a queue behind it may not.
fn with_parameter(list: &str, name: &str, value: Option<&str>) -> Result<String, String> {
    let is_meant = |entry: &String| {
        let [(ours, behind), (theirs, rest)] =
            [name, key(entry)].map(|name| name.split_once('.').unwrap_or((name, "")));
        ours.eq_ignore_ascii_case(theirs) && behind == rest
    };
    let new = value.map(|value| format!("{name}={value}"));
    if name.is_empty() || value == Some("") || new.as_ref().is_some_and(|new| new.contains([',', ';', ' ', '\t'])) {
        return Err(format!("\"{name}\" needs one value without commas or blanks; lists of names go between colons"));
    }
    let mut entries = Vec::from_iter(items(list).flat_map(|item| item.split(';')).map(str::to_owned));
    let place = entries.iter().position(is_meant);
    entries.retain(|entry| !is_meant(entry));
    match new {
        Some(new) => entries.insert(place.unwrap_or(entries.len()), new),
        None if place.is_none() => return Err(format!("\"{name}\" is not set")),
        None => {}
    }
    Ok(Shape::CommaNames.join(entries))
}
