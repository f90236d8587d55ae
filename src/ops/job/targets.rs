//! What a command that changes jobs is aimed at. All of it is found before anything is changed.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::model::ids::{InstanceName, JobId};
use crate::model::job_set::JobSet;
use crate::model::selection::{JobName, JobTasks, Selection};
use crate::model::tasks::TaskRange;
use crate::ops::context::Context;
use crate::ops::select::{self, Users};
use crate::ops::{Failure, OpResult};
use crate::protocol::{Command, Notice, Subject};
use crate::state::Spool;
use crate::syntax::job_list::job_tasks;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Target {
    /// With the range of their tasks, if one was given.
    Jobs(JobSet, Option<TaskRange>),
    Queue(InstanceName),
    /// A name that stands for nothing, with what is said of it.
    Missing(Notice),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Targets {
    /// In the order given, each with the position of the command's option that names it.
    pub list: Vec<(usize, Target)>,
    /// Of those jobs.
    pub owners: BTreeSet<String>,
}

enum Name {
    AllJobs,
    Job(JobTasks),
    /// As `qmod` takes it.
    JobOrQueue(Subject, String),
}

#[derive(Default)]
pub(super) struct Search {
    names: VecDeque<(usize, Name)>,
    users: Vec<String>,
}

impl Search {
    pub fn for_selection(Selection { jobs, users }: &Selection) -> Search {
        let mut names: VecDeque<_> = jobs.iter().map(|named| (0, Name::Job(named.clone()))).collect();
        if names.is_empty() {
            names.push_back((0, Name::AllJobs));
        }
        Search { names, users: users.clone() }
    }

    pub fn for_commands(commands: &[Command]) -> Search {
        let mut search = Search::default();
        for (option, command) in commands.iter().enumerate() {
            search
                .names
                .extend(command.names.iter().map(|name| (option, Name::JobOrQueue(command.subject, name.clone()))));
        }
        search
    }

    /// Adds what the names that are left stand for.
    pub fn finish(&mut self, spool: &mut Spool, cx: &Context, targets: &mut Targets) -> OpResult {
        let users = Users { named: &self.users, caller: &cx.caller };
        while let Some((option, name)) = self.names.front() {
            let mut finder = Finder { spool, cx, users, option: *option, targets };
            match name {
                Name::AllJobs => finder.all_jobs(),
                Name::Job(named) => finder.jobs(named)?,
                Name::JobOrQueue(subject, name) => finder.jobs_or_queues(*subject, name)?,
            }
            self.names.pop_front();
            if !self.names.is_empty() && cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(())
    }
}

struct Finder<'a> {
    spool: &'a mut Spool,
    cx: &'a Context,
    users: Users<'a>,
    option: usize,
    targets: &'a mut Targets,
}

impl Finder<'_> {
    fn add(&mut self, target: Target) {
        self.targets.list.push((self.option, target));
    }

    fn user_names(&self) -> Vec<String> {
        if self.users.named.is_empty() { vec![self.cx.caller.name.clone()] } else { self.users.named.to_vec() }
    }

    fn all_jobs(&mut self) {
        let jobs = self.users.jobs(self.spool);
        self.targets.owners.extend(self.users.owners(self.spool));
        self.add(if jobs.is_empty() {
            Target::Missing(Notice::NoJobsOf(self.user_names()))
        } else {
            Target::Jobs(jobs, None)
        });
    }

    /// A number stands for anybody's job unless users are named. A name stands only for the users' own.
    fn jobs(&mut self, JobTasks { job: name, tasks }: &JobTasks) -> OpResult {
        let mut found = JobSet::default();
        match name {
            JobName::Number(id) => {
                if let Some(job) = self.spool.jobs.get(*id)
                    && (self.users.named.is_empty() || self.users.have_job(self.spool, *id))
                {
                    self.targets.owners.insert(job.demand.owner.clone());
                    self.add_job(*id, *tasks);
                    return Ok(());
                }
            }
            JobName::Pattern(wanted) => {
                for owner in self.users.owners(self.spool) {
                    let named = self.spool.jobs.named(&owner, wanted, self.cx.slice)?;
                    if !named.is_empty() {
                        found.add_all(&self.users.theirs_among(self.spool, &owner, named));
                        self.targets.owners.insert(owner);
                    }
                }
            }
        }
        let missing = || Target::Missing(Notice::NoSuchJob { job: name.clone(), users: self.user_names() });
        self.add(if found.is_empty() { missing() } else { Target::Jobs(found, *tasks) });
        Ok(())
    }

    /// Rising numbers share a target.
    fn add_job(&mut self, id: JobId, tasks: Option<TaskRange>) {
        match self.targets.list.last_mut() {
            Some((option, Target::Jobs(jobs, range)))
                if *option == self.option && *range == tasks && jobs.last() < Some(id) =>
            {
                jobs.insert(id)
            }
            _ => self.add(Target::Jobs(JobSet::from_iter([id]), tasks)),
        }
    }

    fn jobs_or_queues(&mut self, subject: Subject, name: &str) -> OpResult {
        let cluster = self.spool.cluster().clone();
        let instances = if subject == Subject::Jobs { Vec::new() } else { cluster.instances_matching(name) };
        if !instances.is_empty() {
            for id in instances {
                self.add(Target::Queue(cluster.instances[id].name.clone()));
            }
        } else if subject == Subject::Queues {
            self.add(Target::Missing(Notice::NoSuchQueue(name.to_owned())));
        } else if let Ok(named) = job_tasks(name)
            && !select::find_jobs(self.spool, self.cx, &named.job)?.is_empty()
        {
            self.jobs(&named)?;
        } else {
            self.add(Target::Missing(Notice::NoSuchQueueOrJob(name.to_owned())));
        }
        Ok(())
    }
}
