//! The small languages of options' arguments. An error says what was expected.

use std::time::Duration;

use bstr::{BString, ByteSlice};
use jiff::civil::DateTime;

use super::options::Flaw;
use crate::model::binding::{Amount, CoreName, Strategy};
use crate::model::demand::{Resource, SlotRanges};
use crate::model::details::{HostPath, MailEvents, PathList};
use crate::model::holds::Holds;
use crate::model::limits;
use crate::model::setting::Assignments;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::time::{Timestamp, finite_duration};
use crate::model::value::parse_seconds;

/// `name[=value],...`, where a bare name means true.
pub fn resources(text: &str) -> Result<Vec<Resource>, Flaw> {
    let parse = |item: &str| {
        let why = || format!("\"{item}\" is not of the form name=value");
        match item.split_once('=').map_or((item, "TRUE"), |(name, value)| (name.trim(), value.trim())) {
            (name, _) if name.is_empty() || name.contains(char::is_whitespace) => Err(Flaw::Invalid(why())),
            (_, "") => Err(Flaw::Impossible(why())),
            (name, value) => Ok(Resource { name: name.to_owned(), value: value.to_owned() }),
        }
    };
    // Blanks separate requests too, except within quotes or an expression such as `os=a | b`.
    let stands_alone = |word: &str| {
        !word.starts_with(['=', '|', '&', ')'])
            && !word.ends_with(['=', '|', '&', '!', '('])
            && !word.contains(['"', '\''])
    };
    let separate = |item: &str| item.split_whitespace().all(stands_alone);
    let items = text
        .split(',')
        .flat_map(|item| if separate(item) { item.split_whitespace().collect() } else { vec![item.trim()] });
    items.filter(|item| !super::is_none(item)).map(parse).collect()
}

/// `name[=value],...`. Quotes around a value protect its commas and are dropped. Quotes and brackets within it, as JSON
/// has them, protect theirs and stay.
pub fn assignments(text: &[u8]) -> Result<Assignments, String> {
    let (mut all, mut rest, mut is_balanced) = (Vec::new(), text, true);
    while !rest.is_empty() {
        let name = &rest[..rest.find_byteset(b",=").unwrap_or(rest.len())];
        rest = &rest[name.len()..];
        let mut value = None;
        if let Some(after) = rest.strip_prefix(b"=") {
            let quoted = match after {
                [quote @ (b'"' | b'\''), inner @ ..] => inner.split_once_str(&[*quote]),
                _ => None,
            };
            let plain = || {
                // A search that has failed has read all the rest, so it is not made again for each value.
                let end = if is_balanced { end_of_value(after) } else { None };
                is_balanced = end.is_some();
                after.split_at(end.or_else(|| after.find_byte(b',')).unwrap_or(after.len()))
            };
            let (text, later) =
                quoted.filter(|(_, later)| later.is_empty() || later.starts_with(b",")).unwrap_or_else(plain);
            (value, rest) = (Some(BString::from(text)), later);
        }
        rest = rest.strip_prefix(b",").unwrap_or(rest);
        match (name.trim_ascii(), value) {
            (b"", None) => {}
            (b"", Some(_)) => return Err("a value has no name".to_owned()),
            (name, value) => all.push((name.into(), value)),
        }
    }
    Ok(all)
}

/// Where the first comma outside brackets and double quotes is, or else the end. `None` if one of those stays open.
fn end_of_value(text: &[u8]) -> Option<usize> {
    let (mut depth, mut is_quoted, mut signs) = (0_usize, false, text.iter().enumerate());
    while let Some((at, sign)) = signs.next() {
        match sign {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = signs.next(),
            _ if is_quoted => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' if depth == 0 => return Some(at),
            _ => {}
        }
    }
    (depth == 0 && !is_quoted).then_some(text.len())
}

/// `[host:]path,...`; an empty host lets a path hold a colon.
pub fn paths(text: &[u8]) -> Result<PathList, Flaw> {
    let parse = |item: &[u8]| {
        let names_host =
            |(host, _): &(&[u8], &[u8])| host.iter().all(|sign| sign.is_ascii_alphanumeric() || b"._-".contains(sign));
        let colon = item.iter().position(|byte| *byte == b':');
        let (host, path) = colon.map(|at| (&item[..at], &item[at + 1..])).filter(names_host).unwrap_or((b"", item));
        HostPath { host: (!host.is_empty()).then(|| host.to_str_lossy().into_owned()), path: path.into() }
    };
    let list = Vec::from_iter(text.split(|byte| *byte == b',').filter(|item| !item.is_empty()).map(parse));
    if list.is_empty() {
        Err("the path is empty".into())
    } else if list.iter().any(|entry| entry.path.is_empty()) {
        Err(Flaw::Impossible("no path follows the colon".to_owned()))
    } else if list.iter().filter(|entry| entry.host.is_none()).count() > 1 {
        Err(Flaw::Impossible("only one path may be without a host, and a path cannot hold a comma".to_owned()))
    } else {
        Ok(PathList(list))
    }
}

