//! Links: one process for each host that is reached over SSH or through Slurm.
//!
//! A link is a client of the spool. It reports what it sees on its host and is told all that should be there, so it keeps
//! nothing that must survive it. It stays while its host has runs or the spool has a dispatcher.

pub mod agent;
mod allocation;
pub mod batch;
mod launcher;
mod local;
mod relay;
pub mod slurm;
pub mod ssh;
mod wire;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use flume::Sender;

use self::launcher::Launcher;
pub use self::relay::reach;
use self::wire::Wire;
use crate::client::Client;
use crate::model::remote::Route;
use crate::protocol::{LinkOrders, LinkReport, request};
use crate::sys::layout::Layout;
use crate::sys::threads;
use crate::sys::{process, socket};

enum Event {
    /// The spool has news.
    Woken,
    /// From the agent on the connection of this number; `None` once that has ended.
    Agent(u64, Option<LinkReport>),
}

/// What the link's threads share.
struct Link {
    layout: Layout,
    name: String,
    events: Sender<Event>,
    /// To the agent, while there is one.
    wire: Mutex<Option<Arc<Wire>>>,
    streams: AtomicUsize,
}

/// Standard input is the link's lock.
pub fn main(layout: Layout, name: String) -> io::Result<()> {
    process::shed_inheritance();
    let _lock = process::take_passed_descriptors()?.0;
    let (listener, (events, inbox)) = (socket::listen(&layout.link_socket(&name), 0o666)?, flume::unbounded());
    let link = Arc::new(Link { layout, name, events, wire: Mutex::new(None), streams: AtomicUsize::new(0) });
    let accepting = link.clone();
    threads::spawn(move || {
        for stream in listener.incoming().flatten() {
            relay::admit(&accepting, stream);
        }
    })?;
    let orders = link.sync(LinkReport::new(None, Vec::new()), None).unwrap_or_default();
    if let Some(launcher) = Launcher::for_link(&link.name, orders.route.as_ref()) {
        launcher.run(&link, &inbox, orders);
    }
    Ok(())
}

impl Link {
    /// `None` means that the link is to end. One that ends for a passing fault is started again.
    fn sync(&self, report: LinkReport, route: Option<&Route>) -> Option<LinkOrders> {
        let request = request::Link(self.name.clone(), Box::new(report));
        let orders = *Client::of_existing(self.layout.clone()).ask(request).ok()?;
        route.is_none_or(|route| orders.route.as_ref() == Some(route)).then_some(orders)
    }

    fn is_needed(&self, orders: &LinkOrders) -> bool {
        orders.is_wanted || self.streams.load(Ordering::SeqCst) > 0
    }
}
