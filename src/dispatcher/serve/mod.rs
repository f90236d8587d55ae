//! The dispatcher's loop: it answers commands in groups, makes passes, and hears from shepherds.
//!
//! It may die at any moment. Nothing is answered or launched before its commit, and a command whose
//! connection closes asks again with the same token, so the next holder of the lock simply goes on.
//! When a write fails, as on a full disk, it goes back to its last commit and only reads until there is room.

mod requests;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use foldhash::HashMap;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use super::connections::{Connections, LISTENER, WAKER};
use super::keeper::{Keeper, KeeperError, Kept};
use super::lock::SpoolLock;
use super::sampling::Sampling;
use super::verifying::Verifying;
use crate::exec::sensors::Sensors;
use crate::exec::supervisor;
use crate::model::config::Mode;
use crate::model::ids::{JobId, RunId};
use crate::ops::Adoption;
use crate::protocol::{self, Refused, Response, Seen};
use crate::sys::layout::Layout;
use crate::sys::removals::Removals;
use crate::sys::signals::{Inbox, Signal};
use crate::sys::socket::Peer;
use crate::sys::{self, process, tree};

/// How long it stays with nothing to do.
const IDLE_LIFETIME: Duration = Duration::from_secs(60);
/// How often it looks at what sends no event: the clock, sensors, adopted runs, and whether the spool is still there.
pub(super) const ROUND: Duration = Duration::from_secs(1);
/// How long after a removal it looks at its files. If the whole spool is being removed, the database has gone by then.
const REMOVAL_DELAY: Duration = Duration::from_millis(500);
/// So many runs are launched before commands get their next turn.
const LAUNCHES_AT_A_TIME: usize = 8;
/// After a failed write, it tries again once the disk has so many bytes free.
const ROOM_TO_GO_ON: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    /// A command has started it.
    WhileWanted,
    /// `qspool serve`
    Service,
}

pub enum Departure {
    Leave,
    /// The socket or the lock's file has been taken away, and is to be made anew.
    Reopen,
    /// This newer program is to go on with the socket.
    Become(PathBuf, OwnedFd),
}

/// Why the loop is to end.
enum Farewell {
    /// Nobody is to start another dispatcher without cause.
    Stop,
    /// Another process wants the lock.
    MakeWay,
    Reopen,
    Upgrade(PathBuf),
}

#[derive(Clone, Copy)]
pub struct Asker {
    connection: Token,
    pub peer: Peer,
    token: Option<protocol::Token>,
}

struct Dispatcher {
    layout: Layout,
    tenure: Tenure,
    keeper: Keeper,
    connections: Connections,
    sensors: Sensors,
    sampling: Sampling,
    verifying: Verifying,
    signals: Inbox,
    /// Without it, each round must do.
    removals: Option<Removals>,
    /// When one was heard of that no round has followed yet.
    removed_at: Option<Instant>,
    socket_inode: Option<u64>,
    /// Answers that wait for the commit.
    answers: Vec<(Asker, Vec<u8>)>,
    /// One of them is for a command that should not have to wait for a pass.
    is_answer_urgent: bool,
    waiters: HashMap<JobId, Vec<(Token, Seen)>>,
    /// Jobs whose waiters may have news.
    changed: BTreeSet<JobId>,
    /// Shepherds of the program that this process was before, which only it can reap.
    inherited: Vec<u32>,
    last_activity: Instant,
    last_pass: Instant,
    last_round: Instant,
    has_more_to_accept: bool,
    /// Why the last write failed.
    trouble: Option<String>,
    last_logged: String,
    farewell: Option<Farewell>,
}

