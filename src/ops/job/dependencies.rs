//! `-hold_jid`, `-after_ok` and their `_ad` forms: which jobs they name, and whether they can be met.

use std::collections::BTreeMap;

use super::abandon;
use crate::model::ids::JobId;
use crate::model::job::{AbandonmentCause, Dependency, DependencyKind, Job, JobSpec};
use crate::model::job_set::JobSet;
use crate::model::selection::{JobName, JobTasks};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::Context;
use crate::ops::{Failure, OpResult, deny};
use crate::protocol::{Checks, Denial, Notice, Warning};
use crate::state::{Ancestors, MOST_OWN_PREDECESSORS, NameMatch, Slice, Spool};
use crate::store::Stored;
use crate::syntax::job_list::job_tasks;

/// How far the names in one job's dependencies have been looked up. It outlasts a slice, so that none is looked up again.
#[derive(Default)]
pub(super) struct PredecessorSearch {
    found: BTreeMap<DependencyKind, Found>,
}

/// What the names of one dependency have matched so far.
#[derive(Default)]
struct Found {
    names_done: usize,
    /// For the job's own record.
    own: JobSet,
    /// The names that match many jobs, one on each line, and those jobs.
    shared_names: String,
    shared: JobSet,
    tasks: Vec<(JobId, TaskRange)>,
    unmatched: Vec<String>,
}

/// A job whose dependencies are to be resolved.
pub(super) struct Dependent<'a> {
    pub spec: &'a mut JobSpec,
    /// `None` for a new job.
    pub id: Option<JobId>,
    /// Those of its dependencies that have found their jobs already.
    pub resolved: &'a [Dependency],
}

impl PredecessorSearch {
    /// Matches what each dependency asks for against the jobs of this moment. What names with many jobs match is returned,
    /// and the other jobs go into the dependency.
    pub fn resolve(
        &mut self,
        spool: &mut Spool,
        cx: &Context,
        Dependent { spec, id, resolved }: Dependent<'_>,
        checks: Checks,
        notices: &mut Vec<Notice>,
    ) -> OpResult<Vec<NameMatch>> {
        let (array, own_tasks) = (spec.attributes.array, spec.attributes.all_tasks());
        let dependencies = &mut spec.attributes.dependencies;
        dependencies.retain(|dependency| !dependency.asked.is_empty() || resolved.contains(dependency));
        // The checks of a very large job, which come first each time, may have used up the slice.
        let slice = cx.slice.renewed();
        for dependency in dependencies.iter().filter(|dependency| !resolved.contains(dependency)) {
            let found = self.found.entry(dependency.kind).or_default();
            for asked in dependency.asked.iter().skip(found.names_done) {
                let name = Name { asked, kind: dependency.kind, owner: &spec.demand.owner, dependent: id };
                found.add(spool, name, checks, slice)?;
                if found.names_done < dependency.asked.len() && slice.is_over() {
                    return Err(Failure::SliceOver);
                }
            }
        }
        let mut matches = Vec::new();
        for dependency in dependencies {
            let kind = dependency.kind;
            let Some(Found { mut own, shared_names, shared, tasks, unmatched, .. }) = self.found.remove(&kind) else {
                continue;
            };
            let mut all = shared.clone();
            all.add_all(&own);
            all.add_all(&tasks.iter().map(|(id, _)| *id).collect());
            if kind.is_task_by_task() {
                check_ranges(spool, kind, array, &own_tasks, &all)?;
            }
            if let Some(id) = id {
                check_for_circle(spool, id, all)?;
            }
            if !shared.is_empty() {
                // A list has only live jobs, and some may have ended since an earlier slice.
                let live = shared.and(&spool.jobs.of(&spec.demand.owner));
                own.add_all(&shared.without(&live));
                matches.extend((!live.is_empty()).then_some(NameMatch { kind, names: shared_names, jobs: live }));
            }
            dependency.jobs = own.iter().collect();
            dependency.lists.clear();
            dependency.tasks = tasks;
            notices.extend(unmatched.into_iter().map(|name| Warning::NoPredecessorMatches(name).into()));
        }
        Ok(matches)
    }
}

/// One entry of a dependency.
struct Name<'a> {
    asked: &'a str,
    kind: DependencyKind,
    owner: &'a str,
    dependent: Option<JobId>,
}

