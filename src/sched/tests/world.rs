//! Random clusters and jobs, described in plain terms that owe nothing to the scheduler's own.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use index_vec::index_vec;

use crate::model::cluster::Cluster;
use crate::model::complex::Values;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::demand::{Demand, Parallel, Requests, Resource, SlotRanges};
use crate::model::ids::{InstanceName, JobId};
use crate::model::load::Loads;
use crate::model::value::Value;
use crate::syntax::config::{self, fresh};
use crate::syntax::join;

pub const HOSTS: [&str; 3] = ["h0", "h1", "h2"];
/// The hosts of `@big`, and the users of `@staff`.
pub const BIG: [&str; 2] = ["h1", "h2"];
pub const STAFF: [&str; 2] = ["ann", "bob"];
/// Each with its allocation rule.
pub const ENVIRONMENTS: [(&str, &str); 4] =
    [("mpi", "$fill_up"), ("pairs", "2"), ("ring", "$round_robin"), ("smp", "$pe_slots")];
pub const USERS: [&str; 3] = ["ann", "bob", "cy"];
pub const PROJECTS: [&str; 2] = ["alpha", "beta"];
/// In seconds: how long a load adjustment takes to fade, and how much longer than its `h_rt` a job is taken to run.
pub const ADJUSTMENT_DECAY: i64 = 400;
pub const DURATION_OFFSET: i64 = 60;

/// Of `slots`, of `lic`, which counts for each slot, and of `seat`, which counts once for a job.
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
    /// The `np_load_avg` at which it takes no further job.
    pub load_threshold: Option<f64>,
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
    /// Jobs of one kind have equal demands.
    pub kind: usize,
    pub demand: Rc<Demand>,
    pub tasks: u32,
}

/// What a host reports.
#[derive(Clone, Copy)]
pub struct Load {
    pub per_processor: f64,
    pub processors: f64,
    /// Not every host has a sensor for it.
    pub scratch: Option<u32>,
}

/// A user's or a project's.
#[derive(Clone, Copy, Default)]
pub struct Entitlement {
    pub shares: u32,
    pub override_tickets: u32,
}

/// The scheduler's configuration. By default it goes by `-p` and sequence numbers alone.
#[derive(Default)]
pub struct Policy {
    pub users: BTreeMap<&'static str, Entitlement>,
    pub projects: BTreeMap<&'static str, Entitlement>,
    pub functional_tickets: u32,
    /// Of users, projects and jobs.
    pub functional_weights: [f64; 3],
    pub splits_functional: bool,
    pub splits_override: bool,
    pub sorts_by_load: bool,
    /// What a new slot is expected to add to its host's load.
    pub load_adjustment: f64,
    pub max_reservations: usize,
    /// Further ones, each behind a comma.
    pub params: String,
}

/// An advance reservation that is asked for. Its id is its position, and times are in seconds.
pub struct BookingRequest {
    pub asked_at: i64,
    pub period: Range<i64>,
    pub demand: Rc<Demand>,
}

pub struct World {
    pub global: Amounts,
    pub hosts: BTreeMap<&'static str, Amounts>,
    pub queues: Vec<Queue>,
    pub environment_slots: u32,
    pub sets: Vec<Vec<Rule>>,
    pub jobs: Vec<Job>,
    pub loads: BTreeMap<&'static str, Load>,
    pub policy: Policy,
    pub bookings: Vec<BookingRequest>,
}

pub fn asked<'a>(requests: &'a Requests, name: &str) -> Option<&'a str> {
    requests.resources.iter().find(|resource| resource.name == name).map(|resource| resource.value.as_str())
}

pub fn asked_number(requests: &Requests, name: &str) -> Option<u32> {
    asked(requests, name).map(|value| value.parse().unwrap())
}

pub fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

