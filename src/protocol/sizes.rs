//! The size checks of requests.

use bstr::BString;

use super::declaration::Checked;
use super::denial::{Denial, SizeOf};
use super::parameters::{Amendments, Command, Query};
use crate::model::demand::{Allocation, Demand, SlotRanges};
use crate::model::details::Details;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::{DependencyKind, JobSpec};
use crate::model::limits;
use crate::model::lines::{self, Lines};
use crate::model::pattern::{Pattern, PatternError};
use crate::model::reservation::Booking;
use crate::model::selection::{JobName, Selection};
use crate::model::session::{self, Visit};
use crate::model::setting::Setting;
use crate::model::tasks::{TaskRange, TaskSet};

fn at_most(size: usize, limit: usize, what: SizeOf) -> Checked {
    if size <= limit { Ok(()) } else { Err(Denial::TooMany { what, size, limit }) }
}

fn words_up_to<'a>(words: impl IntoIterator<Item = &'a String>, most: usize) -> Checked {
    let mut count = 0;
    for word in words {
        count += 1;
        word_alone(word)?;
    }
    at_most(count, most, SizeOf::Entries)
}

fn word_alone(word: &str) -> Checked {
    at_most(word.len(), limits::WORD, SizeOf::BytesInWord)?;
    if word.contains(['(', '!']) && Pattern::parse(word) == Err(PatternError::TooDeep) {
        return Err(Denial::PatternTooDeep);
    }
    Ok(())
}

pub fn words<'a>(words: impl IntoIterator<Item = &'a String>) -> Checked {
    words_up_to(words, limits::LIST)
}

fn patterns<'a>(names: impl Iterator<Item = &'a JobName>) -> impl Iterator<Item = &'a String> {
    names.filter_map(|name| if let JobName::Pattern(pattern) = name { Some(pattern) } else { None })
}

pub fn job_names<'a>(names: impl ExactSizeIterator<Item = &'a JobName>) -> Checked {
    at_most(names.len(), limits::JOB_NAMES, SizeOf::Jobs)?;
    words(patterns(names))
}

pub fn selection(Selection { jobs, users }: &Selection) -> Checked {
    at_most(jobs.len(), limits::JOB_NAMES, SizeOf::Jobs)?;
    words(patterns(jobs.iter().map(|wanted| &wanted.job)).chain(users))
}

/// For closing a queue or a host. Each instance stores it.
pub fn reason(text: &str) -> Checked {
    at_most(text.len(), limits::REASON, SizeOf::BytesInWord)
}

pub fn commands(commands: &[Command]) -> Checked {
    words_up_to(commands.iter().flat_map(|command| &command.names), limits::JOB_NAMES)
}

pub fn booking(booking: &Booking) -> Checked {
    demand(&booking.demand)?;
    words(booking.users.iter().chain(&booking.mail_to))
}

pub fn query(query: &Query) -> Checked {
    let (queues, optional) = (&query.queues, query.with_hosts.iter().chain(&query.with_resources).flatten());
    let resources = queues.resources.iter().chain(&query.host_resources).map(|resource| &resource.value);
    words(optional.chain(resources).chain(patterns(query.jobs.iter())))?;
    words([&query.users, &queues.names, &queues.environments, &queues.users].into_iter().flatten())
}

pub fn settings(settings: &[Setting]) -> Checked {
    at_most(settings.len(), limits::LIST, SizeOf::Options)?;
    at_most(settings.iter().map(request_count).sum(), limits::REQUESTS, SizeOf::RequestsAndContext)?;
    for setting in settings {
        match setting {
            Setting::Array(_) | Setting::TaskList(..) | Setting::Immediate(_) => return Err(Denial::Unalterable),
            Setting::Holds { set, release } => holds(*set | *release)?,
            _ => {}
        }
    }
    Ok(())
}

pub fn resumption(jobs: &[(JobId, Option<TaskRange>)], changes: &Amendments) -> Checked {
    at_most(jobs.len(), limits::JOB_NAMES, SizeOf::Jobs)?;
    settings(&changes.settings)
}

pub fn visit(Visit { session, program, arguments, terminal_type }: &Visit) -> Checked {
    let arguments = arguments.iter().chain(terminal_type).cloned().collect();
    details(&Details { session: Some(session.clone()), command: program.clone(), arguments, ..Details::default() })
}

fn request_count(setting: &Setting) -> usize {
    match setting {
        Setting::Resources(_, list) | Setting::MasterResources(list) | Setting::SlaveResources(list) => list.len(),
        Setting::Queues(_, list) | Setting::MasterQueues(list) | Setting::SlaveQueues(list) => list.len(),
        Setting::Entry { .. } => 1,
        Setting::ContextRemove(list) => list.len(),
        _ => 0,
    }
}

fn holds(holds: Holds) -> Checked {
    if (Holds::USER | Holds::OPERATOR | Holds::SYSTEM).contains(holds) { Ok(()) } else { Err(Denial::UnknownHold) }
}

