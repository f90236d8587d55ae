//! Measuring how much runs use their GPUs. The dispatcher reads this machine's cards, and each agent those of its host.

use std::time::{Duration, Instant};

use super::Spool;
use crate::model::cluster::Host;
use crate::model::gpu_use::{GpuReadings, GpuUse};
use crate::model::run::Run;

/// A young run's cards are read sooner, so that a short job gets a figure too.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
/// A mean loses little with a few readings, so they are seldom worth a write.
const SAVING_INTERVAL: i64 = 300;

impl Spool {
    pub fn gpu_readings(&self, host: &Host) -> Option<&GpuReadings> {
        if host.capabilities().is_local {
            self.lookups.last_gpu_use()
        } else {
            self.hosts.findings(&host.name).map(|findings| &findings.gpu_readings)
        }
    }

    /// With the latest reading of the cards on the host of its script.
    pub fn gpu_use_of(&self, run: &Run) -> Option<GpuUse> {
        let so_far = run.gpu_use.unwrap_or(GpuUse { until: run.started, ..GpuUse::default() });
        let with_latest = || {
            if run.is_on_its_way() {
                return None;
            }
            let host = self.cluster().host(run.host())?;
            let readings = self.gpu_readings(host).filter(|readings| readings.taken > so_far.until)?;
            let cards = host.cards.iter().filter(|card| run.holds(card, &host.name, &self.cluster().complexes));
            let (mut sum, mut of_cards) = (so_far, cards.filter_map(|card| readings.of(card)).peekable());
            of_cards.peek()?;
            sum.add(of_cards, readings.taken);
            Some(sum)
        };
        if run.resource_ids.is_empty() { None } else { with_latest().or(run.gpu_use) }
    }

    /// Adds the latest readings to the runs, and asks for the next.
    pub fn measure_gpus(&mut self) {
        if !self.cluster().has_gpus {
            return;
        }
        let (mut measured, mut is_reading_due) = (Vec::new(), false);
        for run in self.runs.iter().filter(|run| !run.resource_ids.is_empty()) {
            let (sum, pause) = (self.gpu_use_of(run), (self.now.since(run.started) / 10).min(LONGEST_INTERVAL));
            let last = sum.map(|sum| sum.until).max(self.lookups.last_gpu_use().map(|readings| readings.taken));
            is_reading_due |= run.remote.is_none() && last.is_none_or(|last| self.now.since(last) >= pause);
            if sum != run.gpu_use {
                measured.extend(sum.map(|sum| (run.id, run.gpu_use.unwrap_or_default(), sum)));
            }
        }
        for (id, before, sum) in measured {
            let is_stored = sum.until.seconds() / SAVING_INTERVAL != before.until.seconds() / SAVING_INTERVAL;
            self.runs.note_gpu_use(id, sum, is_stored);
        }
        if is_reading_due
            && let Some(tool) = self.header.gpu_tool()
            && let Err(inquiry) = self.lookups.check_gpu_use(tool, Instant::now())
        {
            self.lookups.want(inquiry);
        }
    }
}
