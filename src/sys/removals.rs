//! Hearing that a file has left a folder, so that an idle process need not keep looking.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

/// It is readable once there is news. The kernel hears only of this machine's removals.
pub struct Removals(Inotify);

impl Removals {
    pub fn watch(folder: &Path) -> io::Result<Removals> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        inotify.add_watch(folder, AddWatchFlags::IN_DELETE | AddWatchFlags::IN_MOVED_FROM)?;
        Ok(Removals(inotify))
    }

    /// Whether there has been one since the last call.
    pub fn take(&self) -> bool {
        std::iter::from_fn(|| self.0.read_events().ok()).count() > 0
    }
}

impl AsFd for Removals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
