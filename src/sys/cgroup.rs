//! A cgroup (version 2) for one run at a time, below our own. It needs no controller, only the right to make a folder there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::device_filter::{Barred, DeviceFilter};
use super::lock;
use super::machine::{figure, read};

const PREFIX: &str = "qspool-";

pub struct Cgroup {
    pub path: PathBuf,
    /// It is locked while a shepherd has use for it.
    folder: File,
    /// The user and system seconds of earlier runs.
    used_before: (f64, f64),
    is_touched: AtomicBool,
    /// As it was asked for. A filter cannot be taken off again.
    pub barred: Vec<Barred>,
}

/// This process's group, as `/proc/self/cgroup` names it.
fn own_name() -> Option<String> {
    read("/proc/self/cgroup").lines().find_map(|line| line.strip_prefix("0::")).map(str::to_owned)
}

/// This process's group, if we may start processes in groups below it.
pub fn usable_parent() -> Option<PathBuf> {
    let name = own_name()?;
    // The fourth and fifth fields are the mounted group and where it is mounted (proc_pid_mountinfo(5)).
    let below = |line: &str| {
        let mut fields = line.split(' ').skip(3);
        let within = Path::new(&name).strip_prefix(fields.next()?).ok()?;
        Some(Path::new(fields.next()?).join(within))
    };
    let folder = read("/proc/self/mountinfo").lines().filter(|line| line.contains(" - cgroup2 ")).find_map(below)?;
    File::options().write(true).open(folder.join("cgroup.procs")).ok().map(|_| folder)
}

pub fn path_for(parent: &Path, name: &str) -> PathBuf {
    parent.join(format!("{PREFIX}{name}"))
}

/// Removes the empty groups that runs left when their shepherds were killed with them.
pub fn sweep(parent: &Path) {
    let groups = fs::read_dir(parent).into_iter().flatten().flatten();
    for group in groups.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        // One that has used no time yet is about to get its process.
        let was_used = |found: &Cgroup| found.cpu_times().is_some_and(|(user, system)| user + system > 0.0);
        if Cgroup::open(&group.path())
            .is_ok_and(|found| was_used(&found) && lock::try_lock(&found.folder).unwrap_or(false))
        {
            let _ = fs::remove_dir(group.path());
        }
    }
}

impl Cgroup {
    pub fn create(path: &Path) -> io::Result<Cgroup> {
        fs::create_dir(path).and_then(|()| Cgroup::open(path)).inspect(|made| _ = lock::try_lock(&made.folder))
    }

    pub fn open(path: &Path) -> io::Result<Cgroup> {
        Ok(Cgroup {
            path: path.to_owned(),
            folder: File::open(path)?,
            used_before: (0.0, 0.0),
            is_touched: false.into(),
            barred: Vec::new(),
        })
    }

    /// For a new one. Where the kernel refuses, the devices stay open, as `qspool doctor` says.
    pub fn barring(self, barred: Vec<Barred>) -> Cgroup {
        if !barred.is_empty() {
            let _ = DeviceFilter::load(&barred).and_then(|filter| filter.attach_to(self.as_fd()));
        }
        Cgroup { barred, ..self }
    }

    /// Has the command's process move here before it does anything else.
    pub fn admit(&self, command: &mut Command) -> io::Result<()> {
        let members = File::options().write(true).open(self.path.join("cgroup.procs"))?;
        // SAFETY: between fork and exec the closure only makes a system call.
        unsafe { command.pre_exec(move || (&members).write_all(b"0")) };
        Ok(())
    }

    /// All at once, so that no process forks in between. Kernels before 5.14 cannot.
    pub fn kill(&self) {
        self.control("cgroup.kill", "1");
    }

    pub fn freeze(&self, is_frozen: bool) {
        self.control("cgroup.freeze", if is_frozen { "1" } else { "0" });
    }

    fn control(&self, file: &str, value: &str) {
        self.is_touched.store(true, Ordering::Relaxed);
        let _ = fs::write(self.path.join(file), value);
    }

    /// User and system seconds of every process that has been in it during this run.
    pub fn cpu_times(&self) -> Option<(f64, f64)> {
        let figures = read(self.path.join("cpu.stat"));
        let (user, system) = self.used_before;
        Some((figure(&figures, "user_usec")? / 1e6 - user, figure(&figures, "system_usec")? / 1e6 - system))
    }

    /// Keeps it for a further run if it is as good as new, given what this run has used. Otherwise it is removed.
    pub fn recycle(mut self, used: Option<(f64, f64)>) -> Option<Cgroup> {
        let is_empty = || {
            self.folder.metadata().is_ok_and(|found| found.nlink() == 2)
                && read(self.path.join("cgroup.events")) == "populated 0\nfrozen 0\n"
        };
        let (user, system) = match used {
            Some(used) if !self.is_touched.load(Ordering::Relaxed) && is_empty() => used,
            _ => {
                self.remove();
                return None;
            }
        };
        self.used_before = (self.used_before.0 + user, self.used_before.1 + system);
        Some(self)
    }

    /// Kills what is left in it. One that does not empty soon stays for `sweep`.
    pub fn remove(&self) {
        for _ in 0..100 {
            match fs::remove_dir(&self.path) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    self.kill();
                    remove_below(&self.path);
                    std::thread::sleep(Duration::from_millis(2));
                }
                _ => return,
            }
        }
    }
}

/// A job of the shepherd's own user may have made groups of its own.
fn remove_below(group: &Path) {
    for inner in
        fs::read_dir(group).into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
    {
        remove_below(&inner);
        let _ = fs::remove_dir(inner);
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }
}
