//! An array in one row: how its tasks stand, and how long the rest will take.

use super::form::span;
use crate::model::ending::Ending;
use crate::model::job::Phase;
use crate::model::tally::Tally;
use crate::model::time::Timestamp;
use crate::protocol::Row;
use crate::syntax::join;

#[derive(Default)]
pub(super) struct ArraySummary {
    /// A live job's own, since the history may have been left out.
    live: Option<Tally>,
    ended: Tally,
    waiting: u32,
    in_error: u32,
    /// How long each has run.
    running: Vec<f64>,
}

impl ArraySummary {
    pub fn add_row(&mut self, row: &Row, now: Timestamp) {
        self.live = Some(row.progress.as_ref().map_or(Tally::default(), |progress| progress.tally));
        let count = row.tasks.as_ref().map_or(1, |(_, tasks)| tasks.count());
        match &row.run {
            Some(run) => self.running.push(now.since(run.started).as_secs_f64()),
            None if row.state.phase == Phase::Error => self.in_error += count,
            None => self.waiting += count,
        }
    }

    pub fn add_ending(&mut self, ending: &Ending) {
        self.ended.add(ending.fate(), ending.tasks.count(), 0.0);
    }

    pub fn count(&self) -> u32 {
        let Tally { done, failed, deleted, unrun, .. } = self.live.unwrap_or(self.ended);
        done + failed + deleted + unrun + self.waiting + self.in_error + self.running.len() as u32
    }

    /// As in "294 done, 6 failed of 300".
    pub fn words(&self) -> String {
        let Tally { done, failed, deleted, unrun, .. } = self.live.unwrap_or(self.ended);
        let others = [
            (failed, "failed"),
            (unrun, "not run"),
            (deleted, "deleted"),
            (self.in_error, "in error"),
            (self.running.len() as u32, "running"),
        ];
        let all = self.count();
        let shown = [(done, "done")].into_iter().chain(others.into_iter().filter(|(count, _)| *count > 0));
        let left =
            self.seconds_left().map_or(String::new(), |seconds| format!("; about {} left", span(seconds.ceil())));
        format!("{} of {all}{left}", join(shown.map(|(count, word)| format!("{count} {word}")), ", "))
    }

    /// If each takes as long as those that are done have on average, and as many run at once as do now.
    fn seconds_left(&self) -> Option<f64> {
        let tally = self.live.filter(|tally| tally.done > 0 && !self.running.is_empty())?;
        let mean = tally.seconds / f64::from(tally.done);
        let rests = self.running.iter().map(|elapsed| (mean - elapsed).max(0.0));
        let work = rests.clone().sum::<f64>() + mean * f64::from(self.waiting);
        let last = if self.waiting > 0 { mean } else { rests.fold(0.0, f64::max) };
        Some((work / self.running.len() as f64).max(last)).filter(|seconds| *seconds > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_is_shared_among_as_many_tasks_as_run() {
        let live = Some(Tally { done: 10, failed: 2, seconds: 600.0, ..Tally::default() });
        let mut summary = ArraySummary { live, waiting: 9, running: vec![0.0, 100.0], ..ArraySummary::default() };
        assert_eq!(summary.words(), "10 done, 2 failed, 2 running of 23; about 5m 0s left");
        (summary.waiting, summary.running) = (0, vec![15.0, 50.0]);
        assert_eq!(summary.words(), "10 done, 2 failed, 2 running of 14; about 45s left");
        summary.running.clear();
        assert_eq!(summary.words(), "10 done, 2 failed of 12");
    }
}
