//! Values of resources: their types, how they are written and how they compare.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ValueType {
    Int,
    Double,
    Time,
    Memory,
    Bool,
    String,
    /// Compared without regard to case.
    CaselessString,
    PatternString,
    Host,
    /// A count, optionally followed by the ids of the things counted.
    Map,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(f64),
    Text(String),
}

impl Value {
    pub fn number(&self) -> Option<f64> {
        match self {
            Value::Number(number) => Some(*number),
            Value::Text(_) => None,
        }
    }
}

impl ValueType {
    pub fn is_numeric(self) -> bool {
        !matches!(self, Self::String | Self::CaselessString | Self::PatternString | Self::Host)
    }

    pub fn ignores_case(self) -> bool {
        matches!(self, Self::CaselessString | Self::Host)
    }

    /// As in "is not a memory value".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Int | Self::Map => "an integer",
            Self::Double => "a numerical",
            Self::Time => "a time",
            Self::Memory => "a memory",
            Self::Bool => "a boolean",
            Self::String | Self::CaselessString | Self::PatternString | Self::Host => "a string",
        }
    }

    pub fn parse(self, text: &str) -> Option<Value> {
        let number = match self {
            Self::Bool => parse_bool(text).map(f64::from),
            Self::Time => parse_seconds(text),
            Self::Memory => parse_scaled(text).filter(|bytes| *bytes >= 0.0),
            Self::Int | Self::Double => parse_scaled(text).or_else(|| parse_bool(text).map(f64::from)),
            Self::Map => {
                let (count, ids) = text.split_once('(').unwrap_or((text, ")"));
                return if ids.ends_with(')') { Self::Int.parse(count.trim_end()) } else { None };
            }
            _ => return Some(Value::Text(text.to_owned())),
        };
        number.map(Value::Number)
    }
}

pub fn parse_bool(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

/// A leading zero makes nothing octal, since people pad numbers with it.
fn parse_decimal(text: &str) -> Option<f64> {
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().map(|number| number as f64);
    }
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A decimal number with an optional multiplier: `k m g t` for powers of 1000, `K M G T` for 1024.
pub fn parse_scaled(text: &str) -> Option<f64> {
    if text.eq_ignore_ascii_case("infinity") || text.eq_ignore_ascii_case("inf") {
        return Some(f64::INFINITY);
    }
    for (suffixes, base) in [("kmgt", 1000_f64), ("KMGT", 1024_f64)] {
        for (power, suffix) in (1..).zip(suffixes.chars()) {
            if let Some(digits) = text.strip_suffix(suffix) {
                return Some(parse_decimal(digits)? * base.powi(power)).filter(|number| number.is_finite());
            }
        }
    }
    parse_decimal(text)
}

/// Seconds, or `hours:minutes:seconds` where a part may be empty or exceed 59.
pub fn parse_seconds(text: &str) -> Option<f64> {
    if !text.contains(':') {
        return parse_scaled(text).filter(|seconds| *seconds >= 0.0);
    }
    let part = |text: &str| if text.is_empty() { Some(0.0) } else { parse_decimal(text).filter(|part| *part >= 0.0) };
    match text.split(':').map(part).collect::<Option<Vec<f64>>>()?[..] {
        [hours, minutes, seconds] => Some(hours * 3600.0 + minutes * 60.0 + seconds),
        _ => None,
    }
}

/// How a request must stand to what is on offer: `request RELATION offer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Exclusive,
}

impl Relation {
    pub fn holds(self, request: f64, offer: f64) -> bool {
        match self {
            Self::Equal => request == offer,
            Self::Unequal => request != offer,
            Self::Less => request < offer,
            Self::AtMost | Self::Exclusive => request <= offer,
            Self::Greater => request > offer,
            Self::AtLeast => request >= offer,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(kind: ValueType, text: &str) -> Option<f64> {
        kind.parse(text)?.number()
    }

    #[test]
    fn the_case_of_a_suffix_picks_the_base() {
        assert_eq!(number(ValueType::Memory, "1.5g"), Some(1.5e9));
        assert_eq!(number(ValueType::Memory, "2K"), Some(2048.0));
        for bad in ["1GB", "-1G", "lots", "", "G", "nan", "1e308k"] {
            assert_eq!(number(ValueType::Memory, bad), None, "{bad}");
        }
    }

    #[test]
    fn integers_are_decimal() {
        assert_eq!(number(ValueType::Int, "008"), Some(8.0));
        assert_eq!(number(ValueType::Int, "010"), Some(10.0));
    }

    #[test]
    fn times_have_one_part_or_three() {
        for (text, seconds) in [("90", 90.0), ("1::", 3600.0), (":30:", 1800.0), ("0:90:5", 5405.0)] {
            assert_eq!(parse_seconds(text), Some(seconds), "{text}");
        }
        for bad in ["", "10:00", "1:2:3:4", "-5", "soon"] {
            assert_eq!(parse_seconds(bad), None, "{bad}");
        }
    }
}
