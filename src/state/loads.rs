//! Load values: a look at this machine, and what links and sensors report, by the names of the complexes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::hosts::Hosts;
use super::runs::Runs;
use super::singleton::Singleton;
use crate::model::agent::SensorOutcome;
use crate::model::binding::{self, CoreName};
use crate::model::cluster::{Cluster, Host};
use crate::model::complex::Values;
use crate::model::config::GLOBAL;
use crate::model::contact::Contact;
use crate::model::ids::HostId;
use crate::model::load::{Loads, Runnable, Sample, Sensed, Space};
use crate::model::machines::Machines;
use crate::model::time::Timestamp;
use crate::model::value::Value;
use crate::store::{Store, Stored};
use crate::sys::machine;

/// How long a reading serves.
const LIFETIME: Duration = Duration::from_secs(1);
const PRESSURES: [&str; 5] = ["psi_cpu_some", "psi_memory_some", "psi_memory_full", "psi_io_some", "psi_io_full"];

pub struct LoadReadings {
    /// Each load sensor's latest report.
    sensed: Singleton<BTreeMap<String, Vec<Sensed>>>,
    failing_sensors: BTreeSet<String>,
    read_at: Option<Timestamp>,
    runnable: Option<Runnable>,
    proc: PathBuf,
}

impl LoadReadings {
    pub(super) fn load(store: &Store) -> Stored<LoadReadings> {
        Ok(LoadReadings {
            sensed: Singleton::load(store, "sensed")?,
            failing_sensors: BTreeSet::new(),
            read_at: None,
            runnable: None,
            proc: machine::PROC.into(),
        })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.sensed.flush(store)
    }

    #[cfg(test)]
    pub fn read_proc_from(&mut self, folder: PathBuf) {
        self.proc = folder;
    }

    pub fn has_sensed(&self) -> bool {
        !self.sensed.is_empty()
    }

    /// Returns whether the report differs from the sensor's last.
    pub(super) fn note_report(&mut self, program: String, values: Vec<Sensed>) -> bool {
        let is_news = self.sensed.get(&program) != Some(&values);
        if is_news {
            self.sensed.edit().insert(program, values);
            self.expire();
        }
        is_news
    }

    /// Returns whether it was otherwise at the sensor's last report.
    pub fn note_health(&mut self, program: &str, works: bool) -> bool {
        if works { self.failing_sensors.remove(program) } else { self.failing_sensors.insert(program.to_owned()) }
    }

    pub(super) fn expire(&mut self) {
        self.read_at = None;
    }

    pub(super) fn is_expired(&self, now: Timestamp) -> bool {
        self.read_at.is_none_or(|read| now < read || now.since(read) >= LIFETIME)
    }

    pub(super) fn read(&mut self, cluster: &Cluster, hosts: &Hosts, runs: &Runs, now: Timestamp) -> Loads {
        self.read_at = Some(now);
        let mut named = named_values(&machine::sample(&self.proc), &runs.bound_cores(&cluster.global));
        named.extend(self.optional_values(cluster, now));
        let local = resolved(cluster, named);
        let of_host = |host: &Host| match hosts.contact(&host.name) {
            _ if host.capabilities().is_local => local.clone(),
            Some(Contact::Up { sample, .. }) if host.route.is_some() => {
                resolved(cluster, named_values(sample, &runs.bound_cores(host)))
            }
            _ => Rc::default(),
        };
        let mut loads = loads_of(cluster, &local, of_host);
        self.add_sensed(&mut loads, cluster, hosts);
        scale(&mut loads, cluster);
        loads
    }

    pub fn machines(&self, cluster: &Cluster, hosts: &Hosts) -> Machines {
        let mut machines = Machines {
            own: Some(machine::sample(&self.proc)),
            own_gpus: cluster.surroundings.own_gpus.clone(),
            others: BTreeMap::new(),
            gpus: cluster.surroundings.gpus.clone(),
            sensed: self.sensed.values().flatten().cloned().collect(),
        };
        for host in &cluster.hosts {
            let Some(Contact::Up { sample, findings, .. }) = hosts.contact(&host.name) else { continue };
            machines.others.insert(host.name.clone(), sample.clone());
            for report in findings.iter().flat_map(|findings| &findings.sensors) {
                if let SensorOutcome::Values(values) = &report.outcome {
                    machines.sensed.extend(values.iter().cloned());
                }
            }
        }
        machines
    }

