//! Running a command on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{Winsize, openpty};

use crate::cell::{Cell, until};

/// A command whose controlling terminal the test types on.
pub struct Terminal {
    pub master: File,
    pub child: Child,
    pub screen: String,
}

impl Terminal {
    pub fn open(cell: &Cell, command: &str) -> Terminal {
        let pair = openpty(&Winsize { ws_row: 31, ws_col: 97, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        fcntl(&pair.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        let slave = || pair.slave.try_clone().unwrap();
        let child = cell
            .command(&format!("exec setsid --ctty {command}"))
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn()
            .unwrap();
        Terminal { master: pair.master.into(), child, screen: String::new() }
    }

    pub fn send(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until the text is on the screen, and clears that.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        until(&format!("the terminal shows {text:?}"), || {
            let mut bytes = Vec::new();
            let _ = self.master.read_to_end(&mut bytes);
            self.screen += &String::from_utf8_lossy(&bytes);
            self.screen.contains(text)
        });
        self.screen = self.screen.split_once(text).unwrap().1.to_owned();
    }

    /// All that a command prints there, without colours.
    pub fn output_of(cell: &Cell, command: &str) -> String {
        let mut terminal = Terminal::open(cell, &format!("env NO_COLOR=1 sh -c '{command}; echo THE END'"));
        until("it has ended", || {
            terminal.expect("");
            terminal.screen.contains("THE END")
        });
        terminal.child.wait().unwrap();
        terminal.screen.replace("THE END\r\n", "")
    }
}
