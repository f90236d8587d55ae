//! `qspool why`: what a job waits for, or how it has ended. It asks the pass's own checks.

use std::rc::Rc;

use foldhash::HashMap;
use index_vec::index_vec;
use indexmap::{IndexMap, IndexSet};

use super::{Outcome, Spool, history, refuse};
use crate::model::config::Mode;
use crate::model::ids::JobId;
use crate::model::job::{DependencyKind, Holds, Job, Phase, Suspension, TaskState};
use crate::model::refusal::{Horizon, Point, Refusal};
use crate::model::run::{self, Ending, Status};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::value::Value;
use crate::protocol::Explanation;
use crate::render::advice::Advisor;
use crate::sched::Situation;
use crate::syntax::{format, join};
use crate::sys::signals;

/// Of one kind of thing, no more than so many are spelt out.
const MOST: usize = 5;

fn few(mut points: Vec<Point>, noun: &str) -> Vec<Point> {
    if points.len() > MOST + 1 {
        let rest = points.split_off(MOST).len();
        points.push(Point::new(format!("And {rest} more {noun}.")));
    }
    points
}

impl Spool {
    pub(super) fn why(&mut self, id: JobId, range: Option<TaskRange>) -> Outcome<Explanation> {
        let (job, mut endings) = (self.jobs.get(&id).cloned(), self.endings(id)?);
        let Some(name) =
            job.as_ref().map(|job| &job.attributes.name).or(endings.first().map(|ending| &ending.name)).cloned()
        else {
            return refuse(format!("there is no job {id}, or it is no longer remembered"));
        };
        let narrow = |array: Option<TaskRange>, tasks: &mut TaskSet| {
            array.zip(range).into_iter().for_each(|(array, range)| *tasks = tasks.and(&array.select(range)));
            !tasks.is_empty()
        };
        endings.retain_mut(|ending| narrow(ending.array, &mut ending.tasks));
        let mut points = Vec::new();
        if let Some(job) = &job {
            let situation = self.situation();
            for (state, mut tasks) in self.waiting_groups(job) {
                if narrow(job.attributes.array, &mut tasks) {
                    points.extend(self.of_waiting(job, state, &tasks, &situation));
                }
            }
            let is_meant = |run: &&run::Run| narrow(job.attributes.array, &mut job.range().only(run.id.task));
            points.extend(self.of_runs(job, self.runs_of(id).filter(is_meant).collect(), &situation));
        }
        let is_over = points.is_empty();
        points.extend(of_endings(&endings));
        if let Some(range) = range.filter(|_| points.is_empty()) {
            return refuse(format!("job {id} has no task in {range}"));
        }
        let log = endings
            .iter()
            .find(|ending| ending.outcome.failed())
            .or(endings.last().filter(|_| is_over))
            .and_then(history::log_of);
        Ok(Explanation { id, name, points: points.into_iter().collect::<IndexSet<_>>().into_iter().collect(), log })
    }

    fn of_runs(&self, job: &Job, runs: Vec<&run::Run>, situation: &Situation) -> Vec<Point> {
        let suspensions = self.suspensions(situation);
        let point = |run: &run::Run| {
            let (task, instance) = (job.task_name(run.id.task), &run.grant.master.instance);
            let subject = task.task.map_or("It".to_owned(), |task| format!("Task {task}"));
            match (self.whereabouts(run), suspensions.get(&run.id)) {
                (Some(place), _) => Point::new(format!("The {place}.")),
                _ if run.stop_reason.is_some() => {
                    Point::new(format!("{subject} is being stopped.")).cured_by(format!("qdel -f {task}"))
                }
                (_, Some(Suspension::Job)) => {
                    Point::new(format!("{subject} is suspended.")).cured_by(format!("qmod -usj {task}"))
                }
                (_, Some(Suspension::Queue)) => {
                    Point::new(format!("{subject} is suspended with its queue {instance}."))
                }
                (_, Some(Suspension::Threshold)) => {
                    Point::new(format!("{subject} is suspended while {instance} is overloaded."))
                }
                (None, None) => Point::new(format!(
                    "{subject} has been running in {instance} since {}.",
                    format::listing_time(run.started)
                )),
            }
        };
        few(runs.into_iter().map(point).collect(), "tasks run")
    }

