//! The clock is set while jobs wait and run.

use std::time::Duration;

use super::{Bench, set_clock, submission};
use crate::model::run::Status;
use crate::syntax::accounting;

#[test]
fn a_run_is_accounted_for_with_the_time_that_it_really_took() {
    let mut bench = Bench::with_slots(2);
    bench.ok(submission("-t 1-2"));
    assert_eq!(bench.pass(), [1, 1]);
    for second in [-86_400, 86_400] {
        set_clock(second);
        bench.end(1, |exit| exit.lasted = Some(Duration::from_secs(30)));
    }
    let file = std::fs::read_to_string(bench.spool.layout().accounting()).unwrap();
    assert_eq!(
        file.lines().filter_map(accounting::parse).map(|record| record.wallclock).collect::<Vec<_>>(),
        [30.0, 30.0]
    );
}

#[test]
fn a_step_back_lengthens_no_pause_and_starts_no_job_early() {
    let mut bench = Bench::with_slots(2);
    bench.ok(submission(""));
    bench.ok(submission("-a 203001010000"));
    assert_eq!(bench.pass(), [1]);
    bench.end(1, |exit| exit.status = Status::Exited(99));
    assert!(bench.pass().is_empty());
    set_clock(-86_400);
    assert_eq!(bench.pass(), [1]);
    set_clock(5 * 365 * 86_400);
    assert_eq!(bench.pass(), [2]);
}
