//! The real scheduler in a random world, pass after pass. Between passes loads change and some runs end.

use std::rc::Rc;

use fastrand::Rng;

use super::features::Feature;
use super::limits::{self, Holding, Occupant};
use super::naive::{Naive, period_from};
use super::world::{Job, World};
use crate::model::ids::{JobId, ReservationId, RunId};
use crate::model::load::Loads;
use crate::model::preemption::Claim;
use crate::model::queue::{Condition, Instance};
use crate::model::refusal::Horizon;
use crate::model::reservation::{Booking, Reservation};
use crate::model::run::Grant;
use crate::model::time::Timestamp;
use crate::sched::{Decisions, Exposure, Ready, Scheduler, Situation};
use crate::syntax::resolve::resolve;

/// When the passes are made, in seconds.
pub const MOMENTS: [i64; 3] = [0, 100, 200];

pub struct Simulation {
    seed: u64,
    random: Rng,
    pub world: World,
    pub scheduler: Scheduler,
    pub now: i64,
    pub runs: Vec<(RunId, Holding)>,
    pub bookings: Vec<Holding>,
    pub claims: Vec<Claim>,
    serials: u32,
}

impl Simulation {
    pub fn new(seed: u64, features: &[Feature]) -> Simulation {
        Simulation::in_world(seed, World::with_features(seed, features))
    }

    pub fn in_world(seed: u64, world: World) -> Simulation {
        let scheduler = Scheduler::new(Rc::new(resolve(&world.config()).unwrap()), Loads::default());
        let random = Rng::with_seed(seed.reverse_bits());
        Simulation {
            seed,
            random,
            world,
            scheduler,
            now: 0,
            runs: Vec::new(),
            bookings: Vec::new(),
            claims: Vec::new(),
            serials: 0,
        }
    }

    /// Panics if an advance reservation is not put where the naive scheduler puts it.
    pub fn advance_to(&mut self, now: i64) {
        self.now = now;
        let mut ending = self.random.fork();
        for (run, _) in self.runs.extract_if(.., |_| ending.bool()) {
            self.scheduler.vacate(run);
        }
        self.world.draw_loads(&mut self.random);
        self.scheduler.observe(self.world.reported_loads(&self.scheduler.cluster));
        for (request, id) in self.world.bookings.iter().zip((0..).map(ReservationId)) {
            if request.asked_at != now {
                continue;
            }
            let [start, end] = [request.period.start, request.period.end].map(Timestamp::from_seconds);
            let booking = Booking { start, end, demand: request.demand.clone(), ..Booking::default() };
            let expected = self.naive().find(Occupant::Booking(id), request.period.clone(), Horizon::Ever);
            let grant = self.scheduler.find_room(&booking, &self.situation());
            assert_eq!(
                grant.as_ref(),
                expected.as_ref().map(|holding| &holding.grant),
                "seed {}, booking {id}",
                self.seed
            );
            if let Some(grant) = grant {
                self.scheduler.honour(&Reservation { id, submitted: Timestamp(0), booking, grant, has_begun: false });
                self.bookings.extend(expected);
            }
        }
    }

    pub fn situation(&self) -> Situation {
        let condition = |(id, instance): (_, &Instance)| {
            let mut condition = Condition::empty();
            condition.set(Condition::DISABLED, self.world.is_disabled(&instance.name));
            condition
                .set(Condition::ALARM, self.scheduler.alarms(id, &instance.settings.load_thresholds).next().is_some());
            condition
        };
        let conditions = self.scheduler.cluster.instances.iter_enumerated().map(condition).collect();
        Situation {
            now: Timestamp::from_seconds(self.now),
            conditions,
            claims: self.claims.clone().into(),
            ..Situation::default()
        }
    }

    pub fn naive(&self) -> Naive<'_> {
        Naive::new(&self.world, self.now, self.runs().chain(&self.bookings).cloned().collect())
    }

    pub fn runs(&self) -> impl Iterator<Item = &Holding> {
        self.runs.iter().map(|(_, run)| run)
    }

    /// The jobs of an advance reservation are ready only during its period.
    pub fn ready_jobs(&self) -> Vec<&Job> {
        let has_begun = |id| {
            self.bookings
                .iter()
                .any(|booking| booking.occupant == Occupant::Booking(id) && booking.period.contains(&self.now))
        };
        self.world.jobs.iter().filter(|job| job.tasks > 0 && job.demand.reservation.is_none_or(has_begun)).collect()
    }

    pub fn offer_jobs(&mut self) {
        let ready = Vec::from_iter(self.ready_jobs().iter().map(|job| job.id));
        for job in &self.world.jobs {
            let tasks = if ready.contains(&job.id) { job.tasks } else { 0 };
            self.scheduler.offer(
                job.id,
                &job.demand,
                Ready { submitted: Timestamp(0), tasks, cache: Default::default() },
            );
        }
    }

    /// One run in four cannot run again.
    pub fn exposure(run: RunId, leaving: &[RunId]) -> Exposure {
        match run.serial % 4 {
            _ if leaving.contains(&run) => Exposure::Leaving,
            0 => Exposure::Safe,
            _ => Exposure::Rerunnable,
        }
    }

    pub fn victims(&self) -> Vec<RunId> {
        self.claims.iter().flat_map(|claim| claim.victims.clone()).collect()
    }

    /// Its task waits again.
    pub fn requeue(&mut self, id: RunId) {
        for (run, _) in self.runs.extract_if(.., |(run, _)| *run == id) {
            self.scheduler.vacate(run);
            self.world.jobs[run.job.0 as usize].tasks += 1;
        }
    }

    /// Makes a real pass, and lets its starts run.
    pub fn pass(&mut self) -> Vec<(JobId, Grant)> {
        self.offer_jobs();
        let (situation, leaving) = (self.situation(), self.victims());
        let Decisions { starts, claims, .. } =
            self.scheduler.pass(usize::MAX, &situation, &|run| Simulation::exposure(run, &leaving));
        self.claims = claims;
        for (job, grant) in &starts {
            if let Some(at) = self.claims.iter().position(|claim| claim.job == *job) {
                self.claims.remove(at);
            }
            self.serials += 1;
            let run = RunId { job: *job, serial: self.serials.into(), ..RunId::default() };
            let (occupant, demand) = (Occupant::Run(*job), &self.world.job(*job).demand);
            self.scheduler.occupy(run, demand, grant, Timestamp(0), situation.now);
            let taken = limits::taken(&self.world, &self.bookings, occupant, grant);
            self.runs
                .push((run, Holding { occupant, grant: grant.clone(), period: period_from(self.now, demand), taken }));
            self.world.jobs[job.0 as usize].tasks -= 1;
        }
        starts
    }
}