    fn of_waiting(&mut self, job: &Job, state: TaskState, tasks: &TaskSet, situation: &Situation) -> Vec<Point> {
        let (id, mut points) = (job.id, Vec::new());
        points.extend(
            job.attributes.array.map(|range| Point::new(format!("These tasks wait: {:.200}.", range.describe(tasks)))),
        );
        let errors =
            job.tasks.errors.iter().filter(|(_, parked)| state.phase == Phase::Error && parked.overlaps(tasks));
        points.extend(errors.take(MOST).map(|(why, _)| {
            let why = why.cause.trim_start_matches("error: ");
            Point::new(format!("It is in the error state: {why}.")).cured_by(format!("qmod -cj {id}"))
        }));
        for (kind, whose, letter) in [
            (Holds::USER, "a user's", ""),
            (Holds::OPERATOR, "an operator's", "-h o "),
            (Holds::SYSTEM, "a manager's", "-h s "),
        ] {
            points.extend(
                state
                    .holds
                    .contains(kind)
                    .then(|| Point::new(format!("It is under {whose} hold.")).cured_by(format!("qrls {letter}{id}"))),
            );
        }
        points.extend(self.of_predecessors(job, state.holds, situation));
        if let Some(start) = self.start_time(job).filter(|_| state.holds.contains(Holds::TIME)) {
            points.push(Point::new(format!("It may not start before {}.", format::listing_time(start))));
        }
        if let Err(refusals) = self.scheduler.explain(&job.demand, situation, Horizon::Ever) {
            points.push(Point::new("It can never run, as things are configured."));
            points.extend(self.advise(job, &refusals, Horizon::Ever));
        } else if state.phase == Phase::Waiting && state.holds.is_empty() {
            points.extend(self.of_ready(job, situation));
        }
        points
    }

    fn of_predecessors(&mut self, job: &Job, holds: Holds, situation: &Situation) -> Vec<Point> {
        let mut points = Vec::new();
        for dependency in &job.attributes.dependencies {
            let (hold, how) = match dependency.kind {
                DependencyKind::End => (Holds::JOBS, "to end"),
                DependencyKind::Success => (Holds::JOBS, "to succeed"),
                DependencyKind::EachTask => (Holds::TASKS, "task by task"),
            };
            for other in dependency.jobs.iter().filter_map(|id| self.jobs.get(id)).filter(|_| holds.contains(hold)) {
                let is_hopeless = points.len() <= MOST
                    && !other.tasks.waiting.is_empty()
                    && self.scheduler.explain(&other.demand, situation, Horizon::Ever).is_err();
                let outlook = if is_hopeless { " That job can never run, as things are configured." } else { "" };
                let point =
                    Point::new(format!("It waits for job {} ({}) {how}.{outlook}", other.id, other.attributes.name));
                points.push(point.cured_by(format!("qspool why {}", other.id)));
            }
        }
        few(points, "jobs must end first")
    }

    fn of_ready(&mut self, job: &Job, situation: &Situation) -> Vec<Point> {
        if self.room_for_tasks(job) == 0 {
            let limit =
                job.attributes.max_running.map_or("max_aj_instances".to_owned(), |limit| format!("-tc {limit}"));
            return vec![
                Point::new(format!("As many of its tasks run as {limit} allows."))
                    .cured_by(format!("qalter -tc MORE {}", job.id)),
            ];
        }
        let mut points = match self.scheduler.explain(&job.demand, situation, Horizon::Now) {
            Ok(()) => Vec::from_iter(self.deferral(job).map(|why| Point::new(format!("It {why}.")))),
            Err(refusals) => {
                let (needs, mut mask) =
                    (self.scheduler.needs(&job.demand), index_vec![false; self.cluster.instances.len()]);
                let mut concerns_it = |closure: &Refusal| {
                    let (Refusal::Closed(instance, _) | Refusal::Full(instance)) = closure else { return true };
                    mask.iter_mut_enumerated().for_each(|(id, marked)| *marked = id == *instance);
                    self.scheduler.may_use_any(&needs, &mask)
                };
                let closures = self
                    .scheduler
                    .closures(situation)
                    .into_iter()
                    .filter(|closure| concerns_it(closure))
                    .take(20 * MOST);
                self.advise(job, &refusals.into_iter().chain(closures).collect::<Vec<_>>(), Horizon::Now)
            }
        };
        if self.resting.contains_key(&job.id) || self.setbacks.resting_tasks(job.id, self.now).next().is_some() {
            let point = Point::new("A run of it has come back, and it rests for some seconds before the next try.");
            points.push(point.cured_by(format!("qacct -j {}", job.id)));
        }
        if self.mode() == Mode::Manual {
            points.push(
                Point::new("The scheduler is in manual mode, so nothing starts by itself.").cured_by("qspool dispatch"),
            );
        } else if points.is_empty() {
            points.push(Point::new("Nothing stands in its way, so it starts with the next pass."));
        }
        points.push(Point::new(match self.scheduler.ahead(job.id, &job.demand, job.submitted, self.now) {
            (1, Some(first)) => format!("It can run some day. Job {first} is ahead of it."),
            (count, Some(first)) => {
                format!("It can run some day. {count} jobs are ahead of it, the first being job {first}.")
            }
            (_, None) => "It can run some day. No job is ahead of it.".to_owned(),
        }));
        points
    }

