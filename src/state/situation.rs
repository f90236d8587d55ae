//! The state of each queue instance at this moment.

use std::rc::Rc;

use super::Spool;
use crate::model::calendar::Opening;
use crate::model::cluster::Level;
use crate::model::ids::InstanceId;
use crate::model::load::Loads;
use crate::model::queue::Condition;
use crate::model::resource_map;
use crate::sched::Situation;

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
        self.tell_shared_gpus();
        let cluster = self.cluster();
        let conditions = cluster.instances.indices().map(|id| self.condition(id)).collect();
        let mut situation = Situation { now: self.now, conditions };
        for (name, condition) in self.queues.switched() {
            if let Some(id) = cluster.instance_ids.get(name) {
                situation.conditions[*id] |= condition;
            }
        }
        if cluster.has_subordinates {
            for subordinate in cluster.instances.indices().flat_map(|id| self.scheduler.subordinated_by(id)) {
                situation.conditions[subordinate] |= Condition::SUBORDINATED;
            }
        }
        situation
    }

    /// For the situation of each tick. A change in it may start, suspend or resume jobs.
    pub fn follow_situation(&mut self, situation: Situation) {
        if self.queues.note_conditions(situation.conditions) {
            self.runs.mark_orders_stale();
            self.wants_pass = true;
        }
    }

    pub(super) fn read_loads(&mut self) -> Loads {
        self.loads.read(self.config.cluster(), &self.hosts, &self.runs, self.now)
    }

    /// Jobs may share a GPU, but none gets the same one twice.
    fn tell_shared_gpus(&mut self) {
        let cluster = self.config.cluster();
        let hosts = cluster.hosts.iter_enumerated().map(|(id, host)| (Level::Host(id), host));
        let all = hosts.chain([(Level::Global, &cluster.global)]);
        for (level, host) in all.filter(|(_, host)| !host.capabilities().has_own_scheduler) {
            for (id, map) in &host.maps {
                let (complex, all) = (&cluster.complexes[*id], map.count_different(&[]));
                if all < map.ids.len() && resource_map::is_of_gpus(complex) {
                    let free = map.count_different(&self.runs.held_ids(&host.name, &complex.name));
                    self.scheduler.observe_shared_gpus(level, *id, free, all);
                }
            }
        }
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
        condition.set(Condition::ALARM, is_alarmed);
        condition.set(Condition::SUSPEND_ALARM, self.scheduler.alarms(id, suspension).next().is_some());
        match cluster.calendar_of(instance).map(|calendar| calendar.at(self.now.local().datetime())) {
            Some(Opening::Off) => condition | Condition::CALENDAR_DISABLED,
            Some(Opening::Suspended) => condition | Condition::CALENDAR_SUSPENDED,
            Some(Opening::On) | None => condition,
        }
    }
}
