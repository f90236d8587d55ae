//! Why jobs wait and queues are closed, as `qstat -j`, `-w` and `-explain` say it.

use indexmap::IndexSet;

use super::reasons;
use crate::model::cluster::Cluster;
use crate::model::contact::Unreachable;
use crate::model::demand::Demand;
use crate::model::finding::{Deferral, RemoteRun, WaitReason};
use crate::model::ids::InstanceName;
use crate::model::queue::{Condition, Threshold};
use crate::model::refusal::{Offer, Refusal};
use crate::model::worker::WorkerStatus;
use crate::syntax::format;

pub fn reason(reason: WaitReason) -> String {
    match reason {
        WaitReason::InError => "Job is in error state".to_owned(),
        WaitReason::Held => "Job is in hold state".to_owned(),
        WaitReason::Dependencies => "job dropped because of job dependencies".to_owned(),
        WaitReason::StartTime => "execution time not reached".to_owned(),
        WaitReason::TaskLimit => "not all array task may be started due to 'max_aj_instances'".to_owned(),
        WaitReason::Deferred(Deferral { mebibytes, until }) => {
            let until = format::listing_time(until);
            format!("waits for room for its expected {mebibytes:.1} MiB of cache, until {until} at the latest")
        }
    }
}

/// Each line once, though a host's or a quota's refusal comes from all its instances.
pub fn refusals(refusals: &[Refusal], cluster: &Cluster, demand: &Demand) -> Vec<String> {
    let lines: IndexSet<_> = refusals.iter().map(|refusal| reasons::describe(refusal, cluster, demand)).collect();
    lines.into_iter().collect()
}

/// Of a job that cannot run, so there is at least one line.
pub fn obstacles(found: &[Refusal], cluster: &Cluster, demand: &Demand) -> Vec<String> {
    if found.is_empty() {
        vec!["cannot run because there is no queue for it".to_owned()]
    } else {
        refusals(found, cluster, demand)
    }
}

pub fn closures(closures: &[Refusal], cluster: &Cluster) -> Vec<String> {
    let mut lines = refusals(closures, cluster, &Demand::default());
    if lines.len() == cluster.instances.len() {
        lines.push("All queues dropped because of overload or full".to_owned());
    }
    lines
}

pub fn unreachable(why: &Unreachable) -> String {
    match why {
        Unreachable::NoRoute => "no way to it is known; `qspool host add` gives it one".to_owned(),
        Unreachable::NotHeardFrom => "it has not answered yet".to_owned(),
        Unreachable::Down(words) => words.clone(),
    }
}

pub fn remote_run(RemoteRun { task, host, remote, worker, unreachable: why }: &RemoteRun) -> String {
    if let Some(worker @ WorkerStatus { slurm_id: Some(id), node: Some(node), .. }) = worker {
        let verb = if remote.has_begun { "runs on" } else { "is on its way to" };
        return format!("job {task} {verb} a worker on {node}, Slurm job {id} ({})", super::workers::state(worker));
    }
    match (why, &remote.slurm, &remote.refusal) {
        (Some(why), ..) => format!("job {task} is on host \"{host}\", which cannot be reached: {}", unreachable(why)),
        (_, Some((id, _)), _) if remote.is_suspended => format!("job {task} is suspended by Slurm, as its job {id}"),
        (_, Some((id, _)), _) if remote.has_begun => format!("job {task} runs as Slurm job {id}"),
        (_, Some((id, reason)), _) => format!("job {task} waits as Slurm job {id}, reason: {reason}"),
        (_, _, Some(words)) => format!("job {task} waits until Slurm takes it: {words}"),
        (None, None, None) => format!("job {task} is on its way to host \"{host}\""),
    }
}

/// For a load threshold, or with `SUSPEND_ALARM` a suspend threshold, that has been passed.
pub fn alarm(condition: Condition, threshold: &Threshold, offer: &Offer, cluster: &Cluster) -> String {
    let kind = if condition == Condition::SUSPEND_ALARM { "suspend" } else { "load" };
    format!("alarm {} {kind}-threshold={}", reasons::offer(offer, cluster), threshold.as_written)
}

pub fn unreported(threshold: &Threshold, cluster: &Cluster) -> String {
    format!("error: no complex attribute for threshold {}", cluster.complexes[threshold.complex].name)
}

pub fn shortage(reason: &str) -> String {
    format!("error: {reason}")
}

pub fn reserved_queue_in_trouble(instance: &InstanceName, condition: Condition) -> String {
    format!("reserved queue {instance} is in state {}", condition.letters())
}
