//! `qspool why`: what a job waits for, or how it has ended. It asks the pass's own checks.

use std::rc::Rc;

use index_vec::IndexVec;
use indexmap::IndexMap;

use super::{rows, waiters};
use crate::model::collections::SortIndirectly;
use crate::model::config::Mode;
use crate::model::finding::{Detail, End, Finding, MOST_SPELT_OUT, Omitted};
use crate::model::holds::Holds;
use crate::model::ids::{InstanceId, JobId};
use crate::model::job::{Dependency, DependencyKind, Job, Phase, TaskState};
use crate::model::pattern;
use crate::model::queue::{Condition, Limited};
use crate::model::refusal::{Horizon, Refusal};
use crate::model::run::{Ending, Outcome, Run};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::{Failure, LongOperation, OpResult, Step, deny, run};
use crate::protocol::{Denial, Explanation, request};
use crate::render::asker::Asker;
use crate::render::findings;
use crate::sched::Situation;
use crate::state::Spool;
use crate::sys::signals::Signal;

/// So many closed queues are looked at.
const MOST_CLOSURES: usize = 100;

/// It reads the job's endings in slices, and looks at the rest in the last.
pub(in crate::ops) struct Explainer {
    id: JobId,
    range: Option<TaskRange>,
    endings: EndingsOfJob,
    past: Past,
}

/// What the endings of the tasks in question come to.
#[derive(Default)]
struct Past {
    name: Option<String>,
    alike: IndexMap<End, Alike>,
    last: Option<Ending>,
}

/// Tasks that have ended in one way.
struct Alike {
    tasks: TaskSet,
    first: Ending,
    peak: Option<(Limited, f64)>,
}

pub(in crate::ops) fn why(_: &mut Spool, _: &Context, &request::Why(id, range): &request::Why) -> OpResult<Explainer> {
    Ok(Explainer { id, range, endings: EndingsOfJob::new(id), past: Past::default() })
}

impl LongOperation for Explainer {
    type Reply = Explanation;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Explanation>> {
        let (id, range) = (self.id, self.range);
        self.endings.read(spool, cx, |ending| self.past.add(ending, range))?;
        // Who is ahead depends on who can run at all, which the plans say.
        spool.plan_categories(cx.slice);
        if !spool.scheduler().is_planned() {
            return Err(Failure::SliceOver);
        }
        let job = spool.jobs.get(id).cloned();
        let name = job
            .as_ref()
            .map(|job| job.attributes.name.clone())
            .or(self.past.name.take())
            .ok_or(Denial::JobNotRemembered(id))?;
        let mut found = job.as_ref().map_or(Vec::new(), |job| of_live_job(spool, job, range));
        let is_over = found.is_empty();
        found.extend(self.past.findings(can_be_retried(spool, id)?));
        if let Some(range) = range
            && found.is_empty()
        {
            return deny(Denial::NoTaskInRange(id, range));
        }
        let failures = self.past.alike.iter().filter(|(how, _)| how.is_failure()).take(MOST_SPELT_OUT + 1);
        let mut logged = Vec::from_iter(failures.map(|(_, alike)| &alike.first));
        if logged.is_empty() && is_over {
            logged.extend(&self.past.last);
        }
        let mut logs = logged.into_iter().filter_map(waiters::log_of);
        let owner = job.as_ref().map(|job| &job.demand.owner).or(self.past.last.as_ref().map(|ending| &ending.owner));
        let asker = Asker {
            name: &cx.caller.name,
            rank: cx.caller.rank,
            is_owner: owner.is_some_and(|owner| cx.caller.owns(owner)),
        };
        let demand = job.map_or_else(Rc::default, |job| job.demand);
        let points = findings::points(&found, id, &demand, spool.cluster(), asker);
        Ok(Step::End(Explanation { id, name, points, log: logs.next(), further_logs: logs.collect() }))
    }
}

fn can_be_retried(spool: &Spool, id: JobId) -> OpResult<bool> {
    let retired = spool.store.failed_job(id)?;
    Ok(spool.jobs.get(id).or(retired.as_deref()).is_some_and(|job| !job.demand.attached))
}

