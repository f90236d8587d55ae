//! The operating system. All `unsafe` code is here.

pub mod blocking;
pub mod cgroup;
pub mod claim;
pub mod conduit;
pub mod confinement;
pub mod device_filter;
pub mod dialogue;
pub mod file_system;
pub mod gpu_devices;
pub mod gpus;
pub mod growing_file;
pub mod layout;
mod locate;
pub mod lock;
pub mod logind;
pub mod machine;
mod math;
pub mod membership;
mod mig;
pub mod process;
pub mod removals;
pub mod resctrl;
pub mod signals;
pub mod socket;
pub mod spawn;
pub mod ssh;
pub mod terminal;
pub mod threads;
pub mod tree;
pub mod usage_file;
pub mod user;
pub mod x11;

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use bstr::BString;

use crate::model::time::Timestamp;

#[cfg(test)]
thread_local! {
    /// The time as a test has set it.
    pub static CLOCK: std::cell::Cell<Option<Timestamp>> = const { std::cell::Cell::new(None) };
}

pub fn now() -> Timestamp {
    #[cfg(test)]
    if let Some(now) = CLOCK.get() {
        return now;
    }
    timestamp(SystemTime::now())
}

pub fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// For names that must not collide.
pub fn random() -> u64 {
    getrandom::u64().unwrap_or(std::process::id().into())
}

pub fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(os_str(bytes))
}

pub fn bytes(text: impl AsRef<OsStr>) -> BString {
    text.as_ref().to_owned().into_vec().into()
}

/// An I/O error that names what was tried, and on which file.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {}", path.display(), describe(cause))]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

pub trait OnFile<T> {
    fn on_file(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T> OnFile<T> for io::Result<T> {
    fn on_file(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError { action, path: path.to_owned(), cause })
    }
}

/// The system's own words for an error, without Rust's "(os error 2)".
pub fn describe(error: &io::Error) -> String {
    match (error.raw_os_error(), error.kind()) {
        (_, io::ErrorKind::FileTooLarge) if process::file_size_limit().is_some() => {
            "File too large for this process's file size limit (ulimit -f)".to_owned()
        }
        (Some(code), _) => nix::errno::Errno::from_raw(code).desc().to_owned(),
        (None, _) => error.to_string(),
    }
}

/// Makes a file's new name as durable as its contents.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// So that a reader finds the file whole, or not at all.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let fresh = path.with_extension("new");
    let mut file = process::open_without_waiting(fs::File::options().write(true).create(true).truncate(true), &fresh)?;
    io::Write::write_all(&mut file, bytes).and_then(|()| fs::rename(&fresh, path))
}

/// The first of that name on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_absolute() && path.is_file())
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Whether the system has run out of processes or descriptors, which passes as others end.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE))
}

pub fn inode_of(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

/// Whether the path still leads to this open file.
pub fn is_at(file: &fs::File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}

/// Removes a folder with all in it, even if its owner has taken the permissions off parts of it.
pub fn remove_tree(folder: &Path) {
    if fs::remove_dir(folder).is_ok() || fs::remove_dir_all(folder).is_ok() {
        return;
    }
    let mut closed = vec![folder.to_owned()];
    while let Some(next) = closed.pop().filter(|next| next.symlink_metadata().is_ok_and(|found| found.is_dir())) {
        let _ = fs::set_permissions(&next, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&next).into_iter().flatten().flatten();
        closed.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    let _ = fs::remove_dir_all(folder);
}
