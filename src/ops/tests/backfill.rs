//! `BACKFILL`: who gets the reservation, who may pass it, and what is learned.

use super::{Bench, edit, set_clock};
use crate::model::config::{GLOBAL, Kind, Object};
use crate::protocol::{Change, Response, request};

const HOUR: i64 = 3600;
const NONE: [u32; 0] = [];

impl Bench {
    /// It serves jobs in the order of their arrival.
    pub(super) fn backfilling(slots: u32, method: &str) -> Bench {
        let mut bench = Bench::with_slots(slots);
        bench.ok(edit(Kind::Scheduler, GLOBAL, "weight_urgency", "0"));
        bench.backfill_by(method);
        bench
    }

    fn backfill_by(&mut self, method: &str) {
        self.ok(edit(Kind::Scheduler, GLOBAL, "params", &format!("DURATION_OFFSET=0,BACKFILL={method}")));
    }

    /// Each is a user, and then the job's options.
    pub(super) fn submit_all(&mut self, jobs: &[&str]) -> Vec<u32> {
        for job in jobs {
            let (user, options) = job.split_once(' ').unwrap_or((job, ""));
            self.submit_as(user, options);
        }
        self.pass()
    }

    /// Runs a job that ends at second 0.
    pub(super) fn teach(&mut self, job: &str, seconds: i64) {
        set_clock(-seconds);
        let started = self.submit_all(&[job]);
        set_clock(0);
        self.end(started[0], |_| {});
    }

    fn end_at(&mut self, second: i64, job: u32) -> Vec<u32> {
        set_clock(second);
        self.end(job, |_| {});
        self.pass()
    }
}

#[test]
fn others_pass_only_if_they_end_in_time_or_take_what_is_left_over() {
    let jobs = ["ann -pe smp 4 -l h_rt=100", "bob -pe smp 7", "cy -l h_rt=200", "dan -l h_rt=101", "eve -l h_rt=100"];
    assert_eq!(Bench::backfilling(8, "NONE").submit_all(&jobs), [1, 3, 4, 5]);
    let mut bench = Bench::backfilling(8, "EASY");
    assert_eq!(bench.submit_all(&jobs), [1, 3, 5]);
    assert!(bench.why(2).contains("It is first in line") && bench.why(4).contains("Room is reserved for job 2 from"));
    bench.end_at(100, 5);
    assert_eq!(bench.end_at(100, 1), [2]);
}

#[test]
fn jobs_without_limits_cannot_starve_a_wide_one() {
    for method in ["EASY", "LEARNED"] {
        let mut bench = Bench::backfilling(2, method);
        assert_eq!(bench.submit_all(&["ann"]), [1]);
        set_clock(10);
        assert_eq!(bench.submit_all(&["bob -pe smp 2", "cy -t 1-99"]), NONE);
        assert_eq!(bench.end_at(20, 1), [2]);
    }
}

#[test]
fn a_job_that_waits_for_something_else_than_room_leaves_the_reservation_to_the_next() {
    for blocked in ["ann -l h_rt=9", "ann -pe smp 2", "dan -pe smp 9", "dan -l mem_free=900T", "dan -h -pe smp 4"] {
        let mut bench = Bench::backfilling(4, "EASY");
        bench.ok(request::Configure(Change::AddRule { set: "few".into(), rule: "users ann to slots=1".into() }));
        let jobs = ["ann -l h_rt=100", blocked, "bob -pe smp 4", "cy -l h_rt=200", "cy -l h_rt=50"];
        assert_eq!(bench.submit_all(&jobs), [1, 5], "{blocked}");
    }
}

#[test]
fn a_wide_job_keeps_its_reservation_while_its_owners_small_ones_fill_the_quota() {
    let mut bench = Bench::backfilling(4, "EASY");
    bench.ok(request::Configure(Change::AddRule { set: "few".into(), rule: "users ann to slots=3".into() }));
    assert_eq!(bench.submit_all(&["bob -pe smp 2 -l h_rt=100", "ann -pe smp 3", "ann -l h_rt=50"]), [1, 3]);
    bench.end_at(10, 1);
    assert_eq!(bench.submit_all(&["ann -l h_rt=500", "cy -t 1-9 -l h_rt=500"]), [5]);
    assert_eq!(bench.end_at(50, 3), [2]);
}

#[test]
fn each_queue_has_its_own_line() {
    for method in ["EASY", "LEARNED"] {
        let mut bench = Bench::backfilling(2, method);
        let all = bench.spool.config.objects().get(Kind::Queue, "all.q").cloned().unwrap();
        bench.ok(request::Configure(Change::Add(Kind::Queue, vec![Object { name: "other.q".to_owned(), ..all }])));
        assert_eq!(bench.submit_all(&["ann -q other.q -t 1-9 -l h_rt=900"]), [1, 1]);
        assert_eq!(
            bench.submit_all(&["bob -q all.q -l h_rt=100", "cy -q all.q -pe smp 2", "dan -q all.q -l h_rt=200"]),
            [2]
        );
        assert_eq!(bench.end_at(100, 2), [3]);
        assert_eq!(bench.submit_all(&["eve -q all.q -t 1-9 -l h_rt=5"]), NONE);
        assert_eq!(bench.end_at(110, 3), [4, 5], "{method}");
    }
}

