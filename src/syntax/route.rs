//! A host's `via`: `local`, `ssh address=A ...` or `slurm partition=P ...`, with the tool's own options behind `--`.

use std::collections::BTreeMap;

use crate::model::collections::InsertAll;
use crate::model::config::Object;
use crate::model::remote::{Gateway, Route};
use crate::syntax::config::schema::VIA;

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
    match fields.keys().next() {
        Some(key) => Err(format!("\"{key}\" is not known here")),
        // Slurm would expand the two signs in the name of its output file.
        None if folder.as_ref().is_some_and(|path| !path.starts_with('/') || path.contains(['%', '\\'])) => {
            Err("the folder must be an absolute path without % or \\".to_owned())
        }
        None => Ok(Some(Route { gateway, options: options.iter().skip(1).cloned().collect(), tool, program, folder })),
    }
}

/// `None` for a host that has no link.
pub fn of(host: &Object) -> Option<Route> {
    parse(host.fields.get(VIA)?).ok()?
}

pub fn is_over_ssh(host: &Object) -> bool {
    matches!(of(host), Some(Route { gateway: Gateway::Ssh { .. }, .. }))
}

pub fn print(Route { gateway, options, tool, program, folder }: &Route) -> String {
    let (name, own) = match gateway {
        Gateway::Ssh { address } => ("ssh", [("address", Some(address)), ("", None)]),
        Gateway::Slurm { partition, configuration } => {
            ("slurm", [("partition", Some(partition)), ("conf", configuration.as_ref())])
        }
    };
    let fields = own.into_iter().chain([("tool", Some(tool)), ("qspool", Some(program)), ("folder", folder.as_ref())]);
    let fields = fields.filter_map(|(key, value)| Some(format!(" {key}={}", shell_words::quote(value?))));
    let options = (!options.is_empty()).then(|| format!(" -- {}", shell_words::join(options)));
    [name.to_owned()].into_iter().chain(fields).chain(options).collect()
}
