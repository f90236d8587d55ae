//! Giving hosts other names throughout a configuration.

use super::quota;
use super::schema::Schema;
use super::shape::{PerHost, Shape};
use crate::model::config::{Config, Kind, Object};
use crate::syntax::items;

/// The configuration with a host called by its new name wherever it is named.
pub fn rename_host(config: &Config, old: &str, new: &str) -> Config {
    let renamed = |name: &str| if name == old { new } else { name }.to_owned();
    let rename = |(kind, object): (Kind, &Object)| {
        let mut object = object.clone();
        if kind.is_of_hosts() {
            object.name = renamed(&object.name);
        }
        rename_hosts_within(kind, &mut object, &renamed);
        if let (Kind::QuotaSet, Ok(mut rules)) = (kind, quota::rules(&object)) {
            let filters = rules.iter_mut().flat_map(|rule| &mut rule.hosts);
            for host in filters.flat_map(|hosts| hosts.included.iter_mut().chain(&mut hosts.excluded)) {
                *host = renamed(host);
            }
            quota::set_rules(&mut object, &rules);
        }
        (kind, object)
    };
    config.everything().map(rename).collect()
}

/// In its list of hosts, and where it has values for single ones.
pub fn rename_hosts_within(kind: Kind, object: &mut Object, renamed: &dyn Fn(&str) -> String) {
    for (field, value) in &mut object.fields {
        if field == "hostlist" {
            *value = rename_listed_hosts(value, renamed);
        } else if let (true, Ok(mut values)) = (Schema::of(kind).varies_by_host(field), PerHost::parse(value)) {
            for (place, _) in &mut values.overrides {
                *place = renamed(place);
            }
            *value = values.to_string();
        }
    }
}

pub fn rename_listed_hosts(list: &str, renamed: &dyn Fn(&str) -> String) -> String {
    Shape::Names.join(items(list).map(renamed).collect())
}
