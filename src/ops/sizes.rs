//! Refusing what is too large, or what no command of ours would send, before any work is spent on it.

use bstr::BString;

use super::{Outcome, refuse};
use crate::model::demand::{Demand, SlotRanges};
use crate::model::details::Details;
use crate::model::job::{Holds, JobSpec};
use crate::model::limits;
use crate::model::pattern::{Pattern, PatternError};
use crate::model::selection::{JobName, Selection};
use crate::model::setting::Setting;
use crate::protocol::Request;

fn at_most(size: usize, limit: usize, what: &str) -> Outcome {
    if size <= limit { Ok(()) } else { refuse(format!("denied: {size} {what} are too many; the limit is {limit}")) }
}

fn check_words<'a>(words: impl IntoIterator<Item = &'a String>, most: usize) -> Outcome {
    let mut count = 0;
    for word in words {
        count += 1;
        at_most(word.len(), limits::WORD, "bytes in one name or value")?;
        if word.contains(['(', '!']) && Pattern::parse(word) == Err(PatternError::TooDeep) {
            return refuse(format!("denied: {}", PatternError::TooDeep));
        }
    }
    at_most(count, most, "entries in one request")
}

fn patterns<'a>(names: impl Iterator<Item = &'a JobName>) -> impl Iterator<Item = &'a String> {
    names.filter_map(|name| if let JobName::Pattern(pattern) = name { Some(pattern) } else { None })
}

fn check_selection(Selection { jobs, users }: &Selection) -> Outcome {
    at_most(jobs.len(), limits::JOB_NAMES, "jobs in one command")?;
    check_words(patterns(jobs.iter().map(|wanted| &wanted.job)).chain(users), limits::LIST)
}

pub(super) fn check_request(request: &Request) -> Outcome {
    let words = |lists: &[&Vec<String>]| check_words(lists.iter().copied().flatten(), limits::LIST);
    match request {
        Request::Submit { spec, .. } => check_job(spec),
        Request::Resubmit { jobs, .. } | Request::Delete { jobs, .. } => check_selection(jobs),
        Request::Alter { jobs, settings, .. } => {
            at_most(settings.len(), limits::LIST, "options")?;
            at_most(
                settings.iter().map(request_count).sum(),
                limits::REQUESTS,
                "resources, queues and context variables",
            )?;
            settings.iter().try_for_each(check_setting)?;
            check_selection(jobs)
        }
        Request::Control { commands, .. } => {
            check_words(commands.iter().flat_map(|command| &command.names), limits::JOB_NAMES)
        }
        Request::Reserve { booking, .. } => {
            check_demand(&booking.demand).and(words(&[&booking.users, &booking.mail_to]))
        }
        Request::Unreserve { names, users, .. } | Request::Reservations { names, users } => words(&[names, users]),
        Request::Objects { names, .. } => words(&[names]),
        Request::List(query) => {
            let (queues, optional) = (&query.queues, query.with_hosts.iter().chain(&query.with_resources).flatten());
            let resources = queues.resources.iter().chain(&query.host_resources).map(|resource| &resource.value);
            check_words(optional.chain(resources).chain(patterns(query.jobs.iter())), limits::LIST)?;
            words(&[&query.users, &queues.names, &queues.environments, &queues.users])
        }
        Request::Describe(names) => {
            at_most(names.len(), limits::JOB_NAMES, "jobs in one command")?;
            check_words(patterns(names.iter()), limits::LIST)
        }
        Request::Quotas(query) => check_words(query.members.iter().flatten().chain(&query.resources), limits::LIST),
        _ => Ok(()),
    }
}

fn request_count(setting: &Setting) -> usize {
    match setting {
        Setting::Resources(_, list) => list.len(),
        Setting::Queues(_, list) | Setting::MasterQueues(list) => list.len(),
        Setting::ContextRemove(list) => list.len(),
        _ => 0,
    }
}

fn check_setting(setting: &Setting) -> Outcome {
    match setting {
        Setting::Array(_) | Setting::Immediate(_) => refuse("denied: a job's tasks and -now cannot be changed"),
        Setting::Holds { set, release } => check_holds(*set | *release),
        _ => Ok(()),
    }
}

