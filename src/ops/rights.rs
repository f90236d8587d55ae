//! Who is asking, and what they may do. In a personal spool the owner may do everything.

use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{Outcome, Spool, refuse};
use crate::model::config::Kind;
use crate::model::ids::InstanceName;
use crate::model::job::{Holds, Job, JobSpec};
use crate::model::launch::Credentials;
use crate::protocol::{Action, Change, Request};
use crate::sys::socket::Peer;
use crate::sys::user::Account;

/// How long a look-up serves, since it may go to a directory server.
const ACCOUNT_LIFETIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Accounts(std::cell::RefCell<HashMap<Peer, (Instant, Rc<Account>)>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    User,
    Operator,
    Manager,
}

impl Spool {
    pub fn account_of(&self, peer: Peer) -> Rc<Account> {
        if !self.is_shared {
            return self.owner.clone();
        }
        let mut known = self.accounts.0.borrow_mut();
        known.retain(|_, (since, _)| since.elapsed() < ACCOUNT_LIFETIME);
        let look_up = || (Instant::now(), Rc::new(Account::of(peer.uid, peer.gid, || peer.uid.to_string())));
        known.entry(peer).or_insert_with(look_up).1.clone()
    }

    /// What to switch to for acting as this user. A personal spool has nobody to switch to.
    pub(super) fn credentials(&self, uid: u32, gid: u32) -> Option<Credentials> {
        self.is_shared.then(|| Credentials::new(uid, gid))
    }

    pub(super) fn rank(&self) -> Rank {
        let is_listed = |kind| self.config.get(kind, &self.caller.name).is_some();
        match () {
            () if self.caller.uid == self.owner.uid || is_listed(Kind::Manager) => Rank::Manager,
            () if is_listed(Kind::Operator) => Rank::Operator,
            () => Rank::User,
        }
    }

    fn require(&self, rank: Rank, purpose: &str) -> Outcome {
        let title = if rank == Rank::Manager { "manager" } else { "operator" };
        if self.rank() >= rank {
            Ok(())
        } else {
            refuse(format!("denied: \"{}\" must be {title} {purpose}", self.caller.name))
        }
    }

    /// What does not depend on the job or queue that a request names.
    pub(super) fn authorise(&self, request: &Request) -> Outcome {
        use Request::*;
        let Account { name, group, uid, .. } = &*self.caller;
        match request {
            Configure(change) if changes_only_user_sets(change) => self.require(Rank::Operator, "for this operation"),
            Configure(_) | Import(_) | ClearUsage(_) | SetMode(_) | Dispatch | CheckDatabase | ResetStatistics
            | FindCards(_) | FindVisibleCards(..) | SetSampling(_) | SetFootprints(_) => {
                self.require(Rank::Manager, "for this operation")
            }
            Backup(_) | StepDown | Link(..) | AccountTask(_) if *uid != self.owner.uid => {
                refuse(format!("denied: only root can do this, and not \"{name}\""))
            }
            Reserve { .. } | Unreserve { .. } if !self.cluster.in_user_set("arusers", name, group) => {
                self.require(Rank::Manager, "or in userset \"arusers\"")
            }
            Delete { jobs, .. } | Alter { jobs, .. }
                if jobs.jobs.is_empty() && jobs.users.iter().any(|user| user == "*") =>
            {
                self.require(Rank::Manager, "to modify all jobs")
            }
            // What the site's JSV script has set is the site's own wish.
            Submit { spec, checks } if !checks.is_verified => self.may_submit(spec),
            Submit { .. } | Resubmit { .. } | Alter { .. } | Delete { .. } | Control { .. } => Ok(()),
            Reserve { .. } | Unreserve { .. } | Backup(_) | StepDown | Link(..) | AccountTask(_) | Inherit(_) => Ok(()),
            Why(..) | Hopeless | Stuck(_) | Logs(_) | Retry(..) | Accounted(_) | IndexAccounting => Ok(()),
            Reservations { .. } | WholeConfig | Objects { .. } | List(_) | Describe(_) | Quotas(_) | Wait { .. } => {
                Ok(())
            }
            Scheduler | Collect | Running | Shares | Statistics { .. } | Cache | CacheRows { .. } => Ok(()),
        }
    }

    pub(super) fn may_submit(&self, spec: &JobSpec) -> Outcome {
        if spec.demand.priority > 0 && self.rank() < Rank::Operator {
            return refuse(format!(
                "job rejected: positive submission priority requires operator privileges, which \"{}\" has not",
                self.caller.name
            ));
        }
        self.may_raise(&JobSpec::default(), spec)?;
        self.may_change_holds(spec.holds, "set")
    }

    /// For a copy of a job: takes away what the caller could not have asked for. Returns whether there was any.
    pub(super) fn drop_privileges(&self, spec: &mut JobSpec) -> bool {
        let demand = &mut spec.demand;
        let has_any = self.rank() < Rank::Operator && (demand.priority > 0 || demand.override_tickets != 0);
        if has_any {
            (demand.priority, demand.override_tickets) = (demand.priority.min(0), 0);
        }
        has_any
    }

    pub(super) fn owns(&self, owner: &str) -> bool {
        !self.is_shared || owner == self.caller.name
    }

    pub(super) fn may_act_on(&self, job: &Job) -> bool {
        self.owns(&job.demand.owner) || self.rank() >= Rank::Operator
    }

    /// Managers choose the hooks that root runs, so nothing can be kept from them.
    pub(super) fn may_act_as(&self, owner: &str) -> bool {
        self.owns(owner) || self.rank() == Rank::Manager
    }

    pub(super) fn may_change_holds(&self, holds: Holds, verb: &str) -> Outcome {
        if holds.contains(Holds::SYSTEM) {
            self.require(Rank::Manager, &format!("to {verb} manager hold"))
        } else if holds.contains(Holds::OPERATOR) {
            self.require(Rank::Operator, &format!("to {verb} operator hold"))
        } else {
            Ok(())
        }
    }

    pub(super) fn may_alter(&self, old: &JobSpec, new: &JobSpec) -> Outcome {
        // Its variables, arguments and paths would let an operator act as the job's owner.
        if old.details != new.details && !self.may_act_as(&old.demand.owner) {
            self.require(Rank::Manager, "to change what another user's job runs with")?;
        }
        self.may_raise(old, new)
    }

    fn may_raise(&self, old: &JobSpec, new: &JobSpec) -> Outcome {
        if new.demand.priority > old.demand.priority {
            self.require(Rank::Operator, "to increase job priority")?;
        }
        if new.demand.override_tickets != old.demand.override_tickets {
            self.require(Rank::Operator, "to change amount of override tickets")?;
        }
        Ok(())
    }

    pub(super) fn may_control(&self, instance: &InstanceName, action: Action) -> bool {
        let is_owner =
            || self.cluster.instance(instance).is_some_and(|found| found.settings.owners.contains(&self.caller.name));
        match action {
            Action::Purge => self.rank() == Rank::Manager,
            Action::Reschedule => self.rank() >= Rank::Operator,
            _ => self.rank() >= Rank::Operator || is_owner(),
        }
    }
}

fn changes_only_user_sets(change: &Change) -> bool {
    match change {
        Change::Add(kind, _) | Change::Modify(kind, _) | Change::Remove(kind, _) | Change::Edit { kind, .. } => {
            *kind == Kind::UserSet
        }
        other => matches!(other, Change::Members { .. }),
    }
}
