//! The agent itself. Over SSH it lives as long as the connection; its shepherds and their files outlive both.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use flume::{Receiver, TryRecvError};
use mio::{Events, Poll, Registry, Token, Waker};

use super::enrolment::Enrolment;
use super::greeting;
use super::reports::{self, LastReport, Load};
use super::survey::Survey;
use crate::exec::remote_folder::{RemoteFolder, spared_runs};
use crate::exec::task;
use crate::link::wire::Wire;
use crate::model::collections::InsertAll;
use crate::model::contact::Contact;
use crate::model::credentials::Credentials;
use crate::model::ids::RunId;
use crate::model::launch::Order;
use crate::model::progress::Progress;
use crate::model::worker::NodeResources;
use crate::protocol::{self, LinkOrders, LinkReport, Message, WantedRun};
use crate::sys::layout::{self, Layout};
use crate::sys::signals::Signal;
use crate::sys::tree::Identity;
use crate::sys::{OnFile, lock, machine, process, socket, threads, user};

/// For the runs of an earlier agent, whose shepherds tell this one nothing.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// For all else that says nothing by itself, such as an order that has found the disk full.
pub(super) const RELAXED_INTERVAL: Duration = Duration::from_secs(1);
/// The link answers every report, so after this the connection is dead.
pub(super) const SILENCE: Duration = Duration::from_secs(60);

pub fn main(root: &Path) -> io::Result<()> {
    process::shed_inheritance();
    let (input, output) = process::take_passed_descriptors()?;
    let (layout, mut output, mut poll) = (Layout::remote(root), File::from(output), Poll::new()?);
    output.write_all(greeting::own().as_bytes())?;
    let (wire, waker) = (Wire::new(output, 1)?, Arc::new(Waker::new(poll.registry(), Token(0))?));
    let inbox = listen(File::from(input), wire.clone(), layout.clone(), waker.clone())?;
    // One that only asks for the greeting leaves nothing behind.
    let Ok(first) = inbox.recv_timeout(SILENCE) else { return Ok(()) };
    let mut agent = Agent::begin(layout, wire, &first, (poll.registry().try_clone()?, waker), None)?;
    let (mut orders, mut heard, mut events) = (Ok(first), Instant::now(), Events::with_capacity(256));
    // If somebody has cleaned the remote run folder away, the next agent makes it anew.
    while heard.elapsed() < SILENCE && agent.layout.remote_mark().exists() {
        match orders {
            Ok(orders) => {
                let is_dismissed = orders.is_dismissed;
                agent.follow(orders)?;
                heard = Instant::now();
                if is_dismissed {
                    break;
                }
            }
            Err(TryRecvError::Empty) => {
                let runs = agent.folder.progress();
                let _ = poll.poll(&mut events, Some(agent.report_if_due(runs)));
            }
            Err(TryRecvError::Disconnected) => break,
        }
        orders = inbox.try_recv();
    }
    Ok(())
}

/// A worker has one after another, and none in between.
pub(in crate::link) type CurrentWire = Arc<Mutex<Option<Arc<Wire>>>>;

fn current(wire: &CurrentWire) -> Option<Arc<Wire>> {
    wire.lock().ok()?.clone()
}

pub(super) struct Agent {
    layout: Layout,
    wire: CurrentWire,
    _lock: File,
    pub folder: RemoteFolder,
    /// A link of the first release asks for neither.
    site: Option<(Enrolment, Survey)>,
    boot: String,
    told: LastReport,
    load: Load,
    report_interval: Duration,
}

impl Agent {
    pub fn begin(
        layout: Layout,
        wire: Arc<Wire>,
        first: &LinkOrders,
        (registry, waker): (Registry, Arc<Waker>),
        resources: Option<NodeResources>,
    ) -> io::Result<Agent> {
        // An old master is refused before it has killed the new one's agent, and again in case that came in between.
        let enrolment = || first.duties.as_ref().map(|duties| Enrolment::new(&layout, first, duties)).transpose();
        enrolment()?;
        let lock = settle(&layout, first.is_shared)?;
        let enrolment = enrolment()?;
        match &enrolment {
            Some(enrolment) => enrolment
                .write()
                .map_err(|error| io::Error::other(format!("cannot record this machine's site: {error}")))?,
            None => _ = fs::remove_file(layout.membership_file()),
        }
        let later_runs = first.duties.as_ref().map_or(Vec::new(), |duties| spared_runs(&layout, &duties.spared));
        let wanted = first.runs.iter().map(|run| run.id).chain(later_runs.iter().map(|run| run.id)).collect();
        let folder = RemoteFolder::open(&layout, wanted, Some((registry, waker.clone()))).map_err(io::Error::other)?;
        let wire = Arc::new(Mutex::new(Some(wire)));
        admit_commands(&layout, wire.clone(), first.is_shared)?;
        let mut site = None;
        if let Some((enrolment, duties)) = enrolment.zip(first.duties.as_ref()) {
            site = Some((enrolment.clone(), Survey::begin(&layout, duties, enrolment, later_runs, resources, waker)?));
        }
        let (told, load, report_interval) = Default::default();
        Ok(Agent { layout, wire, _lock: lock, folder, site, boot: machine::boot_id(), told, load, report_interval })
    }

