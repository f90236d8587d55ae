//! The screen of `qspool top`. Only the rows in view are looked at, so the count of jobs costs nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, Borders, Paragraph, Row as TableRow, Table, Wrap};

use super::form::span;
use super::{gpus, maintenance};
use crate::model::collections::SortIndirectly;
use crate::model::ending::Ending;
use crate::model::host_names::natural_order;
use crate::model::job::Phase;
use crate::model::queue::Condition;
use crate::model::run::Usage;
use crate::model::statistics::Counter;
use crate::model::tally::FinalState;
use crate::model::tasks::TaskSet;
use crate::model::time::Timestamp;
use crate::model::worker::{Stage, WorkerStatus};
use crate::protocol::{GpuView, InstanceView, QuotaLine, Row, StatisticsView};
use crate::syntax::{format, join};
use crate::sys;

#[derive(Clone, Copy, PartialEq)]
pub enum Pane {
    Why,
    Output,
}

#[derive(Default)]
pub struct Snapshot {
    pub instances: Vec<InstanceView>,
    pub jobs: Vec<Entry>,
    pub gpus: Vec<GpuView>,
    pub workers: Vec<WorkerStatus>,
    pub quotas: Vec<QuotaLine>,
    pub statistics: StatisticsView,
}

/// A line of the list of jobs.
pub struct Entry {
    pub row: Row,
    /// For tasks that have ended alike: how, when the last did, and the most that one of them used.
    pub end: Option<(FinalState, Timestamp, Usage)>,
}

impl Entry {
    /// Finished tasks come last, and the latest job first among them.
    pub fn all_of(rows: Vec<Row>, finished: Vec<Ending>) -> Vec<Entry> {
        let mut ended = BTreeMap::new();
        for ending in finished {
            let (fate, used) = (ending.fate(), ending.traces.as_ref().map_or(Usage::default(), |traces| traces.usage));
            let (row, at, most) = ended.entry((Reverse(ending.job), fate)).or_insert_with(|| {
                let row =
                    Row { job: ending.job, name: ending.name.into(), owner: ending.owner.into(), ..Row::default() };
                (row, ending.ended, used)
            });
            if let Some(array) = ending.array {
                row.tasks.get_or_insert((array, TaskSet::default())).1.add(&ending.tasks);
            }
            let longest = if used.cpu() > most.cpu() { used } else { *most };
            (*at, *most) = (ending.ended, Usage { max_resident: most.max_resident.max(used.max_resident), ..longest });
        }
        let ended = ended.into_iter().map(|((_, fate), (row, at, most))| Entry { row, end: Some((fate, at, most)) });
        rows.into_iter().map(|row| Entry { row, end: None }).chain(ended).collect()
    }

    fn state(&self) -> String {
        let word = |fate| match fate {
            FinalState::Done => "done",
            FinalState::Failed => "failed",
            FinalState::Deleted => "deleted",
            FinalState::Unrun => "unrun",
        };
        self.end.map_or_else(|| self.row.state.letters(), |(fate, ..)| word(fate).to_owned())
    }

    fn has(&self, text: &str) -> bool {
        let Row { job, name, owner, .. } = &self.row;
        name.contains(text) || owner.contains(text) || job.to_string().contains(text) || self.state().starts_with(text)
    }
}

#[derive(Default)]
pub struct Screen {
    pub snapshot: Snapshot,
    pub filter: String,
    /// The positions of the jobs that pass the filter.
    shown: Vec<usize>,
    pub selected: usize,
    /// The first job in view, and how many fit.
    pub first: usize,
    pub page: usize,
    /// A title, and the text about the selected job.
    pub detail: Option<(Pane, String)>,
    /// In place of the list of keys.
    pub message: Option<String>,
}

impl Screen {
    pub fn new(snapshot: Snapshot) -> Screen {
        Screen { shown: (0..snapshot.jobs.len()).collect(), snapshot, ..Screen::default() }
    }

    /// After a change of the snapshot or the filter.
    pub fn apply_filter(&mut self) {
        let passes = |at: &usize| self.filter.is_empty() || self.snapshot.jobs[*at].has(&self.filter);
        self.shown = (0..self.snapshot.jobs.len()).filter(passes).collect();
        self.selected = self.selected.min(self.shown.len().saturating_sub(1));
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.shown.iter().map(|at| &self.snapshot.jobs[*at])
    }

    pub fn selected_entry(&self) -> Option<&Entry> {
        self.snapshot.jobs.get(*self.shown.get(self.selected)?)
    }
}

const KEYS: &str = "↑↓ select   w why   o output   f finished   / filter   q quit
h hold   r release   s suspend   R retry   d delete";

