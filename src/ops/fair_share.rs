//! Charging runs for fair share.
//!
//! Dedicated time is charged by the holder and not by the run: the windows advance by the sum of each holder's rates.
//! They are stored, with the moment that they have reached, whenever a rate changes. So a restart neither loses nor
//! repeats a second, and a pass costs nothing for each running job.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Spool;
use crate::model::collections::InsertAll;
use crate::model::fair_share::{Aim, Scope};
use crate::model::fair_share::{Amounts, Charge, DEFAULT, Holder};
use crate::model::ids::RunId;
use crate::model::run::{Exit, Run};
use crate::model::time::Timestamp;
use crate::protocol::ShareView;
use crate::store::Stored;

impl Spool {
    fn charge(&self) -> Option<Charge> {
        self.cluster.policy.fair_share.as_ref().map(|policy| policy.charge)
    }

    pub(super) fn charges_cpu(&self) -> bool {
        self.charge() == Some(Charge::Cpu)
    }

    /// Such a cap is waived once nobody else waits, so one job's leaving can let another start.
    pub(super) fn has_share_caps(&self) -> bool {
        let mut targets =
            self.cluster.policy.fair_share.iter().flat_map(|policy| &policy.targets).flat_map(|named| named.values());
        targets.any(|target| target.aim == Aim::ShareCap)
    }

    fn rate(&self, run: &Run) -> Option<Amounts> {
        let slots = f64::from(run.grant.slots());
        match self.charge().filter(|_| !run.displaced)? {
            Charge::Slots => Some(Amounts::of(&run.demand, slots)),
            Charge::Equivalents(_) => Some(Amounts::of(&run.demand, run.equivalents.unwrap_or(slots))),
            Charge::Cpu => None,
        }
    }

    pub(super) fn sum_rates(&mut self) {
        let mut rates = Amounts::default();
        self.runs.values().filter_map(|run| self.rate(run)).for_each(|rate| rates.add(&rate, 1.0));
        self.rates = rates;
    }

    pub(super) fn advance_windows(&mut self) {
        if let Some(policy) = &self.cluster.policy.fair_share {
            self.windows.advance(policy, &self.rates, self.now);
        }
    }

    /// After the configuration has changed. The windows were advanced under the old one.
    pub(super) fn follow_policy(&mut self) {
        if let Some(policy) = &self.cluster.policy.fair_share {
            self.windows.as_of = self.windows.as_of.max(self.now);
            self.windows.refile(policy);
        }
        self.pending.windows = true;
        self.sum_rates();
    }

    pub(super) fn tell_delivered(&mut self) {
        self.advance_windows();
        if let Some(policy) = &self.cluster.policy.fair_share {
            self.scheduler.delivered = Rc::new(self.windows.usage(policy));
        }
    }

    /// Adds a run's rate, or with a negative sign, takes it away.
    fn change_rate(&mut self, run: &Run, sign: f64) -> Option<Amounts> {
        let rate = self.rate(run)?;
        self.advance_windows();
        self.rates.add(&rate, sign);
        self.pending.windows = true;
        Some(rate)
    }

    pub(super) fn begin_charging(&mut self, run: &mut Run) {
        if let Some(charge) = self.charge() {
            let scope = if let Charge::Equivalents(scope) = charge { scope } else { Scope::Host };
            run.equivalents = Some(self.scheduler.equivalents(&self.scheduler.needs(&run.demand), &run.grant, scope));
        }
        self.change_rate(run, 1.0);
    }

    pub(super) fn displace(&mut self, id: RunId, displaced: bool) -> Stored {
        let Some(old) = self.runs.get(&id).filter(|run| run.displaced != displaced).cloned() else { return Ok(()) };
        self.change_rate(&old, -1.0);
        let new = Run { displaced, ..old };
        self.change_rate(&new, 1.0);
        self.store.put_run(&new)?;
        self.runs.insert(id, new);
        Ok(())
    }

    pub(super) fn end_charging(&mut self, run: &Run, exit: &Exit) {
        self.charge_cpu(run, exit.usage.cpu(), exit.ended);
        if let (Some(rate), Some(policy)) = (self.change_rate(run, -1.0), &self.cluster.policy.fair_share) {
            // It may have ended long before anybody looked.
            self.windows.charge(policy, &rate, -1.0, exit.ended.max(run.started), self.now);
        }
    }

    /// For a run that has begun and ended on its host between two reports.
    pub(super) fn charge_unseen(&mut self, run: &Run, began: Timestamp, ended: Timestamp) {
        self.advance_windows();
        if let (Some(rate), Some(policy)) =
            (self.rate(&Run { displaced: false, ..run.clone() }), &self.cluster.policy.fair_share)
        {
            self.windows.charge(policy, &rate, 1.0, began.max(run.started), ended.min(self.now));
            self.pending.windows = true;
        }
    }

    /// Spreads what a run has used since its last report over the time between. Returns the run's new mark.
    fn charge_cpu(&mut self, run: &Run, cpu: f64, reported: Timestamp) -> Option<(f64, Timestamp)> {
        let (charged, since) = run.charged.unwrap_or((0.0, run.started));
        self.advance_windows();
        let policy = self.cluster.policy.fair_share.as_ref().filter(|_| self.charges_cpu() && cpu > charged)?;
        let until = reported.max(since).min(self.windows.as_of);
        let from = since.min(Timestamp(until.0 - 1));
        let rate = Amounts::of(&run.demand, (cpu - charged) / until.since(from).as_secs_f64());
        self.windows.charge(policy, &rate, 1.0, from, until);
        self.pending.windows = true;
        Some((cpu, until))
    }

    pub(super) fn charge_running_cpu(&mut self) -> Stored {
        for mut run in self.runs.values().filter(|_| self.charges_cpu()).cloned().collect::<Vec<_>>() {
            if let Some(mark) = self.usage_of(&run).and_then(|usage| self.charge_cpu(&run, usage.cpu(), self.now)) {
                run.charged = Some(mark);
                self.store.put_run(&run)?;
                self.runs.insert(run.id, run);
            }
        }
        Ok(())
    }

    /// Everybody who has usage, a target or a job; `None` while fair share is off.
    pub(super) fn shares(&mut self) -> Stored<Option<Vec<ShareView>>> {
        self.charge_running_cpu()?;
        self.tell_delivered();
        let (Some(policy), usage) = (&self.cluster.policy.fair_share, &self.scheduler.delivered) else {
            return Ok(None);
        };
        let mut names = Holder::ALL.map(|holder| {
            let targeted = policy.targets[holder as usize].keys().filter(|name| *name != DEFAULT);
            usage.by_holder[holder as usize].keys().chain(targeted).map(String::as_str).insert_all::<BTreeSet<_>>()
        });
        self.jobs
            .values()
            .flat_map(|job| Holder::of(&job.demand))
            .for_each(|(holder, name)| _ = names[holder as usize].insert(name));
        let all = Holder::ALL
            .into_iter()
            .zip(names)
            .flat_map(|(holder, names)| names.into_iter().map(move |name| (holder, name)));
        let view = |(holder, name): (Holder, &str)| ShareView {
            holder,
            name: name.to_owned(),
            position: policy.position(usage, holder, name),
        };
        Ok(Some(all.map(view).collect()))
    }
}