impl Found {
    fn add(&mut self, spool: &mut Spool, name: Name<'_>, checks: Checks, slice: Slice) -> OpResult {
        let Name { asked, kind, owner, dependent } = name;
        let name = predecessor_name(asked);
        if kind == DependencyKind::Success
            && let Some(part) = part_of_array(spool, asked)?.filter(|(id, _)| Some(*id) != dependent)
        {
            self.tasks.push(part);
            self.names_done += 1;
            return Ok(());
        }
        let mut live = match &name {
            JobName::Number(id) if Some(*id) == dependent => return deny(Denial::OwnPredecessor(*id)),
            JobName::Number(id) => spool.jobs.get(*id).map(|job| job.id).into_iter().collect(),
            JobName::Pattern(wanted) => spool.jobs.named(owner, wanted, slice)?,
        };
        let is_shared = live.len() > MOST_OWN_PREDECESSORS && dependent.is_none_or(|id| !live.contains(id));
        if let Some(id) = dependent {
            live.remove(id);
        }
        if kind.needs_success() {
            // A job that must succeed counts even if it has already ended, which with a quick one is only luck.
            let finished = finished_jobs(spool, &name, owner, &live)?;
            if live.is_empty() && finished.is_empty() {
                return deny(Denial::NoSuchPredecessor(asked.to_owned()));
            }
            self.own.add_all(&finished);
        } else if live.is_empty() && checks.advise && finished_jobs(spool, &name, owner, &live)?.is_empty() {
            self.unmatched.push(asked.to_owned());
        }
        if is_shared {
            self.shared_names.extend([asked, "\n"]);
            self.shared.add_all(&live);
        } else {
            self.own.add_all(&live);
        }
        self.names_done += 1;
        Ok(())
    }
}

/// `-terse` prints an array as `7.1-9:1`, and scripts pass that on as it is.
pub(super) fn predecessor_name(asked: &str) -> JobName {
    match asked.split_once('.').and_then(|(number, _)| number.parse().ok()) {
        Some(id) => JobName::Number(id),
        None => asked.into(),
    }
}

