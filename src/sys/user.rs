//! Users and groups, including those that have no entry in the system's databases.

use std::path::PathBuf;

use nix::unistd::{Gid, Group, Uid, User, getegid, geteuid};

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
        let (uid, gid) = (uid(), getegid().as_raw());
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
    group_name(User::from_name(user).ok()??.gid.as_raw())
}
