//! The lock holder's side of running jobs: it carries out committed effects and keeps a pool of shepherds.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::net::UnixStream;
use mio::{Interest, Registry, Token, Waker};

use super::clearing::{Clearing, Remains};
use super::handovers::Handovers;
use super::recovery::{self, Evidence, Finding, give_order};
use super::run_file::{RunFile, RunFileState};
use super::{fault, mail, message, role, shepherd, support_files};
use crate::model::collections::InsertAll;
use crate::model::ids::RunId;
use crate::model::launch::{Effect, Launch, Order};
use crate::model::run::{Cause, Fault};
use crate::state::Slice;
use crate::sys::layout::Layout;
use crate::sys::{self, FileError, OnFile, cgroup, process, socket, tree};

/// How long a shepherd waits for a further run.
const IDLE_LIFETIME: Duration = Duration::from_secs(5);

/// How long the spool's support files are trusted to be there still.
const SUPPORT_FILES_LIFETIME: Duration = Duration::from_secs(60);
/// How long shepherds get to write their removed files again, before they are asked once more.
const RESTORING_TIME: Duration = Duration::from_millis(500);
/// No shepherd is started with fewer descriptors left, which accounting and commands need.
const SPARE_DESCRIPTORS: usize = 12;

/// Tokens from here on are shepherds'.
pub const FIRST_TOKEN: usize = usize::MAX / 2;

struct ShepherdHandle {
    child: Child,
    socket: UnixStream,
    run: Option<RunId>,
}

pub struct Supervisor {
    layout: Layout,
    /// Where shepherds' sockets are watched. A command that holds the lock for a moment watches none.
    registry: Option<Registry>,
    effects: VecDeque<Effect>,
    shepherds: HashMap<Token, ShepherdHandle>,
    /// The latest last.
    idle: Vec<(Token, Instant)>,
    /// Runs of which no shepherd will tell us: another lock holder started them, or they found no room to start.
    pub adopted: BTreeSet<RunId>,
    /// Orders that found no room on the disk, or no file.
    unwritten: HashMap<RunId, Order>,
    handovers: Handovers,
    clearing: Clearing,
    /// The processes that hand mail to the mailer, until they are reaped.
    mail_senders: Vec<Child>,
    /// When some shepherds were last found without a file, and asked to write it again.
    asked_to_restore: Option<Instant>,
    next_token: usize,
    support_files_installed: Option<Instant>,
}

impl Supervisor {
    pub fn new(layout: &Layout, registry: Option<Registry>, runs: BTreeSet<RunId>) -> Supervisor {
        recovery::sweep(layout, runs.iter().copied());
        let (effects, shepherds, idle, unwritten) = Default::default();
        Supervisor {
            layout: layout.clone(),
            registry,
            effects,
            shepherds,
            idle,
            handovers: Handovers::open(layout, &Vec::from_iter(runs.iter().copied())),
            clearing: Clearing::new(layout),
            mail_senders: Vec::new(),
            asked_to_restore: None,
            adopted: runs,
            unwritten,
            next_token: FIRST_TOKEN,
            support_files_installed: None,
        }
    }

    pub fn examine(&mut self, run: RunId, is_of_this_boot: bool) -> Result<Finding, FileError> {
        if let Some(last_seen) = self.clearing.take(run) {
            return Ok(Finding::Lost(last_seen));
        } else if self.clearing.is_under_way(run) {
            return Ok(Finding::BeingCleared);
        }
        let mut evidence = recovery::examine(&self.layout, run, is_of_this_boot)?;
        if matches!(evidence, Evidence::None) && is_of_this_boot {
            if !self.handovers.contains(run) {
                return Ok(Finding::NotBegun);
            } else if self.ask_to_restore(run) {
                return Ok(Finding::Running);
            }
            // Its shepherd may have written it again, and gone, in the meantime.
            evidence = recovery::examine(&self.layout, run, is_of_this_boot)?;
        }
        let remains = match evidence {
            Evidence::Shows(Finding::NotBegun) => {
                let path = self.layout.run_file(run);
                self.handovers.take_back(run).and_then(|()| fs::remove_file(&path)).on_file("remove", &path)?;
                return Ok(Finding::NotBegun);
            }
            Evidence::Shows(finding) => {
                // An older release may have launched it.
                let _ = self.handovers.add(run);
                return Ok(finding);
            }
            Evidence::Lost(remains) => {
                let _ = self.handovers.add(run);
                *remains
            }
            Evidence::None => Remains { run, is_of_this_boot, state: RunFileState::default(), scratch: None },
        };
        self.clearing.begin(remains);
        Ok(Finding::BeingCleared)
    }

