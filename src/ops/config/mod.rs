//! Changing the configuration. A change is made to a copy, which must resolve and suit the jobs.

mod checks;
mod draft;
mod gpus;
mod host_names;
mod hosts;
mod import;
mod policies;
mod shortcuts;
mod submit_hosts;

pub(super) use gpus::{find_gpus, find_visible_gpus, offer_agents_gpus};
pub(super) use host_names::known_name;
pub(super) use import::{import, import_history};
pub(super) use policies::{
    check_hosts_are_heard, clear_usage, reset_statistics, set_footprints, set_mode, set_sampling,
};

use self::draft::Draft;
use super::context::Context;
use super::{Failure, OpResult, deny, events};
use crate::model::aliases::RESERVED_MEMORY;
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Kind, Object};
use crate::model::settings::UnknownUsers;
use crate::protocol::{Change, Denial, Notice, Rank, Report, Warning, request};
use crate::state::Spool;
use crate::syntax::config::object::check_name;
use crate::syntax::config::{automatic_users, fresh, share_tree};
use crate::syntax::items;
use crate::syntax::resolve::{check_parameters, resolve_in};

pub(super) fn configure(
    spool: &mut Spool,
    cx: &Context,
    request::Configure(change): &request::Configure,
) -> OpResult<Report> {
    cx.await_plans(spool)?;
    let owner = spool.header.owner().clone();
    match change {
        Change::Remove(Kind::Manager, names) if names.contains(&owner.name) => {
            return deny(Denial::OwnerMustManage(owner.name.clone()));
        }
        Change::Everything(objects) => check_jobs_keep_a_queue(spool, objects)?,
        _ => {}
    }
    let mut draft = Draft {
        config: spool.config.objects().clone(),
        notices: Vec::new(),
        master: spool.header.host().to_owned(),
        is_shared: spool.header.is_shared(),
    };
    let mut settled = change.clone();
    host_names::settle(&mut settled, &draft.config, spool.naming());
    shortcuts::expand(&mut settled, &spool.cluster().complexes);
    let may_name_new_hosts = matches!(
        settled,
        Change::Add(kind, _) | Change::Modify(kind, _) | Change::Edit { kind, .. } if matches!(kind, Kind::Queue | Kind::HostGroup)
    );
    let (added, environment) = match &settled {
        Change::AddHost { name, environment, .. } => (vec![name.clone()], environment.clone()),
        Change::AddHosts { hosts, environment, .. } => {
            (hosts.iter().map(|host| host.name.clone()).collect(), environment.clone())
        }
        _ => Default::default(),
    };
    draft.apply(settled)?;
    fresh::add_gpu_complex_if_offered(&mut draft.config);
    if may_name_new_hosts {
        describe_listed_hosts(spool, cx, &mut draft.config)?;
    }
    // It stays for as long as anything names it.
    let leaner = fresh::without_reserved_memory(&draft.config);
    match leaner.map(|config| change_config(spool, cx, config)) {
        None | Some(Err(Failure::Denied(_))) => change_config(spool, cx, draft.config)?,
        Some(outcome) => {
            outcome?;
            draft.notices.retain(
                |notice| !matches!(notice, Notice::Object { kind: Kind::Complex, name, .. } if name == RESERVED_MEMORY),
            );
        }
    }
    // The home and credentials of another user, or on another machine, would be of no use to the owner's `ssh` here.
    if cx.caller.uid == owner.uid && cx.caller.host.is_none() && !environment.is_empty() {
        for name in &added {
            spool.hosts.set_ssh_environment(&spool.store, name, &environment)?;
        }
    }
    Ok(cx.report(spool, draft.notices))
}

/// A machine becomes an execution host by standing in a `hostlist`, as set-up scripts expect. Jobs go there only once
/// `qspool host add` has given it a way.
fn describe_listed_hosts(spool: &Spool, cx: &Context, config: &mut Config) -> OpResult {
    /// More than these are a mistake sooner than a rack, and would keep the name service busy.
    const MOST_NEW_HOSTS: usize = 1000;
    let lists = [Kind::HostGroup, Kind::Queue].into_iter().flat_map(|kind| config.all(kind));
    let listed = lists.flat_map(|object| object.fields.get("hostlist")).flat_map(|list| items(list));
    let is_new = |name: &&str| !name.starts_with('@') && config.get(Kind::Host, name).is_none();
    let is_valid = |name: &&str| check_name(Kind::Host, name).is_ok();
    let names = Vec::from_iter(listed.filter(is_new).filter(is_valid).take(MOST_NEW_HOSTS).map(str::to_owned));
    for (name, resolves) in names.iter().zip(spool.lookups.resolvable(&names, cx.received)?) {
        if resolves {
            config.put(Kind::Host, Object::named(name));
        }
    }
    Ok(())
}

/// Makes these objects the configuration and logs that as the caller's doing, unless it is refused.
fn change_config(spool: &mut Spool, cx: &Context, objects: Config) -> OpResult {
    let old = replace_config(spool, objects)?;
    events::record_configuration(spool, cx, &old);
    Ok(())
}

/// The same for what follows by itself. Returns the old objects.
pub(super) fn replace_config(spool: &mut Spool, mut objects: Config) -> OpResult<Config> {
    let cluster = checked(spool, &mut objects)?;
    Ok(spool.set_config(objects, cluster)?)
}

/// What the objects resolve to, if they could become the configuration.
fn checked(spool: &Spool, objects: &mut Config) -> OpResult<Cluster> {
    share_tree::follow_projects(objects);
    let old = spool.config.objects();
    let resolved = resolve_in(objects, spool.cluster().surroundings.clone());
    let cluster = resolved
        .and_then(|cluster| check_parameters(old, objects).map(|()| cluster))
        .map_err(|error| Denial::BadConfiguration(error.after_change_of(old)))?;
    checks::check(spool, objects, &cluster)?;
    Ok(cluster)
}

fn check_jobs_keep_a_queue(spool: &Spool, objects: &[(Kind, Object)]) -> OpResult {
    let has_none = !spool.jobs.is_empty() && objects.iter().all(|(kind, _)| *kind != Kind::Queue);
    if has_none { deny(Denial::NoQueueForJobs) } else { Ok(()) }
}

/// Others than managers only hear that they could not make the change, since the check takes its time.
pub(super) fn check_whole(
    spool: &mut Spool,
    cx: &Context,
    request::CheckConfig(objects): &request::CheckConfig,
) -> OpResult<Report> {
    if cx.caller.rank < Rank::Manager {
        return Ok(cx.report(spool, vec![Warning::OnlyManagersApply.into()]));
    }
    check_jobs_keep_a_queue(spool, objects)?;
    checked(spool, &mut objects.iter().cloned().collect())?;
    Ok(cx.report(spool, Vec::new()))
}

/// The user object that this user's first submission adds, if it adds one.
pub(super) fn automatic_user(spool: &Spool, name: &str) -> Option<Object> {
    let cluster = spool.cluster();
    let is_due = cluster.settings.unknown_users == UnknownUsers::Added && !cluster.users.contains_key(name);
    // Grid Engine would remove the user at that time. Here it only marks the user as automatic.
    is_due.then(|| {
        automatic_users::automatic_user(spool.config.objects(), name, &(spool.now().seconds() + 86_400).to_string())
    })
}
