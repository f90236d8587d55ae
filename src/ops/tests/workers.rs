//! Workers in Slurm, with the test in the place of their links.

use std::time::Duration;

use super::{Bench, deletion, edit, set_clock, submission};
use crate::model::agent::Findings;
use crate::model::config::{GLOBAL, Kind, Mode, Object};
use crate::model::contact::Contact;
use crate::model::ids::{RunId, WorkerId};
use crate::model::load::{Sample, Space};
use crate::model::progress::{Journal, Lease, Progress};
use crate::model::queue::Limited;
use crate::model::run::{Cause, Exit, Fault, Status, Usage};
use crate::model::worker::{Duty, NodeResources};
use crate::protocol::{Change, LinkOrders, LinkReport, request};
use crate::sys;

const GIBIBYTE: u64 = 1 << 30;

fn via(pool: &str) -> String {
    format!("slurm partition=p qspool=/q worker_slots=4 worker_time=1000 {pool}")
}

fn exit(status: u8, fault: Option<Fault>) -> Exit {
    Exit { status: Status::Exited(status), ..Exit::killed(sys::now(), sys::now(), fault) }
}

fn cancelled() -> Exit {
    exit(143, Some(Fault::new(Cause::Signal, "Slurm job 7 was cancelled")))
}

impl Bench {
    /// Has the Slurm host `farm`, with 100 slots, and none on this machine.
    fn with_pool(mut self, pool: &str) -> Bench {
        let (name, environment) = ("farm".to_owned(), Default::default());
        let host = Change::AddHost { name, via: via(pool), slots: Some(100), gpus: 8, replaces: None, environment };
        self.ok(request::Configure(host));
        self.hear_slurm(Vec::new());
        self
    }

    fn hear_link(&mut self, link: &str, findings: Option<Findings>, runs: Vec<(RunId, Progress)>) -> LinkOrders {
        let memory = Space { total: 1e12, free: 1e12 };
        let sample = Sample { processors: 100, memory, ..Sample::default() };
        let contact = Contact::Up { boot: String::new(), sample, findings: findings.map(Box::new) };
        *self.ok(request::Link(link.to_owned(), Box::new(LinkReport::new(Some(contact), runs))))
    }

    fn hear_slurm(&mut self, news: Vec<(WorkerId, Progress)>) -> LinkOrders {
        self.hear_link("farm", None, news.into_iter().map(|(id, progress)| (id.as_run(), progress)).collect())
    }

    /// It has 4 slots, 8 GiB and the GPUs 2 and 3.
    fn hear_worker(&mut self, id: WorkerId, runs: Vec<(RunId, Progress)>) -> LinkOrders {
        let gpus = vec!["2".to_owned(), "3".to_owned()];
        let resources =
            NodeResources { node: "n".to_owned(), folder: "/f".to_owned(), slots: 4, memory: 8 * GIBIBYTE, gpus };
        self.hear_link(&id.link("farm"), Some(Findings { resources: Some(resources), ..Findings::default() }), runs)
    }

    /// The workers that Slurm is asked for after a pass.
    fn new_requests(&mut self) -> Vec<WorkerId> {
        self.pass();
        self.hear_slurm(Vec::new()).worker_requests.iter().filter_map(|(id, _)| WorkerId::of_run(*id)).collect()
    }

    /// Slurm starts the one worker that is asked for, for 1,000 s, and its link reaches it.
    fn grant_worker(&mut self) -> WorkerId {
        let [id] = self.new_requests()[..] else { panic!("not one worker is asked for") };
        self.start_worker(id);
        id
    }

    fn start_worker(&mut self, id: WorkerId) {
        self.start_worker_for(id, 1000);
    }

    fn start_worker_for(&mut self, id: WorkerId, seconds: u64) {
        let lease = Lease { cpus: 4, start: Some(sys::now()), end: Some(sys::now() + Duration::from_secs(seconds)) };
        let in_slurm = Progress::InSlurm("7".to_owned(), "None".to_owned());
        self.hear_slurm(vec![(id, in_slurm), (id, Progress::Allocated(lease))]);
        self.hear_worker(id, Vec::new());
    }

    /// Makes a pass, and has the worker begin what it is sent.
    fn fill(&mut self, id: WorkerId) -> Vec<RunId> {
        self.pass();
        let runs = Vec::from_iter(self.hear_worker(id, Vec::new()).launches.iter().map(|(launch, _)| launch.run));
        self.hear_worker(
            id,
            runs.iter().map(|run| (*run, Progress::Running { began: sys::now(), usage: None })).collect(),
        );
        runs
    }

    fn duties(&self) -> Vec<&'static str> {
        let word = |duty| match duty {
            Duty::Serving => "serving",
            Duty::Draining => "draining",
            Duty::Dismissed(_) => "dismissed",
        };
        self.spool.workers.iter().map(|worker| word(worker.duty)).collect()
    }
}

