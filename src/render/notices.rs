//! Notices in Grid Engine's words.

use crate::model::config::Kind;
use crate::model::ending::{Ending, Outcome};
use crate::model::ids::TaskName;
use crate::model::run::Status;
use crate::model::selection::JobName;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::protocol::{Action, Effected, Happened, Notice, Report};
use crate::syntax::config::schema::Schema;
use crate::syntax::join;
use crate::sys::signals;

/// `job 7` or `job-array task 7.3`
fn noun(task: &TaskName) -> String {
    format!("{} {task}", if task.task.is_some() { "job-array task" } else { "job" })
}

fn or_none(list: String) -> String {
    if list.is_empty() { "NONE".to_owned() } else { list }
}

/// In front of a job's name.
fn tasks_of(tasks: &Option<(TaskRange, TaskSet)>) -> String {
    const LONGEST_LIST: usize = 60;
    let Some((array, tasks)) = tasks else { return String::new() };
    match (array.describe(tasks), tasks.count()) {
        (list, 1) => format!("task {list} of "),
        (list, _) if list.len() <= LONGEST_LIST => format!("tasks {list} of "),
        (_, count) => format!("{count} tasks of "),
    }
}

pub fn line(notice: &Notice, Report { user, host, .. }: &Report) -> String {
    match notice {
        Notice::Submitted { job, name, array: None } => format!("Your job {job} (\"{name}\") has been submitted"),
        Notice::Submitted { job, name, array: Some(range) } => {
            format!("Your job-array {job}.{range} (\"{name}\") has been submitted")
        }
        Notice::Warning(text) => format!("warning: {text}"),
        Notice::Unsuitable => "warning: no suitable queues".to_owned(),
        Notice::Verdict { obstacles: None, .. } => "verification: found suitable queue(s)".to_owned(),
        Notice::Verdict { job, obstacles: Some(lines) } => {
            lines.iter().map(|line| format!("Job {job} {line}\n")).collect::<String>()
                + "verification: no suitable queues"
        }
        Notice::NeedsVerifying { url, .. } => format!("the job has yet to pass the JSV script {url}"),
        Notice::Reserved(id) => format!("Your advance reservation {id} has been granted"),
        Notice::Unreserved { id, is_pending: false } => format!("{user} has deleted advance_reservation {id}"),
        Notice::Unreserved { id, is_pending: true } => {
            format!("{user} has registered the advance_reservation {id} for deletion")
        }
        Notice::Node { path, shares: Some(shares) } => format!("setting \n{path}={shares}\nmodified sharetree"),
        Notice::Node { path, shares: None } => format!("removing \n{path}\nmodified sharetree"),
        Notice::NotWaiting => "verification: job is already running or is held".to_owned(),

        Notice::Resumed { job, name, tasks, is_dry_run } => {
            let verb = if *is_dry_run { "Would resume" } else { "Resumed" };
            format!("{verb} {}job {job} (\"{name}\")", tasks_of(tasks))
        }
        Notice::NotResumed { job, tasks, needed } => {
            format!(
                "Left out {}job {job}, which needs job {needed} to succeed; `qspool retry {needed}` resumes both",
                tasks_of(tasks)
            )
        }
        Notice::InFront { job, owner } => format!("Job {job} is now ahead of {owner}'s other jobs"),
        Notice::NothingToResume(job) => format!("No task of job {job} has failed"),

        Notice::Deleted(task) => format!("{user} has deleted {}", noun(task)),
        Notice::DeletedTasks { job, tasks } => format!("{user} has deleted job-array tasks {tasks} of job {job}"),
        Notice::Deleting { task, forced: false } => format!("{user} has registered the {} for deletion", noun(task)),
        Notice::Deleting { task, forced: true } => format!("{user} forced the deletion of {}", noun(task)),
        Notice::AlreadyDeleting(job) => format!("job {job} is already in deletion"),

        Notice::Altered { task, aspect } => format!("modified {aspect} of {}", noun(task)),
        Notice::Assigned { job, aspect, value } => format!("{user}@{host} sets {aspect} of job {job} to {value}"),
        Notice::Predecessors { job, kind, blocking, exited } => {
            let list = if kind.is_task_by_task() { "job id hold array list" } else { "job id hold list" };
            format!(
                "modified {list} of job {job}\n   blocking jobs: {}\n   exited jobs:   {}",
                or_none(join(blocking.iter(), ",")),
                or_none(exited.join(","))
            )
        }

        Notice::Task { task, action: Action::ClearError, result: Effected::AlreadySo } => {
            format!("J{} is not in error state", &noun(task)[1..])
        }
        Notice::Task { task, action: Action::ClearError, .. } => {
            format!("{user}@{host} cleared error state of {}", noun(task))
        }
        Notice::Task { task, action, result: Effected::Changed } => {
            format!("{user} - {} {}", state(*action), noun(task))
        }
        Notice::Task { task, action, result: Effected::AlreadySo } => {
            format!("{user} - {} is already {}", noun(task), state(*action))
        }
        Notice::Task { task, action: Action::Suspend, result: Effected::Forced } => {
            format!("{user} - forced suspension of {}", noun(task))
        }
        Notice::Task { task, result: Effected::Forced, .. } => format!("{user} - forced enabling of {}", noun(task)),
        Notice::Rescheduled { task, host, forced } => {
            format!("{} rescheduling of {} on host {host}", if *forced { "Forced" } else { "Pushed" }, noun(task))
        }
        Notice::NotRestartable(task) => format!("The {} is not restartable", noun(task)),
        Notice::NotStarted(task) => {
            format!("Modify operation can not be applied on {} in pending/hold state", noun(task))
        }
        Notice::Queue { instance, action: Action::Purge, .. } => format!("{user}@{host} purged queue \"{instance}\""),
        Notice::Queue { instance, action, result: Effected::Changed } => {
            format!("{user}@{host} changed state of \"{instance}\" ({})", state(*action))
        }
        Notice::Queue { instance, action, result: Effected::Forced } => {
            format!("{user}@{host} forced state change of \"{instance}\" ({})", state(*action))
        }
        Notice::Queue { instance, action, result: Effected::AlreadySo } => {
            format!("Queue instance \"{instance}\" is already in the specified state: {}", state(*action))
        }

        Notice::Object { kind, name, happened } => object(*kind, name, *happened, &format!("{user}@{host}")),
        Notice::Member { user, set, join: true, result: Effected::AlreadySo } => {
            format!("\"{user}\" is already in access list \"{set}\"")
        }
        Notice::Member { user, set, join: true, .. } => format!("added \"{user}\" to access list \"{set}\""),
        Notice::Member { user, set, result: Effected::AlreadySo, .. } => {
            format!("user \"{user}\" is not in access list \"{set}\"")
        }
        Notice::Member { user, set, .. } => format!("deleted user \"{user}\" from access list \"{set}\""),
        Notice::Remark(text) | Notice::Denied(text) => text.clone(),

        // `protocol::decode_answer` has replaced these by what they stand for.
        Notice::EachTask { .. } | Notice::AsBefore { .. } => String::new(),

        Notice::NoSuchJob { job, .. } => format!("denied: job \"{job}\" does not exist"),
        Notice::NoSuchTasks { job, tasks } if tasks.count() == 1 => {
            format!("job \"{job}\" task \"{}\" does not exist", tasks.first)
        }
        Notice::NoSuchTasks { job, tasks } => format!("job \"{job}\" task id range \"{tasks}\" comprises no tasks"),
        Notice::NoJobsOf(users) => format!("There is no job registered for the following users: {}", users.join(",")),
        Notice::NoSuchQueue(name) => format!("invalid queue \"{name}\""),
        Notice::NoSuchQueueOrJob(name) => format!("invalid queue or job \"{name}\""),
    }
}

