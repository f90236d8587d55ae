//! Changing jobs: `qalter`, `qhold` and `qrls`.

use std::rc::Rc;

use super::{Outcome, Spool, refuse};
use crate::model::collections::SortIndirectly;
use crate::model::complex::Complex;
use crate::model::demand::{Demand, Strength};
use crate::model::details::Details;
use crate::model::ids::TaskName;
use crate::model::job::{DependencyKind, Holds, Job, JobAttributes};
use crate::model::run::{Original, Run};
use crate::model::selection::Selection;
use crate::model::setting::Setting;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskRange;
use crate::protocol::{Checks, Notice};
use crate::store::Stored;
use crate::syntax::jsv;

impl Spool {
    pub(super) fn alter(
        &mut self,
        selection: &Selection,
        settings: &[Setting],
        checks: Checks,
    ) -> Outcome<Vec<Notice>> {
        let (holds, others): (Vec<_>, Vec<_>) =
            settings.iter().partition(|setting| matches!(setting, Setting::Holds { .. }));
        self.for_each_job(selection, |spool, job, tasks| {
            if !spool.may_act_on(&job) {
                let (user, id) = (&spool.caller.name, job.id);
                return refuse(format!(
                    "denied: \"{user}\" must be at least owner of job {id} to change job attributes"
                ));
            }
            for setting in &holds {
                if let Setting::Holds { set, release } = setting {
                    spool.may_change_holds(*set, "set").and(spool.may_change_holds(*release, "remove"))?;
                }
            }
            let only_holds = others.is_empty() && checks.validation == Default::default();
            if tasks.is_some() && !only_holds {
                return refuse("denied: the selected option works only on jobs and not on tasks");
            }
            let later = if only_holds { Vec::new() } else { spool.respecify(&job, &others, checks)? };
            let mut notices = Vec::new();
            for setting in holds.iter().filter(|_| checks.validation.verdict_horizon().is_none()) {
                if let Setting::Holds { set, release } = setting {
                    notices.extend(spool.change_holds(&job, tasks, *set, *release));
                }
            }
            let sets_hold =
                holds.iter().any(|setting| matches!(setting, Setting::Holds { set, .. } if !set.is_empty()));
            if (sets_hold || !others.is_empty()) && checks.validation.verdict_horizon().is_none() {
                spool.recall(&job, &spool.tasks_within(&job, tasks))?;
            }
            Ok(notices.into_iter().chain(later).collect())
        })
    }

    fn change_holds(&mut self, job: &Job, range: Option<TaskRange>, set: Holds, release: Holds) -> Vec<Notice> {
        let tasks = self.tasks_within(job, range);
        if let Some(range) = range.filter(|_| tasks.is_empty()) {
            return vec![Notice::NoSuchTasks { job: job.id, tasks: range }];
        }
        let changed = job.tasks.affected_by_holds(&tasks, set, release);
        self.transition(job.id, &tasks, &TaskEvent::HoldsChanged { set, release });
        let (waiting, running) = (changed.and(&job.tasks.waiting), changed.without(&job.tasks.waiting));
        let names = waiting.numbers().chain(running.numbers()).map(|at| job.task_name(job.range().task_at(at)));
        names.map(|task| Notice::Altered { task, aspect: "hold".to_owned() }).collect()
    }

    fn respecify(&mut self, job: &Job, settings: &[&Setting], checks: Checks) -> Outcome<Vec<Notice>> {
        let cluster = &self.cluster.settings;
        let mut changed = settings.iter().map(|setting| jsv::name_of(setting)).filter(|_| cluster.verifier.is_some());
        if let Some(name) = changed.find(|name| !cluster.alterable.iter().any(|allowed| allowed == name)) {
            return refuse(format!("rejected due to jsv_allowed_mod configuration which does not allow: {name}"));
        }
        let old = job.spec(self.store.details(job.id)?);
        let mut spec = old.clone();
        settings.iter().for_each(|setting| spec.make_room_for(setting));
        settings.iter().for_each(|setting| spec.apply(Setting::clone(setting)));
        super::sizes::check_job(&spec)?;
        self.may_alter(&old, &spec)?;
        let mut notices = Vec::new();
        self.admit(&mut spec, checks, &mut notices)?;
        self.match_dependencies(&mut spec, Some(job.id), checks, &mut notices)?;
        let demand = Rc::new(spec.demand);
        if let Some(horizon) = checks.validation.verdict_horizon() {
            let is_waiting = !self.ready_tasks(job).is_empty();
            notices.push(if is_waiting {
                Notice::Verdict { job: job.id, obstacles: self.obstacles(&demand, horizon) }
            } else {
                Notice::NotWaiting
            });
            return Ok(notices);
        }
        self.validate(&demand, checks, &mut notices)?;
        self.check_reservation(&demand)?;
        self.check_consumables_in_use(job, &demand)?;

        self.keep_originals(job, &old.details)?;
        self.store.put_details(job.id, &demand.owner, spec.details)?;
        let mut changes: Vec<_> =
            settings.iter().flat_map(|setting| self.reports(job, setting, &spec.attributes)).collect();
        changes.sort_indirectly_by_key(|(rank, _)| *rank);
        changes.dedup();
        notices.extend(changes.into_iter().map(|(_, notice)| notice));
        self.change_job(job.id, |job| (job.attributes, job.demand) = (spec.attributes, demand));
        self.link_to_predecessors(job.id);
        self.check_finished_predecessors(job.id)?;
        Ok(notices)
    }

