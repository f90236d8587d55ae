//! Arrays whose tasks are a list of numbers, or the lines of a file.

use crate::cell::Cell;

#[test]
fn an_array_has_the_tasks_of_any_list() {
    let cell = Cell::with_slots(2);
    let job = "-h $QUIET -cwd -t 1,2,5-9 'echo $SGE_TASK_ID >>ran'";
    cell.refused(&format!("qsub {job}"), "`qspool submit` and lenient mode take any list");
    assert_eq!(cell.ok(&format!("qspool submit -terse {job}")), "1.1-9:1\n");
    assert!(cell.ok("qstat -j 1").contains(" 1,2,5-9:1\n"));
    cell.ok("qresub 1; qdel 1 -t 2,6-7,9; qdel 2 -t 1-8; qrls 1 2; qspool wait 1.1 1.5 1.8 2.9");
    assert_eq!(cell.ok("sort ran | xargs"), "1 5 8 9\n");
    cell.ok(&format!("QSPOOL_LENIENT=1 qsub {job}"));
}

#[test]
fn each_line_is_a_command_and_is_stored_as_the_file_was() {
    let cell = Cell::with_slots(2);
    cell.write(
        "todo list",
        "\u{feff}echo one $SGE_TASK_ID >>ran\r\n\r\n  \r\ntest -e mended && echo two $SGE_TASK_ID >>ran",
    );
    let said = cell.ok("qspool submit -h $QUIET -cwd --each-line='todo list'; rm todo*; qrls 1 >/dev/null");
    assert_eq!(said, "Your job-array 1.1-2:1 (\"todo_list\") has been submitted\n");
    cell.ok("! qspool wait 1; touch mended; qspool retry 1; qspool wait 1");
    assert_eq!(cell.read("ran"), "one 1\ntwo 2\n");
}

#[test]
fn a_line_stays_text_for_any_kind_of_program_in_chunks_or_not() {
    let cell = Cell::with_slots(2);
    let lines = "it's $(touch hacked)\n -n \\ \"*\"\nbad\n`id`; ä\nlast\n";
    cell.write("lines", lines);
    let report = r#"printf '%s\n' "$QSPOOL_LINE" >>$JOB_ID.ran; [ "$QSPOOL_LINE" != bad ] || exit 3"#;
    cell.write("strict.sh", format!("#!/bin/bash -e\n[ \"$1\" = 'a b' ]\n{report}\ncd /; false; touch $HOME/hacked\n"));
    cell.write(
        "other.awk",
        "#!/usr/bin/awk -f\nBEGIN { print ENVIRON[\"QSPOOL_LINE\"] >>(ENVIRON[\"JOB_ID\"] \".ran\") }",
    );
    cell.write("command", report);
    let kinds = [("\"$(cat command)\"", 3), ("strict.sh 'a b'", 1), ("other.awk", 0), ("-b y -shell n sh command", 3)];
    for (job, (chunk, (kind, status))) in (1..).zip([1, 4].into_iter().flat_map(|chunk| kinds.map(|it| (chunk, it)))) {
        let ran = cell
            .run(&format!("qspool submit --each-line lines --chunk {chunk} -sync y -tc 1 -V -cwd -o log -j y {kind}"));
        assert_eq!(
            (ran.status, cell.read(&format!("{job}.ran")).as_str()),
            (status, lines),
            "{chunk} {kind}: {}",
            cell.read("log")
        );
    }
    assert_eq!(cell.ok("find . -name hacked; qacct -j 5 | grep -c taskid"), "2\n");
}

#[test]
fn any_task_of_a_long_file_finds_its_lines() {
    let cell = Cell::with_slots(2);
    let submit = "seq 100000 | qspool submit --each-line - $QUIET -cwd";
    cell.ok(&format!(
        "{submit} -h 'echo $QSPOOL_LINE >>one'; qrls 1 -t 1,3499,100000; qspool wait 1.1 1.3499 1.100000"
    ));
    assert_eq!(cell.ok("sort -n one | xargs"), "1 3499 100000\n");
    cell.ok(&format!("{submit} -sync y --chunk 700 -t 5,143 'echo $QSPOOL_LINE >>many'"));
    cell.ok("sort -n many | cmp - <(seq 2801 3500; seq 99401 100000)");
    cell.refused(&format!("{submit} --chunk 700 -t 144 true"), "beyond the 143 tasks");
    cell.refused("qspool submit --each-line /dev/null", "has no lines");
    cell.refused("printf 'a\\n\\xe4\\n' | qspool submit --each-line -", "line 2 of - is not UTF-8");
    cell.refused("qspool submit --chunk 2 job.sh", "only with --each-line");
}

#[test]
fn errors_name_the_scripts_own_line_and_why_names_the_tasks() {
    let cell = Cell::with_slots(2);
    cell.write("job.sh", "#!/bin/bash\n#$ -t 2-2 -V -cwd -j y\n[ $QSPOOL_LINE != cow ] || nosuch\n");
    let ran = cell.run("printf '%s\\n' ant bee cow dog eel | qspool submit --each-line - --hold --chunk 2 job.sh");
    assert!(ran.out.contains("1.1-3:1") && ran.err.contains("every line gets a task"), "{ran:?}");
    let said = cell.ok("qrls 1; ! qspool wait 1; qspool why 1");
    assert!(said.contains("Task 2 has 2 lines, and the first is: cow") && said.contains("line 3: nosuch"), "{said}");
}

#[test]
fn a_line_that_would_not_reach_its_command_is_warned_of() {
    let cell = Cell::new();
    cell.write("job.sh", "true\n");
    for (words, warning) in [
        ("job.sh --each-line job.sh", "stands behind the script"),
        ("--each-line job.sh echo {}", "{} is not replaced"),
        ("--each-line job.sh job.sh '$QSPOOL_LINE'", "arguments are not expanded"),
    ] {
        assert!(cell.run(&format!("qspool submit -h {words}")).err.contains(warning), "{words}");
    }
    assert_eq!(cell.run("qspool submit -h --each-line job.sh echo '$QSPOOL_LINE' {}").err, "");
}

#[test]
fn each_task_needs_a_peer_whether_that_has_ended_or_not() {
    let cell = Cell::with_slots(2);
    cell.ok("qspool submit -h -t 1,2,5 $QUIET '[ $SGE_TASK_ID != 2 ]'");
    let after = |tasks: &str| format!("qspool submit -t {tasks} -after_ok_ad 1 $QUIET true");
    cell.refused(&after("1-5"), "same range");
    cell.ok("qrls 1; ! qspool wait 1");
    cell.refused(&after("1-5"), "same range");
    cell.ok(&format!("{}; ! qspool wait 2", after("1,2,5")));
    assert_eq!(cell.json("qspool list --json --state unrun")[0]["task"], 2);
    assert!(cell.ok("qspool why 2").contains("Try: qspool why 1"));
}
