//! A category's plan: where its jobs may go and what they are charged there, worked out in advance.

use std::rc::Rc;

use index_vec::IndexVec;

use super::charges::{Charge, Site};
use super::checks::{self, Verdict};
use super::ledger::Ledger;
use super::needs::Needs;
use crate::model::cluster::{Allocation, Cluster};
use crate::model::ids::{EnvironmentId, InstanceId};
use crate::model::load::Loads;
use crate::model::refusal::Refusal;

pub struct Plan {
    pub needs: Rc<Needs>,
    /// One for a serial job, or one for each parallel environment that it may use.
    pub ways: Vec<Way>,
    /// By instance: whether `-soft -q` names it. `None` without such a wish.
    pub wished_queues: Option<IndexVec<InstanceId, bool>>,
}

pub struct Way {
    pub environment: Option<EnvironmentId>,
    pub allocation: Allocation,
    /// Charged wherever the job goes, so one full counter here rules out every instance.
    pub everywhere: Vec<Charge>,
    /// By instance; empty if the job can go nowhere.
    pub seats: IndexVec<InstanceId, Option<Seat>>,
}

pub struct Seat {
    /// Without those of `everywhere`.
    pub charges: Box<[Charge]>,
    pub role: Role,
    /// Some request has no configured value here, so a load value must meet it.
    pub relies_on_load: bool,
}

/// Which of a parallel job's slots an instance may hold, by `-q` and `-masterq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Any,
    MasterOnly,
    NotMaster,
}

impl Plan {
    pub fn new(needs: Needs, cluster: &Cluster, loads: &Loads, ledger: &mut Ledger) -> Plan {
        let roles = roles(&needs, cluster);
        let way = |environment| Way::new(&needs, environment, &roles, cluster, loads, ledger);
        let ways = environments(&needs, cluster)
            .into_iter()
            .filter(|id| check_environment(&needs, *id, cluster).is_ok())
            .map(way)
            .collect();
        let wished = &needs.demand.soft.queues;
        Plan { ways, wished_queues: (!wished.is_empty()).then(|| cluster.instance_mask(wished)), needs: Rc::new(needs) }
    }

    pub fn has_wishes(&self) -> bool {
        self.wished_queues.is_some() || !self.needs.soft.is_empty()
    }
}

impl Way {
    fn new(
        needs: &Needs,
        environment: Option<EnvironmentId>,
        roles: &Roles,
        cluster: &Cluster,
        loads: &Loads,
        ledger: &mut Ledger,
    ) -> Way {
        let mut seat = |instance| {
            let site = Site { cluster, needs, environment, instance };
            let role = roles[instance].filter(|_| site.check_configuration().is_ok())?;
            let relies_on_load = needs.hard.iter().any(|need| !checks::is_configured(cluster, need, instance));
            Some(Seat { charges: site.charges(loads, ledger).into(), role, relies_on_load })
        };
        let mut seats: IndexVec<InstanceId, Option<Seat>> = cluster.instances.indices().map(&mut seat).collect();
        let mut everywhere = seats.iter().flatten().next().map_or(Vec::new(), |seat| seat.charges.to_vec());
        everywhere.retain(|charge| seats.iter().flatten().all(|seat| seat.charges.contains(charge)));
        for seat in seats.iter_mut().flatten() {
            seat.charges = seat.charges.iter().filter(|charge| !everywhere.contains(charge)).copied().collect();
        }
        if seats.iter().all(Option::is_none) {
            seats = IndexVec::new();
        }
        // A serial job is a job with one slot.
        let allocation = environment.map_or(Allocation::FillUp, |id| cluster.environments[id].allocation);
        Way { environment, allocation, everywhere, seats }
    }

    pub fn seat(&self, instance: InstanceId) -> Option<&Seat> {
        self.seats.get(instance)?.as_ref()
    }
}

/// `None` for an instance that the job's queue lists leave out.
pub type Roles = IndexVec<InstanceId, Option<Role>>;

pub fn roles(needs: &Needs, cluster: &Cluster) -> Roles {
    let mask = |patterns: &[String]| (!patterns.is_empty()).then(|| cluster.instance_mask(patterns));
    let (listed, masters) = (mask(&needs.demand.hard.queues), mask(&needs.demand.master_queues));
    let role =
        |id: InstanceId| match (listed.as_ref().is_none_or(|mask| mask[id]), masters.as_ref().map(|mask| mask[id])) {
            (true, None | Some(true)) => Some(Role::Any),
            (true, Some(false)) => Some(Role::NotMaster),
            (false, Some(true)) => Some(Role::MasterOnly),
            (false, _) => None,
        };
    cluster.instances.indices().map(role).collect()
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