fn pane(title: &str) -> Block<'_> {
    Block::new().borders(Borders::TOP).title(Line::from(title).bold())
}

fn clean(text: &str) -> String {
    text.replace(|sign: char| sign.is_control() && sign != '\n', " ")
}

pub fn draw(frame: &mut Frame<'_>, screen: &mut Screen) {
    let Snapshot { instances, gpus, workers, quotas, statistics, .. } = &screen.snapshot;
    let hosts = sums(instances, |view| (&view.name.host, view.load));
    let queues = sums(instances, |view| (&view.name.queue, None));
    let quotas: Vec<_> = quotas.iter().filter_map(quota).collect();
    let (height, closures) = (frame.area().height, closures(instances));
    let overview = (hosts.len().max(queues.len()).max(quotas.len()).min(usize::from(height / 5)) + 1) as u16;
    let detail = if screen.detail.is_some() { height / 3 } else { 0 };
    let heights = [
        Constraint::Length(2 + closures.len() as u16),
        Constraint::Length(overview),
        Constraint::Length(if gpus.is_empty() { 0 } else { gpus.len().min(usize::from(height / 3)) as u16 + 2 }),
        Constraint::Length(if workers.is_empty() { 0 } else { workers.len().min(usize::from(height / 4)) as u16 + 1 }),
        Constraint::Fill(1),
        Constraint::Length(detail),
        Constraint::Length(2),
    ];
    let [head, overview, cards, allocations, jobs, detail, foot] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Paragraph::new([headline(statistics), closures].concat()), head);
    let columns: [Rect; 3] = Layout::horizontal([3, 3, 4].map(Constraint::Fill)).spacing(2).areas(overview);
    let lists = [("Hosts", hosts), ("Queues", queues), ("Quotas", quotas)].into_iter().zip(columns);
    for ((title, mut lines), area) in lists.chain([(("Workers", workers.iter().map(worker).collect()), allocations)]) {
        let room = usize::from(area.height.saturating_sub(1));
        if lines.len() > room && room > 0 {
            let rest = lines.split_off(room - 1).len();
            lines.push(Line::from(format!("and {rest} more")).dim());
        }
        frame.render_widget(Paragraph::new(lines).block(pane(title)), area);
    }
    draw_gpus(frame, gpus, cards);
    draw_jobs(frame, screen, jobs);
    if let Some((shown_pane, text)) = &screen.detail {
        let title = if *shown_pane == Pane::Why { "Why" } else { "Output" };
        let hidden = if *shown_pane == Pane::Output {
            text.lines().count().saturating_sub(usize::from(detail.height.saturating_sub(1)))
        } else {
            0
        };
        let shown = Paragraph::new(clean(&join(text.lines().skip(hidden), "\n"))).block(pane(title));
        frame.render_widget(if *shown_pane == Pane::Output { shown } else { shown.wrap(Wrap { trim: false }) }, detail);
    }
    frame.render_widget(
        screen.message.as_deref().map_or(Text::from(KEYS).dim(), |message| Text::from(clean(message)).bold()),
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

/// The first few hosts that are drained, and queues that are disabled for a reason. Those with one note share a line.
fn closures(instances: &[InstanceView]) -> Vec<Line<'static>> {
    const MOST: usize = 3;
    let with_jobs = IndexSet::<_>::from_iter(instances.iter().filter(|view| view.used > 0).map(|view| &view.name.host));
    let mut by_words = IndexMap::<String, IndexSet<String>>::new();
    for view in instances {
        if let Some(drain) = &view.drain {
            let has_jobs = with_jobs.contains(&view.name.host);
            by_words.entry(maintenance::drain(drain, has_jobs)).or_default().insert(view.name.host.clone());
        }
        if let Some(reason) = maintenance::reason(view) {
            by_words.entry(format!("disabled: {reason}")).or_default().insert(view.name.queue.clone());
        }
    }
    let line = |(words, names): (String, IndexSet<String>)| {
        Line::from(format!("{:.30} {words}", join(names, ","))).fg(Color::Yellow)
    };
    by_words.into_iter().take(MOST).map(line).collect()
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

fn worker(status: &WorkerStatus) -> Line<'static> {
    let WorkerStatus { host, user, slurm_id, node, slots, used, .. } = status;
    let [id, node] = [slurm_id, node].map(|text| text.as_deref().unwrap_or("-"));
    let text = format!("{id} {host} {user} {node} {used}/{slots} {}", super::workers::state(status));
    Line::from(clean(&text)).fg(if status.stage == Stage::Running { Color::Reset } else { Color::Yellow })
}

