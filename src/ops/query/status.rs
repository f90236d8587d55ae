//! The spool as a whole: its scheduler, what runs, and what is accounted.

use crate::model::accounting::Whereabouts;
use crate::model::cluster::Via;
use crate::model::contact::Unreachable;
use crate::model::details::Details;
use crate::model::run::Exit;
use crate::ops::context::Context;
use crate::ops::{OpResult, run, upkeep};
use crate::protocol::{self, Lag, LinkView, RunningRecords, SchedulerStatus, request};
use crate::render::waiting;
use crate::state::Spool;
use crate::sys::process;

pub(in crate::ops) fn scheduler(spool: &mut Spool, cx: &Context, _: &request::Scheduler) -> OpResult<SchedulerStatus> {
    Ok(SchedulerStatus {
        mode: spool.header.mode(),
        pid: cx.is_served.then(std::process::id),
        spool: spool.layout().folder.display().to_string(),
        shared: spool.header.is_shared(),
        running: spool.runs.len(),
        waiting: spool.jobs.waiting_tasks(),
        host: spool.header.host().to_owned(),
        is_replaced: cx.is_served && process::replacement().is_some(),
    })
}

pub(in crate::ops) fn linked_hosts(
    spool: &mut Spool,
    _: &Context,
    _: &request::LinkedHosts,
) -> OpResult<Vec<LinkView>> {
    let cluster = spool.cluster();
    let view = |name: &String| {
        let unreachable = spool.hosts.link_trouble(name);
        LinkView {
            host: name.clone(),
            is_login: cluster.login_hosts.contains_key(name),
            is_admin: cluster.is_admin_host(name),
            may_submit: cluster.is_submit_host(name),
            is_over_ssh: cluster.route_to(name).is_some_and(|route| Via::from(route) == Via::Ssh),
            machine: spool.hosts.findings(name).map(|found| found.machine.clone()).filter(|name| !name.is_empty()),
            has_answered: unreachable != Some(Unreachable::NotHeardFrom),
            is_awaited: spool.site.is_unheard(name),
            unreachable: unreachable.as_ref().map(waiting::unreachable),
            behind: match spool.hosts.findings(name) {
                None if cluster
                    .host(name)
                    .is_some_and(|host| host.has_first_agent && !host.capabilities().has_own_scheduler) =>
                {
                    Some(Lag::FirstRelease)
                }
                Some(findings) if findings.is_replaced => Some(Lag::Replaced),
                Some(findings) if findings.release != protocol::release() => {
                    Some(Lag::OtherRelease(findings.release.clone()))
                }
                _ => None,
            },
        }
    };
    Ok(cluster.linked_hosts().map(view).collect())
}

pub(in crate::ops) fn running(spool: &mut Spool, _: &Context, _: &request::Running) -> OpResult<RunningRecords> {
    upkeep::save(spool)?;
    let mut records = Vec::new();
    for run in spool.runs.iter().filter(|run| !run.is_on_its_way()) {
        let exit =
            Exit { usage: spool.usage_of(run).unwrap_or_default(), ..Exit::killed(run.started, spool.now(), None) };
        if let Some(job) = spool.jobs.get(run.id.job) {
            records.push(run::record_of_run(spool, job, &Details::default(), run, &exit));
        }
    }
    Ok(RunningRecords { records, lines: Vec::new(), accounted: spool.accounting.length() })
}

pub(in crate::ops) fn accounted(
    spool: &mut Spool,
    _: &Context,
    request::Accounted(job): &request::Accounted,
) -> OpResult<Whereabouts> {
    Ok(spool.accounting.whereabouts(&spool.store, *job)?)
}
