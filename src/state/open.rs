//! Opening a spool: creating it, and having each part load itself.

use std::rc::Rc;

use super::Spool;
use super::adoption::{Adoption, Move};
use super::cache::Cache;
use super::config::{Configuration, read_naming_rules};
use super::end_commands::EndCommands;
use super::header::{FoundGpus, Header, Machine};
use super::hosts::Hosts;
use super::jobs::Jobs;
use super::loads::LoadReadings;
use super::open_error::OpenError;
use super::queues::Queues;
use super::reservations::Reservations;
use super::runs::Runs;
use super::site::Site;
use super::usage::{Accounting, Counters, FairShareUsage, ShareTreeUsage};
use crate::model::accounting::Record;
use crate::model::config::Config;
use crate::sched::Scheduler;
use crate::store::{Store, Stored};
use crate::syntax::config::fresh;
use crate::syntax::resolve::resolve_in;
use crate::sys::claim::Claim;
use crate::sys::layout::Layout;
use crate::sys::{self, gpus, machine};

impl Spool {
    /// The caller holds the spool's lock. Nothing is committed once its claim is lost.
    pub fn open(layout: &Layout, claim: Option<Claim>, adoption: Adoption) -> Result<Spool, OpenError> {
        Spool::load(layout, Rc::new(Store::open(&layout.database())?.guarded_by(claim)), adoption)
    }

    /// Goes back to the last commit.
    pub fn reload(&mut self) -> Result<(), OpenError> {
        self.store.roll_back()?;
        *self = Spool::load(self.layout(), self.store.clone(), Adoption::IfIdle)?;
        Ok(self.load_jobs()?)
    }

    fn load(layout: &Layout, store: Rc<Store>, adoption: Adoption) -> Result<Spool, OpenError> {
        let mut header = Header::load(&store, layout)?;
        let mut queues = Queues::load(&store)?;
        let mut hosts = Hosts::load(&store)?;
        let (now, before) = (sys::now(), header.machine());
        let mut site = Site::load(&store)?;
        let mut objects = settle_on_this_machine(&store, &mut header, &mut queues, &hosts, adoption)?;
        header.complete_gpu_inventory();
        site.migrate(&store, &mut objects)?;
        let has_moved = before.as_ref().is_some_and(|before| before.host != header.host());
        let has_rebooted = before.is_some_and(|before| before.boot != header.boot());
        if !site.is_copy() || site.is_copy_in_place(&header) {
            let is_new_master = (has_moved || site.is_copy()) && site.take_over(&mut header, &objects, now);
            // A personal spool's hosts are taken to be as they were, since it has links only while it has work.
            if header.is_shared() && (is_new_master || has_rebooted) {
                hosts.forget_contacts();
            }
        }
        let cluster = resolve_in(&objects, hosts.surroundings(read_naming_rules(layout), &header))?;
        let runs = Runs::load(&store)?;
        let config = Configuration::new(objects, cluster);
        let spool = Spool {
            jobs: Jobs::default(),
            claims: super::claims::Claims::load(&store)?,
            backfilling: super::backfill::Backfilling::load(&store)?,
            end_commands: EndCommands::load(&store)?,
            workers: super::workers::Workers::load(&store)?,
            loads: LoadReadings::load(&store)?,
            reservations: Reservations::load(&store)?,
            fair_share: FairShareUsage::load(&store, config.cluster().policy.fair_share.clone(), runs.iter())?,
            share_tree: ShareTreeUsage::load(&store)?,
            counters: Counters::load(&store, config.cluster(), now)?,
            accounting: Accounting::new(layout.accounting()),
            cache: Cache::load(&store)?,
            events: Default::default(),
            lookups: Default::default(),
            outbox: Default::default(),
            scheduler: Scheduler::new(config.cluster().clone(), Default::default()),
            raised_offers: Default::default(),
            wants_pass: true,
            measured_at: Default::default(),
            pruned_at: Default::default(),
            header,
            config,
            runs,
            queues,
            hosts,
            site,
            store,
            now,
        };
        spool.accounting.repair(&spool.store, |record| spool.is_of_uncommitted_end(record))?;
        Ok(spool)
    }

    /// Whether an accounting line that follows the committed ones will be written again.
    fn is_of_uncommitted_end(&self, record: &Record) -> bool {
        let has_run = self.runs.of(record.job).any(|run| record.task.is_none_or(|task| task == run.id.task));
        let is_of_live_job = || {
            let job = self.store.job(record.job).ok().flatten();
            job.is_some_and(|job| job.submitted.seconds() == record.submitted.seconds())
        };
        // Tasks that fail with their predecessor get lines without having had a run.
        let is_of_job = (has_run || record.slots == 0) && is_of_live_job();
        // A parallel job's task may end after the job, and its link then repeats the line.
        is_of_job || (record.parallel_task.is_some() && self.cluster().host(&record.host).is_some())
    }

    /// It does nothing the second time.
    pub fn load_jobs(&mut self) -> Stored {
        if !self.jobs.is_loaded() {
            self.jobs.flush(&self.store)?;
            self.jobs = Jobs::load(&self.store)?;
            self.load_run_times()?;
            self.renew_scheduler();
            self.offer_all();
        }
        Ok(())
    }
}

/// Returns the configuration: a fresh one for a new spool, and for one that has moved, one that names this machine.
fn settle_on_this_machine(
    store: &Store,
    header: &mut Header,
    queues: &mut Queues,
    hosts: &Hosts,
    adoption: Adoption,
) -> Result<Config, OpenError> {
    let here = Machine { host: machine::host_name(), boot: machine::boot_id(), processors: machine::processors() };
    let stored = store.config()?;
    let before = header.machine();
    if let Some(before) = before.clone().filter(|before| before.host == here.host) {
        if before.boot != here.boot {
            header.set_machine(Machine { boot: here.boot.clone(), ..before });
        }
        if !has_new_gpu_allotment(store, header)? {
            return Ok(stored);
        }
    }
    let mut config = if before.is_some() {
        stored.clone()
    } else {
        fresh::config(&here.host, here.processors, &header.owner().name)
    };
    if before.as_ref().is_none_or(|before| before.host != here.host) {
        if let Some(from) = &before {
            Move { from, to: &here, config: &mut config, queues, hosts, store }.make(adoption, header.is_shared())?;
        }
        header.set_machine(here.clone());
    }
    let (tool, mask) = (gpus::find_tool(), gpus::inherited_mask());
    let gpus = tool.as_deref().map(|tool| gpus::discover(tool, mask.as_deref())).unwrap_or_default();
    fresh::follow_gpus(&mut config, &here.host, header.gpus(), &gpus.ids);
    header.set_gpus(FoundGpus { gpus, tool: tool.map(sys::bytes), mask });
    store.change_config(&stored, &config)?;
    Ok(config)
}

/// Whether a spool that was made within one allotment of GPUs is opened within another. A job's own mask is none.
fn has_new_gpu_allotment(store: &Store, header: &Header) -> Stored<bool> {
    let is_other_mask = header.gpu_mask().zip(gpus::inherited_mask()).is_some_and(|(old, new)| old != new);
    Ok(is_other_mask && !header.is_shared() && store.runs()?.iter().all(|run| run.remote.is_some()))
}
