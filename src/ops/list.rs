//! Listings: which queue instances and jobs a query selects, and the jobs' rows.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::jobs::Groups;
use super::{Outcome, Spool, refuse};
use crate::model::binding;
use crate::model::demand::{Demand, Requests, Resource};
use crate::model::ids::InstanceId;
use crate::model::ids::JobId;
use crate::model::job::{Holds, Job, Phase, Suspension, TaskState};
use crate::model::run::{Run, StopReason};
use crate::model::standing::Standing;
use crate::model::tasks::TaskSet;
use crate::protocol::{Finished, Listing, Query, QueueFilter, RequestsView, Row, RunView, StandingView, States};
use crate::sched::{Needs, Situation};
use crate::sys::{machine, user};

type Mask = IndexVec<InstanceId, bool>;

impl Spool {
    pub(super) fn list(&mut self, query: &Query) -> Outcome<Listing> {
        let situation = self.situation();
        let wanted = self.selection_needs(&query.queues.resources)?;
        let mask = self.instances_passing(&query.queues, &wanted, &situation)?;
        let named = (!query.jobs.is_empty())
            .then(|| self.jobs_past_or_present(&query.jobs, query.with_namesakes))
            .transpose()?;
        let mut listing = Listing { rows: self.rows(query, named.as_ref(), &mask, &situation)?, ..Listing::default() };
        if query.with_instances {
            let mut used: IndexVec<InstanceId, u32> = index_vec![0; mask.len()];
            for share in self.runs.values().flat_map(|run| run.grant.shares()) {
                self.cluster.instance_ids.get(&share.instance).into_iter().for_each(|id| used[*id] += share.slots);
            }
            listing.instances = mask
                .indices()
                .filter(|id| mask[*id])
                .map(|id| self.instance_view(id, used[id], query, &situation))
                .collect();
        }
        if let Some(names) = &query.with_hosts {
            listing.hosts = self.host_views(names, &*self.selection_needs(&query.host_resources)?, query)?;
        }
        if query.states.finished != Finished::None {
            let most =
                if query.states.finished == Finished::All { u32::MAX } else { self.cluster.settings.finished_jobs };
            listing.finished = match named {
                Some(ids) => ids.into_iter().map(|id| self.endings(id)).collect::<Result<Vec<_>, _>>()?.concat(),
                None => self.store.latest_endings(most, query.finished_after)?,
            };
            listing.finished.retain(|ending| self.is_owned_by(&ending.owner, "", &query.users));
        }
        Ok(listing)
    }

    fn selection_needs(&self, resources: &[Resource]) -> Outcome<Rc<Needs>> {
        for resource in resources {
            match self.cluster.complexes.named(&resource.name) {
                None => return refuse(format!("unknown resource \"{}\"", resource.name)),
                Some(complex) if complex.kind.parse(&resource.value).is_none() => {
                    return refuse(format!("attribute \"{}\" is not {} value", complex.name, complex.kind.noun()));
                }
                Some(_) => {}
            }
        }
        let hard = Requests { resources: resources.to_vec(), queues: Vec::new() };
        Ok(self.scheduler.needs(&Rc::new(Demand { hard, ..Demand::default() })))
    }

    fn instances_passing(&self, filter: &QueueFilter, wanted: &Needs, situation: &Situation) -> Outcome<Mask> {
        let cluster = &self.cluster;
        let named = (!filter.names.is_empty()).then(|| cluster.instance_mask(&filter.names));
        if named.as_ref().is_some_and(|named| !named.contains(&true)) {
            return refuse(format!("no queue matches \"{}\"", filter.names.join(",")));
        }
        let environments: Vec<_> =
            filter.environments.iter().flat_map(|name| cluster.environments_matching(name)).collect();
        if environments.is_empty() && !filter.environments.is_empty() {
            return refuse("no such parallel environment");
        }
        let users: Vec<_> = filter.users.iter().map(|name| (name, user::group_of(name).unwrap_or_default())).collect();
        let passes = |id: InstanceId| {
            let admits = |(name, group): &(&String, String)| {
                cluster.levels(id).iter().all(|level| cluster.admits_user(cluster.access(*level), name, group))
            };
            named.as_ref().is_none_or(|named| named[id])
                && (environments.is_empty()
                    || cluster.instances[id].settings.environments.iter().any(|offered| environments.contains(offered)))
                && (users.is_empty() || users.iter().any(admits))
                && filter.condition.is_none_or(|wanted| wanted.intersects(situation.conditions[id]))
                && self.scheduler.has_left(wanted, &cluster.levels(id))
        };
        Ok(cluster.instances.indices().map(passes).collect())
    }

