//! What a shepherd is told: a run with every name resolved, and the orders that may follow.

use std::time::Duration;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::binding::Core;
use super::credentials::Credentials;
use super::details::Environment;
use super::event::Party;
use super::gpu::Gpu;
use super::ids::RunId;
use super::queue::{Limits, Methods, StartMode};
use super::run::{Grant, ResourceIds};
use super::session::Visit;
use super::settings::ProcessLimit;
use super::streams::Streams;
use super::time::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub run: RunId,
    /// Whom the job runs as; in a personal spool, nobody but the shepherd's own user.
    #[serde(default)]
    pub owner: Option<Credentials>,
    pub program: Program,
    /// What the job's owner has a say in.
    pub environment: Environment,
    /// The variables that describe the run. They win over `environment`, and are all that another user's hook gets.
    #[serde(default)]
    pub facts: Environment,
    pub directory: BString,
    pub streams: Streams,
    /// The scratch folder's usual path.
    pub scratch: BString,
    /// The text of `PE_HOSTFILE`.
    pub host_file: Option<String>,
    pub limits: Limits,
    #[serde(default)]
    pub process_limits: Vec<ProcessLimit>,
    /// The most resident memory that its processes may have together, in bytes.
    #[serde(default)]
    pub resident_limit: Option<f64>,
    #[serde(default)]
    pub may_use_cgroup: bool,
    /// If it is to open no other GPUs than these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_gpus: Option<Vec<Gpu>>,
    pub nice: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub umask: Option<u32>,
    /// Those of its output files.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub makes_folders: bool,
    /// The hardware threads to pin the job to; none leaves it unbound.
    pub threads: Vec<usize>,
    /// Whether the job is warned before it is stopped or killed (`-notify`).
    pub wants_warning: bool,
    /// How long the job has after a warning, or after its soft time limit.
    pub grace: Duration,
    pub before: Vec<Hook>,
    pub after: Vec<Hook>,
    pub methods: Methods,
    /// For the hooks and methods.
    pub placeholders: Placeholders,
    /// On another host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

/// What a spool that is restored from an earlier backup needs to take a run up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// Its job's time, since the number may have been given out again.
    pub submitted: Timestamp,
    pub started: Timestamp,
    pub grant: Grant,
    pub cores: Vec<Core>,
    pub resource_ids: Vec<ResourceIds>,
}

/// Splits `user@/path`, as hooks and JSV scripts may be written.
pub fn user_and_program(word: &str) -> (Option<&str>, &str) {
    word.split_once('@').filter(|(user, _)| !user.contains('/')).map_or((None, word), |(user, path)| (Some(user), path))
}

/// Names, without their `$`, and what they stand for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Placeholders(pub Vec<(String, BString)>);

impl Placeholders {
    pub fn add(&mut self, name: &str, value: impl Into<BString>) {
        self.0.push((name.to_owned(), value.into()));
    }

    /// In one pass, so that a `$` within a value stays text. Unknown names stay as they are.
    pub fn fill_in(&self, text: &[u8]) -> BString {
        let mut parts = text.split(|byte| *byte == b'$');
        let mut filled = BString::from(parts.next().unwrap_or_default());
        for part in parts {
            let known =
                self.0.iter().filter(|(name, _)| part.starts_with(name.as_bytes())).max_by_key(|(name, _)| name.len());
            let (value, rest) = known.map_or((&b"$"[..], part), |(name, value)| (value, &part[name.len()..]));
            filled.extend(value.iter().chain(rest));
        }
        filled
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub body: Body,
    pub arguments: Vec<BString>,
    /// `-S`, with any arguments.
    pub chosen_shell: Option<BString>,
    pub queue_shell: BString,
    pub start_mode: StartMode,
    /// The shells that start as login shells; none under `-V`.
    pub login_shells: Vec<String>,
    /// Folders that come first on `PATH` even after a login profile has reset it.
    pub path_front: BString,
}

impl Program {
    /// With any arguments. `-S` wins over `#!`, and that over the queue's shell.
    pub fn interpreter(&self) -> &[u8] {
        let first_line = match &self.body {
            Body::Script(script) if self.start_mode == StartMode::Unix => {
                script.lines().next().and_then(|line| line.strip_prefix(b"#!"))
            }
            _ => None,
        };
        let chosen = self.chosen_shell.as_ref().map(|shell| &shell[..]);
        chosen.or(first_line.filter(|line| !line.trim_ascii().is_empty())).unwrap_or(&self.queue_shell).trim_ascii()
    }
}

/// They can read the shell code that we write.
pub const BOURNE_SHELLS: [&str; 7] = ["bash", "sh", "dash", "ash", "ksh", "mksh", "zsh"];

pub fn base_name(path: &[u8]) -> &str {
    path.rsplit_str("/").next().and_then(|name| name.to_str().ok()).unwrap_or_default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Script(BString),
    ShellCommand(BString),
    Direct(BString),
    /// An interactive shell.
    Login,
}

/// A site's command that runs before or after the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hook {
    pub kind: HookKind,
    pub command: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookKind {
    Prolog,
    ParallelStart,
    ParallelStop,
    Epilog,
}

/// The state that a run should be in. Repeating an order changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    Run,
    Suspend,
    /// With the warning that the job asked for.
    Terminate,
    KillNow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mail {
    /// Mailers take some addresses for files or commands, so in a shared spool they run as who gave the address.
    pub sender: Option<Credentials>,
    /// In place of `sender`, for a user whose ids have yet to be looked up.
    #[serde(default)]
    pub sender_name: Option<String>,
    pub mailer: String,
    pub to: Vec<String>,
    pub subject: String,
    pub body: String,
    #[serde(default)]
    pub job: Option<Party>,
}

/// What must happen outside the database once a change is committed.
#[derive(Debug)]
pub enum Effect {
    Launch(Box<Launch>),
    Order(RunId, Order),
    /// The run is accounted for, so its files can go.
    Forget(RunId),
    Mail(Mail),
    Visit(RunId, Visit),
    /// The link of this name has news to fetch.
    Wake(String),
    /// It is started unless it runs.
    KeepLink(String),
}
