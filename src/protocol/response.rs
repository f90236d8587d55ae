//! What the spool answers, by the type of reply.

use serde::{Deserialize, Serialize};

use super::link::LinkOrders;
use super::notice::Report;
use super::views::*;
use crate::model::accounting::Whereabouts;
use crate::model::cache;
use crate::model::config::{Kind, Object};
use crate::model::ids::{JobId, TaskName};
use crate::model::machines::Machines;
use crate::model::parallel_task::Task;
use crate::model::time::Timestamp;

/// Each type of reply has one variant of `Response`.
pub trait Reply: Sized {
    fn into_response(self) -> Response;
    fn from_response(response: Response) -> Option<Self>;
}

macro_rules! responses {
    ($($name:ident($reply:ty),)*) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Response {
            Done,
            /// Nothing was changed.
            Refused(Refused),
            /// Of a long reply. More parts follow, and the last is a plain response.
            Part(Box<Response>),
            $($name($reply),)*
        }

        $(impl Reply for $reply {
            fn into_response(self) -> Response {
                Response::$name(self)
            }

            fn from_response(response: Response) -> Option<Self> {
                if let Response::$name(reply) = response { Some(reply) } else { None }
            }
        })*
    };
}

responses! {
    Report(Report),
    Objects(Vec<Object>),
    WholeConfig(Vec<(Kind, Object)>),
    Reservations(Vec<ReservationView>),
    Listing(Box<Listing>),
    Descriptions(Descriptions),
    Quotas(Vec<QuotaLine>),
    News(News),
    Dispatched(Dispatched),
    Scheduler(SchedulerStatus),
    LinkedHosts(Vec<LinkView>),
    Gpus(Vec<GpuView>),
    Workers(WorkersView),
    WorkerCosts(WorkerCosts),
    Running(RunningRecords),
    Shares(Option<Vec<ShareView>>),
    Statistics(Box<StatisticsView>),
    Cache(CacheView),
    Why(Explanation),
    Events(EventPage),
    Jobs(Vec<JobId>),
    Starts(Vec<(TaskName, Timestamp)>),
    Machines(Box<Machines>),
    Logs(Vec<Log>),
    Script(Option<StoredScript>),
    Accounted(Whereabouts),
    FilePart(Option<FilePart>),
    Stuck(Option<(TaskName, String)>),
    LinkOrders(Box<LinkOrders>),
    Task(Box<Task>),
    CacheRows(Vec<(i64, cache::Row)>),
}

impl Reply for () {
    fn into_response(self) -> Response {
        Response::Done
    }

    fn from_response(response: Response) -> Option<()> {
        matches!(response, Response::Done).then_some(())
    }
}

/// A denial as it is sent: in words, which a command of any release can show.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Refused {
    pub reason: String,
    /// Advice of our own, for a terminal.
    pub hint: Option<String>,
    /// The same request may succeed once other jobs have ended.
    pub try_later: bool,
    /// From a link: the spool has no dispatcher just now.
    #[serde(default)]
    pub is_absence: bool,
}

impl Refused {
    pub fn because(reason: impl ToString) -> Refused {
        Refused { reason: reason.to_string(), hint: None, try_later: false, is_absence: false }
    }
}
