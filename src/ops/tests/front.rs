//! `qspool front`.

use super::{Bench, selection};
use crate::model::ids::JobId;
use crate::protocol::{Query, States, request};

/// As `qstat` lists the waiting jobs, which must be how a pass takes them and how `why` counts them.
fn order(bench: &mut Bench) -> Vec<u32> {
    let query = Query { users: vec!["*".to_owned()], states: States::live(), ..Query::default() };
    let listed = Vec::from_iter(bench.ok(request::List(Box::new(query))).rows.iter().map(|row| row.job.0));
    let mut decided = Vec::from_iter(bench.spool.decide(usize::MAX).starts.iter().map(|(job, _)| job.0));
    decided.dedup();
    assert_eq!(decided, listed);
    for (place, id) in listed.iter().enumerate() {
        let job = bench.spool.jobs.get(JobId(*id)).unwrap();
        assert_eq!(bench.spool.scheduler().ahead(job.id, &job.demand, job.submitted, bench.spool.now()).0, place);
    }
    listed
}

#[test]
fn a_job_passes_its_owners_jobs_and_nobody_elses() {
    let mut bench = Bench::with_slots(20);
    for (user, options) in [("ann", "-p 9"), ("bob", ""), ("ann", ""), ("ann", "-t 1-2"), ("bob", ""), ("ann", "")] {
        bench.submit_as(user, options);
    }
    assert_eq!(order(&mut bench), [1, 2, 3, 4, 5, 6]);
    bench.ok(request::Front(selection("4")));
    assert_eq!(order(&mut bench), [2, 4, 1, 3, 5, 6]);
    bench.ok(request::Front(selection("6")));
    bench.restart();
    assert_eq!(order(&mut bench), [2, 5, 6, 4, 1, 3]);
    bench.ok(request::Front(selection("1")));
    assert_eq!(order(&mut bench), [1, 2, 5, 6, 4, 3]);
}

#[test]
fn a_job_in_front_that_does_not_fit_holds_nobody_up() {
    let mut bench = Bench::with_slots(1);
    bench.submit_as("ann", "");
    bench.submit_as("ann", "-pe smp 2");
    bench.ok(request::Front(selection("2")));
    assert_eq!(bench.pass(), [1]);
}
