//! Dependencies between jobs: whom they name, and who waits for whom.

use std::collections::BTreeSet;

use super::{Outcome, Spool, refuse};
use crate::model::ids::JobId;
use crate::model::ids::TaskName;
use crate::model::job::{Dependency, DependencyKind, JobSpec};
use crate::model::pattern;
use crate::model::selection::JobName;
use crate::model::selection::JobTasks;
use crate::protocol::{Checks, Notice};

impl Spool {
    /// Matches what each new dependency asks for against the jobs of this moment. `own` is the job being altered.
    pub(super) fn match_dependencies(
        &self,
        spec: &mut JobSpec,
        own: Option<JobId>,
        checks: Checks,
        notices: &mut Vec<Notice>,
    ) -> Outcome {
        let mut dependencies = std::mem::take(&mut spec.attributes.dependencies);
        dependencies.retain(|dependency| !dependency.asked.is_empty());
        let known = own.and_then(|id| self.jobs.get(&id)).map_or(&[][..], |job| &job.attributes.dependencies);
        for dependency in dependencies.iter_mut().filter(|dependency| !known.contains(dependency)) {
            let mut jobs = BTreeSet::new();
            for asked in &dependency.asked {
                let found = self.predecessors_named(asked, dependency.kind, &spec.demand.owner, own)?;
                if found.is_empty() && dependency.kind == DependencyKind::Success {
                    return refuse(format!("-after_ok names \"{asked}\", which is no job of this spool"));
                } else if found.is_empty() && checks.advise && !self.has_finished(asked, &spec.demand.owner)? {
                    notices
                        .push(Notice::Warning(format!("no job matches \"{asked}\", so this job will not wait for it")));
                }
                jobs.extend(found);
            }
            dependency.jobs = jobs.into_iter().collect();
            self.check_dependency(dependency, spec, own)?;
        }
        spec.attributes.dependencies = dependencies;
        Ok(())
    }

    /// A job that must succeed counts even if it has already ended, which with a quick one is only luck.
    fn predecessors_named(
        &self,
        asked: &str,
        kind: DependencyKind,
        owner: &str,
        own: Option<JobId>,
    ) -> Outcome<Vec<JobId>> {
        let counts_finished = kind == DependencyKind::Success;
        // `-terse` prints an array as `7.1-9:1`, and scripts pass that on as it is.
        let number = asked.split_once('.').map(|(number, _)| number).filter(|number| number.parse::<JobId>().is_ok());
        match JobName::from(number.unwrap_or(asked)) {
            JobName::Number(id) if Some(id) == own => {
                refuse(format!("denied: job \"{id}\" may not be its own jobnet predecessor"))
            }
            JobName::Number(id) => Ok(Vec::from_iter(
                (self.jobs.contains_key(&id) || counts_finished && self.store.succeeded(id)?.is_some()).then_some(id),
            )),
            JobName::Pattern(wanted) => {
                let live: Vec<_> =
                    self.jobs_named(&wanted).filter(|job| job.demand.owner == owner && Some(job.id) != own).collect();
                let finished = if counts_finished { self.store.latest_by_name(owner)? } else { Vec::new() };
                let finished = finished.into_iter().filter(|(name, _)| {
                    pattern::matches(&wanted, name) && live.iter().all(|job| job.attributes.name != *name)
                });
                Ok(live.iter().map(|job| job.id).chain(finished.map(|(_, id)| id)).collect())
            }
        }
    }

    fn has_finished(&self, asked: &str, owner: &str) -> Outcome<bool> {
        Ok(!self.predecessors_named(asked, DependencyKind::Success, owner, None)?.is_empty())
    }

