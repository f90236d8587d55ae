//! Whether systemd would kill this process at a logout (logind.conf(5)).

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::machine::read;
use crate::model::collections::InsertAll;

#[derive(Debug, PartialEq)]
pub enum LogoutRisk {
    /// All of a login session's processes are killed when it ends.
    SessionIsKilled,
    /// The user's service manager stops with their last session, and all that it has started.
    ManagerStops,
    /// systemd runs here, and our cgroup does not say what it takes us for.
    Unknown,
}

pub fn risk(user: &str) -> Option<LogoutRisk> {
    let membership = read("/proc/self/cgroup");
    let Some(group) = group_of_systemd(&membership) else {
        return Path::new("/run/systemd/system").exists().then_some(LogoutRisk::Unknown);
    };
    judge(group, user, &logind_settings(), Path::new("/var/lib/systemd/linger").join(user).exists())
}

/// With cgroups of version 1, systemd keeps its units in a hierarchy of its own.
fn group_of_systemd(membership: &str) -> Option<&str> {
    let in_hierarchy = |name: &str| membership.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(name));
    in_hierarchy("name=systemd:").or_else(|| in_hierarchy(":"))
}

/// The main file, then the drop-ins by name; of equal names, that in `/etc`.
fn logind_settings() -> String {
    let folders = ["/usr/lib", "/usr/local/lib", "/run", "/etc"].map(|base| Path::new(base).join("systemd"));
    let main = folders.iter().rev().map(|folder| folder.join("logind.conf")).find(|path| path.exists());
    let drop_ins = folders.iter().flat_map(|folder| fs::read_dir(folder.join("logind.conf.d"))).flatten().flatten();
    let drop_ins: BTreeMap<_, _> = drop_ins.map(|entry| (entry.file_name(), entry.path())).insert_all();
    main.into_iter().chain(drop_ins.into_values()).map(|path| read(path) + "\n").collect()
}

fn judge(cgroup: &str, user: &str, settings: &str, lingers: bool) -> Option<LogoutRisk> {
    let set = |key: &str, prefix: &str| {
        settings
            .lines()
            .rev()
            .find_map(|line| line.trim().strip_prefix(prefix)?.strip_prefix(key)?.trim_start().strip_prefix('='))
    };
    let names = |list: &str| list.split_whitespace().any(|name| name == user);
    let is_killed = match set("KillOnlyUsers", "").filter(|list| !list.trim().is_empty()) {
        _ if names(set("KillExcludeUsers", "").unwrap_or("root")) => false,
        Some(only) => names(only),
        // Distributions choose the default, and their file shows it as a comment.
        None => set("KillUserProcesses", "")
            .or(set("KillUserProcesses", "#"))
            .is_some_and(|value| ["1", "yes", "true", "on"].contains(&value.trim())),
    };
    if cgroup.contains("/user@") {
        (!lingers).then_some(LogoutRisk::ManagerStops)
    } else {
        (cgroup.contains("/session-") && is_killed).then_some(LogoutRisk::SessionIsKilled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_session_is_found_under_either_version_of_cgroups() {
        assert_eq!(group_of_systemd("4:memory:/\n1:name=systemd:/session-3.scope\n0::/\n"), Some("/session-3.scope"));
        assert_eq!(group_of_systemd("0::/session-3.scope\n"), Some("/session-3.scope"));
        assert_eq!(group_of_systemd("4:memory:/\n"), None);
    }

    #[test]
    fn jobs_are_in_peril_only_where_logind_would_kill_them() {
        let (session, terminal) =
            ("/user.slice/user-7.slice/session-3.scope", "/user.slice/user-7.slice/user@7.service/app.slice/x.scope");
        assert_eq!(judge(session, "ann", "#KillUserProcesses=no\n", false), None);
        assert_eq!(
            judge(session, "ann", "#KillUserProcesses=no\nKillUserProcesses=yes\n", true),
            Some(LogoutRisk::SessionIsKilled)
        );
        assert_eq!(judge(session, "ann", "KillUserProcesses=yes\nKillOnlyUsers=bob\n", false), None);
        assert_eq!(judge(session, "root", "#KillUserProcesses=yes\n", false), None);
        assert_eq!(judge(terminal, "ann", "", false), Some(LogoutRisk::ManagerStops));
        assert_eq!(judge(terminal, "ann", "", true), None);
    }
}
