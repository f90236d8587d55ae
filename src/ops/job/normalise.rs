//! Bringing what a job asks for to normal form: its resources, queues, parallel environment, project and reservation.

use super::lenient;
use crate::model::cluster::{Cluster, DEFAULT_DEPARTMENT};
use crate::model::complex::Requestable;
use crate::model::demand::{Demand, Parallel, Requests, Resource, SlotRanges};
use crate::model::pattern::{self, Pattern};
use crate::model::queue::Instance;
use crate::model::resource_map::counts_gpus;
use crate::model::setting::put;
use crate::model::value::{Value, ValueType};
use crate::model::{aliases, gpu};
use crate::ops::{Failure, OpResult, config, deny};
use crate::protocol::{Denial, Unknown, Warning};
use crate::state::Spool;
use crate::syntax::is_none;

/// Grid Engine's hours have 31 bits.
const LONGEST_CLOCK_TIME: f64 = i32::MAX as f64 * 3600.0;

pub(super) struct Normaliser<'a> {
    pub cluster: &'a Cluster,
    pub is_lenient: bool,
    pub warnings: &'a mut Vec<Warning>,
}

/// The part that needs no spool. It fails as `qsub` would.
pub fn normalise_requests(cluster: &Cluster, demand: &mut Demand, is_lenient: bool) -> Result<(), Denial> {
    match (Normaliser { cluster, is_lenient, warnings: &mut Vec::new() }).requests(demand) {
        Err(Failure::Denied(denial)) => Err(denial),
        _ => Ok(()),
    }
}

