//! The configuration with every value typed and every name resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use index_vec::IndexVec;

use super::access::Access;
use super::calendar::Calendar;
use super::complex::{Complexes, Values};
use super::demand::{Allocation, Demand};
use super::fair_share::Aim;
use super::gpu::{Card, Gpu};
use super::host_names::NamingRules;
use super::ids::{ComplexId, EnvironmentId, HostId, InstanceId, InstanceName, QueueId, RuleId};
use super::pattern;
use super::pool::{Pool, Shape};
use super::queue::{Condition, Instance};
use super::quota::ActiveRule;
use super::remote::{Gateway, Route};
use super::resource_map::ResourceMap;
use super::run::Grant;
use super::settings::{HostSettings, Policy, Settings};
use super::share_tree::Node;

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub complexes: Complexes,
    pub global: Host,
    /// In their natural order.
    pub hosts: IndexVec<HostId, Host>,
    host_ids: HashMap<String, HostId>,
    /// By `NamingRules::key`.
    host_keys: HashMap<String, HostId>,
    pub surroundings: Surroundings,
    /// The submit hosts that have a link and run no jobs.
    pub login_hosts: BTreeMap<String, Route>,
    /// Both by `NamingRules::key`.
    pub admin_hosts: BTreeSet<String>,
    /// A configuration that leaves the list out means no restriction.
    pub submit_hosts: Option<BTreeSet<String>>,
    /// With nested groups flattened.
    pub host_groups: BTreeMap<String, BTreeSet<HostId>>,
    pub queues: IndexVec<QueueId, String>,
    /// By queue name, then host name.
    pub instances: IndexVec<InstanceId, Instance>,
    pub instance_ids: HashMap<InstanceName, InstanceId>,
    pub environments: IndexVec<EnvironmentId, Environment>,
    pub user_sets: BTreeMap<String, UserSet>,
    pub projects: BTreeMap<String, Project>,
    pub users: BTreeMap<String, User>,
    pub rules: IndexVec<RuleId, ActiveRule>,
    /// The rules of each enabled quota set.
    pub quota_sets: Vec<Range<usize>>,
    pub calendars: BTreeMap<String, Calendar>,
    pub share_tree: Option<Node>,
    /// Whether any policy, user, project or department has tickets to give.
    pub gives_tickets: bool,
    /// Whether one job's start or end can suspend or resume another.
    pub has_subordinates: bool,
    pub has_gpus: bool,
    pub has_pools: bool,
    pub settings: Settings,
    pub policy: Policy,
}

/// What a cluster depends on besides its configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    pub naming: NamingRules,
    /// The spool's own machine.
    pub master: String,
    /// The hosts whose agents are of the first release.
    pub first_agents: BTreeSet<String>,
    /// The load sensors that some host lacks. They run on the spool's machine too.
    pub missing_sensors: BTreeSet<String>,
    /// What has been found on the spool's own machine, and on each other host.
    pub own_gpus: Vec<Gpu>,
    pub gpus: BTreeMap<String, Vec<Gpu>>,
    /// What the last worker of each host has had, with the pool that it was asked for under.
    pub worker_shapes: BTreeMap<String, (Pool, Shape)>,
    /// The CPUs of each Slurm host's partition.
    pub partition_sizes: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub name: String,
    /// How jobs get there; `None` while they cannot.
    pub via: Option<Via>,
    /// Unless it is local.
    pub route: Option<Route>,
    /// If it has a pool.
    pub worker_shape: Option<Shape>,
    /// Its agent is of the first release, and only runs batch jobs.
    pub has_first_agent: bool,
    /// It is the spool's own machine, though its jobs may go there over SSH.
    pub is_master: bool,
    pub offers: Values,
    /// The ids behind those of its offers that are resource maps.
    pub maps: Vec<(ComplexId, ResourceMap)>,
    /// Those of its maps of GPUs.
    pub cards: Vec<Card>,
    /// The pass then chooses among the cards, and does not only count them.
    pub has_distinct_cards: bool,
    pub load_scaling: Vec<(ComplexId, f64)>,
    pub access: Access,
    pub settings: HostSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Local,
    Ssh,
    Slurm,
}

