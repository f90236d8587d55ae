//! Which jobs' records have to be written.
//!
//! A record is large when an array is full of holes or errors, or a job has many predecessors. Writing it for each task
//! would cost their product, so its tasks' events are written instead, until they are as large as the record.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskSet;
use crate::store::{Store, Stored};

/// In bytes. A smaller record is always written whole.
const LARGE_RECORD: usize = 4096;

#[derive(Default)]
pub(super) struct Records {
    /// To be written whole, or removed.
    unsaved: BTreeSet<JobId>,
    /// They have left the spool, and are kept for a retry.
    retired: Vec<Job>,
    journals: HashMap<JobId, Journal>,
}

#[derive(Default)]
struct Journal {
    stored_events: u32,
    bytes_left: usize,
    unsaved: Vec<(TaskSet, TaskEvent)>,
}

impl Records {
    /// Also returns the jobs, with their events applied.
    pub fn load(store: &Store) -> Stored<(Records, BTreeMap<JobId, Box<Job>>)> {
        let mut records = Records::default();
        let mut jobs = BTreeMap::from_iter(store.all_jobs()?);
        for (id, (tasks, event)) in store.task_events()? {
            if let Some(job) = jobs.get_mut(&id) {
                job.tasks.transition(&tasks, &event);
                records.journals.entry(id).or_default();
            }
        }
        Ok((records, jobs))
    }

    pub fn count_unsaved(&self) -> usize {
        self.unsaved.len()
    }

    pub fn note_change(&mut self, job: JobId) {
        self.unsaved.insert(job);
    }

    pub fn note_event(&mut self, job: JobId, tasks: &TaskSet, event: &TaskEvent) {
        match self.journals.get_mut(&job) {
            Some(journal) if journal.bytes_left > 0 => journal.unsaved.push((tasks.clone(), event.clone())),
            _ => self.note_change(job),
        }
    }

    pub fn note_removal(&mut self, job: Job) {
        self.note_change(job.id);
        if job.tasks.retryable {
            self.retired.push(job);
        }
    }

    pub fn flush(&mut self, store: &Store, jobs: &BTreeMap<JobId, Box<Job>>) -> Stored {
        for id in &self.unsaved {
            if self.journals.remove(id).is_some() {
                store.remove_task_events(*id)?;
            }
        }
        for (id, journal) in &mut self.journals {
            for event in std::mem::take(&mut journal.unsaved) {
                let size = store.add_task_event(*id, journal.stored_events, &event)?;
                journal.stored_events += 1;
                journal.bytes_left = journal.bytes_left.saturating_sub(size);
            }
        }
        for job in std::mem::take(&mut self.retired) {
            store.retire_job(&job)?;
            self.unsaved.remove(&job.id);
        }
        let mut gone = Vec::new();
        for id in std::mem::take(&mut self.unsaved) {
            let Some(job) = jobs.get(&id) else {
                gone.push(id);
                continue;
            };
            let size = store.put_job(job)?;
            if size >= LARGE_RECORD {
                self.journals.insert(id, Journal { bytes_left: size, ..Journal::default() });
            }
        }
        store.remove_jobs(&gone)
    }
}
