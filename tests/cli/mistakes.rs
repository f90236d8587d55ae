//! Bad input names its cause, fails, and changes nothing.

use crate::cell::Cell;

#[test]
fn a_bad_submission_leaves_no_job_and_uses_no_number() {
    let cell = Cell::new();
    cell.write("job.sh", "true\n");
    cell.write("loop", "-@ loop\n");
    for (options, cause) in [
        ("-bogus job.sh", "-bogus"),
        ("-q nowhere.q job.sh", "nowhere.q"),
        ("-P nobody job.sh", "nobody"),
        ("-l widgets=1 job.sh", "widgets"),
        ("missing.sh", "missing.sh"),
        ("home", "Is a directory"),
        ("/bin/true", "-b y"),
        ("/dev/zero", "16 MiB"),
        ("-t 5-1 job.sh", "5-1"),
        ("-l h_vmem=-1G job.sh", "h_vmem"),
        ("-@ absent job.sh", "absent"),
        ("-@ loop job.sh", "include itself"),
        ("-l 'arch=(lx' job.sh", "(lx"),
        ("-N 'two words' job.sh", "two words"),
    ] {
        cell.refused(&format!("qsub {options}"), cause);
    }
    assert_eq!(cell.ok("qstat; qsub -terse -h job.sh"), "1\n");
}

#[test]
fn a_bad_rule_leaves_the_sets_as_they_were() {
    let cell = Cell::new();
    let before = cell.ok("qspool quota add cap 'name one users {*} to slots=2' >/dev/null; qconf -srqs");
    for (rule, cause) in [
        ("users {*} slots=2", "\"to\""),
        ("to widgets=1", "widgets"),
        ("to slots=many", "many"),
        ("name one to slots=1", "cap/one"),
    ] {
        cell.refused(&format!("qspool quota add cap '{rule}'"), cause);
    }
    cell.refused("qspool quota add 'a b' 'to slots=1'", "a b");
    cell.refused("qspool quota remove cap/7", "7");
    assert_eq!(cell.ok("qconf -srqs"), before);
}

#[test]
fn a_change_to_several_objects_happens_wholly_or_not_at_all() {
    let cell = Cell::with_slots(3);
    cell.refused("qconf -mattr queue slots 9 all.q missing.q", "missing.q");
    cell.refused("qspool queue disable all.q missing.q", "missing.q");
    assert_eq!(cell.ok("qstat -g c | awk 'NR == 3 { print $5 }'"), "3\n");
}

#[test]
fn a_spool_that_cannot_be_written_is_named() {
    let cell = Cell::new();
    cell.write("file", "");
    cell.refused("SGE_ROOT=$PWD/file/root qsub -b y true", "file/root");
    cell.refused("SGE_ROOT=/proc/nowhere qstat", "/proc/nowhere");
}

#[test]
fn a_real_cell_is_left_untouched() {
    let cell = Cell::new();
    cell.write("real/default/common/bootstrap", "");
    cell.refused("SGE_ROOT=$PWD/real qstat", "real Grid Engine cell");
    assert_eq!(
        cell.ok("find real -type f; SGE_ROOT=$PWD/real QSPOOL_ROOT=$PWD/root qstat"),
        "real/default/common/bootstrap\n"
    );
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly() {
    let cell = Cell::new();
    let ran = cell.run("qsub -h -t 1-20000 -b y true >/dev/null; set -o pipefail; qstat -g d | head -1");
    assert_eq!((ran.status, ran.err.as_str(), ran.out.lines().count()), (0, "", 1));
}

#[test]
fn users_text_stays_text_in_xml_and_json() {
    let cell = Cell::new();
    cell.ok(r#"qsub -h -N 'a<&"b' -v $'V=</x>\n\x01\xff' -b y true"#);
    let text_of = |command: &str, tag: &str| {
        let text = cell.ok(command);
        roxmltree::Document::parse(&text)
            .unwrap()
            .descendants()
            .rfind(|node| node.has_tag_name(tag))
            .unwrap()
            .text()
            .unwrap()
            .to_owned()
    };
    assert_eq!(text_of("qstat -xml -r", "JB_name"), "a<&\"b");
    assert_eq!(text_of("qstat -xml -j 1", "VA_value"), "</x>\n\u{fffd}\u{fffd}");
    assert_eq!(cell.json("qspool list --json")[0]["name"], "a<&\"b");
}

#[test]
fn every_command_has_help() {
    let cell = Cell::new();
    for command in cell.ok("ls bin").lines().filter(|name| *name != "qspool") {
        assert!(cell.ok(&format!("{command} -help")).contains(&format!("usage: {command} ")), "{command}");
    }
}

#[test]
fn the_highest_priority_passes_wider_jobs_in_a_new_spool() {
    let cell = Cell::with_slots(2);
    cell.ok("qspool scheduler manual; qsub -pe smp 2 $QUIET sleep 300; qsub -p 1024 $QUIET sleep 300; qspool dispatch");
    assert_eq!(cell.states(), "1=qw 2=r");
}

#[test]
fn clear_keeps_terse_and_a_range_adds_to_a_named_task() {
    let cell = Cell::new();
    assert_eq!(cell.ok("qsub -terse -clear -h -t 1-3 $QUIET true"), "1.1-3:1\n");
    cell.ok("qdel 1.3 -t 1");
    assert_eq!(cell.ok("qstat | awk 'NR > 2 {print $NF}'"), "2\n");
}
