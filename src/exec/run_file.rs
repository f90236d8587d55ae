//! A run's file: its launch, then entries that the shepherd and the lock's holder append.
//!
//! Entries are protocol frames, so they carry a version and a shepherd can outlive an upgrade.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::model::launch::{Launch, Order};
use crate::model::run::Exit;
use crate::protocol;
use crate::sys::tree::Identity;
use crate::sys::{self, lock, process};

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    /// By this shepherd. From here on the run counts as begun.
    Claimed(Identity),
    Scratch(BString),
    Cgroup(PathBuf),
    /// The job's first process, which leads its session.
    Started(Identity),
    /// A process whose descendants count as the run's, for `qspool attach`.
    Visitor(Identity),
    Order(Order),
    Exit(Exit),
}

/// What the entries add up to.
#[derive(Debug, Default)]
pub struct RunFileState {
    pub shepherd: Option<Identity>,
    pub scratch: Option<BString>,
    pub cgroup: Option<PathBuf>,
    pub session: Option<Identity>,
    pub visitors: Vec<Identity>,
    pub order: Order,
    pub exit: Option<Exit>,
}

pub struct RunFile(File);

impl RunFile {
    /// The file is locked before it holds anything.
    pub fn create(path: &Path, launch: &Launch) -> io::Result<RunFile> {
        let file = RunFile(File::options().read(true).append(true).create_new(true).mode(0o600).open(path)?);
        if !file.try_lock()? {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        (&file.0).write_all(&protocol::encode(launch)).inspect_err(|_| drop(std::fs::remove_file(path)))?;
        Ok(file)
    }

    pub fn open(path: &Path) -> io::Result<RunFile> {
        File::options().read(true).append(true).open(path).map(RunFile)
    }

    pub fn try_lock(&self) -> io::Result<bool> {
        lock::try_lock(&self.0)
    }

    pub fn unlock(&self) -> io::Result<()> {
        lock::unlock(&self.0)
    }

    pub fn is_at(&self, path: &Path) -> bool {
        sys::is_at(&self.0, path)
    }

    /// Puts a copy at `path`, and goes on with that. It appears there whole and locked.
    pub fn restore(&self, path: &Path, staging: &Path) -> io::Result<()> {
        let mut whole = vec![0; self.0.metadata()?.len() as usize];
        self.0.read_exact_at(&mut whole, 0)?;
        let mut copy = tempfile::Builder::new().append(true).tempfile_in(staging)?;
        lock::try_lock(copy.as_file())?;
        copy.write_all(&whole)?;
        process::replace_open_file(&self.0, &copy.persist(path)?)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    /// A torn entry would hide all later ones, so it is cut off again.
    pub fn append(&self, entry: &Entry) -> io::Result<()> {
        let frame = protocol::encode(entry);
        match (&self.0).write(&frame)? {
            whole if whole == frame.len() => Ok(()),
            part => self
                .0
                .set_len(self.0.metadata()?.len().saturating_sub(part as u64))
                .and(Err(io::ErrorKind::StorageFull.into())),
        }
    }

    fn launch_size(&self) -> io::Result<usize> {
        let mut header = [0; 8];
        let read = self.0.read_at(&mut header, 0)?;
        Ok(protocol::peek(&header[..read]).map_or(read, |(size, _)| size))
    }

    pub fn launch(&self) -> io::Result<Launch> {
        let mut frame = vec![0; self.launch_size()?];
        self.0.read_exact_at(&mut frame, 0)?;
        protocol::decode(&frame).map_err(io::Error::other)
    }

    pub fn state(&self) -> io::Result<RunFileState> {
        let start = self.launch_size()? as u64;
        let mut entries = vec![0; self.0.metadata()?.len().saturating_sub(start) as usize];
        self.0.read_exact_at(&mut entries, start)?;
        let (mut state, mut rest) = (RunFileState::default(), &entries[..]);
        while let Some((frame, later)) = protocol::peek(rest).and_then(|(size, _)| rest.split_at_checked(size)) {
            match protocol::decode(frame) {
                Ok(Entry::Claimed(shepherd)) => state.shepherd = Some(shepherd),
                Ok(Entry::Scratch(path)) => state.scratch = Some(path),
                Ok(Entry::Cgroup(path)) => state.cgroup = Some(path),
                Ok(Entry::Started(session)) => state.session = Some(session),
                Ok(Entry::Visitor(visitor)) => state.visitors.push(visitor),
                Ok(Entry::Order(order)) => state.order = order,
                Ok(Entry::Exit(exit)) => state.exit = Some(exit),
                // A later release wrote it.
                Err(_) => {}
            }
            rest = later;
        }
        Ok(state)
    }
}

impl From<OwnedFd> for RunFile {
    fn from(descriptor: OwnedFd) -> RunFile {
        RunFile(descriptor.into())
    }
}

impl AsFd for RunFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
