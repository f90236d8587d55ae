//! A demand with its names resolved and its values read.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::roles::roles;
use crate::model::aliases::{self, Meaning};
use crate::model::cluster::Cluster;
use crate::model::complex::{Complex, Complexes, Debit, Requestable, UNLIMITED, Units};
use crate::model::demand::{Demand, Resource};
use crate::model::gpu::{self, Card, GpuFilter};
use crate::model::ids::{ComplexId, RuleId};
use crate::model::pattern::{self, Pattern};
use crate::model::queue::{Instance, Limited};
use crate::model::quota::{Filter, Rule};
use crate::model::time::finite_duration;
use crate::model::value::{Relation, Value, ValueType};

#[derive(Debug)]
pub struct Needs {
    pub demand: Rc<Demand>,
    /// Those of the script's slot, if they differ from the other slots', which are these.
    pub(super) master: Option<Box<Needs>>,
    pub(super) hard: Vec<Need>,
    pub(super) soft: Vec<Need>,
    pub(super) gpus: Option<GpuFilter>,
    pub(super) soft_gpus: Option<GpuFilter>,
    /// A hard request that no complex stands for.
    pub(super) unknown: Option<String>,
    /// All that the job consumes, asked for or by default.
    pub(super) amounts: Vec<(ComplexId, Units, Debit)>,
    /// Bytes to reserve of a host's memory.
    pub(super) memory: Option<(Units, Debit)>,
    /// Forced complexes that the job does not ask for.
    pub(super) unrequested: Vec<ComplexId>,
    /// For each quota set, the rules whose `users` and `projects` filters admit the job.
    pub(super) rules: Vec<Vec<RuleId>>,
    pub(super) urgency_per_slot: f64,
    pub(super) urgency_per_job: f64,
    /// How long the job is taken to hold what it gets.
    pub(super) duration: Duration,
    /// The duration is the job's own limit, and no assumption.
    pub(super) has_time_limit: bool,
    /// The last prediction of its run time, with the number of its owner's runs that were known then.
    pub(super) typical: Cell<Option<(u64, Duration)>>,
    /// It is an advance reservation's, to which no quota applies.
    pub(super) is_booking: bool,
    pub(super) department: Rc<str>,
    pub(super) owner: Rc<str>,
    pub(super) project: Option<Rc<str>>,
}

#[derive(Debug)]
pub(super) struct Need {
    pub complex: ComplexId,
    pub wanted: Wanted,
}

#[derive(Debug)]
pub(super) enum Wanted {
    Number(f64),
    Text(Pattern),
}

impl Need {
    fn of(resource: &Resource, complex: ComplexId, complexes: &Complexes) -> Option<Need> {
        let wanted = match complexes[complex].kind.parse(&resource.value)? {
            Value::Number(number) => Wanted::Number(number),
            Value::Text(text) => Wanted::Text(Pattern::parse(&text).ok()?),
        };
        Some(Need { complex, wanted })
    }

    pub fn number(&self) -> Option<f64> {
        if let Wanted::Number(number) = self.wanted { Some(number) } else { None }
    }

    pub fn is_met_by(&self, offer: &Value, complex: &Complex) -> bool {
        match (&self.wanted, offer) {
            (Wanted::Number(wanted), Value::Number(offer)) => complex.relation.holds(*wanted, *offer),
            (Wanted::Text(wanted), Value::Text(offer)) => {
                let matches = if complex.kind.ignores_case() {
                    wanted.matches_ignoring_case(offer)
                } else {
                    wanted.matches(offer)
                };
                matches != (complex.relation == Relation::Unequal)
            }
            _ => false,
        }
    }
}

impl Needs {
    pub fn of(demand: &Rc<Demand>, cluster: &Cluster) -> Needs {
        let mut needs = Needs::of_role(demand, false, cluster);
        if demand.has_resources_by_role() {
            let master = Needs::of_role(demand, true, cluster);
            (needs.duration, needs.has_time_limit) = (master.duration, master.has_time_limit);
            needs.master = Some(Box::new(master));
        }
        needs
    }

