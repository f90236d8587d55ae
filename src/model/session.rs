//! `qrsh`, `qlogin` and `qspool attach`: how a session is named, and what its command asks of the job's end.

use bstr::BString;
use serde::{Deserialize, Serialize};

/// How a session's streams reach its job. The name of its socket says which.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carriage {
    /// A command of the first release hands over descriptors, which cannot leave the machine.
    Descriptors,
    /// As bytes, from a command on the spool's machine.
    Stream,
    /// The same from another machine, for which a link listens.
    RelayedStream,
}

impl Carriage {
    pub fn of(name: &str) -> Carriage {
        match name.as_bytes().first() {
            Some(b's') => Carriage::Stream,
            Some(b'r') => Carriage::RelayedStream,
            _ => Carriage::Descriptors,
        }
    }

    pub fn name(self, secret: u64) -> String {
        let prefix = match self {
            Carriage::Descriptors => "",
            Carriage::Stream => "s",
            Carriage::RelayedStream => "r",
        };
        format!("{prefix}{secret:016x}")
    }
}

/// It becomes a file's name.
pub fn is_valid_name(name: &str) -> bool {
    name.bytes().all(|sign| sign.is_ascii_alphanumeric())
}

/// The first message of a session's command.
#[derive(Debug, Serialize, Deserialize)]
pub struct SessionRequest {
    /// Without one, the job gets pipes.
    pub terminal: Option<TerminalState>,
    /// The identity of the command's machine, if that has an X display which only works there.
    pub display_on: Option<String>,
    /// It is no job whose end the spool would tell of.
    #[serde(default)]
    pub wants_status: bool,
}

/// `qspool attach`: a further program within a run, with a session's streams.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    pub session: String,
    pub program: BString,
    pub arguments: Vec<BString>,
    /// The visitor's `TERM`.
    pub terminal_type: Option<BString>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TerminalState {
    /// `None` if the command's own input is no terminal.
    pub modes: Option<TerminalModes>,
    pub size: Option<WindowSize>,
}

/// The fields of a `termios`.
#[derive(Debug, Serialize, Deserialize)]
pub struct TerminalModes {
    pub input: u32,
    pub output: u32,
    pub local: u32,
    pub control_characters: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
    pub width: u16,
    pub height: u16,
}
