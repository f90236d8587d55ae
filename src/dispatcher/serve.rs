//! The dispatcher's loop: it answers commands in groups, makes passes, and hears from shepherds.
//!
//! It may die at any moment. Nothing is answered or launched before its commit, and a command whose
//! connection closes asks again with the same token, so the next holder of the lock simply goes on.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use std::{fs, io};

use foldhash::HashMap;
use mio::{Events, Poll, Token};

use super::connections::{Connections, LISTENER};
use super::keeper::{Keeper, Kept};
use super::lock::SpoolLock;
use crate::exec::sensors::Sensors;
use crate::exec::{role, supervisor};
use crate::model::config::Mode;
use crate::model::ids::JobId;
use crate::ops::Adoption;
use crate::protocol::{self, Envelope, Refused, Request, Response, Seen};
use crate::sys::layout::Layout;
use crate::sys::{process, socket};

/// How long it stays with nothing to do.
const IDLE_LIFETIME: Duration = Duration::from_secs(60);
/// How often it looks at what sends no event: the clock, sensors, adopted runs, and whether the spool is still there.
const ROUND: Duration = Duration::from_secs(1);
/// So many runs are launched before commands get their next turn.
const LAUNCHES_AT_A_TIME: usize = 8;

/// Starts a dispatcher, and hands it the lock and a socket that commands can already connect to.
pub fn start(layout: &Layout, lock: SpoolLock) -> io::Result<()> {
    let mut command = process::own_program(role::DISPATCHER, &layout.folder);
    command.stdin(OwnedFd::from(lock)).stdout(OwnedFd::from(socket::listen(&layout.socket())?));
    process::spawn_detached(command)
}

struct Dispatcher {
    layout: Layout,
    keeper: Keeper,
    connections: Connections,
    sensors: Sensors,
    /// Answers that wait for the commit.
    answers: Vec<(Token, Vec<u8>)>,
    waiters: HashMap<JobId, Vec<(Token, Seen)>>,
    /// Jobs whose waiters may have news.
    changed: BTreeSet<JobId>,
    last_activity: Instant,
    last_pass: Instant,
    last_round: Instant,
    /// A newer release's command has called, and will start a dispatcher of its own.
    is_outdated: bool,
}

pub fn serve(layout: Layout) -> Kept {
    process::shed_inheritance();
    let (lock, listener) = process::take_passed_descriptors()?;
    let (lock, poll) = (SpoolLock::from(lock), Poll::new()?);
    if !lock.is_in_place() {
        return Ok(());
    }
    let connections = Connections::new(listener.into(), poll.registry().try_clone()?)?;
    let mut keeper = Keeper::open(&layout, Adoption::IfIdle, Some(poll.registry().try_clone()?))?;
    keeper.spool.read_jobs()?;
    let (now, (answers, waiters, changed)) = (Instant::now(), Default::default());
    let mut dispatcher = Dispatcher {
        sensors: Sensors::new(&layout),
        layout,
        keeper,
        connections,
        answers,
        waiters,
        changed,
        last_activity: now,
        last_pass: now,
        last_round: now,
        is_outdated: false,
    };
    let outcome = dispatcher.run(poll, &lock);
    if let Err(error) = &outcome {
        dispatcher.keeper.spool.log_error(error);
        for (token, _) in std::mem::take(&mut dispatcher.answers) {
            dispatcher.connections.send(token, protocol::encode(&Response::Refused(Refused::because(error))));
        }
        dispatcher.keeper.supervisor.dismiss_idle(true);
    }
    // The database is closed before the lock is given up.
    drop(dispatcher);
    outcome
}

