//! Sets of jobs.

use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ids::JobId;
use super::number_set::NumberSet;

/// In the order of their numbers. Neighbours cost nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobSet(NumberSet);

impl JobSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.count() as usize
    }

    pub fn contains(&self, job: JobId) -> bool {
        job.0.checked_sub(1).is_some_and(|number| self.0.contains(number))
    }

    pub fn first(&self) -> Option<JobId> {
        self.after(JobId(0))
    }

    pub fn last(&self) -> Option<JobId> {
        self.0.last().map(job_at)
    }

    /// The first that has a higher number.
    pub fn after(&self, job: JobId) -> Option<JobId> {
        self.0.first_from(job.0).map(job_at)
    }

    pub fn iter(&self) -> impl Iterator<Item = JobId> + '_ {
        self.0.numbers().map(job_at)
    }

    /// Those that have a higher number, as runs of neighbours.
    pub fn ranges_after(&self, job: JobId) -> impl Iterator<Item = RangeInclusive<JobId>> + '_ {
        self.0.ranges_from(job.0).map(|range| job_at(range.start)..=job_at(range.end - 1))
    }

    pub fn insert(&mut self, job: JobId) {
        self.0.insert(job.0.saturating_sub(1)..job.0);
    }

    pub fn remove(&mut self, job: JobId) {
        self.0.cut(job.0.saturating_sub(1)..job.0);
    }

    pub fn pop_first(&mut self) -> Option<JobId> {
        self.first().inspect(|job| self.remove(*job))
    }

    pub fn add_all(&mut self, other: &JobSet) {
        self.0.add(&other.0);
    }

    pub fn and(&self, other: &JobSet) -> JobSet {
        JobSet(self.0.and(&other.0))
    }

    pub fn without(&self, other: &JobSet) -> JobSet {
        JobSet(self.0.without(&other.0))
    }

    /// Those whose number is no higher.
    pub fn through(&self, last: JobId) -> JobSet {
        let mut kept = self.clone();
        kept.0.cut(last.0..u32::MAX);
        kept
    }
}

/// No job has the number 0, and a `NumberSet` cannot hold the highest, so each is kept as the number before it.
fn job_at(number: u32) -> JobId {
    JobId(number + 1)
}

impl FromIterator<JobId> for JobSet {
    fn from_iter<I: IntoIterator<Item = JobId>>(jobs: I) -> JobSet {
        let mut set = JobSet::default();
        for job in jobs {
            set.insert(job);
        }
        set
    }
}

/// As pairs of a range's start and length, since jobs that alternate with others make a range each.
impl Serialize for JobSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Vec::from_iter(self.0.ranges().map(|range| (range.start, range.end - range.start))).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JobSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<JobSet, D::Error> {
        let pairs = Vec::<(u32, u32)>::deserialize(deserializer)?;
        let ranges = Vec::from_iter(pairs.into_iter().map(|(start, length)| start..start.saturating_add(length)));
        NumberSet::received(&ranges).map(JobSet)
    }
}
