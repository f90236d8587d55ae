//! Accounting records: of runs that have ended, and of those that go on.

use super::Spool;
use crate::model::accounting::Record;
use crate::model::demand::Demand;
use crate::model::details::Details;
use crate::model::ids::TaskId;
use crate::model::job::Job;
use crate::model::run::{Exit, Fault, Original, Run};
use crate::protocol::Response;
use crate::store::AccountingFile;
use crate::store::Stored;
use crate::syntax::{accounting, join};

impl Spool {
    /// The part that no run is needed for.
    pub(super) fn record(&self, job: &Job, demand: &Demand, task: TaskId, details: &Details) -> Record {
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
            department: self.cluster.department(demand).into(),
            category: accounting::category(demand),
            reservation: demand.reservation,
            ..Record::default()
        }
    }

    pub(super) fn record_of_run(&self, job: &Job, details: &Details, run: &Run, exit: &Exit) -> Record {
        let (record, instance) =
            (self.record(job, &run.demand, run.id.task, details).ended_as(exit), &run.grant.master.instance);
        let record = match run.original.as_deref() {
            Some(Original { name, account, .. }) => Record { name: name.into(), account: account.into(), ..record },
            None => record,
        };
        let slots = run.grant.slots();
        let is_reserved = self.cluster.host(&instance.host).is_some_and(|host| host.settings.accounts_reserved);
        Record {
            queue: instance.queue.as_str().into(),
            host: instance.host.as_str().into(),
            priority: self.cluster.instance(instance).map_or(0, |instance| instance.settings.nice),
            cpu: if is_reserved { record.wallclock * f64::from(slots) } else { record.cpu },
            environment: run.grant.environment.clone(),
            slots,
            category: match &exit.fault {
                Some(fault) if fault.reason == Fault::OVER_RESIDENT_LIMIT => {
                    Some(join(record.category.as_deref().into_iter().chain([Record::RESIDENT_MEMORY_MARK]), " "))
                }
                _ => record.category.clone(),
            },
            ..record
        }
    }

    pub(super) fn account(&mut self, record: &Record) {
        if self.cluster.settings.accounting {
            self.pending.accounting += &accounting::print(record);
        }
    }

    pub(super) fn accounting_file(&self) -> AccountingFile<'_> {
        AccountingFile { store: &self.store, path: self.layout.accounting() }
    }

    pub(super) fn index_accounting(&self, most_bytes: u64) -> Stored {
        self.accounting_file().extend_index(most_bytes, accounting::job_of).map(drop)
    }

    pub(super) fn running_records(&mut self) -> Stored<Response> {
        self.write_through()?;
        let so_far = |run: &Run| {
            let exit =
                Exit { usage: self.usage_of(run).unwrap_or_default(), ..Exit::killed(run.started, self.now, None) };
            Some(accounting::print(&self.record_of_run(self.jobs.get(&run.id.job)?, &Details::default(), run, &exit)))
        };
        let accounted = self.layout.accounting().metadata().map_or(0, |file| file.len());
        Ok(Response::Running {
            lines: self.runs.values().filter(|run| !run.is_on_its_way()).filter_map(so_far).collect(),
            accounted,
        })
    }
}
