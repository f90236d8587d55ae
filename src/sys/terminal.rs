//! Pseudo-terminals, and the user's own terminal while one is relayed to it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::termios::{OutputFlags, SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};

pub struct Pty {
    pub master: File,
    pub slave: File,
}

impl Pty {
    /// With the settings and size of the terminal on standard input, if there is one.
    pub fn open() -> io::Result<Pty> {
        let pair = nix::pty::openpty(None, tcgetattr(io::stdin()).ok().as_ref())?;
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        copy_window_size(&pair.master);
        Ok(Pty { master: pair.master.into(), slave: pair.slave.into() })
    }

    /// Leaves line ends alone, for output that goes to a file.
    pub fn without_output_processing(self) -> io::Result<Pty> {
        let mut settings = tcgetattr(&self.slave)?;
        settings.output_flags.remove(OutputFlags::OPOST);
        tcsetattr(&self.slave, SetArg::TCSANOW, &settings)?;
        Ok(self)
    }
}

/// Gives a pseudo-terminal the size of the terminal on standard input; the kernel tells its programs.
pub fn copy_window_size(master: &impl AsFd) {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: both requests take a pointer to a `winsize`, which outlives the calls.
    unsafe {
        if libc::ioctl(libc::STDIN_FILENO, libc::TIOCGWINSZ, &mut size) == 0 {
            libc::ioctl(master.as_fd().as_raw_fd(), libc::TIOCSWINSZ, &size);
        }
    }
}

/// While it lives, every key typed on standard input reaches us as it is, Ctrl-C included.
pub struct RawInput(Termios);

impl RawInput {
    /// `None` if standard input is no terminal.
    pub fn begin() -> Option<RawInput> {
        let saved = tcgetattr(io::stdin()).ok()?;
        let mut raw = saved.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw).ok()?;
        Some(RawInput(saved))
    }
}

impl Drop for RawInput {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}