#[test]
fn no_more_workers_are_asked_for_than_the_backlog_can_use() {
    for (jobs, wanted) in [
        (&["-t 1-4"][..], 1),
        (&["-t 1-5"], 2),
        (&["-t 1-1000"], 5),
        (&["-t 1-1000 -tc 7"], 2),
        (&["-t 1-1000 -h"], 0),
        (&["-t 1-3 -pe smp 3"], 3),
        (&["-t 1-3 -pe smp 3", "-t 1-3"], 3),
        (&["-t 1-3 -l mem_free=5G"], 3),
        (&["-t 1-4 -l gpu=1"], 2),
        (&["", "-t 1-1000 -hold_jid 1"], 1),
    ] {
        let mut bench = Bench::with_slots(0).with_pool("workers=5 worker_memory=8G worker_gpus=2");
        for options in jobs {
            bench.ok(submission(options));
        }
        assert_eq!((bench.new_requests().len(), bench.new_requests().len()), (wanted, 0), "{jobs:?}");
    }
}

#[test]
fn a_job_that_no_worker_could_hold_goes_to_slurm_by_itself() {
    for (options, is_alone) in [
        ("-pe smp 4 -l h_rt=900,h_vmem=2G", false),
        ("-pe smp 2-64", false),
        ("-pe mpi 4", false),
        ("-l gpu=2", false),
        ("-pe smp 5", true),
        ("-pe mpi 4 -par 2", true),
        ("-l h_rt=901", true),
        ("-pe smp 4 -l h_vmem=3G", true),
        ("-l gpu=3", true),
    ] {
        let mut bench = Bench::with_slots(0).with_pool("workers=1 worker_memory=8G worker_gpus=2");
        bench.ok(submission(options));
        bench.pass();
        let orders = bench.hear_slurm(Vec::new());
        let counts = (orders.launches.len(), orders.worker_requests.len());
        assert_eq!(counts, if is_alone { (1, 0) } else { (0, 1) }, "{options}");
    }
}

#[test]
fn a_job_that_the_first_worker_turns_out_too_small_for_goes_by_itself() {
    let mut bench = Bench::with_slots(0).with_pool("workers=1");
    bench.ok(submission("-l mem_free=9G"));
    bench.grant_worker();
    bench.restart();
    assert_eq!((bench.pass(), bench.hear_slurm(Vec::new()).launches.len()), (vec![1], 1));
}

#[test]
fn a_task_starts_only_if_its_time_fits_and_without_one_not_in_the_last_tenth() {
    for (second, options, starts) in [
        (400, "-l h_rt=600", true),
        (401, "-l h_rt=600", false),
        (899, "", true),
        (900, "", false),
        (950, "-l h_rt=50", true),
    ] {
        let mut bench = Bench::with_slots(0).with_pool("workers=1");
        bench.ok(submission(""));
        let worker = bench.grant_worker();
        bench.fill(worker);
        set_clock(second);
        bench.ok(submission(options));
        assert_eq!(bench.pass() == [2], starts, "{second} {options}");
    }
}

#[test]
fn a_workers_memory_and_gpus_are_shared_out_and_stay_so_after_a_restart() {
    let mut bench = Bench::with_slots(0).with_pool("workers=1 worker_gpus=2");
    bench.ok(submission("-t 1-3 -l gpu=1"));
    bench.ok(submission("-t 1-2 -l mem_free=5G"));
    let worker = bench.grant_worker();
    let runs = bench.fill(worker);
    bench.restart();
    assert_eq!((bench.pass(), bench.format()), (vec![], 3));
    bench.hear_worker(worker, vec![(runs[0], Progress::Ended(exit(0, None)))]);
    bench.pass();
    let held = bench.spool.runs.iter().map(|run| run.resource_ids.iter().flat_map(|held| held.ids.clone()).collect());
    assert_eq!(Vec::<String>::from_iter(held), ["3", "2", ""]);
}

#[test]
fn tasks_are_packed_so_that_a_worker_can_leave() {
    let mut bench = Bench::with_slots(0).with_pool("workers=2");
    bench.ok(submission("-t 1-5"));
    for worker in bench.new_requests() {
        bench.start_worker(worker);
    }
    bench.ok(deletion("1.4-5"));
    bench.pass();
    for (second, duties) in [(59, ["serving", "serving"]), (60, ["serving", "dismissed"])] {
        set_clock(second);
        bench.pass();
        assert_eq!(bench.duties(), duties);
    }
}

#[test]
fn a_request_outlasts_a_short_gap_in_the_backlog() {
    let mut bench = Bench::with_slots(0).with_pool("workers=1");
    bench.ok(submission(""));
    bench.new_requests();
    bench.ok(deletion("1"));
    for (second, duty) in [(2, "serving"), (3, "dismissed")] {
        set_clock(second);
        bench.pass();
        assert_eq!(bench.duties(), [duty]);
    }
}

