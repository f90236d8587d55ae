//! Jobs and their runs.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Store, Stored, decode, encode};
use crate::model::demand::Demand;
use crate::model::ids::{JobId, RunId};
use crate::model::job::{DependencyKind, Job, JobAttributes};
use crate::model::run::Run;
use crate::model::task_life::{TaskEvent, Tasks};
use crate::model::tasks::TaskSet;
use crate::model::time::Timestamp;

/// A job without its demand, which has a column of its own so that equal ones are decoded once.
#[derive(Serialize, Deserialize)]
struct Record<'a> {
    submitted: Timestamp,
    #[serde(rename = "terms")]
    attributes: Cow<'a, JobAttributes>,
    tasks: Cow<'a, Tasks>,
}

/// Whether format 2's release would run the job otherwise than it has asked.
fn needs_format_3(Job { attributes, demand, .. }: &Job) -> bool {
    attributes.max_failures > 0
        || attributes.max_retries > 0
        || attributes.has_end_command
        || attributes.dependency(DependencyKind::EachTaskSuccess).is_some()
        || attributes.dependencies.iter().any(|dependency| !dependency.tasks.is_empty())
        || demand.is_beyond_slurm()
        || demand.allocation.is_some()
        || !demand.slave.queues.is_empty()
        || demand.avoids_master
}

impl Store {
    pub fn all_jobs(&self) -> Stored<Vec<(JobId, Box<Job>)>> {
        self.jobs("SELECT id, demand, record FROM jobs", [])
    }

    pub fn job(&self, id: JobId) -> Stored<Option<Box<Job>>> {
        Ok(self.jobs("SELECT id, demand, record FROM jobs WHERE id = ?", [id.0])?.pop().map(|(_, job)| job))
    }

    /// One that has left the spool with tasks that have not succeeded. Its details are still there too.
    pub fn failed_job(&self, id: JobId) -> Stored<Option<Box<Job>>> {
        Ok(self.jobs("SELECT id, demand, record FROM failed_jobs WHERE id = ?", [id.0])?.pop().map(|(_, job)| job))
    }

    /// A page of such jobs, from behind this one.
    pub fn failed_jobs(&self, after: JobId) -> Stored<Vec<(JobId, Box<Job>)>> {
        self.jobs("SELECT id, demand, record FROM failed_jobs WHERE id > ? ORDER BY id LIMIT 256", [after.0])
    }

    pub fn remove_failed_job(&self, id: JobId) -> Stored {
        self.write("DELETE FROM failed_jobs WHERE id = ?", [id.0])
    }

    fn jobs(&self, sql: &str, values: impl rusqlite::Params) -> Stored<Vec<(JobId, Box<Job>)>> {
        let mut demands = HashMap::<Vec<u8>, Rc<Demand>>::default();
        self.read(sql, values, |row| {
            let encoded = row.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?;
            let demand = match demands.get(encoded) {
                Some(known) => known.clone(),
                None => demands.entry(encoded.to_vec()).or_insert(Rc::new(decode(row, 1)?)).clone(),
            };
            let Record { submitted, attributes, tasks } = decode(row, 2)?;
            let id = JobId(row.get(0)?);
            Ok((
                id,
                Box::new(Job { id, submitted, attributes: attributes.into_owned(), demand, tasks: tasks.into_owned() }),
            ))
        })
    }

    /// Returns the size of its record.
    pub fn put_job(&self, job: &Job) -> Stored<usize> {
        self.put("REPLACE INTO jobs VALUES (?, ?, ?)", job)
    }

    /// In place of `remove_jobs`.
    pub fn retire_job(&self, job: &Job) -> Stored {
        self.put("REPLACE INTO failed_jobs VALUES (?, ?, ?)", job)?;
        self.write("DELETE FROM jobs WHERE id = ?", [job.id.0])
    }

    fn put(&self, sql: &str, job: &Job) -> Stored<usize> {
        let record = Record {
            submitted: job.submitted,
            attributes: Cow::Borrowed(&job.attributes),
            tasks: Cow::Borrowed(&job.tasks),
        };
        let record = encode(&record);
        let values = params![job.id.0, encode(&job.demand), record];
        if needs_format_3(job) {
            self.write_in_format_3(sql, values)?
        } else {
            self.write(sql, values)?
        }
        Ok(record.len())
    }

    /// What has happened to jobs since their records were written, in order.
    pub fn task_events(&self) -> Stored<Vec<(JobId, (TaskSet, TaskEvent))>> {
        self.read("SELECT job, record FROM task_events ORDER BY job, serial", [], |row| {
            Ok((JobId(row.get(0)?), decode(row, 1)?))
        })
    }

    /// Returns the size of its record.
    pub fn add_task_event(&self, job: JobId, serial: u32, event: &(TaskSet, TaskEvent)) -> Stored<usize> {
        let record = encode(event);
        self.write_in_format_3("INSERT INTO task_events VALUES (?, ?, ?)", params![job.0, serial, record])?;
        Ok(record.len())
    }

    pub fn remove_task_events(&self, job: JobId) -> Stored {
        self.write("DELETE FROM task_events WHERE job = ?", [job.0])
    }

    /// `jobs` are in order. Neighbours go in one step.
    pub fn remove_jobs(&self, jobs: &[JobId]) -> Stored {
        for neighbours in jobs.chunk_by(|left, right| left.0 + 1 == right.0) {
            let (first, last) = (neighbours[0], neighbours[neighbours.len() - 1]);
            self.remove_details(first, last)?;
            self.write("DELETE FROM jobs WHERE id BETWEEN ? AND ?", [first.0, last.0])?;
        }
        Ok(())
    }

    pub fn runs(&self) -> Stored<Vec<Run>> {
        self.read("SELECT record FROM runs", [], |row| decode(row, 0))
    }

    pub fn put_run(&self, run: &Run) -> Stored {
        self.write("REPLACE INTO runs VALUES (?, ?)", params![run.id.serial as i64, encode(run)])
    }

    pub fn remove_run(&self, run: RunId) -> Stored {
        self.write("DELETE FROM runs WHERE serial = ?", [run.serial as i64])
    }
}
