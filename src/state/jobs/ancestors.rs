//! A walk over all that some jobs wait for, directly or through others.

use foldhash::HashMap;

use super::Jobs;
use crate::model::ids::{JobId, ListId};
use crate::model::job::Dependency;
use crate::model::job_set::JobSet;

/// Each job comes up once, and a shared list is read once however many wait for it.
#[derive(Default)]
pub struct Ancestors {
    ahead: JobSet,
    seen: JobSet,
    /// Each with the last member that has been read.
    seen_lists: HashMap<ListId, JobId>,
}

impl Ancestors {
    pub fn beginning_with(jobs: JobSet) -> Ancestors {
        Ancestors { ahead: jobs.clone(), seen: jobs, seen_lists: HashMap::default() }
    }

    pub fn take_next(&mut self) -> Option<JobId> {
        self.ahead.pop_first()
    }

    /// Adds the dependency's live jobs to those ahead.
    pub fn add(&mut self, jobs: &Jobs, dependency: &Dependency) {
        let mut new: JobSet = dependency.jobs.iter().copied().filter(|id| jobs.contains(*id)).collect();
        for listed in &dependency.lists {
            let seen_through = self.seen_lists.entry(listed.list).or_default();
            if *seen_through < listed.through {
                *seen_through = listed.through;
                new.add_all(&jobs.dependencies.lists.members(*listed));
            }
        }
        self.add_jobs(&new);
    }

    pub fn add_jobs(&mut self, jobs: &JobSet) {
        let new = jobs.without(&self.seen);
        self.ahead.add_all(&new);
        self.seen.add_all(&new);
    }
}
