//! `qspool cache`: the sampler's state, its rows and the estimates.

use comfy_table::{Cell, Color};

use super::form::{self, Form, figure, inert, json, printable, table};
use crate::model::cache::{ClassEstimate, Estimate, Hardware, Row, Status};
use crate::model::config::Mode;
use crate::protocol::CacheView;
use crate::syntax::{cache_rows, join};

const BAR_WIDTH: usize = 16;

/// `found` has the events that can be read, or else what is missing.
pub fn status(view: &CacheView, found: Result<(Hardware, Vec<String>), String>, form: Form) -> String {
    let sampling = match &found {
        _ if !view.is_on => "off".to_owned(),
        Err(_) if !view.hosts.is_empty() => format!("on, every {:?}, on other hosts only", view.sampling.interval),
        Err(_) => "on, but there is nothing to sample".to_owned(),
        Ok(_) if view.mode == Mode::Manual => "on, but in manual mode no dispatcher stays to do it".to_owned(),
        Ok(_) => format!(
            "on, every {:?}{}{}",
            view.sampling.interval,
            if view.note.is_empty() { "" } else { ", in " },
            view.note
        ),
    };
    if form == Form::Json {
        let (domains, events) = found.as_ref().ok().map(|(hardware, events)| (&hardware.domains, events)).unzip();
        return json(
            &serde_json::json!({"on": view.is_on, "available": found.is_ok(), "missing": found.as_ref().err(),
            "sampling": sampling, "domains": domains, "events": events, "rows": view.rows, "classes": view.classes,
            "hosts": serde_json::Map::from_iter(view.hosts.iter().map(|(host, note)| (host.clone(), note.as_str().into())))}),
        );
    }
    let hardware = found.map_or_else(
        |missing| format!("not available: {missing}"),
        |(hardware, events)| {
            let domains = hardware
                .domains
                .iter()
                .map(|domain| format!("{:.0} MiB for {} cores", domain.mebibytes, domain.cores.len()));
            format!("{}; {}", join(domains, ", "), events.join(", "))
        },
    );
    format!(
        "hardware: {hardware}\nsampling: {sampling}\nlearnt:   {} rows; placement knows {} class(es)\n",
        view.rows, view.classes
    ) + &join(view.hosts.iter().map(|(host, note)| format!("{host}: {}\n", note.replace(char::is_control, " "))), "")
}

pub fn rows(rows: &[(i64, Row)], is_first: bool) -> String {
    let lines = rows.iter().flat_map(|(number, row)| cache_rows::lines(*number, row));
    form::csv(is_first.then_some(cache_rows::HEADER), lines.map(|line| line.map(|field| inert(&field))))
}

/// `├──●──┤` on a scale from zero to `most`; a lower bound is open to the right.
fn interval(estimate: &Estimate, most: f64) -> String {
    let cell = |value: Option<f64>| Some((value? / most * (BAR_WIDTH - 1) as f64).round() as usize);
    let Some(middle) = cell(estimate.estimate) else { return String::new() };
    let (low, high) = (cell(estimate.low).unwrap_or(middle), cell(estimate.high));
    let sign = |at: usize| match at {
        _ if at == middle => '●',
        _ if at < low || high.is_some_and(|high| at > high) => '·',
        _ if at == low => '├',
        _ if high == Some(at) => '┤',
        _ => '─',
    };
    (0..BAR_WIDTH).map(sign).collect()
}

pub fn estimates(classes: &[ClassEstimate], form: Form, has_bars: bool) -> String {
    if form == Form::Json {
        return json(&classes);
    } else if classes.is_empty() {
        return "There are no rows with a job in them yet.\n".to_owned();
    }
    let events = |class: &ClassEstimate| [class.occupancy_mib, class.bandwidth_mbs];
    let most = [0, 1].map(|event| {
        classes
            .iter()
            .filter_map(|class| events(class)[event].high.or(events(class)[event].estimate))
            .fold(0.0, f64::max)
    });
    let row = |class: &ClassEstimate| {
        let mut cells = vec![printable(&class.class), figure(class.runs)];
        for ((estimate, most), decimals) in events(class).iter().zip(most).zip([1, 0]) {
            let number = |value: Option<f64>| format!("{:.decimals$}", value.unwrap_or_default());
            cells.push(match estimate.status {
                Status::Ok => figure(format!(
                    "{} ({} to {})",
                    number(estimate.estimate),
                    number(estimate.low),
                    number(estimate.high)
                )),
                Status::Saturated => {
                    figure(format!("saturated, at least {}", number(estimate.estimate))).fg(Color::Red)
                }
                Status::Few => figure("few").fg(Color::Yellow),
                Status::Confounded => figure("confounded").fg(Color::Yellow),
            });
            cells.push(Cell::new(if has_bars { interval(estimate, most) } else { String::new() }).fg(Color::Cyan));
        }
        cells
    };
    table(&["CLASS", "RUNS", "OCCUPANCY (MiB)", "", "BANDWIDTH (MB/s)", ""], classes.iter().map(row), form)
}

/// With the host's model of processor, if the estimates are for another.
pub fn of_host(note: &str, other_model: Option<&String>) -> String {
    other_model.map_or(note.to_owned(), |model| format!("{note}; no estimates for its processor, {model}"))
}
