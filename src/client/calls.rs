//! Each request, with the kind of answer that it gets.

use std::time::Duration;
use std::{fs, thread};

use super::{Client, ClientError};
use crate::model::config::{Config, Kind, Object};
use crate::model::ids::JobId;
use crate::model::ids::TaskName;
use crate::model::selection::JobName;
use crate::model::selection::JobTasks;
use crate::model::tasks::TaskRange;
use crate::protocol::*;
use crate::sys::OnFile;

/// How often a waiter asks while there is no dispatcher to tell it.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(200);

type Answer<T> = Result<T, ClientError>;

macro_rules! ask {
    ($client:ident, $request:expr, $response:pat => $value:expr) => {
        if let $response = $client.call($request)? { Ok($value) } else { Err(ClientError::Unreadable) }
    };
}

impl Client {
    pub fn report(&mut self, request: Request) -> Answer<Report> {
        ask!(self, request, Response::Report(report) => report)
    }

    pub fn objects(&mut self, kind: Kind, names: &[String]) -> Answer<Vec<Object>> {
        ask!(self, Request::Objects { kind, names: names.to_vec() }, Response::Objects(objects) => objects)
    }

    pub fn list(&mut self, query: Query) -> Answer<Listing> {
        ask!(self, Request::List(Box::new(query)), Response::Listing(listing) => *listing)
    }

    pub fn describe(&mut self, jobs: Vec<JobName>) -> Answer<Descriptions> {
        ask!(self, Request::Describe(jobs), Response::Descriptions(found) => found)
    }

    pub fn quotas(&mut self, query: QuotaQuery) -> Answer<Vec<QuotaLine>> {
        ask!(self, Request::Quotas(query), Response::Quotas(lines) => lines)
    }

    pub fn config(&mut self) -> Answer<Config> {
        ask!(self, Request::WholeConfig, Response::WholeConfig(objects) => objects.into_iter().collect())
    }

    pub fn reservations(&mut self, names: Vec<String>, users: Vec<String>) -> Answer<Vec<ReservationView>> {
        ask!(self, Request::Reservations { names, users }, Response::Reservations(views) => views)
    }

    pub fn dispatch(&mut self) -> Answer<Dispatched> {
        ask!(self, Request::Dispatch, Response::Dispatched(pass) => pass)
    }

    /// The running jobs' accounting lines, and how much of the accounting file is about other runs.
    pub fn running(&mut self) -> Answer<(Vec<String>, u64)> {
        ask!(self, Request::Running, Response::Running { lines, accounted } => (lines, accounted))
    }

    pub fn shares(&mut self) -> Answer<Option<Vec<ShareView>>> {
        ask!(self, Request::Shares, Response::Shares(views) => views)
    }

    pub fn statistics(&mut self, is_scrape: bool) -> Answer<StatisticsView> {
        ask!(self, Request::Statistics { is_scrape }, Response::Statistics(view) => *view)
    }

    pub fn link(&mut self, name: &str, report: LinkReport) -> Answer<LinkOrders> {
        ask!(self, Request::Link(name.to_owned(), Box::new(report)), Response::LinkOrders(orders) => *orders)
    }

    pub fn task(&mut self, request: TaskRequest) -> Answer<crate::model::launch::Task> {
        ask!(self, Request::Inherit(Box::new(request)), Response::Task(task) => *task)
    }

    /// Everybody's, finished ones too.
    pub fn find(&mut self, jobs: Vec<JobName>) -> Answer<Listing> {
        self.list(Query {
            users: vec!["*".to_owned()],
            states: States { finished: Finished::All, ..States::live() },
            jobs,
            ..Query::default()
        })
    }

    pub fn why(&mut self, job: JobId, tasks: Option<TaskRange>) -> Answer<Explanation> {
        ask!(self, Request::Why(job, tasks), Response::Why(explanation) => explanation)
    }

    pub fn hopeless(&mut self) -> Answer<Vec<JobId>> {
        ask!(self, Request::Hopeless, Response::Jobs(jobs) => jobs)
    }

    pub fn stuck(&mut self, jobs: Vec<JobTasks>) -> Answer<Option<(TaskName, String)>> {
        ask!(self, Request::Stuck(jobs), Response::Stuck(found) => found)
    }

    pub fn accounted(&mut self, job: JobId) -> Answer<crate::model::accounting::Whereabouts> {
        ask!(self, Request::Accounted(job), Response::Accounted(found) => found)
    }

    pub fn logs(&mut self, job: JobId) -> Answer<Vec<Log>> {
        ask!(self, Request::Logs(job), Response::Logs(logs) => logs)
    }

    pub fn cache(&mut self) -> Answer<CacheView> {
        ask!(self, Request::Cache, Response::Cache(view) => view)
    }

    pub fn cache_rows(&mut self, after: i64) -> Answer<Vec<(i64, crate::model::cache::Row)>> {
        ask!(self, Request::CacheRows { after }, Response::CacheRows(rows) => rows)
    }

    /// The first request restarts a missing dispatcher if there is work, so the second gets to see it.
    pub fn scheduler(&mut self) -> Answer<SchedulerStatus> {
        self.call(Request::Collect)?;
        ask!(self, Request::Scheduler, Response::Scheduler(status) => status)
    }

    /// Returns once there is more to know of the job than `seen`.
    pub fn wait(&mut self, job: JobId, seen: Seen) -> Answer<News> {
        loop {
            // A waiter must not bring back a spool that has been removed.
            let (is_away, database) = (self.layout.remote_mark().exists(), self.layout.database());
            (!is_away).then(|| fs::metadata(&database).on_file("find the spool's database", &database)).transpose()?;
            match self.call(Request::Wait { job, seen })? {
                Response::News(news) if news.seen != seen || news.is_over => return Ok(news),
                Response::News(_) if !is_away && self.layout.socket().exists() => {}
                Response::News(_) => thread::sleep(POLL_INTERVAL),
                _ => return Err(ClientError::Unreadable),
            }
        }
    }
}
