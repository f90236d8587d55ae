//! The graph of dependencies, with its shared lists, against one that keeps every pair.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{Bench, deletion, selection, submission};
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::job::DependencyKind;
use crate::model::pattern;
use crate::model::run::Status;
use crate::model::setting::Setting;
use crate::protocol::{Checks, Response, request};

#[derive(Clone, Default)]
struct PlainJob {
    name: String,
    after_end: BTreeSet<u32>,
    after_success: BTreeSet<u32>,
}

#[derive(Default)]
struct Plain {
    jobs: BTreeMap<u32, PlainJob>,
    last: u32,
}

impl Plain {
    fn named(&self, wanted: &str) -> BTreeSet<u32> {
        self.jobs.iter().filter(|(_, job)| pattern::matches(wanted, &job.name)).map(|(id, _)| *id).collect()
    }

    fn add(&mut self, job: PlainJob) {
        self.last += 1;
        self.jobs.insert(self.last, job);
    }

    fn end(&mut self, id: u32, succeeded: bool) {
        self.jobs.remove(&id);
        for other in Vec::from_iter(self.jobs.keys().copied()) {
            let Some(job) = self.jobs.get_mut(&other) else { continue };
            job.after_end.remove(&id);
            if job.after_success.remove(&id) && !succeeded {
                self.end(other, false);
            }
        }
    }
}

fn step(random: &mut Rng, bench: &mut Bench, plain: &mut Plain) {
    let (name, wanted) = (["a1", "a2", "b"][random.usize(..3)], ["a1", "a*", "b", "?1|b"][random.usize(..4)]);
    let some = random.choice(plain.jobs.keys().copied()).unwrap_or(1);
    let job = PlainJob { name: name.to_owned(), ..PlainJob::default() };
    match random.u32(..20) {
        0..8 => {
            bench.ok(submission(&format!("-h -N {name}")));
            plain.add(job);
        }
        8..11 => {
            bench.ok(submission(&format!("-h -N {name} -hold_jid {wanted},{some}")));
            let mut after_end = plain.named(wanted);
            after_end.extend(plain.jobs.contains_key(&some).then_some(some));
            plain.add(PlainJob { after_end, ..job });
        }
        11 | 12 if !plain.named("a2").is_empty() => {
            bench.ok(submission("-h -N b -after_ok a2"));
            plain.add(PlainJob { name: "b".to_owned(), after_success: plain.named("a2"), ..job });
        }
        13 if plain.jobs.contains_key(&some) => {
            let settings = vec![Setting::Name(name.to_owned())];
            bench.ok(request::Alter { jobs: JobId(some).into(), settings, checks: Checks::default() });
            plain.jobs.get_mut(&some).unwrap().name = name.to_owned();
        }
        14 if plain.jobs.contains_key(&some) => {
            bench.ok(request::Resubmit { jobs: JobId(some).into(), holds: Holds::USER });
            plain.add(plain.jobs[&some].clone());
        }
        15 if random.u32(..3) == 0 => {
            bench.ok(deletion(&some.to_string()));
            plain.end(some, false);
        }
        16 | 17
            if plain.jobs.get(&some).is_some_and(|job| job.after_end.is_empty() && job.after_success.is_empty()) =>
        {
            bench.ok(request::Alter::holds(JobId(some).into(), Holds::empty(), Holds::USER));
            assert_eq!(bench.pass(), [some]);
            bench.end(some, |_| {});
            plain.end(some, true);
        }
        18 if random.u32(..4) == 0 => bench.restart(),
        _ => {}
    }
}

fn compare(bench: &mut Bench, plain: &Plain, seed: u64) {
    let found = bench.ok(request::Describe(vec!["*".into()])).jobs;
    assert!(found.iter().map(|found| found.job.id.0).eq(plain.jobs.keys().copied()), "seed {seed}");
    for (found, (id, expected)) in found.iter().zip(&plain.jobs) {
        let kinds = [(DependencyKind::End, &expected.after_end), (DependencyKind::Success, &expected.after_success)];
        for (kind, predecessors) in kinds {
            let listed = found.job.attributes.dependency(kind).into_iter().flat_map(|dependency| &dependency.jobs);
            assert!(listed.map(|job| job.0).eq(predecessors.iter().copied()), "seed {seed}, job {id}");
        }
        let waiting =
            plain.jobs.iter().filter(|(_, other)| other.after_end.contains(id) || other.after_success.contains(id));
        assert!(found.successors.iter().map(|(_, job)| job.0).eq(waiting.map(|(id, _)| *id)), "seed {seed}, job {id}");
    }
}

