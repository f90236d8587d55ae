//! The share tree, and the past usage that it is weighed against.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::Timestamp;

/// A leaf of this name stands for each user who has none of their own.
pub const DEFAULT_LEAF: &str = "default";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub shares: u32,
    pub is_project: bool,
    pub children: Vec<Node>,
}

impl Node {
    /// This node and all below it, parents first, each with the nodes that lead to it from here.
    pub fn walk(&self) -> Vec<Vec<&Node>> {
        let (mut paths, mut unvisited) = (Vec::new(), vec![vec![self]]);
        while let Some(path) = unvisited.pop() {
            let children = path.last().into_iter().flat_map(|node| node.children.iter().rev());
            unvisited.extend(children.map(|child| [&path[..], &[child]].concat()));
            paths.push(path);
        }
        paths
    }

    pub fn descendant_mut(&mut self, names: &[&str]) -> Option<&mut Node> {
        names.iter().try_fold(self, |node, name| node.children.iter_mut().find(|child| child.name == *name))
    }

    pub fn mark_projects(&mut self, is_project: &impl Fn(&str) -> bool) {
        for child in &mut self.children {
            child.is_project = is_project(&child.name);
            child.mark_projects(is_project);
        }
    }
}

/// Who has used something: a user, within a project or none.
pub type Spender = (String, Option<String>);

/// Weighted usage, which fades with the scheduler's `halftime`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spending {
    pub as_of: Timestamp,
    pub amounts: BTreeMap<Spender, f64>,
}

impl Spending {
    pub fn fade_until(&mut self, now: Timestamp, half_life: Option<Duration>) {
        let factor = half_life.map_or(1.0, |half_life| 0.5_f64.powf(now.since(self.as_of).div_duration_f64(half_life)));
        for amount in self.amounts.values_mut() {
            *amount *= factor;
        }
        self.as_of = now;
    }

    pub fn add(&mut self, spender: Spender, amount: f64) {
        *self.amounts.entry(spender).or_default() += amount;
    }
}
