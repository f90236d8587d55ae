//! The dispatcher's loop: it answers commands in groups, makes passes, and hears from shepherds.
//!
//! It may die at any moment. Nothing is answered or launched before its commit, and a command whose
//! connection closes asks again with the same token, so the next holder of the lock simply goes on.
//! Nothing in it waits for long: work that may take long gets a slice in each turn, or a thread.
//! When a write fails, as on a full disk, it goes back to its last commit and only reads until there is room.

mod calls;
mod requests;

use std::collections::{BTreeSet, VecDeque};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use foldhash::HashMap;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use self::calls::{Call, Outgoing, must_wait};
use super::ROUND;
use super::connections::{Connections, LISTENER, WAKER};
use super::inquiries::Inquiries;
use super::keeper::{Keeper, KeeperError, Kept};
use super::lock::SpoolLock;
use super::sampling::CacheSampling;
use super::verifying::Verifying;
use crate::exec::sensors::Sensors;
use crate::exec::supervisor;
use crate::model::config::Mode;
use crate::model::ids::JobId;
use crate::ops;
use crate::protocol::{self, Response, Seen};
use crate::render::log::Trouble;
use crate::state::{Adoption, Inquiry, Slice};
use crate::sys::layout::Layout;
use crate::sys::removals::Removals;
use crate::sys::signals::{Inbox, Signal};

use crate::sys::{self, process, tree};

/// How long it stays with nothing to do.
const IDLE_LIFETIME: Duration = Duration::from_secs(60);
/// How long after a removal it looks at its files. If the whole spool is being removed, the database has gone by then.
const REMOVAL_DELAY: Duration = Duration::from_millis(500);
const IDLE_LINK_INTERVAL: Duration = Duration::from_secs(4);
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
enum ExitReason {
    /// Nobody is to start another dispatcher without cause.
    Stop,
    /// Another process wants the lock.
    MakeWay,
    Reopen,
    Upgrade(PathBuf),
}

struct Dispatcher {
    layout: Layout,
    tenure: Tenure,
    keeper: Keeper,
    connections: Connections,
    sensors: Sensors,
    sampling: CacheSampling,
    verifying: Verifying,
    inquiries: Inquiries,
    /// Those of them for which a pass has left out starts.
    pass_awaits: Vec<Inquiry>,
    signals: Inbox,
    /// Without it, each round must do.
    removals: Option<Removals>,
    /// When one was heard of that no round has followed yet.
    removed_at: Option<Instant>,
    socket_inode: Option<u64>,
    /// The requests that need further slices or a look-up, in the order of their turns.
    calls: VecDeque<Call>,
    /// Answers, and parts of answers, that wait for the commit.
    answers: Vec<Outgoing>,
    /// One of them is for a command that should not have to wait for a pass.
    is_answer_urgent: bool,
    waiters: HashMap<JobId, Vec<(Token, Seen)>>,
    /// Jobs whose waiters may have news.
    changed: BTreeSet<JobId>,
    /// Shepherds of the program that this process was before, which only it can reap.
    inherited: Vec<u32>,
    /// Shepherds that have something to say, or have died.
    unheard: VecDeque<Token>,
    last_activity: Instant,
    last_pass: Instant,
    last_round: Instant,
    all_links_kept: Option<Instant>,
    has_more_to_accept: bool,
    /// Why the last write failed.
    trouble: Option<String>,
    last_logged: String,
    exit_reason: Option<ExitReason>,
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
    keeper.spool.load_jobs()?;
    let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
    keeper.supervisor.wake_when_cleared(waker.clone());
    let (now, (answers, waiters, changed)) = (Instant::now(), Default::default());
    let mut dispatcher = Dispatcher {
        connections: Connections::new(listener, poll.registry().try_clone()?, keeper.spool.header.is_shared())?,
        sensors: Sensors::new(layout),
        sampling: CacheSampling::default(),
        verifying: Verifying::new(layout, waker.clone()),
        inquiries: Inquiries::new(waker),
        pass_awaits: Vec::new(),
        calls: VecDeque::new(),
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
        unheard: VecDeque::new(),
        last_activity: now,
        last_pass: now,
        last_round: now,
        all_links_kept: None,
        has_more_to_accept: false,
        is_answer_urgent: false,
        trouble: None,
        last_logged: String::new(),
        exit_reason: None,
    };
    dispatcher.keeper.collect_adopted().or_else(|error| dispatcher.fall_back(error))?;
    dispatcher.keep_links();
    let exit_reason = loop {
        match dispatcher.run(&mut poll, lock) {
            Ok(exit_reason) => break exit_reason,
            Err(error) => dispatcher.fall_back(error)?,
        }
    };
    if matches!(exit_reason, ExitReason::Stop) && lock.is_in_place(layout) {
        // Without the socket, shepherds take it that no dispatcher is wanted.
        let _ = fs::remove_file(layout.socket());
    }
    dispatcher.keeper.finish()?;
    Ok(match exit_reason {
        ExitReason::Upgrade(program) => Departure::Become(program, dispatcher.connections.into_listener()),
        ExitReason::Reopen => Departure::Reopen,
        ExitReason::Stop | ExitReason::MakeWay => Departure::Leave,
    })
}

