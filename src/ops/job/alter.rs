//! Changing a job: `qalter`, `qhold` and `qrls`.

use std::rc::Rc;

use super::dependencies::{self, Dependent, PredecessorSearch};
use super::validate::Verdicts;
use super::{admit, path_hosts};
use crate::model::demand::Demand;
use crate::model::details::Details;
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::{DependencyKind, JobSpec};
use crate::model::job_set::JobSet;
use crate::model::refusal::Validation;
use crate::model::run::{Original, Run};
use crate::model::setting::Setting;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::{Caller, Context};
use crate::ops::{Failure, OpResult, deny, run, select};
use crate::protocol::{Checks, Denial, Notice, Purpose, Rank, TasksChange, sizes};
use crate::render::alterations;
use crate::state::{Admitted, NameMatch, Spool};
use crate::store::Stored;
use crate::syntax::jsv;

/// What altering one job has found out that serves for the next, or for another try at the same.
#[derive(Default)]
pub(super) struct Memo {
    pub verdicts: Verdicts,
    pub predecessors: PredecessorSearch,
    pub exited: ExitedNames,
    /// For `qspool retry`: the job's tasks that wait again so far.
    pub resumed: TaskSet,
    /// Up to which its endings have been taken.
    pub history_position: i64,
}

impl Memo {
    /// The next job has its own predecessors.
    pub fn forget_job(&mut self) {
        self.predecessors = PredecessorSearch::default();
        self.exited = ExitedNames::default();
        (self.resumed, self.history_position) = Default::default();
    }
}

pub(super) fn job(
    spool: &mut Spool,
    cx: &Context,
    id: JobId,
    range: Option<TaskRange>,
    settings: &[Setting],
    checks: Checks,
    memo: &mut Memo,
) -> OpResult<Vec<Notice>> {
    let Some(job) = spool.jobs.get(id) else { return Ok(Vec::new()) };
    if !cx.caller.may_act_on(job) {
        return cx.caller.lacks_rank(Denial::MayNotAlter { user: cx.caller.name.clone(), job: id });
    }
    cx.caller.check_may_run_in(spool, &job.demand)?;
    let (mut holds, mut others) = (Vec::new(), Vec::new());
    for setting in settings {
        if let Setting::Holds { set, release } = setting {
            cx.caller.check_holds(*set, Purpose::SetHold)?;
            cx.caller.check_holds(*release, Purpose::RemoveHold)?;
            holds.push((*set, *release));
        } else {
            others.push(setting);
        }
    }
    let changes_only_holds = others.is_empty() && checks.validation == Validation::None;
    if range.is_some() && !changes_only_holds {
        return deny(Denial::OnlyForWholeJobs);
    }
    let of_others = if changes_only_holds { Vec::new() } else { respecify(spool, cx, id, &others, checks, memo)? };
    if checks.validation.verdict_horizon().is_some() {
        return Ok(of_others);
    }
    let mut notices = Vec::new();
    if !holds.is_empty() && !others.iter().any(|setting| setting.makes_new_version()) {
        spool.jobs.count_version(id);
    }
    for (set, release) in &holds {
        notices.extend(change_holds(spool, id, range, *set, *release));
    }
    if !others.is_empty() || holds.iter().any(|(set, _)| !set.is_empty()) {
        run::recall(spool, id, range);
    }
    notices.extend(of_others);
    Ok(notices)
}

fn change_holds(spool: &mut Spool, id: JobId, range: Option<TaskRange>, set: Holds, release: Holds) -> Vec<Notice> {
    let Some(job) = spool.jobs.get(id) else { return Vec::new() };
    let tasks = spool.unfinished_tasks(job, range);
    if let Some(range) = range
        && tasks.is_empty()
    {
        return vec![Notice::NoSuchTasks { job: id, tasks: range }];
    }
    let affected = job.tasks.affected_by_holds(&tasks, set, release);
    let waiting_first = [affected.and(&job.tasks.waiting), affected.without(&job.tasks.waiting)];
    let notice = |tasks| Notice::EachTask { job: id, array: job.attributes.array, tasks, change: TasksChange::Hold };
    let notices = waiting_first.into_iter().filter(|tasks| !tasks.is_empty()).map(notice).collect();
    spool.transition(id, &tasks, &TaskEvent::HoldsChanged { set, release });
    notices
}

