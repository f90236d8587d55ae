//! `qspool simulate --plot`: busy slots and waiting jobs over time, and the spread of the waits.

use std::ops::Range;
use std::time::Duration;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::replay::Column;
use crate::model::time::Timestamp;
use crate::replay::figures::TimeSeries;

const SIZE: (u32, u32) = (960, 840);
/// Each line over time has so many points.
const PARTS: usize = 240;
/// Blue and orange stay apart for the colour-blind.
const REPLAYS: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(230, 130, 0)];
const LOGGED: RGBColor = RGBColor(150, 150, 150);
/// The marks on the axis of waits, which lie evenly apart.
const WAITS: [(f64, &str); 9] = [
    (0.0, "0"),
    (10.0, "10s"),
    (60.0, "1m"),
    (600.0, "10m"),
    (3600.0, "1h"),
    (21_600.0, "6h"),
    (86_400.0, "1d"),
    (604_800.0, "7d"),
    (2_592_000.0, "30d"),
];
const POINTS_BETWEEN_MARKS: usize = 12;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

struct Panel<'a> {
    title: &'a str,
    /// One for each column, with points that lie evenly apart.
    lines: Vec<Vec<f64>>,
    /// The least that the vertical axis reaches.
    top: f64,
    /// The horizontal axis has a mark at each whole number up to this.
    last_mark: usize,
    label: &'a dyn Fn(usize) -> String,
}

pub fn svg(columns: &[Column<'_>]) -> Drawn<String> {
    const MARKS_IN_TIME: usize = 6;
    let periods = || columns.iter().filter_map(|column| column.schedule.period());
    let start = periods().map(|period| period.start).min().unwrap_or_default();
    let period = start..periods().map(|period| period.end).max().unwrap_or_default();
    let courses = columns.iter().map(|column| column.schedule.course(&period, PARTS));
    let (busy, waiting) = courses.map(|TimeSeries { busy_slots, waiting_jobs }| (busy_slots, waiting_jobs)).unzip();
    let slots = columns.iter().filter_map(|column| Some(column.replay?.cluster.total_slots())).max().unwrap_or(1);
    let date = |mark: usize| date_at(&period, mark as f64 / MARKS_IN_TIME as f64);
    let panels = [
        Panel { title: "Busy slots", lines: busy, top: slots as f64, last_mark: MARKS_IN_TIME, label: &date },
        Panel { title: "Waiting jobs", lines: waiting, top: 1.0, last_mark: MARKS_IN_TIME, label: &date },
        Panel {
            title: "Percent of the jobs that waited at most so long",
            lines: columns.iter().map(|column| spread(column.schedule.waits())).collect(),
            top: 100.0,
            last_mark: WAITS.len() - 1,
            label: &|mark| WAITS.get(mark).map_or("", |(_, name)| name).to_owned(),
        },
    ];
    let mut text = String::new();
    {
        let whole = SVGBackend::with_string(&mut text, SIZE).into_drawing_area();
        whole.fill(&WHITE)?;
        for (at, (area, panel)) in whole.split_evenly((panels.len(), 1)).iter().zip(&panels).enumerate() {
            draw(area, panel, columns, at + 1 == panels.len())?;
        }
        whole.present()?;
    }
    Ok(text)
}

fn date_at(period: &Range<Timestamp>, part: f64) -> String {
    let length = period.end.since(period.start);
    let format = match length.as_secs() {
        ..1200 => "%H:%M:%S",
        1200..1_209_600 => "%m-%d %H:%M",
        _ => "%Y-%m-%d",
    };
    let offset = Duration::try_from_secs_f64(length.as_secs_f64() * part).unwrap_or_default();
    (period.start + offset).local().strftime(format).to_string()
}

fn spread(mut waits: Vec<f64>) -> Vec<f64> {
    waits.sort_unstable_by(f64::total_cmp);
    let between = |marks: &[(f64, &str)]| {
        let (low, high) = (marks[0].0 + 1.0, marks[1].0 + 1.0);
        let at = move |step: usize| low * (high / low).powf(step as f64 / POINTS_BETWEEN_MARKS as f64) - 1.0;
        (1..=POINTS_BETWEEN_MARKS).map(at)
    };
    let percent = |most: f64| 100.0 * waits.partition_point(|wait| *wait <= most) as f64 / waits.len().max(1) as f64;
    [0.0].into_iter().chain(WAITS.windows(2).flat_map(between)).map(percent).collect()
}

fn draw(area: &Area<'_>, panel: &Panel<'_>, columns: &[Column<'_>], has_legend: bool) -> Drawn {
    let top = panel.lines.iter().flatten().copied().fold(panel.top.max(1.0), f64::max) * 1.03;
    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, ("sans-serif", 20))
        .margin(8)
        .margin_right(48)
        .x_label_area_size(24)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..panel.last_mark as f64, 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(RGBColor(228, 228, 228))
        .label_style(("sans-serif", 15))
        .x_labels(panel.last_mark + 1)
        .x_label_formatter(&|x| (panel.label)(x.round() as usize))
        .y_labels(6)
        .y_label_formatter(&|y| ((y * 10.0).round() / 10.0).to_string())
        .draw()?;
    // The log's line is drawn first, so that it lies behind the others.
    for (at, (column, line)) in columns.iter().zip(&panel.lines).enumerate().rev() {
        let colour = if column.replay.is_some() { REPLAYS.get(at).unwrap_or(&LOGGED) } else { &LOGGED };
        let style = colour.stroke_width(2);
        let step = panel.last_mark as f64 / (line.len() - 1) as f64;
        let points = line.iter().enumerate().map(|(at, value)| (at as f64 * step, *value));
        let series = chart.draw_series(LineSeries::new(points, style))?;
        series.label(column.title).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if has_legend {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::LowerRight)
            .label_font(("sans-serif", 16))
            .background_style(WHITE)
            .draw()?;
    }
    Ok(())
}
