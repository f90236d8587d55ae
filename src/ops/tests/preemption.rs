//! Pre-emption, from the waiting job to its victim's next run.

use super::{Bench, deletion, edit, set_clock};
use crate::model::config::{GLOBAL, Kind, Object};
use crate::model::ids::JobId;
use crate::model::run::Status;
use crate::ops;
use crate::protocol::{Change, Response, request};

impl Bench {
    /// One host with so many GPUs, where `short.q` may push jobs out of `long.q`, and `all.q` stands aside.
    pub(super) fn preempting(gpus: u32, params: &str) -> Bench {
        let mut bench = Bench::with_slots(64);
        let (host, all) = (
            bench.spool.header.host().to_owned(),
            bench.spool.config.objects().get(Kind::Queue, "all.q").cloned().unwrap(),
        );
        let queue = |name: &str| Object { name: name.to_owned(), ..all.clone() };
        bench.ok(request::Configure(Change::Add(
            Kind::Queue,
            vec![queue("short.q"), queue("long.q").with("rerun", "TRUE")],
        )));
        bench.ok(edit(Kind::Host, &host, "complex_values", &format!("gpu={gpus}(0-{})", gpus - 1)));
        bench.ok(edit(Kind::Scheduler, GLOBAL, "params", &format!("PREEMPT.short.q=long.q,{params}")));
        bench
    }

    fn start_at(&mut self, second: i64, options: &str) -> Vec<u32> {
        set_clock(second);
        self.submit_as("ann", options);
        self.pass()
    }

    fn victims(&self) -> Vec<u32> {
        self.spool.runs.iter().filter(|run| run.is_preempted()).map(|run| run.id.job.0).collect()
    }

    fn kill(&mut self, job: u32) {
        self.end(job, |exit| exit.status = Status::KILLED);
    }

    pub(super) fn why(&mut self, job: u32) -> String {
        self.ok(request::Why(JobId(job), None)).points.into_iter().map(|point| point.text + "\n").collect()
    }
}

#[test]
fn only_rerunnable_jobs_that_have_run_long_enough_make_way_and_the_youngest_first() {
    let mut bench = Bench::preempting(4, "");
    for (second, options) in [(0, "-q long.q"), (10, "-q long.q"), (20, "-q long.q -r n"), (30, "-q all.q -r y")] {
        bench.start_at(second, &format!("{options} -l gpu=1"));
    }
    bench.start_at(299, "-q short.q -l gpu=2");
    set_clock(305);
    bench.pass();
    assert_eq!(bench.victims(), [0; 0], "one victim would not be enough");
    assert!(bench.why(5).contains("only rerunnable ones that have run for 00:05:00"));
    bench.spool.take_pass_request();
    set_clock(310);
    ops::tick(&mut bench.spool).unwrap();
    assert!(bench.spool.wants_pass());
    bench.ok(deletion("5"));
    bench.start_at(1000, "-q short.q -l gpu=1");
    assert_eq!(bench.victims(), [2]);
}

#[test]
fn nobody_is_pushed_out_for_a_job_that_its_quota_would_stop() {
    let mut bench = Bench::preempting(2, "PREEMPT_AFTER=0");
    bench.start_at(0, "-q long.q -l gpu=2");
    bench.ok(request::Configure(Change::AddRule { set: "cap".into(), rule: "queues short.q to gpu=1".into() }));
    bench.start_at(1, "-q short.q -l gpu=2");
    assert_eq!(bench.victims(), [0; 0]);
    bench.start_at(2, "-q short.q -l gpu=1");
    assert_eq!(bench.victims(), [1]);
}

#[test]
fn freed_room_is_kept_through_a_crash_and_the_victim_keeps_all_that_it_had() {
    let mut bench = Bench::preempting(2, "PREEMPT_AFTER=0");
    bench.start_at(0, "-q long.q -l gpu=1 -retry 1 -notify");
    bench.start_at(0, "-q long.q -l gpu=1");
    bench.start_at(1, "-q all.q -after_ok 1");
    bench.start_at(1, "-q all.q -l gpu=1");
    bench.start_at(2, "-q short.q -l gpu=2 -p -10");
    assert_eq!(bench.victims(), [1, 2]);
    bench.kill(2);
    bench.restart();
    assert_eq!(bench.pass(), [0; 0]);
    assert!(bench.why(5).contains("once job 1 has made way") && bench.why(4).contains("kept for a job"));
    // It has saved its state.
    bench.end(1, |exit| exit.status = Status::Exited(0));
    assert_eq!(bench.pass(), [5]);
    assert_eq!(bench.states(), ["1:Rq", "2:Rq", "3:hqw", "4:qw", "5:r"]);
    assert!(
        [1, 5].iter().all(|job| bench.why(*job).contains("job 1 (job) of ann was pre-empted: it makes way for job 5"))
    );
    bench.end(5, |_| {});
    assert_eq!(bench.pass(), [1, 2]);
    assert_eq!(bench.spool.jobs.get(JobId(1)).unwrap().tasks.retries_of(0), 0);
    let accounting = std::fs::read_to_string(bench.spool.layout().accounting()).unwrap();
    assert_eq!(accounting.matches("-preempted_for 5:").count(), 2);
}

