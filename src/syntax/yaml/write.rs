//! From the configuration to YAML.

use serde_yaml::{Mapping, Value};

use super::{CHILDREN, OVERRIDES, REMOVED, RULES, SECTIONS, SHARES, is_list_of_names};
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::share_tree::Node;
use crate::model::value::parse_bool;
use crate::syntax::config::schema::{Field, Schema, VIA};
use crate::syntax::config::shape::{PerHost, Shape};
use crate::syntax::config::{automatic_users, complexes, fresh, quota, share_tree};

pub fn export(config: &Config) -> String {
    let part = |entry: (Value, Value)| serde_yaml::to_string(&Mapping::from_iter([entry])).unwrap_or_default();
    document(config).into_iter().map(part).collect::<Vec<_>>().join("\n")
}

pub fn document(config: &Config) -> Mapping {
    let is_empty = |value: &Value| {
        value.as_mapping().is_some_and(Mapping::is_empty) || value.as_sequence().is_some_and(Vec::is_empty)
    };
    SECTIONS
        .iter()
        .map(|(name, kind)| (Value::from(*name), section(config, *kind)))
        .filter(|(_, value)| !is_empty(value))
        .collect()
}

fn section(config: &Config, kind: Kind) -> Value {
    let by_name = |objects: Vec<&Object>| {
        objects.into_iter().map(|object| (Value::from(&*object.name), fields(kind, object).into())).collect::<Mapping>()
    };
    let (sorted, global) = (config.sorted(kind), config.get(kind, GLOBAL));
    Value::Mapping(match kind {
        _ if is_list_of_names(kind) => {
            let item = |object: &Object| -> Value {
                if object.fields.is_empty() { object.name.as_str().into() } else { by_name(vec![object]).into() }
            };
            return sorted.into_iter().map(item).collect();
        }
        Kind::Settings | Kind::Scheduler => {
            let mut own = global.map_or(Mapping::new(), |global| fields(kind, global));
            let hosts = by_name(sorted.into_iter().filter(|object| object.name != GLOBAL).collect());
            own.extend((!hosts.is_empty()).then(|| (OVERRIDES.into(), hosts.into())));
            own
        }
        Kind::Complex => {
            let standard = fresh::standard_complexes();
            let mut changed = by_name(
                sorted
                    .into_iter()
                    .filter(|object| !fresh::is_reserved_memory(object))
                    .filter(|object| standard.iter().all(|known| complexes::row(known) != complexes::row(object)))
                    .collect(),
            );
            changed.extend(
                standard
                    .iter()
                    .filter(|known| config.get(kind, &known.name).is_none())
                    .map(|gone| (gone.name.as_str().into(), REMOVED.into())),
            );
            changed
        }
        Kind::Host => {
            by_name(sorted.into_iter().filter(|host| host.name != GLOBAL || !fields(kind, host).is_empty()).collect())
        }
        Kind::User => by_name(sorted.into_iter().filter(|user| !automatic_users::is_automatic(config, user)).collect()),
        Kind::QuotaSet => by_name(config.all(kind).collect()),
        Kind::ShareTree => global
            .and_then(|object| share_tree::tree(object).ok())
            .map_or(Mapping::new(), |root| nodes(std::slice::from_ref(&root))),
        _ => by_name(sorted),
    })
}

fn nodes(siblings: &[Node]) -> Mapping {
    let inner = |node: &Node| {
        Mapping::from_iter([(SHARES.into(), node.shares.into()), (CHILDREN.into(), nodes(&node.children).into())])
    };
    siblings
        .iter()
        .map(|node| {
            (node.name.as_str().into(), if node.children.is_empty() { node.shares.into() } else { inner(node).into() })
        })
        .collect()
}

fn fields(kind: Kind, object: &Object) -> Mapping {
    let schema = Schema::of(kind);
    let (mut own, mut overrides) =
        (Mapping::from_iter(object.fields.get(VIA).map(|via| (VIA.into(), via.as_str().into()))), Mapping::new());
    // A host's own settings say what differs from the cluster's, whatever the defaults are.
    let is_sparse = kind == Kind::Settings && object.name != GLOBAL;
    // A standard complex says what differs from the standard.
    let standard = (kind == Kind::Complex)
        .then(fresh::standard_complexes)
        .into_iter()
        .flatten()
        .find(|known| known.name == object.name);
    for Field(name, default, shape) in schema.fields {
        let default = standard.as_ref().map_or(*default, |standard| schema.value(standard, name));
        let text = schema.value(object, name);
        let per_host = schema.varies_by_host(name).then(|| PerHost::parse(text).ok()).flatten();
        let plain = typed(*shape, per_host.as_ref().map_or(text, |values| &values.default));
        let is_told = if is_sparse { object.fields.contains_key(*name) } else { plain != typed(*shape, default) };
        if is_told || matches!((kind, *name), (Kind::Complex, "type") | (Kind::QuotaSet, "enabled")) {
            own.insert((*name).into(), plain);
        }
        for (place, value) in per_host.into_iter().flat_map(|values| values.overrides) {
            let entry = overrides.entry(place.into()).or_insert(Mapping::new().into());
            entry.as_mapping_mut().map(|fields| fields.insert((*name).into(), typed(*shape, &value)));
        }
    }
    own.extend((!overrides.is_empty()).then(|| (OVERRIDES.into(), overrides.into())));
    own.extend((kind == Kind::QuotaSet).then(|| (RULES.into(), quota::rule_texts(object).collect())));
    own
}

/// A number only if it would be written back just as it is.
fn scalar(text: &str) -> Value {
    text.parse::<i64>().ok().filter(|number| number.to_string() == text).map_or_else(|| text.into(), Value::from)
}

fn typed(shape: Shape, text: &str) -> Value {
    let entries = || shape.split(text).unwrap_or_default();
    match shape {
        Shape::Bool => parse_bool(text).map_or_else(|| text.into(), Value::from),
        Shape::Real => text.parse::<f64>().map_or_else(|_| text.into(), Value::from),
        Shape::Names | Shape::CommaNames => entries().iter().map(String::as_str).collect(),
        Shape::Pairs => Value::Mapping(
            entries()
                .iter()
                .filter_map(|pair| pair.split_once('='))
                .map(|(name, value)| (name.into(), scalar(value)))
                .collect(),
        ),
        _ => scalar(text),
    }
}
