//! A live spool runs a generated workload. The replay of its accounting file must start each task at the same second.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

use super::{Bench, START, edit, set_clock};
use crate::model::config::{GLOBAL, Kind, Object};
use crate::model::run::{Run, Status};
use crate::model::time::Timestamp;
use crate::ops;
use crate::protocol::{Change, request};
use crate::replay::workload::WorkloadReader;
use crate::replay::{ReplayOptions, replay, setup};
use crate::state::simulation::SimulatedEnd;
use crate::syntax::accounting;

/// All happens at multiples of this, so that both sides make their passes at the same moments.
const STEP: i64 = 300;
const JOBS: usize = 40;

/// Jobs and tasks with their seconds, in the order of their starts.
type Starts = Vec<(u32, u32, i64)>;

fn site(params: &str, settings: &[(&str, &str)]) -> Bench {
    let mut bench = Bench::preempting(3, &format!("PREEMPT_AFTER={STEP},{params}"));
    let host = bench.spool.header.host().to_owned();
    bench.ok(edit(Kind::Host, &host, "complex_values", "slots=8,gpu=3(0-2)"));
    bench.ok(request::Configure(Change::AddRule { set: "cap".into(), rule: "users {*} to slots=6".into() }));
    bench.ok(edit(Kind::Settings, GLOBAL, "auto_user_fshare", "100"));
    bench.ok(request::Configure(Change::Add(Kind::User, vec![Object::named("ann").with("fshare", "300")])));
    for (field, value) in settings {
        bench.ok(edit(Kind::Scheduler, GLOBAL, field, value));
    }
    bench
}

/// Returns the starts, and how many runs were pushed out.
fn run_live(bench: &mut Bench, random: &mut Rng) -> (Starts, usize) {
    let (mut starts, mut victims, mut submitted, mut lengths) = (Starts::new(), 0, 0, BTreeMap::new());
    for second in (0..).step_by(STEP as usize) {
        set_clock(second);
        let is_due = |run: &&Run| run.started.seconds() - START + lengths[&(run.id.job.0, run.id.task.0)] <= second;
        let mut due = Vec::from_iter(bench.spool.runs.iter().filter(is_due).map(|run| run.id));
        due.sort();
        for run in due {
            bench.end_run(run, |_| {});
        }
        for _ in 0..random.usize(..4).min(JOBS - submitted) {
            let (user, limit, tasks) = (random.usize(..3), random.i64(2..7), random.u32(1..4));
            let (queue, slots) = (["all.q", "short.q", "long.q"][random.usize(..3)], random.u32(1..=6));
            let options =
                format!("-q {queue} -pe smp {slots} -t 1-{tasks} -l h_rt={},gpu={}", limit * STEP, random.u32(..2));
            bench.submit_as(["ann", "bob", "cy"][user], &options);
            submitted += 1;
            lengths.extend(
                (1..=tasks)
                    .map(|task| ((submitted as u32, task), random.i64(1..=limit.min(2 + 2 * user as i64)) * STEP)),
            );
        }
        loop {
            let started = bench.ok(request::Dispatch).started;
            starts.extend(started.iter().map(|(name, ..)| (name.job.0, name.task.unwrap().0, second)));
            let pushed_out = Vec::from_iter(bench.spool.runs.iter().filter(|run| run.is_preempted()).map(|run| run.id));
            if pushed_out.is_empty() {
                break;
            }
            victims += pushed_out.len();
            for run in pushed_out {
                bench.end_run(run, |exit| exit.status = Status::KILLED);
            }
        }
        if submitted == JOBS && bench.spool.jobs.is_empty() {
            break;
        }
    }
    (starts, victims)
}

fn run_replay(bench: &mut Bench) -> (Starts, usize) {
    let mut reader = WorkloadReader::new(Timestamp(0)..Timestamp(i64::MAX));
    for record in
        std::fs::read_to_string(bench.spool.layout().accounting()).unwrap().lines().filter_map(accounting::parse)
    {
        reader.add_record(&record);
    }
    let (workload, machines) = (reader.finish(), bench.ok(request::Inventory));
    let cluster = Rc::new(setup::cluster(bench.spool.config.objects().clone(), &machines, &workload).unwrap());
    let admit = &|demand: &mut _| ops::normalise_requests(&cluster, demand, false);
    let runs =
        replay(&workload, &cluster, &machines, &ReplayOptions { admit, progress: &|_| {}, checks_estimates: false })
            .runs;
    let starts = runs.iter().map(|run| {
        let job = &workload.jobs[run.job];
        (job.number.0, job.tasks[run.task].id.unwrap().0, run.started.seconds() - START)
    });
    (starts.collect(), runs.iter().filter(|run| run.end == SimulatedEnd::Preempted).count())
}

#[test]
fn a_live_spool_and_its_replay_start_the_same_tasks_in_the_same_order() {
    let fair_share =
        "FSPOLICY=DEDICATEDPS,FSTARGET.user.DEFAULT=33,FSINTERVAL=1h,FSDECAY=0.8,FSWEIGHT=5,FSCHARGE.gpu=2";
    let (mut orders, mut victims) = (Vec::new(), 0);
    for (params, settings) in [
        ("BACKFILL=NONE", &[][..]),
        ("BACKFILL=EASY", &[]),
        ("BACKFILL=LEARNED", &[("weight_urgency", "0")]),
        ("BACKFILL=NONE", &[("weight_tickets_functional", "1000"), ("weight_ticket", "5")]),
        (fair_share, &[]),
        (&format!("{fair_share},BACKFILL=LEARNED"), &[]),
    ] {
        for seed in 0..2 {
            let mut bench = site(params, settings);
            let live = run_live(&mut bench, &mut Rng::with_seed(seed));
            assert_eq!(run_replay(&mut bench), live, "{params}, seed {seed}");
            assert!(!orders.contains(&live.0), "{params} makes no difference");
            victims += live.1;
            orders.push(live.0);
        }
    }
    assert!(victims > 10, "too easy: {victims}");
}
