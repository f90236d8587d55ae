//! Old jobs are forgotten, and their numbers stay used.

use super::{Bench, edit, set_clock, submission};
use crate::model::config::{GLOBAL, Kind};
use crate::model::ids::JobId;
use crate::model::run::Status;

#[test]
fn history_is_pruned_by_count_and_by_age_but_never_a_live_jobs() {
    let mut bench = Bench::with_slots(9);
    ["-t 1-2", "", "", ""].into_iter().for_each(|options| _ = bench.ok(submission(options)));
    bench.pass();
    (1..=4).for_each(|job| bench.end(job, |exit| exit.status = Status::Exited(1)));
    let mut remembered = |second, settings| {
        set_clock(second);
        bench.ok(edit(Kind::Settings, GLOBAL, "qmaster_params", settings));
        bench.pass();
        (1..=4).filter(|job| bench.spool.store.succeeded(JobId(*job)).unwrap().is_some()).collect::<Vec<_>>()
    };
    assert_eq!(remembered(100, "HISTORY_RECORDS=2"), [1, 2, 3, 4]);
    assert_eq!(remembered(1000, "HISTORY_RECORDS=2"), [1, 3, 4]);
    assert_eq!(remembered(86_400, "HISTORY_DAYS=1"), [1]);
    assert!(bench.spool.store.details(JobId(4)).is_err());
    bench.ok(submission(""));
    assert_eq!(bench.pass(), [5]);
}