impl Dispatcher {
    fn run(&mut self, poll: &mut Poll, lock: &SpoolLock) -> Kept<ExitReason> {
        let mut events = Events::with_capacity(256);
        loop {
            self.make_progress()?;
            let is_round_due = self.until_round(lock).is_zero();
            if let Some(exit_reason) = self.exit_reason.take() {
                return Ok(exit_reason);
            } else if (is_round_due && (!self.layout.database().exists() || self.is_idle())) || !self.is_wanted() {
                return Ok(ExitReason::Stop);
            } else if is_round_due {
                self.check_files(lock)?;
                self.make_round()?;
                if self.exit_reason.is_some() {
                    continue;
                }
            }
            let cluster = self.keeper.spool.cluster();
            self.sensors.keep(cluster.load_sensors(), cluster.settings.load_report_interval);
            self.sampling.follow(&self.keeper.spool, &self.layout);
            // What a round has found is committed at once, but commands have a turn first.
            let timeout = if is_round_due { Duration::ZERO } else { self.timeout(lock) };
            match poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
            // Each event comes only once, so all are noted before anything is done that can fail.
            let retry = self.connections.has_unaccepted.then_some(LISTENER);
            for token in events.iter().map(mio::event::Event::token).chain(retry) {
                self.attend(token);
            }
            self.hear_shepherds();
            if self.trouble.is_none() {
                self.keeper.note_cleared(false);
                self.keeper.collect_noted(Slice::usual())?;
            }
            self.take_discoveries();
            self.take_requests()?;
        }
    }

    fn is_wanted(&self) -> bool {
        self.tenure == Tenure::Service || ops::wants_dispatcher(&self.keeper.spool)
    }

    fn is_idle(&mut self) -> bool {
        if !self.waiters.is_empty()
            || !self.calls.is_empty()
            || ops::has_future(&mut self.keeper.spool)
            || self.trouble.is_some()
        {
            self.last_activity = Instant::now();
        }
        !self.stays() && self.last_activity.elapsed() >= IDLE_LIFETIME
    }

    fn stays(&self) -> bool {
        self.tenure == Tenure::Service || self.keeper.spool.header.is_shared()
    }

    /// Rounds grow rare while nothing can happen by itself, so that an idle spool costs nothing.
    fn until_round(&self, lock: &SpoolLock) -> Duration {
        let idle = self.last_round.saturating_duration_since(self.last_activity);
        let longest = if self.stays() { IDLE_LIFETIME } else { IDLE_LIFETIME.saturating_sub(idle) };
        let needs_every_round =
            ops::needs_every_round(&self.keeper.spool) || lock.is_watched() || self.removals.is_none();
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
            ops::log_error(&self.keeper.spool, &Trouble::FilesTakenAway);
            self.exit_reason = Some(ExitReason::Reopen);
        }
        if self.can_write() {
            ops::save(&mut self.keeper.spool)?;
            self.keeper.spool.store.check_files()?;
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
        self.keep_links();
        self.keeper.note_adopted();
        self.keeper.collect_noted(Slice::usual())?;
        for (program, report) in self.sensors.reports() {
            ops::take_sensor_report(&mut self.keeper.spool, program, report);
        }
        self.sampling.collect(&mut self.keeper.spool, &self.layout)?;
        Ok(ops::tick(&mut self.keeper.spool)?)
    }

    /// Looking at a link costs a file lock, so those that no run depends on are looked at more seldom.
    fn keep_links(&mut self) {
        let all = self.all_links_kept.is_none_or(|then| then.elapsed() >= IDLE_LINK_INTERVAL);
        if all {
            self.all_links_kept = Some(Instant::now());
        }
        self.keeper.supervisor.keep_links(ops::links(&self.keeper.spool, all));
    }

    fn can_write(&mut self) -> bool {
        self.trouble.take_if(|_| fs2::free_space(&self.layout.folder).is_ok_and(|bytes| bytes >= ROOM_TO_GO_ON));
        self.trouble.is_none()
    }

    /// Goes back to the last commit, and tells each command what has become of its request.
    fn fall_back(&mut self, error: KeeperError) -> Kept {
        let reason = error.to_string();
        if std::mem::replace(&mut self.last_logged, reason.clone()) != reason {
            ops::log_error(&self.keeper.spool, &reason);
        }
        // The limit came from the command that started us, and the next one may have none.
        let is_too_limited = matches!(&error, KeeperError::Store(error) if error.is_over_file_size_limit());
        if let Err(error) = if error.is_lasting() || is_too_limited { Err(error) } else { self.keeper.reload() } {
            self.keeper.supervisor.dismiss_idle(true);
            return Err(error);
        }
        self.give_up_calls(&reason)?;
        self.changed.extend(self.waiters.keys());
        self.trouble = Some(reason);
        Ok(())
    }

