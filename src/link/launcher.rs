//! The kinds of link. A new way to reach hosts is a variant here, and a module with a `keep`.

use std::sync::Arc;

use flume::Receiver;

use super::{Event, Link, LinkExit, local, slurm, ssh, worker};
use crate::model::ids::WorkerId;
use crate::model::remote::{Gateway, Route};
use crate::protocol::{LOCAL_LINK, LinkOrders};

/// How a link gets work onto its host.
pub(super) enum Launcher {
    Ssh(Route),
    Slurm(Route),
    Worker(Route),
    Local,
}

impl Launcher {
    /// `None` for a host that has been removed, or has become a local one, since its link was started.
    pub fn for_link(name: &str, route: Option<&Route>) -> Option<Launcher> {
        match route {
            Some(route) if WorkerId::of_link(name).is_some() => Some(Launcher::Worker(route.clone())),
            Some(route @ Route { gateway: Gateway::Ssh { .. }, .. }) => Some(Launcher::Ssh(route.clone())),
            Some(route @ Route { gateway: Gateway::Slurm { .. }, .. }) => Some(Launcher::Slurm(route.clone())),
            None if name == LOCAL_LINK => Some(Launcher::Local),
            None => None,
        }
    }

    /// Returns when the link is to end.
    pub fn run(self, link: &Arc<Link>, inbox: &Receiver<Event>, orders: LinkOrders) -> LinkExit {
        match self {
            Launcher::Ssh(route) => return ssh::keep(link, inbox, &route, orders),
            Launcher::Worker(route) => return worker::keep(link, inbox, &route, orders),
            Launcher::Slurm(route) => slurm::keep(link, inbox, &route, orders),
            Launcher::Local => local::keep(link, inbox),
        }
        LinkExit::Done
    }
}
