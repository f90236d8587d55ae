//! The values of `--since`, `--until` and `--at`.

use std::time::Duration;

use crate::model::time::Timestamp;
use crate::syntax::arguments;
use crate::sys;

pub fn moment(text: &str) -> Result<Timestamp, String> {
    arguments::moment(text, sys::now())
}

/// A time from now, the next such time of day, or a date. Twelve digits are a date as `qsub -a` takes it.
pub fn moment_ahead(text: &str) -> Result<Timestamp, String> {
    let (now, relative) = (sys::now(), text.trim_start_matches("now").trim_start_matches('+'));
    let found = if relative.is_empty() && !text.is_empty() {
        Ok(now)
    } else if relative != text || text.ends_with(['s', 'm', 'h', 'd']) {
        arguments::duration(relative).map(|time| now + time)
    } else if text.contains('-') {
        arguments::moment(text, now)
    } else {
        arguments::partial_time(text, now).or_else(|_| arguments::date_time(text, now))
    };
    match found {
        Ok(moment) if now.since(moment) > Duration::from_secs(60) => Err("that time has passed".to_owned()),
        found => found.map_err(|_| "a time is like 18:00, 2027-03-29T16:00, or 2h for two hours from now".to_owned()),
    }
}