    fn rows(
        &self,
        query: &Query,
        named: Option<&BTreeSet<JobId>>,
        mask: &Mask,
        situation: &Situation,
    ) -> Outcome<Vec<Row>> {
        let (mut ranking, suspensions) = (self.scheduler.ranking(self.now), self.suspensions(situation));
        // A queue's passing state hides no waiting job.
        let is_filtered = QueueFilter { condition: None, ..query.queues.clone() } != QueueFilter::default();
        // Jobs share one copy of their demand, so its address serves as a key.
        let mut known = HashMap::<*const Demand, (Rc<Needs>, bool, bool)>::default();

        let jobs: Vec<_> = named.map_or_else(
            || self.jobs.values().collect(),
            |ids| ids.iter().filter_map(|id| self.jobs.get(id)).collect(),
        );
        let mut rows = Vec::with_capacity(jobs.len());
        for job in jobs {
            let (needs, is_listed, may_go_there) = known.entry(Rc::as_ptr(&job.demand)).or_insert_with(|| {
                let needs = self.scheduler.needs(&job.demand);
                let may_go_there = !is_filtered || self.scheduler.may_use_any(&needs, mask);
                (needs, self.is_owned_by(&job.demand.owner, &job.demand.group, &query.users), may_go_there)
            });
            for run in self.runs_of(job.id).filter(|_| *is_listed) {
                let state = state_of(job, run, suspensions.get(&run.id).copied());
                let is_there = run
                    .grant
                    .shares()
                    .any(|share| self.cluster.instance_ids.get(&share.instance).is_some_and(|id| mask[*id]));
                if is_there && includes(query.states, state) {
                    let standing = ranking.standing(
                        self.scheduler.needs_of_run(run.id).unwrap_or(needs),
                        Some(run.grant.slots()),
                        job.submitted,
                    );
                    let row = self.row(job, state, job.range().only(run.id.task), standing, query)?;
                    rows.push(Row {
                        slots: run.grant.slots(),
                        memory: self
                            .scheduler
                            .needs_of_run(run.id)
                            .and_then(|needs| needs.memory_for(run.grant.slots())),
                        run: (!run.is_on_its_way()).then(|| Box::new(self.run_view(run, query.with_standing))),
                        ..row
                    });
                }
            }
            let groups = if *is_listed && *may_go_there { self.waiting_groups(job) } else { Groups::new() };
            for (state, tasks) in folded(groups.into_iter().filter(|(state, _)| includes(query.states, *state))) {
                let standing = if state.holds.is_empty() {
                    ranking.standing(needs, None, job.submitted)
                } else {
                    Standing::default()
                };
                ranking.count(needs, if state.holds.is_empty() { tasks.count() } else { 0 });
                rows.push(Row {
                    slots: needs.expected_slots(&self.cluster),
                    memory: needs.memory_for(needs.expected_slots(&self.cluster)),
                    ..self.row(job, state, tasks, standing, query)?
                });
            }
        }
        rows.sort_by(|left, right| {
            right.run.is_some().cmp(&left.run.is_some()).then(right.priority.total_cmp(&left.priority))
        });
        Ok(rows)
    }

    fn row(&self, job: &Job, state: TaskState, tasks: TaskSet, standing: Standing, query: &Query) -> Outcome<Row> {
        let demand = || Demand::clone(&job.demand);
        let requests = || -> Outcome<_> {
            let contribution = |resource: &Resource| {
                let complex = self.cluster.complexes.named(&resource.name)?;
                Some(
                    complex
                        .kind
                        .parse(&resource.value)?
                        .number()
                        .map_or(1.0, |number| number * f64::from(job.demand.min_slots()))
                        * complex.urgency,
                )
                .filter(|part| part.is_finite())
            };
            let contributions =
                job.demand.hard.resources.iter().map(|resource| contribution(resource).unwrap_or(0.0)).collect();
            let binding = self.store.details(job.id)?.binding.map(|binding| binding.to_string());
            Ok(Box::new(RequestsView {
                demand: demand(),
                contributions,
                dependencies: self.live_dependencies(&job.attributes.dependencies),
                binding,
            }))
        };
        Ok(Row {
            job: job.id,
            name: job.attributes.name.as_str().into(),
            owner: job.demand.owner.as_str().into(),
            state,
            priority: standing.priority,
            submitted: job.submitted,
            slots: 1,
            memory: None,
            error: job
                .tasks
                .errors
                .iter()
                .find(|(_, parked)| parked.overlaps(&tasks))
                .map(|(reason, _)| reason.to_string()),
            tasks: job.attributes.array.map(|range| (range, tasks)),
            run: None,
            standing: query.with_standing.then(|| {
                Box::new(StandingView {
                    standing,
                    demand: demand(),
                    department: self.cluster.department(&job.demand).to_owned(),
                })
            }),
            requests: query.with_requests.then(requests).transpose()?,
        })
    }

    pub(super) fn run_view(&self, run: &Run, with_usage: bool) -> RunView {
        let cores: Vec<_> = run.cores.iter().map(|core| core.name).collect();
        RunView {
            task: run.id.task,
            started: run.started,
            grant: run.grant.clone(),
            script_takes_slot: self
                .cluster
                .environment_of(&run.grant)
                .is_none_or(|environment| environment.job_is_first_task),
            resource_ids: run.resource_ids.clone(),
            usage: with_usage.then(|| self.usage_of(run)).flatten(),
            binding: (!cores.is_empty()).then(|| binding::topology(machine::cores(), &cores)),
        }
    }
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
fn folded(groups: impl Iterator<Item = (TaskState, TaskSet)>) -> Groups {
    let look = |state: &TaskState| (state.phase, state.restarted, (state.holds - Holds::TIME).is_empty());
    let mut folded = Groups::new();
    for (state, tasks) in groups {
        match folded.iter_mut().find(|(other, _)| look(other) == look(&state)) {
            Some((_, others)) => others.add(&tasks),
            None => folded.push((state, tasks)),
        }
    }
    folded
}
