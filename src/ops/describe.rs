//! `qstat -j`: all about a job, and why it waits.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::{Outcome, Spool};
use crate::model::aliases;
use crate::model::collections::InsertAll;
use crate::model::demand::{Demand, Resource};
use crate::model::ids::JobId;
use crate::model::job::{Holds, Job, Phase};
use crate::model::refusal::{Horizon, Refusal};
use crate::model::selection::JobName;
use crate::model::value::ValueType;
use crate::protocol::{Description, Descriptions};
use crate::render::reasons;
use crate::sched::Situation;

impl Spool {
    pub(super) fn describe(&mut self, names: &[JobName]) -> Outcome<Descriptions> {
        let situation = self.cluster.policy.job_info.then(|| self.situation());
        // Where a run is can be said even while the scheduler keeps its reasons back.
        let has_remote_runs = self.runs.values().any(|run| run.remote.is_some());
        let closures =
            situation.as_ref().map(|situation| self.closures(situation)).or_else(|| has_remote_runs.then(Vec::new));
        let mut descriptions = Descriptions { closures, ..Descriptions::default() };
        let mut known = HashMap::default();
        let mut reasons_of = |spool: &mut Spool, job: &Job| {
            situation.as_ref().map_or(Vec::new(), |situation| spool.reasons(job, situation, &mut known))
        };
        if names.is_empty() && situation.is_some() {
            let mut by_reason = BTreeMap::<String, Vec<JobId>>::new();
            for job in self.jobs.values().cloned().collect::<Vec<_>>() {
                reasons_of(self, &job).into_iter().for_each(|reason| by_reason.entry(reason).or_default().push(job.id));
            }
            descriptions.reasons = by_reason.into_iter().collect();
        }
        let ids: std::collections::BTreeSet<JobId> = names.iter().flat_map(|name| self.find_jobs(name)).insert_all();
        for mut job in ids.iter().filter_map(|id| self.jobs.get(id).cloned()).collect::<Vec<_>>() {
            let mut reasons = reasons_of(self, &job);
            reasons.extend(self.runs_of(job.id).filter_map(|run| self.whereabouts(run)));
            let mut details = self.store.details(job.id)?;
            if !self.may_act_as(&job.demand.owner) {
                (details.exported, details.variables, details.origin.variables, details.session) = Default::default();
            }
            job.attributes.dependencies = self.live_dependencies(&job.attributes.dependencies);
            descriptions.jobs.push(Description {
                is_command: details.script.take().is_none(),
                values: job
                    .demand
                    .hard
                    .resources
                    .iter()
                    .chain(&job.demand.soft.resources)
                    .map(|resource| self.typed(resource))
                    .collect(),
                successors: self.successors_of(job.id),
                runs: self
                    .runs_of(job.id)
                    .filter(|run| !run.is_on_its_way())
                    .map(|run| self.run_view(run, true))
                    .collect(),
                reasons,
                details,
                job: *job,
            });
        }
        Ok(descriptions)
    }

    fn typed(&self, resource: &Resource) -> (Resource, ValueType, f64) {
        let kind = self.cluster.complexes.named(&resource.name).map(|complex| complex.kind);
        let kind = kind.or_else(|| Some(aliases::meaning(&resource.name)?.kind())).unwrap_or(ValueType::String);
        (resource.clone(), kind, kind.parse(&resource.value).and_then(|value| value.number()).unwrap_or(0.0))
    }

    fn closures(&self, situation: &Situation) -> Vec<String> {
        let mut lines = self.worded(&self.scheduler.closures(situation), &Demand::default());
        if lines.len() == self.cluster.instances.len() {
            lines.push("All queues dropped because of overload or full".to_owned());
        }
        lines
    }

    /// `known` keeps the answer for each demand, which is the same for all its jobs.
    fn reasons(
        &mut self,
        job: &Job,
        situation: &Situation,
        known: &mut HashMap<Rc<Demand>, Vec<String>>,
    ) -> Vec<String> {
        let mut lines = IndexSet::new();
        for (state, _) in self.waiting_groups(job) {
            let line = match () {
                () if state.phase == Phase::Error => "Job is in error state",
                () if state.holds.intersects(Holds::USER | Holds::OPERATOR | Holds::SYSTEM) => "Job is in hold state",
                () if state.holds.intersects(Holds::JOBS | Holds::TASKS) => "job dropped because of job dependencies",
                () if state.holds == Holds::TIME => "execution time not reached",
                () if self.room_for_tasks(job) == 0 => "not all array task may be started due to 'max_aj_instances'",
                () => {
                    let refusals = |spool: &mut Spool| {
                        spool
                            .scheduler
                            .explain(&job.demand, situation, Horizon::Now)
                            .err()
                            .map_or(Vec::new(), |refusals| spool.worded(&refusals, &job.demand))
                    };
                    let refusals = known.entry(job.demand.clone()).or_insert_with(|| refusals(self));
                    lines.extend(refusals.iter().cloned().chain(self.deferral(job).filter(|_| refusals.is_empty())));
                    continue;
                }
            };
            lines.insert(line.to_owned());
        }
        lines.into_iter().collect()
    }

    /// What keeps a job from running, or `None` if nothing does.
    pub(super) fn obstacles(&mut self, demand: &Rc<Demand>, horizon: Horizon) -> Option<Vec<String>> {
        let situation = self.situation();
        let mut refusals = self.scheduler.explain(demand, &situation, horizon).err()?;
        if horizon == Horizon::Now {
            refusals.splice(0..0, self.scheduler.closures(&situation));
        }
        Some(if refusals.is_empty() {
            vec!["cannot run because there is no queue for it".to_owned()]
        } else {
            self.worded(&refusals, demand)
        })
    }

    /// Each line once, though a host's or a quota's refusal comes from all its instances.
    fn worded(&self, refusals: &[Refusal], demand: &Demand) -> Vec<String> {
        refusals
            .iter()
            .map(|refusal| reasons::describe(refusal, &self.cluster, demand))
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect()
    }
}