fn peak_of(ending: &Ending) -> Option<(Limited, f64)> {
    let (Outcome::Ran { began, .. }, Some(traces)) = (&ending.outcome, &ending.traces) else { return None };
    let used = match traces.exceeded? {
        Limited::RunTime => ending.ended.since(*began).as_secs_f64().round(),
        Limited::Cpu => traces.usage.cpu().round(),
        Limited::Resident => traces.usage.max_resident,
        Limited::Virtual => traces.usage.max_virtual_memory,
        _ => return None,
    };
    traces.exceeded.zip(Some(used).filter(|used| *used > 0.0))
}

/// A program that is refused memory often crashes.
fn address_space_of(ending: &Ending) -> Option<Finding> {
    let Outcome::Ran { status, is_over_limit: false, deleted: false, .. } = ending.outcome else { return None };
    let signal = Signal::try_from(i32::from(status.code()) - 128).ok()?;
    let limit = ending.traces.as_ref()?.address_space?;
    matches!(signal, Signal::SIGSEGV | Signal::SIGABRT | Signal::SIGBUS).then_some(Finding::AddressSpace(limit))
}

/// A job that is no array has its one task whatever the range.
fn narrowed(tasks: TaskSet, array: Option<TaskRange>, range: Option<TaskRange>) -> TaskSet {
    match array.zip(range) {
        Some((array, range)) if tasks.count() == 1 => {
            if tasks.numbers().all(|at| range.position_of(array.task_at(at)).is_some()) {
                tasks
            } else {
                TaskSet::default()
            }
        }
        Some((array, range)) => tasks.and(&array.select(range)),
        None => tasks,
    }
}

/// `all` is how many there are, of which `first` has at least as many as may be spelt out.
fn few(mut first: Vec<Finding>, all: usize, what: Omitted) -> Vec<Finding> {
    if all > MOST_SPELT_OUT + 1 {
        first.truncate(MOST_SPELT_OUT);
        first.push(Finding::More(all - MOST_SPELT_OUT, what));
    }
    first
}

impl Past {
    fn add(&mut self, mut ending: Ending, range: Option<TaskRange>) {
        self.name.get_or_insert_with(|| ending.name.clone());
        ending.tasks = narrowed(ending.tasks, ending.array, range);
        if ending.tasks.is_empty() {
            return;
        }
        let how = match &ending.outcome {
            Outcome::Withdrawn => End::Withdrawn(ending.error.clone()),
            Outcome::Failed { reason, .. } => End::NeverRan(reason.clone()),
            Outcome::Ran { deleted: true, .. } => End::DeletedWhileRunning,
            Outcome::Ran { reason: Some(reason), is_over_limit, .. } => {
                End::Spoiled { reason: reason.clone(), is_over_limit: *is_over_limit }
            }
            Outcome::Ran { status, .. } => End::Exited(*status),
        };
        let alike = self.alike.entry(how).or_insert_with(|| Alike {
            tasks: TaskSet::default(),
            first: ending.clone(),
            peak: None,
        });
        alike.tasks.add(&ending.tasks);
        alike.peak = alike.peak.into_iter().chain(peak_of(&ending)).max_by(|left, right| left.1.total_cmp(&right.1));
        self.last = Some(ending);
    }

    /// Failures come first.
    fn findings(&self, can_be_retried: bool) -> Vec<Finding> {
        let Some(last) = &self.last else { return Vec::new() };
        let mut alike = Vec::from_iter(&self.alike);
        alike.sort_indirectly_by_key(|(how, _)| !how.is_failure());
        let finding = |(how, Alike { tasks, peak, .. }): (&End, &Alike)| Finding::Ended {
            how: how.clone(),
            tasks: last.array.map(|array| (array, tasks.clone())),
            at: last.ended,
            peak: *peak,
            can_be_retried,
        };
        let mut found =
            few(alike.into_iter().take(MOST_SPELT_OUT + 1).map(finding).collect(), self.alike.len(), Omitted::Ends);
        found.extend(self.alike.values().find_map(|alike| address_space_of(&alike.first)));
        found
    }
}

