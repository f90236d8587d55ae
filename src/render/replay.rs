//! What `qspool simulate` prints: for people, as JSON, and job by job.

use std::collections::BTreeMap;
use std::fmt;

use comfy_table::{Cell, Color};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::form::{self, Form, figure, inert, percent, printable, span, table};
use super::native_jobs::moment;
use super::{denials, waiting};
use crate::model::collections::SortIndirectly;
use crate::model::demand::Demand;
use crate::model::refusal::Refusal;
use crate::model::time::Timestamp;
use crate::protocol::Denial;
use crate::replay::figures::{Figures, Schedule, Width};
use crate::replay::workload::Workload;
use crate::replay::{EstimateErrors, Obstacle, Replay, TaskRun};
use crate::state::simulation::SimulatedEnd;
use crate::syntax::join;

/// A table for people has no more rows of one kind.
const MOST_ROWS: usize = 15;
/// A mean wait must change by a second and by this part to count as a gain or a loss.
const LEAST_CHANGE: f64 = 0.05;

pub struct Report<'a> {
    pub workload: &'a Workload,
    /// Each with the name of its configuration. A second is compared with the first.
    pub replays: &'a [(String, Replay)],
    /// The first one's tasks as they really ran.
    pub logged: &'a [TaskRun],
}

/// One column of figures.
pub struct Column<'a> {
    pub title: &'a str,
    pub schedule: Schedule<'a>,
    /// `None` for the log's own.
    pub replay: Option<&'a Replay>,
}

/// A user or a project whose mean wait differs in the second replay.
struct Change {
    kind: &'static str,
    name: String,
    /// `None` where none of its jobs has run.
    waits: [Option<f64>; 2],
    jobs: [usize; 2],
}

impl Change {
    /// Jobs that no longer run weigh more than any wait.
    fn loss(&self) -> (i64, f64) {
        let [before, after] = self.waits.map(|wait| wait.unwrap_or(0.0));
        (self.jobs[0] as i64 - self.jobs[1] as i64, after - before)
    }

    fn is_loss(&self) -> bool {
        self.loss() > (0, 0.0)
    }

    fn is_worth_naming(&self) -> bool {
        let (jobs, seconds) = self.loss();
        jobs != 0 || seconds.abs() >= (LEAST_CHANGE * self.waits[0].unwrap_or(0.0)).max(1.0)
    }
}

impl fmt::Display for Width {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.most <= 2 { self.most.fmt(f) } else { write!(f, "{}-{}", self.most / 2 + 1, self.most) }
    }
}

type Groups = Vec<(String, Figures)>;

fn named<Key: ToString>(groups: Vec<(Key, Figures)>) -> Groups {
    groups.into_iter().map(|(key, figures)| (key.to_string(), figures)).collect()
}

type Grouping = (&'static str, fn(&Schedule<'_>) -> Groups);

const BY_USER: Grouping = ("user", |schedule| named(schedule.by_user()));
const BY_PROJECT: Grouping = ("project", |schedule| named(schedule.by_project()));
const BY_WIDTH: Grouping = ("width", |schedule| named(schedule.by_width()));

