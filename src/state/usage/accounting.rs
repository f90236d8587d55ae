//! The accounting file, and the lines that go into it with the next commit.

use std::path::PathBuf;

use crate::model::accounting::{Record, Whereabouts};
use crate::model::cluster::Cluster;
use crate::model::ids::JobId;
use crate::store::{AccountingFile, Store, Stored};
use crate::syntax::accounting;

pub struct Accounting {
    path: PathBuf,
    unsaved: String,
}

impl Accounting {
    pub(in crate::state) fn new(path: PathBuf) -> Accounting {
        Accounting { path, unsaved: String::new() }
    }

    fn file<'a>(&self, store: &'a Store) -> AccountingFile<'a> {
        AccountingFile { store, path: self.path.clone() }
    }

    pub fn flush(&mut self, store: &Store) -> Stored {
        if !self.unsaved.is_empty() {
            self.file(store).append(accounting::HEADER, &std::mem::take(&mut self.unsaved))?;
        }
        Ok(())
    }

    /// Cuts off the lines of a commit that never happened.
    pub(in crate::state) fn repair(&self, store: &Store, is_uncommitted: impl Fn(&Record) -> bool) -> Stored {
        let is_cut = |line: &str| accounting::parse(line).is_some_and(|record| is_uncommitted(&record));
        self.file(store).cut_back(accounting::HEADER, is_cut)
    }

    pub fn add(&mut self, cluster: &Cluster, record: &Record) {
        if cluster.settings.accounting {
            self.unsaved += &accounting::print(record);
        }
    }

    /// For a line of another accounting file. Returns how many bytes wait to be written.
    pub fn add_line(&mut self, line: &str) -> usize {
        self.unsaved += line;
        self.unsaved.len()
    }

    pub fn length(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }

    pub fn whereabouts(&self, store: &Store, job: JobId) -> Stored<Whereabouts> {
        self.file(store).whereabouts(job)
    }

    /// Returns whether it has stopped short of the file's end.
    pub fn extend_index(&self, store: &Store, most_bytes: u64) -> Stored<bool> {
        self.file(store).extend_index(most_bytes, accounting::job_of)
    }
}
