//! Measuring what a run's processes use together, and the file in which others can read it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::model::run::Usage;
use crate::sys::cgroup::Cgroup;
use crate::sys::tree::{self, Process};

#[derive(Default)]
pub(super) struct Meter {
    /// Of the processes that have been reaped, with the peaks of all samples.
    pub usage: Usage,
    /// CPU time at the last sample.
    sampled_cpu: f64,
}

pub(super) struct Reading {
    pub usage: Usage,
    /// In bytes. It may count a shared page twice, but never so as to pass the peak.
    pub resident: f64,
}

impl Meter {
    pub fn sample(&mut self, cgroup: Option<&Cgroup>) -> Reading {
        let mut now = Usage { virtual_memory: 0.0, transferred: 0.0, ..self.usage };
        let (processes, mut resident) = (tree::descendants(), 0.0);
        for process in &processes {
            now.user_time += process.user_time;
            now.system_time += process.system_time;
            now.virtual_memory += process.virtual_memory;
            now.transferred += process.transferred();
            resident += process.resident_memory;
        }
        // Forked workers share most of their pages.
        if processes.len() > 1 && resident > now.max_resident {
            resident = processes.iter().map(Process::proportional_memory).sum();
        }
        raise_to(&mut now, cgroup);
        now.byte_seconds += (now.cpu() - self.sampled_cpu).max(0.0) * now.virtual_memory;
        now.max_virtual_memory = now.max_virtual_memory.max(now.virtual_memory);
        now.max_resident = now.max_resident.max(resident);
        now.transferred = now.transferred.max(self.usage.transferred);
        self.sampled_cpu = now.cpu();
        self.usage = Usage { user_time: self.usage.user_time, system_time: self.usage.system_time, ..now };
        Reading { usage: now, resident }
    }

    /// Once all its processes have ended.
    pub fn settle(&mut self, cgroup: &Cgroup) {
        raise_to(&mut self.usage, Some(cgroup));
    }
}

/// A cgroup also counts the children that their parents never waited for.
fn raise_to(usage: &mut Usage, cgroup: Option<&Cgroup>) {
    if let Some((user, system)) =
        cgroup.and_then(Cgroup::cpu_times).filter(|(user, system)| user + system > usage.cpu())
    {
        (usage.user_time, usage.system_time) = (user, system);
    }
}

/// It is written over in place, so a reader never finds it empty.
pub(super) fn publish(path: &Path, usage: &Usage) {
    let file = File::options().write(true).create(true).truncate(false).open(path);
    let _ = file.and_then(|file| file.write_all_at(&rmp_serde::to_vec_named(usage).unwrap_or_default(), 0));
}

/// As the run's shepherd last sampled it.
pub fn published(path: &Path) -> Option<Usage> {
    rmp_serde::from_slice(&fs::read(path).ok()?).ok()
}
