//! A run's empty folder is kept for the shepherd's next run, since renaming is far quicker than removing and making one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::sys::{self, layout::Layout, user};

const PREFIX: &str = ".spare-";

pub struct Spare {
    path: PathBuf,
    /// Where it was made, and so what it has inherited.
    home: Mutex<Option<PathBuf>>,
}

impl Spare {
    pub fn new(layout: &Layout, purpose: &str) -> Spare {
        let name = format!("{PREFIX}{purpose}-{:016x}", getrandom::u64().unwrap_or(std::process::id().into()));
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
        let is_as_new = |found: fs::Metadata| {
            found.is_dir() && found.mode() & 0o7777 == mode && found.uid() == user::uid() && found.len() <= 4096
        };
        let is_empty = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        if folder.symlink_metadata().is_ok_and(is_as_new) && is_empty() && rename(folder, &self.path) {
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

fn rename(from: &Path, to: &Path) -> bool {
    renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).is_ok()
}
