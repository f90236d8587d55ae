//! `qspool wait`, `logs`, `list` and `submit --retry-failed`.

use crate::cell::{Cell, GATED, until};

#[test]
fn wait_gives_the_first_failures_status() {
    let cell = Cell::with_slots(2);
    cell.ok("qsub $QUIET -N good true; qsub $QUIET -t 1-4 'exit $((SGE_TASK_ID == 3 ? 9 : 0))'; qsub $QUIET -o /no/file true");
    let statuses = ["good", "1 2.1-4:1", "3", "1 44"].map(|jobs| cell.run(&format!("qspool wait {jobs}")).status);
    assert_eq!(statuses, [0, 9, 1, 2]);
    cell.ok("qdel 3; qsub $QUIET -cwd 'sleep 0.3; qsub $QUIET -cwd \"sleep 0.3; echo >inner\"'; qspool wait --all; test -e inner");
}

#[test]
fn logs_follow_a_job_to_its_end_and_outlive_it() {
    let cell = Cell::with_slots(2);
    cell.ok(&format!("mkdir out; qsub -h -V -cwd -o out -b y 'echo one; {GATED}; echo two; echo oops >&2'"));
    cell.refused("qspool logs 1", "has not run");
    let mut follower = cell.command("qspool logs -f 1 >seen 2>errors").spawn().unwrap();
    cell.ok("qrls 1");
    until("the first line is shown", || cell.read("seen") == "one\n");
    cell.write("go", "");
    assert!(follower.wait().unwrap().success());
    assert_eq!((cell.read("seen"), cell.read("errors")), ("one\ntwo\n".into(), "oops\n".into()));
    cell.ok("qsub -sync y -V -cwd -j y -t 1-3 -b y 'echo task $SGE_TASK_ID'");
    assert_eq!(
        (cell.ok("qspool logs 2.2"), cell.ok("qspool logs 2")),
        ("task 2\n".into(), "task 1\ntask 2\ntask 3\n".into())
    );
}

#[test]
fn only_failed_tasks_are_tried_again_and_list_finds_them() {
    let cell = Cell::with_slots(2);
    cell.write(
        "job.sh",
        "echo $SGE_TASK_ID/$SGE_TASK_LAST $WORD >>ran.$JOB_ID; [ -e mended ] || [ $((SGE_TASK_ID % 3)) != 0 ]",
    );
    cell.run("WORD=kept qsub -sync y -V -cwd -j y -o /dev/null -t 1-10 job.sh");
    let tasks = |filter: &str| {
        cell.json(&format!("qspool list --json {filter}"))
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["task"].to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [tasks("--state failed"), tasks("1 -s done,running -q all.q"), tasks("1 --user nobody")],
        ["3 6 9", "1 2 4 5 7 8 10", ""]
    );
    cell.ok("rm job.sh; touch mended; qspool submit --retry-failed 1; qspool wait 2");
    assert_eq!(cell.ok("sort ran.2"), "3/10 kept\n6/10 kept\n9/10 kept\n");
    cell.refused("qspool submit --retry-failed 2", "no task of job 2 has failed");
}

#[test]
fn wait_and_list_honour_tasks_and_miss_no_failure() {
    let cell = Cell::with_slots(2);
    cell.run("qsub -sync y $QUIET -N same -t 1-3 'test $SGE_TASK_ID != 2' || qsub -sync y $QUIET -N same true");
    assert_eq!(
        ["1.1", "1.2", "1.1 1.3", "1.99"].map(|jobs| cell.run(&format!("qspool wait {jobs}")).status),
        [0, 1, 0, 2]
    );
    let count = |jobs: &str| cell.json(&format!("qspool list --json {jobs}")).as_array().unwrap().len();
    assert_eq!(["same", "1.2-3", "same 1.1"].map(count), [4, 2, 4]);
    cell.refused("qspool submit --retry-failed 1.1", "name the job as 1");
    cell.ok("qsub $QUIET -after_ok 1 true");
    cell.refused("qspool submit --retry-failed 3", "needed job 1 to succeed");
    let outer = "qsub $QUIET 'sleep 0.5; qsub -sync y $QUIET exit 9; true'";
    assert_eq!(cell.run(&format!("{outer}; qspool wait --all")).status, 9);
}