    pub fn of_script(&self) -> &Needs {
        self.master.as_deref().unwrap_or(self)
    }

    /// Of any slot.
    pub(super) fn all_hard(&self) -> impl Iterator<Item = &Need> {
        self.hard.iter().chain(self.master.iter().flat_map(|master| &master.hard))
    }

    fn of_role(demand: &Rc<Demand>, is_master: bool, cluster: &Cluster) -> Needs {
        let (complexes, resources) = (&cluster.complexes, demand.resources_for(is_master));
        let (hard, unknown) = resolve(&resources, complexes);
        let asked = |id: ComplexId| hard.iter().find(|need| need.complex == id);
        let amount = |(id, complex): (ComplexId, &Complex)| {
            let number = asked(id).and_then(Need::number).unwrap_or(complex.default);
            // Ids are given out whole.
            let units = complex.units(if complex.kind == ValueType::Map { number.ceil() } else { number });
            // Every job counts against an exclusive resource, since any job keeps an exclusive one out.
            (units > 0 || complex.relation == Relation::Exclusive).then_some((id, units, complex.consumable?))
        };
        let is_unrequested = |id: &ComplexId| complexes[*id].requestable == Requestable::Forced && asked(*id).is_none();
        let rules_of = |set: &std::ops::Range<usize>| {
            set.clone().map(RuleId::new).filter(|id| concerns(&cluster.rules[*id].rule, demand, cluster)).collect()
        };
        let limits = ["h_rt", "s_rt"].into_iter().filter_map(|name| asked(complexes.find(name)?)?.number());
        let limit = limits.filter(|seconds| *seconds > 0.0).filter_map(finite_duration).next();
        // A number's urgency counts for each unit and slot, and that of a text once.
        let urgency = |numeric: bool| -> f64 {
            let needs = hard.iter().filter(|need| need.number().is_some() == numeric);
            needs
                .map(|need| complexes[need.complex].urgency * need.number().unwrap_or(1.0))
                .filter(|part| part.is_finite())
                .sum()
        };
        Needs {
            amounts: complexes.all.iter_enumerated().filter_map(amount).collect(),
            unrequested: complexes.all.indices().filter(is_unrequested).collect(),
            master: None,
            gpus: gpu_filter(&resources, complexes),
            soft_gpus: gpu_filter(&demand.soft.resources, complexes),
            memory: memory(demand, &resources),
            has_time_limit: limit.is_some(),
            rules: match demand.reservation {
                Some(_) => Default::default(),
                None => cluster.quota_sets.iter().map(rules_of).collect(),
            },
            soft: resolve(&demand.soft.resources, complexes).0,
            urgency_per_slot: complexes.named("slots").map_or(0.0, |slots| slots.urgency) + urgency(true),
            urgency_per_job: urgency(false),
            duration: limit.unwrap_or_else(|| assumed_duration(demand, cluster)) + cluster.policy.duration_offset,
            typical: Cell::default(),
            is_booking: false,
            department: cluster.department(demand).into(),
            owner: demand.owner.as_str().into(),
            project: demand.project.as_deref().map(Rc::from),
            demand: demand.clone(),
            hard,
            unknown,
        }
    }

    pub(super) fn for_booking(self) -> Needs {
        Needs { rules: Vec::new(), is_booking: true, master: None, ..self }
    }

    /// Whether room can be kept for it, by a promise or a claim.
    pub(super) fn can_wait_for_room(&self) -> bool {
        !self.demand.immediate && !self.demand.is_concurrent() && self.demand.reservation.is_none()
    }

    pub(super) fn may_reserve(&self) -> bool {
        self.demand.reserve && self.can_wait_for_room()
    }

    pub(super) fn is_exclusive(&self, cluster: &Cluster) -> bool {
        self.amounts.iter().any(|(id, units, _)| *units > 0 && cluster.complexes[*id].relation == Relation::Exclusive)
    }

