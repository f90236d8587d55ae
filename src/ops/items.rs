//! Giving runs the ids of resource maps, such as GPUs. An id is free once no run holds it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bstr::BString;
use indexmap::IndexSet;

use super::{Outcome, Spool, refuse};
use crate::model::cluster::Via;
use crate::model::cluster::{Cluster, Host, Level};
use crate::model::collections::InsertAll;
use crate::model::complex::Complex;
use crate::model::config::GLOBAL;
use crate::model::config::{Config, Kind};
use crate::model::demand::Demand;
use crate::model::details::Environment;
use crate::model::limits;
use crate::model::resource_map::{self, cuda_name};
use crate::model::run::{Grant, ResourceIds, Run};
use crate::model::value::Value;
use crate::model::value::ValueType;
use crate::syntax::config::fresh;
use crate::syntax::join;
use crate::sys::{self, gpus};

/// The GPUs that were in use at the last look, and until when that serves.
#[derive(Default)]
pub(super) struct CardsInUse(RefCell<Option<(Instant, BTreeSet<String>)>>);

impl Spool {
    /// The cluster, and each of the grant's hosts, with its slots there and whether its script runs there.
    fn places<'a>(&'a self, grant: &'a Grant) -> impl Iterator<Item = (&'a Host, u32, bool)> {
        let hosts = grant.hosts().into_iter().filter_map(|name| self.cluster.host(name));
        let hosts = hosts.map(|host| (host, grant.slots_on(&host.name), host.name == grant.master.instance.host));
        [(&self.cluster.global, grant.slots(), true)].into_iter().chain(hosts)
    }

    fn held_ids(&self, host: &Host, complex: &Complex) -> Vec<&String> {
        let all = self.runs.values().flat_map(|run| &run.resource_ids);
        all.filter(|held| held.resource == complex.name && held.host == host.name).flat_map(|held| &held.ids).collect()
    }

    /// Jobs may share a GPU, but none gets the same GPU twice.
    pub(super) fn tell_shared_cards(&mut self) {
        let cluster = self.cluster.clone();
        let hosts = cluster.hosts.iter_enumerated().map(|(id, host)| (Level::Host(id), host));
        for (level, host) in hosts.chain([(Level::Global, &cluster.global)]) {
            for (id, map) in host.maps.iter().filter(|_| host.via != Some(Via::Slurm)) {
                let (complex, all) = (&cluster.complexes[*id], map.count_different(&[]));
                if all < map.ids.len() && resource_map::is_of_gpus(complex) {
                    let free = map.count_different(&self.held_ids(host, complex));
                    self.scheduler.observe_shared_gpus(level, *id, free, all);
                }
            }
        }
    }

    /// `None` if earlier starts of the same pass have left too few different GPUs.
    pub(super) fn choose_items(&self, demand: &std::rc::Rc<Demand>, grant: &Grant) -> Option<Vec<ResourceIds>> {
        let mut chosen = Vec::new();
        // Slurm chooses its own.
        for (host, slots, is_master) in self.places(grant).filter(|(host, ..)| host.via != Some(Via::Slurm)) {
            for (id, map) in &host.maps {
                let complex = &self.cluster.complexes[*id];
                let count =
                    complex.number(self.scheduler.needs(demand).consumes(*id, slots, is_master)).ceil() as usize;
                if count == 0 {
                    continue;
                }
                let (held, is_of_gpus) = (self.held_ids(host, complex), resource_map::is_of_gpus(complex));
                if is_of_gpus && map.count_different(&[]) < map.ids.len() && map.count_different(&held) < count {
                    return None;
                }
                let has_choice = host.route.is_none() && is_of_gpus && map.ids.len() > held.len() + count;
                let ids = map.choose(count, &held, |id| has_choice && self.is_card_in_use(cuda_name(id)));
                chosen.push(ResourceIds { resource: complex.name.clone(), host: host.name.clone(), ids });
            }
        }
        Some(chosen)
    }

    pub(super) fn find_cards(&mut self, tool: BString, mask: Option<String>) -> Outcome {
        let (cards, mut config) = (gpus::discover(sys::path(&tool), mask.as_deref()), self.config.clone());
        fresh::follow_gpus(&mut config, &self.header.host, &self.header.cards, &cards);
        self.adopt_config(config)?;
        (self.header.cards, self.header.card_tool, self.header.card_mask) = (cards, Some(tool), mask);
        Ok(())
    }

    fn is_card_in_use(&self, name: &str) -> bool {
        let mut known = self.cards_in_use.0.borrow_mut();
        known.take_if(|(until, _)| *until <= Instant::now());
        let look = || {
            let began = Instant::now();
            let tool = self.header.card_tool.as_ref().map(|tool| sys::path(tool).to_owned()).or_else(gpus::find_tool);
            let cards = tool.as_deref().map(gpus::in_use).unwrap_or_default();
            // The tool can be slow, and commands wait meanwhile: it gets a twentieth of the time at most.
            (Instant::now() + (began.elapsed() * 20).max(Duration::from_millis(100)), cards)
        };
        known.get_or_insert_with(look).1.contains(name)
    }

    /// Where GPUs are handed out, a job sees only its own.
    pub(super) fn item_variables(&self, run: &Run) -> Environment {
        let is_here = |host: &str| host == GLOBAL || host == run.grant.master.instance.host;
        let held = || run.resource_ids.iter().filter(|held| is_here(&held.host));
        let mut variables: Environment =
            held().map(|held| (format!("SGE_HGR_{}", held.resource).into(), held.ids.join(" ").into())).insert_all();
        let mut maps =
            self.places(&run.grant).filter(|(host, ..)| is_here(&host.name)).flat_map(|(host, ..)| &host.maps);
        if maps.any(|(id, _)| resource_map::is_of_gpus(&self.cluster.complexes[*id])) {
            let cards = held()
                .filter(|held| self.cluster.complexes.named(&held.resource).is_some_and(resource_map::is_of_gpus));
            let cards: IndexSet<_> = cards.flat_map(|held| &held.ids).map(|id| cuda_name(id)).collect();
            variables.insert("CUDA_VISIBLE_DEVICES".into(), BString::from(join(cards, ",")));
            variables.insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
        }
        variables
    }

    /// Only what changes is checked, so that a spool with an older mistake in it still works.
    pub(super) fn check_maps(&self, config: &Config, new: &Cluster) -> Outcome {
        for queue in config.all(Kind::Queue) {
            let [now, before] = [Some(queue), self.config.get(Kind::Queue, &queue.name)]
                .map(|queue| queue?.fields.get("complex_values"));
            let has_ids = |complex: &Complex, text: &str| {
                complex.kind == ValueType::Map && text.contains('(') && text.contains(&format!("{}=", complex.name))
            };
            if now.is_some_and(|text| now != before && new.complexes.all.iter().any(|complex| has_ids(complex, text))) {
                return refuse(format!(
                    "denied: queue \"{}\": ids belong to a host; a queue can only limit their count",
                    queue.name
                ));
            }
        }
        for host in new.hosts.iter().chain([&new.global]) {
            let old = self.cluster.host(&host.name).unwrap_or(&self.cluster.global);
            for (id, map) in &host.maps {
                let (name, count) = (&new.complexes[*id].name, host.offers.get(id));
                let is_old = |(old_id, old_map): &(_, _)| old_map == map && old.offers.get(old_id) == count;
                if count != Some(&Value::Number(map.ids.len() as f64)) && !old.maps.iter().any(is_old) {
                    return refuse(format!(
                        "denied: host \"{}\": \"{name}\" needs one id for each unit, as in {name}=2(0 1), and at most {}",
                        host.name,
                        limits::MAP_IDS
                    ));
                }
            }
        }
        Ok(())
    }
}