pub fn sometimes<T>(random: &mut Rng, one_in: u32, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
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
        owner: pick(random, &USERS).to_owned(),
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
            load_threshold: None,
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
                .map(|id| {
                    let kind = random.usize(..demands.len());
                    Job { id: JobId(id), kind, demand: demands[kind].clone(), tasks: pick(random, &[1, 1, 3]) }
                })
                .collect(),
            loads: BTreeMap::new(),
            policy: Policy::default(),
            bookings: Vec::new(),
        }
    }

    /// Multiples of a quarter keep the sums exact, and make equal loads common.
    pub fn draw_loads(&mut self, random: &mut Rng) {
        for host in HOSTS {
            let load = Load {
                per_processor: f64::from(random.u32(..6)) / 4.0,
                processors: pick(random, &[1.0, 2.0, 4.0]),
                scratch: pick(random, &[None, Some(1), Some(2), Some(3), Some(4)]),
            };
            self.loads.insert(host, load);
        }
    }

    pub fn reported_loads(&self, cluster: &Cluster) -> Loads {
        let mut loads = Loads { reported: index_vec![false; cluster.complexes.all.len()], ..Loads::default() };
        for host in &cluster.hosts {
            let Load { per_processor, processors, scratch } = self.loads[host.name.as_str()];
            let mut values = Values::default();
            for (name, number) in [
                ("np_load_avg", Some(per_processor)),
                ("num_proc", Some(processors)),
                ("scratch", scratch.map(f64::from)),
            ] {
                if let Some(number) = number {
                    let id = cluster.complexes.find(name).unwrap();
                    values.insert(id, Value::Number(number));
                    loads.reported[id] = true;
                }
            }
            loads.hosts.push(Rc::new(values));
        }
        loads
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
        config.put(Kind::Scheduler, self.policy.object());
        config.put(Kind::Host, named(GLOBAL).with("complex_values", pairs(&self.global)));
        config.put(Kind::HostGroup, named("@big").with("hostlist", BIG.join(" ")));
        config.put(Kind::UserSet, named("staff").with("entries", STAFF.join(",")));
        for (kind, names, entitlements) in
            [(Kind::User, &USERS[..], &self.policy.users), (Kind::Project, &PROJECTS, &self.policy.projects)]
        {
            for name in names {
                let Entitlement { shares, override_tickets } = entitlements.get(name).copied().unwrap_or_default();
                config.put(
                    kind,
                    Object::named(name)
                        .with("fshare", shares.to_string())
                        .with("oticket", override_tickets.to_string()),
                );
            }
        }
        for (host, capacity) in &self.hosts {
            config.put(Kind::Host, fresh::local_host(host).with("complex_values", pairs(capacity)));
        }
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
                (
                    "load_thresholds",
                    queue.load_threshold.map_or("NONE".to_owned(), |load| format!("np_load_avg={load}")),
                ),
            ];
            config.put(
                Kind::Queue,
                fields.into_iter().fold(named(&queue.name), |object, (field, value)| object.with(field, value)),
            );
        }
        let complexes = [
            "lic lic INT <= YES YES 0 0",
            "seat seat INT <= YES JOB 0 0",
            "colour colour STRING == YES NO NONE 0",
            "scratch scratch INT <= YES NO 0 0",
        ]
        .join("\n");
        let set = |(number, rules): (usize, &Vec<Rule>)| {
            let lines =
                rules.iter().map(|rule| format!("limit {} to {}\n", rule.filters_as_text(), pairs(&rule.limits)));
            format!("{{\nname set{number}\nenabled true\n{}}}\n", lines.collect::<String>())
        };
        for (kind, text) in
            [(Kind::Complex, complexes), (Kind::QuotaSet, self.sets.iter().enumerate().map(set).collect())]
        {
            for object in config::parse(kind, text.as_bytes(), "").unwrap().objects {
                config.put(kind, object);
            }
        }
        config
    }
}

impl Policy {
    fn object(&self) -> Object {
        let [user, project, job] = self.functional_weights.map(|weight| weight.to_string());
        let truth = |is_so| if is_so { "TRUE" } else { "FALSE" };
        Object::named(GLOBAL)
            .with("weight_urgency", "0")
            .with("weight_tickets_functional", self.functional_tickets.to_string())
            .with("weight_user", user)
            .with("weight_project", project)
            .with("weight_job", job)
            .with("share_functional_shares", truth(self.splits_functional))
            .with("share_override_tickets", truth(self.splits_override))
            .with("queue_sort_method", if self.sorts_by_load { "load" } else { "seqno" })
            .with(
                "job_load_adjustments",
                match self.load_adjustment {
                    0.0 => "NONE".to_owned(),
                    load => format!("np_load_avg={load}"),
                },
            )
            .with("load_adjustment_decay_time", ADJUSTMENT_DECAY.to_string())
            .with("max_reservation", self.max_reservations.to_string())
            .with("params", format!("DURATION_OFFSET={DURATION_OFFSET}{}", self.params))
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