fn quota(line: &QuotaLine) -> Option<Line<'static>> {
    let (used, members) = (line.used.as_ref()?, join(line.filters.iter().flatten(), " "));
    let text = format!("{} {used}/{} {} {members}", line.rule, line.limit, line.resource);
    Some(Line::from(text).fg(if *used == line.limit { Color::Yellow } else { Color::Reset }))
}

/// If not all have room, those that are held idle come first.
fn draw_gpus(frame: &mut Frame<'_>, all: &[GpuView], area: Rect) {
    let (mut shown, room) = (Vec::from_iter(all), usize::from(area.height.saturating_sub(2)));
    let mut title = format!("GPUs: {} of {} taken", all.iter().filter(|gpu| !gpu.tasks.is_empty()).count(), all.len());
    if shown.len() > room {
        shown.sort_indirectly_by_key(|gpu| !gpus::is_held_idle(gpu));
        title += "; `qspool gpus` lists all";
    }
    let row = |gpu: &&GpuView| {
        let colour = if gpus::is_held_idle(gpu) { Color::Yellow } else { Color::Reset };
        TableRow::new(gpus::cells(gpu).map(|text| clean(&text))).fg(colour)
    };
    let (fixed, rest) = (Constraint::Length, Constraint::Fill);
    let table =
        Table::new(shown.iter().take(room).map(row), [rest(1), fixed(8), rest(3), fixed(13), fixed(4), rest(2)]);
    frame.render_widget(table.header(TableRow::new(gpus::TITLES).dim()).block(pane(&title)), area);
}

fn draw_jobs(frame: &mut Frame<'_>, screen: &mut Screen, area: Rect) {
    screen.page = usize::from(area.height.saturating_sub(2)).max(1);
    screen.first = screen.first.clamp(screen.selected.saturating_sub(screen.page - 1), screen.selected);
    let (fixed, rest) = (Constraint::Length, Constraint::Fill(1));
    let columns = [
        (" JOB", fixed(7)),
        ("TASKS", fixed(8)),
        ("NAME", rest),
        ("OWNER", fixed(8)),
        ("STATE", fixed(7)),
        ("SLOTS", fixed(5)),
        ("PEAK", fixed(6)),
        ("CPU", fixed(7)),
        ("TIME", fixed(7)),
        ("QUEUE", rest),
        ("SINCE", fixed(11)),
    ];
    // A narrow terminal has no room for the last.
    let columns = &columns[..if area.width < 110 { 10 } else { 11 }];
    let row = |(at, entry): (usize, &Entry)| {
        let colour = match (entry.end, entry.row.state.phase) {
            (Some((FinalState::Failed, ..)), _) | (_, Phase::Error) => Color::Red,
            (Some(_), _) => Color::DarkGray,
            (None, Phase::Running) => Color::Green,
            _ => Color::Reset,
        };
        let (is_selected, style) = (at == screen.selected, Style::new().fg(colour));
        let cells = cells(entry, is_selected).into_iter().take(columns.len());
        TableRow::new(cells).style(if is_selected { style.reversed() } else { style })
    };
    let rows = screen.entries().enumerate().skip(screen.first).take(screen.page).map(row);
    let table = Table::new(rows, columns.iter().map(|(_, width)| *width));
    let header = TableRow::new(columns.iter().map(|(title, _)| *title)).dim();
    let (count, filter) = (screen.entries().len(), clean(&screen.filter));
    let with = if filter.is_empty() { filter } else { format!(" with \"{filter}\"") };
    let title = format!("Jobs {}/{count}{with}", count.min(screen.selected + 1));
    frame.render_widget(table.header(header).block(pane(&title)), area);
}

fn cells(entry @ Entry { row, end }: &Entry, is_selected: bool) -> [String; 11] {
    let run = row.run.as_deref();
    let since = format::listing_time(end.map(|(_, at, _)| at).or(run.map(|run| run.started)).unwrap_or(row.submitted));
    let usage = end.map(|(.., most)| most).or(run.and_then(|run| run.usage)).filter(|usage| usage.max_resident > 0.0);
    [
        format!("{}{}", if is_selected { ">" } else { " " }, row.job),
        row.tasks.as_ref().map_or(String::new(), |(range, tasks)| range.describe(tasks)),
        clean(&row.name),
        clean(&row.owner),
        entry.state(),
        if end.is_some() { String::new() } else { row.slots.to_string() },
        usage.map_or(String::new(), |usage| format::size(usage.max_resident, 1)),
        usage.map_or(String::new(), |usage| span(usage.cpu())),
        run.map_or(String::new(), |run| span(sys::now().since(run.started).as_secs_f64())),
        run.map_or(String::new(), |run| run.grant.master.instance.to_string()),
        format!("{} {}", &since[..5], since.get(11..16).unwrap_or_default()),
    ]
}
