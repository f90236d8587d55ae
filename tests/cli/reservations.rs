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

#[test]
fn reservations_respect_calendars_and_outlast_changes() {
    let cell = Cell::with_slots(3);
    cell.ok("printf 'calendar_name noon\\nweek 12-13\\n' >f; qconf -Acal f; qconf -mattr queue calendar noon all.q");
    let tomorrow = "qrsub -a $(date -d tomorrow +%Y%m%d)1100";
    cell.refused(&format!("{tomorrow} -d 3:0:0"), "no suitable queues");
    cell.ok(&format!("{tomorrow} -d 1:0:0; {tomorrow} -d 600 -pe smp 2"));
    cell.refused("qconf -mattr queue slots 2 all.q", "3 slots");
    cell.refused("qconf -dattr queue pe_list smp all.q; qconf -dp smp", "advance reservation 2");
}

#[test]
fn a_job_does_not_start_in_a_queue_that_closes_before_its_time_is_over() {
    let cell = Cell::with_slots(2);
    cell.ok(
        "printf 'calendar_name soon\\nweek NONE\\nyear %s\\n' $(date -d '+3 days' +%d.%m.%Y) >soon; qconf -Acal soon",
    );
    cell.ok("qspool scheduler manual; qconf -mattr queue calendar soon all.q");
    cell.ok("qsub $QUIET -l h_rt=200:00:00 sleep 300; qsub $QUIET -l h_rt=1:00:00 sleep 300; qspool dispatch");
    assert_eq!(cell.states(), "1=qw 2=r");
    assert!(cell.ok("qspool why 1").contains("The calendar closes queue all.q"));
}
