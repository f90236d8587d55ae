//! Whether a job may go to a queue instance at all, whatever else runs there.

use super::charges::Site;
use super::needs::{Need, Needs};
use crate::model::cluster::{Cluster, Level};
use crate::model::ids::InstanceId;
use crate::model::load::{CONSTANT, Loads};
use crate::model::quota::Allowance;
use crate::model::refusal::{Horizon, Offer, Refusal, Source};
use crate::model::value::Value;

pub type Verdict = Result<(), Refusal>;

fn unless(passes: bool, refusal: impl FnOnce() -> Refusal) -> Verdict {
    if passes { Ok(()) } else { Err(refusal()) }
}

impl Site<'_> {
    /// All that the configuration alone decides. It is asked once, when a category is planned.
    pub fn check_configuration(&self) -> Verdict {
        self.check_type()?;
        self.cluster.levels(self.instance).into_iter().try_for_each(|level| self.check_level(level))?;
        self.check_quota_ceilings()?;
        self.check_gpus()?;
        self.needs.unknown.as_ref().map_or(Ok(()), |name| Err(Refusal::Unoffered(self.instance, name.clone())))
    }

    fn check_type(&self) -> Verdict {
        let (queue, instance) = (&self.cluster.instances[self.instance].settings, self.instance);
        unless(queue.interactive || !self.needs.demand.immediate, || Refusal::NotInteractive(instance))?;
        let (host, demand) =
            (self.cluster.hosts[self.cluster.instances[instance].host].capabilities(), &self.needs.demand);
        let takes_session =
            host.attaches_sessions || ((host.has_full_agent || host.has_own_scheduler) && demand.streamed);
        unless(takes_session || !demand.attached, || Refusal::NotInteractive(instance))?;
        let is_master = self.cluster.hosts[self.cluster.instances[instance].host].is_master;
        unless(!(is_master && demand.avoids_master), || Refusal::OnMaster(instance))?;
        // A session waits for Slurm, since it could else never run there.
        let must_not_wait = demand.immediate && !demand.attached;
        unless(!(host.has_own_scheduler && must_not_wait) || self.is_for_worker(), || {
            Refusal::NotInteractive(instance)
        })?;
        unless(!(host.has_own_scheduler && demand.is_beyond_slurm()), || Refusal::NotForSlurm(instance))?;
        unless(!(self.cluster.is_exempt(instance) && self.needs.is_exclusive(self.cluster)), || {
            Refusal::Exempt(instance)
        })?;
        match self.environment {
            Some(id) => unless(queue.environments.contains(&id), || Refusal::LacksEnvironment(instance, id)),
            None => unless(queue.batch || self.needs.demand.immediate, || Refusal::NotBatch(instance)),
        }
    }

    fn check_level(&self, level: Level) -> Verdict {
        let Site { cluster, needs, .. } = *self;
        let (access, offers) = (cluster.access(level), cluster.offers(level));
        unless(cluster.admits_user(access, &needs.demand.owner, &needs.demand.group), || Refusal::UserAccess(level))?;
        unless(access.admits_project(needs.demand.project.as_ref()), || Refusal::ProjectAccess(level))?;
        needs.unrequested.iter().try_for_each(|id| unless(!offers.contains_key(id), || Refusal::Forced(level, *id)))?;
        needs.hard.iter().try_for_each(|need| check_offer(cluster, need, level))
    }

    /// Each of the job's resource maps must have enough different cards that suit it.
    fn check_gpus(&self) -> Verdict {
        let Site { cluster, needs, .. } = *self;
        let (id, mut has_any) = (cluster.instances[self.instance].host, false);
        let Some(filter) = &needs.gpus else { return Ok(()) };
        for &(complex, units, _) in &needs.amounts {
            let mut cards = cluster.hosts[id].cards.iter().filter(|card| card.complex == complex).peekable();
            if cards.peek().is_some() {
                let suitable = cards.filter(|card| filter.accepts(card)).count();
                unless(cluster.complexes[complex].units(suitable as f64) >= units, || Refusal::UnsuitableGpus(id))?;
                has_any = true;
            }
        }
        unless(has_any, || Refusal::UnsuitableGpus(id))
    }

    /// A quota on something that is not consumed limits what each job may ask.
    fn check_quota_ceilings(&self) -> Verdict {
        for rule in self.governing_rules() {
            for (id, allowance) in &self.cluster.rules[rule].limits {
                let complex = &self.cluster.complexes[*id];
                if let (None, Allowance::Fixed(limit)) = (complex.consumable, allowance) {
                    let aliased = self.needs.memory_aliases_for(*id, &self.cluster.complexes);
                    let mut needs = self.needs.hard.iter().filter(|need| need.complex == *id).chain(&aliased);
                    unless(needs.all(|need| need.is_met_by(limit, complex)), || Refusal::Quota(self.scope(rule)))?;
                }
            }
        }
        Ok(())
    }
}

