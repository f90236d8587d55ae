//! What Slurm runs for a worker: an agent that outlives its connections, since its tasks must.
//!
//! Its run folder is on the node, and goes with it. So it leaves a journal in its folder on the shared file system, from
//! which the spool learns what no link has heard.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use flume::{Receiver, TryRecvError};
use foldhash::HashMap;
use mio::{Events, Poll, Token, Waker};

use super::resident::{Agent, RELAXED_INTERVAL, SILENCE, listen};
use crate::link::allocation;
use crate::link::batch::Folder;
use crate::link::steps::{self, Connection};
use crate::link::wire::Wire;
use crate::model::ids::RunId;
use crate::model::pool::Pool;
use crate::model::progress::{Journal, Progress};
use crate::model::run::{Cause, Exit, Fault, Status};
use crate::model::worker::NodeResources;
use crate::protocol::LinkOrders;
use crate::sys::layout::Layout;
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::{self, file_system, process, threads};

/// How long it waits for its first link, and at least for a later one.
const FIRST_PATIENCE: Duration = Duration::from_secs(60);
const LEAST_PATIENCE: Duration = Duration::from_secs(15);
/// Slurm signals one process after another, so a task may die of a cancellation before the worker hears of that.
const DOUBT: Duration = Duration::from_secs(1);
/// For a task that may have caught the signal. Most such ends are its own, and somebody may wait for them.
const SLIGHT_DOUBT: Duration = Duration::from_millis(20);

/// Returns the exit status for Slurm.
pub fn main(root: &Path) -> io::Result<u8> {
    let (folder, stoppers, began) = (Folder(root.to_owned()), Arc::new(Inbox::open(&[Signal::SIGTERM])?), sys::now());
    let pool: Pool = folder.read("launch")?;
    // However often Slurm starts this, only one gets past here.
    fs::create_dir(folder.layout().folder)?;
    process::raise_limits();
    let layout = Layout::remote(&node_folder(root));
    let resources = allocation::resources(&layout.root, pool.slots);
    let mut worker = Worker::new(folder, layout, resources, pool.idle.max(LEAST_PATIENCE))?;
    let (waker, signal_waker, watched) = (worker.waker.clone(), worker.waker.clone(), stoppers.clone());
    let connections = steps::open(root, move || _ = waker.wake())?;
    threads::spawn(move || (wait_for_input(&[watched.as_fd()], None), signal_waker.wake()))?;
    worker.folder.write("progress", &Progress::Running { began, usage: None })?;
    let outcome = worker.serve(&connections, || wait_for_input(&[stoppers.as_fd()], Some(Duration::ZERO)) == [true]);
    let status = if worker.is_stopped { Status::TERMINATED } else { Status::Exited(0) };
    let fault = outcome.as_ref().err().map(|error| Fault::new(Cause::Setup, sys::describe(error)));
    let _ =
        worker.folder.write("progress", &Progress::Ended(Exit { status, ..Exit::killed(began, sys::now(), fault) }));
    sys::remove_tree(&worker.layout.root);
    outcome.map(|()| status.code())
}

/// Scripts are run from there.
fn node_folder(shared: &Path) -> PathBuf {
    let mut name = std::ffi::OsString::from("qspool-worker-");
    name.push(shared.file_name().unwrap_or_default());
    let places = [std::env::temp_dir(), "/var/tmp".into()];
    let is_fit =
        |place: &PathBuf| place.is_absolute() && place.to_str().is_some() && file_system::runs_new_programs(place);
    places.into_iter().find(is_fit).unwrap_or_else(|| shared.to_owned()).join(name)
}

/// The way to the link, while there is one.
struct Line {
    _connection: Connection,
    wire: Arc<Wire>,
    orders: Receiver<LinkOrders>,
}

struct Worker {
    folder: Folder,
    layout: Layout,
    resources: NodeResources,
    patience: Duration,
    poll: Poll,
    waker: Arc<Waker>,
    line: Option<Line>,
    /// From the first orders on.
    agent: Option<Agent>,
    /// When it last had orders, or began.
    heard: Instant,
    /// By Slurm.
    is_stopped: bool,
    is_dismissed: bool,
    /// When each end was first seen, or `None` if that was after Slurm's signal.
    ends: HashMap<RunId, Option<Instant>>,
    journal: Journal,
}

impl Worker {
    fn new(folder: Folder, layout: Layout, resources: NodeResources, patience: Duration) -> io::Result<Worker> {
        let poll = Poll::new()?;
        Ok(Worker {
            waker: Arc::new(Waker::new(poll.registry(), Token(0))?),
            folder,
            layout,
            resources,
            patience,
            poll,
            line: None,
            agent: None,
            heard: Instant::now(),
            is_stopped: false,
            is_dismissed: false,
            ends: HashMap::default(),
            journal: Journal::default(),
        })
    }

    /// Returns when it is time to leave, with the journal closed.
    fn serve(&mut self, connections: &Receiver<Connection>, is_signalled: impl Fn() -> bool) -> io::Result<()> {
        let mut events = Events::with_capacity(256);
        loop {
            if !is_signalled() && !self.is_dismissed {
                if let Some(connection) = connections.try_iter().last() {
                    // Its link comes again, and the tasks must not end for want of a thread.
                    let _ = self.connect(connection);
                }
                self.follow_orders(&is_signalled)?;
            }
            let mut runs = self.agent.as_mut().map_or(Vec::new(), |agent| agent.folder.progress());
            if !self.is_stopped && is_signalled() {
                self.note_signal(&runs);
            }
            self.note_ends(&runs);
            let is_closed = self.is_stopped || self.is_dismissed || (self.is_abandoned() && !self.is_busy());
            let mut pause = RELAXED_INTERVAL;
            if is_closed || self.line.is_none() {
                self.hang_up();
                self.write_journal(runs, is_closed);
            } else if let Some(agent) = &mut self.agent {
                if hold_doubtful_ends_back(&mut runs, &self.ends) {
                    pause = SLIGHT_DOUBT;
                }
                pause = pause.min(agent.report_if_due(runs));
            }
            if is_closed && !self.is_busy() {
                return Ok(());
            }
            let _ = self.poll.poll(&mut events, Some(pause));
        }
    }

