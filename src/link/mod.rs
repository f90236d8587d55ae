//! Links: one process for each host that is reached over SSH or through Slurm, and one for each worker.
//!
//! A link is a client of the spool. It reports what it sees on its host and is told all that should be there, so it keeps
//! nothing that must survive it. It stays while its host has runs or the spool has a dispatcher.

pub mod agent;
mod allocation;
pub mod batch;
mod caller;
mod conversation;
mod launcher;
mod local;
mod relay;
pub mod session;
pub mod slurm;
pub mod ssh;
pub mod steps;
mod streams;
mod tasks;
mod wire;
mod worker;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex};

use flume::{Receiver, Sender};

use self::caller::Caller;
use self::launcher::Launcher;
use self::streams::Streams;
use self::tasks::Tasks;
pub use self::tasks::reach;
use self::wire::Wire;
use crate::client::{Client, own_ssh};
use crate::exec::role;
use crate::model::ids::WorkerId;
use crate::model::remote::Route;
use crate::protocol::{LinkOrders, LinkReport, request};
use crate::sys::layout::Layout;
use crate::sys::{process, socket, threads};

enum Event {
    /// The spool has news.
    Woken,
    /// From the agent on the connection of this number; `None` once that has ended.
    Agent(u64, Option<Box<LinkReport>>),
    /// A new connection would find an agent of this release.
    Upgraded,
}

/// What the link's threads share.
struct Link {
    layout: Layout,
    name: String,
    events: Sender<Event>,
    /// For its own reports.
    client: Mutex<Client>,
    /// To the agent, while there is one.
    wire: Mutex<Option<Arc<Wire>>>,
    streams: Streams,
    tasks: Tasks,
}

/// Why a link ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum LinkExit {
    /// One that ends for a passing fault is started again.
    Done,
    /// The spool takes no report just now, as on a full disk. A link with a connection to keep tries again.
    Unanswered,
    /// Its host has been removed.
    Dismissed,
    /// It becomes the binary that has replaced its own.
    Upgrade,
}

/// Standard input is the link's lock.
pub fn main(layout: Layout, name: String) -> io::Result<()> {
    process::shed_inheritance();
    let lock = process::take_passed_descriptors()?.0;
    let listener = socket::listen(&layout.link_socket(&name), 0o666)?;
    let (link, inbox) = Link::new(layout, name);
    let accepting = link.clone();
    threads::spawn(move || {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) => relay::admit(&accepting, stream),
                // Out of descriptors, it would fail again at once.
                Err(_) => std::thread::sleep(std::time::Duration::from_millis(50)),
            }
        }
    })?;
    let orders = link.sync(LinkReport::new(None, Vec::new()), None).unwrap_or_default();
    let departure =
        Launcher::for_link(&link.name, orders.route.as_ref()).map(|launcher| launcher.run(&link, &inbox, orders));
    // No link will have a worker's name again.
    if WorkerId::of_link(&link.name).is_some() && departure != Some(LinkExit::Upgrade) {
        for path in [link.layout.link_socket(&link.name), link.layout.link_lock(&link.name)] {
            let _ = std::fs::remove_file(path);
        }
    }
    match (departure, process::replacement()) {
        (Some(LinkExit::Upgrade), Some(program)) => {
            Err(process::in_role(&program, role::LINK, &link.layout.folder).arg(&link.name).stdin(lock).exec())
        }
        _ => Ok(()),
    }
}

/// Serves one command on another machine, which has come by the user's own `ssh`.
pub fn relay_for(layout: Layout, host: String) -> io::Result<()> {
    process::shed_inheritance();
    let (input, output) = process::take_passed_descriptors()?;
    let (input, mut output) = (File::from(input), File::from(output));
    let (ours, theirs) = UnixStream::pair()?;
    let (towards_us, (link, _inbox)) = (theirs.try_clone()?, Link::new(layout, String::new()));
    writeln!(output, "{}", own_ssh::GREETING)?;
    threads::spawn(move || {
        socket::pump(input, &towards_us);
        towards_us.shutdown(std::net::Shutdown::Write)
    })?;
    relay::serve(&link, Caller { user: None, host: Some(host) }, || Ok(ours));
    socket::pump(theirs, output);
    Ok(())
}

impl Link {
    fn new(layout: Layout, name: String) -> (Arc<Link>, Receiver<Event>) {
        let ((events, inbox), client) = (flume::unbounded(), Mutex::new(Client::of_local(layout.clone())));
        let (wire, streams, tasks) = Default::default();
        (Arc::new(Link { layout, name, events, client, wire, streams, tasks }), inbox)
    }

    fn host(&self) -> &str {
        WorkerId::of_link(&self.name).map_or(&self.name, |(_, host)| host)
    }

    /// Reports, and returns the orders. They are for the same `route`, if one is given.
    fn sync(&self, report: LinkReport, route: Option<&Route>) -> Result<LinkOrders, LinkExit> {
        let request = request::Link(self.name.clone(), Box::new(report));
        let orders = match self.client.lock().map_err(|_| LinkExit::Done)?.ask(request) {
            Ok(orders) => *orders,
            Err(error) if error.may_pass() => return Err(LinkExit::Unanswered),
            Err(_) => return Err(LinkExit::Done),
        };
        self.tasks.follow(&orders.suspended);
        match route {
            Some(_) if orders.is_dismissed => Err(LinkExit::Dismissed),
            Some(route) if orders.route.as_ref() != Some(route) => Err(LinkExit::Done),
            _ => Ok(orders),
        }
    }

    fn is_needed(&self, orders: &LinkOrders) -> bool {
        orders.is_wanted || !self.streams.is_empty()
    }
}
