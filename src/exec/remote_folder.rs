//! Running jobs away from the spool. The run files here are all the state there is, so any process can take over.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Registry, Waker};

use super::run_file::RunFile;
use super::supervisor::Supervisor;
use super::{Finding, recovery, support_files};
use crate::model::agent::{LaterRun, Spared};
use crate::model::collections::InsertAll;
use crate::model::ids::RunId;
use crate::model::launch::{Effect, Launch, Order};
use crate::model::progress::Progress;
use crate::model::run::{Exit, Usage};
use crate::model::session::Visit;
use crate::model::time::Timestamp;
use crate::state::Slice;
use crate::sys::layout::Layout;
use crate::sys::{self, FileError, OnFile, usage_file};

/// In between, a run that one of our shepherds is busy with counts as running, so an end costs the same however many run.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

pub struct RemoteFolder {
    layout: Layout,
    supervisor: Supervisor,
    runs: BTreeMap<RunId, Known>,
    /// When the files of all runs were last looked at.
    looked: Option<Instant>,
}

struct Known {
    order: Order,
    is_of_this_boot: bool,
    began: Timestamp,
    /// As of the last look at its files.
    usage: Option<Usage>,
    /// Kept, since a lost run's usage can be read only once.
    exit: Option<Exit>,
}

impl RemoteFolder {
    /// Runs that are not `wanted` are killed. With `events`, whoever polls that registry wakes at each end.
    pub fn open(
        layout: &Layout,
        wanted: BTreeSet<RunId>,
        events: Option<(Registry, Arc<Waker>)>,
    ) -> Result<RemoteFolder, FileError> {
        fs::write(layout.remote_mark(), "").on_file("write", &layout.remote_mark())?;
        support_files::install(layout)?;
        let (registry, waker) = events.unzip();
        let mut supervisor = Supervisor::new(layout, registry, wanted);
        if let Some(waker) = waker {
            supervisor.wake_when_cleared(waker);
        }
        Ok(RemoteFolder { layout: layout.clone(), supervisor, runs: BTreeMap::new(), looked: None })
    }

    /// Whether some run's end must be looked for.
    pub fn has_adopted(&self) -> bool {
        self.runs.iter().any(|(id, known)| known.exit.is_none() && self.supervisor.adopted.contains(id))
    }

    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        self.runs.keys().copied()
    }

    /// As of the last `progress`.
    pub fn has_unended(&self) -> bool {
        self.runs.iter().any(|(id, known)| known.exit.is_none() && self.layout.run_file(*id).exists())
    }

    /// Idle ones are dismissed by `progress`.
    pub fn has_shepherds(&self) -> bool {
        self.supervisor.has_shepherds()
    }

    /// They begin with the next `follow`.
    pub fn admit(&mut self, visits: Vec<(RunId, Visit)>) {
        self.supervisor.enqueue(visits.into_iter().map(|(run, visit)| Effect::Visit(run, visit)));
    }

    /// `wanted` has each run that should be here, with its order and whether it was sent on this boot.
    pub fn follow(&mut self, wanted: &BTreeMap<RunId, (Order, bool)>, launches: Vec<Launch>) {
        for id in self.runs.keys().copied().filter(|id| !wanted.contains_key(id)).collect::<Vec<_>>() {
            if self.runs.remove(&id).is_some_and(|known| known.exit.is_none()) {
                self.supervisor.enqueue([Effect::Order(id, Order::KillNow)]);
            }
            self.supervisor.enqueue([Effect::Forget(id)]);
        }
        let launches: Vec<_> =
            launches.into_iter().filter(|launch| !self.layout.run_file(launch.run).exists()).collect();
        let launched: BTreeSet<_> = launches.iter().map(|launch| launch.run).insert_all();
        self.supervisor.enqueue(launches.into_iter().map(|launch| Effect::Launch(Box::new(launch))));
        for (&id, &(order, is_of_this_boot)) in wanted {
            let began = || {
                self.layout
                    .run_file(id)
                    .metadata()
                    .and_then(|file| file.created())
                    .map_or_else(|_| sys::now(), sys::timestamp)
            };
            // A new run's file has no order, which means that it is to run.
            let last =
                if launched.contains(&id) { Some(Order::Run) } else { self.runs.get(&id).map(|known| known.order) };
            let new = || Known { order, is_of_this_boot, began: began(), usage: None, exit: None };
            self.runs.entry(id).or_insert_with(new).order = order;
            self.supervisor.enqueue((last != Some(order)).then_some(Effect::Order(id, order)));
        }
        for (id, fault) in self.supervisor.carry_out(usize::MAX, Slice::UNLIMITED) {
            if let Some(known) = self.runs.get_mut(&id) {
                known.exit = Some(Exit::without_start(fault, sys::now()));
            }
        }
    }

    /// A run whose file cannot be read just now is left out, and so is a lost one until it has been cleared away.
    pub fn progress(&mut self) -> Vec<(RunId, Progress)> {
        self.supervisor.hear_all();
        self.supervisor.dismiss_idle(false);
        self.supervisor.cleared_runs(false);
        let mut busy = self.supervisor.busy_runs();
        if self.looked.is_none_or(|then| then.elapsed() >= LOOK_INTERVAL) {
            self.supervisor.catch_up();
            (busy, self.looked) = (BTreeSet::new(), Some(Instant::now()));
        }
        let of_run = |(id, known): (&RunId, &mut Known)| {
            if known.exit.is_none() && busy.contains(id) {
                return Some((*id, Progress::Running { began: known.began, usage: known.usage }));
            }
            let exit = match known
                .exit
                .clone()
                .map_or_else(|| self.supervisor.examine(*id, known.is_of_this_boot), |exit| Ok(Finding::Ended(exit)))
                .ok()?
            {
                Finding::Running => {
                    known.usage = usage_file::read(&self.layout.usage_file(*id));
                    return Some((*id, Progress::Running { began: known.began, usage: known.usage }));
                }
                Finding::BeingCleared => return None,
                Finding::NotBegun => return Some((*id, Progress::Missing)),
                Finding::Ended(exit) => exit,
                Finding::Lost(last_seen) => recovery::lost(last_seen, known.began, known.is_of_this_boot),
            };
            Some((*id, Progress::Ended(known.exit.insert(exit).clone())))
        };
        self.runs.iter_mut().filter_map(of_run).collect()
    }
}

/// Those that have files here.
pub fn spared_runs(layout: &Layout, spared: &Spared) -> Vec<LaterRun> {
    if spared.is_empty() {
        return Vec::new();
    }
    let files = fs::read_dir(layout.runs()).into_iter().flatten().flatten();
    let launches = files.filter_map(|entry| RunFile::open(&entry.path()).and_then(|file| file.launch()).ok());
    launches
        .filter(|launch| spared.contains(launch.run))
        .map(|launch| LaterRun { id: launch.run, placement: launch.placement })
        .collect()
}
