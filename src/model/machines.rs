//! What a spool has found out about its hosts. A replay needs that besides the configuration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::gpu::Gpu;
use super::load::{Sample, Sensed};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machines {
    /// Of the spool's own machine, unless there is no spool.
    pub own: Option<Sample>,
    pub own_gpus: Vec<Gpu>,
    pub others: BTreeMap<String, Sample>,
    pub gpus: BTreeMap<String, Vec<Gpu>>,
    /// The load sensors' latest values.
    pub sensed: Vec<Sensed>,
}
