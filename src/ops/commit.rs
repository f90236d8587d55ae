//! Making changes durable.

use std::collections::BTreeSet;
use std::mem;

use super::{Header, Spool};
use crate::model::fair_share::Windows;
use crate::model::ids::JobId;
use crate::model::launch::Effect;
use crate::model::run::Run;
use crate::store::Stored;
use crate::syntax::accounting;

pub(super) const HEADER: &str = "header";
pub(super) const RESERVATIONS: &str = "reservations";
pub(super) const SENSED: &str = "sensed";
pub(super) const SPENDING: &str = "spending";
pub(super) const SWITCHES: &str = "switches";
pub(super) const TALLY: &str = "statistics";
pub(super) const BINS: &str = "statistics bins";
pub(super) const WINDOWS: &str = "fair share";
pub(super) const LATEST_WINDOW: &str = "fair share now";

/// What has changed in memory since the last commit.
#[derive(Default)]
pub(super) struct Pending {
    stored_header: Header,
    pub jobs: BTreeSet<JobId>,
    pub reservations: bool,
    pub sensed: bool,
    pub spending: bool,
    pub switches: bool,
    pub tally: bool,
    pub bins: bool,
    pub windows: bool,
    pub accounting: String,
    /// Some run may have to be stopped, resumed or killed.
    pub review_orders: bool,
    /// The links that have news to fetch.
    pub links: BTreeSet<String>,
    pub committed: Committed,
}

impl Pending {
    pub fn new(stored_header: Header) -> Pending {
        Pending { stored_header, ..Pending::default() }
    }
}

#[derive(Debug, Default)]
pub struct Committed {
    /// In the order in which they must happen.
    pub effects: Vec<Effect>,
    /// The jobs whose waiters may have news.
    pub jobs: BTreeSet<JobId>,
}

impl Spool {
    pub fn commit(&mut self) -> Stored<Committed> {
        self.write_through()?;
        self.pending.committed.effects.extend(mem::take(&mut self.pending.links).into_iter().map(Effect::Wake));
        Ok(mem::take(&mut self.pending.committed))
    }

    /// Mends the database's log and the claim if they were removed, and fails if the spool is no longer ours.
    pub fn check_files(&mut self) -> Stored {
        self.write_through()?;
        self.store.check_files()
    }

    /// For the moment after a removal, when the log may be open only here.
    pub fn save_log(&self) {
        // The next `check_files` meets the same error.
        let _ = self.store.save_log();
    }

    /// Commits, and keeps the effects for the next `commit` to hand out.
    pub(super) fn write_through(&mut self) -> Stored {
        if mem::take(&mut self.pending.review_orders) {
            self.review_orders()?;
        }
        let (mut changed, mut gone) = (mem::take(&mut self.pending.jobs), Vec::new());
        for id in &changed {
            match self.jobs.get(id) {
                Some(job) => _ = self.store.put_job(job)?,
                None => gone.push(*id),
            }
        }
        self.store.remove_jobs(&gone)?;
        self.pending.committed.jobs.append(&mut changed);
        let (store, pending) = (&self.store, &mut self.pending);
        mem::take(&mut pending.reservations).then(|| store.set_fact(RESERVATIONS, &self.reservations)).transpose()?;
        mem::take(&mut pending.sensed).then(|| store.set_fact(SENSED, &self.sensed)).transpose()?;
        mem::take(&mut pending.spending).then(|| store.set_fact(SPENDING, &self.spending)).transpose()?;
        mem::take(&mut pending.switches).then(|| store.set_fact(SWITCHES, &self.switches)).transpose()?;
        mem::take(&mut pending.tally).then(|| store.set_fact(TALLY, &self.statistics.tally)).transpose()?;
        mem::take(&mut pending.bins).then(|| store.set_fact(BINS, &self.statistics.closed)).transpose()?;
        if mem::take(&mut pending.windows) {
            let Windows { as_of, charges, has_past_changed } = &mut self.windows;
            store.set_fact(LATEST_WINDOW, &(as_of, charges.last_key_value()))?;
            mem::take(has_past_changed).then(|| store.set_fact(WINDOWS, charges)).transpose()?;
        }
        if self.header != self.pending.stored_header {
            self.store.set_fact(HEADER, &self.header)?;
            self.pending.stored_header = self.header.clone();
        }
        let lines = mem::take(&mut self.pending.accounting);
        if !lines.is_empty() {
            self.accounting_file().append(accounting::HEADER, &lines)?;
        }
        self.store.commit()
    }

    /// A link asks for its runs and their orders, so it only needs waking.
    pub(super) fn cause_for(&mut self, run: &Run, effect: Effect) {
        match run.remote {
            Some(_) => _ = self.pending.links.insert(run.grant.master.instance.host.clone()),
            None => self.cause(effect),
        }
    }

    pub(super) fn cause(&mut self, effect: Effect) {
        self.pending.committed.effects.push(effect);
    }
}
