//! `qspool retry` as it is typed.

use crate::cell::{Cell, GATED, until};

#[test]
fn a_changed_file_is_warned_of_and_runs_only_when_it_is_asked_for() {
    let cell = Cell::with_slots(2);
    let script = |directives: &str, end: &str| format!("#$ -cwd -V -j y -o log {directives}\necho $A$B; {end}\n");
    cell.write("job.sh", script("-v A=1,B=2 -l h_rt=50,h_vmem=1G", "exit 3"));
    cell.ok("qsub -l h_rt=70 job.sh; qsub -after_ok 1 $QUIET true; ! qspool wait 2");
    cell.write("job.sh", script("-v A=1,B=3 -l h_rt=50,h_vmem=2G", "exit 4"));
    let ran = cell.run("qspool retry job.sh; qspool wait 1");
    assert_eq!((ran.status, ran.out.as_str()), (3, "Resumed job 1 (\"job.sh\")\nResumed job 2 (\"true\")\n"));
    assert!(ran.err.contains("job.sh differs from the script that job 1 runs"), "{ran:?}");

    let ran = cell.run("qspool retry --hold --script=job.sh 1; qstat -j 1; qrls 1; qspool wait 1");
    assert!(ran.status == 4 && ran.out.contains("h_rt=70,h_vmem=2G") && !ran.err.contains("differs"), "{ran:?}");
    cell.refused("EDITOR='sed -i s/-cwd/-nonsense/' qspool retry --edit 1", "-nonsense");
    cell.ok("EDITOR='sed -i s/4/0/' qspool retry --edit 1; qspool wait 1 2");
    assert_eq!(cell.read("log"), "12\n12\n13\n13\n");
    assert_eq!(cell.accounted(1, "exit_status"), "3 3 4 0");
    assert_eq!(cell.json("qspool list --state failed --json"), serde_json::json!([]));
    cell.refused("qspool retry 1", "no task of job 1 has failed");
    cell.refused("qspool retry 9", "there is no job 9");
}

#[test]
fn those_who_wait_go_by_the_latest_attempt() {
    let cell = Cell::with_slots(2);
    cell.write("job.sh", format!("if [ $SGE_TASK_ID = 1 ]; then test -e mended; else {GATED}; fi\n"));
    cell.ok("qsub -sync y -cwd -V -t 1-2 job.sh 2>synced & synced=$!
        until [ -s synced ]; do sleep 0.05; done
        qspool wait 1 2>waited & waiter=$!
        until [ -s waited ]; do sleep 0.05; done
        touch mended; qspool retry --hold 1; touch go; qspool wait 1.2; qrls 1; wait $synced; wait $waiter");
}

#[test]
fn a_task_may_follow_a_name_unless_a_job_has_the_whole_name() {
    let cell = Cell::with_slots(2);
    cell.ok("qsub -V -cwd -b y -N a -t 1-3 'echo task $SGE_TASK_ID; false'; qsub -V -cwd -b y -N a.3 echo job");
    assert_eq!(cell.ok("! qspool wait a; qspool wait a.3; qspool logs a.2; qspool logs a.3"), "task 2\njob\n");
    assert_eq!(cell.ok("qspool retry --dry-run a.1"), "Would resume task 1 of job 1 (\"a\")\n");
    cell.refused("qspool why b.1", "there is no job b.1");
}

#[test]
fn the_output_of_an_earlier_attempt_can_be_read_while_a_task_waits_and_once_it_is_deleted() {
    let cell = Cell::with_slots(1);
    cell.ok("qsub -V -cwd -j y -retry 1 -t 1-2 -b y 'echo oops $SGE_TASK_ID; qhold $JOB_ID >/dev/null; false'");
    until("it waits again", || cell.states() == "1=hRq 1=hqw" || cell.states() == "1=hqw 1=hRq");
    assert!(cell.ok("qspool logs 1") == "oops 1\n" && cell.ok("qspool why 1").contains("    oops 1"));
    cell.refused("qspool logs 1.2", "has not run");
    assert!(cell.ok("qdel 1; qspool why 1.1").contains("deleted while it waited to run again"));
    assert_eq!(cell.ok("qspool logs 1; qspool retry --hold 1 >/dev/null; qspool logs 1"), "oops 1\noops 1\n");
}

#[test]
fn a_wildcard_resumes_only_failures_and_a_deleted_array_comes_back_by_name() {
    let cell = Cell::with_slots(1);
    cell.ok("qsub -h $QUIET true; qsub -h -t 1-2 -N array $QUIET true; qdel 1 2");
    cell.refused("qspool retry '*'", "no job that matches has failed");
    cell.refused("qspool retry 1", "deleted before it has run");
    cell.ok("! qsub -sync y $QUIET false");
    assert_eq!(cell.ok("qspool retry --dry-run '*'"), "Would resume job 3 (\"false\")\n");
    cell.ok("qspool retry array; qspool wait array");
}
