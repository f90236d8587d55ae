//! What jobs take of a processor's last-level cache, and of its memory bandwidth.

use std::collections::BTreeMap;
use std::time::Duration;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::demand::Demand;
use crate::model::collections::InsertAll;

pub const MEBIBYTE: f64 = 1_048_576.0;

/// Jobs that are taken to behave alike.
pub fn class(demand: &Demand, name: &str) -> String {
    let (project, stem) =
        (demand.project.as_deref().unwrap_or("NONE"), name.trim_end_matches(|sign: char| sign.is_ascii_digit()));
    format!("{}/{project}/{stem}/{}", demand.owner, demand.min_slots())
}

/// Where and how often to sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub resctrl: BString,
    pub cpus: BString,
    pub interval: Duration,
}

impl Default for Sampling {
    fn default() -> Sampling {
        Sampling {
            resctrl: "/sys/fs/resctrl".into(),
            cpus: "/sys/devices/system/cpu".into(),
            interval: Duration::from_secs(10),
        }
    }
}

/// The CPUs that share one cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    pub id: u32,
    pub mebibytes: f64,
    /// Each with its hardware threads.
    pub cores: Vec<Vec<usize>>,
}

impl Domain {
    pub fn has(&self, cpu: usize) -> bool {
        self.cores.iter().flatten().any(|own| *own == cpu)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    /// Rows and estimates hold for one model of processor only.
    pub model: String,
    pub domains: Vec<Domain>,
}

/// In MiB and MB/s. A missing value is never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    pub occupancy: Option<f64>,
    pub bandwidth: Option<f64>,
}

/// The means of one episode, in which a group of CPUs had the same runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub readings: Readings,
    pub cache_mebibytes: f64,
    pub runs: Vec<Presence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub run: String,
    pub class: String,
    /// CPU seconds there, for each second.
    pub fraction: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// The cache was full in most of its rows, so the estimate is a lower bound.
    Saturated,
    Few,
    /// It cannot be told from the classes that it always runs with.
    Confounded,
}

/// For one busy CPU, with a 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub status: Status,
    pub estimate: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClassEstimate {
    pub class: String,
    pub runs: usize,
    pub occupancy_mib: Estimate,
    pub bandwidth_mbs: Estimate,
}

/// In MiB and MB/s; zero where nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    pub occupancy: f64,
    pub bandwidth: f64,
}

impl Footprint {
    pub fn add(&mut self, other: Footprint, factor: f64) {
        self.occupancy += other.occupancy * factor;
        self.bandwidth += other.bandwidth * factor;
    }
}

/// By class, for each slot.
pub type Footprints = BTreeMap<String, Footprint>;

pub fn footprints(estimates: &[ClassEstimate]) -> Footprints {
    let of = |class: &ClassEstimate| Footprint {
        occupancy: class.occupancy_mib.estimate.unwrap_or(0.0),
        bandwidth: class.bandwidth_mbs.estimate.unwrap_or(0.0),
    };
    estimates
        .iter()
        .map(|class| (class.class.clone(), of(class)))
        .filter(|(_, known)| *known != Footprint::default())
        .insert_all()
}

/// A run on its machine, as a sampler must know it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub run: super::ids::RunId,
    pub class: String,
    /// Empty unless the run is bound to cores.
    pub cpus: Vec<usize>,
}

/// What a sampler has to tell.
#[derive(Debug)]
pub enum Sampled {
    /// With a word on how it samples, or on why it cannot.
    Found(Hardware, String),
    Row(Row),
}