    /// The resource maps of GPUs that any of its slots takes of.
    pub(super) fn gpu_maps(&self, cluster: &Cluster) -> Vec<ComplexId> {
        let of_gpus = |id: &ComplexId| cluster.complexes[*id].is_of_gpus && self.consumes(*id, 2, true) > 0;
        if cluster.has_gpus { cluster.complexes.all.indices().filter(of_gpus).collect() } else { Vec::new() }
    }

    pub(super) fn accepts_gpu(&self, card: &Card) -> bool {
        self.gpus.iter().chain(&self.of_script().gpus).all(|filter| filter.accepts(card))
    }

    /// In whole GPUs, by whichever of their names it asks for most.
    pub(super) fn gpu_count(&self, cluster: &Cluster) -> Option<(Units, Debit)> {
        let is_of_gpus = |id: ComplexId| {
            cluster.complexes[id].is_of_gpus || aliases::meaning(&cluster.complexes[id].name) == Some(Meaning::Gpus)
        };
        let amounts = self.amounts.iter().filter(|(id, ..)| is_of_gpus(*id));
        let counts = amounts.map(|&(id, units, debit)| (cluster.complexes[id].number(units).ceil() as Units, debit));
        counts.max_by_key(|(count, _)| *count)
    }

    /// The GPUs that the job needs of Slurm if it gets so many slots.
    pub fn gpus_for(&self, slots: u32, cluster: &Cluster) -> u32 {
        self.gpu_count(cluster).map_or(0, |(count, debit)| debit.of(count, slots, true).try_into().unwrap_or(u32::MAX))
    }

    /// Its own, or the one that is assumed.
    pub(super) fn time_limit(&self, cluster: &Cluster) -> Duration {
        self.duration.saturating_sub(cluster.policy.duration_offset)
    }

    pub fn own_time_limit(&self, cluster: &Cluster) -> Option<Duration> {
        self.has_time_limit.then(|| self.time_limit(cluster))
    }

    /// The bytes that the job reserves if it gets so many slots.
    pub fn memory_for(&self, slots: u32) -> Option<u64> {
        self.memory.map(|(bytes, debit)| debit.of(bytes, slots, true) as u64)
    }

    /// How much of a consumable the job takes where it has so many slots.
    pub fn consumes(&self, complex: ComplexId, slots: u32, is_master: bool) -> Units {
        let amount = |needs: &Needs| needs.amounts.iter().find(|(id, ..)| *id == complex).copied();
        let (script, others) = (amount(self.of_script()), amount(self));
        let Some((_, _, debit)) = script.or(others) else { return 0 };
        let [master_units, units] = [script, others].map(|amount| amount.map_or(0, |(_, units, _)| units));
        debit.by_role(master_units, units, slots, is_master)
    }

    /// Requests under other sites' names for the kind of memory that a complex is.
    pub(super) fn memory_aliases_for(&self, id: ComplexId, complexes: &Complexes) -> Vec<Need> {
        let Some(meaning @ Meaning::Memory(_)) = aliases::meaning(&complexes[id].name) else { return Vec::new() };
        let is_alias = |name: &str| {
            (complexes.find(name).is_none() || name == aliases::RESERVED_MEMORY)
                && aliases::meaning(name) == Some(meaning)
        };
        let requests = self.demand.hard.resources.iter().filter(|resource| is_alias(&resource.name));
        requests.filter_map(|resource| Need::of(resource, id, complexes)).collect()
    }

    /// The number that the job asks of a complex, by its own name or an alias.
    pub fn asked(&self, complex: ComplexId) -> Option<f64> {
        self.hard.iter().find(|need| need.complex == complex)?.number()
    }
}

