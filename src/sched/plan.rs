//! A category's plan: where its jobs may go and what they are charged there, worked out in advance.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::charges::{CounterCharge, Site};
use super::checks::{self, Verdict};
use super::gpus::GpuChoices;
use super::ledger::{Axis, CounterId, Ledger};
use super::needs::Needs;
use super::roles::{Role, Roles, roles};
use super::workers::WorkerChoices;
use crate::model::cluster::Cluster;
use crate::model::demand::Allocation;
use crate::model::ids::{EnvironmentId, InstanceId, QueueId};
use crate::model::load::Loads;
use crate::model::refusal::Refusal;

pub struct Plan {
    pub needs: Rc<Needs>,
    /// One for a serial job, or one for each parallel environment that it may use.
    pub alternatives: Vec<Alternative>,
    /// By instance: whether `-soft -q` names it. `None` without such a request.
    pub soft_queues: Option<IndexVec<InstanceId, bool>>,
    pub gpus: GpuChoices,
    pub workers: WorkerChoices,
    /// The queues that it may use, and that push jobs out of others.
    pub preempting: Vec<QueueId>,
}

pub struct Alternative {
    pub environment: Option<EnvironmentId>,
    pub allocation: Allocation,
    /// Charged wherever the job goes, so one full counter here rules out every instance.
    pub everywhere: Vec<CounterCharge>,
    /// Twins share one. It is empty if the job can go nowhere.
    pub candidates: Vec<Candidate>,
    /// By instance: its candidate's position, or one that there is no candidate at.
    candidate_at: IndexVec<InstanceId, u32>,
}

pub struct Candidate {
    /// Without those of `everywhere`. Each names the first counter of its row.
    charges: Vec<(CounterCharge, Axis)>,
    pub role: Role,
    /// Some request has no configured value here, so a load value must meet it.
    pub relies_on_load: bool,
}

impl Plan {
    /// Whether a job's slots may lie on several hosts.
    pub(super) fn spans_hosts(&self) -> bool {
        self.needs.demand.master_allocation.is_some()
            || self.alternatives.iter().any(|way| way.environment.is_some() && way.allocation != Allocation::OneHost)
    }

    pub fn new(needs: Rc<Needs>, cluster: &Cluster, loads: &Loads, ledger: &mut Ledger) -> Plan {
        let roles = roles(&needs.demand, cluster);
        let alternative = |environment| Alternative::new(&needs, environment, &roles, cluster, loads, ledger);
        let alternatives: Vec<_> = environments(&needs, cluster)
            .into_iter()
            .filter(|id| check_environment(&needs, *id, cluster).is_ok())
            .map(alternative)
            .collect();
        let soft = &needs.demand.soft.queues;
        Plan {
            preempting: preempting_queues(&needs, &alternatives, cluster),
            alternatives,
            gpus: GpuChoices::new(&needs, cluster, loads, ledger),
            workers: WorkerChoices::new(&needs, cluster, loads, ledger),
            soft_queues: (!soft.is_empty()).then(|| cluster.instance_mask(soft)),
            needs,
        }
    }

    /// Whether each candidate has a charge that no counter of its row has room for. `counts` picks the counters to go by.
    pub fn is_ruled_out(&self, ledger: &Ledger, counts: impl Fn(CounterId) -> bool) -> bool {
        // Candidates that are not twins still share rows, and a row is as long as there are hosts.
        let mut rows = foldhash::HashMap::default();
        let mut is_full = |charge: &CounterCharge, axis| {
            let cost = charge.cost(1, true, 0);
            let look = || cost > 0 && !ledger.has_room(charge.counter, axis, cost) && counts(charge.counter);
            if axis == Axis::Single { look() } else { *rows.entry((charge.counter, cost)).or_insert_with(look) }
        };
        self.alternatives.iter().all(|alternative| {
            alternative.everywhere.iter().any(|charge| is_full(charge, Axis::Single))
                || alternative
                    .candidates
                    .iter()
                    .all(|candidate| candidate.charges.iter().any(|(charge, axis)| is_full(charge, *axis)))
        })
    }

    pub fn may_use(&self, instance: InstanceId) -> bool {
        self.alternatives.iter().any(|alternative| alternative.candidate(instance).is_some())
    }

    pub fn has_soft_requests(&self) -> bool {
        self.soft_queues.is_some() || !self.needs.soft.is_empty() || self.needs.soft_gpus.is_some()
    }
}

