//! One change, made on a copy of the configuration.

use crate::model::cluster::DEFAULT_DEPARTMENT;
use crate::model::config::{Config, Edit, GLOBAL, Kind, Object, SettingPath};
use crate::model::share_tree::Node;
use crate::protocol::{Change, Denial, Effected, Happened, NewHost, Notice, Warning};
use crate::render::denials;
use crate::syntax::config::object::check_name;
use crate::syntax::config::schema::{Schema, VIA};
use crate::syntax::config::{attribute, complexes, quota, share_tree};
use crate::syntax::{items, route, setting_path};

/// A copy of the configuration that is being changed.
pub(super) struct Draft {
    pub config: Config,
    pub notices: Vec<Notice>,
    /// The spool's own machine.
    pub master: String,
    pub is_shared: bool,
}

/// As in `Change::AddHosts`.
pub(super) struct AddHostsOptions {
    pub keeps_submit_hosts: bool,
    pub is_single: bool,
}

pub(super) type Drafted<T = ()> = Result<T, Denial>;

/// The code that reads and edits objects says in words what is wrong with them.
impl From<String> for Denial {
    fn from(problem: String) -> Denial {
        Denial::BadObject(problem)
    }
}

impl Draft {
    pub fn apply(&mut self, change: Change) -> Drafted {
        match change {
            Change::Add(Kind::SubmitHost, hosts) => hosts.into_iter().try_for_each(|host| self.add_submit_host(host)),
            Change::Add(kind, objects) => objects.into_iter().try_for_each(|object| self.add(kind, object)),
            Change::Modify(kind, objects) => objects.into_iter().try_for_each(|object| self.modify(kind, object)),
            Change::ReplaceAll(kind, objects) => self.replace_all(kind, objects),
            Change::Remove(Kind::SubmitHost, names) => names.iter().try_for_each(|name| self.remove_submit_host(name)),
            Change::Remove(Kind::Host, names) => names.iter().try_for_each(|name| self.remove_execution_host(name)),
            Change::Remove(kind, names) => names.iter().try_for_each(|name| self.remove(kind, name)),
            Change::Edit { kind, targets, edit, fields } => {
                targets.iter().try_for_each(|target| self.edit(kind, target, edit, &fields))
            }
            Change::Members { join, users, sets } => sets.iter().try_for_each(|set| self.members(join, &users, set)),
            Change::SetShares { nodes, may_add } => {
                nodes.into_iter().try_for_each(|(path, shares)| self.change_node(path, Some(shares), may_add))
            }
            Change::RemoveNodes(paths) => paths.into_iter().try_for_each(|path| self.change_node(path, None, false)),
            Change::Everything(objects) => {
                self.config = objects.into_iter().collect();
                Ok(())
            }
            Change::Set(settings) => settings.iter().try_for_each(|(path, value)| self.set(path, value.as_deref())),
            Change::AddLocalHost(name) => {
                self.add_host(NewHost { name, via: route::LOCAL.to_owned(), ..NewHost::default() }, None)
            }
            Change::AddHost { name, via, slots, gpus, replaces, .. } => {
                self.add_host(NewHost { name, via, slots, gpus, ..NewHost::default() }, replaces)
            }
            Change::AddHosts { hosts, keeps_submit_hosts, is_single, replaces, .. } => {
                self.add_hosts(&hosts, AddHostsOptions { keeps_submit_hosts, is_single }, replaces)
            }
            Change::RemoveHost(name) => self.remove_host(&name),
            Change::RemoveHosts(names) => names.iter().try_for_each(|name| self.remove_host(name)),
            Change::AddRule { set, rule } => self.add_rule(&set, &rule),
            Change::RemoveRule { set, rule } => self.remove_rule(&set, &rule),
        }
    }

    pub fn existing(&self, kind: Kind, name: &str) -> Drafted<Object> {
        self.config.get(kind, name).cloned().ok_or_else(|| Denial::NoSuchObject(kind, name.to_owned()))
    }

    pub fn put(&mut self, kind: Kind, mut object: Object, happened: Happened) {
        // Grid Engine's template and most sites' queues offer `make`, which only its own `qmake` uses.
        if kind == Kind::Queue
            && self.config.get(Kind::Environment, "make").is_none()
            && attribute::edit(kind, &mut object, None, Edit::Delete, "pe_list", "make") == Ok(Vec::new())
        {
            self.notices.push(Warning::MakeLeftOut.into());
        }
        self.notices.push(Notice::Object { kind, name: object.name.clone(), happened });
        self.config.put(kind, object);
    }

    pub fn add(&mut self, kind: Kind, object: Object) -> Drafted {
        check_name(kind, &object.name)?;
        match self.config.get(kind, &object.name) {
            // Set-up scripts add these without asking first.
            Some(_) if matches!(kind, Kind::AdminHost | Kind::SubmitHost) => {
                self.notices.push(Notice::Remark(denials::already_exists(kind, &object.name)))
            }
            Some(_) => return Err(Denial::AlreadyExists(kind, object.name)),
            None if kind == Kind::Settings => {
                self.existing(Kind::Host, &object.name).map(|_| self.put(kind, object, Happened::Added))?
            }
            None => self.put(kind, object, Happened::Added),
        }
        Ok(())
    }

    fn modify(&mut self, kind: Kind, mut object: Object) -> Drafted {
        if kind == Kind::Settings && self.config.get(kind, &object.name).is_none() {
            return self.add(kind, object);
        }
        object.fields.extend(self.existing(kind, &object.name)?.fields.remove_entry(VIA));
        self.put(kind, object, Happened::Modified);
        Ok(())
    }

