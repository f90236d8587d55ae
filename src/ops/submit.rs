//! Submitting jobs.

use std::rc::Rc;

use super::{Outcome, Spool, refuse};
use crate::model::config::{Kind, Mode, Object};
use crate::model::demand::Demand;
use crate::model::ids::JobId;
use crate::model::job::{Holds, Job, JobSpec};
use crate::model::refusal::{Horizon, Validation};
use crate::model::selection::Selection;
use crate::model::settings::UnknownUsers;
use crate::model::statistics::Counter;
use crate::model::task_life::{TaskEvent, Tasks};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::protocol::{Checks, Notice, Refused};
use crate::syntax::config::fresh;
use crate::sys::socket::Peer;

impl Spool {
    /// Whether a submission can be judged without a look at any other job.
    pub(super) fn stands_alone(&self, spec: &JobSpec, checks: Checks) -> bool {
        let settings = &self.cluster.settings;
        spec.attributes.dependencies.is_empty()
            && spec.demand.reservation.is_none()
            && checks.validation != Validation::OnlyNow
            && settings.max_jobs.or(settings.max_user_jobs).is_none()
    }

    pub(super) fn submit(&mut self, spec: JobSpec, checks: Checks) -> Outcome<Vec<Notice>> {
        let tasks = spec.attributes.array.unwrap_or(TaskRange::SINGLE).all();
        self.submit_tasks(spec, tasks, checks)
    }

    pub(super) fn submit_tasks(&mut self, mut spec: JobSpec, tasks: TaskSet, checks: Checks) -> Outcome<Vec<Notice>> {
        let Some(id) = self.header.last_job.0.checked_add(1).map(JobId) else {
            return refuse("the spool has used up its job numbers");
        };
        if let Some((url, job)) = self.verifier().filter(|_| !checks.is_verified) {
            return Ok(vec![Notice::NeedsVerifying { url, job }]);
        }
        (spec.demand.owner, spec.demand.group) = (self.caller.name.clone(), self.caller.group.clone());
        let origin = &mut spec.details.origin;
        (origin.uid, origin.gid, origin.host) = (self.caller.uid, self.caller.gid, self.header.host.clone());
        let mut notices = Vec::new();
        self.admit(&mut spec, checks, &mut notices)?;
        self.match_dependencies(&mut spec, None, checks, &mut notices)?;
        let demand = self.scheduler.shared(spec.demand);
        if let Some(horizon) = checks.validation.verdict_horizon() {
            notices.push(Notice::Verdict { job: id, obstacles: self.obstacles(&demand, horizon) });
            return Ok(notices);
        }
        self.validate(&demand, checks, &mut notices)?;
        self.check_reservation(&demand)?;
        self.check_room_for_job(&demand)?;
        if let Some(user) = self.new_user() {
            let mut config = self.config.clone();
            config.put(Kind::User, user);
            self.adopt_config(config)?;
        }

        self.header.last_job = id;
        self.count(Counter::Submitted, tasks.count().into());
        self.store.put_details(id, &demand.owner, spec.details)?;
        notices.push(Notice::Submitted { job: id, name: spec.attributes.name.clone(), array: spec.attributes.array });
        self.jobs.insert(
            id,
            Box::new(Job { id, submitted: self.now, attributes: spec.attributes, demand, tasks: Tasks::default() }),
        );
        self.link_to_predecessors(id);
        self.change_job(id, |job| {
            job.tasks.transition(&tasks, &TaskEvent::Submitted);
            job.tasks.transition(&tasks, &TaskEvent::HoldsChanged { set: spec.holds, release: Holds::empty() });
        });
        self.check_finished_predecessors(id)?;
        Ok(notices)
    }

    /// The script that a new job has yet to pass, and the number that the job is likely to get.
    pub fn verifier(&self) -> Option<(String, JobId)> {
        Some((self.cluster.settings.verifier.clone()?, JobId(self.header.last_job.0.saturating_add(1))))
    }

