//! `-retry` with real processes.

use crate::cell::Cell;

/// It holds about 60 MB for a moment, and says which attempt it is.
const HUNGRY: &str = "#!/bin/bash -o pipefail
echo attempt $QSPOOL_ATTEMPT $RESTARTED
dd if=/dev/zero bs=60M count=1 | (sleep 1; cat >/dev/null)
";

#[test]
fn a_task_that_lacks_memory_gets_twice_as_much_whether_it_is_killed_or_refused() {
    let cell = Cell::with_slots(2);
    cell.write("hungry.sh", HUNGRY);
    cell.ok("for limit in h_rss h_vmem; do qsub -V -cwd -retry 3 -l $limit=50M hungry.sh; done; qspool wait 1 2");
    for job in [1, 2] {
        assert_eq!(cell.read(&format!("hungry.sh.o{job}")), "attempt 1 0\nattempt 2 1\n");
        assert!(cell.ok(&format!("qacct -j {job}")).contains("=100M"));
    }
    assert_eq!(cell.accounted(1, "exit_status"), "137 0");
}

#[test]
fn what_an_earlier_attempt_has_said_of_memory_doubles_nothing() {
    let cell = Cell::with_slots(1);
    cell.write("job.sh", "ulimit -v; [ $QSPOOL_ATTEMPT != 1 ] || echo Out of memory >&2; exit 3\n");
    assert_eq!(cell.run("qsub -sync y -V -cwd -retry 2 -l h_vmem=100M job.sh").status, 3);
    assert_eq!(cell.read("job.sh.o1"), "102400\n204800\n204800\n");
    cell.refused("qsub -retry 1001 job.sh", "retries");
}
