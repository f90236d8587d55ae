//! Fair share: what is charged, how it ages, and what it does to the order of jobs.

use super::{Bench, edit, set_clock};
use crate::model::config::{GLOBAL, Kind, Object};
use crate::model::fair_share::{Holder, Position};
use crate::model::ids::JobId;
use crate::model::selection::JobName;
use crate::protocol::{Action, Change, Command, Query, Response, States, Subject, request};

const HOUR: i64 = 3600;

impl Bench {
    fn sharing(slots: u32, params: &str) -> Bench {
        let mut bench = Bench::with_slots(slots);
        bench.set_params(params);
        bench
    }

    fn set_params(&mut self, params: &str) {
        self.ok(edit(Kind::Scheduler, GLOBAL, "params", params));
    }

    fn position(&mut self, user: &str) -> Position {
        let views = self.ok(request::Shares).unwrap();
        let view = views.into_iter().find(|view| view.holder == Holder::User && view.name == user);
        view.map_or(Position { usage: 0.0, share: 0.0, target: None, delta: 0.0 }, |view| view.position)
    }

    fn usage_at(&mut self, second: i64, user: &str) -> f64 {
        set_clock(second);
        (self.position(user).usage * 1e3).round() / 1e3
    }

    fn start_as(&mut self, user: &str, second: i64, options: &str) -> u32 {
        set_clock(second);
        self.submit_as(user, options);
        self.pass()[0]
    }

    fn occupy(&mut self, user: &str, from: i64, until: i64, options: &str) {
        let job = self.start_as(user, from, options);
        set_clock(until);
        self.end(job, |_| {});
    }

    /// Hosts of these cores and gibibytes, in place of this machine.
    fn with_hosts(params: &str, hosts: &[(f64, f64)]) -> Bench {
        let mut bench = Bench::sharing(8, params);
        bench.fake_proc("meminfo", "MemTotal: 1024 kB\n");
        let scale = |(cores, memory): (f64, f64)| {
            format!("num_proc={},mem_total={}", cores / f64::from(crate::sys::machine::processors()), memory * 1024.0)
        };
        for (name, size) in hosts.iter().enumerate().map(|(at, size)| (format!("n{at}"), *size)) {
            bench.ok(request::Configure(Change::AddLocalHost(name.clone())));
            bench.ok(edit(Kind::Host, &name, "load_scaling", &scale(size)));
        }
        let own = bench.spool.header.host().to_owned();
        bench.ok(edit(Kind::Host, &own, "load_scaling", &scale((0.0, 0.0))));
        bench
    }
}

#[test]
fn each_policy_charges_what_it_names() {
    let jobs = [("", 0.0), ("-pe smp 4", 0.0), ("-pe smp 4 -l h_vmem=8G", 3600.0)];
    let charges = ["DEDICATEDPS", "DEDICATEDPES", "UTILIZEDPS"].map(|policy| {
        jobs.map(|(options, cpu)| {
            let mut bench = Bench::with_hosts(&format!("FSPOLICY={policy}"), &[(8.0, 32.0)]);
            let job = bench.start_as("ann", 0, &format!("-l h=n0 {options}"));
            set_clock(HOUR);
            bench.end(job, |exit| exit.usage.user_time = cpu);
            bench.usage_at(2 * HOUR, "ann")
        })
    });
    assert_eq!(charges, [[3600.0, 14_400.0, 14_400.0], [3600.0, 14_400.0, 28_800.0], [0.0, 0.0, 3600.0]]);
}

