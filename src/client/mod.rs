//! How a command reaches the spool: through the dispatcher's socket, or else by taking the lock itself.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::dispatcher::{self, Keeper, KeeperError, SpoolLock};
use crate::exec::shepherd::Enclosing;
use crate::model::config::{Config, Kind, Mode, Object};
use crate::model::ids::JobId;
use crate::model::selection::JobName;
use crate::ops::Adoption;
use crate::protocol::{
    self, Descriptions, Dispatched, Envelope, Listing, News, Query, QuotaLine, QuotaQuery, Refused, Report, Request,
    ReservationView, Response, SchedulerStatus, Seen, Token,
};
use crate::sys::layout::{Layout, LayoutError};
use crate::sys::{self, FileError, OnFile, socket};

/// How long a command tries before it names the lock's holder and gives up.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long before it believes that the holder is on another machine; the lock's file may be stale.
const DOUBT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// How often a waiter asks while there is no dispatcher to tell it.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Keeper(#[from] KeeperError),
    #[error("the spool is held by {0}, which has not answered for {seconds} s", seconds = PATIENCE.as_secs())]
    Busy(String),
    #[error("the spool is in use on the machine \"{0}\"; run commands there")]
    Elsewhere(String),
    #[error("the request is larger than {} MiB", protocol::MAX_REQUEST >> 20)]
    TooLarge,
    #[error("the dispatcher's answer cannot be read; it may be of another release")]
    Unreadable,
}

pub struct Client {
    pub layout: Layout,
    pub adoption: Adoption,
    connection: Option<UnixStream>,
}

impl Client {
    pub fn new(layout: Layout) -> Client {
        Client { layout, adoption: Adoption::IfIdle, connection: None }
    }

    pub fn from_environment() -> Result<Client, ClientError> {
        Ok(Client::new(Layout::from_environment()?))
    }

