//! How runs end, how tasks and jobs leave the spool, and what waiters hear of it.

use super::Spool;
use super::setbacks::FIRST_REST;
use crate::model::accounting::Record;
use crate::model::details::Details;
use crate::model::ids::{JobId, RunId};
use crate::model::job::{DependencyKind, Job};
use crate::model::launch::Effect;
use crate::model::queue::{Condition, Limited};
use crate::model::run::Traces;
use crate::model::run::{Cause, Ending, Exit, Fault, Outcome, Run, Status, StopReason};
use crate::model::task_life::{ErrorReason, TaskEvent};
use crate::model::tasks::TaskSet;
use crate::protocol::{News, Seen};
use crate::store::Stored;
use crate::syntax::format;
use crate::sys::signals::{self, Signal};

/// What becomes of a task when its run has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Disposition {
    Finish,
    /// It waits again, as if it had never started.
    Return,
    Restart,
    /// It waits in the error state.
    Park,
}

impl Spool {
    pub fn end_run(&mut self, id: RunId, mut exit: Exit) -> Stored {
        self.read_jobs()?;
        self.look_at_the_clock();
        let Some(run) = self.release(id)? else { return Ok(()) };
        self.charge_for(&run, &exit.usage, exit.ended);
        self.end_charging(&run, &exit);
        let Some(job) = self.jobs.get(&id.job).cloned() else { return Ok(()) };
        let details = self.store.details(id.job)?;
        if let Some(fault) = exit.fault.as_ref().filter(|fault| fault.is_shortage && exit.began.is_none()) {
            self.note_shortage(&run, &fault.reason);
            if run.stop_reason.is_none() && details.session.is_none() {
                self.wait_again(id);
                return Ok(());
            }
        }
        exit.fault = self.fault_of(&run, &exit, &details);
        let disposition = self.disposition(&run, &exit, &details);
        self.count_exit(&exit);
        self.account(&self.record_of_run(&job, &details, &run, &exit));
        self.mail_ending(&job, &run, &details, &exit, disposition);
        if let Some(Fault {
            cause: Cause::Setup | Cause::Prolog | Cause::ParallelStart | Cause::ParallelStop | Cause::Epilog,
            reason,
            is_shortage: false,
        }) = &exit.fault
        {
            let instance = &run.grant.master.instance;
            let why = format!(
                "queue {} marked QERROR as result of job {}'s failure at host {}: {reason}",
                instance.queue, id.job, instance.host
            );
            self.switch(instance, Condition::ERROR, true, Some(why));
        }
        self.follow(disposition, &job, &run, exit, &details)
    }

    /// For a run that has been released and never began. It leaves no record.
    pub(super) fn wait_again(&mut self, run: RunId) {
        self.change_job(run.job, |job| {
            job.tasks.transition(&job.range().only(run.task), &TaskEvent::Returned);
        });
    }

    /// Frees all that a run holds.
    pub(super) fn release(&mut self, id: RunId) -> Stored<Option<Run>> {
        let Some(run) = self.runs.remove(&id) else { return Ok(None) };
        self.store.remove_run(id)?;
        self.scheduler.vacate(id);
        self.orders.remove(&id);
        self.remote_usage.remove(&id);
        self.cause_for(&run, Effect::Forget(id));
        self.wants_pass = true;
        self.pending.review_orders |= self.cluster.has_subordinates;
        Ok(Some(run))
    }

    /// The shepherd's fault, or the one that the exit status or an order amounts to.
    fn fault_of(&self, run: &Run, exit: &Exit, details: &Details) -> Option<Fault> {
        let (settings, is_batch) = (&self.cluster.settings, details.session.is_none());
        match (run.stop_reason, exit.status) {
            (Some(StopReason::Reschedule), _) => Some(Fault::new(Cause::Rescheduled, "it was rescheduled")),
            _ if exit.fault.is_some() => exit.fault.clone(),
            (None, Status::Exited(99)) if is_batch && !settings.forbid_reschedule => {
                Some(Fault::new(Cause::Rescheduled, "exit_status of job start = 99"))
            }
            (None, Status::Exited(100)) if is_batch && !settings.forbid_application_error => {
                Some(Fault::new(Cause::Application, "exit_status of job start = 100"))
            }
            (_, Status::Signalled(signal)) => Some(Fault::new(
                Cause::Signal,
                format!("it died through signal {} ({signal})", signals::short_name(signal)),
            )),
            _ => None,
        }
    }

