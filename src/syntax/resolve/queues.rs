//! Calendars, parallel environments, and queues with their values for each host.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::fields::{Fields, global};
use super::{Resolved, hosts};
use crate::model::calendar::Calendar;
use crate::model::cluster::{Cluster, Environment, UrgencySlots};
use crate::model::complex::Values;
use crate::model::config::{Config, Kind, Object};
use crate::model::demand::Allocation;
use crate::model::ids::{HostId, InstanceId, InstanceName};
use crate::model::queue::{Instance, Limit, Limited, Methods, QueueSettings, StartMode, Subordinates, Threshold};
use crate::model::value::ValueType;
use crate::syntax::config::schema::Schema;
use crate::syntax::config::shape::PerHost;
use crate::syntax::config::{calendar, subordinates};
use crate::syntax::{is_none, items};

pub fn resolve(config: &Config, cluster: &mut Cluster) -> Resolved<()> {
    for fields in Fields::all(config, Kind::Calendar) {
        let year = calendar::year(fields.text("year")).map_err(|problem| fields.error("year", problem))?;
        let week = calendar::week(fields.text("week")).map_err(|problem| fields.error("week", problem))?;
        cluster.calendars.insert(fields.name(), Calendar { year, week, ..Calendar::default() });
    }
    cluster.environments =
        Fields::all(config, Kind::Environment).map(|fields| environment(&fields)).collect::<Resolved<_>>()?;
    for fields in Fields::all(config, Kind::Queue) {
        let queue = cluster.queues.push(fields.name());
        let variants = Variants::of(&fields, cluster)?;
        let settings_for = |choice: &ChosenOverrides, cluster: &Cluster| {
            queue_settings(config, &variants.object(choice), cluster).map(Rc::new)
        };
        // Every value is checked, even if no host has it.
        let plain = vec![None; variants.fields.len()];
        let mut known = HashMap::from_iter([(plain.clone(), settings_for(&plain, cluster)?)]);
        for (field, (_, values, _)) in variants.fields.iter().enumerate() {
            for at in 0..values.overrides.len() {
                let mut choice = plain.clone();
                choice[field] = Some(at);
                known.insert(choice.clone(), settings_for(&choice, cluster)?);
            }
        }
        for host in hosts::listed(&fields, "hostlist", cluster, fields.text("hostlist"))? {
            let choice = variants.choice_for(host, &fields, cluster)?;
            let settings = known.get(&choice).cloned().map_or_else(|| settings_for(&choice, cluster), Ok)?;
            known.insert(choice, settings.clone());
            let name = InstanceName { queue: fields.name(), host: cluster.hosts[host].name.clone() };
            let id = cluster.instances.push(Instance {
                name: name.clone(),
                queue,
                host,
                settings,
                subordinates: Vec::new(),
                twin: cluster.instances.next_idx(),
            });
            cluster.instance_ids.insert(name, id);
        }
    }
    cluster.instances.indices().try_for_each(|id| link_subordinates(config, cluster, id))
}

/// A subordinate is the named queue's instance on the same host, if it has one.
fn link_subordinates(config: &Config, cluster: &mut Cluster, id: InstanceId) -> Resolved<()> {
    let Instance { name, settings, .. } = cluster.instances[id].clone();
    let beside = |queue: &String| {
        cluster.instance_ids.get(&InstanceName { queue: queue.clone(), host: name.host.clone() }).copied()
    };
    // Two queues may shut each other out, but slot-wise subordination must form a tree.
    let is_tree = matches!(settings.subordinates, Subordinates::BySlot { .. });
    let (mut below, mut seen): (Vec<_>, _) =
        (settings.subordinates.names().into_iter().filter_map(beside).collect(), BTreeSet::new());
    while let Some(next) = below.pop() {
        if let Some(queue) = config.get(Kind::Queue, &name.queue)
            && next == id
        {
            return Err(Fields::of(config, Kind::Queue, queue)
                .error("subordinate_list", "the queue would be its own subordinate"));
        } else if seen.insert(next) && is_tree {
            below.extend(cluster.instances[next].settings.subordinates.names().into_iter().filter_map(beside));
        }
    }
    if let Subordinates::Whole(queues) = &settings.subordinates {
        let subordinates = queues
            .iter()
            .filter_map(|(queue, slots)| Some((beside(queue)?, slots.unwrap_or(settings.slots).max(1))))
            .collect();
        cluster.instances[id].subordinates = subordinates;
    }
    cluster.has_subordinates |= !seen.is_empty();
    Ok(())
}

