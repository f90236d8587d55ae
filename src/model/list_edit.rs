//! Changing one entry of a job's list and keeping the others, as Univa's `-adds`, `-mods` and `-clears` do.

use bstr::BString;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::demand::{Resource, Strength};
use super::details::{HostPath, PathList};
use super::job::{Dependency, DependencyKind, JobSpec};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ListName {
    Context,
    Dependency(DependencyKind),
    Errors,
    Input,
    MailTo,
    MasterQueues,
    MasterResources,
    Output,
    Queues(Strength),
    Resources(Strength),
    Shell,
    Variables,
}

/// What `-clearp` empties, where no ordinary setting can.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Attribute {
    Deadline,
    Directory,
    List(ListName),
    Notify,
    Parallel,
    Rerun,
    StartAfter,
}

impl JobSpec {
    /// Without a value the entry goes. In a list of plain names, any value adds it.
    pub(super) fn edit_list(&mut self, list: ListName, key: BString, value: Option<BString>) {
        let JobSpec { attributes, demand, details, .. } = self;
        let (name, is_kept) = (key.to_string(), value.is_some());
        match list {
            ListName::Context => edit_assignments(&mut details.context, key, value),
            ListName::Dependency(kind) => {
                if attributes.dependency(kind).is_none() {
                    attributes.dependencies.push(Dependency::on(kind, Vec::new()));
                }
                for dependency in attributes.dependencies.iter_mut().filter(|dependency| dependency.kind == kind) {
                    edit_names(&mut dependency.asked, name.clone(), is_kept);
                }
            }
            ListName::Errors => edit_paths(&mut details.errors, name, value),
            ListName::Input => edit_paths(&mut details.input, name, value),
            ListName::MailTo => edit_names(&mut details.mail_to, name, is_kept),
            ListName::MasterQueues => edit_names(&mut demand.master_queues, name, is_kept),
            ListName::MasterResources => edit_resources(&mut demand.master_resources, name, value),
            ListName::Output => edit_paths(&mut details.output, name, value),
            ListName::Queues(strength) => edit_names(&mut demand.requests_mut(strength).queues, name, is_kept),
            ListName::Resources(strength) => edit_resources(&mut demand.requests_mut(strength).resources, name, value),
            ListName::Shell => edit_paths(&mut details.shell, name, value),
            ListName::Variables => edit_assignments(&mut details.variables, key, value),
        }
    }
}

/// A changed entry keeps its place.
fn replace<T>(list: &mut Vec<T>, is_meant: impl Fn(&T) -> bool, new: Option<T>) {
    match (list.iter().position(&is_meant), new) {
        (Some(at), Some(new)) => list[at] = new,
        (None, Some(new)) => list.push(new),
        (_, None) => list.retain(|entry| !is_meant(entry)),
    }
}

fn edit_names(list: &mut Vec<String>, name: String, is_kept: bool) {
    replace(list, |known| *known == name, is_kept.then(|| name.clone()));
}

/// As with `-l`, a name without a value asks for true.
fn edit_resources(list: &mut Vec<Resource>, name: String, value: Option<BString>) {
    let text = |value: BString| if value.is_empty() { "TRUE".to_owned() } else { value.to_string() };
    replace(list, |known| known.name == name, value.map(|value| Resource { name: name.clone(), value: text(value) }));
}

/// The key is a host, or empty for the path on all others. With an empty value, the key is that path.
fn edit_paths(list: &mut PathList, key: String, value: Option<BString>) {
    let (host, path) = if value.as_ref().is_some_and(|path| path.is_empty()) {
        (String::new(), Some(key.into()))
    } else {
        (key, value)
    };
    let host = Some(host).filter(|host| !host.is_empty());
    let new = path.filter(|path| !path.is_empty()).map(|path| HostPath { host: host.clone(), path });
    replace(&mut list.0, |known| known.host == host, new);
}

fn edit_assignments(list: &mut IndexMap<BString, Option<BString>>, name: BString, value: Option<BString>) {
    if value.is_some() {
        list.insert(name, value);
    } else {
        list.shift_remove(&name);
    }
}
