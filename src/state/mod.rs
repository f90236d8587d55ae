//! The spool's state, in parts. Each part keeps its fields and indexes to itself, and loads and flushes itself.
//!
//! Anybody may read a part. A change that concerns several parts is a method of `Spool`, in the files called `*_changes`,
//! so that none of them can be forgotten. Changes are made in memory and in the store's open transaction; a commit makes
//! all of them durable at once, and only then is the `outbox` emptied. After a store error the memory is
//! ahead of the disk, so the `Spool` must be reloaded.

mod adoption;
mod backfill;
mod cache;
mod claims;
mod cluster_changes;
mod config;
mod end_commands;
mod events;
mod gpu_use;
mod header;
mod hosts;
mod job_changes;
mod jobs;
mod loads;
mod lookups;
mod open;
mod open_error;
mod outbox;
mod pass;
mod processors;
mod queues;
mod readiness;
mod reservations;
mod run_changes;
mod runs;
pub mod simulation;
mod singleton;
mod site;
mod situation;
mod slice;
mod usage;
mod worker_changes;
mod workers;

use std::rc::Rc;
use std::time::{Duration, Instant};

pub use adoption::Adoption;
pub use cache::SamplerState;
#[cfg(test)]
pub use cache::explores;
#[cfg(test)]
pub use header::FoundGpus;
pub use header::Header;
pub use hosts::{ContactNews, Shortage};
pub use job_changes::Admitted;
pub use jobs::{Ancestors, MOST_OWN_PREDECESSORS, NameMatch, REST};
pub use loads::idle_loads;
pub use lookups::{Discovery, Inquiry};
pub use open_error::OpenError;
pub use outbox::Committed;
pub use readiness::TaskGroups;
pub use site::Site;
pub use slice::{Slice, SliceOver};

use crate::model::accounting::Record;
use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::ending::Ending;
use crate::model::host_names::NamingRules;
use crate::model::ids::JobId;
use crate::model::refusal::{Horizon, Refusal};
use crate::model::reservation::Booking;
use crate::model::run::Grant;
use crate::model::statistics::Counter;
use crate::model::time::Timestamp;
use crate::sched::{Scheduler, Situation};
use crate::store::{Store, Stored};
use crate::sys;
use crate::sys::layout::Layout;
use crate::sys::socket::Peer;
use crate::sys::user::Account;

const MANY_UNSAVED_JOBS: usize = 128;
const PRUNING_INTERVAL: Duration = Duration::from_secs(60);
/// Whatever the settings say, a waiter gets this long to hear of an end.
const LEAST_HISTORY: Duration = Duration::from_secs(600);

pub struct Spool {
    pub header: Header,
    pub config: config::Configuration,
    pub jobs: jobs::Jobs,
    pub runs: runs::Runs,
    pub claims: claims::Claims,
    pub backfilling: backfill::Backfilling,
    pub end_commands: end_commands::EndCommands,
    pub queues: queues::Queues,
    pub hosts: hosts::Hosts,
    pub workers: workers::Workers,
    pub site: site::Site,
    pub loads: loads::LoadReadings,
    pub reservations: reservations::Reservations,
    pub fair_share: usage::FairShareUsage,
    pub share_tree: usage::ShareTreeUsage,
    pub counters: usage::Counters,
    pub accounting: usage::Accounting,
    pub cache: cache::Cache,
    pub events: events::Events,
    pub lookups: lookups::Lookups,
    pub outbox: outbox::Outbox,
    /// For what is not kept in memory: jobs' details, the history and earlier answers.
    pub store: Rc<Store>,
    scheduler: Scheduler,
    /// The jobs that the scheduler has been offered with requests that `-retry` has raised.
    raised_offers: foldhash::HashMap<JobId, Rc<Demand>>,
    /// Something has changed that may let a job start.
    wants_pass: bool,
    now: Timestamp,
    measured_at: Timestamp,
    pruned_at: Timestamp,
}

impl Spool {
    /// Writes what has changed into the store's open transaction.
    fn flush(&mut self) -> Stored {
        let store = &self.store;
        self.header.flush(store)?;
        self.jobs.flush(store)?;
        self.runs.flush(store)?;
        self.claims.flush(store)?;
        self.backfilling.flush(store, &self.scheduler.run_times)?;
        self.queues.flush(store)?;
        self.hosts.flush(store)?;
        self.workers.flush(store)?;
        self.site.flush(store)?;
        self.loads.flush(store)?;
        self.reservations.flush(store)?;
        self.fair_share.flush(store)?;
        self.share_tree.flush(store)?;
        self.counters.flush(store)?;
        self.events.flush(store)?;
        self.cache.flush(store)
    }

