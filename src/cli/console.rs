//! Output, and how errors end a command.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::client::ClientError;
use crate::model::limits;
use crate::protocol::{Notice, Report};
use crate::render::Sink;
use crate::sys::blocking::Blocking;
use crate::sys::{self, FileError, OnFile};

/// Ends a command with exactly this text on standard error, and this status.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Exit {
    status: u8,
    text: String,
}

impl Exit {
    pub fn with(status: u8, text: impl Into<String>) -> Exit {
        Exit { status, text: text.into() }
    }
}

/// Says what went wrong, and returns the exit status.
pub fn explain(error: anyhow::Error) -> u8 {
    let (status, text) = match (error.downcast_ref::<Exit>(), error.downcast_ref::<ClientError>()) {
        (Some(Exit { status, text }), _) => (*status, text.clone()),
        (_, Some(ClientError::Refused(_))) => (1, format!("{error:#}")),
        _ => (1, format!("error: {error:#}")),
    };
    if !text.is_empty() {
        complain(text);
    }
    status
}

/// A reader that has had enough ends the command quietly.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut output = Blocking(io::stdout().lock());
    match output.write_all(text.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Exit::with(0, "").into()),
        other => other.map_err(|error| anyhow!("cannot write to standard output: {}", sys::describe(&error))),
    }
}

/// Prints what `render` gives to its sink, and then what it returns.
pub fn print_in_pieces(render: impl FnOnce(Sink<'_>) -> String) -> Result<()> {
    let mut outcome = Ok(());
    let rest = render(&mut |piece| {
        if outcome.is_ok() {
            outcome = print(piece);
        }
    });
    outcome.and_then(|()| print(rest))
}

pub fn complain(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Whether a person reads standard error, for whom advice of our own is meant.
pub fn is_watched() -> bool {
    io::stderr().is_terminal()
}

/// On standard error, if that is a terminal and the length is known. It vanishes when it is dropped.
pub fn progress(length: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    length.map_or_else(ProgressBar::hidden, ProgressBar::new).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// A long file; `-` is standard input.
pub fn open_with_progress(path: &Path, is_shown: bool) -> io::Result<impl Read + use<>> {
    let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    let length = file.metadata()?.len();
    Ok(with_progress(file, (is_shown && length > 0).then_some(length)))
}

/// Without a length, none is shown.
pub fn with_progress<R: Read>(source: R, length: Option<u64>) -> impl Read + use<R> {
    progress(length, "reading {wide_bar} {bytes}/{total_bytes}").wrap_read(source)
}

/// Prints a report's lines, warnings on standard error. Returns `failure` if part of the request failed, or else 0.
pub fn report(report: &Report, line: fn(&Notice, &Report) -> String, failure: u8) -> Result<u8> {
    let (warnings, others): (Vec<_>, Vec<_>) =
        report.notices.iter().partition(|notice| matches!(notice, Notice::Warning(_)));
    for warning in warnings {
        complain(line(warning, report));
    }
    print(others.iter().map(|notice| line(notice, report) + "\n").collect::<String>())?;
    Ok(if report.notices.iter().any(Notice::is_failure) { failure } else { 0 })
}

pub fn read_input() -> io::Result<Vec<u8>> {
    read_whole(Blocking(io::stdin()))
}

pub fn read_whole(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match source.take(limits::FILE as u64 + 1).read_to_end(&mut bytes)? {
        ..=limits::FILE => Ok(bytes),
        _ => Err(io::Error::other(format!("it is larger than {} MiB", limits::FILE >> 20))),
    }
}

pub fn read_file(path: &Path) -> Result<Vec<u8>, FileError> {
    File::open(path).and_then(read_whole).on_file("read", path)
}

/// `None` for a default file that is not there, or is in a folder that we cannot look into.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    if path.exists() { read_file(path).map(Some) } else { Ok(None) }
}
