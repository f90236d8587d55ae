//! Whether a new configuration suits the runs, jobs and reservations that there are.

use crate::model::cluster::Cluster;
use crate::model::complex::Complex;
use crate::model::config::{Config, Kind};
use crate::model::demand::Demand;
use crate::model::ids::JobId;
use crate::model::reservation::Reservation;
use crate::model::run::Share;
use crate::model::value::{Value, ValueType};
use crate::ops::{OpResult, deny};
use crate::protocol::Denial;
use crate::state::Spool;

pub(super) fn check(spool: &Spool, objects: &Config, new: &Cluster) -> OpResult {
    check_runs(spool, new)?;
    check_reservations(spool, new)?;
    check_jobs(spool, new)?;
    check_queues_have_no_ids(spool, objects, new)?;
    check_maps(spool.cluster(), new)
}

fn check_runs(spool: &Spool, new: &Cluster) -> OpResult {
    for run in spool.runs.iter() {
        if let Some(share) = run.grant.shares().find(|share| new.instance(&share.instance).is_none()) {
            return deny(Denial::QueueInUse { job: run.id.job, instance: share.instance.clone() });
        }
    }
    for run in spool.runs.iter() {
        let [before, after] = [spool.cluster(), new].map(|cluster| cluster.host(run.host()).map(|host| &host.route));
        if before != after && spool.cluster().way_to(run.host()) != new.way_to(run.host()) {
            return deny(Denial::RouteInUse { job: run.id.job, host: run.host().to_owned() });
        }
    }
    Ok(())
}

/// What has been granted must stay possible.
fn check_reservations(spool: &Spool, new: &Cluster) -> OpResult {
    for Reservation { id, booking, grant, .. } in spool.reservations.iter() {
        if let Some(name) = grant.environment.as_ref().filter(|name| new.environment_id(name).is_none()) {
            return deny(Denial::EnvironmentReserved { id: *id, name: name.clone() });
        }
        // The most is reserved at some reservation's start.
        let beside = spool.reservations.iter().filter(|other| other.is_running(booking.start));
        for Share { instance, .. } in grant.shares() {
            let slots: u32 = beside.clone().map(|other| other.grant.slots_in(instance)).sum();
            if new.instance(instance).is_none_or(|instance| instance.settings.slots < slots) {
                return deny(Denial::SlotsReserved { slots, instance: instance.clone() });
            }
        }
    }
    Ok(())
}

/// What jobs use cannot be removed.
fn check_jobs(spool: &Spool, new: &Cluster) -> OpResult {
    let old = spool.cluster();
    if spool.jobs.demands().all(|demand| lost_object(demand, old, new).is_none()) {
        return Ok(());
    }
    for job in spool.jobs.after(JobId(0)) {
        if let Some((kind, name)) = lost_object(&job.demand, old, new) {
            return deny(Denial::StillReferenced { kind, name: name.clone(), job: job.id });
        }
    }
    Ok(())
}

fn lost_object<'a>(demand: &'a Demand, old: &Cluster, new: &Cluster) -> Option<(Kind, &'a String)> {
    if let Some(project) = demand.project.as_ref().filter(|name| !new.projects.contains_key(*name)) {
        return Some((Kind::Project, project));
    }
    let is_lost = |name: &&String| old.environment_id(name).is_some() && new.environment_id(name).is_none();
    if let Some(environment) = demand.parallel.as_ref().map(|parallel| &parallel.environment).filter(is_lost) {
        return Some((Kind::Environment, environment));
    }
    let mut resources = demand.all_resources().map(|resource| &resource.name);
    Some((
        Kind::Complex,
        resources.find(|name| old.complexes.find(name).is_some() && new.complexes.find(name).is_none())?,
    ))
}

/// Only what changes is checked, so that a spool with an older mistake in it still works.
fn check_queues_have_no_ids(spool: &Spool, objects: &Config, new: &Cluster) -> OpResult {
    for queue in objects.all(Kind::Queue) {
        let Some(values) = queue.fields.get("complex_values") else { continue };
        let before =
            spool.config.objects().get(Kind::Queue, &queue.name).and_then(|old| old.fields.get("complex_values"));
        let has_ids = |complex: &Complex| {
            complex.kind == ValueType::Map && values.contains('(') && values.contains(&format!("{}=", complex.name))
        };
        if before != Some(values) && new.complexes.all.iter().any(has_ids) {
            return deny(Denial::IdsInQueue(queue.name.clone()));
        }
    }
    Ok(())
}

/// Here too, only what changes is checked.
fn check_maps(old: &Cluster, new: &Cluster) -> OpResult {
    for host in new.hosts.iter().chain([&new.global]) {
        let before = old.host(&host.name).unwrap_or(&old.global);
        for (id, map) in &host.maps {
            let count = host.offers.get(id);
            let is_old = |(old_id, old_map): &(_, _)| old_map == map && before.offers.get(old_id) == count;
            if count != Some(&Value::Number(map.ids.len() as f64)) && !before.maps.iter().any(is_old) {
                return deny(Denial::BadMap { host: host.name.clone(), name: new.complexes[*id].name.clone() });
            }
        }
    }
    Ok(())
}
