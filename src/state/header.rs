//! What the spool knows of itself: where it is, whose it is, its machine, and the numbers that it has given out.

use std::rc::Rc;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::singleton::Singleton;
use crate::model::config::Mode;
use crate::model::credentials::Credentials;
use crate::model::gpu::Gpu;
use crate::model::ids::{JobId, ReservationId};
use crate::store::{Store, Stored};
use crate::sys::gpus::{self, Discovered};
use crate::sys::layout::Layout;
use crate::sys::user::{self, Account};

const NAME: &str = "header";

pub struct Header {
    layout: Layout,
    is_shared: bool,
    /// A personal spool's owner is every caller. A shared one's is root.
    owner: Rc<Account>,
    record: Singleton<Record>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    mode: Mode,
    last_job: JobId,
    last_run: u64,
    last_reservation: ReservationId,
    /// What the owner is called if the system does not say.
    owner: String,
    host: String,
    boot: String,
    processors: u32,
    #[serde(rename = "cards")]
    gpus: Vec<String>,
    /// `None` if a release has found them that did not ask for more than their numbers.
    gpu_inventory: Option<Vec<Gpu>>,
    #[serde(rename = "card_tool")]
    gpu_tool: Option<BString>,
    #[serde(rename = "card_mask")]
    gpu_mask: Option<String>,
    /// Random, and made when it is first needed.
    id: u64,
}

/// The machine that holds a spool.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Machine {
    pub host: String,
    pub boot: String,
    pub processors: u32,
}

/// The GPUs that were found on the spool's machine.
#[derive(Clone, Debug)]
pub struct FoundGpus {
    pub gpus: Discovered,
    /// The program that found them.
    pub tool: Option<BString>,
    /// The `CUDA_VISIBLE_DEVICES` under which they were found.
    pub mask: Option<String>,
}

impl Header {
    pub(super) fn load(store: &Store, layout: &Layout) -> Stored<Header> {
        let mut record: Singleton<Record> = Singleton::load(store, NAME)?;
        let unlisted_name =
            || if record.owner.is_empty() { user::name_from_environment() } else { record.owner.clone() };
        let owner = Rc::new(Account::own(unlisted_name));
        if record.owner != owner.name {
            record.edit().owner.clone_from(&owner.name);
        }
        Ok(Header { layout: layout.clone(), is_shared: layout.is_shared(), owner, record })
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.record.flush(store)
    }

    /// By the time a copy is used, its jobs may have run. None starts until somebody has looked.
    pub fn pause_backup(copy: &Store) -> Stored {
        copy.set_fact(NAME, &Record { mode: Mode::Manual, ..copy.fact(NAME)?.unwrap_or_default() })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn owner(&self) -> &Rc<Account> {
        &self.owner
    }

    /// Returns the old name.
    #[cfg(test)]
    pub fn rename_owner(&mut self, name: &str) -> String {
        std::mem::replace(&mut Rc::make_mut(&mut self.owner).name, name.to_owned())
    }

    /// What to switch to for acting as this user. A personal spool has nobody to switch to.
    pub fn credentials(&self, uid: u32, gid: u32) -> Option<Credentials> {
        self.is_shared.then(|| Credentials::new(uid, gid))
    }

    pub fn mode(&self) -> Mode {
        self.record.mode
    }

    pub(super) fn set_mode(&mut self, mode: Mode) {
        self.record.edit().mode = mode;
    }

    pub fn host(&self) -> &str {
        &self.record.host
    }

    pub fn boot(&self) -> &str {
        &self.record.boot
    }

    /// `None` for a new spool.
    pub(super) fn machine(&self) -> Option<Machine> {
        let Record { host, boot, processors, .. } = &*self.record;
        (!host.is_empty()).then(|| Machine { host: host.clone(), boot: boot.clone(), processors: *processors })
    }

    pub(super) fn set_machine(&mut self, Machine { host, boot, processors }: Machine) {
        let record = self.record.edit();
        (record.host, record.boot, record.processors) = (host, boot, processors);
    }

    pub fn gpus(&self) -> &[String] {
        &self.record.gpus
    }

    pub fn gpu_inventory(&self) -> &[Gpu] {
        self.record.gpu_inventory.as_deref().unwrap_or_default()
    }

    /// For a spool from a release that knew only the GPUs' numbers. It asks `nvidia-smi` once.
    pub(super) fn complete_gpu_inventory(&mut self) {
        if self.record.gpu_inventory.is_none()
            && let Some(tool) = self.gpu_tool()
        {
            self.record.edit().gpu_inventory = Some(gpus::discover(crate::sys::path(tool), None).inventory);
        }
    }

    pub fn gpu_tool(&self) -> Option<&BString> {
        self.record.gpu_tool.as_ref()
    }

    pub fn gpu_mask(&self) -> Option<&str> {
        self.record.gpu_mask.as_deref()
    }

    pub fn set_gpus(&mut self, FoundGpus { gpus, tool, mask }: FoundGpus) {
        let record = self.record.edit();
        record.gpu_inventory = Some(gpus.inventory);
        (record.gpus, record.gpu_tool, record.gpu_mask) = (gpus.ids, tool, mask);
    }

    /// Tells this spool's folders and jobs on other hosts from those of any other.
    pub fn id(&self) -> u64 {
        self.record.id
    }

    pub(super) fn make_id(&mut self) {
        if self.record.id == 0 {
            self.record.edit().id = getrandom::u64().unwrap_or(1);
        }
    }

    pub fn last_job(&self) -> JobId {
        self.record.last_job
    }

    /// No number up to this one is given out from now on.
    pub fn use_job_numbers_through(&mut self, job: JobId) {
        self.record.edit().last_job = job.max(self.record.last_job);
    }

    pub fn last_run(&self) -> u64 {
        self.record.last_run
    }

    pub fn take_run_serial(&mut self) -> u64 {
        self.record.edit().last_run += 1;
        self.record.last_run
    }

    /// Returns those that are now never given out: more than any master gives out between two backups.
    pub(super) fn skip_run_serials(&mut self) -> std::ops::Range<u64> {
        let first = self.record.last_run + 1;
        self.record.edit().last_run += 1 << 32;
        first..self.record.last_run + 1
    }

    pub fn take_reservation_number(&mut self) -> ReservationId {
        self.record.edit().last_reservation.0 += 1;
        self.record.last_reservation
    }
}
