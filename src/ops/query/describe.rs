//! `qstat -j`: all about a job, and why it waits.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::rows;
use crate::model::aliases;
use crate::model::collections::SortIndirectly;
use crate::model::demand::{Demand, Resource};
use crate::model::finding::WaitReason;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::{DependencyKind, Job, Phase, TaskState};
use crate::model::job_set::JobSet;
use crate::model::refusal::Horizon;
use crate::model::value::ValueType;
use crate::ops::context::Context;
use crate::ops::select::{self, NameSearch};
use crate::ops::{LongOperation, OpResult, Step};
use crate::protocol::{Description, Descriptions, request};
use crate::render::waiting;
use crate::sched::Situation;
use crate::state::Spool;

pub(in crate::ops) struct Describer {
    /// `None` asks why each waiting job waits.
    names: Option<NameSearch>,
    last_job: JobId,
}

pub(in crate::ops) fn describe(
    _: &mut Spool,
    _: &Context,
    request::Describe(names): &request::Describe,
) -> OpResult<Describer> {
    Ok(Describer { names: (!names.is_empty()).then(|| NameSearch::new(names)), last_job: JobId(0) })
}

impl LongOperation for Describer {
    type Reply = Descriptions;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Descriptions>> {
        let named = match &mut self.names {
            Some(names) => Some(names.finish(cx, |name| select::find_jobs(spool, cx, name))?),
            None => None,
        };
        let mut reasons = Reasons {
            situation: spool.cluster().policy.job_info.then(|| spool.situation()),
            by_demand: HashMap::default(),
        };
        let mut found = Descriptions { dialect: spool.cluster().settings.dialect, ..Descriptions::default() };
        if self.last_job == JobId(0) {
            found.closures = match &reasons.situation {
                Some(situation) => Some(waiting::closures(&spool.scheduler().closures(situation), spool.cluster())),
                // Where a run is can be said even while the scheduler keeps its reasons back.
                None => spool.runs.iter().any(|run| run.remote.is_some()).then(Vec::new),
            };
        }
        let (mut by_reason, mut is_done) = (BTreeMap::<String, Vec<JobId>>::new(), true);
        while let Some(id) = self.next_job(spool, named.as_ref(), &reasons) {
            let lines = reasons.of(spool, id);
            if named.is_some() {
                found.jobs.extend(description(spool, cx, id, lines)?);
            } else {
                for line in lines.iter() {
                    by_reason.entry(line.clone()).or_default().push(id);
                }
            }
            self.last_job = id;
            if cx.slice.is_over() {
                is_done = false;
                break;
            }
        }
        found.reasons = by_reason.into_iter().collect();
        Ok(if is_done { Step::End(found) } else { Step::Part(found) })
    }
}

impl Describer {
    fn next_job(&self, spool: &Spool, named: Option<&JobSet>, reasons: &Reasons) -> Option<JobId> {
        match named {
            Some(named) => named.after(self.last_job),
            None if reasons.situation.is_some() => spool.jobs.after(self.last_job).next().map(|job| job.id),
            None => None,
        }
    }
}

/// It serves for one slice.
struct Reasons {
    /// `None` while the scheduler keeps its reasons back.
    situation: Option<Situation>,
    /// What the scheduler's checks say is the same for all jobs of a demand.
    by_demand: HashMap<Rc<Demand>, Arc<[String]>>,
}

impl Reasons {
    fn of(&mut self, spool: &mut Spool, id: JobId) -> Arc<[String]> {
        let (Some(situation), Some(job)) = (&self.situation, spool.jobs.get(id)) else { return Arc::default() };
        let own = Vec::from_iter(spool.waiting_groups(job).iter().map(|(state, _)| own_reason(spool, job, *state)));
        let (demand, deferral) = (spool.offered_demand(job).clone(), spool.deferral(job));
        let mut parts = Vec::<Arc<[String]>>::new();
        for (at, reason) in own.iter().enumerate() {
            if own[..at].contains(reason) {
                continue;
            }
            let of_scheduler = || {
                let refusals = spool.refusals(&demand, situation, Horizon::Now).unwrap_or_default();
                waiting::refusals(&refusals, spool.cluster(), &demand).into()
            };
            parts.push(match reason {
                Some(reason) => [waiting::reason(*reason)].into(),
                None => match (self.by_demand.entry(demand.clone()).or_insert_with(of_scheduler), deferral) {
                    (lines, Some(deferral)) if lines.is_empty() => {
                        [waiting::reason(WaitReason::Deferred(deferral))].into()
                    }
                    (lines, _) => lines.clone(),
                },
            });
        }
        if let [only] = &parts[..] { only.clone() } else { parts.concat().into() }
    }
}

