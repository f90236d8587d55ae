//! What the event log says, and `qspool events`.

use std::collections::HashSet;
use std::fmt;

use super::ends;
use super::form::json;
use crate::model::config::{Kind, Mode, Object};
use crate::model::event::{Event, EventKind, EventNumber, Party};
use crate::model::ids::{InstanceName, JobId, ReservationId};
use crate::model::job::Job;
use crate::model::maintenance::Drain;
use crate::model::queue::Condition;
use crate::model::run::Exit;
use crate::model::tasks::TaskSet;
use crate::model::time::Timestamp;
use crate::protocol::Action;
use crate::syntax::config::schema::Schema;
use crate::syntax::{format, items, join, messages, setting_path};

/// Both limits are in characters.
const LONGEST_TEXT: usize = 2000;
const LONGEST_VALUE: usize = 400;

/// A job, or some of its tasks, as the log names them.
#[derive(Clone)]
pub struct Tasks {
    party: Party,
    words: String,
}

impl Tasks {
    pub fn of(job: &Job, tasks: &TaskSet) -> Tasks {
        let which = job.attributes.array.map_or(String::new(), |array| format!(".{:.100}", array.describe(tasks)));
        Tasks::named(job, &which)
    }

    pub fn all_of(job: &Job) -> Tasks {
        Tasks::named(job, "")
    }

    fn named(job: &Job, which: &str) -> Tasks {
        let words = format!("job {}{which} ({}) of {}", job.id, job.attributes.name, job.demand.owner);
        Tasks { party: Party { job: job.id, owner: job.demand.owner.clone() }, words }
    }

    pub fn whole(job: JobId, owner: &str) -> Tasks {
        Tasks { party: Party { job, owner: owner.to_owned() }, words: format!("job {job} of {owner}") }
    }
}

impl fmt::Display for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

