//! Refusals in our own plain words, each with the command that would help.

use std::borrow::Cow;

use super::reasons;
use crate::model::aliases::{self, Meaning};
use crate::model::cluster::{Cluster, Level};
use crate::model::demand::Demand;
use crate::model::finding::Point;
use crate::model::ids::{InstanceId, JobId};
use crate::model::queue::Condition;
use crate::model::refusal::{Horizon, Offer, Refusal, Source};
use crate::syntax::{format, join};

pub struct Advisor<'a> {
    pub cluster: &'a Cluster,
    pub job: JobId,
    pub demand: &'a Demand,
    pub horizon: Horizon,
}

impl Advisor<'_> {
    /// `detail` is what only the spool knows: a quota's counters, or why a queue is closed.
    pub fn advise(&self, refusal: &Refusal, detail: Option<String>) -> Option<Point> {
        let Advisor { cluster, job, demand, horizon } = *self;
        let queue = |instance: InstanceId| &cluster.instances[instance].name;
        let place = |level| match level {
            Level::Global => "the cluster".to_owned(),
            Level::Host(host) => format!("host {}", cluster.hosts[host].name),
            Level::Queue(instance) => format!("queue {}", queue(instance)),
        };
        // `qalter -l` replaces all requests, so the others are named again.
        let request = |name: &str, value: &str| {
            let others = demand.hard.resources.iter().filter(|resource| resource.name != name).map(ToString::to_string);
            format!("qalter -l {} {job}", plain_or_quoted(&join(others.chain([format!("{name}={value}")]), ",")))
        };
        let ask_for = |name: &str, value, point: Point| {
            if horizon == Horizon::Ever { point.cured_by(request(name, value)) } else { point }
        };
        let cured = |text: String, cure: String| Point::new(text).cured_by(cure);
        Some(match refusal {
            Refusal::NotRequested(_) => return None,
            Refusal::Closed(instance, condition) => closed(&queue(*instance).to_string(), *condition, detail),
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
                cured(
                    format!("Queue {queue} does not offer the parallel environment {name}."),
                    format!("qconf -aattr queue pe_list {name} {queue}"),
                )
            }
            Refusal::NoEnvironment => {
                cured("No parallel environment has the name that it asks for.".to_owned(), "qconf -spl".to_owned())
            }
            Refusal::EnvironmentAccess(id) => Point::new(format!(
                "{} may not use the parallel environment {}.",
                demand.owner, cluster.environments[*id].name
            )),
            Refusal::TooFewSlots(id, slots) => {
                let (name, now) =
                    (&cluster.environments[*id].name, if horizon == Horizon::Now { "now" } else { "at most" });
                let point =
                    Point::new(format!("It needs {} slots, and {name} can give {slots} {now}.", demand.min_slots()));
                if horizon == Horizon::Ever && *slots > 0 {
                    point.cured_by(format!("qalter -pe {name} {slots} {job}"))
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
                cured(
                    format!("Queue {} has no slots.", queue(*instance)),
                    format!("qconf -mq {}", queue(*instance).queue),
                )
            }
            Refusal::Offers(Offer { level, source, complex, value }) => {
                let complex = &cluster.complexes[*complex];
                let asked = demand.hard.resources.iter().find(|resource| resource.name == complex.name);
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
            Refusal::Unoffered(instance, name) => cured(
                format!("It asks for {name}, which queue {} does not offer.", queue(*instance)),
                format!("qstat -F {name}"),
            ),
            Refusal::Memory(host, bytes) => {
                let (size, which) =
                    (format::size(*bytes, 1), if horizon == Horizon::Now { "unreserved" } else { "in all" });
                let is_memory = |name: &&String| matches!(aliases::meaning(name), Some(Meaning::Memory(_)));
                let name = demand.hard.resources.iter().map(|resource| &resource.name).find(is_memory)?;
                ask_for(
                    name,
                    "LESS",
                    Point::new(format!(
                        "It needs more memory than the {size} that {} has {which}.",
                        place(Level::Host(*host))
                    )),
                )
            }
            Refusal::Quota(scope) => {
                let (rule, members) =
                    (&cluster.rules[scope.rule], join(reasons::members(scope, cluster).into_iter().flatten(), ", "));
                let whose = if members.is_empty() { members } else { format!(" for {members}") };
                let counters = detail.map_or(String::new(), |counters| format!(": {counters} in use"));
                cured(
                    format!("The quota rule {} ({}) leaves no room{whose}{counters}.", rule.title, rule.rule),
                    "qspool quota list".to_owned(),
                )
            }
            Refusal::UserJobs => Point::new(format!("{} has as many jobs running as maxujobs allows.", demand.owner)),
            Refusal::Capped(holder, name, cap) => cured(
                format!("The {} {name} has reached a fair-share cap of {cap}.", holder.noun()),
                "qspool shares".to_owned(),
            ),
            Refusal::Exempt(instance) => Point::new(format!("Queue {} takes no exclusive jobs.", queue(*instance))),
            Refusal::SetAside => {
                cured("What is free is reserved for a time before it would end.".to_owned(), request("h_rt", "SHORTER"))
            }
            Refusal::Reservation(id) => {
                cured(format!("Advance reservation {id} has too little left."), format!("qrstat -ar {id}"))
            }
        })
    }
}

fn plain_or_quoted(word: &str) -> Cow<'_, str> {
    if word.chars().all(|sign| sign.is_ascii_alphanumeric() || "=,._:-".contains(sign)) {
        word.into()
    } else {
        shell_words::quote(word)
    }
}

fn closed(queue: &str, condition: Condition, detail: Option<String>) -> Point {
    let states = [
        (Condition::UNREACHABLE, "cannot be reached", "qspool host list".to_owned()),
        (Condition::ERROR, "is in the error state", format!("qmod -cq {queue}")),
        (Condition::DISABLED, "is disabled", format!("qmod -e {queue}")),
        (Condition::SUSPENDED, "is suspended", format!("qmod -usq {queue}")),
        (Condition::SUBORDINATED, "has given way to another queue", "qstat -f".to_owned()),
        (
            Condition::CALENDAR_DISABLED | Condition::CALENDAR_SUSPENDED,
            "is closed by its calendar",
            "qconf -scall".to_owned(),
        ),
    ];
    let found = states.into_iter().find(|(flags, ..)| condition.intersects(*flags));
    let (state, cure) =
        found.map_or(("is overloaded", "qstat -explain a".to_owned()), |(_, state, cure)| (state, cure));
    Point::new(format!("Queue {queue} {state}{}.", detail.map_or(String::new(), |why| format!(": {why}"))))
        .cured_by(cure)
}
