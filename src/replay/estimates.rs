//! How far `expected_start` is off: it is asked of jobs as they come, and held against their starts in the replay.

use std::iter::{Peekable, StepBy};
use std::ops::Range;

use foldhash::HashMap;
use serde::Serialize;

use super::figures::quantile;
use super::workload::Workload;
use super::{TaskRun, id_at};
use crate::model::time::Timestamp;
use crate::state::Slice;
use crate::state::simulation::Simulation;

/// Of a longer log, about so many jobs are looked at, evenly spread.
const SAMPLE: usize = 10_000;

/// Of the jobs that did not start at once.
#[derive(Serialize)]
pub struct EstimateErrors {
    pub jobs: usize,
    pub unknown: usize,
    /// The others are of those with an estimate.
    pub median_wait_seconds: f64,
    pub median_error_seconds: f64,
    pub p90_error_seconds: f64,
    /// The part whose wait was between half and twice the expected one.
    pub within_factor_of_two: f64,
    pub no_later_than_expected: f64,
}

pub(super) struct EstimateCheck<'a> {
    workload: &'a Workload,
    sample: Peekable<StepBy<Range<usize>>>,
    /// By the job's position.
    expected: HashMap<usize, Option<Timestamp>>,
}

impl EstimateCheck<'_> {
    pub fn new(workload: &Workload) -> EstimateCheck<'_> {
        let sample = (0..workload.jobs.len()).step_by(workload.jobs.len().div_ceil(SAMPLE).max(1)).peekable();
        EstimateCheck { workload, sample, expected: HashMap::default() }
    }

    /// Once all that is due has been done.
    pub fn look_at(&mut self, simulation: &Simulation) {
        let has_come = |at: &usize| self.workload.jobs[*at].submitted <= simulation.now();
        let mut waiting = Vec::from_iter(std::iter::from_fn(|| self.sample.next_if(has_come)));
        waiting.retain(|at| simulation.is_waiting(id_at(*at)));
        if waiting.is_empty() {
            return;
        }
        let mut forecast = simulation.forecast(&waiting.iter().copied().map(id_at).collect());
        let starts = forecast.go_on(Slice::UNLIMITED).unwrap_or_default();
        let starts = HashMap::from_iter(starts.into_iter().map(|(task, start)| (task.job, start)));
        self.expected.extend(waiting.into_iter().map(|at| (at, starts.get(&id_at(at)).copied())));
    }

    pub fn errors(mut self, runs: &[TaskRun]) -> EstimateErrors {
        let (jobs, unknown) = (self.expected.len(), self.expected.values().filter(|start| start.is_none()).count());
        let mut pairs = Vec::new();
        for run in runs {
            if let Some(Some(expected)) = self.expected.remove(&run.job) {
                let wait_until = |start: Timestamp| start.since(self.workload.jobs[run.job].submitted).as_secs_f64();
                pairs.push((wait_until(expected), wait_until(run.started)));
            }
        }
        let part = |holds: fn(f64, f64) -> bool| {
            pairs.iter().filter(|(expected, real)| holds(*expected, *real)).count() as f64 / pairs.len().max(1) as f64
        };
        let mut errors = Vec::from_iter(pairs.iter().map(|(expected, real)| (expected - real).abs()));
        EstimateErrors {
            jobs,
            unknown,
            median_wait_seconds: quantile(&mut Vec::from_iter(pairs.iter().map(|(_, real)| *real)), 0.5),
            median_error_seconds: quantile(&mut errors, 0.5),
            p90_error_seconds: quantile(&mut errors, 0.9),
            within_factor_of_two: part(|expected, real| (expected / 2.0..=expected * 2.0).contains(&real)),
            no_later_than_expected: part(|expected, real| real <= expected),
        }
    }
}