    pub fn follow(
        &mut self,
        LinkOrders { runs, launches, visits, duties, is_dismissed, .. }: LinkOrders,
    ) -> io::Result<()> {
        self.report_interval = reports::interval(duties.as_ref(), !runs.is_empty());
        match (&mut self.site, duties) {
            (Some((enrolment, _)), _) if is_dismissed => enrolment.withdraw(),
            // This comes before any run is killed: a backup may have been restored under the same link.
            (Some((_, survey)), Some(duties)) if !survey.suits(&duties) => {
                return Err(io::Error::other("its master or its role has changed, and its agent starts again"));
            }
            (Some((_, survey)), Some(duties)) => survey.follow(duties),
            _ => {}
        }
        self.folder.admit(visits);
        self.folder.follow(&orders_by_run(&runs, &self.boot), launches.into_iter().map(|(launch, _)| launch).collect());
        Ok(())
    }

    /// A new link has been told nothing.
    pub fn set_wire(&mut self, wire: Option<Arc<Wire>>) {
        let _ = self.wire.lock().map(|mut current| *current = wire);
        self.told = LastReport::default();
    }

    /// Returns how long it may sleep, unless something happens.
    pub fn report_if_due(&mut self, runs: Vec<(RunId, Progress)>) -> Duration {
        let (now, mut survey) = (Instant::now(), self.site.as_mut().map(|(_, survey)| survey));
        let findings = survey.as_mut().map(|survey| survey.findings().clone());
        let is_busy = !runs.is_empty()
            || self.folder.has_shepherds()
            || survey.as_ref().is_some_and(|survey| survey.needs_looking());
        let mut left = self.told.time_left(&runs, findings.as_ref(), self.report_interval, now);
        if left.is_zero() {
            self.told.renew(&runs, findings.as_ref(), now);
            let contact =
                Contact::Up { boot: self.boot.clone(), sample: self.load.sample(), findings: findings.map(Box::new) };
            let cache_rows = survey.map(Survey::take_rows).unwrap_or_default();
            if let Some(wire) = current(&self.wire) {
                wire.send(Message::Report(LinkReport { cache_rows, ..LinkReport::new(Some(contact), runs) }));
            }
            left = self.report_interval;
        }
        if self.folder.has_adopted() {
            left.min(LOOK_INTERVAL)
        } else if is_busy {
            left.min(RELAXED_INTERVAL)
        } else {
            left
        }
    }
}

/// Returns the link's orders. A thread reads them, and starts the parallel tasks that the link sends.
pub(super) fn listen(
    input: impl Read + Send + 'static,
    wire: Arc<Wire>,
    layout: Layout,
    waker: Arc<Waker>,
) -> io::Result<Receiver<LinkOrders>> {
    let (sender, inbox) = flume::unbounded();
    threads::spawn(move || {
        wire.listen(input, |message| match message {
            Message::Orders(orders) => _ = (sender.send(*orders), waker.wake()),
            Message::Open(id, _) if task::spawn(&layout).and_then(|task| wire.attach(id, task, None)).is_err() => {
                wire.send(Message::Close(id))
            }
            _ => {}
        });
        drop(sender);
        waker.wake()
    })?;
    Ok(inbox)
}

/// Each run's order, and whether it was sent to this boot of the host.
fn orders_by_run(runs: &[WantedRun], boot: &str) -> BTreeMap<RunId, (Order, bool)> {
    runs.iter().map(|run| (run.id, (run.order, run.remote.sent.as_deref() == Some(boot)))).insert_all()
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

/// Has a thread carry commands' streams to the link. The kernel names each one's user. A personal spool is its owner's alone.
pub(in crate::link) fn admit_commands(layout: &Layout, wire: CurrentWire, is_shared: bool) -> io::Result<()> {
    let listener = socket::listen(&layout.socket(), 0o666)?;
    let admit = move || {
        loop {
            let caller = listener.accept().and_then(|(stream, _)| Ok((socket::peer(&stream)?, stream)));
            match (caller, current(&wire)) {
                (Ok((peer, stream)), Some(wire)) if is_shared => {
                    _ = wire.open(stream, Some(Credentials::new(peer.uid, peer.gid)))
                }
                (Ok((peer, stream)), Some(wire)) if peer.uid == user::uid() => _ = wire.open(stream, None),
                (Ok(_), _) => {}
                // As when descriptors have run out.
                (Err(_), _) => thread::sleep(LOOK_INTERVAL),
            }
        }
    };
    threads::spawn(admit).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::remote::Remote;

    #[test]
    fn a_run_that_was_sent_before_a_reboot_is_not_this_boots() {
        for (sent, is_of_this_boot) in [(Some("now"), true), (Some("before"), false), (None, false)] {
            let remote = Remote { sent: sent.map(str::to_owned), ..Remote::default() };
            let run = WantedRun { id: RunId::default(), order: Order::Suspend, remote };
            assert_eq!(orders_by_run(&[run], "now")[&RunId::default()], (Order::Suspend, is_of_this_boot));
        }
    }
}
