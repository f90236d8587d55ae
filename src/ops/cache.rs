//! Cache-aware placement: what the sampler has found, and what that means for each job.

use std::hash::BuildHasher;

use serde::{Deserialize, Serialize};

use super::{Outcome, Spool, loads, refuse};
use crate::model::binding::{Binding, Core};
use crate::model::cache::{self, Footprint, Footprints, Hardware, Sampled, Sampling, Watched};
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::run::{Grant, Run};
use crate::model::time::Timestamp;
use crate::protocol::{CacheView, Notice};
use crate::sched::{CacheDemand, CacheDomain, Tenancy};
use crate::store::Stored;
use crate::syntax::format;
use crate::sys::machine;
use crate::sys::resctrl::Resctrl;

pub(super) const STATE: &str = "cache";
pub(super) const FOOTPRINTS: &str = "cache footprints";
/// One job in so many ignores the estimates.
const EXPLORING: u64 = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub is_on: bool,
    sampling: Sampling,
    pub hardware: Hardware,
    /// The sampler's last word.
    note: String,
}

pub(super) fn explores(job: JobId) -> bool {
    foldhash::quality::FixedState::default().hash_one(job).is_multiple_of(EXPLORING)
}

impl Spool {
    pub fn sampling(&self) -> Option<&Sampling> {
        self.cache.is_on.then_some(&self.cache.sampling)
    }

    fn change_cache(&mut self, state: State) -> Stored {
        if state.hardware.model != self.cache.hardware.model {
            self.store.set_fact(FOOTPRINTS, &Footprints::new())?;
        }
        self.store.set_fact(STATE, &state)?;
        self.footprints =
            if state.is_on { self.store.fact(FOOTPRINTS)?.unwrap_or_default() } else { Footprints::new() };
        self.cache = state;
        self.index_jobs();
        Ok(())
    }

    /// `None` turns it off. Rows and estimates stay.
    pub(super) fn set_sampling(&mut self, wanted: Option<Sampling>) -> Outcome<Vec<Notice>> {
        if wanted.as_ref().is_some_and(|sampling| !(0.05..=120.0).contains(&sampling.interval.as_secs_f64())) {
            return refuse("denied: the interval must be 0.05 to 120 seconds");
        }
        if self.cache.is_on && wanted.as_ref() != Some(&self.cache.sampling) {
            Resctrl::find(&self.cache.sampling).iter().for_each(|resctrl| resctrl.remove_units(&[]));
        }
        let (is_on, sampling) = (wanted.is_some(), wanted.unwrap_or_else(|| self.cache.sampling.clone()));
        self.change_cache(State { is_on, sampling, ..self.cache.clone() })?;
        Ok(Vec::new())
    }

    pub(super) fn set_footprints(&mut self, footprints: Footprints) -> Outcome<Vec<Notice>> {
        self.store.set_fact(FOOTPRINTS, &footprints)?;
        self.change_cache(self.cache.clone())?;
        Ok(Vec::new())
    }

    pub fn take_sample(&mut self, sampled: Sampled) -> Stored {
        match sampled {
            Sampled::Row(row) => self.store.add_cache_row(&self.cache.hardware.model, &row),
            Sampled::Found(mut hardware, note) => {
                // While resctrl is away, what was learnt stays with the last model.
                if hardware.domains.is_empty() {
                    hardware.model.clone_from(&self.cache.hardware.model);
                }
                let state = State { hardware, note, ..self.cache.clone() };
                if state == self.cache { Ok(()) } else { self.change_cache(state) }
            }
        }
    }

    pub(super) fn cache_view(&self) -> Stored<CacheView> {
        let State { is_on, sampling, hardware, note } = self.cache.clone();
        let rows = self.store.cache_row_count(&hardware.model)?;
        Ok(CacheView { is_on, sampling, note, mode: self.mode(), rows, classes: self.footprints.len() })
    }

    /// It differs whenever the set of runs does.
    pub fn runs_generation(&self) -> (u64, usize) {
        (self.header.last_run, self.runs.len())
    }

