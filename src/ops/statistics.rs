//! Counting what happens to jobs, and reading the counters.

use std::collections::BTreeMap;

use super::Spool;
use crate::model::collections::InsertAll;
use crate::model::job::Phase;
use crate::model::run::{Cause, Exit};
use crate::model::statistics::{Counter, Statistics};
use crate::protocol::{Notice, StatisticsView};

impl Spool {
    pub(super) fn advance_statistics(&mut self) {
        self.pending.bins |= self.statistics.advance(self.now, self.cluster.settings.statistics_window);
        self.pending.tally = true;
    }

    pub(super) fn count(&mut self, counter: Counter, amount: u64) {
        self.advance_statistics();
        self.statistics.add(counter, amount);
    }

    pub(super) fn count_exit(&mut self, exit: &Exit) {
        self.count(Counter::Exited, 1);
        match exit.fault.as_ref().map(|fault| fault.cause) {
            None => {
                self.count(Counter::Completed, 1);
                self.count(Counter::RunningTime, exit.wallclock().unsigned_abs());
            }
            Some(Cause::Signal | Cause::Limit | Cause::Rescheduled | Cause::Application) => {}
            Some(_) => self.count(Counter::Exceptions, 1),
        }
    }

    pub(super) fn reset_statistics(&mut self) -> Vec<Notice> {
        self.statistics = Statistics::new(self.now, self.cluster.settings.statistics_window);
        (self.pending.tally, self.pending.bins) = (true, true);
        Vec::new()
    }

    pub(super) fn take_reading(&mut self, is_scrape: bool) -> StatisticsView {
        self.advance_statistics();
        let mut view = StatisticsView { reading: self.statistics.read(self.now), ..StatisticsView::default() };
        if is_scrape {
            (view.tasks, view.slots) = (self.tasks_by_state(), self.slots_by_queue());
        } else {
            self.statistics.note_reading();
        }
        view
    }

    fn tasks_by_state(&mut self) -> Vec<(String, u64)> {
        let situation = self.situation();
        let (suspensions, [mut waiting, mut held, mut error]) = (self.suspensions(&situation), [0; 3]);
        let suspended =
            self.runs().filter(|run| suspensions.contains_key(&run.id) || run.is_suspended_by_slurm()).count() as u64;
        for (state, tasks) in self.jobs.values().flat_map(|job| self.waiting_groups(job)) {
            *match state.phase {
                Phase::Error => &mut error,
                _ if state.holds.is_empty() => &mut waiting,
                _ => &mut held,
            } += u64::from(tasks.count());
        }
        let running = self.runs.len() as u64 - suspended;
        let counts =
            [("waiting", waiting), ("held", held), ("error", error), ("running", running), ("suspended", suspended)];
        counts.map(|(state, count)| (state.to_owned(), count)).into()
    }

    fn slots_by_queue(&self) -> BTreeMap<String, (u64, u64)> {
        let mut slots: BTreeMap<_, _> = self.cluster.queues.iter().map(|name| (name.clone(), (0, 0))).insert_all();
        for share in self.runs.values().flat_map(|run| run.grant.shares()) {
            slots.get_mut(&share.instance.queue).into_iter().for_each(|(used, _)| *used += u64::from(share.slots));
        }
        for instance in &self.cluster.instances {
            slots
                .get_mut(&instance.name.queue)
                .into_iter()
                .for_each(|(_, all)| *all += u64::from(instance.settings.slots));
        }
        slots
    }
}
