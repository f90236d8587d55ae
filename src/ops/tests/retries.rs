//! `-retry`: further attempts, their pauses and their requests.

use super::{Bench, deletion, edit, selection, set_clock, submission};
use crate::model::config::Kind;
use crate::model::demand::{Resource, Strength};
use crate::model::queue::Limited;
use crate::model::run::{Cause, Exit, Fault, Status};
use crate::model::setting::Setting;
use crate::protocol::{Change, Checks, request};
use crate::syntax::join;

fn over(what: Limited) -> impl FnOnce(&mut Exit) {
    move |exit| {
        let is_over_resident_limit = what == Limited::Resident;
        (exit.status, exit.fault) = (Status::KILLED, Some(Fault { is_over_resident_limit, ..Fault::over(what, "") }))
    }
}

/// Starts what can be started a long time later, and returns all runs' tasks and requests.
fn next_attempts(bench: &mut Bench) -> Vec<String> {
    set_clock(bench.spool.now().seconds() - super::START + 1000);
    bench.restart();
    while !bench.pass().is_empty() {}
    bench.spool.runs.iter().map(|run| format!("{} {}", run.id.task, join(&run.demand.hard.resources, ","))).collect()
}

#[test]
fn a_failed_task_runs_again_after_a_pause_that_grows_and_others_see_only_its_last_attempt() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-retry 3"));
    bench.ok(submission("-after_ok 1"));
    bench.pass();
    for (too_early, in_time) in [(0, 1), (2, 3), (6, 7)] {
        bench.end_task(1, 1, 1);
        set_clock(too_early);
        bench.restart();
        assert!(bench.pass().is_empty() && bench.fates(1).is_empty());
        assert_eq!(bench.states(), ["1:Rq", "2:hqw"]);
        set_clock(in_time);
        assert_eq!(bench.pass(), [1]);
    }
    bench.end_task(1, 1, 1);
    assert_eq!([bench.fates(1), bench.fates(2)], [["1:Failed"], ["1:Unrun"]]);
    let accounting = std::fs::read_to_string(bench.spool.layout().accounting()).unwrap();
    assert_eq!(accounting.lines().filter(|line| line.contains(":job:1:")).count(), 4);
}

#[test]
fn a_deleted_task_is_not_tried_again() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-retry 3"));
    bench.pass();
    bench.ok(deletion("1"));
    bench.end(1, |exit| exit.status = Status::KILLED);
    assert_eq!(bench.fates(1), ["1:Deleted"]);
}

#[test]
fn only_the_request_that_was_too_small_doubles_and_only_for_that_task() {
    let mut bench = Bench::with_slots(3);
    bench.ok(submission("-t 1-3 -retry 5 -l h_rss=10M,h_vmem=40M,h_rt=60"));
    bench.pass();
    bench.end(1, over(Limited::Resident));
    bench.end(1, over(Limited::RunTime));
    bench.end_task(1, 3, 1);
    let expected =
        ["1 h_rss=20M,h_vmem=40M,h_rt=60", "2 h_rss=10M,h_vmem=40M,h_rt=120", "3 h_rss=10M,h_vmem=40M,h_rt=60"];
    assert_eq!(next_attempts(&mut bench), expected);
    bench.end(1, over(Limited::RunTime));
    bench.end(1, |exit| (exit.status, exit.was_refused_memory) = (Status::Exited(1), true));
    bench.end_task(1, 3, 0);
    assert_eq!(next_attempts(&mut bench), ["1 h_rss=20M,h_vmem=40M,h_rt=120", "2 h_rss=20M,h_vmem=80M,h_rt=120"]);

    // What the owner asks for afterwards counts.
    bench.end(1, over(Limited::Resident));
    let settings =
        vec![Setting::Resources(Strength::Hard, vec![Resource { name: "h_rss".into(), value: "1M".into() }])];
    bench.ok(request::Alter { jobs: selection("1"), settings, checks: Checks::default() });
    bench.end(1, over(Limited::Resident));
    assert_eq!(next_attempts(&mut bench), ["1 h_rss=1M", "2 h_rss=1M"]);
}

#[test]
fn a_request_grows_no_further_than_queues_and_quotas_allow() {
    let mut bench = Bench::with_slots(1);
    bench.ok(edit(Kind::Queue, "all.q", "h_rt", "100"));
    bench.ok(request::Configure(Change::AddRule { set: "cap".into(), rule: "users {*} to h_vmem=150M".into() }));
    bench.ok(submission("-retry 9 -l h_vmem=100M,h_rt=60"));
    bench.pass();
    for (what, expected) in [
        (Limited::Virtual, "1 h_vmem=150M,h_rt=60"),
        (Limited::Virtual, "1 h_vmem=150M,h_rt=60"),
        (Limited::RunTime, "1 h_vmem=150M,h_rt=100"),
    ] {
        bench.end(1, over(what));
        assert_eq!(next_attempts(&mut bench), [expected]);
    }
}

#[test]
fn a_doubling_that_slurm_refuses_is_taken_back() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-retry 9 -l h_rss=10M"));
    bench.pass();
    for _ in 0..2 {
        bench.end(1, over(Limited::Resident));
        next_attempts(&mut bench);
    }
    for expected in [&["1 h_rss=20M"][..], &["1 h_rss=10M"], &[]] {
        bench.end(1, |exit| *exit = Exit::without_start(Fault::new(Cause::Rejected, "too much"), exit.ended));
        assert_eq!(next_attempts(&mut bench), expected);
    }
    assert_eq!(bench.states(), ["1:ERq"]);
}

#[test]
fn a_resumed_task_keeps_what_was_raised_unless_that_is_asked_for_anew() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-retry 1 -l h_rss=10M,h_rt=60"));
    for (options, expected) in [("-l h_rt=90", "1 h_rss=20M,h_rt=90"), ("-l h_rss=15M", "1 h_rt=90,h_rss=15M")] {
        for _ in 0..2 {
            next_attempts(&mut bench);
            bench.end(1, over(Limited::Resident));
        }
        bench.ok(super::resumption::resumption("1", options));
        assert_eq!(next_attempts(&mut bench), [expected]);
    }
}
