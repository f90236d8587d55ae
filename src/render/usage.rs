//! `qspool usage` and `qspool shares`.

use comfy_table::{Cell, Color};
use indexmap::IndexMap;

use super::form::{self, Form, bar, figure, inert, json, printable, table};
use crate::model::fair_share::Position;
use crate::model::occupation::{Grouping, Hours};
use crate::protocol::ShareView;

const BAR_WIDTH: usize = 20;
const HOURS: [&str; 4] = ["occupied_core_hours", "used_core_hours", "gpu_hours", "allocated_core_hours"];

/// The last of the `HOURS` is left out unless there were workers.
fn hours_named(rows: &[Hours]) -> &'static [&'static str] {
    &HOURS[..HOURS.len() - usize::from(!rows.iter().any(|row| row.has_workers))]
}

fn hours_of(row: &Hours) -> [f64; 4] {
    [row.occupied_core_hours, row.used_core_hours, row.gpu_hours, row.allocated_core_hours()]
}

pub fn hours(rows: &[Hours], by: &[Grouping], form: Form, has_bars: bool) -> String {
    if form == Form::Json {
        let names = hours_named(rows);
        return json(&Vec::from_iter(rows.iter().map(|row| object(row, by, names))));
    } else if rows.is_empty() {
        return "No job ran in this period.\n".to_owned();
    }
    let sum = |part: fn(&Hours) -> f64| rows.iter().map(part).sum();
    let total = Hours {
        keys: ["(all)", ""].into_iter().take(by.len()).map(str::to_owned).collect(),
        jobs: rows.iter().map(|row| row.jobs).sum(),
        occupied_core_hours: sum(|row| row.occupied_core_hours),
        used_core_hours: sum(|row| row.used_core_hours),
        gpu_hours: sum(|row| row.gpu_hours),
        idle_core_hours: sum(|row| row.idle_core_hours),
        has_workers: rows.iter().any(|row| row.has_workers),
    };
    let (has_gpus, most) = (total.gpu_hours > 0.0, rows.iter().map(|row| row.occupied_core_hours).fold(0.0, f64::max));
    let decimals = if total.occupied_core_hours < 1.0 { 4 } else { 2 };
    let hours = |hours: f64| figure(format!("{hours:.decimals$}"));
    let cells = |row: &Hours| {
        let efficiency = (row.occupied_core_hours > 0.0).then(|| 100.0 * row.used_core_hours / row.occupied_core_hours);
        let mut cells = Vec::from_iter(row.keys.iter().map(|key| printable(key)));
        cells.push(figure(row.jobs));
        cells.extend(total.has_workers.then(|| hours(row.allocated_core_hours())));
        cells.extend([hours(row.occupied_core_hours), hours(row.used_core_hours)]);
        cells.push(figure(efficiency.map_or("-".to_owned(), |percent| format!("{percent:.0}%"))));
        cells.extend(has_gpus.then(|| hours(row.gpu_hours)));
        cells
    };
    let with_bar = |row: &Hours| {
        let bar = has_bars.then(|| Cell::new(bar(row.occupied_core_hours / most, BAR_WIDTH)).fg(Color::Cyan));
        cells(row).into_iter().chain(bar).collect()
    };
    let keys = Vec::from_iter(by.iter().map(|grouping| grouping.noun().to_uppercase()));
    let mut titles = Vec::from_iter(keys.iter().map(String::as_str));
    titles.extend(["JOBS"].into_iter().chain(total.has_workers.then_some("ALLOCATED CORE-H")));
    titles.extend(["OCCUPIED CORE-H", "USED CORE-H", "EFFICIENCY"].into_iter().chain(has_gpus.then_some("GPU-H")));
    table(&titles, rows.iter().map(with_bar).chain((rows.len() > 1).then(|| cells(&total))), form)
}

/// For programs. A single key is called `name`, whatever it is.
fn key_names(by: &[Grouping]) -> Vec<&'static str> {
    if by.len() == 1 { vec!["name"] } else { by.iter().map(|grouping| grouping.noun()).collect() }
}

fn object(row: &Hours, by: &[Grouping], names: &[&'static str]) -> IndexMap<&'static str, serde_json::Value> {
    let keys = key_names(by).into_iter().zip(row.keys.iter().map(|key| key.as_str().into()));
    keys.chain([("jobs", row.jobs.into())]).chain(names.iter().copied().zip(hours_of(row).map(Into::into))).collect()
}

/// Four decimals still show a second.
pub fn hours_as_csv(rows: &[Hours], by: &[Grouping]) -> String {
    let names = hours_named(rows);
    let row = |row: &Hours| {
        let hours = hours_of(row).into_iter().take(names.len()).map(|hours| ((hours * 1e4).round() / 1e4).to_string());
        Vec::from_iter(row.keys.iter().map(|key| inert(key)).chain([row.jobs.to_string()]).chain(hours))
    };
    form::csv(Some([&key_names(by)[..], &["jobs"], names].concat()), rows.iter().map(row))
}

pub fn shares(views: Option<&[ShareView]>, form: Form) -> String {
    let object = |ShareView { holder, name, position: Position { usage, share, target, delta } }: &ShareView| {
        let (value, aim) = target.map(|target| (target.value, target.aim)).unzip();
        serde_json::json!({"kind": holder, "name": name, "usage": usage, "share": share, "target": value, "target_kind": aim, "delta": delta})
    };
    let row = |ShareView { holder, name, position }: &ShareView| {
        let colour = if position.delta < 0.0 { Color::Yellow } else { Color::Green };
        vec![
            Cell::new(holder.noun()),
            printable(name),
            figure(format!("{:.0}", position.usage)),
            figure(format!("{:.1}%", position.share)),
            figure(position.target.map_or("-".to_owned(), |target| target.to_string())),
            figure(format!("{:+.1}", position.delta)).fg(colour),
            Cell::new(if position.cap().is_some() { "at its cap" } else { "" }).fg(Color::Red),
        ]
    };
    match views {
        _ if form == Form::Json => json(&views.into_iter().flatten().map(object).collect::<Vec<_>>()),
        None => "Fair share is off. `qspool config set params.FSPOLICY=DEDICATEDPS` turns it on.\n".to_owned(),
        Some([]) => "Nothing has been charged yet.\n".to_owned(),
        Some(views) => {
            table(&["KIND", "NAME", "USAGE (S)", "SHARE", "TARGET", "DELTA", ""], views.iter().map(row), form)
        }
    }
}
