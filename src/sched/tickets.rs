//! Tickets: override, functional and share-tree.
//!
//! A user, project, department or leaf of the share tree is a *holder* of tickets. Its running jobs
//! split them evenly, and its next waiting job gets what it would have as one more of them. So
//! holders take turns in proportion to their tickets, without any look at the jobs behind the next.

use std::rc::Rc;

use foldhash::HashMap;

use super::entitlement::Entitlements;
use super::needs::Needs;
use crate::model::cluster::{Cluster, Entitled};
use crate::model::share_tree::Spending;
use crate::model::standing::Tickets;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum TicketHolder {
    User(Rc<str>),
    Project(Rc<str>),
    Department(Rc<str>),
    Leaf(usize),
}

struct TicketAccount {
    tickets: Tickets,
    /// Those that run, and those that have had their turn.
    jobs: u32,
}

/// The accounts that a job draws on, and the tickets that are its alone.
#[derive(Clone, Debug, Default)]
struct TicketSources {
    accounts: Vec<usize>,
    own: Tickets,
}

#[derive(Default)]
pub struct TicketPool {
    accounts: Vec<TicketAccount>,
    /// By the address of the needs that `new` was given.
    sources: HashMap<*const Needs, TicketSources>,
    splits_functional: bool,
    splits_override: bool,
}

/// Jobs with the same needs: how many wait, and how many run.
pub struct Group<'a> {
    pub needs: &'a Needs,
    pub waiting: usize,
    pub running: u32,
}

impl TicketPool {
    /// Empty, and nearly free, while no policy gives out any ticket.
    pub fn new<'a>(
        cluster: &Cluster,
        spending: &Spending,
        groups: impl Iterator<Item = Group<'a>> + Clone,
    ) -> TicketPool {
        let policy = &cluster.policy.tickets;
        if !cluster.gives_tickets && groups.clone().all(|group| group.needs.demand.override_tickets == 0) {
            return TicketPool::default();
        }
        let mut tree = match &cluster.share_tree {
            Some(root) if policy.share_tree > 0.0 => Some(Entitlements::new(root, spending)),
            _ => None,
        };
        let mut holders = indexmap::IndexMap::<TicketHolder, u32, foldhash::fast::RandomState>::default();
        let (mut drawn, mut job_shares) = (HashMap::default(), 0.0);
        for Group { needs, waiting, running } in groups {
            let accounts = &drawn
                .entry(std::ptr::from_ref(needs))
                .or_insert_with(|| {
                    let leaf = tree
                        .as_mut()
                        .and_then(|tree| tree.activate(&needs.demand.owner, needs.demand.project.as_deref()));
                    let all = [
                        Some(TicketHolder::User(needs.owner.clone())),
                        needs.project.clone().map(TicketHolder::Project),
                        Some(TicketHolder::Department(needs.department.clone())),
                        leaf.map(TicketHolder::Leaf),
                    ];
                    let index = |holder| {
                        let entry = holders.entry(holder);
                        let index = entry.index();
                        entry.or_default();
                        index
                    };
                    (all.into_iter().flatten().map(index).collect::<Vec<_>>(), needs)
                })
                .0;
            for account in accounts {
                holders[*account] += running;
            }
            job_shares += f64::from(needs.demand.share) * (waiting as f64 + f64::from(running));
        }

        // Each kind of holder divides its part of the functional tickets among those that have jobs.
        let entitled = |holder: &TicketHolder| match holder {
            TicketHolder::User(name) => (0, cluster.users.get(&**name).map(|user| user.entitled)),
            TicketHolder::Project(name) => (1, cluster.projects.get(&**name).map(|project| project.entitled)),
            TicketHolder::Department(name) => (2, cluster.user_sets.get(&**name).map(|set| set.entitled)),
            TicketHolder::Leaf(_) => (3, None),
        };
        let mut shares = [0.0, 0.0, 0.0, job_shares];
        for (kind, entitled) in holders.keys().map(entitled) {
            shares[kind] += entitled.map_or(0.0, |entitled| entitled.shares);
        }
        let weights = [policy.user_weight, policy.project_weight, policy.department_weight, policy.job_weight];
        let weight_in_use: f64 =
            weights.iter().zip(shares).filter(|(_, shares)| *shares > 0.0).map(|(weight, _)| weight).sum();
        let functional = |kind: usize, own: f64| {
            if own > 0.0 && weight_in_use > 0.0 {
                policy.functional * weights[kind] / weight_in_use * own / shares[kind]
            } else {
                0.0
            }
        };
        let parts = tree.map_or(Vec::new(), |tree| tree.parts(policy.compensation));
        let account = |(holder, jobs): (&TicketHolder, &u32)| {
            let (kind, entitled) = entitled(holder);
            let Entitled { shares, overriding } = entitled.unwrap_or_default();
            let share_tree = if let TicketHolder::Leaf(leaf) = holder { policy.share_tree * parts[*leaf] } else { 0.0 };
            TicketAccount {
                tickets: Tickets { overriding, functional: functional(kind, shares), share_tree },
                jobs: *jobs,
            }
        };
        let sources = |(key, (accounts, needs)): (*const Needs, (Vec<usize>, &Needs))| {
            let own = Tickets {
                overriding: needs.demand.override_tickets.into(),
                functional: functional(3, needs.demand.share.into()),
                share_tree: 0.0,
            };
            (key, TicketSources { accounts, own })
        };
        TicketPool {
            accounts: holders.iter().map(account).collect(),
            sources: drawn.into_iter().map(sources).collect(),
            splits_functional: policy.splits_functional,
            splits_override: policy.splits_override,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn total(&self) -> f64 {
        self.accounts
            .iter()
            .map(|account| account.tickets.total())
            .chain(self.sources.values().map(|sources| sources.own.total()))
            .sum()
    }

    pub fn tickets(&self, needs: &Needs, is_running: bool) -> Tickets {
        let Some(sources) = self.sources.get(&std::ptr::from_ref(needs)) else { return Tickets::default() };
        sources.accounts.iter().map(|account| &self.accounts[*account]).fold(
            sources.own,
            |sum, TicketAccount { tickets, jobs }| {
                let jobs = f64::from(jobs.saturating_add(u32::from(!is_running)).max(1));
                let split = |tickets: f64, splits: bool| if splits { tickets / jobs } else { tickets };
                Tickets {
                    overriding: sum.overriding + split(tickets.overriding, self.splits_override),
                    functional: sum.functional + split(tickets.functional, self.splits_functional),
                    share_tree: sum.share_tree + split(tickets.share_tree, true),
                }
            },
        )
    }

    /// Counts tasks that have had their turn, so that their holders' next ones get fewer tickets.
    pub fn count(&mut self, needs: &Needs, tasks: u32) {
        for account in self.sources.get(&std::ptr::from_ref(needs)).iter().flat_map(|sources| &sources.accounts) {
            self.accounts[*account].jobs = self.accounts[*account].jobs.saturating_add(tasks);
        }
    }
}