    fn connect(&mut self, connection: Connection) -> io::Result<()> {
        self.hang_up();
        let (wire, input) = (Wire::new(connection.output.try_clone()?, 1)?, connection.input.try_clone()?);
        let orders = listen(input, wire.clone(), self.layout.clone(), self.waker.clone())?;
        if let Some(agent) = &mut self.agent {
            agent.set_wire(Some(wire.clone()));
        }
        (self.line, self.heard) = (Some(Line { _connection: connection, wire, orders }), Instant::now());
        Ok(())
    }

    fn hang_up(&mut self) {
        if self.line.take().is_some()
            && let Some(agent) = &mut self.agent
        {
            agent.set_wire(None);
        }
    }

    fn follow_orders(&mut self, is_signalled: impl Fn() -> bool) -> io::Result<()> {
        while let Some(line) = self.line.as_ref()
            && !is_signalled()
        {
            let mut orders = match line.orders.try_recv() {
                Ok(orders) => orders,
                Err(TryRecvError::Empty) if self.heard.elapsed() < SILENCE => break,
                Err(_) => {
                    self.hang_up();
                    break;
                }
            };
            self.heard = Instant::now();
            // A new spool at the same path also dismisses the worker, so running tasks are left to finish.
            if orders.is_dismissed {
                self.is_dismissed = true;
                break;
            }
            // All here is one user's, whatever the spool is.
            orders.is_shared = false;
            let launches = std::mem::take(&mut orders.launches).into_iter();
            orders
                .launches
                .extend(launches.map(|(launch, request)| (allocation::on_worker(launch, &self.resources), request)));
            let agent = match &mut self.agent {
                Some(agent) => agent,
                None => {
                    let events = (self.poll.registry().try_clone()?, self.waker.clone());
                    let resources = Some(self.resources.clone());
                    let agent = Agent::begin(self.layout.clone(), line.wire.clone(), &orders, events, resources)?;
                    fs::write(self.layout.worker_mark(), "")?;
                    self.agent.insert(agent)
                }
            };
            agent.follow(orders)?;
        }
        if self.agent.is_some() && !self.layout.remote_mark().exists() {
            return Err(io::Error::other(format!("{} was removed", self.layout.root.display())));
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.folder.has_unended())
    }

    fn is_abandoned(&self) -> bool {
        let patience = if self.agent.is_some() { self.patience } else { FIRST_PATIENCE };
        self.line.is_none() && (self.heard.elapsed() >= patience || !self.folder.has_launch())
    }

    fn note_signal(&mut self, runs: &[(RunId, Progress)]) {
        self.is_stopped = true;
        for (id, progress) in runs {
            if is_in_doubt(*id, progress, &self.ends) {
                self.ends.insert(*id, None);
            }
        }
    }

    fn note_ends(&mut self, runs: &[(RunId, Progress)]) {
        let ended = runs.iter().filter(|(_, progress)| matches!(progress, Progress::Ended(_)));
        let seen = |id| self.ends.get(id).copied().unwrap_or_else(|| (!self.is_stopped).then(Instant::now));
        self.ends = ended.map(|(id, _)| (*id, seen(id))).collect();
    }

    /// It names every run that may have begun here. One that has failed since Slurm's signal was cut off by that.
    fn write_journal(&mut self, runs: Vec<(RunId, Progress)>, is_closed: bool) {
        let mut found = HashMap::from_iter(runs);
        let entry = |id| match found.remove(&id) {
            Some(Progress::Ended(exit)) if self.ends.get(&id) == Some(&None) && has_failed_without_cause(&exit) => {
                (id, Progress::Ended(Exit { fault: Some(Fault::new(Cause::Lost, "its worker was stopped")), ..exit }))
            }
            Some(progress @ (Progress::Ended(_) | Progress::Missing)) => (id, progress),
            _ => (id, Progress::Running { began: Default::default(), usage: None }),
        };
        let runs = self.agent.iter().flat_map(|agent| agent.folder.runs()).map(entry).collect();
        let journal = Journal { runs, is_closed };
        if journal != self.journal && self.folder.write("journal", &journal).is_ok() {
            self.journal = journal;
        }
    }
}

/// A hook that Slurm's signal has killed is no fault of the queue's.
fn has_failed_without_cause(exit: &Exit) -> bool {
    match &exit.fault {
        Some(fault) => {
            matches!(fault.cause, Cause::Prolog | Cause::ParallelStart | Cause::ParallelStop | Cause::Epilog)
        }
        None => exit.status.code() != 0,
    }
}

fn is_in_doubt(id: RunId, progress: &Progress, ends: &HashMap<RunId, Option<Instant>>) -> bool {
    let (Progress::Ended(exit), Some(Some(seen))) = (progress, ends.get(&id)) else { return false };
    let doubt =
        if exit.fault.is_some() || exit.status.code() == Status::TERMINATED.code() { DOUBT } else { SLIGHT_DOUBT };
    has_failed_without_cause(exit) && seen.elapsed() < doubt
}

/// Returns whether there were any.
fn hold_doubtful_ends_back(runs: &mut Vec<(RunId, Progress)>, ends: &HashMap<RunId, Option<Instant>>) -> bool {
    let all = runs.len();
    runs.retain(|(id, progress)| !is_in_doubt(*id, progress, ends));
    runs.len() < all
}
