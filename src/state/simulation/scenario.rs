//! What a simulation starts from, and what it leaves.

use std::rc::Rc;
use std::time::Duration;

use index_vec::index_vec;

use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::ids::JobId;
use crate::model::load::Loads;
use crate::model::queue::Condition;
use crate::model::reservation::Reservation;
use crate::model::run::{Run, Usage};
use crate::model::run_times::RunTimes;
use crate::model::time::Timestamp;
use crate::sched::Situation;
use crate::state::usage::{FairShareUsage, ShareTreeUsage};

pub struct Scenario {
    pub(super) cluster: Rc<Cluster>,
    pub(super) loads: Loads,
    /// Without the conditions that follow from calendars and subordination.
    pub(super) situation: Situation,
    pub(super) reservations: Vec<Reservation>,
    pub(super) fair_share: FairShareUsage,
    pub(super) share_tree: ShareTreeUsage,
    pub(super) run_times: Rc<RunTimes>,
    /// Their jobs are among the others.
    pub(super) runs: Vec<Run>,
    pub(super) jobs: Vec<SimulatedJob>,
}

impl Scenario {
    /// All queues are enabled, and nobody has used anything.
    pub fn on_empty_cluster(cluster: Rc<Cluster>, loads: Loads, jobs: Vec<SimulatedJob>) -> Scenario {
        let now = jobs.iter().map(|job| job.arrives).min().unwrap_or_default();
        let conditions = index_vec![Condition::empty(); cluster.instances.len()];
        Scenario {
            fair_share: FairShareUsage::unused(cluster.policy.fair_share.clone()),
            share_tree: ShareTreeUsage::unused(),
            situation: Situation { now, conditions, ..Situation::default() },
            reservations: Vec::new(),
            run_times: Rc::default(),
            runs: Vec::new(),
            cluster,
            loads,
            jobs,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SimulatedJob {
    pub id: JobId,
    pub demand: Rc<Demand>,
    pub submitted: Timestamp,
    /// None of its tasks starts before this.
    pub arrives: Timestamp,
    /// How many are to start.
    pub tasks: u32,
    /// What each of them takes. Without it, they take what the scheduler expects.
    pub recorded: Vec<Work>,
    pub rerun: Option<bool>,
    pub max_running: Option<u32>,
    pub predecessors: Vec<JobId>,
    /// It has further tasks that wait for a person, so nobody knows when it ends.
    pub is_partly_held: bool,
}

/// What one task takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub duration: Duration,
    pub cpu_seconds: f64,
    pub byte_seconds: f64,
    pub transferred: f64,
}

impl Work {
    /// It is taken to grow evenly.
    pub(super) fn usage_after(&self, elapsed: Duration) -> Usage {
        let part = if elapsed < self.duration { elapsed.div_duration_f64(self.duration) } else { 1.0 };
        Usage {
            user_time: part * self.cpu_seconds,
            byte_seconds: part * self.byte_seconds,
            transferred: part * self.transferred,
            ..Usage::default()
        }
    }
}

/// A run that a simulation has started.
#[derive(Clone, Copy, Debug)]
pub struct SimulatedRun {
    pub job: JobId,
    /// Among the job's tasks, from zero.
    pub position: u32,
    pub slots: u32,
    pub started: Timestamp,
    pub end: Option<(Timestamp, SimulatedEnd)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SimulatedEnd {
    Finished,
    /// At its own `h_rt` or its queue's.
    Killed,
    Preempted,
}
