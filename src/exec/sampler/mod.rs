//! A thread that samples the caches, and notes which runs used their CPUs. No job ever depends on it.

mod episode;
mod presence;

use std::time::{Duration, Instant};

use flume::{Receiver, RecvTimeoutError, Sender};

use self::episode::Episodes;
use self::presence::Census;
use crate::model::cache::{Hardware, Sampled, Sampling, Watched};
use crate::sys::layout::Layout;
use crate::sys::resctrl::{Resctrl, Unit};
use crate::sys::threads;

/// How long it makes do with whole domains, or with nothing, before it tries again.
const RETRY: Duration = Duration::from_secs(60);

/// Dropping it stops the thread.
pub struct Sampler {
    pub sampling: Sampling,
    runs: Sender<Vec<Watched>>,
    reports: Receiver<Sampled>,
}

impl Sampler {
    pub fn start(layout: &Layout, sampling: &Sampling) -> std::io::Result<Sampler> {
        let ((runs, news), (reporter, reports)) = (flume::unbounded(), flume::unbounded());
        let mut thread = Thread { census: Census::new(layout), sampling: sampling.clone(), news, reporter };
        threads::spawn(move || while thread.work().is_some() {})?;
        Ok(Sampler { sampling: sampling.clone(), runs, reports })
    }

    pub fn watch(&self, runs: Vec<Watched>) {
        let _ = self.runs.send(runs);
    }

    pub fn reports(&self) -> impl Iterator<Item = Sampled> {
        self.reports.try_iter()
    }
}

struct Thread {
    census: Census,
    sampling: Sampling,
    news: Receiver<Vec<Watched>>,
    reporter: Sender<Sampled>,
}

impl Thread {
    /// Samples until it is time to look at the machine again. `None` means that it is to stop.
    fn work(&mut self) -> Option<()> {
        let resctrl = match Resctrl::find(&self.sampling) {
            Ok(resctrl) => resctrl,
            Err(missing) => {
                self.reporter.send(Sampled::Found(Hardware::default(), missing.to_string())).ok()?;
                return self.pause(RETRY);
            }
        };
        let make_units = || resctrl.make_units(|path| std::fs::create_dir(path));
        match make_units() {
            Ok(units) => self.sample(&resctrl, &units, format!("{} group(s) of CPUs", units.len()), || {
                !units.iter().all(Unit::exists)
            }),
            Err(why) => self.sample(&resctrl, &resctrl.whole_domains(), format!("whole domains, since {why}"), || {
                make_units().is_ok()
            }),
        }
    }

    fn sample(
        &mut self,
        resctrl: &Resctrl,
        units: &[Unit],
        how: String,
        can_do_better: impl Fn() -> bool,
    ) -> Option<()> {
        self.reporter.send(Sampled::Found(resctrl.hardware.clone(), how)).ok()?;
        let size = |unit: &Unit| {
            resctrl
                .hardware
                .domains
                .iter()
                .find(|domain| domain.id == unit.domain)
                .map_or(0.0, |domain| domain.mebibytes)
        };
        let mut episodes: Vec<_> = units.iter().map(|unit| Episodes::new(size(unit))).collect();
        let (mut sampled, mut tried) = (Instant::now(), Instant::now());
        loop {
            self.pause(self.sampling.interval)?;
            let elapsed = std::mem::replace(&mut sampled, Instant::now()).elapsed().as_secs_f64();
            let uses = self.census.take();
            for (unit, episodes) in units.iter().zip(&mut episodes) {
                let present = uses.iter().filter_map(|used| used.on(&unit.cpus, elapsed)).collect();
                let row = episodes.add(unit.read("llc_occupancy"), unit.read("mbm_total_bytes"), present, elapsed);
                if let Some(row) = row {
                    self.reporter.send(Sampled::Row(row)).ok()?;
                }
            }
            if tried.elapsed() >= RETRY {
                tried = Instant::now();
                if can_do_better() {
                    return Some(());
                }
            }
        }
    }

    fn pause(&mut self, length: Duration) -> Option<()> {
        let end = Instant::now() + length;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            match self.news.recv_timeout(left) {
                Ok(runs) => self.census.runs = runs,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
        Some(())
    }
}
