//! The settings among `params`, `qmaster_params` and `execd_params`.
//!
//! Those lists are free text, and a spool may hold anything there. So a bad value is refused when it is set, and one
//! that is stored counts as not set.

use std::time::Duration;

use super::Resolved;
use super::fields::{Fields, global};
use crate::model::backfill::Backfill;
use crate::model::config::{Config, Kind};
use crate::model::dialect::Dialect;
use crate::model::fair_share::{Aim, Charge, FairShare, Holder, Scope, Target};
use crate::model::preemption::Preemption;
use crate::model::settings::{History, ProcessLimit, ProcessResource};
use crate::model::statistics::Window;
use crate::model::value::{ValueType, parse_bool};
use crate::syntax::arguments;
use crate::syntax::config::shape::Shape;

const SURCHARGE: &str = "FSCHARGE.";
const PREEMPT: &str = "PREEMPT.";
const USUAL_PREEMPT_AFTER: Duration = Duration::from_secs(300);
const MOST_PREEMPTING_QUEUES: usize = 256;
const TIMES: &str = "seconds, h:m:s or a time like 5m";
const MAX_BINS: u64 = 10_000;
pub const USUAL_END_COMMAND_TIME: Duration = Duration::from_secs(60);
pub const USUAL_DURATION_OFFSET: Duration = Duration::from_secs(60);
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
            constrains_gpus(&fields)?;
        }
    }
    // A mistake that is stored already must not block other changes.
    if check_references(old).is_ok() {
        check_references(new)?;
    }
    check(Kind::Scheduler, "params", |fields| {
        fair_share(fields)
            .and(preemption(fields))
            .and(cache_delay(fields))
            .and(backfill(fields))
            .and(duration_offset(fields))
            .map(drop)
    })?;
    check(Kind::Settings, "qmaster_params", |fields| {
        statistics_window(fields)
            .and(history(fields))
            .and(end_command_time(fields))
            .and(dialect(fields))
            .and(check_names(fields))
    })
}

/// The settings that name other objects.
fn check_references(config: &Config) -> Resolved<()> {
    let settings = global(config, Kind::Settings);
    let fields = Fields::of(config, Kind::Settings, &settings);
    for name in fields.names("qmaster_params", "GPU_RESOURCES") {
        let complex =
            complex_called(config, &name).ok_or_else(|| fields.missing("qmaster_params", Kind::Complex, &name))?;
        if complex.text("type") != "RSMAP" {
            return Err(
                fields.error("qmaster_params", format!("GPU_RESOURCES takes resource maps, and {name} is no RSMAP"))
            );
        }
    }
    let scheduler = global(config, Kind::Scheduler);
    let fields = Fields::of(config, Kind::Scheduler, &scheduler);
    for (name, _) in fields.settings_behind("params", SURCHARGE) {
        let complex = complex_called(config, name).ok_or_else(|| fields.missing("params", Kind::Complex, name))?;
        if complex.text("consumable") == "NO" {
            return Err(fields.error("params", format!("FSCHARGE takes consumables, and {name} is none")));
        }
    }
    for (queue, victims) in fields.settings_behind("params", PREEMPT) {
        for name in [queue].into_iter().chain(victims.split(':')) {
            config.get(Kind::Queue, name).ok_or_else(|| fields.missing("params", Kind::Queue, name))?;
        }
    }
    Ok(())
}

fn complex_called<'a>(config: &'a Config, name: &str) -> Option<Fields<'a>> {
    Fields::all(config, Kind::Complex).find(|complex| complex.object.name == name || complex.text("shortcut") == name)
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
            || key.starts_with(PREEMPT)
            || ["PREEMPT_AFTER", "BACKFILL"].contains(&key.as_str())
            || key.strip_prefix("HISTORY_").is_some_and(|rest| !["DAYS", "RECORDS"].contains(&rest))
            || key.strip_prefix("ON_END").is_some_and(|rest| rest != "_SECONDS")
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

