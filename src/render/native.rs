//! Our own listings of queues, hosts, quotas and the scheduler.

use comfy_table::{Cell, Color};
use serde::Serialize;

use super::form::{Form, json, or_blank, table};
use super::maintenance::{self, closure, drain_as_json, note_as_json};
use crate::model::collections::SortIndirectly;
use crate::model::config::{GLOBAL, Kind, Mode, Object};
use crate::model::host_names::natural_order;
use crate::model::ids::TaskName;
use crate::model::maintenance::Drain;
use crate::model::queue::Condition;
use crate::model::run::Grant;
use crate::protocol::{Dispatched, InstanceView, LinkView, Listing, QuotaLine, SchedulerStatus, WorkersView};
use crate::syntax::config::quota;
use crate::syntax::config::schema::{Schema, VIA};
use crate::syntax::join;

pub fn queues(instances: &[InstanceView], form: Form) -> String {
    let words = |condition: Condition| {
        if condition.is_empty() {
            vec!["open".to_owned()]
        } else {
            condition.iter_names().map(|(name, _)| name.to_lowercase()).collect()
        }
    };
    if form == Form::Json {
        let object = |view: &InstanceView| {
            let enabled = !view.condition.contains(Condition::DISABLED);
            serde_json::json!({"queue": view.name.queue, "host": view.name.host, "enabled": enabled, "states": words(view.condition), "used": view.used, "slots": view.slots, "disabled": view.note.as_ref().map(note_as_json), "drain": view.drain.as_ref().map(drain_as_json)})
        };
        return json(&instances.iter().map(object).collect::<Vec<_>>());
    }
    let has_reasons = instances.iter().any(|view| closure(view).is_some());
    let row = |view: &InstanceView| {
        let state = Cell::new(words(view.condition).join(", ")).fg(if view.condition.is_empty() {
            Color::Green
        } else {
            Color::Yellow
        });
        let mut cells = vec![
            Cell::new(&view.name.queue),
            Cell::new(&view.name.host),
            state,
            Cell::new(view.used),
            Cell::new(view.slots),
        ];
        cells.extend(closure(view).map(Cell::new));
        cells
    };
    table(
        &["QUEUE", "HOST", "STATE", "USED", "SLOTS", "REASON"][..5 + usize::from(has_reasons)],
        instances.iter().map(row),
        form,
    )
}

pub fn hosts(
    hosts: &[Object],
    links: &[LinkView],
    WorkersView { workers, streaks }: &WorkersView,
    Listing { instances, hosts: views, .. }: &Listing,
    form: Form,
) -> String {
    #[derive(Serialize)]
    struct Host<'a> {
        name: &'a str,
        via: Option<&'a str>,
        slots: u64,
        used: u64,
        /// Why it cannot be reached.
        unreachable: Option<&'a String>,
        /// It only submits.
        login: bool,
        #[serde(rename = "drain")]
        drain_in_json: Option<serde_json::Value>,
        #[serde(skip)]
        drain: Option<&'a Drain>,
        workers: Vec<serde_json::Value>,
    }
    let mut all = Vec::new();
    for host in hosts.iter().filter(|host| host.name != GLOBAL) {
        let own = || instances.iter().filter(|view| view.name.host == host.name);
        let why = own().flat_map(|view| &view.explanations).find(|(condition, _)| *condition == Condition::UNREACHABLE);
        let drain = views.iter().find(|view| view.name == host.name).and_then(|view| view.drain.as_ref());
        all.push(Host {
            name: &host.name,
            via: host.fields.get(VIA).and_then(|via| via.split(' ').next()),
            slots: own().map(|view| u64::from(view.slots)).sum(),
            used: own().map(|view| u64::from(view.used)).sum(),
            unreachable: why
                .map(|(_, why)| why)
                .or_else(|| links.iter().find(|link| link.host == host.name)?.unreachable.as_ref()),
            login: false,
            drain_in_json: drain.map(drain_as_json),
            drain,
            workers: workers.iter().filter(|worker| worker.host == host.name).map(super::workers::as_json).collect(),
        });
    }
    for link in links.iter().filter(|link| link.is_login) {
        let unreachable = link.unreachable.as_ref();
        all.push(Host {
            name: &link.host,
            via: Some("ssh"),
            slots: 0,
            used: 0,
            unreachable,
            login: true,
            drain_in_json: None,
            drain: None,
            workers: Vec::new(),
        });
    }
    all.sort_indirectly(|left, right| natural_order(left.name, right.name));
    let row = |host: &Host<'_>| {
        let drain = host.drain.map(|drain| maintenance::drain(drain, host.used > 0));
        let state = match (host.unreachable, drain) {
            (Some(why), None) => Cell::new(format!("unreachable: {why}")).fg(Color::Red),
            (Some(why), Some(drain)) => Cell::new(format!("unreachable: {why}; {drain}")).fg(Color::Red),
            (None, Some(drain)) => Cell::new(drain).fg(Color::Yellow),
            (None, None) => Cell::new("up").fg(Color::Green),
        };
        let slots = match links.iter().find(|link| link.is_login && link.host == host.name) {
            Some(link) => Cell::new(if link.may_submit { "login" } else { "login, no submit host" }),
            None => Cell::new(host.slots),
        };
        vec![Cell::new(host.name), or_blank(host.via), Cell::new(host.used), slots, state]
    };
    if form == Form::Json {
        json(&all)
    } else {
        table(&["HOST", "VIA", "USED", "SLOTS", "STATE"], all.iter().map(row), form)
            + &super::workers::listing(workers, streaks, form)
    }
}

