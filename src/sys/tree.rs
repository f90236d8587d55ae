//! Finding, measuring and signalling processes through `/proc`.

use std::path::Path;
use std::{fs, io};

use bstr::{BString, ByteSlice};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, SysconfVar, sysconf};
use serde::{Deserialize, Serialize};

use super::machine::figure;

/// A process, told apart from a later one with the same id by the tick at which it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    pub start: u64,
}

impl Identity {
    pub fn of(pid: u32) -> Option<Identity> {
        Process::read(pid).map(|process| process.identity)
    }

    pub fn is_alive(self) -> bool {
        Process::read(self.pid).is_some_and(|process| process.identity == self && !process.is_zombie)
    }

    /// Does nothing if the id now belongs to another process.
    pub fn signal(self, signal: Signal) {
        if Identity::of(self.pid) == Some(self) {
            send(self.pid, signal);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Process {
    pub identity: Identity,
    parent: u32,
    pub session: u32,
    pub is_zombie: bool,
    /// In seconds, with those of the children that it has waited for.
    pub user_time: f64,
    pub system_time: f64,
    /// In bytes.
    pub virtual_memory: f64,
    pub resident_memory: f64,
    /// Without its children's.
    pub own_time: f64,
    /// Where it last ran.
    pub processor: usize,
}

impl Process {
    pub fn read(pid: u32) -> Option<Process> {
        Process::read_from(pid, &format!("/proc/{pid}/stat"))
    }

    pub fn threads(&self) -> impl Iterator<Item = Process> + use<> {
        let folder = format!("/proc/{}/task", self.identity.pid);
        numbered_entries(&folder).filter_map(move |id| Process::read_from(id, &format!("{folder}/{id}/stat")))
    }

    fn read_from(pid: u32, path: &str) -> Option<Process> {
        let line = fs::read(path).ok()?;
        // The name in brackets may hold anything. Fields are numbered as in proc_pid_stat(5).
        let fields: Vec<&str> = line.rsplit_once_str(") ")?.1.to_str().ok()?.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let ticks = sysconf(SysconfVar::CLK_TCK).ok()?? as f64;
        Some(Process {
            identity: Identity { pid, start: field(22)? },
            parent: field(4)? as u32,
            session: field(6).unwrap_or(0) as u32,
            // A process whose main thread has exited shows as one too, while its other threads run on.
            is_zombie: fields.first() == Some(&"Z") && field(20).is_none_or(|threads| threads <= 1),
            user_time: (field(14)? + field(16)?) as f64 / ticks,
            system_time: (field(15)? + field(17)?) as f64 / ticks,
            own_time: (field(14)? + field(15)?) as f64 / ticks,
            processor: field(39).unwrap_or(0) as usize,
            virtual_memory: field(23)? as f64,
            resident_memory: field(24)? as f64 * sysconf(SysconfVar::PAGE_SIZE).ok()?? as f64,
        })
    }

    /// Bytes read and written.
    pub fn transferred(&self) -> f64 {
        let figures = fs::read_to_string(format!("/proc/{}/io", self.identity.pid)).unwrap_or_default();
        ["rchar:", "wchar:"].iter().filter_map(|key| figure(&figures, key)).sum()
    }

    /// The most that it has had, in bytes: resident, and of address space. The kernel notes both at any moment.
    pub fn peaks(&self) -> (f64, f64) {
        let status = fs::read(format!("/proc/{}/status", self.identity.pid)).unwrap_or_default();
        let bytes = |key| figure(&status.to_str_lossy(), key).unwrap_or(0.0) * 1024.0;
        (bytes("VmHWM:"), bytes("VmPeak:"))
    }

    /// Its resident bytes, with a page that several processes share divided among them. It is slow to read.
    pub fn proportional_memory(&self) -> f64 {
        match proportional_memory_in(Path::new(&format!("/proc/{}", self.identity.pid))) {
            Ok(bytes) => bytes,
            // It has ended since, and its siblings now show its share.
            Err(_) if !self.identity.is_alive() => 0.0,
            Err(_) => self.resident_memory,
        }
    }

    pub fn is_our_child(&self) -> bool {
        self.parent == std::process::id()
    }

    /// Whether it runs as the user that we do. Any user can give a process our arguments.
    pub fn is_ours(&self) -> bool {
        let status = fs::read(format!("/proc/{}/status", self.identity.pid)).unwrap_or_default();
        figure(&status.to_str_lossy(), "Uid:") == Some(super::user::uid().into())
    }

    pub fn arguments(&self) -> Vec<BString> {
        let line = fs::read(format!("/proc/{}/cmdline", self.identity.pid)).unwrap_or_default();
        line.strip_suffix(b"\0").unwrap_or(&line).split(|byte| *byte == 0).map(BString::from).collect()
    }

    /// Whether it was started with such a `NAME=value`.
    pub fn has_variable(&self, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.identity.pid)).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(is_wanted)
    }
}

/// Kernels before 4.14 have no sum, and only the figures of each mapping.
fn proportional_memory_in(process: &Path) -> io::Result<f64> {
    let figures = fs::read(process.join("smaps_rollup")).or_else(|_| fs::read(process.join("smaps")))?;
    let kibibytes =
        figures.lines().filter(|line| line.starts_with(b"Pss:")).filter_map(|line| figure(line.to_str().ok()?, "Pss:"));
    Ok(kibibytes.sum::<f64>() * 1024.0)
}

pub fn send(pid: u32, signal: Signal) {
    // Zero and negative ids would address whole groups.
    if let Ok(pid @ 1..) = i32::try_from(pid) {
        let _ = kill(Pid::from_raw(pid), signal);
    }
}

pub fn signal_descendants(signal: Signal) {
    /// A child may be born while the list is read. Stopped parents have no more, so a few rounds reach all.
    const ROUNDS: usize = 8;
    let mut reached = Vec::new();
    for _ in 0..if signal == Signal::SIGSTOP { ROUNDS } else { 1 } {
        let all = descendants().into_iter().map(|process| process.identity);
        let fresh = Vec::from_iter(all.filter(|identity| !reached.contains(identity)));
        if fresh.is_empty() {
            return;
        }
        for identity in &fresh {
            send(identity.pid, signal);
        }
        reached.extend(fresh);
    }
}

pub fn send_to_group(leader: u32, signal: Signal) {
    if let Ok(leader @ 2..) = i32::try_from(leader) {
        let _ = killpg(Pid::from_raw(leader), signal);
    }
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn everything() -> Vec<Process> {
    numbered_entries("/proc").filter_map(Process::read).collect()
}

/// All our descendants, parents before their children.
pub fn descendants() -> Vec<Process> {
    descendants_of(std::process::id())
}

pub fn descendants_of(own: u32) -> Vec<Process> {
    // Kernels built without the `children` files cost us a look at every process.
    let all = (!fs::exists(format!("/proc/{own}/task/{own}/children")).unwrap_or(false)).then(everything);
    let children = |pid: u32| -> Vec<Process> {
        if let Some(all) = &all {
            return all.iter().filter(|process| process.parent == pid).cloned().collect();
        }
        let list = |thread| fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok();
        let lists: String = numbered_entries(&format!("/proc/{pid}/task")).filter_map(list).collect();
        lists.split_whitespace().filter_map(|child| Process::read(child.parse().ok()?)).collect()
    };
    let mut found = children(own);
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children(process.identity.pid));
        next += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn without_the_kernels_sum_the_mappings_are_added_up() {
        let process = tempfile::tempdir().unwrap();
        assert!(super::proportional_memory_in(process.path()).is_err());
        let mappings =
            b"0-1 r-xp 0 0:0 1 /bin/\xff\nRss: 9 kB\nPss: 3 kB\nSwapPss: 7 kB\n1-2 rw-p 0 0:0 0\nPss: 4 kB\n";
        std::fs::write(process.path().join("smaps"), mappings).unwrap();
        assert_eq!(super::proportional_memory_in(process.path()).unwrap(), 7168.0);
    }
}
