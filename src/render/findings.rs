//! What `qspool why` has found, as plain sentences with the commands that would help.

use indexmap::IndexSet;

use super::advice::Advisor;
use super::waiting;
use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::finding::{Detail, End, Finding, MOST_SPELT_OUT, Omitted, Point, WaitReason};
use crate::model::holds::Holds;
use crate::model::ids::{JobId, TaskName};
use crate::model::job::{DependencyKind, Suspension};
use crate::model::refusal::Refusal;
use crate::model::run::Status;
use crate::model::value::Value;
use crate::syntax::{format, join};
use crate::sys::signals;

/// Each once. A job that has left the spool needs no demand.
pub fn points(findings: &[Finding], job: JobId, demand: &Demand, cluster: &Cluster) -> Vec<Point> {
    let mut points = IndexSet::new();
    for finding in findings {
        match finding {
            Finding::Obstacles(horizon, refusals) => {
                points.extend(advice(&Advisor { cluster, job, demand, horizon: *horizon }, refusals))
            }
            _ => points.extend(point(finding, job)),
        }
    }
    points.into_iter().collect()
}

fn advice(advisor: &Advisor<'_>, refusals: &[(Refusal, Detail)]) -> Vec<Point> {
    let advise = |(refusal, found): &(Refusal, Detail)| advisor.advise(refusal, detail(found, advisor.cluster));
    let mut points = Vec::from_iter(refusals.iter().filter_map(advise).collect::<IndexSet<_>>());
    if points.len() > MOST_SPELT_OUT + 1 {
        let rest = points.split_off(MOST_SPELT_OUT).len();
        points.push(Point::new(format!("And {rest} more reasons, which `qstat -j {}` lists.", advisor.job)));
    }
    points
}

fn detail(detail: &Detail, cluster: &Cluster) -> Option<String> {
    match detail {
        Detail::None => None,
        Detail::Counters(counters) => {
            let counters = counters.iter().map(|(id, used, limit)| {
                let complex = &cluster.complexes[*id];
                let [used, limit] = [used, limit].map(|number| format::value(complex.kind, &Value::Number(*number)));
                format!("{used} of {limit} {}", complex.name)
            });
            Some(join(counters, ", "))
        }
        Detail::Unreachable(why) => Some(waiting::unreachable(why)),
        Detail::QueueError(why) => Some(why.clone()),
    }
}

fn subject(task: &TaskName) -> String {
    task.task.map_or("It".to_owned(), |task| format!("Task {task}"))
}

fn point(finding: &Finding, id: JobId) -> Option<Point> {
    let cured = |text: String, cure: String| Point::new(text).cured_by(cure);
    Some(match finding {
        Finding::TasksWait(array, tasks) => Point::new(format!("These tasks wait: {:.200}.", array.describe(tasks))),
        Finding::InError(reason) => cured(
            format!("It is in the error state: {}.", reason.cause.trim_start_matches("error: ")),
            format!("qmod -cj {id}"),
        ),
        Finding::Held(kind) => {
            let (whose, option) = match *kind {
                Holds::OPERATOR => ("an operator's", "-h o "),
                Holds::SYSTEM => ("a manager's", "-h s "),
                _ => ("a user's", ""),
            };
            cured(format!("It is under {whose} hold."), format!("qrls {option}{id}"))
        }
        Finding::WaitsFor { job, name, kind, is_hopeless } => {
            let how = match kind {
                DependencyKind::End => "to end",
                DependencyKind::Success => "to succeed",
                DependencyKind::EachTask => "task by task",
            };
            let outlook = if *is_hopeless { " That job can never run, as things are configured." } else { "" };
            cured(format!("It waits for job {job} ({name}) {how}.{outlook}"), format!("qspool why {job}"))
        }
        Finding::StartTime(start) => Point::new(format!("It may not start before {}.", format::listing_time(*start))),
        Finding::CanNeverRun => Point::new("It can never run, as things are configured."),
        Finding::Obstacles(..) => return None,
        Finding::TaskLimit(own) => {
            let limit = own.map_or("max_aj_instances".to_owned(), |limit| format!("-tc {limit}"));
            cured(format!("As many of its tasks run as {limit} allows."), format!("qalter -tc MORE {id}"))
        }
        Finding::Deferred(deferral) => Point::new(format!("It {}.", waiting::reason(WaitReason::Deferred(*deferral)))),
        Finding::Resting => Point::new("A run of it has come back, and it rests for some seconds before the next try.")
            .cured_by(format!("qacct -j {id}")),
        Finding::ManualMode => {
            Point::new("The scheduler is in manual mode, so nothing starts by itself.").cured_by("qspool dispatch")
        }
        Finding::StartsNext => Point::new("Nothing stands in its way, so it starts with the next pass."),
        Finding::Ahead(_, None) => Point::new("It can run some day. No job is ahead of it."),
        Finding::Ahead(1, Some(first)) => Point::new(format!("It can run some day. Job {first} is ahead of it.")),
        Finding::Ahead(count, Some(first)) => {
            Point::new(format!("It can run some day. {count} jobs are ahead of it, the first being job {first}."))
        }

        Finding::Remote(run) => Point::new(format!("The {}.", waiting::remote_run(run))),
        Finding::Stopping(task) => cured(format!("{} is being stopped.", subject(task)), format!("qdel -f {task}")),
        Finding::Suspended(task, Suspension::Job, _) => {
            cured(format!("{} is suspended.", subject(task)), format!("qmod -usj {task}"))
        }
        Finding::Suspended(task, Suspension::Queue, instance) => {
            Point::new(format!("{} is suspended with its queue {instance}.", subject(task)))
        }
        Finding::Suspended(task, Suspension::Threshold, instance) => {
            Point::new(format!("{} is suspended while {instance} is overloaded.", subject(task)))
        }
        Finding::Running(task, instance, since) => Point::new(format!(
            "{} has been running in {instance} since {}.",
            subject(task),
            format::listing_time(*since)
        )),

        Finding::Ended { how, tasks, at } => {
            let text = match tasks {
                Some((array, tasks)) => format!("Tasks {:.200}: {}.", array.describe(tasks), end(how)),
                None => format!("It ended at {}: {}.", format::listing_time(*at), end(how)),
            };
            if how.is_worth_retrying() {
                cured(text, format!("qspool submit --retry-failed {id}"))
            } else {
                Point::new(text)
            }
        }
        Finding::More(count, Omitted::Runs) => Point::new(format!("And {count} more tasks run.")),
        Finding::More(count, Omitted::Predecessors) => Point::new(format!("And {count} more jobs must end first.")),
        Finding::More(count, Omitted::Ends) => Point::new(format!("And {count} more kinds of end.")),
    })
}

fn end(how: &End) -> String {
    match how {
        End::Withdrawn => "deleted before it ran".to_owned(),
        End::NeverRan(reason) => format!("never ran, since {reason}"),
        End::DeletedWhileRunning => "deleted while it ran".to_owned(),
        End::Spoiled { reason, .. } => format!("failed: {reason}"),
        End::Exited(Status::Exited(0)) => "succeeded".to_owned(),
        End::Exited(Status::Exited(code)) => format!("failed with exit status {code}"),
        End::Exited(Status::Signalled(signal)) => format!("killed by SIG{}", signals::short_name(*signal)),
    }
}
