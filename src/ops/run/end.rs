//! How runs are stopped and end, and what then becomes of their tasks.

use super::setup::Setup;
use super::{breach, end_commands, mail, raise, records};
use crate::model::details::Details;
use crate::model::ending::{EndReason, Outcome, Traces};
use crate::model::ids::RunId;
use crate::model::launch::{Effect, Order};
use crate::model::queue::{Condition, Limited};
use crate::model::remote::FREE_TIME;
use crate::model::run::{Cause, Disposition, Exit, Fault, Run, Status, StopReason};
use crate::model::task_life::TaskEvent;
use crate::ops::{events, scheduler_log};
use crate::render::ends;
use crate::render::events::Happening;
use crate::render::log::Trouble;
use crate::render::mail::RunEvent;
use crate::state::{REST, Shortage, Spool};
use crate::store::Stored;

/// With `force` the run ends here and now, whether or not its shepherd can be reached.
pub(in crate::ops) fn stop(spool: &mut Spool, id: RunId, reason: StopReason, force: bool) -> Stored {
    spool.change_run(id, |run| run.stop_reason = Some(reason));
    // One that no link has fetched yet needs nobody's consent.
    let Some(run) = spool.runs.get(id).filter(|run| force || run.is_unsent()) else { return Ok(()) };
    let exit = Exit::killed(if run.is_on_its_way() { spool.now() } else { run.started }, spool.now(), None);
    spool.outbox.add_for(run, Effect::Order(id, Order::KillNow));
    end_run(spool, id, exit)
}

pub fn end_run(spool: &mut Spool, id: RunId, mut exit: Exit) -> Stored {
    if spool.end_commands.run(id).is_some() {
        return end_commands::end(spool, id, &exit);
    }
    spool.load_jobs()?;
    spool.update_now();
    let Some(mut run) = spool.release_run(id, Some(&exit)) else { return Ok(()) };
    if !spool.jobs.contains(id.job) {
        return Ok(());
    }
    let details = spool.store.details(id.job)?;
    if let Some(fault) = exit.fault.as_ref().filter(|fault| fault.is_shortage && exit.began.is_none()) {
        note_shortage(spool, &run, &fault.reason);
        if run.stop_reason.is_none() && details.session.is_none() {
            wait_again(spool, id, &TaskEvent::Returned);
            return Ok(());
        }
    }
    // Without a warning or a site's method, a victim that exits has done so by itself, before the order came.
    let terminates_softly =
        spool.cluster().instance(&run.grant.master.instance).is_some_and(|it| it.settings.methods.terminate.is_some());
    if run.is_preempted() && matches!(exit.status, Status::Exited(_)) && !details.notify && !terminates_softly {
        (run.stop_reason, run.preempted_for) = (None, None);
    }
    exit.fault = fault_of(spool, &run, &exit, &details);
    let disposition = disposition(spool, &run, &exit, &details);
    report(spool, &run, &exit, &details, disposition);
    if disposition == Disposition::Finish {
        return finish(spool, &run, exit, &details);
    }
    let now = spool.now();
    match disposition {
        // A job that saves its state and asks for another run may do that any number of times.
        Disposition::Restart if run.stop_reason.is_none() && exit.status == Status::Exited(99) => {
            spool.jobs.timers_mut().rest_until(id.job, now + REST.first);
        }
        Disposition::Restart if run.stop_reason.is_none() => back_off(spool, id),
        _ => spool.jobs.timers_mut().forget_returns(id),
    }
    let event = match disposition {
        Disposition::Retry => TaskEvent::Retried(now),
        Disposition::Restart => TaskEvent::Restarted,
        Disposition::Park => TaskEvent::Parked(ends::task_error(
            now,
            details.origin.uid,
            exit.fault.as_ref().map_or(String::new(), |fault| fault.reason.clone()),
        )),
        Disposition::Return | Disposition::Finish => TaskEvent::Returned,
    };
    wait_again(spool, id, &event);
    match (disposition, exit.fault.as_ref().map(|fault| fault.cause)) {
        (Disposition::Retry, _) => raise::raise_requests(spool, &run, &exit, &details),
        (Disposition::Return, Some(Cause::Rejected)) => raise::lower_requests(spool, &run),
        _ => {}
    }
    Ok(())
}

