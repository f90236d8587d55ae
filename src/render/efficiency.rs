//! `qspool efficiency`.

use std::collections::BTreeMap;

use comfy_table::Cell;
use serde::Serialize;

use super::form::{Form, bar, figure, json, or_blank, percent, printable, span, table, to_thousandths};
use super::put;
use crate::model::aliases::Meaning;
use crate::model::efficiency::{self, Measurement};
use crate::model::ids::JobId;
use crate::model::queue::Limited;
use crate::model::time::Timestamp;
use crate::protocol::{Listing, Row};
use crate::syntax::{format, join};

const BAR_WIDTH: usize = 20;
const BINS: usize = 8;

#[derive(Serialize)]
struct JobEfficiency {
    id: JobId,
    name: String,
    /// How many have been measured.
    tasks: usize,
    /// How many of those have failed or were deleted.
    failed: usize,
    /// No task has ended yet, so the figures are those of the running ones, so far.
    is_running: bool,
    /// From 0 to 1, unless a task has used more cores than it had slots.
    cpu_efficiency: Option<f64>,
    /// The part of the time that it held its GPUs in which they computed.
    gpu_efficiency: Option<f64>,
    /// The most bytes that were in use on one of them.
    gpu_memory: Option<u64>,
    suggestion: Option<String>,
    memory: Use<u64>,
    time: Use<f64>,
    #[serde(skip)]
    measurements: Vec<Measurement>,
}

#[derive(Serialize)]
struct Use<T> {
    /// The median, if the tasks differ.
    requested: Option<T>,
    median: Option<T>,
    max: Option<T>,
}

impl<T> Use<T> {
    fn of(requested: impl Iterator<Item = f64>, used: impl Iterator<Item = f64>, unit: fn(f64) -> T) -> Use<T> {
        let (requested, used) = (sorted(requested), sorted(used));
        let middle = |all: &[f64]| Some([*all.get(all.len().saturating_sub(1) / 2)?, all[all.len() / 2]]);
        Use {
            requested: middle(&requested).map(|[lower, _]| unit(lower)),
            median: middle(&used).map(|[lower, upper]| unit(lower.midpoint(upper))),
            max: used.last().copied().map(unit),
        }
    }
}

fn sorted(figures: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut all = Vec::from_iter(figures);
    all.sort_by(f64::total_cmp);
    all
}

fn so_far(row: &Row, now: Timestamp) -> Option<Measurement> {
    let run = row.run.as_ref()?;
    let requests = row.progress.as_ref().map_or(Vec::new(), |progress| progress.requests.clone());
    let seconds = now.since(run.started).as_secs_f64();
    Some(Measurement {
        usage: run.usage?,
        gpu_use: run.gpu_use,
        seconds,
        slots: row.slots,
        requests,
        lacked: None,
        has_succeeded: false,
    })
}

fn measure(listing: &Listing, now: Timestamp) -> Vec<JobEfficiency> {
    let mut jobs = BTreeMap::<JobId, (&str, Vec<Measurement>, Vec<Measurement>)>::new();
    for ending in &listing.finished {
        jobs.entry(ending.job).or_insert((&ending.name, Vec::new(), Vec::new())).1.extend(Measurement::of(ending));
    }
    for row in &listing.rows {
        jobs.entry(row.job).or_insert((&row.name, Vec::new(), Vec::new())).2.extend(so_far(row, now));
    }
    let of_job = |(id, (name, ended, running)): (JobId, (&str, Vec<_>, Vec<_>))| {
        let (is_running, suggestion) = (ended.is_empty() && !running.is_empty(), option(&ended));
        let tasks = if is_running { running } else { ended };
        let all = || tasks.iter();
        JobEfficiency {
            id,
            name: name.to_owned(),
            tasks: tasks.len(),
            failed: all().filter(|task| !is_running && !task.has_succeeded).count(),
            is_running,
            cpu_efficiency: efficiency::cpu_efficiency(&tasks).map(to_thousandths),
            gpu_efficiency: efficiency::gpu_efficiency(&tasks).map(to_thousandths),
            gpu_memory: all().filter_map(|task| Some(task.gpu_use?.most_memory)).max(),
            suggestion,
            memory: Use::of(all().filter_map(Measurement::requested_memory), all().map(memory), |bytes| bytes as u64),
            time: Use::of(
                all().filter_map(Measurement::requested_time),
                all().map(|task| task.seconds),
                to_thousandths,
            ),
            measurements: tasks,
        }
    };
    jobs.into_iter().map(of_job).collect()
}

