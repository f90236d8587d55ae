//! A job's rows in a listing, and what is shown of a run.

use std::rc::Rc;

use foldhash::HashMap;
use index_vec::IndexVec;

use crate::model::binding;
use crate::model::demand::{Demand, Resource};
use crate::model::finding::RemoteRun;
use crate::model::holds::Holds;
use crate::model::ids::{InstanceId, JobId};
use crate::model::job::{Dependency, Job, Phase, Suspension, TaskState};
use crate::model::run::{Run, StopReason};
use crate::model::standing::Standing;
use crate::model::tasks::TaskSet;
use crate::ops::context::Caller;
use crate::ops::run::{self, Suspensions};
use crate::ops::select::Users;
use crate::protocol::{Listing, ProgressView, Query, QueueFilter, RequestsView, Row, RunView, StandingView, States};
use crate::sched::{Needs, Ranking, Situation};
use crate::state::{Spool, TaskGroups};
use crate::store::Stored;

/// By instance: whether the query selects it.
pub(super) type Mask = IndexVec<InstanceId, bool>;

/// It serves for one slice.
pub(super) struct RowMaker<'a> {
    spool: &'a Spool,
    users: Users<'a>,
    query: &'a Query,
    mask: &'a Mask,
    /// Whether the mask hides waiting jobs too.
    is_filtered: bool,
    ranking: &'a mut Ranking,
    suspensions: Suspensions,
    /// Jobs share one copy of their demand, so its address serves as a key.
    by_demand: HashMap<*const Demand, OfDemand>,
}

#[derive(Clone)]
struct OfDemand {
    needs: Rc<Needs>,
    is_listed: bool,
    may_go_there: bool,
}

impl<'a> RowMaker<'a> {
    pub fn new(
        spool: &'a Spool,
        caller: &'a Caller,
        query: &'a Query,
        mask: &'a Mask,
        ranking: &'a mut Ranking,
        situation: &Situation,
    ) -> RowMaker<'a> {
        // A queue's passing state hides no waiting job.
        let is_filtered = QueueFilter { condition: None, ..query.queues.clone() } != QueueFilter::default();
        let users = Users { named: &query.users, caller };
        let suspensions = run::suspensions(spool, situation);
        RowMaker { spool, users, query, mask, is_filtered, ranking, suspensions, by_demand: HashMap::default() }
    }

    fn of_demand(&mut self, demand: &Rc<Demand>) -> OfDemand {
        let (cluster, scheduler) = (self.spool.cluster(), self.spool.scheduler());
        let find = || {
            let needs = scheduler.needs(demand);
            let may_go_there = !self.is_filtered || scheduler.may_use_any(&needs, self.mask);
            OfDemand { needs, is_listed: self.users.include(cluster, &demand.owner, &demand.group), may_go_there }
        };
        self.by_demand.entry(Rc::as_ptr(demand)).or_insert_with(find).clone()
    }

    pub fn add_rows(&mut self, job: &Job, listing: &mut Listing) -> Stored {
        let OfDemand { needs, is_listed, may_go_there } = self.of_demand(&job.demand);
        let session = &self.query.drmaa_session;
        if !is_listed || (session.is_some() && job.attributes.drmaa_session.as_deref() != session.as_deref()) {
            return Ok(());
        }
        for run in self.spool.runs.of(job.id) {
            listing.rows.extend(self.row_of_run(job, run, &needs)?);
        }
        if !may_go_there {
            return Ok(());
        }
        let states = self.query.states;
        let slots = needs.expected_slots(self.spool.cluster());
        for (state, tasks) in
            folded(self.spool.waiting_groups(job).into_iter().filter(|(state, _)| includes(states, *state)))
        {
            let mut standing = Standing::default();
            if state.holds.is_empty() {
                standing = self.ranking.standing(&needs, None, job.submitted);
                self.ranking.count(&needs, tasks.count());
            }
            let is_raised = |(_, raised): &(_, TaskSet)| tasks.without(raised).is_empty();
            let memory = match tasks.first() {
                Some(position) if job.raised_requests().iter().any(is_raised) => {
                    self.spool.scheduler().needs(&job.demand_of(position)).memory_for(slots)
                }
                _ => needs.memory_for(slots),
            };
            let mut row = self.row(job, state, tasks, standing)?;
            (row.slots, row.memory) = (slots, memory);
            listing.add_row(row);
        }
        Ok(())
    }

    fn row_of_run(&self, job: &Job, run: &Run, needs_of_job: &Needs) -> Stored<Option<Row>> {
        let state = state_of(job, run, self.suspensions.get(&run.id).copied());
        let is_selected = |instance| self.spool.cluster().instance_ids.get(instance).is_some_and(|id| self.mask[*id]);
        if !includes(self.query.states, state) || !run.grant.shares().any(|share| is_selected(&share.instance)) {
            return Ok(None);
        }
        let needs = self.spool.scheduler().needs_of_run(run.id).unwrap_or(needs_of_job);
        let slots = run.grant.slots();
        let standing = self.ranking.standing(needs, Some(slots), job.submitted);
        let mut row = self.row(job, state, job.range().only(run.id.task), standing)?;
        if self.query.with_progress {
            row.progress.get_or_insert_default().requests = run.demand.memory_and_time();
        }
        let with_usage = self.query.with_standing || self.query.with_progress;
        Ok(Some(Row {
            slots,
            memory: needs.memory_for(slots),
            run: (!run.is_on_its_way()).then(|| Box::new(run_view(self.spool, run, with_usage))),
            ..row
        }))
    }

    fn row(&self, job: &Job, state: TaskState, tasks: TaskSet, standing: Standing) -> Stored<Row> {
        let standing_view = || {
            let department = self.spool.cluster().department(&job.demand).to_owned();
            Box::new(StandingView { standing, demand: Demand::clone(&job.demand), department })
        };
        let error = if state.phase == Phase::Error {
            job.tasks.errors.iter().find(|(_, parked)| parked.overlaps(&tasks))
        } else {
            None
        };
        let has_progress = self.query.with_progress && (job.tasks.tally.is_some() || job.tasks.retries.is_some());
        let progress = || {
            let retries = tasks.first().map_or(0, |position| job.tasks.retries_of(position));
            Box::new(ProgressView { tally: job.tasks.tally(), retries, requests: Vec::new() })
        };
        Ok(Row {
            front: job.demand.front,
            progress: has_progress.then(progress),
            directory: if self.query.with_directories { Some(run::directory_of(self.spool, job.id)?) } else { None },
            job: job.id,
            name: job.attributes.name.as_str().into(),
            owner: job.demand.owner.as_str().into(),
            state,
            priority: standing.priority,
            submitted: job.submitted,
            slots: 1,
            memory: None,
            error: error.map(|(reason, _)| reason.to_string()),
            tasks: job.attributes.array.map(|range| (range, tasks)),
            run: None,
            alike: Vec::new(),
            standing: self.query.with_standing.then(standing_view),
            requests: if self.query.with_requests { Some(Box::new(requests_view(self.spool, job)?)) } else { None },
        })
    }
}

