//! The shepherd process. It sees one run after another through, and never opens the database.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use super::attempt;
use super::run_file::{Entry, RunFile};
use super::spare::Spare;
use super::{message, role};
use crate::model::ids::RunId;
use crate::model::launch::Order;
use crate::model::run::Exit;
use crate::sys::cgroup::Cgroup;
use crate::sys::layout::Layout;
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::tree::Identity;
use crate::sys::{self, cgroup, process, socket};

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

/// Standard input is a socket to whoever started us.
pub fn main(layout: Layout) -> io::Result<()> {
    process::shed_inheritance();
    let inbox = Inbox::open(&[Signal::SIGCHLD, ORDER, WAKE])?;
    let mut supervisor = UnixStream::from(process::take_passed_descriptors()?.0);
    process::adopt_orphans()?;
    let identity = Identity::of(std::process::id()).ok_or(io::ErrorKind::NotFound)?;
    let (is_remote, lifeline) =
        (layout.remote_mark().exists(), layout.mailbox().is_dir().then(|| supervisor.try_clone()).transpose()?);
    let [job_folder, scratch] = ["job", "scratch"].map(|purpose| Spare::new(&layout, purpose));
    let mut shepherd = Shepherd {
        layout,
        anchor: None,
        job_folder,
        scratch,
        cgroup: Mutex::default(),
        identity,
        inbox,
        cgroups: cgroup::usable_parent(),
        is_remote,
        lifeline,
    };
    while let Ok(Some((byte, mut descriptors))) = socket::receive_descriptors(&supervisor) {
        let Some(file) = descriptors.pop().filter(|_| byte == message::RUN).map(RunFile::from) else { return Ok(()) };
        shepherd.anchor = File::open(shepherd.layout.common("")).ok();
        let exit = shepherd.see_through(&file)?;
        file.unlock()?;
        let is_short = exit.began.is_none() && exit.fault.is_some_and(|fault| fault.is_shortage);
        let has_supervisor = || wait_for_input(&[supervisor.as_fd()], Some(Duration::ZERO)) == [false];
        if is_short && has_supervisor() {
            // Its leaving says that it is done, and makes room for others.
            return Ok(());
        }
        if supervisor.write_all(&[message::DONE]).is_err() {
            // Nobody accounts for the run just now, so its exit must last by itself.
            let _ = file.sync();
            break;
        }
    }
    // A socket with nobody behind it is what a dispatcher leaves when it dies.
    if shepherd.layout.socket().exists() { shepherd.wake_the_spool() } else { Ok(()) }
}

impl Drop for Shepherd {
    fn drop(&mut self) {
        self.cgroup.get_mut().into_iter().flatten().for_each(|cgroup| cgroup.remove());
    }
}

impl Shepherd {
    fn see_through(&self, file: &RunFile) -> io::Result<Exit> {
        let launch = file.launch()?;
        let run = launch.run;
        self.once_there_is_room(|| file.append(&Entry::Claimed(self.identity)))?;
        let exit = attempt::make(self, file, launch);
        self.once_there_is_room(|| file.append(&Entry::Exit(exit.clone())))?;
        self.keep_in_place(file, run);
        Ok(exit)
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
