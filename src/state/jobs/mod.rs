//! The live jobs, with all that finds them: by number, name and owner, by whom they wait for, and by time.

mod ancestors;
mod dependencies;
mod index;
mod lists;
mod records;
mod timers;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

pub use ancestors::Ancestors;
pub use timers::{REST, Timers};

use self::dependencies::Dependencies;
use self::index::Index;
use self::records::Records;
use super::slice::{Slice, SliceOver};
use crate::model::demand::Demand;
use crate::model::ids::{JobId, ReservationId};
use crate::model::job::{AbandonmentCause, Dependency, DependencyKind, Job, JobAttributes};
use crate::model::job_set::JobSet;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskSet;
use crate::model::time::Timestamp;
use crate::store::{Store, Stored};

/// A name that matches more jobs than this stands for a shared list of them.
pub const MOST_OWN_PREDECESSORS: usize = 32;

#[derive(Default)]
pub struct Jobs {
    /// Boxed, since a tree that grows at its end leaves half of each node empty.
    by_id: BTreeMap<JobId, Box<Job>>,
    /// A plain submission needs no other job, so they are read on demand.
    is_loaded: bool,
    index: Index,
    dependencies: Dependencies,
    timers: Timers,
    records: Records,
    waiting_tasks: u64,
    /// Those that must start with their first pass, or never.
    immediate: JobSet,
    /// The scheduler may not know what these have ready.
    stale: JobSet,
}

/// What those names in a dependency have matched that stand for many jobs.
pub struct NameMatch {
    pub kind: DependencyKind,
    /// Jobs that give the same names can share a list.
    pub names: String,
    pub jobs: JobSet,
}

impl Jobs {
    pub(super) fn load(store: &Store) -> Stored<Jobs> {
        let (records, by_id) = Records::load(store)?;
        let dependencies = Dependencies::load(store, || by_id.keys().copied().collect())?;
        let mut jobs = Jobs { is_loaded: true, dependencies, records, ..Jobs::default() };
        for job in by_id.values() {
            jobs.index.insert(job);
            jobs.dependencies.link(job);
            jobs.waiting_tasks += u64::from(job.tasks.waiting.count());
        }
        Ok(Jobs { by_id, ..jobs })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.flush_records(store)?;
        self.dependencies.flush(store)
    }

    pub(super) fn flush_records(&mut self, store: &Store) -> Stored {
        self.records.flush(store, &self.by_id)
    }

    pub(super) fn count_unsaved(&self) -> usize {
        self.records.count_unsaved()
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn waiting_tasks(&self) -> u64 {
        self.waiting_tasks
    }

    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.by_id.get(&id).map(AsRef::as_ref)
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.by_id.contains_key(&id)
    }

    /// Those with a higher number, in order.
    pub fn after(&self, id: JobId) -> impl Iterator<Item = &Job> {
        self.by_id.range((Bound::Excluded(id), Bound::Unbounded)).map(|(_, job)| &**job)
    }

    /// The live ones of a set that have a higher number, in order.
    pub fn among<'a>(&'a self, set: &'a JobSet, after: JobId) -> impl Iterator<Item = &'a Job> {
        set.ranges_after(after).flat_map(|range| self.by_id.range(range)).map(|(_, job)| &**job)
    }

    pub fn owners(&self) -> impl Iterator<Item = &String> {
        self.index.owners()
    }

    pub fn of(&self, owner: &str) -> JobSet {
        self.index.of(owner).cloned().unwrap_or_default()
    }

    pub fn count_of(&self, owner: &str) -> usize {
        self.index.of(owner).map_or(0, JobSet::len)
    }

    /// One user's jobs that have this name, or match this pattern.
    pub fn named(&mut self, owner: &str, wanted: &str, slice: Slice) -> Result<JobSet, SliceOver> {
        self.index.named(owner, wanted, &self.by_id, slice)
    }

    /// The name is taken as it is, and never as a pattern.
    pub fn with_name(&self, owner: &str, name: &str) -> Option<&JobSet> {
        self.index.with_name(owner, name)
    }

    pub fn forget_old_searches(&mut self) {
        self.index.forget_old_searches();
    }

    /// The jobs' demands, each once.
    pub fn demands(&self) -> impl Iterator<Item = &Rc<Demand>> {
        self.index.demands()
    }

    /// The copy of a demand that other jobs already have, if there is one.
    pub fn shared(&self, demand: Demand) -> Rc<Demand> {
        self.index.shared(demand)
    }

    pub fn timers(&self) -> &Timers {
        &self.timers
    }