    pub fn watched_runs(&self) -> Vec<Watched> {
        let watched = |run: &Run| {
            let cpus = run.cores.iter().flat_map(|core| core.threads.iter().copied()).collect();
            Some(Watched {
                run: run.id,
                class: cache::class(&run.demand, &self.jobs.get(&run.id.job)?.attributes.name),
                cpus,
            })
        };
        self.runs.values().filter(|run| run.remote.is_none()).filter_map(watched).collect()
    }

    /// Until some class has an estimate, placement is as usual.
    pub(super) fn cache_domains(&self) -> Vec<CacheDomain> {
        let domains = self.cache.hardware.domains.iter().filter(|_| !self.footprints.is_empty());
        let cores = |domain| self.cores_in(domain).len() as u32;
        domains
            .enumerate()
            .map(|(at, domain)| CacheDomain {
                mebibytes: domain.mebibytes,
                free_cores: cores(at),
                ..CacheDomain::default()
            })
            .collect()
    }

    fn cores_in(&self, domain: usize) -> Vec<Core> {
        machine::cores().iter().filter(|core| self.domain_of(core) == Some(domain)).cloned().collect()
    }

    fn domain_of(&self, core: &Core) -> Option<usize> {
        self.cache.hardware.domains.iter().position(|domain| core.threads.iter().any(|cpu| domain.has(*cpu)))
    }

    fn footprint(&self, job: &Job) -> Footprint {
        let known = (!self.footprints.is_empty())
            .then(|| self.footprints.get(&cache::class(&job.demand, &job.attributes.name)));
        known.flatten().copied().unwrap_or_default()
    }

    /// When the job stops waiting for room in a cache.
    pub(super) fn end_of_deferral(&self, job: &Job) -> Option<Timestamp> {
        Some(job.tasks.deferred? + self.cluster.policy.cache_delay)
    }

    pub(super) fn cache_demand(&self, job: &Job) -> CacheDemand {
        let has_time =
            !self.cluster.policy.cache_delay.is_zero() && self.end_of_deferral(job).is_none_or(|end| self.now < end);
        CacheDemand {
            footprint: self.footprint(job),
            cores: job.attributes.movable_cores,
            explores: explores(job.id),
            may_wait: has_time && !job.demand.immediate && !job.demand.reserve && job.demand.reservation.is_none(),
        }
    }

    pub(super) fn tenancy(&self, run: &Run) -> Tenancy {
        let domain = run.cores.first().and_then(|core| self.domain_of(core));
        let domain = domain.filter(|_| run.cores.iter().all(|core| self.domain_of(core) == domain));
        let footprint = self.jobs.get(&run.id.job).map(|job| self.footprint(job)).unwrap_or_default();
        Tenancy { footprint, binding: domain.map(|domain| (domain, run.cores.len() as u32)) }
    }

    /// Within the domain that suits the job best, if that has enough.
    pub(super) fn choose_cores(&self, job: &Job, binding: &Binding, grant: &Grant) -> Option<Vec<Core>> {
        let (slots, taken) = (grant.slots_on_master_host(), loads::bound_cores(&self.runs));
        let domain = self.scheduler.best_domain(&grant.master.instance.host, slots, self.cache_demand(job));
        let choose = |cores: &[Core]| binding.strategy.choose(cores, &taken, slots);
        domain.and_then(|domain| choose(&self.cores_in(domain))).or_else(|| choose(machine::cores()))
    }

    /// The timer is stored, and never begins again.
    pub(super) fn defer(&mut self, id: JobId) {
        let now = self.now;
        if self.jobs.get(&id).is_some_and(|job| job.tasks.deferred.is_none()) {
            self.change_job(id, |job| job.tasks.deferred = Some(now));
        }
    }

    pub(super) fn deferral(&self, job: &Job) -> Option<String> {
        let wish = self.cache_demand(job);
        let end = self.end_of_deferral(job).filter(|_| wish.may_wait && wish.footprint.occupancy > 0.0)?;
        let (mebibytes, end) =
            (wish.footprint.occupancy * f64::from(job.demand.min_slots()), format::listing_time(end));
        Some(format!("waits for room for its expected {mebibytes:.1} MiB of cache, until {end} at the latest"))
    }
}
