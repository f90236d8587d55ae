//! Where the spool lives, and who may open it.

use std::os::unix::fs::PermissionsExt;

use crate::cell::{Cell, until};

#[test]
fn many_first_commands_at_once_make_one_spool() {
    let cell = Cell::new();
    assert_eq!(cell.ok("seq 12 | xargs -P 12 -I N qsub -terse -h -b y true | sort -n"), cell.ok("seq 12"));
    assert_eq!(cell.path("root/default").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_long_path_with_blanks_works() {
    let cell = Cell::new();
    let root = format!("export SGE_ROOT=\"$PWD/{}\"", "a long name/".repeat(12));
    assert_eq!(cell.output_of(&format!("{root}; qsub -V"), "qselect | wc -l"), "1\n");
    cell.ok(&format!("{root}; qspool scheduler manual"));
}

#[test]
fn settings_sh_selects_the_spool_and_its_commands() {
    let cell = Cell::new();
    cell.ok("qsub -h -b y true");
    let script = ". root/default/common/settings.sh; echo $SGE_CELL $SGE_CLUSTER_NAME; qstat | wc -l";
    assert_eq!(cell.ok(&format!("env -i PATH=/usr/bin:/bin sh -uc '{script}'")), "default qspool\n3\n");
}

#[test]
fn a_copy_keeps_its_accounting_and_points_at_itself() {
    let cell = Cell::with_slots(1);
    cell.ok("qspool scheduler manual; qsub -t 1-3 -o /dev/null -j y -b y true; qhold 1.2-3; qspool dispatch");
    until("the first task is accounted for", || cell.run("qacct -j 1").status == 0);
    cell.ok("cp -a root copy; export SGE_ROOT=$PWD/copy; qsub -h -b y true; qacct -j 1");

    let root = cell.ok(". copy/default/common/settings.sh; echo $SGE_ROOT");
    assert_eq!(root.trim_end(), cell.path("copy").to_str().unwrap());
}

/// The fixture has a finished job, held ones, a quota set and a disabled queue. Its host had another name.
#[test]
fn a_spool_of_format_1_opens_whole() {
    let cell = Cell::new();
    cell.ok(concat!("cp -r '", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1' root; chmod -R go= root"));
    assert_eq!(cell.states(), "2=hqw 2=hqw 3=hqw");
    assert!(cell.ok("qacct -j finished").contains("exit_status  3"));
    assert!(cell.ok("qconf -srqs per_user").contains("users {*} to slots=2"));
    assert!(cell.ok("qselect -qs d").starts_with("slow.q@"));
    cell.ok("qalter -cwd -o log 2,3; qrls 2; qspool scheduler auto");
    cell.await_states("");
    assert_eq!(cell.read("log"), "hello 1\nhello 2\nafterwards\n");
    assert_eq!(cell.ok("qsub -terse -h -b y true"), "4\n");
}

/// The fixture has an array with a failed task, a held job behind it, a quota set, a project and fair share.
#[test]
fn a_spool_of_format_2_opens_whole() {
    let cell = Cell::new();
    cell.ok(concat!("cp -r '", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2' root; chmod -R go= root"));
    assert_eq!(cell.states(), "2=hqw 3=hqw");
    assert!(cell.ok("qacct -j 1 -t 2").contains("exit_status  3"));
    assert_eq!(cell.run("qspool wait 1").status, 3);
    assert!(cell.ok("qconf -srqs per_user").contains("users {*} to slots=2"));
    assert!(cell.ok("qconf -ssconf").contains("FSPOLICY=DEDICATEDPS"));
    assert_eq!(cell.json("qspool stats --json --names old")["JobsStartedCumulative"], 3);
    cell.ok("qalter -cwd -o log 2,3; qrls 2; qspool scheduler auto");
    cell.await_states("");
    assert_eq!(cell.read("log"), "hello\nafterwards\n");
    cell.ok("qspool scheduler manual; qspool submit --retry-failed 1");
    assert_eq!(cell.json("qspool list --json 4")[0]["task"], 2);
    cell.ok("qdel 4; qspool scheduler auto; qspool retry -cwd -o log 1; ! qspool wait 1");
    assert_eq!(cell.ok("qacct -j 1 | awk '$1 == \"taskid\" { print $2 }' | sort | xargs"), "1 2 2 3\n");
}

#[test]
fn commands_find_their_spool_when_a_tool_passes_on_only_the_path() {
    let cell = Cell::new();
    cell.ok("QSPOOL_ROOT=$PWD/root qspool install beside; qsub -h -b y true; qspool install later");
    cell.ok("mkdir few; ln -s ../beside/bin/qsub few/qsub");
    cell.write("real/default/common/act_qmaster", "master");
    let own = cell.ok("echo root/bin/lx-*");
    let tools = [
        "PATH=beside/bin",
        "PATH=$PWD/later/bin",
        "PATH=$PWD/few",
        "PATH=beside/bin SGE_ROOT=real",
        &format!("PATH=$PWD/{}", own.trim()),
    ];
    for (job, variables) in (2..).zip(tools) {
        assert_eq!(cell.ok(&format!("env -i HOME=$HOME {variables} qsub -terse -h -b y true")), format!("{job}\n"));
    }
    assert_eq!(cell.ok("ls -A home"), "");
    assert_eq!(cell.ok("SGE_ROOT=$PWD/other beside/bin/qstat"), "");
}
