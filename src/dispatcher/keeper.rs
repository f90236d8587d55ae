//! Keeps the spool's state and the running processes in step.

use std::collections::BTreeSet;

use mio::Registry;

use super::lock::{LockError, SpoolLock};
use crate::exec::sensors::Sensors;
use crate::exec::supervisor::Supervisor;
use crate::exec::{Finding, support_files};
use crate::model::collections::InsertAll;
use crate::model::ids::{JobId, RunId};
use crate::model::launch::Effect;
use crate::model::run::{Cause, Exit, Fault};
use crate::ops::{Adoption, OpenError, Spool};
use crate::protocol::Envelope;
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
    /// Each live run, once for each shepherd that has let go of it.
    dropped: Vec<RunId>,
}

/// Links look after the others.
fn local_runs(spool: &Spool) -> BTreeSet<RunId> {
    spool.runs().filter(|run| run.remote.is_none()).map(|run| run.id).insert_all()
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
        Ok(Keeper { spool, supervisor, dropped: Vec::new() })
    }

    /// After a failed write: goes back to the last commit, where recovery finds what is to be done for each run.
    pub fn reload(&mut self) -> Kept {
        self.spool.reload()?;
        self.supervisor.drop_launches();
        self.supervisor.adopted = local_runs(&self.spool);
        Ok(())
    }

    /// Answers a request that changes nothing, even on a full disk: then from the last commit.
    pub fn answer_reader(&mut self, envelope: Envelope) -> Kept<Vec<u8>> {
        match self.collect_adopted().and_then(|()| self.commit()) {
            Err(error) if error.is_lasting() => return Err(error),
            Err(_) => return self.reload().and_then(|()| Ok(self.spool.answer(envelope, None)?)),
            Ok(_) => {}
        }
        let answer = self.spool.answer(envelope, None)?;
        // Reading may have found orders to give. They are found again if this fails.
        let _ = self.commit();
        Ok(answer)
    }

    /// For a pass without a dispatcher, which would keep the sensors running.
    pub fn read_sensors_once(&mut self, layout: &Layout) {
        let (mut sensors, (programs, interval)) = (Sensors::new(layout), self.spool.sensors());
        sensors.keep(programs, interval);
        sensors.finish().into_iter().for_each(|(program, report)| self.spool.sense(program, report));
    }

    pub fn collect_adopted(&mut self) -> Kept {
        self.supervisor.adopted.clone().into_iter().try_for_each(|run| self.collect(run))
    }

    /// For a run that a shepherd of ours has finished with, or died over.
    pub fn collect_own(&mut self, id: RunId) -> Kept {
        self.dropped.push(id);
        self.collect(id)
    }

    /// Acts on what has become of a run.
    fn collect(&mut self, id: RunId) -> Kept {
        let Some(started) = self.spool.run(id).map(|run| run.started) else { return Ok(()) };
        let is_of_this_boot = self.spool.is_of_this_boot(id);
        let exit = match self.supervisor.examine(id, is_of_this_boot)? {
            Finding::Running => {
                self.supervisor.adopted.insert(id);
                return Ok(());
            }
            Finding::Ended(exit) => exit,
            Finding::Lost(last_seen) => crate::exec::lost(last_seen, started, is_of_this_boot),
            Finding::NotBegun => match self.spool.relaunch(id)?.filter(|_| self.may_relaunch(id)) {
                Some(launch) => {
                    self.supervisor.adopted.remove(&id);
                    self.supervisor.enqueue([Effect::Launch(Box::new(launch))]);
                    return Ok(());
                }
                None => Exit::without_start(
                    Fault::new(Cause::Setup, "its shepherds failed before they could begin it"),
                    sys::now(),
                ),
            },
        };
        self.supervisor.adopted.remove(&id);
        self.dropped.retain(|run| *run != id);
        Ok(self.spool.end_run(id, exit)?)
    }

    /// A shepherd that is killed at the wrong moment is bad luck; several that fail are a fault of the host.
    fn may_relaunch(&self, id: RunId) -> bool {
        self.dropped.iter().filter(|run| **run == id).count() <= MAX_RELAUNCHES
    }

    /// Returns the jobs whose waiters may have news.
    pub fn commit(&mut self) -> Kept<BTreeSet<JobId>> {
        let committed = self.spool.commit()?;
        self.supervisor.enqueue(committed.effects);
        Ok(committed.jobs)
    }

    /// Launches at most so many runs. Returns whether one could not be, and so there is more to commit.
    pub fn carry_out(&mut self, launches: usize) -> Kept<bool> {
        let failed = self.supervisor.carry_out(launches);
        let has_failures = !failed.is_empty();
        for (run, fault) in failed {
            self.spool.end_run(run, Exit::without_start(fault, sys::now()))?;
        }
        Ok(has_failures)
    }

    /// Carries out all that is committed, before the lock is given up.
    pub fn finish(&mut self) -> Kept {
        while self.carry_out(usize::MAX)? {
            self.commit()?;
        }
        self.supervisor.await_restored_files();
        self.supervisor.dismiss_idle(true);
        Ok(())
    }
}
