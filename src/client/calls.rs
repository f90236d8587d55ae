//! What several commands ask in the same way.

use std::time::Duration;
use std::{fs, thread};

use super::{Client, ClientError, POLL_INTERVAL};
use crate::model::config::{Config, Kind, Object};
use crate::model::ids::JobId;
use crate::model::selection::JobName;
use crate::protocol::{Finished, Listing, News, Query, Row, SchedulerStatus, Seen, States, request};
use crate::sys::OnFile;

/// Between a waiter's tries while the master is away.
pub const ABSENCE_PAUSE: Duration = Duration::from_secs(2);

impl Client {
    pub fn objects(&mut self, kind: Kind, names: &[String]) -> Result<Vec<Object>, ClientError> {
        self.ask(request::Objects { kind, names: names.to_vec() })
    }

    pub fn config(&mut self) -> Result<Config, ClientError> {
        Ok(self.ask(request::WholeConfig)?.into_iter().collect())
    }

    pub fn list(&mut self, query: Query) -> Result<Listing, ClientError> {
        Ok(*self.ask(request::List(Box::new(query)))?)
    }

    /// Everybody's, finished ones too.
    pub fn find(&mut self, jobs: Vec<JobName>) -> Result<Listing, ClientError> {
        let states = States { finished: Finished::All, ..States::live() };
        self.list(Query { users: vec!["*".to_owned()], states, jobs, ..Query::default() })
    }

    /// Of the job's tasks that have not ended, whoever owns it.
    pub fn live_rows(&mut self, job: JobId) -> Result<Vec<Row>, ClientError> {
        let (users, jobs) = (vec!["*".to_owned()], vec![JobName::Number(job)]);
        Ok(self.list(Query { users, jobs, states: States::live(), ..Query::default() })?.rows)
    }

    /// The first request restarts a missing dispatcher if there is work, so the second gets to see it.
    pub fn scheduler(&mut self) -> Result<SchedulerStatus, ClientError> {
        self.ask(request::Collect)?;
        self.ask(request::Scheduler)
    }

    /// For the queries of a command that waits for jobs, which go on without the master.
    pub fn outlasting_absence<T>(
        &mut self,
        query: impl Fn(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        loop {
            match query(self) {
                Err(error) if error.is_absence() => thread::sleep(ABSENCE_PAUSE),
                answer => return answer,
            }
        }
    }

    /// A command that asks again and again must not bring back a spool that has been removed.
    pub fn check_spool_remains(&self) -> Result<(), ClientError> {
        if !self.layout.is_relayed() {
            let database = self.layout.database();
            fs::metadata(&database).on_file("find the spool's database", &database)?;
        }
        Ok(())
    }

    /// Returns once there is more to know of the job than `seen`.
    pub fn wait(&mut self, job: JobId, seen: Seen) -> Result<News, ClientError> {
        loop {
            self.check_spool_remains()?;
            let news = self.outlasting_absence(|client| client.ask(request::Wait { job, seen }))?;
            if news.seen != seen || news.is_over {
                return Ok(news);
            } else if self.layout.is_relayed() || !self.layout.socket().exists() {
                thread::sleep(POLL_INTERVAL);
            }
        }
    }
}