    pub fn timers_mut(&mut self) -> &mut Timers {
        &mut self.timers
    }

    /// Whether it waits for some job as a whole, or is about to end without having run.
    pub(super) fn is_held_by_others(&self, job: &Job) -> bool {
        let holds = |dependency: &Dependency| {
            // The last predecessor is the likeliest to be there still.
            dependency.jobs.iter().rev().any(|id| self.contains(*id))
                || dependency.lists.iter().any(|listed| self.dependencies.lists.holds(*listed))
        };
        let mut on_whole_jobs =
            job.attributes.dependencies.iter().filter(|dependency| !dependency.kind.is_task_by_task());
        on_whole_jobs.any(holds) || self.dependencies.is_abandoned(job.id)
    }

    /// Those that have not left the spool.
    pub fn predecessors(&self, dependency: &Dependency) -> JobSet {
        let named = dependency.jobs.iter().chain(dependency.tasks.iter().map(|(id, _)| id));
        let mut live: JobSet = named.copied().filter(|id| self.contains(*id)).collect();
        for listed in &dependency.lists {
            live.add_all(&self.dependencies.lists.members(*listed));
        }
        live
    }

    /// The jobs that wait for this one, and in which way. Some may be in more than one of the sets.
    pub fn successors(&self, id: JobId) -> impl Iterator<Item = (DependencyKind, &JobSet)> {
        self.dependencies.successors(id)
    }

    /// For tasks that are about to end: those that need them to succeed may be free, or can never run.
    pub(super) fn tell_task_successors(&mut self, id: JobId, ended: &TaskSet, succeeded: bool) {
        let Some(array) = self.get(id).and_then(|job| job.attributes.array) else { return };
        let (Some(first), Some(last)) = (ended.first(), ended.ranges().last()) else { return };
        let needs_them = |successor: &JobId| {
            let parts = self.get(*successor).and_then(|job| job.attributes.dependency(DependencyKind::Success));
            parts
                .into_iter()
                .flat_map(|dependency| &dependency.tasks)
                .any(|(job, range)| *job == id && array.select(*range).overlaps(ended))
        };
        let candidates = self.dependencies.task_successors(id, array.task_at(first), array.task_at(last.end - 1));
        let concerned: JobSet = candidates.flat_map(JobSet::iter).filter(needs_them).collect();
        self.stale.add_all(&concerned);
        if !succeeded {
            self.abandon(concerned, AbandonmentCause::FailedPredecessor(id));
            let mut followers = JobSet::default();
            for jobs in self.dependencies.successors_by(id, DependencyKind::EachTaskSuccess) {
                followers.add_all(jobs);
            }
            self.abandon(followers, AbandonmentCause::FailedPeers(id, array, ended.clone()));
        }
    }

    pub(super) fn abandon(&mut self, jobs: JobSet, cause: AbandonmentCause) {
        self.dependencies.abandon(jobs, cause);
    }

    /// Whether its waiting tasks, or some of them, are about to end.
    pub fn is_abandoned(&self, job: JobId) -> bool {
        self.dependencies.is_abandoned(job)
    }

    pub fn count_abandonments(&self) -> usize {
        self.dependencies.count_abandonments()
    }

    /// The caller ends its waiting tasks.
    pub fn take_abandoned(&mut self) -> Option<(JobId, AbandonmentCause)> {
        let (job, cause) = self.dependencies.take_abandoned()?;
        if matches!(cause, AbandonmentCause::FailedPeers(..) | AbandonmentCause::TooManyFailures) {
            // The tasks that are left were held meanwhile.
            self.stale.insert(job);
        }
        Some((job, cause))
    }

    pub(super) fn take_jobs_of(&mut self, reservation: ReservationId) -> JobSet {
        self.index.take_reservation(reservation)
    }

    pub fn immediate(&self) -> &JobSet {
        &self.immediate
    }

    pub(super) fn note_immediate(&mut self, job: JobId) {
        self.immediate.insert(job);
    }

    pub fn forget_immediate(&mut self, job: JobId) {
        self.immediate.remove(job);
    }

    pub(super) fn has_stale(&self, now: Timestamp) -> bool {
        !self.stale.is_empty() || self.timers.next_alarm().is_some_and(|due| due <= now)
    }

    /// A job whose offer to the scheduler may be out of date, through other jobs or the time.
    pub(super) fn take_stale(&mut self, now: Timestamp) -> Option<JobId> {
        let id = self.timers.take_due(now).or_else(|| self.stale.pop_first())?;
        self.forget_ended_predecessors(id);
        Some(id)
    }