/// For an exit that a link has reported.
pub(super) fn end_remote_run(spool: &mut Spool, run: &Run, mut exit: Exit) -> Stored {
    let is_owners_word = spool.header.is_shared() && run.remote.as_ref().is_some_and(|remote| remote.slurm.is_some());
    if is_owners_word && !run.is_on_its_way() && exit.ended.since(run.started) >= FREE_TIME {
        // It was seen to run, whatever its files say once Slurm has forgotten it.
        exit.began = Some(exit.began.map_or(run.started, |began| began.min(run.started)));
    }
    let is_cancelled = run.stop_reason.is_some() && run.remote.as_ref().is_some_and(|remote| remote.slurm.is_some());
    if is_cancelled && exit.status.code() == Status::TERMINATED.code() {
        // Slurm's SIGTERM races with our SIGKILL, and scripts know a deleted job by 137.
        exit.status = Status::KILLED;
    }
    match &mut exit.fault {
        // Slurm's way to cancel a job takes its shepherd too.
        Some(Fault { cause: Cause::Lost | Cause::Signal, .. }) if run.stop_reason.is_some() => exit.fault = None,
        Some(Fault { cause: Cause::Directory | Cause::Streams, reason, .. }) => {
            *reason = ends::on_other_host(reason, run.host())
        }
        _ => {}
    }
    if run.displaced
        && run.is_on_its_way()
        && let Some(began) = exit.began
    {
        let now = spool.now();
        spool.fair_share.charge_unseen(run, began, exit.ended, now);
    }
    end_run(spool, run.id, exit)
}

/// For the task of a run that has been released.
pub(super) fn wait_again(spool: &mut Spool, run: RunId, event: &TaskEvent) {
    if let Some(job) = spool.jobs.get(run.job) {
        spool.transition(run.job, &job.range().only(run.task), event);
    }
}

/// For a run whose task is about to wait again, and may meet the same trouble.
pub(super) fn back_off(spool: &mut Spool, run: RunId) {
    if let Some(job) = spool.jobs.get(run.job) {
        let (task, now) = (job.range().only(run.task), spool.now());
        spool.jobs.timers_mut().back_off(run, &task, now);
    }
}

/// For a run that found no process or descriptor. Its host goes on with half the runs, which leaves them room to fork.
fn note_shortage(spool: &mut Spool, run: &Run, reason: &str) {
    let (host, known) = (run.host(), spool.hosts.shortage(run.host()));
    if known.is_none_or(|known| run.id.serial > known.last_run) {
        let most_runs = (spool.runs.on(host).count() + 1).div_ceil(2);
        let earlier = known.map_or(0, |known| known.earlier.saturating_add(1));
        scheduler_log::log_error(spool, &Trouble::Shortage { host, most_runs, reason });
        let (since, last_run) = (spool.now(), spool.header.last_run());
        spool.hosts.note_shortage(host, Shortage { since, earlier, most_runs, last_run, reason: reason.to_owned() });
    }
    if let Some(until) = spool.hosts.shortage(host).map(Shortage::end_of_pause) {
        spool.jobs.timers_mut().rest_until(run.id.job, until);
    }
}

/// The shepherd's fault, or the one that the exit status or an order amounts to.
fn fault_of(spool: &Spool, run: &Run, exit: &Exit, details: &Details) -> Option<Fault> {
    let (settings, is_batch) = (&spool.cluster().settings, details.session.is_none());
    let (cause, reason) = match (run.stop_reason, exit.status) {
        (Some(StopReason::Reschedule), _) => {
            (Cause::Rescheduled, run.preempted_for.map_or(EndReason::Rescheduled, EndReason::Preempted))
        }
        _ if exit.fault.is_some() => return exit.fault.clone(),
        (None, Status::Exited(99)) if is_batch && !settings.forbid_reschedule => {
            (Cause::Rescheduled, EndReason::SpecialExitStatus(99))
        }
        (None, Status::Exited(100)) if is_batch && !settings.forbid_application_error => {
            (Cause::Application, EndReason::SpecialExitStatus(100))
        }
        (_, Status::Signalled(signal)) => (Cause::Signal, EndReason::Signal(signal)),
        _ => return None,
    };
    Some(Fault::new(cause, ends::reason(reason)))
}

fn disposition(spool: &Spool, run: &Run, exit: &Exit, details: &Details) -> Disposition {
    match exit.fault.as_ref().map(|fault| fault.cause) {
        _ if run.stop_reason == Some(StopReason::Delete) || details.session.is_some() => Disposition::Finish,
        Some(Cause::Rescheduled) => Disposition::Restart,
        Some(Cause::Lost) if spool.is_rerunnable(run) => Disposition::Restart,
        Some(Cause::Setup | Cause::Prolog | Cause::ParallelStart) => Disposition::Return,
        Some(Cause::Rejected) if raise::has_raised_requests(spool, run) => Disposition::Return,
        Some(Cause::Rejected | Cause::Streams | Cause::Shell | Cause::Directory | Cause::Application) => {
            Disposition::Park
        }
        cause if (cause.is_some() || exit.status.code() != 0) && is_retry_due(spool, run) => Disposition::Retry,
        _ => Disposition::Finish,
    }
}

