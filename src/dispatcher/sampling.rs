//! Keeps the cache sampler in step with the spool, and has its rows fitted by a process of their own.

use std::process::Child;
use std::time::{Duration, Instant};

use crate::exec::role;
use crate::exec::sampler::Sampler;
use crate::model::cache::Sampled;
use crate::ops::Spool;
use crate::store::Stored;
use crate::sys::layout::Layout;
use crate::sys::process;

/// Between two fits lie so many samples at least. The dispatcher stays longer than that after the last job.
const SAMPLES_BETWEEN_FITS: u32 = 4;
/// Fitting takes no more than one part in so many of a CPU.
const RESTING: u32 = 20;

#[derive(Default)]
pub struct Sampling {
    sampler: Option<Sampler>,
    /// Of the runs that the sampler knows.
    generation: Option<(u64, usize)>,
    has_new_rows: bool,
    fit: Option<(Child, Instant)>,
    next_fit: Option<Instant>,
}

impl Sampling {
    pub fn follow(&mut self, spool: &Spool, layout: &Layout) {
        if self.sampler.as_ref().map(|sampler| &sampler.sampling) != spool.sampling() {
            (self.sampler, self.generation) =
                (spool.sampling().and_then(|sampling| Sampler::start(layout, sampling).ok()), None);
        }
        if let Some(sampler) = self.sampler.as_ref().filter(|_| self.generation != Some(spool.runs_generation())) {
            sampler.watch(spool.watched_runs());
            self.generation = Some(spool.runs_generation());
        }
    }

    pub fn collect(&mut self, spool: &mut Spool, layout: &Layout) -> Stored {
        let pause = spool.sampling().map_or(Duration::ZERO, |sampling| sampling.interval * SAMPLES_BETWEEN_FITS);
        if let Some((_, began)) = self.fit.take_if(|(child, _)| !matches!(child.try_wait(), Ok(None))) {
            self.next_fit =
                Some(Instant::now() + pause.max(began.elapsed().saturating_sub(super::serve::ROUND) * RESTING));
        }
        for sampled in self.sampler.iter().flat_map(Sampler::reports) {
            self.has_new_rows |= matches!(sampled, Sampled::Row(_));
            spool.take_sample(sampled)?;
        }
        if self.has_new_rows && self.fit.is_none() && self.next_fit.is_none_or(|due| due <= Instant::now()) {
            self.has_new_rows = false;
            self.fit =
                process::own_program(role::FIT, &layout.folder).spawn().ok().map(|child| (child, Instant::now()));
        }
        Ok(())
    }
}
