//! What Slurm runs for a job: it claims the run's folder, sees the run through, and leaves word of it there.
//!
//! The link and this process never write the same file, since they may see it through different NFS clients.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::de::DeserializeOwned;

use super::steps::{self, Connection};
use super::wire::Wire;
use super::{agent, allocation};
use crate::exec::remote_folder::RemoteFolder;
use crate::model::launch::Order;
use crate::model::progress::Progress;
use crate::model::streams::Streams;
use crate::model::time::Timestamp;
use crate::protocol;
use crate::sys::layout::{self, Layout};
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::{self, process, threads};

/// How often it leaves word while the run goes on.
const HEARTBEAT: Duration = Duration::from_secs(10);
const LONGEST_LOOK: Duration = Duration::from_millis(500);
/// How long a session waits for its link, and at its end for its output to be taken.
const SESSION_PATIENCE: Duration = Duration::from_secs(90);
const SESSION_LOOK: Duration = Duration::from_millis(20);

/// What the link finds in a run's folder.
pub struct Sighting {
    /// The last of the batch process, and when the file system says that it was written.
    pub word: Option<(Progress, Timestamp)>,
    pub is_claimed: bool,
}

/// One run's folder on the shared file system. It is its owner's, so the link enters it with the owner's rights.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn layout(&self) -> Layout {
        Layout::remote(&self.0)
    }

    pub fn write(&self, name: &str, value: &impl serde::Serialize) -> io::Result<()> {
        sys::write_whole(&self.0.join(name), &protocol::encode(value))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        protocol::decode(&read_plain_file(&self.0.join(name))?).map_err(io::Error::other)
    }

    /// Puts a symlink where the job would create its folder, so that it can never begin. Returns false if it has begun.
    pub fn recall(&self) -> bool {
        let claim = self.layout().folder;
        let _ = std::os::unix::fs::symlink("recalled", &claim);
        claim.is_symlink()
    }

    pub fn has_launch(&self) -> bool {
        !fs::exists(self.0.join("launch")).is_ok_and(|exists| !exists)
    }

    pub fn look(&self) -> Sighting {
        let word = |progress| {
            // Its owner can set the file's other times.
            let written = self.0.join("progress").metadata().ok()?.ctime();
            Some((progress, Timestamp::from_seconds(written)))
        };
        Sighting { word: self.read("progress").ok().and_then(word), is_claimed: self.layout().folder.exists() }
    }
}

/// A pipe in its place would hold the link up.
pub fn read_plain_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = process::open_without_waiting(fs::File::options().read(true), path)?;
    if file.metadata()?.is_file() { protocol::receive_frame(file) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// Returns the exit status for Slurm.
pub fn main(root: &Path) -> io::Result<u8> {
    let (folder, stoppers) = (Folder(root.to_owned()), Inbox::open(&[Signal::SIGTERM])?);
    let (launch, layout) = (allocation::adapted(folder.read("launch")?), folder.layout());
    // However often Slurm starts this, only one gets past here.
    fs::create_dir(&layout.folder)?;
    layout::make_folder(&layout.mailbox(), layout::PRIVATE)?;
    let mut remote_folder = RemoteFolder::open(&layout, Default::default(), None).map_err(io::Error::other)?;
    let session = if matches!(launch.streams, Streams::Session(_)) { await_link(&folder, &stoppers)? } else { None };
    let (mut order, mut told, mut pause, mut launches) =
        (Order::Run, None::<Instant>, Duration::from_millis(2), vec![launch.clone()]);
    loop {
        order = if stoppers.take().is_some() || order == Order::KillNow {
            Order::KillNow
        } else {
            folder.read("order").unwrap_or(order)
        };
        remote_folder.follow(&BTreeMap::from([(launch.run, (order, true))]), std::mem::take(&mut launches));
        match remote_folder.progress().pop().map(|(_, progress)| progress) {
            Some(Progress::Ended(exit)) => {
                folder.write("progress", &Progress::Ended(exit.clone()))?;
                // Slurm ends the link's steps with this process.
                if let Some((_, wire)) = &session {
                    while_unstopped(&stoppers, || wire.has_streams());
                }
                return Ok(exit.status.code());
            }
            Some(Progress::Missing) => launches.push(launch.clone()),
            Some(running) if told.is_none_or(|when| when.elapsed() >= HEARTBEAT) => {
                told = folder.write("progress", &running).ok().map(|()| Instant::now())
            }
            _ => {}
        }
        wait_for_input(&[stoppers.as_fd()], Some(pause));
        pause = LONGEST_LOOK.min(pause + pause / 4);
    }
}

/// A session needs a way to its command. Without one it fails by itself.
fn await_link(folder: &Folder, stoppers: &Inbox) -> io::Result<Option<(Connection, Arc<Wire>)>> {
    let connections = steps::open(&folder.0, || {})?;
    while_unstopped(stoppers, || connections.is_empty());
    let Ok(connection) = connections.try_recv() else { return Ok(None) };
    let (wire, input) = (Wire::new(connection.output.try_clone()?, 1)?, connection.input.try_clone()?);
    agent::admit_commands(&folder.layout(), Arc::new(Mutex::new(Some(wire.clone()))), false)?;
    let listening = wire.clone();
    threads::spawn(move || listening.listen(input, drop))?;
    Ok(Some((connection, wire)))
}

/// Waits while the condition holds, for a limited time. Slurm's signal ends that, and stays to be taken.
fn while_unstopped(stoppers: &Inbox, holds: impl Fn() -> bool) {
    let began = Instant::now();
    let is_stopped = || wait_for_input(&[stoppers.as_fd()], Some(SESSION_LOOK)) == [true];
    while holds() && began.elapsed() < SESSION_PATIENCE && !is_stopped() {}
}
