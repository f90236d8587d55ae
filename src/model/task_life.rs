//! A task's life: the states of a job's tasks, and the one function that moves them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::demand::Resource;
use super::holds::Holds;
use super::is_default;
use super::retries::Retries;
use super::tally::{FinalState, Tally};
use super::tasks::TaskSet;
use super::time::Timestamp;

/// The tasks that have not ended. Those that do not wait have a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tasks {
    pub waiting: TaskSet,
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<(Holds, TaskSet)>,
    #[serde(skip_serializing_if = "is_default")]
    pub restarted: TaskSet,
    /// Those that have had a run, for whatever reason they wait again.
    #[serde(skip_serializing_if = "is_default")]
    pub tried: TaskSet,
    #[serde(skip_serializing_if = "Errors::is_empty")]
    pub errors: Errors,
    /// Some task has ended badly, which is what `-after_ok` asks.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    /// The job is kept for a retry once it has left the spool.
    #[serde(skip_serializing_if = "is_default")]
    pub retryable: bool,
    /// When it first had to wait for room in a cache.
    #[serde(skip_serializing_if = "is_default")]
    pub deferred: Option<Timestamp>,
    /// Boxed, since most jobs have no task that has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub tally: Option<Box<Tally>>,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: Option<Box<Retries>>,
}

/// What can happen to some of a job's tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskEvent {
    Submitted,
    HoldsChanged {
        set: Holds,
        release: Holds,
    },
    Started,
    /// They wait again, as if they had never started.
    Returned,
    /// They wait again, and show as restarted.
    Restarted,
    /// They have failed at this moment, and after a pause wait again as restarted.
    Retried(Timestamp),
    /// From now on they ask for this in place of their job's requests of those names.
    Raised(Vec<Resource>),
    /// They wait in the error state.
    Parked(ErrorReason),
    ErrorCleared,
    /// For good.
    Ended {
        fate: FinalState,
        /// How long they ran.
        seconds: f64,
        is_retryable: bool,
    },
    /// They had ended in this way, and wait again.
    Resumed(FinalState),
    /// All of the job's tasks that had ended badly have been resumed.
    Mended,
}

impl Tasks {
    pub fn transition(&mut self, tasks: &TaskSet, event: &TaskEvent) {
        match event {
            TaskEvent::Submitted => self.waiting.add(tasks),
            TaskEvent::HoldsChanged { set, release } => self.change_holds(tasks, *set, *release),
            TaskEvent::Started => self.waiting.remove(tasks),
            TaskEvent::Returned => self.wait_again(tasks),
            TaskEvent::Restarted => {
                self.wait_again(tasks);
                self.restarted.add(tasks);
            }
            TaskEvent::Retried(now) => {
                self.transition(tasks, &TaskEvent::Restarted);
                tasks.numbers().for_each(|position| self.retries.get_or_insert_default().note_failure(position, *now));
            }
            TaskEvent::Raised(requests) => self.retries.get_or_insert_default().raise(tasks, requests),
            TaskEvent::Parked(reason) => {
                self.wait_again(tasks);
                self.errors.add(reason.clone(), tasks);
            }
            TaskEvent::ErrorCleared => self.errors.clear(tasks),
            TaskEvent::Ended { fate, seconds, is_retryable } => {
                self.waiting.remove(tasks);
                self.restarted.remove(tasks);
                self.tried.remove(tasks);
                self.errors.clear(tasks);
                self.retries.take_if(|retries| !retries.forget(tasks));
                self.tally.get_or_insert_default().add(*fate, tasks.count(), *seconds);
                self.failed |= *fate != FinalState::Done;
                self.retryable |= is_retryable;
            }
            TaskEvent::Resumed(fate) => {
                self.wait_again(tasks);
                self.change_holds(tasks, Holds::empty(), Holds::USER);
                self.tally.get_or_insert_default().take_back(*fate, tasks.count());
            }
            TaskEvent::Mended => (self.failed, self.retryable) = (false, false),
        }
    }

    pub fn tally(&self) -> Tally {
        self.tally.as_deref().copied().unwrap_or_default()
    }

    /// Those that wait, and that no person must release or clear first.
    pub fn unheld(&self) -> TaskSet {
        let mut tasks = self.waiting.clone();
        for (_, held) in &self.holds {
            tasks.remove(held);
        }
        tasks.remove(&self.errors.tasks());
        tasks
    }

    /// How often `-retry` has had the task run again.
    pub fn retries_of(&self, position: u32) -> u32 {
        self.retries.as_ref().map_or(0, |retries| retries.failures_of(position))
    }

    /// Those of `-retry` that last, the earliest first.
    pub fn pauses(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, &TaskSet)> {
        self.retries.iter().flat_map(move |retries| retries.pauses(now))
    }

    fn wait_again(&mut self, tasks: &TaskSet) {
        self.waiting.add(tasks);
        self.tried.add(tasks);
    }

    fn change_holds(&mut self, tasks: &TaskSet, set: Holds, release: Holds) {
        for kind in (set | release).iter() {
            let mut held = self.held(kind);
            if set.contains(kind) {
                held.add(tasks);
            } else {
                held.remove(tasks);
            }
            self.holds.retain(|(other, _)| *other != kind);
            if !held.is_empty() {
                self.holds.push((kind, held));
            }
        }
    }

