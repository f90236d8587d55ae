//! Placement by the cache, on hosts with one domain of 32 MiB.

use super::{Bench, edit, set_clock, submission};
use crate::model::cache::{Domain, Footprint, Hardware, Sampled, Sampling};
use crate::model::config::Kind;
use crate::model::ids::JobId;
use crate::protocol::{Change, request};
use crate::state::explores;

/// A job named `m20x` takes 20 MiB. One runs on `n0`, and the other hosts are idle.
fn with_hosts(hosts: usize) -> Bench {
    let mut bench = Bench::with_slots(8);
    let names: Vec<_> = (0..hosts).map(|at| format!("n{at}")).collect();
    names.iter().for_each(|name| _ = bench.ok(request::Configure(Change::AddLocalHost(name.clone()))));
    bench.ok(edit(Kind::Queue, "all.q", "hostlist", &names.join(" ")));
    bench.ok(request::SetSampling(Some(Sampling::default())));
    let hardware =
        Hardware { model: "model".to_owned(), domains: vec![Domain { id: 0, mebibytes: 32.0, cores: Vec::new() }] };
    crate::ops::take_cache_sample(&mut bench.spool, Sampled::Found(hardware, String::new())).unwrap();
    let footprint =
        |(size, bandwidth)| (format!("ann/NONE/m{size}x/1"), Footprint { occupancy: f64::from(size), bandwidth });
    bench.ok(request::SetFootprints([(1, 500.0), (8, 0.0), (16, 0.0), (20, 100.0), (40, 0.0)].map(footprint).into()));
    assert_eq!(bench.place("-N m20x -l h=n0").as_deref(), Some("n0"));
    bench
}

impl Bench {
    /// Returns the host on which the job starts at once, if it does.
    fn place(&mut self, options: &str) -> Option<String> {
        while explores(JobId(self.spool.header.last_job().0 + 1)) {
            self.ok(submission("-h"));
        }
        self.submit_as("ann", options);
        self.pass();
        self.spool.runs.of(self.spool.header.last_job()).next().map(|run| run.grant.master.instance.host.clone())
    }
}

#[test]
fn a_job_goes_where_it_fits_and_among_those_where_bandwidth_is_least() {
    assert_eq!(with_hosts(1).place("-N m8x7").as_deref(), Some("n0"));
    let mut bench = with_hosts(3);
    let hosts = ["-N m1x -l h=n1", "-N m40x", "-N m8x", "-N m16x"].map(|options| bench.place(options).unwrap());
    assert_eq!(hosts, ["n1", "n2", "n0", "n1"]);
}

#[test]
fn a_job_that_fits_nowhere_waits_five_minutes_and_says_why() {
    let mut bench = with_hosts(1);
    assert_eq!(bench.place("-N m16x"), None);
    let job = bench.spool.header.last_job();
    set_clock(299);
    bench.restart();
    assert!(bench.place("-N m8x").is_some() && bench.spool.runs.of(job).next().is_none());
    let found = bench.ok(request::Describe(vec!["m16x".into()]));
    assert!(found.jobs[0].reasons[0].starts_with("waits for room for its expected 16.0 MiB of cache, until"));
    set_clock(300);
    assert_eq!(bench.pass(), [job.0]);
}

#[test]
fn jobs_that_cannot_wait_take_the_least_overflow() {
    let mut bench = with_hosts(2);
    let hosts = ["-N m40x", "-N m16x -now y", "-N m16x -R y", "-N m16x -R y", "-N unknown"]
        .map(|options| bench.place(options).unwrap());
    assert_eq!(hosts, ["n1", "n0", "n0", "n1", "n0"]);
}

#[test]
fn one_job_in_twenty_ignores_the_estimates() {
    assert!((450..550).contains(&(1..=10_000).filter(|id| explores(JobId(*id))).count()));
    let mut bench = with_hosts(1);
    bench.spool.header.use_job_numbers_through(JobId((100..).find(|id| explores(JobId(id + 1))).unwrap()));
    bench.submit_as("ann", "-N m16x");
    assert_eq!(bench.pass().len(), 1);
}
