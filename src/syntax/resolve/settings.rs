//! The cluster's settings, a host's own, and the scheduler's.

use std::time::Duration;

use super::Resolved;
use super::fields::Fields;
use crate::model::cluster::Cluster;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::settings::{HostSettings, Policy, Settings, Weights};
use crate::syntax::items;

pub fn global(config: &Config, kind: Kind) -> Object {
    config.get(kind, GLOBAL).cloned().unwrap_or_else(|| Object::named(GLOBAL))
}

pub fn resolve(config: &Config, cluster: &mut Cluster) -> Resolved<()> {
    cluster.settings = settings(&Fields::of(config, Kind::Settings, &global(config, Kind::Settings)))?;
    cluster.policy = policy(&Fields::of(config, Kind::Scheduler, &global(config, Kind::Scheduler)), cluster)?;
    Ok(())
}

pub fn is_lenient(settings: &Object) -> bool {
    Fields::of(&Config::default(), Kind::Settings, settings).parameter("qmaster_params", "QSPOOL_LENIENT") == Some(true)
}

fn settings(fields: &Fields<'_>) -> Resolved<Settings> {
    let switch = |name| fields.parameter("qmaster_params", name).unwrap_or(false);
    Ok(Settings {
        access: fields.access()?,
        enforce_project: fields.truth("enforce_project")?,
        min_uid: fields.number("min_uid")?,
        min_gid: fields.number("min_gid")?,
        login_shells: items(fields.text("login_shells")).map(str::to_owned).collect(),
        max_running_tasks: fields.limit("max_aj_instances")?,
        max_array_tasks: fields.limit("max_aj_tasks")?,
        max_user_jobs: fields.limit("max_u_jobs")?,
        max_jobs: fields.limit("max_jobs")?,
        finished_jobs: fields.number("finished_jobs")?,
        accounting: fields.parameter("reporting_params", "accounting").unwrap_or(true),
        lenient: is_lenient(fields.object),
        forbid_reschedule: switch("FORBID_RESCHEDULE"),
        forbid_application_error: switch("FORBID_APPERROR"),
    })
}

pub fn for_host(config: &Config, host: &str) -> Resolved<HostSettings> {
    let mut merged = global(config, Kind::Settings);
    if let Some(own) = config.get(Kind::Settings, host) {
        merged.name.clone_from(&own.name);
        merged.fields.extend(own.fields.clone());
    }
    let fields = Fields::of(config, Kind::Settings, &merged);
    Ok(HostSettings {
        mailer: fields.text("mailer").to_owned(),
        prolog: fields.command("prolog")?,
        epilog: fields.command("epilog")?,
    })
}

fn policy(fields: &Fields<'_>, cluster: &Cluster) -> Resolved<Policy> {
    Ok(Policy {
        interval: fields.duration("schedule_interval")?.max(Duration::from_secs(1)),
        profile: fields.parameter("params", "PROFILE").unwrap_or(false),
        job_info: !fields.text("schedd_job_info").eq_ignore_ascii_case("false"),
        max_running_per_user: fields.limit("maxujobs")?,
        sort_by_sequence: fields.text("queue_sort_method") == "seqno",
        load_formula: fields.formula("load_formula", &cluster.complexes, fields.text("load_formula"))?,
        weights: Weights {
            priority: fields.number("weight_priority")?,
            urgency: fields.number("weight_urgency")?,
            ticket: fields.number("weight_ticket")?,
            waiting_time: fields.number("weight_waiting_time")?,
            deadline: fields.number("weight_deadline")?,
        },
    })
}