    fn check_consumables_in_use(&self, job: &Job, new: &Demand) -> Outcome {
        if self.runs_of(job.id).all(Run::is_on_its_way) {
            return Ok(());
        }
        let (old, new) = (self.scheduler.needs(&job.demand), self.scheduler.needs(&Rc::new(new.clone())));
        let consumables =
            self.cluster.complexes.all.iter_enumerated().filter(|(_, complex)| complex.consumable.is_some());
        let objection = |(id, Complex { name, .. }): (_, &Complex)| match (old.asked(id), new.asked(id)) {
            (before, after) if before == after => None,
            (None, _) => Some(format!(
                "resource request on consumable \"{name}\" of running job was not contained in former resource request"
            )),
            (_, None) => Some(format!(
                "former resource request on consumable \"{name}\" of running job missing in new resource request"
            )),
            _ => Some(format!("can't change consumable resource request \"{name}\" of running job")),
        };
        consumables.filter_map(objection).next().map_or(Ok(()), |why| refuse(format!("denied: {why}")))
    }

    fn keep_originals(&mut self, job: &Job, details: &Details) -> Stored {
        for mut run in self.runs_of(job.id).filter(|run| run.original.is_none()).cloned().collect::<Vec<_>>() {
            let (name, account) = (job.attributes.name.clone(), details.account().to_owned());
            run.original = Some(Box::new(Original { name, account, streams: self.streams(job, &run, details) }));
            self.store.put_run(&run)?;
            self.runs.insert(run.id, run);
        }
        Ok(())
    }

    /// What to say of one setting, each with its place in Grid Engine's order.
    fn reports(&self, job: &Job, setting: &Setting, attributes: &JobAttributes) -> Vec<(u8, Notice)> {
        let altered = |rank, aspect: &str| {
            (rank, Notice::Altered { task: TaskName { job: job.id, task: None }, aspect: aspect.to_owned() })
        };
        let assigned =
            |rank, aspect: &str, value| (rank, Notice::Assigned { job: job.id, aspect: aspect.to_owned(), value });
        vec![match setting {
            Setting::OverrideTickets(tickets) => assigned(0, "override tickets", i64::from(*tickets)),
            Setting::Priority(priority) => assigned(1, "scheduling priority", i64::from(*priority)),
            Setting::Share(share) => assigned(2, "job share", i64::from(*share)),
            Setting::Reservation(_) => altered(3, "advance reservation"),
            Setting::Deadline(_) => altered(4, "deadline time"),
            Setting::StartAfter(_) => altered(5, "start time"),
            Setting::Account(_) => altered(6, "account"),
            Setting::Directory(_) => altered(7, "working directory"),
            Setting::Errors(_) => altered(8, "stderr path list"),
            Setting::Input(_) => altered(9, "stdin path list"),
            Setting::Reserve(_) => altered(10, "reservation behaviour"),
            Setting::Merge(_) => altered(11, "output merge behaviour"),
            Setting::Resources(Strength::Hard, _) => altered(12, "hard resource list"),
            Setting::Resources(Strength::Soft, _) => altered(13, "soft resource list"),
            Setting::MailEvents(_) => altered(14, "mail options"),
            Setting::MailTo(_) => altered(15, "mail list"),
            Setting::Name(_) => altered(16, "job name"),
            Setting::Dependency(kind, asked) => {
                let blocking = attributes.dependency(*kind).map_or(Vec::new(), |dependency| dependency.jobs.clone());
                let exited =
                    asked.iter().filter(|name| self.find_jobs(&name.as_str().into()).is_empty()).cloned().collect();
                (
                    17 + u8::from(*kind != DependencyKind::End),
                    Notice::Predecessors { job: job.id, kind: *kind, blocking, exited },
                )
            }
            Setting::Notify => altered(19, "notify behaviour"),
            Setting::Output(_) => altered(20, "stdout path list"),
            Setting::Project(name) if job.demand.project.as_ref() != Some(name) => altered(21, "project"),
            Setting::Parallel(_) => return vec![altered(22, "parallel environment"), altered(24, "slot range")],
            Setting::Binding(_) => altered(23, "binding"),
            Setting::Queues(Strength::Hard, _) => altered(25, "hard queue list"),
            Setting::Queues(Strength::Soft, _) => altered(26, "soft queue list"),
            Setting::MasterQueues(_) => altered(27, "master hard queue list"),
            Setting::Rerun(_) => altered(28, "restart behaviour"),
            Setting::Shell(_) => altered(29, "shell list"),
            Setting::Variables(_) | Setting::Export(_) => altered(30, "environment"),
            Setting::Arguments(_) => altered(31, "script arguments"),
            Setting::ContextAdd(_) | Setting::ContextRemove(_) | Setting::ContextSet(_) => altered(32, "context"),
            Setting::MaxRunning(_) => altered(33, "task concurrency"),
            _ => return Vec::new(),
        }]
    }
}
