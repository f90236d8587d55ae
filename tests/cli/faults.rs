//! The machine restarts, its disk fills, the binary is replaced and the database is lost.

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP};

use crate::cell::{Cell, GATED, keep_mounts_private, signal, until};

/// Ends the spool's processes at once, so that none sees another go.
fn cut_the_power(cell: &Cell, jobs: &[u32]) {
    let all = [cell.processes("__"), jobs.to_vec()].concat();
    all.iter().for_each(|pid| signal(*pid, SIGSTOP));
    all.iter().for_each(|pid| signal(*pid, SIGKILL));
    cell.kill_all("__");
}

#[test]
#[ignore = "needs root"]
fn after_a_reboot_each_run_is_accounted_for_and_only_rerunnable_ones_run_again() {
    keep_mounts_private();
    let cell = Cell::with_slots(2);
    let job = "'echo $$ >>pids.$JOB_ID; [ $RESTARTED = 1 ] || exec sleep 300'";
    cell.ok(&format!("qsub $QUIET -cwd -r n {job}; qsub $QUIET -cwd -r y {job}; qsub $QUIET true"));
    cut_the_power(&cell, &["pids.1", "pids.2"].map(|name| cell.written(name).parse().unwrap()));
    // Run files are not synced, so a power cut may take one. On the same boot that would mean "not begun".
    cell.ok("rm root/default/spool/runs/1.*; echo another >boot; mount --bind boot /proc/sys/kernel/random/boot_id");
    cell.await_states("");
    assert_eq!([1, 2, 3].map(|job| cell.accounted(job, "failed")), ["19", "19 0", "0"]);
    assert_eq!(["pids.1", "pids.2"].map(|name| cell.read(name).lines().count()), [1, 2]);
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_jobs_go_on_and_nothing_is_half_taken() {
    keep_mounts_private();
    let cell = Cell::new();
    cell.ok("mkdir root; mount -t tmpfs -o size=4m none root; qconf -mattr queue slots 1 all.q");
    cell.ok(&format!("qsub $QUIET -cwd '{GATED}; echo done >first; exit 3'; qsub $QUIET -cwd 'echo ran >>second'"));
    cell.written("pid");
    cell.write("large.sh", "#".repeat(500_000));
    for is_dispatcher_killed in [false, true] {
        cell.ok("! cat /dev/zero >>root/filler");
        if is_dispatcher_killed {
            cell.kill_all("__dispatcher");
        }
        cell.refused("qsub large.sh", "full");
        assert_eq!(cell.states(), "1=r 2=qw");
    }
    cell.write("go", "");
    cell.written("first");
    cell.ok("qstat; rm root/filler");
    cell.await_states("");
    assert_eq!([1, 2].map(|job| cell.accounted(job, "exit_status")), ["3", "0"]);
    assert_eq!((cell.read("second"), cell.ok("qsub -terse -h large.sh")), ("ran\n".into(), "3\n".into()));
    cell.ok("qspool scheduler manual; umount -l root");
}

#[test]
fn jobs_go_on_when_the_binarys_file_is_replaced() {
    let cell = Cell::with_own_binary();
    cell.ok(&format!("qconf -mattr queue slots 2 all.q; qsub $QUIET -cwd '{GATED}; exit 4'"));
    cell.written("pid");
    cell.ok("cp bin/qspool bin/new; mv bin/new bin/qspool; qsub -sync y $QUIET true");
    cell.kill_all("__dispatcher");
    assert_eq!(cell.states(), "1=r");
    cell.write("go", "");
    cell.await_states("");
    assert_eq!(cell.accounted(1, "exit_status"), "4");
}

#[test]
fn a_damaged_or_newer_database_is_refused_untouched() {
    let cell = Cell::new();
    cell.ok("qspool scheduler manual; qsub -h -b y true");
    let path = cell.path("root/default/spool.db");
    let whole = std::fs::read(&path).unwrap();
    let changed = |at: std::ops::Range<usize>| [&whole[..at.start], &vec![1; at.len()], &whole[at.end..]].concat();
    // Bytes 60 to 63 of SQLite's header are the user version.
    for (bytes, advice) in [
        (changed(62..63), "Upgrade qspool"),
        (changed(0..1), "Restore a backup"),
        (changed(8192..12_288), "Restore a backup"),
        (whole[..whole.len() / 2].to_vec(), "Restore a backup"),
        (Vec::new(), "Restore a backup"),
    ] {
        std::fs::write(&path, &bytes).unwrap();
        ["qstat", "qsub -b y true", "qspool doctor"].iter().for_each(|command| cell.refused(command, advice));
        assert!(std::fs::read(&path).unwrap() == bytes);
    }
}

#[test]
#[ignore = "needs root"]
fn a_backup_that_finds_no_room_names_its_own_disk_and_leaves_nothing() {
    keep_mounts_private();
    let cell = Cell::new();
    cell.write("large.sh", "#".repeat(3_000_000));
    cell.ok("mkdir small; mount -t tmpfs -o size=1m none small; qsub -h large.sh");
    cell.refused("qspool backup small/copy", "small/copy is full");
    assert_eq!((cell.ok("ls -A small; umount small").as_str(), cell.states().as_str()), ("", "1=hqw"));
}

#[test]
fn a_backup_of_a_live_spool_is_whole_and_starts_nothing_by_itself() {
    let cell = Cell::with_slots(1);
    cell.ok(&format!("qsub -sync y $QUIET true; qsub $QUIET -cwd '{GATED}'; qsub $QUIET -cwd 'echo ran >>third'"));
    cell.written("pid");
    cell.ok("qspool backup copy");
    cell.refused("qspool backup copy", "exists already");
    cell.write("go", "");
    cell.await_states("");
    cell.ok("qspool scheduler manual");
    until("the dispatcher has gone", || cell.processes("__").is_empty());
    cell.ok("rm -r root/default third pid; mv copy root/default");
    assert_eq!(
        (cell.states(), cell.accounted(1, "failed"), cell.accounted(2, "failed")),
        ("3=qw".into(), "0".into(), "19".into())
    );
    cell.ok("qspool scheduler auto");
    cell.await_states("");
    assert_eq!((cell.read("third").as_str(), cell.path("pid").exists()), ("ran\n", false));
}

#[test]
fn a_database_that_is_taken_from_under_the_dispatcher_gets_no_further_job() {
    let cell = Cell::new();
    cell.ok("qsub -sync y $QUIET true; qsub -h -b y true; mv root/default/spool.db moved");
    cell.refused("qsub -h -b y true", "is missing");
    cell.ok("mv moved root/default/spool.db");
    assert_eq!(cell.states(), "2=hqw");
}

#[test]
fn doctor_reads_the_database_from_the_disk() {
    let cell = Cell::new();
    cell.ok("qsub -h -b y true; qsub -h -b y true; qspool doctor");
    cell.ok("tr '\\0' x </dev/zero | dd of=root/default/spool.db bs=4096 seek=1 count=8 conv=notrunc iflag=fullblock");
    cell.refused("qspool doctor", "damaged");
}
