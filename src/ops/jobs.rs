//! A job's waiting tasks: what holds them, and which of them the scheduler is offered.

use smallvec::{SmallVec, smallvec};

use super::Spool;
use crate::model::ids::{JobId, RunId};
use crate::model::job::{DependencyKind, Holds, Job, Phase, TaskState};
use crate::model::run::Run;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskSet;
use crate::model::time::Timestamp;
use crate::sched::Ready;

pub(super) type Groups = SmallVec<[(TaskState, TaskSet); 1]>;

impl Spool {
    pub(super) fn runs_of(&self, job: JobId) -> impl Iterator<Item = &Run> {
        self.runs.range(RunId::all_of(job)).map(|(_, run)| run)
    }

    pub(super) fn unfinished_tasks(&self, job: &Job) -> TaskSet {
        let running = self.runs_of(job.id).filter_map(|run| job.range().position_of(run.id.task));
        let mut tasks: TaskSet = running.map(|position| position..position + 1).collect();
        tasks.add(&job.tasks.waiting);
        tasks
    }

    /// By `-a`, or by its advance reservation.
    pub(super) fn start_time(&self, job: &Job) -> Option<Timestamp> {
        job.attributes.start_after.max(self.reservation_of(&job.demand).map(|reservation| reservation.booking.start))
    }

    /// The holds that lie on the job as a whole.
    fn holds_on_all(&self, job: &Job) -> Holds {
        let mut holds = Holds::empty();
        let whole_jobs =
            job.attributes.dependencies.iter().filter(|dependency| dependency.kind != DependencyKind::EachTask);
        // The last predecessor is the likeliest to be there still.
        holds.set(
            Holds::JOBS,
            whole_jobs.flat_map(|dependency| dependency.jobs.iter().rev()).any(|id| self.jobs.contains_key(id)),
        );
        holds.set(Holds::TIME, self.start_time(job).is_some_and(|moment| moment > self.now));
        holds
    }

    /// The tasks whose peers in other arrays have not ended.
    fn awaiting_peers(&self, job: &Job) -> TaskSet {
        let mut held = TaskSet::default();
        let arrays =
            job.attributes.dependency(DependencyKind::EachTask).into_iter().flat_map(|dependency| &dependency.jobs);
        for other in arrays.filter_map(|id| self.jobs.get(id)) {
            held.add(&job.range().overlapping(other.range(), &self.unfinished_tasks(other)));
        }
        held
    }

    pub(super) fn ready_tasks(&self, job: &Job) -> TaskSet {
        if job.tasks.waiting.is_empty() || !self.holds_on_all(job).is_empty() {
            return TaskSet::default();
        }
        let mut ready = job.tasks.waiting.clone();
        [job.tasks.held(Holds::all()), job.tasks.errors.tasks(), self.awaiting_peers(job)]
            .iter()
            .chain(self.setbacks.resting_tasks(job.id, self.now))
            .for_each(|kept| ready.remove(kept));
        ready
    }

    /// How many further tasks the job's own limit and the cluster's let run.
    pub(super) fn room_for_tasks(&self, job: &Job) -> u32 {
        let limit = job.attributes.max_running.into_iter().chain(self.cluster.settings.max_running_tasks).min();
        limit.map_or(u32::MAX, |limit| limit.saturating_sub(self.runs_of(job.id).count() as u32))
    }

    /// The job's waiting tasks, grouped by their state.
    pub(super) fn waiting_groups(&self, job: &Job) -> Groups {
        let mut groups: Groups =
            smallvec![(TaskState { holds: self.holds_on_all(job), ..TaskState::default() }, job.tasks.waiting.clone())];
        let mut split = |by: &TaskSet, mark: &dyn Fn(&mut TaskState)| {
            for at in 0..if by.is_empty() { 0 } else { groups.len() } {
                let mut marked = (groups[at].0, groups[at].1.and(by));
                mark(&mut marked.0);
                groups[at].1.remove(by);
                groups.push(marked);
            }
            groups.retain(|(_, tasks)| !tasks.is_empty());
        };
        split(&job.tasks.restarted, &|state| state.restarted = true);
        split(&job.tasks.errors.tasks(), &|state| state.phase = Phase::Error);
        split(&self.awaiting_peers(job), &|state| state.holds |= Holds::TASKS);
        job.tasks.holds.iter().for_each(|(kind, tasks)| split(tasks, &|state| state.holds |= *kind));
        groups
    }

    /// Tells the scheduler what the job has ready now.
    pub(super) fn requeue(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else { return };
        let ready = if self.resting.contains_key(&id) { 0 } else { self.ready_tasks(job).count() };
        let tasks = if ready > 0 { ready.min(self.room_for_tasks(job)) } else { 0 };
        let is_first = self.scheduler.offer(
            id,
            &job.demand,
            Ready { submitted: job.submitted, tasks, cache: self.cache_demand(job) },
        );
        let moments = self.start_time(job).into_iter().chain(self.end_of_deferral(job).filter(|_| tasks > 0));
        self.alarms.extend(moments.filter(|moment| *moment > self.now).map(|moment| (moment, id)));
        if job.demand.immediate && !job.tasks.waiting.is_empty() {
            self.immediate.insert(id);
        }
        self.wants_pass |= is_first || job.demand.immediate || (tasks > 0 && (job.demand.reserve || self.cache.is_on));
    }

    /// The one way to change a job: it is then stored and offered anew.
    pub(super) fn change_job<T>(&mut self, id: JobId, change: impl FnOnce(&mut Job) -> T) -> Option<T> {
        if let Some(moment) = self.start_time(self.jobs.get(&id)?) {
            self.alarms.remove(&(moment, id));
        }
        let job = self.jobs.get_mut(&id)?;
        self.scheduler.withdraw(id, &job.demand);
        // What was set aside for it may now go to others.
        self.wants_pass |= job.demand.reserve;
        let result = change(job);
        self.pending.jobs.insert(id);
        self.wants_pass |= self.has_share_caps();
        self.requeue(id);
        Some(result)
    }

    pub(super) fn transition(&mut self, id: JobId, tasks: &TaskSet, event: &TaskEvent) {
        self.change_job(id, |job| job.tasks.transition(tasks, event));
    }

    pub(super) fn change_run(&mut self, id: RunId, change: impl FnOnce(&mut Run)) -> crate::store::Stored {
        let Some(run) = self.runs.get_mut(&id) else { return Ok(()) };
        change(run);
        self.pending.review_orders = true;
        self.store.put_run(run)
    }
}
