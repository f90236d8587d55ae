//! Quota rules.

use index_vec::IndexVec;
use serde::{Deserialize, Serialize};

use super::ids::{ComplexId, InstanceId};
use super::load::Formula;
use super::value::Value;

/// A rule as written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub name: Option<String>,
    pub users: Option<Filter>,
    pub projects: Option<Filter>,
    pub environments: Option<Filter>,
    pub queues: Option<Filter>,
    pub hosts: Option<Filter>,
    /// Resources and their limits.
    pub limits: Vec<(String, String)>,
}

impl Rule {
    /// `number` counts from 1 within the set.
    pub fn title(&self, set: &str, number: usize) -> String {
        format!("{set}/{}", self.name.clone().unwrap_or(number.to_string()))
    }

    /// Whether it limits some users or projects, or each by itself, and so is not just the size of the cluster.
    pub fn singles_people_out(&self) -> bool {
        let is_of_all = |filter: &Filter| !filter.each && filter.included == ["*"] && filter.excluded.is_empty();
        !self.users.iter().chain(&self.projects).all(is_of_all)
    }

    /// In the order in which they are written.
    pub fn filters(&self) -> [Option<&Filter>; 5] {
        [&self.users, &self.projects, &self.environments, &self.queues, &self.hosts].map(Option::as_ref)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    /// In braces: each member has an allowance of its own.
    pub each: bool,
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

impl Filter {
    /// `names` tells whether one entry of the list names the subject.
    pub fn admits(&self, names: impl Fn(&str) -> bool) -> bool {
        (self.included.is_empty() || self.included.iter().any(|entry| names(entry)))
            && !self.excluded.iter().any(|entry| names(entry))
    }

    /// For a job without a project or parallel environment, which only `!*` names.
    pub fn admits_none(&self) -> bool {
        self.excluded.iter().any(|entry| entry == "*")
    }
}

/// A rule of an enabled set, with its names resolved.
#[derive(Clone, Debug)]
pub struct ActiveRule {
    /// `SET/NAME` or `SET/NUMBER`.
    pub title: String,
    pub rule: Rule,
    pub limits: Vec<(ComplexId, Allowance)>,
    /// By queue instance: whether the `queues` and `hosts` filters admit it.
    pub covers: IndexVec<InstanceId, bool>,
}

#[derive(Clone, Debug)]
pub enum Allowance {
    Fixed(Value),
    /// Worked out for each host.
    Formula(Formula),
}
