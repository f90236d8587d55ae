//! What a worker's own link says of it. In a shared spool all of that is a user's word.

use std::time::Duration;

use crate::model::agent::Duties;
use crate::model::contact::Contact;
use crate::model::ids::WorkerId;
use crate::model::launch::Order;
use crate::model::progress::Progress;
use crate::model::run::{Exit, Run};
use crate::model::worker::{NodeResources, Worker};
use crate::ops::run::recall::take_back;
use crate::protocol::{LinkReport, WantedRun};
use crate::state::Spool;
use crate::store::Stored;

const SILENCE: Duration = Duration::from_secs(30);
const REPORT_INTERVAL: Duration = Duration::from_secs(3);
/// A worker may hold the news of an end back for less than this.
const LATEST_NEWS: Duration = Duration::from_secs(2);
/// A dismissed worker that is still there after so long is cancelled.
const LEAVING_TIME: Duration = Duration::from_secs(10);
const MOST_GPUS: usize = 1024;
const LONGEST_TEXT: usize = 4096;

/// The worker as its links follow it.
pub(in crate::ops::run) fn wanted(spool: &Spool, worker: &Worker) -> WantedRun {
    let is_reached = worker.resources.is_some() && worker.outage.is_none();
    let is_overdue = worker.dismissed_at().is_some_and(|then| !is_reached || spool.now().since(then) >= LEAVING_TIME);
    let order = if is_overdue { Order::Terminate } else { Order::Run };
    WantedRun { id: worker.id.as_run(), order, remote: worker.remote.clone() }
}

/// A worker has neither sensors nor a sampler, and outlasts a change of the master.
pub(in crate::ops::run) fn duties(spool: &Spool, worker: &Worker) -> Duties {
    Duties {
        master: spool.header.host().to_owned(),
        host: worker.host.clone(),
        folder: spool.layout().folder.to_string_lossy().into_owned(),
        silence: SILENCE,
        load_report_interval: REPORT_INTERVAL,
        ..Duties::default()
    }
}

/// Returns the boot id of a worker that is reached.
pub(in crate::ops::run) fn note_contact<'a>(
    spool: &mut Spool,
    id: WorkerId,
    report: &'a LinkReport,
) -> Stored<Option<&'a String>> {
    let (Some(mut worker), Some(contact)) = (spool.workers.get(id).cloned(), &report.contact) else { return Ok(None) };
    let boot = match contact {
        Contact::Up { boot, .. } => boot,
        Contact::Down(why) => {
            spool.put_worker(Worker { outage: Some(why.clone()), ..worker });
            for run in Vec::from_iter(spool.runs.on_worker(id).filter(|run| run.is_unsent()).map(|run| run.id)) {
                take_back(spool, run);
            }
            return Ok(None);
        }
    };
    if worker.resources.is_none() {
        worker.resources = contact.findings().and_then(|findings| findings.resources.clone()).filter(is_plain);
        worker.last_needed = spool.now();
        spool.learn_shape_from(&worker)?;
    }
    spool.put_worker(Worker { outage: None, ..worker });
    if report.has_sessions {
        spool.workers.note_need(id, spool.now());
    }
    Ok(Some(boot))
}

fn is_plain(NodeResources { node, folder, gpus, .. }: &NodeResources) -> bool {
    let is_text = |text: &String| text.len() <= LONGEST_TEXT && !text.contains(char::is_control);
    gpus.len() <= MOST_GPUS && gpus.iter().chain([node, folder]).all(is_text)
}

/// `None` for what no worker says. In a shared spool, a run has lasted at least as long as it was said to run.
pub(in crate::ops::run) fn plausible(spool: &Spool, run: &Run, progress: Progress) -> Option<Progress> {
    let is_shared = spool.header.is_shared();
    Some(match progress {
        Progress::Running { usage, .. } if is_shared => {
            Progress::Running { began: run.started, usage: usage.map(|usage| usage.plausible()) }
        }
        Progress::Ended(exit) if is_shared && (exit.began.is_some() || !run.is_on_its_way()) => {
            let worker = spool.workers.get(run.grant.worker?)?;
            let least = worker.last_heard.since(run.started).saturating_sub(LATEST_NEWS);
            let ended = exit.ended.max(run.started + least).min(spool.now());
            let usage = exit.usage.plausible().within(ended.since(run.started), worker.lease?.cpus);
            Progress::Ended(Exit { began: Some(run.started), ended, lasted: None, usage, ..exit })
        }
        Progress::Ended(exit) => Progress::Ended(Exit { usage: exit.usage.plausible(), ..exit }),
        Progress::Missing | Progress::Running { .. } => progress,
        _ => return None,
    })
}
