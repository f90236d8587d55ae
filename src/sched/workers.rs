//! Fitting jobs onto the workers of a Slurm host.
//!
//! A job that a worker could hold is charged on its host's `Counted::Pool`, of which it can have as many slots as the
//! roomiest of its owner's workers has for it. Each worker's slots, memory and GPUs are counters too, so that
//! reservations and pre-emption see them.

use std::cmp::Reverse;
use std::time::Duration;

use super::Scheduler;
use super::ledger::{Counted, CounterId, Debits, Ledger, Part};
use super::needs::Needs;
use crate::model::cluster::Cluster;
use crate::model::complex::{Debit, UNLIMITED, Units};
use crate::model::demand::Allocation;
use crate::model::ids::{EnvironmentId, HostId, WorkerId};
use crate::model::load::Loads;
use crate::model::pool::Shape;
use crate::model::worker::Availability;

/// By `Part`.
pub(super) type Room = [Units; 3];

/// A worker that takes tasks, with its counters.
pub struct OpenWorker {
    availability: Availability,
    counters: [CounterId; 3],
}

/// Which workers a search goes by.
#[derive(Clone, Copy)]
pub enum Workers<'a> {
    Present(&'a [OpenWorker]),
    /// A new one is taken to come.
    Assumed,
}

pub(super) fn room_of(shape: &Shape) -> Room {
    let memory = shape.memory.map_or(UNLIMITED, |bytes| Units::try_from(bytes).unwrap_or(UNLIMITED));
    [shape.slots.into(), memory, shape.gpus.into()]
}

fn counters_of(worker: WorkerId, cluster: &Cluster, loads: &Loads, ledger: &mut Ledger) -> [CounterId; 3] {
    [Part::Slots, Part::Memory, Part::Gpus].map(|part| ledger.counter(Counted::Worker(worker, part), cluster, loads))
}

/// What a category's jobs take of a worker.
#[derive(Clone, Copy)]
pub(super) struct WorkerDemand {
    parts: [(Units, Debit); 3],
    /// The job's own limit. A queue's does not count, or one long enough for anything would keep all jobs off workers.
    time: Option<Duration>,
}

impl WorkerDemand {
    pub fn of(needs: &Needs, cluster: &Cluster) -> WorkerDemand {
        let nothing = (0, Debit::PerJob);
        WorkerDemand {
            parts: [(1, Debit::PerSlot), needs.memory.unwrap_or(nothing), needs.gpu_count(cluster).unwrap_or(nothing)],
            time: needs.own_time_limit(cluster),
        }
    }

    pub fn for_slots(&self, slots: u32) -> Room {
        self.parts.map(|(units, debit)| debit.of(units, slots, true))
    }

    /// How many slots such a job can have of that room.
    pub fn slots_in(&self, room: Room) -> Units {
        let slots = |(&(units, debit), left): (&(Units, Debit), Units)| match debit {
            Debit::PerSlot if units > 0 => left / units,
            _ if units > left.max(0) => 0,
            _ => UNLIMITED,
        };
        self.parts.iter().zip(room).map(slots).min().unwrap_or(0).max(0)
    }
}

/// Whether a new worker of the host could hold the job. Any other job goes to Slurm by itself.
pub(super) fn could_hold(needs: &Needs, environment: Option<EnvironmentId>, host: HostId, cluster: &Cluster) -> bool {
    let Some(shape) = &cluster.hosts[host].worker_shape else { return false };
    if needs.is_booking {
        return false;
    }
    let (footprint, demand) = (WorkerDemand::of(needs, cluster), &needs.demand);
    let is_for_one_node = match environment.map(|id| demand.allocation.unwrap_or(cluster.environments[id].allocation)) {
        Some(Allocation::PerHost(each)) => {
            demand.parallel.as_ref().is_some_and(|parallel| parallel.slots.0 == [(each, each)])
        }
        _ => true,
    };
    is_for_one_node
        && footprint.slots_in(room_of(shape)) >= demand.min_slots().into()
        && footprint.time.is_none_or(|time| time <= shape.time)
}

/// What a run takes of its worker.
pub(super) fn debits(
    needs: &Needs,
    (worker, slots): (WorkerId, u32),
    cluster: &Cluster,
    loads: &Loads,
    ledger: &mut Ledger,
) -> Debits {
    let counters = counters_of(worker, cluster, loads, ledger);
    counters.into_iter().zip(WorkerDemand::of(needs, cluster).for_slots(slots)).collect()
}

/// The pools that a category's jobs may be charged on.
#[derive(Default)]
pub struct WorkerChoices {
    /// Each with its host, and the slots that a new worker there has for such a job.
    pools: Vec<(CounterId, HostId, Units)>,
    pub(super) footprint: Option<WorkerDemand>,
}

