//! `-retry`: how often tasks have failed, when they may run again, and what they then ask for.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::demand::Resource;
use super::tasks::TaskSet;
use super::time::{Backoff, Timestamp};

const PAUSE: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(600) };

/// Of the tasks that have failed and have not ended for good. Those that are alike share an entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retries {
    /// First those that have failed at least once, then at least twice, and so on.
    failures: Vec<TaskSet>,
    /// By their end.
    pauses: BTreeMap<Timestamp, TaskSet>,
    /// Hard requests that take the place of the job's own.
    raised: Vec<(Vec<Resource>, TaskSet)>,
}

impl Retries {
    pub fn failures_of(&self, position: u32) -> u32 {
        self.failures.partition_point(|tasks| tasks.contains(position)) as u32
    }

    pub fn note_failure(&mut self, position: u32, now: Timestamp) {
        let (earlier, task) = (self.failures_of(position), position..position + 1);
        match self.failures.get_mut(earlier as usize) {
            Some(tasks) => tasks.insert(task.clone()),
            None => self.failures.push(TaskSet::of(task.clone())),
        }
        // Rounded up, so that an array whose tasks all fail has only a few.
        let pause = PAUSE.after(earlier);
        let grain = pause.as_millis() as i64 / 8;
        let end = (now + pause).0.saturating_add(grain - 1) / grain * grain;
        self.pauses.retain(|end, _| *end > now);
        self.pauses.entry(Timestamp(end)).or_default().insert(task);
    }

    /// Those that last, the earliest first. One that would last too long has begun before the clock was set back.
    pub fn pauses(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, &TaskSet)> {
        let lasting = self.pauses.range(now + Duration::from_millis(1)..=now + PAUSE.longest * 2);
        lasting.map(|(end, tasks)| (*end, tasks))
    }

    pub fn raised(&self) -> &[(Vec<Resource>, TaskSet)] {
        &self.raised
    }

    /// With no requests, the tasks ask for what their job does.
    pub fn raise(&mut self, tasks: &TaskSet, requests: &[Resource]) {
        self.raised.retain_mut(|(_, others)| {
            others.remove(tasks);
            !others.is_empty()
        });
        match self.raised.iter_mut().find(|(known, _)| known == requests) {
            Some((_, others)) => others.add(tasks),
            None if requests.is_empty() => {}
            None => self.raised.push((requests.to_vec(), tasks.clone())),
        }
    }

    pub fn drop_raised_requests(&mut self) {
        self.raised.clear();
    }

    /// For tasks that have ended for good. Returns whether others are left.
    pub fn forget(&mut self, tasks: &TaskSet) -> bool {
        for others in self.failures.iter_mut().chain(self.pauses.values_mut()) {
            others.remove(tasks);
        }
        self.failures.retain(|others| !others.is_empty());
        self.pauses.retain(|_, others| !others.is_empty());
        self.raise(tasks, &[]);
        !self.failures.is_empty() || !self.raised.is_empty()
    }
}
