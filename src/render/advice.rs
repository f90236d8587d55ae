//! Refusals in our own plain words, each with the command that would help.

use std::borrow::Cow;

use super::asker::{Asker, Right};
use super::reasons;
use crate::model::aliases::{self, Meaning};
use crate::model::cluster::{Cluster, Level};
use crate::model::complex::Debit;
use crate::model::demand::{Demand, Resource};
use crate::model::finding::Point;
use crate::model::gpu;
use crate::model::ids::{InstanceId, JobId};
use crate::model::maintenance::Note;
use crate::model::queue::Condition;
use crate::model::refusal::{Horizon, Offer, Refusal, Source};
use crate::model::value::ValueType;
use crate::syntax::{format, join};

pub struct Advisor<'a> {
    pub cluster: &'a Cluster,
    pub job: JobId,
    pub demand: &'a Demand,
    pub horizon: Horizon,
    pub asker: Asker<'a>,
}

impl Advisor<'_> {
    /// `detail` is what only the spool knows: a quota's counters, or why a queue is closed.
    pub fn advise(&self, refusal: &Refusal, detail: Option<String>) -> Option<Point> {
        let Advisor { cluster, job, demand, horizon, asker } = *self;
        let queue = |instance: InstanceId| &cluster.instances[instance].name;
        let place = |level| match level {
            Level::Global => "the cluster".to_owned(),
            Level::Host(host) => format!("host {}", cluster.hosts[host].name),
            Level::Queue(instance) => format!("queue {}", queue(instance)),
        };
        // `qalter -l` replaces all requests, so the others are named again.
        let request = |name: &str, value: &str| {
            let has_it = |(_, list): &(&str, &Vec<Resource>)| list.iter().any(|resource| resource.name == name);
            let by_role = [("-masterl", &demand.master_resources), ("-scope slave -l", &demand.slave.resources)];
            let (option, list) = by_role.into_iter().find(has_it).unwrap_or(("-l", &demand.hard.resources));
            let others = list.iter().filter(|resource| resource.name != name).map(ToString::to_string);
            format!("qalter {option} {} {job}", plain_or_quoted(&join(others.chain([format!("{name}={value}")]), ",")))
        };
        let cured = |text: String, cure: String| asker.point(text, Right::OwnerOrOperator, cure);
        let shown_by = |text: String, command: String| Point::new(text).cured_by(command);
        let ask_for = |name: &str, value, point: Point| {
            if horizon == Horizon::Ever { cured(point.text, request(name, value)) } else { point }
        };
        Some(match refusal {
            Refusal::NotRequested(_) => return None,
            Refusal::Closed(instance, condition) => self.closed(*instance, *condition, detail),
            Refusal::Full(instance) => Point::new(format!(
                "All {} slots of {} are in use.",
                cluster.instances[*instance].settings.slots,
                queue(*instance)
            )),
            Refusal::Closes { instance, at, fits_later } => {
                let later = if *fits_later { "It waits for a longer opening" } else { "No opening is long enough" };
                let (queue, at) = (queue(*instance), format::listing_time(*at));
                cured(
                    format!("The calendar closes queue {queue} at {at}, before it would end. {later}."),
                    request("h_rt", "SHORTER"),
                )
            }
            Refusal::NotForSlurm(instance) => Point::new(format!(
                "Queue {} leads to Slurm, which has no -masterl, -scope or -tcon.",
                queue(*instance)
            )),
            Refusal::NotTogether(tasks) => cured(
                format!("Its tasks must start together, and only {tasks} have room."),
                format!("qalter -tcon n {job}"),
            ),
            Refusal::NotBatch(instance) => Point::new(format!("Queue {} takes no batch jobs.", queue(*instance))),
            Refusal::NotInteractive(instance) => {
                Point::new(format!("Queue {} takes no interactive jobs.", queue(*instance)))
            }
            Refusal::OnMaster(instance) => Point::new(format!(
                "Queue {} is on the master, which runs root's jobs only from administrative hosts.",
                queue(*instance)
            )),
            Refusal::LacksEnvironment(instance, id) => {
                let (name, queue) = (&cluster.environments[*id].name, &queue(*instance).queue);
                asker.point(
                    format!("Queue {queue} does not offer the parallel environment {name}."),
                    Right::Manager,
                    format!("qconf -aattr queue pe_list {name} {queue}"),
                )
            }
            Refusal::NoEnvironment => {
                shown_by("No parallel environment has the name that it asks for.".to_owned(), "qconf -spl".to_owned())
            }
            Refusal::EnvironmentAccess(id) => Point::new(format!(
                "{} may not use the parallel environment {}.",
                demand.owner, cluster.environments[*id].name
            )),
            Refusal::TooFewSlots(id, slots) if *slots >= demand.min_slots() => {
                let (environment, needed) = (&cluster.environments[*id], demand.min_slots());
                let rule = demand.allocation.unwrap_or(environment.allocation);
                Point::new(format!(
                    "It needs {needed} slots, which the allocation rule {rule} cannot make up in {}.",
                    environment.name
                ))
            }
            Refusal::TooFewSlots(id, slots) => {
                let (name, now) =
                    (&cluster.environments[*id].name, if horizon == Horizon::Now { "now" } else { "at most" });
                let point =
                    Point::new(format!("It needs {} slots, and {name} can give {slots} {now}.", demand.min_slots()));
                if horizon == Horizon::Ever && *slots > 0 {
                    cured(point.text, format!("qalter -pe {name} {slots} {job}"))
                } else {
                    point
                }
            }
            Refusal::UserAccess(level) => Point::new(format!("{} has no access to {}.", demand.owner, place(*level))),
            Refusal::ProjectAccess(level) => {
                let project = demand
                    .project
                    .as_ref()
                    .map_or("Jobs without a project have".to_owned(), |name| format!("Project {name} has"));
                cured(format!("{project} no access to {}.", place(*level)), format!("qalter -P PROJECT {job}"))
            }
            Refusal::Forced(level, id) => {
                let name = &cluster.complexes[*id].name;
                cured(format!("Only jobs that ask for {name} may use {}.", place(*level)), request(name, "VALUE"))
            }
            // `TooFewSlots` says it better.
            Refusal::Offers(offer) if demand.parallel.is_some() && cluster.complexes[offer.complex].name == "slots" => {
                return None;
            }
            Refusal::Offers(Offer { level: Level::Queue(instance), complex, .. })
                if horizon == Horizon::Ever && cluster.complexes[*complex].name == "slots" =>
            {
                asker.point(
                    format!("Queue {} has no slots.", queue(*instance)),
                    Right::Manager,
                    format!("qconf -mq {}", queue(*instance).queue),
                )
            }
            Refusal::Offers(Offer { level, source, complex, value }) => {
                let complex = &cluster.complexes[*complex];
                let asked = hard_requests(demand).find(|resource| resource.name == complex.name);
                let asked = asked.map_or(complex.name.clone(), |resource| resource.to_string());
                let left = if *source == Source::Consumable && horizon == Horizon::Now { " left" } else { "" };
                ask_for(
                    &complex.name,
                    "VALUE",
                    Point::new(format!(
                        "It needs {asked}, and {} has {}{left}.",
                        place(*level),
                        format::value(complex.kind, value)
                    )),
                )
            }
            Refusal::Unoffered(instance, name) => shown_by(
                format!("It asks for {name}, which queue {} does not offer.", queue(*instance)),
                format!("qstat -F {name}"),
            ),
            Refusal::Memory(host, bytes) => {
                let (size, which) =
                    (format::size(*bytes, 1), if horizon == Horizon::Now { "unreserved" } else { "in all" });
                let name = largest_memory_request(demand)?;
                ask_for(
                    name,
                    "LESS",
                    Point::new(format!(
                        "It needs more memory than the {size} that {} has {which}.",
                        place(Level::Host(*host))
                    )),
                )
            }
            Refusal::UnsuitableGpus(host) => {
                let asked = join(hard_requests(demand).filter(|it| gpu::attribute_type(&it.name).is_some()), ",");
                let which = if horizon == Horizon::Now { "free GPUs" } else { "GPUs" };
                let text = format!("It needs {asked}, and {} has too few such {which}.", place(Level::Host(*host)));
                shown_by(text, "qhost -gpu".to_owned())
            }
            Refusal::Quota(scope) => {
                let (rule, members) =
                    (&cluster.rules[scope.rule], join(reasons::members(scope, cluster).into_iter().flatten(), ", "));
                let whose = if members.is_empty() { members } else { format!(" for {members}") };
                let counters = detail.map_or(String::new(), |counters| format!(": {counters} in use"));
                shown_by(
                    format!("The quota rule {} ({}) leaves no room{whose}{counters}.", rule.title, rule.rule),
                    "qspool quota list".to_owned(),
                )
            }
            Refusal::NoWorker(host) => Point::new(format!(
                "It waits for a worker on {} that has room and time for it.",
                cluster.hosts[*host].name
            )),
            Refusal::Claimed => Point::new("What is free is kept for a job that others are making way for."),
            Refusal::Drains(host, at) => {
                let (name, why) =
                    (&cluster.hosts[*host].name, detail.map_or(String::new(), |note| format!(": {note}")));
                let text = format!(
                    "Host {name} is drained at {}{why}. Only jobs whose h_rt ends before then start there.",
                    format::listing_time(*at)
                );
                cured(text, request("h_rt", "SHORTER"))
            }
            Refusal::UserJobs => Point::new(format!("{} has as many jobs running as maxujobs allows.", demand.owner)),
            Refusal::Capped(holder, name, cap) => shown_by(
                format!("The {} {name} has reached a fair-share cap of {cap}.", holder.noun()),
                "qspool shares".to_owned(),
            ),
            Refusal::Exempt(instance) => Point::new(format!("Queue {} takes no exclusive jobs.", queue(*instance))),
            Refusal::SetAside => {
                cured("What is free is reserved for a time before it would end.".to_owned(), request("h_rt", "SHORTER"))
            }
            Refusal::Reservation(id) => {
                shown_by(format!("Advance reservation {id} has too little left."), format!("qrstat -ar {id}"))
            }
        })
    }

    pub fn load_adjustments(&self, instance: InstanceId) -> Point {
        let (queue, decay) = (&self.cluster.instances[instance].name, self.cluster.policy.adjustment_decay);
        let text = format!(
            "Queue {queue} is closed by load adjustments: what job_load_adjustments adds for its latest jobs passes its \
             load_thresholds. That fades within {}.",
            format::clock(decay.as_secs_f64())
        );
        self.asker.point(text, Right::Manager, "qconf -msconf".to_owned())
    }

    pub fn drained(&self, instance: InstanceId, note: &Note) -> Point {
        let host = &self.cluster.instances[instance].name.host;
        let text = format!("Host {host} is drained: {}.", super::maintenance::note(note));
        self.asker.point(text, Right::Operator, format!("qspool host resume {host}"))
    }

    fn closed(&self, instance: InstanceId, condition: Condition, detail: Option<String>) -> Point {
        let (queue, owners) =
            (&self.cluster.instances[instance].name, &self.cluster.instances[instance].settings.owners);
        let text = |state: &str| {
            format!("Queue {queue} {state}{}.", detail.as_ref().map_or(String::new(), |why| format!(": {why}")))
        };
        let switch = |state, option| {
            self.asker.point(text(state), Right::QueueOperator(owners), format!("qmod {option} {queue}"))
        };
        let shown_by = |state, command: &str| Point::new(text(state)).cured_by(command);
        if condition.contains(Condition::UNREACHABLE) {
            shown_by("cannot be reached", "qspool host list")
        } else if condition.contains(Condition::ERROR) {
            switch("is in the error state", "-cq")
        } else if condition.contains(Condition::DISABLED) {
            switch("is disabled", "-e")
        } else if condition.contains(Condition::SUSPENDED) {
            switch("is suspended", "-usq")
        } else if condition.contains(Condition::SUBORDINATED) {
            shown_by("has given way to another queue", "qstat -f")
        } else if condition.intersects(Condition::CALENDAR_DISABLED | Condition::CALENDAR_SUSPENDED) {
            shown_by("is closed by its calendar", "qconf -scall")
        } else {
            shown_by("is overloaded", "qstat -explain a")
        }
    }
}

/// Those of a role come first, since they win.
fn hard_requests(demand: &Demand) -> impl Iterator<Item = &Resource> {
    demand.master_resources.iter().chain(&demand.slave.resources).chain(&demand.hard.resources)
}

/// Lowering any other would not help.
fn largest_memory_request(demand: &Demand) -> Option<&String> {
    let total = |resource: &Resource| {
        let Meaning::Memory(debit) = aliases::meaning(&resource.name)? else { return None };
        let slots = if debit == Debit::PerSlot { demand.min_slots() } else { 1 };
        Some(ValueType::Memory.parse(&resource.value)?.number()? * f64::from(slots))
    };
    let totals = hard_requests(demand).filter_map(|resource| Some((&resource.name, total(resource)?)));
    totals.max_by(|left, right| left.1.total_cmp(&right.1)).map(|(name, _)| name)
}

fn plain_or_quoted(word: &str) -> Cow<'_, str> {
    if word.chars().all(|sign| sign.is_ascii_alphanumeric() || "=,._:-".contains(sign)) {
        word.into()
    } else {
        shell_words::quote(word)
    }
}
