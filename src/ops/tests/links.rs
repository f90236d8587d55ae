//! What links report, and what they are told.

use super::{Bench, set_clock, submission};
use crate::model::contact::Contact;
use crate::model::ending::Outcome;
use crate::model::ids::{JobId, RunId};
use crate::model::launch::Effect;
use crate::model::load::Sample;
use crate::model::progress::Progress;
use crate::model::run::{Cause, Exit, Fault, Status};
use crate::ops::{self, Work};
use crate::protocol::{Change, Envelope, LinkOrders, LinkReport, request};
use crate::sys;

fn report(host: &str, runs: Vec<(RunId, Progress)>) -> request::Link {
    let contact =
        Contact::Up { boot: String::new(), sample: Sample { processors: 8, ..Sample::default() }, findings: None };
    request::Link(host.to_owned(), Box::new(LinkReport::new(Some(contact), runs)))
}

/// Has the Slurm hosts `a` and `b`, with two slots each, and none on this machine.
fn with_partitions() -> Bench {
    let mut bench = Bench::with_slots(0);
    for name in ["a", "b"] {
        let (via, environment) = ("slurm partition=p qspool=/q".to_owned(), Default::default());
        let name = name.to_owned();
        bench.ok(request::Configure(Change::AddHost {
            name: name.clone(),
            via,
            slots: Some(2),
            gpus: 0,
            replaces: None,
            environment,
        }));
        bench.hear(&name, Vec::new());
    }
    bench
}

impl Bench {
    fn hear(&mut self, host: &str, runs: Vec<(RunId, Progress)>) -> LinkOrders {
        let orders = self.ok(report(host, runs));
        *orders
    }
}

#[test]
fn one_links_report_leaves_the_news_for_another() {
    let mut bench = with_partitions();
    bench.ok(submission("-l h=b"));
    bench.pass();
    let run = bench.hear("b", Vec::new()).runs[0].id;
    // The order that follows from this is worked out only during the next commit, which is that of `a`'s report.
    bench.spool.change_run(run, |run| run.suspended = true);
    Work::new(Envelope::new(None, report("a", Vec::new())), None).finish(&mut bench.spool).unwrap();
    let effects = ops::commit(&mut bench.spool).unwrap().effects;
    assert!(matches!(&effects[..], [Effect::Wake(link)] if link == "b"), "{effects:?}");
}

#[test]
fn a_run_that_began_late_is_expected_to_end_late() {
    let mut bench = with_partitions();
    bench.ok(super::edit(crate::model::config::Kind::Scheduler, "global", "max_reservation", "1"));
    bench.ok(submission("-l h=a,h_rt=1000"));
    bench.pass();
    let run = bench.hear("a", Vec::new()).runs[0].id;
    set_clock(900);
    bench.hear("a", vec![(run, Progress::Running { began: sys::now(), usage: None })]);
    // The wide job cannot start before second 1,900, so the short one fits in before it.
    bench.ok(submission("-l h=a,h_rt=60 -pe smp 2 -R y"));
    bench.ok(submission("-l h=a,h_rt=500"));
    assert_eq!(bench.pass(), [3]);
}

#[test]
fn a_task_that_never_begins_is_submitted_five_times_and_then_waits_for_help() {
    let (mut bench, mut submissions) = (with_partitions(), 0);
    bench.ok(submission("-l h=a"));
    bench.ok(submission("-hold_jid 1"));
    for second in 0..120 {
        set_clock(second);
        assert!(!bench.pass().contains(&2));
        for (launch, _) in bench.hear("a", Vec::new()).launches {
            submissions += 1;
            let exit = Exit::without_start(Fault::new(Cause::Rejected, "its node failed"), sys::now());
            bench.hear("a", vec![(launch.run, Progress::NotBegun(exit))]);
        }
    }
    assert_eq!((submissions, bench.spool.jobs.get(JobId(1)).unwrap().tasks.errors.tasks().count()), (5, 1));
}

#[test]
fn jobs_wait_in_slurm_ahead_only_where_the_slots_are_the_whole_partition() {
    for (slots, options, given) in [(8, "-t 1-99", 32), (7, "-t 1-99", 7), (9, "-t 1-99", 9), (8, "-pe mpi 1-99", 8)] {
        let mut bench = with_partitions();
        bench.ok(super::edit(crate::model::config::Kind::Queue, "all.q@a", "slots", &slots.to_string()));
        bench.ok(submission(&format!("-l h=a {options}")));
        bench.pass();
        assert_eq!(bench.spool.runs.iter().map(|run| run.grant.slots()).sum::<u32>(), given, "{slots} {options}");
    }
}

#[test]
fn a_deleted_job_counts_as_killed_even_if_slurms_signal_came_first() {
    for (is_deleted, reported, accounted) in [
        (true, Status::TERMINATED, 137),
        (true, Status::Exited(143), 137),
        (true, Status::Exited(3), 3),
        (false, Status::TERMINATED, 143),
    ] {
        let mut bench = with_partitions();
        bench.ok(submission("-l h=a"));
        bench.pass();
        let (run, began) = (bench.hear("a", Vec::new()).runs[0].id, sys::now());
        let in_slurm = Progress::InSlurm("7".to_owned(), "None".to_owned());
        bench.hear("a", vec![(run, in_slurm), (run, Progress::Running { began, usage: None })]);
        if is_deleted {
            bench.ok(super::deletion("1"));
        }
        bench.hear("a", vec![(run, Progress::Ended(Exit { status: reported, ..Exit::killed(began, began, None) }))]);
        let endings = bench.spool.store.endings_of(JobId(1), 0).unwrap();
        let Outcome::Ran { status, .. } = endings[0].1.outcome else { panic!("it has not run") };
        assert_eq!(status.code(), accounted, "{reported:?}");
    }
}
