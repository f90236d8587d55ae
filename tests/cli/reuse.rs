//! A shepherd takes one run after another, and none of them can tell.

use crate::cell::Cell;

#[test]
fn nothing_of_one_run_reaches_the_next() {
    let cell = Cell::with_slots(1);
    cell.write(
        "job.sh",
        r#"
        echo $(ls -A $TMPDIR $SGE_JOB_SPOOL_DIR | grep -c left) $(stat -c %a $TMPDIR) $(find $TMPDIR -gid 4321) $(lsattr -dl $TMPDIR | grep -o No_Dump) >>found
        echo $TMPDIR $SGE_JOB_SPOOL_DIR >>folders
        case $SGE_TASK_ID in
            2) touch $TMPDIR/left $SGE_JOB_SPOOL_DIR/.left ;;
            3) chmod 777 $TMPDIR ;;
            1) chattr +d $TMPDIR; chgrp 4321 $TMPDIR; true ;;
            4) timeout 1 yes >/dev/null || true ;;
        esac"#,
    );
    // Under `/tmp`, the jobs of other tests have folders of the same names.
    cell.ok("mkdir scratch; qconf -mattr queue tmpdir $PWD/scratch all.q");
    cell.ok("qsub -sync y -V -cwd -j y -o /dev/null -t 1-5 job.sh");
    assert_eq!(cell.read("found"), "0 700\n".repeat(5));
    assert!(cell.read("folders").split_whitespace().all(|folder| !std::path::Path::new(folder).exists()));
    let cpu = |task: u32| {
        cell.ok(&format!("qacct -j 1 -t {task} | awk '$1 == \"cpu\" {{ print $2 + 0 }}'"))
            .trim()
            .parse::<f64>()
            .unwrap()
    };
    assert!(cpu(5) < cpu(4), "the last task was charged {}", cpu(5));
}

#[test]
fn a_program_is_found_and_started_as_a_shell_would() {
    let cell = Cell::new();
    cell.write("closed/tool", "echo wrong");
    cell.write("open/tool", "echo $# $1; grep SigIgn /proc/self/status");
    cell.ok("chmod -x closed/tool; qsub -sync y -cwd -j y -o out -v PATH=/no/folder:closed:open:/usr/bin:/bin -b y -shell n tool $(seq 9000)");
    let ignored = cell.read("out").strip_prefix("9000 1\nSigIgn:").map(|mask| u64::from_str_radix(mask.trim(), 16));
    // glibc keeps signals 32 and 33 to itself, and ignores them in whatever it spawns.
    assert_eq!(ignored.unwrap().unwrap() & !(0b11 << 31), 0);
    cell.ok("qsub -cwd -j y -o out -v PATH=closed:/no/folder -b y -shell n tool");
    cell.refused("qspool wait 2", "Permission denied");
}
