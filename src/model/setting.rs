//! One option's effect on a job, wherever it was written: command line, directive or default file.

use std::borrow::Cow;

use bstr::BString;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::binding::{Amount, Binding, BindingEffect, Strategy, Unit};
use super::demand::{Allocation, Parallel, Resource, SlotRanges, Strength};
use super::details::{Environment, MailEvents, PathList};
use super::holds::Holds;
use super::ids::ReservationId;
use super::job::{Dependency, DependencyKind, JobSpec};
use super::list_edit::{Attribute, ListName};
use super::tasks::{TaskRange, TaskSet};
use super::time::Timestamp;

pub type Assignments = Vec<(BString, Option<BString>)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    Account(String),
    Allocation(Option<Allocation>),
    Arguments(Vec<BString>),
    Array(TaskRange),
    Binding(Option<Binding>),
    BindingAmount(AmountPart),
    /// `-clearp`
    Cleared(Attribute),
    Concurrent(bool),
    ContextAdd(Assignments),
    ContextRemove(Assignments),
    ContextSet(Assignments),
    Deadline(Timestamp),
    Department(String),
    Dependency(DependencyKind, Vec<String>),
    Directory(BString),
    DirectivePrefix(BString),
    /// An empty one is none.
    EndCommand(BString),
    /// `-adds` and `-mods`, or without a value, `-clears`.
    Entry {
        list: ListName,
        key: BString,
        value: Option<BString>,
    },
    Errors(PathList),
    Export(Environment),
    Holds {
        set: Holds,
        release: Holds,
    },
    Immediate(bool),
    Input(PathList),
    MailEvents(MailEvents),
    MailTo(Vec<String>),
    MasterAllocation(Option<Allocation>),
    MasterQueues(Vec<String>),
    MasterResources(Vec<Resource>),
    MaxFailures(u32),
    MaxRetries(u32),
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
    SlaveQueues(Vec<String>),
    SlaveResources(Vec<Resource>),
    StartAfter(Timestamp),
    /// An array that has only these tasks of its range.
    TaskList(TaskRange, TaskSet),
    Terminal(bool),
    Umask(Option<u32>),
    Variables(Assignments),
}

/// `-bamount`, `-bunit` and `-btype`, which come in any order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AmountPart {
    Count(u32),
    Unit(Unit),
    IsPerHost(bool),
}

impl Setting {
    pub fn edited_resource(&mut self) -> Option<&mut BString> {
        match self {
            Setting::Entry { list: ListName::Resources(_) | ListName::MasterResources, key, .. } => Some(key),
            _ => None,
        }
    }