/// For a run that has failed. An immediate job could not wait for the pause.
fn is_retry_due(spool: &Spool, run: &Run) -> bool {
    spool.jobs.get(run.id.job).is_some_and(|job| {
        let retries = job.range().position_of(run.id.task).map(|position| job.tasks.retries_of(position));
        retries.is_some_and(|retries| retries < job.attributes.max_retries)
            && !job.demand.immediate
            && !job.has_failed_too_often()
    })
}

/// To the statistics, the accounting and the job's owner. A fault of the site's also closes the queue.
fn report(spool: &mut Spool, run: &Run, exit: &Exit, details: &Details, disposition: Disposition) {
    let Some(job) = spool.jobs.get(run.id.job) else { return };
    let record = records::record_of_run(spool, job, details, run, exit);
    if let Some(mail) = mail::of(spool, job, run, details, RunEvent::Ended(exit, disposition)) {
        spool.outbox.add(mail);
    }
    spool.add_accounting_record(&record);
    let now = spool.now();
    spool.counters.count_exit(exit, spool.config.cluster(), now);
    record_fault(spool, run, exit);
    if let Some(Fault { cause, reason, is_shortage: false, .. }) = &exit.fault
        && matches!(cause, Cause::Setup | Cause::Prolog | Cause::ParallelStart | Cause::ParallelStop | Cause::Epilog)
    {
        let (instance, error) = (&run.grant.master.instance, ends::queue_error(run, reason));
        if spool.switch_queue(instance, Condition::ERROR, true, Some(error.clone())) {
            events::record_on(spool, run.host(), Happening::QueueError(instance, &error));
        }
    }
}

/// A run that was told to stop is in the log already.
fn record_fault(spool: &mut Spool, run: &Run, exit: &Exit) {
    let Some(Fault { cause, reason, .. }) = &exit.fault else { return };
    let Some(task) = events::task_of(spool, run.id) else { return };
    let happening = match cause {
        Cause::Prolog | Cause::ParallelStart | Cause::ParallelStop | Cause::Epilog => {
            Happening::HookFailed(task, reason)
        }
        Cause::Limit | Cause::Signal if run.stop_reason.is_none() => Happening::Killed(task, reason),
        Cause::Lost if run.stop_reason.is_none() => Happening::Lost(task, reason),
        _ => return,
    };
    events::record_on(spool, run.host(), happening);
}

fn finish(spool: &mut Spool, run: &Run, exit: Exit, details: &Details) -> Stored {
    let Some(job) = spool.jobs.get(run.id.job) else { return Ok(()) };
    let setup = Setup::of(spool, job, run, details);
    let seconds = exit.began.map(|_| exit.seconds());
    let limits = if exit.fault.is_some() || exit.status.code() != 0 { setup.as_ref().map(Setup::limits) } else { None };
    let met = limits.as_ref().and_then(|limits| breach::of(&exit, limits));
    let is_over_limit = met.is_some() || exit.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Limit);
    let reason = match met.zip(setup.as_ref()) {
        Some((met, setup)) => Some(met.reason(&exit, setup)),
        None => exit.fault.map(|fault| fault.reason),
    };
    let traces = setup.map(|setup| {
        Box::new(Traces {
            usage: exit.usage,
            seconds,
            requests: run.demand.memory_and_time(),
            retries: setup.attempt() - 1,
            directory: Some(setup.directory()),
            was_refused_memory: exit.was_refused_memory,
            streams: setup.streams(),
            command_line: details.origin.command_line.clone(),
            exceeded: met.map(|met| met.what),
            address_space: limits
                .map(|limits| limits.of(Limited::Virtual).hard)
                .filter(|bytes| bytes.is_finite() && met.is_none()),
            deleted_by: run.deleted_by.clone(),
            gpu_use: run.gpu_use,
        })
    });
    let outcome = match exit.began {
        Some(began) => Outcome::Ran {
            instance: run.grant.master.instance.clone(),
            slots: run.grant.slots(),
            began,
            status: exit.status,
            deleted: run.stop_reason == Some(StopReason::Delete),
            reason,
            is_over_limit,
        },
        None => Outcome::failure(reason.unwrap_or_default()),
    };
    let task = job.range().only(run.id.task);
    spool.jobs.timers_mut().forget_returns(run.id);
    spool.end_tasks(run.id.job, task, outcome, traces)
}
