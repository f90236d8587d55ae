//! What a link reports of a run, or of a worker.

use serde::{Deserialize, Serialize};

use super::ids::RunId;
use super::run::{Exit, Usage};
use super::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// The host has not heard of it, so it can be handed over again.
    Missing,
    /// It has not begun, and now never can.
    Recalled,
    /// Slurm's id for it, and its reason while it waits there.
    InSlurm(String, String),
    /// `sbatch` has said this, which will pass.
    Refused(String),
    /// Whether Slurm has suspended it.
    Suspended(bool),
    /// Slurm has ended it before it began, and now it never can. This is its exit if it is not tried again.
    NotBegun(Exit),
    Running {
        began: Timestamp,
        usage: Option<Usage>,
    },
    Ended(Exit),
    /// Slurm has given a worker its node.
    Allocated(Lease),
    /// A worker has ended, and has left this.
    Left(Exit, Journal),
}

/// What a worker leaves in its folder, for when no link has heard it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub runs: Vec<(RunId, Progress)>,
    /// It has taken no run since, so one that is not listed has never begun.
    pub is_closed: bool,
}

/// An allocation as Slurm lists it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub cpus: u32,
    pub start: Option<Timestamp>,
    /// Until the job is over, this is only expected.
    pub end: Option<Timestamp>,
}