fn memory(task: &Measurement) -> f64 {
    task.usage.max_resident
}

fn option(tasks: &[Measurement]) -> Option<String> {
    let request = |(name, meaning, amount): (String, Meaning, f64)| match amount.ceil() as u64 {
        seconds if meaning == Meaning::RunTime => {
            format!("{name}={}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        _ => format!("{name}={}", format::exact_size(amount)),
    };
    let requests = efficiency::suggestion(tasks);
    (!requests.is_empty()).then(|| format!("-l {}", join(requests.into_iter().map(request), ",")))
}

fn size(bytes: f64) -> String {
    format::size(bytes, 1)
}

/// A terminal gets a picture of each job, and anything else a table.
pub fn jobs(listing: &Listing, now: Timestamp, form: Form, is_for_terminal: bool) -> String {
    let jobs = measure(listing, now);
    if form == Form::Json {
        return json(&jobs);
    } else if jobs.is_empty() {
        return "No jobs.\n".to_owned();
    } else if is_for_terminal {
        return join(jobs.iter().map(picture), "\n");
    }
    let has_gpus = jobs.iter().any(|job| job.gpu_efficiency.is_some());
    let row = |job: &JobEfficiency| {
        let sizes =
            [job.memory.requested, job.memory.median, job.memory.max].map(|bytes| bytes.map(|it| size(it as f64)));
        let times = [job.time.requested, job.time.median, job.time.max].map(|seconds| seconds.map(format::clock));
        let figures = sizes
            .into_iter()
            .chain(times)
            .chain([job.cpu_efficiency.map(percent)])
            .chain(has_gpus.then(|| job.gpu_efficiency.map(percent)));
        let mut cells = vec![Cell::new(job.id), printable(&job.name), figure(job.tasks), figure(job.failed)];
        cells.extend(figures.map(|text| figure(text.unwrap_or("-".to_owned()))));
        cells.push(or_blank(job.suggestion.as_ref()));
        cells
    };
    let titles = [
        "JOB",
        "NAME",
        "TASKS",
        "FAILED",
        "MEM_ASKED",
        "MEM_MEDIAN",
        "MEM_MAX",
        "TIME_ASKED",
        "TIME_MEDIAN",
        "TIME_MAX",
        "CPU",
    ];
    table(
        &Vec::from_iter(titles.into_iter().chain(has_gpus.then_some("GPU")).chain(["NEXT_TIME"])),
        jobs.iter().map(row),
        form,
    )
}

fn gauge(part: f64) -> String {
    format!("{:·<BAR_WIDTH$} {:>4}", bar(part, BAR_WIDTH), percent(part))
}

fn picture(job: &JobEfficiency) -> String {
    let JobEfficiency { id, name, tasks, memory: bytes, time, measurements, .. } = job;
    let mut text = match (*tasks, job.is_running) {
        (0, _) => return format!("Job {id} ({name}) has no run to measure.\n"),
        (_, true) => format!("Job {id} ({name}), so far\n"),
        (1, _) => format!("Job {id} ({name})\n"),
        _ => format!("Job {id} ({name}), {tasks} tasks\n"),
    };
    let bytes = [bytes.requested, bytes.median, bytes.max].map(|bytes| bytes.map(|it| it as f64));
    let most_asked = |requested: fn(&Measurement) -> _| measurements.iter().filter_map(requested).reduce(f64::max);
    for (label, [asked, median, most], most_asked, shown) in [
        ("Memory", bytes, most_asked(Measurement::requested_memory), size as fn(f64) -> String),
        ("Time", [time.requested, time.median, time.max], most_asked(Measurement::requested_time), span),
    ] {
        let (median, most) = (median.unwrap_or(0.0), most.unwrap_or(0.0));
        let used = if *tasks > 1 { format!("median {}, most {}", shown(median), shown(most)) } else { shown(most) };
        let (gauge, asked) = match asked.zip(most_asked) {
            Some((usual, raised)) if raised > usual => {
                (gauge(most / raised), format!("of {} asked for, raised to {}", shown(usual), shown(raised)))
            }
            Some((asked, _)) => (gauge(most / asked), format!("of {} asked for", shown(asked))),
            None => (String::new(), "with no request".to_owned()),
        };
        put!(text, "  {label:<7} {gauge:<25}  {used} {asked}\n");
    }
    if let Some(part) = job.cpu_efficiency {
        put!(text, "  CPU     {}  of the time that it held its slots\n", gauge(part));
    }
    if let Some(part) = job.gpu_efficiency {
        let memory = size(job.gpu_memory.unwrap_or(0) as f64);
        put!(text, "  GPU     {}  of the time that it held its GPUs, with up to {memory} on one\n", gauge(part));
    }
    match (job.failed, *tasks) {
        (0, _) => {}
        (_, 1) => text += "  It did not succeed, so no request is lowered.\n",
        (failed, all) if failed == all => text += "  No task succeeded, so no request is lowered.\n",
        (failed, _) => put!(text, "  {failed} of the tasks did not succeed, and may need more than they show.\n"),
    }
    for (kinds, word) in [([Limited::Resident, Limited::Virtual], "memory"), ([Limited::RunTime, Limited::Cpu], "time")]
    {
        match measurements.iter().filter(|task| task.lacked.is_some_and(|what| kinds.contains(&what))).count() {
            0 => {}
            1 if *tasks == 1 => put!(text, "  It ran out of {word}, so it needs more than it shows.\n"),
            count => put!(text, "  {count} of the tasks ran out of {word}, and so need more than they show.\n"),
        }
    }
    if *tasks > 1 {
        text += &histogram("Tasks by memory", &sorted(measurements.iter().map(memory)), size);
        text += &histogram("Tasks by time", &sorted(measurements.iter().map(|task| task.seconds)), span);
    }
    if let Some(option) = &job.suggestion {
        put!(text, "  Next time: {option}\n");
    }
    text
}

/// `figures` are in order. Bins that would be labelled alike are one, and figures within a tenth need no histogram.
fn histogram(title: &str, figures: &[f64], shown: fn(f64) -> String) -> String {
    let Some((least, most)) = figures.first().zip(figures.last()).filter(|(least, most)| **most > **least * 1.1) else {
        return String::new();
    };
    let (count, mut bins) = (BINS.min(figures.len()), Vec::<(String, usize)>::new());
    for bin in 1..=count {
        let bound = if bin == count { *most } else { least + (most - least) * bin as f64 / count as f64 };
        bins.pop_if(|(label, _)| *label == shown(bound));
        bins.push((shown(bound), figures.partition_point(|figure| *figure <= bound)));
    }
    let counts =
        Vec::from_iter(bins.iter().scan(0, |below, (_, through)| Some(through - std::mem::replace(below, *through))));
    let (fullest, mut text) = (counts.iter().copied().max().unwrap_or(1), format!("  {title}\n"));
    for ((label, _), count) in bins.iter().zip(counts) {
        // A single task must show beside thousands.
        let part = if count > 0 { (count as f64 / fullest as f64).max(1.0 / (8 * BAR_WIDTH) as f64) } else { 0.0 };
        put!(text, "    up to {label:>8}  {:<BAR_WIDTH$} {count}\n", bar(part, BAR_WIDTH));
    }
    text
}
