//! Starting processes: detached ones of our own, and jobs within their limits.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, setsid};

use super::signals;
use crate::model::queue::{Limited, Limits};
use crate::model::run::{Status, Usage};

/// Programs that close every possible descriptor crawl under a higher limit.
const MAX_DESCRIPTORS: u64 = 1 << 16;

/// This very program, even if its file has been replaced since, in one of its internal roles.
pub fn own_program(role: &str, spool: &Path) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("qspool").arg(role).arg(spool).env_clear().current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Starts a process that is nobody's child and in nobody's session.
pub fn spawn_detached(mut command: Command) -> io::Result<()> {
    // SAFETY: between fork and exec the closure calls only fork, _exit and setsid, which are async-signal-safe.
    unsafe {
        command.pre_exec(|| match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => setsid().map(drop).map_err(io::Error::from),
            _ => libc::_exit(0),
        });
    }
    // A subreaper would get the orphan back as one of its job's processes.
    let was_subreaper = nix::sys::prctl::get_child_subreaper().unwrap_or(false);
    let _ = nix::sys::prctl::set_child_subreaper(false);
    let ended = command.spawn().and_then(|mut middle| middle.wait());
    let _ = nix::sys::prctl::set_child_subreaper(was_subreaper);
    ended.map(drop)
}

/// Drops what a background process inherited from whoever started it. Call it before opening anything.
pub fn shed_inheritance() {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    signals::reset_all();
    signals::ignore_broken_pipes();
    umask(Mode::from_bits_truncate(0o022));
    let _ = setsid();
    let _ = nix::sys::prctl::set_name(c"qspool");
    for resource in [
        Resource::RLIMIT_CPU,
        Resource::RLIMIT_FSIZE,
        Resource::RLIMIT_DATA,
        Resource::RLIMIT_AS,
        Resource::RLIMIT_NPROC,
    ] {
        let _ = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, hard, hard));
    }
    let files = Resource::RLIMIT_NOFILE;
    let _ = getrlimit(files).and_then(|(_, hard)| setrlimit(files, hard.min(MAX_DESCRIPTORS), hard));
}

/// Takes over what was passed as standard input and output, which then lead nowhere.
pub fn take_passed_descriptors() -> io::Result<(OwnedFd, OwnedFd)> {
    let passed = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    let nowhere = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&nowhere)?;
    nix::unistd::dup2_stdout(&nowhere)?;
    Ok(passed)
}

/// The bounds within which a job's process starts.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    pub limits: Limits,
    pub nice: i32,
    pub threads: Vec<usize>,
    /// This standard stream is a terminal, and becomes the controlling one.
    pub terminal: Option<i32>,
}

impl Confinement {
    /// Has the command start in a session of its own, within these bounds.
    pub fn impose_on(&self, command: &mut Command) {
        // A stack without a limit is a setting too: programs written for a cluster count on it.
        let stack = (Limited::Stack, self.limits.of(Limited::Stack));
        let limits = self.limits.0.iter().chain([&stack]);
        let limits: Vec<_> = limits.filter_map(|(what, limit)| kernel_limit(*what, limit.soft, limit.hard)).collect();
        let mut threads = CpuSet::new();
        let pinned = self.threads.iter().filter(|thread| threads.set(**thread).is_ok()).count() > 0;
        let (nice, terminal) = (self.nice, self.terminal);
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
                Ok(())
            });
        }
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

pub enum Reaped {
    Child(u32, Status),
    /// Children are left, and none has ended.
    NoneEnded,
    NoChildren,
}

/// Collects one child that has ended, without waiting, and adds what it and its own children used.
pub fn reap(total: &mut Usage) -> Reaped {
    let mut status = 0;
    // SAFETY: `rusage` is plain data, for which zeroes are valid, and both pointers outlive the call.
    let (pid, used) = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG, &mut used), used)
    };
    let pid = match u32::try_from(pid) {
        Ok(0) => return Reaped::NoneEnded,
        Ok(pid) => pid,
        Err(_) => return Reaped::NoChildren,
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    total.user_time += seconds(used.ru_utime);
    total.system_time += seconds(used.ru_stime);
    total.max_resident = total.max_resident.max(used.ru_maxrss as f64 * 1024.0);
    total.minor_faults += used.ru_minflt as u64;
    total.major_faults += used.ru_majflt as u64;
    total.blocks_in += used.ru_inblock as u64;
    total.blocks_out += used.ru_oublock as u64;
    total.voluntary_switches += used.ru_nvcsw as u64;
    total.forced_switches += used.ru_nivcsw as u64;
    let signalled = libc::WIFSIGNALED(status);
    let status = if signalled {
        Status::Signalled(libc::WTERMSIG(status) as u8)
    } else {
        Status::Exited(libc::WEXITSTATUS(status) as u8)
    };
    Reaped::Child(pid, status)
}

/// Has orphans among our descendants become our children, so that none escapes.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

/// A nameless file that holds `text`, ready to be a command's standard input.
pub fn input_holding(text: &[u8]) -> io::Result<File> {
    let file = File::from(nix::sys::memfd::memfd_create(c"input", nix::sys::memfd::MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(text, 0)?;
    Ok(file)
}

/// Opens a file that may be a named pipe without waiting for its other end.
pub fn open_without_waiting(options: &mut std::fs::OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let flags = OFlag::from_bits_retain(fcntl(&file, FcntlArg::F_GETFL)?);
    fcntl(&file, FcntlArg::F_SETFL(flags - OFlag::O_NONBLOCK))?;
    Ok(file)
}

/// Has reads fail where they would wait.
pub fn never_block(pipe: &impl AsFd) -> io::Result<()> {
    Ok(fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop)?)
}
