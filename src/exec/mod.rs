//! Running jobs: the shepherd, and the lock holder's side of it.
//!
//! A run starts at most once. Its start is committed; then the lock's holder creates and locks the
//! run's file, and passes that descriptor to a shepherd, which claims the run in it before doing
//! anything else. So after a crash the file tells all:
//!
//! | The file is                        | The run                                     |
//! | ---------------------------------- | ------------------------------------------- |
//! | locked                             | is running                                  |
//! | unlocked, with an exit             | has ended, and is accounted for             |
//! | unclaimed, same boot               | has not begun, and is launched              |
//! | missing, and was never handed over | the same                                    |
//! | missing, while its shepherd lives  | is running; the shepherd writes it again    |
//! | anything else                      | is lost, and what survives of it is killed  |

mod attempt;
mod clearing;
mod handovers;
pub mod links;
pub mod mail;
pub mod meter;
mod program;
mod recovery;
pub mod remote_folder;
mod run_file;
pub mod sampler;
pub mod sensors;
pub mod session;
pub mod shepherd;
pub mod shepherd_process;
mod spare;
mod streams;
pub mod supervisor;
pub mod support_files;
pub mod task;
pub mod verifier;
pub mod visit;
mod watch;

use std::io;

pub use recovery::{Finding, lost};
pub use streams::file_of;

use crate::model::run::{Cause, Fault};
use crate::sys::confinement::Confinement;
use crate::sys::{self, user};

/// For a site's programs that get no `PATH` from a job.
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/// For something that the system has refused. `what` gets the system's words behind it.
fn fault(cause: Cause, what: impl std::fmt::Display, error: &io::Error) -> Fault {
    Fault { is_shortage: sys::is_shortage(error), ..Fault::new(cause, format!("{what}: {}", sys::describe(error))) }
}

/// For a site's program that is written as `user@/path`.
fn as_site_user(name: &str) -> io::Result<Confinement> {
    let found = user::credentials_of(name).ok_or_else(|| io::Error::other(format!("there is no user \"{name}\"")))?;
    Ok(Confinement { user: Some(user::with_groups(found)), directory: Some("/".into()), ..Confinement::default() })
}

/// The first argument with which the binary starts itself in one of its internal roles.
pub mod role {
    pub const DISPATCHER: &str = "__dispatcher";
    /// What `qspool serve` becomes in a newer binary.
    pub const SERVICE: &str = "__service";
    /// Fits the cache samples, away from the dispatcher.
    pub const FIT: &str = "__fit";
    /// The spool's end of the way to another host, and the ends there: over SSH, and as a job of Slurm's.
    pub const LINK: &str = "__link";
    pub const AGENT: &str = "__agent";
    pub const BATCH: &str = "__batch";
    pub const WORKER: &str = "__worker";
    /// What `srun` runs to reach one of those two.
    pub const STEP: &str = "__step";
    /// On the machine that holds a personal spool, for a command on another.
    pub const RELAY: &str = "__relay";
    /// Carries the streams of a `qrsh` or `qlogin`, beside its job.
    pub const SESSION: &str = "__session";
    pub const TASK: &str = "__task";
    pub const VISIT: &str = "__visit";
    pub const MAIL: &str = "__mail";
    pub const SHEPHERD: &str = "__shepherd";
    /// An ordinary command that asks for nothing, and so restarts a missing dispatcher.
    pub const WAKE: &str = "__wake";
}

/// The bytes that a supervisor and its shepherd exchange.
mod message {
    /// Comes with a run's file.
    pub const RUN: u8 = b'R';
    pub const DONE: u8 = b'D';
    /// The shepherd may go. If the socket closes without this, the dispatcher may have died.
    pub const DISMISS: u8 = b'X';
}
