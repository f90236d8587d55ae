//! A week of a lab's server: six users on eight GPUs, under the settings that the manual gives.

use fastrand::Rng;
use foldhash::HashMap;

use super::{Bench, START, edit, set_clock};
use crate::model::config::{GLOBAL, Kind};
use crate::model::ids::RunId;
use crate::model::run::Status;

const HOUR: i64 = 3600;
const WEEK: i64 = 7 * 24 * HOUR;
/// The queue's `notify` time.
const GRACE: i64 = 60;
const TARGETS: [(&str, f64); 6] =
    [("ann", 30.0), ("bob", 20.0), ("cy", 20.0), ("di", 10.0), ("ed", 10.0), ("flo", 10.0)];
/// Each user keeps so many long jobs submitted, which is more than any target allows for.
const BACKLOG: usize = 3;

struct Work {
    user: usize,
    gpus: i64,
    /// In seconds. A job saves its state when it is warned.
    left: i64,
    is_urgent: bool,
    waiting_since: i64,
}

#[derive(Debug, Default)]
struct Week {
    gpu_hours: [f64; 6],
    urgent_waits: Vec<i64>,
    longest_wait: i64,
    preemptions: u32,
}

struct Lab {
    bench: Bench,
    random: Rng,
    now: i64,
    jobs: HashMap<u32, Work>,
    /// When each run has started, and when it will end.
    runs: HashMap<RunId, (i64, i64)>,
    week: Week,
}

impl Lab {
    fn new(seed: u64) -> Lab {
        let targets = TARGETS.map(|(user, share)| format!("FSTARGET.user.{user}={share}")).join(",");
        let params = format!("FSPOLICY=DEDICATEDPS%,FSCHARGE.gpu=8,FSDEPTH=14,FSWEIGHT=10,PREEMPT_AFTER=0,{targets}");
        let mut bench = Bench::preempting(8, &params);
        bench.ok(edit(Kind::Scheduler, GLOBAL, "max_reservation", "32"));
        bench.ok(edit(Kind::Scheduler, GLOBAL, "weight_waiting_time", "1"));
        bench.ok(edit(Kind::Scheduler, GLOBAL, "weight_urgency", "1"));
        bench.ok(edit(Kind::Queue, "short.q", "h_rt", "1:0:0"));
        let (jobs, runs, week) = Default::default();
        Lab { bench, random: Rng::with_seed(seed), now: 0, jobs, runs, week }
    }

    fn submit(&mut self, user: usize, is_urgent: bool) {
        let (gpus, left, options) = if is_urgent {
            (self.random.i64(1..=2), self.random.i64(300..1800), "-q short.q")
        } else {
            (
                [1, 1, 1, 2, 2, 4][self.random.usize(..6)],
                self.random.i64(HOUR / 2..6 * HOUR),
                "-q long.q -notify -R y -l h_rt=6:0:0",
            )
        };
        self.bench.submit_as(TARGETS[user].0, &format!("{options} -l gpu={gpus}"));
        let work = Work { user, gpus, left, is_urgent, waiting_since: self.now };
        self.jobs.insert(self.bench.spool.header.last_job().0, work);
    }

    fn end_due_runs(&mut self) {
        let mut due = Vec::from_iter(self.runs.extract_if(|_, (_, end)| *end <= self.now));
        due.sort();
        for (run, (started, _)) in due {
            let work = self.jobs.get_mut(&run.job.0).unwrap();
            self.week.gpu_hours[work.user] += (work.gpus * (self.now - started)) as f64 / HOUR as f64;
            let is_preempted = self.bench.spool.runs.get(run).unwrap().is_preempted();
            (work.left, work.waiting_since) = ((work.left - (self.now - started)).max(1), self.now);
            self.week.preemptions += u32::from(is_preempted);
            self.bench.end_run(run, |exit| exit.status = if is_preempted { Status::KILLED } else { Status::Exited(0) });
            if !is_preempted {
                self.jobs.remove(&run.job.0);
            }
        }
    }

    /// Every victim takes its whole grace time.
    fn pass(&mut self) {
        self.bench.pass();
        for run in self.bench.spool.runs.iter() {
            let (work, week) = (&self.jobs[&run.id.job.0], &mut self.week);
            let (_, end) = self.runs.entry(run.id).or_insert_with(|| {
                assert_eq!(run.started.seconds(), START + self.now);
                week.longest_wait = week.longest_wait.max(self.now - work.waiting_since);
                week.urgent_waits.extend(work.is_urgent.then_some(self.now - work.waiting_since));
                (self.now, self.now + work.left)
            });
            if run.is_preempted() {
                *end = (*end).min(self.now + GRACE);
            }
        }
    }

    fn live_through_a_week(mut self) -> Week {
        let mut next_urgent = HOUR;
        while self.now < WEEK {
            set_clock(self.now);
            self.end_due_runs();
            for user in 0..TARGETS.len() {
                while self.jobs.values().filter(|work| work.user == user && !work.is_urgent).count() < BACKLOG {
                    self.submit(user, false);
                }
            }
            if self.now == next_urgent {
                let user = self.random.usize(..TARGETS.len());
                self.submit(user, true);
                next_urgent += self.random.i64(HOUR / 4..3 * HOUR);
            }
            self.pass();
            self.now = self.runs.values().map(|(_, end)| *end).fold(next_urgent, i64::min);
        }
        for (job, work) in &self.jobs {
            match self.runs.iter().find(|(run, _)| run.job.0 == *job) {
                Some((_, (started, _))) => {
                    self.week.gpu_hours[work.user] += (work.gpus * (WEEK - started)) as f64 / HOUR as f64
                }
                None => self.week.longest_wait = self.week.longest_wait.max(WEEK - work.waiting_since),
            }
        }
        self.week
    }
}

/// `--nocapture` shows the figures, and `QSPOOL_TEST_WEEKS` asks for more seeds.
#[test]
fn urgent_jobs_start_in_time_nobody_starves_and_gpu_hours_meet_their_targets() {
    for seed in 0..std::env::var("QSPOOL_TEST_WEEKS").map_or(1, |weeks| weeks.parse().unwrap()) {
        let Week { gpu_hours, urgent_waits, longest_wait, preemptions } = Lab::new(seed).live_through_a_week();
        let all: f64 = gpu_hours.iter().sum();
        let miss = gpu_hours
            .iter()
            .zip(TARGETS)
            .map(|(hours, (_, target))| (100.0 * hours / all - target).abs())
            .fold(0.0, f64::max);
        let (late, latest) =
            (urgent_waits.iter().filter(|wait| **wait > GRACE).count(), urgent_waits.iter().copied().max().unwrap());
        let (use_of_gpus, longest_wait) = (all / (8 * WEEK / HOUR) as f64, longest_wait as f64 / HOUR as f64);
        println!(
            "seed {seed}: {} urgent jobs, {late} later than the grace time, the latest after {latest} s; {preemptions} pre-emptions; \
             longest wait {longest_wait:.1} h; GPUs {:.1}% busy; worst miss {miss:.2} points",
            urgent_waits.len(),
            100.0 * use_of_gpus
        );
        assert!(urgent_waits.len() > 80 && preemptions > 40 && use_of_gpus > 0.85, "too easy");
        // The backlog of a user with a tenth of the server takes that user a day, so a wait of that order is no starving.
        assert!(late == 0 && longest_wait < 72.0 && miss < 2.0, "seed {seed}");
    }
}