pub fn serve(layout: &Layout, lock: &SpoolLock, listener: UnixListener, tenure: Tenure) -> Kept<Departure> {
    let socket_inode = sys::inode_of(&layout.socket());
    if !lock.is_in_place(layout) {
        return Ok(Departure::Leave);
    }
    let (mut poll, signals) = (Poll::new()?, Inbox::open(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?);
    let removals = Removals::watch(&layout.folder).ok();
    for source in [signals.as_fd()].into_iter().chain(removals.as_ref().map(AsFd::as_fd)) {
        poll.registry().register(&mut SourceFd(&source.as_raw_fd()), WAKER, Interest::READABLE)?;
    }
    let inherited =
        tree::descendants().into_iter().filter(tree::Process::is_our_child).map(|child| child.identity.pid).collect();
    let mut keeper = Keeper::open(layout, lock, Adoption::IfIdle, Some(poll.registry().try_clone()?))?;
    keeper.spool.read_jobs()?;
    let (now, (answers, waiters, changed)) = (Instant::now(), Default::default());
    let mut dispatcher = Dispatcher {
        connections: Connections::new(listener, poll.registry().try_clone()?, keeper.spool.is_shared())?,
        sensors: Sensors::new(layout),
        sampling: Sampling::default(),
        verifying: Verifying::new(layout, Waker::new(poll.registry(), WAKER)?),
        layout: layout.clone(),
        tenure,
        keeper,
        signals,
        removals,
        removed_at: None,
        socket_inode,
        answers,
        waiters,
        changed,
        inherited,
        last_activity: now,
        last_pass: now,
        last_round: now,
        has_more_to_accept: false,
        is_answer_urgent: false,
        trouble: None,
        last_logged: String::new(),
        farewell: None,
    };
    dispatcher.keeper.collect_adopted().or_else(|error| dispatcher.fall_back(error))?;
    let farewell = loop {
        match dispatcher.run(&mut poll, lock) {
            Ok(farewell) => break farewell,
            Err(error) => dispatcher.fall_back(error)?,
        }
    };
    if matches!(farewell, Farewell::Stop) && lock.is_in_place(layout) {
        // Without the socket, shepherds take it that no dispatcher is wanted.
        let _ = fs::remove_file(layout.socket());
    }
    dispatcher.keeper.finish()?;
    Ok(match farewell {
        Farewell::Upgrade(program) => Departure::Become(program, dispatcher.connections.into_listener()),
        Farewell::Reopen => Departure::Reopen,
        Farewell::Stop | Farewell::MakeWay => Departure::Leave,
    })
}

fn refusal(reason: impl ToString) -> Vec<u8> {
    protocol::encode(&Response::Refused(Refused::because(reason)))
}

impl Dispatcher {
    fn run(&mut self, poll: &mut Poll, lock: &SpoolLock) -> Kept<Farewell> {
        let mut events = Events::with_capacity(256);
        loop {
            self.make_progress()?;
            let is_round_due = self.until_round(lock).is_zero();
            if let Some(farewell) = self.farewell.take() {
                return Ok(farewell);
            } else if (is_round_due && (!self.layout.database().exists() || self.is_idle())) || !self.is_wanted() {
                return Ok(Farewell::Stop);
            } else if is_round_due {
                self.check_files(lock)?;
                self.make_round()?;
                continue;
            }
            let (programs, interval) = self.keeper.spool.sensors();
            self.sensors.keep(programs, interval);
            self.sampling.follow(&self.keeper.spool, &self.layout);
            let timeout = self.timeout(lock);
            match poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
            // Each event comes only once, so all are noted before anything is done that can fail.
            let retry = self.connections.has_unaccepted.then_some(LISTENER);
            let ended: Vec<_> = events
                .iter()
                .map(mio::event::Event::token)
                .chain(retry)
                .filter_map(|token| self.attend(token))
                .collect();
            if self.trouble.is_none() {
                ended.into_iter().try_for_each(|run| self.keeper.collect_own(run))?;
            }
            self.take_requests()?;
        }
    }

    fn is_wanted(&self) -> bool {
        self.tenure == Tenure::Service || self.keeper.spool.wants_dispatcher()
    }

    fn is_idle(&mut self) -> bool {
        if !self.waiters.is_empty() || self.keeper.spool.has_future() || self.trouble.is_some() {
            self.last_activity = Instant::now();
        }
        !self.stays() && self.last_activity.elapsed() >= IDLE_LIFETIME
    }

    fn stays(&self) -> bool {
        self.tenure == Tenure::Service || self.keeper.spool.is_shared()
    }

    /// Rounds grow rare while nothing can happen by itself, so that an idle spool costs nothing.
    fn until_round(&self, lock: &SpoolLock) -> Duration {
        let idle = self.last_round.saturating_duration_since(self.last_activity);
        let longest = if self.stays() { IDLE_LIFETIME } else { IDLE_LIFETIME.saturating_sub(idle) };
        let needs_every_round = self.keeper.spool.needs_every_round() || lock.is_watched() || self.removals.is_none();
        let interval = if needs_every_round { ROUND } else { (idle / 2).min(longest).max(ROUND) };
        let after_removal = self.removed_at.map_or(Duration::MAX, |then| REMOVAL_DELAY.saturating_sub(then.elapsed()));
        interval.saturating_sub(self.last_round.elapsed()).min(after_removal)
    }

    /// Cleaners of old files, and people, take files away from under a dispatcher.
    fn check_files(&mut self, lock: &SpoolLock) -> Kept {
        (self.last_round, self.removed_at) = (Instant::now(), None);
        if lock.is_watched() {
            lock.show_life();
        }
        let socket_inode = sys::inode_of(&self.layout.socket());
        if !lock.is_in_place(&self.layout) || socket_inode.is_none() || socket_inode != self.socket_inode {
            self.keeper.spool.log_error(&"the spool's socket or lock was taken away, and is made anew");
            self.farewell = Some(Farewell::Reopen);
        }
        if self.can_write() {
            self.keeper.spool.check_files()?;
        }
        Ok(())
    }

    fn make_round(&mut self) -> Kept {
        self.inherited.retain(|pid| !process::reap_one(*pid));
        self.waiters.retain(|_, waiters| {
            waiters.retain(|(token, _)| self.connections.is_open(*token));
            !waiters.is_empty()
        });
        if !self.can_write() {
            return Ok(());
        }
        self.keeper.supervisor.catch_up();
        self.keeper.supervisor.keep_links(self.keeper.spool.links(true));
        self.keeper.collect_adopted()?;
        self.sensors.reports().into_iter().for_each(|(program, report)| self.keeper.spool.sense(program, report));
        self.sampling.collect(&mut self.keeper.spool, &self.layout)?;
        Ok(self.keeper.spool.tick()?)
    }

    fn can_write(&mut self) -> bool {
        self.trouble.take_if(|_| fs2::free_space(&self.layout.folder).is_ok_and(|bytes| bytes >= ROOM_TO_GO_ON));
        self.trouble.is_none()
    }

    /// Goes back to the last commit, and tells each command what has become of its request.
    fn fall_back(&mut self, error: KeeperError) -> Kept {
        let (reason, answers) = (error.to_string(), std::mem::take(&mut self.answers));
        if std::mem::replace(&mut self.last_logged, reason.clone()) != reason {
            self.keeper.spool.log_error(&reason);
        }
        // The limit came from the command that started us, and the next one may have none.
        let is_too_limited = matches!(&error, KeeperError::Store(error) if error.is_over_file_size_limit());
        if let Err(error) = if error.is_lasting() || is_too_limited { Err(error) } else { self.keeper.reload() } {
            self.keeper.supervisor.dismiss_idle(true);
            return Err(error);
        }
        for (Asker { connection, token, .. }, _) in answers {
            match self.keeper.spool.first_answer(token)? {
                Some(answer) => self.connections.send(connection, answer),
                None if token.is_some() => self.connections.send(connection, refusal(&reason)),
                // It only reads, and may ask again.
                None => self.connections.close(connection),
            }
        }
        self.changed.extend(self.waiters.keys());
        self.trouble = Some(reason);
        Ok(())
    }

    fn is_dispatching(&self) -> bool {
        self.keeper.spool.mode() == Mode::Auto && self.trouble.is_none()
    }

    fn timeout(&mut self, lock: &SpoolLock) -> Duration {
        let (interval, alarm) = if self.is_dispatching() { self.keeper.spool.timers() } else { (None, None) };
        let next_pass = interval.map(|interval| interval.saturating_sub(self.last_pass.elapsed()));
        let has_work = (self.keeper.supervisor.is_busy() && self.trouble.is_none())
            || self.has_more_to_accept
            || self.connections.has_request(|uid| self.verifying.is_busy_with(uid));
        [next_pass, alarm, has_work.then_some(Duration::ZERO), self.keeper.supervisor.dismiss_idle(false)]
            .into_iter()
            .flatten()
            .fold(self.until_round(lock), Duration::min)
    }

    /// Returns the run whose shepherd has finished with it.
    fn attend(&mut self, token: Token) -> Option<RunId> {
        match token {
            LISTENER => self.has_more_to_accept = self.connections.accept(),
            WAKER => self.wake(),
            Token(supervisor::FIRST_TOKEN..) => return self.keeper.supervisor.hear(token),
            _ => self.connections.attend(token),
        }
        None
    }

    fn wake(&mut self) {
        if self.signals.take().is_some() {
            // Leaving in order frees the claim for other machines. One that a command started may be started again.
            self.farewell = Some(if self.tenure == Tenure::Service { Farewell::Stop } else { Farewell::MakeWay });
        }
        if self.removals.as_ref().is_some_and(Removals::take) {
            self.removed_at.get_or_insert_with(Instant::now);
            self.keeper.spool.save_log();
        }
    }

    fn send_answers(&mut self) {
        self.answers.drain(..).for_each(|(asker, answer)| self.connections.send(asker.connection, answer));
    }

    /// Commands are answered before the pass, so that none waits for it. Ended runs and awaited jobs share the pass's commit.
    fn make_progress(&mut self) -> Kept {
        if self.trouble.is_some() {
            self.send_answers();
            return self.tell_waiters();
        }
        loop {
            if std::mem::take(&mut self.is_answer_urgent) {
                self.changed.extend(self.keeper.commit()?);
                self.send_answers();
            }
            let is_interval_over =
                self.keeper.spool.timers().0.is_some_and(|interval| self.last_pass.elapsed() >= interval);
            if self.is_dispatching() && (self.keeper.spool.pass_if_due(is_interval_over)? || is_interval_over) {
                self.last_pass = Instant::now();
            }
            self.changed.extend(self.keeper.commit()?);
            self.send_answers();
            self.tell_waiters()?;
            if !self.keeper.carry_out(LAUNCHES_AT_A_TIME)? {
                return Ok(());
            }
        }
    }

    fn tell_waiters(&mut self) -> Kept {
        for job in std::mem::take(&mut self.changed) {
            for (token, seen) in self.waiters.remove(&job).unwrap_or_default() {
                match self.keeper.spool.news(job, seen)? {
                    news if news.seen == seen && !news.is_over => {
                        self.waiters.entry(job).or_default().push((token, seen))
                    }
                    news => self.connections.send(token, protocol::encode(&Response::News(news))),
                }
            }
        }
        Ok(())
    }
}
