//! Load values: a look at this machine and what sensors report, by the names of the complexes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use index_vec::index_vec;

use super::Spool;
use crate::model::binding::{self, CoreName};
use crate::model::cluster::Host;
use crate::model::cluster::Via;
use crate::model::collections::InsertAll;
use crate::model::complex::Values;
use crate::model::config::GLOBAL;
use crate::model::ids::RunId;
use crate::model::load::Runnable;
use crate::model::load::{Loads, Sample, Sensed};
use crate::model::remote::Contact;
use crate::model::run::Run;
use crate::model::value::Value;
use crate::sys::{self, machine};

impl Spool {
    pub(super) fn read_loads(&self) -> Loads {
        let cluster = &self.cluster;
        let mut named = named_values(&machine::sample(&self.proc), &bound_cores(&self.runs));
        named.extend(self.optional_values());
        let resolved = |named: Vec<(&str, Value)>| -> Rc<Values> {
            Rc::new(
                named.into_iter().filter_map(|(name, value)| Some((cluster.complexes.find(name)?, value))).collect(),
            )
        };
        let local = resolved(named);
        let of_host = |host: &Host| match (host.via, self.contacts.get(&host.name)) {
            (Some(Via::Local), _) => local.clone(),
            (Some(_), Some(Contact::Up { sample, .. })) => resolved(named_values(sample, &[])),
            _ => Rc::default(),
        };
        let hosts = cluster.hosts.iter().map(of_host).collect();
        let mut loads =
            Loads { global: Values::default(), hosts, reported: index_vec![false; cluster.complexes.all.len()] };
        local.keys().for_each(|id| loads.reported[*id] = true);
        let programs = if self.sensed.is_empty() { BTreeSet::new() } else { self.sensors().0 };
        for Sensed { host, name, value } in programs.iter().filter_map(|program| self.sensed.get(program)).flatten() {
            let Some((id, value)) =
                cluster.complexes.find(name).and_then(|id| Some((id, cluster.complexes[id].kind.parse(value)?)))
            else {
                continue;
            };
            let values = match cluster.host_id(host).or_else(|| cluster.host_id(host.split('.').next()?)) {
                Some(host) => Rc::make_mut(&mut loads.hosts[host]),
                None if host == GLOBAL => &mut loads.global,
                None => continue,
            };
            values.insert(id, value);
            loads.reported[id] = true;
        }
        for (id, host) in cluster.hosts.iter_enumerated().filter(|(_, host)| !host.load_scaling.is_empty()) {
            scale(Rc::make_mut(&mut loads.hosts[id]), host);
        }
        loads
    }

    pub(super) fn counts_runnable(&self) -> bool {
        ["load_runnable", "np_load_runnable"].iter().any(|name| self.cluster.complexes.find(name).is_some())
    }

    /// Those that are read only once a complex of their name exists. One that cannot be read has no value.
    fn optional_values(&self) -> Vec<(&'static str, Value)> {
        let threads = self.counts_runnable().then(|| machine::runnable(&self.proc)).flatten();
        self.runnable.set(threads.map(|threads| Runnable::after(self.runnable.get(), threads, self.now)));
        let average = self.runnable.get().map(|runnable| runnable.average);
        let runnable = [
            ("load_runnable", average),
            ("np_load_runnable", average.map(|threads| threads / f64::from(machine::processors()))),
        ];
        let pressure = |name: &'static str| {
            let (resource, extent) = name.strip_prefix("psi_")?.split_once('_')?;
            self.cluster.complexes.find(name).and_then(|_| machine::pressure(&self.proc, resource, extent))
        };
        let pressures = ["psi_cpu_some", "psi_memory_some", "psi_memory_full", "psi_io_some", "psi_io_full"]
            .map(|name| (name, pressure(name)));
        runnable
            .into_iter()
            .chain(pressures)
            .filter_map(|(name, number)| Some((name, Value::Number(number?))))
            .collect()
    }

    /// The load sensors' programs, and how often each is asked. Local hosts are one machine, so each runs once.
    pub fn sensors(&self) -> (BTreeSet<String>, Duration) {
        let programs =
            self.cluster.hosts.iter().filter(|host| host.via.is_some()).flat_map(|host| &host.settings.load_sensors);
        (programs.cloned().insert_all(), self.cluster.settings.load_report_interval)
    }

    /// A sensor that fails reports nothing, so no job starts on its old values.
    pub fn sense(&mut self, program: String, report: io::Result<Vec<Sensed>>) {
        let values = report
            .inspect_err(|error| self.log_error(&format_args!("load sensor {program}: {}", sys::describe(error))))
            .unwrap_or_default();
        if self.sensed.get(&program) != Some(&values) {
            self.sensed.insert(program, values);
            (self.loads_read, self.pending.sensed, self.wants_pass) = (None, true, true);
        }
    }
}

/// All local hosts are this one machine, so they share its cores.
pub fn bound_cores(runs: &BTreeMap<RunId, Run>) -> Vec<CoreName> {
    runs.values().flat_map(|run| &run.cores).map(|core| core.name).collect()
}

fn scale(values: &mut Values, host: &Host) {
    for (id, factor) in &host.load_scaling {
        if let Some(Value::Number(number)) = values.get_mut(id) {
            *number *= factor;
        }
    }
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
