//! What a task's failure means for the rest of its array, and for its peers in others.

use super::{Bench, deletion, selection, submission};
use crate::model::ids::JobId;
use crate::model::run::Status;
use crate::model::setting::Setting;
use crate::ops;
use crate::protocol::{Checks, Response, request};

#[test]
fn an_array_stops_after_so_many_failures_and_its_running_tasks_finish() {
    let mut bench = Bench::with_slots(3);
    bench.ok(submission("-t 1-9 -max_fails 2"));
    bench.ok(submission("-after_ok 1"));
    assert_eq!(bench.format(), 3);
    bench.pass();
    bench.end_task(1, 1, 1);
    bench.ok(deletion("1.9"));
    bench.restart();
    assert_eq!(bench.pass(), [1]);
    bench.end_task(1, 3, 1);
    assert_eq!(bench.states(), ["1.2:r", "1.4:r", "2:hqw"]);
    bench.end_task(1, 2, 0);
    bench.end_task(1, 4, 99);
    assert_eq!(bench.fates(1), ["1:Failed", "9:Deleted", "3:Failed", "5-8:1:Unrun", "2:Done", "4:Unrun"]);
    assert_eq!(bench.fates(2), ["1:Unrun"]);
}

#[test]
fn a_limit_that_is_set_later_counts_the_earlier_failures() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-t 1-3"));
    bench.pass();
    bench.end_task(1, 1, 1);
    let settings = vec![Setting::MaxFailures(1)];
    bench.ok(request::Alter { jobs: selection("1"), settings, checks: Checks::default() });
    assert_eq!(bench.fates(1), ["1:Failed", "2,3:Unrun"]);
}

#[test]
fn each_task_needs_only_its_own_peer_to_succeed() {
    let mut bench = Bench::with_slots(4);
    bench.ok(submission("-t 1-4"));
    bench.ok(submission("-t 1-4 -after_ok_ad 1 -max_fails 1"));
    bench.ok(submission("-t 1-4:2 -after_ok_ad 2"));
    bench.pass();
    bench.end_task(1, 2, 0);
    bench.end_task(1, 3, 1);
    assert_eq!(bench.states(), ["1.1:r", "1.4:r", "2.2:qw", "2.1,4:hqw", "3.1:hqw"]);
    assert_eq!([bench.fates(2), bench.fates(3)], [["3:Unrun"], ["3:Unrun"]]);

    // What has failed before a submission counts too, whether its job is live or not.
    bench.ok(submission("-t 1-4 -after_ok_ad 1"));
    bench.end_task(1, 1, 0);
    bench.end_task(1, 4, 0);
    bench.ok(submission("-t 1-4 -after_ok_ad 1"));
    assert_eq!([bench.fates(4), bench.fates(5)], [["3:Unrun"], ["3:Unrun"]]);
    assert_eq!(bench.states(), ["2.1,2,4:qw", "3.1:hqw", "4.1,2,4:qw", "5.1,2,4:qw"]);
    let refusal = bench.ask(submission("-t 1-5 -after_ok_ad 1"));
    assert!(matches!(&refusal, Response::Refused(why) if why.reason.ends_with("with -after_ok_ad")), "{refusal:?}");
}

#[test]
fn no_task_starts_between_its_peers_failure_and_its_own_end() {
    let mut bench = Bench::with_slots(2);
    bench.ok(submission("-t 1-2"));
    bench.ok(submission("-t 1-2 -after_ok_ad 1"));
    bench.pass();
    for run in Vec::from_iter(bench.spool.runs.iter().cloned()) {
        let exit = crate::model::run::Exit::killed(run.started, run.started, None);
        ops::end_run(&mut bench.spool, run.id, crate::model::run::Exit { status: Status::Exited(1), ..exit }).unwrap();
    }
    ops::commit(&mut bench.spool).unwrap();
    bench.restart();
    bench.spool.jobs.take_abandoned().unwrap();
    assert!(bench.spool.ready_tasks(bench.spool.jobs.get(JobId(2)).unwrap()).is_empty());
}
