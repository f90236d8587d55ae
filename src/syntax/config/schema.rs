//! Each kind of object's fields, in the order in which they are shown, with their defaults.

use super::shape::PerHost;
use super::shape::Shape::{self, Bool, Choice, CommaNames, Count, Integer, Memory, Names, Pairs, Real, Text, Time};
use crate::model::collections::SortIndirectly;
use crate::model::config::{Kind, Object};
use crate::syntax::items;

pub struct Schema {
    pub kind: Kind,
    /// As in "added to project list".
    pub noun: &'static str,
    /// The key of the line that holds the object's name, if it has one.
    pub name_key: Option<&'static str>,
    /// The column in which values begin; none means after one blank.
    pub column: usize,
    pub fields: &'static [Field],
    /// Keys that other versions of Grid Engine have, and that are dropped with a notice.
    pub foreign: &'static [&'static str],
}

/// A field's name, its default and its shape.
pub struct Field(pub &'static str, pub &'static str, pub Shape);

/// How jobs reach a host. `qconf` neither shows nor changes it.
pub const VIA: &str = "via";
/// `qconf -ds` turns it off for a login host, which keeps its `via` and so its place in the site.
pub const MAY_SUBMIT: &str = "may_submit";

pub fn may_submit(submit_host: &Object) -> bool {
    Schema::of(Kind::SubmitHost).value(submit_host, MAY_SUBMIT) == "TRUE"
}

impl Schema {
    pub fn of(kind: Kind) -> Schema {
        let schema = |noun, name_key, column, fields, foreign| Schema { kind, noun, name_key, column, fields, foreign };
        match kind {
            Kind::Settings => schema("configuration", None, 29, SETTINGS, FOREIGN_SETTINGS),
            Kind::Scheduler => schema("scheduler configuration", None, 34, SCHEDULER, FOREIGN_SCHEDULER),
            Kind::Complex => {
                schema("complex entry", Some("name"), 12, COMPLEX, &["aapre", "affinity", "do_report", "is_static"])
            }
            Kind::Host => schema("exechost", Some("hostname"), 22, HOST, FOREIGN_HOST),
            Kind::HostGroup => schema("host group", Some("group_name"), 0, &[Field("hostlist", "NONE", Names)], &[]),
            Kind::UserSet => schema("userset", Some("name"), 8, USER_SET, &[]),
            Kind::Project => schema("project", Some("name"), 0, PROJECT, FOREIGN_USAGE),
            Kind::User => schema("user", Some("name"), 0, USER, FOREIGN_USAGE),
            Kind::Calendar => schema(
                "calendar",
                Some("calendar_name"),
                17,
                &[Field("year", "NONE", Text), Field("week", "NONE", Text)],
                &[],
            ),
            Kind::Environment => schema("parallel environment", Some("pe_name"), 19, ENVIRONMENT, FOREIGN_ENVIRONMENT),
            Kind::Queue => schema("cluster queue", Some("qname"), 22, QUEUE, FOREIGN_QUEUE),
            Kind::QuotaSet => schema("resource quota set", Some("name"), 13, QUOTA_SET, &[]),
            Kind::ShareTree => schema("sharetree", None, 0, &[], &[]),
            Kind::Manager => schema("manager", None, 0, &[], &[]),
            Kind::Operator => schema("operator", None, 0, &[], &[]),
            Kind::AdminHost => schema("administrative host", None, 0, &[], &[]),
            Kind::SubmitHost => schema("submit host", None, 0, &[Field(MAY_SUBMIT, "TRUE", Bool)], &[]),
        }
    }

    pub fn field(&self, name: &str) -> Result<&'static Field, String> {
        self.fields.iter().find(|field| field.0 == name).ok_or_else(|| format!("unknown attribute name \"{name}\""))
    }

    pub fn value<'a>(&self, object: &'a Object, name: &str) -> &'a str {
        object.fields.get(name).map_or_else(|| self.field(name).map_or("NONE", |field| field.1), String::as_str)
    }

    pub fn varies_by_host(&self, field: &str) -> bool {
        self.kind == Kind::Queue && field != "hostlist"
    }

    /// Checks a value and stores it in normal form.
    pub fn assign(&self, object: &mut Object, name: &str, value: &str) -> Result<(), String> {
        let shape = self.field(name)?.2;
        let normal = || {
            if !self.varies_by_host(name) {
                // The cluster's settings are shown as they were written.
                return shape.normalise(value).map(|normal| {
                    if self.kind == Kind::Settings && !value.is_empty() {
                        value.to_owned()
                    } else {
                        as_shown(name, normal)
                    }
                });
            }
            let mut values = PerHost::parse(value)?;
            for value in values.values_mut() {
                *value = as_shown(name, shape.normalise(value)?);
            }
            values.overrides.sort_indirectly_by_key(|(place, _)| !place.starts_with('@'));
            Ok(values.to_string())
        };
        object.set(name, normal().map_err(|problem| format!("{name}: {problem}"))?);
        Ok(())
    }
}

