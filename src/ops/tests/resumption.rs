//! `qspool retry`.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Bench, deletion, selection, submission};
use crate::model::ids::JobId;
use crate::model::selection::JobName;
use crate::protocol::{Amendments, Response, request};
use crate::render::notices;
use crate::syntax::job_options::{Item, JobOptions, RETRY};
use crate::syntax::options::Words;

pub(super) fn resumption(names: &str, options: &str) -> request::Resume {
    let number = |name| if let JobName::Number(id) = name { id } else { panic!("{name}") };
    let jobs = selection(names).jobs.into_iter().map(|named| (number(named.job), named.tasks)).collect();
    let mut parsed = JobOptions::new(Default::default());
    RETRY.read(&mut parsed, &mut Words::new(options.split_whitespace().map(Into::into))).unwrap();
    let is_dry_run = parsed.items.contains(&Item::Verify);
    let settings = parsed.items.into_iter().filter_map(|item| if let Item::Set(it) = item { Some(it) } else { None });
    let changes = Box::new(Amendments { settings: settings.collect(), ..Amendments::default() });
    request::Resume { jobs, changes, is_dry_run }
}

fn resume(bench: &mut Bench, names: &str, options: &str) -> Vec<String> {
    match bench.ask(resumption(names, options)) {
        Response::Report(report) => report.notices.iter().map(|notice| notices::line(notice, &report)).collect(),
        Response::Refused(refused) => vec![refused.reason],
        other => panic!("{other:?}"),
    }
}

/// Runs all that can run, with the status that `status` gives for a job and task. Returns those that have run.
fn drain(bench: &mut Bench, mut status: impl FnMut(u32, u32) -> u8) -> Vec<(u32, u32)> {
    let mut ran = Vec::new();
    while !bench.pass().is_empty() {
        for (job, task) in Vec::from_iter(bench.spool.runs.iter().map(|run| (run.id.job.0, run.id.task.0))) {
            bench.end_task(job, task, status(job, task));
            ran.push((job, task));
        }
    }
    ran
}

#[test]
fn failed_tasks_come_back_with_all_that_they_have_kept_from_running() {
    let mut bench = Bench::with_slots(9);
    for options in ["-t 1-3 -l h_rt=60,h_vmem=1G", "-t 1-3 -after_ok_ad 1", "-after_ok 2", "-after_ok 1.1"] {
        bench.ok(submission(options));
    }
    drain(&mut bench, |job, task| u8::from(job == 1 && task > 1));
    assert_eq!(resume(&mut bench, "3", ""), ["job 3 needs job 2 to succeed; `qspool retry 2` resumes both"]);
    assert_eq!(resume(&mut bench, "4", ""), ["no task of job 4 has failed"]);
    let expected = [
        "Would resume task 2 of job 1 (\"job\")",
        "Would resume task 2 of job 2 (\"job\")",
        "Left out job 3, which needs job 2 to succeed; `qspool retry 2` resumes both",
    ];
    assert_eq!(resume(&mut bench, "1.2", "--dry-run"), expected);
    assert!(resume(&mut bench, "1", "-q nowhere")[0].starts_with("cannot resume job 1: "));
    assert!(bench.states().is_empty());

    assert_eq!(resume(&mut bench, "1", "-l h_vmem=2G --hold").len(), 3);
    bench.restart();
    assert_eq!(bench.states(), ["1.2,3:hqw", "2.2,3:hqw", "3:hqw"]);
    let requests = |job| crate::syntax::join(&bench.spool.jobs.get(JobId(job)).unwrap().demand.hard.resources, ",");
    assert_eq!([requests(1), requests(2)], ["h_rt=60,h_vmem=2G", ""]);
    bench.ok(request::Alter::holds(selection("1"), Default::default(), crate::model::holds::Holds::USER));
    assert_eq!(drain(&mut bench, |_, _| 0), [(1, 2), (1, 3), (2, 2), (2, 3), (3, 1)]);
    assert_eq!(bench.fates(2), ["1:Done", "2:Done", "3:Done"]);
    assert!(bench.spool.store.failed_jobs(JobId(0)).unwrap().is_empty());
    bench.ok(submission("-after_ok 1,2,3"));
    assert_eq!(bench.pass(), [5]);
}

