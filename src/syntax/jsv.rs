//! A job as the parameters of the JSV protocol, most of which are `qsub`'s options without the dash.

use bstr::{BString, ByteSlice};
use indexmap::IndexMap;

use super::job_options::{Item, JobOptions, QSUB};
use super::join;
use super::options::{Stop, Words};
use crate::model::binding::Strategy;
use crate::model::demand::{Demand, SlotRanges, Strength};
use crate::model::details::{Details, HostPath, PathList};
use crate::model::holds::Holds;
use crate::model::job::{DependencyKind, JobSpec};
use crate::model::setting::Setting;
use crate::model::time::Timestamp;

pub type Parameters = IndexMap<String, BString>;

/// Those that the job has a value for.
pub fn parameters(JobSpec { attributes, demand, details, holds }: &JobSpec) -> Parameters {
    let time = |moment: &Timestamp| moment.local().strftime("%Y%m%d%H%M.%S").to_string();
    let yes = |is_so: bool| if is_so { "y" } else { "" }.to_owned();
    let asked = |kind| attributes.dependency(kind).map_or(String::new(), |dependency| dependency.asked.join(","));
    let number = |number: i64| if number == 0 { String::new() } else { number.to_string() };
    let paths = |paths: &PathList| {
        let entry = |entry: &HostPath| {
            [
                entry.host.as_deref().unwrap_or_default().as_bytes(),
                if entry.host.is_some() || entry.path.contains(&b':') { b":" } else { b"" },
                &entry.path,
            ]
            .concat()
        };
        bstr::join(",", paths.0.iter().map(entry))
    };
    let (parallel, array, binding) = (demand.parallel.as_ref(), attributes.array, details.binding.as_ref());
    let texts = [
        ("a", join(attributes.start_after.iter().map(time), "")),
        (
            "ac",
            join(
                details
                    .context
                    .iter()
                    .map(|(name, value)| value.as_ref().map_or(name.to_string(), |value| format!("{name}={value}"))),
                ",",
            ),
        ),
        ("after_ok", asked(DependencyKind::Success)),
        ("after_ok_ad", asked(DependencyKind::EachTaskSuccess)),
        ("ar", join(demand.reservation, "")),
        ("A", join(&details.account, "")),
        ("b", yes(details.script.is_none())),
        ("dl", join(demand.deadline.iter().map(time), "")),
        ("hold_jid", asked(DependencyKind::End)),
        ("hold_jid_ad", asked(DependencyKind::EachTask)),
        ("h", if holds.contains(Holds::USER) { "u" } else { "" }.to_owned()),
        ("j", yes(details.merge)),
        ("js", number(demand.share.into())),
        ("l_hard", join(&demand.hard.resources, ",")),
        ("l_soft", join(&demand.soft.resources, ",")),
        ("m", details.mail_events.letters()),
        ("masterl", join(&demand.master_resources, ",")),
        ("masterq", demand.master_queues.join(",")),
        ("max_fails", number(attributes.max_failures.into())),
        ("M", details.recipients(&demand.owner).join(",")),
        ("notify", yes(details.notify)),
        ("now", yes(demand.immediate)),
        ("N", attributes.name.to_string()),
        ("P", join(&demand.project, "")),
        ("p", number(demand.priority.into())),
        ("tc", join(attributes.max_running, "")),
        ("pe_name", join(parallel.map(|parallel| &parallel.environment), "")),
        ("pe_min", join(parallel.map(|parallel| parallel.slots.min()), "")),
        ("pe_max", join(parallel.and_then(|parallel| parallel.slots.largest_up_to(SlotRanges::OPEN)), "")),
        ("pty", yes(details.terminal)),
        ("q_hard", demand.hard.queues.join(",")),
        ("q_soft", demand.soft.queues.join(",")),
        ("R", yes(demand.reserve)),
        ("r", join(attributes.rerun.map(|rerun| if rerun { "y" } else { "n" }), "")),
        ("retry", number(attributes.max_retries.into())),
        ("shell", if details.no_shell { "n" } else { "" }.to_owned()),
        ("t_min", join(array.map(|range| range.first), "")),
        ("t_max", join(array.map(|range| range.last), "")),
        ("t_step", join(array.map(|range| range.step), "")),
        ("binding_type", join(binding.map(|binding| ["set", "env", "pe"][binding.effect as usize]), "")),
    ];
    let mut all = Parameters::from([
        ("CMDNAME".to_owned(), details.command.clone()),
        ("CMDARGS".to_owned(), details.arguments.len().to_string().into()),
    ]);
    all.extend(details.arguments.iter().enumerate().map(|(at, argument)| (format!("CMDARG{at}"), argument.clone())));
    let bytes = [
        ("cwd", details.directory.clone().unwrap_or_default().into()),
        ("e", paths(&details.errors)),
        ("i", paths(&details.input)),
        ("o", paths(&details.output)),
        ("on_end", details.end_command.clone().unwrap_or_default().into()),
        ("S", paths(&details.shell)),
    ];
    let named = texts
        .into_iter()
        .chain(binding.map_or(Vec::new(), |binding| strategy(&binding.strategy)))
        .map(|(name, text)| (name, text.into_bytes()))
        .chain(bytes);
    all.extend(named.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.to_owned(), value.into())));
    all
}