fn of_live_job(spool: &mut Spool, job: &Job, range: Option<TaskRange>) -> Vec<Finding> {
    let situation = spool.situation();
    let array = job.attributes.array;
    let mut found = Vec::new();
    for (state, tasks) in spool.waiting_groups(job) {
        let tasks = narrowed(tasks, array, range);
        if !tasks.is_empty() {
            found.extend(of_waiting(spool, job, state, tasks, &situation));
        }
    }
    let suspensions = run::suspensions(spool, &situation);
    let finding = |run: &&Run| {
        let task = job.task_name(run.id.task);
        let instance = run.grant.master.instance.clone();
        match (rows::remote_run(spool, run), suspensions.get(&run.id)) {
            (Some(remote), _) => Finding::Remote(Box::new(remote)),
            _ if run.stop_reason.is_some() => Finding::Stopping(task),
            (None, Some(cause)) => Finding::Suspended(task, *cause, instance),
            (None, None) => Finding::Running(task, instance, run.started),
        }
    };
    let runs = Vec::from_iter(
        spool.runs.of(job.id).filter(|run| !narrowed(job.range().only(run.id.task), array, range).is_empty()),
    );
    found.extend(few(runs.iter().take(MOST_SPELT_OUT + 1).map(finding).collect(), runs.len(), Omitted::Runs));
    found
}

fn of_waiting(spool: &mut Spool, job: &Job, state: TaskState, tasks: TaskSet, situation: &Situation) -> Vec<Finding> {
    let mut found = Vec::from_iter(job.attributes.array.map(|array| Finding::TasksWait(array, tasks.clone())));
    if state.phase == Phase::Error {
        let errors = job.tasks.errors.iter().filter(|(_, parked)| parked.overlaps(&tasks));
        found.extend(errors.take(MOST_SPELT_OUT).map(|(reason, _)| Finding::InError(reason.clone())));
    }
    found.extend((state.holds & (Holds::USER | Holds::OPERATOR | Holds::SYSTEM)).iter().map(Finding::Held));
    found.extend(of_predecessors(spool, job, state.holds, situation));
    if state.holds.contains(Holds::TIME) {
        found.extend(spool.start_time(job).map(Finding::StartTime));
    }
    if let Some(refusals) = spool.refusals(&job.demand, situation, Horizon::Ever) {
        found.push(Finding::CanNeverRun);
        found.extend(of_hopeless(spool, job, refusals, situation));
    } else if state.phase == Phase::Waiting && state.holds.is_empty() {
        found.extend(of_ready(spool, job, situation));
    }
    found
}

fn of_hopeless(spool: &Spool, job: &Job, mut refusals: Vec<Refusal>, situation: &Situation) -> Vec<Finding> {
    let (cluster, asked) = (spool.cluster(), &job.demand.hard.queues);
    let is_asked_for = |queue: &&String| asked.is_empty() || asked.iter().any(|wanted| pattern::matches(wanted, queue));
    let has_no_host = |queue: &&String| cluster.instances.iter().all(|instance| instance.name.queue != **queue);
    refusals.retain(|refusal| !matches!(refusal, Refusal::NotRequested(_)));
    let has_nowhere = refusals.iter().all(|refusal| matches!(refusal, Refusal::TooFewSlots(_, 0)));
    let mut found = Vec::new();
    if has_nowhere || !asked.is_empty() {
        let empty = cluster.queues.iter().filter(is_asked_for).filter(has_no_host).take(MOST_SPELT_OUT);
        found.extend(empty.cloned().map(Finding::QueueWithoutHosts));
    }
    if refusals.is_empty() && found.is_empty() {
        found.push(Finding::NoInstance);
    } else if !has_nowhere || found.is_empty() {
        refusals.sort_by_key(Refusal::remoteness);
        found.push(obstacles(spool, Horizon::Ever, refusals, situation));
    }
    found
}

fn of_predecessors(spool: &mut Spool, job: &Job, holds: Holds, situation: &Situation) -> Vec<Finding> {
    let (mut found, mut all) = (Vec::new(), 0);
    for dependency in &job.attributes.dependencies {
        let kind = dependency.kind;
        if !holds.contains(if kind == DependencyKind::EachTask { Holds::TASKS } else { Holds::JOBS }) {
            continue;
        }
        let mut predecessors = spool.jobs.predecessors(&Dependency { tasks: Vec::new(), ..dependency.clone() });
        if !dependency.tasks.is_empty() {
            predecessors.add_all(&spool.awaited_tasks(job).map(|(id, _)| *id).collect());
        }
        all += predecessors.len();
        for id in predecessors.iter().take(MOST_SPELT_OUT + 1) {
            let Some(other) = spool.jobs.get(id) else { continue };
            let name = other.attributes.name.clone();
            let demand = other.demand.clone();
            let is_waiting = !other.tasks.waiting.is_empty();
            let is_hopeless = is_waiting && spool.refusals(&demand, situation, Horizon::Ever).is_some();
            found.push(Finding::WaitsFor { job: id, name, kind, is_hopeless });
        }
    }
    few(found, all, Omitted::Predecessors)
}

