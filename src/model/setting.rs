//! One option's effect on a job, wherever it was written: command line, directive or default file.

use bstr::BString;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::binding::Binding;
use super::demand::{Parallel, Resource, Strength};
use super::details::{Environment, MailEvents, PathList};
use super::holds::Holds;
use super::ids::ReservationId;
use super::job::{Dependency, DependencyKind, JobSpec};
use super::tasks::TaskRange;
use super::time::Timestamp;

pub type Assignments = Vec<(BString, Option<BString>)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    Account(String),
    Arguments(Vec<BString>),
    Array(TaskRange),
    Binding(Option<Binding>),
    ContextAdd(Assignments),
    ContextRemove(Assignments),
    ContextSet(Assignments),
    Deadline(Timestamp),
    Dependency(DependencyKind, Vec<String>),
    Directory(BString),
    DirectivePrefix(BString),
    Errors(PathList),
    Export(Environment),
    Holds { set: Holds, release: Holds },
    Immediate(bool),
    Input(PathList),
    MailEvents(MailEvents),
    MailTo(Vec<String>),
    MasterQueues(Vec<String>),
    MaxRunning(u32),
    Merge(bool),
    Name(String),
    NoShell(bool),
    Notify,
    Output(PathList),
    OverrideTickets(u32),
    Parallel(Parallel),
    Priority(i16),
    Project(String),
    Queues(Strength, Vec<String>),
    Rerun(bool),
    Reservation(ReservationId),
    Reserve(bool),
    Resources(Strength, Vec<Resource>),
    Share(u32),
    Shell(PathList),
    StartAfter(Timestamp),
    Terminal(bool),
    Variables(Assignments),
}

impl Setting {
    /// Whether Grid Engine counts it as a new version of the job, which it does for what its scheduler looks at.
    pub fn makes_new_version(&self) -> bool {
        use Setting::*;
        matches!(
            self,
            Binding(_)
                | Deadline(_)
                | Dependency(..)
                | MasterQueues(_)
                | MaxRunning(_)
                | Name(_)
                | Notify
                | OverrideTickets(_)
                | Parallel(_)
                | Project(_)
                | Queues(..)
                | Rerun(_)
                | Reserve(_)
                | Resources(..)
                | StartAfter(_)
        )
    }
}

