//! The jobs of accounting files and of workload logs, as a replay needs them.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use crate::model::accounting::Record;
use crate::model::collections::SortIndirectly;
use crate::model::demand::{Demand, Parallel, Resource, SlotRanges};
use crate::model::ids::{JobId, TaskId};
use crate::model::time::{Timestamp, finite_duration};
use crate::state::simulation::Work;
use crate::syntax::{accounting, swf};

/// For a parallel job whose log names no environment.
const ANY_ENVIRONMENT: &str = "*";
const UNKNOWN: &str = "unknown";

#[derive(Default)]
pub struct Workload {
    /// In the order of their submissions.
    pub jobs: Vec<LoggedJob>,
    pub demands: IndexSet<Rc<Demand>, foldhash::fast::RandomState>,
    pub has_accounting: bool,
    pub has_standard_log: bool,
    /// The size of a standard log's machine.
    pub max_procs: Option<u32>,
    /// Records of jobs that never started.
    pub unstarted: usize,
    /// Records of runs within advance reservations.
    pub reserved: usize,
}

/// The tasks of one job that ran with the same demand.
pub struct LoggedJob {
    pub number: JobId,
    /// Its position among the workload's.
    pub demand: usize,
    pub submitted: Timestamp,
    pub tasks: Vec<LoggedTask>,
    /// So it can run again.
    pub was_preempted: bool,
}

pub struct LoggedTask {
    pub id: Option<TaskId>,
    pub started: Option<Timestamp>,
    pub work: Work,
}

impl Workload {
    pub fn count_tasks(&self) -> usize {
        self.jobs.iter().map(|job| job.tasks.len()).sum()
    }

    pub fn demand_of(&self, job: usize) -> &Demand {
        &self.demands[self.jobs[job].demand]
    }
}

/// Gathers the jobs that were submitted within a period.
pub struct WorkloadReader {
    period: Range<Timestamp>,
    workload: Workload,
    /// Where each job is, by its number, submission and demand.
    positions: HashMap<(JobId, Timestamp, usize), usize>,
    preempted: HashSet<(JobId, Timestamp)>,
    /// Of the standard log that is being read.
    origin: Timestamp,
}

impl WorkloadReader {
    pub fn new(period: Range<Timestamp>) -> WorkloadReader {
        let (workload, positions, preempted, origin) = Default::default();
        WorkloadReader { period, workload, positions, preempted, origin }
    }

    pub fn begin_file(&mut self) {
        self.origin = Timestamp::default();
    }

    pub fn add_record(&mut self, record: &Record) {
        self.workload.has_accounting = true;
        // Some records of jobs that failed to start have no time of submission.
        let submitted = if record.submitted.0 > 0 { record.submitted } else { record.began.unwrap_or_default() };
        if record.parallel_task.is_some() || !self.period.contains(&submitted) {
            return;
        }
        let duration = finite_duration(record.wallclock);
        let (Some(started), Some(duration), 1..) = (record.began, duration, record.slots) else {
            self.workload.unstarted += 1;
            return;
        };
        let category = record.category.as_deref().unwrap_or_default();
        // The replay pushes runs out by itself.
        if category.contains(Record::PREEMPTED_MARK) {
            self.preempted.insert((record.job, submitted));
            return;
        }
        self.workload.reserved += usize::from(record.reservation.is_some());
        let mut demand = Demand {
            owner: record.owner.to_string(),
            group: record.group.to_string(),
            project: record.project.clone(),
            ..accounting::requests(category)
        };
        // Its run time is that with the slots that it was given.
        let environment = demand.parallel.take().map(|asked| asked.environment).or(record.environment.clone());
        demand.parallel = parallel(environment, record.slots);
        let [cpu_seconds, byte_seconds, transferred] =
            [record.cpu, record.usage.byte_seconds, record.usage.transferred].map(|amount| amount.clamp(0.0, 1e30));
        let work = Work { duration, cpu_seconds, byte_seconds, transferred };
        self.add(record.job, submitted, demand, LoggedTask { id: record.task, started: Some(started), work });
    }

    pub fn add_line(&mut self, line: swf::Line) {
        match line {
            swf::Line::Job(job) => self.add_standard_job(job),
            swf::Line::MaxProcs(count) => self.workload.max_procs = self.workload.max_procs.max(Some(count)),
            swf::Line::UnixStartTime(second) => self.origin = Timestamp::from_seconds(second.into()),
            swf::Line::Other => {}
        }
    }

    fn add_standard_job(&mut self, job: swf::Job) {
        self.workload.has_standard_log = true;
        let submitted = self.origin + job.submitted;
        if !self.period.contains(&submitted) {
            return;
        }
        let Some((duration, slots)) = job.ran.zip(job.processors) else {
            self.workload.unstarted += 1;
            return;
        };
        let name = |number: Option<u32>| number.map_or(UNKNOWN.to_owned(), |number| number.to_string());
        let mut demand = Demand {
            owner: name(job.user),
            group: name(job.group),
            parallel: parallel(None, slots),
            ..Demand::default()
        };
        let limit = |time: Duration| Resource { name: "h_rt".to_owned(), value: time.as_secs_f64().ceil().to_string() };
        demand.hard.resources.extend(job.time_limit.map(limit));
        let cpu_seconds = job.cpu.unwrap_or(duration).as_secs_f64() * f64::from(slots);
        let (work, started) =
            (Work { duration, cpu_seconds, ..Work::default() }, job.waited.map(|wait| submitted + wait));
        self.add(job.number, submitted, demand, LoggedTask { id: None, started, work });
    }

    fn add(&mut self, number: JobId, submitted: Timestamp, demand: Demand, task: LoggedTask) {
        let Workload { jobs, demands, .. } = &mut self.workload;
        let demand = demands.get_index_of(&demand).unwrap_or_else(|| demands.insert_full(Rc::new(demand)).0);
        let position = match task.id {
            Some(_) => *self.positions.entry((number, submitted, demand)).or_insert(jobs.len()),
            None => jobs.len(),
        };
        match jobs.get_mut(position) {
            Some(job) => job.tasks.push(task),
            None => jobs.push(LoggedJob { number, demand, submitted, tasks: vec![task], was_preempted: false }),
        }
    }

    pub fn finish(mut self) -> Workload {
        for job in &mut self.workload.jobs {
            job.was_preempted = self.preempted.contains(&(job.number, job.submitted));
            job.tasks.sort_indirectly_by_key(|task| (task.id, task.started));
        }
        self.workload.jobs.sort_indirectly_by_key(|job| (job.submitted, job.number));
        self.workload
    }
}

fn parallel(environment: Option<String>, slots: u32) -> Option<Parallel> {
    let environment = environment.or((slots > 1).then(|| ANY_ENVIRONMENT.to_owned()))?;
    Some(Parallel { environment, slots: SlotRanges::exactly(slots) })
}
