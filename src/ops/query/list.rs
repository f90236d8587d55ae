//! Listings: which queue instances, hosts and jobs a query selects.

use std::rc::Rc;

use foldhash::HashSet;

use super::hosts;
use super::rows::{Mask, RowMaker};
use crate::model::cluster::Cluster;
use crate::model::demand::{Demand, Requests, Resource};
use crate::model::ending::Ending;
use crate::model::ids::{InstanceId, InstanceName, JobId};
use crate::model::job_set::JobSet;
use crate::model::selection::JobName;
use crate::ops::context::Context;
use crate::ops::history::EndingsOfJob;
use crate::ops::select::{self, NameSearch, Users};
use crate::ops::{Failure, LongOperation, OpResult, Step, deny};
use crate::protocol::{Denial, Finished, Listing, Query, QueueFilter, request};
use crate::sched::{Needs, Ranking, Situation};
use crate::state::Spool;
use crate::store::HISTORY_PAGE;

/// A look at the clock costs as much as a row does.
const JOBS_BETWEEN_PAUSES: usize = 16;

pub(in crate::ops) struct Lister {
    query: Query,
    names: NameSearch,
    /// Set by the first slice that gets as far.
    scope: Option<Scope>,
    /// By name, since the configuration may change between slices.
    listed_instances: HashSet<InstanceName>,
    next_instance: usize,
    last_job: JobId,
    has_all_rows: bool,

    history: Option<HistoryCursor>,
}

struct Scope {
    /// The mask holds for this one.
    cluster: Rc<Cluster>,
    mask: Mask,
    /// Those that may be listed.
    jobs: JobSet,
    /// Each job's tickets depend on the jobs before it.
    ranking: Ranking,
}

enum HistoryCursor {
    /// The named jobs' endings, job by job.
    Named(JobId, EndingsOfJob),
    /// The endings of all jobs behind this one, from behind this position.
    Latest(JobId, i64),
}

pub(in crate::ops) fn list(_: &mut Spool, _: &Context, request::List(query): &request::List) -> OpResult<Lister> {
    let names = NameSearch::new(&query.jobs);
    Ok(Lister {
        query: Query::clone(query),
        names,
        scope: None,
        listed_instances: HashSet::default(),
        next_instance: 0,
        last_job: JobId(0),
        has_all_rows: false,
        history: None,
    })
}

impl LongOperation for Lister {
    type Reply = Box<Listing>;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Box<Listing>>> {
        let (situation, mut listing) = (spool.situation(), Box::<Listing>::default());
        let mut scope = match self.scope.take_if(|scope| Rc::ptr_eq(&scope.cluster, spool.cluster())) {
            Some(scope) => scope,
            None => {
                let scope = self.find_scope(spool, cx, &situation)?;
                self.next_instance = 0;
                if let (Some(names), None) = (&self.query.with_hosts, &self.scope) {
                    listing.hosts =
                        hosts::host_views(spool, names, &*needs_of(spool, &self.query.host_resources)?, &self.query)?;
                }
                scope
            }
        };
        let is_done = self.add_instances(spool, cx, &scope, &situation, &mut listing)
            && self.add_rows(spool, cx, &mut scope, &situation, &mut listing)?
            && self.add_finished(spool, cx, &scope, &mut listing)?;
        self.scope = Some(scope);
        Ok(if is_done { Step::End(listing) } else { Step::Part(listing) })
    }
}

/// Each `add_` returns whether it has added all there is.
impl Lister {
    fn find_scope(&mut self, spool: &mut Spool, cx: &Context, situation: &Situation) -> OpResult<Scope> {
        let mask = instances_passing(spool, cx, &self.query.queues, situation)?;
        let with_namesakes = self.query.with_namesakes;
        let jobs = if self.query.jobs.is_empty() {
            Users { named: &self.query.users, caller: &cx.caller }.jobs(spool)
        } else {
            self.names.finish(cx, |name| past_or_present(spool, cx, name, with_namesakes))?
        };
        Ok(Scope { cluster: spool.cluster().clone(), mask, jobs, ranking: spool.scheduler().ranking(spool.now()) })
    }

    fn add_instances(
        &mut self,
        spool: &Spool,
        cx: &Context,
        scope: &Scope,
        situation: &Situation,
        listing: &mut Listing,
    ) -> bool {
        while self.query.with_instances && self.next_instance < scope.mask.len() {
            let id = InstanceId::new(self.next_instance);
            self.next_instance += 1;
            if scope.mask[id] && self.listed_instances.insert(scope.cluster.instances[id].name.clone()) {
                listing.instances.push(hosts::instance_view(spool, id, &self.query, situation));
                if cx.slice.is_over() {
                    return false;
                }
            }
        }
        true
    }

