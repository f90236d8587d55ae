//! Making a pass, and turning its decisions into runs.

use std::rc::Rc;
use std::time::Instant;

use super::{launch, mail, preempt, resource_ids, workers};
use crate::model::binding::{Binding, Core};
use crate::model::cache::{self, Watched};
use crate::model::config::Mode;
use crate::model::demand::Demand;
use crate::model::ending::{EndReason, Outcome};
use crate::model::ids::{JobId, RunId, TaskName};
use crate::model::job::Job;
use crate::model::launch::Effect;
use crate::model::refusal::{Horizon, Refusal};
use crate::model::remote::Remote;
use crate::model::run::{Grant, Run};
use crate::model::statistics::Counter;
use crate::ops::context::Context;
use crate::ops::{Failure, OpResult, config, scheduler_log, upkeep};
use crate::protocol::{Dispatched, request};
use crate::render::mail::RunEvent;
use crate::render::{ends, log, waiting};
use crate::state::{Inquiry, Spool};
use crate::store::Stored;
use crate::sys::socket::Peer;

/// A dispatcher's own pass ends after so many starts, so that commands have a turn. The next follows at once.
const MOST_STARTS: usize = 1024;
/// And after so many bytes of scripts and variables, since each launch has its own copy of them.
const MOST_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// A command has asked for it at this moment.
    Asked(Instant),
    Due,
}

pub(in crate::ops) fn dispatch(spool: &mut Spool, cx: &Context, _: &request::Dispatch) -> OpResult<Dispatched> {
    if spool.header.mode() == Mode::Manual {
        config::check_hosts_are_heard(spool)?;
    }
    upkeep::tick(spool)?;
    upkeep::catch_up(spool, cx.slice)?;
    if upkeep::is_behind(spool) {
        return Err(Failure::SliceOver);
    }
    pass(spool, Occasion::Asked(cx.received))
}

/// A dispatcher's pass: after a change, or because `schedule_interval` is over. Returns whether it made one.
pub fn pass_if_due(spool: &mut Spool, is_interval_over: bool) -> Stored<bool> {
    if !spool.scheduler().is_planned() {
        return Ok(false);
    }
    let is_wanted = spool.take_pass_request();
    let has_immediate = !spool.jobs.immediate().is_empty();
    let is_due = if has_immediate {
        is_wanted || is_interval_over
    } else {
        // While every queue is disabled, no submission is worth a pass of its own.
        (is_interval_over || (is_wanted && !spool.queues.are_all_disabled(spool.cluster())))
            && spool.scheduler().has_ready_jobs()
    };
    if is_due && let Err(Failure::Store(error)) = pass(spool, Occasion::Due) {
        return Err(error);
    }
    Ok(is_due)
}

