//! `qspool doctor`: what is wrong with this set-up, and the cure for each finding.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use indexmap::IndexSet;

use super::hosts::namesakes;
use crate::client::{Client, ClientError};
use crate::model::config::{GLOBAL, Kind, Mode, Object};
use crate::model::queue::Condition;
use crate::protocol::{self, LinkView, Query, States, WorkersView, request};
use crate::render;
use crate::render::doctor::{self, Finding, Health};
use crate::syntax::config::schema::{Schema, may_submit};
use crate::syntax::{format, join, route};
use crate::sys;
use crate::sys::device_filter::DeviceFilter;
use crate::sys::layout::Layout;
use crate::sys::user::{self, Account};
use crate::sys::{cgroup, file_system, logind};

/// Less free space than this is worth a warning.
const LOW_SPACE: u64 = 100 << 20;

pub fn examine(client: &mut Client) -> Vec<Finding> {
    let mut findings = vec![spool(client)];
    // The rest of these is the master's to say.
    if client.layout.site.is_none() {
        findings.extend(file_system(&client.layout));
        findings.extend(disk(&client.layout));
        findings.push(if client.layout.is_shared() { commands(&client.layout) } else { logout() });
        // A shared spool's runs get their cgroups from root.
        findings.extend((!client.layout.is_shared() || user::uid() == user::ROOT).then(containment));
    }
    findings.push(path());
    findings.extend(shadowed_spool(&client.layout));
    if findings[0].health != Health::Broken {
        findings.extend(
            missing_mailer(client).map(|mailer| {
                Finding::fine("mail", format!("the mailer {mailer} does not exist, so -m sends nothing"))
            }),
        );
        findings.extend(gpus(client));
        findings.extend(work(client).unwrap_or_else(|error| {
            vec![Finding { health: Health::Broken, ..Finding::fine("jobs", error.to_string()) }]
        }));
    }
    findings
}

/// Only the spool's own machine can tell. Any other host's mailer is run there too.
pub fn missing_mailer(client: &mut Client) -> Option<String> {
    let settings = client.objects(Kind::Settings, &[GLOBAL.to_owned()]).ok()?.pop()?;
    let mailer = Schema::of(Kind::Settings).value(&settings, "mailer");
    let is_here = client.layout.site.is_none() && client.relay().is_none();
    (is_here && mailer.starts_with('/') && !std::path::Path::new(mailer).exists()).then(|| mailer.to_owned())
}

fn spool(client: &mut Client) -> Finding {
    let kind = if client.layout.is_shared() { "shared" } else { "personal" };
    let place = match &client.layout.site {
        Some(site) => format!("{} on {} ({kind})", site.folder.display(), site.master),
        None => format!("{} ({kind})", client.layout.folder.display()),
    };
    match client.ask(request::CheckDatabase) {
        Ok(_) => Finding::fine("spool", format!("{place} is whole")),
        Err(ClientError::Refused(why)) if !why.is_absence => {
            Finding::fine("spool", format!("{place} answers; its database was not checked ({why})"))
        }
        Err(error) => Finding { health: Health::Broken, ..Finding::fine("spool", format!("{place}: {error}")) },
    }
}

