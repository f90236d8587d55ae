//! What has become of a run that Slurm is done with, or does not know. Nothing here does I/O.

use std::time::Duration;

use super::listing::Job;
use crate::model::progress::{Lease, Progress};
use crate::model::queue::Limited;
use crate::model::remote::FREE_TIME;
use crate::model::run::{Cause, Exit, Fault, Usage};
use crate::model::time::Timestamp;

/// How long a run's last word may take to show through NFS.
const LATE_WORD: Duration = Duration::from_secs(75);
/// How long a job that `sbatch` has named may stay out of the listings.
const LATE_LISTING: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Evidence<'a> {
    pub job: Option<&'a Job>,
    /// Slurm's id for it, if it has had one.
    pub id: Option<&'a str>,
    pub was_listed: bool,
    /// The last that the batch process has written, and when the file system says that it did.
    pub word: Option<(Progress, Timestamp)>,
    /// Its folder is claimed, or the spool has heard that it runs.
    pub has_begun: bool,
    pub has_folder: bool,
    /// How long Slurm has been done with it, and its folder has not changed.
    pub silence: Duration,
    /// The owner can write its files, and is not the spool's owner.
    pub is_shared: bool,
    /// What the nodes must share with this machine.
    pub needs: &'a str,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Wait,
    /// Slurm has never had it.
    Missing,
    Ended(Exit),
    /// It holds only once the folder has been claimed for nobody.
    NotBegun(Exit),
}

pub fn judge(evidence: &Evidence<'_>) -> Verdict {
    let verdict = match evidence.word.clone() {
        Some((Progress::Ended(exit), written)) => Verdict::Ended(with_last_word(exit, written, evidence)),
        Some((Progress::Running { began, usage }, _)) => cut_off(began, usage.unwrap_or_default(), evidence),
        _ if evidence.has_begun => cut_off(evidence.now, Usage::default(), evidence),
        _ => unclaimed(evidence),
    };
    if !evidence.is_shared {
        return verdict;
    }
    match (verdict, evidence.job.and_then(|job| job.allocation)) {
        (Verdict::Ended(exit), Some(allocation)) => Verdict::Ended(by_slurms_account(exit, allocation)),
        (Verdict::NotBegun(exit), Some(allocation)) => Verdict::NotBegun(by_slurms_account(exit, allocation)),
        (verdict, _) => verdict,
    }
}

/// What Slurm has done to the job, if anything.
fn fault_of(job: Option<&Job>) -> Option<Fault> {
    let Job { id, state, .. } = job?;
    match state.as_str() {
        "COMPLETED" | "COMPLETING" | "FAILED" | "REVOKED" => None,
        "CANCELLED" => Some(Fault::new(Cause::Signal, format!("Slurm job {id} was cancelled"))),
        "TIMEOUT" => Some(Fault::over(Limited::RunTime, format!("Slurm job {id} ended in {state}"))),
        "OUT_OF_MEMORY" => Some(Fault::over(Limited::Resident, format!("Slurm job {id} ended in {state}"))),
        "DEADLINE" => Some(Fault::new(Cause::Limit, format!("Slurm job {id} ended in {state}"))),
        _ => Some(Fault::new(Cause::Lost, format!("Slurm job {id} ended in {state}"))),
    }
}

fn with_last_word(mut exit: Exit, written: Timestamp, evidence: &Evidence<'_>) -> Exit {
    if exit.fault.is_some() || exit.status.code() != 0 {
        exit.fault = fault_of(evidence.job).or(exit.fault);
    }
    if evidence.is_shared {
        // Slurm's own times replace these, unless it has forgotten the job.
        (exit.ended, exit.lasted, exit.usage) = (written, None, exit.usage.plausible());
    }
    exit
}

/// For a run that has begun, and left no word of its end.
fn cut_off(began: Timestamp, usage: Usage, evidence: &Evidence<'_>) -> Verdict {
    let overdue = (evidence.silence >= LATE_WORD).then(|| Fault::new(Cause::Lost, "it has left Slurm without a word"));
    match fault_of(evidence.job).or(overdue) {
        Some(fault) => {
            Verdict::Ended(Exit { usage: usage.plausible(), ..Exit::killed(began, evidence.now, Some(fault)) })
        }
        None => Verdict::Wait,
    }
}

