//! What `BACKFILL=LEARNED` keeps: who is first in line, and which users' run times are yet to be stored.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Spool;
use super::singleton::Singleton;
use crate::model::backfill::{Backfill, FirstInLine};
use crate::model::ending::{Ending, Outcome};
use crate::model::ids::JobId;
use crate::model::run::{Cause, Exit, Run, StopReason};
use crate::model::run_times::{Likeness, RunTimes};
use crate::store::{Store, Stored};

/// When learning is turned on, it begins with so many of the history's latest records.
const FIRST_LESSONS: u32 = 2000;

pub struct Backfilling {
    firsts_in_line: Singleton<Vec<FirstInLine>>,
    unsaved_users: BTreeSet<String>,
}

impl Backfilling {
    pub(super) fn load(store: &Store) -> Stored<Backfilling> {
        Ok(Backfilling { firsts_in_line: Singleton::load(store, "firsts in line")?, unsaved_users: BTreeSet::new() })
    }

    pub(super) fn flush(&mut self, store: &Store, run_times: &RunTimes) -> Stored {
        for user in std::mem::take(&mut self.unsaved_users) {
            if let Some(runs) = run_times.by_user.get(&user) {
                store.put_run_times(&user, runs)?;
            }
        }
        self.firsts_in_line.flush(store)
    }

    pub fn firsts_in_line(&self) -> &[FirstInLine] {
        &self.firsts_in_line
    }

    /// For a pass that has been carried out. A job whose start was decided and then put off keeps its old standing,
    /// or it would give way to brief jobs all over again.
    pub fn follow_pass(&mut self, mut firsts: Vec<FirstInLine>, is_put_off: impl Fn(JobId) -> bool) {
        for kept in self.firsts_in_line.iter().filter(|first| is_put_off(first.job)) {
            firsts.retain(|first| first.job != kept.job);
            firsts.push(*kept);
        }
        if firsts != *self.firsts_in_line {
            *self.firsts_in_line.edit() = firsts;
        }
    }
}

impl Spool {
    pub(super) fn load_run_times(&mut self) -> Stored {
        if self.cluster().policy.backfill == Backfill::Learned {
            self.scheduler.run_times = Rc::new(self.store.run_times()?);
        }
        Ok(())
    }

    /// For a change of the setting, before the scheduler is renewed.
    pub(super) fn follow_backfill(&mut self, old: Backfill) -> Stored {
        if old == Backfill::Learned || self.cluster().policy.backfill != Backfill::Learned {
            return Ok(());
        }
        self.flush_jobs()?;
        self.store.forget_run_times()?;
        let mut run_times = RunTimes::default();
        for Ending { owner, outcome, traces, .. } in self.store.latest_endings(FIRST_LESSONS)? {
            if let (Outcome::Ran { slots, .. }, Some(traces)) = (outcome, traces)
                && let Some(seconds) = traces.seconds
            {
                run_times.learn(&owner, Likeness::of(slots, &traces.requests), seconds);
                self.backfilling.unsaved_users.insert(owner);
            }
        }
        self.scheduler.run_times = Rc::new(run_times);
        Ok(())
    }

    /// A run that was lost or pushed out says nothing of how long such jobs take.
    pub(super) fn learn_from(&mut self, run: &Run, exit: &Exit) {
        let is_cut_off = run.stop_reason == Some(StopReason::Reschedule)
            || exit.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Lost);
        if self.scheduler.learns() && exit.began.is_some() && !is_cut_off {
            self.scheduler.learn(&run.demand, exit.seconds());
            self.backfilling.unsaved_users.insert(run.demand.owner.clone());
        }
    }
}