pub enum Happening<'a> {
    ObjectAdded(Kind, &'a Object),
    ObjectChanged {
        kind: Kind,
        old: &'a Object,
        new: &'a Object,
    },
    ObjectRemoved(Kind, &'a str),
    QuotaSetsReordered,
    ModeSet(Mode),
    UsageCleared(&'a [String]),
    StatisticsReset,
    CacheSampling {
        is_on: bool,
    },
    GpusFound(&'a str, &'a [String]),
    TookOver,
    QueueSwitched {
        instance: &'a InstanceName,
        action: Action,
        reason: Option<&'a str>,
    },
    QueueError(&'a InstanceName, &'a str),
    /// By its calendar or its thresholds.
    QueueCondition {
        instance: &'a InstanceName,
        condition: Condition,
        holds: bool,
    },
    HostLost(&'a str, &'a str),
    HostBack(&'a str),
    WorkerLost {
        user: &'a str,
        why: &'a str,
    },
    Drained(&'a str, &'a Drain),
    Resumed(&'a str),
    Deleted {
        tasks: Tasks,
        is_forced: bool,
    },
    Rescheduled(Tasks),
    Preempted {
        victim: Tasks,
        claimant: Tasks,
        queue: &'a str,
    },
    ReservationEnded(Tasks, ReservationId),
    /// With the reason.
    Killed(Tasks, &'a str),
    Lost(Tasks, &'a str),
    GivenUp {
        tasks: Tasks,
        host: &'a str,
        runs_again: bool,
    },
    HookFailed(Tasks, &'a str),
    EndCommandFailed(Tasks, &'a Exit),
    SensorFailed {
        program: &'a str,
        error: &'a str,
    },
    MailFailed {
        tasks: Option<Tasks>,
        problem: &'a str,
    },
}

impl Happening<'_> {
    pub fn into_event(self, time: Timestamp, user: Option<&str>, host: &str) -> Event {
        let (kind, parties) = self.subject();
        let mut text = self.words(user.is_some());
        if let Some((end, _)) = text.char_indices().nth(LONGEST_TEXT) {
            text.replace_range(end.., "...");
        }
        Event { time, kind, user: user.map(str::to_owned), host: host.to_owned(), parties, text }
    }

    fn subject(&self) -> (EventKind, Vec<Party>) {
        use Happening::*;
        let about = |kind, tasks: &Tasks| (kind, vec![tasks.party.clone()]);
        match self {
            ObjectAdded(..)
            | ObjectChanged { .. }
            | ObjectRemoved(..)
            | QuotaSetsReordered
            | ModeSet(_)
            | UsageCleared(_)
            | StatisticsReset
            | CacheSampling { .. }
            | GpusFound(..) => (EventKind::Configuration, Vec::new()),
            QueueSwitched { .. } | QueueError(..) | QueueCondition { .. } => (EventKind::Queue, Vec::new()),
            TookOver | HostLost(..) | HostBack(_) | WorkerLost { .. } | Drained(..) | Resumed(_) => {
                (EventKind::Host, Vec::new())
            }
            Preempted { victim, claimant, .. } => {
                (EventKind::Preemption, vec![victim.party.clone(), claimant.party.clone()])
            }
            Deleted { tasks, .. } => about(EventKind::Deletion, tasks),
            Rescheduled(tasks)
            | ReservationEnded(tasks, _)
            | Killed(tasks, _)
            | Lost(tasks, _)
            | GivenUp { tasks, .. } => about(EventKind::Kill, tasks),
            HookFailed(tasks, _) | EndCommandFailed(tasks, _) => about(EventKind::Hook, tasks),
            SensorFailed { .. } => (EventKind::Hook, Vec::new()),
            MailFailed { tasks, .. } => (EventKind::Mail, tasks.iter().map(|tasks| tasks.party.clone()).collect()),
        }
    }

    fn words(&self, has_user: bool) -> String {
        match self {
            Happening::ObjectAdded(kind, object) => {
                let fields = object.fields.iter().map(|(key, value)| format!("{key} {value:.LONGEST_VALUE$}"));
                format!("added {}{}", named(*kind, &object.name), detail(&join(fields, "; ")))
            }
            Happening::ObjectChanged { kind, old, new } => {
                format!("changed {}{}", named(*kind, &new.name), detail(&changed_fields(*kind, old, new)))
            }
            Happening::ObjectRemoved(kind, name) => format!("removed {}", named(*kind, name)),
            Happening::QuotaSetsReordered => "changed the order of the resource quota sets".to_owned(),
            Happening::ModeSet(Mode::Auto) => "set the scheduler to auto".to_owned(),
            Happening::ModeSet(Mode::Manual) => "set the scheduler to manual".to_owned(),
            Happening::UsageCleared([]) => "cleared everybody's usage".to_owned(),
            Happening::UsageCleared(users) => format!("cleared the usage of {}", users.join(", ")),
            Happening::StatisticsReset => "reset the statistics".to_owned(),
            Happening::CacheSampling { is_on } => {
                format!("turned cache sampling {}", if *is_on { "on" } else { "off" })
            }
            Happening::GpusFound(host, []) => format!("host {host} has no GPU any more"),
            Happening::GpusFound(host, ids) => format!("host {host} has the GPUs {}", ids.join(" ")),
            Happening::TookOver => "made this machine the master".to_owned(),
            Happening::QueueSwitched { instance, action, reason } => {
                format!("{} queue {instance}{}", done(*action), detail(reason.unwrap_or_default()))
            }
            Happening::QueueError(instance, why) => format!("queue {instance} is in the error state: {why}"),
            Happening::QueueCondition { instance, condition, holds } => {
                format!("queue {instance} is {}{}", if *holds { "" } else { "no longer " }, state(*condition))
            }
            Happening::HostLost(host, why) => format!("host {host} cannot be reached: {why}"),
            Happening::Drained(host, Drain { note, at }) => {
                let when = at.map_or(String::new(), |at| format!(" from {} on", format::listing_time(at)));
                format!("drained host {host}{when}{}", detail(note.reason.as_deref().unwrap_or_default()))
            }
            Happening::WorkerLost { user, why } => format!("a worker of {user} has failed: {why}"),
            Happening::Resumed(host) => format!("resumed host {host}"),
            Happening::HostBack(host) => format!("host {host} can be reached again"),
            Happening::Deleted { tasks, is_forced } => {
                format!("deleted {tasks}{}", if *is_forced { " by force" } else { "" })
            }
            Happening::Preempted { victim, claimant, queue } => {
                format!("{victim} was pre-empted: it makes way for {claimant} in {queue}")
            }
            Happening::Rescheduled(tasks) => format!("rescheduled {tasks}"),
            Happening::ReservationEnded(tasks, id) if has_user => {
                format!("deleted {tasks} with advance reservation {id}")
            }
            Happening::ReservationEnded(tasks, id) => {
                format!("{tasks} was killed at the end of advance reservation {id}")
            }
            Happening::Killed(tasks, reason) => format!("{tasks} was killed: {reason}"),
            Happening::Lost(tasks, reason) => format!("{tasks} was lost: {reason}"),
            Happening::GivenUp { tasks, host, runs_again } => {
                format!(
                    "{tasks} was {}, since host {host} cannot be reached",
                    if *runs_again { "rescheduled" } else { "deleted" }
                )
            }
            Happening::HookFailed(tasks, reason) => format!("a hook of {tasks} failed: {reason}"),
            Happening::EndCommandFailed(tasks, exit) => {
                format!("the -on_end command of {tasks} {}", ends::of_command(exit))
            }
            Happening::SensorFailed { program, error } => format!("load sensor {program} failed: {error}"),
            Happening::MailFailed { problem, .. } => (*problem).to_owned(),
        }
    }
}

fn detail(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(": {text}") }
}

fn named(kind: Kind, name: &str) -> String {
    let noun = Schema::of(kind).noun;
    if matches!(kind, Kind::Scheduler | Kind::ShareTree) { format!("the {noun}") } else { format!("{noun} \"{name}\"") }
}

/// Empty if they differ only in which defaults they spell out.
pub fn changed_fields(kind: Kind, old: &Object, new: &Object) -> String {
    let schema = Schema::of(kind);
    let keys = new.fields.keys().chain(old.fields.keys().filter(|key| !new.fields.contains_key(*key)));
    let change = |key: &String| {
        let [before, after] = [old, new].map(|object| schema.value(object, key));
        let is_list = setting_path::is_parameter_list(key);
        let [from, to] = if is_list {
            [entries_not_in(before, after), entries_not_in(after, before)]
        } else {
            [before, after].map(str::to_owned)
        };
        (before != after).then(|| match (is_list, from.is_empty(), to.is_empty()) {
            (true, true, true) => format!("{key} reordered"),
            (true, true, false) => format!("{key} gained {to:.LONGEST_VALUE$}"),
            (true, false, true) => format!("{key} lost {from:.LONGEST_VALUE$}"),
            _ => format!("{key} from {from:.LONGEST_VALUE$} to {to:.LONGEST_VALUE$}"),
        })
    };
    join(keys.filter_map(change), "; ")
}

/// A list of parameters is long, and most of it stays.
fn entries_not_in(list: &str, other: &str) -> String {
    let known = HashSet::<_>::from_iter(items(other));
    join(items(list).filter(|entry| !known.contains(entry)), ",")
}

fn done(action: Action) -> &'static str {
    match action {
        Action::Disable => "disabled",
        Action::Enable => "enabled",
        Action::Suspend => "suspended",
        Action::Unsuspend => "unsuspended",
        Action::ClearError => "cleared the error of",
        Action::Reschedule => "rescheduled",
        Action::Purge => "purged",
    }
}

fn state(condition: Condition) -> &'static str {
    match condition {
        Condition::CALENDAR_DISABLED => "closed by its calendar",
        Condition::CALENDAR_SUSPENDED => "suspended by its calendar",
        Condition::SUSPEND_ALARM => "past its suspend thresholds",
        _ => "overloaded",
    }
}

pub fn line(event: &Event) -> String {
    let sentence = messages::sentence(event).replace(char::is_control, " ");
    format!("{}  {sentence}\n", format::iso_time(event.time).replace('T', " "))
}

fn object((number, event): &(EventNumber, Event)) -> serde_json::Value {
    let job = |at: usize| event.parties.get(at).map(|party| party.job);
    serde_json::json!({
        "id": number, "time": format::iso_time(event.time), "kind": event.kind, "user": event.user, "host": event.host,
        "job": job(0), "for_job": job(1), "message": messages::sentence(event),
    })
}

pub fn json_list(events: &[(EventNumber, Event)]) -> String {
    json(&Vec::from_iter(events.iter().map(object)))
}

pub fn json_line(event: &(EventNumber, Event)) -> String {
    format!("{}\n", object(event))
}
