//! The counters of what has happened to jobs.

use crate::model::cluster::Cluster;
use crate::model::run::{Cause, Exit};
use crate::model::statistics::{Counter, Reading, Statistics};
use crate::model::time::Timestamp;
use crate::store::{Store, Stored};

const TALLY: &str = "statistics";
const BINS: &str = "statistics bins";

pub struct Counters {
    statistics: Statistics,
    is_tally_unsaved: bool,
    are_bins_unsaved: bool,
}

impl Counters {
    pub(in crate::state) fn load(store: &Store, cluster: &Cluster, now: Timestamp) -> Stored<Counters> {
        let Some(tally) = store.fact(TALLY)? else { return Ok(Counters::new(cluster, now)) };
        let statistics = Statistics { tally, closed: store.fact(BINS)?.unwrap_or_default() };
        Ok(Counters { statistics, is_tally_unsaved: false, are_bins_unsaved: false })
    }

    /// All at zero.
    pub fn new(cluster: &Cluster, now: Timestamp) -> Counters {
        let statistics = Statistics::new(now, cluster.settings.statistics_window);
        Counters { statistics, is_tally_unsaved: true, are_bins_unsaved: true }
    }

    pub(in crate::state) fn flush(&mut self, store: &Store) -> Stored {
        if std::mem::take(&mut self.is_tally_unsaved) {
            store.set_fact(TALLY, &self.statistics.tally)?;
        }
        if std::mem::take(&mut self.are_bins_unsaved) {
            store.set_fact(BINS, &self.statistics.closed)?;
        }
        Ok(())
    }

    pub(in crate::state) fn advance(&mut self, cluster: &Cluster, now: Timestamp) {
        self.are_bins_unsaved |= self.statistics.advance(now, cluster.settings.statistics_window);
        self.is_tally_unsaved = true;
    }

    pub(in crate::state) fn add(&mut self, counter: Counter, amount: u64, cluster: &Cluster, now: Timestamp) {
        self.advance(cluster, now);
        self.statistics.add(counter, amount);
    }

    pub fn count_exit(&mut self, exit: &Exit, cluster: &Cluster, now: Timestamp) {
        self.add(Counter::Exited, 1, cluster, now);
        match exit.fault.as_ref().map(|fault| fault.cause) {
            None => {
                self.statistics.add(Counter::Completed, 1);
                self.statistics.add(Counter::RunningTime, exit.wallclock().unsigned_abs());
            }
            Some(Cause::Signal | Cause::Limit | Cause::Rescheduled | Cause::Application) => {}
            Some(_) => self.statistics.add(Counter::Exceptions, 1),
        }
    }

    /// A scrape does not count as a reading.
    pub fn read(&mut self, is_scrape: bool, cluster: &Cluster, now: Timestamp) -> Reading {
        self.advance(cluster, now);
        let reading = self.statistics.read(now);
        if !is_scrape {
            self.statistics.note_reading();
        }
        reading
    }
}
