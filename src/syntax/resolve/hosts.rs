//! Execution hosts and host groups.

use std::collections::BTreeSet;

use super::fields::Fields;
use super::{Resolved, settings};
use crate::model::cluster::{Cluster, Host, Surroundings, Via};
use crate::model::collections::InsertAll;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::gpu::{self, Card};
use crate::model::ids::{ComplexId, HostId};
use crate::model::remote::{Gateway, Route};
use crate::model::resource_map::ResourceMap;
use crate::model::value::{Value, ValueType};
use crate::syntax::config::schema::{VIA, may_submit};
use crate::syntax::config::shape::split_pairs;
use crate::syntax::{items, route};

/// How deeply host groups may nest.
const MAX_DEPTH: usize = 32;

pub fn resolve(config: &Config, cluster: &mut Cluster) -> Resolved<()> {
    for fields in Fields::all(config, Kind::Host) {
        let host = host(config, &fields, cluster)?;
        if host.name == GLOBAL {
            cluster.has_gpus |= !host.cards.is_empty();
            cluster.global = host;
        } else {
            cluster.add_host(host);
        }
    }
    for fields in Fields::all(config, Kind::SubmitHost) {
        match route_of(&fields)? {
            None => {}
            Some(Some(route @ Route { gateway: Gateway::Ssh { .. }, .. })) => {
                if cluster.route_to(&fields.object.name).is_some() {
                    return Err(fields.error(VIA, "it is an execution host, and so cannot be a login host too"));
                }
                cluster.login_hosts.insert(fields.name(), route);
            }
            Some(_) => return Err(fields.error(VIA, "a login host is reached over SSH")),
        }
    }
    let key = |host: &Object| cluster.surroundings.naming.key(&host.name);
    let submit_hosts = config.all(Kind::SubmitHost).filter(|host| may_submit(host)).map(key).insert_all();
    cluster.admin_hosts = config.all(Kind::AdminHost).map(key).insert_all();
    cluster.submit_hosts = config.all(Kind::SubmitHost).next().map(|_| submit_hosts);
    Fields::all(config, Kind::HostGroup).try_for_each(|group| flatten(config, cluster, &group, &mut Vec::new()))
}

/// `None` if it has no `via`, and `Some(None)` if that is `local`.
fn route_of(fields: &Fields<'_>) -> Resolved<Option<Option<Route>>> {
    let Some(text) = fields.object.fields.get(VIA) else { return Ok(None) };
    route::parse(text).map(Some).map_err(|problem| fields.error(VIA, problem))
}

fn host(config: &Config, fields: &Fields<'_>, cluster: &Cluster) -> Resolved<Host> {
    let complexes = &cluster.complexes;
    let mut offers = fields.values("complex_values", complexes)?;
    if fields.object.name != GLOBAL {
        offers.extend(complexes.find("hostname").map(|id| (id, Value::Text(fields.name()))));
    }
    let scaling = |pair: &str| {
        let (name, factor) = pair.split_once('=').unwrap_or((pair, ""));
        let factor =
            factor.parse().map_err(|_| fields.error("load_scaling", format!("\"{factor}\" is not a number")))?;
        Ok((fields.complex("load_scaling", complexes, name)?, factor))
    };
    let is_map = |id: &ComplexId| complexes[*id].kind == ValueType::Map && complexes[*id].consumable.is_some();
    let maps = fields.pairs("complex_values", complexes)?.into_iter().filter(|(id, ..)| is_map(id));
    let route = route_of(fields)?;
    let maps = Vec::from_iter(maps.map(|(id, _, text)| (id, ResourceMap::parse(text).unwrap_or_default())));
    let Surroundings { own_gpus, gpus, worker_shapes, .. } = &cluster.surroundings;
    let inventory =
        if route == Some(None) { own_gpus } else { gpus.get(&fields.object.name).map_or(&[][..], Vec::as_slice) };
    // Slurm chooses the GPUs of its jobs.
    let is_slurm = matches!(route, Some(Some(Route { gateway: Gateway::Slurm { .. }, .. })));
    let of_gpus = maps.iter().filter(|(id, _)| complexes[*id].is_of_gpus && !is_slurm);
    let cards = Vec::from_iter(of_gpus.flat_map(|(id, map)| Card::all_of(*id, map, inventory)));
    let pool = route.as_ref().and_then(|route| route.as_ref()?.pool);
    Ok(Host {
        worker_shape: pool.map(|pool| pool.shape_after(worker_shapes.get(&fields.object.name))),
        maps,
        has_distinct_cards: gpu::are_distinct(&cards),
        cards,
        name: fields.name(),
        via: route.as_ref().map(|route| route.as_ref().map_or(Via::Local, Via::from)),
        is_master: route == Some(None) || fields.object.name == cluster.surroundings.master,
        route: route.flatten(),
        has_first_agent: cluster.surroundings.first_agents.contains(&fields.object.name),
        offers,
        load_scaling: split_pairs(fields.text("load_scaling")).into_iter().map(scaling).collect::<Resolved<_>>()?,
        access: fields.access()?,
        settings: settings::for_host(config, &fields.object.name)?,
    })
}

/// Works out a group's hosts, after those of the groups within it. `within` holds the groups being worked on.
fn flatten(config: &Config, cluster: &mut Cluster, group: &Fields<'_>, within: &mut Vec<String>) -> Resolved<()> {
    if cluster.host_groups.contains_key(&group.object.name) {
        return Ok(());
    } else if within.contains(&group.object.name) {
        return Err(group.error("hostlist", format!("it would contain itself, through {}", within.join(" and "))));
    } else if within.len() > MAX_DEPTH {
        return Err(group.error("hostlist", format!("host groups may nest at most {MAX_DEPTH} deep")));
    }
    within.push(group.name());
    for inner in items(group.text("hostlist")).filter_map(|name| config.get(Kind::HostGroup, name)) {
        flatten(config, cluster, &Fields::of(config, Kind::HostGroup, inner), within)?;
    }
    within.pop();
    let hosts = listed(group, "hostlist", cluster, group.text("hostlist"))?;
    cluster.host_groups.insert(group.name(), hosts);
    Ok(())
}

/// The hosts that a list of hosts and host groups names.
pub fn listed(fields: &Fields<'_>, field: &'static str, cluster: &Cluster, list: &str) -> Resolved<BTreeSet<HostId>> {
    let mut hosts = BTreeSet::new();
    for name in items(list) {
        if name.starts_with('@') {
            hosts.extend(cluster.host_groups.get(name).ok_or_else(|| fields.missing(field, Kind::HostGroup, name))?);
        } else {
            hosts.insert(cluster.host_id(name).ok_or_else(|| fields.missing(field, Kind::Host, name))?);
        }
    }
    Ok(hosts)
}