    fn disposition(&self, run: &Run, exit: &Exit, details: &Details) -> Disposition {
        match exit.fault.as_ref().map(|fault| fault.cause) {
            _ if run.stop_reason == Some(StopReason::Delete) || details.session.is_some() => Disposition::Finish,
            Some(Cause::Rescheduled) => Disposition::Restart,
            Some(Cause::Lost) if self.is_rerunnable(run) => Disposition::Restart,
            Some(Cause::Setup | Cause::Prolog | Cause::ParallelStart) => Disposition::Return,
            Some(Cause::Rejected | Cause::Streams | Cause::Shell | Cause::Directory | Cause::Application) => {
                Disposition::Park
            }
            _ => Disposition::Finish,
        }
    }

    /// These limits show only as a signal, or as a shell's exit status for one.
    fn limit_met(&self, job: &Job, run: &Run, exit: &Exit, details: &Details) -> Option<&'static str> {
        let signal = Signal::try_from(i32::from(exit.status.code()) - 128).ok()?;
        let is_unexplained = exit.fault.as_ref().is_none_or(|fault| fault.cause == Cause::Signal);
        let limits = self.limits(job, run, details).filter(|_| is_unexplained)?;
        let [cpu, time, file] = [Limited::Cpu, Limited::RunTime, Limited::FileSize].map(|what| limits.of(what));
        match signal {
            // The kernel counts CPU time in ticks, which on a busy machine stray from our count.
            Signal::SIGKILL if exit.usage.cpu() + 0.5 >= 0.9 * cpu.hard => Some("CPU time"),
            Signal::SIGXCPU if cpu.soft < cpu.hard => Some("soft CPU time"),
            Signal::SIGXCPU if cpu.hard.is_finite() => Some("CPU time"),
            Signal::SIGUSR1 if (exit.wallclock() + 1) as f64 >= time.soft => Some("soft run time"),
            Signal::SIGXFSZ if file.soft.min(file.hard).is_finite() => Some("file size"),
            _ => None,
        }
    }

    fn follow(&mut self, disposition: Disposition, job: &Job, run: &Run, exit: Exit, details: &Details) -> Stored {
        let limit = self.limit_met(job, run, &exit, details).map(|limit| format!("it exceeded its {limit} limit"));
        let (task, reason) = (job.range().only(run.id.task), limit.or(exit.fault.map(|fault| fault.reason)));
        if disposition == Disposition::Finish {
            let (instance, slots, deleted) =
                (run.grant.master.instance.clone(), run.grant.slots(), run.stop_reason == Some(StopReason::Delete));
            let outcome = match exit.began {
                Some(began) => Outcome::Ran { instance, slots, began, status: exit.status, deleted, reason },
                None => Outcome::Failed { reason: reason.unwrap_or_default() },
            };
            let traces = self.streams(job, run, details).map(|streams| Box::new(Traces { usage: exit.usage, streams }));
            self.setbacks.forget_task(run.id);
            self.end_tasks_with(job.id, task, outcome, traces)?;
            return self.settle(job.id);
        }
        match disposition {
            // A job that saves its state and asks for another run may do that any number of times.
            Disposition::Restart if run.stop_reason.is_none() && exit.status == Status::Exited(99) => {
                self.rest_until(job.id, self.now + FIRST_REST);
            }
            Disposition::Restart if run.stop_reason.is_none() => self.back_off(run.id),
            _ => self.setbacks.forget_task(run.id),
        }
        let time = format::listing_time(self.now);
        let event = match disposition {
            Disposition::Restart => TaskEvent::Restarted,
            Disposition::Park => {
                TaskEvent::Parked(ErrorReason::new(&time, details.origin.uid, reason.unwrap_or_default()))
            }
            Disposition::Return | Disposition::Finish => TaskEvent::Returned,
        };
        self.transition(job.id, &task, &event);
        Ok(())
    }

    /// Records that tasks have ended for good. `settle` must follow.
    pub(super) fn end_tasks(&mut self, id: JobId, tasks: TaskSet, outcome: Outcome) -> Stored {
        self.end_tasks_with(id, tasks, outcome, None)
    }

    fn end_tasks_with(&mut self, id: JobId, tasks: TaskSet, outcome: Outcome, traces: Option<Box<Traces>>) -> Stored {
        let ended = self.now;
        let ending = self.change_job(id, |job| {
            job.tasks.transition(
                &tasks,
                &TaskEvent::Ended { succeeded: outcome.succeeded(), is_retryable: outcome.failed() },
            );
            let (name, owner) = (job.attributes.name.clone(), job.demand.owner.clone());
            Ending {
                job: id,
                name,
                owner,
                array: job.attributes.array,
                tasks,
                submitted: job.submitted,
                ended,
                outcome,
                traces,
            }
        });
        ending.map_or(Ok(()), |ending| self.store.add_ending(&ending))
    }

    /// Removes a job that has no task left, and lets its successors start or fail in their turn.
    pub(super) fn settle(&mut self, first: JobId) -> Stored {
        let mut unsettled = vec![first];
        while let Some(id) = unsettled.pop() {
            let is_over =
                self.runs_of(id).next().is_none() && self.jobs.get(&id).is_some_and(|job| job.tasks.waiting.is_empty());
            if !is_over && !self.followed_by_task.contains(&id) {
                continue;
            }
            let successors = self.successors_of(id);
            let gone = is_over.then(|| self.remove_job(id)).flatten();
            if let Some(job) = gone.as_ref().filter(|job| job.tasks.retryable) {
                self.store.retire_job(job)?;
                self.pending.jobs.remove(&id);
                self.pending.committed.jobs.insert(id);
            }
            for (kind, successor) in successors {
                match (kind, &gone) {
                    (DependencyKind::Success, Some(job)) if job.tasks.failed => {
                        self.fail_with(successor, id)?;
                        unsettled.push(successor);
                    }
                    (DependencyKind::EachTask, _) | (_, Some(_)) => self.requeue(successor),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn remove_job(&mut self, id: JobId) -> Option<Box<Job>> {
        let job = self.jobs.remove(&id)?;
        self.followed_by_task.remove(&id);
        self.setbacks.forget_job(id);
        self.edges_from(id).collect::<Vec<_>>().iter().for_each(|edge| _ = self.successors.remove(edge));
        for moment in
            self.start_time(&job).into_iter().chain(self.end_of_deferral(&job)).chain(self.resting.remove(&id))
        {
            self.alarms.remove(&(moment, id));
        }
        Some(job)
    }

    /// Fails a job's waiting tasks because a job that they needed did not succeed. `settle` must follow.
    pub(super) fn fail_with(&mut self, id: JobId, predecessor: JobId) -> Stored {
        let Some(job) = self.jobs.get(&id).filter(|job| !job.tasks.waiting.is_empty()).cloned() else { return Ok(()) };
        let details = self.store.details(id)?;
        // Workflow tools ask qacct how a job ended, so even one that never ran gets its records.
        for position in job.tasks.waiting.numbers() {
            self.account(&Record {
                failed: Cause::Setup as u32,
                exit_status: 1,
                ..self.record(&job, &job.demand, job.range().task_at(position), &details)
            });
        }
        self.end_tasks(
            id,
            job.tasks.waiting,
            Outcome::Failed { reason: format!("job {predecessor}, which it needed (-after_ok), did not succeed") },
        )
    }

    pub fn news(&self, id: JobId, seen: Seen) -> Stored<News> {
        let (positions, endings): (Vec<i64>, Vec<Ending>) =
            self.store.endings_of(id, seen.endings)?.into_iter().unzip();
        let job = self.jobs.get(&id);
        let tasks_in_error = job.map_or(0, |job| job.tasks.errors.tasks().count());
        let errors_of = |job: &Job| {
            job.errors().into_iter().map(|(task, reason)| (job.task_name(task), reason.to_string())).collect()
        };
        let errors = job.filter(|_| tasks_in_error != seen.tasks_in_error).map_or(Vec::new(), |job| errors_of(job));
        let started = seen.started
            || self.runs_of(id).any(|run| !run.is_on_its_way())
            || endings.iter().any(|ending| matches!(ending.outcome, Outcome::Ran { .. }));
        let seen = Seen { endings: positions.last().copied().unwrap_or(seen.endings), tasks_in_error, started };
        Ok(News { seen, endings, errors, is_over: job.is_none() })
    }
}
