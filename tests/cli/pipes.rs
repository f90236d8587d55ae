//! A named pipe as a job's input.

use crate::cell::Cell;

#[test]
fn a_job_waits_for_the_writer_of_its_input() {
    let cell = Cell::with_slots(2);
    cell.ok("mkfifo full empty; for pipe in full empty; do qsub -V -cwd -j y -i $pipe -o $pipe.out -b y wc -c; done");
    // The output file is opened after the input.
    cell.ok("until [ -e full.out -a -e empty.out ]; do sleep 0.05; done; timeout 60 sh -c 'echo data >full; : >empty'");
    assert_eq!(["full.out", "empty.out"].map(|name| cell.written(name)), ["5", "0"]);
}

#[test]
fn a_job_without_a_writer_can_be_deleted_and_has_its_time_limit() {
    let cell = Cell::with_slots(2);
    cell.ok("mkfifo in; qsub $QUIET -cwd -i in cat; qsub $QUIET -cwd -i in -l h_rt=1 cat");
    cell.await_states("1=r");
    cell.ok("qdel 1");
    cell.await_states("");
    assert_eq!([1, 2].map(|job| cell.accounted(job, "failed")), ["100", "37"]);
}

#[test]
fn a_listing_of_many_pieces_is_whole_and_ends_quietly_for_a_reader_that_leaves() {
    let cell = Cell::new();
    cell.ok("qspool scheduler manual; qsub -b y true; qresub $(yes 1 | head -1999)");
    let numbers = Vec::from_iter((1..=2000).map(|job| job.to_string()));
    assert_eq!(Vec::from_iter(cell.ok("qstat | awk 'NR > 2 { print $1 }'").lines()), numbers);
    let xml = cell.ok("qstat -xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let listed = document.descendants().filter(|node| node.has_tag_name("JB_job_number"));
    assert_eq!(Vec::from_iter(listed.filter_map(|node| node.text())), numbers);
    let ran = cell.run("set -o pipefail; qstat -xml | head -1");
    assert!(ran.status == 0 && ran.err.is_empty(), "{ran:?}");
    cell.refused("qstat >/dev/full", "cannot write to standard output");
}