/// One pass, through its durable commit.
fn pass(spool: &mut Spool, occasion: Occasion) -> OpResult<Dispatched> {
    let began = Instant::now();
    let (most_starts, asked) = match occasion {
        Occasion::Asked(asked) => (usize::MAX, asked),
        Occasion::Due => (MOST_STARTS, began),
    };
    let decisions = spool.decide(most_starts);
    let preempted = preempt::push_victims_out(spool)?;
    let (decided, decided_starts) = (began.elapsed(), decisions.starts.len());
    let with_demand =
        |(id, grant)| Some(Start { demand: spool.offered_demand(spool.jobs.get(id)?).clone(), id, grant });
    let starts = Vec::from_iter(decisions.starts.into_iter().filter_map(with_demand));
    // A pass that somebody asked for first learns which GPUs are busy, so that it is made whole or tried again.
    if occasion != Occasion::Due {
        for Start { demand, grant, .. } in &starts {
            resource_ids::choose(spool, demand, grant, asked)?;
        }
    }
    let (mut dispatched, mut is_complete) =
        (Dispatched { preempted, ..Dispatched::default() }, decided_starts < most_starts);
    let (mut bytes, mut last_job, mut has_new_offers) = (0, None, false);
    for decided in &starts {
        let continues_group = last_job.replace(decided.id) == Some(decided.id) && decided.demand.is_concurrent();
        if occasion == Occasion::Due && bytes > MOST_BYTES && !continues_group {
            is_complete = false;
            break;
        }
        match start(spool, decided, occasion, asked) {
            Ok(Some(Started { task, job_name, size })) => {
                has_new_offers |= spool.jobs.get(decided.id).is_some_and(|job| !job.raised_requests().is_empty());
                dispatched.started.push((task, job_name, decided.grant.clone()));
                bytes += size;
            }
            Ok(None) => {}
            Err(Failure::Needs(inquiry)) => {
                spool.lookups.want(inquiry);
                is_complete = false;
            }
            Err(failure) => return Err(failure),
        }
    }
    let has_started = |job| dispatched.started.iter().any(|(task, ..)| task.job == job);
    let is_put_off = |job| starts.iter().any(|start| start.id == job) && !has_started(job);
    spool.backfilling.follow_pass(decisions.firsts_in_line, is_put_off);
    for job in decisions.deferred {
        spool.defer(job);
    }
    // The starts themselves are no cause for another pass. But one that they have made impossible may find another place.
    spool.take_pass_request();
    let started = dispatched.started.len();
    let has_left_some = started < decided_starts || started >= most_starts || has_new_offers;
    if decisions.is_unfinished || started > 0 && (has_left_some || spool.cluster().has_share_caps()) {
        spool.ask_for_pass();
    }
    if is_complete {
        give_up_on_immediate_jobs(spool)?;
    }
    if occasion == Occasion::Due {
        workers::size_pools_if_due(spool)?
    } else {
        workers::size_pools(spool)?
    }
    upkeep::save(spool)?;
    if occasion != Occasion::Due || spool.cluster().policy.profile {
        dispatched.profile =
            log::profile(spool.now(), spool.header.host(), decisions.counts, started, decided, began.elapsed());
        scheduler_log::write_to_log(spool, &dispatched.profile);
    }
    Ok(dispatched)
}

/// What the pass has decided for one task.
struct Start {
    id: JobId,
    /// The job's, unless `-retry` has raised it.
    demand: Rc<Demand>,
    grant: Grant,
}

struct Started {
    task: TaskName,
    job_name: String,
    /// Of its details, in bytes.
    size: usize,
}

/// Starts the job's first ready task, unless there is no room for it after all.
fn start(spool: &mut Spool, decided: &Start, occasion: Occasion, asked: Instant) -> OpResult<Option<Started>> {
    let &Start { id, ref demand, ref grant } = decided;
    let Some(job) = spool.jobs.get(id) else { return Ok(None) };
    let Some(position) = spool.next_task(job, demand) else { return Ok(None) };
    let host = &grant.master.instance.host;
    if spool.shortage_on(host).is_some() {
        return Ok(None);
    }
    let resource_ids = resource_ids::choose(spool, demand, grant, asked)?;
    let task = job.range().task_at(position);
    let is_remote = spool.cluster().host(host).is_some_and(|host| host.route.is_some());
    let details = if is_remote { spool.store.details(id)? } else { spool.store.details_for(id, task)? };
    let now = spool.now();
    let owner = Peer { uid: details.origin.uid, gid: details.origin.gid };
    // An old look-up serves while a new one is made.
    let renewal = spool.account_of(owner, asked).err();
    if renewal.is_some() && occasion == Occasion::Due && !spool.lookups.has_account(owner) {
        return Err(Inquiry::Account(owner).into());
    }
    let serial = spool.header.take_run_serial();

    let cores = match &details.binding {
        Some(binding) => choose_cores(spool, job, binding, grant).unwrap_or_default(),
        None => Vec::new(),
    };
    let run = Run {
        restarted: job.tasks.restarted.contains(position),
        cores,
        resource_ids,
        displaced: is_remote,
        remote: is_remote.then(|| Remote { ticket: getrandom::u64().unwrap_or(serial), ..Remote::default() }),
        ..Run::new(RunId { job: id, task, serial }, now, spool.header.boot(), demand.clone(), grant.clone())
    };
    let started =
        Started { task: job.task_name(task), job_name: job.attributes.name.to_string(), size: details.size() };
    let is_first_try = !run.restarted && !job.tasks.tried.contains(position);
    let waited = now.seconds() - job.submitted.seconds();
    let mail = mail::of(spool, job, &run, &details, RunEvent::Started);
    if is_remote {
        spool.outbox.wake_link(&run.link());
    } else if let Some(launch) = launch::describe(spool, job, &run, details) {
        spool.outbox.add(Effect::Launch(Box::new(launch)));
    }
    if let Some(mail) = mail {
        spool.outbox.add(mail);
    }
    if let Some(inquiry) = renewal {
        spool.lookups.want(inquiry);
    }
    if is_first_try {
        spool.count(Counter::Started, 1);
        spool.count(Counter::TimeToStart, waited.try_into().unwrap_or(0));
    }
    spool.add_run(run);
    Ok(Some(started))
}

