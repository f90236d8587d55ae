//! When an agent reports.

use std::mem::{Discriminant, discriminant};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::model::agent::{Duties, Findings};
use crate::model::ids::RunId;
use crate::model::load::Sample;
use crate::model::progress::Progress;
use crate::sys::machine;

/// For the usage of runs. It is also what a link of the first release counts on.
const BUSY_INTERVAL: Duration = Duration::from_secs(3);
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const LOAD_LIFETIME: Duration = Duration::from_millis(900);
/// The news of a start waits so long, since that of the end may follow and spare the spool a commit.
const START_DELAY: Duration = Duration::from_millis(20);
/// That of an end waits so long while a run is that young, since one exchange for several costs little more than for one.
const END_DELAY: Duration = Duration::from_millis(5);

pub(super) fn interval(duties: Option<&Duties>, has_runs: bool) -> Duration {
    let Some(duties) = duties else { return BUSY_INTERVAL };
    let usual = if has_runs { BUSY_INTERVAL } else { IDLE_INTERVAL };
    usual.min(duties.load_report_interval).min(duties.silence / 3)
}

/// Reading the load takes longer than the rest of a report, and many may be sent in a second.
#[derive(Default)]
pub(super) struct Load(Option<(Instant, Sample)>);

impl Load {
    pub fn sample(&mut self) -> Sample {
        self.0.take_if(|(read, _)| read.elapsed() >= LOAD_LIFETIME);
        self.0.get_or_insert_with(|| (Instant::now(), machine::sample(Path::new(machine::PROC)))).1.clone()
    }
}

#[derive(Default)]
pub(super) struct LastReport {
    sent: Option<Instant>,
    outline: Vec<(RunId, Discriminant<Progress>)>,
    findings: Option<Findings>,
    /// Since when a start has gone unreported, and an end.
    started: Option<Instant>,
    ended: Option<Instant>,
}

impl LastReport {
    /// How long the next report can wait. A change in usage alone waits for the interval.
    pub fn time_left(
        &mut self,
        runs: &[(RunId, Progress)],
        findings: Option<&Findings>,
        interval: Duration,
        now: Instant,
    ) -> Duration {
        let sent = match self.sent {
            Some(sent) if self.findings.as_ref() == findings => sent,
            _ => return Duration::ZERO,
        };
        let (mut left, mut has_start, mut has_end) = (interval.saturating_sub(now - sent), false, false);
        for (_, progress) in runs.iter().filter(|(id, progress)| !self.outline.contains(&(*id, discriminant(progress))))
        {
            match progress {
                Progress::Running { .. } => has_start = true,
                Progress::Ended(_) => has_end = true,
                _ => return Duration::ZERO,
            }
        }
        if has_start {
            left = left.min(START_DELAY.saturating_sub(now - *self.started.get_or_insert(now)));
        }
        if has_end {
            let delay = if has_start { END_DELAY } else { Duration::ZERO };
            left = left.min(delay.saturating_sub(now - *self.ended.get_or_insert(now)));
        }
        left
    }

    pub fn renew(&mut self, runs: &[(RunId, Progress)], findings: Option<&Findings>, now: Instant) {
        let outline = runs.iter().map(|(id, progress)| (*id, discriminant(progress))).collect();
        *self = LastReport { sent: Some(now), outline, findings: findings.cloned(), started: None, ended: None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::run::{Exit, Usage};
    use crate::model::time::Timestamp;

    #[test]
    fn an_end_is_reported_at_once_a_start_soon_and_usage_in_time() {
        let running = |usage| Some(Progress::Running { began: Timestamp(0), usage });
        let (mut told, began) = (LastReport::default(), Instant::now());
        for (millisecond, progress, is_reported) in [
            (0, None, true),
            (1000, None, false),
            (1000, running(None), false),
            (1020, running(None), true),
            (3000, running(Some(Usage::default())), false),
            (4020, running(Some(Usage::default())), true),
            (4020, Some(Progress::Ended(Exit::killed(Timestamp(0), Timestamp(0), None))), true),
            (4020, None, false),
            (7020, None, true),
        ] {
            let runs = Vec::from_iter(progress.map(|progress| (RunId::default(), progress)));
            let now = began + Duration::from_millis(millisecond);
            assert_eq!(
                told.time_left(&runs, None, BUSY_INTERVAL, now).is_zero(),
                is_reported,
                "{millisecond}: {runs:?}"
            );
            if is_reported {
                told.renew(&runs, None, now);
            }
        }
    }

    #[test]
    fn an_end_waits_a_moment_for_those_of_runs_that_have_just_begun() {
        let (mut told, began) = (LastReport::default(), Instant::now());
        told.renew(&[], None, began);
        let young = (RunId { serial: 1, ..RunId::default() }, Progress::Running { began: Timestamp(0), usage: None });
        let runs = [young, (RunId::default(), Progress::Ended(Exit::killed(Timestamp(0), Timestamp(0), None)))];
        let left = [1, 3, 6].map(|at| told.time_left(&runs, None, BUSY_INTERVAL, began + Duration::from_millis(at)));
        assert_eq!(left.map(|left| left.as_millis()), [5, 3, 0]);
    }
}
