//! `qspool attach`.

use crate::cell::{Cell, GATED, is_alive, until};
use crate::terminal::Terminal;

#[test]
fn a_command_has_the_jobs_folder_variables_and_limits_and_its_own_streams_and_status() {
    let cell = Cell::with_slots(2);
    cell.ok(&format!(
        "mkdir work; cd work; qsub $QUIET -cwd -t 1-3 -v MINE=1 -l h_vmem=1G 'echo $TMPDIR >$SGE_TASK_ID; {GATED}'"
    ));
    cell.written("work/1");
    let scratch = cell.written("work/2");
    let ran = cell.run("echo in | qspool attach 1.2 'echo $(cat) $SGE_TASK_ID $MINE $(ulimit -v) ${PWD##*/} $TMPDIR; echo oh >&2; exit 7'");
    assert_eq!((ran.status, ran.out, ran.err.as_str()), (7, format!("in 2 1 1048576 work {scratch}\n"), "oh\n"));
    assert_eq!(
        cell.ok("qspool attach 1.2 printf '%s|' '$MINE' -n 'a b'; echo 'echo $MINE' | qspool attach 1.1"),
        "$MINE|-n|a b|1\n"
    );
    assert_eq!(cell.run("qspool attach 1.1 no-such-program at-all").status, 127);
    cell.refused("qspool attach 1 true", "name one, such as 1.1");
    cell.refused("qspool attach 1.3 true", "job 1.3 is not running");
    cell.refused("qmod -sj 1.1; qspool attach 1.1 true", "is suspended");
}

#[test]
fn all_that_it_starts_ends_with_the_session_or_with_the_job() {
    let cell = Cell::with_slots(1);
    cell.ok(&format!("qsub $QUIET -cwd '{GATED}'"));
    cell.written("pid");
    let visit = |name: &str| {
        let mut terminal = Terminal::open(&cell, "qspool attach 1");
        terminal.send(&format!("setsid sh -c 'echo $$ >{name}; exec sleep 300' & tty\n"));
        terminal.expect("/dev/pts/");
        (terminal, cell.written(name).parse().unwrap())
    };
    let (mut terminal, left_behind) = visit("first");
    terminal.child.kill().and_then(|()| terminal.child.wait()).unwrap();
    until("its processes have gone", || !is_alive(left_behind));
    assert_eq!(cell.states(), "1=r");

    let (mut terminal, left_behind) = visit("second");
    cell.ok("touch go; qspool wait 1");
    terminal.expect("the job has ended");
    assert!(terminal.child.wait().unwrap().code() == Some(137) && !is_alive(left_behind));
}

#[test]
fn its_memory_counts_as_the_jobs() {
    let cell = Cell::with_slots(1);
    cell.ok(&format!("qsub $QUIET -cwd -l h_rss=40M '{GATED}'"));
    cell.written("pid");
    cell.refused("qspool attach 1 'dd if=/dev/zero bs=80M count=1 | sleep 300'", "the job has ended");
    cell.refused("qspool wait 1", "resident memory limit");
}
