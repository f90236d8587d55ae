//! Which of Grid Engine's successors the commands answer like, where that changes what plain commands print.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    #[default]
    Sge,
    Univa,
    /// Open Cluster Scheduler.
    Ocs,
}

impl Dialect {
    /// In the environment, and in `qmaster_params`.
    pub const SETTING: &str = "QSPOOL_DIALECT";

    /// The first line of `-help`, by which tools tell the dialects apart.
    pub fn version_line(self) -> &'static str {
        match self {
            Dialect::Sge => "SGE 8.1.9",
            Dialect::Univa => "UGE 8.9.1",
            Dialect::Ocs => "OCS 9.1.0",
        }
    }

    pub fn is_successor(self) -> bool {
        self != Dialect::Sge
    }
}

impl FromStr for Dialect {
    type Err = String;

    fn from_str(text: &str) -> Result<Dialect, String> {
        match text.to_ascii_lowercase().as_str() {
            "sge" => Ok(Dialect::Sge),
            "univa" => Ok(Dialect::Univa),
            "ocs" => Ok(Dialect::Ocs),
            _ => Err(format!("{} takes sge, univa or ocs, not \"{text}\"", Dialect::SETTING)),
        }
    }
}