#[test]
fn only_a_closed_journal_shows_that_a_task_has_not_begun() {
    for (is_closed, fates) in [(true, &["1:Done", "2:Failed"][..]), (false, &["1:Done", "2:Failed", "3:Failed"])] {
        let mut bench = Bench::with_slots(0).with_pool("workers=1");
        bench.ok(submission("-t 1-3"));
        let worker = bench.grant_worker();
        bench.pass();
        let sent = bench.hear_worker(worker, Vec::new()).runs;
        bench.ok(submission(""));
        assert_eq!(bench.pass(), [2]);
        let running = Progress::Running { began: sys::now(), usage: None };
        let runs = vec![(sent[0].id, Progress::Ended(exit(0, None))), (sent[1].id, running)];
        bench.hear_slurm(vec![(worker, Progress::Left(cancelled(), Journal { runs, is_closed }))]);
        assert_eq!(bench.fates(1), fates);
        assert_eq!(bench.states().last().unwrap(), "2:qw");
    }
}

#[test]
fn a_task_that_is_longer_than_any_worker_does_not_run_for_ever() {
    let (mut bench, mut runs) = (Bench::with_slots(0).with_pool("workers=1"), 0);
    bench.ok(submission("-r y"));
    while !bench.states().is_empty() && runs < 10 {
        let worker = bench.grant_worker();
        runs += bench.fill(worker).len() as i64;
        set_clock(runs * 2000 - 1000);
        let timed_out = exit(143, Some(Fault::over(Limited::RunTime, "TIMEOUT")));
        bench.hear_slurm(vec![(worker, Progress::Left(timed_out, Journal::default()))]);
        set_clock(runs * 2000);
    }
    assert_eq!((runs, bench.fates(1)), (5, vec!["1:Failed".to_owned()]));
}

#[test]
fn workers_that_fail_are_asked_for_ever_more_rarely_until_one_serves() {
    let (mut bench, mut asked) = (Bench::with_slots(0).with_pool("workers=3"), Vec::new());
    bench.ok(submission("-t 1-100"));
    for second in 0..62 {
        set_clock(second);
        let requests = bench.new_requests();
        asked.extend(requests.iter().map(|_| second));
        let failure = Exit::without_start(Fault::new(Cause::Setup, "no program"), sys::now());
        bench.hear_slurm(requests.into_iter().map(|id| (id, Progress::NotBegun(failure.clone()))).collect());
    }
    assert_eq!(asked, [0, 0, 0, 2, 6, 14, 30]);
    set_clock(62);
    let worker = bench.grant_worker();
    let runs = bench.fill(worker);
    bench.hear_worker(worker, vec![(runs[0], Progress::Ended(exit(1, None)))]);
    assert_eq!((bench.new_requests().len(), bench.spool.workers.streaks().len()), (2, 0));
    assert_eq!(bench.duties().len(), 3);
}

#[test]
fn a_reservation_keeps_a_workers_slots_for_a_wide_job() {
    let mut bench = Bench::with_slots(0).with_pool("workers=1");
    bench.ok(edit(Kind::Scheduler, "global", "max_reservation", "1"));
    bench.ok(submission("-l h_rt=200"));
    let worker = bench.grant_worker();
    bench.fill(worker);
    for options in ["-pe smp 4 -R y -l h_rt=100", "-l h_rt=500", "-l h_rt=50"] {
        bench.ok(submission(options));
    }
    assert_eq!(bench.pass(), [4]);
}

#[test]
fn a_changed_pool_keeps_its_tasks_and_replaces_its_workers() {
    let mut bench = Bench::with_slots(0).with_pool("workers=1");
    bench.ok(submission("-t 1-5"));
    let worker = bench.grant_worker();
    bench.fill(worker);
    let mut bench = bench.with_pool("workers=2 worker_memory=1G");
    assert_eq!((bench.new_requests().len(), bench.duties()), (1, vec!["draining", "serving"]));
    assert_eq!(bench.hear_worker(worker, Vec::new()).runs.len(), 4);
}

#[test]
fn a_worker_makes_way_only_for_a_user_whose_jobs_rank_higher() {
    for (options, duties) in [("-p -10", ["serving"; 2]), ("-p 0", ["serving", "draining"])] {
        let mut bench = Bench::with_slots(0).with_pool("workers=2");
        bench.submit_as("ann", "-t 1-100 -p -5");
        for worker in bench.new_requests() {
            bench.start_worker(worker);
        }
        bench.pass();
        bench.submit_as("bob", options);
        assert_eq!((bench.pass(), bench.duties()), (vec![], duties.to_vec()));
    }
}

