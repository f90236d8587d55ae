//! Finding what `qspool retry` resumes: the named jobs' tasks that have not succeeded, and all that never ran because of
//! them. A task is left out if it needs a failed one that is not resumed too.
//!
//! It goes over the caller's jobs with failures again and again, in slices, until a round adds no task. So each job comes
//! after those that it needs.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use foldhash::HashMap;

use super::dependencies;
use super::targets::Revival;
use crate::model::ending::{Ending, Outcome};
use crate::model::ids::JobId;
use crate::model::job::{Dependency, DependencyKind, Job};
use crate::model::job_set::JobSet;
use crate::model::pattern;
use crate::model::selection::JobName;
use crate::model::tally::FinalState;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::{Failure, OpResult};
use crate::state::{MOST_OWN_PREDECESSORS, Spool};

#[derive(Default)]
pub(super) struct DownstreamSearch {
    /// With the ranges of their tasks that are meant.
    pub named: BTreeMap<JobId, Vec<Option<TaskRange>>>,
    /// The kinds of dependency that the command gives the named jobs anew.
    pub replaced: Vec<DependencyKind>,
    survey: Survey,
    /// The caller's jobs that have failures, and the named ones.
    pub jobs: BTreeMap<JobId, Rc<Job>>,
    by_pattern: HashMap<String, JobSet>,
    failures: HashMap<JobId, Failures>,
    round: Round,
    planned: HashMap<JobId, TaskSet>,
    planned_jobs: JobSet,
    /// In the order in which they can be made.
    pub revivals: Vec<Revival>,
    /// With the tasks, and one job that they need.
    pub left_out: BTreeMap<JobId, (TaskSet, JobId)>,
}

/// How far the search for the caller's jobs has come, with the last job that it has looked at.
#[derive(Clone, Copy)]
enum Survey {
    Live(JobId),
    Kept(JobId),
    Done,
}

impl Default for Survey {
    fn default() -> Survey {
        Survey::Live(JobId(0))
    }
}

#[derive(Default)]
struct Round {
    last: JobId,
    has_added_tasks: bool,
}

/// What its predecessors' failures mean for a job's tasks.
#[derive(Default)]
struct Prospects {
    /// They need a task that is resumed.
    freed: TaskSet,
    /// They need one that is not.
    blocked: TaskSet,
    /// A job that has such a task.
    blocker: Option<JobId>,
}

/// What the history has of one job.
struct Failures {
    endings: EndingsOfJob,
    is_read: bool,
    array: TaskRange,
    /// All that have not succeeded.
    tasks: TaskSet,
    /// Those of them that a predecessor has kept from running.
    unrun: TaskSet,
}

