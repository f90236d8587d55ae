//! The shapes of fields' values, and the per-host values that a queue's fields may have.

use std::fmt;

use crate::model::value::ValueType;
use crate::syntax::{is_none, items, join};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Text,
    Count,
    Integer,
    Real,
    Bool,
    Time,
    Memory,
    Choice(&'static [&'static str]),
    /// Names, shown with blanks between them.
    Names,
    /// Names, shown with commas between them.
    CommaNames,
    /// `name=value,...`
    Pairs,
    Subordinates,
}

impl Shape {
    /// Checks a value and brings it to the form in which it is shown.
    pub fn normalise(self, text: &str) -> Result<String, String> {
        let expected = |what: &str| format!("\"{text}\" is not {what}");
        let typed = |kind: ValueType| {
            kind.parse(text).map(|_| text.to_owned()).ok_or_else(|| expected(&format!("{} value", kind.noun())))
        };
        match self {
            _ if text.contains(char::REPLACEMENT_CHARACTER) => Err(expected("UTF-8")),
            _ if text.contains(|sign: char| sign.is_control() && sign != '\t') => Err(expected("one line of text")),
            Shape::Text if text.is_empty() => Err("the value is missing; write NONE for none".to_owned()),
            Shape::Text => Ok(text.to_owned()),
            Shape::Count => {
                let count =
                    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16));
                count.map(|count| count.to_string()).map_err(|_| expected("a whole number"))
            }
            Shape::Integer => text.parse::<i32>().map(|number| number.to_string()).map_err(|_| expected("an integer")),
            Shape::Real => {
                let number = text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
                match number.ok_or_else(|| expected("a number, zero or above"))? {
                    // Six decimals, as Grid Engine shows them, would change or lose a small weight.
                    number if number < 0.001 && format!("{number:.6}").parse() != Ok(number) => Ok(number.to_string()),
                    number => Ok(format!("{number:.6}")),
                }
            }
            Shape::Bool => match text.to_ascii_lowercase().as_str() {
                "true" | "t" | "1" | "yes" | "y" => Ok("TRUE".to_owned()),
                "false" | "f" | "0" | "no" | "n" => Ok("FALSE".to_owned()),
                _ => Err(expected("TRUE or FALSE")),
            },
            Shape::Subordinates => super::subordinates::parse(text).map(|list| list.to_string()),
            Shape::Time => typed(ValueType::Time),
            Shape::Memory => typed(ValueType::Memory),
            Shape::Choice(choices) => {
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
                choice
                    .map(|choice| (*choice).to_owned())
                    .ok_or_else(|| expected(&format!("one of {}", choices.join(", "))))
            }
            Shape::Names | Shape::CommaNames | Shape::Pairs => Ok(self.join(self.split(text)?)),
        }
    }

    pub fn is_list(self) -> bool {
        matches!(self, Shape::Names | Shape::CommaNames | Shape::Pairs)
    }

    /// A list's entries, of which no two have the same key.
    pub fn split(self, text: &str) -> Result<Vec<String>, String> {
        let tight = join(text.split('=').map(str::trim), "=");
        let entries: Vec<&str> = if self == Shape::Pairs { split_pairs(&tight) } else { items(&tight).collect() };
        let mut kept = indexmap::IndexMap::new();
        for entry in entries {
            if self == Shape::Pairs
                && entry.split_once('=').is_none_or(|(name, value)| name.is_empty() || value.is_empty())
            {
                return Err(format!("\"{entry}\" is not of the form name=value"));
            }
            if kept.insert(key(entry), entry).is_some_and(|earlier| earlier != entry) {
                return Err(format!("\"{}\" is given twice", key(entry)));
            }
        }
        Ok(kept.into_values().map(str::to_owned).collect())
    }

    pub fn join(self, entries: Vec<String>) -> String {
        if entries.is_empty() { "NONE".to_owned() } else { join(entries, if self == Shape::Names { " " } else { "," }) }
    }
}

/// What identifies a list's entry.
pub fn key(entry: &str) -> &str {
    entry.split_once('=').map_or(entry, |(name, _)| name)
}

/// Splits at commas and blanks, except within the round brackets of `gpu=2(0 1)`.
pub fn split_pairs(text: &str) -> Vec<&str> {
    let mut inside = false;
    let separates = |sign: char| {
        inside = (inside || sign == '(') && sign != ')';
        !inside && (sign == ',' || sign.is_whitespace())
    };
    if is_none(text) { Vec::new() } else { text.split(separates).filter(|entry| !entry.is_empty()).collect() }
}

/// `default,[@group=value],[host=value]`
#[derive(Clone, Debug, PartialEq)]
pub struct PerHost {
    pub default: String,
    pub overrides: Vec<(String, String)>,
}

impl PerHost {
    pub fn parse(text: &str) -> Result<PerHost, String> {
        let begins_override = |at: &usize| text[..*at].trim_end().ends_with(',');
        let start = text.match_indices('[').map(|(at, _)| at).find(begins_override).unwrap_or(text.len());
        let (default, mut rest) = text.split_at(start);
        if default.starts_with('[') {
            return Err(format!("\"{text}\" lacks the value for all other hosts, which comes first"));
        }
        let is_separator = |sign: char| sign == ',' || sign.is_whitespace();
        let default = if rest.is_empty() { default } else { default.trim_end_matches(is_separator) };
        let mut overrides: Vec<(String, String)> = Vec::new();
        while !rest.is_empty() {
            let closes = |at: &usize| rest[at + 1..].trim_start().chars().next().is_none_or(|next| next == ',');
            let end = rest.match_indices(']').map(|(at, _)| at).find(closes);
            let entry =
                end.and_then(|end| Some((rest.strip_prefix('[')?.get(..end - 1)?.split_once('=')?, &rest[end + 1..])));
            let ((place, value), later) = entry.ok_or_else(|| format!("\"{rest}\" is not of the form [host=value]"))?;
            if overrides.iter().any(|(known, _)| known == place.trim()) {
                return Err(format!("\"{place}\" has two values"));
            }
            overrides.push((place.trim().to_owned(), value.trim().to_owned()));
            rest = later.trim_start_matches([',', ' ', '\t']);
        }
        Ok(PerHost { default: default.to_owned(), overrides })
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut String> {
        std::iter::once(&mut self.default).chain(self.overrides.iter_mut().map(|(_, value)| value))
    }
}

impl fmt::Display for PerHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.default)?;
        self.overrides.iter().try_for_each(|(place, value)| write!(f, ",[{place}={value}]"))
    }
}
