//! A job's waiting tasks: what holds them, and which of them the scheduler is offered.

use std::rc::Rc;

use indexmap::IndexMap;
use smallvec::{SmallVec, smallvec};

use super::slice::Slice;
use super::{Spool, cache};
use crate::model::demand::Demand;
use crate::model::finding::Deferral;
use crate::model::holds::Holds;
use crate::model::ids::{JobId, RunId, TaskName};
use crate::model::job::{Job, Phase, TaskState};
use crate::model::run::Run;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::model::time::Timestamp;
use crate::sched::{CacheDemand, Ready};

pub type TaskGroups = SmallVec<[(TaskState, TaskSet); 1]>;

impl Spool {
    /// Those that wait or run, within a range if one is given.
    pub fn unfinished_tasks(&self, job: &Job, range: Option<TaskRange>) -> TaskSet {
        let running = self.runs.of(job.id).filter_map(|run| job.range().position_of(run.id.task));
        let mut tasks: TaskSet = running.map(|position| position..position + 1).collect();
        tasks.add(&job.tasks.waiting);
        match range {
            Some(range) => tasks.and(&job.range().select(range)),
            None => tasks,
        }
    }

    /// The runs of these tasks.
    pub fn runs_within<'a>(&'a self, job: &'a Job, tasks: &'a TaskSet) -> impl Iterator<Item = &'a Run> {
        self.runs.of(job.id).filter(|run| job.range().position_of(run.id.task).is_some_and(|at| tasks.contains(at)))
    }

    pub fn task_of(&self, run: RunId) -> TaskName {
        self.jobs.get(run.job).map_or(TaskName { job: run.job, task: None }, |job| job.task_name(run.task))
    }

    /// By `-a`, or by its advance reservation.
    pub fn start_time(&self, job: &Job) -> Option<Timestamp> {
        job.attributes.start_after.max(self.reservations.of(&job.demand).map(|reservation| reservation.booking.start))
    }

    /// The holds that lie on the job as a whole.
    fn holds_on_all(&self, job: &Job) -> Holds {
        let mut holds = Holds::empty();
        holds.set(Holds::JOBS, self.jobs.is_held_by_others(job) || self.awaited_tasks(job).next().is_some());
        holds.set(Holds::TIME, self.start_time(job).is_some_and(|moment| moment > self.now));
        holds
    }

    /// The parts of arrays that it needs to succeed, and that have not ended.
    pub fn awaited_tasks<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a (JobId, TaskRange)> {
        let is_unfinished = |(id, range): &&(JobId, TaskRange)| {
            self.jobs.get(*id).is_some_and(|other| !self.unfinished_tasks(other, Some(*range)).is_empty())
        };
        job.attributes.dependencies.iter().flat_map(|dependency| &dependency.tasks).filter(is_unfinished)
    }

    /// The tasks whose peers in other arrays have not ended.
    fn awaiting_peers(&self, job: &Job) -> TaskSet {
        let mut held = TaskSet::default();
        for dependency in job.attributes.dependencies.iter().filter(|dependency| dependency.kind.is_task_by_task()) {
            for other in self.jobs.among(&self.jobs.predecessors(dependency), JobId(0)) {
                held.add(&job.range().overlapping(other.range(), &self.unfinished_tasks(other, None)));
                if held.count() == job.range().count() {
                    return held;
                }
            }
        }
        held
    }

    pub fn ready_tasks(&self, job: &Job) -> TaskSet {
        if job.tasks.waiting.is_empty() || !self.holds_on_all(job).is_empty() {
            return TaskSet::default();
        }
        let mut ready = job.tasks.unheld();
        ready.remove(&self.awaiting_peers(job));
        for resting in self.jobs.timers().resting_tasks(job.id, self.now) {
            ready.remove(resting);
        }
        for (_, paused) in job.tasks.pauses(self.now) {
            ready.remove(paused);
        }
        ready
    }

    /// What the scheduler takes the job to ask for.
    pub fn offered_demand<'a>(&'a self, job: &'a Job) -> &'a Rc<Demand> {
        self.raised_offers.get(&job.id).unwrap_or(&job.demand)
    }

    /// The first ready task that asks for this.
    pub fn next_task(&self, job: &Job, demand: &Rc<Demand>) -> Option<u32> {
        by_demand(job, self.ready_tasks(job)).find(|(theirs, _)| theirs == demand)?.1.first()
    }

    pub fn room_for_tasks(&self, job: &Job) -> u32 {
        self.cluster().settings.room_for_tasks(job.attributes.max_running, self.runs.of(job.id).count() as u32)
    }

    /// The job's waiting tasks, grouped by their state.
    pub fn waiting_groups(&self, job: &Job) -> TaskGroups {
        if job.tasks.waiting.is_empty() {
            return TaskGroups::new();
        }
        let state = TaskState { holds: self.holds_on_all(job), ..TaskState::default() };
        let mut groups = smallvec![(state, job.tasks.waiting.clone())];
        split(&mut groups, &job.tasks.restarted, &|state| state.restarted = true);
        split(&mut groups, &job.tasks.errors.tasks(), &|state| state.phase = Phase::Error);
        split(&mut groups, &self.awaiting_peers(job), &|state| state.holds |= Holds::TASKS);
        for (kind, tasks) in &job.tasks.holds {
            split(&mut groups, tasks, &|state| state.holds |= *kind);
        }
        groups
    }

    /// When the job stops waiting for room in a cache.
    fn end_of_deferral(&self, job: &Job) -> Option<Timestamp> {
        Some(job.tasks.deferred? + self.cluster().policy.cache_delay)
    }

    /// `None` unless the job would wait for room in a cache.
    pub fn deferral(&self, job: &Job) -> Option<Deferral> {
        let until = self.end_of_deferral(job)?;
        let demand = self.cache_demand(job);
        let mebibytes = demand.footprint.occupancy * f64::from(job.demand.min_slots());
        (demand.may_wait && mebibytes > 0.0).then_some(Deferral { mebibytes, until })
    }

    pub fn cache_demand(&self, job: &Job) -> CacheDemand {
        let has_time =
            !self.cluster().policy.cache_delay.is_zero() && self.end_of_deferral(job).is_none_or(|end| self.now < end);
        CacheDemand {
            footprint: self.cache.footprint(job),
            cores: job.attributes.movable_cores,
            explores: cache::explores(job.id),
            may_wait: has_time && !job.demand.immediate && !job.demand.reserve && job.demand.reservation.is_none(),
        }
    }

    /// A job is offered with one demand at a time.
    fn ready(&self, job: &Job) -> (Rc<Demand>, Ready) {
        let is_resting = self.jobs.timers().is_resting(job.id, self.now);
        let ready = if is_resting { TaskSet::default() } else { self.ready_tasks(job) };
        let is_partly_held = job.demand.is_concurrent() && ready.count() < job.tasks.waiting.count();
        let first = if is_partly_held { None } else { by_demand(job, ready).next() };
        let (demand, ready) = first.map_or_else(|| (job.demand.clone(), 0), |(demand, tasks)| (demand, tasks.count()));
        let tasks =
            if ready > 0 && job.attributes.array.is_some() { ready.min(self.room_for_tasks(job)) } else { ready };
        (demand, Ready { submitted: job.submitted, tasks, cache: self.cache_demand(job) })
    }

    /// Tells the scheduler what the job has ready now.
    pub(super) fn offer(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id) else { return };
        let (demand, ready) = self.ready(job);
        let end_of_pause = job.tasks.pauses(self.now).next().map(|(end, _)| end);
        let end_of_deferral = if ready.tasks > 0 { self.end_of_deferral(job) } else { None };
        let alarms = [self.start_time(job), end_of_deferral, end_of_pause];
        if job.tasks.retries.is_some() {
            self.scheduler.withdraw(id, self.raised_offers.remove(&id).as_ref().unwrap_or(&job.demand));
            self.raised_offers.extend((demand != job.demand).then(|| (id, demand.clone())));
        }
        let is_first = self.scheduler.offer(id, &demand, ready);
        // Any other in a category has no better chance than its first, unless it reserves, is placed by its cache, or comes after one with a claim.
        let may_pass_others = job.demand.reserve || self.cache.sampling().is_some() || !self.claims.all().is_empty();
        self.wants_pass |= is_first || job.demand.immediate || (ready.tasks > 0 && may_pass_others);
        if job.demand.immediate && !job.tasks.waiting.is_empty() {
            self.jobs.note_immediate(id);
        }
        self.jobs.timers_mut().set_alarm(id, alarms, self.now);
    }

    /// For jobs that have just been loaded. A category's queue is built faster at once than job by job.
    pub(super) fn offer_all(&mut self) {
        self.plan_categories(Slice::UNLIMITED);
        let mut queues = IndexMap::<*const Demand, (Rc<Demand>, Vec<_>), foldhash::fast::RandomState>::default();
        let mut with_timers = Vec::new();
        for job in self.jobs.after(JobId(0)) {
            let has_timer = job.tasks.deferred.is_some() || job.tasks.retries.is_some();
            if job.demand.immediate || has_timer || self.start_time(job).is_some() {
                with_timers.push(job.id);
            } else if let (_, ready @ Ready { tasks: 1.., .. }) = self.ready(job) {
                let queue = queues.entry(Rc::as_ptr(&job.demand)).or_insert_with(|| (job.demand.clone(), Vec::new()));
                queue.1.push((job.id, ready));
            }
        }
        for (demand, queue) in queues.into_values() {
            self.scheduler.offer_many(&demand, queue);
        }
        for job in with_timers {
            self.offer(job);
        }
    }

    pub fn has_stale_offers(&self) -> bool {
        self.jobs.has_stale(self.now) || !self.scheduler.is_planned()
    }

    pub fn plan_categories(&mut self, slice: Slice) {
        while self.scheduler.plan_next_category() && !slice.is_over() {}
    }

    /// Offers the jobs anew that others, or the time, may have set free.
    pub fn refresh_offers(&mut self, slice: Slice) {
        self.plan_categories(slice);
        while let Some(job) = self.jobs.take_stale(self.now) {
            self.offer(job);
            if slice.is_over() {
                return;
            }
        }
    }
}

/// Those with raised requests come last, so that one which must wait for room does not hold the others up.
fn by_demand(job: &Job, mut tasks: TaskSet) -> impl Iterator<Item = (Rc<Demand>, TaskSet)> {
    let mut raised = Vec::new();
    for (requests, theirs) in job.raised_requests() {
        raised.push((Rc::new(job.demand.with_requests(requests)), tasks.and(theirs)));
        tasks.remove(theirs);
    }
    [(job.demand.clone(), tasks)].into_iter().chain(raised).filter(|(_, tasks)| !tasks.is_empty())
}

fn split(groups: &mut TaskGroups, by: &TaskSet, mark: &dyn Fn(&mut TaskState)) {
    if by.is_empty() {
        return;
    }
    for at in 0..groups.len() {
        let mut marked = (groups[at].0, groups[at].1.and(by));
        mark(&mut marked.0);
        groups[at].1.remove(by);
        groups.push(marked);
    }
    groups.retain(|(_, tasks)| !tasks.is_empty());
}
