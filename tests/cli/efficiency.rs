//! What tasks have used: `qspool efficiency`, and the figures in listings.

use crate::cell::{Cell, GATED, until};
use crate::terminal::Terminal;

const MEBIBYTE: u64 = 1 << 20;

#[test]
fn a_spike_between_two_samples_counts_and_the_suggestion_is_enough() {
    let cell = Cell::with_slots(2);
    cell.write("job.sh", "dd if=/dev/zero of=/dev/null bs=${SGE_TASK_ID}0M count=1\n");
    let submit =
        |requests: &str| cell.ok(&format!("qsub -sync y -V -cwd -o /dev/null -j y -t 2-8:3 {requests} job.sh"));
    submit("-l h_vmem=2G,h_rt=1:0:0");
    let job = &cell.json("qspool efficiency --json 1")[0];
    let mebibytes = |figure: &str| job["memory"][figure].as_u64().unwrap() / MEBIBYTE;
    assert!((50..60).contains(&mebibytes("median")) && (80..90).contains(&mebibytes("max")), "{job}");
    assert_eq!((mebibytes("requested"), &job["time"]["requested"], &job["tasks"]), (2048, &3600.0.into(), &3.into()));
    submit(job["suggestion"].as_str().unwrap());
    let again = &cell.json("qspool efficiency --json --name 'job*' --since 1h")[1];
    assert!(again["memory"]["requested"].as_u64().unwrap() < 200 * MEBIBYTE, "{again}");

    let picture = Terminal::output_of(&cell, "qspool efficiency 1");
    assert!(
        ["of 2.0G asked for", "Tasks by memory", "█", "Next time: -l h_vmem="].iter().all(|it| picture.contains(it)),
        "{picture}"
    );
    assert_eq!(cell.ok("qspool efficiency").lines().count(), 3);
    assert_eq!(cell.ok("qspool efficiency --since 2999; qspool list --since 2999"), "No jobs.\nNo jobs.\n");
    cell.refused("qspool efficiency 9", "there is no job 9");
}

#[test]
fn a_running_job_shows_the_memory_of_all_its_processes_and_its_folder() {
    let cell = Cell::with_slots(1);
    let hold = format!("dd if=/dev/zero bs=40M count=1 | ({GATED})");
    cell.ok(&format!("mkdir work; cd work; for _ in 1 2; do qsub $QUIET -cwd '{hold} & {hold}'; done"));
    let jobs = || cell.json("qspool list --json");
    until("both are counted", || jobs()[0]["peak_memory"].as_u64() > Some(80 * MEBIBYTE));
    assert!(jobs()[0]["cpu_seconds"].is_f64() && jobs()[0]["elapsed_seconds"].as_f64() > Some(0.0));
    let folder = cell.path("work").canonicalize().unwrap();
    assert_eq!([&jobs()[0]["directory"], &jobs()[1]["directory"]], [folder.to_str().unwrap(); 2]);
    assert!(cell.ok("qstat -j 1").contains("M, wallclock=00:0"));
    let job = &cell.json("qspool efficiency --json 1")[0];
    assert!(job["is_running"] == true && job["suggestion"].is_null(), "{job}");
}

#[test]
fn a_terminal_shows_an_array_as_one_row() {
    let cell = Cell::with_slots(1);
    cell.ok(&format!("qsub $QUIET -cwd -N a -t 1-5 '[ $SGE_TASK_ID != 3 ] || {{ {GATED}; }}; [ $SGE_TASK_ID != 2 ]'"));
    cell.written("pid");
    let rows = |command| Terminal::output_of(&cell, command).lines().skip(1).map(str::to_owned).collect::<Vec<_>>();
    assert!(matches!(&rows("qspool list")[..], [row] if row.contains("1 done, 1 failed, 1 running of 5; about")));
    cell.ok("touch go; ! qspool wait 1");
    assert!(matches!(&rows("qspool list --since 1h")[..], [row] if row.ends_with("4 done, 1 failed of 5")));
    assert_eq!((rows("qspool list --all --tasks").len(), cell.ok("qspool list --all").lines().count()), (5, 6));
}