fn check_offer(cluster: &Cluster, need: &Need, level: Level) -> Verdict {
    let complex = &cluster.complexes[need.complex];
    let Some(value) = cluster.offers(level).get(&need.complex) else { return Ok(()) };
    let source = if complex.consumable.is_some() { Source::Consumable } else { Source::Fixed };
    unless(need.is_met_by(value, complex), || {
        Refusal::Offers(Offer { level, source, complex: need.complex, value: value.clone() })
    })
}

/// Whether the configuration gives a need any value on this instance. Asking for none of a consumable needs none,
/// and every host has memory to reserve.
pub fn is_configured(cluster: &Cluster, need: &Need, instance: InstanceId) -> bool {
    cluster.levels(instance).iter().any(|level| cluster.offers(*level).contains_key(&need.complex))
        || (cluster.complexes[need.complex].consumable.is_some() && need.number() == Some(0.0))
        || cluster.complexes[need.complex].name == crate::model::aliases::RESERVED_MEMORY
}

/// What the host's load values say to a need. They may differ at each pass.
fn check_load(cluster: &Cluster, loads: &Loads, need: &Need, instance: InstanceId, horizon: Horizon) -> Verdict {
    let (complex, host) = (&cluster.complexes[need.complex], cluster.instances[instance].host);
    match loads.on(host, need.complex) {
        None => unless(is_configured(cluster, need, instance), || Refusal::Unoffered(instance, complex.name.clone())),
        Some(_) if horizon == Horizon::Ever && !CONSTANT.contains(&complex.name.as_str()) => Ok(()),
        Some(value) => unless(need.is_met_by(value, complex), || {
            Refusal::Offers(Offer {
                level: Level::Host(host),
                source: Source::Load,
                complex: need.complex,
                value: Value::clone(value),
            })
        }),
    }
}

pub fn check_loads(cluster: &Cluster, loads: &Loads, needs: &Needs, instance: InstanceId, horizon: Horizon) -> Verdict {
    needs.hard.iter().try_for_each(|need| check_load(cluster, loads, need, instance, horizon))
}

/// How many of the job's soft resource requests an instance does not meet.
pub fn soft_misses(cluster: &Cluster, loads: &Loads, needs: &Needs, instance: InstanceId) -> usize {
    let is_met = |need: &&Need| {
        cluster.levels(instance).into_iter().all(|level| check_offer(cluster, need, level).is_ok())
            && check_load(cluster, loads, need, instance, Horizon::Now).is_ok()
    };
    let cards = &cluster.hosts[cluster.instances[instance].host].cards;
    let misses_gpu = needs.soft_gpus.as_ref().is_some_and(|wish| !cards.iter().any(|card| wish.accepts(card)));
    needs.soft.len() - needs.soft.iter().filter(is_met).count() + usize::from(misses_gpu)
}