#[test]
fn memory_is_worth_processors_of_its_host_or_of_the_cluster() {
    let (unlike, alike, many) = ([(8.0, 32.0), (8.0, 96.0)], [(8.0, 32.0); 2], [(4.0, 1.0); 100]);
    for (hosts, options, expected) in [
        (&unlike[..], "-pe smp 4 -l h=n0,h_vmem=8G", [8.0, 4.0]),
        (&unlike, "-l h=n1,h_vmem=48G", [4.0, 6.0]),
        (&alike, "-pe smp 4 -l h=n0,h_vmem=8G", [8.0, 8.0]),
        (&many, "-pe smp 2 -l h=n0,h_vmem=384M", [3.0, 3.0]),
    ] {
        let mut bench = Bench::with_hosts("NONE", hosts);
        let charges = [("HOST", 0), ("CLUSTER", 1)].map(|(scope, second)| {
            bench.set_params(&format!("FSPOLICY=DEDICATEDPES,FSPESCOPE={scope}"));
            bench.occupy(scope, second, second + 1, options);
            bench.usage_at(second + 1, scope)
        });
        assert_eq!(charges, expected, "{options}");
    }
}

#[test]
fn windows_decay_and_age_while_idle() {
    let mut bench = Bench::sharing(2, "FSPOLICY=DEDICATEDPS,FSINTERVAL=400,FSDEPTH=4,FSDECAY=0.5");
    for (window, [first, second]) in (0..).step_by(400).zip([[160, 0], [80, 120], [0, 200], [40, 60]]) {
        bench.occupy("u1", window, window + first, "");
        bench.occupy("u2", window + first, window + first + second, "");
    }
    let mut standing =
        |second| ["u1", "u2"].map(|user| (bench.usage_at(second, user), (bench.position(user).share * 100.0).round()));
    assert_eq!(standing(1599), [(80.0, 2963.0), (190.0, 7037.0)]);
    assert_eq!(standing(1600), [(30.0, 2400.0), (95.0, 7600.0)]);
    assert_eq!(standing(2800), [(0.0, 0.0); 2]);
}

#[test]
fn a_running_job_is_charged_up_to_now_across_boundaries_restarts_and_steps_of_the_clock() {
    let mut bench = Bench::sharing(4, "FSPOLICY=DEDICATEDPS,FSDECAY=0.5");
    let job = bench.start_as("ann", 11 * HOUR + 1800, "-pe smp 4");
    assert_eq!(bench.usage_at(12 * HOUR + 900, "ann"), 7200.0 / 2.0 + 3600.0);
    assert_eq!(bench.usage_at(HOUR, "ann"), 7200.0 / 2.0 + 3600.0);
    set_clock(13 * HOUR);
    bench.restart();
    bench.usage_at(14 * HOUR, "ann");
    bench.end(job, |exit| exit.ended.0 -= (HOUR + 900) * 1000);
    assert_eq!(bench.usage_at(15 * HOUR, "ann"), 7200.0 / 2.0 + 10_800.0);
    bench.set_params("FSPOLICY=DEDICATEDPS,FSDECAY=0.5,FSINTERVAL=24:0:0");
    assert_eq!(bench.usage_at(16 * HOUR, "ann"), 18_000.0);
}

#[test]
fn only_a_suspension_that_takes_the_cores_away_is_free() {
    let mut bench = Bench::sharing(1, "FSPOLICY=DEDICATEDPS");
    bench.start_as("ann", 0, "");
    let steps = [
        (10, Action::Suspend, "1"),
        (20, Action::Unsuspend, "1"),
        (30, Action::Suspend, "all.q"),
        (100, Action::Unsuspend, "all.q"),
    ];
    for (second, action, name) in steps {
        set_clock(second);
        bench.restart();
        bench.ok(request::Control {
            commands: vec![Command { action, subject: Subject::Either, names: vec![name.to_owned()] }],
            force: false,
        });
    }
    assert_eq!(bench.usage_at(105, "ann"), 35.0);
}

/// Ann has a share of 24, and her project one of 76.
fn with_shares() -> Bench {
    let mut bench = Bench::sharing(1, "FSPOLICY=DEDICATEDPS");
    bench.ok(request::Configure(Change::Add(Kind::Project, vec![Object::named("lab")])));
    bench.occupy("ann", 0, 24, "");
    bench.occupy("bob", 24, 100, "-P lab");
    bench
}