fn strategy(strategy: &Strategy) -> Vec<(&'static str, String)> {
    let (name, amount, step, from) = match strategy {
        Strategy::Linear { count, from } => {
            ("linear", count.map_or("slots".to_owned(), |count| count.to_string()), None, *from)
        }
        Strategy::Striding { count, step, from } => ("striding", count.to_string(), Some(*step), *from),
        Strategy::Explicit(cores) => ("explicit", cores.len().to_string(), None, None),
        Strategy::Amount(amount) => ("linear_per_task", amount.count.to_string(), None, None),
    };
    let start = [
        ("binding_socket", from.map(|core| core.socket)),
        ("binding_core", from.map(|core| core.core)),
        ("binding_step", step),
    ];
    [("binding_strategy", name.to_owned()), ("binding_amount", amount)]
        .into_iter()
        .chain(start.map(|(name, number)| (name, join(number, ""))))
        .collect()
}

/// The job that a script's corrections describe. Where they changed nothing, it keeps what parameters cannot say.
pub fn corrected(old: &JobSpec, given: &Parameters, now: Timestamp) -> Result<JobSpec, String> {
    let (before, get) = (parameters(old), |name: &str| given.get(name).map(ToString::to_string));
    let is_changed = |prefix: &str| {
        before.keys().chain(given.keys()).any(|name| name.starts_with(prefix) && before.get(name) != given.get(name))
    };
    let mut words: Vec<BString> = Vec::new();
    let mut add = |option: &[&str], value: Option<&BString>| {
        words.extend(option.iter().map(|word| BString::from(*word)).chain(value.cloned()))
    };
    for (name, value) in given {
        match name.as_str() {
            "cwd" => add(&["-wd"], Some(value)),
            "h" if value == "u" => add(&["-h"], None),
            "notify" if value.starts_with(b"y") => add(&["-notify"], None),
            "l_hard" | "l_soft" | "q_hard" | "q_soft" => {
                add(&[&format!("-{}", &name[2..]), &format!("-{}", &name[..1])], Some(value))
            }
            "pe_name" => add(
                &[
                    "-pe",
                    &value.to_str_lossy(),
                    &format!(
                        "{}-{}",
                        get("pe_min").unwrap_or_default(),
                        get("pe_max").or(get("pe_min")).unwrap_or_default()
                    ),
                ],
                None,
            ),
            "t_min" => add(
                &[
                    "-t",
                    &format!(
                        "{value}-{}:{}",
                        get("t_max").unwrap_or(value.to_string()),
                        get("t_step").unwrap_or("1".to_owned())
                    ),
                ],
                None,
            ),
            "binding_strategy" if is_changed("binding_") => {
                let start =
                    get("binding_socket").zip(get("binding_core")).map(|(socket, core)| format!("{socket},{core}"));
                let parts = [
                    Some(value.to_string().replace("_automatic", "")),
                    get("binding_amount"),
                    if value.starts_with(b"striding") { get("binding_step") } else { None },
                    if value.ends_with(b"_automatic") { None } else { start },
                ];
                add(
                    &[
                        "-binding",
                        &get("binding_type").unwrap_or("set".to_owned()),
                        &join(parts.into_iter().flatten(), ":"),
                    ],
                    None,
                );
            }
            // These steer the command, whose work is done.
            "terse" | "V" => {}
            "h" | "notify" | "b" | "pe_min" | "pe_max" | "t_max" | "t_step" | "w" => {}
            _ if name.starts_with("CMD") || name.starts_with("binding_") => {}
            _ => add(&[&format!("-{name}")], Some(value)),
        }
    }
    let mut options = JobOptions::new(now);
    let mut words = Words::new(words);
    if QSUB.read(&mut options, &mut words).map_err(|error| error.to_string())? != Stop::End {
        return Err(format!("its parameter {} takes no such value", words.option().trim_start_matches('-')));
    }
    let Details { script, lines, origin, exported, variables, session, directive_prefix, .. } = old.details.clone();
    let mut spec = JobSpec {
        details: Details {
            script,
            lines,
            origin,
            exported,
            variables,
            session,
            directive_prefix,
            ..Details::default()
        },
        demand: unseen_demand(&old.demand),
        ..JobSpec::default()
    };
    for item in options.items {
        if let Item::Set(setting) = item {
            spec.apply(setting);
        }
    }
    let count = get("CMDARGS").and_then(|count| count.parse().ok()).unwrap_or(0).min(given.len());
    spec.details.arguments =
        (0..count).map(|at| given.get(&format!("CMDARG{at}")).cloned().unwrap_or_default()).collect();
    spec.details.command = given.get("CMDNAME").cloned().unwrap_or_default();
    spec.details.umask = old.details.umask;
    spec.attributes.drmaa_session.clone_from(&old.attributes.drmaa_session);
    if !is_changed("t_") {
        spec.attributes.selected.clone_from(&old.attributes.selected);
    }
    if !is_changed("pe_") {
        spec.demand.parallel.clone_from(&old.demand.parallel);
    }
    if !is_changed("binding_") {
        spec.details.binding.clone_from(&old.details.binding);
    }
    if before.get("ac") == given.get("ac") {
        spec.details.context.clone_from(&old.details.context);
    }
    Ok(spec)
}

