//! The obvious scheduler. It has no categories, plans or counters: it ranks all jobs for each turn, and for each job
//! adds up all that is held and tries slot after slot against every limit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::limits::{self, Holding, Occupant, Taken};
use super::priorities::Priorities;
use super::world::{ADJUSTMENT_DECAY, DURATION_OFFSET, ENVIRONMENTS, Job, STAFF, World, asked, asked_number};
use crate::model::demand::Demand;
use crate::model::ids::{InstanceName, JobId};
use crate::model::pattern::wildcard_matches;
use crate::model::refusal::Horizon;
use crate::model::run::{Grant, Share};

pub struct Naive<'a> {
    world: &'a World,
    /// In seconds.
    now: i64,
    holdings: Vec<Holding>,
    /// The only one that is searched, if it is set.
    pub queue: Option<&'a str>,
}

/// The search for one occupant's slots, for one period.
struct Search<'a> {
    naive: &'a Naive<'a>,
    occupant: Occupant,
    demand: &'a Demand,
    taken_by_others: Taken,
    /// A search for later goes by no passing load.
    horizon: Horizon,
}

/// One job's slots so far, each by its instance.
type Slots = Vec<InstanceName>;

fn grant(environment: Option<&str>, slots: &[InstanceName]) -> Grant {
    let mut shares: Vec<Share> = Vec::new();
    for instance in slots {
        match shares.iter_mut().find(|share| share.instance == *instance) {
            Some(share) => share.slots += 1,
            None => shares.push(Share { instance: instance.clone(), slots: 1 }),
        }
    }
    Grant {
        environment: environment.map(str::to_owned),
        master: shares.remove(0),
        others: shares,
        gpus: Vec::new(),
        worker: None,
    }
}

pub fn period_from(start: i64, demand: &Demand) -> Range<i64> {
    start..start + i64::from(asked_number(&demand.hard, "h_rt").unwrap()) + DURATION_OFFSET
}

fn names(patterns: &[String], instance: &InstanceName) -> bool {
    patterns.iter().any(|pattern| *pattern == instance.queue || pattern.strip_prefix("*@") == Some(&instance.host))
}

