//! Finding the jobs that a command names.

use super::{Failure, Outcome, Spool};
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::pattern::Pattern;
use crate::model::selection::{JobName, Selection};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::protocol::Notice;

/// A job, and the range of its tasks if one was given.
type Target = (JobId, Option<TaskRange>);

impl Spool {
    pub(super) fn jobs_named<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a Job> {
        let pattern = Pattern::parse(wanted).ok();
        self.jobs.values().map(AsRef::as_ref).filter(move |job| {
            job.attributes.name == wanted
                || pattern.as_ref().is_some_and(|pattern| pattern.matches(&job.attributes.name))
        })
    }

    pub(super) fn find_jobs(&self, name: &JobName) -> Vec<JobId> {
        match name {
            JobName::Number(id) => Vec::from_iter(self.jobs.contains_key(id).then_some(*id)),
            JobName::Pattern(wanted) => self.jobs_named(wanted).map(|job| job.id).collect(),
        }
    }

    /// Whether the job is one of these users', or with none named, the caller's.
    pub(super) fn is_owned_by(&self, owner: &str, group: &str, users: &[String]) -> bool {
        let names = |user: &String| {
            user == "*"
                || user == owner
                || (user == "$user" && owner == self.caller.name)
                || self.cluster.names_user(user, owner, group)
        };
        if users.is_empty() { owner == self.caller.name } else { users.iter().any(names) }
    }

    /// Acts on each job in the order given. What names no job, or is refused, becomes a notice.
    pub(super) fn for_each_job(
        &mut self,
        selection: &Selection,
        mut act: impl FnMut(&mut Spool, Job, Option<TaskRange>) -> Outcome<Vec<Notice>>,
    ) -> Outcome<Vec<Notice>> {
        let mut notices = Vec::new();
        for target in self.select(selection) {
            match target.map(|(id, tasks)| (self.jobs.get(&id).cloned(), tasks)) {
                Ok((Some(job), tasks)) => match act(self, *job, tasks) {
                    Ok(more) => notices.extend(more),
                    Err(Failure::Refused(refused)) => notices.push(Notice::Denied(refused.reason)),
                    Err(failure) => return Err(failure),
                },
                // An earlier step of this request has ended it.
                Ok((None, _)) => {}
                Err(notice) => notices.push(notice),
            }
        }
        Ok(notices)
    }

    fn select(&self, selection: &Selection) -> Vec<Result<Target, Notice>> {
        let users =
            || if selection.users.is_empty() { vec![self.caller.name.clone()] } else { selection.users.clone() };
        let is_theirs = |id: &JobId| {
            self.jobs
                .get(id)
                .is_some_and(|job| self.is_owned_by(&job.demand.owner, &job.demand.group, &selection.users))
        };
        if selection.jobs.is_empty() {
            let all: Vec<_> = self.jobs.keys().copied().filter(is_theirs).map(|id| Ok((id, None))).collect();
            return if all.is_empty() { vec![Err(Notice::NoJobsOf(users()))] } else { all };
        }
        let mut targets = Vec::new();
        for wanted in &selection.jobs {
            let mut found = self.find_jobs(&wanted.job);
            if matches!(wanted.job, JobName::Pattern(_)) || !selection.users.is_empty() {
                found.retain(is_theirs);
            }
            targets
                .extend(found.is_empty().then(|| Err(Notice::NoSuchJob { job: wanted.job.clone(), users: users() })));
            targets.extend(found.into_iter().map(|id| Ok((id, wanted.tasks))));
        }
        targets
    }

    /// Those of a job's unfinished tasks that a range names.
    pub(super) fn tasks_within(&self, job: &Job, range: Option<TaskRange>) -> TaskSet {
        let unfinished = self.unfinished_tasks(job);
        range.map_or_else(|| unfinished.clone(), |range| unfinished.and(&job.range().select(range)))
    }
}
