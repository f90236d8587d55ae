//! What `qconf` shows.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use indexmap::IndexSet;

use crate::cli::console::{self, Exit};
use crate::cli::dialect;
use crate::client::{Client, ClientError};
use crate::model::collections::InsertAll;
use crate::model::dialect::Dialect;

use crate::model::config::{Config, GLOBAL, Kind, Mode};
use crate::model::pattern;
use crate::model::share_tree::Node;
use crate::syntax::config::schema::Schema;
use crate::syntax::config::shape::PerHost;
use crate::syntax::config::{self, object, share_tree};
use crate::syntax::{items, join};

pub fn folds_lines() -> bool {
    std::env::var_os("SGE_SINGLE_LINE").is_none()
}

pub fn objects(client: &mut Client, kind: Kind, names: &[String]) -> Result<String> {
    let objects = if kind == Kind::Queue && names.is_empty() {
        vec![object::template(kind, "template")]
    } else {
        client.objects(kind, names).map_err(|error| in_dialect(client, kind, error))?
    };
    if objects.is_empty() {
        return Err(Exit::with(
            1,
            if kind == Kind::ShareTree { "no sharetree element" } else { "No resource quota set found" },
        )
        .into());
    }
    if kind == Kind::Complex {
        return Ok(config::complexes::print(&objects, dialect::of(client)?));
    }
    Ok(config::print(kind, &objects, folds_lines()))
}

/// Univa has dropped an article from two messages, and its library knows a missing object by them.
fn in_dialect(client: &mut Client, kind: Kind, error: ClientError) -> anyhow::Error {
    let is_shorter = matches!(kind, Kind::Project | Kind::User)
        && matches!(error, ClientError::Refused(_))
        && dialect::of(client).is_ok_and(|dialect| dialect == Dialect::Univa);
    if is_shorter {
        Exit::with(1, error.to_string().replace(" known as a ", " known as ")).into()
    } else {
        error.into()
    }
}

pub fn each(client: &mut Client, kind: Kind) -> Result<String> {
    let mut names = Vec::from_iter(self::names(client, kind)?.lines().map(str::to_owned));
    names.extend((kind == Kind::Host).then(|| GLOBAL.to_owned()));
    let texts = client.objects(kind, &names)?.into_iter().map(|object| config::print(kind, &[object], folds_lines()));
    Ok(join(texts, &format!("{}\n", "=".repeat(80))))
}

fn lines(names: impl IntoIterator<Item = String>) -> String {
    names.into_iter().map(|name| name + "\n").collect()
}

pub fn names(client: &mut Client, kind: Kind) -> Result<String> {
    let is_listed = |name: &String| name != GLOBAL || !matches!(kind, Kind::Host | Kind::Settings);
    let config: Config = client.objects(kind, &[])?.into_iter().map(|object| (kind, object)).collect();
    let names = Vec::from_iter(config.sorted(kind).into_iter().map(|object| object.name.clone()).filter(is_listed));
    let missing = match kind {
        _ if !names.is_empty() => return Ok(lines(names)),
        Kind::Project | Kind::User | Kind::UserSet | Kind::QuotaSet | Kind::HostGroup => {
            format!("{} list", Schema::of(kind).noun)
        }
        Kind::Queue => "cqueue list".to_owned(),
        Kind::Settings => "config".to_owned(),
        _ => Schema::of(kind).noun.to_owned(),
    };
    Err(Exit::with(1, format!("no {missing} defined")).into())
}

pub fn group(client: &mut Client, name: &str, as_tree: bool) -> Result<String> {
    client.objects(Kind::HostGroup, &[name.to_owned()])?;
    let all = client.objects(Kind::HostGroup, &[])?;
    let members: BTreeMap<&str, &str> = all
        .iter()
        .map(|group| (group.name.as_str(), Schema::of(Kind::HostGroup).value(group, "hostlist")))
        .insert_all();
    let (mut unvisited, mut tree, mut hosts) = (vec![(0, name)], String::new(), IndexSet::new());
    while let Some((depth, name)) = unvisited.pop() {
        tree += &format!("{}{name}\n", "   ".repeat(depth));
        match members.get(name) {
            Some(list) => {
                unvisited.extend(items(list).collect::<Vec<_>>().into_iter().rev().map(|member| (depth + 1, member)))
            }
            None => drop(hosts.insert(name)),
        }
    }
    Ok(if as_tree { tree } else { join(hosts, " ") + "\n" })
}