#[test]
fn a_live_job_is_mended_while_its_other_tasks_run_and_live_successors_wait_again() {
    let mut bench = Bench::with_slots(3);
    for options in ["-t 1-3 -max_fails 1 -tc 2 -l h_vmem=1M", "", "-after_ok 1", "-hold_jid 1,2"] {
        bench.ok(submission(options));
    }
    bench.pass();
    bench.end_task(1, 1, 1);
    bench.end_task(2, 1, 1);
    bench.restart();
    resume(&mut bench, "1 2", "-l h_vmem=2M");
    assert_eq!(bench.states(), ["1.2:r", "1.1,3:qw", "2:qw", "3:hqw", "4:hqw"]);
    bench.end_task(1, 2, 0);
    bench.pass();
    bench.end_task(1, 1, 0);
    bench.end_task(1, 3, 0);
    assert_eq!(bench.states(), ["2:r", "3:qw", "4:hqw"]);
    bench.end_task(2, 1, 0);
    assert_eq!(bench.pass(), [3, 4]);
}

#[test]
fn a_deleted_job_comes_back_if_it_was_needed() {
    let mut bench = Bench::with_slots(1);
    for options in ["", "-after_ok 1", ""] {
        bench.ok(submission(options));
    }
    bench.ok(deletion("1 3"));
    assert_eq!(resume(&mut bench, "1", "").len(), 2);
    assert_eq!(
        resume(&mut bench, "3", ""),
        ["job 3's script is no longer kept, as when a job is deleted before it has run"]
    );
}

#[test]
fn a_stage_that_waits_for_many_namesakes_comes_back_once_all_of_them_do() {
    let mut bench = Bench::with_slots(50);
    bench.ok(submission("-N map"));
    drain(&mut bench, |_, _| 1);
    super::set_clock(10);
    for _ in 0..40 {
        bench.ok(submission("-N map"));
    }
    bench.ok(submission("-N reduce -after_ok map"));
    drain(&mut bench, |job, _| u8::from(job > 5));
    bench.restart();
    assert!(resume(&mut bench, "6", "")[1].starts_with("Left out job 42"));
    let others = crate::syntax::join(7..=41, " ");
    assert_eq!(resume(&mut bench, &others, "").len(), 36);
    bench.restart();
    assert_eq!(bench.pass().len(), 36);
    for job in (6..=41).rev() {
        assert_eq!(bench.states().last().unwrap(), "42:hqw");
        bench.end_task(job, 1, 0);
    }
    assert_eq!(bench.pass(), [42]);
}

#[test]
fn retrying_a_random_pipeline_ends_with_each_task_done_once_and_after_all_that_it_needs() {
    for seed in 0..20 {
        let (mut random, mut bench) = (Rng::with_seed(seed), Bench::with_slots(3));
        let mut needs = BTreeMap::<(u32, u32), Vec<(u32, u32)>>::new();
        for job in 1..=6 {
            let mut options = format!("-t 1-3 -max_fails {}", random.u32(..3));
            for other in 1..job {
                let (option, tasks): (_, fn(u32) -> Vec<u32>) = match random.u32(..7) {
                    0 => (format!("-after_ok {other}"), |_| vec![1, 2, 3]),
                    1 => (format!("-after_ok {other}.2"), |_| vec![2]),
                    2 | 3 => (format!("-after_ok_ad {other}"), |task| vec![task]),
                    _ => continue,
                };
                options = format!("{options} {option}");
                for task in 1..=3 {
                    needs.entry((job, task)).or_default().extend(tasks(task).into_iter().map(|task| (other, task)));
                }
            }
            bench.ok(submission(&options));
        }
        let mut done = Vec::new();
        for _ in 0..200 {
            drain(&mut bench, |job, task| {
                let needed = needs.get(&(job, task)).map_or(&[][..], Vec::as_slice);
                assert!(!done.contains(&(job, task)) && needed.iter().all(|task| done.contains(task)), "seed {seed}");
                let succeeds = random.u32(..3) > 0;
                done.extend(succeeds.then_some((job, task)));
                u8::from(!succeeds)
            });
            assert!(bench.states().is_empty(), "seed {seed}");
            if done.len() < 18 {
                bench.restart();
                resume(&mut bench, &format!("{}.{}-3", random.u32(1..=6), random.u32(1..=3)), "");
            } else {
                break;
            }
        }
        assert_eq!(done.len(), 18, "seed {seed}");
    }
}

#[test]
fn a_pattern_that_was_just_used_finds_a_job_that_has_come_back() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-N stage1"));
    bench.ok(submission("-N other -h"));
    drain(&mut bench, |_, _| 1);
    bench.ok(deletion("stage*"));
    resume(&mut bench, "1", "");
    assert_eq!(bench.states(), ["1:qw", "2:hqw"]);
    bench.ok(deletion("stage*"));
    assert_eq!(bench.states(), ["2:hqw"]);
}
