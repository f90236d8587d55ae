//! Runs on other hosts. A host's link reports what it sees there, and is told all that should be there.
//!
//! A run is marked as sent before any link gets it. From then on it ends only by the host's own word, by `qdel -f`, or
//! as `unknown_hosts` says.

use std::collections::BTreeSet;

use super::end::{self, end_remote_run, end_run};
use super::recall::take_back;
use super::{agents, launch, links, start, unknown_hosts, workers};
use crate::model::config::Mode;
use crate::model::contact::Contact;
use crate::model::demand::Allocation;
use crate::model::ending::EndReason;
use crate::model::ids::{RunId, WorkerId};
use crate::model::launch::{Launch, Order};
use crate::model::progress::Progress;
use crate::model::remote::{NodeSpread, SlurmRequest};
use crate::model::run::{Cause, Exit, Fault, Run};
use crate::model::worker::Worker;
use crate::ops::context::Context;
use crate::ops::{OpResult, events, scheduler_log, upkeep};
use crate::protocol::{self, LinkOrders, LinkReport, WantedRun, request};
use crate::render::ends;
use crate::render::events::Happening;
use crate::render::log::Trouble;
use crate::state::{ContactNews, Spool};
use crate::store::Stored;
use crate::sys::{self, process};

/// An answer holds no more launches than this, and none behind so many bytes of scripts.
const LAUNCHES_AT_A_TIME: usize = 32;
const BYTES_AT_A_TIME: usize = 16 << 20;
/// A task that Slurm keeps ending before it begins is submitted so often.
const MOST_SUBMISSIONS: u32 = 5;

pub(in crate::ops) fn hear_link(
    spool: &mut Spool,
    cx: &Context,
    request::Link(name, report): &request::Link,
) -> OpResult<Box<LinkOrders>> {
    let mut orders =
        Box::new(LinkOrders { spool: spool.header.id(), is_shared: spool.header.is_shared(), ..LinkOrders::default() });
    let (worker, host) = WorkerId::of_link(name).map_or((None, name.as_str()), |(id, host)| (Some(id), host));
    let is_wanted = worker.is_none_or(|id| spool.workers.get(id).is_some_and(Worker::has_link));
    if spool.site.is_copy() {
        return Ok(orders);
    } else if let Some(folder) = links::folder_for(spool, host)
        && is_wanted
    {
        // A link of an older release leaves when it is told no route. One over SSH may be carrying parallel tasks.
        if report.version < protocol::VERSION
            && worker.is_none()
            && (links::has_own_scheduler(spool, name) || !links::may_carry_tasks(spool, name))
        {
            return Ok(orders);
        }
        let boot = match worker {
            Some(id) => workers::note_contact(spool, id, report)?,
            None => note_contact(spool, cx, name, report)?,
        };
        let missing = take_report(spool, cx, name, report, boot)?;
        match boot {
            Some(boot) => {
                (orders.launches, orders.visits) =
                    (hand_out(spool, name, boot, &missing)?, spool.runs.take_visits_to(name))
            }
            None => orders.environment = spool.hosts.ssh_environment(&spool.store, name)?,
        }
        if let Some(worker) = worker.and_then(|id| spool.workers.get(id)) {
            (orders.worker, orders.duties) =
                (Some(workers::wanted(spool, worker)), Some(workers::duties(spool, worker)));
        } else if links::has_own_scheduler(spool, name) {
            workers::tend_workers(spool)?;
            workers::add_orders(spool, name, boot.map(|_| &missing), &mut orders);
        } else {
            orders.duties = Some(agents::duties(spool, name));
        }
        (orders.route, orders.folder, orders.is_wanted) =
            (spool.cluster().way_to(host), sys::bytes(folder), cx.is_served || worker.is_some());
        orders.is_up_to_date = cx.is_served && process::replacement().is_none();
    } else {
        orders.is_dismissed = true;
    }
    // The link removes whatever the answer does not name, so the answer must be what is on disk.
    upkeep::catch_up(spool, cx.slice)?;
    upkeep::save(spool)?;
    spool.outbox.cancel_wake(name);
    orders.is_wanted |= links::is_needed(spool, name);
    orders.suspended.extend(
        links::runs_needing(spool, name).map(|run| run.id).filter(|id| spool.runs.order(*id) == Some(Order::Suspend)),
    );
    for run in spool.runs.followed_by(name) {
        if let Some(remote) = run.remote.clone().filter(|remote| remote.sent.is_some()) {
            orders.runs.push(WantedRun { id: run.id, order: spool.runs.order(run.id).unwrap_or_default(), remote });
        }
    }
    Ok(orders)
}

