//! The share tree's verdict: what part of the cluster each leaf with jobs should get next.

use foldhash::HashMap;

use crate::model::share_tree::{DEFAULT_LEAF, Node, Spending};

/// Siblings' usage counts as at least this much in all, so that a first second does not outweigh everything.
const LEAST_USAGE: f64 = 1.0;

struct Branch {
    parent: Option<usize>,
    shares: f64,
    usage: f64,
    /// It has jobs, or a node below it has.
    is_active: bool,
}

/// The tree laid flat, parents first, with a leaf for each user that `default` stands for.
pub struct Entitlements {
    branches: Vec<Branch>,
    /// By the project that they are under, if any, and their name. A project without children has no name.
    leaves: HashMap<(Option<String>, String), usize>,
    projects: Vec<String>,
}

impl Entitlements {
    pub fn new(root: &Node, spending: &Spending) -> Entitlements {
        let mut tree = Entitlements { branches: Vec::new(), leaves: HashMap::default(), projects: Vec::new() };
        tree.add(root, None, None);
        for ((user, project), amount) in &spending.amounts {
            let leaf = tree.leaf(user, project.as_deref());
            tree.upwards(leaf, |branch| branch.usage += amount);
        }
        tree
    }

    fn add(&mut self, node: &Node, parent: Option<usize>, project: Option<&str>) {
        let (index, project) = (self.branches.len(), if node.is_project { Some(node.name.as_str()) } else { project });
        self.branches.push(Branch { parent, shares: node.shares.into(), usage: 0.0, is_active: false });
        self.projects.extend(node.is_project.then(|| node.name.clone()));
        if node.children.is_empty() {
            self.leaves.insert(
                (project.map(str::to_owned), if node.is_project { String::new() } else { node.name.clone() }),
                index,
            );
        }
        for child in &node.children {
            self.add(child, Some(index), project);
        }
    }

    fn leaf(&mut self, user: &str, project: Option<&str>) -> Option<usize> {
        let project = project.filter(|name| self.projects.iter().any(|known| known == name)).map(str::to_owned);
        let find = |name: &str| self.leaves.get(&(project.clone(), name.to_owned())).copied();
        if let Some(own) = find(user).or_else(|| find("")) {
            return Some(own);
        }
        let model = &self.branches[find(DEFAULT_LEAF)?];
        self.branches.push(Branch { usage: 0.0, is_active: false, ..*model });
        self.leaves.insert((project, user.to_owned()), self.branches.len() - 1);
        Some(self.branches.len() - 1)
    }

    fn upwards(&mut self, mut from: Option<usize>, change: impl Fn(&mut Branch)) {
        while let Some(branch) = from.map(|index| &mut self.branches[index]) {
            change(branch);
            from = branch.parent;
        }
    }

    /// Returns the leaf that such a job counts for, if the tree has one.
    pub fn activate(&mut self, user: &str, project: Option<&str>) -> Option<usize> {
        let leaf = self.leaf(user, project);
        self.upwards(leaf, |branch| branch.is_active = true);
        leaf
    }

    /// By branch, its part of the whole. Among active siblings it goes by shares² / usage, which steers
    /// usage towards the shares, up to `compensation` times what the shares alone would give.
    pub fn parts(&self, compensation: f64) -> Vec<f64> {
        let among_siblings = |figure: &dyn Fn(usize, &Branch) -> f64| {
            let figures: Vec<f64> = self
                .branches
                .iter()
                .enumerate()
                .map(|(at, branch)| if branch.is_active { figure(at, branch) } else { 0.0 })
                .collect();
            let mut sums = HashMap::<Option<usize>, f64>::default();
            for (branch, figure) in self.branches.iter().zip(&figures) {
                *sums.entry(branch.parent).or_default() += figure;
            }
            self.branches
                .iter()
                .zip(figures)
                .map(|(branch, figure)| if figure > 0.0 { figure / sums[&branch.parent] } else { 0.0 })
                .collect::<Vec<f64>>()
        };
        let targets = among_siblings(&|_, branch| branch.shares);
        // The floor grows with the shares, so that they alone decide while nothing has been used.
        let wanted = among_siblings(&|at, branch| match targets[at] {
            0.0 => 0.0,
            target => target * target / branch.usage.max(LEAST_USAGE * target),
        });
        let mut parts = among_siblings(&|at, _| {
            if compensation > 0.0 { wanted[at].min(compensation * targets[at]) } else { wanted[at] }
        });
        for (at, branch) in self.branches.iter().enumerate() {
            parts[at] = branch.parent.map_or(1.0, |parent| parts[at] * parts[parent]);
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_shifts_the_parts_and_idle_leaves_get_none() {
        let node =
            |name: &str, shares, is_project, children| Node { name: name.to_owned(), shares, is_project, children };
        let lab = node("lab", 3, true, vec![node(DEFAULT_LEAF, 1, false, Vec::new())]);
        let root =
            node("Root", 1, false, vec![lab, node("guest", 1, false, Vec::new()), node("idle", 9, false, Vec::new())]);
        let mut spending = Spending::default();
        for (user, project, amount) in
            [("ann", Some("lab"), 200.0), ("bob", Some("lab"), 100.0), ("guest", Some("other"), 100.0)]
        {
            spending.add((user.to_owned(), project.map(str::to_owned)), amount);
        }
        let mut tree = Entitlements::new(&root, &spending);
        let leaves = [("ann", Some("lab")), ("bob", Some("lab")), ("guest", None)]
            .map(|(user, project)| tree.activate(user, project).unwrap());
        assert_eq!(tree.activate("stranger", None), None);
        let parts = tree.parts(5.0);
        assert_eq!(leaves.map(|leaf| (parts[leaf] * 100.0).round()), [25.0, 50.0, 25.0]);

        let mut unused = Entitlements::new(&root, &Spending::default());
        let leaves =
            [("ann", Some("lab")), ("guest", None)].map(|(user, project)| unused.activate(user, project).unwrap());
        assert_eq!(leaves.map(|leaf| (unused.parts(5.0)[leaf] * 100.0).round()), [75.0, 25.0]);
    }
}