#[test]
fn a_quota_that_is_only_the_hosts_size_takes_no_reservation_away() {
    let mut bench = Bench::backfilling(8, "EASY");
    bench.ok(request::Configure(Change::AddRule { set: "size".into(), rule: "users * hosts {*} to slots=2".into() }));
    assert_eq!(bench.submit_all(&["ann -l h_rt=100", "bob -pe smp 2", "cy -l h_rt=200"]), [1]);
}

#[test]
fn a_job_that_may_preempt_does_not_take_the_reserved_room_that_way() {
    let mut bench = Bench::preempting(2, "PREEMPT_AFTER=0,BACKFILL=EASY");
    let jobs = ["ann -q short.q -l gpu=1,h_rt=100", "bob -q short.q -l gpu=2", "cy -q short.q -l gpu=1,h_rt=900"];
    assert_eq!((bench.submit_all(&jobs), bench.pass()), (vec![1], vec![]));
}

const PREDICTED_SHORT: [&str; 4] = ["ann -l h_rt=1000", "bob -pe smp 2", "cy -l h_rt=9000", "dan -l h_rt=9000"];

#[test]
fn the_shortest_by_its_owners_earlier_runs_passes_even_after_a_restart() {
    for (method, started) in [("EASY", vec![3]), ("LEARNED", vec![3, 6])] {
        let mut bench = Bench::backfilling(2, method);
        bench.teach("cy -l h_rt=9000", 500);
        bench.teach("dan -l h_rt=9000", 50);
        bench.restart();
        assert_eq!(bench.submit_all(&PREDICTED_SHORT), started);
    }
}

#[test]
fn learning_begins_with_the_history() {
    let mut bench = Bench::backfilling(2, "NONE");
    bench.teach("dan -l h_rt=9000", 50);
    bench.backfill_by("LEARNED");
    bench.restart();
    assert_eq!(bench.submit_all(&PREDICTED_SHORT), [2, 5]);
}

#[test]
fn a_run_that_outlasts_its_prediction_goes_on_and_counts_by_its_limit() {
    let mut bench = Bench::backfilling(2, "LEARNED");
    bench.teach("ann -l h_rt=1000", 100);
    assert_eq!(bench.submit_all(&["ann -l h_rt=1000", "bob -pe smp 2", "cy -l h_rt=500"]), [2]);
    set_clock(101);
    assert_eq!(bench.pass(), [4]);
    assert_eq!(bench.states(), ["2:r", "3:qw", "4:r"]);
}

#[test]
fn a_prediction_lets_no_job_into_a_booking_or_a_promise() {
    let mut bench = Bench::backfilling(2, "LEARNED");
    bench.teach("dan -l h_rt=9000", 50);
    bench.reserve_in(2000, "-pe smp 2");
    assert_eq!(bench.submit_all(&["ann -l h_rt=1000", "bob -pe smp 2 -l h_rt=60", "dan -l h_rt=9000"]), [2]);

    let mut bench = Bench::backfilling(2, "LEARNED");
    bench.ok(edit(Kind::Scheduler, GLOBAL, "max_reservation", "1"));
    bench.teach("dan -l h_rt=9000", 50);
    let jobs = ["ann -l h_rt=1000", "bob -pe smp 2", "cy -pe smp 2 -R y", "dan -l h_rt=9000"];
    assert_eq!(bench.submit_all(&jobs), [2]);
}

#[test]
fn after_twelve_hours_as_the_first_only_limits_count() {
    for (second, started) in [(12 * HOUR, vec![4]), (12 * HOUR + 1, vec![])] {
        let mut bench = Bench::backfilling(2, "LEARNED");
        bench.teach("dan -l h_rt=99:0:0", 50);
        assert_eq!(bench.submit_all(&["ann -l h_rt=20:0:0", "bob -pe smp 2"]), [2]);
        bench.restart();
        set_clock(second);
        assert_eq!(bench.submit_all(&["dan -l h_rt=99:0:0"]), started);
    }
}

#[test]
fn a_job_that_has_waited_long_gives_way_to_brief_ones_for_a_quarter_of_an_hour() {
    let jobs = ["ann -l h_rt=9000", "bob -pe smp 2 -l h_rt=9000", "cy -pe smp 2 -l h_rt=600 -t 1-9"];
    let mut bench = Bench::backfilling(2, "LEARNED");
    assert_eq!((bench.submit_all(&jobs), bench.end_at(899, 1)), (vec![1], vec![2]), "it has not waited long");

    let mut bench = Bench::backfilling(2, "LEARNED");
    assert_eq!((bench.submit_all(&jobs), bench.end_at(HOUR, 1)), (vec![1], vec![3]));
    assert_eq!(bench.end_at(HOUR + 600, 3), [3]);
    bench.restart();
    assert_eq!(bench.end_at(HOUR + 1200, 3), [2]);
}

#[test]
fn an_unknown_method_is_refused() {
    let Response::Refused(refused) = Bench::with_slots(1).ask(edit(Kind::Scheduler, GLOBAL, "params", "BACKFILL=on"))
    else {
        panic!("it was taken")
    };
    assert!(refused.reason.contains("NONE, EASY or LEARNED"), "{refused}");
}