impl Report<'_> {
    pub fn columns(&self) -> Vec<Column<'_>> {
        let schedule = |runs| Schedule { workload: self.workload, runs };
        let replayed = self.replays.iter().map(|(title, replay)| Column {
            title,
            schedule: schedule(&replay.runs),
            replay: Some(replay),
        });
        let logged = Column { title: "as logged", schedule: schedule(self.logged), replay: None };
        replayed.chain((!self.logged.is_empty()).then_some(logged)).collect()
    }

    /// From the first of two replays to the second. The largest come first.
    fn changes(&self) -> Vec<Change> {
        let (columns, mut changes) = (self.columns(), Vec::new());
        for (kind, groups) in [BY_USER, BY_PROJECT] {
            let mut by_name = BTreeMap::<String, ([Option<f64>; 2], [usize; 2])>::new();
            for (side, column) in columns.iter().take(2).enumerate() {
                for (name, figures) in groups(&column.schedule) {
                    let (waits, jobs) = by_name.entry(name).or_default();
                    (waits[side], jobs[side]) = (Some(figures.wait_seconds.mean), figures.jobs);
                }
            }
            changes.extend(by_name.into_iter().map(|(name, (waits, jobs))| Change { kind, name, waits, jobs }));
        }
        changes.retain(Change::is_worth_naming);
        changes.sort_indirectly(|left, right| {
            let [(our_jobs, ours), (their_jobs, theirs)] = [left, right].map(Change::loss);
            their_jobs.abs().cmp(&our_jobs.abs()).then(theirs.abs().total_cmp(&ours.abs()))
        });
        changes
    }

    /// What the reader must know to judge the figures.
    fn notes(&self) -> Vec<String> {
        let Workload { has_accounting, unstarted, reserved, .. } = *self.workload;
        let lacking = if has_accounting {
            "dependencies, holds, -a, -p, -R, -r and -tc"
        } else {
            "dependencies, queues, projects and priorities"
        };
        let mut notes = vec![
            format!("The log does not tell of {lacking}, nor of hosts that were down or busy."),
            "The replay begins on an empty cluster with no past usage. Each job is ready once it is submitted, and runs as long as it did.".to_owned(),
        ];
        if unstarted > 0 {
            notes.push(format!("{unstarted} record(s) of jobs that never started are left out."));
        }
        if reserved > 0 {
            notes.push(format!("{reserved} job(s) of advance reservations are replayed as ordinary ones."));
        }
        let mut obstacles = self.replays.iter().flat_map(|(_, replay)| &replay.never_run);
        if obstacles.any(|(obstacle, _)| matches!(obstacle, Obstacle::Denied(Denial::Unknown(_)))) {
            notes.push("With QSPOOL_LENIENT=1, requests for what the configuration lacks are dropped.".to_owned());
        }
        notes
    }

    pub fn json(&self) -> String {
        let columns = self.columns();
        let mut objects = columns.iter().map(column_as_json);
        let mut all = objects.next().unwrap_or_default();
        if self.replays.len() == 2 {
            let each = |change: &Change| json!({"kind": change.kind, "name": change.name, "mean_wait_seconds": change.waits, "jobs": change.jobs});
            let changes = self.changes();
            let side = |is_loss| Value::from_iter(changes.iter().filter(|it| it.is_loss() == is_loss).map(each));
            (all["compared"], all["gains"], all["losses"]) = (objects.next().into(), side(false), side(true));
        }
        (all["as_logged"], all["notes"]) = (objects.next().into(), self.notes().into());
        form::json(&all)
    }

    pub fn text(&self, form: Form) -> String {
        let columns = self.columns();
        let mut parts = vec![overview(&columns, form)];
        for (title, replay) in self.replays {
            parts.extend(never_run(title, replay));
            parts.extend(replay.estimates.as_ref().map(|errors| estimates(title, errors)));
        }
        if let [(first, _), (second, _)] = self.replays {
            let (losses, gains): (Vec<_>, Vec<_>) = self.changes().into_iter().partition(Change::is_loss);
            parts.extend(
                [("gains", gains), ("loses", losses)].map(|(verb, all)| changes(verb, &all, [first, second], form)),
            );
        }
        parts.extend([BY_USER, BY_PROJECT, BY_WIDTH].into_iter().filter_map(|by| breakdown(by, &columns, form)));
        parts.push(self.notes().iter().map(|note| format!("{note}\n")).collect());
        parts.join("\n")
    }

    /// The runs of each replay, in the order of their starts.
    pub fn csv(&self) -> String {
        let titles = ["configuration", "job", "task", "user", "slots", "submitted", "started", "ended", "end"];
        let row = |title: &str, run: &TaskRun| {
            let job = &self.workload.jobs[run.job];
            let end = match run.end {
                SimulatedEnd::Finished => "finished",
                SimulatedEnd::Killed => "killed",
                SimulatedEnd::Preempted => "preempted",
            };
            let (task, user) = (join(job.tasks[run.task].id, ""), inert(&self.workload.demand_of(run.job).owner));
            let [submitted, started, ended] = [job.submitted, run.started, run.ended].map(moment);
            [
                inert(title),
                job.number.to_string(),
                task,
                user,
                run.slots.to_string(),
                submitted,
                started,
                ended,
                end.to_owned(),
            ]
        };
        let rows = self.replays.iter().flat_map(|(title, replay)| replay.runs.iter().map(|run| row(title, run)));
        form::csv(Some(titles), rows)
    }
}