/// `qdel` has words of its own for a name that matches nothing.
pub fn line_for_qdel(notice: &Notice, report: &Report) -> String {
    match notice {
        Notice::NoSuchJob { job: JobName::Pattern(name), users } => {
            format!("The job {name} of user(s) {} does not exist", users.join(","))
        }
        _ => line(notice, report),
    }
}

pub fn line_for_qalter(notice: &Notice, report: &Report) -> String {
    match notice {
        Notice::NoJobsOf(users) => format!("The job * of user(s) {} does not exist", users.join(",")),
        _ => line(notice, report),
    }
}

pub fn line_for_qresub(notice: &Notice, report: &Report) -> String {
    match notice {
        Notice::NoSuchJob { job, .. } => format!("job \"{job}\" does not exist"),
        _ => line(notice, report),
    }
}

fn state(action: Action) -> &'static str {
    match action {
        Action::Disable => "disabled",
        Action::Enable => "enabled",
        Action::Suspend => "suspended",
        Action::Unsuspend => "unsuspended",
        Action::ClearError | Action::Reschedule | Action::Purge => "no error",
    }
}

fn object(kind: Kind, name: &str, happened: Happened, actor: &str) -> String {
    let list = match (kind, happened) {
        (Kind::Complex, Happened::Removed) => "complex",
        (Kind::HostGroup, Happened::Removed) => "host group entry",
        (Kind::Host, Happened::Removed) => "execution host",
        _ => Schema::of(kind).noun,
    };
    match (kind, happened) {
        (Kind::ShareTree, Happened::Removed) => format!("{actor} removed sharetree list"),
        (Kind::ShareTree, _) => "changed sharetree".to_owned(),
        (Kind::Scheduler, _) => "changed scheduler configuration".to_owned(),
        (Kind::AdminHost | Kind::SubmitHost, Happened::Added) => format!("{name} added to {list} list"),
        (_, Happened::Added) => format!("{actor} added \"{name}\" to {list} list"),
        (_, Happened::Modified | Happened::Edited) => format!("{actor} modified \"{name}\" in {list} list"),
        (_, Happened::Removed) => format!("{actor} removed \"{name}\" from {list} list"),
    }
}