#[test]
fn targets_floors_and_ceilings_give_their_deltas() {
    let mut bench = with_shares();
    let mut delta = |policy: &str, target: &str| {
        bench.set_params(&format!("FSPOLICY={policy},FSTARGET.user.bob=1,FSTARGET.user.DEFAULT={target}"));
        bench.position("ann").delta.round()
    };
    let targets = ["40", "20", "40+", "20+", "40-", "20-", "20%", "7200^"];
    assert_eq!(targets.map(|target| delta("DEDICATEDPS", target)), [16.0, -4.0, 16.0, 0.0, 0.0, -4.0, 0.0, 0.0]);
    assert_eq!(["40", "20"].map(|target| delta("DEDICATEDPS%", target)), [40.0, -20.0]);
}

#[test]
fn weighted_deltas_are_added_to_the_priority() {
    let mut bench = with_shares();
    bench.submit_as("ann", "-P lab");
    let policy = "FSPOLICY=DEDICATEDPS,FSTARGET.user.ann=40,FSTARGET.project.lab=50,FSPROJECTWEIGHT=0.5";
    let [plain, raised, capped] = ["NONE", policy, &format!("{policy},FSCAP=2,FSWEIGHT=10")].map(|params| {
        bench.set_params(params);
        let query = Query { users: vec!["*".to_owned()], states: States::live(), ..Query::default() };
        let listing = bench.ok(request::List(Box::new(query)));
        (listing.rows[0].priority * 1e5).round()
    });
    assert_eq!((raised - plain, capped - plain), (3000.0, 20_000.0));
}

#[test]
fn a_hard_cap_stops_dispatch_and_one_in_percent_only_while_others_wait() {
    let mut bench = with_shares();
    bench.set_params("FSPOLICY=DEDICATEDPS,FSTARGET.user.ann=24^");
    bench.submit_as("ann", "");
    assert!(bench.pass().is_empty());
    let found = bench.ok(request::Describe(vec![JobName::Number(JobId(3))]));
    assert_eq!(*found.jobs[0].reasons, ["cannot run because user \"ann\" has reached its fair-share cap of 24^"]);
    bench.set_params("FSPOLICY=DEDICATEDPS,FSTARGET.user.ann=20%");
    bench.submit_as("bob", "");
    assert_eq!(bench.pass(), [4]);
    bench.end(4, |_| {});
    assert_eq!(bench.pass(), [3]);
}

#[test]
fn caps_in_percent_never_make_everybody_wait() {
    let mut bench = with_shares();
    bench.set_params("FSPOLICY=DEDICATEDPS,FSTARGET.user.DEFAULT=10%");
    bench.submit_as("bob", "");
    bench.submit_as("ann", "");
    assert_eq!(bench.pass(), [4], "both are capped, and Ann less far");
    bench.end(4, |_| {});
    assert_eq!(bench.pass(), [3]);
    bench.end(3, |_| {});
    bench.submit_as("cy", "-pe smp 999");
    bench.submit_as("bob", "");
    assert_eq!(bench.pass(), [6], "Cy's job can never run");
    bench.end(6, |_| {});
    bench.submit_as("cy", "-t 1-999 -tcon y");
    bench.submit_as("bob", "");
    assert_eq!(bench.pass(), [8], "nor can Cy's array");
    bench.end(8, |_| {});
    bench.reserve_in(600, "");
    bench.submit_as("cy", "");
    bench.submit_as("bob", "-l h_rt=60");
    assert_eq!(bench.pass(), [10], "Cy's job would run into the reservation");
}