impl Normaliser<'_> {
    pub fn normalise(&mut self, spool: &Spool, demand: &mut Demand) -> OpResult {
        self.requests(demand)?;
        if let Some(name) = demand.project.take_if(|name| !self.cluster.projects.contains_key(name)) {
            self.drop_unknown_or_deny(Unknown::Project(name))?;
        }
        if demand.project.is_none() {
            demand.project = default_project(spool, &demand.owner);
        }
        if let Some(id) = demand.reservation.take_if(|id| spool.reservations.get(*id).is_none()) {
            self.drop_unknown_or_deny(Unknown::Reservation(id))?;
        }
        Ok(())
    }

    fn requests(&mut self, demand: &mut Demand) -> OpResult {
        self.slots_as_environment(demand)?;
        for resources in demand.resource_lists_mut() {
            self.resources(resources)?;
        }
        self.implied_gpu(demand);
        for queues in demand.queue_lists_mut() {
            self.queues(queues)?;
        }
        self.environment(demand)?;
        self.parts_of_serial_job(demand)?;
        self.parts_beyond_slurm(demand)?;
        self.department(demand)
    }

    fn drop_unknown_or_deny(&mut self, what: Unknown) -> OpResult {
        if !self.is_lenient {
            return deny(Denial::Unknown(what));
        }
        self.warnings.push(Warning::Dropped(what));
        Ok(())
    }

    /// `-l slots=N` means N slots on one host.
    fn slots_as_environment(&mut self, demand: &mut Demand) -> OpResult {
        let complexes = &self.cluster.complexes;
        let is_slots = |resource: &mut Resource| complexes.find(&resource.name) == complexes.find("slots");
        for resources in [&mut demand.soft.resources, &mut demand.master_resources, &mut demand.slave.resources] {
            resources.retain_mut(|resource| !is_slots(resource));
        }
        let Some(request) = demand.hard.resources.extract_if(.., is_slots).last() else { return Ok(()) };
        match (request.value.parse(), &demand.parallel) {
            (Ok(1), None) => {}
            (Ok(slots @ 2..=SlotRanges::OPEN), None) => {
                demand.parallel = Some(Parallel { environment: "smp".to_owned(), slots: SlotRanges::exactly(slots) });
            }
            (Ok(slots), Some(parallel)) if parallel.slots.largest_up_to(slots) == Some(slots) => {}
            (_, None) => return deny(Denial::BadSlots(request.value)),
            (_, Some(parallel)) => return deny(Denial::SlotsContradictEnvironment(request, parallel.clone())),
        }
        Ok(())
    }

    /// A job that says which GPUs it needs, and not how many, needs one.
    fn implied_gpu(&self, demand: &mut Demand) {
        let complexes = &self.cluster.complexes;
        let chooses = |name: &str| gpu::attribute_type(name).is_some() && complexes.find(name).is_none();
        let counts = |name: &str| counts_gpus(name) || complexes.named(name).is_some_and(|complex| complex.is_of_gpus);
        if demand.hard.resources.iter().any(|it| chooses(&it.name))
            && !demand.all_resources().any(|it| counts(&it.name))
        {
            demand.hard.resources.push(Resource { name: "gpu".to_owned(), value: "1".to_owned() });
        }
    }

    /// A serial job is all master, and has no slots to spread.
    fn parts_of_serial_job(&mut self, demand: &mut Demand) -> OpResult {
        if demand.parallel.is_some() {
            return Ok(());
        }
        put(&mut demand.hard.resources, std::mem::take(&mut demand.master_resources));
        (demand.allocation, demand.master_allocation) = (None, None);
        if std::mem::take(&mut demand.slave) == Requests::default() {
            return Ok(());
        }
        self.drop_option_or_deny("-scope slave", Denial::SlavesWithoutEnvironment)
    }

    /// Where all queues lead to Slurm, such a job would wait for ever.
    fn parts_beyond_slurm(&mut self, demand: &mut Demand) -> OpResult {
        let cluster = self.cluster;
        let leads_to_slurm = |instance: &Instance| cluster.hosts[instance.host].capabilities().has_own_scheduler;
        if !demand.is_beyond_slurm() || cluster.instances.is_empty() || !cluster.instances.iter().all(leads_to_slurm) {
            return Ok(());
        }
        let asked = [
            ("-masterl", !std::mem::take(&mut demand.master_resources).is_empty()),
            ("-scope slave", !std::mem::take(&mut demand.slave.resources).is_empty()),
            ("-scope master", demand.master_allocation.take().is_some()),
            ("-tcon", std::mem::take(&mut demand.tasks_together) > 0),
        ];
        let mut options = asked.into_iter().filter(|(_, is_asked)| *is_asked);
        options.try_for_each(|(option, _)| self.drop_option_or_deny(option, Denial::BeyondSlurm(option.to_owned())))
    }

    fn department(&mut self, demand: &mut Demand) -> OpResult {
        let cluster = self.cluster;
        let (owner, group) = (&demand.owner, &demand.group);
        let is_barred = |name: &mut String| {
            let is_department = cluster.user_sets.get(name).is_some_and(|set| set.is_department);
            !is_department || (name != DEFAULT_DEPARTMENT && !cluster.in_user_set(name, owner, group))
        };
        let Some(department) = demand.department.take_if(is_barred) else { return Ok(()) };
        self.drop_option_or_deny("-dept", Denial::NotInDepartment { user: owner.clone(), department })
    }

    /// For an option that cannot be followed, and has been taken out.
    fn drop_option_or_deny(&mut self, option: &'static str, denial: Denial) -> OpResult {
        if !self.is_lenient {
            return deny(denial);
        }
        self.warnings.push(Warning::DroppedOption(option));
        Ok(())
    }

    fn resources(&mut self, resources: &mut Vec<Resource>) -> OpResult {
        let mut kept = Vec::new();
        for resource in std::mem::take(resources) {
            kept.extend(self.resource(resource)?);
        }
        put(resources, kept);
        Ok(())
    }

    /// With its full name. `None` if it was dropped.
    fn resource(&mut self, Resource { name, value }: Resource) -> OpResult<Option<Resource>> {
        let cluster = self.cluster;
        let (name, kind) = match (cluster.complexes.named(&name), aliases::meaning(&name)) {
            (Some(complex), _) if complex.requestable == Requestable::No => return deny(Denial::NotRequestable(name)),
            (Some(complex), _) => (complex.name.clone(), complex.kind),
            (None, Some(meaning)) => (name, meaning.kind()),
            (None, None) => match gpu::attribute_type(&name) {
                Some(kind) => (name, kind),
                None => return self.drop_unknown_or_deny(Unknown::Resource(name)).map(|()| None),
            },
        };
        let value = self.value(&name, kind, value)?;
        if name != "hostname" || pattern::is_pattern(&value) {
            return Ok(Some(Resource { name, value }));
        }
        match cluster.hosts.indices().find(|host| cluster.names_host(&value, *host)) {
            Some(host) => Ok(Some(Resource { name, value: cluster.hosts[host].name.clone() })),
            None => self.drop_unknown_or_deny(Unknown::Host(value)).map(|()| None),
        }
    }

    /// Times become seconds.
    fn value(&mut self, name: &str, kind: ValueType, text: String) -> OpResult<String> {
        if kind == ValueType::Map && text.contains('(') {
            return deny(Denial::IdsRequested(name.to_owned()));
        }
        let is_consumed = self.cluster.complexes.named(name).is_none_or(|complex| complex.consumable.is_some());
        // `1.5gb` is Univa's. Grid Engine refuses `1GB`, and so do we, unless lenient.
        let text = match text.strip_suffix('b') {
            Some(amount) if kind == ValueType::Memory && kind.parse(&text).is_none() => amount.to_owned(),
            _ => text,
        };
        match kind.parse(&text) {
            None => match lenient::read_other_spelling(kind, &text) {
                Some(number) if self.is_lenient => {
                    self.warnings
                        .push(Warning::Reread { request: Resource { name: name.to_owned(), value: text }, number });
                    Ok(format!("{number:.0}"))
                }
                _ => deny(Denial::BadValue(name.to_owned(), kind)),
            },
            Some(Value::Number(seconds)) if kind == ValueType::Time && seconds.is_finite() => {
                if text.contains(':') && seconds > LONGEST_CLOCK_TIME {
                    return deny(Denial::BadValue(name.to_owned(), kind));
                }
                Ok(format!("{seconds:.0}"))
            }
            Some(Value::Number(number)) if number < 0.0 && is_consumed => deny(Denial::NegativeValue(name.to_owned())),
            Some(Value::Number(number)) if kind != ValueType::Bool && text == "TRUE" => Ok(number.to_string()),
            Some(Value::Number(_)) => Ok(text),
            Some(Value::Text(_)) => match Pattern::parse(&text) {
                Ok(_) => Ok(text),
                Err(error) => deny(Denial::BadPattern(name.to_owned(), error)),
            },
        }
    }

    fn queues(&mut self, queues: &mut Vec<String>) -> OpResult {
        let cluster = self.cluster;
        let is_unknown = |wanted: &mut String| {
            !cluster.queues.iter().any(|name| pattern::matches(wanted, name))
                && cluster.instances_matching(wanted).is_empty()
        };
        let unknown: Vec<String> = queues.extract_if(.., is_unknown).collect();
        if unknown.is_empty() { Ok(()) } else { self.drop_unknown_or_deny(Unknown::Queues(unknown)) }
    }

    fn environment(&mut self, demand: &mut Demand) -> OpResult {
        let cluster = self.cluster;
        let exists = |name: &str| cluster.environments_matching(name).next().is_some();
        let Some(parallel) = &mut demand.parallel else {
            return if demand.master_queues.is_empty() { Ok(()) } else { deny(Denial::MasterQueueWithoutEnvironment) };
        };
        if exists(&parallel.environment) {
            return Ok(());
        }
        if let Some(ours) = cluster.environment_by_alias(&parallel.environment) {
            parallel.environment.clone_from(&cluster.environments[ours].name);
        } else if self.is_lenient && exists("smp") {
            self.warnings.push(Warning::SmpInsteadOf(std::mem::replace(&mut parallel.environment, "smp".to_owned())));
        } else {
            self.drop_unknown_or_deny(Unknown::Environment(parallel.environment.clone()))?;
            (demand.parallel, demand.master_queues) = (None, Vec::new());
        }
        Ok(())
    }
}

fn default_project(spool: &Spool, owner: &str) -> Option<String> {
    match spool.cluster().users.get(owner) {
        Some(user) => user.default_project.clone(),
        None => config::automatic_user(spool, owner)?.fields.remove("default_project").filter(|name| !is_none(name)),
    }
}
