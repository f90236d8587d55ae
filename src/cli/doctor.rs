//! `qspool doctor`: what is wrong with this set-up, and the cure for each finding.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::client::{Client, ClientError};
use crate::protocol::Request;
use crate::render::doctor::{Finding, Health};
use crate::syntax::format;
use crate::sys::layout::Layout;
use crate::sys::user::{self, Account};
use crate::sys::{cgroup, session};

/// Less free space than this is worth a warning.
const LOW_SPACE: u64 = 100 << 20;

pub fn examine(client: &mut Client) -> Vec<Finding> {
    let mut findings = vec![spool(client)];
    findings.extend(disk(&client.layout));
    if client.layout.is_shared() {
        findings.push(commands(&client.layout));
    } else {
        findings.push(logout());
    }
    // A shared spool's runs get their cgroups from root.
    findings.extend((!client.layout.is_shared() || user::uid() == user::ROOT).then(containment));
    findings
}

fn spool(client: &mut Client) -> Finding {
    let kind = if client.layout.is_shared() { "shared" } else { "personal" };
    let place = format!("{} ({kind})", client.layout.folder.display());
    match client.call(Request::CheckDatabase) {
        Ok(_) => Finding::fine("spool", format!("{place} is whole")),
        Err(ClientError::Refused(_)) => Finding::fine("spool", format!("{place} answers")),
        Err(error) => Finding { health: Health::Broken, ..Finding::fine("spool", format!("{place}: {error}")) },
    }
}

fn disk(layout: &Layout) -> Option<Finding> {
    let free = fs2::available_space(&layout.folder).ok()?;
    let finding = Finding::fine("disk", format!("{} is free", format::size(free as f64, 1)));
    Some(if free < LOW_SPACE {
        finding.cured_by("Make room: while the disk is full, no job is taken or started.")
    } else {
        finding
    })
}

fn commands(layout: &Layout) -> Finding {
    let binary = fs::canonicalize(layout.programs().join("qspool")).unwrap_or_default();
    let is_closed =
        |path: &&Path| !fs::metadata(path).is_ok_and(|found| found.mode() & 0o001 != 0 && found.uid() == user::ROOT);
    match binary.ancestors().find(is_closed) {
        None => Finding::fine("commands", format!("every user can run {}", binary.display())),
        Some(path) => {
            Finding::fine("commands", format!("{} is not root's, or is closed to other users", path.display()))
                .cured_by("Copy qspool to /usr/local/bin, run `qspool install` from there, and restart the dispatcher.")
        }
    }
}

fn logout() -> Finding {
    let name = Account::own(user::name_from_environment).name;
    match session::peril(&name) {
        None => Finding::fine("logout", "jobs survive it"),
        Some(session::Peril::SessionIsKilled) => {
            Finding::fine("logout", "systemd kills jobs with the session that started them (KillUserProcesses)")
                .cured_by("Run `loginctl enable-linger`, then `systemd-run --user -p KillMode=process qspool serve`.")
        }
        Some(session::Peril::ManagerStops) => Finding::fine("logout", "systemd kills jobs when your last session ends")
            .cured_by("Run `loginctl enable-linger`."),
    }
}

fn containment() -> Finding {
    Finding::fine(
        "containment",
        match cgroup::usable_parent() {
            Some(parent) => format!("each job gets a cgroup below {}", parent.display()),
            None => "no cgroup can be had, so each job's shepherd keeps track of its processes".to_owned(),
        },
    )
}