fn unclaimed(evidence: &Evidence<'_>) -> Verdict {
    let Evidence { job, silence, now, .. } = *evidence;
    let Some(id) = job.map(|job| job.id.as_str()).or(evidence.id) else { return Verdict::Missing };
    let unbegun = |cause, reason: String| Exit::without_start(Fault::new(cause, reason), now);
    let (state, reason) = job.map_or(("", ""), |job| (&job.state, &job.reason));
    let is_failed_launch = ["None", "NonZeroExitCode", "RaisedSignal"].iter().any(|start| reason.starts_with(start));
    match state {
        // Somebody has cancelled it while it waited. With nodes, that is how a failed Prolog shows.
        "CANCELLED" if job.is_some_and(|job| job.allocation.is_none()) => {
            Verdict::Ended(Exit::killed(now, now, fault_of(job)))
        }
        // Slurm takes some jobs that no node can hold, and fails them a moment later.
        "FAILED" | "DEADLINE" if !is_failed_launch && !reason.contains("Launch") && !reason.contains("Prolog") => {
            let reason = reason.replace(
                "BadConstraints",
                "no node has the slots, memory or features that it asks for (BadConstraints)",
            );
            Verdict::Ended(unbegun(Cause::Rejected, format!("Slurm job {id} failed before it began: {reason}")))
        }
        _ if !evidence.has_folder => {
            let fault = Fault::new(Cause::Lost, format!("its folder was removed, so Slurm job {id} may have run"));
            Verdict::Ended(Exit::killed(now, now, Some(fault)))
        }
        // Another cluster of a federation may have one that is revoked.
        "COMPLETED" | "REVOKED" if silence < LATE_WORD => Verdict::Wait,
        "" if !evidence.was_listed && silence < LATE_LISTING => Verdict::Wait,
        "" => Verdict::NotBegun(unbegun(Cause::Rejected, format!("Slurm has lost its job {id} before it began"))),
        "COMPLETED" | "FAILED" if is_failed_launch => {
            let needs = evidence.needs;
            let reason =
                format!("Slurm job {id} could not begin; {needs} must be on a file system that the nodes share");
            Verdict::NotBegun(unbegun(Cause::Setup, reason))
        }
        "PENDING" => Verdict::NotBegun(unbegun(Cause::Rejected, format!("Slurm has held its job {id}: {reason}"))),
        _ => Verdict::NotBegun(unbegun(
            Cause::Rejected,
            format!("Slurm job {id} ended in {state} before it began, as when a node's Prolog or boot fails"),
        )),
    }
}

