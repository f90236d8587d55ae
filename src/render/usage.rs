//! `qspool usage` and `qspool shares`.

use comfy_table::{Cell, Color};

use super::form::{self, Form, bar, figure, inert, json, printable, table};
use crate::model::fair_share::Position;
use crate::model::occupation::Hours;
use crate::protocol::ShareView;

const BAR_WIDTH: usize = 20;

pub fn hours(rows: &[Hours], title: &str, form: Form, has_bars: bool) -> String {
    if form == Form::Json {
        return json(&rows);
    } else if rows.is_empty() {
        return "No job ran in this period.\n".to_owned();
    }
    let sum = |part: fn(&Hours) -> f64| rows.iter().map(part).sum();
    let total = Hours {
        name: "(all)".to_owned(),
        jobs: rows.iter().map(|row| row.jobs).sum(),
        occupied_core_hours: sum(|row| row.occupied_core_hours),
        used_core_hours: sum(|row| row.used_core_hours),
        gpu_hours: sum(|row| row.gpu_hours),
    };
    let (has_gpus, most) = (total.gpu_hours > 0.0, rows.iter().map(|row| row.occupied_core_hours).fold(0.0, f64::max));
    let decimals = if total.occupied_core_hours < 1.0 { 4 } else { 2 };
    let hours = |hours: f64| figure(format!("{hours:.decimals$}"));
    let cells = |row: &Hours| {
        let efficiency = (row.occupied_core_hours > 0.0).then(|| 100.0 * row.used_core_hours / row.occupied_core_hours);
        let mut cells =
            vec![printable(&row.name), figure(row.jobs), hours(row.occupied_core_hours), hours(row.used_core_hours)];
        cells.push(figure(efficiency.map_or("-".to_owned(), |percent| format!("{percent:.0}%"))));
        cells.extend(has_gpus.then(|| hours(row.gpu_hours)));
        cells
    };
    let with_bar = |row: &Hours| {
        let bar = has_bars.then(|| Cell::new(bar(row.occupied_core_hours / most, BAR_WIDTH)).fg(Color::Cyan));
        cells(row).into_iter().chain(bar).collect()
    };
    let titles = [title, "JOBS", "OCCUPIED CORE-H", "USED CORE-H", "EFFICIENCY", "GPU-H"];
    table(
        &titles[..5 + usize::from(has_gpus)],
        rows.iter().map(with_bar).chain((rows.len() > 1).then(|| cells(&total))),
        form,
    )
}

pub fn hours_as_csv(rows: &[Hours]) -> String {
    let row = |row: &Hours| {
        let [occupied, used, gpus] =
            [row.occupied_core_hours, row.used_core_hours, row.gpu_hours].map(|hours| hours.to_string());
        [inert(&row.name), row.jobs.to_string(), occupied, used, gpus]
    };
    form::csv(Some(["name", "jobs", "occupied_core_hours", "used_core_hours", "gpu_hours"]), rows.iter().map(row))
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
        None => "Fair share is off. FSPOLICY=DEDICATEDPS in the scheduler's params (qconf -msconf) turns it on.\n"
            .to_owned(),
        Some([]) => "Nothing has been charged yet.\n".to_owned(),
        Some(views) => {
            table(&["KIND", "NAME", "USAGE (S)", "SHARE", "TARGET", "DELTA", ""], views.iter().map(row), form)
        }
    }
}
