//! Values and times as Grid Engine prints them.

use crate::model::dialect::Dialect;
use crate::model::time::Timestamp;
use crate::model::value::{Value, ValueType};

pub const GIBIBYTE: f64 = 1_073_741_824.0;

/// `03/29/2027 16:24:12`
pub fn listing_time(moment: Timestamp) -> String {
    moment.local().strftime("%m/%d/%Y %H:%M:%S").to_string()
}

/// `Mon Mar 29 16:24:12 2027`
pub fn long_time(moment: Timestamp) -> String {
    moment.local().strftime("%a %b %e %H:%M:%S %Y").to_string()
}

/// `2027-03-29T16:24:12`
pub fn iso_time(moment: Timestamp) -> String {
    moment.local().strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

/// `2027-03-29T16:24:12.259`
pub fn precise_iso_time(moment: Timestamp) -> String {
    format!("{}.{:03}", iso_time(moment), moment.0.rem_euclid(1000))
}

/// Univa's `03/29/2027 16:24:12.259`, or else `2027-03-29 16:24:12.259000`.
pub fn univa_time(moment: Timestamp, dialect: Dialect) -> String {
    match dialect {
        Dialect::Ocs => precise_iso_time(moment).replace('T', " ") + "000",
        _ => format!("{}.{:03}", listing_time(moment), moment.0.rem_euclid(1000)),
    }
}

/// `02:00:00`, with days in front if there are any.
pub fn clock(seconds: f64) -> String {
    let whole = seconds as u64;
    let time = format!("{:02}:{:02}:{:02}", whole / 3600 % 24, whole / 60 % 60, whole % 60);
    if whole >= 86_400 { format!("{}:{time}", whole / 86_400) } else { time }
}

/// `4.000G`
pub fn size(bytes: f64, decimals: usize) -> String {
    let units = [("T", 4), ("G", 3), ("M", 2), ("K", 1)].map(|(suffix, power)| (suffix, 1024_f64.powi(power)));
    let (suffix, unit) = units.into_iter().find(|(_, unit)| bytes.abs() >= *unit).unwrap_or(("", 1.0));
    format!("{:.decimals$}{suffix}", bytes / unit)
}

/// As a request is written: `4G`, `1536M`, or bytes.
pub fn exact_size(bytes: f64) -> String {
    let units = [("G", GIBIBYTE), ("M", GIBIBYTE / 1024.0), ("K", 1024.0)];
    let (suffix, unit) = units.into_iter().find(|(_, unit)| bytes % unit == 0.0).unwrap_or(("", 1.0));
    format!("{:.0}{suffix}", bytes / unit)
}

pub fn value(kind: ValueType, value: &Value) -> String {
    match (value, kind) {
        (Value::Text(text), _) => text.clone(),
        (Value::Number(number), _) if number.is_infinite() => "infinity".to_owned(),
        (Value::Number(number), ValueType::Time) => clock(*number),
        (Value::Number(number), ValueType::Memory) => size(*number, 3),
        (Value::Number(number), ValueType::Int | ValueType::Map) => number.to_string(),
        (Value::Number(number), _) => format!("{number:.6}"),
    }
}