/// What `qsub -sync y` says of one task, and the status that it makes `qsub` exit with.
pub fn ending(task: TaskName, ending: &Ending) -> (String, u8) {
    match &ending.outcome {
        Outcome::Withdrawn | Outcome::Ran { deleted: true, .. } => (format!("Unable to run job {task}"), 1),
        Outcome::Failed { reason, .. } => (format!("Unable to run job {task}: {reason}"), 1),
        Outcome::Ran { status: Status::Exited(code), .. } => {
            (format!("Job {task} exited with exit code {code}."), *code)
        }
        Outcome::Ran { status: Status::Signalled(signal), .. } => {
            (format!("Job {task} exited because of signal SIG{}", signals::short_name(*signal)), 1)
        }
    }
}

/// With the cause that `qspool list` gives, which Grid Engine's lines leave out.
pub fn ending_with_cause(task: TaskName, ended: &Ending) -> (String, u8) {
    let (line, status) = ending(task, ended);
    let cause = match (&ended.outcome, &ended.error) {
        (Outcome::Withdrawn, Some(error)) => format!("it was deleted in the error state: {error}"),
        (Outcome::Withdrawn | Outcome::Ran { deleted: true, .. }, _) => "it was deleted".to_owned(),
        (Outcome::Ran { reason: Some(reason), .. }, _) => reason.clone(),
        _ => return (line, status),
    };
    let line = if line.ends_with('.') { format!("{line} It failed: {cause}") } else { format!("{line}: {cause}") };
    (line, status)
}

pub fn old_membership_stays(error: &dyn std::fmt::Display) -> Notice {
    Notice::Warning(format!("this machine is now the master, but its commands may still go to the old one: {error}"))
}

pub fn possible_assignment(slots: u32) -> Notice {
    Notice::Remark(format!("verification: found possible assignment with {slots} slots"))
}

pub fn host_exists(kind: Kind, name: &str, has_other_options: bool) -> Notice {
    let difference = if has_other_options { ", and keeps the options that it was added with" } else { "" };
    Notice::Remark(super::denials::already_exists(kind, name) + difference)
}

/// For a retry of an array.
pub fn only_failed_tasks(array: TaskRange, tasks: &TaskSet) -> Notice {
    Notice::Remark(format!("It has only the tasks that failed: {}", array.describe(tasks)))
}
