//! The obvious scheduler. It has no categories, plans or counters: for each slot that it tries, it adds
//! up all that runs and looks at every limit.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::world::{Amounts, BIG, ENVIRONMENTS, Filter, Rule, STAFF, World};
use crate::model::demand::{Demand, Requests};
use crate::model::ids::{InstanceName, JobId};
use crate::model::pattern::wildcard_matches;
use crate::model::run::{Grant, Share};

pub struct Naive<'a> {
    world: &'a World,
    running: Vec<(JobId, Grant)>,
}

/// One job's slots so far, each by its instance.
type Slots = Vec<InstanceName>;

fn asked<'a>(requests: &'a Requests, name: &str) -> Option<&'a str> {
    requests.resources.iter().find(|resource| resource.name == name).map(|resource| resource.value.as_str())
}

fn grant(environment: Option<&str>, slots: &Slots) -> Grant {
    let mut shares: Vec<Share> = Vec::new();
    for instance in slots {
        match shares.iter_mut().find(|share| share.instance == *instance) {
            Some(share) => share.slots += 1,
            None => shares.push(Share { instance: instance.clone(), slots: 1 }),
        }
    }
    Grant { environment: environment.map(str::to_owned), master: shares.remove(0), others: shares }
}

impl Filter {
    fn admits(&self, subject: Option<&str>) -> bool {
        let Some(subject) = subject else { return self.excluded.contains(&"*") };
        let names = |entry: &&str| match *entry {
            "@staff" => STAFF.contains(&subject),
            "@big" => BIG.contains(&subject),
            wildcard => wildcard_matches(wildcard, subject),
        };
        (self.included.is_empty() || self.included.iter().any(names)) && !self.excluded.iter().any(names)
    }
}