    /// The lost runs of which nothing is left any more. With `waits`, that is all of them.
    pub fn cleared_runs(&mut self, waits: bool) -> Vec<RunId> {
        self.clearing.cleared(waits)
    }

    /// For a run that was deleted by force meanwhile.
    pub fn forget_cleared(&mut self, run: RunId) {
        self.clearing.take(run);
    }

    pub fn wake_when_cleared(&mut self, waker: Arc<Waker>) {
        self.clearing.waker = Some(waker);
    }

    /// For a run whose file is missing. Returns whether any shepherd may have that run.
    fn ask_to_restore(&mut self, run: RunId) -> bool {
        if let Some(own) = self.shepherds.values().find(|shepherd| shepherd.run == Some(run)) {
            tree::send(own.child.id(), shepherd::ORDER);
            return true;
        }
        if self.asked_to_restore.is_some_and(|then| then.elapsed() < RESTORING_TIME) {
            return true;
        }
        let mut others = recovery::shepherds_without_files(&self.layout);
        others.retain(|other| self.shepherds.values().all(|own| own.child.id() != other.pid));
        for other in &others {
            other.signal(shepherd::ORDER);
        }
        self.asked_to_restore = (!others.is_empty()).then(Instant::now);
        !others.is_empty()
    }

    pub fn enqueue(&mut self, effects: impl IntoIterator<Item = Effect>) {
        self.effects.extend(effects);
    }

    /// Tries again what has failed. It is called now and then.
    pub fn catch_up(&mut self) {
        self.handovers.keep_in_place();
        self.mail_senders.retain_mut(|sender| matches!(sender.try_wait(), Ok(None)));
        for (run, order) in std::mem::take(&mut self.unwritten) {
            self.order(run, order);
        }
    }

    /// For a holder that is about to leave, and could then give no order that has found no file.
    pub fn await_restored_files(&mut self) {
        let began = Instant::now();
        while self.unwritten.keys().any(|run| !self.layout.run_file(*run).exists()) && began.elapsed() < RESTORING_TIME
        {
            std::thread::sleep(RESTORING_TIME / 25);
        }
        for (run, order) in std::mem::take(&mut self.unwritten) {
            self.order(run, order);
        }
    }

