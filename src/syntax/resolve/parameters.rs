//! The settings among `params`, `qmaster_params` and `execd_params`.
//!
//! Those lists are free text, and a spool may hold anything there. So a bad value is refused when it is set, and one
//! that is stored counts as not set.

use std::time::Duration;

use super::Resolved;
use super::fields::{Fields, global};
use crate::model::config::{Config, Kind};
use crate::model::dialect::Dialect;
use crate::model::fair_share::{Aim, Charge, FairShare, Holder, Scope, Target};
use crate::model::settings::{History, ProcessLimit, ProcessResource};
use crate::model::statistics::Window;
use crate::model::time::finite_duration;
use crate::model::value::{ValueType, parse_seconds};

const MAX_BINS: u64 = 10_000;
pub const USUAL_CACHE_DELAY: Duration = Duration::from_secs(300);

pub fn check_parameters(old: &Config, new: &Config) -> Resolved<()> {
    let check = |kind, field, read: fn(&Fields<'_>) -> Resolved<()>| {
        let (before, after) = (global(old, kind), global(new, kind));
        if before.fields.get(field) == after.fields.get(field) { Ok(()) } else { read(&Fields::of(new, kind, &after)) }
    };
    for settings in new.all(Kind::Settings) {
        let before = old.get(Kind::Settings, &settings.name).and_then(|before| before.fields.get("execd_params"));
        if before != settings.fields.get("execd_params") {
            let fields = Fields::of(new, Kind::Settings, settings);
            ProcessResource::ALL.into_iter().try_for_each(|resource| process_limit(&fields, resource).map(drop))?;
        }
    }
    check(Kind::Scheduler, "params", |fields| fair_share(fields).and(cache_delay(fields)).map(drop))?;
    check(Kind::Settings, "qmaster_params", |fields| {
        statistics_window(fields).and(history(fields)).and(dialect(fields)).and(check_names(fields))
    })
}

pub(super) fn dialect(fields: &Fields<'_>) -> Resolved<Dialect> {
    let named = fields.setting("qmaster_params", Dialect::SETTING);
    named.map_or(Ok(Dialect::Sge), str::parse).map_err(|problem| fields.error("qmaster_params", problem))
}

/// Others' names may stand here too, so only those that look like ours are checked.
fn check_names(fields: &Fields<'_>) -> Resolved<()> {
    let is_astray = |key: &&str| {
        let key = key.to_ascii_uppercase();
        key.starts_with("FS")
            || key.strip_prefix("HISTORY_").is_some_and(|rest| !["DAYS", "RECORDS"].contains(&rest))
            || key.strip_prefix("STATISTICS_").is_some_and(|rest| !["WINDOW_SECONDS", "WINDOW_QUANTUM"].contains(&rest))
    };
    let astray = fields.settings("qmaster_params").map(|(key, _)| key).find(is_astray);
    astray.map_or(Ok(()), |key| {
        Err(fields.error("qmaster_params", format!("{key} is misspelt, or belongs in the scheduler's params")))
    })
}

fn amount(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| (0.0..1e15).contains(number))
}

fn target(text: &str) -> Option<Target> {
    let with = |(aim, suffix): &(Aim, &str)| Some(Target { value: amount(text.strip_suffix(suffix)?)?, aim: *aim });
    Aim::SUFFIXES.iter().find_map(with).filter(|target| target.value <= 100.0 || target.aim == Aim::UsageCap)
}