/// `None` if only the scheduler keeps such tasks waiting.
fn own_reason(spool: &Spool, job: &Job, state: TaskState) -> Option<WaitReason> {
    if state.phase == Phase::Error {
        Some(WaitReason::InError)
    } else if state.holds.intersects(Holds::USER | Holds::OPERATOR | Holds::SYSTEM) {
        Some(WaitReason::Held)
    } else if state.holds.intersects(Holds::JOBS | Holds::TASKS) {
        Some(WaitReason::Dependencies)
    } else if state.holds == Holds::TIME {
        Some(WaitReason::StartTime)
    } else {
        (spool.room_for_tasks(job) == 0).then_some(WaitReason::TaskLimit)
    }
}

fn description(spool: &Spool, cx: &Context, id: JobId, mut reasons: Arc<[String]>) -> OpResult<Option<Description>> {
    let Some(job) = spool.jobs.get(id) else { return Ok(None) };
    let elsewhere = Vec::from_iter(spool.runs.of(id).filter_map(|run| rows::remote_run(spool, run)));
    if !elsewhere.is_empty() {
        reasons = reasons.iter().cloned().chain(elsewhere.iter().map(waiting::remote_run)).collect();
    }
    let mut details = spool.store.details(id)?;
    // With its socket's name, whoever has the owner's uid on any host could take the session's place.
    details.session = None;
    if !cx.caller.may_act_as(&job.demand.owner) {
        (details.exported, details.variables, details.origin.variables, details.end_command) = Default::default();
    }
    let mut shown = job.clone();
    shown.attributes.dependencies = rows::live_dependencies(spool, job);
    let (hard, soft) = (&job.demand.hard.resources, &job.demand.soft.resources);
    let consumed =
        |Resource { name, .. }: &Resource| Some((name.clone(), spool.cluster().complexes.named(name)?.consumable?));
    Ok(Some(Description {
        is_command: details.script.take().is_none(),
        values: hard.iter().chain(soft).map(|resource| typed(spool, resource)).collect(),
        consumables: hard.iter().chain(soft).filter_map(consumed).collect(),
        successors: successors(spool, id),
        runs: spool
            .runs
            .of(id)
            .filter(|run| !run.is_on_its_way())
            .map(|run| rows::run_view(spool, run, true))
            .collect(),
        reasons,
        has_reasons_as_before: false,
        details,
        job: shown,
    }))
}

/// In the order of their numbers.
fn successors(spool: &Spool, id: JobId) -> Vec<(DependencyKind, JobId)> {
    let mut by_kind = BTreeMap::<DependencyKind, JobSet>::new();
    for (kind, jobs) in spool.jobs.successors(id) {
        by_kind.entry(kind).or_default().add_all(jobs);
    }
    let mut all = Vec::from_iter(by_kind.iter().flat_map(|(kind, jobs)| jobs.iter().map(|job| (*kind, job))));
    if by_kind.len() > 1 {
        all.sort_indirectly_by_key(|(_, job)| *job);
    }
    all
}

fn typed(spool: &Spool, resource: &Resource) -> (Resource, ValueType, f64) {
    let kind = spool.cluster().complexes.named(&resource.name).map(|complex| complex.kind);
    let kind = kind
        .or_else(|| Some(aliases::meaning(&resource.name)?.kind()))
        .or_else(|| crate::model::gpu::attribute_type(&resource.name))
        .unwrap_or(ValueType::String);
    (resource.clone(), kind, kind.parse(&resource.value).and_then(|value| value.number()).unwrap_or(0.0))
}
