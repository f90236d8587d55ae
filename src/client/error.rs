//! Why a command gets no answer.

use std::path::PathBuf;
use std::time::Duration;

use crate::dispatcher::{KeeperError, LockError};
use crate::model::limits;
use crate::protocol::Refused;
use crate::sys::FileError;
use crate::sys::layout::LayoutError;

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
        "the spool is in use on the machine \"{0}\"; run commands there. If that machine is down, its owner can \
         take the spool over with `qspool init --adopt`"
    )]
    Elsewhere(String),
    #[error("the shared spool {} has no dispatcher; root must start one, with `qspool serve` or `systemctl start qspool`", .0.display())]
    NotServed(PathBuf),
    #[error("the spool {} has been removed", .0.display())]
    Removed(PathBuf),
    #[error("the spool cannot be reached from this host just now")]
    CutOff,
    #[error("{0}. The request was sent, and may have taken effect")]
    Unanswered(Box<ClientError>),
    #[error("the request is larger than {} MiB", limits::REQUEST >> 20)]
    TooLarge,
    #[error("the dispatcher's answer cannot be read; it may be of another release")]
    Unreadable,
}
