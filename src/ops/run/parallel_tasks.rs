//! The tasks that a tightly integrated parallel job starts on its hosts.

use std::rc::Rc;

use super::{launch, links, records};
use crate::model::accounting::Record;
use crate::model::demand::Demand;
use crate::model::parallel_task::{Task, TaskSlots};
use crate::model::run::{Exit, Grant, Run};
use crate::ops::context::Context;
use crate::ops::{OpResult, deny};
use crate::protocol::{Denial, Report, TaskRequest, request};
use crate::state::Spool;
use crate::syntax::accounting;

pub(in crate::ops) fn grant_task(
    spool: &mut Spool,
    cx: &Context,
    request::Inherit(request): &request::Inherit,
) -> OpResult<Box<Task>> {
    let TaskRequest { job: id, task, host, command, variables, directory, paces_input } = TaskRequest::clone(request);
    let is_meant = |run: &&Run| run.id.task == task && run.stop_reason.is_none() && cx.caller.owns(&run.demand.owner);
    let (Some(job), Some(run)) = (spool.jobs.get(id), spool.runs.of(id).find(is_meant)) else {
        return deny(Denial::NoRunForTask(id));
    };
    let cluster = spool.cluster();
    let environment = cluster
        .environment_of(&run.grant)
        .filter(|environment| environment.is_tight)
        .ok_or(Denial::NoTightIntegration(id))?;
    let is_named = |name: &str| cluster.host_id(name).is_some_and(|known| cluster.names_host(&host, known));
    let Some(share) = run.grant.shares().find(|share| is_named(&share.instance.host)) else {
        return deny(Denial::NoSlotOnHost { job: id, host });
    };
    let target = cluster.host(&share.instance.host).ok_or(Denial::QueueGone)?;
    let capabilities = target.capabilities();
    if target.is_master && cx.caller.is_untrusted_root(spool) {
        return deny(Denial::NotAdminHost(cx.caller.host_name(spool)));
    }
    let is_script_a_task = environment.job_is_first_task && share.instance.host == run.host();
    let most_at_once = run.grant.slots_on(&share.instance.host) - u32::from(is_script_a_task);
    let slots = TaskSlots { run: run.id, host: share.instance.host.clone(), most_at_once };
    // It is described as the job would be, if its script ran there.
    let others = run.grant.shares().filter(|other| other.instance != share.instance).cloned().collect();
    let mut there =
        Run { grant: Grant { master: share.clone(), others, ..run.grant.clone() }, cores: Vec::new(), ..run.clone() };
    let details = spool.store.details(id)?;
    let record = records::record_of_run(spool, job, &details, &there, &Exit::killed(spool.now(), spool.now(), None));
    let accounting =
        (!environment.sums_tasks).then(|| Record { parallel_task: Some(record.host.to_string()), ..record });
    if there.host() != run.host() && run.demand.has_resources_by_role() {
        there.demand =
            Rc::new(Demand { master_resources: run.demand.slave.resources.clone(), ..Demand::clone(&run.demand) });
    }
    let launch = launch::describe(spool, job, &there, details).ok_or(Denial::QueueGone)?;
    let link = links::link_to(spool, there.host()).to_owned();
    spool.outbox.wake_link(&link);
    Ok(Box::new(Task {
        link,
        owner: launch.owner,
        command,
        environment: launch.environment.into_iter().chain(variables).chain(launch.facts).collect(),
        directory: directory.unwrap_or(launch.directory),
        scratch: launch.scratch,
        limits: launch.limits,
        process_limits: launch.process_limits,
        only_gpus: launch.only_gpus,
        nice: launch.nice,
        accounting,
        accounting_line: None,
        slots: Some(slots),
        can_be_suspended: capabilities.is_local || capabilities.has_full_agent,
        paces_input,
    }))
}

pub(in crate::ops) fn account_task(
    spool: &mut Spool,
    cx: &Context,
    request::AccountRecord(record): &request::AccountRecord,
) -> OpResult<Report> {
    spool.add_accounting_record(record);
    Ok(cx.report(spool, Vec::new()))
}

pub(in crate::ops) fn account_task_by_line(
    spool: &mut Spool,
    cx: &Context,
    request::AccountTask(line): &request::AccountTask,
) -> OpResult<Report> {
    if let Some(record) = accounting::parse(line.trim_end()) {
        spool.add_accounting_record(&record);
    }
    Ok(cx.report(spool, Vec::new()))
}