fn file_system(layout: &Layout) -> Option<Finding> {
    let (mount, folder) = (file_system::mount_of(&layout.folder)?, fs::File::open(&layout.folder).ok()?);
    let finding = |locks: &str| Finding::fine("file system", format!("{}: {locks}", mount.kind));
    let broken = |locks: &str| Finding {
        health: Health::Broken,
        ..finding(locks).cured_by("Mount it with locks, even local ones, or set QSPOOL_ROOT to a folder elsewhere.")
    };
    const ONE_MACHINE: &str = "other machines are refused while one holds the spool";
    Some(match (file_system::locks_exclude(&layout.folder), mount.local_locks) {
        (Err(error), _) if sys::lock::is_unsupported(&error) => broken("it has no flock"),
        (Err(error), _) => finding(&format!("its locks were not tried ({})", sys::describe(&error))),
        (Ok(false), _) => broken("its locks keep nobody out"),
        (Ok(true), _) if file_system::is_local(&folder) => finding("its locks work"),
        (Ok(true), Some(option)) => finding(&format!("its locks work on this machine only ({option}); {ONE_MACHINE}")),
        (Ok(true), None) => finding(&format!("its locks work on this machine; {ONE_MACHINE}")),
    })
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
    let Ok(binary) = fs::canonicalize(layout.programs().join("qspool")) else {
        return Finding::fine("commands", format!("{} has none", layout.programs().display()))
            .cured_by("Run `qspool init --shared`, which puts them there.");
    };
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

fn shadowed_spool(layout: &Layout) -> Option<Finding> {
    let own =
        Layout::of_this_user().filter(|own| layout.site.is_some() && layout.is_shared() && own.database().exists())?;
    let finding =
        Finding::fine("personal spool", format!("commands here use the site, and not your {}", own.folder.display()));
    Some(finding.cured_by("To reach its jobs, set QSPOOL_ROOT to the folder above it. Otherwise remove it."))
}

fn logout() -> Finding {
    let name = Account::own(user::name_from_environment).name;
    match logind::risk(&name) {
        None => Finding::fine("logout", "jobs survive it"),
        Some(logind::LogoutRisk::SessionIsKilled) => {
            Finding::fine("logout", "systemd kills jobs with the session that started them (KillUserProcesses)")
                .cured_by("Run `loginctl enable-linger`, then `systemd-run --user -p KillMode=process qspool serve`.")
        }
        Some(logind::LogoutRisk::ManagerStops) => {
            Finding::fine("logout", "systemd kills jobs when your last session ends")
                .cured_by("Run `loginctl enable-linger`.")
        }
        Some(logind::LogoutRisk::Unknown) => {
            Finding::fine("logout", "it is not known whether systemd lets jobs survive it")
                .cured_by("Log out once while a job runs, or look for KillUserProcesses in /etc/systemd/logind.conf.")
        }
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

/// Only the spool's owner can tell, and only for this machine.
fn gpus(client: &mut Client) -> Option<Finding> {
    let (status, all) = (client.ask(request::Scheduler).ok()?, client.ask(request::Gpus).ok()?);
    let count = all.iter().filter(|gpu| gpu.host == status.host).count();
    if count == 0 || client.layout.site.is_some() || (status.shared && user::uid() != user::ROOT) {
        return None;
    }
    let obstacle = if user::uid() != user::ROOT {
        Some("only root can bar them".to_owned())
    } else if cgroup::usable_parent().is_none() {
        Some("jobs get no cgroup".to_owned())
    } else {
        DeviceFilter::load(&[])
            .err()
            .map(|error| format!("the kernel refuses a device filter: {}", sys::describe(&error)))
    };
    Some(Finding::fine(
        "gpus",
        match obstacle {
            None => format!("{count} here; a job can open only its own, unless execd_params turns that off"),
            Some(obstacle) => format!("{count} here; a job could open another's, since {obstacle}"),
        },
    ))
}

fn path() -> Finding {
    let ours = std::env::current_exe().and_then(fs::canonicalize).ok();
    match sys::find_program("qsub") {
        None => Finding::fine("path", "there is no qsub on PATH")
            .cured_by("Run `qspool install`, and put the folder that it names on PATH."),
        Some(found) if fs::canonicalize(&found).ok() == ours => {
            Finding::fine("path", format!("qsub is {}", found.display()))
        }
        Some(other) => Finding::fine("path", format!("another qsub comes first on PATH: {}", other.display()))
            .cured_by("Run `qspool install`, and put the folder that it names earlier on PATH."),
    }
}

fn work(client: &mut Client) -> Result<Vec<Finding>, ClientError> {
    let listing = client.list(Query {
        users: vec!["*".to_owned()],
        states: States::live(),
        with_instances: true,
        ..Query::default()
    })?;
    let mut findings = Vec::new();
    let mut report = |topic, fine: &str, found: Vec<String>, problem: &str, cure| {
        findings.push(match first_few(&found) {
            None => Finding::fine(topic, fine),
            Some(listed) => Finding::fine(topic, format!("{problem}: {listed}")).cured_by(cure),
        });
    };
    let explained = |condition| {
        listing.instances.iter().flat_map(move |view| {
            view.explanations
                .iter()
                .filter(move |(which, _)| *which == condition)
                .map(move |(_, why)| (&view.name, why))
        })
    };
    let (links, scheduler) = (client.ask(request::LinkedHosts)?, client.scheduler()?);
    let logins =
        links.iter().filter(|link| link.is_login).filter_map(|link| Some((&link.host, link.unreachable.as_ref()?)));
    let hosts = explained(Condition::UNREACHABLE).map(|(name, why)| (&name.host, why)).chain(logins);
    let unreachable: IndexSet<_> = hosts.map(|(host, why)| format!("{host} ({why})")).collect();
    report(
        "hosts",
        "all can be reached",
        unreachable.into_iter().collect(),
        "unreachable",
        "Mend the way there, or run `qspool host remove HOST`.",
    );
    let WorkersView { workers, streaks } = client.ask(request::Workers)?;
    if !workers.is_empty() || !streaks.is_empty() {
        let stuck = workers.iter().filter(|worker| worker.is_stuck());
        report(
            "workers",
            "none has failed lately",
            streaks.iter().map(render::workers::streak).chain(stuck.map(render::workers::sentence)).collect(),
            "in trouble",
            "Mend the cause. Giving `qspool host add` other options for workers ends the pause.",
        );
    }
    let mut behind = Vec::from_iter(
        scheduler
            .is_replaced
            .then(|| format!("the dispatcher on {} (it runs a binary that has been replaced)", scheduler.host)),
    );
    behind.extend(
        links.iter().filter_map(|link| Some(format!("{} ({})", link.host, doctor::lag(link.behind.as_ref()?)))),
    );
    let mut versions = Finding::fine("versions", format!("all is {}", protocol::release()));
    if !behind.is_empty() {
        versions = Finding::fine("versions", format!("behind: {}", behind.join("; "))).cured_by(
            "Install the new qspool over the old one there; a host follows by itself. Restart the dispatcher.",
        );
    }
    let in_error = explained(Condition::ERROR).map(|(name, why)| format!("{name} ({why})")).collect();
    report(
        "queues",
        "none is in the error state",
        in_error,
        "in the error state",
        "Mend the cause, then run `qmod -cq QUEUE`.",
    );
    let hopeless = client.ask(request::Hopeless)?.iter().map(ToString::to_string).collect();
    report("jobs", "each can run in time", hopeless, "these can never run", "`qspool why JOB` says what to change.");
    let parked = listing.rows.iter().filter(|row| row.error.is_some()).map(|row| row.job.to_string()).collect();
    report(
        "errors",
        "no job is in the error state",
        parked,
        "jobs in the error state",
        "`qspool why JOB` names the cause; then run `qmod -cj JOB`.",
    );
    findings.push(versions);
    if let Some(names) = first_few(&Vec::from_iter(namesakes(&links).iter().map(|names| names.join(" ")))) {
        findings.push(
            Finding::fine("names", format!("these hosts are one machine, and each has slots of its own: {names}"))
                .cured_by("Unless you meant that, run `qspool host remove HOST` for all but one."),
        );
    }
    if scheduler.shared {
        findings.extend(rights(client, &links)?);
    }
    if scheduler.pid.is_none() && client.layout.service_mark().exists() {
        findings.push(
            Finding::fine("service", "it is not running, so no job starts and users get no answer")
                .cured_by("Run `systemctl start qspool`, or `qspool init --shared` to do without a service."),
        );
    }
    if scheduler.mode == Mode::Manual {
        findings.push(
            Finding::fine("scheduler", "it is in manual mode, so nothing starts by itself")
                .cured_by("Unless you meant that, run `qspool scheduler auto`."),
        );
    }
    Ok(findings)
}

/// Of a shared spool's other hosts.
fn rights(client: &mut Client, links: &[LinkView]) -> Result<Vec<Finding>, ClientError> {
    let mut findings = Vec::new();
    let settings = client.objects(Kind::Settings, &[GLOBAL.to_owned()])?;
    let admits_root = |global| Schema::of(Kind::Settings).value(global, "min_uid").parse() == Ok(user::ROOT);
    if links.iter().any(|link| !link.is_admin) && settings.iter().any(admits_root) {
        findings.push(
            Finding::fine("root", "root on a host that is no administrative one can run jobs as root on other hosts")
                .cured_by("Unless root needs jobs, set min_uid and min_gid with `qconf -mconf`."),
        );
    }
    let (own, config) = (client.ask(request::Scheduler)?.host, client.config()?);
    let nodes = links
        .iter()
        .filter(|link| link.is_admin && link.is_over_ssh && !link.is_login && link.host != own)
        .map(|link| link.host.clone());
    if let Some(nodes) = first_few(&Vec::from_iter(nodes)) {
        findings.push(
            Finding::fine("admin hosts", format!("root on these nodes is a manager of the site: {nodes}"))
                .cured_by("Unless their jobs or their root need that, run `qconf -dh HOST`."),
        );
    }
    let is_login =
        |host: &&Object| host.name != own && may_submit(host) && config.get(Kind::Host, &host.name).is_none();
    let wayless = config.sorted(Kind::SubmitHost).into_iter().filter(is_login).filter(|host| route::of(host).is_none());
    if let Some(hosts) = first_few(&Vec::from_iter(wayless.map(|host| host.name.clone())))
        && links.iter().any(|link| link.is_over_ssh)
    {
        findings.push(
            Finding::fine("submit hosts", format!("commands on these do not reach this spool: {hosts}"))
                .cured_by("Run `qspool host add HOST --via ssh --login`, or `qconf -ds HOST`."),
        );
    }
    Ok(findings)
}

/// `None` if there are none.
fn first_few(found: &[String]) -> Option<String> {
    let more = found.len().checked_sub(6).map_or(String::new(), |rest| format!(" and {} more", rest + 1));
    (!found.is_empty()).then(|| join(found.iter().take(5), "; ") + &more)
}
