//! Host names in a change become those that the configuration has, so that nothing stored depends on an alias.

use crate::model::config::{Config, GLOBAL, Kind};
use crate::model::host_names::NamingRules;
use crate::protocol::Change;
use crate::syntax::config::renaming;
use crate::syntax::config::schema::VIA;
use crate::syntax::route;

/// What the configuration calls this machine: as a host of this kind if it is one, or else as any other.
pub(in crate::ops) fn known_name(config: &Config, naming: &NamingRules, kind: Kind, name: &str) -> String {
    if name == GLOBAL || name.starts_with('@') {
        return name.to_owned();
    }
    let among = |kind| {
        let namesake = || config.all(kind).find(|host| host.name != GLOBAL && naming.are_same(&host.name, name));
        config.get(kind, name).or_else(namesake)
    };
    [kind, Kind::Host, Kind::SubmitHost].into_iter().find_map(among).map_or(name, |host| &host.name).to_owned()
}

pub(super) fn settle(change: &mut Change, config: &Config, naming: &NamingRules) {
    let known = |kind: Kind, name: &mut String| {
        if kind.is_of_hosts() {
            *name = known_name(config, naming, kind, name);
        }
    };
    let host = |name: &str| known_name(config, naming, Kind::Host, name);
    match change {
        // Two execution hosts may differ in their domains alone.
        Change::Add(Kind::Host, _) => {}
        Change::Add(kind, objects) | Change::Modify(kind, objects) => {
            for object in objects {
                known(*kind, &mut object.name);
                renaming::rename_hosts_within(*kind, object, &host);
            }
        }
        Change::Remove(kind, names) => {
            for name in names {
                known(*kind, name);
            }
        }
        Change::Edit { kind, targets, fields, .. } => {
            for target in targets {
                match target.split_once('@') {
                    Some((queue, place)) if *kind == Kind::Queue => *target = format!("{queue}@{}", host(place)),
                    _ => known(*kind, target),
                }
            }
            for (_, list) in fields.iter_mut().filter(|(field, _)| field == "hostlist") {
                *list = renaming::rename_listed_hosts(list, &host);
            }
        }
        Change::AddHosts { hosts, .. } => {
            let mut earlier = Vec::<String>::new();
            for host in hosts {
                let known = known_name(config, naming, host.kind(), &host.name);
                // One that has been described and has no way yet is the one that is meant.
                let is_described = config.get(host.kind(), &known).is_some_and(|known| !known.fields.contains_key(VIA));
                let is_other_name = |name: &&String| host.via != route::LOCAL && naming.surely_same(name, &host.name);
                if is_described {
                    host.name = known;
                } else if let Some(name) = earlier.iter().chain([&known]).find(is_other_name) {
                    host.name = name.clone();
                }
                earlier.push(host.name.clone());
            }
        }
        Change::Set(settings) => {
            for (path, _) in settings {
                known(path.kind, &mut path.name);
            }
        }
        Change::RemoveHost(name) => known(Kind::Host, name),
        Change::RemoveHosts(names) => {
            for name in names {
                known(Kind::Host, name);
            }
        }
        _ => {}
    }
}