/// Grid Engine keeps some lists as flags or numbers, and so shows them in one form. What cannot be read stays, for the
/// checks to refuse.
fn as_shown(field: &str, value: String) -> String {
    let flags = |all: &[&str]| {
        let flag = |word: &str| all.iter().find(|flag| flag.starts_with(&word.to_ascii_uppercase()));
        let given: Vec<_> = items(&value).map(flag).collect::<Option<_>>()?;
        Some(Names.join(all.iter().filter(|flag| given.contains(flag)).map(|flag| (*flag).to_owned()).collect()))
    };
    let weight = |pair: &str| {
        let (name, weight) = pair.split_once('=')?;
        // Six decimals must not cut a weight short.
        let exact = weight.parse::<f64>().ok().filter(|weight| format!("{weight:.6}").parse() == Ok(*weight));
        Some(exact.map_or(pair.to_owned(), |weight| format!("{name}={weight:.6}")))
    };
    let shown = match field {
        "qtype" => flags(&["BATCH", "INTERACTIVE"]),
        "type" if items(&value).all(|word| word.len() > 2) => flags(&["ACL", "DEPT"]),
        "usage_weight_list" | "usage_scaling" | "load_scaling" => {
            items(&value).map(weight).collect::<Option<_>>().map(|pairs| Pairs.join(pairs))
        }
        _ => None,
    };
    shown.unwrap_or(value)
}

const START_MODE: Shape = Choice(&["posix_compliant", "unix_behavior", "script_from_stdin", "NONE"]);

const QUEUE: &[Field] = &[
    Field("hostlist", "NONE", Names),
    Field("seq_no", "0", Count),
    Field("load_thresholds", "np_load_avg=1.75", Pairs),
    Field("suspend_thresholds", "NONE", Pairs),
    Field("nsuspend", "1", Count),
    Field("suspend_interval", "00:05:00", Time),
    Field("priority", "0", Integer),
    Field("min_cpu_interval", "00:05:00", Time),
    Field("processors", "UNDEFINED", Text),
    Field("qtype", "BATCH INTERACTIVE", Names),
    Field("ckpt_list", "NONE", Names),
    Field("pe_list", "NONE", Names),
    Field("rerun", "FALSE", Bool),
    Field("slots", "1", Count),
    Field("tmpdir", "/tmp", Text),
    Field("shell", "/bin/bash", Text),
    Field("prolog", "NONE", Text),
    Field("epilog", "NONE", Text),
    Field("shell_start_mode", "posix_compliant", START_MODE),
    Field("starter_method", "NONE", Text),
    Field("suspend_method", "NONE", Text),
    Field("resume_method", "NONE", Text),
    Field("terminate_method", "NONE", Text),
    Field("notify", "00:00:60", Time),
    Field("owner_list", "NONE", Names),
    Field("user_lists", "NONE", Names),
    Field("xuser_lists", "NONE", Names),
    Field("subordinate_list", "NONE", Shape::Subordinates),
    Field("complex_values", "NONE", Pairs),
    Field("projects", "NONE", Names),
    Field("xprojects", "NONE", Names),
    Field("calendar", "NONE", Text),
    Field("initial_state", "default", Choice(&["default", "enabled", "disabled"])),
    Field("s_rt", "INFINITY", Time),
    Field("h_rt", "INFINITY", Time),
    Field("s_cpu", "INFINITY", Time),
    Field("h_cpu", "INFINITY", Time),
    Field("s_fsize", "INFINITY", Memory),
    Field("h_fsize", "INFINITY", Memory),
    Field("s_data", "INFINITY", Memory),
    Field("h_data", "INFINITY", Memory),
    Field("s_stack", "INFINITY", Memory),
    Field("h_stack", "INFINITY", Memory),
    Field("s_core", "INFINITY", Memory),
    Field("h_core", "INFINITY", Memory),
    Field("s_rss", "INFINITY", Memory),
    Field("h_rss", "INFINITY", Memory),
    Field("s_vmem", "INFINITY", Memory),
    Field("h_vmem", "INFINITY", Memory),
];
const FOREIGN_QUEUE: &[&str] = &["jc_list", "d_rt", "rerun_limit", "rerun_limit_action"];

