//! Who is asking, and what they may do. In a personal spool the owner is every caller, and may do everything.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Failure, OpResult, deny};
use crate::model::config::Kind;
use crate::model::demand::Demand;
use crate::model::holds::Holds;
use crate::model::job::Job;
use crate::model::maintenance::Note;
use crate::protocol::{Access, Denial, Notice, Purpose, Rank, Report, Token};
use crate::state::{Inquiry, Slice, Spool};
use crate::sys::socket::Peer;
use crate::sys::user::ROOT;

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
    /// `None` on the spool's own machine.
    #[serde(default)]
    pub host: Option<String>,
    /// The user would have a higher rank on an administrative host.
    #[serde(default)]
    is_demoted: bool,
}

impl Context {
    /// For a change that voids all plans. A stream of those would otherwise leave no moment for a pass.
    pub fn await_plans(&self, spool: &Spool) -> OpResult {
        if self.is_served && !spool.scheduler().is_planned() { Err(Failure::SliceOver) } else { Ok(()) }
    }

    pub fn note(&self, spool: &Spool, reason: Option<String>) -> Note {
        let (by, reason) = (
            format!("{}@{}", self.caller.name, self.caller.host_name(spool)),
            reason.filter(|text| !text.trim().is_empty()),
        );
        Note { by, given: spool.now(), reason }
    }

    pub fn report(&self, spool: &Spool, notices: Vec<Notice>) -> Report {
        Report { user: self.caller.name.clone(), host: self.caller.host_name(spool), notices }
    }
}

impl Caller {
    /// A dispatcher says who has asked it. Without one, the caller holds the lock, and so is the owner.
    pub fn identify(spool: &Spool, peer: Option<Peer>, host: Option<&str>, asked: Instant) -> Result<Caller, Inquiry> {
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
        let is_shared = spool.header.is_shared();
        let is_demoted =
            is_shared && rank > Rank::User && host.is_some_and(|host| !spool.cluster().is_admin_host(host));
        Ok(Caller {
            name: account.name.clone(),
            group: account.group.clone(),
            uid: account.uid,
            gid: account.gid,
            rank: if is_demoted { Rank::User } else { rank },
            owns_every_job: !is_shared,
            host: host.map(str::to_owned),
            is_demoted,
        })
    }

    pub fn host_name(&self, spool: &Spool) -> String {
        self.host.as_deref().unwrap_or(spool.header.host()).to_owned()
    }

    /// Whether it has root's ids only by the word of a host that is not trusted with them.
    pub fn is_untrusted_root(&self, spool: &Spool) -> bool {
        let is_untrusted = |host: &String| !spool.cluster().is_admin_host(host);
        spool.header.is_shared() && [self.uid, self.gid].contains(&ROOT) && self.host.as_ref().is_some_and(is_untrusted)
    }

    /// Root on a host that is no administrative one must not get its own code into a job that may run on the master.
    pub fn check_may_run_in(&self, spool: &Spool, demand: &Demand) -> OpResult {
        if self.is_untrusted_root(spool) && !demand.avoids_master {
            return deny(Denial::NotAdminHost(self.host_name(spool)));
        }
        Ok(())
    }

    pub fn check_submit_host(&self, spool: &Spool) -> OpResult {
        match &self.host {
            Some(host) if spool.header.is_shared() && !spool.cluster().is_submit_host(host) => {
                deny(Denial::NotSubmitHost(host.clone()))
            }
            _ => Ok(()),
        }
    }

    /// For what a higher rank would allow. A manager or operator hears that the host is the cause.
    pub fn lacks_rank<T>(&self, denial: Denial) -> OpResult<T> {
        match &self.host {
            Some(host) if self.is_demoted => deny(Denial::NotAdminHost(host.clone())),
            _ => deny(denial),
        }
    }

    pub fn check_access(&self, spool: &Spool, access: Access) -> OpResult {
        match access {
            Access::Anyone => Ok(()),
            Access::Operator => self.require(Rank::Operator, Purpose::Operation),
            Access::Manager => self.require(Rank::Manager, Purpose::Operation),
            Access::AllJobs => self.require(Rank::Manager, Purpose::AllJobs),
            Access::Reservations if spool.cluster().in_user_set("arusers", &self.name, &self.group) => Ok(()),
            Access::Reservations => self.require(Rank::Manager, Purpose::Reservations),
            Access::SpoolOwner | Access::OwnProcess if self.uid != spool.header.owner().uid => {
                deny(Denial::NotSpoolOwner { user: self.name.clone() })
            }
            Access::OwnProcess if self.host.is_some() => deny(Denial::OnlyOnMaster(spool.header.host().to_owned())),
            Access::SpoolOwner | Access::OwnProcess => self.require(Rank::Manager, Purpose::Operation),
        }
    }

    pub fn require(&self, rank: Rank, purpose: Purpose) -> OpResult {
        if self.rank >= rank {
            Ok(())
        } else {
            self.lacks_rank(Denial::NeedsRank { user: self.name.clone(), rank, purpose })
        }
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