fn column_as_json(Column { title, schedule, replay }: &Column<'_>) -> Value {
    let mut all = json!(schedule.in_all());
    for (kind, groups) in [BY_USER, BY_PROJECT, BY_WIDTH] {
        let each = |(name, figures): (String, Figures)| {
            let mut object = json!(figures);
            object["name"] = name.into();
            object
        };
        all[format!("by_{kind}")] = groups(schedule).into_iter().map(each).collect();
    }
    let (from, until) = schedule.period().map(|period| (moment(period.start), moment(period.end))).unzip();
    (all["from"], all["until"]) = (from.into(), until.into());
    if let Some(replay @ Replay { cluster, estimates, .. }) = replay {
        let never_run = reasons(replay);
        (all["configuration"], all["slots"]) = ((*title).into(), cluster.total_slots().into());
        all["utilisation"] = schedule.utilisation(cluster.total_slots()).into();
        all["preemptions"] = schedule.count(SimulatedEnd::Preempted).into();
        all["killed_at_limit"] = schedule.count(SimulatedEnd::Killed).into();
        all["never_run"] = never_run.iter().map(|(_, jobs)| jobs).sum::<usize>().into();
        all["never_run_reasons"] =
            never_run.iter().map(|(reason, jobs)| json!({"reason": reason, "jobs": jobs})).collect();
        all["start_estimates"] = json!(estimates);
    }
    all
}