/// `None` unless it names some tasks of an array, and not all.
fn part_of_array(spool: &Spool, asked: &str) -> OpResult<Option<(JobId, TaskRange)>> {
    let Ok(JobTasks { job: JobName::Number(id), tasks: Some(range) }) = job_tasks(asked) else { return Ok(None) };
    match array_of(spool, id)?.map(|array| (array.select(range), array.all())) {
        Some((named, _)) if named.is_empty() => deny(Denial::NoTaskInRange(id, range)),
        Some((named, all)) if named != all => Ok(Some((id, range))),
        _ => Ok(None),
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

fn check_ranges(
    spool: &Spool,
    kind: DependencyKind,
    array: Option<TaskRange>,
    tasks: &TaskSet,
    predecessors: &JobSet,
) -> OpResult {
    let own = array.ok_or(Denial::TaskDependencyWithoutArray(kind))?;
    for id in predecessors.iter() {
        let is_alike = |other: TaskRange| (other.first, other.last) == (own.first, own.last);
        let is_gone = !spool.jobs.contains(id) && !kind.needs_success();
        if is_gone {
            continue;
        }
        let other = array_of(spool, id)?.filter(|other| is_alike(*other)).ok_or(Denial::TaskRangesDiffer(kind))?;
        if kind.needs_success() {
            let peers = match spool.jobs.get(id) {
                Some(job) => job.attributes.all_tasks(),
                None => spool.store.ended_tasks(id, other)?,
            };
            if !tasks.without(&own.overlapping(other, &peers)).is_empty() {
                return deny(Denial::TaskRangesDiffer(kind));
            }
        }
    }
    Ok(())
}

/// Of a live or a finished job.
fn array_of(spool: &Spool, id: JobId) -> Stored<Option<TaskRange>> {
    spool.jobs.get(id).map_or_else(|| spool.store.array_of(id), |job| Ok(job.attributes.array))
}

fn check_for_circle(spool: &Spool, own: JobId, predecessors: JobSet) -> OpResult {
    if spool.jobs.successors(own).next().is_none() {
        return Ok(());
    }
    let mut ancestors = Ancestors::beginning_with(predecessors);
    while let Some(id) = ancestors.take_next() {
        if id == own {
            return deny(Denial::CircularDependency(own));
        }
        for dependency in spool.jobs.get(id).into_iter().flat_map(|job| &job.attributes.dependencies) {
            ancestors.add(&spool.jobs, dependency);
            ancestors.add_jobs(&dependency.tasks.iter().map(|(id, _)| *id).collect());
        }
    }
    Ok(())
}

/// Fails a job at once if one that it needs to succeed has already failed.
pub(super) fn fail_if_predecessor_has(spool: &mut Spool, id: JobId) -> Stored {
    fail_tasks_whose_peers_have(spool, id)?;
    let needed = spool.jobs.get(id).and_then(|job| job.attributes.dependency(DependencyKind::Success));
    for &(predecessor, range) in needed.into_iter().flat_map(|dependency| &dependency.tasks) {
        let failed = spool.store.unsuccessful_tasks(predecessor)?;
        if failed.is_some_and(|(array, tasks)| array.select(range).overlaps(&tasks)) {
            return abandon::end_waiting_tasks(spool, id, AbandonmentCause::FailedPredecessor(predecessor));
        }
    }
    for &predecessor in needed.into_iter().flat_map(|dependency| &dependency.jobs) {
        if !spool.jobs.contains(predecessor) && spool.store.succeeded(predecessor)? == Some(false) {
            return abandon::end_waiting_tasks(spool, id, AbandonmentCause::FailedPredecessor(predecessor));
        }
    }
    Ok(())
}

fn fail_tasks_whose_peers_have(spool: &mut Spool, id: JobId) -> Stored {
    let needed = spool.jobs.get(id).and_then(|job| job.attributes.dependency(DependencyKind::EachTaskSuccess));
    let Some(dependency) = needed else { return Ok(()) };
    let mut predecessors = spool.jobs.predecessors(dependency);
    predecessors.add_all(&dependency.jobs.iter().copied().collect());
    for predecessor in predecessors.iter() {
        if spool.jobs.get(predecessor).is_none_or(|job| job.tasks.failed)
            && let Some((array, failed)) = spool.store.unsuccessful_tasks(predecessor)?
        {
            abandon::end_waiting_tasks(spool, id, AbandonmentCause::FailedPeers(predecessor, array, failed))?;
        }
    }
    Ok(())
}

/// For a job that is resumed. Its predecessors may have left the spool and come back, and shared lists do not follow that.
/// So it waits for the earlier jobs that its names match now.
pub(super) fn match_again(
    spool: &mut Spool,
    cx: &Context,
    job: &Job,
    dependency: &mut Dependency,
) -> OpResult<Option<NameMatch>> {
    let (mut own, mut named) = (JobSet::from_iter(dependency.jobs.iter().copied()), JobSet::default());
    let slice = cx.slice.renewed();
    for name in whole_jobs_named(dependency) {
        match name {
            JobName::Number(id) if spool.jobs.contains(id) => own.insert(id),
            JobName::Number(_) => {}
            JobName::Pattern(wanted) => named.add_all(&spool.jobs.named(&job.demand.owner, &wanted, slice)?),
        }
    }
    named = named.through(last_possible_predecessor(job.id, dependency));
    if spool.jobs.contains(job.id) {
        let listed = Dependency { lists: dependency.lists.clone(), ..Dependency::on(dependency.kind, Vec::new()) };
        // A list holds only one owner's jobs, as `named` does.
        named.add_all(&spool.jobs.predecessors(&listed));
    }
    named.remove(job.id);
    let is_shared = named.len() > MOST_OWN_PREDECESSORS;
    if !is_shared {
        own.add_all(&named);
    }
    (dependency.jobs, dependency.lists) = (own.iter().collect(), Vec::new());
    Ok(is_shared.then(|| NameMatch { kind: dependency.kind, names: dependency.asked.join("\n"), jobs: named }))
}

/// Without those of which it needs only some tasks.
pub(super) fn whole_jobs_named(dependency: &Dependency) -> Vec<JobName> {
    let partly: JobSet = dependency.tasks.iter().map(|(id, _)| *id).collect();
    let names = dependency.asked.iter().map(|asked| predecessor_name(asked));
    names.filter(|name| !matches!(name, JobName::Number(id) if partly.contains(*id))).collect()
}

/// A name cannot have matched a job with a higher number.
pub(super) fn last_possible_predecessor(job: JobId, dependency: &Dependency) -> JobId {
    dependency.lists.iter().map(|listed| listed.through).fold(job, JobId::max)
}