    fn add_rows(
        &mut self,
        spool: &Spool,
        cx: &Context,
        scope: &mut Scope,
        situation: &Situation,
        listing: &mut Listing,
    ) -> OpResult<bool> {
        if self.has_all_rows || scope.jobs.after(self.last_job).is_none() {
            return Ok(true);
        }
        let mut maker = RowMaker::new(spool, &cx.caller, &self.query, &scope.mask, &mut scope.ranking, situation);
        for (done, job) in spool.jobs.among(&scope.jobs, self.last_job).enumerate() {
            maker.add_rows(job, listing)?;
            self.last_job = job.id;
            if done % JOBS_BETWEEN_PAUSES == 0 && cx.slice.is_over() {
                return Ok(false);
            }
        }
        self.has_all_rows = true;
        Ok(true)
    }

    fn add_finished(&mut self, spool: &Spool, cx: &Context, scope: &Scope, listing: &mut Listing) -> OpResult<bool> {
        let most = match self.query.states.finished {
            Finished::None => return Ok(true),
            Finished::Recent => Some(spool.cluster().settings.finished_jobs),
            Finished::All => None,
        };
        let users = Users { named: &self.query.users, caller: &cx.caller };
        let is_listed = |owner: &str| users.include(spool.cluster(), owner, "");
        let cursor = match &mut self.history {
            Some(cursor) => cursor,
            None if self.query.jobs.is_empty() => {
                let (after, position) = spool.store.start_of_latest(most, self.query.finished_after)?;
                self.history.insert(HistoryCursor::Latest(after, position))
            }
            None => self.history.insert(HistoryCursor::Named(JobId(0), EndingsOfJob::new(JobId(0)))),
        };
        loop {
            match cursor {
                HistoryCursor::Named(job, endings) => {
                    let add = |ending: Ending| {
                        if is_listed(&ending.owner) {
                            listing.finished.push(ending);
                        }
                    };
                    match endings.read(spool, cx, add) {
                        Err(Failure::SliceOver) => return Ok(false),
                        read => read?,
                    }
                    let Some(next) = scope.jobs.after(*job) else { return Ok(true) };
                    *cursor = HistoryCursor::Named(next, EndingsOfJob::new(next));
                }
                HistoryCursor::Latest(after, position) => {
                    let page = spool.store.endings(*position, |job, owner| job > *after && is_listed(owner))?;
                    let is_last = page.len() < HISTORY_PAGE;
                    for (at, ending) in page {
                        *position = at;
                        listing.finished.extend(ending);
                    }
                    if is_last {
                        return Ok(true);
                    }
                }
            }
            if cx.slice.is_over() {
                return Ok(false);
            }
        }
    }
}

/// A number stands for itself, whether or not there is such a job.
fn past_or_present(spool: &mut Spool, cx: &Context, name: &JobName, with_namesakes: bool) -> OpResult<JobSet> {
    let mut jobs = select::find_jobs(spool, cx, name)?;
    match name {
        JobName::Number(id) => jobs.insert(*id),
        JobName::Pattern(wanted) if jobs.is_empty() || with_namesakes => {
            for (_, id) in spool.store.finished_named(&cx.caller.name, wanted, !with_namesakes)? {
                jobs.insert(id);
            }
        }
        JobName::Pattern(_) => {}
    }
    Ok(jobs)
}

fn needs_of(spool: &Spool, resources: &[Resource]) -> OpResult<Rc<Needs>> {
    for Resource { name, value } in resources {
        let complex = spool.cluster().complexes.named(name).ok_or_else(|| Denial::NoSuchResource(name.clone()))?;
        if complex.kind.parse(value).is_none() {
            return deny(Denial::BadValue(complex.name.clone(), complex.kind));
        }
    }
    let hard = Requests { resources: resources.to_vec(), queues: Vec::new() };
    Ok(spool.scheduler().needs(&Rc::new(Demand { hard, ..Demand::default() })))
}

fn instances_passing(spool: &Spool, cx: &Context, filter: &QueueFilter, situation: &Situation) -> OpResult<Mask> {
    let cluster = spool.cluster();
    let wanted = needs_of(spool, &filter.resources)?;
    let named = (!filter.names.is_empty()).then(|| cluster.instance_mask(&filter.names));
    if named.as_ref().is_some_and(|named| !named.contains(&true)) {
        return deny(Denial::NoQueueMatches(filter.names.clone()));
    }
    let environments: Vec<_> = filter
        .environments
        .iter()
        .flat_map(|name| cluster.environments_matching(name).chain(cluster.environment_by_alias(name)))
        .collect();
    if environments.is_empty() && !filter.environments.is_empty() {
        return deny(Denial::NoSuchEnvironment);
    }
    let groups = spool.lookups.groups_of(&filter.users, cx.received)?;
    let passes = |id: InstanceId| {
        let admits = |(name, group): (&String, &String)| {
            cluster.levels(id).iter().all(|level| cluster.admits_user(cluster.access(*level), name, group))
        };
        named.as_ref().is_none_or(|named| named[id])
            && (environments.is_empty()
                || cluster.instances[id].settings.environments.iter().any(|offered| environments.contains(offered)))
            && (groups.is_empty() || filter.users.iter().zip(&groups).any(admits))
            && filter.condition.is_none_or(|wanted| wanted.intersects(situation.conditions[id]))
            && spool.scheduler().has_left(&wanted, &cluster.levels(id))
    };
    Ok(cluster.instances.indices().map(passes).collect())
}
