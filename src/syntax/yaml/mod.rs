//! The whole configuration as one YAML document.
//!
//! Keys are `qconf`'s. What has its default value is left out, and so are the standard complexes.

mod locate;
mod read;
mod write;

pub use read::read;
pub use write::{document, export};

use crate::model::config::Kind;

/// In the order in which they are written, each after what it may refer to.
pub const SECTIONS: [(&str, Kind); 17] = [
    ("settings", Kind::Settings),
    ("scheduler", Kind::Scheduler),
    ("complexes", Kind::Complex),
    ("hosts", Kind::Host),
    ("host_groups", Kind::HostGroup),
    ("user_sets", Kind::UserSet),
    ("projects", Kind::Project),
    ("users", Kind::User),
    ("calendars", Kind::Calendar),
    ("parallel_environments", Kind::Environment),
    ("queues", Kind::Queue),
    ("quotas", Kind::QuotaSet),
    ("share_tree", Kind::ShareTree),
    ("managers", Kind::Manager),
    ("operators", Kind::Operator),
    ("admin_hosts", Kind::AdminHost),
    ("submit_hosts", Kind::SubmitHost),
];

/// Under a queue: its values for single hosts and groups. Under the settings: hosts' own.
const OVERRIDES: &str = "overrides";
const RULES: &str = "rules";
const CHILDREN: &str = "children";
const SHARES: &str = "shares";
/// In place of a standard complex's fields.
const REMOVED: &str = "removed";

fn section(kind: Kind) -> &'static str {
    SECTIONS.iter().find(|(_, known)| *known == kind).map_or("", |(name, _)| name)
}

/// Kinds whose objects are nothing but names. A login host is an item with its `via` below its name.
fn is_list_of_names(kind: Kind) -> bool {
    matches!(kind, Kind::Manager | Kind::Operator | Kind::AdminHost | Kind::SubmitHost)
}
