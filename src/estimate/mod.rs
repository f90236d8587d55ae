//! Each job class's cache occupancy and memory bandwidth, from rows in which several ran together. It is pure.
//!
//! A row's reading is taken to be a background plus, for each run, its CPU fraction times its class's value.

mod design;
mod inflation;

use foldhash::HashMap;
use indexmap::IndexSet;
use statrs::distribution::{ContinuousCDF, StudentsT};

use self::design::Design;
use crate::model::cache::{ClassEstimate, Estimate, Readings, Row, Status};
use crate::model::collections::SortIndirectly;

const FEWEST_RUNS: usize = 8;
const MOST_INFLATION: f64 = 25.0;
/// From this part of the cache on, a reading is only a lower bound.
const SATURATION: f64 = 0.95;
/// How often `fit` reports progress.
pub const STEPS: u64 = 2 * (1 + inflation::PROBES);

/// Rows, with their names replaced by numbers.
#[derive(Default)]
pub struct Observations {
    /// Each with whether the cache was full.
    rows: Vec<(Readings, bool)>,
    entries: Vec<RunInRow>,
    classes: IndexSet<String, foldhash::fast::RandomState>,
    runs: HashMap<(u32, Box<str>), u32>,
}

#[derive(Clone, Copy)]
struct RunInRow {
    row: u32,
    class: u32,
    run: u32,
    fraction: f64,
}

impl Observations {
    /// Returns the row's number.
    pub fn add_row(&mut self, readings: Readings, cache_mebibytes: f64) -> u32 {
        self.rows.push((readings, readings.occupancy >= Some(SATURATION * cache_mebibytes)));
        self.rows.len() as u32 - 1
    }

    pub fn readings(&self, row: u32) -> Readings {
        self.rows[row as usize].0
    }

    /// Returns the run's number.
    pub fn add_run(&mut self, row: u32, run: &str, class: &str, fraction: f64) -> u32 {
        let class =
            self.classes.get_index_of(class).unwrap_or_else(|| self.classes.insert_full(class.to_owned()).0) as u32;
        let next = self.runs.len() as u32;
        let run = *self.runs.entry((class, run.into())).or_insert(next);
        self.entries.extend((fraction > 0.0).then_some(RunInRow { row, class, run, fraction }));
        run
    }

    pub fn add(&mut self, row: &Row) {
        let number = self.add_row(row.readings, row.cache_mebibytes);
        for present in &row.runs {
            self.add_run(number, &present.run, &present.class, present.fraction);
        }
    }

    /// In the order of the classes' names.
    pub fn fit(mut self, step: &dyn Fn()) -> Vec<ClassEstimate> {
        let mut runs = vec![0; self.classes.len()];
        for (class, _) in std::mem::take(&mut self.runs).keys() {
            runs[*class as usize] += 1;
        }
        self.entries.sort_unstable_by_key(|entry| (entry.class, entry.row));
        let occupancy = self.estimate(|(readings, is_full)| Some((readings.occupancy?, *is_full)), step);
        let bandwidth = self.estimate(|(readings, _)| Some((readings.bandwidth?, false)), step);
        let each = |(at, class)| ClassEstimate {
            class,
            runs: runs[at],
            occupancy_mib: occupancy[at],
            bandwidth_mbs: bandwidth[at],
        };
        let mut all: Vec<_> = self.classes.into_iter().enumerate().map(each).collect();
        all.sort_indirectly(|left, right| left.class.cmp(&right.class));
        all
    }

    /// `reading` gives a row's value of one event, and whether that is only a lower bound.
    fn estimate(&self, reading: impl Fn(&(Readings, bool)) -> Option<(f64, bool)>, step: &dyn Fn()) -> Vec<Estimate> {
        let readings: Vec<_> = self.rows.iter().map(reading).collect();
        let (mut errors, is_bound): (Vec<f64>, Vec<bool>) =
            readings.iter().map(|reading| reading.unwrap_or_default()).unzip();
        let all =
            Design::new(&self.entries, self.classes.len(), &readings.iter().map(Option::is_some).collect::<Vec<_>>());
        let values = all.solve(&mut errors, &is_bound);
        step();
        // A lower bound that the fit already passes says nothing about its precision.
        let is_active: Vec<_> =
            (0..errors.len()).map(|row| readings[row].is_some() && (!is_bound[row] || errors[row] > 0.0)).collect();
        let inflation = inflation::factors(&Design::new(&self.entries, self.classes.len(), &is_active), step);
        let mut quantiles = HashMap::default();
        let of_class = |class: usize| {
            let (column, value) = (all.column(class + 1), values[class + 1]);
            let is_saturated = 2 * column.iter().filter(|(row, _)| is_bound[*row as usize]).count() > column.len();
            let (runs, variance) = self.clustered_variance(class as u32, &errors, &is_active);
            let without_interval = |status, estimate| Estimate { status, estimate, low: None, high: None };
            match inflation[class + 1] {
                _ if is_saturated => without_interval(Status::Saturated, Some(value)),
                _ if runs < FEWEST_RUNS => without_interval(Status::Few, None),
                factor if factor <= MOST_INFLATION && variance.is_finite() => {
                    let margin = *quantiles.entry(runs).or_insert_with(|| quantile(runs)) * (factor * variance).sqrt();
                    Estimate {
                        status: Status::Ok,
                        estimate: Some(value),
                        low: Some((value - margin).max(0.0)),
                        high: Some(value + margin),
                    }
                }
                _ => without_interval(Status::Confounded, None),
            }
        };
        (0..self.classes.len()).map(of_class).collect()
    }

    /// A run's rows share its luck, so they count as one observation. Also returns how many runs there are.
    fn clustered_variance(&self, class: u32, errors: &[f64], is_active: &[bool]) -> (usize, f64) {
        let own = &self.entries[self.entries.partition_point(|entry| entry.class < class)..];
        let own = &own[..own.partition_point(|entry| entry.class == class)];
        let mut runs = std::collections::BTreeMap::<u32, (f64, f64)>::new();
        for row in own.chunk_by(|left, right| left.row == right.row).filter(|row| is_active[row[0].row as usize]) {
            let together: f64 = row.iter().map(|entry| entry.fraction).sum();
            for entry in row {
                let (pull, weight) = runs.entry(entry.run).or_default();
                *pull += entry.fraction * errors[entry.row as usize];
                *weight += entry.fraction * together;
            }
        }
        let whole: f64 = runs.values().map(|(_, weight)| weight).sum();
        (runs.len(), runs.values().map(|(pull, weight)| (pull / (whole - weight)).powi(2)).sum())
    }
}

/// For a two-sided 95% interval.
fn quantile(runs: usize) -> f64 {
    StudentsT::new(0.0, 1.0, runs as f64 - 1.0).map_or(f64::INFINITY, |student| student.inverse_cdf(0.975))
}
