//! Limits that the commands inherit: on processes, descriptors and the size of files.

use crate::cell::{Cell, until};

/// Each of the job's tasks has one record, of a success, and the queue is in no error state.
fn assert_all_ran(cell: &Cell, tasks: usize) {
    let records = || cell.run("grep -v '^#' root/default/common/accounting | cut -d: -f12,13").out;
    until("all have run", || records().lines().count() >= tasks);
    assert_eq!((records(), cell.run("qselect -qs E").out), ("0:0\n".repeat(tasks), String::new()));
}

#[test]
fn tasks_wait_while_the_dispatcher_has_no_descriptor_for_them() {
    let cell = Cell::new();
    cell.ok("ulimit -n 32; qconf -mattr queue slots 40 all.q; qsub -t 1-40 $QUIET -shell n sleep 0.2");
    assert_all_ran(&cell, 40);
    assert!(cell.read("root/default/spool/qmaster/schedd/messages").contains("Too many open files"));
}

/// The limit counts all of a user's processes, so the user is one that nothing else runs as.
#[test]
#[ignore = "needs root"]
fn tasks_wait_while_their_user_has_no_process_for_them() {
    let cell = Cell::with_own_binary();
    cell.write("prolog", "#!/bin/sh\n");
    cell.ok("chown 61017 . home; setpriv --reuid 61017 --regid 61017 --clear-groups bash -ec \
        'ulimit -u 24; qconf -mattr queue slots 40 all.q; qconf -mattr queue prolog $PWD/prolog all.q'");
    cell.ok("setpriv --reuid 61017 --regid 61017 --clear-groups qsub -t 1-40 $QUIET -shell n sleep 0.2");
    until("all have left", || cell.ok("setpriv --reuid 61017 --regid 61017 --clear-groups qstat").is_empty());
    assert_all_ran(&cell, 40);
    assert!(cell.read("root/default/spool/qmaster/schedd/messages").contains("takes at most"));
    cell.ok("setpriv --reuid 61017 --regid 61017 --clear-groups qspool scheduler manual");
}

#[test]
fn a_file_size_limit_is_named_and_binds_no_later_command() {
    let cell = Cell::new();
    cell.write("large.sh", "#".repeat(2_000_000));
    cell.refused("ulimit -f 1; qsub -h -b y true", "ulimit -f");
    cell.ok("ulimit -S -f 1; qspool scheduler manual; qsub -h large.sh");
    cell.refused("ulimit -f 1; qconf -sc >listing", "ulimit -f");
    // This dispatcher inherits the limit, and has to make way.
    cell.ok("(ulimit -f 3000; qspool scheduler auto); qsub -h large.sh; qsub -h large.sh");
    assert_eq!(cell.states(), "1=hqw 2=hqw 3=hqw");
}

#[test]
fn a_job_still_dies_of_its_own_file_size_limit() {
    let cell = Cell::new();
    cell.run("qsub -sync y $QUIET -cwd -l h_fsize=1K -shell n dd if=/dev/zero of=file bs=1K count=4");
    assert_eq!(cell.accounted(1, "exit_status"), "153");
}
