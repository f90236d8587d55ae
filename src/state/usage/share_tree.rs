//! The usage that the share tree weighs: that of finished runs, which is stored, and that of running ones.

use foldhash::HashMap;

use crate::model::cluster::Cluster;
use crate::model::ids::RunId;
use crate::model::run::{Run, Usage};
use crate::model::share_tree::{Spender, Spending};
use crate::model::time::Timestamp;
use crate::state::singleton::Singleton;
use crate::store::{Store, Stored};
use crate::syntax::format::GIBIBYTE;

#[derive(Clone)]
pub struct ShareTreeUsage {
    finished: Singleton<Spending>,
    running: HashMap<RunId, (Spender, f64)>,
}

fn cost(cluster: &Cluster, run: &Run, usage: &Usage, until: Timestamp) -> (Spender, f64) {
    let occupied = until.since(run.started).as_secs_f64() * f64::from(run.grant.slots());
    let is_reserved = cluster.host(run.host()).is_some_and(|host| host.settings.shares_reserved);
    let cpu = if is_reserved { occupied } else { usage.cpu() };
    let figures = [cpu, usage.byte_seconds / GIBIBYTE, usage.transferred / GIBIBYTE, occupied];
    let cost = figures.iter().zip(cluster.policy.tickets.usage_weights).map(|(figure, weight)| figure * weight).sum();
    ((run.demand.owner.clone(), run.demand.project.clone()), cost)
}

impl ShareTreeUsage {
    pub(in crate::state) fn load(store: &Store) -> Stored<ShareTreeUsage> {
        Ok(ShareTreeUsage { finished: Singleton::load(store, "spending")?, running: HashMap::default() })
    }

    pub(in crate::state) fn unused() -> ShareTreeUsage {
        ShareTreeUsage { finished: Singleton::unstored(Spending::default()), running: HashMap::default() }
    }

    pub(in crate::state) fn flush(&mut self, store: &Store) -> Stored {
        self.finished.flush(store)
    }

    pub(in crate::state) fn total(&self, cluster: &Cluster, now: Timestamp) -> Spending {
        let mut all = Spending::clone(&self.finished);
        all.fade_until(now, cluster.policy.tickets.half_life);
        for (spender, cost) in self.running.values() {
            all.add(spender.clone(), *cost);
        }
        all
    }

    pub(in crate::state) fn measure(&mut self, cluster: &Cluster, run: &Run, usage: &Usage, now: Timestamp) {
        self.running.insert(run.id, cost(cluster, run, usage, now));
    }

    pub(in crate::state) fn forget(&mut self, run: RunId) {
        self.running.remove(&run);
    }

    pub(in crate::state) fn charge(
        &mut self,
        cluster: &Cluster,
        run: &Run,
        usage: &Usage,
        ended: Timestamp,
        now: Timestamp,
    ) {
        let (spender, cost) = cost(cluster, run, usage, ended);
        let finished = self.finished.edit();
        finished.fade_until(now, cluster.policy.tickets.half_life);
        finished.add(spender, cost);
    }

    /// Of these users, or with none, of everyone.
    pub(in crate::state) fn clear(&mut self, users: &[String]) {
        self.finished.edit().amounts.retain(|(user, _), _| !users.is_empty() && !users.contains(user));
    }
}
