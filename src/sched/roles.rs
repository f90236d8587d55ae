//! Which instances a job's queue requests leave it, and for which of its slots.

use index_vec::IndexVec;

use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::ids::InstanceId;

/// Which of a parallel job's slots an instance may hold, by its queues and its requests for each role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Any,
    MasterOnly,
    NotMaster,
}

/// `None` for an instance that the job's queue lists leave out.
pub type Roles = IndexVec<InstanceId, Option<Role>>;

pub fn roles(demand: &Demand, cluster: &Cluster) -> Roles {
    let mask = |patterns: &[String]| (!patterns.is_empty()).then(|| cluster.instance_mask(patterns));
    let [listed, masters, slaves] =
        [&demand.hard.queues, &demand.master_queues, &demand.slave.queues].map(|names| mask(names));
    let role = |id: InstanceId| {
        let is_listed = listed.as_ref().is_none_or(|mask| mask[id]);
        let takes_others = is_listed && slaves.as_ref().is_none_or(|mask| mask[id]);
        match (masters.as_ref().map_or(is_listed, |mask| mask[id]), takes_others) {
            (true, true) => Some(Role::Any),
            (false, true) => Some(Role::NotMaster),
            (true, false) => Some(Role::MasterOnly),
            (false, false) => None,
        }
    };
    cluster.instances.indices().map(role).collect()
}
