//! A worker's own link, which reaches it by `srun`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flume::Receiver;

use super::caller::Callers;
use super::conversation::{self, Next};
use super::slurm::Tools;
use super::{Event, Link, LinkExit};
use crate::model::contact::Contact;
use crate::model::remote::Route;
use crate::model::time::Backoff;
use crate::protocol::{LinkOrders, LinkReport, WantedRun};
use crate::sys;

/// The longest is well within the time for which a worker waits for a link.
const PAUSE: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };

pub(super) fn keep(link: &Arc<Link>, inbox: &Receiver<Event>, route: &Route, orders: LinkOrders) -> LinkExit {
    let (Some(tools), Some(WantedRun { id, remote, .. })) = (Tools::of(route), orders.worker) else {
        return LinkExit::Done;
    };
    let (folder, mut failures) = (sys::path(&orders.folder).join(remote.name(id)), 0);
    let Some((slurm_id, _)) = &remote.slurm else { return LinkExit::Done };
    for number in 0.. {
        let began = Instant::now();
        let why = match tools.enter(slurm_id, remote.owner.clone(), &folder) {
            Ok(mut steps) => {
                let callers = Callers::Only(remote.owner.clone());
                match conversation::hold(link, inbox, route, number, &steps.stream, callers).0 {
                    Next::Reconnect | Next::Renew => steps.last_words(),
                    Next::Leave(departure) => return departure,
                }
            }
            Err(why) => why,
        };
        match link.sync(LinkReport::new(Some(Contact::Down(why)), Vec::new()), Some(route)) {
            Ok(orders) if orders.worker.as_ref().is_some_and(|worker| worker.remote.ticket == remote.ticket) => {}
            _ => break,
        }
        failures = if began.elapsed() > PAUSE.longest { 0 } else { failures + 1 };
        inbox.drain();
        let _ = inbox.recv_timeout(PAUSE.after(failures));
    }
    LinkExit::Done
}
