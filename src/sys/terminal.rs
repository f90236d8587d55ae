//! Pseudo-terminals, and the user's own terminal while one is relayed to it.

use std::fs::File;
use std::io;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::termios::{InputFlags, LocalFlags, OutputFlags, SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};

use crate::model::session::{TerminalModes, TerminalState, WindowSize};

pub struct Pty {
    pub master: File,
    pub slave: File,
}

impl Pty {
    pub fn open() -> io::Result<Pty> {
        let pair = nix::pty::openpty(None, None)?;
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        Ok(Pty { master: pair.master.into(), slave: pair.slave.into() })
    }

    pub fn like(self, TerminalState { modes, size }: &TerminalState) -> io::Result<Pty> {
        if let Some(modes) = modes {
            let mut settings = tcgetattr(&self.slave)?;
            settings.input_flags = InputFlags::from_bits_truncate(modes.input);
            settings.output_flags = OutputFlags::from_bits_truncate(modes.output);
            settings.local_flags = LocalFlags::from_bits_truncate(modes.local);
            for (own, wanted) in settings.control_chars.iter_mut().zip(&modes.control_characters) {
                *own = *wanted;
            }
            tcsetattr(&self.slave, SetArg::TCSANOW, &settings)?;
        }
        if let Some(size) = size {
            resize(&self.master, *size);
        }
        Ok(self)
    }

    /// Leaves line ends alone, for output that goes to a file.
    pub fn without_output_processing(self) -> io::Result<Pty> {
        let mut settings = tcgetattr(&self.slave)?;
        settings.output_flags.remove(OutputFlags::OPOST);
        tcsetattr(&self.slave, SetArg::TCSANOW, &settings)?;
        Ok(self)
    }
}

/// Of the terminal on standard input, if there is one.
pub fn own_state() -> TerminalState {
    let modes = tcgetattr(io::stdin()).ok().map(|settings| TerminalModes {
        input: settings.input_flags.bits(),
        output: settings.output_flags.bits(),
        local: settings.local_flags.bits(),
        control_characters: settings.control_chars.to_vec(),
    });
    TerminalState { modes, size: own_size() }
}

pub fn own_size() -> Option<WindowSize> {
    let size = rustix::termios::tcgetwinsize(io::stdin()).ok()?;
    Some(WindowSize { rows: size.ws_row, columns: size.ws_col, width: size.ws_xpixel, height: size.ws_ypixel })
}

/// The kernel tells the terminal's programs.
pub fn resize(master: &File, WindowSize { rows, columns, width, height }: WindowSize) {
    let size = rustix::termios::Winsize { ws_row: rows, ws_col: columns, ws_xpixel: width, ws_ypixel: height };
    let _ = rustix::termios::tcsetwinsize(master, size);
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