impl JobSpec {
    /// A later value wins; lists add up.
    pub fn apply(&mut self, setting: Setting) {
        let JobSpec { attributes, demand, details, holds } = self;
        match setting {
            Setting::Account(account) => details.account = Some(account).filter(|account| !account.is_empty()),
            Setting::Arguments(arguments) => details.arguments = arguments,
            Setting::Array(range) => attributes.array = Some(range),
            Setting::Binding(binding) => details.binding = binding,
            Setting::ContextAdd(entries) => details.context.extend(entries),
            Setting::ContextRemove(entries) => {
                details.context.retain(|name, _| entries.iter().all(|(gone, _)| gone != name))
            }
            Setting::ContextSet(entries) => details.context = entries.into_iter().collect(),
            Setting::Deadline(moment) => demand.deadline = Some(moment),
            Setting::Dependency(kind, asked) => {
                match attributes.dependencies.iter_mut().find(|known| known.kind == kind) {
                    Some(known) => known.asked.extend(asked),
                    None => {
                        attributes.dependencies.push(Dependency { kind, asked, jobs: Vec::new(), lists: Vec::new() })
                    }
                }
            }
            Setting::Directory(path) => details.directory = Some(path),
            Setting::DirectivePrefix(prefix) => {
                details.directive_prefix = Some(prefix).filter(|prefix| !prefix.is_empty())
            }
            Setting::Errors(paths) => details.errors = paths,
            Setting::Export(environment) => details.exported = Some(environment),
            Setting::Holds { set, release } => *holds = (*holds - release) | set,
            Setting::Immediate(immediate) => demand.immediate = immediate,
            Setting::Input(paths) => details.input = paths,
            Setting::MailEvents(events) if events.contains(MailEvents::NEVER) => {
                details.mail_events = MailEvents::empty()
            }
            Setting::MailEvents(events) => details.mail_events |= events,
            Setting::MailTo(addresses) => add_addresses(&mut details.mail_to, addresses),
            Setting::MasterQueues(queues) => add_new(&mut demand.master_queues, queues),
            Setting::MaxRunning(tasks) => attributes.max_running = (tasks > 0).then_some(tasks),
            Setting::Merge(merge) => details.merge = merge,
            Setting::Name(name) => attributes.name = name,
            Setting::NoShell(no_shell) => details.no_shell = no_shell,
            Setting::Notify => details.notify = true,
            Setting::Output(paths) => details.output = paths,
            Setting::OverrideTickets(tickets) => demand.override_tickets = tickets,
            Setting::Parallel(parallel) => demand.parallel = Some(parallel),
            Setting::Priority(priority) => demand.priority = priority,
            Setting::Project(project) => {
                demand.project = Some(project).filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("none"))
            }
            Setting::Queues(strength, queues) => add_new(&mut demand.requests_mut(strength).queues, queues),
            Setting::Rerun(rerun) => attributes.rerun = Some(rerun),
            Setting::Reservation(id) => demand.reservation = (id.0 > 0).then_some(id),
            Setting::Reserve(reserve) => demand.reserve = reserve,
            Setting::Resources(strength, resources) => put(&mut demand.requests_mut(strength).resources, resources),
            Setting::Share(share) => demand.share = share,
            Setting::Shell(paths) => details.shell = paths,
            Setting::StartAfter(moment) => attributes.start_after = Some(moment),
            Setting::Terminal(terminal) => details.terminal = terminal,
            Setting::Variables(variables) => details.variables.extend(variables),
        }
    }

    /// Empties the list that `setting` adds to: `qalter` replaces where `qsub` adds up.
    pub fn make_room_for(&mut self, setting: &Setting) {
        match setting {
            Setting::Dependency(kind, _) => self.attributes.dependencies.retain(|dependency| dependency.kind != *kind),
            Setting::MailEvents(_) => self.details.mail_events = MailEvents::empty(),
            Setting::MailTo(_) => self.details.mail_to.clear(),
            Setting::MasterQueues(_) => self.demand.master_queues.clear(),
            Setting::Queues(strength, _) => self.demand.requests_mut(*strength).queues.clear(),
            Setting::Resources(strength, _) => self.demand.requests_mut(*strength).resources.clear(),
            Setting::Variables(_) => self.details.variables.clear(),
            _ => {}
        }
    }
}

fn add_new(list: &mut Vec<String>, items: Vec<String>) {
    *list = list.drain(..).chain(items).collect::<IndexSet<_>>().into_iter().collect();
}

/// As in Grid Engine, an address takes the place of one in the same domain that an earlier `-M` has given.
fn add_addresses(list: &mut Vec<String>, addresses: Vec<String>) {
    let domain = |address: &str| address.split_once('@').map(|(_, domain)| domain.to_owned());
    // The first of each domain is last.
    let mut earlier = foldhash::HashMap::<_, Vec<usize>>::default();
    for (at, address) in list.iter().enumerate().rev() {
        earlier.entry(domain(address)).or_default().push(at);
    }
    let mut further = Vec::new();
    for address in addresses {
        match earlier.get_mut(&domain(&address)).and_then(Vec::pop) {
            Some(at) => list[at] = address,
            None => further.push(address),
        }
    }
    add_new(list, further);
}

/// Adds requests, each in place of an earlier one for the same name.
pub fn put(resources: &mut Vec<Resource>, later: Vec<Resource>) {
    let mut names = IndexSet::new();
    *resources =
        resources.drain(..).chain(later).rev().filter(|resource| names.insert(resource.name.clone())).collect();
    resources.reverse();
}
