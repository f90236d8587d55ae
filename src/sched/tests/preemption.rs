//! The second phase against a naive one, which tries every set of victims for every waiting job.

use std::cmp::Reverse;
use std::rc::Rc;

use super::features::Feature;
use super::limits::{self, Holding, Occupant};
use super::naive::{Naive, period_from};
use super::simulation::Simulation;
use super::world::World;
use crate::model::demand::{Parallel, SlotRanges};
use crate::model::ids::{JobId, RunId};
use crate::model::preemption::Claim;
use crate::model::refusal::Horizon;
use crate::sched::preempt::Preempting;
use crate::sched::{Decisions, Exposure};

const SEEDS: u64 = 500;
const AFTER: i64 = 150;
/// A queue's usual `notify`.
const GRACE: i64 = 60;
/// More runs that may be pushed out would take the naive search too long.
const MOST_EXPOSED: usize = 9;

/// Jobs have filled `q1` and `q2` at three moments, and now others come for `q0`, which may push them out.
fn crowded(seed: u64, features: &[Feature]) -> Simulation {
    let mut world = World::with_features(seed, features);
    world.policy.params = format!(",PREEMPT.q0=q1:q2,PREEMPT_AFTER={AFTER}");
    // Queues must compete for something.
    *world.queues[0].capacity.entry("slots").or_default() += 3;
    for (at, capacity) in (0..).zip(world.hosts.values_mut()) {
        capacity.insert("slots", 2 + (seed as u32 + at) % 4);
    }
    let tasks = Vec::from_iter(world.jobs.iter().map(|job| job.tasks));
    for job in &mut world.jobs {
        let requests = &mut Rc::make_mut(&mut job.demand).hard;
        requests.queues = if job.kind < 3 { vec!["q0".to_owned()] } else { vec!["q1".to_owned(), "q2".to_owned()] };
        if job.kind < 2 {
            requests.resources.retain(|resource| resource.name == "h_rt");
            let (environment, slots) = (["smp", "mpi"][job.kind].to_owned(), SlotRanges::exactly(2 + seed as u32 % 2));
            Rc::make_mut(&mut job.demand).parallel = Some(Parallel { environment, slots });
        }
        job.tasks = 0;
    }
    let mut simulation = Simulation::in_world(seed, world);
    simulation.advance_to(0);
    for (step, now) in [0, 40, 100].into_iter().enumerate() {
        simulation.now = now;
        for job in simulation.world.jobs.iter_mut().filter(|job| job.kind >= 3 && job.id.0 as usize % 3 == step) {
            job.tasks = tasks[job.id.0 as usize];
        }
        simulation.pass();
    }
    simulation.now = 200;
    for job in simulation.world.jobs.iter_mut().filter(|job| job.kind < 3) {
        job.tasks = tasks[job.id.0 as usize];
    }
    simulation
}

fn is_in_victim_queues(holding: &Holding) -> bool {
    holding.grant.shares().all(|share| share.instance.queue != "q0")
}

/// How many they are, and the slot-seconds that they lose.
fn cost(victims: &[&(RunId, Holding)], now: i64) -> (usize, i64) {
    (victims.len(), victims.iter().map(|(_, run)| i64::from(run.grant.slots()) * (now - run.period.start)).sum())
}

/// The claims of a pass's first round, in their order.
fn first_claims(simulation: &mut Simulation) -> Vec<Claim> {
    simulation.offer_jobs();
    let (situation, exposure) = (simulation.situation(), |run| Simulation::exposure(run, &[]));
    let mut preempting = Preempting { exposure: &exposure, lapsed: Vec::new(), steps: 0, next_chance: None };
    simulation
        .scheduler
        .round(&mut Decisions::default(), usize::MAX, &situation, &Default::default(), true, &mut preempting)
        .unwrap_or_default()
}

