//! What a manager sets besides the objects: the scheduler's mode, usage, statistics and cache sampling.

use crate::model::config::{Kind, Mode};
use crate::ops::context::Context;
use crate::ops::{OpResult, deny, events};
use crate::protocol::{Denial, Happened, Notice, Report, request};
use crate::render::events::Happening;
use crate::state::{SamplerState, Spool};
use crate::sys::resctrl::Resctrl;

pub(in crate::ops) fn set_mode(
    spool: &mut Spool,
    cx: &Context,
    request::SetMode(mode): &request::SetMode,
) -> OpResult<Report> {
    if *mode == Mode::Auto && spool.header.mode() == Mode::Manual {
        check_hosts_are_heard(spool)?;
    }
    if *mode != spool.header.mode() {
        events::record(spool, cx, Happening::ModeSet(*mode));
    }
    spool.set_mode(*mode);
    Ok(cx.report(spool, Vec::new()))
}

/// No job may start from a backup while it may be running on a host that has yet to say so.
pub(in crate::ops) fn check_hosts_are_heard(spool: &Spool) -> OpResult {
    let cluster = spool.cluster();
    if spool.site.is_copy() && cluster.hosts.iter().any(|host| host.route.is_some()) {
        return deny(Denial::BackupNotAdopted);
    }
    let mut unheard = Vec::new();
    for host in cluster.hosts.iter().filter(|host| spool.site.is_unheard(&host.name)) {
        let mut instances = cluster.instances.iter().filter(|instance| instance.name.host == host.name);
        if instances.any(|instance| !spool.queues.is_disabled(&instance.name)) {
            unheard.push(host.name.clone());
        }
    }
    if unheard.is_empty() { Ok(()) } else { deny(Denial::HostsUnheard(unheard)) }
}

pub(in crate::ops) fn clear_usage(
    spool: &mut Spool,
    cx: &Context,
    request::ClearUsage(users): &request::ClearUsage,
) -> OpResult<Report> {
    spool.clear_usage(users);
    events::record(spool, cx, Happening::UsageCleared(users));
    let mut notices = Vec::new();
    for kind in [Kind::User, Kind::Project] {
        for object in spool.config.objects().sorted(kind) {
            if users.is_empty() || (kind == Kind::User && users.contains(&object.name)) {
                notices.push(Notice::Object { kind, name: object.name.clone(), happened: Happened::Modified });
            }
        }
    }
    Ok(cx.report(spool, notices))
}

pub(in crate::ops) fn reset_statistics(
    spool: &mut Spool,
    cx: &Context,
    _: &request::ResetStatistics,
) -> OpResult<Report> {
    spool.reset_statistics();
    events::record(spool, cx, Happening::StatisticsReset);
    Ok(cx.report(spool, Vec::new()))
}

/// Rows and estimates stay when it is turned off.
pub(in crate::ops) fn set_sampling(
    spool: &mut Spool,
    cx: &Context,
    request::SetSampling(wanted): &request::SetSampling,
) -> OpResult<Report> {
    if wanted.as_ref().is_some_and(|sampling| !(0.05..=120.0).contains(&sampling.interval.as_secs_f64())) {
        return deny(Denial::BadSamplingInterval);
    }
    if let Some(old) = spool.cache.sampling().filter(|old| wanted.as_ref() != Some(old))
        && let Ok(resctrl) = Resctrl::find(old)
    {
        resctrl.remove_units(&[]);
    }
    events::record(spool, cx, Happening::CacheSampling { is_on: wanted.is_some() });
    let old = spool.cache.sampler().clone();
    spool.set_sampler(SamplerState {
        is_on: wanted.is_some(),
        sampling: wanted.clone().unwrap_or(old.sampling),
        ..old
    })?;
    Ok(cx.report(spool, Vec::new()))
}

pub(in crate::ops) fn set_footprints(
    spool: &mut Spool,
    cx: &Context,
    request::SetFootprints(footprints): &request::SetFootprints,
) -> OpResult<Report> {
    spool.set_footprints(footprints)?;
    Ok(cx.report(spool, Vec::new()))
}
