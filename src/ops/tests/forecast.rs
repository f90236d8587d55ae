//! When waiting jobs are expected to start.

use std::time::Duration;

use super::{Bench, START, edit, set_clock};
use crate::model::config::{Kind, Object};
use crate::model::ids::JobId;
use crate::model::job_set::JobSet;
use crate::model::time::Timestamp;
use crate::protocol::{Change, request};
use crate::state::Slice;

fn all_jobs() -> JobSet {
    (1..1000).map(JobId).collect()
}

impl Bench {
    /// Jobs with their seconds, in the order of their starts.
    fn expected(&mut self) -> Vec<(u32, i64)> {
        let starts = self.ok(request::Forecast { jobs: all_jobs(), of_all_tasks: false });
        starts.into_iter().map(|(task, start)| (task.job.0, start.seconds() - START)).collect()
    }
}

#[test]
fn jobs_ahead_count_by_their_limits_and_in_the_schedulers_order() {
    let mut bench = Bench::backfilling(2, "EASY");
    bench.submit_all(&["ann -l h_rt=100", "bob -pe smp 2 -l h_rt=50", "cy -t 1-4 -l h_rt=200", "dan -l h_rt=500"]);
    set_clock(30);
    assert_eq!(bench.expected(), [(2, 100), (3, 150), (4, 550)]);
    assert_eq!(bench.states().len(), 4, "it changes nothing");
}

#[test]
fn a_job_behind_one_that_nothing_is_known_of_has_no_estimate() {
    let mut bench = Bench::backfilling(2, "NONE");
    bench.submit_all(&["ann", "bob -l h_rt=100", "cy", "dan -l h_rt=5", "eve -pe smp 2", "eve -pe smp 3"]);
    assert_eq!(bench.expected(), [(3, 100)]);
    bench.ok(edit(Kind::Queue, "all.q", "h_rt", "1000"));
    assert_eq!(bench.expected(), [(3, 100), (4, 1000), (5, 1100)]);
}

#[test]
fn learned_run_times_count_where_there_are_no_limits() {
    let mut bench = Bench::backfilling(1, "LEARNED");
    bench.teach("ann", 70);
    bench.submit_all(&["ann -t 1-2", "bob", "cy"]);
    assert_eq!(bench.expected(), [(2, 70), (3, 140)]);
    set_clock(71);
    assert_eq!(bench.expected(), [], "the run has outlasted all that ann has had");
}

#[test]
fn dependencies_start_times_holds_and_task_limits_count() {
    let mut bench = Bench::backfilling(9, "NONE");
    let later = Timestamp::from_seconds(START + 6000).local().strftime("ann -a %Y%m%d%H%M -l h_rt=7").to_string();
    let jobs = ["ann -t 1-3 -tc 1 -l h_rt=10", "ann -hold_jid 1 -l h_rt=5", "ann -h", "ann -hold_jid 3"];
    bench.submit_all(&[&jobs[..], &[&later, "ann -hold_jid 2,5"]].concat());
    assert_eq!(bench.expected(), [(1, 10), (2, 30), (5, 6000), (6, 6007)]);
}

#[test]
fn quotas_bookings_and_calendars_count() {
    let mut bench = Bench::backfilling(2, "NONE");
    bench.ok(request::Configure(Change::AddRule { set: "one".into(), rule: "users {*} to slots=1".into() }));
    bench.reserve_in(150, "-pe smp 2");
    bench.submit_all(&["ann -l h_rt=100", "ann -l h_rt=40", "ann -l h_rt=40"]);
    assert_eq!(bench.expected(), [(2, 100), (3, 750)]);

    let mut bench = Bench::backfilling(1, "NONE");
    let today = Timestamp::from_seconds(START).local().date();
    let calendar = Object::named("closed").with("year", today.strftime("%d.%m.%Y=off").to_string());
    bench.ok(request::Configure(Change::Add(Kind::Calendar, vec![calendar])));
    bench.ok(edit(Kind::Queue, "all.q", "calendar", "closed"));
    bench.submit_all(&["ann"]);
    let midnight = Timestamp::from_local(today.tomorrow().unwrap().into()).unwrap();
    assert_eq!(bench.expected(), [(1, midnight.seconds() - START)]);
}

#[test]
fn a_job_that_may_preempt_starts_once_its_victim_is_old_enough() {
    let mut bench = Bench::preempting(1, "PREEMPT_AFTER=300");
    bench.submit_all(&["ann -q long.q -l gpu=1"]);
    bench.submit_all(&["bob -q short.q -l gpu=1,h_rt=60", "cy -q all.q -l gpu=1 -hold_jid 1"]);
    assert_eq!(bench.expected(), [(2, 300)]);
}

#[test]
fn it_goes_in_slices_and_looks_only_so_far() {
    let mut bench = Bench::backfilling(1, "NONE");
    bench.ok(edit(Kind::Settings, "global", "max_aj_tasks", "0"));
    bench.submit_all(&["ann -t 1-300 -l h_rt=1", "bob -t 1-9000000 -l h_rt=1", "cy"]);
    let (mut forecast, mut slices) = (bench.spool.forecast(&[JobId(2)].into_iter().collect(), false), 0);
    while forecast.go_on(Slice::lasting(Duration::ZERO)).is_none() {
        slices += 1;
    }
    assert!(slices > 300, "{slices}");
    assert_eq!(bench.expected(), [(1, 1), (2, 300)]);
}

#[test]
fn each_task_of_an_array_has_its_own_start() {
    let mut bench = Bench::backfilling(9, "NONE");
    bench.submit_all(&["ann -t 10-50:10 -tc 2 -l h_rt=7"]);
    let starts = bench.ok(request::Forecast { jobs: all_jobs(), of_all_tasks: true });
    let starts = Vec::from_iter(starts.iter().map(|(task, start)| format!("{task} {}", start.seconds() - START)));
    assert_eq!(starts, ["1.30 7", "1.40 7", "1.50 14"]);
}

#[test]
fn an_advance_reservation_ends_its_jobs() {
    let mut bench = Bench::backfilling(1, "NONE");
    bench.reserve_in(100, "");
    for options in ["-ar 1 -l h_rt=400", "-ar 1", "-ar 1", "-hold_jid 2,3"] {
        bench.ok(super::submission(options));
    }
    assert_eq!(bench.expected(), [(1, 100), (2, 500), (4, 700)]);
}
