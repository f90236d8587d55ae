//! A run's empty folder is kept for the shepherd's next run, since renaming is far quicker than removing and making one.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{CWD, Dir, Mode, OFlags, RenameFlags, flistxattr, fstat, ioctl_getflags, open, renameat_with};
use rustix::process::getegid;

use crate::sys::layout::Layout;
use crate::sys::{self, user};

const PREFIX: &str = ".spare-";
/// Extents and inline data, which ext4 sets by itself. `chattr` sets the others.
const OWN_FLAGS: u32 = 0x0008_0000 | 0x1000_0000;

pub struct Spare {
    path: PathBuf,
    /// Where it was made, and so what it has inherited.
    home: Mutex<Option<PathBuf>>,
}

impl Spare {
    pub fn new(layout: &Layout, purpose: &str) -> Spare {
        let name = format!("{PREFIX}{purpose}-{:016x}", sys::random());
        Spare { path: layout.active_jobs().join(name), home: Mutex::new(None) }
    }

    fn replace_home(&self, home: Option<PathBuf>) -> Option<PathBuf> {
        std::mem::replace(&mut *self.home.lock().ok()?, home)
    }

    /// Returns whether it has become this folder, which did not exist.
    pub fn take_as(&self, folder: &Path) -> bool {
        let Some(home) = self.replace_home(None) else { return false };
        let is_taken = folder.parent() == Some(&home) && rename(&self.path, folder);
        if !is_taken {
            let _ = fs::remove_dir(&self.path);
        }
        is_taken
    }

    /// The folder is gone afterwards. It is kept only if it is ours, and as it was made.
    pub fn put_away(&self, folder: &Path, mode: u32) {
        if is_as_new(folder, mode).unwrap_or(false) && rename(folder, &self.path) {
            self.replace_home(folder.parent().map(Path::to_owned));
        } else {
            sys::remove_tree(folder);
        }
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        let _ = self.replace_home(None).map(|_| fs::remove_dir(&self.path));
    }
}

/// Removes what killed shepherds have left. A live one simply makes a new folder.
pub fn sweep(layout: &Layout) {
    let entries = fs::read_dir(layout.active_jobs()).into_iter().flatten().flatten();
    for spare in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        let _ = fs::remove_dir(spare.path());
    }
}

fn is_as_new(folder: &Path, mode: u32) -> rustix::io::Result<bool> {
    let folder = open(folder, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let found = fstat(&folder)?;
    Ok((found.st_mode & 0o7777, found.st_uid, found.st_gid) == (mode, user::uid(), getegid().as_raw())
        && found.st_size <= 4096
        // Access lists are attributes.
        && flistxattr(&folder, &mut [0_u8; 0]).unwrap_or(0) == 0
        && ioctl_getflags(&folder).map_or(0, |flags| flags.bits()) & !OWN_FLAGS == 0
        && Dir::new(folder)?.count() == 2)
}

fn rename(from: &Path, to: &Path) -> bool {
    renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).is_ok()
}