fn of_ready(spool: &mut Spool, job: &Job, situation: &Situation) -> Vec<Finding> {
    if spool.room_for_tasks(job) == 0 {
        let of_cluster = spool.cluster().settings.max_running_tasks.unwrap_or(u32::MAX);
        return vec![Finding::TaskLimit(job.attributes.max_running.filter(|own| *own < of_cluster))];
    }
    // What stands in the way where it could never run is of no interest, so those instances count as closed.
    let possible = spool.possible_instances(&job.demand);
    let condition =
        |(id, condition): (InstanceId, &Condition)| if possible[id] { *condition } else { Condition::DISABLED };
    let narrowed =
        Situation { now: situation.now, conditions: situation.conditions.iter_enumerated().map(condition).collect() };
    let (mut found, mut has_chance) = (Vec::new(), true);
    match spool.refusals(&job.demand, situation, Horizon::Now) {
        None => found.extend(spool.deferral(job).map(Finding::Deferred)),
        Some(everywhere) => {
            let mut refusals = closures_that_concern(spool, &possible, situation);
            refusals.extend(spool.refusals(&job.demand, &narrowed, Horizon::Now).unwrap_or(everywhere));
            refusals.sort_by_key(|refusal| (refusal.remoteness(), matches!(refusal, Refusal::Full(_))));
            let is_too_long = |refusal: &Refusal| matches!(refusal, Refusal::Closes { fits_later: false, .. });
            has_chance = !refusals.iter().all(is_too_long) || refusals.is_empty();
            // That the job has not asked for a queue is no news to its owner.
            refusals.retain(|refusal| !matches!(refusal, Refusal::NotRequested(_)));
            if !refusals.is_empty() {
                found.push(obstacles(spool, Horizon::Now, refusals, situation));
            }
        }
    }
    let (timers, now) = (spool.jobs.timers(), spool.now());
    if timers.is_resting(job.id, now) || timers.resting_tasks(job.id, now).next().is_some() {
        found.push(Finding::Resting);
    }
    if spool.header.mode() == Mode::Manual {
        found.push(Finding::ManualMode);
    } else if found.is_empty() {
        found.push(Finding::StartsNext);
    }
    let (count, first) = spool.scheduler().ahead(job.id, &job.demand, job.submitted, now);
    found.extend(has_chance.then_some(Finding::Ahead(count, first)));
    found
}

fn closures_that_concern(spool: &Spool, possible: &IndexVec<InstanceId, bool>, situation: &Situation) -> Vec<Refusal> {
    let concerns_it = |closure: &Refusal| match closure {
        Refusal::Closed(instance, _) | Refusal::Full(instance) => possible[*instance],
        _ => true,
    };
    spool.scheduler().closures(situation).into_iter().filter(concerns_it).take(MOST_CLOSURES).collect()
}

fn obstacles(spool: &Spool, horizon: Horizon, mut refusals: Vec<Refusal>, situation: &Situation) -> Finding {
    refusals.dedup();
    let mut quotas = foldhash::HashMap::<_, Vec<_>>::default();
    if refusals.iter().any(|refusal| matches!(refusal, Refusal::Quota(_))) {
        for counter in spool.scheduler().quota_use() {
            quotas.entry(counter.scope).or_default().push((counter.complex, counter.used, counter.limit));
        }
    }
    let detail = |refusal: &Refusal| match refusal {
        Refusal::Quota(scope) => quotas.get(scope).cloned().map_or(Detail::None, Detail::Counters),
        Refusal::Closed(id, _) if situation.conditions[*id].is_empty() => Detail::LoadAdjustments,
        Refusal::Closed(id, _) => {
            let (cluster, instance) = (spool.cluster(), &spool.cluster().instances[*id]);
            match (spool.hosts.unreachable(&cluster.hosts[instance.host]), spool.queues.error(&instance.name)) {
                (Some(why), _) => Detail::Unreachable(why),
                (None, Some(why)) => Detail::QueueError(why.clone()),
                (None, None) => Detail::None,
            }
        }
        _ => Detail::None,
    };
    let with_detail = |refusal| {
        let detail = detail(&refusal);
        (refusal, detail)
    };
    Finding::Obstacles(horizon, refusals.into_iter().map(with_detail).collect())
}
