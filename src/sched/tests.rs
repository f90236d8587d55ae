//! The pass against a naive one that tries every job on every queue instance, on random clusters.

mod backfill;
mod naive;
mod world;

use std::rc::Rc;

use index_vec::index_vec;

use self::naive::Naive;
use self::world::World;
use super::{Ready, Scheduler, Situation};
use crate::model::ids::{JobId, RunId};
use crate::model::load::Loads;
use crate::model::queue::Condition;
use crate::model::refusal::Horizon;
use crate::model::run::Grant;
use crate::model::time::Timestamp;
use crate::syntax::resolve::resolve;

const SEEDS: u64 = 400;

/// Passes over a random world, with some runs ending between them. Calls `check` after each pass.
fn simulate(
    seed: u64,
    mut check: impl FnMut(&mut Scheduler, &Situation, &World, &Naive<'_>, &[(JobId, Grant)], &[(JobId, Grant)]),
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = World::random(&mut random);
    let cluster = Rc::new(resolve(&world.config()).unwrap());
    let mut scheduler = Scheduler::new(cluster.clone(), Loads::default());
    let mut conditions = index_vec![Condition::empty(); cluster.instances.len()];
    for (id, instance) in cluster.instances.iter_enumerated() {
        conditions[id].set(Condition::DISABLED, world.is_disabled(&instance.name));
    }
    let situation = Situation { now: Timestamp(0), conditions };
    let mut running: Vec<(RunId, Grant)> = Vec::new();
    let mut serials = 0..;
    for _ in 0..3 {
        for job in &world.jobs {
            scheduler.offer(
                job.id,
                &job.demand,
                Ready { submitted: Timestamp(0), tasks: job.tasks, cache: Default::default() },
            );
        }
        let starts = scheduler.pass(&situation).starts;
        let mut naive = Naive::new(&world, running.iter().map(|(run, grant)| (run.job, grant.clone())).collect());
        let expected = naive.pass();
        for (job, grant) in &starts {
            let run = RunId { job: *job, serial: serials.next().unwrap(), ..RunId::default() };
            scheduler.occupy(run, &world.job(*job).demand, grant, Timestamp(0), Timestamp(0));
            running.push((run, grant.clone()));
        }
        starts.iter().for_each(|(job, _)| world.jobs[job.0 as usize].tasks -= 1);
        let actual = Naive::new(&world, running.iter().map(|(run, grant)| (run.job, grant.clone())).collect());
        check(&mut scheduler, &situation, &world, &actual, &starts, &expected);
        running.extract_if(.., |_| random.bool()).for_each(|(run, _)| scheduler.vacate(run));
    }
}

#[test]
fn the_pass_decides_as_a_naive_one_does() {
    let (mut started, mut spread, mut left_waiting) = (0, 0, 0);
    for seed in 0..SEEDS {
        simulate(seed, |_, _, world, _, starts, expected| {
            assert_eq!(starts, expected, "seed {seed}");
            started += starts.len();
            spread += starts.iter().filter(|(_, grant)| !grant.others.is_empty()).count();
            left_waiting += world.jobs.iter().filter(|job| job.tasks > 0).count();
        });
    }
    assert!(started > 3000 && spread > 100 && left_waiting > 3000, "too easy: {started}, {spread}, {left_waiting}");
}

#[test]
fn no_capacity_or_quota_is_ever_exceeded() {
    for seed in 0..SEEDS {
        simulate(seed, |_, _, _, running, _, _| assert_eq!(running.excess(), None, "seed {seed}"));
    }
}

#[test]
fn a_job_that_a_pass_leaves_waiting_has_a_reason() {
    for seed in 0..SEEDS / 4 {
        simulate(seed, |scheduler, situation, world, _, _, _| {
            for job in world.jobs.iter().filter(|job| job.tasks > 0) {
                let refusals =
                    scheduler.explain(&job.demand, situation, Horizon::Now).expect_err("it could have started");
                assert!(
                    !refusals.is_empty() || !scheduler.closures(situation).is_empty(),
                    "seed {seed}, job {}",
                    job.id
                );
            }
        });
    }
}
