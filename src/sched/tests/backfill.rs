//! Time passes in random worlds: jobs run for as long as they said, and the most urgent one reserves.

use std::rc::Rc;
use std::time::Duration;

use index_vec::index_vec;

use super::SEEDS;
use super::world::World;
use crate::model::config::{GLOBAL, Kind};
use crate::model::demand::{Demand, Parallel, Resource, SlotRanges};
use crate::model::ids::{JobId, RunId};
use crate::model::load::Loads;
use crate::model::queue::Condition;
use crate::model::time::Timestamp;
use crate::sched::{Ready, Scheduler, Situation};
use crate::syntax::resolve::resolve;

const WIDE: JobId = JobId(0);

struct Course {
    /// When the wide job, which comes after the first pass, started.
    started: Option<Timestamp>,
    /// The first start that it was promised.
    promised: Option<Timestamp>,
    backfilled: usize,
}

fn course(seed: u64, reserve: bool, params: &str) -> Course {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = World::random(&mut random);
    world.policy.params = params.to_owned();
    let mut config = world.config();
    let policy = config.get(Kind::Scheduler, GLOBAL).unwrap().clone();
    config.put(Kind::Scheduler, policy.with("max_reservation", "4"));
    let cluster = Rc::new(resolve(&config).unwrap());
    for job in &mut world.jobs {
        let demand = Rc::make_mut(&mut job.demand);
        demand.reserve = reserve && random.u32(..4) == 0;
        if job.id == WIDE {
            let slots = SlotRanges::exactly(random.u32(2..6));
            let parallel = Some(Parallel { environment: "mpi".to_owned(), slots });
            *demand = Demand { owner: "ann".to_owned(), parallel, priority: 1000, reserve, ..Demand::default() };
        }
        demand.hard.resources.push(Resource { name: "h_rt".to_owned(), value: random.u32(1..900).to_string() });
        job.tasks *= 3;
    }
    let mut scheduler = Scheduler::new(cluster.clone(), Loads::default());
    let conditions = index_vec![Condition::empty(); cluster.instances.len()];
    let mut situation = Situation { now: Timestamp(0), conditions, ..Situation::default() };
    let mut course = Course { started: None, promised: None, backfilled: 0 };
    let (mut running, mut serials) = (Vec::<(Timestamp, RunId)>::new(), 0..);
    loop {
        let now = situation.now;
        for job in world.jobs.iter().filter(|job| job.id != WIDE || now > Timestamp(0)) {
            scheduler.offer(
                job.id,
                &job.demand,
                Ready { submitted: Timestamp(0), tasks: job.tasks, cache: Default::default() },
            );
        }
        let starts = scheduler.pass(usize::MAX, &situation, &|_| crate::sched::Exposure::Safe).starts;
        if starts.iter().any(|(job, _)| *job == WIDE) {
            return Course { started: Some(now), ..course };
        }
        let mut promises = scheduler.promises.iter().chain(scheduler.shadows.iter().map(|shadow| &shadow.promise));
        let promise = promises.find(|promise| promise.demand == world.job(WIDE).demand);
        course.promised = course.promised.or(promise.map(|promise| promise.period.start));
        course.backfilled += if promise.is_some() { starts.len() } else { 0 };
        for (job, grant) in starts {
            let (run, demand) =
                (RunId { job, serial: serials.next().unwrap(), ..RunId::default() }, &world.job(job).demand);
            let seconds = demand.hard.resources.last().unwrap().value.parse().unwrap();
            scheduler.occupy(run, demand, &grant, Timestamp(0), now);
            running.push((now + Duration::from_secs(seconds), run));
            world.jobs[job.0 as usize].tasks -= 1;
        }
        let Some(next) = running.iter().map(|(end, _)| *end).min() else { return course };
        for (_, run) in running.extract_if(.., |(end, _)| *end == next) {
            scheduler.vacate(run);
        }
        situation.now = next;
    }
}

#[test]
fn backfill_never_delays_a_reservation() {
    for (reserve, params) in [(true, ""), (false, ",BACKFILL=EASY"), (true, ",BACKFILL=LEARNED")] {
        let (mut backfilled, mut late_without) = (0, 0);
        for seed in 0..SEEDS {
            let reserving = course(seed, reserve, params);
            let Some(promised) = reserving.promised else { continue };
            assert!(reserving.started.is_some_and(|started| started <= promised), "seed {seed}{params}");
            backfilled += reserving.backfilled;
            late_without += usize::from(course(seed, false, "").started.is_none_or(|started| started > promised));
        }
        assert!(backfilled > 50 && late_without > 10, "too easy{params}: {backfilled}, {late_without}");
    }
}
