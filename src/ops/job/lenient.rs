//! Lenient mode: fitting a request that was written for a cluster to the machines at hand.

use std::rc::Rc;

use compact_str::CompactString;

use crate::model::aliases::{self, Meaning};
use crate::model::cluster::{Cluster, Level};
use crate::model::complex::Debit;
use crate::model::demand::{Allocation, Demand, Parallel, Requests, Resource, SlotRanges};
use crate::model::gpu::{self, GpuFilter};
use crate::model::ids::EnvironmentId;
use crate::model::job::made_valid;
use crate::model::load::CONSTANT;
use crate::model::value::{ValueType, parse_seconds};
use crate::protocol::Warning;
use crate::state::Spool;

/// Requests that are compared with the memory that is free, not only with what there is.
const FREE_MEMORY: [&str; 2] = ["mem_free", "virtual_free"];

/// Other versions' ways to write a value: `4GB`, `4Gi`, and times with days in front.
pub(super) fn read_other_spelling(kind: ValueType, text: &str) -> Option<f64> {
    match kind {
        ValueType::Memory => kind.parse(text.trim_end_matches('B').trim_end_matches('i'))?.number(),
        ValueType::Time => {
            let (days, rest) = text.split_once([':', '-']).filter(|(_, rest)| rest.contains(':'))?;
            Some(f64::from(days.parse::<u32>().ok()?) * 86_400.0 + parse_seconds(rest)?)
        }
        _ => None,
    }
}

pub(super) fn mend_name(name: &mut CompactString) -> Option<Warning> {
    let valid = made_valid(name);
    (valid != *name)
        .then(|| Warning::Renamed { asked: std::mem::replace(name, valid.as_str().into()).into(), given: valid })
}

pub(super) fn shrink_to_fit(spool: &Spool, demand: &mut Demand, warnings: &mut Vec<Warning>) {
    if let Some(parallel) = &mut demand.parallel {
        warnings.extend(shrink_slots(spool.cluster(), parallel, demand.allocation));
    }
    let slots = demand.min_slots();
    let lists =
        [(&mut demand.hard.resources, slots), (&mut demand.slave.resources, slots), (&mut demand.master_resources, 1)];
    for (resources, slots) in lists {
        resources.retain_mut(|resource| {
            warnings.extend(shrink_memory(spool, resource, slots));
            let is_met = can_be_met(spool, resource);
            if !is_met {
                warnings.push(Warning::NoHostMeets(resource.clone()));
            }
            is_met
        });
    }
}

fn shrink_slots(cluster: &Cluster, parallel: &mut Parallel, rule: Option<Allocation>) -> Option<Warning> {
    let given = cluster.environments_matching(&parallel.environment).map(|id| most_slots(cluster, id, rule)).max()?;
    if !(1..parallel.slots.min()).contains(&given) {
        return None;
    }
    Some(Warning::FewerSlots { asked: std::mem::replace(&mut parallel.slots, SlotRanges::exactly(given)), given })
}

fn most_slots(cluster: &Cluster, id: EnvironmentId, rule: Option<Allocation>) -> u32 {
    let by_host = cluster.queue_slots_by_host(|instance| instance.settings.environments.contains(&id));
    let environment = &cluster.environments[id];
    let slots = if rule.unwrap_or(environment.allocation) == Allocation::OneHost {
        by_host.into_iter().max().unwrap_or(0)
    } else {
        by_host.into_iter().fold(0, u32::saturating_add)
    };
    slots.min(environment.slots)
}

fn shrink_memory(spool: &Spool, resource: &mut Resource, slots: u32) -> Option<Warning> {
    let Meaning::Memory(debit) = aliases::meaning(&resource.name)? else { return None };
    let (cluster, loads) = (spool.cluster(), spool.scheduler().loads());
    let largest = |name: &str| {
        let complex = cluster.complexes.find(name)?;
        cluster.hosts.indices().filter_map(|host| loads.on(host, complex)?.number()).reduce(f64::max)
    };
    let (bytes, total) = (ValueType::Memory.parse(&resource.value)?.number()?, largest("mem_total")?);
    // Some memory is always in use, and a little more will be by the time the job starts.
    let (ceiling, fitting) = match (FREE_MEMORY.contains(&resource.name.as_str()), debit) {
        (true, _) => (0.9 * total, 0.8 * largest("mem_free").unwrap_or(total)),
        (false, Debit::PerSlot) => (total / f64::from(slots), total / f64::from(slots)),
        (false, _) => (total, total),
    };
    if bytes <= ceiling || !bytes.is_finite() {
        return None;
    }
    let (asked, given) = (resource.clone(), format!("{}M", (fitting / 1024.0 / 1024.0).floor()));
    resource.value.clone_from(&given);
    Some(Warning::LessMemory { asked, given })
}

/// A request cannot be met if it is for another kind of machine or queue than any here.
fn can_be_met(spool: &Spool, resource: &Resource) -> bool {
    let cluster = spool.cluster();
    match resource.name.as_str() {
        "qname" => !cluster.instances_matching(&resource.value).is_empty(),
        name if aliases::meaning(name) == Some(Meaning::Gpus) => {
            aliases::kin(Meaning::Gpus).any(|name| cluster.complexes.find(name).is_some())
        }
        name if gpu::attribute_type(name).is_some() && cluster.complexes.find(name).is_none() => {
            let filter = GpuFilter::of([(name, resource.value.as_str())].into_iter()).unwrap_or_default();
            cluster.hosts.iter().flat_map(|host| &host.cards).any(|card| filter.accepts(card))
        }
        name if name == "hostname" || CONSTANT.contains(&name) => {
            let hard = Requests { resources: vec![resource.clone()], queues: Vec::new() };
            let needs = spool.scheduler().needs(&Rc::new(Demand { hard, ..Demand::default() }));
            cluster.hosts.indices().any(|host| spool.scheduler().has_left(&needs, &[Level::Global, Level::Host(host)]))
        }
        _ => true,
    }
}
