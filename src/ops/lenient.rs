//! Lenient mode: fitting a request that was written for a cluster to the machines at hand.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::admit::Admission;
use crate::model::aliases::{self, Meaning};
use crate::model::cluster::{Allocation, Level};
use crate::model::complex::Debit;
use crate::model::demand::{Demand, Requests, Resource, SlotRanges};
use crate::model::ids::HostId;
use crate::model::load::CONSTANT;
use crate::model::value::{Value, ValueType, parse_seconds};
use crate::protocol::Notice;

/// Requests that are compared with the memory that is free, not only with what there is.
const FREE_MEMORY: [&str; 2] = ["mem_free", "virtual_free"];

impl Admission<'_> {
    /// Other versions' ways to write a value: `4GB`, and times with days in front.
    pub(super) fn misspelt(&mut self, name: &str, kind: ValueType, text: &str) -> Option<Value> {
        let number = match kind {
            _ if !self.lenient => return None,
            ValueType::Memory => kind.parse(text.strip_suffix(['B', 'b'])?.trim_end_matches('i'))?.number()?,
            ValueType::Time => text.split_once([':', '-']).and_then(|(days, rest)| {
                Some(
                    f64::from(days.parse::<u32>().ok()?) * 86_400.0
                        + parse_seconds(rest).filter(|_| rest.contains(':'))?,
                )
            })?,
            _ => return None,
        };
        self.notices.push(Notice::Warning(format!("read {name}={text} as {name}={number:.0}")));
        Some(Value::Number(number))
    }

    pub(super) fn shrink_to_fit(&mut self, demand: &mut Demand) {
        self.shrink_slots(demand);
        let slots = demand.min_slots();
        demand.hard.resources.retain_mut(|resource| {
            self.shrink_memory(resource, slots);
            self.keeps_request(resource)
        });
    }

    fn shrink_slots(&mut self, demand: &mut Demand) {
        let cluster = &self.spool.cluster;
        let Some(parallel) = &mut demand.parallel else { return };
        let most = |id| {
            let mut by_host: IndexVec<HostId, u32> = index_vec![0; cluster.hosts.len()];
            for instance in cluster.instances.iter().filter(|instance| instance.settings.environments.contains(&id)) {
                by_host[instance.host] = by_host[instance.host].saturating_add(instance.settings.slots);
            }
            let environment = &cluster.environments[id];
            let slots = if environment.allocation == Allocation::OneHost {
                by_host.into_iter().max().unwrap_or(0)
            } else {
                by_host.into_iter().fold(0, u32::saturating_add)
            };
            slots.min(environment.slots)
        };
        let most = cluster.environments_matching(&parallel.environment).map(most).max().unwrap_or(0);
        if (1..parallel.slots.min()).contains(&most) {
            self.notices.push(Notice::Warning(format!(
                "asking for {most} slots in place of {}, since there are no more",
                parallel.slots
            )));
            parallel.slots = SlotRanges::exactly(most);
        }
    }

    fn shrink_memory(&mut self, resource: &mut Resource, slots: u32) {
        let Some(Meaning::Memory(debit)) = aliases::meaning(&resource.name) else { return };
        let (cluster, loads) = (&self.spool.cluster, self.spool.scheduler.loads());
        let largest = |name: &str| {
            let complex = cluster.complexes.find(name)?;
            cluster.hosts.indices().filter_map(|host| loads.on(host, complex)?.number()).reduce(f64::max)
        };
        let (Some(asked), Some(total)) =
            (ValueType::Memory.parse(&resource.value).and_then(|value| value.number()), largest("mem_total"))
        else {
            return;
        };
        // Some memory is always in use, and a little more will be by the time the job starts.
        let (ceiling, fitting) = match (FREE_MEMORY.contains(&resource.name.as_str()), debit) {
            (true, _) => (0.9 * total, 0.8 * largest("mem_free").unwrap_or(total)),
            (false, Debit::PerSlot) => (total / f64::from(slots), total / f64::from(slots)),
            (false, _) => (total, total),
        };
        if asked > ceiling && asked.is_finite() {
            let value = format!("{}M", (fitting / 1024.0 / 1024.0).floor());
            self.notices.push(Notice::Warning(format!(
                "asking for {}={value} in place of {}, since no host has that much",
                resource.name, resource.value
            )));
            resource.value = value;
        }
    }

    /// A request for another kind of machine or queue than any here is dropped.
    fn keeps_request(&mut self, resource: &Resource) -> bool {
        let cluster = &self.spool.cluster;
        let is_gpus = |name: &str| matches!(aliases::meaning(name), Some(Meaning::Gpus));
        let is_met = match resource.name.as_str() {
            "qname" => !cluster.instances_matching(&resource.value).is_empty(),
            name if is_gpus(name) => aliases::kin(Meaning::Gpus).any(|name| cluster.complexes.find(name).is_some()),
            name if name == "hostname" || CONSTANT.contains(&name) => self.some_host_meets(resource),
            _ => true,
        };
        self.notices.extend((!is_met).then(|| Notice::Warning(format!("dropped {resource}, which no host meets"))));
        is_met
    }

    fn some_host_meets(&self, resource: &Resource) -> bool {
        let hard = Requests { resources: vec![resource.clone()], queues: Vec::new() };
        let needs = self.spool.scheduler.needs(&Rc::new(Demand { hard, ..Demand::default() }));
        let mut hosts = self.spool.cluster.hosts.indices();
        hosts.any(|host| self.spool.scheduler.has_left(&needs, &[Level::Global, Level::Host(host)]))
    }
}