/// `N`, `N-M` or `N-M:STEP`, or a list of those that together make one such range.
pub fn task_range(text: &str) -> Result<TaskRange, Flaw> {
    match task_ranges(text)?[..] {
        [only] => Ok(only),
        ref several => TaskRange::union(several).ok_or("the tasks must make up one range, with one step".into()),
    }
}

/// Any list of ranges, such as `1,2,5-9`: a range that has them all, and unless they fill it, which of its tasks they are.
pub fn task_list(text: &str) -> Result<(TaskRange, Option<TaskSet>), Flaw> {
    let ranges = task_ranges(text)?;
    if let [only] = ranges[..] {
        return Ok((only, None));
    }
    let too_wide = || format!("a list may span at most {} tasks", limits::TASKS);
    let (whole, tasks) = TaskRange::covering(&ranges).ok_or_else(too_wide)?;
    Ok((whole, (tasks.count() < whole.count()).then_some(tasks)))
}

/// At least one.
pub fn task_ranges(text: &str) -> Result<Vec<TaskRange>, Flaw> {
    let single = single_task_range(text);
    if single.is_ok() || !text.contains([',', ' ']) || super::items(text).next().is_none() {
        return single.map(|range| vec![range]);
    }
    super::items(text).map(single_task_range).collect()
}

/// Kaldi writes `N:M` for `N-M`, which Grid Engine takes too.
fn single_task_range(text: &str) -> Result<TaskRange, Flaw> {
    let numbers: Option<Vec<u32>> = text.split(['-', ':']).map(|part| part.trim().parse().ok()).collect();
    let (first, last, step) = match numbers.as_deref() {
        Some(&[only]) => (only, only, 1),
        Some(&[first, last]) => (first, last, 1),
        Some(&[first, last, step]) => (first, last, step),
        _ => return Err("a task range is N, N-M or N-M:STEP".into()),
    };
    TaskRange::new(first, last, step).map_err(if first == 0 || last == 0 { Flaw::Impossible } else { Flaw::Invalid })
}

/// `N`, `N-M`, `-M` or `N-`, several with commas between them.
pub fn slot_ranges(text: &str) -> Result<SlotRanges, Flaw> {
    let parse = |range: &str| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let bound = |text: &str, open: u32| if text.is_empty() { Some(open) } else { text.parse().ok() };
        let (low, high) = (bound(low, 1)?, bound(high, SlotRanges::OPEN)?);
        Some((low.min(high), low.max(high))).filter(|(_, high)| *high <= SlotRanges::OPEN)
    };
    let ranges: Option<Vec<_>> = super::items(text).map(parse).collect();
    let mut ranges = ranges.filter(|ranges| !ranges.is_empty()).ok_or("a slot range is N, N-M, -M or N-")?;
    ranges.sort_unstable();
    ranges.dedup();
    if ranges[0].0 == 0 {
        return Err(Flaw::Impossible("a job needs at least one slot".to_owned()));
    }
    Ok(SlotRanges(ranges))
}

/// `[[CC]YY]MMDDhhmm[.SS]` in local time; without a year, that of `now`.
pub fn date_time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let parse = || {
        let (digits, seconds) = text.split_once('.').unwrap_or((text, ""));
        let seconds = if seconds.is_empty() { "00" } else { seconds };
        if !digits.bytes().all(|sign| sign.is_ascii_digit()) || seconds.len() != 2 {
            return None;
        }
        let (year, rest) = digits.split_at(digits.len().checked_sub(8)?);
        let year = match (year.len(), year.parse::<i16>()) {
            (0, _) => now.local().year(),
            (2, Ok(short)) => short + if short < 70 { 2000 } else { 1900 },
            (4, Ok(full)) => full,
            _ => return None,
        };
        let part = |at: usize| rest[at..at + 2].parse().ok();
        Timestamp::from_local(
            DateTime::new(year, part(0)?, part(2)?, part(4)?, part(6)?, seconds.parse().ok()?, 0).ok()?,
        )
    };
    parse().ok_or_else(|| "a time is [[CC]YY]MMDDhhmm[.SS]".to_owned())
}