const HOST: &[Field] = &[
    Field("load_scaling", "NONE", Pairs),
    Field("complex_values", "NONE", Pairs),
    Field("user_lists", "NONE", Names),
    Field("xuser_lists", "NONE", Names),
    Field("projects", "NONE", Names),
    Field("xprojects", "NONE", Names),
    Field("usage_scaling", "NONE", Pairs),
    Field("report_variables", "NONE", CommaNames),
];
const FOREIGN_HOST: &[&str] = &["license_constraints", "license_oversubscription"];

const ENVIRONMENT: &[Field] = &[
    Field("slots", "0", Count),
    Field("user_lists", "NONE", Names),
    Field("xuser_lists", "NONE", Names),
    Field("start_proc_args", "NONE", Text),
    Field("stop_proc_args", "NONE", Text),
    Field("allocation_rule", "$pe_slots", Text),
    Field("control_slaves", "FALSE", Bool),
    Field("job_is_first_task", "TRUE", Bool),
    Field("urgency_slots", "min", Text),
    Field("accounting_summary", "FALSE", Bool),
    Field("qsort_args", "NONE", Text),
];
const FOREIGN_ENVIRONMENT: &[&str] = &[
    "daemon_forks_slaves",
    "master_forks_slaves",
    "per_pe_task_prolog",
    "per_pe_task_epilog",
    "ign_sreq_on_mhost",
    "used_slots",
    "bound_slots",
];

const USER_SET: &[Field] = &[
    Field("type", "ACL", Names),
    Field("fshare", "0", Count),
    Field("oticket", "0", Count),
    Field("entries", "NONE", CommaNames),
];
const PROJECT: &[Field] = &[
    Field("oticket", "0", Count),
    Field("fshare", "0", Count),
    Field("acl", "NONE", Names),
    Field("xacl", "NONE", Names),
];
const USER: &[Field] = &[
    Field("oticket", "0", Count),
    Field("fshare", "0", Count),
    Field("delete_time", "0", Count),
    Field("default_project", "NONE", Text),
];
const FOREIGN_USAGE: &[&str] = &["usage", "usage_time_stamp", "long_term_usage", "project", "debited_job_usage"];

/// The rules are in the further field `limit`, one to a line.
const QUOTA_SET: &[Field] = &[Field("description", "NONE", Text), Field("enabled", "FALSE", Bool)];

const COMPLEX: &[Field] = &[
    Field("shortcut", "NONE", Text),
    Field(
        "type",
        "INT",
        Choice(&["INT", "DOUBLE", "TIME", "MEMORY", "BOOL", "STRING", "CSTRING", "RESTRING", "HOST", "RSMAP"]),
    ),
    Field("relop", "<=", Choice(&["==", "!=", "<", "<=", ">", ">=", "EXCL"])),
    Field("requestable", "YES", Choice(&["YES", "NO", "FORCED"])),
    Field("consumable", "NO", Choice(&["YES", "NO", "JOB", "HOST"])),
    Field("default", "0", Text),
    Field("urgency", "0", Text),
];