    fn advise(&self, job: &Job, refusals: &[Refusal], horizon: Horizon) -> Vec<Point> {
        let advisor = Advisor { cluster: &self.cluster, job: job.id, demand: &job.demand, horizon };
        let points: IndexSet<_> =
            refusals.iter().filter_map(|refusal| advisor.advise(refusal, self.detail(refusal))).collect();
        few(points.into_iter().collect(), &format!("reasons, which `qstat -j {}` lists", job.id))
    }

    fn detail(&self, refusal: &Refusal) -> Option<String> {
        match refusal {
            Refusal::Quota(scope) => {
                let counters = self.scheduler.quota_use().filter(|counter| counter.scope == *scope).map(|counter| {
                    let complex = &self.cluster.complexes[counter.complex];
                    let [used, limit] =
                        [counter.used, counter.limit].map(|number| format::value(complex.kind, &Value::Number(number)));
                    format!("{used} of {limit} {}", complex.name)
                });
                Some(join(counters, ", ")).filter(|text| !text.is_empty())
            }
            Refusal::Closed(id, _) => {
                let instance = &self.cluster.instances[*id];
                self.unreachable(&self.cluster.hosts[instance.host])
                    .or_else(|| self.switches.get(&instance.name)?.error.clone())
            }
            _ => None,
        }
    }

    pub(super) fn hopeless_jobs(&mut self) -> Vec<JobId> {
        let (situation, mut verdicts, scheduler) = (self.situation(), HashMap::default(), &mut self.scheduler);
        let mut is_hopeless = |job: &Job| {
            *verdicts
                .entry(Rc::clone(&job.demand))
                .or_insert_with(|| scheduler.explain(&job.demand, &situation, Horizon::Ever).is_err())
        };
        self.jobs.values().filter(|job| !job.tasks.waiting.is_empty() && is_hopeless(job)).map(|job| job.id).collect()
    }
}

/// Tasks that have ended alike share a sentence, and failures come first.
fn of_endings(endings: &[Ending]) -> Vec<Point> {
    let mut alike = IndexMap::<(bool, bool, String), Vec<std::ops::Range<u32>>>::new();
    for ending in endings {
        let how = match &ending.outcome {
            run::Outcome::Withdrawn => "deleted before it ran".to_owned(),
            run::Outcome::Failed { reason } => format!("never ran, since {reason}"),
            run::Outcome::Ran { deleted: true, .. } => "deleted while it ran".to_owned(),
            run::Outcome::Ran { reason: Some(reason), .. } => format!("failed: {reason}"),
            run::Outcome::Ran { status: Status::Exited(0), .. } => "succeeded".to_owned(),
            run::Outcome::Ran { status: Status::Exited(code), .. } => format!("failed with exit status {code}"),
            run::Outcome::Ran { status: Status::Signalled(signal), .. } => {
                format!("killed by SIG{}", signals::short_name(*signal))
            }
        };
        // A copy would meet the same limit, or lack the same predecessor.
        let is_hopeless = match &ending.outcome {
            run::Outcome::Ran { reason, .. } => reason.as_ref().is_some_and(|reason| reason.ends_with(" limit")),
            _ => true,
        };
        alike
            .entry((ending.outcome.failed(), ending.outcome.failed() && !is_hopeless, how))
            .or_default()
            .extend(ending.tasks.ranges());
    }
    alike.sort_by(|(left, ..), _, (right, ..), _| right.cmp(left));
    let Some(Ending { job, array, ended, .. }) = endings.last() else { return Vec::new() };
    let point = |((_, is_worth_retrying, how), ranges): ((bool, bool, String), Vec<_>)| {
        let point = Point::new(match array {
            Some(range) => format!("Tasks {:.200}: {how}.", range.describe(&ranges.into_iter().collect())),
            None => format!("It ended at {}: {how}.", format::listing_time(*ended)),
        });
        if is_worth_retrying { point.cured_by(format!("qspool submit --retry-failed {job}")) } else { point }
    };
    few(alike.into_iter().map(point).collect(), "kinds of end")
}