/// Of a job without a time limit of its own. It cannot outlast the `h_rt` of all the queues that it may use.
fn assumed_duration(demand: &Demand, cluster: &Cluster) -> Duration {
    let limit_of = |instance: &Instance| finite_duration(instance.settings.limits.of(Limited::RunTime).hard);
    let usual = cluster.policy.default_duration;
    if cluster.instances.iter().all(|instance| limit_of(instance).is_none()) {
        return usual;
    }
    let usable = cluster.instances.iter().zip(roles(demand, cluster)).filter(|(_, role)| role.is_some());
    usable.map(|(instance, _)| limit_of(instance).unwrap_or(usual).min(usual)).max().unwrap_or(usual)
}

fn gpu_filter(resources: &[Resource], complexes: &Complexes) -> Option<GpuFilter> {
    let built_in = resources.iter().filter(|resource| complexes.find(&resource.name).is_none());
    GpuFilter::of(built_in.map(|resource| (resource.name.as_str(), resource.value.as_str())))
}

/// Also returns the name of a request that cannot be resolved, if there is one.
fn resolve(resources: &[Resource], complexes: &Complexes) -> (Vec<Need>, Option<String>) {
    let (own, aliased): (Vec<_>, Vec<_>) =
        resources.iter().partition(|resource| complexes.find(&resource.name).is_some());
    let (mut needs, mut unknown) = (Vec::<Need>::new(), None);
    for resource in own.into_iter().chain(aliased.into_iter().filter(|it| gpu::attribute_type(&it.name).is_none())) {
        let meaning = aliases::meaning(&resource.name);
        let is_memory = matches!(meaning, Some(Meaning::Memory(_)));
        // Memory is reserved by itself, unless the administrator has a consumable for it.
        let stands_in = |id: &ComplexId| !is_memory || complexes[*id].consumable.is_some();
        let complex = complexes
            .find(&resource.name)
            .or_else(|| aliases::kin(meaning?).filter_map(|name| complexes.find(name)).find(stands_in));
        match complex.and_then(|complex| Need::of(resource, complex, complexes)) {
            Some(need) if needs.iter().any(|earlier| earlier.complex == need.complex) => {}
            Some(need) => needs.push(need),
            None if is_memory
                || meaning.is_some_and(|meaning| meaning.kind().parse(&resource.value) == Some(Value::Number(0.0))) => {
            }
            None => unknown = Some(resource.name.clone()),
        }
    }
    (needs, unknown)
}

/// Of several names for memory, the one with the largest total decides.
fn memory(demand: &Demand, resources: &[Resource]) -> Option<(Units, Debit)> {
    let largest = |debit| {
        let meaning = Meaning::Memory(debit);
        let requests = resources.iter().filter(|resource| aliases::meaning(&resource.name) == Some(meaning));
        requests
            .filter_map(|resource| meaning.kind().parse(&resource.value)?.number())
            .filter(|bytes| bytes.is_finite())
            .fold(0.0, f64::max)
    };
    let (per_job, per_slot) = (largest(Debit::PerJob), largest(Debit::PerSlot));
    let most_slots = demand.max_slots();
    let (bytes, debit) = match per_job >= per_slot * f64::from(most_slots) {
        true => (per_job, Debit::PerJob),
        false => (per_slot.max(per_job / f64::from(demand.min_slots())), Debit::PerSlot),
    };
    (bytes >= 1.0).then_some(((bytes as Units).min(UNLIMITED), debit))
}

fn concerns(rule: &Rule, demand: &Demand, cluster: &Cluster) -> bool {
    let names_owner = |entry: &str| cluster.names_user(entry, &demand.owner, &demand.group);
    rule.users.as_ref().is_none_or(|users| users.admits(names_owner))
        && admits(rule.projects.as_ref(), demand.project.as_deref())
}

/// For the filters on what a job may lack: its project and its parallel environment.
pub(super) fn admits(filter: Option<&Filter>, name: Option<&str>) -> bool {
    filter.is_none_or(|filter| {
        name.map_or(filter.admits_none(), |name| filter.admits(|entry| pattern::matches(entry, name)))
    })
}
