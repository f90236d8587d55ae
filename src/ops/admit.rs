//! Checking a new or changed job against the configuration, and bringing its requests to normal form.

use super::{Outcome, Spool, refuse};
use crate::model::aliases;
use crate::model::complex::Requestable;
use crate::model::demand::{Demand, Parallel, Requests, Resource, SlotRanges};
use crate::model::details::Origin;
use crate::model::job::{self, JobSpec};
use crate::model::pattern::{self, Pattern};
use crate::model::setting::put;
use crate::model::settings::UnknownUsers;
use crate::model::value::{Value, ValueType};
use crate::protocol::{Checks, Notice, Refused};
use crate::syntax::{is_none, join};

pub(super) struct Admission<'a> {
    pub spool: &'a Spool,
    pub lenient: bool,
    pub notices: &'a mut Vec<Notice>,
}

impl Spool {
    pub(super) fn admit(&self, spec: &mut JobSpec, checks: Checks, notices: &mut Vec<Notice>) -> Outcome {
        check_name(&spec.attributes.name)?;
        if spec.details.account().contains(|sign: char| sign == ':' || sign.is_control()) {
            return refuse("Colon (':') and control characters not allowed in an account's name");
        }
        spec.attributes.movable_cores =
            spec.details.binding.as_ref().and_then(|binding| binding.strategy.movable_cores());
        spec.demand.attached = spec.details.session.is_some();
        self.check_tasks(spec)?;
        let mut admission =
            Admission { spool: self, lenient: checks.lenient || self.cluster.settings.lenient, notices };
        admission.admit(&mut spec.demand)?;
        self.check_access(&spec.demand, &spec.details.origin)
    }

    fn check_tasks(&self, spec: &JobSpec) -> Outcome {
        match (spec.attributes.array, self.cluster.settings.max_array_tasks) {
            (None, _) if spec.attributes.max_running.is_some() => {
                refuse("invalid \"task concurrency\" value in job request: -tc needs -t")
            }
            (Some(range), Some(limit)) if range.count() > limit => {
                refuse(format!("job rejected: you tried to submit a job with more than {limit} tasks"))
            }
            _ => Ok(()),
        }
    }

