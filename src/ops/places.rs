//! What listings show of queue instances and hosts.

use super::{Outcome, Spool, refuse};
use crate::model::cluster::Level;
use crate::model::ids::{HostId, InstanceId};
use crate::model::queue::Condition;
use crate::model::refusal::{Offer, Source};
use crate::model::value::{Value, ValueType};
use crate::protocol::{HostView, InstanceView, OfferView, Query};
use crate::render::reasons;
use crate::sched::{Needs, Situation};
use crate::syntax::format;

impl Spool {
    pub(super) fn instance_view(
        &self,
        id: InstanceId,
        used: u32,
        query: &Query,
        situation: &Situation,
    ) -> InstanceView {
        let (cluster, instance) = (&self.cluster, &self.cluster.instances[id]);
        let reading = |name| self.scheduler.loads().on(instance.host, cluster.complexes.find(name)?);
        let thresholds = [
            (Condition::ALARM, "load", &instance.settings.load_thresholds),
            (Condition::SUSPEND_ALARM, "suspend", &instance.settings.suspend_thresholds),
        ];
        let alarms = thresholds.into_iter().flat_map(|(condition, kind, thresholds)| {
            let passed = self.scheduler.alarms(id, thresholds);
            passed.map(move |(threshold, offer)| {
                (
                    condition,
                    format!("alarm {} {kind}-threshold={}", reasons::offer(&offer, cluster), threshold.as_written),
                )
            })
        });
        let unreported = self.scheduler.unreported(id, &instance.settings.load_thresholds).map(|threshold| {
            (
                Condition::ALARM,
                format!("error: no complex attribute for threshold {}", cluster.complexes[threshold.complex].name),
            )
        });
        let booked = self
            .reservations
            .values()
            .filter(|reservation| reservation.is_running(self.now))
            .flat_map(|reservation| reservation.grant.shares());
        let error =
            self.switches.get(&instance.name).and_then(|switches| Some((Condition::ERROR, switches.error.clone()?)));
        InstanceView {
            name: instance.name.clone(),
            types: instance.settings.type_letters(),
            slots: instance.settings.slots,
            used,
            reserved: booked.filter(|share| share.instance == instance.name).map(|share| share.slots).sum(),
            load: reading("load_avg").and_then(Value::number),
            load_per_processor: reading("np_load_avg").and_then(Value::number),
            arch: reading("arch").map(|arch| format::value(ValueType::String, arch)),
            condition: situation.conditions[id],
            explanations: alarms
                .chain(unreported)
                .chain(self.shortage_on(&instance.name.host).map(|why| (Condition::ALARM, format!("error: {why}"))))
                .chain(error)
                .chain(self.unreachable(&cluster.hosts[instance.host]).map(|why| (Condition::UNREACHABLE, why)))
                .collect(),
            resources: self.resource_views(&cluster.levels(id), query),
        }
    }

    pub(super) fn host_views(&self, names: &[String], wanted: &Needs, query: &Query) -> Outcome<Vec<HostView>> {
        let cluster = &self.cluster;
        let is_named = |name: &String, host: HostId| cluster.names_host(name, host);
        if let Some(unknown) =
            names.iter().find(|name| *name != "global" && !cluster.hosts.indices().any(|host| is_named(name, host)))
        {
            return refuse(format!("can't resolve hostname \"{unknown}\""));
        }
        let hosts =
            cluster.hosts.indices().filter(|host| names.is_empty() || names.iter().any(|name| is_named(name, *host)));
        let view = |host: Option<HostId>| {
            let levels = Vec::from_iter([Level::Global].into_iter().chain(host.map(Level::Host)));
            let readings = host.into_iter().flat_map(|host| {
                self.scheduler.loads().hosts[host].iter().map(move |(id, value)| (host, *id, value.clone()))
            });
            let readings = readings.map(|(host, complex, value)| {
                self.offer_view(&Offer { level: Level::Host(host), source: Source::Load, complex, value })
            });
            let name = host.map_or(&cluster.global, |host| &cluster.hosts[host]).name.clone();
            self.scheduler.has_left(wanted, &levels).then(|| HostView {
                name,
                readings: readings.collect(),
                resources: self.resource_views(&levels, query),
            })
        };
        Ok([None].into_iter().chain(hosts.map(Some)).filter_map(view).collect())
    }

    fn resource_views(&self, levels: &[Level], query: &Query) -> Vec<OfferView> {
        let Some(names) = &query.with_resources else { return Vec::new() };
        let is_asked = |offer: &&Offer| {
            names.is_empty() || names.iter().any(|name| self.cluster.complexes.find(name) == Some(offer.complex))
        };
        let mut views: Vec<_> =
            self.scheduler.offers(levels).iter().filter(is_asked).map(|offer| self.offer_view(offer)).collect();
        // Grid Engine counts the host's name among the queue's values.
        if let Some(mut host_name) = views
            .iter()
            .position(|view| view.name == "hostname")
            .map(|at| views.remove(at))
            .filter(|_| levels.len() == 3)
        {
            host_name.origin = "qf".to_owned();
            views
                .insert(views.iter().position(|view| view.name == "qname").map_or(views.len(), |at| at + 1), host_name);
        }
        views
    }

    fn offer_view(&self, offer: &Offer) -> OfferView {
        let complex = &self.cluster.complexes[offer.complex];
        OfferView {
            name: complex.name.clone(),
            origin: reasons::origin(offer),
            kind: complex.kind,
            text: format::value(complex.kind, &offer.value),
            number: offer.value.number(),
        }
    }
}
