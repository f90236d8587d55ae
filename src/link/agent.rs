//! The far end of an SSH link. It lives as long as the connection; its shepherds and their files outlive both.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::discriminant;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::wire::Wire;
use crate::exec::remote_folder::RemoteFolder;
use crate::exec::task;
use crate::model::collections::InsertAll;
use crate::model::launch::Credentials;
use crate::model::remote::Contact;
use crate::protocol::{self, LinkOrders, LinkReport, Message};
use crate::sys::layout::{self, Layout};
use crate::sys::signals::Signal;
use crate::sys::threads;
use crate::sys::tree::Identity;
use crate::sys::{OnFile, lock, machine, process, socket, user};

const GREETING: &str = "qspool agent ";
const REPORT_INTERVAL: Duration = Duration::from_secs(3);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// The link answers every report, so after this the connection is dead.
const SILENCE: Duration = Duration::from_secs(90);

fn version() -> String {
    format!("{} (protocol {})", env!("CARGO_PKG_VERSION"), protocol::AGENT_VERSION)
}

/// `None` for any other line. A greeting gives the host's processors, if its qspool is of our version.
pub(super) fn read_greeting(line: &str) -> Option<Result<u32, String>> {
    let (processors, theirs) = line.split_once(GREETING)?.1.split_once(' ')?;
    let mismatch = || format!("qspool there is {theirs}, and here {}; install the same on both", version());
    Some(processors.parse().ok().filter(|_| theirs == version()).ok_or_else(mismatch))
}

pub fn main(root: &Path) -> io::Result<()> {
    process::shed_inheritance();
    let (input, output) =
        process::take_passed_descriptors().map(|(input, output)| (File::from(input), File::from(output)))?;
    writeln!(&output, "{GREETING}{} {}", machine::processors(), version())?;
    let (layout, wire, (sender, inbox)) = (Layout::remote(root), Wire::new(output, 1)?, flume::unbounded());
    let (listening, own) = (wire.clone(), layout.clone());
    threads::spawn(move || {
        listening.listen(io::BufReader::new(input), |message| match message {
            Message::Orders(orders) => _ = sender.send(*orders),
            Message::Open(id, _) if task::spawn(&own).and_then(|task| listening.attach(id, task, None)).is_err() => {
                listening.send(Message::Close(id))
            }
            _ => {}
        });
    })?;
    // One that only asks for the greeting leaves nothing behind.
    let Ok(first) = inbox.recv_timeout(SILENCE) else { return Ok(()) };
    let _lock = settle(&layout, first.is_shared)?;
    let mut remote_folder =
        RemoteFolder::open(&layout, first.runs.iter().map(|run| run.id).collect()).map_err(io::Error::other)?;
    let owners = Arc::new(Mutex::new(Vec::new()));
    let is_shared = first.is_shared;
    let (listener, known, relaying) = (socket::listen(&layout.socket(), 0o666)?, owners.clone(), wire.clone());
    threads::spawn(move || admit(&listener, &relaying, &known, is_shared))?;

    let (boot, mut orders, mut heard) = (machine::boot_id(), Some(first), Instant::now());
    let mut told = None::<(Instant, Vec<_>)>;
    // If somebody has cleaned the remote run folder away, the next agent makes it anew.
    while heard.elapsed() < SILENCE && layout.remote_mark().exists() {
        if let Some(LinkOrders { runs, launches, .. }) = orders.take() {
            let _ = owners
                .lock()
                .map(|mut owners| *owners = runs.iter().filter_map(|run| run.remote.owner.clone()).collect());
            let wanted: BTreeMap<_, _> =
                runs.iter().map(|run| (run.id, (run.order, run.remote.sent.as_ref() == Some(&boot)))).insert_all();
            remote_folder.follow(&wanted, launches.into_iter().map(|(launch, _)| launch).collect());
            heard = Instant::now();
        }
        let runs = remote_folder.progress();
        let outline: Vec<_> = runs.iter().map(|(id, progress)| (*id, discriminant(progress))).collect();
        if told.as_ref().is_none_or(|(when, before)| when.elapsed() >= REPORT_INTERVAL || *before != outline) {
            let contact = Contact::Up { boot: boot.clone(), sample: machine::sample(Path::new(machine::PROC)) };
            wire.send(Message::Report(LinkReport::new(Some(contact), runs)));
            told = Some((Instant::now(), outline));
        }
        let is_idle = told.as_ref().is_some_and(|(_, runs)| runs.is_empty());
        match inbox.recv_timeout(if is_idle { REPORT_INTERVAL } else { LOOK_INTERVAL }) {
            Err(flume::RecvTimeoutError::Disconnected) => break,
            next => orders = next.ok(),
        }
    }
    Ok(())
}

/// Makes the remote run folder, and returns its lock. An agent whose connection was cut may still be there, and could act on old orders.
fn settle(layout: &Layout, is_shared: bool) -> io::Result<File> {
    let mode = if is_shared { 0o755 } else { layout::PRIVATE };
    for folder in [&layout.root, &layout.folder] {
        layout::make_folder(folder, mode).on_file("create", folder).map_err(io::Error::other)?;
        if !fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir() && found.uid() == user::uid()) {
            return Err(io::Error::other(format!("{} is another user's", folder.display())));
        }
    }
    match is_shared {
        true if user::uid() != user::ROOT => return Err(io::Error::other("a shared spool must connect as root")),
        true => layout.share().map_err(io::Error::other)?,
        false => {}
    }
    let file = File::options().write(true).create(true).truncate(false).open(layout.lock())?;
    while !lock::try_lock(&file)? {
        let earlier = fs::read(layout.lock()).ok().and_then(|bytes| protocol::decode::<Identity>(&bytes).ok());
        earlier.into_iter().for_each(|agent| agent.signal(Signal::SIGKILL));
        thread::sleep(LOOK_INTERVAL);
    }
    protocol::send(&file, &Identity::of(std::process::id())).map(|()| file)
}

/// Only a user who has a job here gets through to the spool.
fn admit(listener: &UnixListener, wire: &Arc<Wire>, owners: &Mutex<Vec<Credentials>>, is_shared: bool) {
    for (peer, stream) in listener.incoming().flatten().filter_map(|stream| Some((socket::peer(&stream).ok()?, stream)))
    {
        let owner = owners.lock().ok().and_then(|owners| owners.iter().find(|owner| owner.uid == peer.uid).cloned());
        if owner.is_some() || (!is_shared && peer.uid == user::uid()) {
            let _ = wire.open(stream, owner);
        }
    }
}