    fn add_sensed(&self, loads: &mut Loads, cluster: &Cluster, hosts: &Hosts) {
        let programs = if self.has_sensed() { cluster.load_sensors() } else { BTreeSet::new() };
        for sensed in programs.iter().filter_map(|program| self.sensed.get(program)).flatten() {
            add_value(loads, cluster, sensed, |_| true);
        }
        for (own, host) in cluster.hosts.iter_enumerated() {
            for report in hosts.findings(&host.name).into_iter().flat_map(|findings| &findings.sensors) {
                let SensorOutcome::Values(values) = &report.outcome else { continue };
                // Only an administrative host speaks for others.
                let may_set = |about: HostId| about == own || cluster.is_admin_host(&host.name);
                for sensed in values {
                    add_value(loads, cluster, sensed, may_set);
                }
            }
        }
    }

    /// Those that are read only once a complex of their name exists. One that cannot be read has no value.
    fn optional_values(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<(&'static str, Value)> {
        let threads = if cluster.counts_runnable() { machine::runnable(&self.proc) } else { None };
        self.runnable = threads.map(|threads| Runnable::after(self.runnable, threads, now));
        let mut values = Vec::new();
        if let Some(Runnable { average, .. }) = self.runnable {
            values.push(("load_runnable", Value::Number(average)));
            values.push(("np_load_runnable", Value::Number(average / f64::from(machine::processors()))));
        }
        for name in PRESSURES {
            if cluster.complexes.find(name).is_some()
                && let Some((resource, extent)) = name.trim_start_matches("psi_").split_once('_')
                && let Some(pressure) = machine::pressure(&self.proc, resource, extent)
            {
                values.push((name, Value::Number(pressure)));
            }
        }
        values
    }
}

fn add_value(
    loads: &mut Loads,
    cluster: &Cluster,
    Sensed { host, name, value }: &Sensed,
    may_set: impl Fn(HostId) -> bool,
) {
    let Some(id) = cluster.complexes.find(name) else { return };
    let Some(value) = cluster.complexes[id].kind.parse(value) else { return };
    let values = match cluster.find_host(host).or_else(|| cluster.host_id(host.split('.').next()?)) {
        Some(host) if may_set(host) => Rc::make_mut(&mut loads.hosts[host]),
        None if host == GLOBAL => &mut loads.global,
        _ => return,
    };
    values.insert(id, value);
    loads.reported[id] = true;
}

/// As if nothing ran. A host that nobody has heard from has a processor for each slot, and memory without end.
pub fn idle_loads(cluster: &Cluster, machines: &Machines) -> Loads {
    const PLENTY: f64 = 1e15;
    let unknown = |processors| Sample {
        arch: machines.own.as_ref().map_or("lx-amd64", |own| &own.arch).to_owned(),
        processors,
        memory: Space { total: PLENTY, free: PLENTY },
        ..Sample::default()
    };
    let idle = |sample: Sample| {
        let [memory, swap] = [sample.memory, sample.swap].map(|Space { total, .. }| Space { total, free: total });
        resolved(cluster, named_values(&Sample { load: [0.0; 3], busy_percent: 0.0, memory, swap, ..sample }, &[]))
    };
    let slots = cluster.slots_by_host();
    let of_host = |host: &Host| {
        let known = if host.capabilities().is_local { machines.own.as_ref() } else { machines.others.get(&host.name) };
        let slots = cluster.host_id(&host.name).map_or(1, |id| slots[id].max(1));
        idle(known.cloned().unwrap_or_else(|| unknown(slots)))
    };
    let mut loads = loads_of(cluster, &idle(unknown(1)), of_host);
    for sensed in &machines.sensed {
        add_value(&mut loads, cluster, sensed, |_| true);
    }
    scale(&mut loads, cluster);
    loads
}

fn resolved(cluster: &Cluster, named: Vec<(&str, Value)>) -> Rc<Values> {
    Rc::new(named.into_iter().filter_map(|(name, value)| Some((cluster.complexes.find(name)?, value))).collect())
}

/// Each host reports the same complexes as the `model` has.
fn loads_of(cluster: &Cluster, model: &Values, of_host: impl Fn(&Host) -> Rc<Values>) -> Loads {
    let reported = cluster.complexes.all.indices().map(|id| model.contains_key(&id)).collect();
    Loads { hosts: cluster.hosts.iter().map(of_host).collect(), reported, ..Loads::default() }
}

fn scale(loads: &mut Loads, cluster: &Cluster) {
    for (host, values) in cluster.hosts.iter().zip(&mut loads.hosts) {
        for (id, factor) in &host.load_scaling {
            if let Some(Value::Number(number)) = Rc::make_mut(values).get_mut(id) {
                *number *= factor;
            }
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
