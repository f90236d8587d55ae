//! Keeps the spool's state and the running processes in step.

use std::collections::BTreeSet;

use foldhash::HashMap;
use mio::Registry;

use super::lock::{LockError, SpoolLock};
use crate::exec::sensors::Sensors;
use crate::exec::supervisor::Supervisor;
use crate::exec::{Finding, support_files};
use crate::model::collections::InsertAll;
use crate::model::ending::EndReason;
use crate::model::ids::{JobId, RunId};
use crate::model::launch::Effect;
use crate::model::run::{Cause, Exit, Fault};
use crate::ops::{self, Work};
use crate::protocol::Envelope;
use crate::render::ends;
use crate::state::{Adoption, OpenError, Slice, Spool};
use crate::store::StoreError;
use crate::sys::layout::{Layout, LayoutError};
use crate::sys::{self, FileError};

#[derive(Debug, thiserror::Error)]
pub enum KeeperError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the dispatcher failed: {}", sys::describe(.0))]
    System(#[from] std::io::Error),
}

impl KeeperError {
    /// Whether waiting cannot mend it.
    pub fn is_lasting(&self) -> bool {
        match self {
            KeeperError::Open(error) => error.is_lasting(),
            KeeperError::Store(error) => error.is_lasting(),
            KeeperError::File(_) => false,
            KeeperError::Layout(_) | KeeperError::Lock(_) | KeeperError::System(_) => true,
        }
    }
}

pub type Kept<T = ()> = Result<T, KeeperError>;

const MAX_RELAUNCHES: usize = 5;

pub struct Keeper {
    pub spool: Spool,
    pub supervisor: Supervisor,
    /// The runs that have news which is yet to be acted on.
    uncollected: BTreeSet<RunId>,
    /// How many shepherds have let go of each live run.
    dropped: HashMap<RunId, usize>,
    /// The store may hold a change of which only some slices were committed.
    may_have_interrupted_batches: bool,
}

/// Links look after the others.
fn local_runs(spool: &Spool) -> BTreeSet<RunId> {
    spool.runs.iter().filter(|run| run.remote.is_none()).map(|run| run.id).chain(spool.end_commands.runs()).insert_all()
}

impl Keeper {
    /// Opens the spool. `collect_adopted` catches up with what its runs have done.
    pub fn open(layout: &Layout, lock: &SpoolLock, adoption: Adoption, registry: Option<Registry>) -> Kept<Keeper> {
        if layout.is_shared() {
            layout.check_for_sharing()?;
            layout.reopen()?;
        }
        if !layout.database().exists() {
            if layout.accounting().exists() && layout.common("settings.sh").exists() {
                return Err(StoreError::Damaged("it is missing, though jobs have run here".to_owned()).into());
            }
            support_files::install(layout)?;
        }
        let spool = Spool::open(layout, Some(lock.own_claim().clone()), adoption)?;
        // The spool works with stale settings too.
        let _ = support_files::follow_root(layout);
        let supervisor = Supervisor::new(layout, registry, local_runs(&spool));
        Ok(Keeper {
            spool,
            supervisor,
            uncollected: BTreeSet::new(),
            dropped: HashMap::default(),
            may_have_interrupted_batches: true,
        })
    }

    /// After a failed write: goes back to the last commit, where recovery finds what is to be done for each run.
    pub fn reload(&mut self) -> Kept {
        self.spool.reload()?;
        self.supervisor.drop_launches();
        self.uncollected.clear();
        self.supervisor.adopted = local_runs(&self.spool);
        self.may_have_interrupted_batches = true;
        Ok(())
    }

    /// It must come before any other change, and before a pass.
    pub fn finish_interrupted_batches(&mut self) -> Kept {
        if std::mem::take(&mut self.may_have_interrupted_batches) {
            ops::finish_interrupted_batches(&mut self.spool)?;
        }
        Ok(())
    }

    /// For a command that holds the spool: all that has happened since the last holder, with all its consequences.
    fn catch_up_wholly(&mut self) -> Kept {
        self.collect_adopted()?;
        self.note_cleared(true);
        self.collect_noted(Slice::UNLIMITED)?;
        self.finish_interrupted_batches()?;
        Ok(ops::catch_up(&mut self.spool, Slice::UNLIMITED)?)
    }

    /// For a command that holds the spool. The change is committed.
    pub fn answer_change(&mut self, envelope: Envelope) -> Kept<Vec<u8>> {
        self.catch_up_wholly()?;
        let answer = Work::new(envelope, None).finish(&mut self.spool)?;
        ops::catch_up(&mut self.spool, Slice::UNLIMITED)?;
        self.commit().map(|_| answer)
    }

    /// The same for a request that changes nothing, even on a full disk: then from the last commit.
    pub fn answer_query(&mut self, envelope: Envelope) -> Kept<Vec<u8>> {
        let work = Work::new(envelope, None);
        match self.catch_up_wholly().and_then(|()| self.commit()) {
            Err(error) if error.is_lasting() => return Err(error),
            Err(_) => return self.reload().and_then(|()| Ok(work.finish(&mut self.spool)?)),
            Ok(_) => {}
        }
        let answer = work.finish(&mut self.spool)?;
        // Reading may have found orders to give. They are found again if this fails.
        let _ = self.commit();
        Ok(answer)
    }

