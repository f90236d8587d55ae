//! Random clusters and jobs, described in plain terms that owe nothing to the scheduler's own.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::demand::{Demand, Parallel, Requests, Resource, SlotRanges};
use crate::model::ids::{InstanceName, JobId};
use crate::syntax::config::{self, fresh};
use crate::syntax::join;

pub const HOSTS: [&str; 3] = ["h0", "h1", "h2"];
/// The hosts of `@big`, and the users of `@staff`.
pub const BIG: [&str; 2] = ["h1", "h2"];
pub const STAFF: [&str; 2] = ["ann", "bob"];
/// Each with its allocation rule.
pub const ENVIRONMENTS: [(&str, &str); 4] =
    [("mpi", "$fill_up"), ("pairs", "2"), ("ring", "$round_robin"), ("smp", "$pe_slots")];

/// Of `slots`, of `lic`, which counts for each slot, and of `candidate`, which counts once for a job.
pub type Amounts = BTreeMap<&'static str, u32>;

pub struct Queue {
    pub name: String,
    pub sequence: u32,
    pub hosts: Vec<&'static str>,
    pub capacity: Amounts,
    pub colour: &'static str,
    pub only_project: Option<&'static str>,
    pub only_staff: bool,
    pub environments: Vec<&'static str>,
    pub disabled_on: Option<&'static str>,
}

#[derive(Default)]
pub struct Filter {
    pub each: bool,
    pub included: Vec<&'static str>,
    pub excluded: Vec<&'static str>,
}

pub struct Rule {
    /// Users, projects, parallel environments, queues and hosts.
    pub filters: [Option<Filter>; 5],
    pub limits: Amounts,
}

pub struct Job {
    pub id: JobId,
    pub demand: Rc<Demand>,
    pub tasks: u32,
}

pub struct World {
    pub global: Amounts,
    pub hosts: BTreeMap<&'static str, Amounts>,
    pub queues: Vec<Queue>,
    pub environment_slots: u32,
    pub sets: Vec<Vec<Rule>>,
    pub jobs: Vec<Job>,
}

fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

fn sometimes<T>(random: &mut Rng, one_in: u32, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u32(..one_in) == 0).then(|| make(random))
}