pub fn matching(client: &mut Client, objects: &str, field: &str, wanted: &str) -> Result<String> {
    let kind = if objects == "exechost" { Kind::Host } else { Kind::Queue };
    let schema = Schema::of(kind);
    let own_host = (objects == "queue_instance").then_some("hostname");
    let all_fields = schema.name_key.into_iter().chain(own_host).chain(schema.fields.iter().map(|field| field.0));
    let fields: Vec<_> = all_fields.filter(|name| pattern::matches(field, name)).collect();
    let is_wanted =
        |value: &str| pattern::matches(wanted, value) || items(value).any(|item| pattern::matches(wanted, item));
    let mut found = IndexSet::new();
    for object in client
        .objects(kind, if objects == "queue_instance" { vec!["*@*".to_owned()] } else { Vec::new() }.as_slice())?
    {
        let value = |field: &str| match (schema.name_key == Some(field), object.fields.get(field)) {
            (true, _) => object.name.as_str(),
            (_, Some(value)) => value,
            _ => schema.value(&object, field),
        };
        for values in fields.iter().filter_map(|field| PerHost::parse(value(field)).ok()) {
            let named = |place: &str| format!("{}@{place}", object.name);
            match objects {
                "queue" | "exechost" => found.extend(is_wanted(&values.default).then(|| object.name.clone())),
                "queue_instance" => {
                    if let Some(host) = object.fields.get("hostname")
                        && is_wanted(&values.default)
                    {
                        found.insert(named(host));
                    }
                }
                "queue_domain" => found.extend(
                    values
                        .overrides
                        .iter()
                        .filter(|(place, value)| place.starts_with('@') && is_wanted(value))
                        .map(|(place, _)| named(place)),
                ),
                _ => bail!("\"{objects}\" is none of queue, queue_domain, queue_instance and exechost"),
            }
        }
    }
    Ok(lines(found))
}

pub fn event_clients(client: &mut Client) -> Result<String> {
    let status = client.scheduler()?;
    if status.mode == Mode::Manual {
        return Err(Exit::with(0, "no event clients registered").into());
    }
    Ok(format!(
        "{:>8} {:<15} {:<25}\n{}\n{:>8} {:<15} {:<25}\n",
        "ID",
        "NAME",
        "HOST",
        "-".repeat(50),
        1,
        "scheduler",
        status.host
    ))
}

fn share_tree(client: &mut Client) -> Result<Node> {
    let object = client.objects(Kind::ShareTree, &[])?.pop().ok_or(Exit::with(1, "No sharetree"))?;
    share_tree::tree(&object).map_err(anyhow::Error::msg)
}

pub fn tree(client: &mut Client) -> Result<String> {
    let line = |path: Vec<&Node>| {
        Some(format!("{}{}={}", "   ".repeat(path.len() - 1), path.last()?.name, path.last()?.shares))
    };
    Ok(lines(share_tree(client)?.walk().into_iter().filter_map(line)))
}

/// Each of these nodes, with all below it.
pub fn nodes(client: &mut Client, paths: &[String]) -> Result<u8> {
    let (root, mut status) = (share_tree(client)?, 0);
    let named = |path: Vec<&Node>| {
        Some((path[1..].iter().map(|node| node.name.clone()).collect::<Vec<_>>(), path.last()?.shares))
    };
    let all: Vec<_> = root.walk().into_iter().filter_map(named).collect();
    for wanted in paths {
        let prefix: Vec<String> = share_tree::path(wanted).into_iter().map(str::to_owned).collect();
        let text = lines(
            all.iter()
                .filter(|(names, _)| names.starts_with(&prefix))
                .map(|(names, shares)| format!("/{}={shares}", names.join("/"))),
        );
        if text.is_empty() {
            console::complain(format_args!("Unable to locate {wanted} in sharetree"));
            status = 1;
        }
        console::print(text)?;
    }
    Ok(status)
}