    /// Why this user may not ask for this job, whatever a JSV script would make of it.
    pub fn objection(&mut self, spec: &JobSpec, peer: Peer) -> Option<Refused> {
        self.caller = self.account_of(peer);
        super::sizes::check_job(spec).and_then(|()| self.may_submit(spec)).err().map(Refused::because)
    }

    /// The user object that a submission by the caller would add.
    pub(super) fn new_user(&self) -> Option<Object> {
        let is_due = self.cluster.settings.unknown_users == UnknownUsers::Added
            && !self.cluster.users.contains_key(&self.caller.name);
        // Grid Engine would remove the user at that time. Here it only marks the user as automatic.
        is_due
            .then(|| fresh::automatic_user(&self.config, &self.caller.name, &(self.now.seconds() + 86_400).to_string()))
    }

    /// Acts on `-w e` and `-w w`, and warns someone at a terminal of a job that can never run.
    pub(super) fn validate(&mut self, demand: &Rc<Demand>, checks: Checks, notices: &mut Vec<Notice>) -> Outcome {
        if checks.validation == Validation::None && !checks.advise {
            return Ok(());
        }
        let Some(obstacles) = self.obstacles(demand, Horizon::Ever) else { return Ok(()) };
        let why = obstacles.first().map_or(String::new(), |first| format!(": it {first}"));
        match checks.validation {
            Validation::Refuse => {
                return Err(Refused {
                    hint: Some(format!("no queue can ever run this job{why}")),
                    ..Refused::because("error: no suitable queues")
                }
                .into());
            }
            Validation::Warn => notices.push(Notice::Unsuitable),
            _ => notices.push(Notice::Warning(format!("no queue can ever run this job{why}"))),
        }
        Ok(())
    }

    fn check_room_for_job(&self, demand: &Demand) -> Outcome {
        let settings = &self.cluster.settings;
        let try_later = |reason: String| Err(Refused { try_later: true, ..Refused::because(reason) }.into());
        let own = || self.jobs.values().filter(|job| job.demand.owner == demand.owner).count();
        match (settings.max_jobs, settings.max_user_jobs) {
            _ if demand.immediate && self.mode() == Mode::Manual => {
                refuse("a job cannot start at once while the scheduler is in manual mode; use -now n")
            }
            (Some(limit), _) if self.jobs.len() >= limit as usize => {
                try_later(format!("job rejected: only {limit} jobs are allowed per cluster"))
            }
            (_, Some(limit)) if own() >= limit as usize => try_later(format!(
                "job rejected: only {limit} jobs are allowed per user (current job count: {})",
                own()
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn resubmit(&mut self, selection: &Selection, holds: Holds) -> Outcome<Vec<Notice>> {
        self.for_each_job(selection, |spool, job, tasks| {
            // The copy would run as the caller, with what its owner wrote.
            if !spool.owns(&job.demand.owner) {
                let (user, host, owner) = (&spool.caller.name, &spool.header.host, &job.demand.owner);
                return refuse(format!("job rejected: {user}@{host} is not allowed to resubmit jobs of user {owner}"));
            }
            let mut spec = job.spec(spool.store.details(job.id)?);
            if tasks.is_some() || spec.details.session.is_some() {
                return refuse("denied: only whole batch jobs can be copied");
            }
            spec.holds = holds;
            super::sizes::check_job(&spec)?;
            spool.may_submit(&spec)?;
            spec.holds |= job.tasks.holds_on(&job.tasks.waiting);
            // The copy waits for the same jobs, and not for whatever has those names by now.
            spec.attributes
                .dependencies
                .iter_mut()
                .for_each(|dependency| dependency.asked = dependency.jobs.iter().map(JobId::to_string).collect());
            spool.submit(spec, Checks { is_verified: true, ..Checks::default() })
        })
    }
}