fn amounts(random: &mut Rng, names: &[&'static str], one_in: u32, most: u32) -> Amounts {
    names.iter().filter_map(|name| sometimes(random, one_in, |random| (*name, random.u32(0..=most)))).collect()
}

fn rule(random: &mut Rng) -> Rule {
    let entries: [&[&str]; 5] = [
        &["*", "ann", "cy", "@staff"],
        &["*", "alpha", "b*"],
        &["*", "smp", "mpi"],
        &["*", "q0", "q[12]"],
        &["*", "h0", "h2", "@big"],
    ];
    let filter = |random: &mut Rng, entries| match random.u32(..6) {
        0 => Filter { each: random.bool(), included: Vec::new(), excluded: vec![pick(random, entries)] },
        1 => Filter { each: random.bool(), included: vec!["*"], excluded: vec![pick(random, &entries[1..])] },
        _ => Filter { each: random.bool(), included: vec![pick(random, entries)], excluded: Vec::new() },
    };
    let mut limits = amounts(random, &["lic", "seat"], 3, 4);
    limits.extend((limits.is_empty() || random.bool()).then(|| ("slots", random.u32(0..7))));
    Rule { filters: entries.map(|entries| sometimes(random, 3, |random| filter(random, entries))), limits }
}

fn requests(random: &mut Rng, consumables: &[&'static str], one_in: u32) -> Requests {
    let mut resources: Vec<_> =
        amounts(random, consumables, 4, 2).into_iter().map(|(name, amount)| (name, (amount + 1).to_string())).collect();
    resources.extend(sometimes(random, one_in, |random| ("colour", pick(random, &["red", "blue"]).to_owned())));
    let resources = resources.into_iter().map(|(name, value)| Resource { name: name.to_owned(), value }).collect();
    Requests {
        resources,
        queues: Vec::from_iter(sometimes(random, one_in, |random| pick(random, &["q0", "q1", "q2"]).to_owned())),
    }
}

fn demand(random: &mut Rng) -> Demand {
    let parallel = |random: &mut Rng| {
        let (environment, least) =
            (pick(random, &["mpi", "mpi", "pairs", "ring", "smp", "*p*"]).to_owned(), random.u32(1..6));
        Parallel { environment, slots: SlotRanges(vec![(least, least + pick(random, &[0, 0, 3]))]) }
    };
    Demand {
        owner: pick(random, &["ann", "bob", "cy"]).to_owned(),
        project: pick(random, &[None, Some("alpha"), Some("beta")]).map(str::to_owned),
        hard: requests(random, &["lic", "seat"], 6),
        soft: requests(random, &[], 4),
        parallel: sometimes(random, 3, parallel),
        priority: pick(random, &[0, 0, 0, -10, 10]),
        ..Demand::default()
    }
}

impl World {
    pub fn random(random: &mut Rng) -> World {
        let queue = |random: &mut Rng, number: u32| Queue {
            name: format!("q{number}"),
            sequence: random.u32(..3),
            hosts: HOSTS.into_iter().filter(|_| random.u32(..4) > 0).collect(),
            capacity: amounts(random, &["lic", "seat"], 4, 4)
                .into_iter()
                .chain([("slots", random.u32(0..5))])
                .collect(),
            colour: pick(random, &["red", "blue"]),
            only_project: sometimes(random, 6, |_| "alpha"),
            only_staff: random.u32(..6) == 0,
            environments: ENVIRONMENTS.iter().map(|(name, _)| *name).filter(|_| random.u32(..5) > 0).collect(),
            disabled_on: sometimes(random, 4, |random| pick(random, &HOSTS)),
        };
        // Few demands for many jobs, so that categories hold several.
        let demands: Vec<_> = (0..8).map(|_| Rc::new(demand(random))).collect();
        World {
            global: amounts(random, &["lic", "seat"], 2, 12),
            hosts: HOSTS.into_iter().map(|host| (host, amounts(random, &["slots", "lic", "seat"], 3, 6))).collect(),
            queues: (0..3).map(|number| queue(random, number)).collect(),
            environment_slots: random.u32(4..20),
            sets: (0..random.u32(..4)).map(|_| (0..random.u32(1..4)).map(|_| rule(random)).collect()).collect(),
            jobs: (0..20)
                .map(|id| Job {
                    id: JobId(id),
                    demand: demands[random.usize(..8)].clone(),
                    tasks: pick(random, &[1, 1, 3]),
                })
                .collect(),
        }
    }

    pub fn job(&self, id: JobId) -> &Job {
        &self.jobs[id.0 as usize]
    }

    pub fn queue(&self, instance: &InstanceName) -> &Queue {
        self.queues.iter().find(|queue| queue.name == instance.queue).unwrap()
    }

    pub fn is_disabled(&self, instance: &InstanceName) -> bool {
        self.queue(instance).disabled_on == Some(instance.host.as_str())
    }

    pub fn config(&self) -> Config {
        let pairs = |amounts: &Amounts| join(amounts.iter().map(|(name, amount)| format!("{name}={amount}")), ",");
        let named = Object::named;
        let mut config = fresh::config(HOSTS[0], 1, "root");
        config.remove(Kind::Queue, "all.q");
        config.put(Kind::Scheduler, named(GLOBAL).with("queue_sort_method", "seqno").with("weight_urgency", "0"));
        config.put(Kind::Host, named(GLOBAL).with("complex_values", pairs(&self.global)));
        config.put(Kind::HostGroup, named("@big").with("hostlist", BIG.join(" ")));
        config.put(Kind::UserSet, named("staff").with("entries", STAFF.join(",")));
        ["alpha", "beta"].into_iter().for_each(|name| config.put(Kind::Project, named(name)));
        self.hosts.iter().for_each(|(host, capacity)| {
            config.put(Kind::Host, fresh::local_host(host).with("complex_values", pairs(capacity)))
        });
        for (name, rule) in ENVIRONMENTS {
            config.put(
                Kind::Environment,
                named(name).with("allocation_rule", rule).with("slots", self.environment_slots.to_string()),
            );
        }
        for queue in &self.queues {
            let mut capacity = queue.capacity.clone();
            let fields = [
                ("slots", capacity.remove("slots").unwrap().to_string()),
                ("seq_no", queue.sequence.to_string()),
                ("hostlist", queue.hosts.join(" ")),
                ("complex_values", format!("colour={},{}", queue.colour, pairs(&capacity))),
                ("projects", queue.only_project.unwrap_or("NONE").to_owned()),
                ("user_lists", if queue.only_staff { "staff" } else { "NONE" }.to_owned()),
                ("pe_list", queue.environments.join(" ")),
            ];
            config.put(
                Kind::Queue,
                fields.into_iter().fold(named(&queue.name), |object, (field, value)| object.with(field, value)),
            );
        }
        let complexes =
            "lic lic INT <= YES YES 0 0\nseat seat INT <= YES JOB 0 0\ncolour colour STRING == YES NO NONE 0"
                .to_owned();
        let set = |(number, rules): (usize, &Vec<Rule>)| {
            let lines =
                rules.iter().map(|rule| format!("limit {} to {}\n", rule.filters_as_text(), pairs(&rule.limits)));
            format!("{{\nname set{number}\nenabled true\n{}}}\n", lines.collect::<String>())
        };
        for (kind, text) in
            [(Kind::Complex, complexes), (Kind::QuotaSet, self.sets.iter().enumerate().map(set).collect())]
        {
            config::parse(kind, text.as_bytes(), "")
                .unwrap()
                .objects
                .into_iter()
                .for_each(|object| config.put(kind, object));
        }
        config
    }
}

impl Rule {
    fn filters_as_text(&self) -> String {
        let text = |(keyword, filter): (&str, &Option<Filter>)| {
            let Filter { each, included, excluded } = filter.as_ref()?;
            let entries = join(
                included.iter().map(ToString::to_string).chain(excluded.iter().map(|entry| format!("!{entry}"))),
                ",",
            );
            Some(if *each { format!("{keyword} {{{entries}}}") } else { format!("{keyword} {entries}") })
        };
        join(["users", "projects", "pes", "queues", "hosts"].into_iter().zip(&self.filters).filter_map(text), " ")
    }
}
