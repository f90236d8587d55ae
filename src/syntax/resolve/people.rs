//! User sets, projects and users.

use super::Resolved;
use super::fields::Fields;
use crate::model::cluster::{Cluster, Project, User, UserSet};
use crate::model::config::{Config, Kind};
use crate::syntax::items;

pub fn resolve(config: &Config, cluster: &mut Cluster) -> Resolved<()> {
    for fields in Fields::all(config, Kind::UserSet) {
        let types: Vec<String> = items(fields.text("type")).map(str::to_uppercase).collect();
        if let Some(unknown) = types.iter().find(|kind| !["ACL", "DEPT"].contains(&kind.as_str())) {
            return Err(fields.error("type", format!("\"{unknown}\" is neither ACL nor DEPT")));
        }
        let set = UserSet {
            entries: items(fields.text("entries")).map(str::to_owned).collect(),
            is_department: types.iter().any(|kind| kind == "DEPT"),
        };
        let shares_a_member =
            |other: &UserSet| other.is_department && other.entries.iter().any(|entry| set.entries.contains(entry));
        if let Some((other, _)) =
            cluster.user_sets.iter().find(|(_, other)| set.is_department && shares_a_member(other))
        {
            return Err(fields
                .error("entries", format!("a user can be in one department only, and one is also in \"{other}\"")));
        }
        cluster.user_sets.insert(fields.name(), set);
    }
    for fields in Fields::all(config, Kind::Project) {
        cluster.projects.insert(fields.name(), Project { access: fields.access()? });
    }
    for fields in Fields::all(config, Kind::User) {
        cluster.users.insert(
            fields.name(),
            User { default_project: fields.references("default_project", Kind::Project)?.pop() },
        );
    }
    Ok(())
}
