//! Load values: a look at this machine, by the names of the complexes.

use std::collections::BTreeMap;
use std::rc::Rc;

use index_vec::index_vec;

use crate::model::binding::{self, CoreName};
use crate::model::cluster::{Cluster, Host};
use crate::model::complex::Values;
use crate::model::ids::RunId;
use crate::model::load::{Loads, Sample};
use crate::model::run::Run;
use crate::model::value::Value;
use crate::sys::machine;

pub fn read(cluster: &Cluster, runs: &BTreeMap<RunId, Run>) -> Loads {
    let named = named_values(&machine::sample(), &bound_cores(runs));
    let local: Rc<Values> =
        Rc::new(named.into_iter().filter_map(|(name, value)| Some((cluster.complexes.find(name)?, value))).collect());
    let mut reported = index_vec![false; cluster.complexes.all.len()];
    local.keys().for_each(|id| reported[*id] = true);
    let values_of = |host: &Host| match host.via {
        None => Rc::default(),
        Some(_) if host.load_scaling.is_empty() => local.clone(),
        Some(_) => Rc::new(scaled(Values::clone(&local), host)),
    };
    Loads { global: Values::default(), hosts: cluster.hosts.iter().map(values_of).collect(), reported }
}

/// All local hosts are this one machine, so they share its cores.
pub fn bound_cores(runs: &BTreeMap<RunId, Run>) -> Vec<CoreName> {
    runs.values().flat_map(|run| &run.cores).map(|core| core.name).collect()
}

fn scaled(mut values: Values, host: &Host) -> Values {
    for (id, factor) in &host.load_scaling {
        if let Some(Value::Number(number)) = values.get_mut(id) {
            *number *= factor;
        }
    }
    values
}

fn named_values(sample: &Sample, bound: &[CoreName]) -> Vec<(&'static str, Value)> {
    let Sample { load: [short, medium, long], memory, swap, cores, .. } = sample;
    let (number, processors) = (Value::Number, f64::from(sample.processors));
    vec![
        ("load_avg", number(*medium)),
        ("load_short", number(*short)),
        ("load_medium", number(*medium)),
        ("load_long", number(*long)),
        ("arch", Value::Text(sample.arch.clone())),
        ("num_proc", number(processors)),
        ("mem_free", number(memory.free)),
        ("swap_free", number(swap.free)),
        ("virtual_free", number(memory.free + swap.free)),
        ("mem_total", number(memory.total)),
        ("swap_total", number(swap.total)),
        ("virtual_total", number(memory.total + swap.total)),
        ("mem_used", number(memory.total - memory.free)),
        ("swap_used", number(swap.total - swap.free)),
        ("virtual_used", number(memory.total - memory.free + swap.total - swap.free)),
        ("cpu", number(sample.busy_percent)),
        ("m_topology", Value::Text(binding::topology(cores, &[]))),
        ("m_topology_inuse", Value::Text(binding::topology(cores, bound))),
        ("m_socket", number(cores.last().map_or(1.0, |core| f64::from(core.name.socket + 1)))),
        ("m_core", number(cores.len() as f64)),
        ("m_thread", number(cores.iter().map(|core| core.threads.len() as f64).sum())),
        ("np_load_avg", number(medium / processors)),
        ("np_load_short", number(short / processors)),
        ("np_load_medium", number(medium / processors)),
        ("np_load_long", number(long / processors)),
    ]
}
