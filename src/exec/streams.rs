//! A job's standard streams: files, a pseudo-terminal, or what `qrsh` hands over.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread::JoinHandle;

use bstr::BString;

use super::session::{self, Session};
use crate::model::launch::Launch;
use crate::model::run::{Cause, Fault};
use crate::model::streams::{Destination, Streams};
use crate::sys::layout::Layout;
use crate::sys::terminal::Pty;
use crate::sys::{self, process, threads};

const NOWHERE: &str = "/dev/null";

pub struct OpenStreams {
    pub files: [File; 3],
    pub paths: [BString; 3],
    /// Which of them is a terminal.
    pub terminal: Option<i32>,
    /// The connection to an interactive job's client, which closes when that goes.
    pub session: Option<UnixStream>,
    /// The X display that stands in for the one of that client.
    pub display: Option<String>,
    /// Copies a batch job's terminal to its output file.
    copier: Option<JoinHandle<()>>,
}

impl OpenStreams {
    /// It is called as the job's owner.
    pub fn open(launch: &Launch, layout: &Layout) -> Result<OpenStreams, Fault> {
        match &launch.streams {
            Streams::Session(name) => from_session(layout, name)
                .map_err(|error| Fault::new(Cause::Session, format!("its client has gone: {}", sys::describe(&error)))),
            Streams::Files { input, output, errors, terminal } => {
                let input_path = input.clone().unwrap_or_else(|| NOWHERE.into());
                let input = process::open_without_waiting(File::options().read(true), sys::path(&input_path))
                    .map_err(|error| unopened("input", &input_path, &error))?;
                let (output_file, output_path) = open_output(output, launch)?;
                let (errors_file, errors_path) = open_output(errors.as_ref().unwrap_or(output), launch)?;
                let (files, paths) = ([input, output_file, errors_file], [input_path, output_path, errors_path]);
                let plain = OpenStreams { files, paths, terminal: None, session: None, display: None, copier: None };
                if *terminal {
                    plain.through_terminal().map_err(|error| unopened("terminal", &"/dev/ptmx".into(), &error))
                } else {
                    Ok(plain)
                }
            }
        }
    }

    /// Puts a pseudo-terminal between the job and its output file, and gives it that as input unless it has one.
    fn through_terminal(mut self) -> io::Result<OpenStreams> {
        let Pty { mut master, slave } = Pty::open()?.without_output_processing()?;
        if self.paths[0] == NOWHERE {
            self.files[0] = slave.try_clone()?;
        }
        if self.paths[2] == self.paths[1] {
            self.files[2] = slave.try_clone()?;
        }
        let mut output = std::mem::replace(&mut self.files[1], slave);
        // Reading fails once the last process has closed the terminal.
        self.copier = Some(threads::spawn(move || drop(io::copy(&mut master, &mut output)))?);
        self.terminal = Some(1);
        Ok(self)
    }

    /// The input, if that is a named pipe of the job's.
    pub fn input_pipe(&self) -> Option<&File> {
        let is_named = self.session.is_none() && self.paths[0] != NOWHERE;
        (is_named && self.files[0].metadata().is_ok_and(|found| found.file_type().is_fifo())).then_some(&self.files[0])
    }

    /// `None` unless they go to a plain file.
    pub fn length_of_errors(&self) -> Option<u64> {
        self.files[2].metadata().ok().filter(Metadata::is_file).map(|file| file.len())
    }

    /// The last of what that file has got since it had this length. It is called as the job's owner.
    pub fn errors_since(&self, length: u64) -> io::Result<String> {
        const MOST: u64 = 16 << 10;
        let file = process::open_without_waiting(File::options().read(true), sys::path(&self.paths[2]))?;
        let mut bytes = vec![0; MOST as usize];
        let read = file.read_at(&mut bytes, length.max(file.metadata()?.len().saturating_sub(MOST)))?;
        Ok(String::from_utf8_lossy(&bytes[..read]).into_owned())
    }

    pub fn attach(&self, command: &mut Command) -> io::Result<()> {
        let [input, output, errors] = &self.files;
        command.stdin(input.try_clone()?).stdout(output.try_clone()?).stderr(errors.try_clone()?);
        Ok(())
    }

    /// Waits until all output has reached its file.
    pub fn close(self) {
        drop(self.files);
        let _ = self.copier.map(JoinHandle::join);
    }
}

fn unopened(what: &str, path: &BString, error: &io::Error) -> Fault {
    super::fault(Cause::Streams, format_args!("error: can't open {what} file \"{path}\""), error)
}

pub fn file_of(destination: &Destination) -> BString {
    let given = sys::path(&destination.path);
    if given.is_dir() { sys::bytes(given.join(sys::path(&destination.default_name))) } else { destination.path.clone() }
}

fn open_output(destination: &Destination, launch: &Launch) -> Result<(File, BString), Fault> {
    if launch.makes_folders
        && let Some(end) = destination.path.iter().rposition(|byte| *byte == b'/')
    {
        // If this fails, so does the opening, which names the file.
        let _ = std::fs::create_dir_all(sys::path(&destination.path[..end]));
    }
    let path = file_of(destination);
    let mode = match launch.umask {
        Some(mask) if !sys::path(&path).exists() => Some(0o666 & !mask),
        _ => None,
    };
    let file = process::open_without_waiting(File::options().append(true).create(true), sys::path(&path))
        .map_err(|error| unopened("output", &path, &error))?;
    // The shepherd's own umask is that of all its jobs, and may allow less.
    if let Some(mode) = mode {
        file.set_permissions(Permissions::from_mode(mode)).map_err(|error| unopened("output", &path, &error))?;
    }
    Ok((file, path))
}

fn from_session(layout: &Layout, name: &str) -> io::Result<OpenStreams> {
    let Session { files, is_terminal, display, lifeline } = session::open(layout, name)?;
    let paths = [NOWHERE; 3].map(BString::from);
    Ok(OpenStreams { files, paths, terminal: is_terminal.then_some(0), session: Some(lifeline), display, copier: None })
}
