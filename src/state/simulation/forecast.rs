//! When waiting jobs will start, if no others come and each run takes as long as is expected of it.

use foldhash::HashMap;

use super::{Scenario, SimulatedJob, SimulatedRun, Simulation};
use crate::model::ids::{JobId, TaskName};
use crate::model::job::Job;
use crate::model::job_set::JobSet;
use crate::model::queue::Condition;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::time::Timestamp;
use crate::sched::Situation;
use crate::state::{Slice, Spool};

/// The spool is copied in one step, so only the oldest so many jobs are, and so many of their dependencies.
const MOST_JOBS: usize = 20_000;
const MOST_DEPENDENCIES: usize = 200_000;
/// It looks no further than this takes. So its answer does not depend on how busy the machine is.
const MOST_EFFORT: usize = 12_000_000;
/// Beyond the first part of that, a large cluster makes a pass only once one in so many of its runs has ended.
const RUNS_PER_END: usize = 128;

pub struct Forecast {
    simulation: Simulation,
    /// The tasks that are asked about and have not started, with their array.
    open: HashMap<JobId, (Option<TaskRange>, TaskSet)>,
    starts: Vec<(TaskName, Timestamp)>,
}

impl Forecast {
    /// When the tasks start, where that is known. `None` if the slice has ended first.
    pub fn go_on(&mut self, slice: Slice) -> Option<Vec<(TaskName, Timestamp)>> {
        while !self.open.is_empty() && self.simulation.effort < MOST_EFFORT {
            let (is_far, simulation) = (self.simulation.effort > MOST_EFFORT / 4, &mut self.simulation);
            let (seen, skipped) = (simulation.log.len(), if is_far { simulation.runs.len() / RUNS_PER_END } else { 0 });
            if !simulation.work() && !simulation.advance_past(skipped) {
                break;
            }
            for at in seen..simulation.log.len() {
                self.note_start(self.simulation.log[at]);
            }
            if slice.is_over() {
                return None;
            }
        }
        Some(std::mem::take(&mut self.starts))
    }

    /// A job's tasks start in their order.
    fn note_start(&mut self, SimulatedRun { job, started, .. }: SimulatedRun) {
        let Some((array, tasks)) = self.open.get_mut(&job) else { return };
        if let Some(position) = tasks.first() {
            tasks.cut(position..position + 1);
            self.starts.push((TaskName { job, task: array.map(|array| array.task_at(position)) }, started));
        }
        if tasks.is_empty() {
            self.open.remove(&job);
        }
    }
}

impl Spool {
    /// For the next task of each of these jobs, or for all their tasks.
    pub fn forecast(&mut self, asked: &JobSet, of_all_tasks: bool) -> Forecast {
        let (mut situation, cluster) = (self.situation(), self.cluster().clone());
        for (instance, condition) in cluster.instances.iter().zip(&mut situation.conditions) {
            condition.remove(Condition::CALENDAR_DISABLED | Condition::CALENDAR_SUSPENDED | Condition::SUBORDINATED);
            // Only Slurm knows when it would start a job or a worker.
            if cluster.hosts[instance.host].capabilities().has_own_scheduler {
                condition.insert(Condition::DISABLED);
            }
        }
        let (mut jobs, mut open, mut dependencies) = (Vec::new(), HashMap::default(), 0);
        for job in self.jobs.after(JobId(0)).take(MOST_JOBS) {
            let (simulated, mut tasks) = self.simulated(job);
            dependencies += simulated.predecessors.len();
            if dependencies > MOST_DEPENDENCIES {
                break;
            }
            jobs.push(simulated);
            if let Some(first) = tasks.first()
                && asked.contains(job.id)
            {
                if !of_all_tasks {
                    tasks = TaskSet::of(first..first + 1);
                }
                open.insert(job.id, (job.attributes.array, tasks));
            }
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
        Forecast { simulation: Simulation::new(scenario), open, starts: Vec::new() }
    }

    /// Also returns the tasks that are to start. One that waits for its peer in another array is taken to wait for all of that.
    fn simulated(&self, job: &Job) -> (SimulatedJob, TaskSet) {
        let mut predecessors = JobSet::default();
        for dependency in &job.attributes.dependencies {
            predecessors.add_all(&self.jobs.predecessors(dependency));
        }
        let ready = self.ready_tasks(job);
        let (is_ready, tasks) = if ready.is_empty() { (false, job.tasks.unheld()) } else { (true, ready) };
        let end_of_pause = if is_ready { None } else { job.tasks.pauses(self.now).next().map(|(end, _)| end) };
        let is_running = self.runs.of(job.id).next().is_some();
        let not_before = if is_running { None } else { self.start_time(job).max(end_of_pause) };
        let simulated = SimulatedJob {
            id: job.id,
            demand: self.offered_demand(job).clone(),
            submitted: job.submitted,
            arrives: not_before.unwrap_or(self.now).max(self.now),
            tasks: tasks.count(),
            recorded: Vec::new(),
            rerun: job.attributes.rerun,
            max_running: job.attributes.max_running,
            predecessors: if is_ready { Vec::new() } else { predecessors.iter().take(MOST_DEPENDENCIES + 1).collect() },
            is_partly_held: tasks.count() < job.tasks.waiting.count(),
        };
        (simulated, tasks)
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
        let open = asked.iter().map(|job| (job, (None, TaskSet::of(0..1)))).collect();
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
        Forecast { simulation: Simulation::new(scenario), open, starts: Vec::new() }
    }
}