fn requests_view(spool: &Spool, job: &Job) -> Stored<RequestsView> {
    let contribution = |resource: &Resource| {
        let complex = spool.cluster().complexes.named(&resource.name)?;
        let amount = complex
            .kind
            .parse(&resource.value)?
            .number()
            .map_or(1.0, |number| number * f64::from(job.demand.min_slots()));
        Some(amount * complex.urgency).filter(|part| part.is_finite())
    };
    Ok(RequestsView {
        demand: Demand::clone(&job.demand),
        contributions: job.demand.hard.resources.iter().map(|resource| contribution(resource).unwrap_or(0.0)).collect(),
        dependencies: live_dependencies(spool, job),
        binding: spool.store.details(job.id)?.binding.map(|binding| binding.to_string()),
    })
}

pub(super) fn live_dependencies(spool: &Spool, job: &Job) -> Vec<Dependency> {
    let live = |dependency: &Dependency| {
        let jobs = Vec::from_iter(spool.jobs.predecessors(dependency).iter());
        // A copy of a job with a shared list asks for nothing of its own.
        let is_copy = dependency.asked.is_empty();
        let asked = if is_copy { jobs.iter().map(JobId::to_string).collect() } else { dependency.asked.clone() };
        Dependency { jobs, ..Dependency::on(dependency.kind, asked) }
    };
    job.attributes.dependencies.iter().map(live).collect()
}

pub(super) fn run_view(spool: &Spool, run: &Run, with_usage: bool) -> RunView {
    let cores: Vec<_> = run.cores.iter().map(|core| core.name).collect();
    RunView {
        task: run.id.task,
        started: run.started,
        grant: run.grant.clone(),
        script_takes_slot: spool
            .cluster()
            .environment_of(&run.grant)
            .is_none_or(|environment| environment.job_is_first_task),
        resource_ids: run.resource_ids.clone(),
        usage: if with_usage { spool.usage_of(run) } else { None },
        gpu_use: spool.gpu_use_of(run),
        binding: match spool.cluster().host(run.host()) {
            Some(host) if !cores.is_empty() => Some(binding::topology(spool.processors(host).cores, &cores)),
            _ => None,
        },
    }
}

/// `None` for a run of which there is no more to say than of one on this machine.
pub(super) fn remote_run(spool: &Spool, run: &Run) -> Option<RemoteRun> {
    let remote = run.remote.clone()?;
    let unreachable = spool.cluster().host(run.host()).and_then(|host| spool.hosts.unreachable(host));
    let worker = run.grant.worker.and_then(|id| spool.workers.get(id)).map(|it| super::workers::status(spool, it));
    let is_plain = unreachable.is_none() && remote.slurm.is_none() && worker.is_none() && remote.has_begun;
    (!is_plain).then(|| RemoteRun {
        task: spool.task_of(run.id),
        host: run.host().to_owned(),
        remote,
        worker,
        unreachable,
    })
}

fn state_of(job: &Job, run: &Run, suspension: Option<Suspension>) -> TaskState {
    let suspension = suspension.or(run.is_suspended_by_slurm().then_some(Suspension::Queue));
    TaskState {
        phase: if run.is_on_its_way() { Phase::Waiting } else { suspension.map_or(Phase::Running, Phase::Suspended) },
        holds: job.tasks.holds_on(&job.range().only(run.id.task)),
        restarted: run.restarted,
        deleting: run.stop_reason == Some(StopReason::Delete),
    }
}

fn includes(states: States, state: TaskState) -> bool {
    states.held.intersects(state.holds)
        || match state.phase {
            Phase::Waiting | Phase::Error => states.waiting,
            Phase::Running => states.running,
            Phase::Suspended(_) => states.suspended,
            Phase::Finished => false,
        }
}

/// Joins the groups that differ only in the kinds of their holds, since they look alike.
fn folded(groups: impl Iterator<Item = (TaskState, TaskSet)>) -> TaskGroups {
    let look = |state: &TaskState| (state.phase, state.restarted, (state.holds - Holds::TIME).is_empty());
    let mut folded = TaskGroups::new();
    for (state, tasks) in groups {
        match folded.iter_mut().find(|(other, _)| look(other) == look(&state)) {
            Some((_, others)) => others.add(&tasks),
            None => folded.push((state, tasks)),
        }
    }
    folded
}