impl<'a> Naive<'a> {
    pub fn new(world: &'a World, now: i64, mut holdings: Vec<Holding>) -> Naive<'a> {
        for holding in holdings.iter_mut().filter(|holding| matches!(holding.occupant, Occupant::Run(_))) {
            // One that has overrun is expected to end at any moment.
            holding.period.end = holding.period.end.max(now + 1);
        }
        Naive { world, now, holdings, queue: None }
    }

    /// The starts and the promises, in order.
    pub fn pass(mut self, waiting: &[&'a Job]) -> Vec<Holding> {
        let (world, before) = (self.world, self.holdings.len());
        let running = self.runs().map(|run| limits::demand_of(world, run.occupant)).collect();
        let mut priorities = Priorities::new(world, waiting, running);
        let mut tasks_left = BTreeMap::from_iter(waiting.iter().map(|job| (job.id, job.tasks)));
        loop {
            let ranked = tasks_left.keys().map(|id| (priorities.of(&world.job(*id).demand), *id));
            let Some((_, id)) = ranked.reduce(|best, next| if next.0 > best.0 { next } else { best }) else { break };
            let demand = &world.job(id).demand;
            let holding =
                self.find(Occupant::Run(id), period_from(self.now, demand), Horizon::Now).or_else(|| self.promise(id));
            let left = tasks_left.remove(&id).unwrap() - 1;
            if let Some(holding) = holding {
                self.holdings.push(holding);
                priorities.served.push(demand);
                if left > 0 {
                    tasks_left.insert(id, left);
                }
            }
        }
        self.holdings.split_off(before)
    }

    fn promise(&self, job: JobId) -> Option<Holding> {
        let demand = &self.world.job(job).demand;
        let promises = self.holdings.iter().filter(|holding| matches!(holding.occupant, Occupant::Promise(_))).count();
        if !demand.reserve || demand.reservation.is_some() || promises == self.world.policy.max_reservations {
            return None;
        }
        let ends = BTreeSet::from_iter(self.holdings.iter().map(|holding| holding.period.end));
        ends.range(self.now + 1..)
            .find_map(|start| self.find(Occupant::Promise(job), period_from(*start, demand), Horizon::Ever))
    }

    pub fn find(&self, occupant: Occupant, period: Range<i64>, horizon: Horizon) -> Option<Holding> {
        let (demand, taken_by_others) =
            (limits::demand_of(self.world, occupant), limits::peak(&self.holdings, &period));
        let grant = Search { naive: self, occupant, demand, taken_by_others, horizon }.place()?;
        Some(Holding { occupant, period, taken: limits::taken(self.world, &self.holdings, occupant, &grant), grant })
    }

    fn runs(&self) -> impl Iterator<Item = &Holding> {
        self.holdings.iter().filter(|holding| matches!(holding.occupant, Occupant::Run(_)))
    }

    /// With what the host's latest slots are expected to add.
    fn load(&self, host: &str) -> f64 {
        let mut unseen = 0.0;
        for run in self.runs() {
            let slots: u32 =
                run.grant.shares().filter(|share| share.instance.host == host).map(|share| share.slots).sum();
            unseen += f64::from(slots) * (run.period.start + ADJUSTMENT_DECAY - self.now).max(0) as f64
                / ADJUSTMENT_DECAY as f64;
        }
        let load = self.world.loads[host];
        load.per_processor + unseen * self.world.policy.load_adjustment / load.processors
    }

    /// Whether it is neither full nor overloaded. The jobs of an advance reservation have slots of their own.
    fn is_open(&self, instance: &InstanceName) -> bool {
        let queue = self.world.queue(instance);
        let ordinary = self.runs().filter(|run| limits::demand_of(self.world, run.occupant).reservation.is_none());
        let shares = ordinary.flat_map(|run| run.grant.shares()).filter(|share| share.instance == *instance);
        shares.map(|share| share.slots).sum::<u32>() < queue.capacity["slots"]
            && queue.load_threshold.is_none_or(|threshold| self.load(&instance.host) < threshold)
    }
}

impl Search<'_> {
    fn place(&self) -> Option<Grant> {
        let Some(parallel) = &self.demand.parallel else { return self.gather(None, "$fill_up", 1) };
        let (least, most) = parallel.slots.0[0];
        let environments = ENVIRONMENTS.iter().filter(|(name, _)| wildcard_matches(&parallel.environment, name));
        (least..=most).rev().find_map(|count| {
            environments.clone().find_map(|(name, rule)| self.gather(Some(name), rule, count as usize))
        })
    }

    /// Exactly `count` slots, or none.
    fn gather(&self, environment: Option<&str>, rule: &str, count: usize) -> Option<Grant> {
        let instances = self.with_master_first(environment, &self.candidates(environment));
        let mut hosts: Vec<Vec<InstanceName>> = Vec::new();
        for instance in &instances {
            match hosts.iter_mut().find(|host| host[0].host == instance.host) {
                Some(host) => host.push(instance.clone()),
                None => hosts.push(vec![instance.clone()]),
            }
        }
        let extended = |slots: &Slots, from: &[InstanceName], more: usize| self.extend(environment, slots, from, more);
        let mut slots = Slots::new();
        match rule {
            "$fill_up" => slots = extended(&slots, &instances, count)?,
            "$pe_slots" => slots = hosts.iter().find_map(|host| extended(&slots, host, count))?,
            "$round_robin" => {
                for host in hosts.iter().cycle().take(hosts.len() * count) {
                    slots = extended(&slots, host, usize::from(slots.len() < count)).unwrap_or(slots);
                }
            }
            _ => {
                for host in &hosts {
                    slots = extended(&slots, host, if slots.len() < count { 2 } else { 0 }).unwrap_or(slots);
                }
            }
        }
        (slots.len() == count).then(|| grant(environment, &slots))
    }

    fn with_master_first(&self, environment: Option<&str>, instances: &[InstanceName]) -> Vec<InstanceName> {
        let mut instances = instances.to_vec();
        if !self.demand.master_queues.is_empty()
            && let Some(master) =
                instances.iter().position(|instance| self.fits(environment, std::slice::from_ref(instance)))
        {
            instances[..=master].rotate_right(1);
        }
        instances
    }

    /// Adds `more` slots, one at a time, going through the instances once.
    fn extend(&self, environment: Option<&str>, slots: &Slots, from: &[InstanceName], more: usize) -> Option<Slots> {
        let (mut slots, wanted) = (slots.clone(), slots.len() + more);
        let from = if slots.is_empty() { &self.with_master_first(environment, from) } else { from };
        for instance in from {
            while slots.len() < wanted {
                slots.push(instance.clone());
                if !self.fits(environment, &slots) {
                    slots.pop();
                    break;
                }
            }
        }
        (slots.len() == wanted).then_some(slots)
    }

    /// The first slot goes by `-masterq` if there is one, and the others by `-q`.
    fn fits(&self, environment: Option<&str>, slots: &[InstanceName]) -> bool {
        let Demand { master_queues, hard, .. } = self.demand;
        let is_listed = |(position, instance)| {
            let patterns = if position == 0 && !master_queues.is_empty() { master_queues } else { &hard.queues };
            patterns.is_empty() || names(patterns, instance)
        };
        let has_room = |(limit, amount): (limits::Limit, u32)| {
            amount == 0 || amount + self.taken_by_others.get(&limit).unwrap_or(&0) <= limit.most
        };
        let Naive { world, holdings, .. } = self.naive;
        slots.iter().enumerate().all(is_listed)
            && slots.iter().all(|instance| self.has_all_that_is_asked(instance))
            && limits::taken(world, holdings, self.occupant, &grant(environment, slots)).into_iter().all(has_room)
    }

    fn least_capacity(&self, instance: &InstanceName, name: &str) -> Option<u32> {
        let world = self.naive.world;
        let levels = [&world.global, &world.hosts[instance.host.as_str()], &world.queue(instance).capacity];
        levels.iter().filter_map(|level| level.get(name).copied()).min()
    }

    fn has_all_that_is_asked(&self, instance: &InstanceName) -> bool {
        let is_offered =
            |name: &&str| asked(&self.demand.hard, name).is_none() || self.least_capacity(instance, name).is_some();
        let scratch = self.naive.world.loads[instance.host.as_str()].scratch;
        ["lic", "seat"].iter().all(is_offered)
            && (asked_number(&self.demand.hard, "scratch") <= scratch
                || (self.horizon == Horizon::Ever && scratch.is_some()))
    }

    /// The instances that the configuration lets the job use, best first. A host ranks as the best of its instances here.
    fn candidates(&self, environment: Option<&str>) -> Vec<InstanceName> {
        let (world, demand, is_now) = (self.naive.world, self.demand, self.horizon == Horizon::Now);
        let mut found = Vec::new();
        for (queue, host) in world.queues.iter().flat_map(|queue| queue.hosts.iter().map(move |host| (queue, *host))) {
            let instance = InstanceName { queue: queue.name.clone(), host: host.to_owned() };
            let has_colour = |requests| asked(requests, "colour").is_none_or(|colour| colour == queue.colour);
            let has_scratch = |requests| asked_number(requests, "scratch") <= world.loads[host].scratch;
            let is_large_enough = |name: &&str| {
                self.least_capacity(&instance, name)
                    .is_none_or(|capacity| asked_number(&demand.hard, name) <= Some(capacity))
            };
            let is_allowed = queue.disabled_on != Some(host)
                && self.naive.queue.is_none_or(|only| only == queue.name)
                && (!is_now || self.naive.is_open(&instance))
                && (demand.hard.queues.is_empty()
                    || names(&demand.hard.queues, &instance)
                    || names(&demand.master_queues, &instance))
                && has_colour(&demand.hard)
                && ["lic", "seat"].iter().all(is_large_enough)
                && queue.only_project.is_none_or(|project| demand.project.as_deref() == Some(project))
                && (!queue.only_staff || STAFF.contains(&demand.owner.as_str()))
                && environment.is_none_or(|name| queue.environments.contains(&name));
            if is_allowed {
                let is_wished_for = demand.soft.queues.is_empty() || names(&demand.soft.queues, &instance);
                let misses = [has_colour(&demand.soft), has_scratch(&demand.soft), is_wished_for]
                    .iter()
                    .filter(|is_met| !**is_met)
                    .count();
                let (load, sequence) = (if is_now { self.naive.load(host) } else { 0.0 }, f64::from(queue.sequence));
                found.push((
                    misses,
                    if world.policy.sorts_by_load { [load, sequence] } else { [sequence, load] },
                    instance,
                ));
            }
        }
        found.sort_by(|left, right| left.partial_cmp(right).unwrap());
        found.into_iter().map(|(.., instance)| instance).collect()
    }
}
