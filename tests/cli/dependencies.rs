//! `-after_ok`, and waiting with `-sync y`.

use nix::sys::signal::Signal::SIGTERM;

use crate::cell::{Cell, signal};

#[test]
fn a_failure_passes_down_the_chain_with_its_reason() {
    let cell = Cell::new();
    cell.ok("qsub -h $QUIET exit 3; qsub $QUIET -cwd -after_ok 1 touch ran; qsub $QUIET -cwd -t 1-2 -after_ok 2 touch ran; qsub $QUIET -hold_jid 2 true");
    assert_eq!(cell.states(), "1=hqw 2=hqw 3=hqw 3=hqw 4=hqw");
    cell.ok("qrls 1");
    cell.await_states("");
    let jobs = cell.json("qspool list --all --json");
    assert_eq!(
        jobs.as_array().unwrap().iter().map(|job| job["exit_status"].as_u64().unwrap()).collect::<Vec<_>>(),
        [3, 1, 1, 1, 0]
    );
    assert!(jobs[2]["reason"].as_str().unwrap().starts_with("job 2, which it needed") && !cell.path("ran").exists());
    assert_eq!(cell.ok("qacct -j 3 | grep -c '^failed  *1 '"), "2\n");
}

#[test]
fn a_predecessor_that_has_already_ended_still_counts() {
    let cell = Cell::new();
    cell.run("qsub -sync y -N good $QUIET true; qsub -sync y -N bad $QUIET false");
    cell.ok("qsub -sync y -after_ok 1,good $QUIET true");
    cell.refused("qsub -sync y -after_ok bad $QUIET true", "job 2, which it needed");
    cell.refused("qsub -after_ok 99 $QUIET true", "\"99\"");
}

#[test]
fn a_deleted_predecessor_has_not_succeeded() {
    let cell = Cell::new();
    cell.ok("first=$(qsub -terse -h -t 1-3 $QUIET true); qsub -after_ok $first $QUIET true; qdel 1.2; qrls 1");
    cell.await_states("");
    assert_eq!(cell.json("qspool list --all --json")[3]["status"], "failed");
}

#[test]
fn a_circle_of_dependencies_is_refused() {
    let cell = Cell::new();
    cell.ok("qsub -h $QUIET true; qsub -hold_jid 1 $QUIET true; qsub -hold_jid 2 $QUIET true");
    cell.refused("qalter -hold_jid 3 1", "waits for it");
}

#[test]
fn a_waiter_hears_why_its_job_is_in_error_and_goes_on_waiting() {
    let cell = Cell::new();
    let mut waiter = cell.command("qsub -sync y -V -cwd -j y -o logs/out -b y true >/dev/null 2>said").spawn().unwrap();
    assert!(cell.written("said").contains("logs/out"));
    cell.ok("mkdir logs; qmod -cj 1");
    assert!(waiter.wait().unwrap().success());
}

#[test]
fn an_interrupted_waiter_takes_its_job_along() {
    let cell = Cell::new();
    let mut waiter = cell.command("exec qsub -sync y $QUIET sleep 300 &>/dev/null").spawn().unwrap();
    cell.await_states("1=r");
    signal(waiter.id(), SIGTERM);
    assert_eq!((waiter.wait().unwrap().code(), cell.states()), (Some(1), String::new()));
}

#[test]
fn a_large_array_that_never_ran_has_one_line_and_is_read_as_all_its_tasks() {
    let cell = Cell::new();
    cell.ok("qsub -h $QUIET true; qsub -t 2-600:2 -after_ok 1 $QUIET true; qdel 2.10; qdel 1");
    assert_eq!(cell.ok("grep -vc '^#' root/default/common/accounting"), "1\n");
    let tasks = Vec::from_iter((2..=600).step_by(2).filter(|task| *task != 10).map(|task| task.to_string()));
    assert_eq!(cell.accounted(2, "taskid"), tasks.join(" "));
    assert_eq!(cell.ok("qacct -j 2 -t 598 | awk '/^(taskid|exit_status)/ { print $2 }'"), "598\n1\n");
    assert!(!cell.ok("qacct -j 2 -t 598").contains("stands_for"));
}

#[test]
fn a_copy_of_a_job_behind_many_waits_for_the_same_ones_whatever_is_altered() {
    let cell = Cell::new();
    cell.ok("qsub -h -N first $QUIET true; qresub $(yes 1 | head -49); qsub -hold_jid first $QUIET true");
    cell.ok("qsub -h -N first $QUIET true; qresub 51; qalter -N renamed -l h_rt=9 53");
    let numbers = Vec::from_iter((1..=50).map(|job| job.to_string())).join(",");
    let lists = cell.ok("qstat -j 53 | awk '/^jid_predecessor_list/ { print $NF }'");
    assert_eq!(lists, format!("{numbers}\n{numbers}\n"));
}

#[test]
fn after_ok_with_a_task_means_that_task() {
    let cell = Cell::with_slots(2);
    cell.ok("qsub -h -t 1-4 $QUIET 'test $SGE_TASK_ID != 2'");
    cell.ok("for part in 1.1 1.2 1.3-4 1.1,1.3 1.1-4:1; do qsub -after_ok $part $QUIET true; done");
    cell.refused("qsub -after_ok 1.9 $QUIET true", "no task in 9");
    cell.refused("qalter -after_ok 2 1", "would wait for a job that waits for it");
    cell.ok("qrls 1.1-3; qspool wait 2 5");
    cell.refused("qspool wait 3", "did not succeed");
    cell.await_states("1=hqw 4=hqw 6=hqw");
    cell.ok("qrls 1; qspool wait 4; qsub -sync y -after_ok 1.3 $QUIET true");
    cell.refused("qspool wait 6", "did not succeed");
    cell.refused("qsub -sync y -after_ok 1.2 $QUIET true", "did not succeed");
}

#[test]
fn a_cancelled_job_sends_its_mail_and_a_missing_mailer_is_reported() {
    let cell = Cell::new();
    let mailer = cell.path("mailer").display().to_string();
    cell.ok(&format!("qconf -sconf | sed 's|^mailer.*|mailer {mailer}|' >global; qconf -Mconf global"));
    assert!(cell.ok("qspool doctor").contains("mailer does not exist"));
    cell.refused("qsub -sync y -m e $QUIET false >&2", "exit code 1");
    crate::cell::until("the log has it", || cell.ok("cat $(find . -name messages) /dev/null").contains("was not sent"));
    cell.write("mailer", format!("#!/bin/sh\necho \"$2\" >{mailer}.got\n"));
    cell.ok("qsub -after_ok 1 -m a -N next $QUIET true");
    assert_eq!(cell.written("mailer.got").trim(), "Job 2 (next) Aborted");
}

#[test]
fn sync_speaks_up_behind_a_job_in_the_error_state() {
    let cell = Cell::new();
    cell.ok("qsub $QUIET -wd /no/folder true; qsub -sync y -hold_jid 1 $QUIET true >/dev/null 2>said &");
    assert!(cell.written("said").contains("waits for job 1, which is in the error state"));
    cell.ok("qdel 1; qspool wait 2");
}
