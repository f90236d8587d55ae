//! What hosts report about themselves, and sums over it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use index_vec::IndexVec;
use serde::{Deserialize, Serialize};

use super::binding::Core;
use super::complex::Values;
use super::ids::{ComplexId, HostId};
use super::time::Timestamp;
use super::value::Value;

/// One look at a machine. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub arch: String,
    /// As many as our affinity and cgroup allow.
    pub processors: u32,
    pub cores: Vec<Core>,
    /// Over 1, 5 and 15 minutes.
    pub load: [f64; 3],
    pub busy_percent: f64,
    pub memory: Space,
    pub swap: Space,
}

/// The count of runnable threads, averaged as the kernel averages the load.
#[derive(Clone, Copy, Debug)]
pub struct Runnable {
    pub average: f64,
    as_of: Timestamp,
}

impl Runnable {
    pub fn after(earlier: Option<Runnable>, threads: f64, now: Timestamp) -> Runnable {
        let Runnable { average, as_of } = earlier.unwrap_or(Runnable { average: threads, as_of: now });
        Runnable { average: threads + (average - threads) * (-now.since(as_of).as_secs_f64() / 60.0).exp(), as_of: now }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub total: f64,
    pub free: f64,
}

/// Load values that do not change while a machine runs.
pub const CONSTANT: [&str; 9] =
    ["arch", "num_proc", "mem_total", "swap_total", "virtual_total", "m_topology", "m_socket", "m_core", "m_thread"];

#[derive(Clone, Debug, Default)]
pub struct Loads {
    pub global: Values,
    /// Hosts on one machine share their values; an unreachable one has none.
    pub hosts: IndexVec<HostId, Rc<Values>>,
    /// By complex: whether anything reports it.
    pub reported: IndexVec<ComplexId, bool>,
    /// The GPUs that some program uses, on the hosts where the pass chooses among them.
    pub busy_gpus: BTreeMap<HostId, BTreeSet<String>>,
}

impl Loads {
    pub fn on(&self, host: HostId, complex: ComplexId) -> Option<&Value> {
        self.hosts.get(host).and_then(|values| values.get(&complex)).or_else(|| self.global.get(&complex))
    }

    pub fn is_reported(&self, complex: ComplexId) -> bool {
        self.reported.get(complex) == Some(&true)
    }
}

/// A weighted sum of a host's values; a term without a complex is a constant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Formula(pub Vec<(Option<ComplexId>, f64)>);

impl Formula {
    /// A value that the host lacks counts as zero.
    pub fn evaluate(&self, value: impl Fn(ComplexId) -> Option<f64>) -> f64 {
        self.0.iter().map(|(complex, weight)| weight * complex.map_or(1.0, |id| value(id).unwrap_or(0.0))).sum()
    }
}

/// One line of a load sensor's report.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Sensed {
    /// A host's name, or `global`.
    pub host: String,
    pub name: String,
    pub value: String,
}
