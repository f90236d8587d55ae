//! `-on_end`.

use crate::cell::{Cell, GATED, until};

const REPORT: &str = "echo $JOB_ID $JOB_NAME $QSPOOL_STATUS $QSPOOL_TASKS $QSPOOL_DONE/$QSPOOL_FAILED/$QSPOOL_DELETED/$QSPOOL_UNRUN >>ends";

#[test]
fn it_runs_once_for_each_job_however_that_has_ended() {
    let cell = Cell::with_slots(1);
    cell.write(".sge_request", format!("-cwd -on_end '{REPORT}'\n"));
    cell.ok("qsub $QUIET -N '$(id)' -t 1-2 -retry 1 'test $QSPOOL_ATTEMPT = 2'
        qsub $QUIET -N b -t 1-4 -max_fails 1 'test $SGE_TASK_ID = 1 || test -e mended'
        qsub $QUIET -N c -after_ok 2 true; qsub $QUIET -N d -h true; qdel 4; qsub $QUIET -on_end none true
        ! qspool wait 1 2 3 5");
    let ends = |count| {
        until("the commands have run", || cell.read("ends").lines().count() >= count);
        cell.ok("sort ends; rm ends")
    };
    assert_eq!(ends(4), "1 $(id) done 2 2/0/0/0\n2 b failed 4 1/1/0/2\n3 c failed 1 0/0/0/1\n4 d deleted 1 0/0/1/0\n");
    cell.ok("touch mended; qspool retry 2; qspool wait 2 3");
    assert_eq!(ends(2), "2 b done 4 4/0/0/0\n3 c done 1 1/0/0/0\n");
}

#[test]
fn slow_ones_hold_nothing_up_and_outlast_the_dispatcher() {
    let cell = Cell::with_slots(1);
    cell.ok(&format!(
        "for _ in 1 2 3 4 5 6; do qsub -sync y -cwd $QUIET -on_end 'echo >>begun; {GATED}; {REPORT}' true; done"
    ));
    until("as many run as one user may have", || cell.read("begun").len() == 4);
    cell.kill_all("__dispatcher");
    cell.write("go", "");
    until("all have run", || cell.read("ends").lines().count() == 6);
    assert_eq!(cell.ok("cut -d ' ' -f 1 ends | sort | xargs"), "1 2 3 4 5 6\n");
    assert_eq!(cell.read("begun").len(), 6);
}

#[test]
fn it_has_a_time_limit_and_its_failure_is_logged() {
    let cell = Cell::with_slots(1);
    let limit = |seconds| {
        cell.ok(&format!("EDITOR='sed -i s/^qmaster_params.*/qmaster_params\\ ON_END_SECONDS={seconds}/' qconf -mconf"))
    };
    limit(1);
    cell.ok("qsub $QUIET -on_end 'sleep 300' true; qsub $QUIET -on_end 'exit 4' true");
    for words in ["job 1 has failed: it exceeded its run time limit", "job 2 has exited with status 4"] {
        until(words, || cell.read("root/default/spool/qmaster/schedd/messages").contains(words));
    }
    limit(0);
    cell.refused("qsub $QUIET -on_end true true", "runs no -on_end commands");
}
