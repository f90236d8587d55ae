//! Complexes, each of which must agree with itself and the others.

use super::Resolved;
use super::fields::{Fields, global};
use crate::model::complex::{Complex, Complexes, Debit, Requestable};
use crate::model::config::{Config, Kind, Object};
use crate::model::resource_map;
use crate::model::value::{Relation, ValueType};
use crate::syntax::is_none;

pub fn resolve(config: &Config) -> Resolved<Complexes> {
    let (mut complexes, marked) = (Complexes::default(), marked_as_gpus(&global(config, Kind::Settings)));
    for fields in config.all(Kind::Complex).map(|object| Fields::of(config, Kind::Complex, object)) {
        let mut complex = complex(&fields)?;
        complex.is_of_gpus = complex.kind == ValueType::Map
            && (resource_map::names_gpus(&complex.name)
                || marked.contains(&complex.name)
                || marked.contains(&complex.shortcut));
        if let Some(other) = complexes.named(&complex.name).or_else(|| complexes.named(&complex.shortcut)) {
            return Err(fields.error(None, format!("its name or shortcut already exists, in \"{}\"", other.name)));
        }
        complexes.add(complex);
    }
    Ok(complexes)
}

/// The names in `GPU_RESOURCES`, from the cluster's settings.
pub fn marked_as_gpus(settings: &Object) -> Vec<String> {
    Fields::of(&Config::default(), Kind::Settings, settings).names("qmaster_params", "GPU_RESOURCES")
}

fn complex(fields: &Fields<'_>) -> Resolved<Complex> {
    let kind = match fields.text("type") {
        "DOUBLE" => ValueType::Double,
        "TIME" => ValueType::Time,
        "MEMORY" => ValueType::Memory,
        "BOOL" => ValueType::Bool,
        "STRING" => ValueType::String,
        "CSTRING" => ValueType::CaselessString,
        "RESTRING" => ValueType::PatternString,
        "HOST" => ValueType::Host,
        "RSMAP" => ValueType::Map,
        _ => ValueType::Int,
    };
    let relation = match fields.text("relop") {
        "==" => Relation::Equal,
        "!=" => Relation::Unequal,
        "<" => Relation::Less,
        ">" => Relation::Greater,
        ">=" => Relation::AtLeast,
        "EXCL" => Relation::Exclusive,
        _ => Relation::AtMost,
    };
    let requestable = match fields.text("requestable") {
        "NO" => Requestable::No,
        "FORCED" => Requestable::Forced,
        _ => Requestable::Yes,
    };
    let consumable = match fields.text("consumable") {
        "YES" => Some(Debit::PerSlot),
        "JOB" => Some(Debit::PerJob),
        "HOST" => Some(Debit::Once),
        _ => None,
    };
    let contradiction = if !kind.is_numeric() && consumable.is_some() {
        Some("text cannot be consumable")
    } else if !kind.is_numeric() && !matches!(relation, Relation::Equal | Relation::Unequal) {
        Some("text compares only by == or !=")
    } else if relation == Relation::Exclusive && (kind != ValueType::Bool || consumable.is_none()) {
        Some("EXCL needs a consumable BOOL")
    } else if consumable.is_some() && !matches!(relation, Relation::AtMost | Relation::Exclusive) {
        Some("a consumable compares by <=")
    } else if fields.object.name == "slots" && (consumable != Some(Debit::PerSlot) || kind != ValueType::Int) {
        Some("it must stay a consumable INT")
    } else {
        None
    };
    if let Some(contradiction) = contradiction {
        return Err(fields.error(None, contradiction));
    }
    let number = |kind: ValueType| move |text: &str| if is_none(text) { Some(0.0) } else { kind.parse(text)?.number() };
    Ok(Complex {
        name: fields.name(),
        shortcut: fields.optional("shortcut").unwrap_or_else(|| fields.name()),
        kind,
        relation,
        requestable,
        consumable,
        default: if kind.is_numeric() { fields.parsed("default", number(kind))? } else { 0.0 },
        urgency: fields.parsed("urgency", number(ValueType::Double))?,
        is_of_gpus: false,
    })
}
