//! Cache-aware placement: what the sampler has found, and what that means for each job.

use std::hash::BuildHasher;

use serde::{Deserialize, Serialize};

use super::singleton::Singleton;
use crate::model::cache::{self, Footprint, Footprints, Hardware, Row, Sampling};
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::store::{Store, Stored};

const FOOTPRINTS: &str = "cache footprints";
/// One job in so many ignores the estimates.
const EXPLORING: u64 = 20;

pub struct Cache {
    sampler: Singleton<SamplerState>,
    /// Empty while sampling is off.
    footprints: Footprints,
    has_new_rows: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SamplerState {
    pub is_on: bool,
    pub sampling: Sampling,
    /// The domains of the spool's own machine, and the model of processor that the estimates are for.
    pub hardware: Hardware,
    /// The sampler's last word.
    pub note: String,
}

pub fn explores(job: JobId) -> bool {
    foldhash::quality::FixedState::default().hash_one(job).is_multiple_of(EXPLORING)
}

impl Cache {
    pub(super) fn load(store: &Store) -> Stored<Cache> {
        let mut cache =
            Cache { sampler: Singleton::load(store, "cache")?, footprints: Footprints::new(), has_new_rows: false };
        cache.read_footprints(store)?;
        Ok(cache)
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.sampler.flush(store)
    }

    fn read_footprints(&mut self, store: &Store) -> Stored {
        self.footprints =
            if self.sampler.is_on { store.fact(FOOTPRINTS)?.unwrap_or_default() } else { Footprints::new() };
        Ok(())
    }

    pub fn sampler(&self) -> &SamplerState {
        &self.sampler
    }

    /// `None` while it is off.
    pub fn sampling(&self) -> Option<&Sampling> {
        self.sampler.is_on.then_some(&self.sampler.sampling)
    }

    /// How many classes placement has an estimate for.
    pub fn classes(&self) -> usize {
        self.footprints.len()
    }

    /// What was learnt on one model of processor says nothing of another.
    pub(super) fn set_sampler(&mut self, store: &Store, state: SamplerState) -> Stored {
        if state.hardware.model != self.sampler.hardware.model {
            store.set_fact(FOOTPRINTS, &Footprints::new())?;
        }
        *self.sampler.edit() = state;
        self.read_footprints(store)
    }

    pub(super) fn set_footprints(&mut self, store: &Store, footprints: &Footprints) -> Stored {
        store.set_fact(FOOTPRINTS, footprints)?;
        self.read_footprints(store)
    }

    /// `model` is that of the processor on which they were sampled.
    pub fn add_rows(&mut self, store: &Store, model: &str, rows: &[Row]) -> Stored {
        self.has_new_rows |= !rows.is_empty();
        rows.iter().try_for_each(|row| store.add_cache_row(model, row))
    }

    /// Whether rows have come since the last call.
    pub fn take_has_new_rows(&mut self) -> bool {
        std::mem::take(&mut self.has_new_rows)
    }

    pub(super) fn footprint(&self, job: &Job) -> Footprint {
        if self.footprints.is_empty() {
            return Footprint::default();
        }
        self.footprints.get(&cache::class(&job.demand, &job.attributes.name)).copied().unwrap_or_default()
    }
}
