//! Why a job cannot go somewhere. The pass, `qstat -j` and `-w` all get these from the same checks.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::cluster::Level;
use super::fair_share::{Holder, Target};
use super::ids::{ComplexId, EnvironmentId, HostId, InstanceId, QueueId, ReservationId, RuleId};
use super::queue::Condition;
use super::time::Timestamp;
use super::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Closed(InstanceId, Condition),
    Full(InstanceId),
    /// Its calendar closes before the job would end.
    Closes {
        instance: InstanceId,
        at: Timestamp,
        /// Some later opening is long enough.
        fits_later: bool,
    },
    /// The host must be empty by then, and the job has no limit that ends before.
    Drains(HostId, Timestamp),
    NotRequested(InstanceId),
    /// Slurm cannot be asked for resources by role, or to start tasks together.
    NotForSlurm(InstanceId),
    /// None of its owner's workers there has room and time for it.
    NoWorker(HostId),
    /// Only so many of the tasks that must start together have room.
    NotTogether(u32),
    NotBatch(InstanceId),
    NotInteractive(InstanceId),
    /// For a job that avoids the master.
    OnMaster(InstanceId),
    LacksEnvironment(InstanceId, EnvironmentId),
    NoEnvironment,
    EnvironmentAccess(EnvironmentId),
    /// The environment can be given only so many slots.
    TooFewSlots(EnvironmentId, u32),
    UserAccess(Level),
    ProjectAccess(Level),
    Forced(Level, ComplexId),
    Offers(Offer),
    /// Nothing there has a resource of this name.
    Unoffered(InstanceId, String),
    /// The host has only so many bytes that no job has reserved.
    Memory(HostId, f64),
    /// Too few of the host's GPUs have the model and the memory, or too few of those are free.
    UnsuitableGpus(HostId),
    Quota(QuotaScope),
    UserJobs,
    /// A hard cap of fair share has been reached.
    Capped(Holder, String, Target),
    /// An exclusive job, in a queue that is exempt from exclusiveness.
    Exempt(InstanceId),
    /// What is free now is reserved for a time before the job would end.
    SetAside,
    /// What is free now is kept for a job that others are making way for.
    Claimed,
    /// The job's advance reservation has too little left.
    Reservation(ReservationId),
}

impl Refusal {
    /// How far the job is from running there. The nearest miss is the likeliest to be what its owner meant.
    pub fn remoteness(&self) -> u8 {
        match self {
            Refusal::Unoffered(..) | Refusal::ProjectAccess(_) => 1,
            Refusal::LacksEnvironment(..) | Refusal::Forced(..) | Refusal::UserAccess(_) | Refusal::Exempt(_) => 2,
            Refusal::NotBatch(_) | Refusal::NotInteractive(_) | Refusal::OnMaster(_) | Refusal::NotForSlurm(_) => 2,
            Refusal::TooFewSlots(_, 0) => 3,
            Refusal::NotRequested(_) => 4,
            _ => 0,
        }
    }
}

/// A resource's value at one level.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub level: Level,
    pub source: Source,
    pub complex: ComplexId,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Fixed,
    Consumable,
    Load,
}

/// One allowance of a quota rule: a member is named for each filter in braces.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QuotaScope {
    pub rule: RuleId,
    pub user: Option<Rc<str>>,
    pub project: Option<Rc<str>>,
    pub environment: Option<EnvironmentId>,
    pub queue: Option<QueueId>,
    pub host: Option<HostId>,
}

/// What a job's chances are judged against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Horizon {
    /// The cluster as it is: a refusal means "not now".
    Now,
    /// The cluster empty and idle, with every queue open: a refusal means "never".
    Ever,
}

/// `-w`: how a job's chances are checked when it is submitted or changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Validation {
    #[default]
    None,
    Warn,
    Refuse,
    /// Only say whether it could ever run.
    OnlyEver,
    /// Only say whether it could start now.
    OnlyNow,
}

impl Validation {
    /// For the kinds that give a verdict and change nothing.
    pub fn verdict_horizon(self) -> Option<Horizon> {
        match self {
            Validation::OnlyEver => Some(Horizon::Ever),
            Validation::OnlyNow => Some(Horizon::Now),
            _ => None,
        }
    }
}