fn rate(text: &str) -> Option<f64> {
    let (slots, per) = text.split_once('/').unwrap_or((text, "1"));
    let per = ValueType::Memory.parse(per)?.number().filter(|per| per.is_finite() && *per >= 1.0)?;
    Some(amount(slots)? / per)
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
        slot_weight: 1.0,
        surcharges: Vec::new(),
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
                let seconds = arguments::duration(text)
                    .ok()
                    .map(|time| time.as_secs())
                    .filter(|seconds| (1..1_000_000_000).contains(seconds));
                policy.interval = seconds.ok_or_else(|| expected(&format!("{TIMES}, one second at least")))? as i64;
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
            _ if name.starts_with(SURCHARGE) => {
                let rate = rate(text).ok_or_else(|| expected("a number of slots, perhaps for an amount as in 1/4G"))?;
                match &key[SURCHARGE.len()..] {
                    "slots" | "s" => policy.slot_weight = rate,
                    consumable => policy.surcharges.push((consumable.to_owned(), rate)),
                }
            }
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

pub fn end_command_time(fields: &Fields<'_>) -> Resolved<Duration> {
    Ok(whole_number(fields, "ON_END_SECONDS")?
        .map_or(USUAL_END_COMMAND_TIME, |seconds| Duration::from_secs(seconds.into())))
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

fn time(fields: &Fields<'_>, name: &str, usual: Duration) -> Resolved<Duration> {
    let Some(text) = fields.setting("params", name) else { return Ok(usual) };
    arguments::duration(text).map_err(|_| fields.error("params", format!("{name} takes {TIMES}, not \"{text}\"")))
}

pub fn cache_delay(fields: &Fields<'_>) -> Resolved<Duration> {
    time(fields, "CACHE_MAX_DELAY", USUAL_CACHE_DELAY)
}

pub fn duration_offset(fields: &Fields<'_>) -> Resolved<Duration> {
    time(fields, "DURATION_OFFSET", USUAL_DURATION_OFFSET)
}

pub fn backfill(fields: &Fields<'_>) -> Resolved<Backfill> {
    let text = fields.setting("params", "BACKFILL").unwrap_or("NONE");
    match text.to_ascii_uppercase().as_str() {
        "NONE" => Ok(Backfill::Off),
        "EASY" => Ok(Backfill::Easy),
        "LEARNED" => Ok(Backfill::Learned),
        _ => Err(fields.error("params", format!("BACKFILL takes NONE, EASY or LEARNED, not \"{text}\""))),
    }
}

pub fn preemption(fields: &Fields<'_>) -> Resolved<Preemption> {
    let error = |problem: String| Err(fields.error("params", problem));
    let mut preemption =
        Preemption { after: time(fields, "PREEMPT_AFTER", USUAL_PREEMPT_AFTER)?, ..Preemption::default() };
    for (rest, victims) in fields.settings_behind("params", "PREEMPT") {
        match rest.strip_prefix('.') {
            Some(queue) => preemption
                .victim_queues
                .entry(queue.to_owned())
                .or_default()
                .extend(victims.split(':').map(str::to_owned)),
            None if rest.eq_ignore_ascii_case("_AFTER") => {}
            None => {
                return error(format!(
                    "PREEMPT{rest} is no setting; there are PREEMPT.QUEUE=QUEUE:QUEUE and PREEMPT_AFTER"
                ));
            }
        }
    }
    if preemption.victim_queues.len() > MOST_PREEMPTING_QUEUES {
        return error(format!("at most {MOST_PREEMPTING_QUEUES} queues may pre-empt"));
    } else if let Some(circle) = preemption.circle() {
        return error(format!("these queues would pre-empt in a circle: {}", circle.join(" > ")));
    }
    Ok(preemption)
}

/// Sites also have values such as `systemd` here, so only a plain no turns it off.
pub(super) fn uses_cgroups(fields: &Fields<'_>) -> bool {
    !fields
        .setting("execd_params", "USE_CGROUPS")
        .is_some_and(|text| Shape::Bool.normalise(text).is_ok_and(|it| it == "FALSE"))
}

pub(super) fn constrains_gpus(fields: &Fields<'_>) -> Resolved<bool> {
    const NAME: &str = "CONSTRAIN_GPUS";
    let Some(text) = fields.setting("execd_params", NAME) else { return Ok(true) };
    parse_bool(text).ok_or_else(|| fields.error("execd_params", format!("{NAME} takes true or false, not \"{text}\"")))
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
