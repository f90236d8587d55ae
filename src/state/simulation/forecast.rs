//! When waiting jobs will start, if no others come and each run takes as long as is expected of it.

use super::{Scenario, SimulatedJob, Simulation};
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::job_set::JobSet;
use crate::model::queue::Condition;
use crate::model::time::Timestamp;
use crate::sched::Situation;
use crate::state::{Slice, Spool};

/// The spool is copied in one step, so only the oldest so many jobs are, and so many of their dependencies.
const MOST_JOBS: usize = 20_000;
const MOST_DEPENDENCIES: usize = 200_000;
/// It looks no further than this takes. So its answer does not depend on how busy the machine is.
const MOST_EFFORT: usize = 8_000_000;

pub struct Forecast {
    simulation: Simulation,
    /// Those that are asked about and have not started.
    open: JobSet,
    starts: Vec<(JobId, Timestamp)>,
}

impl Forecast {
    fn new(scenario: Scenario, asked: &JobSet) -> Forecast {
        let open =
            scenario.jobs.iter().filter(|job| job.tasks > 0 && asked.contains(job.id)).map(|job| job.id).collect();
        Forecast { simulation: Simulation::new(scenario), open, starts: Vec::new() }
    }

    /// When the next task of each job starts, where that is known. `None` if the slice has ended first.
    pub fn go_on(&mut self, slice: Slice) -> Option<Vec<(JobId, Timestamp)>> {
        let simulation = &mut self.simulation;
        while !self.open.is_empty() && simulation.effort < MOST_EFFORT {
            let seen = simulation.log.len();
            if !simulation.work() && !simulation.advance() {
                break;
            }
            for run in &simulation.log[seen..] {
                if self.open.contains(run.job) {
                    self.open.remove(run.job);
                    self.starts.push((run.job, run.started));
                }
            }
            if slice.is_over() {
                return None;
            }
        }
        Some(std::mem::take(&mut self.starts))
    }
}

impl Spool {
    pub fn forecast(&mut self, asked: &JobSet) -> Forecast {
        let (mut situation, cluster) = (self.situation(), self.cluster().clone());
        for (instance, condition) in cluster.instances.iter().zip(&mut situation.conditions) {
            condition.remove(Condition::CALENDAR_DISABLED | Condition::CALENDAR_SUSPENDED | Condition::SUBORDINATED);
            // Only Slurm knows when it would start a job or a worker.
            if cluster.hosts[instance.host].capabilities().has_own_scheduler {
                condition.insert(Condition::DISABLED);
            }
        }
        let (mut jobs, mut dependencies) = (Vec::new(), 0);
        for job in self.jobs.after(JobId(0)).take(MOST_JOBS) {
            let simulated = self.simulated(job);
            dependencies += simulated.predecessors.len();
            if dependencies > MOST_DEPENDENCIES {
                break;
            }
            jobs.push(simulated);
        }
        let scenario = Scenario {
            loads: self.scheduler.loads().clone(),
            reservations: self.reservations.iter().cloned().collect(),
            fair_share: self.fair_share.clone(),
            share_tree: self.share_tree.clone(),
            run_times: self.scheduler.run_times.clone(),
            runs: self.runs.iter().cloned().collect(),
            cluster,
            situation,
            jobs,
        };
        Forecast::new(scenario, asked)
    }

    /// A task that waits for its peer in another array is taken to wait for all of that.
    fn simulated(&self, job: &Job) -> SimulatedJob {
        let mut predecessors = JobSet::default();
        for dependency in &job.attributes.dependencies {
            predecessors.add_all(&self.jobs.predecessors(dependency));
        }
        let ready = self.ready_tasks(job).count();
        let tasks = if ready > 0 { ready } else { job.tasks.unheld().count() };
        let end_of_pause = job.tasks.pauses(self.now).next().map(|(end, _)| end).filter(|_| ready == 0);
        let is_running = self.runs.of(job.id).next().is_some();
        let not_before = self.start_time(job).max(end_of_pause).filter(|_| !is_running);
        SimulatedJob {
            id: job.id,
            demand: self.offered_demand(job).clone(),
            submitted: job.submitted,
            arrives: not_before.unwrap_or(self.now).max(self.now),
            tasks,
            recorded: Vec::new(),
            rerun: job.attributes.rerun,
            max_running: job.attributes.max_running,
            predecessors: if ready > 0 {
                Vec::new()
            } else {
                predecessors.iter().take(MOST_DEPENDENCIES + 1).collect()
            },
            is_partly_held: tasks < job.tasks.waiting.count(),
        }
    }
}

impl Simulation {
    /// What a spool in this state would foresee. It knows nothing of the jobs to come, nor what any task really takes.
    pub fn forecast(&self, asked: &JobSet) -> Forecast {
        let unrecorded = |live: &super::Live| {
            let SimulatedJob { id, ref demand, submitted, arrives, rerun, max_running, .. } = live.job;
            let (demand, tasks) = (demand.clone(), live.waiting());
            SimulatedJob { id, demand, submitted, arrives, tasks, rerun, max_running, ..SimulatedJob::default() }
        };
        let (conditions, claims) = (self.given_conditions.clone(), self.claims.all().clone());
        let scenario = Scenario {
            cluster: self.cluster.clone(),
            loads: self.scheduler.loads().clone(),
            situation: Situation { conditions, claims, ..self.situation.clone() },
            reservations: Vec::new(),
            fair_share: self.fair_share.clone(),
            share_tree: self.share_tree.clone(),
            run_times: self.scheduler.run_times.clone(),
            runs: self.runs.values().map(|running| running.run.clone()).collect(),
            jobs: self.jobs.values().map(unrecorded).collect(),
        };
        Forecast::new(scenario, asked)
    }
}
