//! `qspool simulate`: a log's jobs, put through a simulation under some configuration, and the figures of that.

mod estimates;
pub mod figures;
pub mod setup;
pub mod workload;

use std::rc::Rc;
use std::time::Duration;

pub use estimates::EstimateErrors;

use self::estimates::EstimateCheck;
use self::workload::{LoggedJob, Workload};
use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::ids::JobId;
use crate::model::machines::Machines;
use crate::model::refusal::{Horizon, Refusal};
use crate::model::time::Timestamp;
use crate::protocol::Denial;
use crate::state::idle_loads;
use crate::state::simulation::{Scenario, SimulatedEnd, SimulatedJob, SimulatedRun, Simulation};

pub struct ReplayOptions<'a> {
    /// What `qsub` does to a job's requests.
    pub admit: &'a dyn Fn(&mut Demand) -> Result<(), Denial>,
    /// It hears how many runs have started.
    pub progress: &'a dyn Fn(usize),
    pub checks_estimates: bool,
}

pub struct Replay {
    pub cluster: Rc<Cluster>,
    /// In the order of their starts.
    pub runs: Vec<TaskRun>,
    /// With how many tasks each has kept from running.
    pub never_run: Vec<(Obstacle, usize)>,
    pub estimates: Option<EstimateErrors>,
}

pub enum Obstacle {
    /// At its submission.
    Denied(Denial),
    /// On an empty cluster.
    Refused(Vec<Refusal>),
}

/// A run of one of the workload's tasks, in a replay or as the log has it.
#[derive(Clone, Copy)]
pub struct TaskRun {
    /// Positions in the workload, and in that job.
    pub job: usize,
    pub task: usize,
    pub slots: u32,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub end: SimulatedEnd,
}

impl TaskRun {
    pub fn duration(&self) -> Duration {
        self.ended.since(self.started)
    }
}

/// Jobs are numbered anew, since logs of several files or cells repeat numbers.
fn id_at(position: usize) -> JobId {
    JobId(position as u32 + 1)
}

pub fn replay(workload: &Workload, cluster: &Rc<Cluster>, machines: &Machines, manner: &ReplayOptions<'_>) -> Replay {
    let loads = idle_loads(cluster, machines);
    let mut empty = Simulation::new(Scenario::on_empty_cluster(cluster.clone(), loads.clone(), Vec::new()));
    let admit = |logged: &Rc<Demand>| {
        let mut demand = Demand::clone(logged);
        (manner.admit)(&mut demand).map_err(Obstacle::Denied)?;
        let demand = Rc::new(demand);
        match empty.refusals(&demand, Horizon::Ever) {
            Some(refusals) => Err(Obstacle::Refused(refusals)),
            None => Ok(demand),
        }
    };
    let demands = Vec::from_iter(workload.demands.iter().map(admit));
    let simulated = |(at, job): (usize, &LoggedJob)| {
        Some(SimulatedJob {
            id: id_at(at),
            demand: demands[job.demand].as_ref().ok()?.clone(),
            submitted: job.submitted,
            arrives: job.submitted,
            tasks: job.tasks.len() as u32,
            recorded: job.tasks.iter().map(|task| task.work).collect(),
            rerun: job.was_preempted.then_some(true),
            ..SimulatedJob::default()
        })
    };
    let jobs = workload.jobs.iter().enumerate().filter_map(simulated).collect();
    let mut simulation = Simulation::new(Scenario::on_empty_cluster(cluster.clone(), loads, jobs));
    let mut check = manner.checks_estimates.then(|| EstimateCheck::new(workload));
    loop {
        while simulation.work() {}
        (manner.progress)(simulation.log.len());
        if let Some(check) = &mut check {
            check.look_at(&simulation);
        }
        if !simulation.advance() {
            break;
        }
    }
    let runs = Vec::from_iter(simulation.log.iter().filter_map(task_run));
    let mut never_run = Vec::new();
    for (demand, tasks) in demands.into_iter().zip(count_unrun(workload, &runs)).filter(|(_, tasks)| *tasks > 0) {
        let still_waiting = |demand| Obstacle::Refused(simulation.refusals(&demand, Horizon::Now).unwrap_or_default());
        never_run.push((demand.map_or_else(|obstacle| obstacle, still_waiting), tasks));
    }
    let estimates = check.map(|check| check.errors(&runs));
    Replay { cluster: cluster.clone(), runs, never_run, estimates }
}

/// `None` for one whose queue stayed suspended.
fn task_run(&SimulatedRun { job, position, slots, started, end }: &SimulatedRun) -> Option<TaskRun> {
    let (ended, end) = end?;
    Some(TaskRun { job: job.0 as usize - 1, task: position as usize, slots, started, ended, end })
}

/// For each of the workload's demands.
fn count_unrun(workload: &Workload, runs: &[TaskRun]) -> Vec<usize> {
    let mut left = vec![0; workload.demands.len()];
    for job in &workload.jobs {
        left[job.demand] += job.tasks.len();
    }
    for run in runs.iter().filter(|run| run.end != SimulatedEnd::Preempted) {
        left[workload.jobs[run.job].demand] -= 1;
    }
    left
}
