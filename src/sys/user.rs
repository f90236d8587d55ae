//! Users and groups, including those that have no entry in the system's databases.

use std::ffi::CString;
use std::io;
use std::path::PathBuf;

use nix::unistd::{Gid, Group, Uid, User, getegid, geteuid, getgrouplist};
use rustix::thread;

use crate::model::credentials::Credentials;

pub const ROOT: u32 = 0;
pub const NOBODY: Credentials = Credentials { uid: 65_534, gid: 65_534, groups: Vec::new() };

pub fn uid() -> u32 {
    geteuid().as_raw()
}

#[derive(Clone, Debug)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub name: String,
    pub group: String,
    pub home: Option<PathBuf>,
    pub shell: Option<PathBuf>,
}

impl Account {
    /// The user that this process runs as. One without an entry is called `unlisted_name`.
    pub fn own(unlisted_name: impl FnOnce() -> String) -> Account {
        Account::of(uid(), getegid().as_raw(), unlisted_name)
    }

    pub fn of(uid: u32, gid: u32, unlisted_name: impl FnOnce() -> String) -> Account {
        let entry = User::from_uid(Uid::from_raw(uid)).ok().flatten();
        Account {
            uid,
            gid,
            name: entry.as_ref().map_or_else(unlisted_name, |entry| entry.name.clone()),
            group: group_name(gid).unwrap_or_else(|| gid.to_string()),
            home: entry.as_ref().map(|entry| entry.dir.clone()),
            shell: entry.map(|entry| entry.shell),
        }
    }
}

/// What a user without an entry goes by: the environment's word for it, or else the number.
pub fn name_from_environment() -> String {
    let plain =
        |name: &String| !name.is_empty() && name.chars().all(|sign| sign.is_alphanumeric() || "._-".contains(sign));
    ["USER", "LOGNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(plain))
        .unwrap_or_else(|| uid().to_string())
}

pub fn group_name(gid: u32) -> Option<String> {
    Some(Group::from_gid(Gid::from_raw(gid)).ok()??.name)
}

/// The name of a user's primary group.
pub fn group_of(user: &str) -> Option<String> {
    group_name(credentials_of(user)?.gid)
}

pub fn credentials_of(user: &str) -> Option<Credentials> {
    let entry = User::from_name(user).ok()??;
    Some(Credentials::new(entry.uid.as_raw(), entry.gid.as_raw()))
}

/// With the groups that the user would have after a login.
pub fn with_groups(Credentials { uid, gid, .. }: Credentials) -> Credentials {
    let listed = || {
        let entry = User::from_uid(Uid::from_raw(uid)).ok()??;
        getgrouplist(&CString::new(entry.name).ok()?, entry.gid).ok()
    };
    Credentials { uid, gid, groups: listed().unwrap_or_default().into_iter().map(Gid::as_raw).collect() }
}

/// Does something with only that user's rights, if one is given. It has a thread of its own, so all others keep theirs.
pub fn act_as<T: Send>(user: Option<&Credentials>, act: impl FnOnce() -> T + Send) -> io::Result<T> {
    let Some(ids) = user.map(Ids::from) else { return Ok(act()) };
    super::threads::run_apart(|| ids.assume_for_now().map(|()| act()))?
}

/// For a process that was started within `act_as`, and has no further thread yet: root's real id goes too.
pub fn keep_only_effective_id() -> io::Result<()> {
    let own = thread::Uid::from_raw(uid());
    Ok(thread::set_thread_res_uid(own, own, own)?)
}

/// Credentials, ready to be assumed by one thread without allocating.
pub(super) struct Ids {
    uid: thread::Uid,
    gid: thread::Gid,
    groups: Vec<thread::Gid>,
}

impl From<&Credentials> for Ids {
    fn from(Credentials { uid, gid, groups }: &Credentials) -> Ids {
        let groups = groups.iter().copied().map(thread::Gid::from_raw).collect();
        Ids { uid: thread::Uid::from_raw(*uid), gid: thread::Gid::from_raw(*gid), groups }
    }
}

impl Ids {
    /// The real uid stays root's, so the user cannot signal us meanwhile.
    fn assume_for_now(&self) -> io::Result<()> {
        self.assume(thread::Uid::ROOT)
    }

    pub fn assume_for_good(&self) -> io::Result<()> {
        self.assume(self.uid)
    }

    fn assume(&self, real: thread::Uid) -> io::Result<()> {
        thread::set_thread_groups(&self.groups)?;
        thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
        Ok(thread::set_thread_res_uid(real, self.uid, real)?)
    }
}