#[test]
fn victims_are_the_fewest_and_lose_the_least_work_as_a_naive_search_finds() {
    let (mut by_victims, mut refused) = ([0; 3], 0);
    for seed in 0..SEEDS {
        let compared = [Feature::LoadRequests, Feature::LoadThresholds, Feature::AdvanceReservations];
        let features = Vec::from_iter(Feature::drawn(seed).into_iter().filter(|feature| compared.contains(feature)));
        let mut simulation = crowded(seed, &features);
        let (mut claims, simulation) = (first_claims(&mut simulation).into_iter(), &simulation);
        let (world, now) = (&simulation.world, simulation.now);
        let is_exposed = |(id, run): &&(RunId, Holding)| {
            Simulation::exposure(*id, &[]) == Exposure::Rerunnable && now - run.period.start >= AFTER
        };
        let (mut exposed, safe): (Vec<_>, Vec<_>) = simulation.runs.iter().partition(is_exposed);
        if exposed.len() > MOST_EXPOSED {
            continue;
        }
        let starts = simulation.naive().pass(&simulation.ready_jobs());
        let mut waiting = Vec::<JobId>::new();
        for job in simulation.ready_jobs().into_iter().filter(|job| job.kind < 3) {
            let started = starts.iter().filter(|start| start.occupant == Occupant::Run(job.id)).count();
            waiting.extend(std::iter::repeat_n(job.id, job.tasks as usize - started));
        }
        waiting.sort_by_key(|id| (Reverse(world.job(*id).demand.priority), *id));
        let staying = starts.iter().filter(|start| !is_in_victim_queues(start)).chain(&simulation.bookings);
        let mut staying = Vec::from_iter(staying.chain(safe.iter().map(|(_, run)| run)).cloned());
        let mut has_compared_all = true;
        for id in waiting {
            let period = now..period_from(now + GRACE, &world.job(id).demand).end;
            let fits_without = |victims: &Vec<&(RunId, Holding)>| {
                let spared = exposed.iter().filter(|(run, _)| victims.iter().all(|(victim, _)| victim != run));
                let mut naive =
                    Naive::new(world, now, staying.iter().chain(spared.map(|(_, run)| run)).cloned().collect());
                naive.queue = Some("q0");
                naive.find(Occupant::Run(id), period.clone(), Horizon::Now).is_some()
            };
            let subset =
                |bits: u32| Vec::from_iter((0..exposed.len()).filter(|at| bits >> at & 1 == 1).map(|at| exposed[at]));
            let mut subsets = Vec::from_iter((0..1 << exposed.len()).map(subset));
            subsets.sort_by_key(|victims| cost(victims, now));
            let Some(best) = fits_without(&exposed).then(|| subsets.into_iter().find(fits_without)).flatten() else {
                refused += 1;
                continue;
            };
            let claim = claims.next().unwrap_or_else(|| panic!("seed {seed}: job {id} has no claim"));
            let victims = Vec::from_iter(exposed.iter().copied().filter(|(run, _)| claim.victims.contains(run)));
            assert_eq!((claim.job, cost(&victims, now)), (id, cost(&best, now)), "seed {seed}");
            assert!(fits_without(&victims), "seed {seed}: job {id} would not fit");
            by_victims[victims.len().min(2)] += 1;
            exposed.retain(|(run, _)| !claim.victims.contains(run));
            let taken = limits::taken(world, &simulation.bookings, Occupant::Run(id), &claim.grant);
            staying.push(Holding { occupant: Occupant::Run(id), grant: claim.grant, period, taken });
            // Beside a booking, the real one does not count on a claimant's end.
            if !simulation.bookings.is_empty() {
                has_compared_all = false;
                break;
            }
        }
        assert!(!has_compared_all || claims.next().is_none(), "seed {seed}: a claim too many");
    }
    assert!(by_victims.iter().all(|count| *count > 10) && refused > 500, "too easy: {by_victims:?}, {refused}");
}

#[test]
fn what_victims_free_goes_to_the_jobs_that_they_make_way_for() {
    let mut redeemed = 0;
    for seed in 0..SEEDS {
        // A host's load may close its queues between two passes.
        let features = Vec::from_iter(Feature::drawn(seed).into_iter().filter(|it| *it != Feature::LoadAdjustments));
        let mut simulation = crowded(seed, &features);
        simulation.pass();
        let mut owed = Vec::from_iter(simulation.claims.iter().map(|claim| claim.job));
        redeemed += owed.len();
        for victim in simulation.victims() {
            simulation.requeue(victim);
            for (job, _) in simulation.pass() {
                owed.iter().position(|claimant| *claimant == job).map(|at| owed.remove(at));
            }
            for (limit, taken) in limits::sum(simulation.runs()) {
                assert!(taken <= limit.most, "seed {seed}: {taken} of {limit:?}");
            }
        }
        assert_eq!(owed, [], "seed {seed}, with {features:?}");
    }
    assert!(redeemed > 200, "too easy: {redeemed}");
}