#[test]
fn in_a_shared_spool_a_worker_speaks_only_for_its_own_tasks_and_cannot_shorten_them() {
    let mut bench = Bench::shared(0).with_pool("workers=2");
    bench.ok(submission("-t 1-5"));
    let [one, other] = bench.new_requests()[..] else { panic!() };
    bench.start_worker(one);
    let (runs, instant) = (bench.fill(one), exit(0, None));
    bench.start_worker(other);
    bench.fill(other);
    set_clock(102);
    bench.hear_worker(one, vec![(runs[0], Progress::Running { began: sys::now(), usage: None })]);
    bench.hear_worker(
        other,
        vec![(runs[0], Progress::Ended(instant.clone())), (one.as_run(), Progress::Ended(cancelled()))],
    );
    assert_eq!(bench.spool.runs.len(), 5);
    let boast = Exit { usage: Usage { user_time: 1e9, ..Usage::default() }, ..instant };
    bench.hear_worker(one, vec![(runs[0], Progress::Ended(boast))]);
    let (_, ending) = bench.spool.store.endings_of(runs[0].job, 0).unwrap().remove(0);
    assert_eq!(ending.traces.map(|traces| (traces.seconds, traces.usage.cpu())), Some((Some(100.0), 404.0)));
}

#[test]
fn long_jobs_go_by_themselves_only_after_two_short_workers_and_for_an_hour() {
    let mut bench = Bench::with_slots(0).with_pool("workers=2");
    for (second, is_alone) in [(0, false), (1, false), (2, true), (3601, false)] {
        set_clock(second);
        bench.ok(submission("-l h_rt=500"));
        assert_eq!(bench.pass().is_empty(), !is_alone, "{second}");
        for worker in bench.new_requests() {
            bench.start_worker_for(worker, 100);
            bench.hear_slurm(vec![(worker, Progress::Left(exit(0, None), Journal::default()))]);
        }
    }
}

#[test]
fn in_manual_mode_a_worker_waits_for_the_next_dispatch() {
    let mut bench = Bench::with_slots(0).with_pool("workers=1");
    bench.spool.set_mode(Mode::Manual);
    bench.ok(submission(""));
    bench.grant_worker();
    set_clock(300);
    bench.hear_slurm(Vec::new());
    assert_eq!(bench.pass(), [1]);
}

#[test]
fn workers_that_crash_after_a_task_are_backed_off_and_cancelled_ones_are_not() {
    for (cause, failures) in [(Cause::Lost, vec![3]), (Cause::Signal, vec![])] {
        let mut bench = Bench::with_slots(0).with_pool("workers=1");
        bench.ok(submission("-t 1-100"));
        for second in [0, 10, 20] {
            set_clock(second);
            let worker = bench.grant_worker();
            let runs = bench.fill(worker);
            bench.hear_worker(worker, vec![(runs[0], Progress::Ended(exit(0, None)))]);
            let end = exit(137, Some(Fault::new(cause, "gone")));
            bench.hear_slurm(vec![(worker, Progress::Left(end, Journal::default()))]);
        }
        assert_eq!(Vec::from_iter(bench.spool.workers.streaks().iter().map(|streak| streak.failures)), failures);
    }
}

#[test]
fn an_urgent_job_pushes_others_off_a_worker() {
    let mut bench = Bench::preempting(1, "PREEMPT_AFTER=0").with_pool("workers=1");
    bench.ok(submission("-q long.q@farm -t 1-4"));
    let worker = bench.grant_worker();
    bench.fill(worker);
    bench.ok(submission("-q short.q@farm -pe smp 2"));
    bench.pass();
    let victims = Vec::from_iter(bench.spool.runs.iter().filter(|run| run.is_preempted()).map(|run| run.id));
    assert_eq!(victims.len(), 2);
    let killed = Progress::Ended(Exit::killed(sys::now(), sys::now(), None));
    bench.hear_worker(worker, victims.into_iter().map(|run| (run, killed.clone())).collect());
    assert_eq!(bench.pass(), [2]);
}

#[test]
fn gpus_under_a_sites_own_name_are_asked_of_slurm() {
    let mut bench = Bench::with_slots(0);
    let complex = Object::named("a100").with("shortcut", "a100").with("type", "RSMAP").with("consumable", "JOB");
    bench.ok(request::Configure(Change::Add(Kind::Complex, vec![complex])));
    let gpus = |bench: &Bench| {
        let demand = submission("-l a100=4").spec.demand.into();
        bench.spool.scheduler().needs(&demand).gpus_for(1, bench.spool.cluster())
    };
    assert_eq!(gpus(&bench), 0);
    bench.ok(edit(Kind::Settings, GLOBAL, "qmaster_params", "GPU_RESOURCES=a100"));
    assert_eq!(gpus(&bench), 4);
}
