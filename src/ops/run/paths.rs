//! Where a task works and writes.

use std::path::PathBuf;
use std::time::Instant;

use bstr::BString;

use crate::model::details::{Details, Origin, PathList};
use crate::model::ids::{JobId, TaskId};
use crate::model::job::Job;
use crate::model::launch::Placeholders;
use crate::model::streams::{Destination, Streams};
use crate::state::Spool;
use crate::store::Stored;
use crate::sys;
use crate::sys::socket::Peer;
use crate::sys::user::Account;

pub(super) struct Paths<'a> {
    pub job: &'a Job,
    pub details: &'a Details,
    pub task: TaskId,
    pub host: &'a str,
    pub home: &'a BString,
}

pub(super) fn home_of(spool: &Spool, account: Option<&Account>, origin: &Origin) -> BString {
    // A shared spool's dispatcher must not wait for a home folder's file server.
    let is_usable = |home: &&PathBuf| spool.header.is_shared() || home.is_dir();
    let listed = account.and_then(|account| account.home.as_ref()).filter(is_usable).map(sys::bytes);
    listed.or_else(|| origin.variable("HOME").cloned()).unwrap_or_else(|| "/".into())
}

/// It waits for no look-up.
fn known_home(spool: &Spool, origin: &Origin) -> BString {
    let owner = Peer { uid: origin.uid, gid: origin.gid };
    let known = || spool.lookups.has_account(owner).then(|| spool.lookups.last_known_account(owner));
    home_of(spool, spool.account_of(owner, Instant::now()).ok().or_else(known).as_deref(), origin)
}

/// Where the job's tasks work, with any placeholders still in it.
pub(in crate::ops) fn directory_of(spool: &Spool, job: JobId) -> Stored<BString> {
    let (directory, origin) = spool.store.place_of(job)?;
    Ok(directory.unwrap_or_else(|| known_home(spool, &origin)))
}

/// Where a task without a run has written before. Its host is not on record, so this one stands in for that.
pub(in crate::ops) fn earlier_streams(spool: &Spool, job: &Job, details: &Details, task: TaskId) -> Streams {
    Paths { job, details, task, host: spool.header.host(), home: &known_home(spool, &details.origin) }.streams()
}

impl Paths<'_> {
    pub fn directory(&self) -> BString {
        self.details.directory.as_ref().map_or(self.home.clone(), |path| self.path(path))
    }

    /// A path of the job's, with `~` and Grid Engine's placeholders filled in.
    fn path(&self, path: &[u8]) -> BString {
        let mut placeholders = Placeholders::default();
        placeholders.add("HOME", self.home.clone());
        placeholders.add("USER", self.job.demand.owner.as_str());
        placeholders.add("JOB_ID", self.job.id.to_string());
        placeholders.add("JOB_NAME", self.job.attributes.name.as_str());
        placeholders.add("HOSTNAME", self.host);
        placeholders.add("TASK_ID", self.job.attributes.array.map_or(TaskId(0), |_| self.task).to_string());
        match path {
            [b'~', rest @ ..] if rest.first().is_none_or(|next| *next == b'/') => {
                placeholders.fill_in(&[b"$HOME", rest].concat())
            }
            _ => placeholders.fill_in(path),
        }
    }

    pub fn streams(&self) -> Streams {
        let (details, directory) = (self.details, &self.directory()[..]);
        if let Some(socket) = &details.session {
            return Streams::Session(socket.clone());
        }
        let given = |paths: &PathList| {
            paths.on(self.host).map(|path| sys::bytes(sys::path(directory).join(sys::path(&self.path(path)))))
        };
        let destination = |paths, letter: char| Destination {
            path: given(paths).unwrap_or_else(|| directory.into()),
            default_name: format!("{}.{letter}{}", self.job.attributes.name, self.job.task_name(self.task)).into(),
        };
        let errors = (!details.merge).then(|| destination(&details.errors, 'e'));
        Streams::Files {
            input: given(&details.input),
            output: destination(&details.output, 'o'),
            errors,
            terminal: details.terminal,
        }
    }
}