    /// A job that names many predecessors is looked at after the end of each, and would search its whole list each time.
    /// So a long list loses those at its end that have left the spool. They make no difference, so this need not be saved.
    fn forget_ended_predecessors(&mut self, id: JobId) {
        let still_needed = |dependency: &Dependency| {
            let last_live = dependency.jobs.iter().skip(MOST_OWN_PREDECESSORS).rposition(|id| self.contains(*id));
            MOST_OWN_PREDECESSORS + last_live.map_or(0, |at| at + 1)
        };
        let Some(job) = self.by_id.get(&id) else { return };
        let lengths: Vec<usize> = job.attributes.dependencies.iter().map(still_needed).collect();
        let Some(job) = self.by_id.get_mut(&id) else { return };
        for (dependency, length) in job.attributes.dependencies.iter_mut().zip(lengths) {
            for ended in dependency.jobs.drain(length.min(dependency.jobs.len())..) {
                self.dependencies.unlink_from(ended, dependency.kind, id);
            }
        }
    }

    pub(super) fn mark_all_as_stale(&mut self) {
        for owner in self.index.owners() {
            self.stale.add_all(&self.of(owner));
        }
    }

    /// Its tasks come with its first transition.
    pub(super) fn insert(&mut self, mut job: Box<Job>, matches: &[NameMatch]) {
        for NameMatch { kind, names, jobs } in matches {
            let listed = self.dependencies.lists.share(&job.demand.owner, names, jobs);
            if let Some(dependency) = job.attributes.dependencies.iter_mut().find(|dependency| dependency.kind == *kind)
            {
                dependency.lists.push(listed);
            }
        }
        self.index.insert(&job);
        self.dependencies.link(&job);
        self.records.note_change(job.id);
        self.by_id.insert(job.id, job);
    }

    /// For a job that has left the spool, and so may be older than some that are here.
    pub(super) fn insert_again(&mut self, job: Box<Job>, matches: &[NameMatch]) {
        self.index.correct_searches(&job);
        self.insert(job, matches);
    }

    pub(super) fn respecify(
        &mut self,
        id: JobId,
        attributes: JobAttributes,
        demand: Rc<Demand>,
        matches: &[NameMatch],
    ) {
        let Some(mut job) = self.by_id.remove(&id) else { return };
        self.index.remove(&job);
        self.dependencies.unlink(&job);
        let is_renamed = job.attributes.name != attributes.name;
        if let Some(retries) = job.tasks.retries.as_mut()
            && job.demand.hard.resources != demand.hard.resources
        {
            retries.drop_raised_requests();
        }
        (job.attributes, job.demand) = (attributes, demand);
        if is_renamed {
            self.index.correct_searches(&job);
        }
        self.insert(job, matches);
    }

    pub(super) fn transition(&mut self, id: JobId, tasks: &TaskSet, event: &TaskEvent) {
        let Some(job) = self.by_id.get_mut(&id) else { return };
        self.waiting_tasks -= u64::from(job.tasks.waiting.count());
        job.tasks.transition(tasks, event);
        self.waiting_tasks += u64::from(job.tasks.waiting.count());
        self.records.note_event(id, tasks, event);
        if matches!(event, TaskEvent::Ended { .. }) {
            for kind in [DependencyKind::EachTask, DependencyKind::EachTaskSuccess] {
                self.dependencies.successors_by(id, kind).for_each(|followers| self.stale.add_all(followers));
            }
        } else if matches!(event, TaskEvent::Resumed(_)) {
            self.dependencies.successors(id).for_each(|(_, successors)| self.stale.add_all(successors));
        }
    }

    /// For a change of holds, whose transition follows. It is only shown, so a large record is not rewritten for it.
    pub fn count_version(&mut self, id: JobId) {
        if let Some(job) = self.by_id.get_mut(&id) {
            job.attributes.version = job.attributes.version.saturating_add(1);
        }
    }

    pub(super) fn defer(&mut self, id: JobId, now: Timestamp) {
        if let Some(job) = self.by_id.get_mut(&id) {
            job.tasks.deferred = Some(now);
            self.records.note_change(id);
        }
    }

    /// For a job that has no task left. Its successors are freed, or abandoned in their turn.
    pub(super) fn remove(&mut self, id: JobId) {
        let Some(job) = self.by_id.remove(&id) else { return };
        self.index.remove(&job);
        self.dependencies.remove(&job, &mut self.stale);
        self.timers.forget_job(id);
        self.immediate.remove(id);
        self.records.note_removal(*job);
    }
}
