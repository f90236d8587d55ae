//! What a shepherd keeps from run to run, and how other processes find and signal it.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use super::role;
use super::run_file::RunFile;
use super::spare::Spare;
use crate::model::ids::RunId;
use crate::model::launch::Order;
use crate::sys::cgroup::Cgroup;
use crate::sys::layout::Layout;
use crate::sys::signals::{Inbox, Signal};
use crate::sys::tree::Identity;
use crate::sys::{self, cgroup, process};

/// The variable by which a run's processes are known, and know their shepherd.
pub const MARK: &str = "QSPOOL_RUN";

/// There is a new order in the run's file, or that file is missing.
pub(super) const ORDER: Signal = Signal::SIGUSR1;
/// A command within the job needs a dispatcher.
pub(super) const WAKE: Signal = Signal::SIGUSR2;

pub(super) fn mark(shepherd: Identity, run: RunId) -> String {
    format!("{}:{}:{run}", shepherd.pid, shepherd.start)
}

pub(super) struct Shepherd {
    pub layout: Layout,
    pub identity: Identity,
    pub inbox: Inbox,
    /// Where runs get their cgroups.
    pub cgroups: Option<PathBuf>,
    /// The spool's `common` folder as this run found it. A new spool at the same path has another.
    anchor: Option<File>,
    /// A run whose remote run folder has gone is taken for lost, and must not go on.
    pub is_remote: bool,
    /// Under Slurm, a run ends with the process that reports on it.
    pub lifeline: Option<UnixStream>,
    pub job_folder: Spare,
    pub scratch: Spare,
    /// The last run's, which takes far less than a new one.
    pub cgroup: Mutex<Option<Cgroup>>,
}

impl Drop for Shepherd {
    fn drop(&mut self) {
        if let Ok(Some(cgroup)) = self.cgroup.get_mut() {
            cgroup.remove();
        }
    }
}

impl Shepherd {
    pub(super) fn new(layout: Layout, inbox: Inbox, supervisor: &UnixStream) -> io::Result<Shepherd> {
        Ok(Shepherd {
            identity: Identity::of(std::process::id()).ok_or(io::ErrorKind::NotFound)?,
            inbox,
            cgroups: cgroup::usable_parent(),
            anchor: None,
            is_remote: layout.remote_mark().exists(),
            lifeline: if layout.is_in_slurm() { Some(supervisor.try_clone()?) } else { None },
            job_folder: Spare::new(&layout, "job"),
            scratch: Spare::new(&layout, "scratch"),
            cgroup: Mutex::default(),
            layout,
        })
    }

    /// Notes which spool a new run belongs to.
    pub(super) fn anchor_to_spool(&mut self) {
        self.anchor = File::open(self.layout.common("")).ok();
    }

    /// Whether the paths in the layout are still those of this run's spool.
    pub(super) fn is_spool_there(&self) -> bool {
        self.anchor.as_ref().is_none_or(|anchor| sys::is_at(anchor, &self.layout.common("")))
    }

    /// Writes the run's file again if somebody has removed it.
    pub(super) fn keep_in_place(&self, file: &RunFile, run: RunId) {
        let (layout, path) = (&self.layout, self.layout.run_file(run));
        if file.is_at(&path) {
            return;
        }
        // The spool itself removes the file of a run that it has given up.
        let is_given_up = file.state().is_ok_and(|state| state.order == Order::KillNow);
        if !is_given_up && self.is_spool_there() && layout.make_folders().is_ok() {
            let _ = file.restore(&path, &layout.folder);
        }
    }

    /// The spool's disk may be full for a while. Until it has room, the run counts as running.
    pub(super) fn once_there_is_room<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match write() {
                Err(error) if sys::is_disk_full(&error) && self.layout.database().exists() => {
                    std::thread::sleep(Duration::from_millis(250))
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) fn wake_the_spool(&self) -> io::Result<()> {
        process::spawn_detached(process::own_program(role::WAKE, &self.layout.folder))
    }
}

/// The shepherd of the job that this process is part of, if that is a job of this spool.
pub struct Enclosing(Identity);

impl Enclosing {
    pub fn find(layout: &Layout) -> Option<Enclosing> {
        let mark = std::env::var(MARK).ok()?;
        let mut parts = mark.split(':');
        let shepherd = Identity { pid: parts.next()?.parse().ok()?, start: parts.next()?.parse().ok()? };
        let is_ours = RunFile::open(&layout.runs().join(parts.next()?)).ok()?.state().ok()?.shepherd == Some(shepherd);
        (is_ours && Identity::of(shepherd.pid) == Some(shepherd)).then_some(Enclosing(shepherd))
    }

    /// Has the shepherd start what must not become part of the job.
    pub fn wake_the_spool(&self) {
        self.0.signal(WAKE);
    }
}