#[test]
fn consumables_count_as_slots() {
    let mut bench = Bench::with_slots(8);
    let host = bench.spool.header.host().to_owned();
    bench.ok(edit(Kind::Host, &host, "complex_values", "gpu=4(0 1 2 3)"));
    bench.set_params("FSPOLICY=DEDICATEDPS");
    bench.start_as("ann", 0, "-l gpu=2,mem_reserve=1M -pe smp 3");
    let (mut second, mut before) = (0, 0.0);
    let policies = [
        ("DEDICATEDPS,FSCHARGE.gpu=8", 19.0),
        ("DEDICATEDPS,FSCHARGE.gpu=1,FSCHARGE.slots=0", 2.0),
        ("DEDICATEDPS,FSCHARGE.mem_reserve=1/512K", 9.0),
        ("UTILIZEDPS,FSCHARGE.gpu=8", 16.0),
        ("DEDICATEDPS", 3.0),
    ];
    for (params, rate) in policies {
        bench.set_params(&format!("FSPOLICY={params}"));
        bench.restart();
        second += 10;
        let usage = bench.usage_at(second, "ann");
        assert_eq!(usage - std::mem::replace(&mut before, usage), 10.0 * rate, "{params}");
    }
}

#[test]
fn a_bad_setting_is_refused_and_changes_nothing() {
    let mut bench = with_shares();
    let bad = [
        "FSPOLICY=X",
        "FSDEPTH=1001",
        "FSDECAY=0",
        "FSINTERVAL=0.5",
        "FSTARGET.user.a=101",
        "FSTARGET.users.a=1",
        "FSDEPHT=2",
        "FSCAP=-1",
        "FSCHARGE.slots=-1",
        "FSCHARGE.slots=1/0",
        "FSCHARGE.nothing=1",
        "FSCHARGE.h_rt=1",
    ];
    for params in bad {
        assert!(matches!(bench.ask(edit(Kind::Scheduler, GLOBAL, "params", params)), Response::Refused(_)), "{params}");
    }
    assert_eq!(bench.position("ann").usage, 24.0);
}

#[test]
fn a_busy_week_delivers_the_targets() {
    let mut bench = Bench::sharing(10, "FSPOLICY=DEDICATEDPS,FSDECAY=0.9,FSTARGET.user.ann=70,FSTARGET.user.bob=30");
    // Left to itself, the order would give Bob's older jobs everything.
    bench.submit_as("bob", "-t 1-9000");
    bench.submit_as("ann", "-t 1-9000");
    let (mut random, mut delivered, mut now) = (fastrand::Rng::with_seed(7), [0, 0], 0);
    let mut ends = std::collections::BTreeSet::new();
    while now < 7 * 24 * HOUR {
        bench.pass();
        for run in
            bench.spool.runs.iter().filter(|run| ends.iter().all(|(_, id)| *id != run.id)).cloned().collect::<Vec<_>>()
        {
            let is_bobs = run.demand.owner == "bob";
            let length = random.i64(600..2 * HOUR) * if is_bobs { 2 } else { 1 };
            delivered[usize::from(is_bobs)] += length.min(7 * 24 * HOUR - now);
            ends.insert((now + length, run.id));
        }
        let (end, run) = ends.pop_first().unwrap();
        now = end;
        set_clock(now);
        bench.end_run(run, |_| {});
    }
    let anns = 100.0 * delivered[0] as f64 / (delivered[0] + delivered[1]) as f64;
    println!("Ann got {anns:.2}%");
    assert!((anns - 70.0).abs() < 2.0, "{anns}");
}

#[test]
fn a_quota_on_the_size_of_hosts_does_not_lift_a_cap() {
    let mut bench = with_shares();
    bench.ok(edit(Kind::Queue, "all.q", "slots", "2"));
    bench.ok(request::Configure(Change::AddRule { set: "size".into(), rule: "hosts {*} to slots=2".into() }));
    bench.set_params("FSPOLICY=DEDICATEDPS,FSTARGET.user.bob=50%");
    let first = bench.start_as("bob", 100, "");
    bench.submit_as("ann", "-pe smp 2");
    bench.submit_as("bob", "");
    assert!(bench.pass().is_empty());
    bench.end(first, |_| {});
    assert_eq!(bench.pass(), [first + 1]);
}