    /// An ordinary setting that changes the same attribute, by which this one is named and judged.
    pub fn plain(&self) -> Cow<'_, Setting> {
        Cow::Owned(match self {
            Setting::BindingAmount(_) => Setting::Binding(None),
            Setting::Entry { list, .. } | Setting::Cleared(Attribute::List(list)) => empty_list(*list),
            Setting::Cleared(Attribute::Deadline) => Setting::Deadline(Timestamp::default()),
            Setting::Cleared(Attribute::Directory) => Setting::Directory(BString::default()),
            Setting::Cleared(Attribute::Notify) => Setting::Notify,
            Setting::Cleared(Attribute::Parallel) => {
                Setting::Parallel(Parallel { environment: String::new(), slots: SlotRanges::exactly(1) })
            }
            Setting::Cleared(Attribute::Rerun) => Setting::Rerun(false),
            Setting::Cleared(Attribute::StartAfter) => Setting::StartAfter(Timestamp::default()),
            _ => return Cow::Borrowed(self),
        })
    }

    /// Whether Grid Engine counts it as a new version of the job, which it does for what its scheduler looks at.
    pub fn makes_new_version(&self) -> bool {
        use Setting::*;
        matches!(
            *self.plain(),
            Allocation(_)
                | Concurrent(_)
                | Department(_)
                | MasterAllocation(_)
                | MasterResources(_)
                | SlaveQueues(_)
                | SlaveResources(_)
                | Binding(_)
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
            Setting::Allocation(rule) => demand.allocation = rule,
            Setting::Arguments(arguments) => details.arguments = arguments,
            Setting::Array(range) => (attributes.array, attributes.selected) = (Some(range), None),
            Setting::Binding(binding) => details.binding = binding,
            Setting::BindingAmount(part) => change_amount(&mut details.binding, part),
            Setting::Cleared(attribute) => self.clear(attribute),
            Setting::Concurrent(is_concurrent) => demand.tasks_together = is_concurrent.into(),
            Setting::ContextAdd(entries) => details.context.extend(entries),
            Setting::ContextRemove(entries) => {
                details.context.retain(|name, _| entries.iter().all(|(gone, _)| gone != name))
            }
            Setting::ContextSet(entries) => details.context = entries.into_iter().collect(),
            Setting::Deadline(moment) => demand.deadline = Some(moment),
            Setting::Department(name) => demand.department = Some(name).filter(|name| !name.is_empty()),
            Setting::Dependency(kind, asked) => {
                match attributes.dependencies.iter_mut().find(|known| known.kind == kind) {
                    Some(known) => known.asked.extend(asked),
                    None => attributes.dependencies.push(Dependency::on(kind, asked)),
                }
            }
            Setting::Directory(path) => details.directory = Some(path),
            Setting::DirectivePrefix(prefix) => {
                details.directive_prefix = Some(prefix).filter(|prefix| !prefix.is_empty())
            }
            Setting::EndCommand(command) => {
                details.end_command =
                    Some(command).filter(|text| !text.is_empty() && !text.eq_ignore_ascii_case(b"none"))
            }
            Setting::Entry { list, key, value } => self.edit_list(list, key, value),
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
            Setting::MasterAllocation(rule) => demand.master_allocation = rule,
            Setting::MasterResources(resources) => put(&mut demand.master_resources, resources),
            Setting::MaxFailures(tasks) => attributes.max_failures = tasks,
            Setting::MaxRetries(times) => attributes.max_retries = times,
            Setting::MaxRunning(tasks) => attributes.max_running = (tasks > 0).then_some(tasks),
            Setting::Merge(merge) => details.merge = merge,
            Setting::Name(name) => attributes.name = name.into(),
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
            Setting::SlaveQueues(queues) => add_new(&mut demand.slave.queues, queues),
            Setting::SlaveResources(resources) => put(&mut demand.slave.resources, resources),
            Setting::Umask(mask) => details.umask = mask,
            Setting::StartAfter(moment) => attributes.start_after = Some(moment),
            Setting::TaskList(range, tasks) => {
                (attributes.array, attributes.selected) = (Some(range), Some(Box::new(tasks)))
            }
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
            Setting::MasterResources(_) => self.demand.master_resources.clear(),
            Setting::SlaveQueues(_) => self.demand.slave.queues.clear(),
            Setting::SlaveResources(_) => self.demand.slave.resources.clear(),
            Setting::Variables(_) => self.details.variables.clear(),
            _ => {}
        }
    }

    fn clear(&mut self, attribute: Attribute) {
        match attribute {
            Attribute::Deadline => self.demand.deadline = None,
            Attribute::Directory => self.details.directory = None,
            Attribute::List(list) => {
                self.make_room_for(&empty_list(list));
                self.apply(empty_list(list));
            }
            Attribute::Notify => self.details.notify = false,
            Attribute::Parallel => self.demand.parallel = None,
            Attribute::Rerun => self.attributes.rerun = None,
            Attribute::StartAfter => self.attributes.start_after = None,
        }
    }
}

fn empty_list(list: ListName) -> Setting {
    match list {
        ListName::Context => Setting::ContextSet(Vec::new()),
        ListName::Dependency(kind) => Setting::Dependency(kind, Vec::new()),
        ListName::Errors => Setting::Errors(PathList::default()),
        ListName::Input => Setting::Input(PathList::default()),
        ListName::MailTo => Setting::MailTo(Vec::new()),
        ListName::MasterQueues => Setting::MasterQueues(Vec::new()),
        ListName::MasterResources => Setting::MasterResources(Vec::new()),
        ListName::Output => Setting::Output(PathList::default()),
        ListName::Queues(strength) => Setting::Queues(strength, Vec::new()),
        ListName::Resources(strength) => Setting::Resources(strength, Vec::new()),
        ListName::Shell => Setting::Shell(PathList::default()),
        ListName::Variables => Setting::Variables(Vec::new()),
    }
}

fn change_amount(binding: &mut Option<Binding>, part: AmountPart) {
    let mut amount = match binding {
        Some(Binding { strategy: Strategy::Amount(amount), .. }) => *amount,
        _ => Amount::default(),
    };
    match part {
        AmountPart::Count(count) => amount.count = count,
        AmountPart::Unit(unit) => amount.unit = unit,
        AmountPart::IsPerHost(is_per_host) => amount.is_per_host = is_per_host,
    }
    *binding = Some(Binding { effect: BindingEffect::Set, strategy: Strategy::Amount(amount) });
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
