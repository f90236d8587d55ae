//! Which link leads to a host, and where runs keep their files there.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::model::run::Run;
use crate::model::worker::Worker;
use crate::protocol::LOCAL_LINK;
use crate::state::Spool;
use crate::sys::layout::Layout;

/// Those that runs depend on, and with `all`, every host's.
pub fn links(spool: &Spool, all: bool) -> BTreeSet<String> {
    if spool.site.is_copy() {
        return BTreeSet::new();
    }
    let mut links = BTreeSet::new();
    if all {
        links.extend(spool.cluster().linked_hosts().map(String::as_str));
    }
    links.extend(spool.cluster().linked_hosts().map(String::as_str).filter(|host| spool.site.is_unheard(host)));
    links.extend(spool.workers.iter().map(|worker| worker.host.as_str()));
    for run in spool.runs.iter() {
        links.extend(links_of(spool, run));
    }
    let mut names = BTreeSet::new();
    names.extend(links.into_iter().map(str::to_owned));
    names.extend(spool.workers.iter().filter(|worker| worker.has_link()).map(Worker::link));
    names
}

/// Whether some run or worker depends on this link.
pub(super) fn is_needed(spool: &Spool, link: &str) -> bool {
    runs_needing(spool, link).next().is_some() || spool.workers.on(link).next().is_some()
}

/// They would end with the link.
pub(super) fn may_carry_tasks(spool: &Spool, link: &str) -> bool {
    runs_needing(spool, link).any(|run| is_tight(spool, run))
}

fn is_tight(spool: &Spool, run: &Run) -> bool {
    spool.cluster().environment_of(&run.grant).is_some_and(|environment| environment.is_tight)
}

pub(super) fn runs_needing<'a>(spool: &'a Spool, link: &'a str) -> impl Iterator<Item = &'a Run> {
    let anywhere = (link == LOCAL_LINK).then(|| spool.runs.iter()).into_iter().flatten();
    anywhere.chain(spool.runs.using(link)).filter(move |run| links_of(spool, run).any(|other| other == link))
}

/// That of its script's host, and those through which it may start parallel tasks.
pub(super) fn links_of<'a>(spool: &'a Spool, run: &'a Run) -> impl Iterator<Item = &'a str> {
    let for_tasks = is_tight(spool, run).then(|| run.grant.shares().map(|share| link_to(spool, &share.instance.host)));
    run.remote.is_some().then(|| run.host()).into_iter().chain(for_tasks.into_iter().flatten())
}

pub(super) fn link_to<'a>(spool: &Spool, host: &'a str) -> &'a str {
    if spool.cluster().host(host).is_some_and(|host| host.route.is_some()) { host } else { LOCAL_LINK }
}

/// Slurm's nodes share the spool's file system, and other hosts have folders of their own.
pub(super) fn folder_for(spool: &Spool, name: &str) -> Option<PathBuf> {
    let base = match &spool.cluster().route_to(name)?.folder {
        Some(folder) => PathBuf::from(folder),
        None if has_own_scheduler(spool, name) => spool.layout().folder.join("spool"),
        None => PathBuf::from("/var/tmp"),
    };
    Some(base.join(format!("qspool-{:016x}-{name}", spool.header.id())))
}

pub(super) fn has_own_scheduler(spool: &Spool, name: &str) -> bool {
    spool.cluster().host(name).is_some_and(|host| host.capabilities().has_own_scheduler)
}

/// In Slurm each run or worker has a remote run folder of its own, which is its owner's.
pub(super) fn layout_for(spool: &Spool, run: &Run) -> Layout {
    if let Some(resources) = run.grant.worker.and_then(|id| spool.workers.get(id)?.resources.as_ref()) {
        return Layout::remote(resources.folder.as_ref());
    }
    let Some(folder) = folder_for(spool, link_to(spool, run.host())) else { return spool.layout().clone() };
    match &run.remote {
        Some(remote) if has_own_scheduler(spool, run.host()) => Layout::remote(&folder.join(remote.name(run.id))),
        _ => Layout::remote(&folder),
    }
}
