//! Each host's cores and caches, whether it is this machine or has an agent.

use std::collections::BTreeMap;

use index_vec::IndexVec;

use super::Spool;
use super::cache::SamplerState;
use crate::model::binding::Core;
use crate::model::cache::{Domain, Hardware};
use crate::model::cluster::Host;
use crate::model::contact::Contact;
use crate::model::ids::HostId;
use crate::model::job::Job;
use crate::model::run::Run;
use crate::sched::{CacheDomain, Tenancy};
use crate::sys::machine;

#[derive(Default)]
pub struct Processors<'a> {
    pub cores: &'a [Core],
    /// None unless the host is sampled, and has the model that the estimates are for.
    domains: &'a [Domain],
}

impl Processors<'_> {
    pub fn cores_in(&self, domain: usize) -> Vec<Core> {
        self.cores.iter().filter(|core| self.domain_of(core) == Some(domain)).cloned().collect()
    }

    fn domain_of(&self, core: &Core) -> Option<usize> {
        self.domains.iter().position(|domain| core.threads.iter().any(|cpu| domain.has(*cpu)))
    }
}

impl Spool {
    /// Empty for a Slurm host, since Slurm hands out its cores.
    pub fn processors(&self, host: &Host) -> Processors<'_> {
        let learnt = &self.cache.sampler().hardware;
        match self.hosts.contact(&host.name) {
            _ if host.capabilities().is_local => Processors { cores: machine::cores(), domains: &learnt.domains },
            Some(Contact::Up { sample, .. }) if !host.capabilities().has_own_scheduler => {
                let hardware = self.sampled_hardware(host).filter(|hardware| hardware.model == learnt.model);
                Processors { cores: &sample.cores, domains: hardware.map_or(&[], |hardware| &hardware.domains) }
            }
            _ => Processors::default(),
        }
    }

    fn sampled_hardware(&self, host: &Host) -> Option<&Hardware> {
        let (hardware, _) = self.hosts.findings(&host.name)?.cache.as_ref()?;
        Some(hardware).filter(|hardware| !hardware.domains.is_empty())
    }

    /// While this machine is not sampled, the estimates are for the model that most hosts have.
    pub(super) fn model_to_learn(&self, state: &SamplerState) -> Option<String> {
        let mut counts = BTreeMap::<&String, usize>::new();
        for hardware in self.cluster().hosts.iter().filter_map(|host| self.sampled_hardware(host)) {
            *counts.entry(&hardware.model).or_default() += 1;
        }
        // Of equals the present one stays, since a change discards the estimates.
        let commonest = counts.into_iter().max_by_key(|(model, count)| (*count, **model == state.hardware.model))?;
        state.hardware.domains.is_empty().then(|| commonest.0.clone())
    }

    /// Empty until some class has an estimate, and so placement is as usual.
    pub(super) fn empty_cache_domains(&self) -> IndexVec<HostId, Vec<CacheDomain>> {
        let of_host = |host| {
            let processors = self.processors(host);
            let empty = |(at, domain): (usize, &Domain)| CacheDomain {
                mebibytes: domain.mebibytes,
                free_cores: processors.cores_in(at).len() as u32,
                ..CacheDomain::default()
            };
            Vec::from_iter(processors.domains.iter().enumerate().map(empty))
        };
        if self.cache.classes() == 0 {
            return IndexVec::new();
        }
        let all: IndexVec<HostId, _> = self.cluster().hosts.iter().map(of_host).collect();
        if all.iter().all(Vec::is_empty) { IndexVec::new() } else { all }
    }

    pub(super) fn tenancy(&self, run: &Run, job: &Job) -> Tenancy {
        let bound_domain = || {
            let (first, processors) = (run.cores.first()?, self.processors(self.cluster().host(run.host())?));
            processors
                .domain_of(first)
                .filter(|domain| run.cores.iter().all(|core| processors.domain_of(core) == Some(*domain)))
        };
        Tenancy {
            footprint: self.cache.footprint(job),
            binding: bound_domain().map(|domain| (domain, run.cores.len() as u32)),
        }
    }
}