/// Returns the runs and workers that are to be handed out again.
fn take_report(
    spool: &mut Spool,
    cx: &Context,
    link: &str,
    report: &LinkReport,
    boot: Option<&String>,
) -> OpResult<BTreeSet<RunId>> {
    agents::take_cache_rows(spool, link, &report.cache_rows)?;
    let mut missing = BTreeSet::new();
    for (id, progress) in &report.runs {
        let is_missing = match WorkerId::of_run(*id) {
            Some(worker) => workers::note_progress(spool, link, worker, progress.clone())?,
            None => note_progress(spool, link, *id, progress.clone(), boot)?,
        };
        missing.extend(is_missing.then_some(*id));
    }
    if let Some((worker, _)) = WorkerId::of_link(link)
        && !report.runs.is_empty()
    {
        spool.workers.note_report(worker, spool.now());
    }
    let has_ends = report.runs.iter().any(|(_, progress)| matches!(progress, Progress::Ended(_)));
    if has_ends && cx.is_served && spool.header.mode() == Mode::Auto {
        // The answer then has the runs that take the freed slots, which spares a second exchange and its commit.
        upkeep::catch_up(spool, cx.slice)?;
        start::pass_if_due(spool, false)?;
    }
    Ok(missing)
}

/// Returns the boot id of a host that is up.
fn note_contact<'a>(
    spool: &mut Spool,
    cx: &Context,
    host: &str,
    report: &'a LinkReport,
) -> OpResult<Option<&'a String>> {
    let Some(contact) = &report.contact else { return Ok(None) };
    match (spool.hosts.contact(host), contact) {
        (Some(Contact::Down(_)), Contact::Up { .. }) => events::record_on(spool, host, Happening::HostBack(host)),
        (None | Some(Contact::Up { .. }), Contact::Down(why)) => {
            events::record_on(spool, host, Happening::HostLost(host, why))
        }
        _ => {}
    }
    if spool.note_contact(host, agents::checked(spool, host, contact.clone()), !cx.is_served)? == ContactNews::Lasting {
        agents::follow_findings(spool, host)?;
    }
    if let Contact::Up { boot, .. } = contact {
        return Ok(Some(boot));
    }
    // Those that were placed there on older news have not left, and can go elsewhere.
    for id in Vec::from_iter(spool.runs.followed_by(host).filter(|run| run.is_unsent()).map(|run| run.id)) {
        take_back(spool, id);
    }
    spool.hosts.note_silence(host, report.unheard);
    unknown_hosts::give_up_on_unknown_hosts(spool)?;
    Ok(None)
}

