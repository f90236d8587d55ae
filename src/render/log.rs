//! The lines of the scheduler's log.

use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

use crate::model::ids::{JobId, RunId, TaskName};
use crate::model::run::Exit;
use crate::model::time::Timestamp;
use crate::sched::Counts;
use crate::syntax::format;
use crate::sys;

/// What went wrong without failing a request.
pub enum Trouble<'a> {
    Sensor { program: &'a str, error: &'a io::Error },
    SensorOnHost { program: &'a str, host: &'a str, error: &'a str },
    Shortage { host: &'a str, most_runs: usize, reason: &'a str },
    SubmittedAgain { task: TaskName, reason: &'a str },
    UnknownRun { run: RunId, host: &'a str },
    MailNotSent { mailer: &'a str, subject: &'a str, error: &'a io::Error },
    EndCommand { job: JobId, exit: &'a Exit },
    FilesTakenAway,
}

impl Display for Trouble<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Trouble::Sensor { program, error } => write!(f, "load sensor {program}: {}", sys::describe(error)),
            Trouble::SensorOnHost { program, host, error } => {
                write!(f, "load sensor {program} on {host}: {}", error.replace(char::is_control, " "))
            }
            Trouble::Shortage { host, most_runs, reason } => {
                write!(f, "{host} takes at most {most_runs} jobs for now: {reason}")
            }
            Trouble::SubmittedAgain { task, reason } => write!(f, "job {task} is submitted again: {reason}"),
            Trouble::UnknownRun { run, host } => {
                write!(
                    f,
                    "job {}.{} on {host} is not in the backup; it runs on, and is not accounted for",
                    run.job, run.task
                )
            }
            Trouble::MailNotSent { mailer, subject, error } => {
                write!(f, "the mail {subject:?} was not sent: mailer {mailer}: {}", sys::describe(error))
            }
            Trouble::EndCommand { job, exit } => {
                write!(f, "the -on_end command of job {job} {}", super::ends::of_command(exit))
            }
            Trouble::FilesTakenAway => f.write_str("the spool's socket or lock was taken away, and is made anew"),
        }
    }
}

pub fn error(now: Timestamp, host: &str, error: &dyn Display) -> String {
    format!("{}|schedd|{host}|E|{error}\n", format::listing_time(now))
}

/// Of a pass that took so long to decide, and so long through its commit.
pub fn profile(
    now: Timestamp,
    host: &str,
    counts: Counts,
    started: usize,
    decided: Duration,
    whole: Duration,
) -> String {
    let Counts { sequential, with_soft_requests, parallel, reserving, categories } = counts;
    let head = format!("{}|schedd|{host}|P|PROF:", format::listing_time(now));
    let (jobs, decided, whole) =
        (sequential + with_soft_requests + parallel, decided.as_secs_f64(), whole.as_secs_f64());
    format!(
        "{head} job dispatching took {decided:.3} s ({sequential} fast, {with_soft_requests} comp, {parallel} pe, {reserving} res)\n\
         {head} schedd run took: {whole:.6} s (jobs: {jobs}, categories: {categories}, started: {started})\n"
    )
}