/// What a host's launcher can do. The scheduler and the operations ask this, and never which launcher it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Its jobs run on the spool's own machine, and share that one's cores and caches.
    pub is_local: bool,
    /// An agent there carries sessions, suspends tasks, and runs the host's load sensors and cache sampler.
    pub has_full_agent: bool,
    /// The streams of any `qrsh` or `qlogin` reach its jobs, even as descriptors.
    pub attaches_sessions: bool,
    /// A job there waits in another scheduler, such as Slurm, which chooses its nodes and GPUs.
    pub has_own_scheduler: bool,
}

impl Host {
    pub fn pool(&self) -> Option<Pool> {
        self.route.as_ref()?.pool
    }

    /// A host that no launcher reaches is judged as if nothing limited it, and takes no job for that other reason.
    pub fn capabilities(&self) -> Capabilities {
        match self.via {
            Some(Via::Local) => Capabilities { is_local: true, attaches_sessions: true, ..Capabilities::default() },
            Some(Via::Ssh) if self.has_first_agent => Capabilities::default(),
            Some(Via::Ssh) => Capabilities { has_full_agent: true, ..Capabilities::default() },
            Some(Via::Slurm) => Capabilities { has_own_scheduler: true, ..Capabilities::default() },
            None => Capabilities { attaches_sessions: true, ..Capabilities::default() },
        }
    }
}

impl From<&Route> for Via {
    fn from(route: &Route) -> Via {
        match route.gateway {
            Gateway::Ssh { .. } => Via::Ssh,
            Gateway::Slurm { .. } => Via::Slurm,
        }
    }
}

/// A parallel environment.
#[derive(Clone, Debug)]
pub struct Environment {
    pub name: String,
    pub slots: u32,
    pub access: Access,
    pub allocation: Allocation,
    pub start: Option<String>,
    pub stop: Option<String>,
    pub job_is_first_task: bool,
    /// Its jobs may start tasks with `qrsh -inherit`.
    pub is_tight: bool,
    /// Such tasks get no accounting records of their own.
    pub sums_tasks: bool,
    pub urgency_slots: UrgencySlots,
}

/// How many slots a waiting job with a slot range counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrgencySlots {
    Min,
    Max,
    Average,
    Fixed(u32),
}

#[derive(Clone, Debug, Default)]
pub struct UserSet {
    /// Users, and Unix groups behind `@`.
    pub entries: Vec<String>,
    pub is_department: bool,
    pub entitled: Entitled,
}

#[derive(Clone, Debug, Default)]
pub struct Project {
    pub access: Access,
    pub entitled: Entitled,
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub default_project: Option<String>,
    pub entitled: Entitled,
}

/// What a user, project or department has under the ticket policies.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entitled {
    pub shares: f64,
    pub overriding: f64,
}

/// Where a value is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Global,
    Host(HostId),
    Queue(InstanceId),
}

pub const DEFAULT_DEPARTMENT: &str = "defaultdepartment";

/// `SGE_CLUSTER_NAME`, which some tools insist on.
pub const CLUSTER_NAME: &str = "qspool";

impl Cluster {
    /// With nothing in it yet.
    pub fn new(complexes: Complexes, surroundings: Surroundings) -> Cluster {
        Cluster { complexes, surroundings, ..Cluster::default() }
    }

    pub fn add_host(&mut self, host: Host) {
        let id = self.hosts.next_idx();
        self.has_gpus |= !host.cards.is_empty();
        self.has_pools |= host.worker_shape.is_some();
        self.host_ids.insert(host.name.clone(), id);
        self.host_keys.entry(self.surroundings.naming.key(&host.name)).or_insert(id);
        self.hosts.push(host);
    }

    /// Fills in each instance's `twin`, once all else is resolved.
    pub fn find_twins(&mut self) {
        /// So that hosts which are all different cost no more than a few comparisons each.
        const MOST_TRIED: usize = 32;
        let mut firsts = Vec::new();
        for id in self.instances.indices() {
            let twin = firsts.iter().rev().take(MOST_TRIED).copied().find(|first| self.are_twins(*first, id));
            firsts.extend(twin.is_none().then_some(id));
            self.instances[id].twin = twin.unwrap_or(id);
        }
    }

