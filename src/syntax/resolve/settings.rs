//! The cluster's settings, a host's own, and the scheduler's.

use std::time::Duration;

use super::fields::{Fields, global};
use super::{Resolved, parameters};
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Kind, Object};
use crate::model::dialect::Dialect;
use crate::model::settings::{HostSettings, Policy, ProcessResource, Settings, TicketPolicy, UnknownUsers, Weights};
use crate::syntax::items;

pub fn resolve(config: &Config, cluster: &mut Cluster) -> Resolved<()> {
    cluster.settings = settings(&Fields::of(config, Kind::Settings, &global(config, Kind::Settings)))?;
    cluster.policy = policy(&Fields::of(config, Kind::Scheduler, &global(config, Kind::Scheduler)), cluster)?;
    let users = cluster.users.values().map(|user| user.entitled);
    let mut holders = users
        .chain(cluster.projects.values().map(|project| project.entitled))
        .chain(cluster.user_sets.values().map(|set| set.entitled));
    let tickets = &cluster.policy.tickets;
    cluster.gives_tickets =
        tickets.functional > 0.0 || tickets.share_tree > 0.0 || holders.any(|entitled| entitled.overriding > 0.0);
    Ok(())
}

pub fn is_lenient(settings: &Object) -> bool {
    Fields::of(&Config::default(), Kind::Settings, settings).parameter("qmaster_params", "QSPOOL_LENIENT") == Some(true)
}

pub fn dialect(settings: &Object) -> Dialect {
    parameters::dialect(&Fields::of(&Config::default(), Kind::Settings, settings)).unwrap_or_default()
}

fn settings(fields: &Fields<'_>) -> Resolved<Settings> {
    fields.references("auto_user_default_project", Kind::Project)?;
    let switch = |name| fields.parameter("qmaster_params", name).unwrap_or(false);
    Ok(Settings {
        access: fields.access()?,
        dialect: dialect(fields.object),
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
        unknown_users: match fields.text("enforce_user").to_ascii_lowercase().as_str() {
            "auto" => UnknownUsers::Added,
            "true" => UnknownUsers::Refused,
            _ => UnknownUsers::Allowed,
        },
        max_advance_reservations: fields.limit("max_advance_reservations")?,
        verifier: fields.optional("jsv_url"),
        alterable: items(fields.text("jsv_allowed_mod")).map(str::to_owned).collect(),
        load_report_interval: fields.duration("load_report_time")?.max(Duration::from_secs(1)),
        max_unheard: fields.duration("max_unheard")?,
        kills_on_unknown_hosts: switch("ENABLE_RESCHEDULE_KILL"),
        reschedules_for_any_host: switch("ENABLE_RESCHEDULE_SLAVE"),
        forbid_reschedule: switch("FORBID_RESCHEDULE"),
        forbid_application_error: switch("FORBID_APPERROR"),
        statistics_window: parameters::statistics_window(fields).unwrap_or_default(),
        history: parameters::history(fields).unwrap_or_default(),
        end_command_time: parameters::end_command_time(fields).unwrap_or(parameters::USUAL_END_COMMAND_TIME),
        exempt_queues: fields.names("qmaster_params", "EXCLUSIVE_EXEMPT_QUEUES"),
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
        load_sensors: items(fields.text("load_sensor")).map(str::to_owned).collect(),
        use_cgroups: parameters::uses_cgroups(&fields),
        constrains_gpus: parameters::constrains_gpus(&fields).unwrap_or(true),
        process_limits: ProcessResource::ALL
            .into_iter()
            .filter_map(|resource| parameters::process_limit(&fields, resource).ok()?)
            .collect(),
        reschedule_unknown: Some(fields.duration("reschedule_unknown")?).filter(|time| !time.is_zero()),
        accounts_reserved: fields.parameter("execd_params", "ACCT_RESERVED_USAGE").unwrap_or(false),
        shares_reserved: fields.parameter("execd_params", "SHARETREE_RESERVED_USAGE").unwrap_or(false),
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
        load_adjustments: fields.values("job_load_adjustments", &cluster.complexes)?,
        adjustment_decay: fields.duration("load_adjustment_decay_time")?.max(Duration::from_millis(1)),
        tickets: tickets(fields)?,
        fair_share: parameters::fair_share(fields).unwrap_or_default(),
        preemption: parameters::preemption(fields).unwrap_or_default(),
        cache_delay: parameters::cache_delay(fields).unwrap_or(parameters::USUAL_CACHE_DELAY),
        max_reservations: fields.number("max_reservation")?,
        backfill: parameters::backfill(fields).unwrap_or_default(),
        default_duration: fields.duration("default_duration")?,
        duration_offset: parameters::duration_offset(fields).unwrap_or(parameters::USUAL_DURATION_OFFSET),
        weights: Weights {
            priority: fields.number("weight_priority")?,
            urgency: fields.number("weight_urgency")?,
            ticket: fields.number("weight_ticket")?,
            waiting_time: fields.number("weight_waiting_time")?,
            deadline: fields.number("weight_deadline")?,
        },
    })
}

fn tickets(fields: &Fields<'_>) -> Resolved<TicketPolicy> {
    let weight = |name| {
        let text = fields.setting("usage_weight_list", name).unwrap_or("0");
        text.parse()
            .ok()
            .filter(|weight: &f64| weight.is_finite() && *weight >= 0.0)
            .ok_or_else(|| fields.error("usage_weight_list", format!("\"{text}\" is not a weight")))
    };
    Ok(TicketPolicy {
        functional: fields.number("weight_tickets_functional")?,
        share_tree: fields.number("weight_tickets_share")?,
        user_weight: fields.number("weight_user")?,
        project_weight: fields.number("weight_project")?,
        department_weight: fields.number("weight_department")?,
        job_weight: fields.number("weight_job")?,
        splits_functional: fields.truth("share_functional_shares")?,
        splits_override: fields.truth("share_override_tickets")?,
        compensation: fields.number("compensation_factor")?,
        half_life: fields.limit("halftime")?.map(|hours| Duration::from_secs(u64::from(hours) * 3600)),
        usage_weights: [weight("cpu")?, weight("mem")?, weight("io")?, weight("wallclock")?],
    })
}
