//! Advisory locks on whole files. They belong to the open file, so passing a descriptor passes its lock.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Creates the file if need be, for its owner alone.
pub fn open(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Takes the exclusive lock unless another open file holds it.
pub fn try_lock(file: &File) -> io::Result<bool> {
    // Called by name, since the standard library has methods that shadow this trait's.
    match fs2::FileExt::try_lock_exclusive(file) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == fs2::lock_contended_error().kind() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Gives the lock up, even if a forked child still has a copy of the descriptor.
pub fn unlock(file: &File) -> io::Result<()> {
    fs2::FileExt::unlock(file)
}

/// Whether `try_lock` has failed because the file system has no locks, or NFS no lock manager.
pub fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EOPNOTSUPP | libc::ENOLCK))
}
