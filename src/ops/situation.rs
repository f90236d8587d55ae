//! The state of each queue instance at this moment.

use std::time::Duration;

use super::Spool;
use crate::model::calendar::Opening;
use crate::model::ids::InstanceId;
use crate::model::queue::{Condition, QueueSettings};
use crate::sched::Situation;
use crate::store::Stored;

/// How long a reading of this machine's load serves.
const LOAD_LIFETIME: Duration = Duration::from_secs(1);

impl Spool {
    pub(super) fn situation(&mut self) -> Situation {
        if self.loads_read.is_none_or(|read| self.now < read || self.now.since(read) >= LOAD_LIFETIME) {
            self.scheduler.observe(self.read_loads());
            self.loads_read = Some(self.now);
        }
        self.tell_delivered();
        self.tell_shared_cards();
        let conditions = self.cluster.instances.indices().map(|id| self.condition(id)).collect();
        let mut situation = Situation { now: self.now, conditions };
        for (name, switches) in self.switches.iter().filter(|(_, switches)| !switches.condition.is_empty()) {
            self.cluster
                .instance_ids
                .get(name)
                .into_iter()
                .for_each(|id| situation.conditions[*id] |= switches.condition);
        }
        for subordinate in self
            .cluster
            .instances
            .indices()
            .filter(|_| self.cluster.has_subordinates)
            .flat_map(|id| self.scheduler.subordinated_by(id))
        {
            situation.conditions[subordinate] |= Condition::SUBORDINATED;
        }
        situation
    }

    fn condition(&self, id: InstanceId) -> Condition {
        let instance = &self.cluster.instances[id];
        let mut condition = Condition::empty();
        condition.set(Condition::UNREACHABLE, self.unreachable(&self.cluster.hosts[instance.host]).is_some());
        let thresholds = &instance.settings.load_thresholds;
        let mut unreported = self.scheduler.unreported(id, thresholds);
        condition.set(
            Condition::ALARM,
            self.scheduler.alarms(id, thresholds).next().is_some()
                || unreported.next().is_some()
                || self.shortage_on(&instance.name.host).is_some(),
        );
        condition.set(
            Condition::SUSPEND_ALARM,
            self.scheduler.alarms(id, &instance.settings.suspend_thresholds).next().is_some(),
        );
        match self.cluster.calendar_of(instance).map(|calendar| calendar.at(self.now.local().datetime())) {
            Some(Opening::Off) => condition | Condition::CALENDAR_DISABLED,
            Some(Opening::Suspended) => condition | Condition::CALENDAR_SUSPENDED,
            Some(Opening::On) | None => condition,
        }
    }

    /// Acts on what only time and load change. The dispatcher calls it every second, and so does `qspool dispatch`.
    pub fn tick(&mut self) -> Stored {
        self.look_at_the_clock();
        self.tend_reservations()?;
        self.measure_running_jobs()?;
        self.prune_history()?;
        self.index_accounting(1 << 20)?;
        let is_changeable = |settings: &QueueSettings| {
            settings.calendar.is_some()
                || !settings.suspend_thresholds.is_empty()
                || !settings.load_thresholds.is_empty()
        };
        if self.setbacks.expire_shortages(self.now)
            || self.cluster.instances.iter().any(|instance| is_changeable(&instance.settings))
            || self.runs.values().any(|run| run.throttled)
            || self.counts_runnable()
        {
            let situation = self.situation();
            self.throttle(&situation)?;
            if self.last_conditions != situation.conditions {
                (self.last_conditions, self.wants_pass, self.pending.review_orders) =
                    (situation.conditions, true, true);
            }
        }
        Ok(())
    }
}
