//! Checks a whole configuration and turns it into a `Cluster`.
//!
//! Every change is tried on a copy that must resolve, so a reference to something unknown and the
//! removal of something still in use are one and the same error.

mod complexes;
mod fields;
mod hosts;
mod parameters;
mod people;
mod queues;
mod quotas;
mod settings;

pub use parameters::check_parameters;
pub use queues::instance_object;
pub use settings::is_lenient;

use crate::model::cluster::{Cluster, Surroundings};
use crate::model::config::{Config, Kind};
use crate::syntax::config::schema::Schema;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{} \"{name}\": {}{problem}", Schema::of(*kind).noun, field.map_or(String::new(), |field| format!("{field}: ")))]
pub struct ConfigError {
    pub kind: Kind,
    pub name: String,
    pub field: Option<&'static str>,
    pub problem: String,
}

type Resolved<T> = Result<T, ConfigError>;

/// For a check. Whether a configuration resolves does not depend on its surroundings.
pub fn resolve(config: &Config) -> Resolved<Cluster> {
    resolve_in(config, Surroundings::default())
}

pub fn resolve_in(config: &Config, surroundings: Surroundings) -> Resolved<Cluster> {
    let mut cluster = Cluster::new(complexes::resolve(config)?, surroundings);
    // Each step may use what the earlier ones have filled in.
    people::resolve(config, &mut cluster)?;
    settings::resolve(config, &mut cluster)?;
    hosts::resolve(config, &mut cluster)?;
    queues::resolve(config, &mut cluster)?;
    quotas::resolve(config, &mut cluster)?;
    cluster.find_twins();
    Ok(cluster)
}
