//! What fair share has charged.
//!
//! Dedicated time is charged by the holder and not by the run: the windows advance by the sum of each holder's rates.
//! They are stored, with the moment that they have reached, whenever a rate changes. So a restart neither loses nor
//! repeats a second, and a pass costs nothing for each running job.

use crate::model::fair_share::{Amounts, Charge, FairShare, Windows};
use crate::model::run::{Exit, Run};
use crate::model::time::Timestamp;
use crate::store::{Store, Stored};

const WINDOWS: &str = "fair share";
const LATEST_WINDOW: &str = "fair share now";

#[derive(Clone)]
pub struct FairShareUsage {
    /// `None` while fair share is off.
    policy: Option<FairShare>,
    windows: Windows,
    /// What is charged for each second, with the runs of this moment.
    rates: Amounts,
    is_unsaved: bool,
}

impl FairShareUsage {
    pub(in crate::state) fn load<'a>(
        store: &Store,
        policy: Option<FairShare>,
        runs: impl Iterator<Item = &'a Run>,
    ) -> Stored<FairShareUsage> {
        let (as_of, latest): (_, Option<(i64, Amounts)>) = store.fact(LATEST_WINDOW)?.unwrap_or_default();
        let mut windows = Windows { as_of, charges: store.fact(WINDOWS)?.unwrap_or_default(), has_past_changed: false };
        windows.charges.extend(latest);
        let mut usage = FairShareUsage { windows, ..FairShareUsage::unused(policy) };
        usage.sum_rates(runs);
        Ok(usage)
    }

    pub(in crate::state) fn unused(policy: Option<FairShare>) -> FairShareUsage {
        FairShareUsage { policy, windows: Windows::default(), rates: Amounts::default(), is_unsaved: false }
    }

    pub(in crate::state) fn flush(&mut self, store: &Store) -> Stored {
        if std::mem::take(&mut self.is_unsaved) {
            let Windows { as_of, charges, has_past_changed } = &mut self.windows;
            store.set_fact(LATEST_WINDOW, &(as_of, charges.last_key_value()))?;
            if std::mem::take(has_past_changed) {
                store.set_fact(WINDOWS, charges)?;
            }
        }
        Ok(())
    }

    /// The time until now is charged under the old policy.
    pub(in crate::state) fn change_policy<'a>(
        &mut self,
        policy: Option<FairShare>,
        runs: impl Iterator<Item = &'a Run>,
        now: Timestamp,
    ) {
        self.advance(now);
        self.policy = policy;
        if let Some(policy) = &self.policy {
            self.windows.as_of = self.windows.as_of.max(now);
            self.windows.refile(policy);
        }
        self.is_unsaved = true;
        self.sum_rates(runs);
    }

    /// `None` while fair share is off.
    pub(in crate::state) fn delivered(&mut self, now: Timestamp) -> Option<Amounts> {
        self.advance(now);
        self.policy.as_ref().map(|policy| self.windows.usage(policy))
    }

    pub(in crate::state) fn clear(&mut self, now: Timestamp) {
        self.advance(now);
        self.windows.charges.clear();
        (self.windows.has_past_changed, self.is_unsaved) = (true, true);
    }

    pub(in crate::state) fn charges_cpu(&self) -> bool {
        self.policy.as_ref().is_some_and(|policy| policy.charge == Charge::Cpu)
    }

    /// While the run has its cores.
    fn dedicated_rate(&self, run: &Run) -> Option<Amounts> {
        let (policy, slots) = (self.policy.as_ref()?, f64::from(run.grant.slots()));
        let own = match policy.charge {
            Charge::Slots => slots,
            Charge::Equivalents(_) => run.equivalents.unwrap_or(slots),
            Charge::Cpu => 0.0,
        };
        let rate = own * policy.slot_weight + run.surcharge;
        (rate > 0.0).then(|| Amounts::of(&run.demand, rate))
    }

    fn rate(&self, run: &Run) -> Option<Amounts> {
        if run.displaced { None } else { self.dedicated_rate(run) }
    }

    fn sum_rates<'a>(&mut self, runs: impl Iterator<Item = &'a Run>) {
        self.rates = Amounts::default();
        for run in runs {
            if let Some(rate) = self.rate(run) {
                self.rates.add(&rate, 1.0);
            }
        }
    }

    fn advance(&mut self, now: Timestamp) {
        if let Some(policy) = &self.policy {
            self.windows.advance(policy, &self.rates, now);
        }
    }

    fn charge(&mut self, rate: &Amounts, factor: f64, from: Timestamp, until: Timestamp) {
        if let Some(policy) = &self.policy {
            self.windows.charge(policy, rate, factor, from, until);
            self.is_unsaved = true;
        }
    }

    pub(in crate::state) fn begin_charging(&mut self, run: &Run, now: Timestamp) {
        self.change_rate(run, 1.0, now);
    }

    pub(in crate::state) fn stop_charging(&mut self, run: &Run, now: Timestamp) {
        self.change_rate(run, -1.0, now);
    }

    fn change_rate(&mut self, run: &Run, sign: f64, now: Timestamp) {
        if let Some(rate) = self.rate(run) {
            self.advance(now);
            self.rates.add(&rate, sign);
            self.is_unsaved = true;
        }
    }

    /// For a run that has been charged for until now, and may have ended long before anybody looked.
    pub(in crate::state) fn settle(&mut self, run: &Run, exit: &Exit, now: Timestamp) {
        self.charge_cpu(run, exit.usage.cpu(), exit.ended, now);
        if let Some(rate) = self.rate(run) {
            self.charge(&rate, -1.0, exit.ended.max(run.started), now);
        }
    }

    /// For the time that a run has had on its host before its link reported it.
    pub fn charge_unseen(&mut self, run: &Run, began: Timestamp, until: Timestamp, now: Timestamp) {
        self.advance(now);
        if let Some(rate) = self.dedicated_rate(run) {
            self.charge(&rate, 1.0, began.max(run.started), until.min(now));
        }
    }

    /// Spreads what a run has used since its last report over the time between. Returns the run's new mark.
    pub(in crate::state) fn charge_cpu(
        &mut self,
        run: &Run,
        cpu: f64,
        reported: Timestamp,
        now: Timestamp,
    ) -> Option<(f64, Timestamp)> {
        let (charged, since) = run.charged.unwrap_or((0.0, run.started));
        if !self.charges_cpu() || cpu <= charged {
            return None;
        }
        self.advance(now);
        let until = reported.max(since).min(self.windows.as_of);
        let from = since.min(Timestamp(until.0 - 1));
        let weight = self.policy.as_ref()?.slot_weight;
        self.charge(&Amounts::of(&run.demand, (cpu - charged) / until.since(from).as_secs_f64()), weight, from, until);
        Some((cpu, until))
    }
}
