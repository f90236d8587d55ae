//! The state of each queue instance at this moment, and what it means for the runs there.

use std::time::Duration;

use super::{Spool, loads};
use crate::model::ids::{InstanceId, RunId};
use crate::model::job::Suspension;
use crate::model::launch::{Effect, Order};
use crate::model::queue::Condition;
use crate::model::run::Run;
use crate::sched::Situation;
use crate::store::Stored;

/// How long a reading of this machine's load serves.
const LOAD_LIFETIME: Duration = Duration::from_secs(1);

impl Spool {
    pub(super) fn situation(&mut self) -> Situation {
        if self.now < self.loads_read || self.now.since(self.loads_read) >= LOAD_LIFETIME {
            self.scheduler.observe(loads::read(&self.cluster, &self.runs));
            self.loads_read = self.now;
        }
        Situation { now: self.now, conditions: self.cluster.instances.indices().map(|id| self.condition(id)).collect() }
    }

    fn condition(&self, id: InstanceId) -> Condition {
        let instance = &self.cluster.instances[id];
        let mut condition = self.switches.get(&instance.name).map_or(Condition::empty(), |switches| switches.condition);
        condition.set(Condition::UNREACHABLE, self.cluster.hosts[instance.host].via.is_none());
        condition.set(Condition::ALARM, self.scheduler.alarms(id, &instance.settings.load_thresholds).next().is_some());
        condition
    }

    pub(super) fn suspension(&self, run: &Run, situation: &Situation) -> Option<Suspension> {
        let mut instances = run.grant.shares().filter_map(|share| self.cluster.instance_ids.get(&share.instance));
        match () {
            () if run.suspended => Some(Suspension::Job),
            () if instances.any(|id| situation.conditions[*id].intersects(Condition::STOPS_JOBS)) => {
                Some(Suspension::Queue)
            }
            () => None,
        }
    }

    /// Gives each run the order that its state calls for, unless that was its last.
    pub(super) fn review_orders(&mut self) -> Stored {
        if self.runs.is_empty() {
            return Ok(());
        }
        let situation = self.situation();
        let order_for = |run: &Run| match (run.doom, self.suspension(run, &situation)) {
            (Some(_), _) => Order::Terminate,
            (None, Some(_)) => Order::Suspend,
            (None, None) => Order::Run,
        };
        let orders: Vec<(RunId, Order)> = self.runs.values().map(|run| (run.id, order_for(run))).collect();
        for (id, order) in orders {
            match self.orders.insert(id, order) {
                Some(last) if last == order => continue,
                Some(_) if order != Order::Terminate => self.mail_suspension(id, order)?,
                _ => {}
            }
            self.cause(Effect::Order(id, order));
        }
        Ok(())
    }
}