    fn are_twins(&self, left: InstanceId, right: InstanceId) -> bool {
        let [one, other] = [left, right].map(|id| &self.instances[id]);
        let [here, there] = [one, other].map(|instance| &self.hosts[instance.host]);
        let offers =
            |host| self.offers(Level::Host(host)).iter().filter(|(id, _)| self.complexes[**id].name != "hostname");
        Rc::ptr_eq(&one.settings, &other.settings)
            && (here.capabilities(), here.is_master, here.via, &here.access)
                == (there.capabilities(), there.is_master, there.via, &there.access)
            && here.worker_shape == there.worker_shape
            && here.cards.iter().map(Card::kind).eq(there.cards.iter().map(Card::kind))
            && offers(one.host).eq(offers(other.host))
            && self.rules.iter().all(|rule| rule.covers[left] == rule.covers[right])
    }

    /// The cluster as a whole, and then each host.
    pub fn places(&self) -> impl Iterator<Item = (Level, &Host)> {
        [(Level::Global, &self.global)]
            .into_iter()
            .chain(self.hosts.iter_enumerated().map(|(id, host)| (Level::Host(id), host)))
    }

    /// Also for `global`.
    pub fn level_of(&self, host: &str) -> Option<Level> {
        if host == self.global.name { Some(Level::Global) } else { self.host_id(host).map(Level::Host) }
    }

    pub fn levels(&self, instance: InstanceId) -> [Level; 3] {
        [Level::Global, Level::Host(self.instances[instance].host), Level::Queue(instance)]
    }

    pub fn offers(&self, level: Level) -> &Values {
        match level {
            Level::Global => &self.global.offers,
            Level::Host(host) => &self.hosts[host].offers,
            Level::Queue(instance) => &self.instances[instance].settings.offers,
        }
    }

    pub fn access(&self, level: Level) -> &Access {
        match level {
            Level::Global => &self.global.access,
            Level::Host(host) => &self.hosts[host].access,
            Level::Queue(instance) => &self.instances[instance].settings.access,
        }
    }

    pub fn instance(&self, name: &InstanceName) -> Option<&Instance> {
        self.instance_ids.get(name).map(|id| &self.instances[*id])
    }

    pub fn calendar_of(&self, instance: &Instance) -> Option<&Calendar> {
        self.calendars.get(instance.settings.calendar.as_ref()?)
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.host_id(name).map(|id| &self.hosts[id])
    }

    pub fn route_to(&self, name: &str) -> Option<&Route> {
        self.host(name).and_then(|host| host.route.as_ref()).or_else(|| self.login_hosts.get(name))
    }

    /// Without its pool, which may change while runs and links go on.
    pub fn way_to(&self, name: &str) -> Option<Route> {
        self.route_to(name).map(|route| Route { pool: None, ..route.clone() })
    }

    /// The execution and login hosts that have a link.
    pub fn linked_hosts(&self) -> impl Iterator<Item = &String> {
        self.hosts.iter().filter(|host| host.route.is_some()).map(|host| &host.name).chain(self.login_hosts.keys())
    }

    pub fn is_admin_host(&self, name: &str) -> bool {
        name == self.surroundings.master || self.admin_hosts.contains(&self.surroundings.naming.key(name))
    }

    pub fn is_submit_host(&self, name: &str) -> bool {
        self.submit_hosts.as_ref().is_none_or(|hosts| hosts.contains(&self.surroundings.naming.key(name)))
    }

    /// Whether one of its queues is suspended.
    pub fn stops(&self, grant: &Grant, conditions: &IndexVec<InstanceId, Condition>) -> bool {
        let mut instances = grant.shares().filter_map(|share| self.instance_ids.get(&share.instance));
        instances.any(|id| conditions[*id].intersects(Condition::STOPS_JOBS))
    }

    pub fn environment_of(&self, grant: &Grant) -> Option<&Environment> {
        self.environment_id(grant.environment.as_ref()?).map(|id| &self.environments[id])
    }

    /// How many slots beyond its own an instance may give out. Slurm starts a job soonest if that is queued there when
    /// another ends. Slots that are the whole partition limit nothing that Slurm does not, so some jobs may wait there.
    pub fn slots_ahead(&self, instance: &Instance) -> u32 {
        const MOST: u32 = 64;
        let (host, slots) = (&self.hosts[instance.host], instance.settings.slots);
        let is_whole_partition = host.capabilities().has_own_scheduler
            && host.worker_shape.is_none()
            && self.surroundings.partition_sizes.get(&host.name) == Some(&slots);
        if is_whole_partition { slots.saturating_mul(3).min(MOST) } else { 0 }
    }

