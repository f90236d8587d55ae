//! The usage that the share tree weighs: that of finished runs, which is stored, and that of running ones.

use std::time::Duration;

use super::Spool;
use crate::model::config::Kind;
use crate::model::run::{Run, Usage};
use crate::model::share_tree::Spender;
use crate::model::time::Timestamp;
use crate::protocol::{Happened, Notice};
use crate::store::Stored;
use crate::syntax::format::GIBIBYTE;
use crate::sys::usage_file;

/// How often running jobs' usage is read.
const MEASURING_INTERVAL: Duration = Duration::from_secs(15);

impl Spool {
    fn cost(&self, run: &Run, usage: &Usage, until: Timestamp) -> (Spender, f64) {
        let occupied = until.since(run.started).as_secs_f64() * f64::from(run.grant.slots());
        let is_reserved =
            self.cluster.host(&run.grant.master.instance.host).is_some_and(|host| host.settings.shares_reserved);
        let cpu = if is_reserved { occupied } else { usage.cpu() };
        let figures = [cpu, usage.byte_seconds / GIBIBYTE, usage.transferred / GIBIBYTE, occupied];
        let cost =
            figures.iter().zip(self.cluster.policy.tickets.usage_weights).map(|(figure, weight)| figure * weight).sum();
        ((run.demand.owner.clone(), run.demand.project.clone()), cost)
    }

    /// As its shepherd last sampled it.
    pub(super) fn usage_of(&self, run: &Run) -> Option<Usage> {
        if run.remote.is_some() {
            self.remote_usage.get(&run.id).copied()
        } else {
            usage_file::read(&self.layout.usage_file(run.id))
        }
    }

    pub(super) fn charge_for(&mut self, run: &Run, usage: &Usage, ended: Timestamp) {
        if self.cluster.share_tree.is_some() {
            let (spender, cost) = self.cost(run, usage, ended);
            self.spending.fade_until(self.now, self.cluster.policy.tickets.half_life);
            self.spending.add(spender, cost);
            self.running_costs.remove(&run.id);
            self.pending.spending = true;
            self.tell_spending();
        }
    }

    pub(super) fn measure_running_jobs(&mut self) -> Stored {
        if self.now.since(self.measured_at) < MEASURING_INTERVAL {
            return Ok(());
        }
        self.measured_at = self.now;
        if self.cluster.share_tree.is_some() {
            let cost = |run: &Run| (run.id, self.cost(run, &self.usage_of(run).unwrap_or_default(), self.now));
            self.running_costs = self.runs.values().map(cost).collect();
            self.tell_spending();
        }
        self.charge_running_cpu()
    }

    pub(super) fn tell_spending(&mut self) {
        let mut all = self.spending.clone();
        all.fade_until(self.now, self.cluster.policy.tickets.half_life);
        self.running_costs.values().for_each(|(spender, cost)| all.add(spender.clone(), *cost));
        self.scheduler.spending = all;
    }

    /// Of these users, or of everyone.
    pub(super) fn clear_usage(&mut self, users: &[String]) -> Vec<Notice> {
        let is_meant = |name: &String| users.is_empty() || users.contains(name);
        self.spending.amounts.retain(|(user, _), _| !is_meant(user));
        if users.is_empty() {
            self.advance_windows();
            self.windows.charges.clear();
            (self.windows.has_past_changed, self.pending.windows, self.wants_pass) = (true, true, true);
        }
        self.pending.spending = true;
        self.tell_spending();
        let objects = [Kind::User, Kind::Project]
            .into_iter()
            .flat_map(|kind| self.config.sorted(kind).into_iter().map(move |object| (kind, object.name.clone())));
        objects
            .filter(|(kind, name)| users.is_empty() || (*kind == Kind::User && is_meant(name)))
            .map(|(kind, name)| Notice::Object { kind, name, happened: Happened::Modified })
            .collect()
    }
}