    fn replace_all(&mut self, kind: Kind, objects: Vec<Object>) -> Drafted {
        let gone: Vec<String> = self
            .config
            .all(kind)
            .map(|old| old.name.clone())
            .filter(|name| objects.iter().all(|new| new.name != *name))
            .collect();
        gone.iter().try_for_each(|name| self.remove(kind, name))?;
        for object in objects {
            match self.config.remove(kind, &object.name) {
                Some(old) if kind == Kind::Complex && complexes::row(&old) == complexes::row(&object) => {
                    self.config.put(kind, object)
                }
                Some(_) => self.put(kind, object, Happened::Modified),
                None => self.add(kind, object)?,
            }
        }
        Ok(())
    }

    pub fn remove(&mut self, kind: Kind, name: &str) -> Drafted {
        if matches!((kind, name), (Kind::Host | Kind::Settings, GLOBAL) | (Kind::UserSet, DEFAULT_DEPARTMENT)) {
            return Err(Denial::Irremovable(name.to_owned()));
        }
        self.config.remove(kind, name).ok_or_else(|| Denial::NoSuchObject(kind, name.to_owned()))?;
        self.notices.push(Notice::Object { kind, name: name.to_owned(), happened: Happened::Removed });
        Ok(())
    }

    fn edit(&mut self, kind: Kind, target: &str, edit: Edit, fields: &[(String, String)]) -> Drafted {
        let split = match kind {
            Kind::Queue => target.split_once('@'),
            Kind::QuotaSet => target.split_once('/'),
            _ => None,
        };
        let (name, part) = split.map_or((target, None), |(name, part)| (name, Some(part)));
        let mut object = self.existing(kind, name)?;
        for (field, value) in fields {
            let remarks = attribute::edit(kind, &mut object, part, edit, field, value)
                .map_err(|problem| Denial::BadEdit { target: target.to_owned(), problem })?;
            self.notices.extend(remarks.into_iter().map(Notice::Remark));
        }
        self.put(kind, object, Happened::Edited);
        Ok(())
    }

    fn set(&mut self, path: &SettingPath, value: Option<&str>) -> Drafted {
        let mut object = self.existing(path.kind, &path.name)?;
        setting_path::apply(&mut object, path, value)?;
        self.config.put(path.kind, object);
        Ok(())
    }

    fn members(&mut self, join: bool, users: &[String], name: &str) -> Drafted {
        let mut set = match self.existing(Kind::UserSet, name) {
            Err(_) if join => check_name(Kind::UserSet, name).map(|()| Object::named(name))?,
            found => found.map_err(|_| Denial::NoUserSetToLeave(name.to_owned()))?,
        };
        for user in users {
            let was_member = items(Schema::of(Kind::UserSet).value(&set, "entries")).any(|entry| entry == user);
            attribute::edit(
                Kind::UserSet,
                &mut set,
                None,
                if join { Edit::Add } else { Edit::Delete },
                "entries",
                user,
            )?;
            self.notices.push(Notice::Member {
                user: user.clone(),
                set: name.to_owned(),
                join,
                result: Effected::of(was_member != join, false),
            });
        }
        self.config.put(Kind::UserSet, set);
        Ok(())
    }

    /// Without shares, the node is removed.
    fn change_node(&mut self, path: String, shares: Option<u32>, may_add: bool) -> Drafted {
        let mut root = self.config.get(Kind::ShareTree, GLOBAL).map_or(Ok(share_tree::root()), share_tree::tree)?;
        let (names, missing) = (share_tree::path(&path), || Denial::NoSuchNode(path.clone()));
        match (root.descendant_mut(&names), shares) {
            (Some(node), Some(shares)) => node.shares = shares,
            (Some(node), None) if !node.children.is_empty() => {
                return Err(Denial::NodeHasChildren);
            }
            (found, _) => {
                let (exists, (name, above)) = (found.is_some(), names.split_last().ok_or(Denial::RootNode)?);
                if !exists && !may_add {
                    return Err(missing());
                }
                let siblings = &mut root.descendant_mut(above).ok_or_else(missing)?.children;
                siblings.retain(|node| node.name != *name);
                siblings.extend(shares.map(|shares| Node { name: (*name).to_owned(), shares, ..Node::default() }));
            }
        }
        self.config.put(Kind::ShareTree, share_tree::object(&root));
        self.notices.push(Notice::Node { path, shares });
        Ok(())
    }

    fn add_rule(&mut self, name: &str, rule: &str) -> Drafted {
        let existing = self.config.get(Kind::QuotaSet, name).cloned();
        let mut set = existing.clone().unwrap_or_else(|| Object::named(name).with("enabled", "TRUE"));
        let mut rules = quota::rules(&set)?;
        rules.push(quota::parse_rule(rule)?);
        quota::set_rules(&mut set, &rules);
        if existing.is_some() { self.modify(Kind::QuotaSet, set) } else { self.add(Kind::QuotaSet, set) }
    }

    /// A set goes with its last rule.
    fn remove_rule(&mut self, name: &str, rule: &str) -> Drafted {
        let mut set = self.existing(Kind::QuotaSet, name)?;
        let mut rules = quota::rules(&set)?;
        rules.remove(
            quota::find_rule(&rules, rule)
                .ok_or_else(|| Denial::NoSuchRule { set: name.to_owned(), rule: rule.to_owned() })?,
        );
        quota::set_rules(&mut set, &rules);
        if rules.is_empty() { self.remove(Kind::QuotaSet, name) } else { self.modify(Kind::QuotaSet, set) }
    }
}
