//! A link's last word on its host.

use serde::{Deserialize, Serialize};

use super::agent::Findings;
use super::load::Sample;

/// How a link finds its host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Contact {
    /// Slurm has no boot id.
    Up {
        boot: String,
        sample: Sample,
        #[serde(default)]
        findings: Option<Box<Findings>>,
    },
    Down(String),
}

impl Contact {
    pub fn findings(&self) -> Option<&Findings> {
        if let Contact::Up { findings, .. } = self { findings.as_deref() } else { None }
    }
}

/// Why no job can get to a host.
#[derive(Clone, Debug, PartialEq)]
pub enum Unreachable {
    NoRoute,
    NotHeardFrom,
    /// With the words of `ssh` or of Slurm.
    Down(String),
}
