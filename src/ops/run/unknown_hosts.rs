//! Runs on a host that says nothing. Giving one up lets its task run again while it may still be running there.
//!
//! The host's agent kills what it is no longer told of, and the spool heeds no word of a run that it does not have.

use super::end::stop;
use super::links;
use crate::model::run::{Run, StopReason};
use crate::ops::events;
use crate::render::events::Happening;
use crate::state::Spool;
use crate::store::Stored;

/// Whether an order to stop would have to wait for the host's return. Slurm's nodes are Slurm's to judge.
pub(in crate::ops) fn is_out_of_reach(spool: &Spool, run: &Run) -> bool {
    run.remote.is_some()
        && !links::has_own_scheduler(spool, run.host())
        && spool.hosts.silences().any(|(host, _)| host == run.host())
}

/// `reschedule_unknown`, and any `qmod -rj` that was given before the host was known to be down.
pub(in crate::ops) fn give_up_on_unknown_hosts(spool: &mut Spool) -> Stored {
    let (cluster, mut given_up) = (spool.cluster().clone(), Vec::new());
    let settings = &cluster.settings;
    for (name, silence) in spool.hosts.silences() {
        let Some(host) = cluster.host(name).filter(|host| !host.capabilities().has_own_scheduler) else { continue };
        let is_due = host.settings.reschedule_unknown.is_some_and(|time| silence >= settings.max_unheard + time);
        for run in spool.runs.using(name) {
            let is_its_host = run.host() == name;
            let reason = match run.stop_reason {
                Some(StopReason::Reschedule) if is_its_host => StopReason::Reschedule,
                _ if !is_due || !(is_its_host || settings.reschedules_for_any_host) => continue,
                None if spool.is_rerunnable(run) && !run.demand.attached => StopReason::Reschedule,
                _ if settings.kills_on_unknown_hosts && (is_its_host || run.stop_reason.is_none()) => {
                    StopReason::Delete
                }
                _ => continue,
            };
            given_up.push((run.id, reason, &host.name, run.stop_reason != Some(reason)));
        }
    }
    for (id, reason, host, is_news) in given_up {
        if is_news && let Some(tasks) = events::task_of(spool, id) {
            events::record_on(
                spool,
                host,
                Happening::GivenUp { tasks, host, runs_again: reason == StopReason::Reschedule },
            );
        }
        let force = spool.runs.get(id).is_some_and(|run| is_out_of_reach(spool, run));
        stop(spool, id, reason, force)?;
    }
    Ok(())
}