/// Returns whether the run is to be handed out again.
fn note_progress(spool: &mut Spool, link: &str, id: RunId, progress: Progress, boot: Option<&String>) -> Stored<bool> {
    let Some(run) = spool.runs.get(id).filter(|run| run.link() == link).cloned() else { return Ok(false) };
    let progress = if run.grant.worker.is_some() { workers::plausible(spool, &run, progress) } else { Some(progress) };
    let (Some(mut remote), Some(progress)) = (run.remote.clone(), progress) else { return Ok(false) };
    let (mut started, now) = (run.started, spool.now());
    match progress {
        Progress::Missing | Progress::Recalled | Progress::NotBegun(_) if run.stop_reason.is_some() => {
            end_run(spool, id, Exit::killed(now, now, None))?;
        }
        Progress::Recalled => take_back(spool, id),
        Progress::Missing if boot.is_none() || (!remote.has_begun && remote.sent.as_ref() == boot) => return Ok(true),
        Progress::Missing => {
            let fault = Fault::new(Cause::Lost, ends::reason(EndReason::HostRestarted(run.host())));
            end_run(spool, id, Exit::killed(run.started, now, Some(fault)))?;
        }
        Progress::Ended(exit) => end_remote_run(spool, &run, exit)?,
        Progress::NotBegun(exit) => try_again(spool, &run, exit)?,
        Progress::InSlurm(slurm_id, reason) => (remote.slurm, remote.refusal) = (Some((slurm_id, reason)), None),
        Progress::Allocated(_) | Progress::Left(..) => {}
        Progress::Refused(words) => remote.refusal = Some(words),
        Progress::Suspended(is_suspended) => remote.is_suspended = is_suspended,
        Progress::Running { began, usage } => {
            if let Some(usage) = usage {
                spool.runs.note_remote_usage(id, usage);
            }
            if !remote.has_begun {
                (remote.has_begun, started) = (true, began.max(run.started).min(now));
                spool.outbox.tell_waiters(id.job);
                if run.displaced {
                    spool.fair_share.charge_unseen(&run, started, now, now);
                }
            }
        }
    }
    if run.remote.as_ref() != Some(&remote) {
        spool.change_run(id, |run| (run.remote, run.started) = (Some(remote), started));
    }
    Ok(false)
}

/// For a run that Slurm has ended before it began. It leaves a record only if its nodes are to be charged for.
fn try_again(spool: &mut Spool, run: &Run, exit: Exit) -> Stored {
    if spool.jobs.timers().returns_of(run.id) + 1 >= MOST_SUBMISSIONS {
        return end_remote_run(spool, run, exit);
    }
    let reason = exit.fault.as_ref().map_or(String::new(), |fault| fault.reason.clone());
    scheduler_log::log_error(spool, &Trouble::SubmittedAgain { task: spool.task_of(run.id), reason: &reason });
    if exit.began.is_some() {
        return end_remote_run(spool, run, Exit { fault: Some(Fault::new(Cause::Rescheduled, reason)), ..exit });
    }
    end::back_off(spool, run.id);
    take_back(spool, run.id);
    Ok(())
}

fn hand_out(
    spool: &mut Spool,
    link: &str,
    boot: &str,
    missing: &BTreeSet<RunId>,
) -> Stored<Vec<(Launch, SlurmRequest)>> {
    let (mut launches, mut bytes) = (Vec::new(), 0);
    let due = spool.runs.followed_by(link).filter(|run| missing.contains(&run.id) || run.is_unsent());
    for run in Vec::from_iter(due.take(LAUNCHES_AT_A_TIME).cloned()) {
        let (Some(job), Some(mut remote)) = (spool.jobs.get(run.id.job), run.remote.clone()) else { continue };
        let details = spool.store.details_for(job.id, run.id.task)?;
        bytes += details.size();
        remote.owner = spool.header.credentials(details.origin.uid, details.origin.gid);
        remote.sent = Some(boot.to_owned());
        remote.has_session = run.demand.attached;
        if let Some(launch) = launch::describe(spool, job, &run, details) {
            remote.needs_time = launch.wants_warning || !launch.after.is_empty();
            launches.push((launch, slurm_request(spool, &run, &job.attributes.name)));
        }
        spool.change_run(run.id, |run| run.remote = Some(remote));
        if bytes > BYTES_AT_A_TIME {
            break;
        }
    }
    Ok(launches)
}

fn slurm_request(spool: &Spool, run: &Run, name: &str) -> SlurmRequest {
    let cluster = spool.cluster();
    let needs = spool.scheduler().needs(&run.demand);
    let slots = run.grant.slots();
    let spread = match run.demand.allocation.or(cluster.environment_of(&run.grant).map(|found| found.allocation)) {
        None | Some(Allocation::OneHost) => NodeSpread::OneNode,
        Some(Allocation::PerHost(each)) => NodeSpread::SlotsPerNode(each),
        Some(Allocation::FillUp | Allocation::RoundRobin) => NodeSpread::Any,
    };
    SlurmRequest {
        name: name.to_owned(),
        slots,
        spread,
        memory: needs.memory_for(slots),
        gpus: needs.gpus_for(slots, cluster),
    }
}
