//! The accounting file and `qacct`.

use crate::cell::Cell;

#[test]
fn an_empty_history_has_no_such_job() {
    Cell::new().refused("qacct -j 1", "job id 1 not found");
}

#[test]
fn the_file_may_be_rotated_or_replaced() {
    let cell = Cell::new();
    cell.ok("qsub -sync y $QUIET true; mv root/default/common/accounting old; qsub -sync y $QUIET true; qspool scheduler manual");
    assert_eq!(cell.ok("qacct -j | grep -c ^jobnumber"), "1\n");
    assert_eq!(cell.ok("cat old >>root/default/common/accounting; qacct -j | grep -c ^jobnumber"), "2\n");
}

#[test]
fn a_damaged_line_is_reported_and_the_rest_is_read() {
    let cell = Cell::new();
    let ran = cell.run(
        "qsub -sync y $QUIET true >/dev/null; { echo torn:line; cat root/default/common/accounting; } | qacct -f - -j",
    );
    assert!(ran.status == 0 && ran.out.contains("jobnumber    1") && ran.err.contains("line 1"), "{ran:?}");
}

#[test]
fn usage_covers_the_whole_process_tree() {
    let cell = Cell::new();
    // The orphan computes until the kernel has counted a second for it, however long that takes.
    let burn = "until read -ra stat </proc/$BASHPID/stat; ((stat[13] + stat[14] >= 100)); do :; done; touch burnt";
    cell.output_of("qsub -V", format!("({burn}) & disown; until [ -e burnt ]; do sleep 0.1; done"));
    let cpu: f64 = cell.ok("qacct -j 1 | awk '/^cpu/ { print $2 + 0 }'").trim().parse().unwrap();
    assert!(cpu >= 0.9, "{cpu}");
}

#[test]
fn a_job_is_found_in_a_long_file_however_that_changes() {
    let cell = Cell::new();
    cell.ok("qsub -sync y $QUIET true");
    let file = "$(qspool scheduler status --json | sed -n 's/.*\"spool\": \"\\(.*\\)\".*/\\1/p')/common/accounting";
    let lines = |first: u32| {
        format!(
            "tail -1 {file} | awk -F: -v OFS=: '{{ for (n = 0; n < 4000; n++) {{ $6 = {first} + n % 3000; print }} }}'"
        )
    };
    let count = |job: u32| cell.run(&format!("qacct -j {job}")).out.matches("jobnumber").count();
    cell.ok(&format!("{} >more; cat more >>{file}", lines(1000)));
    assert_eq!([1, 1500, 3999, 5000].map(count), [1, 2, 1, 0]);
    cell.ok("qsub -sync y $QUIET true");
    assert_eq!(count(2), 1);
    // Rewritten in place, and then rotated.
    cell.ok(&format!("{} >other; cat other more >{file}", lines(7000)));
    assert_eq!([1, 1500, 7000].map(count), [0, 2, 2]);
    cell.ok(&format!("{{ sed '$d' {file} | sort -t: -k6,6n; tail -1 {file}; }} >sorted; cat sorted >{file}"));
    assert_eq!([1500, 7000].map(count), [2, 2], "it is sorted in place, and its last line has stayed");
    cell.ok(&format!("mv more {file}"));
    assert_eq!([1500, 7000].map(count), [2, 0]);
}

#[test]
fn a_very_long_name_sticks_out_of_its_column() {
    let cell = Cell::new();
    let (plain, long) = ("q:h:g:OWNER:n:1:a:0:1:2:3:0:0:1".to_owned() + &":0".repeat(31), "o".repeat(70_000));
    cell.write("records", plain.replace("OWNER", &long));
    assert!(cell.ok("qacct -f records -o").contains(&long));
}
