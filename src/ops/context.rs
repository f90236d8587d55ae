//! Who is asking, and what they may do. In a personal spool the owner is every caller, and may do everything.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Failure, OpResult, deny};
use crate::model::config::Kind;
use crate::model::holds::Holds;
use crate::model::job::Job;
use crate::protocol::{Access, Denial, Notice, Purpose, Rank, Report, Token};
use crate::state::{Inquiry, Slice, Spool};
use crate::sys::socket::Peer;

/// What an operation knows besides the spool and the request. The time is the spool's, since it moves on between slices.
pub(super) struct Context {
    pub caller: Caller,
    /// Only a change has a token.
    pub token: Option<Token>,
    /// Look-ups that served at this moment serve the request.
    pub received: Instant,
    pub slice: Slice,
    /// Whether a dispatcher answers, and not the command itself.
    pub is_served: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Caller {
    pub name: String,
    pub group: String,
    pub uid: u32,
    pub gid: u32,
    pub rank: Rank,
    /// The spool is personal.
    owns_every_job: bool,
}

impl Context {
    /// For a change that voids all plans. A stream of those would otherwise leave no moment for a pass.
    pub fn await_plans(&self, spool: &Spool) -> OpResult {
        if self.is_served && !spool.scheduler().is_planned() { Err(Failure::SliceOver) } else { Ok(()) }
    }

    pub fn report(&self, spool: &Spool, notices: Vec<Notice>) -> Report {
        Report { user: self.caller.name.clone(), host: spool.header.host().to_owned(), notices }
    }
}

impl Caller {
    /// A dispatcher says who has asked it. Without one, the caller holds the lock, and so is the owner.
    pub fn identify(spool: &Spool, peer: Option<Peer>, asked: Instant) -> Result<Caller, Inquiry> {
        let owner = spool.header.owner();
        let account = match peer {
            Some(peer) => spool.account_of(peer, asked)?,
            None => owner.clone(),
        };
        let is_listed = |kind| spool.config.objects().get(kind, &account.name).is_some();
        let rank = if account.uid == owner.uid || is_listed(Kind::Manager) {
            Rank::Manager
        } else if is_listed(Kind::Operator) {
            Rank::Operator
        } else {
            Rank::User
        };
        let (name, group) = (account.name.clone(), account.group.clone());
        Ok(Caller { name, group, uid: account.uid, gid: account.gid, rank, owns_every_job: !spool.header.is_shared() })
    }

    pub fn check_access(&self, spool: &Spool, access: Access) -> OpResult {
        match access {
            Access::Anyone => Ok(()),
            Access::Operator => self.require(Rank::Operator, Purpose::Operation),
            Access::Manager => self.require(Rank::Manager, Purpose::Operation),
            Access::AllJobs => self.require(Rank::Manager, Purpose::AllJobs),
            Access::Reservations if spool.cluster().in_user_set("arusers", &self.name, &self.group) => Ok(()),
            Access::Reservations => self.require(Rank::Manager, Purpose::Reservations),
            Access::SpoolOwner if self.uid == spool.header.owner().uid => Ok(()),
            Access::SpoolOwner => deny(Denial::NotSpoolOwner { user: self.name.clone() }),
        }
    }

    pub fn require(&self, rank: Rank, purpose: Purpose) -> OpResult {
        if self.rank >= rank { Ok(()) } else { deny(Denial::NeedsRank { user: self.name.clone(), rank, purpose }) }
    }

    pub fn owns(&self, owner: &str) -> bool {
        self.owns_every_job || owner == self.name
    }

    pub fn may_act_on(&self, job: &Job) -> bool {
        self.owns(&job.demand.owner) || self.rank >= Rank::Operator
    }

    /// Managers choose the hooks that root runs, so nothing can be kept from them.
    pub fn may_act_as(&self, owner: &str) -> bool {
        self.owns(owner) || self.rank == Rank::Manager
    }

    /// `purpose` is `SetHold` or `RemoveHold`.
    pub fn check_holds(&self, holds: Holds, purpose: fn(Rank) -> Purpose) -> OpResult {
        for (kind, rank) in [(Holds::SYSTEM, Rank::Manager), (Holds::OPERATOR, Rank::Operator)] {
            if holds.contains(kind) {
                self.require(rank, purpose(rank))?;
            }
        }
        Ok(())
    }
}