/// Within the cache domain that suits the job best, if that has enough.
fn choose_cores(spool: &Spool, job: &Job, binding: &Binding, grant: &Grant) -> Option<Vec<Core>> {
    let host = spool.cluster().host(&grant.master.instance.host)?;
    let (slots, taken, processors) =
        (grant.slots_on_master_host(), spool.runs.bound_cores(host), spool.processors(host));
    let domain = spool.scheduler().best_domain(&host.name, slots, spool.cache_demand(job));
    let choose = |cores: &[Core]| binding.strategy.choose(cores, &taken, slots);
    domain.and_then(|domain| choose(&processors.cores_in(domain))).or_else(|| choose(processors.cores))
}

/// Those whose owner's jobs are paused have not had their pass yet.
fn give_up_on_immediate_jobs(spool: &mut Spool) -> Stored {
    for id in spool.jobs.immediate().clone().iter() {
        let Some(job) = spool.jobs.get(id).filter(|job| !spool.scheduler().is_paused(&job.demand.owner)) else {
            continue;
        };
        let waiting = job.tasks.waiting.clone();
        if !waiting.is_empty() {
            let (demand, situation) = (job.demand.clone(), spool.situation());
            // A session waits for a worker as it would for Slurm, and for a new partition's first answer.
            if demand.attached && (spool.scheduler().lacks_only_a_worker(&demand, &situation) || awaits_slurm(spool)) {
                continue;
            }
            let reason = match spool.refusals(&demand, &situation, Horizon::Ever) {
                None => ends::reason(EndReason::NoRoomAtOnce),
                Some(mut refusals) => {
                    refusals.retain(|refusal| !matches!(refusal, Refusal::NotRequested(_)));
                    refusals.sort_by_key(Refusal::remoteness);
                    let obstacles = waiting::obstacles(&refusals, spool.cluster(), &demand);
                    let nearest = if refusals.is_empty() { None } else { obstacles.first() };
                    ends::reason(EndReason::NoRoomEver(nearest.map(String::as_str)))
                }
            };
            spool.end_tasks(
                id,
                waiting,
                Outcome::Failed { reason, was_immediate: true, was_spared: false, needed: None },
                None,
            )?;
        }
        spool.jobs.forget_immediate(id);
    }
    Ok(())
}

fn awaits_slurm(spool: &Spool) -> bool {
    let mut partitions = spool.cluster().hosts.iter().filter(|host| host.capabilities().has_own_scheduler);
    partitions.any(|host| spool.hosts.contact(&host.name).is_none())
}

/// The runs on this machine, for the cache sampler.
pub fn watched_runs(spool: &Spool) -> Vec<Watched> {
    spool.runs.iter().filter(|run| run.remote.is_none()).filter_map(|run| watched(spool, run)).collect()
}

pub(super) fn watched(spool: &Spool, run: &Run) -> Option<Watched> {
    let class = cache::class(&run.demand, &spool.jobs.get(run.id.job)?.attributes.name);
    Some(Watched { run: run.id, class, cpus: run.threads() })
}
