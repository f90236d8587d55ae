//! Keeps the cache sampler in step with the spool, and has its rows fitted by a process of their own.

use std::process::Child;
use std::time::{Duration, Instant};

use crate::exec::role;
use crate::exec::sampler::Sampler;
use crate::ops;
use crate::state::Spool;
use crate::store::Stored;
use crate::sys::layout::Layout;
use crate::sys::process;

/// Between two fits lie so many samples at least. The dispatcher stays longer than that after the last job.
const SAMPLES_BETWEEN_FITS: u32 = 4;
/// Fitting takes no more than one part in so many of a CPU.
const RESTING: u32 = 20;

#[derive(Default)]
pub struct CacheSampling {
    sampler: Option<Sampler>,
    /// Of the runs that the sampler knows.
    generation: Option<(u64, usize)>,
    fit: Option<(Child, Instant)>,
    next_fit: Option<Instant>,
}

impl CacheSampling {
    pub fn follow(&mut self, spool: &Spool, layout: &Layout) {
        if self.sampler.as_ref().map(|sampler| &sampler.sampling) != spool.cache.sampling() {
            (self.sampler, self.generation) =
                (spool.cache.sampling().and_then(|sampling| Sampler::start(layout, sampling).ok()), None);
        }
        // It differs whenever the set of runs does.
        let generation = Some((spool.header.last_run(), spool.runs.len()));
        if self.generation != generation
            && let Some(sampler) = &self.sampler
        {
            sampler.watch(ops::watched_runs(spool));
            self.generation = generation;
        }
    }

    pub fn collect(&mut self, spool: &mut Spool, layout: &Layout) -> Stored {
        let pause = spool.cache.sampling().map_or(Duration::ZERO, |sampling| sampling.interval * SAMPLES_BETWEEN_FITS);
        if let Some((_, began)) = self.fit.take_if(|(child, _)| !matches!(child.try_wait(), Ok(None))) {
            self.next_fit = Some(Instant::now() + pause.max(began.elapsed().saturating_sub(super::ROUND) * RESTING));
        }
        for sampled in self.sampler.iter().flat_map(Sampler::reports) {
            ops::take_cache_sample(spool, sampled)?;
        }
        if self.fit.is_none()
            && self.next_fit.is_none_or(|due| due <= Instant::now())
            && spool.cache.take_has_new_rows()
        {
            self.fit =
                process::own_program(role::FIT, &layout.folder).spawn().ok().map(|child| (child, Instant::now()));
        }
        Ok(())
    }
}
