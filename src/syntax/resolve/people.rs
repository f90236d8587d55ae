//! User sets, projects, users and the share tree.

use std::collections::BTreeSet;

use super::Resolved;
use super::fields::Fields;
use crate::model::cluster::{Cluster, Entitled, Project, User, UserSet};
use crate::model::config::{Config, Kind};
use crate::model::dialect::Dialect;
use crate::model::share_tree::{DEFAULT_LEAF, Node};
use crate::syntax::config::share_tree;
use crate::syntax::items;

pub fn resolve(config: &Config, cluster: &mut Cluster) -> Resolved<()> {
    // In Open Cluster Scheduler a user may be in several departments, and chooses with `-dept`.
    let may_choose = super::dialect(&super::fields::global(config, Kind::Settings)) == Dialect::Ocs;
    for fields in Fields::all(config, Kind::UserSet) {
        let types: Vec<String> = items(fields.text("type")).map(str::to_uppercase).collect();
        if let Some(unknown) = types.iter().find(|kind| !["ACL", "DEPT"].contains(&kind.as_str())) {
            return Err(fields.error("type", format!("\"{unknown}\" is neither ACL nor DEPT")));
        }
        let set = UserSet {
            entries: items(fields.text("entries")).map(str::to_owned).collect(),
            entitled: entitled(&fields)?,
            is_department: types.iter().any(|kind| kind == "DEPT"),
        };
        let shares_a_member =
            |other: &UserSet| other.is_department && other.entries.iter().any(|entry| set.entries.contains(entry));
        if let Some((other, _)) =
            cluster.user_sets.iter().find(|(_, other)| set.is_department && !may_choose && shares_a_member(other))
        {
            return Err(fields
                .error("entries", format!("a user can be in one department only, and one is also in \"{other}\"")));
        }
        cluster.user_sets.insert(fields.name(), set);
    }
    for fields in Fields::all(config, Kind::Project) {
        cluster.projects.insert(fields.name(), Project { access: fields.access()?, entitled: entitled(&fields)? });
    }
    for fields in Fields::all(config, Kind::User) {
        cluster.users.insert(
            fields.name(),
            User {
                entitled: entitled(&fields)?,
                default_project: fields.references("default_project", Kind::Project)?.pop(),
            },
        );
    }
    cluster.share_tree =
        Fields::all(config, Kind::ShareTree).next().map(|fields| share_tree(&fields, cluster)).transpose()?;
    Ok(())
}

fn entitled(fields: &Fields<'_>) -> Resolved<Entitled> {
    Ok(Entitled { shares: fields.number("fshare")?, overriding: fields.number("oticket")? })
}

fn share_tree(fields: &Fields<'_>, cluster: &Cluster) -> Resolved<Node> {
    let mut root = share_tree::tree(fields.object).map_err(|problem| fields.error(None, problem))?;
    root.mark_projects(&|name| cluster.projects.contains_key(name));
    let mut seen = BTreeSet::new();
    for path in root.walk() {
        let [above @ .., parent, node] = &path[..] else { continue };
        let (name, project) =
            (&node.name, above.iter().chain([parent]).find(|node| node.is_project).map(|node| &node.name));
        let problem = if name.is_empty() || name.contains(|sign: char| sign == '/' || sign.is_whitespace()) {
            format!("\"{name}\" is not a valid name for a node")
        } else if node.is_project && project.is_some() {
            format!("the project \"{name}\" is below another project")
        } else if parent.children.iter().filter(|sibling| sibling.name == *name).count() > 1 {
            format!("\"{name}\" occurs twice")
        } else if !node.children.is_empty() && !node.is_project {
            continue;
        } else if !node.is_project && name != DEFAULT_LEAF && !cluster.users.contains_key(name) {
            format!("it refers to the user or project \"{name}\", which would not exist")
        } else if !seen.insert((project, name)) {
            format!("\"{name}\" occurs twice")
        } else {
            continue;
        };
        return Err(fields.error(None, problem));
    }
    Ok(root)
}