    pub fn call(&mut self, request: Request) -> Result<Response, ClientError> {
        let token = request
            .changes_something()
            .then(|| Token::new(sys::now(), getrandom::u64().unwrap_or(std::process::id().into())));
        let may_take_long = matches!(request, Request::Wait { .. });
        let envelope = Envelope { token, request };
        let frame = Some(protocol::encode(&envelope))
            .filter(|frame| frame.len() <= protocol::MAX_REQUEST)
            .ok_or(ClientError::TooLarge)?;
        let (mut began, mut pause) = (Instant::now(), Duration::from_micros(250));
        let answer = loop {
            match self.ask_dispatcher(&frame, may_take_long) {
                Ok(answer) => break answer,
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && may_take_long => began = Instant::now(),
                Err(_) => {}
            }
            self.layout.claim()?;
            if let Some(lock) = SpoolLock::try_take(&self.layout)? {
                break self.keep_spool(lock, envelope)?;
            }
            match SpoolLock::holder(&self.layout) {
                Some(holder) if began.elapsed() >= DOUBT && holder.is_on_another_machine() => {
                    return Err(ClientError::Elsewhere(holder.host));
                }
                holder if began.elapsed() >= PATIENCE => {
                    return Err(ClientError::Busy(holder.map_or("another process".to_owned(), |holder| {
                        format!("process {} on {}", holder.pid, holder.host)
                    })));
                }
                _ => thread::sleep(pause),
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        };
        match protocol::decode(&answer).map_err(|_| ClientError::Unreadable)? {
            Response::Refused(refused) => Err(refused.into()),
            response => Ok(response),
        }
    }

    fn ask_dispatcher(&mut self, frame: &[u8], may_take_long: bool) -> io::Result<Vec<u8>> {
        let mut connection = self.connection.take().map_or_else(|| socket::connect(&self.layout.socket()), Ok)?;
        connection.set_write_timeout(Some(PATIENCE))?;
        connection.set_read_timeout((!may_take_long).then_some(PATIENCE))?;
        connection.write_all(frame)?;
        let answer = protocol::read_frame(&mut connection)?;
        self.connection = Some(connection);
        Ok(answer)
    }

    /// Does the dispatcher's work for one request, then starts a dispatcher if one is called for.
    fn keep_spool(&self, lock: SpoolLock, envelope: Envelope) -> Result<Vec<u8>, KeeperError> {
        let (is_change, enclosing) = (envelope.token.is_some(), Enclosing::find(&self.layout));
        let mut keeper = Keeper::open(&self.layout, self.adoption, None)?;
        if matches!(envelope.request, Request::Dispatch) {
            keeper.read_sensors_once(&self.layout);
        }
        let answer = keeper.spool.answer(envelope, None)?;
        keeper.commit()?;
        let has_effects = keeper.supervisor.is_busy();
        if enclosing.is_some() {
            // Whatever a command within a job starts would be counted and killed with that job.
            keeper.supervisor.drop_launches();
        }
        // The change is on disk, so it is acknowledged whatever fails from here on; recovery sees to the rest.
        let _ = keeper.finish();
        let is_manual = keeper.spool.mode() == Mode::Manual;
        let wants_dispatcher = !is_manual && (is_change || keeper.spool.has_work());
        drop(keeper);
        match enclosing {
            None if wants_dispatcher => drop(dispatcher::start(&self.layout, lock)),
            Some(shepherd) if wants_dispatcher || has_effects => shepherd.wake_the_spool(),
            _ => drop(fs::remove_file(self.layout.socket())),
        }
        Ok(answer)
    }

    pub fn report(&mut self, request: Request) -> Result<Report, ClientError> {
        if let Response::Report(report) = self.call(request)? { Ok(report) } else { Err(ClientError::Unreadable) }
    }

    pub fn objects(&mut self, kind: Kind, names: &[String]) -> Result<Vec<Object>, ClientError> {
        if let Response::Objects(objects) = self.call(Request::Objects { kind, names: names.to_vec() })? {
            Ok(objects)
        } else {
            Err(ClientError::Unreadable)
        }
    }

    pub fn list(&mut self, query: Query) -> Result<Listing, ClientError> {
        if let Response::Listing(listing) = self.call(Request::List(Box::new(query)))? {
            Ok(*listing)
        } else {
            Err(ClientError::Unreadable)
        }
    }

    pub fn describe(&mut self, jobs: Vec<JobName>) -> Result<Descriptions, ClientError> {
        if let Response::Descriptions(found) = self.call(Request::Describe(jobs))? {
            Ok(found)
        } else {
            Err(ClientError::Unreadable)
        }
    }

    pub fn quotas(&mut self, query: QuotaQuery) -> Result<Vec<QuotaLine>, ClientError> {
        if let Response::Quotas(lines) = self.call(Request::Quotas(query))? {
            Ok(lines)
        } else {
            Err(ClientError::Unreadable)
        }
    }

    pub fn config(&mut self) -> Result<Config, ClientError> {
        if let Response::WholeConfig(objects) = self.call(Request::WholeConfig)? {
            Ok(objects.into_iter().collect())
        } else {
            Err(ClientError::Unreadable)
        }
    }

    pub fn reservations(
        &mut self,
        names: Vec<String>,
        users: Vec<String>,
    ) -> Result<Vec<ReservationView>, ClientError> {
        if let Response::Reservations(views) = self.call(Request::Reservations { names, users })? {
            Ok(views)
        } else {
            Err(ClientError::Unreadable)
        }
    }

    pub fn dispatch(&mut self) -> Result<Dispatched, ClientError> {
        if let Response::Dispatched(pass) = self.call(Request::Dispatch)? {
            Ok(pass)
        } else {
            Err(ClientError::Unreadable)
        }
    }

    /// The first request restarts a missing dispatcher if there is work, so the second gets to see it.
    pub fn scheduler(&mut self) -> Result<SchedulerStatus, ClientError> {
        self.call(Request::Collect)?;
        if let Response::Scheduler(status) = self.call(Request::Scheduler)? {
            Ok(status)
        } else {
            Err(ClientError::Unreadable)
        }
    }

    /// Returns once there is more to know of the job than `seen`.
    pub fn wait(&mut self, job: JobId, seen: Seen) -> Result<News, ClientError> {
        loop {
            // A waiter must not bring back a spool that has been removed.
            fs::metadata(self.layout.database()).on_file("find the spool's database", &self.layout.database())?;
            match self.call(Request::Wait { job, seen })? {
                Response::News(news) if news.seen != seen || news.is_over => return Ok(news),
                Response::News(_) if self.layout.socket().exists() => {}
                Response::News(_) => thread::sleep(POLL_INTERVAL),
                _ => return Err(ClientError::Unreadable),
            }
        }
    }
}