    fn check_dependency(&self, dependency: &Dependency, spec: &JobSpec, own: Option<JobId>) -> Outcome {
        if dependency.kind == DependencyKind::EachTask {
            let Some(range) = spec.attributes.array else {
                return refuse("Can only specify \"-hold_jid_ad\" option with an array job (using \"-t\" option)");
            };
            let covers = |other: crate::model::tasks::TaskRange| (other.first, other.last) == (range.first, range.last);
            if dependency
                .jobs
                .iter()
                .filter_map(|id| self.jobs.get(id))
                .any(|other| !other.attributes.array.is_some_and(covers))
            {
                return refuse(
                    "This array job must have the same range of sub-tasks as the dependent array job specified with -hold_jid_ad",
                );
            }
        }
        let Some(own) = own else { return Ok(()) };
        let (mut ahead, mut seen) = (dependency.jobs.clone(), BTreeSet::new());
        while let Some(id) = ahead.pop() {
            if id == own {
                return refuse(format!("denied: job \"{own}\" would wait for a job that waits for it"));
            }
            ahead.extend(
                self.jobs
                    .get(&id)
                    .filter(|_| seen.insert(id))
                    .into_iter()
                    .flat_map(|job| job.attributes.predecessors()),
            );
        }
        Ok(())
    }

    pub(super) fn link_to_predecessors(&mut self, id: JobId) {
        for dependency in self.jobs.get(&id).into_iter().flat_map(|job| &job.attributes.dependencies) {
            for predecessor in dependency.jobs.iter().filter(|predecessor| self.jobs.contains_key(predecessor)) {
                self.successors.insert((*predecessor, id));
                self.followed_by_task.extend((dependency.kind == DependencyKind::EachTask).then_some(predecessor));
            }
        }
    }

    pub(super) fn edges_from(&self, id: JobId) -> impl Iterator<Item = (JobId, JobId)> {
        self.successors.range((id, JobId(0))..=(id, JobId(u32::MAX))).copied()
    }

    /// The jobs that wait for this one, and in which way.
    pub(super) fn successors_of(&self, id: JobId) -> Vec<(DependencyKind, JobId)> {
        let jobs = self.edges_from(id).filter_map(|(_, successor)| self.jobs.get(&successor));
        let ways = jobs.flat_map(|job| job.attributes.dependencies.iter().map(move |dependency| (dependency, job.id)));
        ways.filter(|(dependency, _)| dependency.jobs.binary_search(&id).is_ok())
            .map(|(dependency, job)| (dependency.kind, job))
            .collect()
    }

    /// Fails a job at once if one that it needs to succeed has already failed.
    pub(super) fn check_finished_predecessors(&mut self, id: JobId) -> Outcome {
        let needed = self
            .jobs
            .get(&id)
            .and_then(|job| job.attributes.dependency(DependencyKind::Success))
            .map_or(Vec::new(), |needed| needed.jobs.clone());
        for predecessor in needed {
            if !self.jobs.contains_key(&predecessor) && self.store.succeeded(predecessor)? == Some(false) {
                self.fail_with(id, predecessor)?;
                return Ok(self.settle(id)?);
            }
        }
        Ok(())
    }

    /// A task in the error state, with the reason, that keeps these from ever ending.
    pub(super) fn first_stuck(&self, jobs: &[JobTasks]) -> Option<(TaskName, String)> {
        let named = jobs.iter().flat_map(|named| self.find_jobs(&named.job).into_iter().map(|id| (id, named.tasks)));
        let (mut ahead, mut seen): (Vec<_>, _) = (named.collect(), BTreeSet::new());
        while let Some((id, range)) = ahead.pop() {
            let Some(job) = self.jobs.get(&id) else { continue };
            let meant = self.tasks_within(job, range);
            if let Some((at, why)) =
                job.tasks.errors.iter().find_map(|(why, tasks)| Some((tasks.and(&meant).first()?, why)))
            {
                return Some((job.task_name(job.range().task_at(at)), why.to_string()));
            }
            // Task by task, only some of a predecessor's tasks may matter.
            let whole = job
                .attributes
                .dependencies
                .iter()
                .filter(|dependency| range.is_none() || dependency.kind != DependencyKind::EachTask);
            ahead.extend(
                whole.flat_map(|dependency| &dependency.jobs).filter(|id| seen.insert(**id)).map(|id| (*id, None)),
            );
        }
        None
    }

    /// A job's dependencies without the predecessors that have ended.
    pub(super) fn live_dependencies(&self, dependencies: &[Dependency]) -> Vec<Dependency> {
        let mut live = dependencies.to_vec();
        live.iter_mut().for_each(|dependency| dependency.jobs.retain(|id| self.jobs.contains_key(id)));
        live
    }
}
