//! Objects of `key value` lines: queues, hosts, projects, settings and most others.

use crate::model::job::is_keyword;
use std::collections::BTreeSet;

use super::schema::Schema;
use super::{Loaded, TextError, key_and_value};
use crate::model::config::{GLOBAL, Kind, Object};

/// Shown with a host, and not set.
pub const MEASURED: [&str; 2] = ["load_values", "processors"];

pub(super) fn parse(kind: Kind, lines: &[(usize, String)], name: &str) -> Result<Loaded, TextError> {
    let schema = Schema::of(kind);
    let mut object = Object::named(if schema.name_key.is_some() { "" } else { name });
    let (mut seen, mut dropped) = (BTreeSet::new(), Vec::new());
    for (number, line) in lines {
        let (key, value) = key_and_value(line);
        if !seen.insert(key) {
            return Err(TextError::at(*number)(format!("attribute \"{key}\" is given twice")));
        } else if schema.name_key == Some(key) {
            object.name = value.to_owned();
        } else if kind == Kind::Host && MEASURED.contains(&key) {
            continue;
        } else if schema.foreign.contains(&key) {
            dropped.push(key.to_owned());
        } else {
            schema.assign(&mut object, key, value).map_err(TextError::at(*number))?;
        }
    }
    match schema.name_key {
        Some(key) if object.name.is_empty() => Err(format!("required attribute \"{key}\" is missing").into()),
        None if lines.is_empty() && name == GLOBAL => Err("the file is empty".to_owned().into()),
        _ => Ok(Loaded { objects: vec![object], dropped }),
    }
}

pub(super) fn print(kind: Kind, object: &Object) -> String {
    let schema = Schema::of(kind);
    let line = |key: &str, value: &str| format!("{key:<width$} {value}\n", width = schema.column.saturating_sub(1));
    let mut text = match (kind, schema.name_key) {
        (Kind::Settings, _) => format!("#{}:\n", object.name),
        (_, key) => key.map_or(String::new(), |key| line(key, &object.name)),
    };
    // A host's own settings are only those that differ from the cluster's.
    let is_sparse = kind == Kind::Settings && object.name != GLOBAL;
    for key in schema
        .fields
        .iter()
        .map(|field| field.0)
        .filter(|key| !(is_sparse || *key == "max_advance_reservations") || object.fields.contains_key(*key))
    {
        // A single queue instance has a host in place of the list.
        text += &match object.fields.get("hostname") {
            Some(host) if key == "hostlist" => line("hostname", host),
            _ => line(key, schema.value(object, key)),
        };
        if kind == Kind::Host && key == "complex_values" {
            text.extend(MEASURED.iter().filter_map(|key| Some(line(key, object.fields.get(*key)?))));
        }
    }
    text + if kind == Kind::Settings { "\n" } else { "" }
}

/// What `qconf -sq` shows, and `qconf -aq` offers for editing.
pub fn template(kind: Kind, name: &str) -> Object {
    match kind {
        Kind::Queue => Object::named(name).with("pe_list", "make smp mpi"),
        Kind::Complex => Object::named(name).with("shortcut", name),
        Kind::ShareTree => super::share_tree::object(&super::share_tree::root()),
        Kind::QuotaSet => Object::named(name).with("limit", "to slots=0"),
        _ => Object::named(name),
    }
}

/// Refuses names that would be ambiguous in lists, patterns or the accounting file.
pub fn check_name(kind: Kind, name: &str) -> Result<(), String> {
    let bare = match kind {
        Kind::HostGroup => {
            name.strip_prefix('@').ok_or_else(|| format!("the host group's name \"{name}\" must begin with @"))?
        }
        _ => name,
    };
    let is_special =
        |sign: &char| sign.is_whitespace() || sign.is_control() || "/:'\"\\[]{}|()@%,=*?!&$#\u{fffd}".contains(*sign);
    match bare.chars().find(is_special) {
        Some(sign) => Err(format!("{sign:?} is not allowed in the name \"{name}\"")),
        None if bare.is_empty() || bare.len() > 512 => Err("a name has 1 to 512 characters".to_owned()),
        None if bare.starts_with(['.', '-']) => Err(format!("the name \"{name}\" may not begin with a dot or a dash")),
        None if is_keyword(bare) && kind != Kind::HostGroup => {
            Err(format!("the keyword \"{name}\" is not allowed as a name"))
        }
        None => Ok(()),
    }
}
