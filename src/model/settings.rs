//! The cluster's and the scheduler's settings, as far as they take effect.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::backfill::Backfill;
use super::complex::Values;
use super::dialect::Dialect;
use super::fair_share::FairShare;
use super::load::Formula;
use super::preemption::Preemption;
use super::statistics::Window;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub access: Access,
    pub dialect: Dialect,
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
    pub unknown_users: UnknownUsers,
    pub max_advance_reservations: Option<u32>,
    /// The script that checks each submission, and the options that `qalter` may change behind its back.
    pub verifier: Option<String>,
    pub alterable: Vec<String>,
    pub load_report_interval: Duration,
    /// After so long without a word, a host's state is unknown.
    pub max_unheard: Duration,
    /// A job that cannot run again is given up with the others on such a host.
    pub kills_on_unknown_hosts: bool,
    /// A parallel job runs again for any of its hosts, and not only for that of its script.
    pub reschedules_for_any_host: bool,
    /// Exit status 99 is an ordinary one.
    pub forbid_reschedule: bool,
    /// Exit status 100 is an ordinary one.
    pub forbid_application_error: bool,
    pub statistics_window: Window,
    pub history: History,
    /// How long an `-on_end` command may take. With zero, jobs may have none.
    pub end_command_time: Duration,
    /// Their jobs neither wait for exclusive jobs nor keep them waiting.
    pub exempt_queues: Vec<String>,
}

impl Settings {
    /// How many further tasks a job's own limit and the cluster's let run.
    pub fn room_for_tasks(&self, own_limit: Option<u32>, running: u32) -> u32 {
        let limit = own_limit.into_iter().chain(self.max_running_tasks).min();
        limit.map_or(u32::MAX, |limit| limit.saturating_sub(running))
    }
}

/// How much is remembered of finished jobs.
#[derive(Clone, Copy, Debug)]
pub struct History {
    pub records: u32,
    pub days: Option<u32>,
}

impl Default for History {
    fn default() -> History {
        History { records: 100_000, days: None }
    }
}

/// What a submission by a user without a user object leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnknownUsers {
    #[default]
    Allowed,
    Added,
    Refused,
}

/// The settings that a host may have values of its own for.
#[derive(Clone, Debug, Default)]
pub struct HostSettings {
    pub mailer: String,
    pub load_sensors: Vec<String>,
    pub use_cgroups: bool,
    /// Under root, a job can open no other GPUs than its own.
    pub constrains_gpus: bool,
    pub process_limits: Vec<ProcessLimit>,
    /// Once its state has been unknown for so long, its jobs run again elsewhere.
    pub reschedule_unknown: Option<Duration>,
    /// Slots times wallclock stand in for CPU time: in the accounting file, and in the share tree.
    pub accounts_reserved: bool,
    pub shares_reserved: bool,
    pub prolog: Option<String>,
    pub epilog: Option<String>,
}

/// One of the kernel's limits that `execd_params` sets for all jobs on a host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessLimit {
    pub what: ProcessResource,
    pub soft: f64,
    pub hard: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProcessResource {
    Descriptors,
    Processes,
    LockedMemory,
    Locks,
}

impl ProcessResource {
    /// Each with its name behind `S_` and `H_`.
    pub const ALL: [(ProcessResource, &str); 4] = [
        (ProcessResource::Descriptors, "DESCRIPTORS"),
        (ProcessResource::Processes, "MAXPROC"),
        (ProcessResource::LockedMemory, "MEMORYLOCKED"),
        (ProcessResource::Locks, "LOCKS"),
    ];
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
    /// What each slot of a new job is expected to add to load values, until they show it themselves.
    pub load_adjustments: Values,
    pub adjustment_decay: Duration,
    pub weights: Weights,
    pub tickets: TicketPolicy,
    pub fair_share: Option<FairShare>,
    pub preemption: Preemption,
    /// How long a job may wait for room in a cache.
    pub cache_delay: Duration,
    /// How many waiting jobs a pass sets resources aside for.
    pub max_reservations: usize,
    pub backfill: Backfill,
    /// How long a job without a time limit is taken to run.
    pub default_duration: Duration,
    /// Added to each job's duration, for its start and its end.
    pub duration_offset: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct TicketPolicy {
    /// How many tickets each policy gives out.
    pub functional: f64,
    pub share_tree: f64,
    pub user_weight: f64,
    pub project_weight: f64,
    pub department_weight: f64,
    pub job_weight: f64,
    /// Whether a holder's jobs split its tickets, or each gets them all.
    pub splits_functional: bool,
    pub splits_override: bool,
    pub compensation: f64,
    pub half_life: Option<Duration>,
    /// For CPU seconds, gibibyte seconds, gibibytes transferred and seconds of a slot.
    pub usage_weights: [f64; 4],
}

#[derive(Clone, Debug, Default)]
pub struct Weights {
    pub priority: f64,
    pub urgency: f64,
    pub ticket: f64,
    pub waiting_time: f64,
    pub deadline: f64,
}
