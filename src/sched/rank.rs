//! The order in which jobs are considered: POSIX priority, urgency, tickets and fair share, weighted and summed.

use std::rc::Rc;

use super::Scheduler;
use super::needs::Needs;
use super::tickets::{Group, TicketPool};
use crate::model::cluster::{Cluster, UrgencySlots};
use crate::model::fair_share::Amounts;
use crate::model::standing::{Standing, Urgency};
use crate::model::time::Timestamp;

/// Scales each job's figures by those of all jobs at one moment.
pub struct Ranking {
    cluster: Rc<Cluster>,
    now: Timestamp,
    least_urgency: f64,
    most_urgency: f64,
    ticket_pool: TicketPool,
    delivered: Rc<Amounts>,
    most_tickets: f64,
    all_tickets: f64,
}

impl Scheduler {
    pub fn ranking(&self, now: Timestamp) -> Ranking {
        let waiting = self.waiting().map(|(needs, queue)| Group { needs, waiting: queue.len(), running: 0 });
        let groups = waiting.chain(self.holdings.values().map(|holding| Group {
            needs: &holding.needs,
            waiting: 0,
            running: 1,
        }));
        let ticket_pool = TicketPool::new(&self.cluster, &self.spending, groups.clone());
        let most_tickets = if ticket_pool.is_empty() {
            0.0
        } else {
            groups.map(|group| ticket_pool.tickets(group.needs, group.running > 0).total()).fold(0.0, f64::max)
        };
        let (least_urgency, most_urgency) = (f64::INFINITY, f64::NEG_INFINITY);
        let mut ranking = Ranking {
            cluster: self.cluster.clone(),
            now,
            least_urgency,
            most_urgency,
            all_tickets: ticket_pool.total(),
            delivered: self.delivered.clone(),
            ticket_pool,
            most_tickets,
        };
        // Within a category only the waiting time differs, so its two ends bound the rest.
        let waiting = self.waiting().flat_map(|(needs, queue)| {
            let ends = [queue.first_key_value(), queue.last_key_value()];
            ends.into_iter().flatten().map(move |(_, ready)| (needs, None, ready.submitted))
        });
        let running = self.holdings.values().map(|holding| {
            (&*holding.needs, Some(holding.shares.iter().map(|(_, slots)| slots).sum()), holding.submitted)
        });
        for (needs, slots, submitted) in waiting.chain(running) {
            let urgency = ranking.urgency(needs, slots, submitted).total();
            (ranking.least_urgency, ranking.most_urgency) =
                (ranking.least_urgency.min(urgency), ranking.most_urgency.max(urgency));
        }
        ranking
    }
}

impl Ranking {
    pub fn has_tickets(&self) -> bool {
        self.most_tickets > 0.0
    }

    /// Tasks that have had their turn lower the tickets of their holders' next ones.
    pub fn count(&mut self, needs: &Needs, tasks: u32) {
        self.ticket_pool.count(needs, tasks);
    }

    /// `granted` is the slot count of a job that runs.
    pub fn standing(&self, needs: &Needs, granted: Option<u32>, submitted: Timestamp) -> Standing {
        let weights = &self.cluster.policy.weights;
        let urgency = self.urgency(needs, granted, submitted);
        let spread = self.most_urgency - self.least_urgency;
        let relative_urgency =
            if spread > 0.0 { ((urgency.total() - self.least_urgency) / spread).clamp(0.0, 1.0) } else { 0.5 };
        let relative_posix = (f64::from(needs.demand.priority) + 1024.0) / 2048.0;
        let tickets = self.ticket_pool.tickets(needs, granted.is_some());
        let (relative_tickets, share) = if self.has_tickets() {
            (tickets.total() / self.most_tickets, tickets.total() / self.all_tickets)
        } else {
            (0.5, 0.0)
        };
        // By the usual weights the highest `-p` only ties with the highest urgency. It wins, by too little to show.
        let tie_break = 1e-9 * (relative_posix - 0.5);
        let priority = weights.priority * (relative_posix + tie_break)
            + weights.urgency * relative_urgency
            + weights.ticket * relative_tickets
            + self
                .cluster
                .policy
                .fair_share
                .as_ref()
                .map_or(0.0, |policy| policy.bonus(&self.delivered, &needs.demand));
        Standing { priority, relative_urgency, relative_posix, relative_tickets, urgency, tickets, share }
    }

    fn urgency(&self, needs: &Needs, granted: Option<u32>, submitted: Timestamp) -> Urgency {
        let weights = &self.cluster.policy.weights;
        let slots = granted.unwrap_or_else(|| needs.expected_slots(&self.cluster));
        let seconds_left = |deadline: Timestamp| deadline.since(self.now).as_secs_f64().max(1.0);
        Urgency {
            resources: needs.urgency_per_slot * f64::from(slots) + needs.urgency_per_job,
            waiting: weights.waiting_time * (self.now.seconds() - submitted.seconds()).max(0) as f64,
            deadline: needs.demand.deadline.map_or(0.0, |deadline| weights.deadline / seconds_left(deadline)),
        }
    }
}

impl Needs {
    /// How many slots a job counts for while it waits.
    pub fn expected_slots(&self, cluster: &Cluster) -> u32 {
        let Some(parallel) = &self.demand.parallel else { return 1 };
        let (least, most) = (parallel.slots.min(), self.demand.max_slots());
        if least >= most {
            return least;
        }
        let Some(id) = cluster.environments_matching(&parallel.environment).next() else {
            return least;
        };
        let most = most.min(cluster.environments[id].slots).max(least);
        match cluster.environments[id].urgency_slots {
            UrgencySlots::Min => least,
            UrgencySlots::Max => most,
            UrgencySlots::Average => least.midpoint(most),
            UrgencySlots::Fixed(slots) => slots,
        }
    }
}
