//! Each user's latest run times, and what they predict for that user's next job.
//!
//! An earlier run counts for more the later it ended, and the more its requests were like the job's.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::aliases::{self, Meaning};
use super::demand::Resource;
use super::time::finite_duration;

/// So many runs of each user are kept.
const DEPTH: usize = 32;
/// What a run's weight is multiplied by with each later run.
const DECAY: f64 = 0.9;
/// For a run with another time limit. It is multiplied by the ratio of the two limits too.
const OTHER_LIMIT: f64 = 0.1;
/// For a run with other slots or memory.
const OTHER_SIZE: f64 = 0.3;
/// The job's own limit counts as a run of this weight, so it decides when no run is like the job.
const OWN_LIMIT: f64 = 0.003;
/// Shorter runs count as this long in a mean, whose logarithms would else let one instant failure outweigh all.
const SHORTEST: f64 = 1.0;
/// The part of the weight that a cautious prediction lies above.
const CAUTION: f64 = 0.99;

/// The requests by which jobs are told apart. Zero stands for one that is not made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Likeness {
    slots: u32,
    seconds: f32,
    bytes: f32,
}

impl Likeness {
    pub fn of(slots: u32, requests: &[Resource]) -> Likeness {
        let mut likeness = Likeness { slots, ..Likeness::default() };
        for request in requests {
            let largest = match aliases::meaning(&request.name) {
                Some(Meaning::RunTime) => &mut likeness.seconds,
                Some(Meaning::Memory(_)) => &mut likeness.bytes,
                _ => continue,
            };
            *largest = largest.max(request.amount().unwrap_or(0.0).min(f32::MAX.into()) as f32);
        }
        likeness
    }

    fn weight_beside(self, other: Likeness) -> f64 {
        let ratio = || f64::from(self.seconds.min(other.seconds) / self.seconds.max(other.seconds));
        let by_limit = if self.seconds == other.seconds { 1.0 } else { OTHER_LIMIT * ratio() };
        by_limit * if (self.slots, self.bytes) == (other.slots, other.bytes) { 1.0 } else { OTHER_SIZE }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UserRuns {
    /// With their seconds, the latest first.
    latest: VecDeque<(Likeness, f32)>,
    /// Of all runs ever. A prediction holds until it changes.
    pub count: u64,
}

impl UserRuns {
    /// The weighted geometric mean of the runs that lasted longer than `elapsed`.
    pub fn typical(&self, job: Likeness, limit: Duration, elapsed: Duration) -> Duration {
        let (mut sum, mut weights) = (0.0, 0.0);
        let counts = |(seconds, _): &(f64, f64)| finite_duration(*seconds).is_some_and(|time| time >= elapsed);
        for (seconds, weight) in self.weighted(job, limit).filter(counts) {
            (sum, weights) = (sum + weight * seconds.max(SHORTEST).ln(), weights + weight);
        }
        within(limit, (sum / weights).exp().round())
    }

    /// A time that such a job will hardly exceed.
    pub fn cautious(&self, job: Likeness, limit: Duration) -> Duration {
        let mut runs = Vec::from_iter(self.weighted(job, limit));
        runs.sort_unstable_by(|(left, _), (right, _)| left.total_cmp(right));
        let mut left = CAUTION * runs.iter().map(|(_, weight)| weight).sum::<f64>();
        for (seconds, weight) in runs {
            left -= weight;
            if left <= 0.0 {
                return within(limit, seconds.ceil());
            }
        }
        limit
    }

    /// Seconds, with their weights.
    fn weighted(&self, job: Likeness, limit: Duration) -> impl Iterator<Item = (f64, f64)> {
        let (limit, recency) = (limit.as_secs_f64(), std::iter::successors(Some(1.0), |weight| Some(weight * DECAY)));
        let weigh = move |((other, seconds), recency): (&(Likeness, f32), f64)| {
            (f64::from(*seconds).min(limit), recency * job.weight_beside(*other))
        };
        self.latest.iter().zip(recency).map(weigh).chain([(limit, OWN_LIMIT)])
    }
}

fn within(limit: Duration, seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).map_or(limit, |predicted| predicted.min(limit))
}

#[derive(Clone, Debug, Default)]
pub struct RunTimes {
    pub by_user: HashMap<String, UserRuns>,
}

impl RunTimes {
    pub fn learn(&mut self, user: &str, job: Likeness, seconds: f64) {
        let runs = self.by_user.entry(user.to_owned()).or_default();
        runs.latest.truncate(DEPTH - 1);
        runs.latest.push_front((job, seconds as f32));
        runs.count += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn asking(slots: u32, seconds: u32) -> Likeness {
        Likeness::of(slots, &[Resource { name: "h_rt".to_owned(), value: seconds.to_string() }])
    }

    fn after(runs: &[(Likeness, f64)]) -> UserRuns {
        let mut times = RunTimes::default();
        for (job, seconds) in runs {
            times.learn("ann", *job, *seconds);
        }
        times.by_user.remove("ann").unwrap()
    }

    #[test]
    fn runs_with_the_same_requests_count_most() {
        let (small, large) = (asking(1, 3600), asking(16, 86_400));
        let runs = after(&[(small, 100.0), (large, 50_000.0), (small, 100.0), (large, 50_000.0)]);
        let typical = |job, limit| runs.typical(job, limit, Duration::ZERO).as_secs();
        assert!((100..105).contains(&typical(small, HOUR)) && (49_000..50_100).contains(&typical(large, HOUR * 24)));
        assert_eq!(runs.cautious(small, HOUR).as_secs(), 100);
    }

    #[test]
    fn no_prediction_exceeds_the_limit_or_falls_short_of_the_time_gone() {
        let job = asking(1, 3600);
        let runs = after(&[(job, 9000.0), (job, 10.0), (job, 10.0)]);
        assert_eq!(runs.cautious(job, HOUR), HOUR);
        assert_eq!(runs.typical(job, HOUR, Duration::from_secs(11)), HOUR);
        assert_eq!(runs.typical(job, HOUR, HOUR * 2), HOUR);
    }

    #[test]
    fn old_runs_are_forgotten() {
        let job = asking(1, 3600);
        let runs = after(&[vec![(job, 3000.0); 100], vec![(job, 20.0); DEPTH]].concat());
        assert_eq!((runs.latest.len(), runs.cautious(job, HOUR).as_secs()), (DEPTH, 20));
    }
}
