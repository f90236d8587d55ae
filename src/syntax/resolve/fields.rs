//! Reading an object's fields as typed values.

use std::str::FromStr;
use std::time::Duration;

use super::{ConfigError, Resolved};
use crate::model::access::Access;
use crate::model::complex::{Complexes, Values};
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::ids::ComplexId;
use crate::model::load::Formula;
use crate::model::time::finite_duration;
use crate::model::value::{Value, parse_bool, parse_seconds};
use crate::syntax::config::schema::Schema;
use crate::syntax::config::shape::{Shape, split_pairs};
use crate::syntax::{is_none, items};

/// The one object of a kind that has no names, such as the scheduler's configuration.
pub fn global(config: &Config, kind: Kind) -> Object {
    config.get(kind, GLOBAL).cloned().unwrap_or_else(|| Object::named(GLOBAL))
}

pub struct Fields<'a> {
    config: &'a Config,
    schema: Schema,
    pub object: &'a Object,
}

impl<'a> Fields<'a> {
    pub fn of(config: &'a Config, kind: Kind, object: &'a Object) -> Fields<'a> {
        Fields { config, schema: Schema::of(kind), object }
    }

    /// All objects of a kind, by name.
    pub fn all(config: &'a Config, kind: Kind) -> impl Iterator<Item = Fields<'a>> {
        config.sorted(kind).into_iter().map(move |object| Fields::of(config, kind, object))
    }

    pub fn name(&self) -> String {
        self.object.name.clone()
    }

    pub fn error(&self, field: impl Into<Option<&'static str>>, problem: impl Into<String>) -> ConfigError {
        let (field, problem) = (field.into(), problem.into());
        ConfigError { kind: self.schema.kind, name: self.name(), field, problem, missing: None }
    }

    pub fn text(&self, field: &'static str) -> &'a str {
        self.schema.value(self.object, field)
    }

    pub fn optional(&self, field: &'static str) -> Option<String> {
        Some(self.text(field)).filter(|text| !is_none(text)).map(str::to_owned)
    }

    pub fn parsed<T>(&self, field: &'static str, parse: impl FnOnce(&str) -> Option<T>) -> Resolved<T> {
        parse(self.text(field))
            .ok_or_else(|| self.error(field, format!("\"{}\" is not a valid value", self.text(field))))
    }

    pub fn number<T: FromStr>(&self, field: &'static str) -> Resolved<T> {
        self.parsed(field, |text| text.parse().ok())
    }

    /// A count where zero means no limit.
    pub fn limit(&self, field: &'static str) -> Resolved<Option<u32>> {
        Ok(Some(self.number(field)?).filter(|count| *count > 0))
    }

    pub fn truth(&self, field: &'static str) -> Resolved<bool> {
        // The cluster's settings are kept as they were written.
        self.parsed(field, |text| parse_bool(&Shape::Bool.normalise(text).ok()?))
    }

    pub fn duration(&self, field: &'static str) -> Resolved<Duration> {
        Ok(finite_duration(self.parsed(field, parse_seconds)?).unwrap_or(Duration::from_secs(u32::MAX.into())))
    }

    /// A command with its arguments.
    pub fn command(&self, field: &'static str) -> Resolved<Option<String>> {
        self.parsed(field, |text| shell_words::split(text).ok())?;
        Ok(self.optional(field))
    }

    /// The names and values in a list such as `PROFILE=true,MONITOR=1`.
    pub fn settings(&self, field: &'static str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        items(self.text(field))
            .flat_map(|item| item.split(';'))
            .map(|item| item.split_once('=').unwrap_or((item, "true")))
    }

    pub fn setting(&self, field: &'static str, name: &str) -> Option<&'a str> {
        self.settings(field).find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Those whose names begin so, each with the rest of its name.
    pub fn settings_behind(&self, field: &'static str, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.settings(field).filter_map(move |(key, value)| {
            let (first, rest) = key.split_at_checked(prefix.len())?;
            first.eq_ignore_ascii_case(prefix).then_some((rest, value))
        })
    }

    /// A setting that is a list between colons.
    pub fn names(&self, field: &'static str, name: &str) -> Vec<String> {
        self.setting(field, name).into_iter().flat_map(|names| names.split(':')).map(str::to_owned).collect()
    }

    pub fn parameter(&self, field: &'static str, name: &str) -> Option<bool> {
        parse_bool(self.setting(field, name)?)
    }

    /// Names of other objects, which must exist.
    pub fn references(&self, field: &'static str, kind: Kind) -> Resolved<Vec<String>> {
        let check = |name: &str| {
            self.config.get(kind, name).map(|_| name.to_owned()).ok_or_else(|| self.missing(field, kind, name))
        };
        items(self.text(field)).map(check).collect()
    }

    pub fn missing(&self, field: &'static str, kind: Kind, name: &str) -> ConfigError {
        let problem = format!("{} \"{name}\" does not exist", Schema::of(kind).noun);
        ConfigError { missing: Some((kind, name.to_owned())), ..self.error(field, problem) }
    }

    pub fn access(&self) -> Resolved<Access> {
        let (users, barred_users) =
            if self.schema.kind == Kind::Project { ("acl", "xacl") } else { ("user_lists", "xuser_lists") };
        Ok(Access {
            users: self.references(users, Kind::UserSet)?,
            barred_users: self.references(barred_users, Kind::UserSet)?,
            projects: self.references("projects", Kind::Project)?,
            barred_projects: self.references("xprojects", Kind::Project)?,
        })
    }

    pub fn complex(&self, field: &'static str, complexes: &Complexes, name: &str) -> Resolved<ComplexId> {
        complexes.find(name).ok_or_else(|| self.missing(field, Kind::Complex, name))
    }

    pub fn value(&self, field: &'static str, complexes: &Complexes, complex: ComplexId, text: &str) -> Resolved<Value> {
        let complex = &complexes[complex];
        let value =
            complex.kind.parse(text).filter(|value| complex.consumable.is_none() || value.number() >= Some(0.0));
        value.ok_or_else(|| {
            self.error(field, format!("\"{text}\" is not {} value, as \"{}\" needs", complex.kind.noun(), complex.name))
        })
    }

    /// A list of `complex=value`, with each value also as it was written.
    pub fn pairs(&self, field: &'static str, complexes: &Complexes) -> Resolved<Vec<(ComplexId, Value, &'a str)>> {
        let parse = |pair: &'a str| {
            let (name, text) = pair.split_once('=').unwrap_or((pair, ""));
            let complex = self.complex(field, complexes, name)?;
            Ok((complex, self.value(field, complexes, complex, text)?, text))
        };
        split_pairs(self.text(field)).into_iter().map(parse).collect()
    }

    pub fn values(&self, field: &'static str, complexes: &Complexes) -> Resolved<Values> {
        Ok(self.pairs(field, complexes)?.into_iter().map(|(complex, value, _)| (complex, value)).collect())
    }

    /// `a*2+b-1`, where a name may have `$` in front.
    pub fn formula(&self, field: &'static str, complexes: &Complexes, text: &str) -> Resolved<Formula> {
        let mut terms = Vec::new();
        for term in text.replace(' ', "").replace('-', "+-").split('+').skip_while(|term| term.is_empty()) {
            let (mut complex, mut weight) = (None, if term.starts_with('-') { -1.0 } else { 1.0 });
            for factor in term.trim_start_matches('-').split('*') {
                match factor.parse::<f64>().ok().filter(|number| number.is_finite()) {
                    Some(number) => weight *= number,
                    None if complex.is_none() && !factor.is_empty() => {
                        complex = Some(self.complex(field, complexes, factor.trim_start_matches('$'))?)
                    }
                    None => return Err(self.error(field, format!("\"{text}\" is not a sum of weighted values"))),
                }
            }
            if complex.is_some_and(|id| !complexes[id].kind.is_numeric()) {
                return Err(self.error(field, format!("\"{term}\" is not a number")));
            }
            terms.push((complex, weight));
        }
        Ok(Formula(terms))
    }
}
