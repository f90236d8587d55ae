//! Advance reservations.

use crate::cell::Cell;

#[test]
fn a_reservation_keeps_its_slots_for_its_own_jobs() {
    let cell = Cell::with_slots(1);
    assert_eq!(cell.ok("qrsub -d 3600"), "Your advance reservation 1 has been granted\n");
    cell.refused("qrsub -d 60", "no suitable queues");
    cell.ok("qsub -o /dev/null -j y -b y true");
    assert_eq!(cell.output_of("qsub -ar 1", "echo inside"), "inside\n");
    cell.await_states("1=qw");
    cell.ok("qrdel 1");
    cell.await_states("");
    assert_eq!(cell.ok("qrstat"), "");
}

#[test]
fn only_a_job_that_ends_in_time_runs_before_a_reservation() {
    let cell = Cell::with_slots(1);
    cell.ok("qrsub -a $(date -d '+2 hours' +%Y%m%d%H%M) -d 3600; qsub -l h_rt=3:0:0 -b y true");
    assert_eq!(cell.output_of("qsub -l h_rt=600", "echo short"), "short\n");
    cell.await_states("1=qw");
}
