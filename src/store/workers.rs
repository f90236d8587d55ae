//! The workers that Slurm has or is asked for, and what those that have gone have cost.

use rusqlite::params;

use super::{Store, Stored, decode, encode};
use crate::model::ids::WorkerId;
use crate::model::worker::{Worker, WorkerRecord};

impl Store {
    pub fn workers(&self) -> Stored<Vec<Worker>> {
        self.read("SELECT record FROM workers", [], |row| decode(row, 0))
    }

    pub fn put_worker(&self, worker: &Worker) -> Stored {
        let sql = "INSERT OR REPLACE INTO workers (id, record) VALUES (?, ?)";
        self.write_in_format_3(sql, params![worker.id.0 as i64, encode(worker)])
    }

    pub fn remove_worker(&self, id: WorkerId) -> Stored {
        self.write("DELETE FROM workers WHERE id = ?", [id.0 as i64])
    }

    pub fn add_worker_record(&self, record: &WorkerRecord) -> Stored {
        self.write("INSERT INTO worker_records (record) VALUES (?)", [encode(record)])
    }

    /// Up to so many behind this row, each with its row number.
    pub fn worker_records(&self, after: i64, most: u32) -> Stored<Vec<(i64, WorkerRecord)>> {
        let sql = "SELECT id, record FROM worker_records WHERE id > ? ORDER BY id LIMIT ?";
        self.read(sql, params![after, most], |row| Ok((row.get(0)?, decode(row, 1)?)))
    }
}
