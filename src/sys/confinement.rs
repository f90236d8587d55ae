//! The bounds that a process is started within: its user, folder, limits and cores.

use std::ffi::CString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use bstr::BString;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, chdir, setsid};

use super::{machine, signals, user};
use crate::model::credentials::Credentials;
use crate::model::queue::{Limited, Limits};
use crate::model::settings::{ProcessLimit, ProcessResource};

#[derive(Clone, Debug, Default)]
pub struct Confinement {
    pub user: Option<Credentials>,
    /// It is entered as that user.
    pub directory: Option<BString>,
    pub limits: Limits,
    pub process_limits: Vec<ProcessLimit>,
    pub nice: i32,
    pub umask: Option<u32>,
    pub threads: Vec<usize>,
    /// This standard stream is a terminal, and becomes the controlling one.
    pub terminal: Option<i32>,
}

impl Confinement {
    /// Has the command start in a session of its own, within these bounds.
    pub fn impose_on(self, command: &mut Command) -> io::Result<()> {
        let enter = self.prepare()?;
        // SAFETY: between fork and exec the closure only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }

    /// Returns what a new process calls to get within them. That only makes system calls.
    pub(super) fn prepare(self) -> io::Result<impl Fn() -> io::Result<()> + Send + Sync + 'static> {
        // A stack without a limit is a setting too: programs written for a cluster count on it.
        let stack = (Limited::Stack, self.limits.of(Limited::Stack));
        let limits = self.limits.0.iter().chain([&stack]);
        let limits: Vec<_> = limits.filter_map(|(what, limit)| kernel_limit(*what, limit.soft, limit.hard)).collect();
        let process_limits = Vec::from_iter(self.process_limits.iter().map(kernel_process_limit));
        let mut threads = CpuSet::new();
        let pinned = self.threads.iter().filter(|thread| threads.set(**thread).is_ok()).count() > 0;
        let directory = self.directory.map(|path| CString::new(Vec::from(path))).transpose()?;
        let (nice, terminal, user) = (self.nice, self.terminal, self.user.as_ref().map(user::Ids::from));
        let mask = self.umask.map(Mode::from_bits_truncate);
        Ok(move || {
            setsid()?;
            signals::unblock_all();
            if let Some(descriptor) = terminal {
                // SAFETY: this request takes no pointer.
                unsafe { libc::ioctl(descriptor, libc::TIOCSCTTY, 0) };
            }
            if nice != 0 {
                let _ = rustix::process::setpriority_process(None, nice);
            }
            if let Some(mask) = mask {
                umask(mask);
            }
            if pinned {
                let _ = sched_setaffinity(Pid::from_raw(0), &threads);
            }
            for (resource, soft, hard) in &limits {
                setrlimit(*resource, *soft, *hard)?;
            }
            for &(resource, soft, hard) in &process_limits {
                // Only root may raise a hard limit.
                if setrlimit(resource, soft, hard).is_err() {
                    let hard = hard.min(getrlimit(resource)?.1);
                    setrlimit(resource, soft.min(hard), hard)?;
                }
            }
            if let Some(user) = &user {
                user.assume_for_good()?;
            }
            if let Some(directory) = &directory {
                chdir(directory.as_c_str())?;
            }
            Ok(())
        })
    }
}

fn kernel_limit(what: Limited, soft: f64, hard: f64) -> Option<(Resource, u64, u64)> {
    let resource = match what {
        Limited::RunTime => return None,
        Limited::Cpu => Resource::RLIMIT_CPU,
        Limited::FileSize => Resource::RLIMIT_FSIZE,
        Limited::Data => Resource::RLIMIT_DATA,
        Limited::Stack => Resource::RLIMIT_STACK,
        Limited::Core => Resource::RLIMIT_CORE,
        Limited::Resident => Resource::RLIMIT_RSS,
        Limited::Virtual => Resource::RLIMIT_AS,
    };
    // Infinity saturates to the kernel's "unlimited"; only root may exceed the present ceiling.
    let hard = (hard as u64).min(getrlimit(resource).ok()?.1);
    Some((resource, (soft as u64).min(hard), hard))
}

fn kernel_process_limit(limit: &ProcessLimit) -> (Resource, u64, u64) {
    let (resource, most) = match limit.what {
        // The kernel refuses more, even for root.
        ProcessResource::Descriptors => {
            (Resource::RLIMIT_NOFILE, machine::read("/proc/sys/fs/nr_open").trim().parse().ok())
        }
        ProcessResource::Processes => (Resource::RLIMIT_NPROC, None),
        ProcessResource::LockedMemory => (Resource::RLIMIT_MEMLOCK, None),
        ProcessResource::Locks => (Resource::RLIMIT_LOCKS, None),
    };
    let hard = (limit.hard as u64).min(most.unwrap_or(u64::MAX));
    (resource, (limit.soft as u64).min(hard), hard)
}
