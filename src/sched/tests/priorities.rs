//! The naive scheduler's priorities. It counts everybody's jobs anew for each one that it ranks.

use super::world::{Entitlement, Job, World};
use crate::model::demand::Demand;

pub struct Priorities<'a> {
    world: &'a World,
    /// One for each job that waited, and for each task that ran, when the pass began.
    present: Vec<&'a Demand>,
    /// One for each task that runs or has had its turn.
    pub served: Vec<&'a Demand>,
    most_tickets: f64,
}

impl<'a> Priorities<'a> {
    pub fn new(world: &'a World, waiting: &[&'a Job], running: Vec<&'a Demand>) -> Priorities<'a> {
        let present = waiting.iter().map(|job| &*job.demand).chain(running.iter().copied()).collect();
        let mut priorities = Priorities { world, present, served: running, most_tickets: 0.0 };
        let of_waiting = waiting.iter().map(|job| priorities.tickets(&job.demand, 1));
        let of_running = priorities.served.iter().map(|demand| priorities.tickets(demand, 0));
        priorities.most_tickets = of_waiting.chain(of_running).fold(0.0, f64::max);
        priorities
    }

    /// By the default weights: 1 for `-p`, and a half for tickets.
    pub fn of(&self, demand: &Demand) -> f64 {
        let tickets = if self.most_tickets > 0.0 { self.tickets(demand, 1) / self.most_tickets } else { 0.0 };
        f64::from(demand.priority) / 2048.0 + tickets / 2.0
    }

    /// `further` is 1 for a job that waits, which counts as one more of its holders' jobs.
    fn tickets(&self, demand: &Demand, further: usize) -> f64 {
        let policy = &self.world.policy;
        let users = policy.users.iter().filter(|(name, _)| self.present.iter().any(|other| other.owner == **name));
        let projects = policy
            .projects
            .iter()
            .filter(|(name, _)| self.present.iter().any(|other| other.project.as_deref() == Some(name)));
        let all_shares: [u32; 3] = [
            users.map(|(_, user)| user.shares).sum(),
            projects.map(|(_, project)| project.shares).sum(),
            self.present.iter().map(|other| other.share).sum(),
        ];
        let weight_in_use: f64 =
            (0..3).filter(|kind| all_shares[*kind] > 0).map(|kind| policy.functional_weights[kind]).sum();
        let jobs_with =
            |is_same: &dyn Fn(&Demand) -> bool| self.served.iter().filter(|other| is_same(other)).count() + further;
        let project = demand.project.as_deref().and_then(|name| policy.projects.get(name));
        let holders = [
            (policy.users.get(demand.owner.as_str()).copied(), jobs_with(&|other| other.owner == demand.owner)),
            (project.copied(), jobs_with(&|other| other.project == demand.project)),
            (Some(Entitlement { shares: demand.share, override_tickets: demand.override_tickets }), 1),
        ];
        let mut tickets = 0.0;
        for (kind, (entitlement, jobs)) in holders.into_iter().enumerate() {
            let Entitlement { shares, override_tickets } = entitlement.unwrap_or_default();
            let part = |splits| if splits { 1.0 / jobs as f64 } else { 1.0 };
            tickets += f64::from(override_tickets) * part(policy.splits_override);
            if shares > 0 {
                let of_kind = f64::from(policy.functional_tickets) * policy.functional_weights[kind] / weight_in_use;
                tickets += of_kind * f64::from(shares) / f64::from(all_shares[kind]) * part(policy.splits_functional);
            }
        }
        tickets
    }
}
