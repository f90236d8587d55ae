//! The counters, along one worked timeline.

use serde_json::{Value, json};

use super::{Bench, edit, set_clock, submission};
use crate::model::config::{GLOBAL, Kind};
use crate::model::ids::JobId;
use crate::model::run::{Cause, Fault, Status};
use crate::model::statistics::Reading;
use crate::protocol::{Action, Command, Response, Subject, request};
use crate::render::statistics::figures;

impl Bench {
    fn read_at(&mut self, second: i64, is_scrape: bool) -> Reading {
        set_clock(second);
        let view = self.ok(request::Statistics { is_scrape });
        view.reading
    }

    fn set_window(&mut self, settings: &str) -> Response {
        self.ask(edit(Kind::Settings, GLOBAL, "qmaster_params", settings))
    }

    fn set_slots_at(&mut self, second: i64, slots: &str) -> Vec<u32> {
        set_clock(second);
        self.ok(edit(Kind::Queue, "all.q", "slots", slots));
        self.pass()
    }
}

/// The span, each counter as `recent/lifetime`, and the time since the last reading.
fn row(reading: &Reading) -> String {
    let cells = reading.recent.0.iter().zip(reading.lifetime.0).map(|(recent, all)| format!("{recent}/{all}"));
    format!("{} {} {}", reading.recent_age, cells.collect::<Vec<_>>().join(" "), reading.since_last)
}

#[track_caller]
fn assert_figures(reading: &Reading, has_old_names: bool, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        let actual = figures(reading, has_old_names)[name].as_f64().unwrap();
        assert!((actual - value.as_f64().unwrap()).abs() <= actual * 1e-3, "{name} is {actual}");
    }
}

#[test]
fn the_worked_timeline_holds_through_restarts() {
    let mut bench = Bench::with_slots(0);
    bench.set_window("STATISTICS_WINDOW_SECONDS=600");
    let check = |bench: &mut Bench, second, expected: &str| {
        bench.restart();
        let reading = bench.read_at(second, false);
        assert_eq!(row(&reading), expected, "at {second}");
        reading
    };
    let first = check(&mut bench, 0, "0 0/0 0/0 0/0 0/0 0/0 0/0 0/0 0");
    assert_figures(&first, false, json!({"JobStartRate": 0, "MeanTimeToStart": 0}));
    set_clock(10);
    bench.ok(submission("-t 1-3"));
    assert_eq!(bench.set_slots_at(30, "1"), [1]);
    let early = check(&mut bench, 100, "100 3/3 1/1 0/0 0/0 0/0 20/20 0/0 100");
    assert_figures(
        &early,
        false,
        json!({"JobSubmissionRate": 0.03, "JobStartRate": 0.01, "MeanTimeToStart": 20, "MeanRunningTime": 0}),
    );
    bench.set_slots_at(250, "2");
    set_clock(430);
    bench.end(1, |exit| exit.status = Status::Exited(3));
    set_clock(500);
    bench.ok(submission("-h"));
    bench.read_at(550, true);
    check(&mut bench, 599, "599 4/4 2/2 1/1 1/1 0/0 260/260 400/400 499");
    check(&mut bench, 600, "600 1/4 1/2 1/1 1/1 0/0 240/260 400/400 1");
    bench.set_slots_at(610, "2");
    set_clock(650);
    bench.end(1, |exit| exit.status = Status::KILLED);
    set_clock(700);
    bench.end(1, |exit| (exit.began, exit.fault) = (None, Some(Fault::new(Cause::Prolog, ""))));
    let clear = Command { action: Action::ClearError, subject: Subject::Queues, names: vec!["all.q".to_owned()] };
    bench.ok(request::Control { commands: vec![clear], force: false });
    assert_eq!(bench.set_slots_at(720, "2"), [1]);
    let busy = check(&mut bench, 799, "600 1/4 2/3 3/3 1/1 1/1 840/860 400/400 199");
    assert_figures(
        &busy,
        true,
        json!({"JobStartRate": 0.003333, "JobCompletionRate": 0.001667, "MeanTimeToStart": 420,
        "MeanRunningTime": 400, "JobsSubmitted": 1, "JobsSubmittedCumulative": 4, "ShadowExceptions": 1, "UpdateTime": 199}),
    );
    assert_figures(&busy, false, json!({"JobsSubmitted": 4, "RecentJobsSubmitted": 1, "RecentWindowMax": 600}));
    check(&mut bench, 800, "600 1/4 1/3 3/3 1/1 1/1 600/860 400/400 1");
    set_clock(900);
    bench.end(1, |_| {});
    set_clock(950);
    bench.ok(request::Delete { jobs: JobId(2).into(), force: false });
    check(&mut bench, 1000, "600 0/4 1/3 3/4 1/2 1/1 600/860 180/580 200");
    check(&mut bench, 1399, "600 0/4 0/3 1/4 1/2 0/1 0/860 180/580 399");
    let last = check(&mut bench, 5000, "600 0/4 0/3 0/4 0/2 0/1 0/860 0/580 3601");
    assert_figures(
        &last,
        false,
        json!({"MeanTimeToStart": 0, "MeanTimeToStartCumulative": 286.667, "MeanRunningTimeCumulative": 290}),
    );
}

#[test]
fn the_failed_code_decides_how_an_end_counts() {
    let fault = |cause| (Status::Exited(0), Some(Fault::new(cause, "")));
    let ends = [
        (Status::Exited(99), None),
        (Status::Exited(100), None),
        fault(Cause::Limit),
        fault(Cause::Streams),
        fault(Cause::Lost),
    ];
    let counts = ends.map(|end| {
        let mut bench = Bench::with_slots(1);
        bench.ok(submission(""));
        bench.pass();
        bench.end(1, |exit| (exit.status, exit.fault) = end);
        bench.read_at(0, false).lifetime.0[2..5].to_vec()
    });
    assert_eq!(counts, [[1, 0, 0], [1, 0, 0], [1, 0, 0], [1, 0, 1], [1, 0, 1]]);
}

#[test]
fn a_step_back_moves_nothing_a_new_window_empties_the_ring_and_a_reset_all() {
    let mut bench = Bench::with_slots(0);
    set_clock(300);
    bench.ok(submission(""));
    assert_eq!(row(&bench.read_at(-5000, false)), "300 1/1 0/0 0/0 0/0 0/0 0/0 0/0 300");
    for bad in [
        "STATISTICS_WINDOW_QUANTUM=0",
        "STATISTICS_WINDOW_SECONDS=199",
        "STATISTICS_WINDOW_SECONDS=10001,STATISTICS_WINDOW_QUANTUM=1",
    ] {
        assert!(matches!(bench.set_window(bad), Response::Refused(_)), "{bad}");
    }
    set_clock(400);
    bench.set_window("WINDOWED_STAT_WIDTH=9000,STATISTICS_WINDOW_SECONDS=250,STATISTICS_WINDOW_QUANTUM=100");
    let changed = bench.read_at(450, false);
    assert_eq!((changed.window, row(&changed).as_str()), (200, "50 0/1 0/0 0/0 0/0 0/0 0/0 0/0 150"));
    bench.ok(request::ResetStatistics);
    assert_eq!(row(&bench.read_at(460, false)), "10 0/0 0/0 0/0 0/0 0/0 0/0 0/0 10");
}