pub fn quotas(sets: &[Object], usage: &[QuotaLine], form: Form) -> String {
    #[derive(Serialize)]
    struct Rule<'a> {
        set: &'a str,
        number: usize,
        enabled: bool,
        rule: String,
        usage: Vec<String>,
    }
    let mut rules = Vec::new();
    for set in sets {
        for (number, rule) in (1..).zip(quota::rules(set).unwrap_or_default()) {
            let title = rule.title(&set.name, number);
            let describe = |line: &QuotaLine| {
                Some(
                    format!(
                        "{}={}/{} {}",
                        line.resource,
                        line.used.as_ref()?,
                        line.limit,
                        super::quotas::filters(line)
                    )
                    .trim_end()
                    .to_owned(),
                )
            };
            let usage = usage.iter().filter(|line| line.rule == title).filter_map(describe).collect();
            rules.push(Rule {
                set: &set.name,
                number,
                enabled: Schema::of(Kind::QuotaSet).value(set, "enabled") == "TRUE",
                rule: rule.to_string(),
                usage,
            });
        }
    }
    let row = |rule: &Rule<'_>| {
        vec![
            Cell::new(format!("{}/{}", rule.set, rule.number)),
            Cell::new(if rule.enabled { "yes" } else { "no" }),
            Cell::new(&rule.rule),
            Cell::new(rule.usage.join("; ")),
        ]
    };
    match form {
        Form::Json => json(&rules),
        _ if rules.is_empty() => "No quota rules.\n".to_owned(),
        _ => table(&["RULE", "ENABLED", "LIMIT", "IN USE"], rules.iter().map(row), form),
    }
}

pub fn scheduler(status: &SchedulerStatus, form: Form) -> String {
    if form == Form::Json {
        return json(status);
    }
    let mode = if status.mode == Mode::Auto { "auto" } else { "manual (jobs start only in `qspool dispatch`)" };
    let dispatcher = status.pid.map_or("not running".to_owned(), |pid| format!("process {pid}"));
    format!(
        "mode:       {mode}\ndispatcher: {dispatcher}\ntasks:      {} running, {} waiting\nspool:      {}\n",
        status.running,
        status.waiting,
        format_args!("{}{}", status.spool, if status.shared { " (shared)" } else { "" })
    )
}

pub fn dispatched(Dispatched { started, preempted, profile }: &Dispatched) -> String {
    let line = |(task, name, grant): &(TaskName, String, Grant)| {
        format!("started job {task} ({name}) on {}\n", join(grant.shares().map(|share| &share.instance), ", "))
    };
    let victims = preempted.iter().map(|(task, claimant)| format!("pre-empted job {task} for job {claimant}\n"));
    started.iter().map(line).chain(victims).collect::<String>() + profile
}