pub fn fair_share(fields: &Fields<'_>) -> Resolved<Option<FairShare>> {
    let (mut charge, mut scope) = (None, Scope::Host);
    let mut policy = FairShare {
        charge: Charge::Slots,
        is_relative: false,
        interval: 12 * 3600,
        depth: 8,
        decay: 1.0,
        targets: Default::default(),
        weights: [1.0; 3],
        weight: 1.0,
        most: None,
    };
    for (key, text) in fields.settings("params") {
        let expected = |what: &str| fields.error("params", format!("{key} takes {what}, not \"{text}\""));
        let weight = || amount(text).ok_or_else(|| expected("a number, zero or above"));
        let (name, word) = (key.to_ascii_uppercase(), text.to_ascii_uppercase());
        match name.as_str() {
            "FSPOLICY" => {
                policy.is_relative = word.ends_with('%');
                charge = match word.strip_suffix('%').unwrap_or(&word) {
                    "NONE" => None,
                    "DEDICATEDPS" => Some(Charge::Slots),
                    "DEDICATEDPES" => Some(Charge::Equivalents(Scope::Host)),
                    "UTILIZEDPS" => Some(Charge::Cpu),
                    _ => return Err(expected("NONE, DEDICATEDPS, DEDICATEDPES or UTILIZEDPS")),
                };
            }
            "FSPESCOPE" if word == "HOST" => scope = Scope::Host,
            "FSPESCOPE" if word == "CLUSTER" => scope = Scope::Cluster,
            "FSPESCOPE" => return Err(expected("HOST or CLUSTER")),
            "FSINTERVAL" => {
                let seconds = parse_seconds(text).filter(|seconds| (1.0..1e9).contains(seconds));
                policy.interval = seconds.ok_or_else(|| expected("seconds or h:m:s, one second at least"))? as i64;
            }
            "FSDEPTH" => {
                policy.depth =
                    text.parse().ok().filter(|depth| (1..=1000).contains(depth)).ok_or_else(|| expected("1 to 1000"))?
            }
            "FSDECAY" => {
                policy.decay = amount(text)
                    .filter(|decay| *decay > 0.0 && *decay <= 1.0)
                    .ok_or_else(|| expected("a number above 0, up to 1"))?
            }
            "FSWEIGHT" => policy.weight = weight()?,
            "FSUSERWEIGHT" => policy.weights[Holder::User as usize] = weight()?,
            "FSGROUPWEIGHT" => policy.weights[Holder::Group as usize] = weight()?,
            "FSPROJECTWEIGHT" => policy.weights[Holder::Project as usize] = weight()?,
            "FSCAP" => policy.most = Some(weight()?).filter(|most| *most > 0.0),
            _ if name.starts_with("STATISTICS_") => {
                return Err(fields.error("params", format!("{key} belongs in qmaster_params")));
            }
            _ if name.starts_with("FS") => {
                let unknown = || {
                    fields.error("params", format!("{key} is no fair-share setting; a target is FSTARGET.user.NAME, or the same with group or project"))
                };
                let [_, noun, who] = key.splitn(3, '.').collect::<Vec<_>>()[..] else { return Err(unknown()) };
                let holder = Holder::ALL.into_iter().find(|holder| holder.noun().eq_ignore_ascii_case(noun));
                if !name.starts_with("FSTARGET.") || who.is_empty() {
                    return Err(unknown());
                }
                let holder = holder.ok_or_else(unknown)?;
                let target =
                    target(text).ok_or_else(|| expected("a percentage, perhaps with +, - or %, or seconds with ^"))?;
                policy.targets[holder as usize].insert(who.to_owned(), target);
            }
            _ => {}
        }
    }
    let scoped = |charge| if matches!(charge, Charge::Equivalents(_)) { Charge::Equivalents(scope) } else { charge };
    Ok(charge.map(|charge| FairShare { charge: scoped(charge), ..policy }))
}

fn whole_number(fields: &Fields<'_>, name: &str) -> Resolved<Option<u32>> {
    let read = |text: &str| {
        text.parse().map_err(|_| fields.error("qmaster_params", format!("{name} takes a whole number, not \"{text}\"")))
    };
    fields.setting("qmaster_params", name).map(read).transpose()
}

pub fn history(fields: &Fields<'_>) -> Resolved<History> {
    let records = whole_number(fields, "HISTORY_RECORDS")?.unwrap_or(History::default().records);
    Ok(History { records, days: whole_number(fields, "HISTORY_DAYS")? })
}

pub fn statistics_window(fields: &Fields<'_>) -> Resolved<Window> {
    let error = |problem: String| fields.error("qmaster_params", problem);
    let seconds = |name| Ok(whole_number(fields, name)?.map(u64::from));
    let usual = Window::default();
    let width =
        seconds("STATISTICS_WINDOW_SECONDS")?.or(seconds("WINDOWED_STAT_WIDTH")?).unwrap_or(usual.bins * usual.quantum);
    let quantum = seconds("STATISTICS_WINDOW_QUANTUM")?.unwrap_or(usual.quantum);
    let bins = width.checked_div(quantum).filter(|bins| (1..=MAX_BINS).contains(bins));
    bins.map(|bins| Window { bins, quantum }).ok_or_else(|| {
        error(format!("the statistics' window of {width} s must hold 1 to {MAX_BINS} times STATISTICS_WINDOW_QUANTUM, which is {quantum} s"))
    })
}

pub fn cache_delay(fields: &Fields<'_>) -> Resolved<Duration> {
    let Some(text) = fields.setting("params", "CACHE_MAX_DELAY") else { return Ok(USUAL_CACHE_DELAY) };
    let delay = parse_seconds(text).and_then(finite_duration);
    delay.ok_or_else(|| fields.error("params", format!("CACHE_MAX_DELAY takes seconds or h:m:s, not \"{text}\"")))
}

/// If only the soft or the hard limit is given, it is both.
pub fn process_limit(fields: &Fields<'_>, (what, name): (ProcessResource, &str)) -> Resolved<Option<ProcessLimit>> {
    let read = |prefix: &str| {
        let key = format!("{prefix}_{name}");
        let Some(text) = fields.setting("execd_params", &key) else { return Ok(None) };
        let amount = if text.eq_ignore_ascii_case("unlimited") {
            Some(f64::INFINITY)
        } else {
            ValueType::Memory.parse(text).and_then(|value| value.number())
        };
        amount
            .map(Some)
            .ok_or_else(|| fields.error("execd_params", format!("{key} takes a number or INFINITY, not \"{text}\"")))
    };
    let (soft, hard) = (read("S")?, read("H")?);
    Ok(soft.or(hard).zip(hard.or(soft)).map(|(soft, hard)| ProcessLimit { what, soft, hard }))
}