/// For our own commands and settings: a number with `s`, `m`, `h` or `d`, or `h:m:s`. In `h_rt`, an `m` is a million.
pub fn duration(text: &str) -> Result<Duration, String> {
    let with_unit = |(suffix, unit): (&str, f64)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * unit);
    let units = [("", 1.0), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let seconds =
        units.into_iter().find_map(with_unit).or_else(|| if text.contains(':') { parse_seconds(text) } else { None });
    seconds.and_then(finite_duration).ok_or_else(|| "a time is like 90, 10m, 2h or 1:30:00".to_owned())
}

/// For our own commands: a month, a day or a time as ISO 8601 has them, or so many minutes, hours, days or weeks ago.
pub fn moment(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let ago = |(suffix, unit): (char, i64)| {
        Some(Timestamp(now.0 - i64::from(text.strip_suffix(suffix)?.parse::<u32>().ok()?) * unit * 1000))
    };
    let zoned = || text.parse::<jiff::Timestamp>().ok().map(|moment| Timestamp(moment.as_millisecond()));
    let local = || {
        Timestamp::from_local(
            text.parse()
                .or_else(|_| {
                    format!("{text}-01{}", if text.len() == 4 { "-01" } else { "" })
                        .parse::<jiff::civil::Date>()
                        .map(DateTime::from)
                })
                .ok()?,
        )
    };
    let found = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 7 * 86_400)]
        .into_iter()
        .find_map(ago)
        .or_else(zoned)
        .or_else(local);
    found.ok_or_else(|| "a moment is like 2027-03, 2027-03-29, 2027-03-29T16:00, or 7d for seven days ago".to_owned())
}

/// DRMAA's `[[[[CC]YY/]MM/]DD] hh:mm[:ss] [{-|+}UU:uu]`. What is left out is chosen so that the time lies ahead.
pub fn partial_time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let parse = || {
        let mut words: Vec<_> = text.split_whitespace().collect();
        let zone = words.pop_if(|word| word.starts_with(['+', '-']));
        let clock: jiff::civil::Time = words.pop()?.parse().ok()?;
        let given: Vec<i16> = words
            .pop()
            .map_or(Some(Vec::new()), |date| date.split('/').rev().map(|part| part.parse().ok()).collect())?;
        let at = |day: jiff::civil::Date| match zone {
            Some(zone) => format!("{day}T{clock}{zone}")
                .parse::<jiff::Timestamp>()
                .ok()
                .map(|moment| Timestamp(moment.as_millisecond())),
            None => Timestamp::from_local(day.to_datetime(clock)),
        };
        if let [day, month, year] = given[..] {
            return at(jiff::civil::Date::new(
                if year < 100 { year + 2000 } else { year },
                month.try_into().ok()?,
                day.try_into().ok()?,
            )
            .ok()?);
        }
        let is_meant = |day: &jiff::civil::Date| [day.day(), day.month()].map(i16::from).starts_with(&given);
        let days = std::iter::successors(now.local().date().yesterday().ok(), |day| day.tomorrow().ok()).take(3000);
        if !words.is_empty() {
            return None;
        }
        days.filter(is_meant).filter_map(at).find(|moment| moment.seconds() + 60 > now.seconds())
    };
    parse().ok_or_else(|| "a time is [[[[CC]YY/]MM/]DD] hh:mm[:ss] [{-|+}UU:uu]".to_owned())
}

pub fn priority(text: &str) -> Result<i16, String> {
    text.trim_start()
        .parse()
        .ok()
        .filter(|priority| crate::model::limits::PRIORITIES.contains(priority))
        .ok_or_else(|| "a priority is an integer from -1023 to 1024".to_owned())
}

pub fn mail_events(text: &str) -> Result<MailEvents, String> {
    let event = |letter| MailEvents::LETTERS.iter().find(|(known, _)| *known == letter).map(|(_, event)| *event);
    let events: Option<MailEvents> = text.chars().filter(|sign| !", ".contains(*sign)).map(event).collect();
    events.ok_or_else(|| "it takes the letters a, b, e, s or n".to_owned())
}

/// The holds that small letters set, and those that capitals release; `n` releases the user's.
pub fn holds(text: &str) -> Result<(Holds, Holds), String> {
    let (mut set, mut release) = (Holds::empty(), Holds::empty());
    for letter in text.chars().filter(|sign| *sign != ',') {
        let kind = match letter.to_ascii_lowercase() {
            'u' | 'n' => Holds::USER,
            'o' => Holds::OPERATOR,
            's' => Holds::SYSTEM,
            _ => return Err("the holds are u, o and s".to_owned()),
        };
        *(if letter.is_ascii_uppercase() || letter == 'n' { &mut release } else { &mut set }) |= kind;
    }
    Ok((set, release))
}

