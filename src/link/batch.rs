//! What Slurm runs for a job: it claims the run's folder, sees the run through, and leaves word of it there.
//!
//! The link and this process never write the same file, since they may see it through different NFS clients.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use bstr::{BStr, BString};
use serde::de::DeserializeOwned;

use crate::exec::outpost::Outpost;
use crate::model::launch::{Launch, Order};
use crate::model::remote::Progress;
use crate::protocol;
use crate::sys::layout::{self, Layout};
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::{self, machine, process};

/// How often it leaves word while the run goes on.
const HEARTBEAT: Duration = Duration::from_secs(10);
const LONGEST_LOOK: Duration = Duration::from_millis(500);

/// One run's folder on the shared file system. It is its owner's, so the link enters it with the owner's rights.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn layout(&self) -> Layout {
        Layout::outpost(&self.0)
    }

    pub fn write(&self, name: &str, value: &impl serde::Serialize) -> io::Result<()> {
        sys::write_whole(&self.0.join(name), &protocol::encode(value))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        protocol::decode(&read_plain_file(&self.0.join(name))?).map_err(io::Error::other)
    }

    /// Takes the claim, if the job has not: a link stands where its folder would. Returns whether it is so taken.
    pub fn recall(&self) -> bool {
        let claim = self.layout().folder;
        let _ = std::os::unix::fs::symlink("recalled", &claim);
        claim.is_symlink()
    }

    pub fn is_claimed(&self) -> bool {
        self.layout().folder.exists()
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
    let (launch, layout) = (adapted(folder.read("launch")?), folder.layout());
    // However often Slurm starts this, only one gets past here.
    fs::create_dir(&layout.folder)?;
    layout::make_folder(&layout.mailbox(), layout::PRIVATE)?;
    let mut outpost = Outpost::open(&layout, Default::default()).map_err(io::Error::other)?;
    let (mut order, mut told, mut pause, mut launches) =
        (Order::Run, None::<Instant>, Duration::from_millis(2), vec![launch.clone()]);
    loop {
        order = if stoppers.take().is_some() || order == Order::KillNow {
            Order::KillNow
        } else {
            folder.read("order").unwrap_or(order)
        };
        outpost.follow(&BTreeMap::from([(launch.run, (order, true))]), std::mem::take(&mut launches));
        match outpost.progress().pop().map(|(_, progress)| progress) {
            Some(Progress::Ended(exit)) => {
                return folder.write("progress", &Progress::Ended(exit.clone())).map(|()| exit.status.code());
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

/// With what only Slurm knows: its variables, and the nodes.
fn adapted(mut launch: Launch) -> Launch {
    launch.facts.remove(BStr::new("CUDA_VISIBLE_DEVICES"));
    let is_slurms = |name: &BString| {
        name.starts_with(b"SLURM") || name.ends_with(b"_VISIBLE_DEVICES") || name == "GPU_DEVICE_ORDINAL"
    };
    // What `-V` carried from within another allocation would steer this job's `srun`.
    launch.environment.retain(|name, _| !is_slurms(name));
    launch.facts.extend(
        std::env::vars_os()
            .map(|(name, value)| (sys::bytes(name), sys::bytes(value)))
            .filter(|(name, _)| is_slurms(name)),
    );
    launch
        .facts
        .insert("HOSTNAME".into(), std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| machine::host_name()).into());
    if let Some(nodes) = launch.host_file.as_ref().and_then(|_| nodes()) {
        let queue = launch.facts.get(BStr::new("QUEUE")).cloned().unwrap_or_default();
        launch.host_file =
            Some(nodes.iter().map(|(node, slots)| format!("{node} {slots} {queue}@{node} UNDEFINED\n")).collect());
        launch.facts.insert("NHOSTS".into(), nodes.len().to_string().into());
    }
    // Slurm has made us the owner already, and contains the job itself.
    Launch { owner: None, may_use_cgroup: false, ..launch }
}

fn nodes() -> Option<Vec<(String, u32)>> {
    let names = Command::new("scontrol").args(["show", "hostnames"]).output().ok()?.stdout;
    let cpus: u32 = std::env::var("SLURM_CPUS_PER_TASK").map_or(Some(1), |count| count.parse().ok())?;
    let counts = tasks_per_node(&std::env::var("SLURM_TASKS_PER_NODE").ok()?)?;
    let nodes: Vec<_> = String::from_utf8_lossy(&names)
        .lines()
        .map(str::to_owned)
        .zip(counts.iter().map(|tasks| tasks * cpus))
        .collect();
    (nodes.len() == counts.len()).then_some(nodes)
}

/// `2(x3),1`
fn tasks_per_node(text: &str) -> Option<Vec<u32>> {
    let repeated = |part: &str| {
        let (count, times) = part.strip_suffix(')').and_then(|part| part.split_once("(x")).unwrap_or((part, "1"));
        Some(vec![count.parse().ok()?; times.parse::<u16>().ok()?.into()])
    };
    text.split(',').map(repeated).collect::<Option<Vec<_>>>().map(|parts| parts.concat())
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_of_tasks_may_be_repeated() {
        assert_eq!(super::tasks_per_node("2(x3),1"), Some(vec![2, 2, 2, 1]));
    }
}