impl<'a> Naive<'a> {
    pub fn new(world: &'a World, running: Vec<(JobId, Grant)>) -> Naive<'a> {
        Naive { world, running }
    }

    pub fn pass(&mut self) -> Vec<(JobId, Grant)> {
        let before = self.running.len();
        let mut jobs: Vec<_> = self.world.jobs.iter().collect();
        jobs.sort_by_key(|job| (Reverse(job.demand.priority), job.id));
        for job in jobs {
            for _ in 0..job.tasks {
                let Some(grant) = self.place(job.id) else { break };
                self.running.push((job.id, grant));
            }
        }
        self.running[before..].to_vec()
    }

    fn place(&mut self, job: JobId) -> Option<Grant> {
        let Some(parallel) = &self.world.job(job).demand.parallel else { return self.gather(job, None, "$fill_up", 1) };
        let (least, most) = parallel.slots.0[0];
        let environments = ENVIRONMENTS.iter().filter(|(name, _)| wildcard_matches(&parallel.environment, name));
        let choices: Vec<_> = (least..=most)
            .rev()
            .flat_map(|count| environments.clone().map(move |(name, rule)| (count, *name, *rule)))
            .collect();
        choices.into_iter().find_map(|(count, name, rule)| self.gather(job, Some(name), rule, count as usize))
    }

    /// Exactly `count` slots, or none.
    fn gather(&mut self, job: JobId, environment: Option<&str>, rule: &str, count: usize) -> Option<Grant> {
        let instances = self.candidates(&self.world.job(job).demand, environment);
        let mut hosts: Vec<Vec<InstanceName>> = Vec::new();
        for instance in instances.iter().filter(|instance| self.has_free_slot(instance)) {
            match hosts.iter_mut().find(|host| host[0].host == instance.host) {
                Some(host) => host.push(instance.clone()),
                None => hosts.push(vec![instance.clone()]),
            }
        }
        let mut extended =
            |slots: &Slots, from: &[InstanceName], more: usize| self.extend(job, environment, slots, from, more);
        let mut slots = Slots::new();
        match rule {
            "$fill_up" => slots = extended(&slots, &instances, count)?,
            "$pe_slots" => slots = hosts.iter().find_map(|host| extended(&slots, host, count))?,
            "$round_robin" => {
                for host in hosts.iter().cycle().take(hosts.len() * count) {
                    slots = extended(&slots, host, usize::from(slots.len() < count)).unwrap_or(slots);
                }
            }
            _ => hosts.iter().for_each(|host| {
                slots = extended(&slots, host, if slots.len() < count { 2 } else { 0 }).unwrap_or(slots.clone())
            }),
        }
        (slots.len() == count).then(|| grant(environment, &slots))
    }

    fn has_free_slot(&self, instance: &InstanceName) -> bool {
        let shares = self.running.iter().flat_map(|(_, grant)| grant.shares());
        shares.filter(|share| share.instance == *instance).map(|share| share.slots).sum::<u32>()
            < self.world.queue(instance).capacity["slots"]
    }

    /// Adds `more` slots, one at a time, going through the instances once.
    fn extend(
        &mut self,
        job: JobId,
        environment: Option<&str>,
        slots: &Slots,
        from: &[InstanceName],
        more: usize,
    ) -> Option<Slots> {
        let (mut slots, wanted) = (slots.clone(), slots.len() + more);
        for instance in from {
            while slots.len() < wanted {
                slots.push(instance.clone());
                self.running.push((job, grant(environment, &slots)));
                let fits = self.excess().is_none();
                self.running.pop();
                if !fits {
                    slots.pop();
                    break;
                }
            }
        }
        (slots.len() == wanted).then_some(slots)
    }

    /// The instances that the job may use, best first.
    fn candidates(&self, demand: &Demand, environment: Option<&str>) -> Vec<InstanceName> {
        let mut found = Vec::new();
        for (queue, host) in
            self.world.queues.iter().flat_map(|queue| queue.hosts.iter().map(move |host| (queue, *host)))
        {
            let misses = |requests: &Requests| {
                usize::from(asked(requests, "colour").is_some_and(|colour| colour != queue.colour))
                    + usize::from(requests.queues.iter().any(|name| *name != queue.name))
            };
            let is_on_offer = |name: &&str| {
                let capacities: Vec<u32> = [&self.world.global, &self.world.hosts[host], &queue.capacity]
                    .iter()
                    .filter_map(|level| level.get(name).copied())
                    .collect();
                asked(&demand.hard, name).is_none_or(|amount| capacities.iter().min() >= Some(&amount.parse().unwrap()))
            };
            let is_allowed = queue.disabled_on != Some(host)
                && misses(&demand.hard) == 0
                && ["lic", "seat"].iter().all(is_on_offer)
                && queue.only_project.is_none_or(|project| demand.project.as_deref() == Some(project))
                && (!queue.only_staff || STAFF.contains(&demand.owner.as_str()))
                && environment.is_none_or(|name| queue.environments.contains(&name));
            found.extend(is_allowed.then(|| {
                (
                    misses(&demand.soft),
                    queue.sequence,
                    InstanceName { queue: queue.name.clone(), host: host.to_owned() },
                )
            }));
        }
        found.sort();
        found.into_iter().map(|(.., instance)| instance).collect()
    }

    /// Names a capacity or quota that what runs exceeds.
    pub fn excess(&self) -> Option<String> {
        let environment_limit = Amounts::from([("slots", self.world.environment_slots)]);
        let mut used = BTreeMap::<_, u32>::new();
        for (job, grant) in &self.running {
            let demand = &self.world.job(*job).demand;
            let amount = |name| asked(&demand.hard, name).map_or(0, |amount| amount.parse().unwrap());
            for (at, Share { instance, slots }) in grant.shares().enumerate() {
                let (queue, host) = (Some(instance.queue.as_str()), Some(instance.host.as_str()));
                let subjects =
                    [Some(demand.owner.as_str()), demand.project.as_deref(), grant.environment.as_deref(), queue, host];
                let only = |parts: [bool; 5]| std::array::from_fn::<_, 5, _>(|at| subjects[at].filter(|_| parts[at]));
                let mut scopes = vec![
                    (("global", 0, 0), only([false; 5]), &self.world.global),
                    (
                        ("host", 0, 0),
                        only([false, false, false, false, true]),
                        &self.world.hosts[instance.host.as_str()],
                    ),
                    (("queue", 0, 0), only([false, false, false, true, true]), &self.world.queue(instance).capacity),
                ];
                scopes
                    .extend(subjects[2].map(|_| {
                        (("environment", 0, 0), only([false, false, true, false, false]), &environment_limit)
                    }));
                let matches = |rule: &Rule| {
                    rule.filters
                        .iter()
                        .zip(subjects)
                        .all(|(filter, subject)| filter.as_ref().is_none_or(|filter| filter.admits(subject)))
                };
                for (set, rules) in self.world.sets.iter().enumerate() {
                    let each = |rule: &Rule| {
                        rule.filters.each_ref().map(|filter| filter.as_ref().is_some_and(|filter| filter.each))
                    };
                    scopes.extend(
                        rules
                            .iter()
                            .position(matches)
                            .map(|at| (("quota", set, at), only(each(&rules[at])), &rules[at].limits)),
                    );
                }
                let taken = Amounts::from([
                    ("slots", *slots),
                    ("lic", slots * amount("lic")),
                    ("seat", if at == 0 { amount("seat") } else { 0 }),
                ]);
                for (what, whose, name, limit) in scopes.iter().flat_map(|(what, whose, limits)| {
                    limits.iter().map(move |(name, limit)| (*what, *whose, *name, *limit))
                }) {
                    let sum = used.entry((what, whose, name)).or_default();
                    *sum += taken[name];
                    if *sum > limit {
                        return Some(format!("{name} of {what:?} {whose:?}: {sum} > {limit}"));
                    }
                }
            }
        }
        None
    }
}
