//! The differences between two configurations, by their paths in the YAML document.

use serde_yaml::{Mapping, Value};

use super::put;
use crate::model::config::{Config, Kind};
use crate::syntax::config::schema::Schema;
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

/// Grid Engine's defaults that few would choose: each field, what its default does, and a better value.
const POOR_DEFAULTS: [(&str, &str, &str); 3] = [
    ("shell_start_mode", "a script's #! line is ignored", "unix_behavior"),
    ("load_thresholds", "slots stay empty while a host's load is high", "{}"),
    ("slots", "it runs one job on each host", "NUMBER"),
];

/// What a file does by leaving things out, and its writer is unlikely to mean.
pub fn surprises(old: &Config, new: &Config) -> Vec<String> {
    let (schema, mut surprises) = (Schema::of(Kind::Queue), Vec::new());
    for queue in new.all(Kind::Queue) {
        for (field, effect, better) in
            POOR_DEFAULTS.into_iter().filter(|(field, ..)| !queue.fields.contains_key(*field))
        {
            let (name, default) = (&queue.name, schema.value(queue, field));
            if old.get(Kind::Queue, name).is_none_or(|before| schema.value(before, field) != default) {
                surprises.push(format!(
                    "queue {name} gets Grid Engine's default {field}, {default}, so {effect}. Consider \"{field}: {better}\""
                ));
            }
        }
    }
    if old.all(Kind::Manager).next().is_some() && new.all(Kind::Manager).next().is_none() {
        surprises.push(
            "the file has no managers, so it removes the last one. Only the spool's owner can manage it then"
                .to_owned(),
        );
    }
    surprises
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