    /// Those of `tasks` for which such a change of holds would be one.
    pub fn affected_by_holds(&self, tasks: &TaskSet, set: Holds, release: Holds) -> TaskSet {
        let mut affected = TaskSet::default();
        for kind in (set | release).iter() {
            let held = self.held(kind);
            affected.add(&if set.contains(kind) { tasks.without(&held) } else { tasks.and(&held) });
        }
        affected
    }

    pub fn held(&self, kinds: Holds) -> TaskSet {
        let mut held = TaskSet::default();
        for (_, tasks) in self.holds.iter().filter(|(kind, _)| kinds.intersects(*kind)) {
            held.add(tasks);
        }
        held
    }

    pub fn holds_on(&self, task: &TaskSet) -> Holds {
        self.holds.iter().filter(|(_, held)| held.overlaps(task)).map(|(kind, _)| *kind).collect()
    }
}

/// Why tasks are in the error state. It is stored and shown as `STAMP]: CAUSE`, as Grid Engine shows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct ErrorReason {
    /// The time, and behind an opening bracket the job's user id.
    stamp: String,
    pub cause: String,
}

impl ErrorReason {
    const SEPARATOR: &str = "]: ";

    pub fn new(time: &str, uid: u32, cause: String) -> ErrorReason {
        ErrorReason { stamp: format!("{time} [{uid}"), cause }
    }
}

impl fmt::Display for ErrorReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.stamp, ErrorReason::SEPARATOR, self.cause)
    }
}

impl From<String> for ErrorReason {
    fn from(stored: String) -> ErrorReason {
        let (stamp, cause) = stored.split_once(ErrorReason::SEPARATOR).unwrap_or(("", &stored));
        ErrorReason { stamp: stamp.to_owned(), cause: cause.to_owned() }
    }
}

impl From<ErrorReason> for String {
    fn from(reason: ErrorReason) -> String {
        reason.to_string()
    }
}

/// The waiting tasks that are in the error state. Boxed, since most jobs have none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Errors(Option<Box<Parked>>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Parked {
    by_reason: BTreeMap<ErrorReason, TaskSet>,
    /// Each task of an array may have a reason of its own, so their union is kept.
    all: TaskSet,
}

impl Errors {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn tasks(&self) -> TaskSet {
        self.0.as_ref().map(|parked| parked.all.clone()).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ErrorReason, &TaskSet)> {
        self.0.iter().flat_map(|parked| &parked.by_reason)
    }

    fn add(&mut self, reason: ErrorReason, tasks: &TaskSet) {
        let parked = self.0.get_or_insert_default();
        parked.by_reason.entry(reason).or_default().add(tasks);
        parked.all.add(tasks);
    }

    fn clear(&mut self, tasks: &TaskSet) {
        let Some(parked) = self.0.as_mut().filter(|parked| parked.all.overlaps(tasks)) else { return };
        parked.all.remove(tasks);
        parked.by_reason.retain(|_, others| {
            others.remove(tasks);
            !others.is_empty()
        });
        if parked.all.is_empty() {
            self.0 = None;
        }
    }
}

impl Serialize for Errors {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_ref().map_or(&BTreeMap::new(), |parked| &parked.by_reason).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Errors {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Errors, D::Error> {
        let mut errors = Errors::default();
        for (reason, tasks) in BTreeMap::<ErrorReason, TaskSet>::deserialize(deserializer)? {
            errors.add(reason, &tasks);
        }
        Ok(errors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_moves_only_its_tasks() {
        let reason = ErrorReason::new("01/02/2026 03:04:05", 7, "no such file]: x".to_owned());
        let hold = |set, release| TaskEvent::HoldsChanged { set, release };
        // The tasks and their event; then those that wait, are held, are restarted and are in error.
        let life = [
            (0..4, TaskEvent::Submitted, ["0123", "", "", ""]),
            (2..4, hold(Holds::USER | Holds::SYSTEM, Holds::empty()), ["0123", "23", "", ""]),
            (0..3, hold(Holds::empty(), Holds::USER | Holds::SYSTEM), ["0123", "3", "", ""]),
            (0..3, TaskEvent::Started, ["3", "3", "", ""]),
            (0..1, TaskEvent::Returned, ["03", "3", "", ""]),
            (1..2, TaskEvent::Restarted, ["013", "3", "1", ""]),
            (2..3, TaskEvent::Parked(reason.clone()), ["0123", "3", "1", "2"]),
            (0..2, TaskEvent::ErrorCleared, ["0123", "3", "1", "2"]),
            (
                1..3,
                TaskEvent::Ended { fate: FinalState::Deleted, seconds: 0.0, is_retryable: false },
                ["03", "3", "", ""],
            ),
        ];
        let mut tasks = Tasks::default();
        for (range, event, expected) in life {
            tasks.transition(&TaskSet::of(range), &event);
            let sets = [&tasks.waiting, &tasks.held(Holds::all()), &tasks.restarted, &tasks.errors.tasks()];
            assert_eq!(
                sets.map(|set| set.numbers().map(|at| at.to_string()).collect::<String>()),
                expected,
                "{event:?}"
            );
            assert_eq!(crate::msgpack::decode::<Tasks>(&crate::msgpack::encode(&tasks)).unwrap(), tasks);
        }
        assert!(tasks.failed && !tasks.retryable);
        assert_eq!(reason.to_string(), "01/02/2026 03:04:05 [7]: no such file]: x");
    }
}
