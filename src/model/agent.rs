//! What an agent is asked to do on its host besides running jobs, and what it finds there.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cache::{Hardware, Sampling, Watched};
use super::gpu::Gpu;
use super::gpu_use::GpuReadings;
use super::ids::RunId;
use super::launch::Placement;
use super::load::Sensed;
use super::worker::NodeResources;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Duties {
    /// The spool's machine, and the host's own name in the spool.
    pub master: String,
    pub host: String,
    /// The master's boot id.
    pub boot: String,
    /// Where the master has the spool.
    pub folder: String,
    /// An agent obeys no master of an earlier one than it has met.
    pub generation: u64,
    pub runs_jobs: bool,
    /// After so long without a report, the host counts as unreachable.
    pub silence: Duration,
    pub load_report_interval: Duration,
    pub sensors: BTreeSet<String>,
    pub sampling: Option<Sampling>,
    /// The runs there, while the cache is sampled.
    pub watched: Vec<Watched>,
    pub spared: Spared,
}

/// After a backup was restored: the runs that an agent must not kill though it is not told of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spared {
    pub serials: Range<u64>,
    pub runs: Vec<RunId>,
}

impl Spared {
    pub fn is_empty(&self) -> bool {
        self.serials.is_empty() && self.runs.is_empty()
    }

    pub fn contains(&self, run: RunId) -> bool {
        self.serials.contains(&run.serial) || self.runs.contains(&run)
    }
}

/// One of those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaterRun {
    pub id: RunId,
    pub placement: Option<Placement>,
}

/// An agent of the first release sends none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub release: String,
    /// Its `machine::identity`.
    pub machine: String,
    /// Its binary has been replaced since it started.
    pub is_replaced: bool,
    /// The host has the spool's root at the same path, with commands that run there.
    pub has_root: bool,
    /// `None` until `nvidia-smi` has answered.
    pub gpus: Option<Vec<String>>,
    pub gpu_inventory: Vec<Gpu>,
    pub busy_gpus: BTreeSet<String>,
    pub gpu_readings: GpuReadings,
    pub sensors: Vec<SensorReport>,
    /// With the sampler's last word.
    pub cache: Option<(Hardware, String)>,
    /// That of the master for which it has looked for `later_runs`.
    pub generation: u64,
    pub later_runs: Vec<LaterRun>,
    /// A worker's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<NodeResources>,
}

impl Findings {
    pub fn missing_sensors(&self) -> impl Iterator<Item = &String> {
        self.sensors.iter().filter(|report| report.outcome == SensorOutcome::Missing).map(|report| &report.program)
    }

    /// Without what changes all the time.
    pub fn lasting(&self) -> Findings {
        let mut lasting = Findings { busy_gpus: BTreeSet::new(), gpu_readings: GpuReadings::default(), ..self.clone() };
        lasting.sensors.retain(|report| !matches!(report.outcome, SensorOutcome::Values(_)));
        lasting
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SensorReport {
    pub program: String,
    pub outcome: SensorOutcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SensorOutcome {
    Values(Vec<Sensed>),
    /// The host has no such program.
    Missing,
    Failed(String),
}