#[test]
fn a_name_means_the_whole_array_beside_one_of_its_tasks() {
    let cell = Cell::with_slots(2);
    cell.ok("qsub $QUIET -N array -t 1-2 'exit $((SGE_TASK_ID * 3 - 3))'");
    assert_eq!(cell.run("qspool wait array 1.1").status, 3);
}

#[test]
fn nobody_waits_behind_a_job_in_the_error_state() {
    let cell = Cell::new();
    cell.ok("qsub -h $QUIET true; qsub $QUIET -o /no/file true; qsub $QUIET -hold_jid 2 true");
    for command in ["wait 1 2", "wait 3", "logs -f 3"] {
        cell.refused(&format!("qspool {command}"), "job 2 is in the error state");
    }
}

#[test]
fn a_run_keeps_the_name_files_and_bill_that_it_began_with() {
    let cell = Cell::with_slots(1);
    cell.ok("echo name other >project; qconf -Aprj project");
    cell.ok("echo licence lic INT '<=' YES YES 0 0 | cat <(qconf -sc) - >all; qconf -Mc all");
    cell.ok("qconf -mattr exechost complex_values licence=4 global");
    cell.ok(&format!("qsub -V -cwd -N before -A first -l lic=2 -b y 'echo one; {GATED}'"));
    until("it has begun", || cell.read("before.o1") == "one\n");
    cell.refused("qalter -l lic=1 1", "can't change consumable resource request \"licence\"");
    cell.refused("qalter -l h_rt=900 1", "missing in new resource request");
    cell.ok("qalter -N between 1; qalter -N after -A second -P other -o elsewhere -l licence=2,h_rt=900 1");
    cell.ok("touch go; qspool wait 1");
    assert_eq!(cell.ok("qspool logs 1"), "one\n");
    let record = cell.ok("qacct -j 1 | grep -E '^(project|jobname|account|category)' | xargs");
    assert_eq!(record, "project NONE jobname before account first category -l licence=2\n");
}

#[test]
fn logs_start_again_when_a_file_is_cut() {
    let cell = Cell::with_slots(1);
    cell.ok(&format!("qsub -V -cwd -o log -b y 'echo a long line; {GATED}; echo short >log'"));
    let mut follower = cell.command("qspool logs -f 1 >seen 2>errors").spawn().unwrap();
    until("the first line is shown", || cell.read("seen") == "a long line\n");
    cell.write("go", "");
    assert!(follower.wait().unwrap().success());
    assert_eq!(cell.read("seen"), "a long line\nshort\n");
}

#[test]
fn a_held_retry_can_get_a_higher_limit() {
    let cell = Cell::with_slots(1);
    cell.run("qsub -sync y -V -cwd -l h_fsize=1K -b y 'head -c 9000 /dev/zero >large'");
    cell.ok("qspool submit --hold --retry-failed 1");
    assert_eq!(cell.states(), "2=hqw");
    cell.ok("qalter -l h_fsize=1M 2; qrls 2; qspool wait 2");
}

#[test]
fn a_wait_can_time_out_or_be_for_a_users_jobs() {
    let cell = Cell::with_slots(1);
    cell.ok("qsub -h $QUIET 'exit 3'; qspool wait --user nobody");
    assert_eq!(cell.run("qspool wait --timeout 0.2s --user '*'").status, 124);
    assert_eq!(cell.run("qrls 1; qspool wait --timeout 0:10:00 1").status, 3);
    assert_eq!(cell.run("qspool wait --timeout 0 1").status, 3);
    cell.refused("qspool wait --timeout soon 1", "a time is like");
}

#[test]
fn logs_can_be_cut_to_their_last_lines() {
    let cell = Cell::with_slots(1);
    cell.ok("qsub -sync y -V -cwd -b y 'seq 50000; printf \"a\\nb\" >&2'");
    for (lines, output, errors) in [(0, "", ""), (1, "50000\n", "b"), (3, "49998\n49999\n50000\n", "a\nb")] {
        let ran = cell.run(&format!("qspool logs -n {lines} 1"));
        assert_eq!((ran.out.as_str(), ran.err.as_str()), (output, errors));
    }
    cell.ok("qspool logs -n 30000 1 | cmp - <(seq 20001 50000)");
}
