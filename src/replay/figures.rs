//! Waits, slowdown and utilisation: of a replay, or of the same jobs as the log has them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use super::TaskRun;
use super::workload::Workload;
use crate::model::time::Timestamp;
use crate::state::simulation::SimulatedEnd;

/// A shorter job counts as taking so many seconds, or its slowdown would be without bound.
const SLOWDOWN_BOUND: f64 = 10.0;

/// An array's task counts as a job. One that was pushed out has waited until the start of its last run.
#[derive(Clone, Default, Serialize)]
pub struct Figures {
    pub jobs: usize,
    pub core_hours: f64,
    pub mean_bounded_slowdown: f64,
    pub wait_seconds: Waits,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Waits {
    pub mean: f64,
    pub median: f64,
    pub p99: f64,
    pub max: f64,
}

/// The slots of a class of jobs: 1, 2, 3 to 4, 5 to 8, and so on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Width {
    pub most: u64,
}

/// Runs of a workload's tasks.
pub struct Schedule<'a> {
    pub workload: &'a Workload,
    pub runs: &'a [TaskRun],
}

/// Means over equal parts of a period.
pub struct TimeSeries {
    pub busy_slots: Vec<f64>,
    pub waiting_jobs: Vec<f64>,
}

/// The tasks that have run in a replay, as the log has them. It is empty if the log has no waits.
pub fn as_logged(workload: &Workload, replayed: &[TaskRun]) -> Vec<TaskRun> {
    let logged = |run: &TaskRun| {
        let task = &workload.jobs[run.job].tasks[run.task];
        Some(TaskRun { started: task.started?, ended: task.started? + task.work.duration, ..*run })
    };
    replayed.iter().filter(|run| run.end != SimulatedEnd::Preempted).filter_map(logged).collect()
}

/// The least value that so large a part does not exceed, or zero if there is none.
pub fn quantile(values: &mut [f64], part: f64) -> f64 {
    let rank = ((values.len() as f64 * part).ceil() as usize).saturating_sub(1);
    if rank < values.len() { *values.select_nth_unstable_by(rank, f64::total_cmp).1 } else { 0.0 }
}

impl<'a> Schedule<'a> {
    fn completed(&self) -> impl Iterator<Item = &'a TaskRun> + use<'a> {
        self.runs.iter().filter(|run| run.end != SimulatedEnd::Preempted)
    }

    fn submitted(&self, run: &TaskRun) -> Timestamp {
        self.workload.jobs[run.job].submitted
    }

    fn wait(&self, run: &TaskRun) -> f64 {
        run.started.since(self.submitted(run)).as_secs_f64()
    }

    pub fn waits(&self) -> Vec<f64> {
        self.completed().map(|run| self.wait(run)).collect()
    }

    pub fn count(&self, end: SimulatedEnd) -> usize {
        self.runs.iter().filter(|run| run.end == end).count()
    }

    /// From the first submission to the last end.
    pub fn period(&self) -> Option<Range<Timestamp>> {
        Some(self.runs.iter().map(|run| self.submitted(run)).min()?..self.runs.iter().map(|run| run.ended).max()?)
    }

    /// From 0 to 1. What runs that were pushed out have taken counts too.
    pub fn utilisation(&self, slots: u64) -> f64 {
        let seconds = self.period().map_or(0.0, |period| period.end.since(period.start).as_secs_f64());
        if seconds > 0.0 && slots > 0 {
            self.runs.iter().map(slot_seconds).sum::<f64>() / (seconds * slots as f64)
        } else {
            0.0
        }
    }

    pub fn in_all(&self) -> Figures {
        self.figures(&Vec::from_iter(self.completed()))
    }

    pub fn by_user(&self) -> Vec<(&'a str, Figures)> {
        self.by(|run| Some(self.workload.demand_of(run.job).owner.as_str()))
    }

    pub fn by_project(&self) -> Vec<(&'a str, Figures)> {
        self.by(|run| self.workload.demand_of(run.job).project.as_deref())
    }

    pub fn by_width(&self) -> Vec<(Width, Figures)> {
        self.by(|run| Some(Width { most: u64::from(run.slots).next_power_of_two() }))
    }

    fn by<Key: Ord>(&self, key: impl Fn(&TaskRun) -> Option<Key>) -> Vec<(Key, Figures)> {
        let mut groups = BTreeMap::<Key, Vec<&TaskRun>>::new();
        for run in self.completed() {
            if let Some(key) = key(run) {
                groups.entry(key).or_default().push(run);
            }
        }
        groups.into_iter().map(|(key, runs)| (key, self.figures(&runs))).collect()
    }

    fn figures(&self, runs: &[&TaskRun]) -> Figures {
        let mut waits = Vec::from_iter(runs.iter().map(|run| self.wait(run)));
        let slowdown = |run: &&TaskRun| {
            let seconds = run.duration().as_secs_f64();
            ((self.wait(run) + seconds) / seconds.max(SLOWDOWN_BOUND)).max(1.0)
        };
        let mean = |sum: f64| if runs.is_empty() { 0.0 } else { sum / runs.len() as f64 };
        Figures {
            jobs: runs.len(),
            core_hours: runs.iter().map(|run| slot_seconds(run)).fold(0.0, |sum, seconds| sum + seconds / 3600.0),
            mean_bounded_slowdown: mean(runs.iter().map(slowdown).sum()),
            wait_seconds: Waits {
                mean: mean(waits.iter().sum()),
                median: quantile(&mut waits, 0.5),
                p99: quantile(&mut waits, 0.99),
                max: quantile(&mut waits, 1.0),
            },
        }
    }

    pub fn course(&self, period: &Range<Timestamp>, parts: usize) -> TimeSeries {
        let busy = self.runs.iter().map(|run| (run.started..run.ended, f64::from(run.slots)));
        let waiting = self.completed().map(|run| (self.submitted(run)..run.started, 1.0));
        let pushed_out = self.runs.iter().filter(|run| run.end == SimulatedEnd::Preempted);
        let waiting = waiting.chain(pushed_out.map(|run| (run.started..run.ended, -1.0)));
        TimeSeries { busy_slots: means(busy, period, parts), waiting_jobs: means(waiting, period, parts) }
    }
}

fn slot_seconds(run: &TaskRun) -> f64 {
    run.duration().as_secs_f64() * f64::from(run.slots)
}

/// Of the sum of amounts that each hold for a while.
fn means(amounts: impl Iterator<Item = (Range<Timestamp>, f64)>, period: &Range<Timestamp>, parts: usize) -> Vec<f64> {
    let (whole, mut changes) = (period.end.since(period.start).as_secs_f64().max(1.0), vec![0.0; parts + 2]);
    for (time, amount) in amounts.filter(|(time, _)| !time.is_empty()) {
        for (moment, change) in [(time.start, amount), (time.end, -amount)] {
            let place = (moment.since(period.start).as_secs_f64() / whole).min(1.0) * parts as f64;
            changes[place as usize] += change * (1.0 - place.fract());
            changes[place as usize + 1] += change * place.fract();
        }
    }
    let level = |sum: &mut f64, change: &f64| {
        *sum += change;
        Some(sum.max(0.0))
    };
    changes[..parts].iter().scan(0.0, level).collect()
}
