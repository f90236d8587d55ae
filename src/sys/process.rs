//! Starting processes of our own, and collecting children.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use nix::unistd::setsid;

use super::signals;
use crate::model::run::{Status, Usage};

/// Programs that close every possible descriptor crawl under a higher limit.
const MAX_DESCRIPTORS: u64 = 1 << 16;

/// This very program, even if its file has been replaced since, in one of its internal roles.
pub fn own_program(role: &str, spool: &Path) -> Command {
    in_role(Path::new("/proc/self/exe"), role, spool)
}

pub fn in_role(program: &Path, role: &str, spool: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg0("qspool").arg(role).arg(spool).env_clear().current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// The file that has taken this program's place since it started, if one has.
pub fn replacement() -> Option<PathBuf> {
    let own = super::bytes(std::fs::read_link("/proc/self/exe").ok()?);
    Some(super::path(own.strip_suffix(b" (deleted)")?).to_owned()).filter(|path| path.is_file())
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
    let ended = outlasting_shortage(Duration::from_secs(2), || command.spawn()).and_then(|mut middle| middle.wait());
    let _ = nix::sys::prctl::set_child_subreaper(was_subreaper);
    ended.map(drop)
}

/// Tries again for so long while there is no process or descriptor to be had.
pub fn outlasting_shortage<T>(patience: Duration, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if super::is_shortage(&error) && began.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(50));
            }
            outcome => return outcome,
        }
    }
}

/// `Command::output`, but its whole process group is killed after so long. The command must lead one.
pub fn output_within(command: &mut Command, patience: Duration) -> io::Result<Output> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (leader, (_has_ended, end)) = (child.id(), flume::unbounded::<()>());
    let watchdog = super::threads::spawn(move || {
        if end.recv_timeout(patience) == Err(flume::RecvTimeoutError::Timeout) {
            super::tree::send_to_group(leader, signals::Signal::SIGKILL);
        }
    });
    if watchdog.is_err() {
        let _ = child.kill();
    }
    child.wait_with_output()
}

/// Has the command inherit a descriptor, and with it any lock on that.
pub fn hold_during(command: &mut Command, file: &File) {
    let descriptor = file.as_raw_fd();
    // SAFETY: between fork and exec the closure makes one system call, which is harmless on any descriptor.
    unsafe {
        command.pre_exec(move || {
            if libc::fcntl(descriptor, libc::F_SETFD, 0) < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
        })
    };
}

/// Has the descriptor of `file` stand for `other` from now on.
pub fn replace_open_file(file: &File, other: &File) -> io::Result<()> {
    // SAFETY: both descriptors are open, and stay so.
    if unsafe { libc::dup3(other.as_raw_fd(), file.as_raw_fd(), libc::O_CLOEXEC) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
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
    signals::survive_file_size_limit();
    set_usual_umask();
    let _ = setsid();
    let _ = nix::sys::prctl::set_name(c"qspool");
    raise_limits();
}

/// As far as is allowed, so that those of whoever started us bind neither us nor any job.
pub fn raise_limits() {
    for resource in [
        Resource::RLIMIT_CPU,
        Resource::RLIMIT_FSIZE,
        Resource::RLIMIT_DATA,
        Resource::RLIMIT_AS,
        Resource::RLIMIT_NPROC,
    ] {
        lift(resource);
    }
    if rustix::process::getpriority_process(None).is_ok_and(|nice| nice > 0) {
        let _ = rustix::process::setpriority_process(None, 0);
    }
    let files = Resource::RLIMIT_NOFILE;
    let _ = getrlimit(files).and_then(|(_, hard)| setrlimit(files, hard.min(MAX_DESCRIPTORS), hard));
}

fn lift(resource: Resource) {
    let unlimited = setrlimit(resource, libc::RLIM_INFINITY, libc::RLIM_INFINITY);
    let _ = unlimited.or_else(|_| getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, hard, hard)));
}

/// As far as is allowed, for a command that is about to write the spool.
pub fn lift_file_size_limit() {
    lift(Resource::RLIMIT_FSIZE);
}

/// In bytes, if there is one.
pub fn file_size_limit() -> Option<u64> {
    getrlimit(Resource::RLIMIT_FSIZE).ok().map(|(soft, _)| soft).filter(|bytes| *bytes != libc::RLIM_INFINITY)
}

/// Files that we make can then be read by all who can reach them, and written by nobody else.
pub fn set_usual_umask() {
    umask(Mode::from_bits_truncate(0o022));
}

pub fn max_descriptors() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft.min(MAX_DESCRIPTORS) as usize)
}

/// Takes over what was passed as standard input and output, which then lead nowhere.
pub fn take_passed_descriptors() -> io::Result<(OwnedFd, OwnedFd)> {
    let passed = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    let nowhere = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&nowhere)?;
    nix::unistd::dup2_stdout(&nowhere)?;
    Ok(passed)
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

/// Collects this child if it has ended. Returns whether it is gone.
pub fn reap_one(pid: u32) -> bool {
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
    waitpid(nix::unistd::Pid::from_raw(pid as i32), Some(WaitPidFlag::WNOHANG)) != Ok(WaitStatus::StillAlive)
}

/// Has orphans among our descendants become our children, so that none escapes.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

/// A nameless file that holds `text`, ready to be a command's standard input.
pub fn input_holding(text: &[u8]) -> io::Result<File> {
    let in_memory = rustix::fs::memfd_create(c"input", rustix::fs::MemfdFlags::CLOEXEC);
    // Kernels before 3.17 have no such files.
    let file = in_memory.map(File::from).or_else(|_| tempfile::tempfile())?;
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

/// Whether a named pipe that was opened without waiting has found its writer. Until then it reads as ended.
pub fn has_had_writer(pipe: &File) -> bool {
    let Ok((_sink, spare)) = io::pipe() else { return false };
    // Unlike a read, `tee` takes nothing out. It finds no bytes, and no reason to wait, only without a writer.
    rustix::pipe::tee(pipe, &spare, 1, rustix::pipe::SpliceFlags::NONBLOCK) != Ok(0)
        || signals::wait_for_input(&[pipe.as_fd()], Some(Duration::ZERO)) == [true]
}

/// Whether the pipe on standard output still has its other end.
pub fn has_reader() -> bool {
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    poll(&mut [PollFd::new(io::stdout().as_fd(), PollFlags::empty())], PollTimeout::ZERO) != Ok(1)
}

/// Has reads fail where they would wait.
pub fn never_block(pipe: &impl AsFd) -> io::Result<()> {
    Ok(fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop)?)
}
