//! Which runs are suspended, and the orders that their shepherds need for it.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{links, mail};
use crate::model::cluster::Cluster;
use crate::model::collections::SortIndirectly;
use crate::model::ids::{InstanceName, RunId};
use crate::model::job::Suspension;
use crate::model::launch::{Effect, Order};
use crate::model::queue::{Condition, Subordinate, Subordinates};
use crate::model::run::Run;
use crate::render::mail::RunEvent;
use crate::sched::Situation;
use crate::state::Spool;
use crate::store::Stored;

pub(in crate::ops) type Suspensions = HashMap<RunId, Suspension>;

pub(in crate::ops) fn suspensions(spool: &Spool, situation: &Situation) -> Suspensions {
    let (cluster, mut suspensions) = (spool.cluster(), Suspensions::default());
    let stops_any = situation.conditions.iter().any(|condition| condition.intersects(Condition::STOPS_JOBS));
    for run in spool.runs.iter() {
        if run.suspended {
            suspensions.insert(run.id, Suspension::Job);
        } else if stops_any && cluster.stops(&run.grant, &situation.conditions) {
            suspensions.insert(run.id, Suspension::Queue);
        } else if run.throttled {
            suspensions.insert(run.id, Suspension::Threshold);
        }
    }
    if cluster.has_subordinates {
        for instance in &cluster.instances {
            make_way(spool, &instance.name, &mut suspensions);
        }
    }
    suspensions
}

/// The runs in an instance, oldest first, with their slots there.
fn occupants<'a>(spool: &'a Spool, instance: &InstanceName) -> Vec<(&'a Run, u32)> {
    let with_slots = |run: &'a Run| Some((run, run.grant.shares().find(|share| share.instance == *instance)?.slots));
    let mut runs = Vec::from_iter(spool.runs.using(&instance.host).filter_map(with_slots));
    runs.sort_indirectly_by_key(|(run, _)| run.id.serial);
    runs
}

fn slotwise<'a>(cluster: &'a Cluster, instance: &InstanceName) -> Option<(u32, &'a [Subordinate])> {
    match &cluster.instance(instance)?.settings.subordinates {
        Subordinates::BySlot { slots, queues } => Some((*slots, queues)),
        Subordinates::Whole(_) => None,
    }
}

/// Slot-wise subordination: suspends jobs below an instance until its tree is within its limit.
fn make_way(spool: &Spool, top: &InstanceName, suspensions: &mut Suspensions) {
    let Some((limit, children)) = slotwise(spool.cluster(), top) else { return };
    let beside = |queue: &Subordinate| InstanceName { queue: queue.queue.clone(), host: top.host.clone() };
    let mut below = Vec::<(u32, &Subordinate)>::new();
    let mut unvisited = Vec::from_iter(children.iter().map(|child| (1, child)));
    while let Some((depth, queue)) = unvisited.pop() {
        if below.iter().all(|(_, seen)| seen.queue != queue.queue) {
            if let Some((_, children)) = slotwise(spool.cluster(), &beside(queue)) {
                unvisited.extend(children.iter().map(|child| (depth + 1, child)));
            }
            below.push((depth, queue));
        }
    }
    below.sort_indirectly_by_key(|(depth, queue)| Reverse((*depth, queue.sequence)));
    let active = |name: &InstanceName| {
        let mut runs = occupants(spool, name);
        runs.retain(|(run, _)| !suspensions.contains_key(&run.id));
        runs
    };
    let mut victims = Vec::new();
    for (_, queue) in below {
        let mut runs = active(&beside(queue));
        if !queue.longest_first {
            runs.reverse();
        }
        victims.extend(runs);
    }
    let mut used: u32 = active(top).iter().chain(&victims).map(|(_, slots)| slots).sum();
    for (run, slots) in victims {
        if used > limit {
            suspensions.insert(run.id, Suspension::Queue);
            used -= slots;
        }
    }
}

/// Suspend thresholds: in each interval, suspends the youngest jobs while one is passed, and else resumes the oldest.
pub(in crate::ops) fn throttle(spool: &mut Spool, situation: &Situation) {
    let (cluster, now, has_throttled) =
        (spool.cluster().clone(), spool.now(), spool.runs.iter().any(|run| run.throttled));
    for (id, instance) in cluster.instances.iter_enumerated() {
        let (name, settings) = (&instance.name, &instance.settings);
        let is_alarmed = situation.conditions[id].contains(Condition::SUSPEND_ALARM);
        let is_due = spool.queues.throttled_at(name).is_none_or(|last| now.since(last) >= settings.suspend_interval);
        if !is_due || !(is_alarmed || has_throttled) {
            continue;
        }
        let runs = occupants(spool, name).into_iter().map(|(run, _)| run);
        let mut runs = Vec::from_iter(
            runs.filter(|run| run.throttled != is_alarmed && run.grant.master.instance == *name).map(|run| run.id),
        );
        if is_alarmed {
            runs.reverse();
        }
        for run in runs.into_iter().take(settings.suspend_count as usize) {
            spool.queues.note_throttling(name.clone(), now);
            spool.change_run(run, |run| run.throttled = is_alarmed);
        }
    }
}

/// If anything has cast doubt on the orders: gives each run the one that its state calls for, unless that was its last.
pub(in crate::ops) fn review_orders(spool: &mut Spool) -> Stored {
    if !spool.runs.take_orders_stale() || spool.runs.is_empty() {
        return Ok(());
    }
    let situation = spool.situation();
    let suspensions = suspensions(spool, &situation);
    for id in Vec::from_iter(spool.runs.iter().map(|run| run.id)) {
        let Some(run) = spool.runs.get(id) else { continue };
        let suspension = suspensions.get(&id);
        let order = match (run.stop_reason, suspension) {
            (Some(_), _) => Order::Terminate,
            (None, Some(_)) => Order::Suspend,
            (None, None) => Order::Run,
        };
        let is_away = run.is_on_its_way() || run.is_suspended_by_slurm();
        spool.set_displaced(id, is_away || suspension.is_some_and(|cause| *cause != Suspension::Job));
        give_order(spool, id, order)?;
    }
    Ok(())
}

fn give_order(spool: &mut Spool, id: RunId, order: Order) -> Stored {
    let last = spool.runs.note_order(id, order);
    if last == Some(order) {
        return Ok(());
    }
    let Some(run) = spool.runs.get(id) else { return Ok(()) };
    if last.is_some()
        && order != Order::Terminate
        && let Some(job) = spool.jobs.get(id.job)
    {
        let event = if order == Order::Suspend { RunEvent::Suspended } else { RunEvent::Continued };
        if let Some(mail) = mail::of(spool, job, run, &spool.store.details(id.job)?, event) {
            spool.outbox.add(mail);
        }
    }
    spool.outbox.add_for(run, Effect::Order(id, order));
    // Parallel tasks are suspended with their job.
    for link in Vec::from_iter(links::links_of(spool, run).map(str::to_owned)) {
        spool.outbox.wake_link(&link);
    }
    Ok(())
}