fn respecify(
    spool: &mut Spool,
    cx: &Context,
    id: JobId,
    settings: &[&Setting],
    checks: Checks,
    Memo { verdicts, predecessors, exited, .. }: &mut Memo,
) -> OpResult<Vec<Notice>> {
    let Some(job) = spool.jobs.get(id) else { return Ok(Vec::new()) };
    let is_waiting = !spool.ready_tasks(job).is_empty();
    let old = job.spec(spool.store.details(id)?);
    let mut spec = old.clone();
    for setting in settings {
        spec.make_room_for(setting);
    }
    apply(spool, &mut spec, settings)?;
    let exited = exited.find(spool, cx, settings)?;
    let (mut notices, matches) = check(spool, cx, id, (&old, &mut spec), checks, predecessors)?;
    let demand = spool.jobs.shared(spec.demand);
    if let Some(horizon) = checks.validation.verdict_horizon() {
        notices.push(if is_waiting {
            Notice::Verdict { job: id, obstacles: verdicts.obstacles(spool, &demand, horizon) }
        } else {
            Notice::NotWaiting
        });
        return Ok(notices);
    }
    notices.extend(verdicts.validate(spool, &demand, checks)?);
    verdicts.check_reservation(spool, &demand)?;
    check_consumables_in_use(spool, id, &demand)?;

    put_details(spool, id, &demand.owner, &old.details, spec.details)?;
    spool.respecify(id, Admitted { attributes: spec.attributes, demand, matches });
    let of_predecessors = |kind| {
        let exited = exited.iter().filter(|(asked, _)| *asked == kind).map(|(_, name)| name.clone()).collect();
        Notice::Predecessors { job: id, kind, blocking: blocking_jobs(spool, id, kind).iter().collect(), exited }
    };
    notices.extend(alterations::notices(id, &old.demand, settings, &of_predecessors));
    dependencies::fail_if_predecessor_has(spool, id)?;
    Ok(notices)
}

pub(super) fn apply(spool: &Spool, spec: &mut JobSpec, settings: &[&Setting]) -> OpResult {
    check_verifier_allows(spool, settings)?;
    for setting in settings {
        spec.apply(with_full_name(spool, Setting::clone(setting)));
    }
    if settings.iter().any(|setting| setting.makes_new_version()) {
        spec.attributes.version = spec.attributes.version.saturating_add(1);
    }
    Ok(())
}

/// Brings the changed job to normal form. Returns the warnings, and what its new dependencies have matched.
pub(super) fn check(
    spool: &mut Spool,
    cx: &Context,
    id: JobId,
    (old, spec): (&JobSpec, &mut JobSpec),
    checks: Checks,
    predecessors: &mut PredecessorSearch,
) -> OpResult<(Vec<Notice>, Vec<NameMatch>)> {
    sizes::job(spec)?;
    check_rights(&cx.caller, old, spec)?;
    let mut notices = admit::check_job(spool, spec, checks)?;
    notices.extend(path_hosts::settle(spool, cx, &mut spec.details, Some(&old.details), checks)?);
    let dependent = Dependent { spec, id: Some(id), resolved: &old.attributes.dependencies };
    let matches = predecessors.resolve(spool, cx, dependent, checks, &mut notices)?;
    Ok((notices, matches))
}

/// It comes before the rest of the job is changed.
pub(super) fn put_details(spool: &mut Spool, id: JobId, owner: &str, old: &Details, new: Details) -> Stored {
    keep_originals(spool, id, old);
    if new == *old { Ok(()) } else { spool.store.put_details(id, owner, new) }
}

/// The job has its resources by their names, and `-clears` may give a shortcut.
fn with_full_name(spool: &Spool, mut setting: Setting) -> Setting {
    if let Some(key) = setting.edited_resource()
        && let Some(complex) = spool.cluster().complexes.named(&key.to_string())
    {
        *key = complex.name.as_str().into();
    }
    setting
}