fn overview(columns: &[Column<'_>], form: Form) -> String {
    let figures = Vec::from_iter(columns.iter().map(|column| column.schedule.in_all()));
    let row =
        |name: &str, cells: Vec<String>| [Cell::new(name)].into_iter().chain(cells.into_iter().map(figure)).collect();
    let of_all = |name, cell: fn(&Figures) -> String| row(name, figures.iter().map(cell).collect());
    let of_replays = |name, cell: &dyn Fn(&Schedule<'_>, &Replay) -> String| {
        row(name, columns.iter().filter_map(|column| Some(cell(&column.schedule, column.replay?))).collect())
    };
    let mut rows = vec![
        of_all("Jobs", |figures| figures.jobs.to_string()),
        of_replays("Slots", &|_, replay| replay.cluster.total_slots().to_string()),
        of_replays("Utilisation", &|schedule, replay| {
            format!("{:.1}%", 100.0 * schedule.utilisation(replay.cluster.total_slots()))
        }),
        of_all("Mean wait", |figures| span(figures.wait_seconds.mean)),
        of_all("Median wait", |figures| span(figures.wait_seconds.median)),
        of_all("99% wait at most", |figures| span(figures.wait_seconds.p99)),
        of_all("Longest wait", |figures| span(figures.wait_seconds.max)),
        of_all("Mean bounded slowdown", |figures| format!("{:.2}", figures.mean_bounded_slowdown)),
    ];
    for (name, end) in [("Runs pushed out", SimulatedEnd::Preempted), ("Killed at a time limit", SimulatedEnd::Killed)]
    {
        if columns.iter().any(|column| column.schedule.count(end) > 0) {
            rows.push(of_replays(name, &|schedule, _| schedule.count(end).to_string()));
        }
    }
    let day = |moment: Timestamp| moment.local().strftime("%Y-%m-%d %H:%M").to_string();
    let period = columns.first().and_then(|column| column.schedule.period());
    let heading =
        period.map_or(String::new(), |period| format!("From {} to {}\n\n", day(period.start), day(period.end)));
    heading + &table(&Vec::from_iter([""].into_iter().chain(columns.iter().map(|it| it.title))), rows.into_iter(), form)
}

fn more(count: usize, what: &str) -> String {
    if count > MOST_ROWS {
        format!("... and {} more {what}; --json has all.\n", count - MOST_ROWS)
    } else {
        String::new()
    }
}

/// Why tasks could never run, with how many. The commonest comes first.
fn reasons(replay: &Replay) -> Vec<(String, usize)> {
    let mut reasons = IndexMap::<String, usize>::new();
    for (obstacle, tasks) in &replay.never_run {
        let words = match obstacle {
            Obstacle::Denied(denial) => denials::reason(denial),
            Obstacle::Refused(refusals) => {
                let asked_for = refusals.iter().filter(|refusal| !matches!(refusal, Refusal::NotRequested(_)));
                let nearest = Vec::from_iter(asked_for.min_by_key(|refusal| refusal.remoteness()).cloned());
                // Without each job's own requests, more jobs share a line.
                waiting::obstacles(&nearest, &replay.cluster, &Demand::default()).concat()
            }
        };
        *reasons.entry(words).or_default() += tasks;
    }
    let mut reasons = Vec::from_iter(reasons);
    reasons.sort_indirectly(|(_, left), (_, right)| right.cmp(left));
    reasons
}

fn never_run(title: &str, replay: &Replay) -> Option<String> {
    let never_run = reasons(replay);
    let jobs: usize = never_run.iter().map(|(_, jobs)| jobs).sum();
    let line = |(reason, jobs): &(String, usize)| format!("{jobs:>8}  {}\n", reason.replace(char::is_control, " "));
    let lines = String::from_iter(never_run.iter().take(MOST_ROWS).map(line)) + &more(never_run.len(), "reasons");
    (jobs > 0).then(|| format!("{jobs} job(s) could never run under {title}, and are not in its figures:\n{lines}"))
}

fn estimates(title: &str, errors: &EstimateErrors) -> String {
    let &EstimateErrors { jobs, unknown, within_factor_of_two, no_later_than_expected, .. } = errors;
    let mut text =
        format!("Expected starts under {title}, asked of {jobs} job(s) that had to wait: {unknown} unknown.\n");
    if unknown < jobs {
        let [wait, median, p90] =
            [errors.median_wait_seconds, errors.median_error_seconds, errors.p90_error_seconds].map(span);
        let [within, early] = [within_factor_of_two, no_later_than_expected].map(percent);
        text +=
            &format!("The median error is {median} at a median wait of {wait}, and 90% are off by at most {p90}.\n");
        text += &format!("{within} waited between half and twice as long as expected, and {early} no longer.\n");
    }
    text
}

fn changes(verb: &str, changes: &[Change], [first, second]: [&String; 2], form: Form) -> String {
    if changes.is_empty() {
        return format!("Nobody {verb} under {second}.\n");
    }
    let row = |change @ Change { kind, name, waits, jobs }: &Change| {
        let [before, after] = waits.map(|wait| figure(wait.map_or("-".to_owned(), span)));
        let colour = if change.is_loss() { Color::Red } else { Color::Green };
        let jobs = if jobs[0] == jobs[1] { jobs[0].to_string() } else { format!("{} -> {}", jobs[0], jobs[1]) };
        vec![Cell::new(kind), printable(name), figure(jobs), before, after.fg(colour)]
    };
    let rows = table(&["KIND", "NAME", "JOBS", first, second], changes.iter().take(MOST_ROWS).map(row), form);
    format!("Who {verb} under {second}, by mean wait:\n{rows}{}", more(changes.len(), "users or projects"))
}

/// Users and projects come by their core-hours.
fn breakdown((kind, groups): Grouping, columns: &[Column<'_>], form: Form) -> Option<String> {
    let mut all = columns.iter().map(|column| groups(&column.schedule));
    let mut rows = all.next().filter(|rows| !rows.is_empty())?;
    let others = Vec::from_iter(all.map(foldhash::HashMap::from_iter));
    let is_of_people = kind != BY_WIDTH.0;
    if is_of_people {
        rows.sort_indirectly(|(_, left), (_, right)| right.core_hours.total_cmp(&left.core_hours));
    }
    let row = |(name, own): &(String, Figures)| {
        let sides = || [Some(own)].into_iter().chain(others.iter().map(|other| other.get(name)));
        let each =
            |cell: fn(&Figures) -> String| figure(join(sides().map(|side| side.map_or("-".to_owned(), cell)), " | "));
        vec![
            printable(name),
            figure(own.jobs),
            figure(format!("{:.1}", own.core_hours)),
            each(|figures| format!("{:>7}", span(figures.wait_seconds.mean))),
            each(|figures| format!("{:>7}", span(figures.wait_seconds.max))),
            each(|figures| format!("{:>7.1}", figures.mean_bounded_slowdown)),
        ]
    };
    let shown = if is_of_people { MOST_ROWS } else { rows.len() };
    let titles = [&kind.to_uppercase(), "JOBS", "CORE-H", "MEAN WAIT", "LONGEST WAIT", "SLOWDOWN"];
    let rest = if is_of_people { more(rows.len(), &format!("{kind}s")) } else { String::new() };
    let heading = format!("By {kind} ({}):\n", join(columns.iter().map(|column| column.title), " | "));
    Some(heading + &table(&titles, rows.iter().take(shown).map(row), form) + &rest)
}
