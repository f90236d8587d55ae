//! Finding the jobs that a command names.

use std::collections::BTreeSet;

use super::OpResult;
use super::context::{Caller, Context};
use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::ids::JobId;
use crate::model::job_set::JobSet;
use crate::model::selection::JobName;
use crate::state::Spool;

/// The users that a command names with `-u`: names, patterns and `@` lists. None at all means the caller.
#[derive(Clone, Copy)]
pub(super) struct Users<'a> {
    pub named: &'a [String],
    pub caller: &'a Caller,
}

impl Users<'_> {
    pub fn include(self, cluster: &Cluster, owner: &str, group: &str) -> bool {
        let is_caller = owner == self.caller.name;
        let names = |user: &String| {
            user == "*" || user == owner || (user == "$user" && is_caller) || cluster.names_user(user, owner, group)
        };
        if self.named.is_empty() { is_caller } else { self.named.iter().any(names) }
    }

    /// Those of them who have jobs.
    pub fn owners(self, spool: &Spool) -> Vec<String> {
        if self.named.is_empty() {
            return vec![self.caller.name.clone()];
        }
        let mut by_group = BTreeSet::new();
        if self.named.iter().any(|user| user.starts_with('@')) {
            by_group.extend(spool.jobs.demands().filter(|demand| self.have(spool, demand)).map(|demand| &demand.owner));
        }
        let is_included = |owner: &&String| by_group.contains(owner) || self.include(spool.cluster(), owner, "");
        spool.jobs.owners().filter(is_included).cloned().collect()
    }

    fn have(self, spool: &Spool, demand: &Demand) -> bool {
        self.include(spool.cluster(), &demand.owner, &demand.group)
    }

    pub fn have_job(self, spool: &Spool, id: JobId) -> bool {
        spool.jobs.get(id).is_some_and(|job| self.have(spool, &job.demand))
    }

    /// Of one of the `owners`' jobs. A list of groups may name a user for only some of them.
    pub fn theirs_among(self, spool: &Spool, owner: &str, jobs: JobSet) -> JobSet {
        if self.include(spool.cluster(), owner, "") {
            jobs
        } else {
            jobs.iter().filter(|id| self.have_job(spool, *id)).collect()
        }
    }

    pub fn jobs(self, spool: &Spool) -> JobSet {
        let mut all = JobSet::default();
        for owner in self.owners(spool) {
            all.add_all(&self.theirs_among(spool, &owner, spool.jobs.of(&owner)));
        }
        all
    }
}

/// Everybody's live jobs that have this number, or a name that matches.
pub(super) fn find_jobs(spool: &mut Spool, cx: &Context, name: &JobName) -> OpResult<JobSet> {
    let mut found = JobSet::default();
    match name {
        JobName::Number(id) if spool.jobs.contains(*id) => found.insert(*id),
        JobName::Number(_) => {}
        JobName::Pattern(wanted) => {
            for owner in Vec::from_iter(spool.jobs.owners().cloned()) {
                found.add_all(&spool.jobs.named(&owner, wanted, cx.slice)?);
            }
        }
    }
    Ok(found)
}

/// The names that a query has yet to look up, and the jobs that the others have matched.
pub(super) struct NameSearch {
    /// The next one last.
    names: Vec<JobName>,
    found: JobSet,
}

impl NameSearch {
    pub fn new(names: &[JobName]) -> NameSearch {
        NameSearch { names: names.iter().rev().cloned().collect(), found: JobSet::default() }
    }

    /// `find` gives the jobs for one name.
    pub fn finish(&mut self, cx: &Context, mut find: impl FnMut(&JobName) -> OpResult<JobSet>) -> OpResult<JobSet> {
        while let Some(name) = self.names.last() {
            self.found.add_all(&find(name)?);
            self.names.pop();
            if !self.names.is_empty() && cx.slice.is_over() {
                return Err(super::Failure::SliceOver);
            }
        }
        Ok(self.found.clone())
    }
}