    /// Of the queue instances that count.
    pub fn queue_slots_by_host(&self, counts: impl Fn(&Instance) -> bool) -> IndexVec<HostId, u32> {
        let mut slots = index_vec::index_vec![0_u32; self.hosts.len()];
        for instance in self.instances.iter().filter(|instance| counts(instance)) {
            slots[instance.host] = slots[instance.host].saturating_add(instance.settings.slots);
        }
        slots
    }

    /// Those of each host's queues, or its own `slots` if they are fewer.
    pub fn slots_by_host(&self) -> IndexVec<HostId, u32> {
        let slots = self.queue_slots_by_host(|_| true);
        let limited = |(host, slots): (&Host, u32)| self.slot_limit(host).map_or(slots, |limit| limit.min(slots));
        self.hosts.iter().zip(slots).map(limited).collect()
    }

    pub fn total_slots(&self) -> u64 {
        let of_hosts: u64 = self.slots_by_host().into_iter().map(u64::from).sum();
        self.slot_limit(&self.global).map_or(of_hosts, |limit| of_hosts.min(limit.into()))
    }

    fn slot_limit(&self, host: &Host) -> Option<u32> {
        Some(host.offers.get(&self.complexes.find("slots")?)?.number()? as u32)
    }

    pub fn is_exempt(&self, instance: InstanceId) -> bool {
        self.settings.exempt_queues.contains(&self.instances[instance].name.queue)
    }

    /// The load sensors that run on the spool's machine: each once, for all hosts that have no agent to run it.
    pub fn load_sensors(&self) -> BTreeSet<String> {
        let mut programs = BTreeSet::new();
        for host in self.hosts.iter().filter(|host| host.via.is_some()) {
            // An agent's word only chooses among the configured programs.
            let runs_here = |program: &&String| {
                !host.capabilities().has_full_agent || self.surroundings.missing_sensors.contains(*program)
            };
            programs.extend(host.settings.load_sensors.iter().filter(runs_here).cloned());
        }
        programs
    }

    /// Whether the average of runnable threads is wanted, which needs a reading each second.
    pub fn counts_runnable(&self) -> bool {
        ["load_runnable", "np_load_runnable"].iter().any(|name| self.complexes.find(name).is_some())
    }

    /// Such a cap is waived once nobody else waits, so one job's leaving can let another start.
    pub fn has_share_caps(&self) -> bool {
        let targets = self.policy.fair_share.iter().flat_map(|policy| &policy.targets);
        targets.flat_map(|named| named.values()).any(|target| target.aim == Aim::ShareCap)
    }

    pub fn host_id(&self, name: &str) -> Option<HostId> {
        self.host_ids.get(name).copied()
    }

    /// By any of its names.
    pub fn find_host(&self, name: &str) -> Option<HostId> {
        self.host_id(name).or_else(|| self.host_keys.get(&self.surroundings.naming.key(name)).copied())
    }

    pub fn environment_id(&self, name: &str) -> Option<EnvironmentId> {
        self.environments.position(|environment| environment.name == name)
    }

    pub fn environments_matching<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = EnvironmentId> + 'a {
        self.environments.indices().filter(move |id| pattern::matches(wanted, &self.environments[*id].name))
    }

    /// The one that another site's name stands for, if none has that name.
    pub fn environment_by_alias(&self, name: &str) -> Option<EnvironmentId> {
        let ours = super::aliases::environment(name)?;
        if self.environments_matching(name).next().is_some() {
            return None;
        }
        self.environments_matching(ours).next()
    }

    pub fn in_user_set(&self, set: &str, user: &str, group: &str) -> bool {
        let names = |entry: &String| entry.strip_prefix('@').map_or(entry == user, |name| name == group);
        self.user_sets.get(set).is_some_and(|set| set.entries.iter().any(names))
    }

    pub fn admits_user(&self, access: &Access, user: &str, group: &str) -> bool {
        let listed = |sets: &[String]| sets.iter().any(|set| self.in_user_set(set, user, group));
        (access.users.is_empty() || listed(&access.users)) && !listed(&access.barred_users)
    }

    pub fn department(&self, demand: &Demand) -> &str {
        if let Some((chosen, _)) = demand.department.as_ref().and_then(|name| self.user_sets.get_key_value(name)) {
            return chosen;
        }
        let mut departments = self.user_sets.iter().filter(|(_, set)| set.is_department).map(|(name, _)| name.as_str());
        departments.find(|name| self.in_user_set(name, &demand.owner, &demand.group)).unwrap_or(DEFAULT_DEPARTMENT)
    }
}