    fn order(&mut self, run: RunId, order: Order) {
        self.unwritten.remove(&run);
        let is_still_due = match give_order(&self.layout.run_file(run), order) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (self.handovers.contains(run) || order == Order::KillNow) && self.ask_to_restore(run)
            }
            Err(error) => sys::is_disk_full(&error) || sys::is_shortage(&error),
            Ok(()) => false,
        };
        if is_still_due {
            self.unwritten.insert(run, order);
        }
    }

    pub fn has_launches(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Launch(_)))
    }

    pub fn is_about_to_launch(&self, run: RunId) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Launch(launch) if launch.run == run))
    }

    /// Those that our own shepherds have, and have not said that they are done with.
    pub fn busy_runs(&self) -> BTreeSet<RunId> {
        self.shepherds.values().filter_map(|shepherd| shepherd.run).insert_all()
    }

    pub fn has_shepherds(&self) -> bool {
        !self.shepherds.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        !self.effects.is_empty()
    }

    /// Leaves the launches for the next holder of the lock, whose recovery finds them.
    pub fn drop_launches(&mut self) {
        self.effects.retain(|effect| !matches!(effect, Effect::Launch(_) | Effect::Wake(_) | Effect::KeepLink(_)));
    }

    /// Carries out effects until `launches` runs are launched or the slice is over, and returns the runs that could not be.
    pub fn carry_out(&mut self, mut launches: usize, slice: Slice) -> Vec<(RunId, Fault)> {
        let (mut failed, mut mails) = (Vec::new(), Vec::new());
        while launches > 0
            && let Some(effect) = self.effects.pop_front()
        {
            match effect {
                Effect::Launch(launch) => {
                    launches -= 1;
                    match self.launch(&launch) {
                        Ok(()) => {}
                        Err(error) if sys::is_disk_full(&error) => drop(self.adopted.insert(launch.run)),
                        Err(error) => {
                            let fault = fault(Cause::Setup, "cannot start a shepherd", &error);
                            let is_shortage = fault.is_shortage || error.kind() == io::ErrorKind::OutOfMemory;
                            failed.push((launch.run, Fault { is_shortage, ..fault }));
                        }
                    }
                }
                Effect::Order(run, order) => self.order(run, order),
                Effect::Forget(run) => {
                    self.adopted.remove(&run);
                    self.handovers.forget(run);

                    let _ = fs::remove_file(self.layout.run_file(run));
                }
                Effect::Wake(link) => super::links::wake(&self.layout, &link),
                Effect::KeepLink(link) => _ = super::links::keep(&self.layout, &link),
                // Its command gives up by itself if this fails.
                Effect::Visit(run, visit) => _ = super::visit::begin(&self.layout, run, &visit),
                Effect::Mail(mail) => mails.push(mail),
            }
            if slice.is_over() {
                break;
            }
        }
        if !mails.is_empty() {
            // A missing mailer never fails a job.
            self.mail_senders.extend(mail::send(&mails, &self.layout, self.registry.is_some()).unwrap_or_default());
        }
        failed
    }

    fn launch(&mut self, launch: &Launch) -> io::Result<()> {
        if self.support_files_installed.is_none_or(|then| then.elapsed() >= SUPPORT_FILES_LIFETIME) {
            self.install_support_files()?;
        }
        let path = self.layout.run_file(launch.run);
        let file = match RunFile::create(&path, launch) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.install_support_files().and_then(|()| RunFile::create(&path, launch))?
            }
            created => created?,
        };
        self.handovers.add(launch.run)?;
        loop {
            let waiting = self.idle.pop().map(|(token, _)| token);
            let token = waiting.map_or_else(|| self.spawn_shepherd(), Ok)?;
            let Some(shepherd) = self.shepherds.get_mut(&token) else { continue };
            // A new one that has died is heard of like any other, and its run is launched again.
            if socket::send_descriptors(&shepherd.socket, message::RUN, &[file.as_fd()]).is_ok() || waiting.is_none() {
                shepherd.run = Some(launch.run);
                return Ok(());
            }
        }
    }

    fn install_support_files(&mut self) -> io::Result<()> {
        support_files::install(&self.layout).map_err(|error| match error.cause {
            ref cause if sys::is_shortage(cause) => error.cause,
            ref cause => io::Error::new(cause.kind(), error),
        })?;
        if self.support_files_installed.replace(Instant::now()).is_none() {
            if let Some(parent) = cgroup::usable_parent() {
                cgroup::sweep(&parent);
            }
            super::spare::sweep(&self.layout);
        }
        Ok(())
    }

    fn spawn_shepherd(&mut self) -> io::Result<Token> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // A new descriptor has the lowest number that is free.
        if theirs.as_raw_fd() as usize + SPARE_DESCRIPTORS > process::max_descriptors() {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        ours.set_nonblocking(true)?;
        let child = process::own_program(role::SHEPHERD, &self.layout.folder).stdin(OwnedFd::from(theirs)).spawn()?;
        let (token, mut socket) = (Token(self.next_token), UnixStream::from_std(ours));
        self.next_token += 1;
        if let Some(registry) = &self.registry {
            registry.register(&mut socket, token, Interest::READABLE)?;
        }
        self.shepherds.insert(token, ShepherdHandle { child, socket, run: None });
        Ok(token)
    }

    /// Reads what a shepherd has to say. Returns its run, if it has finished with that or died.
    pub fn hear(&mut self, token: Token) -> Option<RunId> {
        let shepherd = self.shepherds.get_mut(&token)?;
        let mut finished = None;
        loop {
            match shepherd.socket.read(&mut [0]) {
                Ok(1) => finished = shepherd.run.take(),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => {
                    // Only once it has wholly gone is its run's file sure to be unlocked.
                    let _ = shepherd.child.wait();
                    return self.shepherds.remove(&token).and_then(|gone| gone.run).or(finished);
                }
            }
        }
        self.idle.extend(finished.map(|_| (token, Instant::now())));
        finished
    }

    /// For a holder that watches no sockets.
    pub fn hear_all(&mut self) {
        for token in self.shepherds.keys().copied().collect::<Vec<_>>() {
            _ = self.hear(token);
        }
    }

    /// Starting many takes long, so they take their turns with the other effects.
    pub fn keep_links(&mut self, links: BTreeSet<String>) {
        self.effects.extend(links.into_iter().map(Effect::KeepLink));
    }

    /// Lets the shepherds go that have waited long enough, and returns how long until the next one has.
    pub fn dismiss_idle(&mut self, all: bool) -> Option<Duration> {
        let due = self.idle.partition_point(|(_, since)| all || since.elapsed() >= IDLE_LIFETIME);
        for (token, _) in self.idle.drain(..due) {
            let _ = self.shepherds.get_mut(&token).map(|shepherd| shepherd.socket.write(&[message::DISMISS]));
        }
        self.idle.first().map(|(_, since)| IDLE_LIFETIME.saturating_sub(since.elapsed()))
    }
}
