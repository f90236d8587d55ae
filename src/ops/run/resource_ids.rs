//! Giving runs the ids of resource maps, such as GPUs.

use std::rc::Rc;
use std::time::Instant;

use bstr::BString;
use indexmap::IndexSet;

use crate::model::aliases::{self, Meaning};
use crate::model::cluster::{Cluster, Host};
use crate::model::collections::InsertAll;
use crate::model::config::GLOBAL;
use crate::model::demand::Demand;
use crate::model::details::Environment;
use crate::model::gpu::Gpu;
use crate::model::resource_map::cuda_name;
use crate::model::run::{Grant, ResourceIds, Run};
use crate::state::{Inquiry, Spool};
use crate::syntax::join;

/// The cluster, and each of the grant's hosts, with its slots there and whether its script runs there.
fn places<'a>(cluster: &'a Cluster, grant: &'a Grant) -> impl Iterator<Item = (&'a Host, u32, bool)> {
    let hosts = grant.hosts().into_iter().filter_map(|name| cluster.host(name));
    let hosts = hosts.map(|host| (host, grant.slots_on(&host.name), host.name == grant.master.instance.host));
    [(&cluster.global, grant.slots(), true)].into_iter().chain(hosts)
}

/// Where the pass has chosen GPUs, this only makes sure that it knew which are busy.
pub(super) fn choose(
    spool: &Spool,
    demand: &Rc<Demand>,
    grant: &Grant,
    asked: Instant,
) -> Result<Vec<ResourceIds>, Inquiry> {
    let (cluster, mut chosen) = (spool.cluster(), Vec::new());
    for (host, slots, is_master) in places(cluster, grant).filter(|(host, ..)| !host.capabilities().has_own_scheduler) {
        for (id, map) in &host.maps {
            let complex = &cluster.complexes[*id];
            let count = complex.number(spool.scheduler().needs(demand).consumes(*id, slots, is_master)).ceil() as usize;
            if count == 0 {
                continue;
            }
            let held = spool.runs.held_ids(&host.name, &complex.name);
            // Where there is a choice, a GPU that some other program uses is taken last.
            let busy = match &host.route {
                _ if !complex.is_of_gpus || map.ids.len() <= held.len() + count => None,
                Some(_) => spool.hosts.findings(&host.name).map(|findings| &findings.busy_gpus),
                None => Some(spool.lookups.busy_gpus(spool.header.gpu_tool(), asked)?),
            };
            let ids = match grant.gpus.iter().find(|picked| picked.host == host.name && picked.resource == complex.name)
            {
                Some(picked) => picked.ids.clone(),
                None => map.choose(count, &held, |id| busy.is_some_and(|busy| busy.contains(cuda_name(id)))),
            };
            chosen.push(ResourceIds { resource: complex.name.clone(), host: host.name.clone(), ids });
        }
    }
    chosen.extend(of_worker(spool, demand, grant));
    Ok(chosen)
}

/// Of the GPUs that Slurm has given the worker.
fn of_worker(spool: &Spool, demand: &Rc<Demand>, grant: &Grant) -> Option<ResourceIds> {
    let (worker, cluster) = (spool.workers.get(grant.worker?)?, spool.cluster());
    let count @ 1.. = spool.scheduler().needs(demand).gpus_for(grant.slots(), cluster) as usize else { return None };
    let resource = aliases::kin(Meaning::Gpus).find(|name| cluster.complexes.find(name).is_some())?;
    let held = spool.runs.on_worker(worker.id).flat_map(|run| &run.resource_ids).filter(|held| held.host != GLOBAL);
    let held = Vec::from_iter(held.flat_map(|held| &held.ids));
    let free = worker.resources.as_ref()?.gpus.iter().filter(|id| !held.contains(id));
    Some(ResourceIds {
        resource: resource.to_owned(),
        host: worker.host.clone(),
        ids: free.take(count).cloned().collect(),
    })
}

/// Where GPUs are handed out, a job sees only its own.
pub(super) fn variables(cluster: &Cluster, run: &Run) -> Environment {
    let is_here = |host: &str| host == GLOBAL || host == run.host();
    let held = || run.resource_ids.iter().filter(|held| is_here(&held.host));
    let mut variables: Environment =
        held().map(|held| (format!("SGE_HGR_{}", held.resource).into(), held.ids.join(" ").into())).insert_all();
    let mut maps =
        places(cluster, &run.grant).filter(|(host, ..)| is_here(&host.name)).flat_map(|(host, ..)| &host.maps);
    if maps.any(|(id, _)| cluster.complexes[*id].is_of_gpus) {
        let gpus = held().filter(|held| cluster.complexes.named(&held.resource).is_some_and(|it| it.is_of_gpus));
        let gpus: IndexSet<_> = gpus.flat_map(|held| &held.ids).map(|id| cuda_name(id)).collect();
        variables.insert("CUDA_VISIBLE_DEVICES".into(), BString::from(join(gpus, ",")));
        variables.insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
    }
    variables
}

/// The GPUs that a run may open on a host, or without one, none. `None` if nothing is to be kept from it.
pub(super) fn only_gpus(cluster: &Cluster, host: &Host, run: Option<&Run>) -> Option<Vec<Gpu>> {
    let places = [&cluster.global, host];
    if !host.settings.use_cgroups || !host.settings.constrains_gpus || places.iter().all(|place| place.cards.is_empty())
    {
        return None;
    }
    let mut own = Vec::new();
    for place in places {
        for card in
            place.cards.iter().filter(|card| run.is_some_and(|run| run.holds(card, &place.name, &cluster.complexes)))
        {
            own.push(card.gpu.clone().or_else(|| Some(Gpu { number: card.name.parse().ok()?, ..Gpu::default() }))?);
        }
    }
    Some(own)
}
