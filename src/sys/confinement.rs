//! Starting a job's process: as its owner, within its limits and in its cgroup.

use std::ffi::CString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use bstr::BString;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{Pid, chdir, setsid};

use super::cgroup::Cgroup;
use super::{signals, user};
use crate::model::launch::Credentials;
use crate::model::queue::{Limited, Limits};

#[derive(Clone, Debug, Default)]
pub struct Confinement {
    pub user: Option<Credentials>,
    /// It is entered as that user.
    pub directory: Option<BString>,
    pub limits: Limits,
    pub nice: i32,
    pub threads: Vec<usize>,
    /// This standard stream is a terminal, and becomes the controlling one.
    pub terminal: Option<i32>,
}

impl Confinement {
    /// Has the command start in a session of its own, within these bounds.
    pub fn impose_on(self, command: &mut Command) -> io::Result<()> {
        // A stack without a limit is a setting too: programs written for a cluster count on it.
        let stack = (Limited::Stack, self.limits.of(Limited::Stack));
        let limits = self.limits.0.iter().chain([&stack]);
        let limits: Vec<_> = limits.filter_map(|(what, limit)| kernel_limit(*what, limit.soft, limit.hard)).collect();
        let mut threads = CpuSet::new();
        let pinned = self.threads.iter().filter(|thread| threads.set(**thread).is_ok()).count() > 0;
        let directory = self.directory.map(|path| CString::new(Vec::from(path))).transpose()?;
        let (nice, terminal, user) = (self.nice, self.terminal, self.user.as_ref().map(user::Ids::from));
        // SAFETY: between fork and exec the closure only makes system calls, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                setsid()?;
                signals::unblock_all();
                if let Some(descriptor) = terminal {
                    libc::ioctl(descriptor, libc::TIOCSCTTY, 0);
                }
                if nice != 0 {
                    libc::setpriority(libc::PRIO_PROCESS, 0, nice);
                }
                if pinned {
                    let _ = sched_setaffinity(Pid::from_raw(0), &threads);
                }
                limits.iter().try_for_each(|(resource, soft, hard)| setrlimit(*resource, *soft, *hard))?;
                user.as_ref().map(user::Ids::assume_for_good).transpose()?;
                directory.as_deref().map(chdir).transpose()?;
                Ok(())
            });
        }
        Ok(())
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

/// Returns the pid. The process starts outside the cgroup if the kernel will not start it inside.
///
/// No other thread may be allocating memory meanwhile.
pub fn spawn(command: &mut Command, cgroup: Option<&Cgroup>) -> io::Result<u32> {
    /// Moving a process afterwards would wait some milliseconds for a lock of the whole kernel.
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let Some(cgroup) = cgroup else { return command.spawn().map(|child| child.id()) };
    let (mut failure, mut report) = io::pipe()?;
    // The `struct clone_args` of clone3(2): flags, ..., exit_signal, ..., cgroup.
    let arguments: [u64; 11] =
        [CLONE_INTO_CGROUP, 0, 0, 0, libc::SIGCHLD as u64, 0, 0, 0, 0, 0, cgroup.as_fd().as_raw_fd() as u64];
    // SAFETY: with these flags the call is a fork. No other thread holds a lock that the child needs, and the
    // child either becomes the program or exits.
    match unsafe { libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) } {
        ..0 => spawn(command, None),
        0 => {
            let _ = report.write_all(&command.exec().raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
            // SAFETY: it ends the child without running anything of the parent's.
            unsafe { libc::_exit(127) }
        }
        pid => {
            drop(report);
            let mut code = [0; 4];
            match failure.read_exact(&mut code) {
                Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code))),
                Err(_) => Ok(pid as u32),
            }
        }
    }
}
