//! What a job's tasks wait for, and where they run.

use std::time::Duration;

use index_vec::IndexVec;

use super::{few, narrowed};
use crate::model::config::Mode;
use crate::model::finding::{Detail, Finding, MOST_SPELT_OUT, Omitted};
use crate::model::holds::Holds;
use crate::model::ids::InstanceId;
use crate::model::job::{Dependency, DependencyKind, Job, Phase, TaskState};
use crate::model::pattern;
use crate::model::queue::Condition;
use crate::model::refusal::{Horizon, Refusal};
use crate::model::run::Run;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::worker::Worker;
use crate::ops::query::{rows, workers};
use crate::ops::run;
use crate::sched::Situation;
use crate::state::Spool;

/// So many closed queues are looked at.
const MOST_CLOSURES: usize = 100;

pub(super) fn of_live_job(spool: &mut Spool, job: &Job, range: Option<TaskRange>) -> Vec<Finding> {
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
            _ if run.is_preempted() => Finding::MakingWay(task),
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
    let retried = tasks.first().and_then(|position| of_retried(spool, job, position));
    let is_paused = matches!(retried, Some(Finding::Retried { end_of_pause: Some(_), .. }));
    found.extend(retried);
    let job = &Job { demand: spool.offered_demand(job).clone(), ..job.clone() };
    if let Some(refusals) = spool.refusals(&job.demand, situation, Horizon::Ever) {
        found.push(Finding::CanNeverRun);
        found.extend(of_hopeless(spool, job, refusals, situation));
    } else if state.phase == Phase::Waiting && state.holds.is_empty() && !is_paused {
        found.extend(of_ready(spool, job, situation));
    }
    found
}

fn of_retried(spool: &Spool, job: &Job, position: u32) -> Option<Finding> {
    let retries = Some(job.tasks.retries_of(position)).filter(|retries| *retries > 0)?;
    Some(Finding::Retried {
        attempt: retries + 1,
        attempts: job.attributes.max_retries.max(retries) + 1,
        end_of_pause: job.tasks.pauses(spool.now()).find(|(_, tasks)| tasks.contains(position)).map(|(end, _)| end),
        raised: job.raised_requests_of(position).unwrap_or_default().to_vec(),
    })
}

fn of_hopeless(spool: &Spool, job: &Job, mut refusals: Vec<Refusal>, situation: &Situation) -> Vec<Finding> {
    let (cluster, demand) = (spool.cluster(), &job.demand);
    let asked = Vec::from_iter(demand.hard.queues.iter().chain(&demand.master_queues).chain(&demand.slave.queues));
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
        refusals.retain(|refusal| has_nowhere || !matches!(refusal, Refusal::TooFewSlots(_, 0)));
        refusals.sort_by_key(Refusal::remoteness);
        found.push(obstacles(spool, Horizon::Ever, refusals, situation));
    }
    found
}

fn of_predecessors(spool: &mut Spool, job: &Job, holds: Holds, situation: &Situation) -> Vec<Finding> {
    let (mut found, mut all) = (Vec::new(), 0);
    for dependency in &job.attributes.dependencies {
        let kind = dependency.kind;
        if !holds.contains(if kind.is_task_by_task() { Holds::TASKS } else { Holds::JOBS }) {
            continue;
        }
        let mut predecessors = spool.jobs.predecessors(&Dependency { tasks: Vec::new(), ..dependency.clone() });
        if !dependency.tasks.is_empty() {
            predecessors.add_all(&spool.awaited_tasks(job).map(|(id, _)| *id).collect());
        }
        all += predecessors.len();
        for id in predecessors.iter().take(MOST_SPELT_OUT + 1) {
            let Some(other) = spool.jobs.get(id) else { continue };
            let name = other.attributes.name.to_string();
            let demand = other.demand.clone();
            let is_waiting = !other.tasks.waiting.is_empty();
            let is_hopeless = is_waiting && spool.refusals(&demand, situation, Horizon::Ever).is_some();
            let tasks = spool.awaited_tasks(job).find(|(array, _)| *array == id).map(|(_, tasks)| *tasks);
            found.push(Finding::WaitsFor {
                job: id,
                tasks: if kind == DependencyKind::Success { tasks } else { None },
                name,
                kind,
                is_hopeless,
            });
        }
    }
    few(found, all, Omitted::Predecessors)
}

