//! Our own processes die, and still no job is lost, run twice or accounted for twice.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::Signal::SIGKILL;

use crate::cell::{Cell, GATED, extent, is_alive, signal, until};

#[test]
fn a_job_outlives_the_dispatcher_and_its_end_restarts_one() {
    let cell = Cell::with_slots(1);
    cell.ok(&format!("qsub $QUIET -cwd '{GATED}; exit 7'; qsub $QUIET -cwd 'echo ran >second'"));
    cell.written("pid");
    cell.kill_all("__dispatcher");
    cell.write("go", "");
    // No command is run in between, so only the ending shepherd can have done it.
    cell.written("second");
    assert_eq!(cell.ok("qacct -j 1 | awk '/^exit_status/ { print $2 }'"), "7\n");
}

#[test]
fn a_lost_job_is_killed_and_reruns_only_if_it_may() {
    let cell = Cell::with_slots(2);
    let job = "'setsid sleep 300 & echo $! >>pids.$JOB_ID; [ $RESTARTED = 1 ] || wait'";
    cell.ok(&format!("qsub $QUIET -cwd -r n {job}; qsub $QUIET -cwd -r y {job}"));
    let survivors = ["pids.1", "pids.2"].map(|name| cell.written(name).parse().unwrap());
    cell.kill_all("__shepherd");
    cell.await_states("");
    until("the survivors are dead", || !survivors.into_iter().any(is_alive));
    assert_eq!(
        cell.ok("for job in 1 2; do wc -l <pids.$job; qacct -j $job | awk '/^failed/ { print $2 }'; done | xargs"),
        "1 19 2 19 0\n"
    );
}

#[test]
fn each_job_runs_once_while_the_dispatcher_keeps_being_killed() {
    let (cell, is_done, jobs) = (Cell::with_slots(4), AtomicBool::new(false), extent("QSPOOL_TEST_JOBS", 300));
    let submitted = std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let mut kills = 0;
            while !is_done.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(200));
                kills += cell.processes("__dispatcher").into_iter().map(|pid| signal(pid, SIGKILL)).count();
            }
            kills
        });
        let submit = "xargs -P 8 -I N qsub -terse $QUIET -cwd 'echo $JOB_ID >>ran'";
        let submitted = cell.run(&format!("set -o pipefail; seq {jobs} | {submit} | sort -n"));
        is_done.store(true, Ordering::Relaxed);
        assert!(killer.join().unwrap() > 0);
        submitted
    });
    let all = cell.ok(&format!("seq {jobs}"));
    assert_eq!((submitted.status, submitted.out.as_str(), submitted.err.as_str()), (0, all.as_str(), ""));
    // No command helps it along.
    let accounted = || cell.ok("grep -v '^#' root/default/common/accounting | cut -d: -f6 | sort -n");
    until("the queue has drained", || accounted().len() >= all.len());
    cell.await_states("");
    assert_eq!((cell.ok("sort -n ran"), accounted()), (all.clone(), all));
}

#[test]
fn a_waiting_qsub_outlives_the_dispatcher() {
    let cell = Cell::new();
    let mut waiter = cell.command(&format!("qsub -sync y $QUIET -cwd '{GATED}; exit 5' &>/dev/null")).spawn().unwrap();
    cell.written("pid");
    cell.kill_all("__dispatcher");
    cell.write("go", "");
    assert_eq!(waiter.wait().unwrap().code(), Some(5));
}

#[test]
fn a_dispatcher_that_a_job_starts_is_no_part_of_the_job() {
    let cell = Cell::with_slots(2);
    cell.ok(&format!("qsub $QUIET -cwd '{GATED}; qsub $QUIET -cwd \"echo ran >inner; sleep 300\"; until [ -e end ]; do sleep 0.05; done'"));
    cell.written("pid");
    cell.kill_all("__dispatcher");
    cell.write("go", "");
    cell.written("inner");
    let dispatcher = cell.processes("__dispatcher");
    cell.write("end", "");
    cell.await_states("2=r");
    assert_eq!(cell.processes("__dispatcher"), dispatcher);
}

#[test]
fn what_a_job_leaves_behind_ends_with_it() {
    let cell = Cell::new();
    let output = cell.output_of("qsub -V", "setsid sleep 300 & echo $! $TMPDIR; mkdir -m 0 $TMPDIR/closed");
    let (daemon, scratch) = output.trim().split_once(' ').unwrap();
    assert!(!is_alive(daemon.parse().unwrap()) && !std::path::Path::new(scratch).exists());
}
