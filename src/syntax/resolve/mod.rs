//! Checks a whole configuration and turns it into a `Cluster`.
//!
//! Every change is tried on a copy that must resolve, so one check finds both a reference to something unknown and the
//! removal of something still in use.

mod complexes;
mod fields;
mod hosts;
mod parameters;
mod people;
mod queues;
mod quotas;
mod settings;

pub use complexes::marked_as_gpus;
pub use parameters::check_parameters;
pub use queues::instance_object;
pub use settings::{dialect, is_lenient};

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
    /// The object that it refers to, if the problem is that there is none.
    pub missing: Option<(Kind, String)>,
}

impl ConfigError {
    /// For a change from `old`, which may have removed what is missing.
    pub fn after_change_of(&self, old: &Config) -> String {
        match (&self.missing, self.field) {
            (Some((kind @ Kind::HostGroup, name)), _) if self.kind == Kind::Queue && old.get(*kind, name).is_some() => {
                format!("following cluster queues still reference \"{name}\": {}", self.name)
            }
            (Some((kind, name)), Some(field)) if old.get(*kind, name).is_some() => format!(
                "{} \"{name}\" is still referenced in {field} of {} \"{}\"",
                Schema::of(*kind).noun,
                Schema::of(self.kind).noun,
                self.name
            ),
            _ => self.to_string(),
        }
    }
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