    /// For a pass without a dispatcher, which would keep the sensors running.
    pub fn read_sensors_once(&mut self, layout: &Layout) {
        let (mut sensors, cluster) = (Sensors::new(layout), self.spool.cluster());
        sensors.keep(cluster.load_sensors(), cluster.settings.load_report_interval);
        for (program, report) in sensors.finish() {
            ops::take_sensor_report(&mut self.spool, program, report);
        }
    }

    /// Acts on every run that may have ended unseen, or whose end is noted.
    pub fn collect_adopted(&mut self) -> Kept {
        self.note_adopted();
        self.collect_noted(Slice::UNLIMITED)
    }

    /// No shepherd tells of their ends, so they are looked at now and then.
    pub fn note_adopted(&mut self) {
        self.uncollected.extend(&self.supervisor.adopted);
    }

    /// Notes the lost runs of which nothing is left. With `waits`, that is all of them.
    pub fn note_cleared(&mut self, waits: bool) {
        self.uncollected.extend(self.supervisor.cleared_runs(waits));
    }

    /// For a run that a shepherd of ours has finished with, or died over.
    pub fn note_own(&mut self, id: RunId) {
        *self.dropped.entry(id).or_default() += 1;
        self.uncollected.insert(id);
    }

    pub fn has_uncollected(&self) -> bool {
        !self.uncollected.is_empty()
    }

    pub fn collect_noted(&mut self, slice: Slice) -> Kept {
        while let Some(run) = self.uncollected.pop_first() {
            self.collect(run)?;
            if slice.is_over() {
                break;
            }
        }
        Ok(())
    }

    /// The runs that may have ended unseen, or whose end is noted, for `collect_from`. The lowest is last.
    pub fn possibly_ended(&self) -> Vec<RunId> {
        let mut runs = Vec::from_iter(self.uncollected.union(&self.supervisor.adopted).copied());
        runs.reverse();
        runs
    }

    /// Takes runs off the list, and acts on those that nothing else has dealt with since it was made.
    pub fn collect_from(&mut self, runs: &mut Vec<RunId>, slice: Slice) -> Kept {
        while let Some(run) = runs.pop() {
            if self.uncollected.remove(&run) || self.supervisor.adopted.contains(&run) {
                self.collect(run)?;
            }
            if slice.is_over() {
                break;
            }
        }
        Ok(())
    }

    /// Acts on what has become of a run.
    fn collect(&mut self, id: RunId) -> Kept {
        let of_job = self.spool.runs.get(id).map(|run| (run.started, &run.boot));
        let Some((started, boot)) = of_job.or(self.spool.end_commands.run(id).map(|run| (run.started, &run.boot)))
        else {
            self.dropped.remove(&id);
            self.supervisor.forget_cleared(id);
            return Ok(());
        };
        let is_of_this_boot = boot == self.spool.header.boot();
        let exit = match self.supervisor.examine(id, is_of_this_boot)? {
            Finding::Running | Finding::BeingCleared => {
                self.supervisor.adopted.insert(id);
                return Ok(());
            }
            Finding::Ended(exit) => exit,
            Finding::Lost(last_seen) => crate::exec::lost(last_seen, started, is_of_this_boot),
            // It was found so already, before its shepherd's death was heard of.
            Finding::NotBegun if self.supervisor.is_about_to_launch(id) => return Ok(()),
            Finding::NotBegun => {
                if self.may_relaunch(id)
                    && let Some(launch) = ops::relaunch(&mut self.spool, id)?
                {
                    self.supervisor.adopted.remove(&id);
                    self.supervisor.enqueue([Effect::Launch(Box::new(launch))]);
                    return Ok(());
                }
                Exit::without_start(Fault::new(Cause::Setup, ends::reason(EndReason::ShepherdsFailed)), sys::now())
            }
        };
        self.supervisor.adopted.remove(&id);
        self.dropped.remove(&id);
        Ok(ops::end_run(&mut self.spool, id, exit)?)
    }

    /// A shepherd that is killed at the wrong moment is bad luck; several that fail are a fault of the host.
    fn may_relaunch(&self, id: RunId) -> bool {
        self.dropped.get(&id).is_none_or(|shepherds| *shepherds <= MAX_RELAUNCHES)
    }

    /// Returns the jobs whose waiters may have news.
    pub fn commit(&mut self) -> Kept<BTreeSet<JobId>> {
        let committed = ops::commit(&mut self.spool)?;
        self.supervisor.enqueue(committed.effects);
        Ok(committed.jobs)
    }

    /// Launches at most so many runs. Returns whether one could not be, and so there is more to commit.
    pub fn carry_out(&mut self, launches: usize, slice: Slice) -> Kept<bool> {
        let failed = self.supervisor.carry_out(launches, slice);
        let has_failures = !failed.is_empty();
        for (run, fault) in failed {
            ops::end_run(&mut self.spool, run, Exit::without_start(fault, sys::now()))?;
        }
        Ok(has_failures)
    }

    /// Carries out all that is committed, before the lock is given up.
    pub fn finish(&mut self) -> Kept {
        while self.carry_out(usize::MAX, Slice::UNLIMITED)? {
            ops::catch_up(&mut self.spool, Slice::UNLIMITED)?;
            self.commit()?;
        }
        self.supervisor.await_restored_files();
        self.supervisor.dismiss_idle(true);
        Ok(())
    }
}
