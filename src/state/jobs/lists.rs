//! Lists of predecessors that jobs share, so that a stage which waits for a stage costs their sum and not their product.
//!
//! A list has the live jobs that a name has matched. It grows by higher numbers only, and each waiter knows the last
//! member that it waits for. So a waiter is free once the list's first member is a later one.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::model::ids::{JobId, ListId};
use crate::model::job::{DependencyKind, ListedPredecessors};
use crate::model::job_set::JobSet;
use crate::store::{Store, Stored};

/// A job's lists are looked for among those that have members in its block of so many numbers.
const BLOCK: u32 = 1024;

#[derive(Default)]
pub(super) struct Lists {
    lists: BTreeMap<ListId, List>,
    by_block: BTreeMap<u32, BTreeSet<ListId>>,
    /// The latest list for each owner and name.
    by_name: HashMap<(String, String), ListId>,
    last_id: ListId,
    unsaved: Vec<(ListId, JobSet)>,
    /// Those that may have lost their last waiter or member.
    to_review: BTreeSet<ListId>,
}

#[derive(Default)]
struct List {
    members: JobSet,
    /// The highest number that it has ever had.
    through: JobId,
    /// By the last member that they wait for.
    waiters: BTreeMap<(DependencyKind, JobId), JobSet>,
    blocks: Vec<u32>,
    name: Option<(String, String)>,
}

impl Lists {
    pub fn load(store: &Store, live: impl FnOnce() -> JobSet) -> Stored<Lists> {
        let mut lists = Lists::default();
        let additions = store.predecessor_lists()?;
        let live = if additions.is_empty() { JobSet::default() } else { live() };
        for (id, jobs) in additions {
            lists.extend(id, &jobs.and(&live));
            lists.to_review.insert(id);
        }
        Ok(lists)
    }

    pub fn flush(&mut self, store: &Store) -> Stored {
        for (id, jobs) in std::mem::take(&mut self.unsaved) {
            store.extend_predecessor_list(id, &jobs)?;
        }
        for id in std::mem::take(&mut self.to_review) {
            let list = self.lists.get(&id).filter(|list| !list.waiters.is_empty());
            let first_member = list.and_then(|list| list.members.first());
            store.trim_predecessor_list(id, first_member)?;
            if first_member.is_none() {
                self.drop_list(id);
            }
        }
        Ok(())
    }

    fn drop_list(&mut self, id: ListId) {
        let Some(list) = self.lists.remove(&id) else { return };
        for block in list.blocks {
            let Some(lists) = self.by_block.get_mut(&block) else { continue };
            lists.remove(&id);
            if lists.is_empty() {
                self.by_block.remove(&block);
            }
        }
        if let Some(name) = list.name.filter(|name| self.by_name.get(name) == Some(&id)) {
            self.by_name.remove(&name);
        }
    }

    fn extend(&mut self, id: ListId, jobs: &JobSet) {
        self.last_id = self.last_id.max(id);
        let list = self.lists.entry(id).or_default();
        list.members.add_all(jobs);
        list.through = list.through.max(jobs.last().unwrap_or_default());
        let mut next = jobs.first();
        while let Some(JobId(number)) = next {
            if self.by_block.entry(number / BLOCK).or_default().insert(id) {
                list.blocks.push(number / BLOCK);
            }
            next = jobs.after(JobId(number | (BLOCK - 1)));
        }
    }

    /// For the jobs that a name matches now. Its latest list serves again, unless one of them has been renamed.
    pub fn share(&mut self, owner: &str, name: &str, jobs: &JobSet) -> ListedPredecessors {
        let name = (owner.to_owned(), name.to_owned());
        let latest = self.by_name.get(&name).and_then(|id| Some((*id, self.lists.get(id)?)));
        let (id, new) = match latest {
            Some((id, list)) if jobs.through(list.through) == list.members => (id, jobs.without(&list.members)),
            _ => (ListId(self.last_id.0.wrapping_add(1)), jobs.clone()),
        };
        if !new.is_empty() {
            self.extend(id, &new);
            self.unsaved.push((id, new));
            self.to_review.insert(id);
            self.by_name.insert(name.clone(), id);
            self.lists.entry(id).or_default().name = Some(name);
        }
        ListedPredecessors { list: id, through: jobs.last().unwrap_or_default() }
    }

    pub fn add_waiter(&mut self, listed: ListedPredecessors, kind: DependencyKind, job: JobId) {
        // A list that has gone must not come back as another.
        self.last_id = self.last_id.max(listed.list);
        if self.holds(listed)
            && let Some(list) = self.lists.get_mut(&listed.list)
        {
            list.waiters.entry((kind, listed.through)).or_default().insert(job);
        }
    }

    pub fn remove_waiter(&mut self, listed: ListedPredecessors, kind: DependencyKind, job: JobId) {
        let Some(list) = self.lists.get_mut(&listed.list) else { return };
        if let Some(waiters) = list.waiters.get_mut(&(kind, listed.through)) {
            waiters.remove(job);
            if waiters.is_empty() {
                list.waiters.remove(&(kind, listed.through));
                self.to_review.insert(listed.list);
            }
        }
    }

    /// Whether any of these predecessors is left.
    pub fn holds(&self, listed: ListedPredecessors) -> bool {
        self.lists.get(&listed.list).and_then(|list| list.members.first()).is_some_and(|first| first <= listed.through)
    }

    pub fn members(&self, listed: ListedPredecessors) -> JobSet {
        self.lists.get(&listed.list).map(|list| list.members.through(listed.through)).unwrap_or_default()
    }

    /// Those that wait for the job through a list.
    pub fn waiters_for(&self, job: JobId, kind: DependencyKind) -> impl Iterator<Item = &JobSet> {
        let lists = self.by_block.get(&(job.0 / BLOCK)).into_iter().flatten().filter_map(|id| self.lists.get(id));
        let waiting = lists.filter(move |list| list.members.contains(job));
        waiting.flat_map(move |list| list.waiters.range((kind, job)..=(kind, JobId(u32::MAX))).map(|(_, jobs)| jobs))
    }

    /// For a job that has left the spool. Adds the waiters that are done with a list to `freed`, and those that needed a
    /// failed job to succeed to `failing`.
    pub fn remove_member(&mut self, job: JobId, has_failed: bool, freed: &mut JobSet, failing: &mut JobSet) {
        for id in self.by_block.get(&(job.0 / BLOCK)).into_iter().flatten() {
            let Some(list) = self.lists.get_mut(id).filter(|list| list.members.contains(job)) else { continue };
            list.members.remove(job);
            if has_failed {
                list.take_waiters(DependencyKind::Success, job, JobId(u32::MAX), failing);
            }
            let last_gone = list.members.first().map_or(JobId(u32::MAX), |first| JobId(first.0 - 1));
            for kind in DependencyKind::ALL {
                list.take_waiters(kind, JobId(0), last_gone, freed);
            }
            if list.waiters.is_empty() {
                self.to_review.insert(*id);
            }
        }
    }
}

impl List {
    fn take_waiters(&mut self, kind: DependencyKind, first: JobId, last: JobId, taken: &mut JobSet) {
        while let Some((&key, waiters)) = self.waiters.range((kind, first)..=(kind, last)).next() {
            taken.add_all(waiters);
            self.waiters.remove(&key);
        }
    }
}
