//! A calendar's `year` and `week`: entries of `[days=][hours=]state`, in which any part may be missing.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use crate::model::calendar::{Entry, Opening};
use crate::syntax::is_none;

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

pub fn year(text: &str) -> Result<Vec<Entry<RangeInclusive<Date>>>, String> {
    entries(text, |first, last| Some(date(first)?..=date(last)?).filter(|days| !days.is_empty()))
}

pub fn week(text: &str) -> Result<Vec<Entry<(i8, i8)>>, String> {
    entries(text, |first, last| Some((named(&WEEKDAYS, first)?, named(&WEEKDAYS, last)?)))
}

fn entries<Days>(text: &str, days: impl Fn(&str, &str) -> Option<Days>) -> Result<Vec<Entry<Days>>, String> {
    let entry = |text: &str| {
        let mut parts = text.split('=').peekable();
        let days = parts.peek().and_then(|part| ranges(part, &days)).inspect(|_| _ = parts.next());
        let hours = parts
            .peek()
            .and_then(|part| {
                ranges(part, |from, until| Some((clock(from)?, clock(until)?)).filter(|(from, until)| from != until))
            })
            .inspect(|_| _ = parts.next());
        let opening = match parts.next() {
            None | Some("off") => Opening::Off,
            Some("on") => Opening::On,
            Some("suspended") => Opening::Suspended,
            Some(_) => return None,
        };
        parts.next().is_none().then(|| Entry {
            days: days.unwrap_or_default(),
            hours: hours.unwrap_or_default(),
            opening,
        })
    };
    let text = text.to_lowercase().replace(", ", ",");
    text.split_whitespace()
        .filter(|word| !is_none(word))
        .map(|word| entry(word).ok_or_else(|| format!("\"{word}\" is not of the form days=hours=on|off|suspended")))
        .collect()
}

fn ranges<T>(list: &str, range: impl Fn(&str, &str) -> Option<T>) -> Option<Vec<T>> {
    list.split(',')
        .map(|item| item.split_once('-').map_or_else(|| range(item, item), |(first, last)| range(first, last)))
        .collect()
}

/// By at least its first three letters.
fn named(names: &[&str], text: &str) -> Option<i8> {
    names.iter().position(|name| text.len() >= 3 && name.starts_with(text)).map(|at| at as i8)
}

fn date(text: &str) -> Option<Date> {
    let [day, month, year] = text.split('.').collect::<Vec<_>>()[..] else { return None };
    let month = month.parse().ok().or_else(|| Some(named(&MONTHS, month)? + 1))?;
    Date::new(year.parse().ok().filter(|year| *year >= 1970)?, month, day.parse().ok()?).ok()
}

/// `hour[:minute[:second]]`, in seconds.
fn clock(text: &str) -> Option<u32> {
    let parts: Vec<u32> =
        text.split(':').map(|part| part.parse().ok().filter(|part| *part < 60)).collect::<Option<_>>()?;
    Some(parts.iter().zip([3600, 60, 1]).map(|(part, unit)| part * unit).sum())
        .filter(|seconds| parts.len() <= 3 && *seconds <= 86_400)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::calendar::Calendar;

    #[test]
    fn holidays_win_over_the_week_and_nights_wrap_around() {
        let calendar = Calendar {
            year: year("24.dec.2031-26.12.2031=on").unwrap(),
            week: week("mon-fri=20-6:30 sat-mon=suspended").unwrap(),
            ..Calendar::default()
        };
        for (moment, opening) in [
            ("2031-12-23T06:29", Opening::Off),
            ("2031-12-23T06:30", Opening::On),
            ("2031-12-23T20:00", Opening::Off),
            ("2031-12-24T23:00", Opening::On),
            ("2031-12-28T12:00", Opening::Suspended),
            ("2031-12-29T01:00", Opening::Suspended),
        ] {
            assert_eq!(calendar.at(moment.parse().unwrap()), opening, "{moment}");
        }
        assert!(week("someday=off").is_err() && week("mon=25-26").is_err() && year("31.2.2031").is_err());
    }
}
