//! What `qspool why` has found, as plain sentences with the commands that would help.

use indexmap::IndexSet;

use super::advice::Advisor;
use super::asker::{Asker, Right};
use super::{ends, waiting};
use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::finding::{Detail, End, Finding, MOST_SPELT_OUT, Omitted, Point, WaitReason};
use crate::model::holds::Holds;
use crate::model::ids::{JobId, TaskName};
use crate::model::job::{DependencyKind, Suspension};
use crate::model::refusal::{Horizon, Refusal};
use crate::model::run::Status;
use crate::model::value::Value;
use crate::syntax::{format, join, messages};
use crate::sys::signals;

/// Each once. A job that has left the spool needs no demand.
pub fn points(findings: &[Finding], job: JobId, demand: &Demand, cluster: &Cluster, asker: Asker<'_>) -> Vec<Point> {
    let mut points = IndexSet::new();
    for finding in findings {
        match finding {
            Finding::Obstacles(horizon, refusals) => {
                points.extend(advice(&Advisor { cluster, job, demand, horizon: *horizon, asker }, refusals))
            }
            _ => points.extend(point(finding, job, asker)),
        }
    }
    points.into_iter().collect()
}

fn advice(advisor: &Advisor<'_>, refusals: &[(Refusal, Detail)]) -> Vec<Point> {
    let advise = |(refusal, found): &(Refusal, Detail)| match (refusal, found) {
        (Refusal::Closed(instance, _), Detail::LoadAdjustments) => Some(advisor.load_adjustments(*instance)),
        (Refusal::Closed(instance, _), Detail::Drained(note)) => Some(advisor.drained(*instance, note)),
        _ => advisor.advise(refusal, detail(found, advisor.cluster)),
    };
    let mut points = Vec::from_iter(refusals.iter().filter_map(advise).collect::<IndexSet<_>>());
    if points.len() > MOST_SPELT_OUT + 1 {
        let rest = points.split_off(MOST_SPELT_OUT).len();
        let is_listed = advisor.cluster.policy.job_info && advisor.horizon == Horizon::Now;
        let place = if is_listed { format!(", which `qstat -j {}` lists", advisor.job) } else { String::new() };
        points.push(Point::new(format!("And {rest} more reasons{place}.")));
    }
    points
}

fn detail(detail: &Detail, cluster: &Cluster) -> Option<String> {
    match detail {
        Detail::None | Detail::LoadAdjustments => None,
        Detail::Counters(counters) => {
            let counters = counters.iter().map(|(id, used, limit)| {
                let complex = &cluster.complexes[*id];
                let [used, limit] = [used, limit].map(|number| format::value(complex.kind, &Value::Number(*number)));
                format!("{used} of {limit} {}", complex.name)
            });
            Some(join(counters, ", "))
        }
        Detail::Unreachable(why) => Some(waiting::unreachable(why)),
        Detail::Disabled(note) | Detail::Drained(note) => Some(super::maintenance::note(note)),
        Detail::QueueError(why) => Some(why.clone()),
    }
}

fn subject(task: &TaskName) -> String {
    task.task.map_or("It".to_owned(), |task| format!("Task {task}"))
}