pub fn job(spec: &JobSpec) -> Checked {
    let attributes = &spec.attributes;
    holds(spec.holds)?;
    at_most(attributes.array.map_or(0, |range| range.count() as usize), limits::TASKS as usize, SizeOf::Tasks)?;
    let is_within = |tasks: &TaskSet| tasks.last().zip(attributes.array).is_some_and(|(last, all)| last < all.count());
    if attributes.selected.as_deref().is_some_and(|tasks| !is_within(tasks)) {
        return Err(Denial::BadTaskList);
    }
    at_most(attributes.drmaa_session.as_ref().map_or(0, |session| session.len()), limits::WORD, SizeOf::BytesInWord)?;
    at_most(attributes.max_retries as usize, limits::RETRIES as usize, SizeOf::Retries)?;
    at_most(attributes.dependencies.len(), DependencyKind::ALL.len(), SizeOf::KindsOfDependency)?;
    words_up_to(attributes.dependencies.iter().flat_map(|dependency| &dependency.asked), limits::JOB_NAMES)?;
    demand(&spec.demand)?;
    if let Some(new) = spec.details.lines.as_ref().filter(|lines| lines.stored.is_none()) {
        lines(new, attributes.array)?;
    }
    details(&spec.details)
}

fn lines(lines: &Lines, array: Option<TaskRange>) -> Checked {
    at_most(lines.text.len(), limits::FILE, SizeOf::BytesInLines)?;
    let longest = lines.iter().map(<[u8]>::len).max().unwrap_or(0);
    at_most(longest, limits::STRING - lines::VARIABLE.len() - 1, SizeOf::BytesInLine)?;
    if lines.text.contains(&0) {
        return Err(Denial::ZeroByte { variable: Some(lines::VARIABLE.to_owned()) });
    }
    let tasks = lines.count_tasks();
    let has_lines = |array: TaskRange| lines.per_task > 0 && array.task_at(array.count() - 1).0 <= tasks;
    if array.is_some_and(has_lines) { Ok(()) } else { Err(Denial::TasksWithoutLines(tasks)) }
}

fn demand(demand: &Demand) -> Checked {
    at_most(demand.request_count(), limits::REQUESTS, SizeOf::Requests)?;
    words(demand.all_resources().flat_map(|resource| [&resource.name, &resource.value]))?;
    let environment = demand.parallel.as_ref().map(|parallel| &parallel.environment);
    words(demand.all_queues().chain(environment).chain(&demand.project).chain(&demand.department))?;
    if [demand.allocation, demand.master_allocation].contains(&Some(Allocation::PerHost(0))) {
        return Err(Denial::BadSlotRange);
    }
    let is_valid = |SlotRanges(ranges): &SlotRanges| {
        (1..=limits::LIST).contains(&ranges.len())
            && ranges.iter().all(|(low, high)| (1..=*high).contains(low) && *high <= SlotRanges::OPEN)
    };
    if demand.parallel.as_ref().is_some_and(|parallel| !is_valid(&parallel.slots)) {
        return Err(Denial::BadSlotRange);
    }
    if limits::PRIORITIES.contains(&demand.priority) { Ok(()) } else { Err(Denial::BadPriority) }
}

fn details(details: &Details) -> Checked {
    at_most(details.script.as_ref().map_or(0, |script| script.len()), limits::FILE, SizeOf::BytesInScript)?;
    words(details.mail_to.iter().chain(&details.account))?;
    at_most(details.origin.command_line.len(), limits::WORD, SizeOf::BytesInWord)?;
    at_most(details.context.len(), limits::LIST, SizeOf::ContextVariables)?;
    let none = BString::default();
    let given =
        details.variables.iter().chain(&details.context).map(|(name, value)| (name, value.as_ref().unwrap_or(&none)));
    let variables = details.exported.iter().flatten().chain(&details.origin.variables).chain(given);
    let paths = details.path_lists().into_iter().flat_map(|list| &list.0);
    let folders = details.directory.iter().chain([&details.origin.directory]);
    let words = details.arguments.iter().chain([&details.command]).chain(paths.map(|entry| &entry.path)).chain(folders);
    let words = words.chain(&details.end_command);
    let mut total = 0;
    // What no program can be started with would also fail the site's prolog, and so close the queue.
    for (name, value) in variables.chain(words.map(|word| (&none, word))) {
        let variable = || (!name.is_empty()).then(|| name.to_string());
        let size = name.len() + value.len() + usize::from(!name.is_empty());
        if size > limits::STRING {
            return Err(Denial::StringTooLong { variable: variable(), size });
        } else if name.contains(&0) || value.contains(&0) {
            return Err(Denial::ZeroByte { variable: variable() });
        }
        total += size + size_of::<usize>() + 1;
    }
    at_most(total, limits::ENVIRONMENT, SizeOf::BytesOfEnvironment)?;
    if details.session.as_ref().is_some_and(|name| !session::is_valid_name(name)) {
        return Err(Denial::BadSessionName);
    }
    if details.mail_to.iter().any(|address| address.contains(char::is_control)) {
        Err(Denial::BadMailAddress)
    } else {
        Ok(())
    }
}
