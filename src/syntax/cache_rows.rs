//! The CSV file of cache samples: one line for each run in a row, with the row's readings repeated.

use std::io::Read;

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

pub fn read(source: impl Read, mut visit: impl FnMut(Line<'_>) -> Result<(), String>) -> Result<(), CsvError> {
    // With its usual terminator the reader counts lines wrongly behind `\r\n`; trimming takes the `\r` off instead.
    let mut reader = csv::ReaderBuilder::new()
        .terminator(csv::Terminator::Any(b'\n'))
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(source);
    let (mut record, mut has_header) = (csv::StringRecord::new(), false);
    loop {
        let has_more = reader.read_record(&mut record);
        // A record is said to begin where the empty lines before it do.
        let line = record.position().map_or(1, csv::Position::line).max(reader.position().line().saturating_sub(1));
        let at_line = |problem: String| CsvError { line, problem };
        match has_more.map_err(|error| {
            at_line(if error.is_io_error() { error.to_string() } else { "it is not UTF-8".to_owned() })
        })? {
            false if has_header => return Ok(()),
            true if record.iter().all(str::is_empty) => {}
            true if has_header => parse(&record).and_then(&mut visit).map_err(at_line)?,
            true if record == HEADER[..] => has_header = true,
            _ => {
                return Err(at_line(format!(
                    "the header must be {}, and not {:.80}",
                    HEADER.join(","),
                    format!("{:?}", super::join(&record, ","))
                )));
            }
        }
    }
}

fn parse(record: &csv::StringRecord) -> Result<Line<'_>, String> {
    if record.len() != HEADER.len() {
        return Err(format!("it has {} fields, and not {}", record.len(), HEADER.len()));
    }
    let number = |at: usize| {
        let value = |text: &str| text.parse().ok().filter(|value: &f64| (0.0..1e12).contains(value));
        let fault = || format!("{} must be a number, zero or above, and not \"{}\"", HEADER[at], &record[at]);
        if record[at].is_empty() { Ok(None) } else { value(&record[at]).map(Some).ok_or_else(fault) }
    };
    let run = match (&record[1], &record[2], number(3)?) {
        _ if record[0].is_empty() => return Err("the row is missing".to_owned()),
        ("", "", None | Some(0.0)) => None,
        (run, class, Some(fraction)) if !run.is_empty() && !class.is_empty() => Some((run, class, fraction)),
        _ => return Err("run, class and fraction must all be given, or all be empty for an idle row".to_owned()),
    };
    Ok(Line { row: &record[0], run, readings: Readings { occupancy: number(4)?, bandwidth: number(5)? } })
}