/// What no parameter stands for.
fn unseen_demand(old: &Demand) -> Demand {
    let Demand { owner, slave, allocation, master_allocation, tasks_together, department, .. } = old.clone();
    Demand { owner, slave, allocation, master_allocation, tasks_together, department, ..Demand::default() }
}

/// What `jsv_allowed_mod` calls a change.
pub fn name_of(setting: &Setting) -> &'static str {
    match setting {
        Setting::BindingAmount(_) | Setting::Cleared(_) | Setting::Entry { .. } => name_of(&setting.plain()),
        Setting::Allocation(_) | Setting::MasterAllocation(_) => "par",
        Setting::Concurrent(_) => "tcon",
        Setting::Department(_) => "dept",
        Setting::MasterResources(_) => "masterl",
        Setting::SlaveQueues(_) => "q_hard",
        Setting::SlaveResources(_) => "l_hard",
        Setting::Umask(_) => "umask",
        Setting::Account(_) => "A",
        Setting::Arguments(_) => "CMDARG",
        Setting::Array(_) | Setting::TaskList(..) | Setting::MaxRunning(_) => "tc",
        Setting::Binding(_) => "binding",
        Setting::ContextAdd(_) | Setting::ContextRemove(_) | Setting::ContextSet(_) => "ac",
        Setting::Deadline(_) => "dl",
        Setting::Dependency(kind, _) if kind.is_task_by_task() => "hold_jid_ad",
        Setting::Dependency(..) => "hold_jid",
        Setting::Directory(_) => "cwd",
        Setting::DirectivePrefix(_) => "C",
        Setting::EndCommand(_) => "on_end",
        Setting::Errors(_) => "e",
        Setting::Export(_) | Setting::Variables(_) => "v",
        Setting::Holds { .. } => "h",
        Setting::Immediate(_) => "now",
        Setting::Input(_) => "i",
        Setting::MailEvents(_) => "m",
        Setting::MailTo(_) => "M",
        Setting::MasterQueues(_) => "masterq",
        Setting::MaxFailures(_) => "max_fails",
        Setting::MaxRetries(_) => "retry",
        Setting::Merge(_) => "j",
        Setting::Name(_) => "N",
        Setting::NoShell(_) => "shell",
        Setting::Notify => "notify",
        Setting::Output(_) => "o",
        Setting::OverrideTickets(_) => "ot",
        Setting::Parallel(_) => "pe_name",
        Setting::Priority(_) => "p",
        Setting::Project(_) => "P",
        Setting::Queues(Strength::Hard, _) => "q_hard",
        Setting::Queues(Strength::Soft, _) => "q_soft",
        Setting::Rerun(_) => "r",
        Setting::Reservation(_) => "ar",
        Setting::Reserve(_) => "R",
        Setting::Resources(Strength::Hard, _) => "l_hard",
        Setting::Resources(Strength::Soft, _) => "l_soft",
        Setting::Share(_) => "js",
        Setting::Shell(_) => "S",
        Setting::StartAfter(_) => "a",
        Setting::Terminal(_) => "pty",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corrected_with(added: &[(&str, &str)]) -> Result<JobSpec, String> {
        let mut old = JobSpec::default();
        (old.attributes.name, old.attributes.drmaa_session) = ("job".into(), Some("session".into()));
        let mut given = parameters(&old);
        given.extend(added.iter().map(|(name, value)| ((*name).to_owned(), (*value).into())));
        corrected(&old, &given, Timestamp(0))
    }

    #[test]
    fn a_correction_keeps_the_drmaa_session_and_loses_no_parameter() {
        let new = corrected_with(&[("V", "y"), ("terse", "y"), ("tc", "3")]).unwrap().attributes;
        assert_eq!((new.drmaa_session.as_deref(), new.max_running), (Some("session"), Some(3)));
        assert_eq!(corrected_with(&[("soft", "y")]).unwrap_err(), "its parameter soft takes no such value");
    }
}
