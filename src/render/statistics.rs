//! `qspool stats`: HTCondor's names, new or old, and Prometheus's text.

use comfy_table::Cell;
use indexmap::IndexMap;
use serde_json::Number;

use super::form::{Form, figure, json, table};
use crate::model::statistics::{Counter, Counts, Reading};
use crate::protocol::StatisticsView;

/// Each with its new name, its name for Prometheus, and what it counts.
const COUNTERS: [(Counter, &str, &str, &str); 7] = [
    (Counter::Submitted, "JobsSubmitted", "jobs_submitted", "Jobs and array tasks accepted"),
    (Counter::Started, "JobsStarted", "jobs_started", "Jobs and array tasks dispatched for the first time"),
    (Counter::Exited, "JobsExited", "jobs_exited", "Runs that ended, for any reason"),
    (Counter::Completed, "JobsCompleted", "jobs_completed", "Runs that ended by themselves"),
    (Counter::Exceptions, "JobsExitException", "jobs_exit_exception", "Runs ended by a failure around the job"),
    (
        Counter::TimeToStart,
        "JobsAccumTimeToStart",
        "jobs_time_to_start_seconds",
        "Time from submission to first dispatch",
    ),
    (Counter::RunningTime, "JobsAccumRunningTime", "jobs_running_time_seconds", "Wallclock of completed runs"),
];

type Figures = IndexMap<String, Number>;

fn new_names(reading: &Reading) -> Vec<(String, u64)> {
    let both = |(counter, name, ..): (Counter, &str, _, _)| {
        [(name.to_owned(), reading.lifetime[counter]), (format!("Recent{name}"), reading.recent[counter])]
    };
    let times = [
        ("StatsLifetime", reading.age),
        ("RecentStatsLifetime", reading.recent_age),
        ("RecentWindowMax", reading.window),
        ("StatsLastUpdateTime", reading.taken.seconds().unsigned_abs()),
    ];
    COUNTERS.into_iter().flat_map(both).chain(times.map(|(name, seconds)| (name.to_owned(), seconds))).collect()
}

/// Here a bare name is the recent value.
fn old_names(reading: &Reading) -> Vec<(String, u64)> {
    let both = |(counter, name, ..): &(Counter, &str, _, _)| {
        let name = if *counter == Counter::Exceptions { "ShadowExceptions" } else { name };
        [(name.to_owned(), reading.recent[*counter]), (format!("{name}Cumulative"), reading.lifetime[*counter])]
    };
    let others = [
        ("SumTimeToStartCumulative", reading.lifetime[Counter::TimeToStart]),
        ("SumRunningTimeCumulative", reading.lifetime[Counter::RunningTime]),
        ("WindowedStatWidth", reading.recent_age),
        ("UpdateTime", reading.since_last),
    ];
    COUNTERS[..5].iter().flat_map(both).chain(others.map(|(name, value)| (name.to_owned(), value))).collect()
}

pub fn figures(reading: &Reading, has_old_names: bool) -> Figures {
    let Reading { lifetime, recent, recent_age, .. } = reading;
    let waiting = |counts: &Counts| (counts[Counter::TimeToStart], counts[Counter::Started]);
    let running = |counts: &Counts| (counts[Counter::RunningTime], counts[Counter::Completed]);
    let ratios = [
        ("JobSubmissionRate", (recent[Counter::Submitted], *recent_age)),
        ("JobStartRate", (recent[Counter::Started], *recent_age)),
        ("JobCompletionRate", (recent[Counter::Completed], *recent_age)),
        ("MeanTimeToStart", waiting(recent)),
        ("MeanTimeToStartCumulative", waiting(lifetime)),
        ("MeanRunningTime", running(recent)),
        ("MeanRunningTimeCumulative", running(lifetime)),
    ];
    let ratio = |(part, whole): (u64, u64)| Number::from_f64(part as f64 / whole as f64).unwrap_or(0.into());
    let counts = if has_old_names { old_names(reading) } else { new_names(reading) };
    let counts = counts.into_iter().map(|(name, count)| (name, count.into()));
    counts.chain(ratios.map(|(name, parts)| (name.to_owned(), ratio(parts)))).collect()
}

pub fn listing(figures: &Figures, form: Form) -> String {
    let row = |(name, number): (&String, &Number)| {
        let text = match number.as_f64() {
            Some(fraction) if number.is_f64() => format!("{fraction:.6}"),
            _ => number.to_string(),
        };
        vec![Cell::new(name), figure(text)]
    };
    if form == Form::Json { json(figures) } else { table(&["NAME", "VALUE"], figures.iter().map(row), form) }
}

pub fn prometheus(StatisticsView { reading, tasks, slots }: &StatisticsView) -> String {
    let mut text = String::new();
    let mut metric = |name: &str, help: &str, samples: Vec<(String, u64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        text += &format!("# HELP qspool_{name} {help}.\n# TYPE qspool_{name} {kind}\n");
        text.extend(samples.iter().map(|(labels, value)| format!("qspool_{name}{labels} {value}\n")));
    };
    let one = |value| vec![(String::new(), value)];
    let label = |name: &str, value: &str| {
        format!("{{{name}=\"{}\"}}", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    for (counter, _, name, help) in COUNTERS {
        metric(&format!("{name}_total"), help, one(reading.lifetime[counter]));
        metric(&format!("recent_{name}"), &format!("{help}, within the recent window"), one(reading.recent[counter]));
    }
    metric("stats_lifetime_seconds", "Time since the counters began", one(reading.age));
    metric("recent_stats_lifetime_seconds", "Time that the recent window covers", one(reading.recent_age));
    metric(
        "stats_last_update_timestamp_seconds",
        "Unix time of this reading",
        one(reading.taken.seconds().unsigned_abs()),
    );
    metric(
        "jobs",
        "Jobs and array tasks by state",
        tasks.iter().map(|(state, count)| (label("state", state), *count)).collect(),
    );
    metric(
        "queue_slots",
        "Slots of a queue on all its hosts",
        slots.iter().map(|(queue, (_, all))| (label("queue", queue), *all)).collect(),
    );
    metric(
        "queue_slots_used",
        "Slots of a queue that jobs hold",
        slots.iter().map(|(queue, (used, _))| (label("queue", queue), *used)).collect(),
    );
    text
}