fn point(finding: &Finding, id: JobId, asker: Asker<'_>) -> Option<Point> {
    let cured = |text: String, cure: String| asker.point(text, Right::OwnerOrOperator, cure);
    Some(match finding {
        Finding::TasksWait(array, tasks) => Point::new(format!("These tasks wait: {:.200}.", array.describe(tasks))),
        Finding::InError(reason) => cured(
            format!("It is in the error state: {}.", reason.cause.trim_start_matches("error: ")),
            format!("qmod -cj {id}"),
        ),
        Finding::Held(kind) => {
            let (whose, option, right) = match *kind {
                Holds::OPERATOR => ("an operator's", "-h o ", Right::Operator),
                Holds::SYSTEM => ("a manager's", "-h s ", Right::Manager),
                _ => ("a user's", "", Right::OwnerOrOperator),
            };
            asker.point(format!("It is under {whose} hold."), right, format!("qrls {option}{id}"))
        }
        Finding::WaitsFor { job, tasks, name, kind, is_hopeless } => {
            let how = match kind {
                DependencyKind::End => "to end",
                DependencyKind::Success => "to succeed",
                DependencyKind::EachTask => "task by task",
                DependencyKind::EachTaskSuccess => "to succeed task by task",
            };
            let outlook = if *is_hopeless { " That job can never run, as things are configured." } else { "" };
            let part = match tasks {
                Some(range) if range.count() == 1 => format!("task {} of ", range.task_at(0)),
                Some(range) => format!("tasks {range} of "),
                None => String::new(),
            };
            Point::new(format!("It waits for {part}job {job} ({name}) {how}.{outlook}"))
                .cured_by(format!("qspool why {job}"))
        }
        Finding::StartTime(start) => Point::new(format!("It may not start before {}.", format::listing_time(*start))),
        Finding::CanNeverRun => Point::new("It can never run, as things are configured."),
        Finding::Obstacles(..) => return None,
        Finding::QueueWithoutHosts(queue) => asker.point(
            format!("Queue {queue} has no hosts."),
            Right::Manager,
            format!("qconf -aattr queue hostlist HOST {queue}"),
        ),
        Finding::NoInstance => Point::new("No queue that it may use is on any host.").cured_by("qstat -f"),
        Finding::TaskLimit(Some(own)) => {
            cured(format!("As many of its tasks run as -tc {own} allows."), format!("qalter -tc MORE {id}"))
        }
        Finding::TaskLimit(None) => asker.point(
            "As many of its tasks run as max_aj_instances allows.".to_owned(),
            Right::Manager,
            "qconf -mconf".to_owned(),
        ),
        Finding::Deferred(deferral) => Point::new(format!("It {}.", waiting::reason(WaitReason::Deferred(*deferral)))),
        Finding::AwaitsOtherTasks => cured(
            "Its tasks must start together, and some of them are held.".to_owned(),
            format!("qalter -tcon n {id}"),
        ),
        Finding::Resting => {
            Point::new("It has just been queued again, and pauses for some seconds before the next try.")
                .cured_by(format!("qacct -j {id}"))
        }
        Finding::Retried { attempt, attempts, end_of_pause, raised } => {
            let when = end_of_pause.map_or(String::new(), |end| format!(", not before {}", format::listing_time(end)));
            let more = if raised.is_empty() { String::new() } else { format!(" It asks for {}.", join(raised, ",")) };
            Point::new(format!("It has failed, and waits for attempt {attempt} of {attempts}{when}.{more}"))
                .cured_by(format!("qacct -j {id}"))
        }
        Finding::AwaitsVictims(tasks) => Point::new(format!(
            "It starts once job {} {} made way. That room is kept for it.",
            join(tasks, " and job "),
            if tasks.len() == 1 { "has" } else { "have" }
        )),
        Finding::MayPreempt(queues, after) => {
            let age = format!(" that have run for {}", format::clock(after.as_secs_f64()));
            Point::new(format!(
                "It pushes jobs out of {} as soon as that lets it start, but only rerunnable ones{}.",
                queues.join(" and "),
                if after.is_zero() { "" } else { &age }
            ))
        }
        Finding::Worker(worker) => Point::new(super::workers::sentence(worker)),
        Finding::WorkersAreOthers(host, most) => {
            Point::new(format!("Other users have all {most} workers of {host}.")).cured_by("qspool host list")
        }
        Finding::WorkersFail(streak) => Point::new(format!("{}.", super::workers::streak(streak))),
        Finding::MakingWay(task) => Point::new(format!("{} is being pre-empted, and will run again.", subject(task))),
        Finding::ManualMode => asker.point(
            "The scheduler is in manual mode, so nothing starts by itself.".to_owned(),
            Right::Manager,
            "qspool dispatch".to_owned(),
        ),
        Finding::FirstInLine => Point::new("It is first in line, and room is reserved for it."),
        Finding::BehindReservation(job, Some(start)) => Point::new(format!(
            "Room is reserved for job {job} from {}. Only jobs that are expected to end by then may use it.",
            format::listing_time(*start)
        )),
        Finding::BehindReservation(job, None) => {
            Point::new(format!("Room is reserved for job {job}. Only jobs with a time limit may use it meanwhile."))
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

        Finding::Ended { how, tasks, at, peak, can_be_retried, needed } => {
            let mut text = match tasks {
                Some((array, tasks)) => format!("Tasks {:.200}: {}.", array.describe(tasks), end(how)),
                None => format!("It ended at {}: {}.", format::listing_time(*at), end(how)),
            };
            if let Some((what, used)) = peak {
                text += &format!(" The peak of {} was {}.", ends::limited(*what), ends::amount(*what, *used));
            }
            if how.is_worth_retrying() && *can_be_retried {
                asker.point(text, Right::Owner, format!("qspool retry {id}"))
            } else if matches!(how, End::Spoiled { is_over_limit: true, .. }) && peak.is_some() {
                let more =
                    if *can_be_retried && asker.is_owner { " `qspool retry -l` takes a larger request." } else { "" };
                Point::new(text + more).cured_by(format!("qspool efficiency {id}"))
            } else if let Some(needed) = needed {
                Point::new(text).cured_by(format!("qspool why {needed}"))
            } else {
                Point::new(text)
            }
        }
        Finding::Lines(task, line, 1) => Point::new(format!("{} has the line: {line:.200}", subject(task))),
        Finding::Lines(task, first, count) => {
            Point::new(format!("{} has {count} lines, and the first is: {first:.200}", subject(task)))
        }
        Finding::AddressSpace(bytes) => Point::new(format!(
            "h_vmem limited its address space to {}. A program that is refused memory may crash like this.",
            format::size(*bytes, 3)
        )),
        Finding::Logged(event) => {
            Point::new(format!("At {}, {}.", format::listing_time(event.time), messages::sentence(event)))
        }
        Finding::More(count, Omitted::Runs) => Point::new(format!("And {count} more tasks run.")),
        Finding::More(count, Omitted::Predecessors) => Point::new(format!("And {count} more jobs must end first.")),
        Finding::More(count, Omitted::Ends) => Point::new(format!("And {count} more kinds of end.")),
        Finding::More(count, Omitted::Workers) => Point::new(format!("And {count} more workers.")),
    })
}

fn end(how: &End) -> String {
    match how {
        End::Withdrawn(None) => "deleted before it ran".to_owned(),
        End::Withdrawn(Some(error)) => format!("deleted in the error state: {error}"),
        End::NeverRan(reason) => format!("never ran, since {reason}"),
        End::DeletedWhileRunning => "deleted while it ran".to_owned(),
        End::DeletedBetweenRuns => "deleted while it waited to run again".to_owned(),
        End::Spoiled { reason, .. } => format!("failed: {reason}"),
        End::Exited(Status::Exited(0)) => "succeeded".to_owned(),
        End::Exited(Status::Exited(code)) => format!("failed with exit status {code}"),
        End::Exited(Status::Signalled(signal)) => format!("killed by SIG{}", signals::short_name(*signal)),
    }
}