/// A queue as one of its hosts has it, for `qconf -sq QUEUE@HOST`.
pub fn instance_object(config: &Config, cluster: &Cluster, instance: &Instance) -> Option<Object> {
    let fields = Fields::of(config, Kind::Queue, config.get(Kind::Queue, &instance.name.queue)?);
    let variants = Variants::of(&fields, cluster).ok()?;
    Some(
        variants
            .object(&variants.choice_for(instance.host, &fields, cluster).ok()?)
            .with("hostname", &instance.name.host),
    )
}

/// A queue with those of its fields that have values for single hosts or groups.
struct Variants<'a> {
    queue: &'a Object,
    fields: Vec<(&'static str, PerHost, Vec<BTreeSet<HostId>>)>,
}

/// For each such field, the override that applies.
type ChosenOverrides = Vec<Option<usize>>;

impl<'a> Variants<'a> {
    fn of(fields: &Fields<'a>, cluster: &Cluster) -> Resolved<Variants<'a>> {
        let mut varying = Vec::new();
        for name in
            Schema::of(Kind::Queue).fields.iter().map(|field| field.0).filter(|name| fields.text(name).contains('['))
        {
            let values = PerHost::parse(fields.text(name)).map_err(|problem| fields.error(name, problem))?;
            // A queue may keep a value for a host that has left, or is yet to come.
            let hosts_of = |(place, _): &(String, _)| match place.starts_with('@') {
                true => hosts::listed(fields, name, cluster, place),
                false => Ok(cluster.host_id(place).into_iter().collect()),
            };
            let hosts = values.overrides.iter().map(hosts_of).collect::<Resolved<_>>()?;
            varying.push((name, values, hosts));
        }
        Ok(Variants { queue: fields.object, fields: varying })
    }

    /// A host's own value wins over its group's. Two groups must not disagree.
    fn choice_for(&self, host: HostId, fields: &Fields<'_>, cluster: &Cluster) -> Resolved<ChosenOverrides> {
        let name = &cluster.hosts[host].name;
        let choose = |(field, values, hosts): &(&'static str, PerHost, Vec<BTreeSet<HostId>>)| {
            let applying: Vec<usize> = (0..hosts.len()).filter(|at| hosts[*at].contains(&host)).collect();
            let own = applying.iter().find(|at| values.overrides[**at].0 == *name);
            if own.is_none()
                && applying.windows(2).any(|pair| values.overrides[pair[0]].1 != values.overrides[pair[1]].1)
            {
                return Err(fields
                    .error(*field, format!("host groups give \"{name}\" different values; give it one of its own")));
            }
            Ok(own.or(applying.first()).copied())
        };
        self.fields.iter().map(choose).collect()
    }

    fn object(&self, choice: &ChosenOverrides) -> Object {
        let mut object = self.queue.clone();
        for ((name, values, _), chosen) in self.fields.iter().zip(choice) {
            object.set(name, chosen.map_or(&values.default, |at| &values.overrides[at].1));
        }
        object
    }
}

fn queue_settings(config: &Config, object: &Object, cluster: &Cluster) -> Resolved<QueueSettings> {
    let fields = Fields::of(config, Kind::Queue, object);
    let types: Vec<String> = items(fields.text("qtype")).map(str::to_uppercase).collect();
    if let Some(unknown) = types.iter().find(|kind| !"BATCH".starts_with(*kind) && !"INTERACTIVE".starts_with(*kind)) {
        return Err(fields.error("qtype", format!("\"{unknown}\" is neither BATCH nor INTERACTIVE")));
    }
    let number = |field| fields.parsed(field, |text| ValueType::Time.parse(text)?.number());
    let limit = |(what, soft, hard): (Limited, _, _)| Ok((what, Limit { soft: number(soft)?, hard: number(hard)? }));
    let subordinates = subordinates::parse(fields.text("subordinate_list"))
        .map_err(|problem| fields.error("subordinate_list", problem))?;
    if let Some(missing) = subordinates.names().into_iter().find(|name| config.get(Kind::Queue, name).is_none()) {
        return Err(fields.missing("subordinate_list", Kind::Queue, missing));
    } else if let Some(name) = fields.optional("ckpt_list") {
        return Err(fields.error("ckpt_list", format!("\"{name}\" does not exist, since there is no checkpointing")));
    }
    let cluster_wide = global(config, Kind::Settings);
    let start_mode = Some(fields.text("shell_start_mode")).filter(|mode| !is_none(mode));
    Ok(QueueSettings {
        sequence: fields.number("seq_no")?,
        slots: fields.number("slots")?,
        batch: types.iter().any(|kind| kind.starts_with('B')),
        interactive: types.iter().any(|kind| kind.starts_with('I')),
        environments: fields
            .references("pe_list", Kind::Environment)?
            .iter()
            .filter_map(|name| cluster.environment_id(name))
            .collect(),
        access: fields.access()?,
        offers: offers(&fields, cluster)?,
        load_thresholds: thresholds(&fields, "load_thresholds", cluster)?,
        suspend_thresholds: thresholds(&fields, "suspend_thresholds", cluster)?,
        suspend_count: fields.number("nsuspend")?,
        suspend_interval: fields.duration("suspend_interval")?,
        subordinates,
        calendar: fields.references("calendar", Kind::Calendar)?.pop(),
        owners: crate::syntax::items(fields.text("owner_list")).map(str::to_owned).collect(),
        rerun: fields.truth("rerun")?,
        starts_disabled: fields.text("initial_state") == "disabled",
        nice: fields.parsed("priority", |text| text.parse().ok().filter(|nice| (-20..=20).contains(nice)))?,
        scratch: fields.parsed("tmpdir", |path| path.starts_with('/').then(|| path.to_owned()))?,
        shell: fields.text("shell").to_owned(),
        start_mode: match start_mode.unwrap_or(Schema::of(Kind::Settings).value(&cluster_wide, "shell_start_mode")) {
            "posix_compliant" => StartMode::Posix,
            "script_from_stdin" => StartMode::FromInput,
            _ => StartMode::Unix,
        },
        notify: fields.duration("notify")?,
        prolog: fields.command("prolog")?,
        epilog: fields.command("epilog")?,
        methods: Methods {
            starter: fields.command("starter_method")?,
            suspend: fields.command("suspend_method")?,
            resume: fields.command("resume_method")?,
            terminate: fields.command("terminate_method")?,
        },
        limits: Limited::ALL.into_iter().map(limit).collect::<Resolved<_>>()?,
    })
}

/// The settings that jobs can request as complexes, then `complex_values`.
fn offers(fields: &Fields<'_>, cluster: &Cluster) -> Resolved<Values> {
    let complexes = &cluster.complexes;
    let limits = Limited::ALL.into_iter().flat_map(|(_, soft, hard)| [soft, hard]);
    let mut offers = Values::default();
    for name in ["qname", "slots", "tmpdir", "seq_no", "rerun", "calendar"]
        .into_iter()
        .chain(limits)
        .chain(["min_cpu_interval"])
    {
        let complex = fields.complex(name, complexes, name)?;
        let text = if name == "qname" { &fields.object.name } else { fields.text(name) };
        offers.insert(complex, fields.value(name, complexes, complex, text)?);
    }
    for (complex, value) in fields.values("complex_values", complexes)? {
        if ["slots", "qname", "hostname"].contains(&complexes[complex].name.as_str()) {
            return Err(fields
                .error("complex_values", format!("\"{}\" is a setting of the queue itself", complexes[complex].name)));
        }
        offers.insert(complex, value);
    }
    Ok(offers)
}

fn thresholds(fields: &Fields<'_>, field: &'static str, cluster: &Cluster) -> Resolved<Vec<Threshold>> {
    let pairs = fields.pairs(field, &cluster.complexes)?;
    Ok(pairs
        .into_iter()
        .map(|(complex, value, text)| Threshold { complex, value, as_written: text.to_owned() })
        .collect())
}

fn environment(fields: &Fields<'_>) -> Resolved<Environment> {
    let urgency_slots = |text: &str| match text.to_ascii_lowercase().as_str() {
        "min" => Some(UrgencySlots::Min),
        "max" => Some(UrgencySlots::Max),
        "avg" => Some(UrgencySlots::Average),
        _ => text.parse().ok().map(UrgencySlots::Fixed),
    };
    Ok(Environment {
        name: fields.name(),
        slots: fields.number("slots")?,
        access: fields.access()?,
        allocation: fields.parsed("allocation_rule", Allocation::parse)?,
        start: fields.command("start_proc_args")?,
        stop: fields.command("stop_proc_args")?,
        job_is_first_task: fields.truth("job_is_first_task")?,
        is_tight: fields.truth("control_slaves")?,
        sums_tasks: fields.truth("accounting_summary")?,
        urgency_slots: fields.parsed("urgency_slots", urgency_slots)?,
    })
}
