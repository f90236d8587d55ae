//! Why runs and tasks have ended, in the words that are stored with them.

use crate::model::ending::EndReason;
use crate::model::queue::Limited;
use crate::model::run::{Exit, Run};
use crate::model::task_life::ErrorReason;
use crate::model::time::Timestamp;
use crate::model::worker::Worker;
use crate::syntax::format;
use crate::sys::signals;

pub fn reason(reason: EndReason<'_>) -> String {
    match reason {
        EndReason::Rescheduled => "it was rescheduled".to_owned(),
        EndReason::Preempted(job) => format!("it was pre-empted, and made way for job {job}"),
        EndReason::SpecialExitStatus(status) => format!("exit_status of job start = {status}"),
        EndReason::Signal(signal) => format!("it died through signal {} ({signal})", signals::short_name(signal)),
        EndReason::OverLimit { what, is_soft } => {
            format!("it exceeded its {}{} limit", if is_soft { "soft " } else { "" }, limited(what))
        }
        EndReason::HostRestarted(host) => format!("{host} has restarted, or lost its files"),
        EndReason::WorkerEnded { cause: Some(cause), .. } => format!("its worker has ended: {cause}"),
        EndReason::WorkerEnded { slurm_id, .. } => {
            format!("its worker, Slurm job {}, was stopped", slurm_id.unwrap_or("?"))
        }
        EndReason::LongerThanWorkers => {
            "its workers' time has run out again and again; give it an h_rt, so that it gets enough".to_owned()
        }
        EndReason::WorkerOfNoUse => "it could take none of the jobs that it was asked for".to_owned(),
        EndReason::ShepherdsFailed => "its shepherds failed before they could begin it".to_owned(),
        EndReason::FailedPredecessor(job) => format!("job {job}, which it needed (-after_ok), did not succeed"),
        EndReason::FailedPeer(job) => {
            format!("the same task of job {job}, which it needed (-after_ok_ad), did not succeed")
        }
        EndReason::TooManyFailures(most) => format!("its array was stopped by -max_fails {most}"),
        EndReason::NoRoomEver(obstacle) => {
            let cause = obstacle.unwrap_or("no queue that it may use is on any host");
            format!("it could not be scheduled, and can never run as things are configured: {cause}")
        }
        EndReason::NoRoomAtOnce => "it could not start at once".to_owned(),
    }
}

/// For a worker that has ended unasked.
pub fn of_worker(worker: &Worker, exit: &Exit) -> String {
    let id = worker.slurm_id().unwrap_or("?");
    match (&exit.fault, &worker.outage) {
        (Some(fault), _) => fault.reason.clone(),
        (None, Some(why)) if worker.resources.is_none() => format!("Slurm job {id} could not be reached: {why}"),
        (None, _) if worker.resources.is_none() => format!("Slurm job {id} ended before it was reached"),
        (None, _) => format!("Slurm job {id} was stopped"),
    }
}

/// For an `-on_end` command that has not succeeded.
pub fn of_command(exit: &Exit) -> String {
    match &exit.fault {
        Some(fault) => format!("has failed: {}", fault.reason),
        None => format!("has exited with status {}", exit.status.code()),
    }
}

pub enum LimitSource<'a> {
    Job,
    Queue(&'a str),
    Reservation,
    /// The job has asked for none, so it is Slurm's own.
    Unknown,
}

pub fn limit(what: Limited, name: &str, bytes_or_seconds: f64, slots: u32, source: LimitSource<'_>) -> String {
    let allowed = amount(what, bytes_or_seconds);
    let setting = if slots > 1 {
        format!("{name} comes to {allowed} for its {slots} slots")
    } else {
        format!("{name}={allowed}")
    };
    match source {
        LimitSource::Job if what == Limited::Virtual && bytes_or_seconds < 1_048_576.0 => {
            format!("{name} is only {bytes_or_seconds} bytes, since a number without a unit means bytes")
        }
        LimitSource::Job => setting,
        LimitSource::Queue(queue) => format!("{setting}, of queue {queue}"),
        LimitSource::Reservation => "the end of its advance reservation".to_owned(),
        LimitSource::Unknown => format!("Slurm's own limit, since it asked for no {name}"),
    }
}

pub fn amount(what: Limited, bytes_or_seconds: f64) -> String {
    match what {
        Limited::RunTime | Limited::Cpu => format::clock(bytes_or_seconds),
        _ => format::size(bytes_or_seconds, 3),
    }
}

pub fn limited(what: Limited) -> &'static str {
    match what {
        Limited::RunTime => "run time",
        Limited::Cpu => "CPU time",
        Limited::FileSize => "file size",
        Limited::Data => "data size",
        Limited::Stack => "stack size",
        Limited::Core => "core file size",
        Limited::Resident => "resident memory",
        Limited::Virtual => "virtual memory",
    }
}

/// For a file or folder that a run has not found on another host.
pub fn on_other_host(reason: &str, host: &str) -> String {
    format!("{reason} (on {host}, which must share users' files with this machine)")
}

pub fn task_error(now: Timestamp, uid: u32, cause: String) -> ErrorReason {
    ErrorReason::new(&format::listing_time(now), uid, cause)
}

pub fn queue_error(run: &Run, reason: &str) -> String {
    let (queue, job, host) = (&run.grant.master.instance.queue, run.id.job, run.host());
    format!("queue {queue} marked QERROR as result of job {job}'s failure at host {host}: {reason}")
}
