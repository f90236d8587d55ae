//! Checking a new or changed job against the configuration.

use super::lenient;
use super::normalise::Normaliser;
use crate::model::binding::{Amount, Strategy};
use crate::model::demand::Demand;
use crate::model::details::Origin;
use crate::model::job::{self, JobSpec};
use crate::model::limits;
use crate::model::refusal::Validation;
use crate::model::session::Carriage;
use crate::model::settings::UnknownUsers;
use crate::ops::{OpResult, deny};
use crate::protocol::{Checks, Denial, Notice, Warning};
use crate::state::Spool;

/// It also brings the job's requests to normal form. Returns the warnings.
pub(super) fn check_job(spool: &Spool, spec: &mut JobSpec, checks: Checks) -> OpResult<Vec<Notice>> {
    let is_lenient = is_lenient(spool, checks);
    let renamed = if is_lenient { lenient::mend_name(&mut spec.attributes.name).map(Notice::from) } else { None };
    check_name(&spec.attributes.name)?;
    if checks.validation.verdict_horizon().is_none() && checks.validation != Validation::None {
        spec.details.validation = checks.validation;
    }
    if spec.details.account().contains(|character: char| character == ':' || character.is_control()) {
        return deny(Denial::BadAccount);
    }
    spec.details.makes_folders |= is_lenient;
    // `-bunit` and `-btype` alone ask for nothing.
    spec.details.binding.take_if(|binding| matches!(binding.strategy, Strategy::Amount(Amount { count: 0, .. })));
    spec.attributes.movable_cores = spec.details.binding.as_ref().and_then(|binding| binding.strategy.movable_cores());
    spec.demand.attached = spec.details.session.is_some();
    spec.demand.streamed =
        spec.details.session.as_deref().is_some_and(|name| Carriage::of(name) != Carriage::Descriptors);
    check_tasks(spool, spec)?;
    let mut warnings = check_requests(spool, &mut spec.demand, is_lenient)?;
    warnings.extend(renamed);
    if let Some(denial) = against_end_command(spool, spec) {
        if !is_lenient {
            return deny(denial);
        }
        spec.details.end_command = None;
        warnings.push(Warning::DroppedOption("-on_end").into());
    }
    spec.attributes.has_end_command = spec.details.end_command.is_some();
    if let Some(denial) = against_concurrency(spool, spec) {
        if !is_lenient {
            return deny(denial);
        }
        spec.demand.tasks_together = 0;
        warnings.push(Warning::DroppedOption("-tcon").into());
    } else if spec.demand.is_concurrent() {
        spec.demand.tasks_together = spec.attributes.all_tasks().count();
    }
    check_access(spool, &spec.demand, &spec.details.origin)?;
    Ok(warnings)
}

pub(super) fn is_lenient(spool: &Spool, checks: Checks) -> bool {
    checks.lenient || spool.cluster().settings.lenient
}

pub(in crate::ops) fn check_requests(spool: &Spool, demand: &mut Demand, is_lenient: bool) -> OpResult<Vec<Notice>> {
    let mut warnings = Vec::new();
    Normaliser { cluster: spool.cluster(), is_lenient, warnings: &mut warnings }.normalise(spool, demand)?;
    if is_lenient {
        lenient::shrink_to_fit(spool, demand, &mut warnings);
    }
    Ok(warnings.into_iter().map(Notice::from).collect())
}

pub(in crate::ops) fn check_name(name: &str) -> OpResult {
    if let Some(character) = name.chars().find(|character| job::is_barred_in_name(*character)) {
        deny(Denial::BarredCharacterInName { character, name: name.to_owned() })
    } else if name.starts_with(|character: char| character.is_ascii_digit()) {
        deny(Denial::NameBeginsWithDigit(name.to_owned()))
    } else if name.is_empty() || name.len() > job::LONGEST_NAME {
        deny(Denial::BadNameLength)
    } else if job::is_keyword(name) {
        deny(Denial::KeywordAsName(name.to_owned()))
    } else {
        Ok(())
    }
}

fn check_tasks(spool: &Spool, JobSpec { attributes, details, .. }: &JobSpec) -> OpResult {
    // Grid Engine's default is no reason to refuse a file of lines, but an administrator's own limit is.
    let limit = spool.cluster().settings.max_array_tasks;
    match (attributes.array, limit.filter(|limit| details.lines.is_none() || *limit != limits::USUAL_TASKS)) {
        (None, _) if attributes.max_running.is_some() => deny(Denial::ConcurrencyWithoutArray),
        (Some(_), Some(limit)) if attributes.all_tasks().count() > limit => deny(Denial::TooManyTasks(limit)),
        _ => Ok(()),
    }
}

fn against_end_command(spool: &Spool, spec: &JobSpec) -> Option<Denial> {
    spec.details.end_command.as_ref()?;
    if spool.cluster().settings.end_command_time.is_zero() {
        return Some(Denial::NoEndCommands);
    }
    spec.demand.avoids_master.then_some(Denial::EndCommandFromUntrustedHost)
}

fn against_concurrency(spool: &Spool, JobSpec { attributes, demand, .. }: &JobSpec) -> Option<Denial> {
    let limit = spool.cluster().settings.max_running_tasks.unwrap_or(u32::MAX).min(limits::CONCURRENT_TASKS);
    match attributes.array {
        _ if !demand.is_concurrent() => None,
        Some(_) if attributes.max_running.is_none() => {
            (attributes.all_tasks().count() > limit).then_some(Denial::TooManyConcurrentTasks(limit))
        }
        _ => Some(Denial::CannotStartTogether),
    }
}

fn check_access(spool: &Spool, demand: &Demand, origin: &Origin) -> OpResult {
    let cluster = spool.cluster();
    let settings = &spool.cluster().settings;
    let group = &demand.group;
    let user = || demand.owner.clone();
    if origin.uid < settings.min_uid {
        return deny(Denial::LowUserId { uid: origin.uid, least: settings.min_uid });
    } else if origin.gid < settings.min_gid {
        return deny(Denial::LowGroupId { gid: origin.gid, least: settings.min_gid });
    } else if !cluster.admits_user(&settings.access, &demand.owner, group) {
        return deny(Denial::NoClusterAccess { user: user() });
    } else if demand.deadline.is_some() && !cluster.in_user_set("deadlineusers", &demand.owner, group) {
        return deny(Denial::NoDeadlineUser { user: user() });
    } else if settings.unknown_users == UnknownUsers::Refused && !cluster.users.contains_key(&demand.owner) {
        return deny(Denial::NoUserObject { user: user() });
    }
    match demand.project.as_ref().and_then(|name| Some((name, cluster.projects.get(name)?))) {
        None if settings.enforce_project || !settings.access.admits_project(None) => deny(Denial::NoProject),
        Some((name, project)) if !cluster.admits_user(&project.access, &demand.owner, group) => {
            deny(Denial::NoProjectAccess { project: name.clone(), user: user() })
        }
        Some((name, _)) if !settings.access.admits_project(Some(name)) => deny(Denial::BarredProject(name.clone())),
        _ => Ok(()),
    }
}
