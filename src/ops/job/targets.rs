//! What a command that changes jobs, queues or reservations is aimed at. All of it is found before anything is changed.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::ids::{InstanceName, JobId, ReservationId};
use crate::model::job_set::JobSet;
use crate::model::limits;
use crate::model::selection::{JobName, JobTasks, Selection};
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::Context;
use crate::ops::select::{self, Users};
use crate::ops::{Failure, OpResult, deny, reservation};
use crate::protocol::{Command, Denial, Notice, SizeOf, Subject};
use crate::state::Spool;
use crate::syntax::job_list::job_tasks;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Target {
    /// With the range of their tasks, if one was given.
    Jobs(JobSet, Option<TaskRange>),
    /// The jobs of the target at this position, which another name has matched too.
    SameJobs(usize, Option<TaskRange>),
    Queue(InstanceName),
    Reservation(ReservationId),
    Revival(Revival),
    /// A name that stands for nothing, with what is said of it.
    Missing(Notice),
}

/// Tasks of one job that `qspool retry` has wait again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Revival {
    pub job: JobId,
    pub tasks: TaskSet,
    /// The position in the history of the last of their endings. A later one is of a later attempt.
    pub through: i64,
    /// By the command, and not only downstream of such a job.
    pub is_named: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Targets {
    /// In the order given, each with the position of the command's option that names it.
    pub list: Vec<(usize, Target)>,
    /// The owners of the jobs in the list.
    pub owners: BTreeSet<String>,
}

impl Targets {
    /// The jobs and tasks of the target at this position, if it stands for jobs.
    pub fn jobs(&self, position: usize) -> Option<(&JobSet, Option<TaskRange>)> {
        match &self.list.get(position)?.1 {
            Target::Jobs(jobs, tasks) => Some((jobs, *tasks)),
            Target::SameJobs(earlier, tasks) => Some((self.jobs(*earlier)?.0, *tasks)),
            _ => None,
        }
    }
}

enum Name {
    AllJobs,
    Job(JobTasks),
    /// As `qmod` takes it.
    JobOrQueue(Subject, String),
    /// `None` stands for all of the users'.
    Reservations(Option<String>),
}

#[derive(Default)]
pub(super) struct TargetSearch {
    names: VecDeque<(usize, Name)>,
    users: Vec<String>,
    so_far: SoFar,
}

/// It keeps names that overlap from multiplying the targets.
#[derive(Default)]
struct SoFar {
    /// The position of the latest target that a pattern has matched, by the count, first and last of its jobs.
    matches: HashMap<(usize, Option<JobId>, Option<JobId>), usize>,
    /// How many queue instances each option has named.
    queues: HashMap<usize, usize>,
    reservations: BTreeSet<ReservationId>,
}

impl TargetSearch {
    pub fn for_selection(Selection { jobs, users }: &Selection) -> TargetSearch {
        let mut names: VecDeque<_> = jobs.iter().map(|named| (0, Name::Job(named.clone()))).collect();
        if names.is_empty() {
            names.push_back((0, Name::AllJobs));
        }
        TargetSearch { names, users: users.clone(), so_far: SoFar::default() }
    }

    pub fn for_reservations(names: &[String], users: &[String]) -> TargetSearch {
        let mut names: VecDeque<_> = names.iter().map(|name| (0, Name::Reservations(Some(name.clone())))).collect();
        if names.is_empty() {
            names.push_back((0, Name::Reservations(None)));
        }
        TargetSearch { names, users: users.to_vec(), so_far: SoFar::default() }
    }

    pub fn for_commands(commands: &[Command]) -> TargetSearch {
        let mut search = TargetSearch::default();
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
            let mut finder = Finder { spool, cx, users, option: *option, targets, so_far: &mut self.so_far };
            match name {
                Name::AllJobs => finder.all_jobs(),
                Name::Reservations(name) => finder.reservations(name.as_deref()),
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
    so_far: &'a mut SoFar,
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
        if found.is_empty() {
            self.add(Target::Missing(Notice::NoSuchJob { job: name.clone(), users: self.user_names() }));
        } else {
            self.add_matches(found, *tasks);
        }
        Ok(())
    }

    fn add_matches(&mut self, jobs: JobSet, tasks: Option<TaskRange>) {
        let key = (jobs.len(), jobs.first(), jobs.last());
        match self.so_far.matches.get(&key) {
            Some(&earlier) if self.targets.jobs(earlier).is_some_and(|(same, _)| *same == jobs) => {
                self.add(Target::SameJobs(earlier, tasks))
            }
            _ => {
                self.so_far.matches.insert(key, self.targets.list.len());
                self.add(Target::Jobs(jobs, tasks));
            }
        }
    }

    fn reservations(&mut self, name: Option<&str>) {
        let mut ids = reservation::named(self.spool, name, self.users);
        // An earlier name will have removed these.
        ids.retain(|id| self.so_far.reservations.insert(*id));
        if ids.is_empty() {
            let denial = match name {
                Some(name) => Denial::NoSuchReservation(name.to_owned()),
                None => Denial::NoReservationsOf(self.users.named.to_vec()),
            };
            self.add(Target::Missing(denial.into()));
        }
        for id in ids {
            self.add(Target::Reservation(id));
        }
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
            let named = self.so_far.queues.entry(self.option).or_default();
            *named += instances.len();
            let limit = cluster.instances.len() + limits::LIST;
            if *named > limit {
                return deny(Denial::TooMany { what: SizeOf::Entries, size: *named, limit });
            }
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
