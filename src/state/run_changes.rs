//! The ways to change a run. Each keeps the scheduler, the charges and the run's host in step with it.

use std::time::Duration;

use super::Spool;
use crate::model::fair_share::{Charge, Scope};
use crate::model::ids::RunId;
use crate::model::launch::Effect;
use crate::model::run::{Cause, Exit, Run, Usage};
use crate::model::task_life::TaskEvent;
use crate::sched::Scheduler;
use crate::sys::usage_file;

/// How often running jobs' usage is read.
const MEASURING_INTERVAL: Duration = Duration::from_secs(15);

/// What fair share is to charge for each of a new run's seconds.
pub(super) fn set_price(run: &mut Run, scheduler: &Scheduler) {
    if let Some(policy) = &scheduler.cluster().policy.fair_share {
        let scope = if let Charge::Equivalents(scope) = policy.charge { scope } else { Scope::Host };
        let needs = scheduler.needs(&run.demand);
        run.equivalents = Some(scheduler.equivalents(&needs, &run.grant, scope));
        run.surcharge = scheduler.surcharge(&needs, &run.grant);
    }
}

impl Spool {
    /// Its task no longer waits.
    pub fn add_run(&mut self, mut run: Run) {
        let Some(job) = self.jobs.get(run.id.job) else { return };
        set_price(&mut run, &self.scheduler);
        self.fair_share.begin_charging(&run, self.now);
        let id = job.id;
        self.claims.redeem(id);
        let task = job.range().only(run.id.task);
        let of_job = (job.submitted, self.tenancy(&run, job));
        self.runs.insert(run, of_job, &mut self.scheduler);
        if self.cluster().has_subordinates {
            self.runs.mark_orders_stale();
        }
        self.transition(id, &task, &TaskEvent::Started);
    }

    pub(super) fn surcharge_of(&self, run: &Run) -> f64 {
        let has_any = self.cluster().policy.fair_share.as_ref().is_some_and(|policy| !policy.surcharges.is_empty());
        if has_any { self.scheduler.surcharge(&self.scheduler.needs(&run.demand), &run.grant) } else { 0.0 }
    }

    /// For any change but one of its place.
    pub fn change_run(&mut self, id: RunId, change: impl FnOnce(&mut Run)) {
        let Some(run) = self.runs.edit(id) else { return };
        change(run);
        self.scheduler.move_start(id, run.started);
        self.runs.mark_orders_stale();
    }

    /// Fair share charges nothing for a run whose cores have been taken away.
    pub fn set_displaced(&mut self, id: RunId, is_displaced: bool) {
        if self.runs.get(id).is_some_and(|run| run.displaced != is_displaced)
            && let Some(run) = self.runs.edit(id)
        {
            self.fair_share.stop_charging(run, self.now);
            run.displaced = is_displaced;
            self.fair_share.begin_charging(run, self.now);
        }
    }

    /// Frees all that a run holds, and with its exit, charges for it. A transition of its task must follow.
    pub fn release_run(&mut self, id: RunId, exit: Option<&Exit>) -> Option<Run> {
        let mut run = self.runs.remove(id, &mut self.scheduler)?;
        run.gpu_use = self.gpu_use_of(&run);
        self.outbox.add_for(&run, Effect::Forget(id));
        self.wants_pass = true;
        if self.cluster().has_subordinates {
            self.runs.mark_orders_stale();
        }
        self.fair_share.stop_charging(&run, self.now);
        self.share_tree.forget(id);
        if let Some(worker) = run.grant.worker {
            self.workers.note_need(worker, self.now);
            if let Some(exit) = exit {
                let is_lost = exit.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Lost);
                let occupied = exit.wallclock() as f64 * f64::from(run.grant.slots());
                self.workers.count_task(worker, occupied, !is_lost, self.now);
            }
        }
        if let Some(exit) = exit {
            self.learn_from(&run, exit);
            self.fair_share.settle(&run, exit, self.now);
            if self.cluster().share_tree.is_some() {
                self.share_tree.charge(self.config.cluster(), &run, &exit.usage, exit.ended, self.now);
                self.update_share_tree_usage();
            }
        }
        Some(run)
    }

    /// As its shepherd last sampled it.
    pub fn usage_of(&self, run: &Run) -> Option<Usage> {
        if run.remote.is_some() {
            self.runs.remote_usage(run.id)
        } else {
            usage_file::read(&self.layout().usage_file(run.id))
        }
    }

    pub fn measure_runs_if_due(&mut self) {
        if self.now.since(self.measured_at) < MEASURING_INTERVAL {
            return;
        }
        self.measured_at = self.now;
        if self.cluster().share_tree.is_some() {
            for run in self.runs.iter() {
                let usage = self.usage_of(run).unwrap_or_default();
                self.share_tree.measure(self.config.cluster(), run, &usage, self.now);
            }
            self.update_share_tree_usage();
        }
        self.charge_running_cpu();
    }

    pub fn charge_running_cpu(&mut self) {
        if !self.fair_share.charges_cpu() {
            return;
        }
        for id in Vec::from_iter(self.runs.iter().map(|run| run.id)) {
            if let Some(run) = self.runs.get(id)
                && let Some(usage) = self.usage_of(run)
                && let Some(mark) = self.fair_share.charge_cpu(run, usage.cpu(), self.now, self.now)
                && let Some(run) = self.runs.edit(id)
            {
                run.charged = Some(mark);
            }
        }
    }

    /// Of these users in the share tree, or with none, of everyone and in fair share too.
    pub fn clear_usage(&mut self, users: &[String]) {
        self.share_tree.clear(users);
        self.update_share_tree_usage();
        if users.is_empty() {
            self.fair_share.clear(self.now);
            self.wants_pass = true;
        }
    }

    pub(super) fn update_share_tree_usage(&mut self) {
        self.scheduler.spending = self.share_tree.total(self.config.cluster(), self.now);
    }
}
