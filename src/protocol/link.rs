//! What a link exchanges: with the spool, with its agent on another host, and with a parallel job's task.

use std::time::Duration;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::model::agent::Duties;
use crate::model::cache;
use crate::model::contact::Contact;
use crate::model::credentials::Credentials;
use crate::model::details::Environment;
use crate::model::ids::{JobId, RunId, TaskId};
use crate::model::launch::{Launch, Order};
use crate::model::pool::Pool;
use crate::model::progress::Progress;
use crate::model::remote::{Remote, Route, SlurmRequest};
use crate::model::run::Exit;
use crate::model::session::{Visit, WindowSize};

/// The link that starts tasks on local hosts. No host can have this name.
pub const LOCAL_LINK: &str = ".local";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LinkReport {
    /// `None` if there is no news of it. Runs are handed out only with a host that is up.
    pub contact: Option<Contact>,
    pub runs: Vec<(RunId, Progress)>,
    /// Its sender's version of the protocol, from 3 on.
    #[serde(default)]
    pub version: u32,
    /// With a host that is down: for how long nothing has been heard of it.
    #[serde(default)]
    pub unheard: Duration,
    /// Those that the host's sampler has made since the last report.
    #[serde(default)]
    pub cache_rows: Vec<cache::Row>,
    /// It still carries the streams of a session, which may outlast the job.
    #[serde(default)]
    pub has_sessions: bool,
}

impl LinkReport {
    pub fn new(contact: Option<Contact>, runs: Vec<(RunId, Progress)>) -> LinkReport {
        LinkReport { contact, runs, version: super::VERSION, ..LinkReport::default() }
    }
}

/// All that should be on the host. It is the same however often it is asked for, but for the launches and visits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LinkOrders {
    pub route: Option<Route>,
    /// The folder for runs' files.
    pub folder: BString,
    /// Tells this spool's jobs in Slurm from all others.
    pub spool: u64,
    pub is_shared: bool,
    /// Even without runs.
    pub is_wanted: bool,
    pub runs: Vec<WantedRun>,
    pub launches: Vec<(Launch, SlurmRequest)>,
    /// For `ssh`, while the host is not up.
    #[serde(default)]
    pub environment: Environment,
    /// For an agent.
    #[serde(default)]
    pub duties: Option<Duties>,
    /// The host has been removed.
    #[serde(default)]
    pub is_dismissed: bool,
    /// The dispatcher runs the binary that is installed now, so a link may become that too.
    #[serde(default)]
    pub is_up_to_date: bool,
    /// The runs whose parallel tasks on this link's hosts are to be suspended.
    #[serde(default)]
    pub suspended: Vec<RunId>,
    #[serde(default)]
    pub visits: Vec<(RunId, Visit)>,
    /// The workers that Slurm is to be asked for. Each is among the runs.
    #[serde(default)]
    pub worker_requests: Vec<(RunId, Pool)>,
    /// For a worker's own link.
    #[serde(default)]
    pub worker: Option<WantedRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WantedRun {
    pub id: RunId,
    pub order: Order,
    pub remote: Remote,
}

/// The version of the protocol since which a link and its agent have understood each other. Either may be upgraded first.
pub const AGENT_VERSION: u32 = 2;

/// Between a link and its agent, or between the two ends of a session.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Orders(Box<LinkOrders>),
    Report(LinkReport),
    /// A stream begins: from the agent, a command's with its user; from the link, a task's.
    Open(u64, Option<Credentials>),
    Data(u64, BString),
    /// The stream's last data has been passed on, so more may come.
    Taken(u64),
    Close(u64),
    /// To a session's job.
    Resize(WindowSize),
    /// From a session's job: all its output has been sent. The command answers with the same.
    SessionOver,
    /// Just before that, if the session's command has asked for it.
    Exited(u8),
}

/// What a link does by itself, in place of relaying a request. It answers `Done`, and then only passes bytes on.
#[derive(Debug, Serialize, Deserialize)]
pub enum Errand {
    /// It listens at the session's socket, and says `Done` a second time when the job's shepherd has called.
    AwaitSession(String),
    /// It calls there.
    JoinSession(String),
}

/// `qrsh -inherit`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRequest {
    pub job: JobId,
    pub task: TaskId,
    pub host: String,
    pub command: BString,
    pub variables: Environment,
    pub directory: Option<BString>,
    /// The command can read `TaskTraffic::InputTaken`. One of the first release cannot.
    #[serde(default)]
    pub paces_input: bool,
}

/// Between `qrsh -inherit` and its task, once the request is granted.
#[derive(Debug, Serialize, Deserialize)]
pub enum TaskTraffic {
    /// None at all ends the input.
    Input(BString),
    Output(BString),
    Errors(BString),
    /// Or with `false`, resumed.
    Suspend(bool),
    Kill,
    Exit(Exit),
    /// How many chunks of input the task has taken so far. The command sends only a few more, since input that piled up
    /// on the way would hold back the order to kill the task.
    InputTaken(u64),
}