#[test]
fn the_room_goes_back_if_its_job_is_deleted_or_held() {
    for holds in [false, true] {
        let mut bench = Bench::preempting(1, "PREEMPT_AFTER=0");
        bench.start_at(0, "-q long.q -l gpu=1");
        bench.start_at(1, "-q short.q -l gpu=1");
        let hold = request::Alter::holds(super::selection("2"), crate::model::holds::Holds::USER, Default::default());
        _ = if holds { bench.ok(hold) } else { bench.ok(deletion("2")) };
        bench.kill(1);
        assert_eq!(bench.pass(), [1]);
        assert!(bench.spool.claims.all().is_empty());
    }
}

#[test]
fn room_that_comes_free_anyway_spares_the_victims() {
    let mut bench = Bench::preempting(3, "PREEMPT_AFTER=0");
    bench.start_at(0, "-q long.q -l gpu=1 -t 1-9");
    bench.end_task(1, 1, 0);
    assert_eq!(bench.start_at(1, "-q short.q -l gpu=1"), [2], "the older job's next task is not started");
    bench.ok(deletion("1.2"));
    bench.start_at(2, "-q short.q -l gpu=1");
    assert_eq!(bench.victims(), [0; 0], "one task is ending already");
    bench.end_task(1, 2, 1);
    assert_eq!(bench.pass(), [3]);
}

#[test]
fn one_victim_may_make_way_for_several_and_one_that_has_just_finished_stays_finished() {
    let mut bench = Bench::preempting(3, "PREEMPT_AFTER=0");
    bench.start_at(0, "-q long.q -l gpu=1");
    bench.start_at(9, "-q long.q -l gpu=2");
    bench.start_at(10, "-q short.q -l gpu=1 -t 1-2");
    assert_eq!(bench.victims(), [2]);
    bench.end(2, |_| {});
    assert_eq!(bench.pass(), [3, 3]);
    assert_eq!(bench.fates(2), ["1:Done"]);
}

#[test]
fn the_victim_is_the_one_on_a_suitable_card() {
    let mut bench = Bench::preempting(2, "PREEMPT_AFTER=0");
    let card =
        |(number, model): (u32, &str)| crate::model::gpu::Gpu { number, model: model.into(), ..Default::default() };
    let gpus = crate::sys::gpus::Discovered { ids: Vec::new(), inventory: [(0, "A100"), (1, "T4")].map(card).into() };
    bench.spool.set_own_gpus(crate::state::FoundGpus { gpus, tool: None, mask: None }).unwrap();
    bench.start_at(0, "-q long.q -l gpu_model=A100");
    bench.start_at(9, "-q long.q -l gpu=1");
    bench.start_at(10, "-q short.q -l gpu_model=A100");
    assert_eq!(bench.victims(), [1]);
}

#[test]
fn nobody_is_pushed_out_for_a_job_that_a_reservation_would_stop_after_the_grace_time() {
    let mut bench = Bench::preempting(1, "PREEMPT_AFTER=1m");
    bench.start_at(0, "-q long.q -l gpu=1,h_rt=500 -notify");
    bench.reserve_in(1000, "-l gpu=1");
    bench.start_at(60, "-q short.q -l gpu=1,h_rt=850");
    assert_eq!(bench.victims(), [0; 0]);
    bench.submit_as("ann", "-q short.q -l gpu=1,h_rt=800");
    let said = crate::render::native::dispatched(&bench.ok(request::Dispatch));
    assert!(said.starts_with("pre-empted job 1 for job 3\n"), "{said}");
}

#[test]
fn a_short_queues_limit_keeps_a_promise_from_slipping() {
    let mut bench = Bench::preempting(2, "");
    bench.ok(edit(Kind::Scheduler, GLOBAL, "max_reservation", "8"));
    bench.ok(edit(Kind::Queue, "short.q", "h_rt", "600"));
    bench.start_at(0, "-q short.q -l gpu=1");
    bench.start_at(1, "-q long.q -l gpu=2 -R y");
    assert_eq!(bench.start_at(2, "-q long.q -l gpu=1,h_rt=9000"), [0; 0]);
    assert_eq!(bench.start_at(3, "-q long.q -l gpu=1,h_rt=100"), [4]);
}

#[test]
fn circles_and_unknown_queues_are_refused() {
    let mut bench = Bench::preempting(1, "");
    let mut refusal = |request: request::Configure| match bench.ask(request) {
        Response::Refused(refused) => refused.reason,
        other => panic!("{other:?}"),
    };
    for (params, cause) in [
        ("PREEMPT.all.q=short.q,PREEMPT.short.q=long.q,PREEMPT.long.q=short.q", "circle: short.q > long.q > short.q"),
        ("PREEMPT.all.q=all.q", "circle: all.q > all.q"),
        ("PREEMPT.short.q=lnog.q", "\"lnog.q\" does not exist"),
        ("PREEMPT_AFTER=soon", "takes seconds"),
        ("PREEMPT=long.q", "is no setting"),
    ] {
        let reason = refusal(edit(Kind::Scheduler, GLOBAL, "params", params));
        assert!(reason.contains(cause), "{reason}");
    }
    assert!(
        refusal(request::Configure(Change::Remove(Kind::Queue, vec!["long.q".into()]))).contains("still referenced")
    );
}
