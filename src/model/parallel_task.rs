//! What a link needs to start one task of a parallel job.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::accounting::Record;
use super::credentials::Credentials;
use super::details::Environment;
use super::gpu::Gpu;
use super::ids::RunId;
use super::queue::Limits;
use super::settings::ProcessLimit;

/// A command that a parallel job starts on one of its hosts, with `qrsh -inherit`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// The name of the link that starts it.
    pub link: String,
    pub owner: Option<Credentials>,
    pub command: BString,
    pub environment: Environment,
    pub directory: BString,
    pub scratch: BString,
    pub limits: Limits,
    #[serde(default)]
    pub process_limits: Vec<ProcessLimit>,
    /// As in a `Launch`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_gpus: Option<Vec<Gpu>>,
    pub nice: i32,
    /// Its record so far, if it gets one of its own.
    #[serde(default)]
    pub accounting: Option<Record>,
    /// The same as a line of the accounting file, for a link of protocol 3 or earlier.
    #[serde(rename = "record")]
    pub accounting_line: Option<String>,
    #[serde(default)]
    pub slots: Option<TaskSlots>,
    /// An agent of the first release would take the order for the end of the stream.
    #[serde(default)]
    pub can_be_suspended: bool,
    /// Its command wants to hear how much input it has taken.
    #[serde(default)]
    pub paces_input: bool,
}

/// How many tasks a run may have on a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskSlots {
    pub run: RunId,
    pub host: String,
    pub most_at_once: u32,
}
