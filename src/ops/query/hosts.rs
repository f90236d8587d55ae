//! What listings show of queue instances and hosts.

use crate::model::cluster::Level;
use crate::model::ids::{HostId, InstanceId};
use crate::model::queue::{Condition, Instance};
use crate::model::refusal::{Offer, Source};
use crate::model::value::{Value, ValueType};
use crate::ops::{OpResult, deny};
use crate::protocol::{Denial, HostView, InstanceView, OfferView, Query};
use crate::render::{reasons, waiting};
use crate::sched::{Needs, Situation};
use crate::state::Spool;
use crate::syntax::config::shape::key;
use crate::syntax::format;

pub(super) fn instance_view(spool: &Spool, id: InstanceId, query: &Query, situation: &Situation) -> InstanceView {
    let (cluster, instance) = (spool.cluster(), &spool.cluster().instances[id]);
    let reading = |name| spool.scheduler().loads().on(instance.host, cluster.complexes.find(name)?);
    let booked = spool.reservations.iter().filter(|reservation| reservation.is_running(spool.now()));
    InstanceView {
        name: instance.name.clone(),
        types: instance.settings.type_letters(),
        slots: instance.settings.slots,
        used: used_slots(spool, instance),
        reserved: booked.map(|reservation| reservation.grant.slots_in(&instance.name)).sum(),
        load: reading("load_avg").and_then(Value::number),
        load_per_processor: reading("np_load_avg").and_then(Value::number),
        arch: reading("arch").map(|arch| format::value(ValueType::String, arch)),
        condition: situation.conditions[id],
        explanations: explanations(spool, id),
        note: spool.queues.note(&instance.name).cloned(),
        drain: spool.queues.drain(&instance.name.host).cloned(),
        resources: resource_views(spool, &cluster.levels(id), query),
    }
}

/// Why the instance is in an alarm or error state, or cannot be reached.
fn explanations(spool: &Spool, id: InstanceId) -> Vec<(Condition, String)> {
    let cluster = spool.cluster();
    let instance = &spool.cluster().instances[id];
    let mut lines = Vec::new();
    let load = &instance.settings.load_thresholds;
    let suspension = &instance.settings.suspend_thresholds;
    for (condition, thresholds) in [(Condition::ALARM, load), (Condition::SUSPEND_ALARM, suspension)] {
        for (threshold, offer) in spool.scheduler().alarms(id, thresholds) {
            lines.push((condition, waiting::alarm(condition, threshold, &offer, cluster)));
        }
    }
    for threshold in spool.scheduler().unreported(id, load) {
        lines.push((Condition::ALARM, waiting::unreported(threshold, cluster)));
    }
    if let Some(why) = spool.shortage_on(&instance.name.host) {
        lines.push((Condition::ALARM, waiting::shortage(why)));
    }
    if let Some(why) = spool.queues.error(&instance.name) {
        lines.push((Condition::ERROR, why.clone()));
    }
    if let Some(why) = spool.hosts.unreachable(&cluster.hosts[instance.host]) {
        lines.push((Condition::UNREACHABLE, waiting::unreachable(&why)));
    }
    lines
}

/// The whole cluster's first, and then the named hosts', or with no names, all hosts'.
pub(super) fn host_views(spool: &Spool, names: &[String], wanted: &Needs, query: &Query) -> OpResult<Vec<HostView>> {
    let cluster = spool.cluster();
    let is_known =
        |name: &String| name == "global" || cluster.hosts.indices().any(|host| cluster.names_host(name, host));
    if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
        return deny(Denial::NoSuchHost(unknown.clone()));
    }
    let hosts = cluster
        .hosts
        .indices()
        .filter(|host| names.is_empty() || names.iter().any(|name| cluster.names_host(name, *host)));
    Ok([None].into_iter().chain(hosts.map(Some)).filter_map(|host| host_view(spool, host, wanted, query)).collect())
}

fn host_view(spool: &Spool, host: Option<HostId>, wanted: &Needs, query: &Query) -> Option<HostView> {
    let levels = Vec::from_iter([Level::Global].into_iter().chain(host.map(Level::Host)));
    if !spool.scheduler().has_left(wanted, &levels) {
        return None;
    }
    let (mut name, mut readings) = (&spool.cluster().global.name, Vec::new());
    if let Some(host) = host {
        name = &spool.cluster().hosts[host].name;
        for (complex, value) in spool.scheduler().loads().hosts[host].iter() {
            let offer =
                Offer { level: Level::Host(host), source: Source::Load, complex: *complex, value: value.clone() };
            readings.push(offer_view(spool, &offer));
        }
    }
    Some(HostView {
        name: name.clone(),
        readings,
        drain: spool.queues.drain(name).cloned(),
        resources: resource_views(spool, &levels, query),
    })
}

fn resource_views(spool: &Spool, levels: &[Level], query: &Query) -> Vec<OfferView> {
    let Some(names) = &query.with_resources else { return Vec::new() };
    let is_asked = |offer: &&Offer| {
        names.is_empty() || names.iter().any(|name| spool.cluster().complexes.find(key(name)) == Some(offer.complex))
    };
    let mut views: Vec<_> =
        spool.scheduler().offers(levels).iter().filter(is_asked).map(|offer| offer_view(spool, offer)).collect();
    // Grid Engine counts the host's name among the queue's values.
    if let Some(at) = views.iter().position(|view| view.name == "hostname") {
        let host_name = OfferView { origin: "qf".to_owned(), ..views.remove(at) };
        if matches!(levels.last(), Some(Level::Queue(_))) {
            views
                .insert(views.iter().position(|view| view.name == "qname").map_or(views.len(), |at| at + 1), host_name);
        }
    }
    views
}

fn offer_view(spool: &Spool, offer: &Offer) -> OfferView {
    let complex = &spool.cluster().complexes[offer.complex];
    OfferView {
        name: complex.name.clone(),
        origin: reasons::origin(offer),
        kind: complex.kind,
        text: format::value(complex.kind, &offer.value),
        number: offer.value.number(),
    }
}

/// Without those that are given out ahead, and can only wait.
fn used_slots(spool: &Spool, instance: &Instance) -> u32 {
    let given: u32 = spool.runs.using(&instance.name.host).map(|run| run.grant.slots_in(&instance.name)).sum();
    given - given.saturating_sub(instance.settings.slots).min(spool.cluster().slots_ahead(instance))
}
