//! Load values that tell busy cores from waits on a disk, and queues that stand beside exclusive jobs.

use super::{Bench, edit, set_clock, submission};
use crate::model::config::{GLOBAL, Kind, Object};
use crate::model::load::Runnable;
use crate::model::time::Timestamp;
use crate::protocol::{Change, Query, request};
use crate::syntax::config;
use crate::sys::machine;

impl Bench {
    fn add_complex(&mut self, row: &str) {
        self.ok(request::Configure(Change::Add(
            Kind::Complex,
            config::parse(Kind::Complex, row.as_bytes(), "").unwrap().objects,
        )));
    }

    fn alarms_under(&mut self, thresholds: &str) -> Vec<String> {
        self.ok(edit(Kind::Queue, "all.q", "load_thresholds", thresholds));
        let mut listing = self.ok(request::List(Box::new(Query { with_instances: true, ..Query::default() })));
        let view = listing.instances.remove(0);
        assert_eq!(view.condition.is_empty(), view.explanations.is_empty());
        view.explanations.into_iter().map(|(_, why)| why).collect()
    }
}

#[test]
fn runnable_threads_are_averaged_over_a_minute() {
    let idle = Runnable::after(None, 0.0, Timestamp(0));
    let busy =
        (1..=60).fold(idle, |earlier, second| Runnable::after(Some(earlier), 8.0, Timestamp::from_seconds(second)));
    assert_eq!(format!("{:.3}", busy.average), "5.057");
}

#[test]
fn waits_on_a_disk_raise_the_load_average_and_not_the_runnable_one() {
    let (mut bench, cores) = (Bench::with_slots(1), f64::from(machine::processors()));
    // For each 8 cores, 8 threads compute and 12 cannot be interrupted.
    bench.fake_proc("loadavg", &format!("{0} {0} {0} 9/300 1\n", cores * 20.0 / 8.0));
    bench.fake_proc("stat", &format!("procs_running {}\nprocs_blocked 12\n", cores + 1.0));
    bench.add_complex("np_load_runnable nlr DOUBLE >= NO NO 0 0");
    set_clock(60);
    assert_eq!(bench.alarms_under("np_load_avg=1.75"), ["alarm hl:np_load_avg=2.500000 load-threshold=1.75"]);
    assert!(bench.alarms_under("np_load_runnable=1.75").is_empty());
    assert_eq!(bench.alarms_under("np_load_runnable=1"), ["alarm hl:np_load_runnable=1.000000 load-threshold=1"]);
}

#[test]
fn pressure_that_cannot_be_read_raises_the_alarm() {
    let mut bench = Bench::with_slots(1);
    bench.fake_proc(
        "pressure/io",
        "some avg10=1.27 avg60=1.65 avg300=1.23 total=8994513\nfull avg10=0.00 avg60=0.40 avg300=0.00 total=9\n",
    );
    ["psi_io_some", "psi_io_full", "psi_cpu_some"]
        .iter()
        .for_each(|name| bench.add_complex(&format!("{name} {name} DOUBLE >= NO NO 0 0")));
    assert_eq!(bench.alarms_under("psi_io_some=1,psi_io_full=1"), ["alarm hl:psi_io_some=1.650000 load-threshold=1"]);
    assert_eq!(bench.alarms_under("psi_cpu_some=50"), ["error: no complex attribute for threshold psi_cpu_some"]);
}

#[test]
fn an_exempt_queue_stands_beside_exclusive_jobs() {
    let (exclusive, login, batch) = ("-q all.q -l exclusive", "-q login.q", "-q all.q");
    let started = |settings: &str, jobs: &[&str]| {
        let mut bench = Bench::with_slots(4);
        let host = bench.spool.header.host().to_owned();
        bench.add_complex("exclusive excl BOOL EXCL YES YES 0 0");
        bench.ok(edit(Kind::Host, &host, "complex_values", "exclusive=true"));
        let queue = Object::named("login.q").with("hostlist", host).with("load_thresholds", "NONE");
        bench.ok(request::Configure(Change::Add(Kind::Queue, vec![queue])));
        bench.ok(edit(Kind::Settings, GLOBAL, "qmaster_params", settings));
        let submit = |options: &&str| {
            bench.ok(submission(options));
            bench.pass()
        };
        jobs.iter().flat_map(submit).collect::<Vec<_>>()
    };
    let exempt = "EXCLUSIVE_EXEMPT_QUEUES=other.q:login.q";
    assert_eq!(started(exempt, &[exclusive, login, batch]), [1, 2]);
    assert_eq!(started(exempt, &[login, exclusive]), [1, 2]);
    assert_eq!(started(exempt, &["-q login.q -l exclusive", login]), [2]);
    assert_eq!(started("NONE", &[exclusive, login]), [1]);
}
