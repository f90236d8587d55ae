//! The screen of `qspool top`. Only the rows in view are looked at, so the count of jobs costs nothing.

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row as TableRow, Table, Wrap};

use crate::model::collections::SortIndirectly;
use crate::model::host_names::natural_order;
use crate::model::job::Phase;
use crate::model::queue::Condition;
use crate::model::statistics::Counter;
use crate::protocol::{InstanceView, Listing, QuotaLine, Row, StatisticsView};
use crate::syntax::{format, join};

#[derive(Default)]
pub struct Snapshot {
    pub listing: Listing,
    pub quotas: Vec<QuotaLine>,
    pub statistics: StatisticsView,
}

#[derive(Default)]
pub struct Screen {
    pub snapshot: Snapshot,
    pub selected: usize,
    /// The first job in view, and how many fit.
    pub first: usize,
    pub page: usize,
    /// A title, and the text about the selected job.
    pub detail: Option<(&'static str, String)>,
    /// In place of the list of keys.
    pub message: Option<String>,
}

const KEYS: &str = "↑↓ select   w why   o output   h hold   r release   d delete   q quit";

fn pane(title: &str) -> Block<'_> {
    Block::new().borders(Borders::TOP).title(Line::from(title).bold())
}

fn clean(text: &str) -> String {
    text.replace(|sign: char| sign.is_control() && sign != '\n', " ")
}

pub fn draw(frame: &mut Frame<'_>, screen: &mut Screen) {
    let Snapshot { listing, quotas, statistics } = &screen.snapshot;
    let hosts = sums(&listing.instances, |view| (&view.name.host, view.load));
    let queues = sums(&listing.instances, |view| (&view.name.queue, None));
    let quotas: Vec<_> = quotas.iter().filter_map(quota).collect();
    let height = frame.area().height;
    let overview = (hosts.len().max(queues.len()).max(quotas.len()).min(usize::from(height / 5)) + 1) as u16;
    let detail = if screen.detail.is_some() { height / 3 } else { 0 };
    let heights = [
        Constraint::Length(2),
        Constraint::Length(overview),
        Constraint::Fill(1),
        Constraint::Length(detail),
        Constraint::Length(1),
    ];
    let [head, overview, jobs, detail, foot] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Paragraph::new(headline(statistics)), head);
    let columns: [Rect; 3] = Layout::horizontal([3, 3, 4].map(Constraint::Fill)).spacing(2).areas(overview);
    for ((title, mut lines), area) in
        [("Hosts", hosts), ("Queues", queues), ("Quotas", quotas)].into_iter().zip(columns)
    {
        let room = usize::from(area.height.saturating_sub(1));
        if lines.len() > room && room > 0 {
            let rest = lines.split_off(room - 1).len();
            lines.push(Line::from(format!("and {rest} more")).dim());
        }
        frame.render_widget(Paragraph::new(lines).block(pane(title)), area);
    }
    draw_jobs(frame, screen, jobs);
    if let Some((title, text)) = &screen.detail {
        let hidden = if *title == "Output" {
            text.lines().count().saturating_sub(usize::from(detail.height.saturating_sub(1)))
        } else {
            0
        };
        let shown = Paragraph::new(clean(&join(text.lines().skip(hidden), "\n"))).block(pane(title));
        frame.render_widget(if *title == "Output" { shown } else { shown.wrap(Wrap { trim: false }) }, detail);
    }
    frame.render_widget(
        screen.message.as_deref().map_or(Line::from(KEYS).dim(), |message| Line::from(clean(message)).bold()),
        foot,
    );
}

