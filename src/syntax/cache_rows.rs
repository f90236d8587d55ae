//! The CSV file of cache samples: one line for each run in a row, with the row's readings repeated.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use crate::model::cache::{Readings, Row};

pub const HEADER: [&str; 6] = ["row", "run", "class", "fraction", "occupancy_mib", "bandwidth_mbs"];

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct CsvError {
    line: u64,
    problem: String,
}

pub struct Line<'a> {
    pub row: &'a str,
    /// Its name, class and fraction; `None` in an idle row.
    pub run: Option<(&'a str, &'a str, f64)>,
    pub readings: Readings,
}

pub fn lines(number: i64, row: &Row) -> Vec<[String; 6]> {
    let text = |reading: Option<f64>| reading.map_or(String::new(), |value| value.to_string());
    let line = |[run, class, fraction]: [String; 3]| {
        [number.to_string(), run, class, fraction, text(row.readings.occupancy), text(row.readings.bandwidth)]
    };
    let runs =
        row.runs.iter().map(|present| [present.run.clone(), present.class.clone(), present.fraction.to_string()]);
    runs.chain(row.runs.is_empty().then(Default::default)).map(line).collect()
}

/// The columns may come in any order and case, among others, and be parted by commas, semicolons or tabs.
pub fn read(source: impl Read, mut visit: impl FnMut(Line<'_>) -> Result<(), String>) -> Result<(), CsvError> {
    const LONGEST_HEAD: u64 = 64 << 10;
    let (mut source, mut head) = (BufReader::new(source), Vec::new());
    let mut limited = source.by_ref().take(LONGEST_HEAD);
    while !head.iter().any(u8::is_ascii_alphabetic) {
        if limited.read_until(b'\n', &mut head).map_err(|error| CsvError { line: 1, problem: error.to_string() })? == 0
        {
            break;
        }
    }
    let count = |sign: &u8| {
        let titles = head
            .split(|byte| byte == sign)
            .map(|title| Vec::from_iter(title.iter().copied().filter(|byte| byte.is_ascii_graphic() && *byte != b'"')));
        titles.filter(|title| HEADER.iter().any(|name| title.eq_ignore_ascii_case(name.as_bytes()))).count()
    };
    let separator = [b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',');
    // With its usual terminator the reader counts lines wrongly behind `\r\n`; trimming takes the `\r` off instead.
    let mut reader = csv::ReaderBuilder::new()
        .terminator(csv::Terminator::Any(b'\n'))
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(head.as_slice().chain(source));
    let (mut record, mut layout) = (csv::StringRecord::new(), None);
    loop {
        let has_more = reader.read_record(&mut record);
        // A record is said to begin where the empty lines before it do.
        let line = record.position().map_or(1, csv::Position::line).max(reader.position().line().saturating_sub(1));
        let at_line = |problem: String| CsvError { line, problem };
        let has_more = has_more.map_err(|error| {
            at_line(if error.is_io_error() { error.to_string() } else { "it is not UTF-8".to_owned() })
        })?;
        match &layout {
            Some(_) if !has_more => return Ok(()),
            _ if has_more && record.iter().all(str::is_empty) => {}
            Some(layout) => parse(&record, layout).and_then(&mut visit).map_err(at_line)?,
            None => layout = Some(Layout::of(&record, separator).map_err(at_line)?),
        }
    }
}

struct Layout {
    /// Where each column of `HEADER` is.
    places: [usize; 6],
    width: usize,
    /// Spreadsheets that part by semicolons do so because they write `0,5`.
    has_decimal_commas: bool,
}

impl Layout {
    fn of(header: &csv::StringRecord, separator: u8) -> Result<Layout, String> {
        let mut places = [0; 6];
        for (place, name) in places.iter_mut().zip(HEADER) {
            let mut found = header.iter().enumerate().filter(|(_, title)| title.eq_ignore_ascii_case(name));
            *place = match (found.next(), found.next()) {
                (Some((at, _)), None) => at,
                (Some(_), Some(_)) => return Err(format!("the header has the column {name} twice")),
                (None, _) => {
                    let given = format!("{:?}", super::join(header, ","));
                    return Err(format!(
                        "the header must have the columns {}, and {given:.80} lacks {name}",
                        HEADER.join(",")
                    ));
                }
            };
        }
        Ok(Layout { places, width: header.len(), has_decimal_commas: separator == b';' })
    }
}

fn parse<'a>(record: &'a csv::StringRecord, layout: &Layout) -> Result<Line<'a>, String> {
    if record.len() != layout.width {
        return Err(format!("it has {} fields, and not {}", record.len(), layout.width));
    }
    let record = layout.places.map(|place| &record[place]);
    let number = |at: usize| {
        let text =
            if layout.has_decimal_commas { record[at].replacen(',', ".", 1).into() } else { Cow::from(record[at]) };
        let value = text.parse().ok().filter(|value: &f64| (0.0..1e12).contains(value));
        let fault = || format!("{} must be a number, zero or above, and not \"{}\"", HEADER[at], record[at]);
        if text.is_empty() { Ok(None) } else { value.map(Some).ok_or_else(fault) }
    };
    let run = match (record[1], record[2], number(3)?) {
        _ if record[0].is_empty() => return Err("the row is missing".to_owned()),
        ("", "", None | Some(0.0)) => None,
        (run, class, Some(fraction)) if !run.is_empty() && !class.is_empty() => Some((run, class, fraction)),
        _ => return Err("run, class and fraction must all be given, or all be empty for an idle row".to_owned()),
    };
    Ok(Line { row: record[0], run, readings: Readings { occupancy: number(4)?, bandwidth: number(5)? } })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Result<String, String> {
        let mut all = String::new();
        let add = |line: Line<'_>| {
            all += &format!("{} {:?} {:?}", line.row, line.run, line.readings);
            Ok(())
        };
        read(text.as_bytes(), add).map_err(|error| error.to_string())?;
        Ok(all)
    }

    #[test]
    fn columns_are_found_by_name_whatever_parts_them() {
        let clean = rows("row,run,class,fraction,occupancy_mib,bandwidth_mbs\n1,7.1,a,0.5,2.5,\n").unwrap();
        for text in [
            "\u{feff}Class;ROW;run;note;bandwidth_mbs;Fraction;occupancy_mib\r\na;1;7.1;x,y;;0,5;2,5\r\n",
            "\n\"run\"\trow\tclass\tfraction\toccupancy_mib\tbandwidth_mbs\n7.1\t1\ta\t0.5\t2.5\t\n",
        ] {
            assert_eq!(rows(text).as_ref(), Ok(&clean), "{text}");
        }
        assert!(rows("row,run,class,fraction,occupancy_mib\n").unwrap_err().ends_with("lacks bandwidth_mbs"));
        assert!(rows("row,Row,run\n").unwrap_err().ends_with("row twice"));
    }
}