    /// For long work, whose slice should bear the time for writing what it changes.
    pub fn flush_jobs_if_many(&mut self) -> Stored {
        if self.jobs.count_unsaved() >= MANY_UNSAVED_JOBS {
            self.flush_jobs()?;
            self.events.flush(&self.store)?;
        }
        Ok(())
    }

    /// Makes the jobs that have ended since the last commit visible in the store's history.
    pub fn flush_jobs(&mut self) -> Stored {
        self.jobs.flush_records(&self.store)
    }

    /// Operations call `ops::save` or `ops::commit`, which first find the orders that runs are to get.
    pub fn commit_as_it_is(&mut self) -> Stored {
        self.flush()?;
        self.accounting.flush(&self.store)?;
        self.store.commit()?;
        self.events.copy_to_file(&self.store, self.header.layout())
    }

    pub fn layout(&self) -> &Layout {
        self.header.layout()
    }

    pub fn cluster(&self) -> &Rc<Cluster> {
        self.config.cluster()
    }

    pub fn naming(&self) -> &NamingRules {
        &self.cluster().surroundings.naming
    }

    /// As of the last look at the clock, so that one step of work happens at one moment.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn update_now(&mut self) {
        let now = sys::now();
        if now < std::mem::replace(&mut self.now, now) {
            // Pauses that were measured from the old time would last as much longer as the clock was set back.
            self.jobs.timers_mut().end_backoffs();
            self.jobs.mark_all_as_stale();
            self.queues.forget_throttling();
            self.hosts.expire_shortages(now);
            (self.measured_at, self.pruned_at) = Default::default();
        }
    }

    /// As it was known at that moment or later. In a personal spool it is the owner's.
    pub fn account_of(&self, peer: Peer, asked: Instant) -> Result<Rc<Account>, Inquiry> {
        let owner = self.header.owner();
        let is_owner = !self.header.is_shared() || (peer.uid, peer.gid) == (owner.uid, owner.gid);
        if is_owner { Ok(owner.clone()) } else { self.lookups.account(peer, asked) }
    }

    /// The script that a new job has yet to pass, and the number that the job is likely to get.
    pub fn verifier(&self) -> Option<(String, JobId)> {
        Some((self.cluster().settings.verifier.clone()?, JobId(self.header.last_job().0.saturating_add(1))))
    }

    pub fn add_accounting_record(&mut self, record: &Record) {
        self.accounting.add(self.config.cluster(), record);
    }

    pub fn count(&mut self, counter: Counter, amount: u64) {
        self.counters.add(counter, amount, self.config.cluster(), self.now);
    }

    pub fn reset_statistics(&mut self) {
        self.counters = usage::Counters::new(self.cluster(), self.now);
    }

    /// Forgets a few of the oldest finished jobs, if they are due.
    pub fn prune_history(&mut self) -> Stored {
        if self.now.since(self.pruned_at) < PRUNING_INTERVAL {
            return Ok(());
        }
        let (kept, now) = (self.cluster().settings.history, self.now);
        let is_due = |ending: &Ending, later: i64| {
            let age = now.since(ending.ended);
            let is_too_old = kept.days.is_some_and(|days| age.as_secs() >= u64::from(days) * 86_400);
            age >= LEAST_HISTORY && (later >= kept.records.into() || is_too_old)
        };
        if !self.store.prune_history(is_due)? {
            self.pruned_at = now;
        }
        Ok(())
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub fn ask_for_pass(&mut self) {
        self.wants_pass = true;
    }

    pub fn wants_pass(&self) -> bool {
        self.wants_pass
    }

    /// Whether something has changed that may let a job start. The caller then makes the pass.
    pub fn take_pass_request(&mut self) -> bool {
        std::mem::take(&mut self.wants_pass)
    }

    /// What stands in the way of such a job, if anything does.
    pub fn refusals(&mut self, demand: &Rc<Demand>, situation: &Situation, horizon: Horizon) -> Option<Vec<Refusal>> {
        self.scheduler.explain(demand, situation, horizon).err()
    }

    pub fn possible_instances(
        &mut self,
        demand: &Rc<Demand>,
    ) -> index_vec::IndexVec<crate::model::ids::InstanceId, bool> {
        self.scheduler.possible_instances(demand)
    }

    pub fn find_room(&mut self, booking: &Booking, situation: &Situation) -> Option<Grant> {
        self.scheduler.find_room(booking, situation)
    }
}