fn headline(StatisticsView { reading, tasks, .. }: &StatisticsView) -> Vec<Line<'static>> {
    let rate = |counter| 60.0 * reading.recent[counter] as f64 / reading.recent_age.max(1) as f64;
    let wait = reading.recent[Counter::TimeToStart] as f64 / reading.recent[Counter::Started].max(1) as f64;
    let [submitted, started, ended] = [Counter::Submitted, Counter::Started, Counter::Exited].map(rate);
    vec![
        Line::from(format!("qspool   {}", join(tasks.iter().map(|(state, count)| format!("{count} {state}")), ", ")))
            .bold(),
        Line::from(format!(
            "a minute: {submitted:.1} submitted, {started:.1} started, {ended:.1} ended; mean wait {}",
            format::clock(wait)
        )),
    ]
}

/// One line for each name, those in trouble first.
fn sums<'a>(
    instances: &'a [InstanceView],
    key: impl Fn(&'a InstanceView) -> (&'a String, Option<f64>),
) -> Vec<Line<'static>> {
    let mut all = BTreeMap::<&String, (u64, u64, Condition, Option<f64>)>::new();
    for view in instances {
        let (name, load) = key(view);
        let sum = all.entry(name).or_default();
        *sum = (sum.0 + u64::from(view.used), sum.1 + u64::from(view.slots), sum.2 | view.condition, load);
    }
    let mut all: Vec<_> = all.into_iter().collect();
    all.sort_indirectly(|(left, _), (right, _)| natural_order(left, right));
    all.sort_indirectly_by_key(|(_, (.., condition, _))| condition.is_empty());
    let line = |(name, (used, slots, condition, load)): (&String, (u64, u64, Condition, Option<f64>))| {
        let load = load.map_or(String::new(), |load| format!(" load {load:.1}"));
        Line::from(format!("{name} {used}/{slots}{load} {}", condition.letters())).fg(if condition.is_empty() {
            Color::Reset
        } else {
            Color::Yellow
        })
    };
    all.into_iter().map(line).collect()
}

fn quota(line: &QuotaLine) -> Option<Line<'static>> {
    let (used, members) = (line.used.as_ref()?, join(line.filters.iter().flatten(), " "));
    let text = format!("{} {used}/{} {} {members}", line.rule, line.limit, line.resource);
    Some(Line::from(text).fg(if *used == line.limit { Color::Yellow } else { Color::Reset }))
}

fn draw_jobs(frame: &mut Frame<'_>, screen: &mut Screen, area: Rect) {
    let rows = &screen.snapshot.listing.rows;
    screen.page = usize::from(area.height.saturating_sub(2)).max(1);
    screen.first = screen.first.clamp(screen.selected.saturating_sub(screen.page - 1), screen.selected);
    let row = |(at, row): (usize, &Row)| {
        let colour = match row.state.phase {
            Phase::Running => Color::Green,
            Phase::Error => Color::Red,
            _ => Color::Reset,
        };
        let since = format::listing_time(row.run.as_ref().map_or(row.submitted, |run| run.started));
        let cells = [
            format!("{}{}", if at == screen.selected { ">" } else { " " }, row.job),
            row.tasks.as_ref().map_or(String::new(), |(range, tasks)| range.describe(tasks)),
            clean(&row.name),
            clean(&row.owner),
            row.state.letters(),
            row.slots.to_string(),
            format!("{} {}", &since[..5], since.get(11..16).unwrap_or_default()),
            row.run.as_ref().map_or(String::new(), |run| run.grant.master.instance.to_string()),
        ];
        TableRow::new(cells).style(if at == screen.selected {
            Style::new().fg(colour).reversed()
        } else {
            Style::new().fg(colour)
        })
    };
    let (fixed, rest) = (Constraint::Length, Constraint::Fill(1));
    let table = Table::new(
        rows.iter().enumerate().skip(screen.first).take(screen.page).map(row),
        [fixed(8), fixed(9), rest, fixed(8), fixed(5), fixed(5), fixed(11), rest],
    );
    let header = TableRow::new([" JOB", "TASKS", "NAME", "OWNER", "STATE", "SLOTS", "SINCE", "QUEUE"]).dim();
    let title = format!("Jobs {}/{}", rows.len().min(screen.selected + 1), rows.len());
    frame.render_widget(table.header(header).block(pane(&title)), area);
}
