//! `qmod`: switching queues, and suspending, rescheduling or clearing jobs.

use super::{Outcome, Spool, refuse};
use crate::model::ids::{InstanceName, RunId, TaskName};
use crate::model::job::Job;
use crate::model::queue::Condition;
use crate::model::run::{Run, StopReason};
use crate::model::selection::Selection;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskRange;
use crate::protocol::{Action, Command, Effected, Notice, Subject};
use crate::syntax::job_list::job_tasks;

impl Spool {
    pub(super) fn control(&mut self, commands: &[Command], force: bool) -> Outcome<Vec<Notice>> {
        let mut notices = Vec::new();
        for Command { action, subject, names } in commands {
            for name in names {
                let instances =
                    if *subject == Subject::Jobs { Vec::new() } else { self.cluster.instances_matching(name) };
                let jobs = job_tasks(name)
                    .ok()
                    .filter(|wanted| *subject != Subject::Queues && !self.find_jobs(&wanted.job).is_empty());
                match (instances.is_empty(), jobs) {
                    (false, _) => {
                        for instance in instances {
                            notices.extend(self.control_queue(
                                self.cluster.instances[instance].name.clone(),
                                *action,
                                force,
                            )?);
                        }
                    }
                    (true, Some(jobs)) => {
                        let selection = Selection { jobs: vec![jobs], users: Vec::new() };
                        notices.extend(self.for_each_job(&selection, |spool, job, range| {
                            spool.control_job(&job, range, *action, force)
                        })?);
                    }
                    (true, None) if *subject == Subject::Queues => notices.push(Notice::NoSuchQueue(name.clone())),
                    (true, None) => notices.push(Notice::NoSuchQueueOrJob(name.clone())),
                }
            }
        }
        Ok(notices)
    }

    fn control_queue(&mut self, instance: InstanceName, action: Action, force: bool) -> Outcome<Vec<Notice>> {
        if !self.may_control(&instance, action) {
            let what = if action == Action::Reschedule { "reschedule jobs of queue instance" } else { "modify queue" };
            let user = &self.caller.name;
            return Ok(vec![Notice::Denied(format!("{user} - you have no permission to {what} \"{instance}\""))]);
        }
        let (flag, on) = match action {
            Action::Disable | Action::Enable => (Condition::DISABLED, action == Action::Disable),
            Action::Suspend | Action::Unsuspend => (Condition::SUSPENDED, action == Action::Suspend),
            Action::ClearError => (Condition::ERROR, false),
            Action::Reschedule | Action::Purge => return self.clear_queue(instance, action, force),
        };
        let changed = self.switch(&instance, flag, on, None);
        Ok(vec![Notice::Queue { instance, action, result: Effected::of(changed, force) }])
    }

    /// Returns whether the flag was otherwise before.
    pub(super) fn switch(&mut self, instance: &InstanceName, flag: Condition, on: bool, error: Option<String>) -> bool {
        let switches = self.switches.entry(instance.clone()).or_default();
        let changed = switches.condition.contains(flag) != on;
        switches.condition.set(flag, on);
        if flag == Condition::ERROR {
            switches.error = error;
        }
        if switches.condition.is_empty() {
            self.switches.remove(instance);
        }
        (self.pending.switches, self.pending.review_orders, self.wants_pass) = (true, true, true);
        changed
    }

    fn clear_queue(&mut self, instance: InstanceName, action: Action, force: bool) -> Outcome<Vec<Notice>> {
        let runs: Vec<Run> = self
            .runs
            .values()
            .filter(|run| run.grant.shares().any(|share| share.instance == instance))
            .cloned()
            .collect();
        if action == Action::Purge {
            runs.iter().try_for_each(|run| self.stop_run(run.id, StopReason::Delete, true))?;
            return Ok(vec![Notice::Queue { instance, action, result: Effected::Changed }]);
        }
        runs.iter().map(|run| self.reschedule(run, force)).collect()
    }

    fn control_job(
        &mut self,
        job: &Job,
        range: Option<TaskRange>,
        action: Action,
        force: bool,
    ) -> Outcome<Vec<Notice>> {
        if !self.may_act_on(job) {
            return refuse(format!("{} - you have no permission to modify job \"{}\"", self.caller.name, job.id));
        }
        let tasks = self.tasks_within(job, range);
        let Some(first) = tasks.first() else {
            return Ok(vec![Notice::NoSuchTasks { job: job.id, tasks: range.unwrap_or(job.range()) }]);
        };
        let mut notices = Vec::new();
        if action == Action::ClearError {
            let cleared = tasks.and(&job.tasks.errors.tasks());
            self.transition(job.id, &cleared, &TaskEvent::ErrorCleared);
            let names = cleared.numbers().map(|position| job.task_name(job.range().task_at(position)));
            notices.extend(names.map(|task| Notice::Task { task, action, result: Effected::Changed }));
        }
        for run in self
            .runs_of(job.id)
            .filter(|run| tasks.overlaps(&job.range().only(run.id.task)))
            .cloned()
            .collect::<Vec<_>>()
        {
            let task = job.task_name(run.id.task);
            notices.push(match action {
                Action::Reschedule => self.reschedule(&run, force)?,
                Action::Suspend | Action::Unsuspend => {
                    let suspended = action == Action::Suspend;
                    self.change_run(run.id, |run| run.suspended = suspended)?;
                    Notice::Task { task, action, result: Effected::of(run.suspended != suspended, force) }
                }
                _ => Notice::Task { task, action, result: Effected::AlreadySo },
            });
        }
        if notices.is_empty() {
            notices.push(Notice::NotStarted(TaskName { job: job.id, task: Some(job.range().task_at(first)) }));
        }
        Ok(notices)
    }

    fn reschedule(&mut self, run: &Run, force: bool) -> Outcome<Notice> {
        let task = self.name_of(run.id);
        if run.stop_reason == Some(StopReason::Delete) {
            return Ok(Notice::AlreadyDeleting(run.id.job));
        } else if !force && !self.is_rerunnable(run) {
            return Ok(Notice::NotRestartable(task));
        }
        // Even when forced it waits for the shepherd, so that two runs of one task never overlap.
        self.stop_run(run.id, StopReason::Reschedule, false)?;
        Ok(Notice::Rescheduled { task, host: run.grant.master.instance.host.clone(), forced: force })
    }

    pub(super) fn name_of(&self, run: RunId) -> TaskName {
        self.jobs.get(&run.job).map_or(TaskName { job: run.job, task: None }, |job| job.task_name(run.task))
    }

    pub(super) fn is_rerunnable(&self, run: &Run) -> bool {
        let by_queue =
            || self.cluster.instance(&run.grant.master.instance).is_some_and(|instance| instance.settings.rerun);
        self.jobs.get(&run.id.job).and_then(|job| job.attributes.rerun).unwrap_or_else(by_queue)
    }
}
