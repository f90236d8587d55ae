//! Asking for as many workers as the backlog can use, and sending away those that it cannot.

use std::time::Duration;

use crate::model::cluster::Host;
use crate::model::config::Mode;
use crate::model::ending::EndReason;
use crate::model::ids::{HostId, JobId, WorkerId};
use crate::model::pool::Pool;
use crate::model::remote::Remote;
use crate::model::worker::{Duty, Tenant, Worker};
use crate::render::ends;
use crate::sched::Backlog;
use crate::state::Spool;
use crate::store::Stored;

const SIZING_INTERVAL: Duration = Duration::from_millis(200);
/// A backlog may be empty for a moment between two stages, and a request would lose its place in Slurm's queue.
const GRACE: Duration = Duration::from_secs(3);
/// A new worker must see a pass before it counts as idle.
const LEAST_IDLE: Duration = Duration::from_secs(1);

/// For a dispatcher. While a pass is due, jobs seem to wait that have room.
pub(in crate::ops) fn size_pools_if_due(spool: &mut Spool) -> Stored {
    let is_recent = (spool.workers.sized_at..spool.workers.sized_at + SIZING_INTERVAL).contains(&spool.now());
    let is_pass_due = spool.wants_pass() && spool.scheduler().has_ready_jobs();
    if is_recent || is_pass_due || spool.header.mode() == Mode::Manual { Ok(()) } else { size_pools(spool) }
}

pub(in crate::ops) fn size_pools(spool: &mut Spool) -> Stored {
    let cluster = spool.cluster().clone();
    if !cluster.has_pools || !spool.scheduler().is_planned() || spool.site.is_copy() {
        return Ok(());
    }
    spool.workers.sized_at = spool.now();
    send_unwanted_away(spool, true)?;
    let backlog = spool.backlog();
    for (id, host) in cluster.hosts.iter_enumerated() {
        // While Slurm is away nothing can start, which says nothing of the backlog.
        if let Some(pool) = host.pool()
            && spool.hosts.unreachable(host).is_none()
        {
            Sizing { id, host: &host.name, pool }.follow(spool, &backlog)?;
        }
    }
    Ok(())
}

/// What only time and the configuration bring about.
pub(in crate::ops) fn tend_workers(spool: &mut Spool) -> Stored {
    spool.workers.forget_old_streaks(spool.now());
    spool.forget_stale_shapes()?;
    let awaits_dispatch = spool.header.mode() == Mode::Manual && spool.scheduler().has_ready_jobs();
    send_unwanted_away(spool, !awaits_dispatch)
}

fn send_unwanted_away(spool: &mut Spool, heeds_idleness: bool) -> Stored {
    let (mut kept, mut unwanted) = (foldhash::HashMap::<&str, u32>::default(), Vec::new());
    for worker in spool.workers.iter().filter(|worker| !worker.is_dismissed()) {
        let (pool, kept) =
            (spool.cluster().host(&worker.host).and_then(Host::pool), kept.entry(&worker.host).or_default());
        let is_idle_for = |time: Duration| idle_time(spool, worker).is_some_and(|idle| idle >= time.max(LEAST_IDLE));
        match pool.filter(|pool| pool.asks_like(&worker.pool) && *kept < pool.most) {
            Some(pool) if worker.duty == Duty::Serving && !(heeds_idleness && is_idle_for(pool.idle)) => *kept += 1,
            _ => unwanted.push(worker.id),
        }
    }
    unwanted.into_iter().try_for_each(|id| send_away(spool, id))
}

/// `None` while it has a task, or has yet to be reached.
fn idle_time(spool: &Spool, worker: &Worker) -> Option<Duration> {
    let is_idle = worker.resources.is_some() && spool.runs.on_worker(worker.id).next().is_none();
    is_idle.then(|| spool.now().since(worker.last_needed))
}

/// At once, or when its tasks have ended.
fn send_away(spool: &mut Spool, id: WorkerId) -> Stored {
    let Some(worker) = spool.workers.get(id).cloned() else { return Ok(()) };
    if worker.remote.sent.is_none() {
        return spool.remove_worker(id, spool.now());
    }
    let duty = if spool.runs.on_worker(id).next().is_some() { Duty::Draining } else { Duty::Dismissed(spool.now()) };
    spool.put_worker(Worker { duty, ..worker });
    Ok(())
}

struct Sizing<'a> {
    id: HostId,
    host: &'a str,
    pool: Pool,
}

