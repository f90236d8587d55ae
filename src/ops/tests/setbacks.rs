//! Runs that come back wait before the next try.

use super::{Bench, set_clock, submission};
use crate::model::run::{Cause, Exit, Fault};
use crate::sys;

fn without_start(fault: Fault) -> impl FnOnce(&mut Exit) {
    move |exit| *exit = Exit::without_start(fault, sys::now())
}

#[test]
fn a_task_that_keeps_coming_back_rests_ever_longer() {
    for cause in [Cause::Rescheduled, Cause::Lost] {
        let (mut bench, mut starts) = (Bench::with_slots(1), Vec::new());
        bench.ok(submission("-r y"));
        for second in 0..100 {
            set_clock(second);
            while bench.pass() == [1] {
                starts.push(second);
                assert!(starts.len() < 20, "it spins");
                bench.end(1, without_start(Fault::new(cause, "later")));
            }
        }
        assert_eq!(starts, [0, 1, 3, 7, 15, 31, 61, 91], "{cause:?}");
    }
}

#[test]
fn a_host_that_runs_short_takes_half_the_runs_for_a_while() {
    let mut bench = Bench::with_slots(8);
    bench.ok(submission("-t 1-30"));
    assert_eq!(bench.pass().len(), 8);
    for _ in 0..6 {
        bench.end(1, without_start(Fault { is_shortage: true, ..Fault::new(Cause::Setup, "no process") }));
    }
    let starts = [0, 1, 9, 10].map(|second| {
        set_clock(second);
        bench.pass().len()
    });
    assert_eq!(starts, [0, 2, 0, 4]);
    assert!(!bench.spool.layout().accounting().exists());
}

#[test]
fn a_task_that_rests_long_holds_up_no_other() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-t 1-30"));
    for second in 0..20 {
        set_clock(second);
        assert_eq!(bench.pass(), [1], "in second {second}");
        let is_first = bench.spool.runs.iter().any(|run| run.id.task.0 == 1);
        assert_eq!(is_first, [0, 1, 3, 7, 15].contains(&second), "in second {second}");
        bench.end(1, |exit| exit.fault = is_first.then(|| Fault::new(Cause::Rescheduled, "later")));
    }
}