fn of_ready(spool: &mut Spool, job: &Job, situation: &Situation) -> Vec<Finding> {
    if job.demand.is_concurrent() && spool.ready_tasks(job) != job.tasks.waiting {
        return vec![Finding::AwaitsOtherTasks];
    } else if spool.room_for_tasks(job) == 0 {
        let of_cluster = spool.cluster().settings.max_running_tasks.unwrap_or(u32::MAX);
        return vec![Finding::TaskLimit(job.attributes.max_running.filter(|own| *own < of_cluster))];
    }
    let victims =
        spool.claims.of(job.id).flat_map(|claim| &claim.victims).filter(|run| spool.runs.get(**run).is_some());
    let victims = Vec::from_iter(victims.take(MOST_SPELT_OUT).map(|run| spool.task_of(*run)));
    if !victims.is_empty() {
        return vec![Finding::AwaitsVictims(victims)];
    }
    let (mut found, mut has_chance) = (Vec::new(), true);
    match spool.refusals(&job.demand, situation, Horizon::Now) {
        None => found.extend(spool.deferral(job).map(Finding::Deferred)),
        Some(everywhere) => {
            // What stands in the way where it could never run is of no interest, so those instances count as closed.
            let possible = spool.possible_instances(&job.demand);
            let condition =
                |(id, condition): (InstanceId, &Condition)| if possible[id] { *condition } else { Condition::DISABLED };
            let conditions = situation.conditions.iter_enumerated().map(condition).collect();
            let narrowed = Situation { conditions, ..situation.clone() };
            let mut refusals = closures_that_concern(spool, &possible, situation);
            refusals.extend(spool.refusals(&job.demand, &narrowed, Horizon::Now).unwrap_or(everywhere));
            refusals.sort_by_key(|refusal| (refusal.remoteness(), matches!(refusal, Refusal::Full(_))));
            let is_too_long = |refusal: &Refusal| matches!(refusal, Refusal::Closes { fits_later: false, .. });
            has_chance = !refusals.iter().all(is_too_long) || refusals.is_empty();
            // That the job has not asked for a queue is no news to its owner.
            refusals.retain(|refusal| !matches!(refusal, Refusal::NotRequested(_)));
            let of_workers = of_workers(spool, job, &refusals);
            let of_reservation = of_reservation(spool, job, &refusals);
            if !refusals.is_empty() {
                found.push(obstacles(spool, Horizon::Now, refusals, situation));
            }
            found.extend(of_reservation);
            found.extend(of_workers);
            let queues = spool.scheduler().victim_queues_of(&job.demand);
            found.extend(
                (!queues.is_empty()).then(|| Finding::MayPreempt(queues, spool.cluster().policy.preemption.after)),
            );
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

fn of_reservation(spool: &Spool, job: &Job, refusals: &[Refusal]) -> Option<Finding> {
    /// Runs without a limit are taken to end in more than a century.
    const BEYOND_KNOWING: Duration = Duration::from_secs(50 * 365 * 86_400);
    let (scheduler, now) = (spool.scheduler(), spool.now());
    if scheduler.has_reserved_for(job.id) {
        return Some(Finding::FirstInLine);
    } else if !refusals.contains(&Refusal::SetAside) {
        return None;
    }
    let (first, start) = scheduler.reserved_ahead_of(&scheduler.needs(&job.demand), now)?;
    Some(Finding::BehindReservation(first, (start.since(now) < BEYOND_KNOWING).then_some(start)))
}

/// On the hosts where it lacks a worker.
fn of_workers(spool: &Spool, job: &Job, refusals: &[Refusal]) -> Vec<Finding> {
    let (mut found, cluster) = (Vec::new(), spool.cluster());
    for (id, host) in cluster.hosts.iter_enumerated() {
        let Some(pool) = host.pool() else { continue };
        if !refusals.contains(&Refusal::NoWorker(id)) {
            continue;
        }
        let own = Vec::from_iter(spool.workers.on(&host.name).filter(|worker| worker.tenant.owns(&job.demand)));
        let finding = |worker: &&Worker| Finding::Worker(Box::new(workers::status(spool, worker)));
        found.extend(few(own.iter().take(MOST_SPELT_OUT + 1).map(finding).collect(), own.len(), Omitted::Workers));
        if own.is_empty() && spool.workers.on(&host.name).count() >= pool.most as usize {
            found.push(Finding::WorkersAreOthers(host.name.clone(), pool.most));
        }
        let streak = spool.workers.streak(&host.name, &job.demand.owner);
        found.extend(streak.map(|streak| Finding::WorkersFail(Box::new(streak.clone()))));
    }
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
                (None, None) => match (spool.queues.drain(&instance.name.host), spool.queues.note(&instance.name)) {
                    (Some(drain), _) if drain.pending(situation.now).is_none() => Detail::Drained(drain.note.clone()),
                    (_, Some(note)) if note.reason.is_some() => Detail::Disabled(note.clone()),
                    _ => Detail::None,
                },
            }
        }
        Refusal::Drains(host, _) => spool
            .queues
            .drain(&spool.cluster().hosts[*host].name)
            .map_or(Detail::None, |drain| Detail::Drained(drain.note.clone())),
        _ => Detail::None,
    };
    let with_detail = |refusal| {
        let detail = detail(&refusal);
        (refusal, detail)
    };
    Finding::Obstacles(horizon, refusals.into_iter().map(with_detail).collect())
}