fn check_verifier_allows(spool: &Spool, settings: &[&Setting]) -> OpResult {
    let cluster = &spool.cluster().settings;
    if cluster.verifier.is_none() {
        return Ok(());
    }
    let mut options = settings.iter().map(|setting| jsv::name_of(setting));
    match options.find(|option| !cluster.alterable.iter().any(|allowed| allowed == option)) {
        Some(option) => deny(Denial::BarredByVerifier(option.to_owned())),
        None => Ok(()),
    }
}

fn check_rights(caller: &Caller, old: &JobSpec, new: &JobSpec) -> OpResult {
    // Its variables, arguments and paths would let an operator act as the job's owner.
    if old.details != new.details && !caller.owns(&old.demand.owner) {
        caller.require(Rank::Manager, Purpose::OthersDetails)?;
    }
    if new.demand.priority > old.demand.priority {
        caller.require(Rank::Operator, Purpose::HigherPriority)?;
    }
    if new.demand.override_tickets != old.demand.override_tickets {
        caller.require(Rank::Operator, Purpose::OverrideTickets)?;
    }
    Ok(())
}

fn check_consumables_in_use(spool: &Spool, id: JobId, new: &Rc<Demand>) -> OpResult {
    let Some(job) = spool.jobs.get(id).filter(|job| !spool.runs.of(job.id).all(Run::is_on_its_way)) else {
        return Ok(());
    };
    let old = spool.scheduler().needs(&job.demand);
    let new = spool.scheduler().needs(new);
    for (id, complex) in
        spool.cluster().complexes.all.iter_enumerated().filter(|(_, complex)| complex.consumable.is_some())
    {
        let is_same_for_script = old.of_script().asked(id) == new.of_script().asked(id);
        let denial = match (old.asked(id), new.asked(id)) {
            (before, after) if before == after && is_same_for_script => continue,
            (None, _) => Denial::ConsumableAdded,
            (_, None) => Denial::ConsumableDropped,
            _ => Denial::ConsumableChanged,
        };
        return deny(denial(complex.name.clone()));
    }
    Ok(())
}

/// The job's runs go on with what they began with.
fn keep_originals(spool: &mut Spool, id: JobId, details: &Details) {
    let Some(job) = spool.jobs.get(id) else { return };
    let original = |run: &Run| Original {
        name: job.attributes.name.to_string(),
        account: details.account().to_owned(),
        streams: run::Setup::of(spool, job, run, details).map(|setup| setup.streams()),
    };
    let originals =
        Vec::from_iter(spool.runs.of(id).filter(|run| run.original.is_none()).map(|run| (run.id, original(run))));
    for (run, original) in originals {
        spool.change_run(run, |run| run.original = Some(Box::new(original)));
    }
}

/// The names among the new dependencies that no live job has.
#[derive(Default)]
pub(super) struct ExitedNames {
    names_done: usize,
    found: Vec<(DependencyKind, String)>,
}

impl ExitedNames {
    fn find(
        &mut self,
        spool: &mut Spool,
        cx: &Context,
        settings: &[&Setting],
    ) -> OpResult<&[(DependencyKind, String)]> {
        let dependencies = settings.iter().filter_map(|setting| match setting {
            Setting::Dependency(kind, asked) => Some(asked.iter().map(move |name| (*kind, name))),
            _ => None,
        });
        let slice = cx.slice.renewed();
        for (kind, name) in dependencies.flatten().skip(self.names_done) {
            if select::find_jobs(spool, cx, &dependencies::predecessor_name(name))?.is_empty() {
                self.found.push((kind, name.clone()));
            }
            self.names_done += 1;
            if slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(&self.found)
    }
}

fn blocking_jobs(spool: &Spool, id: JobId, kind: DependencyKind) -> JobSet {
    let Some(dependency) = spool.jobs.get(id).and_then(|job| job.attributes.dependency(kind)) else {
        return JobSet::default();
    };
    let mut jobs: JobSet = dependency.jobs.iter().copied().collect();
    jobs.add_all(&spool.jobs.predecessors(dependency));
    jobs
}