const SETTINGS: &[Field] = &[
    Field("execd_spool_dir", "none", Text),
    Field("mailer", "/usr/bin/mail", Text),
    Field("xterm", "/usr/bin/xterm", Text),
    Field("load_sensor", "none", Text),
    Field("prolog", "none", Text),
    Field("epilog", "none", Text),
    Field("shell_start_mode", "unix_behavior", START_MODE),
    Field("login_shells", "bash,sh,dash,ksh,zsh,csh,tcsh", CommaNames),
    Field("min_uid", "0", Count),
    Field("min_gid", "0", Count),
    Field("user_lists", "none", CommaNames),
    Field("xuser_lists", "none", CommaNames),
    Field("projects", "none", CommaNames),
    Field("xprojects", "none", CommaNames),
    Field("enforce_project", "false", Bool),
    Field("enforce_user", "auto", Choice(&["auto", "true", "false"])),
    Field("load_report_time", "00:00:40", Time),
    Field("max_unheard", "00:05:00", Time),
    Field("reschedule_unknown", "00:00:00", Time),
    Field("loglevel", "log_warning", Text),
    Field("administrator_mail", "none", Text),
    Field("set_token_cmd", "none", Text),
    Field("pag_cmd", "none", Text),
    Field("token_extend_time", "none", Text),
    Field("shepherd_cmd", "none", Text),
    Field("qmaster_params", "none", Text),
    Field("execd_params", "none", Text),
    Field(
        "reporting_params",
        "accounting=true reporting=false flush_time=00:00:15 joblog=false sharelog=00:00:00",
        Text,
    ),
    Field("finished_jobs", "100", Count),
    Field("gid_range", "65400-65500", Text),
    Field("qlogin_command", "builtin", Text),
    Field("qlogin_daemon", "builtin", Text),
    Field("rlogin_command", "builtin", Text),
    Field("rlogin_daemon", "builtin", Text),
    Field("rsh_command", "builtin", Text),
    Field("rsh_daemon", "builtin", Text),
    Field("max_aj_instances", "2000", Count),
    Field("max_aj_tasks", "75000", Count),
    Field("max_u_jobs", "0", Count),
    Field("max_jobs", "0", Count),
    Field("max_advance_reservations", "0", Count),
    Field("auto_user_oticket", "0", Count),
    Field("auto_user_fshare", "0", Count),
    Field("auto_user_default_project", "none", Text),
    Field("auto_user_delete_time", "86400", Time),
    Field("delegated_file_staging", "false", Bool),
    Field("reprioritize", "0", Bool),
    Field("jsv_url", "none", Text),
    Field("jsv_allowed_mod", "ac,h,i,e,o,j,M,N,p,w", Text),
];
const FOREIGN_SETTINGS: &[&str] = &[
    "additional_jvm_args",
    "libjvm_path",
    "cgroups_params",
    "default_jc",
    "enforce_jc",
    "lost_job_timeout",
    "enable_lost_job_reschedule",
    "port_range",
    "gdi_request_limits",
    "mail_tag",
    "binding_params",
    "topology_file",
    "jsv_params",
    "stat_log_time",
    "conf_version",
    "max_advance_reservation_duration",
    "drmaa_params",
];

const SCHEDULER: &[Field] = &[
    Field("algorithm", "default", Choice(&["default"])),
    Field("schedule_interval", "0:0:15", Time),
    Field("maxujobs", "0", Count),
    Field("queue_sort_method", "load", Choice(&["load", "seqno"])),
    Field("job_load_adjustments", "np_load_avg=0.50", Pairs),
    Field("load_adjustment_decay_time", "0:7:30", Time),
    Field("load_formula", "np_load_avg", Text),
    Field("schedd_job_info", "true", Text),
    Field("flush_submit_sec", "0", Count),
    Field("flush_finish_sec", "0", Count),
    Field("params", "none", Text),
    Field("reprioritize_interval", "0:0:0", Time),
    Field("halftime", "168", Count),
    Field("usage_weight_list", "cpu=1.000000,mem=0.000000,io=0.000000", Pairs),
    Field("compensation_factor", "5.000000", Real),
    Field("weight_user", "0.250000", Real),
    Field("weight_project", "0.250000", Real),
    Field("weight_department", "0.250000", Real),
    Field("weight_job", "0.250000", Real),
    Field("weight_tickets_functional", "0", Count),
    Field("weight_tickets_share", "0", Count),
    Field("share_override_tickets", "TRUE", Bool),
    Field("share_functional_shares", "TRUE", Bool),
    Field("max_functional_jobs_to_schedule", "200", Count),
    Field("report_pjob_tickets", "TRUE", Bool),
    Field("max_pending_tasks_per_job", "50", Count),
    Field("halflife_decay_list", "none", Text),
    Field("policy_hierarchy", "OFS", Text),
    Field("weight_ticket", "0.500000", Real),
    Field("weight_waiting_time", "0.000000", Real),
    Field("weight_deadline", "3600000.000000", Real),
    Field("weight_urgency", "0.500000", Real),
    Field("weight_priority", "1.000000", Real),
    Field("max_reservation", "0", Count),
    Field("default_duration", "INFINITY", Time),
];
const FOREIGN_SCHEDULER: &[&str] = &[
    "backfilling",
    "fair_urgency_list",
    "prioritize_preemptees",
    "preemptees_keep_resources",
    "max_preemptees",
    "preemption_distance",
    "preemption_priority_adjustments",
    "host_sort_formula",
    "weight_host_affinity",
    "weight_host_sort",
    "weight_queue_affinity",
    "weight_queue_host_sort",
    "weight_queue_seqno",
];