impl WorkerChoices {
    pub fn new(needs: &Needs, cluster: &Cluster, loads: &Loads, ledger: &mut Ledger) -> WorkerChoices {
        if !cluster.has_pools {
            return WorkerChoices::default();
        }
        let (footprint, mut pools) = (WorkerDemand::of(needs, cluster), Vec::new());
        for (id, host) in cluster.hosts.iter_enumerated() {
            if let Some(shape) = &host.worker_shape {
                pools.push((ledger.counter(Counted::Pool(id), cluster, loads), id, footprint.slots_in(room_of(shape))));
            }
        }
        WorkerChoices { pools, footprint: Some(footprint) }
    }

    pub(super) fn is_pool(&self, counter: CounterId) -> bool {
        self.pools.iter().any(|(pool, ..)| *pool == counter)
    }

    /// The host on whose pool these debits are charged, and with how many slots.
    pub(super) fn pool_in(&self, debits: &Debits) -> Option<(HostId, u32)> {
        let charged = |&(counter, host, _): &(CounterId, HostId, Units)| {
            let (_, slots) = debits.iter().find(|(debited, _)| *debited == counter)?;
            Some((host, u32::try_from(*slots).ok()?))
        };
        self.pools.iter().find_map(charged)
    }

    /// The owner's workers there that have time enough.
    fn usable<'a>(
        &self,
        needs: &'a Needs,
        host: HostId,
        workers: &'a [OpenWorker],
    ) -> impl Iterator<Item = &'a OpenWorker> + use<'a> {
        let limit = self.footprint.and_then(|footprint| footprint.time);
        workers.iter().filter(move |OpenWorker { availability, .. }| {
            availability.host == host
                && availability.tenant.owns(&needs.demand)
                && limit.map_or(!availability.is_in_last_tenth, |limit| limit <= availability.shape.time)
        })
    }

    /// What the job can have of a pool's counter. `None` for any other counter.
    #[inline]
    pub fn free(
        &self,
        counter: CounterId,
        needs: &Needs,
        workers: Workers<'_>,
        free: impl Fn(CounterId) -> Units,
    ) -> Option<Units> {
        let &(_, host, on_new_worker) = self.pools.iter().find(|(pool, ..)| *pool == counter)?;
        let (Workers::Present(workers), Some(footprint)) = (workers, self.footprint) else {
            return Some(on_new_worker);
        };
        let rooms = self.usable(needs, host, workers).map(|worker| footprint.slots_in(worker.counters.map(&free)));
        Some(rooms.max().unwrap_or(0))
    }

    /// The counters of the usable workers behind a pool's, each with what so many slots take of it.
    pub(super) fn parts_of(&self, counter: CounterId, needs: &Needs, slots: u32, workers: &[OpenWorker]) -> Debits {
        let pool = self.pools.iter().find(|(pool, ..)| *pool == counter);
        let Some((&(_, host, _), footprint)) = pool.zip(self.footprint) else { return Debits::new() };
        let parts = |worker: &OpenWorker| worker.counters.into_iter().zip(footprint.for_slots(slots));
        self.usable(needs, host, workers).flat_map(parts).collect()
    }

    /// Picks the worker for what `debits` take of a pool, and adds its own debits. It is the fullest, so that the others
    /// can fall idle and leave.
    pub fn pick(
        &self,
        debits: &mut Debits,
        needs: &Needs,
        workers: Workers<'_>,
        free: impl Fn(CounterId) -> Units,
    ) -> Option<WorkerId> {
        let (Workers::Present(workers), Some(footprint)) = (workers, self.footprint) else { return None };
        let (host, slots) = self.pool_in(debits)?;
        let has_room = |worker: &&OpenWorker| footprint.slots_in(worker.counters.map(&free)) >= slots.into();
        let rank = |worker: &&OpenWorker| (free(worker.counters[0]), Reverse(worker.availability.shape.time));
        let chosen = self.usable(needs, host, workers).filter(has_room).min_by_key(rank)?;
        debits.extend(chosen.counters.into_iter().zip(footprint.for_slots(slots)));
        Some(chosen.availability.worker)
    }
}

impl Scheduler {
    /// These are the workers that take tasks from now on.
    pub fn observe_workers(&mut self, available: Vec<Availability>) {
        self.workers.clear();
        for availability in available {
            let counters = counters_of(availability.worker, &self.cluster, &self.loads, &mut self.ledger);
            for (counter, capacity) in counters.into_iter().zip(room_of(&availability.shape)) {
                self.ledger.set_capacity(counter, capacity);
            }
            self.workers.push(OpenWorker { availability, counters });
        }
    }

    pub(super) fn present_workers(&self) -> Workers<'_> {
        Workers::Present(&self.workers)
    }
}
