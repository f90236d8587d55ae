//! The configuration as administrators write it: named objects with fields of text.
//!
//! `syntax::resolve` checks it as a whole and turns it into the typed `Cluster` that all else uses.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::collections::SortIndirectly;
use super::host_names::natural_order;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// The cluster's settings, named `global`, and those of single hosts.
    Settings,
    Scheduler,
    Complex,
    Host,
    HostGroup,
    UserSet,
    Project,
    User,
    Calendar,
    Environment,
    Queue,
    QuotaSet,
    ShareTree,
    Manager,
    Operator,
    AdminHost,
    SubmitHost,
}

impl Kind {
    /// Whether its objects are called after hosts.
    pub fn is_of_hosts(self) -> bool {
        matches!(self, Kind::Host | Kind::Settings | Kind::AdminHost | Kind::SubmitHost)
    }
}

/// The name of the cluster-wide host and settings, and of what exists only once.
pub const GLOBAL: &str = "global";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub name: String,
    /// In normal form. A field that is absent has its schema's default.
    pub fields: BTreeMap<String, String>,
}

impl Object {
    pub fn named(name: &str) -> Object {
        Object { name: name.to_owned(), fields: BTreeMap::new() }
    }

    pub fn set(&mut self, field: &str, value: impl Into<String>) {
        self.fields.insert(field.to_owned(), value.into());
    }

    pub fn with(mut self, field: &str, value: impl Into<String>) -> Object {
        self.set(field, value);
        self
    }
}

/// Objects of one kind keep the order in which they were added.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config(BTreeMap<Kind, IndexMap<String, Object>>);

impl Config {
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.0.get(&kind)?.get(name)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> + Clone {
        self.0.get(&kind).into_iter().flat_map(IndexMap::values)
    }

    pub fn sorted(&self, kind: Kind) -> Vec<&Object> {
        let mut objects: Vec<_> = self.all(kind).collect();
        let order = if kind.is_of_hosts() { natural_order } else { str::cmp };
        objects.sort_indirectly(|left, right| order(&left.name, &right.name));
        objects
    }

    pub fn everything(&self) -> impl Iterator<Item = (Kind, &Object)> {
        self.0.iter().flat_map(|(kind, objects)| objects.values().map(|object| (*kind, object)))
    }

    pub fn into_objects(self) -> Vec<(Kind, Object)> {
        self.0.into_iter().flat_map(|(kind, objects)| objects.into_values().map(move |object| (kind, object))).collect()
    }

    pub fn put(&mut self, kind: Kind, object: Object) {
        self.0.entry(kind).or_default().insert(object.name.clone(), object);
    }

    pub fn remove(&mut self, kind: Kind, name: &str) -> Option<Object> {
        self.0.get_mut(&kind)?.shift_remove(name)
    }
}

impl FromIterator<(Kind, Object)> for Config {
    fn from_iter<I: IntoIterator<Item = (Kind, Object)>>(objects: I) -> Config {
        let mut config = Config::default();
        for (kind, object) in objects {
            config.put(kind, object);
        }
        config
    }
}

/// Who makes scheduling passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// A dispatcher, which commands start when it is needed.
    #[default]
    Auto,
    /// `qspool dispatch` alone.
    Manual,
}

/// How one field of an object is changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    /// Adds entries to a list.
    Add,
    /// Changes entries of a list, and adds those that it lacks.
    Modify,
    Delete,
    Replace,
    /// Removes a host's own value from a queue.
    Purge,
}

/// One field of an object, or one entry of a field that is a list of `name=value`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettingPath {
    pub kind: Kind,
    pub name: String,
    pub field: String,
    pub entry: Option<String>,
}