pub fn binding_strategy(text: &str) -> Result<Strategy, String> {
    let core = |text: &&str| {
        let (socket, core) = text.split_once(',')?;
        Some(CoreName { socket: socket.parse().ok()?, core: core.parse().ok()? })
    };
    let start = |rest: &[&str]| match rest {
        [] => Some(None),
        [name] => core(name).map(Some),
        _ => None,
    };
    let positive = |text: &str| text.parse().ok().filter(|number: &u32| *number > 0);
    let parse = || match text.split(':').collect::<Vec<_>>()[..] {
        ["linear"] | ["linear", ""] => Some(Strategy::Linear { count: None, from: None }),
        ["linear", "slots", ref rest @ ..] => Some(Strategy::Linear { count: None, from: start(rest)? }),
        ["linear", count, ref rest @ ..] => {
            Some(Strategy::Linear { count: Some(positive(count)?), from: start(rest)? })
        }
        ["linear_per_task", count] => Some(Strategy::Amount(Amount { count: positive(count)?, ..Amount::default() })),
        ["striding", count, step, ref rest @ ..] => {
            Some(Strategy::Striding { count: positive(count)?, step: positive(step)?, from: start(rest)? })
        }
        ["explicit", ref cores @ ..] if !cores.is_empty() => {
            cores.iter().map(core).collect::<Option<_>>().map(Strategy::Explicit)
        }
        _ => None,
    };
    parse().ok_or_else(|| {
        "a binding is linear[:N[:S,C]], linear_per_task:N, striding:N:STEP[:S,C] or explicit:S,C[:S,C...]".to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn task_ranges_keep_the_end_that_was_given() {
        assert_eq!(task_range("1-10:4"), Ok(TaskRange { first: 1, last: 10, step: 4 }));

        assert_eq!(task_range("2:5"), Ok(TaskRange { first: 2, last: 5, step: 1 }));
        for bad in ["5-1", "0", "1-3:0", "1-", "", "1-4294967295"] {
            assert!(task_range(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_list_of_tasks_folds_into_one_range_or_is_refused() {
        for (list, range) in [("5,1,3", "1-5:2"), ("1-5:2,2-6:2", "1-6:1"), ("1-10:3 13", "1-13:3"), ("1,1,", "1-1:1")]
        {
            assert_eq!(task_range(list).unwrap().to_string(), range);
        }
        for bad in ["1,2,4", "1-3,7-9", ",", "1-2000000000:2,2-2000000000:2"] {
            assert!(task_range(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn any_list_of_tasks_is_a_range_with_gaps() {
        for (list, range, tasks) in [("1,2,5-9", "1-9:1", "1,2,5-9:1"), ("30,10,60", "10-60:10", "10,30,60")] {
            let (whole, selected) = task_list(list).unwrap();
            assert_eq!((whole.to_string(), whole.describe(&selected.unwrap())), (range.into(), tasks.into()));
        }
        assert_eq!(task_list("2,1"), Ok((TaskRange { first: 1, last: 2, step: 1 }, None)));
        assert!(task_list("1,2,2000000000").is_err() && task_list("1,x").is_err());
    }

    #[test]
    fn json_is_one_value() {
        for json in [r#"{"k":[1,2],"l":"a,\"},"}"#, "[1,2]", r#"x"y,z""#] {
            let expected = vec![("A".into(), Some(json.into())), ("B".into(), Some("2".into()))];
            assert_eq!(assignments(format!("A={json},B=2").as_bytes()), Ok(expected));
        }
        assert_eq!(assignments(b"A={1,B=it's,C=it's").unwrap().len(), 3);
    }

    #[test]
    fn slot_ranges_may_be_open() {
        assert_eq!(slot_ranges("8,-4,16-"), Ok(SlotRanges(vec![(1, 4), (8, 8), (16, SlotRanges::OPEN)])));
        assert!(slot_ranges("0-4").is_err());
    }

    #[test]
    fn quotes_protect_commas_in_a_value() {
        let pair = |name: &str, value: Option<&str>| (BString::from(name), value.map(BString::from));
        assert_eq!(
            assignments(b"A='1,2',B,C=x=y,D="),
            Ok(vec![pair("A", Some("1,2")), pair("B", None), pair("C", Some("x=y")), pair("D", Some(""))])
        );
    }

    #[test]
    fn a_colon_after_a_slash_belongs_to_the_path() {
        assert_eq!(paths(b"logs/12:00.out").unwrap().on("any").unwrap(), "logs/12:00.out");
        assert_eq!(paths(b"big:/scratch/out,:a:b").unwrap().on("small").unwrap(), "a:b");
    }
}
