//! Turning one unit's samples into rows: one for each stretch in which its runs stay the same.

use crate::model::cache::{MEBIBYTE, Presence, Readings, Row};

const LONGEST_SECONDS: f64 = 600.0;
const FEWEST_SAMPLES: usize = 3;

#[derive(Default)]
pub struct Episodes {
    cache_mebibytes: f64,
    counter: Option<u64>,
    current: Option<Episode>,
}

/// Its first sample is left out, since occupancy lags behind any change.
struct Episode {
    /// With the sums of their fractions.
    runs: Vec<Presence>,
    samples: Vec<Readings>,
    seconds: f64,
    /// The first of an idle spell ends as soon as it makes a row, since the dispatcher will not stay for long.
    is_brief: bool,
}

impl Episodes {
    pub fn new(cache_mebibytes: f64) -> Episodes {
        Episodes { cache_mebibytes, ..Episodes::default() }
    }

    /// Bytes a second. A counter that has fallen or is missing begins a new baseline.
    fn rate(&mut self, counter: Option<u64>, elapsed: f64) -> Option<f64> {
        let before = std::mem::replace(&mut self.counter, counter);
        Some(counter?.checked_sub(before?)? as f64 / elapsed)
    }

    /// Returns the row of an episode that this sample ends.
    pub fn add(&mut self, bytes: Option<u64>, counter: Option<u64>, runs: Vec<Presence>, elapsed: f64) -> Option<Row> {
        let readings = Readings {
            occupancy: bytes.map(|bytes| bytes as f64 / MEBIBYTE),
            bandwidth: self.rate(counter, elapsed).map(|rate| rate / 1e6),
        };
        let goes_on = |episode: &&mut Episode| {
            episode.seconds + elapsed <= LONGEST_SECONDS
                && !(episode.is_brief && episode.samples.len() >= FEWEST_SAMPLES)
                && episode.runs.iter().map(|present| &present.run).eq(runs.iter().map(|present| &present.run))
        };
        if let Some(episode) = self.current.as_mut().filter(goes_on) {
            for (sum, present) in episode.runs.iter_mut().zip(runs) {
                sum.fraction += present.fraction;
            }
            episode.samples.push(readings);
            episode.seconds += elapsed;
            return None;
        }
        let is_brief = runs.is_empty() && self.current.as_ref().is_none_or(|before| !before.runs.is_empty());
        let runs = runs.into_iter().map(|present| Presence { fraction: 0.0, ..present }).collect();
        self.current
            .replace(Episode { runs, samples: Vec::new(), seconds: elapsed, is_brief })?
            .into_row(self.cache_mebibytes)
    }
}

impl Episode {
    fn into_row(mut self, cache_mebibytes: f64) -> Option<Row> {
        let mean = |event: fn(&Readings) -> Option<f64>| {
            let valid: Vec<f64> = self.samples.iter().filter_map(event).collect();
            (valid.len() >= FEWEST_SAMPLES).then(|| valid.iter().sum::<f64>() / valid.len() as f64)
        };
        let readings =
            Readings { occupancy: mean(|sample| sample.occupancy), bandwidth: mean(|sample| sample.bandwidth) };
        for present in &mut self.runs {
            present.fraction /= self.samples.len() as f64;
        }
        (readings != Readings::default()).then_some(Row { readings, cache_mebibytes, runs: self.runs })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_falls_or_is_missing_gives_no_rate() {
        let mut episodes = Episodes::default();
        let rates = [Some(1000), Some(6000), None, Some(9000), Some(400), Some(2400)]
            .map(|counter| episodes.rate(counter, 10.0));
        assert_eq!(rates, [None, Some(500.0), None, None, None, Some(200.0)]);
    }

    #[test]
    fn an_episode_loses_its_first_sample_needs_three_more_and_ends_after_ten_minutes() {
        let mut episodes = Episodes::new(32.0);
        let mut add = |run: &str, mebibytes: Option<u64>| {
            let runs = (!run.is_empty()).then(|| Presence { run: run.to_owned(), class: String::new(), fraction: 0.5 });
            episodes.add(mebibytes.map(|count| count << 20), None, Vec::from_iter(runs), 10.0)
        };
        let short = [Some(9), Some(9), None, Some(9)].map(|reading| add("a", reading));
        let long = [Some(30), Some(4), None, Some(5), Some(9)].map(|reading| add("b", reading));
        assert!(short.iter().chain(&long).all(Option::is_none));
        let rows: Vec<_> = (0..65).filter_map(|_| add("", Some(2))).collect();
        assert_eq!(
            rows.iter().map(|row| (row.readings.occupancy, row.runs.len())).collect::<Vec<_>>(),
            [(Some(6.0), 1), (Some(2.0), 0), (Some(2.0), 0)]
        );
        assert_eq!((rows[0].runs[0].fraction, rows[0].readings.bandwidth), (0.5, None));
    }
}
