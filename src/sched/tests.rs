//! The pass against a naive one that tries every job on every queue instance, on random clusters.

mod backfill;
mod features;
mod limits;
mod naive;
mod preemption;
mod priorities;
mod simulation;
mod world;

use self::features::Feature;
use self::limits::Occupant;
use self::simulation::{MOMENTS, Simulation};
use super::{Exposure, Ready, Scheduler};
use crate::model::refusal::Horizon;

const SEEDS: u64 = 400;

#[test]
fn the_pass_decides_as_a_naive_one_does() {
    let (mut started, mut spread, mut promised, mut left_waiting) = (0, 0, 0, 0);
    for seed in 0..SEEDS {
        let features = Feature::drawn(seed);
        let mut simulation = Simulation::new(seed, &features);
        for now in MOMENTS {
            simulation.advance_to(now);
            let (mut expected_starts, mut expected_promises) = (Vec::new(), Vec::new());
            for holding in simulation.naive().pass(&simulation.ready_jobs()) {
                match holding.occupant {
                    Occupant::Run(job) => expected_starts.push((job, holding.grant)),
                    Occupant::Promise(job) => {
                        expected_promises.push((simulation.world.job(job).demand.clone(), holding.period.start))
                    }
                    Occupant::Booking(_) => unreachable!("a pass books nothing"),
                }
            }
            let starts = simulation.pass();
            let promises = simulation.scheduler.promises.iter();
            let promises =
                Vec::from_iter(promises.map(|promise| (promise.demand.clone(), promise.period.start.seconds())));
            assert_eq!(starts, expected_starts, "seed {seed} at {now}, with {features:?}");
            assert_eq!(promises, expected_promises, "seed {seed} at {now}, with {features:?}");
            started += starts.len();
            spread += starts.iter().filter(|(_, grant)| !grant.others.is_empty()).count();
            promised += promises.len();
            left_waiting += simulation.ready_jobs().len();
        }
    }
    assert!(
        started > 2500 && spread > 100 && promised > 300 && left_waiting > 3000,
        "too easy: {started}, {spread}, {promised}, {left_waiting}"
    );
}

#[test]
fn each_feature_changes_what_starts_in_many_of_the_compared_worlds() {
    const ENOUGH: usize = 15;
    let starts = |seed, features: &[Feature]| {
        let mut simulation = Simulation::new(seed, features);
        MOMENTS.map(|now| {
            simulation.advance_to(now);
            simulation.pass()
        })
    };
    for feature in Feature::ALL {
        let matters = |seed: &u64| {
            let with = Feature::drawn(*seed);
            let without = Vec::from_iter(with.iter().copied().filter(|other| *other != feature));
            with != without && starts(*seed, &with) != starts(*seed, &without)
        };
        assert_eq!((0..SEEDS).filter(matters).take(ENOUGH).count(), ENOUGH, "{feature:?}");
    }
}

#[test]
fn no_capacity_or_quota_is_ever_exceeded() {
    for seed in 0..SEEDS / 4 {
        let mut simulation = Simulation::new(seed, &Feature::drawn(seed));
        for now in MOMENTS {
            simulation.advance_to(now);
            simulation.pass();
            for (limit, taken) in limits::sum(simulation.runs()) {
                assert!(taken <= limit.most, "seed {seed}: {taken} of {limit:?}");
            }
        }
    }
}

#[test]
fn a_job_that_a_pass_leaves_waiting_has_a_reason() {
    for seed in 0..SEEDS / 4 {
        let mut simulation = Simulation::new(seed, &Feature::drawn(seed));
        for now in MOMENTS {
            simulation.advance_to(now);
            simulation.pass();
            let situation = simulation.situation();
            let waiting = Vec::from_iter(simulation.ready_jobs().iter().map(|job| (job.id, job.demand.clone())));
            for (job, demand) in waiting {
                let Err(refusals) = simulation.scheduler.explain(&demand, &situation, Horizon::Now) else {
                    panic!("seed {seed} at {now}: job {job} could have started")
                };
                assert!(
                    !refusals.is_empty() || !simulation.scheduler.closures(&situation).is_empty(),
                    "seed {seed}, job {job}"
                );
            }
        }
    }
}

#[test]
fn jobs_that_come_and_go_while_inherited_categories_are_planned_keep_their_places() {
    let mut started = 0;
    for seed in 0..SEEDS / 4 {
        let (mut random, simulation) = (fastrand::Rng::with_seed(seed), Simulation::new(seed, &Feature::drawn(seed)));
        let (situation, cluster) = (simulation.situation(), &simulation.scheduler.cluster);
        let fresh = || Scheduler::new(cluster.clone(), Default::default());
        let (mut kept, mut renewed) = (fresh(), fresh());
        for _ in 0..100 {
            let job = random.choice(&simulation.world.jobs).unwrap();
            let ready = Ready { submitted: Default::default(), tasks: random.u32(..3), cache: Default::default() };
            assert_eq!(renewed.offer(job.id, &job.demand, ready), kept.offer(job.id, &job.demand, ready));
            match random.u32(..8) {
                0 => {
                    let old = std::mem::replace(&mut renewed, fresh());
                    renewed.inherit_jobs(old);
                }
                1 => _ = renewed.plan_next_category(),
                _ => {}
            }
            assert_eq!(renewed.has_ready_jobs(), kept.has_ready_jobs());
            let priority = |scheduler: &Scheduler| {
                scheduler.ranking(situation.now).standing(&scheduler.needs(&job.demand), None, ready.submitted).priority
            };
            assert_eq!(priority(&renewed), priority(&kept), "seed {seed}");
        }
        while renewed.plan_next_category() {}
        let starts = kept.pass(usize::MAX, &situation, &|_| Exposure::Safe).starts;
        assert_eq!(renewed.pass(usize::MAX, &situation, &|_| Exposure::Safe).starts, starts, "seed {seed}");
        started += starts.len();
    }
    assert!(started > 200, "too easy: {started}");
}
