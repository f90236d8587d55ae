//! Clearing away what is left of lost runs: their processes, their scratch folders and their files.
//!
//! A thread does it, since a folder may hold millions of files. Runs that are lost together share each look at `/proc`.

use std::fs;
use std::sync::Arc;

use bstr::BString;
use flume::{Receiver, Sender};
use foldhash::{HashMap, HashSet};
use mio::Waker;

use super::run_file::RunFileState;
use super::shepherd;
use crate::model::credentials::Credentials;
use crate::model::ids::RunId;
use crate::model::run::Usage;
use crate::model::time::Timestamp;
use crate::sys::cgroup::Cgroup;
use crate::sys::layout::Layout;
use crate::sys::signals::Signal;
use crate::sys::tree::{self, Identity, Process};
use crate::sys::{self, threads, usage_file, user};

/// A survivor that forks as fast as we kill, or that the kernel will not let die, must not keep its run from ending.
const ROUNDS: usize = 20;

/// The last sample of a run's usage, and that one's time.
pub type LastSeen = Option<(Usage, Timestamp)>;

type Cleared = (RunId, LastSeen);

pub(super) struct Remains {
    pub run: RunId,
    pub is_of_this_boot: bool,
    pub state: RunFileState,
    /// With the user as whom it is removed.
    pub scratch: Option<(BString, Option<Credentials>)>,
}

pub(super) struct Clearing {
    layout: Layout,
    pub waker: Option<Arc<Waker>>,
    /// To the thread, once there is one.
    queue: Option<Sender<Remains>>,
    results: (Sender<Cleared>, Receiver<Cleared>),
    under_way: HashSet<RunId>,
    cleared: HashMap<RunId, LastSeen>,
}

impl Clearing {
    pub fn new(layout: &Layout) -> Clearing {
        let (under_way, cleared) = Default::default();
        Clearing { layout: layout.clone(), waker: None, queue: None, results: flume::unbounded(), under_way, cleared }
    }

    /// Without a thread to be had, it is done here and now.
    pub fn begin(&mut self, remains: Remains) {
        self.under_way.insert(remains.run);
        if self.queue.is_none() {
            self.queue = self.start_thread();
        }
        match &self.queue {
            Some(queue) => _ = queue.send(remains),
            None => clear(&self.layout, vec![remains], &mut |result| _ = self.results.0.send(result)),
        }
    }

    fn start_thread(&self) -> Option<Sender<Remains>> {
        let (queue, inbox) = flume::unbounded();
        let (layout, results, waker) = (self.layout.clone(), self.results.0.clone(), self.waker.clone());
        let work = move || {
            while let Ok(first) = inbox.recv() {
                clear(&layout, [first].into_iter().chain(inbox.try_iter()).collect(), &mut |result| {
                    let _ = results.send(result);
                    if let Some(waker) = &waker {
                        let _ = waker.wake();
                    }
                });
            }
        };
        threads::spawn(work).is_ok().then_some(queue)
    }

    /// The runs of which nothing is left. With `waits`, that is all of them.
    pub fn cleared(&mut self, waits: bool) -> Vec<RunId> {
        while !self.under_way.is_empty() {
            let result = if waits { self.results.1.recv().ok() } else { self.results.1.try_recv().ok() };
            let Some((run, last_seen)) = result else { break };
            self.under_way.remove(&run);
            self.cleared.insert(run, last_seen);
        }
        self.cleared.keys().copied().collect()
    }

    pub fn is_under_way(&self, run: RunId) -> bool {
        self.under_way.contains(&run)
    }

    /// `None` unless the run has been cleared.
    pub fn take(&mut self, run: RunId) -> Option<LastSeen> {
        self.cleared.remove(&run)
    }
}

fn clear(layout: &Layout, lost: Vec<Remains>, report: &mut dyn FnMut((RunId, LastSeen))) {
    kill_survivors(layout, &lost);
    for Remains { run, scratch, .. } in lost {
        if let Some((folder, owner)) = scratch {
            let _ = user::act_as(owner.map(user::with_groups).as_ref(), || sys::remove_tree(sys::path(&folder)));
        }
        let usage = layout.usage_file(run);
        let sampled = fs::metadata(&usage).and_then(|file| file.modified()).ok().map(sys::timestamp);
        let last_seen = usage_file::read(&usage).zip(sampled);
        sys::remove_tree(&layout.job_folder(run));
        report((run, last_seen));
    }
}

/// Survivors are known by the run's cgroup, by the job's session, or by the run's mark in their environment; never by a bare pid.
fn kill_survivors(layout: &Layout, lost: &[Remains]) {
    let (mut marks, mut leaders, first_process) = (HashSet::default(), HashMap::default(), Identity::of(1));
    for Remains { run, state, .. } in lost.iter().filter(|remains| remains.is_of_this_boot) {
        if let Some(Ok(cgroup)) = state.cgroup.as_ref().map(|path| Cgroup::open(path)) {
            cgroup.remove();
        }
        // A restarted container has ended them all, and hands out the same ids again.
        if first_process.zip(state.shepherd).is_some_and(|(first, shepherd)| first.start > shepherd.start) {
            continue;
        }
        marks.insert(match state.shepherd {
            Some(shepherd) => format!("{}={}", shepherd::MARK, shepherd::mark(shepherd, *run)).into_bytes(),
            None => [b"SGE_JOB_SPOOL_DIR=", &sys::bytes(layout.job_folder(*run))[..]].concat(),
        });
        leaders.extend(state.session.map(|leader| (leader.pid, leader)));
    }
    if marks.is_empty() {
        return;
    }
    for _ in 0..ROUNDS {
        let all = tree::everything();
        for Process { identity, .. } in &all {
            if leaders.get(&identity.pid).is_some_and(|leader| leader != identity) {
                leaders.remove(&identity.pid);
            }
        }
        let survives = |process: &&Process| {
            let is_in_session =
                leaders.get(&process.session).is_some_and(|leader| process.identity.start >= leader.start);
            !process.is_zombie
                && process.identity.pid != std::process::id()
                && (is_in_session || process.has_variable(|assignment| marks.contains(assignment)))
        };
        let survivors = Vec::from_iter(all.iter().filter(survives));
        if survivors.is_empty() {
            return;
        }
        for process in survivors {
            process.identity.signal(Signal::SIGKILL);
        }
    }
}