    fn is_dispatching(&self) -> bool {
        self.keeper.spool.header.mode() == Mode::Auto && self.trouble.is_none()
    }

    fn timeout(&mut self, lock: &SpoolLock) -> Duration {
        let (spool, can_write) = (&self.keeper.spool, self.trouble.is_none());
        let has_work = (can_write
            && (self.keeper.supervisor.is_busy() || self.keeper.has_uncollected() || ops::is_behind(spool)))
            || (self.is_dispatching() && spool.wants_pass())
            || self.has_more_to_accept
            || !self.unheard.is_empty()
            || self.connections.has_request(|uid| must_wait(&self.verifying, &self.calls, uid))
            || self.has_call_to_continue();
        let mut timeout = if has_work { Duration::ZERO } else { self.until_round(lock) };
        if self.is_dispatching() {
            if let Some(interval) = ops::pass_interval(spool) {
                timeout = timeout.min(interval.saturating_sub(self.last_pass.elapsed()));
            }
            if let Some(alarm) = spool.jobs.timers().next_alarm() {
                timeout = timeout.min(alarm.since(sys::now()));
            }
        }
        self.keeper.supervisor.dismiss_idle(false).map_or(timeout, |until_next| until_next.min(timeout))
    }

    fn attend(&mut self, token: Token) {
        match token {
            LISTENER => self.has_more_to_accept = self.connections.accept(),
            WAKER => self.wake(),
            Token(supervisor::FIRST_TOKEN..) => self.unheard.push_back(token),
            _ => self.connections.attend(token),
        }
    }

    /// Hearing of a shepherd's death waits until it has gone, and hundreds may die at once.
    fn hear_shepherds(&mut self) {
        let slice = Slice::usual();
        while let Some(token) = self.unheard.pop_front() {
            if let Some(run) = self.keeper.supervisor.hear(token)
                && self.trouble.is_none()
            {
                self.keeper.note_own(run);
            }
            if slice.is_over() {
                break;
            }
        }
    }

    fn wake(&mut self) {
        if self.signals.take().is_some() {
            // Leaving in order frees the claim for other machines. One that a command started may be started again.
            self.exit_reason =
                Some(if self.tenure == Tenure::Service { ExitReason::Stop } else { ExitReason::MakeWay });
        }
        if self.removals.as_ref().is_some_and(Removals::take) {
            self.removed_at.get_or_insert_with(Instant::now);
            // The log may be open only here. If this fails, the next look at the files meets the same error.
            let _ = self.keeper.spool.store.save_log();
        }
    }

    /// Commands are answered before the pass, so that none waits for it. Ended runs and awaited jobs share the pass's commit.
    fn make_progress(&mut self) -> Kept {
        if self.trouble.is_some() {
            self.send_answers();
            return self.tell_waiters();
        }
        self.keeper.finish_interrupted_batches()?;
        loop {
            self.send_urgent_answers()?;
            ops::catch_up(&mut self.keeper.spool, Slice::usual())?;
            let slice = Slice::usual();
            let was_pass_long = self.pass_if_due()? && slice.is_over();
            for inquiry in self.keeper.spool.lookups.take_wanted() {
                self.inquiries.begin(&inquiry);
                self.pass_awaits.push(inquiry);
            }
            self.changed.extend(self.keeper.commit()?);
            self.send_answers();
            self.tell_waiters()?;
            // After a long pass, commands have a turn before its launches.
            let must_pause = was_pass_long && self.keeper.supervisor.has_launches();
            if must_pause || !self.keeper.carry_out(LAUNCHES_AT_A_TIME, Slice::usual())? {
                return Ok(());
            }
        }
    }

    /// Returns whether it made one.
    fn pass_if_due(&mut self) -> Kept<bool> {
        // Further starts would only wait behind the launches that are due, and take memory meanwhile.
        if !self.is_dispatching() || self.keeper.supervisor.has_launches() {
            return Ok(false);
        }
        let is_interval_over =
            ops::pass_interval(&self.keeper.spool).is_some_and(|interval| self.last_pass.elapsed() >= interval);
        let has_passed = ops::pass_if_due(&mut self.keeper.spool, is_interval_over)?;
        if has_passed || is_interval_over {
            self.last_pass = Instant::now();
        }
        Ok(has_passed)
    }

    fn send_urgent_answers(&mut self) -> Kept {
        if self.trouble.is_none() && std::mem::take(&mut self.is_answer_urgent) {
            self.changed.extend(self.keeper.commit()?);
            self.send_answers();
        }
        Ok(())
    }

    fn tell_waiters(&mut self) -> Kept {
        for job in std::mem::take(&mut self.changed) {
            for (token, seen) in self.waiters.remove(&job).unwrap_or_default() {
                match ops::news(&self.keeper.spool, job, seen)? {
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
