//! The settings that are stored and shown, and have no effect. `docs/differences.md` lists them too.

use super::schema::Schema;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::settings::ProcessResource;
use crate::model::value::parse_seconds;
use crate::syntax::items;

const FIELDS: [(Kind, &str); 6] = [
    (
        Kind::Settings,
        "administrator_mail auto_user_delete_time delegated_file_staging execd_spool_dir gid_range loglevel pag_cmd \
         qlogin_command qlogin_daemon reprioritize rlogin_command rlogin_daemon rsh_command rsh_daemon set_token_cmd \
         shepherd_cmd token_extend_time xterm",
    ),
    (
        Kind::Scheduler,
        "algorithm flush_finish_sec flush_submit_sec halflife_decay_list max_functional_jobs_to_schedule \
         max_pending_tasks_per_job policy_hierarchy report_pjob_tickets reprioritize_interval",
    ),
    (Kind::Queue, "min_cpu_interval processors"),
    (Kind::Host, "report_variables usage_scaling"),
    (Kind::Environment, "qsort_args"),
    (Kind::User, "delete_time"),
];

/// Of a host's own settings, only these count.
const OF_HOSTS: &str = "epilog execd_params load_sensor mailer prolog reschedule_unknown";

/// The lists of parameters, each with the names that count. A star stands for any rest.
const PARAMETERS: [(Kind, &str, &str); 4] = [
    (
        Kind::Settings,
        "qmaster_params",
        "ENABLE_RESCHEDULE_KILL ENABLE_RESCHEDULE_SLAVE EXCLUSIVE_EXEMPT_QUEUES FORBID_APPERROR FORBID_RESCHEDULE \
         GPU_RESOURCES HISTORY_* ON_END_SECONDS QSPOOL_DIALECT QSPOOL_LENIENT STATISTICS_* WINDOWED_STAT_WIDTH",
    ),
    (Kind::Settings, "execd_params", "ACCT_RESERVED_USAGE CONSTRAIN_GPUS SHARETREE_RESERVED_USAGE USE_CGROUPS"),
    (Kind::Settings, "reporting_params", "ACCOUNTING"),
    (Kind::Scheduler, "params", "BACKFILL CACHE_MAX_DELAY DURATION_OFFSET FS* PREEMPT.* PREEMPT_AFTER PROFILE"),
];

#[derive(Debug, PartialEq)]
pub struct Ignored {
    pub kind: Kind,
    pub object: String,
    pub field: &'static str,
    /// The field's value, or one parameter in it.
    pub text: String,
}

/// Those that differ from their defaults, and so were meant to do something.
pub fn find(config: &Config) -> Vec<Ignored> {
    let mut found = Vec::new();
    for (kind, object) in config.everything() {
        let (schema, is_of_host) = (Schema::of(kind), kind == Kind::Settings && object.name != GLOBAL);
        let usual = if is_of_host { config.get(kind, GLOBAL).cloned().unwrap_or_default() } else { Object::default() };
        for field in schema.fields.iter().filter(|field| object.fields.contains_key(field.0)) {
            let [value, default] = [object, &usual].map(|object| schema.value(object, field.0));
            let mut add = |text: &str| {
                found.push(Ignored { kind, object: object.name.clone(), field: field.0, text: text.to_owned() })
            };
            if is_field(kind, field.0) || (is_of_host && items(OF_HOSTS).all(|name| name != field.0)) {
                let normal = |text: &str| field.2.normalise(text).unwrap_or_else(|_| text.to_owned()).to_lowercase();
                if normal(value) != normal(default)
                    && parse_seconds(value).is_none_or(|amount| Some(amount) != parse_seconds(default))
                {
                    add(value);
                }
            } else if let Some((.., known)) = PARAMETERS.iter().find(|(of, name, _)| *of == kind && *name == field.0) {
                for parameter in items(value).flat_map(|item| item.split(';')) {
                    if !counts(parameter, known)
                        && !is_limit(field.0, parameter)
                        && !items(field.1).any(|usual| usual == parameter)
                    {
                        add(parameter);
                    }
                }
            }
        }
    }
    found
}

pub fn is_field(kind: Kind, field: &str) -> bool {
    FIELDS.iter().any(|(of, names)| *of == kind && items(names).any(|name| name == field))
}

pub fn is_scheduler_parameter(name: &str) -> bool {
    PARAMETERS.iter().any(|(kind, _, known)| *kind == Kind::Scheduler && counts(name, known))
}

fn key_of(parameter: &str) -> String {
    parameter.split('=').next().unwrap_or_default().to_ascii_uppercase()
}

fn counts(parameter: &str, known: &str) -> bool {
    let key = key_of(parameter);
    key.is_empty() || items(known).any(|name| name.strip_suffix('*').map_or(key == name, |head| key.starts_with(head)))
}

fn is_limit(field: &str, parameter: &str) -> bool {
    let key = key_of(parameter);
    let name = key.strip_prefix("S_").or(key.strip_prefix("H_"));
    field == "execd_params" && ProcessResource::ALL.iter().any(|(_, known)| Some(*known) == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_set_and_has_no_effect_is_found() {
        let global = Object::named(GLOBAL)
            .with("loglevel", "log_warning")
            .with("administrator_mail", "NONE")
            .with("auto_user_delete_time", "24:00:00")
            .with("rsh_command", "/usr/bin/ssh")
            .with("max_unheard", "00:01:00")
            .with("execd_params", "h_memorylocked=infinity,KEEP_ACTIVE=true;USE_CGROUPS=true,CONSTRAIN_GPUS=false")
            .with("qmaster_params", "GPU_RESOURCES=cards")
            .with("reporting_params", "accounting=false reporting=true joblog=false");
        let scheduler = Object::named(GLOBAL).with("params", "BACKFILL=EASY,PREEMPT.a.q=b.q,PREEMPT_AFTER=0");
        let own = Object::named("node1").with("max_unheard", "60").with("login_shells", "sh").with("prolog", "/p");
        let config = [global, own].into_iter().map(|object| (Kind::Settings, object));
        let config = config.chain([(Kind::Scheduler, scheduler)]).collect();
        let found = Vec::from_iter(find(&config).into_iter().map(|found| format!("{} {}", found.object, found.text)));
        assert_eq!(found, ["global KEEP_ACTIVE=true", "global reporting=true", "global /usr/bin/ssh", "node1 sh"]);
    }

    #[test]
    fn the_manual_lists_the_same() {
        let page = include_str!("../../../docs/differences.md");
        let section = page.split("## Ignored settings").nth(1).unwrap().split("\n## ").next().unwrap();
        for (kind, names) in FIELDS {
            for field in Schema::of(kind).fields.iter().map(|field| field.0).filter(|name| !name.ends_with("params")) {
                let row =
                    section.lines().find(|row| row.contains(&format!("`{}`", items(names).next().unwrap()))).unwrap();
                assert_eq!(row.contains(&format!("`{field}`")), items(names).any(|name| name == field), "{field}");
            }
        }
    }
}
