//! The users that `enforce_user auto` adds.

use super::schema::Schema;
use super::share_tree;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::syntax::is_none;

/// The user object that `enforce_user auto` gives someone at their first submission.
pub fn automatic_user(config: &Config, name: &str, delete_time: &str) -> Object {
    let setting = |key| {
        config.get(Kind::Settings, GLOBAL).map_or("NONE", |settings| Schema::of(Kind::Settings).value(settings, key))
    };
    let project = Some(setting("auto_user_default_project")).filter(|project| !is_none(project)).unwrap_or("NONE");
    let user =
        Object::named(name).with("oticket", setting("auto_user_oticket")).with("fshare", setting("auto_user_fshare"));
    user.with("delete_time", delete_time).with("default_project", project)
}

/// Such a user is no part of what an administrator wrote, until it is changed or the share tree names it.
pub fn is_automatic(config: &Config, user: &Object) -> bool {
    let delete_time = Schema::of(Kind::User).value(user, "delete_time");
    let is_in_tree = |tree: &Object| {
        share_tree::tree(tree)
            .is_ok_and(|root| root.walk().iter().flat_map(|path| path.last()).any(|node| node.name == user.name))
    };
    delete_time != "0"
        && *user == automatic_user(config, &user.name, delete_time)
        && !config.all(Kind::ShareTree).any(is_in_tree)
}
