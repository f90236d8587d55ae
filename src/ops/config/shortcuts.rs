//! Complexes' shortcuts in a change become their names, so that no list holds one resource under both.

use crate::model::complex::Complexes;
use crate::model::config::{Kind, Object};
use crate::protocol::Change;
use crate::syntax::config::quota;
use crate::syntax::config::shape::{PerHost, key, split_pairs};
use crate::syntax::join;

pub(super) fn expand(change: &mut Change, complexes: &Complexes) {
    match change {
        Change::Add(kind, objects) | Change::Modify(kind, objects) | Change::ReplaceAll(kind, objects) => {
            for object in objects {
                in_object(*kind, object, complexes);
            }
        }
        Change::Edit { fields, .. } => {
            for (_, value) in fields.iter_mut().filter(|(field, _)| field == "complex_values" || field == "limit") {
                in_value(value, complexes);
            }
        }
        Change::Set(settings) => {
            let of_values = settings.iter_mut().map(|(path, _)| path).filter(|path| path.field == "complex_values");
            for name in of_values.flat_map(|path| &mut path.entry) {
                *name = full_name(name, complexes).to_owned();
            }
        }
        _ => {}
    }
}

fn in_object(kind: Kind, object: &mut Object, complexes: &Complexes) {
    if let Some(value) = object.fields.get_mut("complex_values") {
        in_value(value, complexes);
    }
    if let (Kind::QuotaSet, Ok(mut rules)) = (kind, quota::rules(object)) {
        for (name, _) in rules.iter_mut().flat_map(|rule| &mut rule.limits) {
            *name = full_name(name, complexes).to_owned();
        }
        quota::set_rules(object, &rules);
    }
}

/// What cannot be read is left for the checks to refuse.
fn in_value(value: &mut String, complexes: &Complexes) {
    let Ok(mut values) = PerHost::parse(value) else { return };
    for list in values.values_mut() {
        let pairs = split_pairs(list);
        if pairs.iter().any(|pair| full_name(key(pair), complexes) != key(pair)) {
            let expanded = |pair: &str| format!("{}{}", full_name(key(pair), complexes), &pair[key(pair).len()..]);
            *list = join(pairs.into_iter().map(expanded), ",");
        }
    }
    *value = values.to_string();
}

fn full_name<'a>(name: &'a str, complexes: &'a Complexes) -> &'a str {
    complexes.named(name).map_or(name, |complex| &complex.name)
}