impl Alternative {
    fn new(
        needs: &Needs,
        environment: Option<EnvironmentId>,
        roles: &Roles,
        cluster: &Cluster,
        loads: &Loads,
        ledger: &mut Ledger,
    ) -> Alternative {
        let asks_for_host = needs.all_hard().any(|need| cluster.complexes[need.complex].name == "hostname");
        let has_twins = !asks_for_host && needs.demand.reservation.is_none();
        let (mut candidates, mut known) = (Vec::new(), index_vec![[None; 3]; cluster.instances.len()]);
        let mut position = |instance: InstanceId| {
            let (role, first) = (roles[instance]?, if has_twins { cluster.instances[instance].twin } else { instance });
            *known[first][role as usize].get_or_insert_with(|| {
                candidates.push(Candidate::new(Site { cluster, needs, environment, instance }, role, loads, ledger)?);
                Some(candidates.len() as u32 - 1)
            })
        };
        let candidate_at = cluster.instances.indices().map(|instance| position(instance).unwrap_or(u32::MAX)).collect();
        // A serial job is a job with one slot.
        let allocation = environment
            .map_or(Allocation::FillUp, |id| needs.demand.allocation.unwrap_or(cluster.environments[id].allocation));
        let mut alternative = Alternative { environment, allocation, everywhere: Vec::new(), candidates, candidate_at };
        alternative.gather_common_charges(cluster);
        alternative
    }

    fn gather_common_charges(&mut self, cluster: &Cluster) {
        let usable = || cluster.instances.indices().filter_map(|instance| Some((instance, self.candidate(instance)?)));
        let Some((first, candidate)) = usable().next() else { return };
        let is_common = |(charge, axis): &(CounterCharge, Axis)| {
            let offset = |instance| axis.offset(instance, cluster.instances[instance].host);
            self.candidates.iter().all(|candidate| candidate.charges.contains(&(*charge, *axis)))
                && (*axis == Axis::Single || usable().all(|(instance, _)| offset(instance) == offset(first)))
        };
        let common = Candidate { charges: candidate.charges.iter().copied().filter(is_common).collect(), ..*candidate };
        self.everywhere = common.charges_on(first, cluster).collect();
        for candidate in &mut self.candidates {
            candidate.charges.retain(|charge| !common.charges.contains(charge));
        }
    }

    pub fn candidate(&self, instance: InstanceId) -> Option<&Candidate> {
        self.candidates.get(self.candidate_at[instance] as usize)
    }
}

impl Candidate {
    fn new(site: Site<'_>, role: Role, loads: &Loads, ledger: &mut Ledger) -> Option<Candidate> {
        let role = role_at(site, role).ok()?;
        let relies_on_load =
            site.needs.all_hard().any(|need| !checks::is_configured(site.cluster, need, site.instance));
        let charges = site.charges(loads, ledger).into_iter().map(|charge| {
            let (axis, counter) = ledger.locate(charge.counter);
            (CounterCharge { counter, ..charge }, axis)
        });
        Some(Candidate { charges: charges.collect(), role, relies_on_load })
    }

    pub fn charges_on(&self, instance: InstanceId, cluster: &Cluster) -> impl Iterator<Item = CounterCharge> {
        let host = cluster.instances[instance].host;
        self.charges.iter().map(move |(charge, axis)| CounterCharge {
            counter: charge.counter + axis.offset(instance, host),
            ..*charge
        })
    }
}

fn preempting_queues(needs: &Needs, alternatives: &[Alternative], cluster: &Cluster) -> Vec<QueueId> {
    let (victim_queues, mut queues) = (&cluster.policy.preemption.victim_queues, Vec::new());
    if !victim_queues.is_empty() && needs.can_wait_for_room() {
        for (id, instance) in cluster.instances.iter_enumerated() {
            if victim_queues.contains_key(&instance.name.queue)
                && alternatives.iter().any(|way| way.candidate(id).is_some())
            {
                queues.push(instance.queue);
            }
        }
    }
    queues.dedup();
    queues
}

/// What is left of the role that the queue lists give an instance, by what the configuration offers each slot there.
pub fn role_at(site: Site<'_>, role: Role) -> Result<Role, Refusal> {
    let for_others = site.check_configuration();
    let Some(master) = &site.needs.master else { return for_others.map(|()| role) };
    match (role, Site { needs: master, ..site }.check_configuration(), for_others) {
        (Role::Any, Ok(()), Ok(())) => Ok(Role::Any),
        (Role::Any | Role::MasterOnly, Ok(()), _) => Ok(Role::MasterOnly),
        (Role::Any | Role::NotMaster, _, Ok(())) => Ok(Role::NotMaster),
        (Role::NotMaster, _, Err(refusal)) | (_, Err(refusal), _) => Err(refusal),
    }
}

pub fn environments(needs: &Needs, cluster: &Cluster) -> Vec<Option<EnvironmentId>> {
    needs
        .demand
        .parallel
        .as_ref()
        .map_or(vec![None], |parallel| cluster.environments_matching(&parallel.environment).map(Some).collect())
}

pub fn check_environment(needs: &Needs, environment: Option<EnvironmentId>, cluster: &Cluster) -> Verdict {
    let is_barred = |id: &EnvironmentId| {
        !cluster.admits_user(&cluster.environments[*id].access, &needs.demand.owner, &needs.demand.group)
    };
    environment.filter(is_barred).map_or(Ok(()), |id| Err(Refusal::EnvironmentAccess(id)))
}