impl Sizing<'_> {
    fn follow(&self, spool: &mut Spool, backlog: &Backlog) -> Stored {
        let own = backlog.wanted.iter().filter(|(host, ..)| *host == self.id);
        let mut wanted = Vec::from_iter(own.map(|(_, tenant, job)| (tenant, *job)));
        let present = spool.workers.on(self.host).filter(|worker| !worker.is_coming()).count();
        let beyond = wanted.split_off(wanted.len().min((self.pool.most as usize).saturating_sub(present)));
        self.keep_requests_for(spool, &mut wanted)?;
        for (tenant, job) in wanted {
            if spool.workers.on(self.host).count() < self.pool.most as usize && self.may_ask_for(spool, tenant) {
                self.ask(spool, tenant, job)?;
            }
        }
        self.replace_idle_workers(spool, &beyond)?;
        let tenants = backlog.tenants.iter().filter(|(host, _)| *host == self.id).map(|(_, tenant)| tenant);
        self.make_way(spool, &Vec::from_iter(tenants))
    }

    /// Takes off the list those that are on their way, and cancels the requests that are not on it.
    fn keep_requests_for(&self, spool: &mut Spool, wanted: &mut Vec<(&Tenant, JobId)>) -> Stored {
        let now = spool.now();
        for worker in Vec::from_iter(spool.workers.on(self.host).filter(|worker| worker.is_coming()).cloned()) {
            if let Some(at) = wanted.iter().position(|(tenant, _)| **tenant == worker.tenant) {
                wanted.remove(at);
                spool.workers.note_need(worker.id, now);
            } else if now.since(worker.last_needed) >= GRACE {
                send_away(spool, worker.id)?;
            }
        }
        Ok(())
    }

    /// After failures, one at a time.
    fn may_ask_for(&self, spool: &Spool, tenant: &Tenant) -> bool {
        spool.workers.streak(self.host, &tenant.user).is_none_or(|streak| {
            let is_on_trial = |worker: &Worker| worker.is_coming() && worker.tenant.user == tenant.user;
            !streak.is_pausing(spool.now()) && !spool.workers.on(self.host).any(is_on_trial)
        })
    }

    /// With the ids of that job's owner.
    fn ask(&self, spool: &mut Spool, tenant: &Tenant, job: JobId) -> Stored {
        let (origin, serial) = (spool.store.details(job)?.origin, spool.header.take_run_serial());
        let (ticket, owner) = (getrandom::u64().unwrap_or(serial), spool.header.credentials(origin.uid, origin.gid));
        spool.put_worker(Worker {
            id: WorkerId(serial),
            host: self.host.to_owned(),
            pool: self.pool,
            tenant: tenant.clone(),
            asked: spool.now(),
            last_needed: spool.now(),
            remote: Remote { ticket, owner, ..Remote::default() },
            ..Worker::default()
        });
        Ok(())
    }

    /// A worker that is idle while jobs wait for one that the pool has no room for is of no use to them.
    fn replace_idle_workers(&self, spool: &mut Spool, beyond: &[(&Tenant, JobId)]) -> Stored {
        let leaving = spool.workers.on(self.host).filter(|worker| worker.is_dismissed()).count();
        let is_idle =
            |worker: &&Worker| !worker.is_dismissed() && idle_time(spool, worker).is_some_and(|idle| idle >= GRACE);
        let idle = spool.workers.on(self.host).filter(is_idle).take(beyond.len().saturating_sub(leaving));
        for worker in Vec::from_iter(idle.cloned()) {
            // The next might be of no more use.
            if worker.finished_tasks == 0 && beyond.iter().any(|(tenant, _)| **tenant == worker.tenant) {
                let reason = worker.outage.clone().unwrap_or_else(|| ends::reason(EndReason::WorkerOfNoUse));
                spool.workers.note_failure(&worker, reason, spool.now());
            }
            send_away(spool, worker.id)?;
        }
        Ok(())
    }

    /// A worker runs only its tenant's tasks, so by itself it would keep its place in the pool against any rank. One at a
    /// time is drained for a tenant whose jobs rank higher, and who has none or two fewer.
    fn make_way(&self, spool: &mut Spool, tenants: &[&Tenant]) -> Stored {
        let (now, workers) = (spool.now(), Vec::from_iter(spool.workers.on(self.host)));
        if workers.iter().any(|worker| worker.duty != Duty::Serving || worker.is_coming()) {
            return Ok(());
        }
        let count = |tenant: &Tenant| workers.iter().filter(|worker| worker.tenant == *tenant).count();
        for (rank, tenant) in tenants.iter().enumerate() {
            let own = count(tenant);
            let yields = |worker: &&&Worker| {
                let theirs = count(&worker.tenant);
                // Two tenants whose ranks change places must not spend their time in Slurm's queue.
                let has_had_its_turn = worker
                    .lease
                    .and_then(|lease| lease.start)
                    .is_some_and(|start| now.since(start) >= self.pool.time / 10);
                tenants[rank + 1..].contains(&&worker.tenant) && (theirs >= own + 2 || (own == 0 && has_had_its_turn))
            };
            if spool.workers.streak(self.host, &tenant.user).is_none()
                && let Some(worker) = workers.iter().filter(yields).max_by_key(|worker| count(&worker.tenant))
            {
                return send_away(spool, worker.id);
            }
        }
        Ok(())
    }
}
