//! The link of the local hosts. It has no runs to follow, and only starts the tasks of parallel jobs.

use std::time::Duration;

use flume::Receiver;

use super::{Event, Link};
use crate::protocol::LinkReport;

/// After so long without a caller, the link asks whether it is still needed.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn keep(link: &Link, inbox: &Receiver<Event>) {
    let is_needed = || link.sync(LinkReport::new(None, Vec::new()), None).is_ok_and(|orders| link.is_needed(&orders));
    loop {
        let has_had_caller = inbox.recv_timeout(IDLE_INTERVAL).is_ok();
        inbox.drain();
        if !is_needed() && !has_had_caller {
            return;
        }
    }
}