#[test]
fn jobs_wait_for_and_fail_with_just_those_that_their_names_matched() {
    for seed in 0..6 {
        let (mut random, mut bench, mut plain) = (Rng::with_seed(seed), Bench::with_slots(999), Plain::default());
        for round in 1..=400 {
            step(&mut random, &mut bench, &mut plain);
            if round % 100 == 0 {
                compare(&mut bench, &plain, seed);
            }
        }
        assert!(!bench.spool.store.predecessor_lists().unwrap().is_empty(), "seed {seed} shares no list");
        bench.ok(request::Alter::holds(selection("*"), Holds::empty(), Holds::USER));
        let mut running = BTreeSet::new();
        while !plain.jobs.is_empty() {
            running.extend(bench.pass());
            let free = plain.jobs.iter().filter(|(_, job)| job.after_end.is_empty() && job.after_success.is_empty());
            assert!(free.map(|(id, _)| id).eq(&running), "seed {seed}");
            let (next, succeeds) = (random.choice(running.iter().copied()).unwrap(), random.u32(..60) > 0);
            running.remove(&next);
            bench.end(next, |exit| exit.status = Status::Exited((!succeeds).into()));
            plain.end(next, succeeds);
        }
        assert!(bench.states().is_empty() && bench.spool.store.predecessor_lists().unwrap().is_empty(), "seed {seed}");
    }
}

#[test]
fn a_stage_behind_a_stage_is_stored_once_and_cannot_be_waited_for_by_it() {
    let mut bench = Bench::with_slots(0);
    for _ in 0..50 {
        bench.ok(submission("-N first"));
    }
    assert_eq!(bench.format(), 2, "the earlier release can still read it");
    for _ in 0..50 {
        bench.ok(submission("-N second -hold_jid fir*"));
    }
    assert_eq!((bench.spool.store.predecessor_lists().unwrap().len(), bench.format()), (1, 3));
    let settings = vec![Setting::Dependency(DependencyKind::End, vec!["second".to_owned()])];
    let Response::Report(report) =
        bench.ask(request::Alter { jobs: JobId(7).into(), settings, checks: Checks::default() })
    else {
        panic!()
    };
    assert!(format!("{:?}", report.notices).contains("would wait for a job that waits for it"), "{report:?}");
}

#[test]
fn each_task_behind_a_stage_of_arrays_waits_for_its_own_task_in_all_of_them() {
    let mut bench = Bench::with_slots(999);
    for _ in 0..50 {
        bench.ok(submission("-N first -t 1-2"));
    }
    bench.ok(submission("-N second -t 1-2 -hold_jid_ad first"));
    assert_eq!((bench.pass().len(), bench.spool.store.predecessor_lists().unwrap().len()), (100, 1));
    for job in 1..50 {
        bench.end(job, |_| {});
    }
    bench.restart();
    assert!(bench.pass().is_empty());
    bench.end(50, |_| {});
    assert_eq!(bench.pass(), [51]);
    assert_eq!(bench.states()[50..], ["51.1:r", "51.2:hqw"]);
}

#[test]
fn a_job_that_the_earlier_release_would_misread_raises_the_format() {
    for options in [
        "-after_ok 1.2",
        "-pe mpi 2 -par 1",
        "-pe mpi 2 -masterl h_vmem=1G",
        "-t 1-2 -tcon y",
        "-umask 077",
        "-bamount 1",
    ] {
        let mut bench = Bench::with_slots(0);
        bench.ok(submission("-t 1-3"));
        assert_eq!(bench.format(), 2);
        bench.ok(submission(options));
        assert_eq!(bench.format(), 3, "{options}");
    }
}
