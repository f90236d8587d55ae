//! The tasks that a tightly integrated parallel job starts on its hosts.

use super::{Outcome, Spool, refuse};
use crate::model::accounting::Record;
use crate::model::launch::Task;
use crate::model::run::{Exit, Grant, Run};
use crate::protocol::{Notice, TaskRequest};
use crate::syntax::accounting;

impl Spool {
    pub(super) fn grant_task(&mut self, request: TaskRequest) -> Outcome<Task> {
        let TaskRequest { job: id, task, host, command, variables, directory } = request;
        let run = self
            .runs_of(id)
            .find(|run| run.id.task == task && run.stop_reason.is_none() && self.owns(&run.demand.owner));
        let (Some(job), Some(run)) = (self.jobs.get(&id), run) else {
            return refuse(format!("error: executing task of job {id} failed: no such job of yours is running"));
        };
        let Some(environment) = self.cluster.environment_of(&run.grant).filter(|environment| environment.is_tight)
        else {
            return refuse(format!(
                "error: executing task of job {id} failed: it needs a parallel environment with control_slaves TRUE"
            ));
        };
        let is_meant =
            |name: &str| self.cluster.host_id(name).is_some_and(|known| self.cluster.names_host(&host, known));
        let Some(share) = run.grant.shares().find(|share| is_meant(&share.instance.host)) else {
            return refuse(format!("error: executing task of job {id} failed: it has no slot on host \"{host}\""));
        };
        // It is described as the job would be, if its script ran there.
        let others = run.grant.shares().filter(|other| other.instance != share.instance).cloned().collect();
        let there = Run {
            grant: Grant { master: share.clone(), others, ..run.grant.clone() },
            cores: Vec::new(),
            ..run.clone()
        };
        let details = self.store.details(id)?;
        let record = self.record_of_run(job, &details, &there, &Exit::killed(self.now, self.now, None));
        let record = (!environment.sums_tasks)
            .then(|| accounting::print(&Record { parallel_task: Some(record.host.to_string()), ..record }));
        let Some(launch) = self.launch(job, &there, details) else { return refuse("error: the queue has gone") };
        let link = self.link_to(&share.instance.host).to_owned();
        self.pending.links.insert(link.clone());
        Ok(Task {
            link,
            owner: launch.owner,
            command,
            environment: launch.environment.into_iter().chain(variables).chain(launch.facts).collect(),
            directory: directory.unwrap_or(launch.directory),
            scratch: launch.scratch,
            limits: launch.limits,
            nice: launch.nice,
            record,
        })
    }

    pub(super) fn account_task(&mut self, line: &str) -> Vec<Notice> {
        accounting::parse(line.trim_end()).iter().for_each(|record| self.account(record));
        Vec::new()
    }
}
