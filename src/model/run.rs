//! A run is one attempt at a job or task: where it goes and how it ends.

use std::borrow::Cow;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::binding::Core;
use super::complex::Complexes;
use super::demand::Demand;
use super::gpu::Card;
use super::gpu_use::GpuUse;
use super::ids::{InstanceName, JobId, RunId, WorkerId};
use super::queue::Limited;
use super::remote::Remote;
use super::streams::Streams;
use super::time::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub started: Timestamp,
    /// The kernel's boot id when the run was committed: only on that boot may it still be launched.
    pub boot: String,
    /// What it was placed for, which a later `qalter` does not change.
    pub demand: Rc<Demand>,
    pub grant: Grant,
    pub restarted: bool,
    pub cores: Vec<Core>,
    #[serde(default, rename = "items")]
    pub resource_ids: Vec<ResourceIds>,
    /// By `qmod -sj`.
    pub suspended: bool,
    /// By its queue's suspend thresholds.
    #[serde(default)]
    pub throttled: bool,
    /// Fair share charges nothing for it: it has not begun on its host, or its queue, a threshold or Slurm has suspended it.
    #[serde(default)]
    pub displaced: bool,
    /// Its processor equivalents, if fair share was on when it started.
    #[serde(default)]
    pub equivalents: Option<f64>,
    /// The slots that its consumables count for under fair share.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub surcharge: f64,
    /// The CPU seconds that fair share has charged, and until when.
    #[serde(default)]
    pub charged: Option<(f64, Timestamp)>,
    #[serde(default)]
    pub remote: Option<Remote>,
    /// Set once `qalter` has changed its job.
    #[serde(default)]
    pub original: Option<Box<Original>>,
    #[serde(rename = "doom")]
    pub stop_reason: Option<StopReason>,
    /// The job that it is rescheduled for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempted_for: Option<JobId>,
    /// As `user@host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_use: Option<GpuUse>,
}

/// What a run began with, and goes on with whatever becomes of its job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Original {
    pub name: String,
    pub account: String,
    pub streams: Option<Streams>,
}

impl Run {
    /// On this machine, and with nothing but its slots.
    pub fn new(id: RunId, started: Timestamp, boot: &str, demand: Rc<Demand>, grant: Grant) -> Run {
        Run {
            id,
            started,
            boot: boot.to_owned(),
            demand,
            grant,
            restarted: false,
            cores: Vec::new(),
            resource_ids: Vec::new(),
            suspended: false,
            throttled: false,
            displaced: false,
            equivalents: None,
            surcharge: 0.0,
            charged: None,
            remote: None,
            original: None,
            stop_reason: None,
            preempted_for: None,
            deleted_by: None,
            gpu_use: None,
        }
    }

    /// Where its script runs.
    pub fn host(&self) -> &str {
        &self.grant.master.instance.host
    }

    /// The one that follows it, unless it is local.
    pub fn link(&self) -> Cow<'_, str> {
        self.grant.worker.map_or(self.host().into(), |worker| worker.link(self.host()).into())
    }

    /// The hardware threads of the cores that it is bound to.
    pub fn threads(&self) -> Vec<usize> {
        self.cores.iter().flat_map(|core| core.threads.iter().copied()).collect()
    }

    /// Whether it has this card of this host.
    pub fn holds(&self, card: &Card, host: &str, complexes: &Complexes) -> bool {
        let is_of_map = |held: &&ResourceIds| held.host == host && held.resource == complexes[card.complex].name;
        self.resource_ids.iter().filter(is_of_map).any(|held| held.ids.contains(&card.id))
    }

    /// With the GPUs that it holds. Its host's may have come to differ since the pass, which then chose none.
    pub fn counted_grant(&self) -> Cow<'_, Grant> {
        if self.resource_ids.is_empty() {
            Cow::Borrowed(&self.grant)
        } else {
            Cow::Owned(Grant { gpus: self.resource_ids.clone(), ..self.grant.clone() })
        }
    }

    /// It is for another host, and no link has fetched it yet.
    pub fn is_unsent(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.sent.is_none())
    }

    /// Unless it has been deleted since.
    pub fn is_preempted(&self) -> bool {
        self.preempted_for.is_some() && self.stop_reason == Some(StopReason::Reschedule)
    }

    pub fn is_recalled(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.is_recalled)
    }

    pub fn is_suspended_by_slurm(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.is_suspended)
    }

    /// It holds its slots here, and has not begun on its host.
    pub fn is_on_its_way(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| !remote.has_begun)
    }
}

/// The ids of a resource map that a run holds, such as its GPUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceIds {
    pub resource: String,
    /// A host's name, or `global`.
    pub host: String,
    pub ids: Vec<String>,
}

/// Why a run has been told to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    Delete,
    Reschedule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub environment: Option<String>,
    /// Where the job's script runs.
    pub master: Share,
    pub others: Vec<Share>,
    /// The GPUs that the pass has chosen, on the hosts where they are not all alike.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<ResourceIds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub instance: InstanceName,
    pub slots: u32,
}

impl Grant {
    pub fn shares(&self) -> impl Iterator<Item = &Share> + Clone {
        std::iter::once(&self.master).chain(&self.others)
    }

    pub fn slots(&self) -> u32 {
        self.shares().map(|share| share.slots).sum()
    }

    pub fn slots_on(&self, host: &str) -> u32 {
        self.shares().filter(|share| share.instance.host == host).map(|share| share.slots).sum()
    }

    pub fn slots_in(&self, instance: &InstanceName) -> u32 {
        self.shares().filter(|share| share.instance == *instance).map(|share| share.slots).sum()
    }

