//! What a random world may have beside capacities and quotas. Each feature draws its own random numbers, so two
//! worlds can differ in just one.

use std::rc::Rc;

use fastrand::Rng;

use super::world::{BookingRequest, PROJECTS, USERS, World, pick, sometimes};
use crate::model::demand::{Demand, Parallel, Resource, SlotRanges};
use crate::model::ids::ReservationId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    FunctionalTickets,
    OverrideTickets,
    LoadThresholds,
    LoadRequests,
    LoadSorting,
    LoadAdjustments,
    MasterQueues,
    ReservingJobs,
    AdvanceReservations,
    JobsInReservations,
}

fn resource(name: &str, value: u32) -> Resource {
    Resource { name: name.to_owned(), value: value.to_string() }
}

impl Feature {
    pub const ALL: [Feature; 10] = [
        Feature::FunctionalTickets,
        Feature::OverrideTickets,
        Feature::LoadThresholds,
        Feature::LoadRequests,
        Feature::LoadSorting,
        Feature::LoadAdjustments,
        Feature::MasterQueues,
        Feature::ReservingJobs,
        Feature::AdvanceReservations,
        Feature::JobsInReservations,
    ];

    /// About half of them.
    pub fn drawn(seed: u64) -> Vec<Feature> {
        let mut random = Rng::with_seed(!seed);
        let mut features = Feature::ALL.to_vec();
        features.retain(|_| random.bool());
        features
    }
}

impl World {
    /// Each job has an `h_rt`.
    pub fn with_features(seed: u64, features: &[Feature]) -> World {
        let mut random = Rng::with_seed(seed);
        let mut world = World::random(&mut random);
        world.alter_demands(&mut random, |random, demand| {
            demand.hard.resources.push(resource("h_rt", pick(random, &[20, 40, 140, 300, 900])));
        });
        for feature in features {
            world.add(*feature, &mut Rng::with_seed(seed | (*feature as u64 + 1) << 32));
        }
        world
    }

    /// Jobs with equal demands keep equal ones.
    fn alter_demands(&mut self, random: &mut Rng, alter: impl Fn(&mut Rng, &mut Demand)) {
        let seed = random.u64(..);
        for job in &mut self.jobs {
            alter(&mut Rng::with_seed(seed ^ job.kind as u64), Rc::make_mut(&mut job.demand));
        }
    }

    fn add(&mut self, feature: Feature, random: &mut Rng) {
        // Odd amounts keep different holders' tickets from being equal but for rounding.
        let amount = |random: &mut Rng, one_in| sometimes(random, one_in, |random| random.u32(1..1000)).unwrap_or(0);
        match feature {
            Feature::FunctionalTickets => {
                self.policy.functional_tickets = random.u32(100..3000);
                self.policy.functional_weights = [(); 3].map(|()| random.f64());
                self.policy.splits_functional = random.u32(..4) > 0;
                for user in USERS {
                    self.policy.users.entry(user).or_default().shares = amount(random, 1);
                }
                for project in PROJECTS {
                    self.policy.projects.entry(project).or_default().shares = amount(random, 2);
                }
                self.alter_demands(random, |random, demand| demand.share = amount(random, 4));
            }
            Feature::OverrideTickets => {
                self.policy.splits_override = random.u32(..4) > 0;
                for user in USERS {
                    self.policy.users.entry(user).or_default().override_tickets = amount(random, 2);
                }
                for project in PROJECTS {
                    self.policy.projects.entry(project).or_default().override_tickets = amount(random, 2);
                }
                self.alter_demands(random, |random, demand| demand.override_tickets = amount(random, 4));
            }
            Feature::LoadThresholds => {
                for queue in &mut self.queues {
                    queue.load_threshold = pick(random, &[None, Some(0.75), Some(1.0), Some(1.5)]);
                }
            }
            Feature::LoadRequests => self.alter_demands(random, |random, demand| match random.u32(..4) {
                0 => demand.hard.resources.push(resource("scratch", random.u32(1..4))),
                1 => demand.soft.resources.push(resource("scratch", random.u32(1..4))),
                _ => {}
            }),
            Feature::LoadSorting => self.policy.sorts_by_load = true,
            Feature::LoadAdjustments => self.policy.load_adjustment = pick(random, &[0.25, 0.5]),
            Feature::MasterQueues => self.alter_demands(random, |random, demand| {
                if demand.parallel.is_some() {
                    demand.master_queues = vec![pick(random, &["q0", "q1", "q2", "*@h1", "*@h2"]).to_owned()];
                }
            }),
            Feature::ReservingJobs => {
                self.policy.max_reservations = random.usize(1..5);
                self.alter_demands(random, |random, demand| demand.reserve = random.bool());
            }
            Feature::AdvanceReservations => self.bookings = vec![booking(random), booking(random)],
            Feature::JobsInReservations => {
                let bookings = self.bookings.len() as u32;
                self.alter_demands(random, |random, demand| {
                    if bookings > 0 {
                        demand.reservation = sometimes(random, 3, |random| ReservationId(random.u32(..bookings)));
                    }
                });
            }
        }
    }
}

fn booking(random: &mut Rng) -> BookingRequest {
    let mut demand = Demand { owner: "ann".to_owned(), project: Some("alpha".to_owned()), ..Demand::default() };
    if random.u32(..4) > 0 {
        let environment = pick(random, &["mpi", "mpi", "ring", "smp"]).to_owned();
        demand.parallel = Some(Parallel { environment, slots: SlotRanges::exactly(random.u32(2..6)) });
    }
    demand.hard.resources.extend(sometimes(random, 3, |random| resource(pick(random, &["lic", "seat"]), 1)));
    let asked_at = pick(random, &[0, 0, 100]);
    let start = asked_at + pick(random, &[0, 0, 100, 200]);
    BookingRequest { asked_at, period: start..start + pick(random, &[100, 200, 600]), demand: Rc::new(demand) }
}
