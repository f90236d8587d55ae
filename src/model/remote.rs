//! Hosts that are reached over SSH or through Slurm, and what is known of the runs there.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::credentials::Credentials;
use super::ids::RunId;
use super::pool::Pool;

/// In a shared spool, Slurm's nodes that were held for so long are charged for, whatever the owner's files say.
pub const FREE_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    #[serde(rename = "way")]
    pub gateway: Gateway,
    /// Further options for `ssh` or `sbatch`.
    pub options: Vec<String>,
    /// The path of `ssh`, or the folder of Slurm's commands. A link has no `PATH` to search.
    pub tool: String,
    /// The path of qspool there.
    pub program: String,
    /// Where runs keep their files, if not in the usual place.
    pub folder: Option<String>,
    /// For a Slurm host that has workers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Pool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gateway {
    Ssh { address: String },
    Slurm { partition: String, configuration: Option<String> },
}

/// What is stored of a run on such a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remote {
    /// A secret that names the run's folder and its job in Slurm.
    pub ticket: u64,
    /// The host's boot id when a link first got the run. From then on it may be running, whatever we hear.
    pub sent: Option<String>,
    pub has_begun: bool,
    /// It wants a warning or has an epilog, so it is not cancelled at once.
    pub needs_time: bool,
    /// It has been held or changed, and is to wait here again unless it has begun.
    pub is_recalled: bool,
    /// In a shared spool, once it is sent.
    pub owner: Option<Credentials>,
    /// Slurm's id for it, and its reason while it waits there.
    pub slurm: Option<(String, String)>,
    /// Why Slurm does not take it yet.
    pub refusal: Option<String>,
    /// By Slurm.
    pub is_suspended: bool,
    /// Its link must carry the streams of a `qrsh` or `qlogin` to its job in Slurm.
    #[serde(skip_serializing_if = "super::is_default")]
    pub has_session: bool,
}

impl Remote {
    pub fn name(&self, run: RunId) -> String {
        format!("{run}.{:016x}", self.ticket)
    }
}

/// What Slurm is asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SlurmRequest {
    pub name: String,
    pub slots: u32,
    #[serde(rename = "slots_per_node")]
    pub spread: NodeSpread,
    /// In bytes, for all slots.
    pub memory: Option<u64>,
    pub gpus: u32,
}

/// How a job's slots lie on Slurm's nodes. It is sent as nothing, zero, or the number for each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<u32>", into = "Option<u32>")]
pub enum NodeSpread {
    #[default]
    OneNode,
    /// As Slurm likes.
    Any,
    SlotsPerNode(u32),
}

impl From<Option<u32>> for NodeSpread {
    fn from(sent: Option<u32>) -> NodeSpread {
        match sent {
            None => NodeSpread::OneNode,
            Some(0) => NodeSpread::Any,
            Some(slots) => NodeSpread::SlotsPerNode(slots),
        }
    }
}

impl From<NodeSpread> for Option<u32> {
    fn from(spread: NodeSpread) -> Option<u32> {
        match spread {
            NodeSpread::OneNode => None,
            NodeSpread::Any => Some(0),
            NodeSpread::SlotsPerNode(slots) => Some(slots),
        }
    }
}
