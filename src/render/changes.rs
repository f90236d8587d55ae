//! The differences between two configurations, by their paths in the YAML document.

use serde_yaml::{Mapping, Value};

use super::put;
use crate::model::config::Config;
use crate::syntax::{join, yaml};

/// One line for each thing that is added (`+`), removed (`-`) or changed (`~`).
pub fn between(old: &Config, new: &Config) -> String {
    let (mut text, old, new) = (String::new(), yaml::document(old), yaml::document(new));
    let none = Value::Mapping(Mapping::new());
    // A section that is left out is an empty one, whose objects are named one by one.
    for name in new.keys().chain(old.keys().filter(|name| !new.contains_key(name))) {
        let other = |own: Option<&Value>| own.is_some_and(Value::is_mapping).then_some(&none);
        compare(
            &mut text,
            &inline(name),
            old.get(name).or(other(new.get(name))),
            new.get(name).or(other(old.get(name))),
        );
    }
    text
}

fn compare(text: &mut String, path: &str, old: Option<&Value>, new: Option<&Value>) {
    match (old, new) {
        (Some(Value::Mapping(old)), Some(Value::Mapping(new))) => {
            for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(key))) {
                compare(text, &format!("{path}/{}", inline(key)), old.get(key), new.get(key));
            }
        }
        (Some(old), Some(new)) if old != new => put!(*text, "~ {path}: {} -> {}\n", inline(old), inline(new)),
        (Some(old), None) => put!(*text, "- {path}: {}\n", inline(old)),
        (None, Some(new)) => put!(*text, "+ {path}: {}\n", inline(new)),
        _ => {}
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Sequence(items) => format!("[{}]", join(items.iter().map(inline), ", ")),
        Value::Mapping(entries) => format!(
            "{{{}}}",
            join(entries.iter().map(|(key, value)| format!("{}: {}", inline(key), inline(value))), ", ")
        ),
        other => serde_yaml::to_string(other).unwrap_or_default().trim_end().to_owned(),
    }
}