impl Dispatcher {
    fn run(&mut self, mut poll: Poll, lock: &SpoolLock) -> Kept {
        let mut events = Events::with_capacity(256);
        loop {
            self.make_progress()?;
            let is_round_due = self.last_round.elapsed() >= ROUND;
            if is_round_due && !lock.is_in_place() {
                self.keeper.supervisor.dismiss_idle(true);
                return Ok(());
            } else if self.is_outdated {
                return self.keeper.finish();
            } else if self.keeper.spool.mode() == Mode::Manual || (is_round_due && self.is_idle()) {
                // Without the socket, shepherds take it that no dispatcher is wanted.
                let _ = fs::remove_file(self.layout.socket());
                return self.keeper.finish();
            } else if is_round_due {
                self.last_round = Instant::now();
                self.keeper.collect_adopted()?;
                self.sensors
                    .reports()
                    .into_iter()
                    .for_each(|(program, report)| self.keeper.spool.sense(program, report));
                self.keeper.spool.tick()?;
                self.waiters.retain(|_, waiters| waiters.iter().any(|(token, _)| self.connections.is_open(*token)));
                continue;
            }
            let (programs, interval) = self.keeper.spool.sensors();
            self.sensors.keep(programs, interval);
            let timeout = self.timeout();
            match poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
            let retry = self.connections.has_unaccepted.then_some(LISTENER);
            events.iter().map(mio::event::Event::token).chain(retry).try_for_each(|token| self.attend(token))?;
        }
    }

    fn is_idle(&mut self) -> bool {
        if !self.connections.is_empty() || self.keeper.spool.has_future() {
            self.last_activity = Instant::now();
        }
        self.last_activity.elapsed() >= IDLE_LIFETIME
    }

    fn timeout(&mut self) -> Duration {
        let (interval, alarm) = self.keeper.spool.timers();
        let next_pass = interval.map(|interval| interval.saturating_sub(self.last_pass.elapsed()));
        let at_once = self.keeper.supervisor.is_busy().then_some(Duration::ZERO);
        [next_pass, alarm, at_once, self.keeper.supervisor.dismiss_idle(false)]
            .into_iter()
            .flatten()
            .fold(ROUND.saturating_sub(self.last_round.elapsed()), Duration::min)
    }

    fn attend(&mut self, token: Token) -> Kept {
        if token == LISTENER {
            self.connections.accept().into_iter().try_for_each(|token| self.attend(token))
        } else if token.0 >= supervisor::FIRST_TOKEN {
            self.keeper.supervisor.hear(token).map_or(Ok(()), |run| self.keeper.collect(run))
        } else {
            self.connections.attend(token).map_or(Ok(()), |frame| self.receive(token, &frame))
        }
    }

    fn receive(&mut self, token: Token, frame: &[u8]) -> Kept {
        self.last_activity = Instant::now();
        if protocol::peek(frame).is_some_and(|(_, version)| version > protocol::VERSION) {
            self.is_outdated = true;
            return Ok(());
        }
        let answer = match protocol::decode::<Envelope>(frame) {
            Err(error) => protocol::encode(&Response::Refused(Refused::because(format!(
                "the dispatcher cannot read the request: {error}"
            )))),
            Ok(Envelope { request: Request::Wait { job, seen }, .. }) => {
                self.waiters.entry(job).or_default().push((token, seen));
                self.changed.insert(job);
                return Ok(());
            }
            Ok(envelope) => {
                if matches!(envelope.request, Request::Collect) {
                    self.keeper.collect_adopted()?;
                }
                self.keeper.spool.answer(envelope, Some(std::process::id()))?
            }
        };
        self.answers.push((token, answer));
        Ok(())
    }

    /// Commands are answered before the pass, so that none waits for it. Ended runs share the pass's commit.
    fn make_progress(&mut self) -> Kept {
        loop {
            if !self.answers.is_empty() {
                self.changed.extend(self.keeper.commit()?);
                self.answers.drain(..).for_each(|(token, answer)| self.connections.send(token, answer));
            }
            let is_interval_over =
                self.keeper.spool.timers().0.is_some_and(|interval| self.last_pass.elapsed() >= interval);
            if self.keeper.spool.mode() == Mode::Auto
                && (self.keeper.spool.pass_if_due(is_interval_over)? || is_interval_over)
            {
                self.last_pass = Instant::now();
            }
            self.changed.extend(self.keeper.commit()?);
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
