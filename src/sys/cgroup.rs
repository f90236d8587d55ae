//! A cgroup (version 2) for one run, below our own. It needs no controller, only the right to make a folder there.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::machine::{figure, read};

const PREFIX: &str = "qspool-";

pub struct Cgroup {
    path: PathBuf,
    folder: File,
}

/// This process's group, as `/proc/self/cgroup` names it.
pub fn own_name() -> Option<String> {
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
        if Cgroup::open(&group.path())
            .is_ok_and(|found| found.cpu_times().is_some_and(|(user, system)| user + system > 0.0))
        {
            let _ = fs::remove_dir(group.path());
        }
    }
}

impl Cgroup {
    pub fn create(path: &Path) -> io::Result<Cgroup> {
        fs::create_dir(path).and_then(|()| Cgroup::open(path))
    }

    pub fn open(path: &Path) -> io::Result<Cgroup> {
        Ok(Cgroup { path: path.to_owned(), folder: File::open(path)? })
    }

    /// All at once, so that no process forks in between. Kernels before 5.14 cannot.
    pub fn kill(&self) {
        let _ = fs::write(self.path.join("cgroup.kill"), "1");
    }

    pub fn freeze(&self, is_frozen: bool) {
        let _ = fs::write(self.path.join("cgroup.freeze"), if is_frozen { "1" } else { "0" });
    }

    /// User and system seconds of every process that has ever been in it.
    pub fn cpu_times(&self) -> Option<(f64, f64)> {
        let figures = read(self.path.join("cpu.stat"));
        Some((figure(&figures, "user_usec")? / 1e6, figure(&figures, "system_usec")? / 1e6))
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
