//! The accounting records of runs.

use crate::model::accounting::Record;
use crate::model::demand::Demand;
use crate::model::details::Details;
use crate::model::ids::TaskId;
use crate::model::job::Job;
use crate::model::run::{Exit, Original, Run};
use crate::state::Spool;
use crate::syntax::{accounting, join};

pub(in crate::ops) fn record_without_run(
    spool: &Spool,
    job: &Job,
    demand: &Demand,
    task: TaskId,
    details: &Details,
) -> Record {
    Record {
        queue: "UNKNOWN".into(),
        host: "UNKNOWN".into(),
        group: demand.group.as_str().into(),
        owner: demand.owner.as_str().into(),
        name: job.attributes.name.as_str().into(),
        job: job.id,
        task: job.task_name(task).task,
        account: details.account().into(),
        submitted: job.submitted,
        project: demand.project.clone(),
        department: spool.cluster().department(demand).into(),
        category: accounting::category(demand),
        reservation: demand.reservation,
        ..Record::default()
    }
}

pub(in crate::ops) fn record_of_run(spool: &Spool, job: &Job, details: &Details, run: &Run, exit: &Exit) -> Record {
    let mut record = record_without_run(spool, job, &run.demand, run.id.task, details).ended_as(exit);
    if let Some(Original { name, account, .. }) = run.original.as_deref() {
        (record.name, record.account) = (name.into(), account.into());
    }
    let was_over_limit = exit.fault.as_ref().is_some_and(|fault| fault.is_over_resident_limit);
    let preemption = match run.preempted_for {
        Some(job) if run.is_preempted() => Some(format!("{} {job}", Record::PREEMPTED_MARK)),
        _ => None,
    };
    for mark in preemption.as_deref().into_iter().chain(was_over_limit.then_some(Record::RESIDENT_MEMORY_MARK)) {
        record.category = Some(join(record.category.as_deref().into_iter().chain([mark]), " "));
    }
    let cluster = spool.cluster();
    let instance = &run.grant.master.instance;
    let slots = run.grant.slots();
    let is_reserved = cluster.host(&instance.host).is_some_and(|host| host.settings.accounts_reserved);
    Record {
        queue: instance.queue.as_str().into(),
        host: instance.host.as_str().into(),
        priority: cluster.instance(instance).map_or(0, |instance| instance.settings.nice),
        cpu: if is_reserved { record.wallclock * f64::from(slots) } else { record.cpu },
        environment: run.grant.environment.clone(),
        slots,
        ..record
    }
}