/// The times become Slurm's, and no more CPU time is believed than fits between them.
fn by_slurms_account(exit: Exit, Lease { cpus, start, end }: Lease) -> Exit {
    let Some((start, end)) =
        start.zip(end).filter(|(start, end)| exit.began.is_some() || end.since(*start) >= FREE_TIME)
    else {
        return exit;
    };
    Exit { began: Some(start), ended: end, lasted: None, usage: exit.usage.within(end.since(start), cpus), ..exit }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::run::Status;

    /// It has held two CPUs from second 100 to `end`, if that is given.
    fn job(state: &str, reason: &str, end: Option<i64>) -> Job {
        let (start, id) = (Some(Timestamp::from_seconds(100)), "7".to_owned());
        let allocation = end.map(|end| Lease { cpus: 2, start, end: Some(Timestamp::from_seconds(end)) });
        Job { id, state: state.to_owned(), reason: reason.to_owned(), allocation, ..Job::default() }
    }

    fn outline(evidence: Evidence<'_>) -> String {
        let cause = |exit: Exit| exit.fault.map(|fault| fault.cause);
        match judge(&evidence) {
            Verdict::Ended(exit) => format!("ended {:?}", cause(exit)),
            Verdict::NotBegun(exit) => format!("again, then {:?}", cause(exit)),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn only_a_run_that_surely_never_began_is_submitted_again() {
        for (state, reason, end, has_begun, has_folder, verdict) in [
            ("CANCELLED", "None", Some(100), false, true, "again, then Some(Rejected)"),
            ("PENDING", "launch failed requeued held", None, false, true, "again, then Some(Rejected)"),
            ("BOOT_FAIL", "None", None, false, true, "again, then Some(Rejected)"),
            ("NODE_FAIL", "NodeDown", Some(100), false, true, "again, then Some(Rejected)"),
            ("PREEMPTED", "None", Some(100), false, true, "again, then Some(Rejected)"),
            ("FAILED", "JobLaunchFailure", Some(100), false, true, "again, then Some(Rejected)"),
            ("FAILED", "NonZeroExitCode", Some(100), false, true, "again, then Some(Setup)"),
            ("FAILED", "BadConstraints", None, false, true, "ended Some(Rejected)"),
            ("DEADLINE", "DeadLine", None, false, true, "ended Some(Rejected)"),
            ("CANCELLED", "Resources", None, false, true, "ended Some(Signal)"),
            ("NODE_FAIL", "NodeDown", Some(100), true, true, "ended Some(Lost)"),
            ("COMPLETED", "None", Some(100), false, false, "ended Some(Lost)"),
            ("COMPLETED", "None", Some(100), false, true, "Wait"),
            ("REVOKED", "None", None, false, true, "Wait"),
            ("REVOKED", "None", None, true, true, "Wait"),
        ] {
            let job = job(state, reason, end);
            let evidence = Evidence { job: Some(&job), has_begun, has_folder, ..Evidence::default() };
            assert_eq!(outline(evidence), verdict, "{state} {reason}");
        }
    }

    #[test]
    fn a_job_that_slurm_does_not_list_is_judged_by_its_folder() {
        let unlisted = Evidence { id: Some("7"), has_folder: true, ..Evidence::default() };
        assert_eq!(outline(Evidence { id: None, ..unlisted.clone() }), "Missing");
        assert_eq!(outline(unlisted.clone()), "Wait");
        assert_eq!(outline(Evidence { silence: LATE_LISTING, ..unlisted.clone() }), "again, then Some(Rejected)");
        assert_eq!(outline(Evidence { has_folder: false, ..unlisted.clone() }), "ended Some(Lost)");
        assert_eq!(outline(Evidence { has_begun: true, silence: LATE_WORD, ..unlisted }), "ended Some(Lost)");
    }

    #[test]
    fn slurm_explains_a_run_that_has_failed_or_fallen_silent() {
        let exit = Exit::killed(Timestamp(0), Timestamp(0), None);
        let (succeeded, killed) =
            (Progress::Ended(Exit { status: Status::Exited(0), ..exit.clone() }), Progress::Ended(exit));
        let running = Progress::Running { began: Timestamp(0), usage: None };
        for (word, state, silence, verdict) in [
            (&succeeded, "TIMEOUT", Duration::ZERO, "ended None"),
            (&killed, "FAILED", Duration::ZERO, "ended None"),
            (&killed, "TIMEOUT", Duration::ZERO, "ended Some(Limit)"),
            (&killed, "OUT_OF_MEMORY", Duration::ZERO, "ended Some(Limit)"),
            (&killed, "CANCELLED", Duration::ZERO, "ended Some(Signal)"),
            (&killed, "PREEMPTED", Duration::ZERO, "ended Some(Lost)"),
            (&running, "TIMEOUT", Duration::ZERO, "ended Some(Limit)"),
            (&running, "COMPLETED", Duration::ZERO, "Wait"),
            (&running, "COMPLETED", LATE_WORD, "ended Some(Lost)"),
        ] {
            let (job, word) = (job(state, "None", Some(100)), Some((word.clone(), Timestamp(0))));
            assert_eq!(outline(Evidence { job: Some(&job), word, silence, ..Evidence::default() }), verdict, "{state}");
        }
    }

    #[test]
    fn in_a_shared_spool_an_owners_word_cannot_shorten_a_run() {
        let job = job("COMPLETED", "None", Some(199));
        let usage = Usage { user_time: 1e12, system_time: f64::NAN, byte_seconds: -5.0, ..Usage::default() };
        for began in [None, Some(Timestamp(0))] {
            let (ended, lasted) = (Timestamp(0), Some(Duration::ZERO));
            let word = Progress::Ended(Exit {
                was_refused_memory: false,
                began,
                ended,
                lasted,
                status: Status::Exited(0),
                fault: None,
                usage,
            });
            let evidence =
                Evidence { job: Some(&job), word: Some((word, ended)), is_shared: true, ..Evidence::default() };
            let Verdict::Ended(exit) = judge(&evidence) else { panic!() };
            assert_eq!((exit.wallclock(), exit.usage.cpu(), exit.usage.byte_seconds), (99, 200.0, 0.0));
        }
    }
}