impl DownstreamSearch {
    pub fn finish(&mut self, spool: &mut Spool, cx: &Context) -> OpResult {
        self.survey(spool, cx)?;
        loop {
            let next = self.jobs.range((Bound::Excluded(self.round.last), Bound::Unbounded)).next();
            match next.map(|(_, job)| job.clone()) {
                Some(job) => {
                    self.round.has_added_tasks |= self.consider(spool, cx, &job)?;
                    self.round.last = job.id;
                }
                None if self.round.has_added_tasks => self.round = Round::default(),
                None => return Ok(()),
            }
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
    }

    /// The live jobs come first, so that one which ends meanwhile is not missed.
    fn survey(&mut self, spool: &mut Spool, cx: &Context) -> OpResult {
        const LIVE_JOBS_AT_A_TIME: usize = 1024;
        let is_wanted = |job: &Job| job.tasks.failed && cx.caller.owns(&job.demand.owner);
        loop {
            match self.survey {
                Survey::Live(after) => {
                    let page = Vec::from_iter(spool.jobs.after(after).take(LIVE_JOBS_AT_A_TIME));
                    self.survey = page.last().map_or(Survey::Kept(JobId(0)), |last| Survey::Live(last.id));
                    let wanted = page.into_iter().filter(|job| is_wanted(job));
                    self.jobs.extend(wanted.map(|job| (job.id, Rc::new(job.clone()))));
                }
                Survey::Kept(after) => {
                    spool.flush_jobs()?;
                    let page = spool.store.failed_jobs(after)?;
                    self.survey = page.last().map_or(Survey::Done, |(id, _)| Survey::Kept(*id));
                    self.jobs
                        .extend(page.into_iter().filter(|(_, job)| is_wanted(job)).map(|(id, job)| (id, job.into())));
                }
                Survey::Done => return Ok(()),
            }
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
    }

    /// Returns whether it has added tasks.
    fn consider(&mut self, spool: &Spool, cx: &Context, job: &Job) -> OpResult<bool> {
        let is_named = self.named.contains_key(&job.id);
        let is_kept = |kind| !is_named || !self.replaced.contains(&kind);
        let needs = job.attributes.dependencies.iter().filter(|need| need.kind.needs_success() && is_kept(need.kind));
        let needs = Vec::from_iter(needs);
        let needs = Vec::from_iter(needs.into_iter().map(|need| (need, self.possible_predecessors(job, need))));
        if !is_named && needs.iter().all(|(_, predecessors)| predecessors.and(&self.planned_jobs).is_empty()) {
            return Ok(false);
        }
        let Prospects { freed, blocked, blocker } = self.prospects(spool, cx, job, needs)?;
        let meant: TaskSet = self
            .named
            .get(&job.id)
            .into_iter()
            .flatten()
            .flat_map(|range| Vec::from_iter(job.range().select(range.unwrap_or(job.range())).ranges()))
            .collect();
        let own = self.failures(spool, cx, job.id)?;
        let (mut wanted, through) = (own.unrun.and(&freed), own.endings.position);
        wanted.add(&own.tasks.and(&meant));
        wanted.add(&job.tasks.errors.tasks().and(&meant));
        match blocker {
            Some(needed) if wanted.overlaps(&blocked) => self.left_out.insert(job.id, (wanted.and(&blocked), needed)),
            _ => self.left_out.remove(&job.id),
        };
        let planned = self.planned.entry(job.id).or_default();
        let tasks = wanted.without(&blocked).without(planned);
        if tasks.is_empty() {
            return Ok(false);
        }
        planned.add(&tasks);
        self.planned_jobs.insert(job.id);
        self.revivals.push(Revival { job: job.id, tasks, through, is_named });
        Ok(true)
    }

    fn prospects(
        &mut self,
        spool: &Spool,
        cx: &Context,
        job: &Job,
        needs: Vec<(&Dependency, JobSet)>,
    ) -> OpResult<Prospects> {
        let mut found = Prospects::default();
        for (need, predecessors) in needs {
            for predecessor in predecessors.iter() {
                let Some((array, failed)) = self.failures_that_matter(spool, cx, job, need, predecessor)? else {
                    continue;
                };
                let dependent_on = |tasks: &TaskSet| match need.kind.is_task_by_task() {
                    _ if tasks.is_empty() => TaskSet::default(),
                    true => job.range().overlapping(array, tasks),
                    false => job.range().all(),
                };
                let planned = self.planned.get(&predecessor).cloned().unwrap_or_default();
                let staying = failed.without(&planned);
                found.freed.add(&dependent_on(&failed.and(&planned)));
                found.blocked.add(&dependent_on(&staying));
                found.blocker = found.blocker.or((!staying.is_empty()).then_some(predecessor));
            }
        }
        Ok(found)
    }

    /// A job's record does not keep a long list of predecessors whole, so then its names are matched again.
    fn possible_predecessors(&mut self, job: &Job, need: &Dependency) -> JobSet {
        let mut found: JobSet = need.jobs.iter().chain(need.tasks.iter().map(|(id, _)| id)).copied().collect();
        if need.lists.is_empty() && need.jobs.len() < MOST_OWN_PREDECESSORS {
            return found;
        }
        for name in dependencies::whole_jobs_named(need) {
            match name {
                JobName::Number(id) => found.insert(id),
                JobName::Pattern(wanted) => {
                    let matching = self.by_pattern.entry(wanted).or_insert_with_key(|wanted| {
                        let jobs = self.jobs.values().filter(|other| pattern::matches(wanted, &other.attributes.name));
                        jobs.map(|other| other.id).collect()
                    });
                    found.add_all(&matching.through(dependencies::last_possible_predecessor(job.id, need)));
                }
            }
        }
        found.remove(job.id);
        found
    }

    /// The predecessor's tasks that the job needs and that have not succeeded. `None` if there are none.
    fn failures_that_matter(
        &mut self,
        spool: &Spool,
        cx: &Context,
        job: &Job,
        need: &Dependency,
        predecessor: JobId,
    ) -> OpResult<Option<(TaskRange, TaskSet)>> {
        let Failures { array, tasks, .. } = self.failures(spool, cx, predecessor)?;
        if tasks.is_empty() {
            return Ok(None);
        }
        let mut failed = TaskSet::default();
        for (_, part) in need.tasks.iter().filter(|(id, _)| *id == predecessor) {
            failed.add(&tasks.and(&array.select(*part)));
        }
        let is_partly_needed = need.tasks.iter().any(|(id, _)| *id == predecessor);
        // A namesake that had gone before the job came is none of its predecessors.
        let is_whole_needed = need.jobs.contains(&predecessor)
            || !is_partly_needed
                && (spool.jobs.contains(predecessor)
                    || spool.store.last_ending_of(predecessor)?.is_some_and(|last| last.ended >= job.submitted));
        Ok(Some((*array, if is_whole_needed { tasks.clone() } else { failed })))
    }

    fn failures(&mut self, spool: &Spool, cx: &Context, id: JobId) -> OpResult<&Failures> {
        let Failures { endings, is_read, array, tasks, unrun } = self.failures.entry(id).or_insert_with(|| Failures {
            endings: EndingsOfJob::unsuccessful(id),
            is_read: false,
            array: TaskRange::SINGLE,
            tasks: TaskSet::default(),
            unrun: TaskSet::default(),
        });
        if !*is_read {
            endings.read(spool, cx, |ending: Ending| {
                *array = ending.array.unwrap_or(TaskRange::SINGLE);
                tasks.add(&ending.tasks);
                if ending.fate() == FinalState::Unrun
                    && !matches!(ending.outcome, Outcome::Failed { was_spared: true, .. })
                {
                    unrun.add(&ending.tasks);
                }
            })?;
            *is_read = true;
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(&self.failures[&id])
    }
}
