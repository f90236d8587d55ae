//! `-hold_jid`, `-hold_jid_ad` and `-after_ok`: which jobs they name, and whether they can be met.

use super::abandon;
use crate::model::ids::JobId;
use crate::model::job::{AbandonmentCause, Dependency, DependencyKind, JobSpec};
use crate::model::job_set::JobSet;
use crate::model::selection::JobName;
use crate::model::tasks::TaskRange;
use crate::ops::context::Context;
use crate::ops::{OpResult, deny};
use crate::protocol::{Checks, Denial, Notice, Warning};
use crate::state::{MOST_OWN_PREDECESSORS, NameMatch, Spool};
use crate::store::Stored;

/// Matches what each dependency asks for against the jobs of this moment, unless it is among the `resolved`. `own` is the
/// job being altered. A name that matches many jobs is returned, and the other jobs go into the dependency.
pub(super) fn resolve(
    spool: &mut Spool,
    cx: &Context,
    spec: &mut JobSpec,
    own: Option<JobId>,
    resolved: &[Dependency],
    checks: Checks,
    notices: &mut Vec<Notice>,
) -> OpResult<Vec<NameMatch>> {
    let (owner, array, mut matches) = (&spec.demand.owner, spec.attributes.array, Vec::new());
    spec.attributes.dependencies.retain(|dependency| !dependency.asked.is_empty());
    for dependency in spec.attributes.dependencies.iter_mut().filter(|dependency| !resolved.contains(dependency)) {
        let (kind, mut own_list, mut all) = (dependency.kind, JobSet::default(), JobSet::default());
        for asked in &dependency.asked {
            let name = predecessor_name(asked);
            let mut live = live_jobs(spool, cx, &name, owner, own)?;
            let is_shared = live.len() > MOST_OWN_PREDECESSORS
                && kind != DependencyKind::EachTask
                && own.is_none_or(|own| !live.contains(own));
            if let Some(own) = own {
                live.remove(own);
            }
            // A job that must succeed counts even if it has already ended, which with a quick one is only luck.
            let finished = if kind == DependencyKind::Success {
                finished_jobs(spool, &name, owner, &live)?
            } else {
                JobSet::default()
            };
            if live.is_empty() && finished.is_empty() {
                if kind == DependencyKind::Success {
                    return deny(Denial::NoSuchPredecessor(asked.clone()));
                } else if checks.advise && finished_jobs(spool, &name, owner, &live)?.is_empty() {
                    notices.push(Warning::NoPredecessorMatches(asked.clone()).into());
                }
            }
            all.add_all(&live);
            own_list.add_all(&finished);
            if is_shared {
                matches.push(NameMatch { kind, name: asked.clone(), jobs: live });
            } else {
                own_list.add_all(&live);
            }
        }
        if kind == DependencyKind::EachTask {
            check_ranges(spool, array, &all)?;
        }
        if let Some(own) = own {
            check_for_circle(spool, own, all)?;
        }
        (dependency.jobs, dependency.lists) = (own_list.iter().collect(), Vec::new());
    }
    Ok(matches)
}

/// `-terse` prints an array as `7.1-9:1`, and scripts pass that on as it is.
fn predecessor_name(asked: &str) -> JobName {
    match asked.split_once('.').and_then(|(number, _)| number.parse().ok()) {
        Some(id) => JobName::Number(id),
        None => asked.into(),
    }
}

fn live_jobs(spool: &mut Spool, cx: &Context, name: &JobName, owner: &str, own: Option<JobId>) -> OpResult<JobSet> {
    match name {
        JobName::Number(id) if Some(*id) == own => deny(Denial::OwnPredecessor(*id)),
        JobName::Number(id) => Ok(spool.jobs.get(*id).map(|job| job.id).into_iter().collect()),
        JobName::Pattern(wanted) => Ok(spool.jobs.named(owner, wanted, cx.slice)?),
    }
}

/// For each name that none of the `live` jobs has, the latest job that had it.
fn finished_jobs(spool: &Spool, name: &JobName, owner: &str, live: &JobSet) -> Stored<JobSet> {
    let mut finished = JobSet::default();
    match name {
        JobName::Number(id) if live.is_empty() && spool.store.succeeded(*id)?.is_some() => finished.insert(*id),
        JobName::Number(_) => {}
        JobName::Pattern(wanted) => {
            for (name, id) in spool.store.finished_named(owner, wanted, true)? {
                if spool.jobs.with_name(owner, &name).is_none_or(|namesakes| namesakes.and(live).is_empty()) {
                    finished.insert(id);
                }
            }
        }
    }
    Ok(finished)
}

fn check_ranges(spool: &Spool, array: Option<TaskRange>, predecessors: &JobSet) -> OpResult {
    let own = array.ok_or(Denial::TaskDependencyWithoutArray)?;
    let covers = |other: TaskRange| (other.first, other.last) == (own.first, own.last);
    let mut others = predecessors.iter().filter_map(|id| spool.jobs.get(id));
    if others.all(|other| other.attributes.array.is_some_and(covers)) { Ok(()) } else { deny(Denial::TaskRangesDiffer) }
}

fn check_for_circle(spool: &Spool, own: JobId, predecessors: JobSet) -> OpResult {
    if spool.jobs.successors(own).next().is_none() {
        return Ok(());
    }
    let (mut ahead, mut seen) = (predecessors.clone(), predecessors);
    while let Some(id) = ahead.pop_first() {
        if id == own {
            return deny(Denial::CircularDependency(own));
        }
        for dependency in spool.jobs.get(id).into_iter().flat_map(|job| &job.attributes.dependencies) {
            let new = spool.jobs.predecessors(dependency).without(&seen);
            ahead.add_all(&new);
            seen.add_all(&new);
        }
    }
    Ok(())
}

/// Fails a job at once if one that it needs to succeed has already failed.
pub(super) fn fail_if_predecessor_has(spool: &mut Spool, id: JobId) -> Stored {
    let needed = spool.jobs.get(id).and_then(|job| job.attributes.dependency(DependencyKind::Success));
    for &predecessor in needed.into_iter().flat_map(|dependency| &dependency.jobs) {
        if !spool.jobs.contains(predecessor) && spool.store.succeeded(predecessor)? == Some(false) {
            return abandon::end_waiting_tasks(spool, id, AbandonmentCause::FailedPredecessor(predecessor));
        }
    }
    Ok(())
}