    fn check_access(&self, demand: &Demand, origin: &Origin) -> Outcome {
        let (cluster, settings, user) = (&self.cluster, &self.cluster.settings, &demand.owner);
        let project = demand.project.as_ref().and_then(|name| Some((name, cluster.projects.get(name)?)));
        match project {
            _ if origin.uid < settings.min_uid => refuse(format!(
                "job rejected: your user id {} is lower than minimum user id {}",
                origin.uid, settings.min_uid
            )),
            _ if origin.gid < settings.min_gid => refuse(format!(
                "job rejected: your group id {} is lower than minimum group id {}",
                origin.gid, settings.min_gid
            )),
            _ if !cluster.admits_user(&settings.access, user, &demand.group) => {
                refuse(format!("job rejected: user {user} is not allowed to run jobs in the cluster"))
            }
            _ if demand.deadline.is_some() && !cluster.in_user_set("deadlineusers", user, &demand.group) => {
                refuse(format!("job rejected: the user \"{user}\" is not a deadline initiation user"))
            }
            _ if settings.unknown_users == UnknownUsers::Refused && !cluster.users.contains_key(user) => {
                refuse(format!("job rejected: the user \"{user}\" does not exist"))
            }
            None if settings.enforce_project || !settings.access.admits_project(None) => {
                refuse("job rejected: no project assigned to job")
            }
            Some((name, project)) if !cluster.admits_user(&project.access, user, &demand.group) => {
                refuse(format!("job rejected: no access to project \"{name}\" for user \"{user}\""))
            }
            Some((name, _)) if !settings.access.admits_project(Some(name)) => {
                refuse(format!("job rejected: project \"{name}\" is not allowed in the cluster"))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn check_name(name: &str) -> Outcome {
    match name.chars().find(|sign| job::is_barred_in_name(*sign)) {
        Some(sign) => refuse(format!("denied: {sign:?} is not allowed in the job name \"{}\"", name.escape_debug())),
        None if name.starts_with(|sign: char| sign.is_ascii_digit()) => {
            refuse(format!("denied: \"{name}\" is not a valid object name (cannot start with a digit)"))
        }
        None if name.is_empty() || name.len() > 512 => refuse("denied: a job name has 1 to 512 characters"),
        None if job::is_keyword(name) => {
            refuse(format!("Keyword (\"{}\") not allowed as objectname", name.to_uppercase()))
        }
        None => Ok(()),
    }
}

impl Admission<'_> {
    pub fn admit(&mut self, demand: &mut Demand) -> Outcome {
        self.slots_as_environment(demand)?;
        self.resources(&mut demand.hard)?;
        self.resources(&mut demand.soft)?;
        for queues in [&mut demand.hard.queues, &mut demand.soft.queues, &mut demand.master_queues] {
            self.queues(queues)?;
        }
        self.environment(demand)?;
        if let Some(name) = demand.project.take_if(|name| !self.spool.cluster.projects.contains_key(name)) {
            self.unknown(
                format!("job rejected: the requested project \"{name}\" does not exist"),
                format!("dropped the unknown project \"{name}\""),
            )?;
        }
        if demand.project.is_none() {
            demand.project = self.spool.cluster.users.get(&demand.owner).map_or_else(
                || {
                    self.spool
                        .new_user()
                        .and_then(|user| user.fields.get("default_project").cloned())
                        .filter(|name| !is_none(name))
                },
                |user| user.default_project.clone(),
            );
        }
        if let Some(id) = demand.reservation.take_if(|id| !self.spool.reservations.contains_key(id)) {
            self.unknown(
                format!("the advance reservation id {id} is invalid"),
                format!("dropped the unknown advance reservation {id}"),
            )?;
        }
        if self.lenient {
            self.shrink_to_fit(demand);
        }
        Ok(())
    }

    /// Refuses with Grid Engine's words or, in lenient mode, warns of what was done instead.
    fn unknown(&mut self, reason: String, instead: String) -> Outcome {
        if !self.lenient {
            let hint = "with QSPOOL_LENIENT=1, what this spool does not know is dropped or mapped instead".to_owned();
            return Err(Refused { hint: Some(hint), ..Refused::because(reason) }.into());
        }
        self.notices.push(Notice::Warning(instead));
        Ok(())
    }

    /// `-l slots=N` means N slots on one host.
    fn slots_as_environment(&mut self, demand: &mut Demand) -> Outcome {
        let complexes = &self.spool.cluster.complexes;
        let is_slots = |resource: &mut Resource| complexes.find(&resource.name) == complexes.find("slots");
        demand.soft.resources.retain_mut(|resource| !is_slots(resource));
        let Some(request) = demand.hard.resources.extract_if(.., is_slots).last() else { return Ok(()) };
        match (request.value.parse(), &demand.parallel) {
            (Ok(1), None) => {}
            (Ok(slots @ 2..=SlotRanges::OPEN), None) => {
                demand.parallel = Some(Parallel { environment: "smp".to_owned(), slots: SlotRanges::exactly(slots) })
            }
            (Ok(slots), Some(parallel)) if parallel.slots.largest_up_to(slots) == Some(slots) => {}
            (_, None) => {
                return refuse(format!("attribute \"slots\" takes a number above zero, not \"{}\"", request.value));
            }
            (_, Some(parallel)) => {
                return refuse(format!(
                    "\"job\" denied: -l {request} contradicts -pe {} {}",
                    parallel.environment, parallel.slots
                ));
            }
        }
        Ok(())
    }

    fn resources(&mut self, requests: &mut Requests) -> Outcome {
        let given = std::mem::take(&mut requests.resources).into_iter();
        put(
            &mut requests.resources,
            given.filter_map(|resource| self.resource(resource).transpose()).collect::<Outcome<_>>()?,
        );
        Ok(())
    }

    /// With its full name, and times in seconds. `None` if it was dropped.
    fn resource(&mut self, Resource { name, value }: Resource) -> Outcome<Option<Resource>> {
        let cluster = &self.spool.cluster;
        let (name, kind) = match (cluster.complexes.named(&name), aliases::meaning(&name)) {
            (Some(complex), _) if complex.requestable == Requestable::No => {
                return refuse(format!("resource \"{name}\" configured as non requestable"));
            }
            (Some(complex), _) => (complex.name.clone(), complex.kind),
            (None, Some(meaning)) => (name, meaning.kind()),
            (None, None) => {
                return self
                    .unknown(format!("unknown resource \"{name}\""), format!("dropped the unknown resource \"{name}\""))
                    .map(|()| None);
            }
        };
        if kind == ValueType::Map && value.contains('(') {
            return refuse(format!("attribute \"{name}\" takes a count; the scheduler chooses the ids"));
        }
        let value = match kind.parse(&value).or_else(|| self.misspelt(&name, kind, &value)) {
            None => return refuse(format!("attribute \"{name}\" is not {} value", kind.noun())),
            Some(Value::Number(seconds)) if kind == ValueType::Time && seconds.is_finite() => format!("{seconds:.0}"),
            Some(Value::Number(number)) if kind.parse(&value).is_none() => format!("{number:.0}"),
            Some(Value::Number(number))
                if number < 0.0
                    && cluster.complexes.named(&name).is_none_or(|complex| complex.consumable.is_some()) =>
            {
                return refuse(format!("attribute \"{name}\" cannot be negative"));
            }
            Some(Value::Number(number)) if kind != ValueType::Bool && value == "TRUE" => number.to_string(),
            Some(Value::Number(_)) => value,
            Some(Value::Text(_)) => Pattern::parse(&value)
                .map(|_| value)
                .or_else(|error| refuse(format!("attribute \"{name}\": {error}")))?,
        };
        if name != "hostname" || pattern::is_pattern(&value) {
            return Ok(Some(Resource { name, value }));
        }
        match cluster.hosts.indices().find(|host| cluster.names_host(&value, *host)) {
            Some(host) => Ok(Some(Resource { name, value: cluster.hosts[host].name.clone() })),
            None => self
                .unknown(format!("can't resolve hostname \"{value}\""), format!("dropped the unknown host \"{value}\""))
                .map(|()| None),
        }
    }

    fn queues(&mut self, queues: &mut Vec<String>) -> Outcome {
        let cluster = &self.spool.cluster;
        let is_unknown = |wanted: &mut String| {
            cluster.instances_matching(wanted).is_empty()
                && !cluster.queues.iter().any(|name| pattern::matches(wanted, name))
        };
        let unknown: Vec<String> = queues.extract_if(.., is_unknown).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let lines =
            unknown.iter().map(|name| format!("Job was rejected because job requests unknown queue \"{name}\""));
        self.unknown(join(lines, "\n"), format!("dropped the unknown queue \"{}\"", unknown.join(",")))
    }

    fn environment(&mut self, demand: &mut Demand) -> Outcome {
        let cluster = &self.spool.cluster;
        let exists = |name: &str| cluster.environments_matching(name).next().is_some();
        let Some(parallel) = &mut demand.parallel else {
            return if demand.master_queues.is_empty() {
                Ok(())
            } else {
                refuse("job rejected: specification of master queue is not allowed for non-parallel jobs")
            };
        };
        let name = parallel.environment.clone();
        if exists(&name) {
            return Ok(());
        } else if let Some(ours) = aliases::environment(&name).filter(|ours| exists(ours)) {
            parallel.environment = ours.to_owned();
            return Ok(());
        }
        let instead = if exists("smp") {
            parallel.environment = "smp".to_owned();
            format!("using \"smp\" for the unknown parallel environment \"{name}\"")
        } else {
            (demand.parallel, demand.master_queues) = (None, Vec::new());
            format!("dropped the unknown parallel environment \"{name}\"")
        };
        self.unknown(format!("job rejected: the requested parallel environment \"{name}\" does not exist"), instead)
    }
}
