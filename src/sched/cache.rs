//! Placing jobs where their expected share of the cache fits.

use index_vec::IndexVec;

use super::Scheduler;
use super::ledger::CounterId;
use super::place::{Placement, Search};
use super::plan::Plan;
use crate::model::binding::CoreCount;
use crate::model::cache::Footprint;
use crate::model::collections::SortIndirectly;
use crate::model::complex::Units;
use crate::model::ids::{HostId, InstanceId, RunId};

/// What a waiting job is expected to take, and how it may be placed for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheDemand {
    /// For each slot.
    pub footprint: Footprint,
    /// How many cores it will be bound to, within a domain of our choosing.
    pub cores: Option<CoreCount>,
    /// Some jobs ignore the estimates, so that the pairs which we avoid are still seen.
    pub explores: bool,
    pub may_wait: bool,
}

/// What a run takes: for each slot, and in which domain if it is bound to so many cores of one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tenancy {
    pub footprint: Footprint,
    pub binding: Option<(usize, u32)>,
}

/// One domain of one host.
#[derive(Clone, Copy, Debug, Default)]
pub struct CacheDomain {
    pub mebibytes: f64,
    pub free_cores: u32,
    pub taken: Footprint,
    pub has_jobs: bool,
}

/// By host; one that is not sampled has none.
pub(super) struct CacheDomains(IndexVec<HostId, Vec<CacheDomain>>);

/// The least is the best.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
struct Fit {
    overflow: f64,
    bandwidth: f64,
    domain: Option<usize>,
}

impl CacheDomains {
    fn add(&mut self, host: HostId, slots: u32, Tenancy { footprint, binding }: Tenancy) {
        let domains = &mut self.0[host];
        let count = domains.len() as f64;
        for (_, domain) in
            domains.iter_mut().enumerate().filter(|(at, _)| binding.is_none_or(|(domain, _)| domain == *at))
        {
            domain.taken.add(footprint, f64::from(slots) / if binding.is_some() { 1.0 } else { count });
            domain.free_cores = domain.free_cores.saturating_sub(binding.map_or(0, |(_, cores)| cores));
            domain.has_jobs = true;
        }
    }

    /// A bound job's best domain, or else the host's domains pooled.
    fn fit(&self, host: HostId, slots: u32, demand: CacheDemand) -> Fit {
        let of = |domains: &[CacheDomain], domain| {
            let excess = domains.iter().map(|domain| domain.taken.occupancy - domain.mebibytes).sum::<f64>()
                + demand.footprint.occupancy * f64::from(slots);
            let overflow = if domains.iter().any(|domain| domain.has_jobs) && excess > 1e-9 { excess } else { 0.0 };
            Fit { overflow, bandwidth: domains.iter().map(|domain| domain.taken.bandwidth).sum(), domain }
        };
        let domains = &self.0[host];
        let roomy = (0..domains.len())
            .filter(|at| demand.cores_for(slots).is_some_and(|cores| cores <= domains[*at].free_cores));
        let best =
            roomy.map(|at| of(&domains[at..=at], Some(at))).reduce(|best, next| if next < best { next } else { best });
        best.unwrap_or_else(|| of(domains, None))
    }

    /// In place of the `usual` placement. `None` if the job is to wait for one that fits.
    pub fn choose<F: Fn(CounterId) -> Units + Copy>(
        &mut self,
        search: &Search<'_, F>,
        plan: &Plan,
        demand: CacheDemand,
        usual: Placement,
    ) -> Option<Placement> {
        let host_of = |instance: &InstanceId| search.cluster.instances[*instance].host;
        let master = usual.shares.keys().next().map(host_of);
        let slots =
            usual.shares.iter().filter(|(instance, _)| Some(host_of(instance)) == master).map(|(_, slots)| slots).sum();
        let mut ranked: Vec<_> =
            search.open.iter().map(|instance| (self.fit(host_of(instance), slots, demand), *instance)).collect();
        ranked.sort_indirectly(|(left, _), (right, _)| {
            left.overflow.total_cmp(&right.overflow).then(left.bandwidth.total_cmp(&right.bandwidth))
        });
        let order: Vec<_> = ranked.iter().map(|(_, instance)| *instance).collect();
        let among = |open| Search { open, ..*search }.place(plan);
        let placement = match among(&order[..ranked.partition_point(|(fit, _)| fit.overflow == 0.0)]) {
            _ if demand.explores => usual,
            Some(fitting) => fitting,
            None if demand.may_wait && demand.footprint.occupancy > 0.0 => return None,
            None => among(&order).unwrap_or(usual),
        };
        for (instance, slots) in &placement.shares {
            let binding = self.fit(host_of(instance), *slots, demand).domain.zip(demand.cores_for(*slots));
            self.add(host_of(instance), *slots, Tenancy { footprint: demand.footprint, binding });
        }
        Some(placement)
    }
}

impl CacheDemand {
    fn cores_for(self, slots: u32) -> Option<u32> {
        self.cores.map(|cores| cores.for_slots(slots))
    }
}

impl Scheduler {
    /// `None` while nothing is placed by the cache.
    pub(super) fn domains(&self) -> Option<CacheDomains> {
        if self.cache_domains.is_empty() {
            return None;
        }
        let mut domains = CacheDomains(self.cache_domains.clone());
        for holding in self.holdings.values() {
            for (instance, slots) in &holding.shares {
                domains.add(self.cluster.instances[*instance].host, *slots, holding.tenancy);
            }
        }
        Some(domains)
    }

    pub fn set_tenancy(&mut self, run: RunId, tenancy: Tenancy) {
        if let Some(holding) = self.holdings.get_mut(&run) {
            holding.tenancy = tenancy;
        }
    }

    /// For a job that is about to be bound there.
    pub fn best_domain(&self, host: &str, slots: u32, demand: CacheDemand) -> Option<usize> {
        if demand.explores {
            return None;
        }
        self.domains()?.fit(self.cluster.host_id(host)?, slots, demand).domain
    }
}
