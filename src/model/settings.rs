//! The cluster's and the scheduler's settings, as far as they take effect.

use std::time::Duration;

use super::cluster::Access;
use super::load::Formula;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub access: Access,
    pub enforce_project: bool,
    pub min_uid: u32,
    pub min_gid: u32,
    pub login_shells: Vec<String>,
    pub max_running_tasks: Option<u32>,
    pub max_array_tasks: Option<u32>,
    pub max_user_jobs: Option<u32>,
    pub max_jobs: Option<u32>,
    /// How many finished jobs `qstat -s z` shows.
    pub finished_jobs: u32,
    pub accounting: bool,
    pub lenient: bool,
    /// Exit status 99 is an ordinary one.
    pub forbid_reschedule: bool,
    /// Exit status 100 is an ordinary one.
    pub forbid_application_error: bool,
}

/// The settings that a host may have values of its own for.
#[derive(Clone, Debug, Default)]
pub struct HostSettings {
    pub mailer: String,
    pub prolog: Option<String>,
    pub epilog: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub interval: Duration,
    pub profile: bool,
    /// Whether `qstat -j` says why a job waits.
    pub job_info: bool,
    pub max_running_per_user: Option<u32>,
    pub sort_by_sequence: bool,
    pub load_formula: Formula,
    pub weights: Weights,
}

#[derive(Clone, Debug, Default)]
pub struct Weights {
    pub priority: f64,
    pub urgency: f64,
    pub ticket: f64,
    pub waiting_time: f64,
    pub deadline: f64,
}
