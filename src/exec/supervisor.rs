//! The lock holder's side of running jobs: it carries out committed effects and keeps a pool of shepherds.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::net::UnixStream;
use mio::{Interest, Registry, Token};

use super::recovery::{self, Finding};
use super::run_file::{Entry, RunFile};
use super::{furnish, mail, message, role, shepherd};
use crate::model::ids::RunId;
use crate::model::launch::{Effect, Launch, Order};
use crate::model::run::{Cause, Fault};
use crate::sys::layout::Layout;
use crate::sys::{self, FileError, cgroup, process, socket};

/// How long a shepherd waits for a further run.
const IDLE_LIFETIME: Duration = Duration::from_secs(5);

/// Tokens from here on are shepherds'.
pub const FIRST_TOKEN: usize = usize::MAX / 2;

struct Shepherd {
    child: Child,
    socket: UnixStream,
    run: Option<RunId>,
}

pub struct Supervisor {
    layout: Layout,
    /// Where shepherds' sockets are watched. A command that holds the lock for a moment watches none.
    registry: Option<Registry>,
    effects: VecDeque<Effect>,
    shepherds: HashMap<Token, Shepherd>,
    /// The latest last.
    idle: Vec<(Token, Instant)>,
    /// Runs of which no shepherd will tell us: another lock holder started them, or they found no room to start.
    pub adopted: BTreeSet<RunId>,
    /// Orders that found no room on the disk.
    unwritten: HashMap<RunId, Order>,
    next_token: usize,
    is_furnished: bool,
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
            adopted: runs,
            unwritten,
            next_token: FIRST_TOKEN,
            is_furnished: false,
        }
    }

    pub fn examine(&self, run: RunId, is_of_this_boot: bool) -> Result<Finding, FileError> {
        recovery::examine(&self.layout, run, is_of_this_boot)
    }

    pub fn enqueue(&mut self, effects: impl IntoIterator<Item = Effect>) {
        self.effects.extend(effects);
    }

    pub fn repeat_unwritten_orders(&mut self) {
        self.unwritten.drain().for_each(|(run, order)| self.effects.push_front(Effect::Order(run, order)));
    }

    pub fn is_busy(&self) -> bool {
        !self.effects.is_empty()
    }

    /// Leaves the launches for the next holder of the lock, whose recovery finds them.
    pub fn drop_launches(&mut self) {
        self.effects.retain(|effect| !matches!(effect, Effect::Launch(_) | Effect::Wake(_)));
    }

    /// Carries out effects until `launches` runs are launched, and returns those that could not be.
    pub fn carry_out(&mut self, mut launches: usize) -> Vec<(RunId, Fault)> {
        let mut failed = Vec::new();
        while let Some(effect) = (launches > 0).then(|| self.effects.pop_front()).flatten() {
            match effect {
                Effect::Launch(launch) => {
                    launches -= 1;
                    match self.launch(&launch) {
                        Ok(()) => {}
                        Err(error) if sys::is_disk_full(&error) => drop(self.adopted.insert(launch.run)),
                        Err(error) => failed.push((
                            launch.run,
                            Fault::new(Cause::Setup, format!("cannot start a shepherd: {}", sys::describe(&error))),
                        )),
                    }
                }
                Effect::Order(run, order) => {
                    self.unwritten.remove(&run);
                    if give_order(&self.layout.run_file(run), order).is_err_and(|error| sys::is_disk_full(&error)) {
                        self.unwritten.insert(run, order);
                    }
                }
                Effect::Forget(run) => {
                    self.adopted.remove(&run);
                    let _ = fs::remove_file(self.layout.run_file(run));
                }
                Effect::Wake(link) => super::links::wake(&self.layout, &link),
                // A missing mailer never fails a job.
                Effect::Mail(mail) => drop(mail::send(&mail, &self.layout)),
            }
        }
        failed
    }

    fn launch(&mut self, launch: &Launch) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_furnished, true) {
            let unfurnished = |error: FileError| io::Error::new(error.cause.kind(), error);
            furnish::refresh(&self.layout).map_err(unfurnished).inspect_err(|_| self.is_furnished = false)?;
            cgroup::usable_parent().iter().for_each(|parent| cgroup::sweep(parent));
            super::spare::sweep(&self.layout);
        }
        let file = RunFile::create(&self.layout.run_file(launch.run), launch)?;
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

    fn spawn_shepherd(&mut self) -> io::Result<Token> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let child = process::own_program(role::SHEPHERD, &self.layout.folder).stdin(OwnedFd::from(theirs)).spawn()?;
        let (token, mut socket) = (Token(self.next_token), UnixStream::from_std(ours));
        self.next_token += 1;
        self.registry.as_ref().map(|registry| registry.register(&mut socket, token, Interest::READABLE)).transpose()?;
        self.shepherds.insert(token, Shepherd { child, socket, run: None });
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
        self.shepherds.keys().copied().collect::<Vec<_>>().into_iter().for_each(|token| _ = self.hear(token));
    }

    pub fn keep_links(&self, links: BTreeSet<String>) {
        links.iter().for_each(|link| _ = super::links::keep(&self.layout, link));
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

/// The order is written before the claim is looked for, and a shepherd claims before it looks for
/// orders, so one of the two always sees the other.
pub(super) fn give_order(path: &Path, order: Order) -> io::Result<()> {
    let file = RunFile::open(path)?;
    if file.story()?.order != order {
        file.append(&Entry::Order(order))?;
        file.story()?.shepherd.iter().for_each(|claimant| claimant.signal(shepherd::ORDER));
    }
    Ok(())
}
