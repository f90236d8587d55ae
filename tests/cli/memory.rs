//! Memory is reserved without any configuration, and resident memory is limited.

use crate::cell::Cell;

/// So many hundredths of the host's memory.
fn percent(cell: &Cell, part: f64) -> String {
    let values = cell.ok("SGE_SINGLE_LINE=1 qconf -se $(qconf -sel)");
    let mebibytes: f64 = values.split_once("mem_total=").unwrap().1.split_once('M').unwrap().0.parse().unwrap();
    format!("{:.0}M", mebibytes * part / 100.0)
}

#[test]
fn requests_by_any_name_never_add_up_to_more_than_the_host_has() {
    let cell = Cell::with_slots(8);
    let listings = || cell.ok("qconf -sc; qconf -sq all.q; qconf -se $(qconf -sel) | grep complex_values");
    let (before, third) = (listings(), percent(&cell, 30.0));
    for request in ["-pe smp 2 -l h_vmem", "-pe smp 2 -l h_rss", "-l m_mem_free"] {
        cell.ok(&format!("qsub $QUIET {request}={third} sleep 300"));
    }
    cell.ok("qsub $QUIET sleep 300");
    cell.await_states("1=r 2=r 3=qw 4=r");
    assert!(cell.ok("qstat -j 3").contains("of its memory is unreserved"));
    cell.ok("qdel 2");
    cell.await_states("1=r 3=r 4=r");
    assert_eq!(listings(), before);
}

#[test]
fn of_several_names_the_largest_total_is_reserved() {
    let cell = Cell::with_slots(4);
    for requests in ["mem_free=3G,h_vmem=1G", "mem_free=5G,h_vmem=1G", "h_rt=60"] {
        cell.ok(&format!("qsub -h -pe smp 4 -l {requests} -b y true"));
    }
    let jobs = cell.json("qspool list --json");
    assert_eq!([0, 1, 2].map(|at| jobs[at]["memory"].as_u64()), [Some(4 << 30), Some(5 << 30), None]);
}

#[test]
fn an_administrators_consumable_replaces_the_reservation() {
    let cell = Cell::with_slots(2);
    cell.ok("qconf -sc | sed '/^h_vmem/s/NO/YES/' >complexes; qconf -Mc complexes");
    cell.ok(&format!("qconf -mattr exechost complex_values h_vmem={} $(qconf -sel)", percent(&cell, 200.0)));
    cell.ok(&format!("qsub $QUIET -t 1-2 -l h_vmem={} sleep 300", percent(&cell, 80.0)));
    cell.await_states("1=r 1=r");
}

#[test]
fn a_job_over_its_resident_limit_is_killed_and_its_record_says_why() {
    let cell = Cell::with_slots(2);
    // Neither process passes the limit by itself.
    cell.write("grow.sh", "for _ in 1 2; do (printf -v ballast %30000000s; sleep 300; :) & done; wait");
    for (job, request) in [(1, "-l h_rss=55M -pe smp 2"), (2, "-l m_mem_free=55M")] {
        cell.refused(&format!("qsub -sync y -cwd -V {request} grow.sh"), "KILL");
        let record = cell.ok(&format!("qacct -j {job}"));
        assert!(record.contains("failed       37") && record.contains("resident memory"), "{record}");
    }
}