fn check_holds(holds: Holds) -> Outcome {
    if (Holds::USER | Holds::OPERATOR | Holds::SYSTEM).contains(holds) {
        Ok(())
    } else {
        refuse("denied: the holds are u, o and s")
    }
}

pub(super) fn check_job(JobSpec { attributes, demand, details, holds }: &JobSpec) -> Outcome {
    check_holds(*holds)?;
    at_most(attributes.array.map_or(0, |range| range.count() as usize), limits::TASKS as usize, "tasks")?;
    at_most(attributes.dependencies.len(), 3, "kinds of dependency")?;
    check_words(attributes.dependencies.iter().flat_map(|dependency| &dependency.asked), limits::JOB_NAMES)?;
    check_demand(demand)?;
    check_details(details)
}

fn check_demand(demand: &Demand) -> Outcome {
    at_most(demand.request_count(), limits::REQUESTS, "resources and queues")?;
    let resources = demand.hard.resources.iter().chain(&demand.soft.resources);
    check_words(resources.flat_map(|resource| [&resource.name, &resource.value]), limits::LIST)?;
    let queues = demand.hard.queues.iter().chain(&demand.soft.queues).chain(&demand.master_queues);
    let environment = demand.parallel.as_ref().map(|parallel| &parallel.environment);
    check_words(queues.chain(environment).chain(&demand.project), limits::LIST)?;
    let is_valid = |SlotRanges(ranges): &SlotRanges| {
        (1..=limits::LIST).contains(&ranges.len())
            && ranges.iter().all(|(low, high)| (1..=*high).contains(low) && *high <= SlotRanges::OPEN)
    };
    match &demand.parallel {
        Some(parallel) if !is_valid(&parallel.slots) => refuse("denied: the slot range is not valid"),
        _ if !(-1023..=1024).contains(&demand.priority) => {
            refuse("denied: a priority is an integer from -1023 to 1024")
        }
        _ => Ok(()),
    }
}

fn check_details(details: &Details) -> Outcome {
    at_most(details.script.as_ref().map_or(0, |script| script.len()), limits::FILE, "bytes in a script")?;
    check_words(details.mail_to.iter().chain(&details.account), limits::LIST)?;
    at_most(details.context.len(), limits::LIST, "context variables")?;
    let none = BString::default();
    let given =
        details.variables.iter().chain(&details.context).map(|(name, value)| (name, value.as_ref().unwrap_or(&none)));
    let variables = details.exported.iter().flatten().chain(&details.origin.variables).chain(given);
    let paths = [&details.shell, &details.input, &details.output, &details.errors].into_iter().flat_map(|list| &list.0);
    let folders = details.directory.iter().chain([&details.origin.directory]);
    let words = details.arguments.iter().chain([&details.command]).chain(paths.map(|entry| &entry.path)).chain(folders);
    let mut total = 0;
    // What no program can be started with would also fail the site's prolog, and so close the queue.
    for (name, value) in variables.chain(words.map(|word| (&none, word))) {
        let what = || {
            if name.is_empty() {
                "an argument or path".to_owned()
            } else {
                format!("the variable {:.64}", name.to_string())
            }
        };
        let size = name.len() + value.len() + usize::from(!name.is_empty());
        if size > limits::STRING {
            return refuse(format!("denied: {} has {size} bytes; the limit is {}", what(), limits::STRING));
        } else if name.contains(&0) || value.contains(&0) {
            return refuse(format!("denied: {} holds a zero byte", what()));
        }
        total += size + size_of::<usize>() + 1;
    }
    at_most(total, limits::ENVIRONMENT, "bytes of environment and arguments")?;
    match &details.session {
        Some(name) if !name.bytes().all(|sign| sign.is_ascii_alphanumeric()) => {
            refuse("denied: the session's name is not valid")
        }
        _ if details.mail_to.iter().any(|address| address.contains(char::is_control)) => {
            refuse("denied: a mail address cannot hold control characters")
        }
        _ => Ok(()),
    }
}
