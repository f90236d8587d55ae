//! A host's `via`: `local`, `ssh address=A ...` or `slurm partition=P workers=N ...`, with the tool's own options behind `--`.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::collections::InsertAll;
use crate::model::config::{Config, Kind, Object};
use crate::model::pool::{self, Pool};
use crate::model::remote::{Gateway, Route};
use crate::model::value::ValueType;
use crate::syntax::config::schema::VIA;
use crate::syntax::{arguments, format};

pub const LOCAL: &str = "local";

/// `None` for a local host.
pub fn parse(text: &str) -> Result<Option<Route>, String> {
    let words = shell_words::split(text).map_err(|error| error.to_string())?;
    let (own, options) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let mut fields: BTreeMap<_, _> =
        own.iter().skip(1).map(|word| word.split_once('=').unwrap_or((word, ""))).insert_all();
    if let Some((key, _)) =
        fields.iter().find(|(_, value)| value.is_empty() || value.starts_with('-') || value.contains(char::is_control))
    {
        return Err(format!("\"{key}\" needs a value, which cannot begin with a dash"));
    }
    let mut take = |key: &str| fields.remove(key).map(str::to_owned);
    let gateway = match own.first().map(String::as_str) {
        Some(LOCAL) if words.len() == 1 => return Ok(None),
        Some("ssh") => Gateway::Ssh { address: take("address").ok_or("address= is missing")? },
        Some("slurm") => {
            Gateway::Slurm { partition: take("partition").ok_or("partition= is missing")?, configuration: take("conf") }
        }
        _ => return Err("the ways to a host are local, ssh and slurm".to_owned()),
    };
    let usual_tool = if matches!(gateway, Gateway::Ssh { .. }) { "/usr/bin/ssh" } else { "/usr/bin" };
    let (tool, program, folder) =
        (take("tool").unwrap_or(usual_tool.to_owned()), take("qspool").ok_or("qspool= is missing")?, take("folder"));
    let pool = if matches!(gateway, Gateway::Slurm { .. }) { pool(take)? } else { None };
    match fields.keys().next() {
        Some(key) => Err(format!("\"{key}\" is not known here")),
        // Slurm would expand the two signs in the name of its output file.
        None if folder.as_ref().is_some_and(|path| !path.starts_with('/') || path.contains(['%', '\\'])) => {
            Err("the folder must be an absolute path without % or \\".to_owned())
        }
        None => {
            Ok(Some(Route { gateway, options: options.iter().skip(1).cloned().collect(), tool, program, folder, pool }))
        }
    }
}

/// `take` gives a field's value.
fn pool(mut take: impl FnMut(&str) -> Option<String>) -> Result<Option<Pool>, String> {
    let mut count = |key| {
        let number = |text: String| text.parse::<u32>().map_err(|_| format!("{key}= takes a number, not \"{text}\""));
        take(key).map(number).transpose()
    };
    let Some(most) = count("workers")? else { return Ok(None) };
    let (slots, gpus) = (count("worker_slots")?.ok_or("worker_slots= is missing")?, count("worker_gpus")?.unwrap_or(0));
    let time = take("worker_time").map_or(Ok(pool::USUAL_TIME), |text| worker_time(&text))?;
    let idle = take("worker_idle").map_or(Ok(pool::USUAL_IDLE), |text| arguments::duration(&text))?;
    let memory = take("worker_memory").map(|text| worker_memory(&text)).transpose()?;
    if !(1..=pool::MOST_WORKERS).contains(&most) {
        Err(format!("workers= is from 1 to {}", pool::MOST_WORKERS))
    } else if slots == 0 {
        Err("a worker needs at least one slot".to_owned())
    } else {
        Ok(Some(Pool { most, slots, time, idle, memory, gpus }))
    }
}

/// Slurm's `DAYS-HOURS:MINUTES:SECONDS` is taken too. Its bare numbers are minutes and ours seconds, so a small one is refused.
pub fn worker_time(text: &str) -> Result<Duration, String> {
    let (days, rest) = text.split_once('-').filter(|(_, rest)| rest.matches(':').count() == 2).unwrap_or(("0", text));
    let time = arguments::duration(&format!("{days}d"))? + arguments::duration(rest)?;
    if time < pool::SHORTEST_TIME {
        return Err("a worker's time is at least a minute; a bare number means seconds".to_owned());
    }
    Ok(Duration::from_secs(time.as_secs()))
}

/// In bytes. To Slurm's users a bare number means megabytes, and to Grid Engine's bytes, so a small one is refused.
pub fn worker_memory(text: &str) -> Result<u64, String> {
    let bytes = ValueType::Memory.parse(text).and_then(|value| value.number());
    let bytes = bytes.filter(|bytes| (f64::from(1 << 22)..1e18).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or_else(|| "a worker's memory is like 500M or 64G".to_owned())
}

fn print_pool(Pool { most, slots, time, idle, memory, gpus }: &Pool) -> String {
    let (seconds, idle) = (time.as_secs(), idle.as_secs_f64());
    let time = format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let mut text = format!(" workers={most} worker_slots={slots} worker_time={time} worker_idle={idle}");
    if let Some(bytes) = memory {
        text += &format!(" worker_memory={}", format::exact_size(*bytes as f64));
    }
    if *gpus > 0 { format!("{text} worker_gpus={gpus}") } else { text }
}

/// `None` for a host that has no link.
pub fn of(host: &Object) -> Option<Route> {
    parse(host.fields.get(VIA)?).ok()?
}

pub fn has_pool(text: &str) -> bool {
    matches!(parse(text), Ok(Some(Route { pool: Some(_), .. })))
}

pub fn differ_only_in_pool(one: &str, other: &str) -> bool {
    let (Ok(Some(one)), Ok(Some(other))) = (parse(one), parse(other)) else { return false };
    one.pool != other.pool && one == Route { pool: one.pool, ..other }
}

pub fn has_ssh_hosts(config: &Config) -> bool {
    [Kind::Host, Kind::SubmitHost].into_iter().any(|kind| config.all(kind).any(is_over_ssh))
}

pub fn is_over_ssh(host: &Object) -> bool {
    matches!(of(host), Some(Route { gateway: Gateway::Ssh { .. }, .. }))
}

pub fn print(Route { gateway, options, tool, program, folder, pool }: &Route) -> String {
    let (name, own) = match gateway {
        Gateway::Ssh { address } => ("ssh", [("address", Some(address)), ("", None)]),
        Gateway::Slurm { partition, configuration } => {
            ("slurm", [("partition", Some(partition)), ("conf", configuration.as_ref())])
        }
    };
    let fields = own.into_iter().chain([("tool", Some(tool)), ("qspool", Some(program)), ("folder", folder.as_ref())]);
    let fields = fields.filter_map(|(key, value)| Some(format!(" {key}={}", shell_words::quote(value?))));
    let options = (!options.is_empty()).then(|| format!(" -- {}", shell_words::join(options)));
    [name.to_owned()].into_iter().chain(fields).chain(pool.as_ref().map(print_pool)).chain(options).collect()
}
