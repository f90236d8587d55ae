//! Measuring what a run's processes use together.

use crate::model::run::Usage;
use crate::sys::cgroup::Cgroup;
use crate::sys::tree::{self, Process};

#[derive(Default)]
pub(super) struct Meter {
    /// Of the processes that have been reaped, with the peaks of all samples.
    pub usage: Usage,
    /// CPU time at the last sample.
    sampled_cpu: f64,
    /// The most resident memory that a sample has found. A single process's spike may have been higher.
    sampled_peak: f64,
}

pub(super) struct Reading {
    pub usage: Usage,
    /// In bytes. It may count a shared page twice, but never so as to pass the sampled peak.
    pub resident: f64,
}

impl Meter {
    /// `guests` count like our own descendants.
    pub fn sample(&mut self, guests: Vec<Process>, cgroup: Option<&Cgroup>) -> Reading {
        let mut now = Usage { virtual_memory: 0.0, transferred: 0.0, ..self.usage };
        let (processes, mut resident) = ([tree::descendants(), guests].concat(), 0.0);
        for process in &processes {
            now.user_time += process.user_time;
            now.system_time += process.system_time;
            now.virtual_memory += process.virtual_memory;
            now.transferred += process.transferred();
            resident += process.resident_memory;
            let (most_resident, most_virtual) = process.peaks();
            now.max_resident = now.max_resident.max(most_resident);
            now.max_virtual_memory = now.max_virtual_memory.max(most_virtual);
        }
        // Forked workers share most of their pages.
        if processes.len() > 1 && resident > self.sampled_peak {
            resident = processes.iter().map(Process::proportional_memory).sum();
        }
        raise_to(&mut now, cgroup.and_then(Cgroup::cpu_times));
        now.byte_seconds += (now.cpu() - self.sampled_cpu).max(0.0) * now.virtual_memory;
        now.max_virtual_memory = now.max_virtual_memory.max(now.virtual_memory);
        now.max_resident = now.max_resident.max(resident);
        self.sampled_peak = self.sampled_peak.max(resident);
        now.transferred = now.transferred.max(self.usage.transferred);
        self.sampled_cpu = now.cpu();
        self.usage = Usage { user_time: self.usage.user_time, system_time: self.usage.system_time, ..now };
        Reading { usage: now, resident }
    }

    /// Once all its processes have ended.
    pub fn settle(&mut self, in_cgroup: Option<(f64, f64)>) {
        raise_to(&mut self.usage, in_cgroup);
    }
}

/// A cgroup also counts the children that their parents never waited for.
fn raise_to(usage: &mut Usage, in_cgroup: Option<(f64, f64)>) {
    if let Some((user, system)) = in_cgroup.filter(|(user, system)| user + system > usage.cpu()) {
        (usage.user_time, usage.system_time) = (user, system);
    }
}