    pub fn rename_host(&mut self, old: &str, new: &str) {
        let of_shares = std::iter::once(&mut self.master).chain(&mut self.others).map(|share| &mut share.instance.host);
        for host in of_shares.chain(self.gpus.iter_mut().map(|held| &mut held.host)).filter(|host| *host == old) {
            new.clone_into(host);
        }
    }

    pub fn slots_on_master_host(&self) -> u32 {
        self.slots_on(&self.master.instance.host)
    }

    /// Each once, the master's first.
    pub fn hosts(&self) -> indexmap::IndexSet<&str> {
        self.shares().map(|share| share.instance.host.as_str()).collect()
    }
}

/// A shepherd's last word on a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// `None` if the job's own program never began.
    pub began: Option<Timestamp>,
    pub ended: Timestamp,
    /// How long the program ran, by a clock that nobody sets.
    #[serde(default)]
    pub lasted: Option<Duration>,
    pub status: Status,
    pub fault: Option<Fault>,
    pub usage: Usage,
    /// It has failed under a limit on its address space, and its errors speak of memory.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub was_refused_memory: bool,
}

impl Exit {
    pub fn without_start(fault: Fault, now: Timestamp) -> Exit {
        Exit {
            began: None,
            ended: now,
            lasted: None,
            status: Status::Exited(0),
            fault: Some(fault),
            usage: Usage::default(),
            was_refused_memory: false,
        }
    }

    /// In whole seconds: from start to end, unless the clock was set in between.
    pub fn wallclock(&self) -> i64 {
        let by_clock = self.began.map_or(0, |began| self.ended.seconds() - began.seconds()).max(0);
        let measured = self.lasted.map(|lasted| lasted.as_secs_f64().round() as i64);
        measured.filter(|seconds| seconds.abs_diff(by_clock) > 1).unwrap_or(by_clock)
    }

    /// The same, with its fraction.
    pub fn seconds(&self) -> f64 {
        let by_clock = || self.began.map_or(Duration::ZERO, |began| self.ended.since(began));
        self.lasted.unwrap_or_else(by_clock).as_secs_f64()
    }

    /// For a run that we killed, or lost sight of, without its shepherd's account.
    pub fn killed(began: Timestamp, now: Timestamp, fault: Option<Fault>) -> Exit {
        Exit {
            began: Some(began),
            ended: now,
            lasted: None,
            status: Status::KILLED,
            fault,
            usage: Usage::default(),
            was_refused_memory: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Status {
    Exited(u8),
    Signalled(u8),
}

impl Status {
    pub const KILLED: Status = Status::Signalled(9);
    pub const TERMINATED: Status = Status::Signalled(15);

    /// As a shell reports it.
    pub fn code(self) -> u8 {
        match self {
            Status::Exited(code) => code,
            Status::Signalled(signal) => signal.saturating_add(128),
        }
    }
}

/// Something other than the job's own program that spoiled a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    pub reason: String,
    /// The host has run out of processes or descriptors, which is nobody's fault and passes.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub is_shortage: bool,
    /// The one limit that accounting records name, since Grid Engine's words for `Cause::Limit` leave it out.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub is_over_resident_limit: bool,
    /// Which one, for `Cause::Limit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limited>,
}

impl Fault {
    pub fn new(cause: Cause, reason: impl Into<String>) -> Fault {
        Fault { cause, reason: reason.into(), is_shortage: false, is_over_resident_limit: false, limit: None }
    }

    pub fn over(limit: Limited, reason: impl Into<String>) -> Fault {
        Fault { limit: Some(limit), ..Fault::new(Cause::Limit, reason) }
    }
}

/// The values are the accounting file's `failed` codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The host could not prepare the run.
    Setup = 1,
    /// Slurm will not take the job.
    Rejected = 7,
    Prolog = 8,
    ParallelStart = 10,
    /// The `qrsh` or `qlogin` that wanted the job has gone.
    Session = 11,
    ParallelStop = 13,
    Epilog = 15,
    /// The shepherd died, or the machine restarted.
    Lost = 19,
    Rescheduled = 25,
    Streams = 26,
    Shell = 27,
    Directory = 28,
    /// Exit status 100.
    Application = 30,
    Limit = 37,
    Signal = 100,
}

/// Times in seconds, sizes in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub user_time: f64,
    pub system_time: f64,
    /// Virtual memory, integrated over CPU time.
    pub byte_seconds: f64,
    pub transferred: f64,
    pub virtual_memory: f64,
    pub max_virtual_memory: f64,
    pub max_resident: f64,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub blocks_in: u64,
    pub blocks_out: u64,
    pub voluntary_switches: u64,
    pub forced_switches: u64,
}

impl Usage {
    pub fn cpu(&self) -> f64 {
        self.user_time + self.system_time
    }

    /// With no more CPU time than so many CPUs have in that time.
    pub fn within(mut self, time: Duration, cpus: u32) -> Usage {
        let most = (time.as_secs_f64() + 1.0) * f64::from(cpus);
        self.user_time = self.user_time.min(most);
        self.system_time = self.system_time.min(most - self.user_time);
        self
    }

    /// For figures from a file that a user can write. Each is then an amount, and small enough to be summed.
    pub fn plausible(mut self) -> Usage {
        const MOST: f64 = 1e24;
        for figure in [
            &mut self.user_time,
            &mut self.system_time,
            &mut self.byte_seconds,
            &mut self.transferred,
            &mut self.virtual_memory,
            &mut self.max_virtual_memory,
            &mut self.max_resident,
        ] {
            *figure = if (0.0..MOST).contains(figure) { *figure } else { 0.0 };
        }
        self
    }
}

/// What becomes of a task when its run has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Finish,
    /// It waits again, as if it had never started.
    Return,
    Restart,
    /// It has failed, and `-retry` allows another run.
    Retry,
    /// It waits in the error state.
    Park,
}
