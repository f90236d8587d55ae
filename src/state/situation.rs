//! The state of each queue instance at this moment.

use std::rc::Rc;

use index_vec::IndexVec;

use super::Spool;
use crate::model::calendar::Opening;
use crate::model::cluster::{Cluster, Host};
use crate::model::collections::InsertAll;
use crate::model::ids::{HostId, InstanceId};
use crate::model::load::Loads;
use crate::model::queue::{Condition, Instance};
use crate::model::time::Timestamp;
use crate::sched::{Scheduler, Situation};

impl Spool {
    /// It also brings the scheduler's loads and fair share up to date.
    pub fn situation(&mut self) -> Situation {
        if self.loads.is_expired(self.now) {
            let loads = self.read_loads();
            self.scheduler.observe(loads);
        }
        if let Some(delivered) = self.fair_share.delivered(self.now) {
            self.scheduler.delivered = Rc::new(delivered);
        }
        if self.cluster().has_gpus {
            self.tell_busy_gpus();
        }
        self.show_workers_to_scheduler();
        let cluster = self.cluster();
        let conditions = cluster.instances.indices().map(|id| self.condition(id)).collect();
        let (claims, firsts_in_line) = (self.claims.all().clone(), self.backfilling.firsts_in_line().to_vec());
        let mut situation = Situation { now: self.now, conditions, claims, firsts_in_line, ..Situation::default() };
        for (name, condition) in self.queues.switched() {
            if let Some(id) = cluster.instance_ids.get(name) {
                situation.conditions[*id] |= condition;
            }
        }
        for (host, drain) in self.queues.drains() {
            situation.drain_times.extend(cluster.host_id(host).zip(drain.pending(self.now)));
        }
        mark_subordinated(&self.scheduler, &mut situation.conditions);
        situation
    }

    /// For the situation of each tick. A change in it may start, suspend or resume jobs.
    ///
    /// Returns the conditions that calendars and thresholds have begun or ended.
    pub fn follow_situation(&mut self, situation: Situation) -> Vec<(InstanceId, Condition, bool)> {
        let before = self.queues.note_conditions(situation.conditions.clone());
        let mut changes = Vec::new();
        if before != situation.conditions {
            self.runs.mark_orders_stale();
            self.wants_pass = true;
            for ((id, old), new) in before.iter_enumerated().zip(&situation.conditions) {
                // A host that says nothing has no load values, and so is in alarm.
                let is_heard = !(*old | *new).contains(Condition::UNREACHABLE);
                let changed = (*old ^ *new) & Condition::COMES_BY_ITSELF;
                if is_heard {
                    changes.extend(changed.iter().map(|flag| (id, flag, new.contains(flag))));
                }
            }
        }
        changes
    }

    pub(super) fn read_loads(&mut self) -> Loads {
        self.loads.read(self.config.cluster(), &self.hosts, &self.runs, self.now)
    }

    fn tell_busy_gpus(&mut self) {
        let busy = |(id, host): (HostId, &Host)| {
            let of_agent = || self.hosts.findings(&host.name).map(|findings| &findings.busy_gpus);
            Some((id, if host.route.is_some() { of_agent() } else { self.lookups.last_busy_gpus() }?.clone()))
        };
        let hosts = self.cluster().hosts.iter_enumerated().filter(|(_, host)| host.has_distinct_cards);
        self.scheduler.observe_busy_gpus(hosts.filter_map(busy).insert_all());
    }

    /// What a host has run short of, if it is to take no further run just now.
    pub fn shortage_on(&self, host: &str) -> Option<&str> {
        let shortage = self.hosts.shortage(host)?;
        (self.runs.on(host).count() >= shortage.allowed_runs(self.now)).then_some(&shortage.reason)
    }

    fn condition(&self, id: InstanceId) -> Condition {
        let (cluster, instance) = (self.cluster(), &self.cluster().instances[id]);
        let load = &instance.settings.load_thresholds;
        let suspension = &instance.settings.suspend_thresholds;
        let is_alarmed = self.scheduler.alarms(id, load).next().is_some()
            || self.scheduler.unreported(id, load).next().is_some()
            || self.shortage_on(&instance.name.host).is_some();
        let mut condition = Condition::empty();
        condition.set(Condition::UNREACHABLE, self.hosts.unreachable(&cluster.hosts[instance.host]).is_some());
        condition.set(
            Condition::DISABLED,
            self.queues.drain(&instance.name.host).is_some_and(|it| it.pending(self.now).is_none()),
        );
        condition.set(Condition::ALARM, is_alarmed);
        condition.set(Condition::SUSPEND_ALARM, self.scheduler.alarms(id, suspension).next().is_some());
        condition | calendar_condition(cluster, instance, self.now)
    }
}

pub(super) fn calendar_condition(cluster: &Cluster, instance: &Instance, now: Timestamp) -> Condition {
    match cluster.calendar_of(instance).map(|calendar| calendar.at(now.local().datetime())) {
        Some(Opening::Off) => Condition::CALENDAR_DISABLED,
        Some(Opening::Suspended) => Condition::CALENDAR_SUSPENDED,
        Some(Opening::On) | None => Condition::empty(),
    }
}

pub(super) fn mark_subordinated(scheduler: &Scheduler, conditions: &mut IndexVec<InstanceId, Condition>) {
    if scheduler.cluster().has_subordinates {
        for subordinate in conditions.indices().flat_map(|id| scheduler.subordinated_by(id)) {
            conditions[subordinate] |= Condition::SUBORDINATED;
        }
    }
}
