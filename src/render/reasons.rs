//! Refusals in Grid Engine's words, as `qstat -j` and `-w` give them.

use crate::model::cluster::{Cluster, Level};
use crate::model::demand::Demand;
use crate::model::ids::{EnvironmentId, InstanceId};
use crate::model::queue::Condition;
use crate::model::refusal::{Offer, QuotaScope, Refusal, Source};
use crate::syntax::{format, join};

pub fn describe(refusal: &Refusal, cluster: &Cluster, demand: &Demand) -> String {
    let queue = |instance: InstanceId| &cluster.instances[instance].name;
    let environment = |id: EnvironmentId| &cluster.environments[id].name;
    let asked = || {
        if demand.hard.resources.is_empty() {
            String::new()
        } else {
            format!("(-l {}) ", join(&demand.hard.resources, ","))
        }
    };
    let place = |level| match level {
        Level::Global => "globally".to_owned(),
        Level::Host(host) => format!("at host \"{}\"", cluster.hosts[host].name),
        Level::Queue(instance) => format!("in queue \"{}\"", queue(instance)),
    };
    match refusal {
        Refusal::Closed(instance, condition) => {
            format!("queue instance \"{}\" dropped because it is {}", queue(*instance), closed(*condition))
        }
        Refusal::Full(instance) => format!("queue instance \"{}\" dropped because it is full", queue(*instance)),
        Refusal::NotRequested(instance) => {
            format!(
                "cannot run in queue \"{}\" because it is not contained in its hard queue list (-q)",
                queue(*instance).queue
            )
        }
        Refusal::Closes { instance, at, .. } => format!(
            "{}cannot run in queue \"{}\" because its calendar closes it at {}, before the job would end",
            asked(),
            queue(*instance),
            format::listing_time(*at)
        ),
        Refusal::NotForSlurm(instance) => {
            format!("cannot run in queue \"{}\" because Slurm has no -masterl, -scope or -tcon", queue(*instance))
        }
        Refusal::NoWorker(host) => {
            format!("cannot run {} because no worker in Slurm has room and time for it yet", place(Level::Host(*host)))
        }
        Refusal::NotTogether(tasks) => format!("cannot start all its tasks together because only {tasks} have room"),
        Refusal::NotBatch(instance) => {
            format!("cannot run in queue \"{}\" because it is not of type batch", queue(*instance))
        }
        Refusal::NotInteractive(instance) => {
            format!("cannot run in queue \"{}\" because it is not of type interactive", queue(*instance))
        }
        Refusal::OnMaster(instance) => {
            format!(
                "cannot run in queue \"{}\" because root submitted it on a host that is not an admin host",
                queue(*instance)
            )
        }
        Refusal::LacksEnvironment(instance, id) => {
            format!(
                "cannot run in queue \"{}\" because PE \"{}\" is not in pe list",
                queue(*instance),
                environment(*id)
            )
        }
        Refusal::NoEnvironment => "cannot run because no parallel environment has the requested name".to_owned(),
        Refusal::EnvironmentAccess(id) => format!("cannot run because no access to pe \"{}\"", environment(*id)),
        Refusal::TooFewSlots(id, slots) => {
            format!("cannot run in PE \"{}\" because it only offers {slots} slots", environment(*id))
        }
        Refusal::UserAccess(level) => format!("has no permission to run {}", place(*level)),
        Refusal::ProjectAccess(level) => {
            let project = demand.project.as_ref().map_or("no project".to_owned(), |name| format!("project {name}"));
            format!("({project}) does not have the correct project to run {}", place(*level))
        }
        Refusal::Forced(level, complex) => {
            format!(
                "does not request 'forced' resource \"{}\", and so cannot run {}",
                cluster.complexes[*complex].name,
                place(*level)
            )
        }
        Refusal::Offers(offered) => {
            format!("{}cannot run {} because it offers only {}", asked(), place(offered.level), offer(offered, cluster))
        }
        Refusal::Unoffered(instance, name) => {
            format!(
                "{}cannot run in queue \"{}\" because job requests unknown resource ({name})",
                asked(),
                queue(*instance)
            )
        }
        Refusal::Memory(host, bytes) => {
            format!(
                "{}cannot run {} because only {} of its memory is unreserved",
                asked(),
                place(Level::Host(*host)),
                format::size(*bytes, 3)
            )
        }
        Refusal::UnsuitableGpus(host) => {
            format!("{}cannot run {} because it offers too few such GPUs", asked(), place(Level::Host(*host)))
        }
        Refusal::Quota(scope) => {
            format!(
                "cannot run because it exceeds limit \"{}\" in rule \"{}\"",
                scope_key(scope, cluster),
                cluster.rules[scope.rule].title
            )
        }
        Refusal::SetAside => {
            "cannot run because what is free is reserved for a time before it would end; a shorter h_rt may help"
                .to_owned()
        }
        Refusal::Reservation(id) => format!("cannot run because advance reservation {id} has too little left"),
        Refusal::Claimed => "cannot run because what is free is kept for a job that pre-empts others".to_owned(),
        Refusal::Drains(host, at) => format!(
            "{}cannot run {} because that is drained at {}, before the job would end",
            asked(),
            place(Level::Host(*host)),
            format::listing_time(*at)
        ),
        Refusal::UserJobs => "job dropped because of user limitations".to_owned(),
        Refusal::Capped(holder, name, cap) => {
            format!("cannot run because {} \"{name}\" has reached its fair-share cap of {cap}", holder.noun())
        }
        Refusal::Exempt(instance) => format!(
            "cannot run as an exclusive job in queue \"{}\", which is one of EXCLUSIVE_EXEMPT_QUEUES",
            queue(*instance)
        ),
    }
}

fn closed(condition: Condition) -> &'static str {
    if condition.intersects(Condition::DISABLED | Condition::CALENDAR_DISABLED) {
        "disabled"
    } else if (Condition::ALARM | Condition::SUSPEND_ALARM).contains(condition) {
        "overloaded"
    } else {
        "temporarily not available"
    }
}

/// `hl`, `qf`, `gc` and so on.
pub fn origin(offer: &Offer) -> String {
    let level = match offer.level {
        Level::Global => 'g',
        Level::Host(_) => 'h',
        Level::Queue(_) => 'q',
    };
    let source = match offer.source {
        Source::Fixed => 'f',
        Source::Consumable => 'c',
        Source::Load => 'l',
    };
    String::from_iter([level, source])
}

/// `hl:arch=lx-amd64`
pub fn offer(offer: &Offer, cluster: &Cluster) -> String {
    let complex = &cluster.complexes[offer.complex];
    format!("{}:{}={}", origin(offer), complex.name, format::value(complex.kind, &offer.value))
}

/// `user/project/pe/queue/host/`, with the parts that the rule counts separately.
fn scope_key(scope: &QuotaScope, cluster: &Cluster) -> String {
    members(scope, cluster).map(|member| format!("{}/", member.unwrap_or_default())).concat()
}

/// The names in a scope, in the order of a rule's filters.
pub fn members<'a>(scope: &'a QuotaScope, cluster: &'a Cluster) -> [Option<&'a str>; 5] {
    [
        scope.user.as_deref(),
        scope.project.as_deref(),
        scope.environment.map(|id| cluster.environments[id].name.as_str()),
        scope.queue.map(|id| cluster.queues[id].as_str()),
        scope.host.map(|id| cluster.hosts[id].name.as_str()),
    ]
}
