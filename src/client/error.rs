//! Why a command gets no answer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::dispatcher::{KeeperError, LockError};
use crate::model::limits;
use crate::protocol::Refused;
use crate::state::OpenError;
use crate::sys::layout::{Layout, LayoutError};
use crate::sys::membership::Membership;
use crate::sys::{FileError, user};

/// How long a command tries before it names the lock's holder and gives up.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Keeper(#[from] KeeperError),
    #[error("the spool is held by {0}, which has not answered for {seconds} s", seconds = PATIENCE.as_secs())]
    Busy(String),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(
        "the spool is in use on the machine \"{host}\"{}; run commands there{}. If that machine is down, its owner can \
         take the spool over with `qspool init --adopt`",
        ssh_failure.as_ref().map_or(String::new(), |words| format!(", which ssh does not reach ({words})")),
        if *is_shared { ", or have this one added there with `qspool host add NAME --via ssh --login`" } else { "" }
    )]
    Elsewhere { host: String, is_shared: bool, ssh_failure: Option<String> },
    #[error("the shared spool {} has no dispatcher; root must start one, with `qspool serve` or `systemctl start qspool`", .0.display())]
    NotServed(PathBuf),
    #[error("the spool {} has been removed", .0.display())]
    Removed(PathBuf),
    #[error("the spool cannot be reached from this host just now")]
    CutOff,
    #[error("the master \"{}\" cannot be reached from this machine just now{}", .0.master, way_out(.0))]
    MasterAway(Arc<Membership>),
    #[error("this machine has been removed from the site of \"{0}\"")]
    Dismissed(String),
    #[error("there are too many waiters")]
    Crowded,
    #[error("the master takes no further command just now: you have too many open on this machine")]
    TurnedAway,
    #[error("the command that has asked is gone")]
    CallerGone,
    #[error("{0}. The request was sent, and may have taken effect")]
    Unanswered(Box<ClientError>),
    #[error("the request is larger than {} MiB", limits::REQUEST >> 20)]
    TooLarge,
    #[error("the dispatcher's answer cannot be read; it may be of another release")]
    Unreadable,
}

impl ClientError {
    pub(super) fn elsewhere(layout: &Layout, host: String) -> ClientError {
        ClientError::Elsewhere { host, is_shared: layout.is_shared(), ssh_failure: None }
    }

    pub(super) fn cut_off(layout: &Layout) -> ClientError {
        layout.site.clone().map_or(ClientError::CutOff, ClientError::MasterAway)
    }

    /// Whether the same request may succeed once the master, or its dispatcher, is back.
    pub fn is_absence(&self) -> bool {
        match self {
            ClientError::Refused(refused) => refused.is_absence,
            ClientError::Elsewhere { ssh_failure, .. } => ssh_failure.is_some(),
            ClientError::Crowded
            | ClientError::TurnedAway
            | ClientError::Busy(_)
            | ClientError::NotServed(_)
            | ClientError::CutOff
            | ClientError::MasterAway(_) => true,
            _ => false,
        }
    }

    /// Whether the spool is still there, and only cannot answer now.
    pub fn may_pass(&self) -> bool {
        self.is_absence() || matches!(self, ClientError::Keeper(error) if !error.is_lasting())
    }

    /// The machine that has the spool, if that is why this one cannot.
    pub(super) fn holder(&self) -> Option<&String> {
        match self {
            ClientError::Elsewhere { host, .. }
            | ClientError::Keeper(KeeperError::Open(
                OpenError::Elsewhere(host) | OpenError::OnOtherHost { master: host, .. },
            )) => Some(host),
            _ => None,
        }
    }
}

/// For root on a machine that was unreachable when its host was removed.
fn way_out(site: &Membership) -> String {
    if site.is_shared && user::uid() == user::ROOT {
        format!(". If this machine has left that site for good, remove {}", Membership::path_for(site.spool).display())
    } else {
        String::new()
    }
}
