//! The cluster that a replay runs on.

use crate::model::cluster::{Cluster, Surroundings};
use crate::model::config::{Config, GLOBAL, Kind, Object, SettingPath};
use crate::model::machines::Machines;
use crate::model::settings::UnknownUsers;
use crate::syntax::config::fresh::{self, ALL_QUEUE};
use crate::syntax::config::{automatic_users, share_tree};
use crate::syntax::resolve::{ConfigError, check_parameters, resolve_in};
use crate::syntax::setting_path;

use super::workload::Workload;

/// One host that serves jobs in the order of their arrival, and adds nothing to their time limits.
pub fn plain_machine(slots: u32) -> Config {
    let mut config = fresh::config("machine", slots, "root");
    config.remove(Kind::Environment, "mpi");
    config.put(Kind::Environment, Object::named("smp").with("slots", slots.to_string()));
    config.put(Kind::Queue, fresh::queue(ALL_QUEUE, &config).with("slots", slots.to_string()));
    config.put(Kind::Scheduler, Object::named(GLOBAL).with("weight_urgency", "0").with("params", "DURATION_OFFSET=0"));
    config
}

/// With these among the scheduler's `params`.
pub fn with_parameters(config: &Config, parameters: &[(String, String)]) -> Result<Config, String> {
    let (mut changed, mut scheduler) =
        (config.clone(), config.get(Kind::Scheduler, GLOBAL).cloned().unwrap_or_default());
    for (key, value) in parameters {
        let (name, field) = (GLOBAL.to_owned(), "params".to_owned());
        let path = SettingPath { kind: Kind::Scheduler, name, field, entry: Some(key.clone()) };
        setting_path::apply(&mut scheduler, &path, Some(value))?;
    }
    changed.put(Kind::Scheduler, scheduler);
    check_parameters(config, &changed).map_err(|error| error.problem)?;
    Ok(changed)
}

/// The log's users are added as their first submissions would add them. A Slurm host's slots are all at hand.
pub fn cluster(mut config: Config, machines: &Machines, workload: &Workload) -> Result<Cluster, ConfigError> {
    let surroundings =
        Surroundings { own_gpus: machines.own_gpus.clone(), gpus: machines.gpus.clone(), ..Surroundings::default() };
    share_tree::follow_projects(&mut config);
    if resolve_in(&config, surroundings.clone())?.settings.unknown_users == UnknownUsers::Added {
        for demand in &workload.demands {
            if config.get(Kind::User, &demand.owner).is_none() {
                config.put(Kind::User, automatic_users::automatic_user(&config, &demand.owner, "0"));
            }
        }
    }
    let mut cluster = resolve_in(&config, surroundings)?;
    cluster.has_pools = false;
    for host in &mut cluster.hosts {
        host.worker_shape = None;
    }
    Ok(cluster)
}
