//! The far end of an SSH link. It lives as long as the connection; its shepherds and their files outlive both.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::{Discriminant, discriminant};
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
use crate::model::ids::RunId;
use crate::model::launch::{Credentials, Order};
use crate::model::progress::Progress;
use crate::model::remote::Contact;
use crate::protocol::{self, LinkOrders, LinkReport, Message, WantedRun};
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
    Some(match processors.parse() {
        Ok(processors) if theirs == version() => Ok(processors),
        _ => Err(format!("qspool there is {theirs}, and here {}; install the same on both", version())),
    })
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
    let mut told = LastReport::default();
    // If somebody has cleaned the remote run folder away, the next agent makes it anew.
    while heard.elapsed() < SILENCE && layout.remote_mark().exists() {
        if let Some(LinkOrders { runs, launches, .. }) = orders.take() {
            let _ = owners
                .lock()
                .map(|mut owners| *owners = runs.iter().filter_map(|run| run.remote.owner.clone()).collect());
            remote_folder
                .follow(&orders_by_run(&runs, &boot), launches.into_iter().map(|(launch, _)| launch).collect());
            heard = Instant::now();
        }
        let runs = remote_folder.progress();
        if told.renew_if_due(&runs, Instant::now()) {
            let contact = Contact::Up { boot: boot.clone(), sample: machine::sample(Path::new(machine::PROC)) };
            wire.send(Message::Report(LinkReport::new(Some(contact), runs)));
        }
        match inbox.recv_timeout(if told.outline.is_empty() { REPORT_INTERVAL } else { LOOK_INTERVAL }) {
            Err(flume::RecvTimeoutError::Disconnected) => break,
            next => orders = next.ok(),
        }
    }
    Ok(())
}

/// Each run's order, and whether it was sent to this boot of the host.
fn orders_by_run(runs: &[WantedRun], boot: &str) -> BTreeMap<RunId, (Order, bool)> {
    runs.iter().map(|run| (run.id, (run.order, run.remote.sent.as_deref() == Some(boot)))).insert_all()
}

#[derive(Default)]
struct LastReport {
    sent: Option<Instant>,
    outline: Vec<(RunId, Discriminant<Progress>)>,
}

impl LastReport {
    /// Whether a report is due, which then counts as sent. A change in usage alone waits for the interval.
    fn renew_if_due(&mut self, runs: &[(RunId, Progress)], now: Instant) -> bool {
        let outline: Vec<_> = runs.iter().map(|(id, progress)| (*id, discriminant(progress))).collect();
        let is_due = self.sent.is_none_or(|sent| now - sent >= REPORT_INTERVAL) || self.outline != outline;
        if is_due {
            *self = LastReport { sent: Some(now), outline };
        }
        is_due
    }
}

/// Makes the remote run folder, and returns its lock. An earlier agent that still holds it is killed, since it could
/// act on old orders.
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
        if let Some(agent) = earlier {
            agent.signal(Signal::SIGKILL);
        }
        thread::sleep(LOOK_INTERVAL);
    }
    protocol::send(&file, &Identity::of(std::process::id())).map(|()| file)
}

fn admit(listener: &UnixListener, wire: &Arc<Wire>, owners: &Mutex<Vec<Credentials>>, is_shared: bool) {
    for (peer, stream) in listener.incoming().flatten().filter_map(|stream| Some((socket::peer(&stream).ok()?, stream)))
    {
        let admission = owners.lock().map_or(Admission::Refused, |owners| admission(peer.uid, &owners, is_shared));
        match admission {
            Admission::AsOwner(owner) => _ = wire.open(stream, Some(owner)),
            Admission::AsSpool => _ = wire.open(stream, None),
            Admission::Refused => {}
        }
    }
}

/// With whose rights a command on this host reaches the spool.
#[derive(Debug, PartialEq)]
enum Admission {
    AsOwner(Credentials),
    AsSpool,
    Refused,
}

/// Only a user who has a job here gets through, or the one whose personal spool it is.
fn admission(uid: u32, owners: &[Credentials], is_shared: bool) -> Admission {
    match owners.iter().find(|owner| owner.uid == uid) {
        Some(owner) => Admission::AsOwner(owner.clone()),
        None if !is_shared && uid == user::uid() => Admission::AsSpool,
        None => Admission::Refused,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::remote::Remote;
    use crate::model::run::{Exit, Usage};
    use crate::model::time::Timestamp;

    #[test]
    fn only_an_agent_of_our_version_is_accepted() {
        for (line, read) in [
            (format!("qspool agent 8 {}", version()), Some(Some(8))),
            (format!("a profile's words qspool agent 8 {}", version()), Some(Some(8))),
            ("qspool agent 8 0.0.1 (protocol 1)".to_owned(), Some(None)),
            (format!("qspool agent many {}", version()), Some(None)),
            ("Last login: today".to_owned(), None),
        ] {
            assert_eq!(read_greeting(&line).map(Result::ok), read, "{line}");
        }
    }

    #[test]
    fn a_runs_new_state_is_reported_at_once_and_its_usage_in_time() {
        let running = |usage| Some(Progress::Running { began: Timestamp(0), usage });
        let (mut told, began) = (LastReport::default(), Instant::now());
        for (second, progress, is_reported) in [
            (0, None, true),
            (1, None, false),
            (1, running(None), true),
            (3, running(Some(Usage::default())), false),
            (4, running(Some(Usage::default())), true),
            (4, Some(Progress::Ended(Exit::killed(Timestamp(0), Timestamp(0), None))), true),
            (4, None, true),
            (7, None, true),
        ] {
            let runs = Vec::from_iter(progress.map(|progress| (RunId::default(), progress)));
            assert_eq!(
                told.renew_if_due(&runs, began + Duration::from_secs(second)),
                is_reported,
                "{second}: {runs:?}"
            );
        }
    }

    #[test]
    fn a_run_that_was_sent_before_a_reboot_is_not_this_boots() {
        for (sent, is_of_this_boot) in [(Some("now"), true), (Some("before"), false), (None, false)] {
            let remote = Remote { sent: sent.map(str::to_owned), ..Remote::default() };
            let run = WantedRun { id: RunId::default(), order: Order::Suspend, remote };
            assert_eq!(orders_by_run(&[run], "now")[&RunId::default()], (Order::Suspend, is_of_this_boot));
        }
    }

    #[test]
    fn only_owners_of_jobs_reach_a_shared_spool() {
        let (agent, owner, stranger) = (user::uid(), Credentials::new(user::uid() + 1, 7), user::uid() + 2);
        for (caller, is_shared, expected) in [
            (owner.uid, true, Admission::AsOwner(owner.clone())),
            (stranger, true, Admission::Refused),
            (agent, true, Admission::Refused),
            (agent, false, Admission::AsSpool),
            (stranger, false, Admission::Refused),
        ] {
            assert_eq!(admission(caller, std::slice::from_ref(&owner), is_shared), expected, "{caller} {is_shared}");
        }
    }
}
