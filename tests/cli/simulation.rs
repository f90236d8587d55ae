//! `qspool simulate` on generated logs, and the expected starts of `list` and `why`.

use std::fmt::Write;

use serde_json::Value;

use crate::cell::{Cell, GATED};
use crate::guides::follow;

const SLOTS: i64 = 32;

#[derive(Clone, Copy)]
struct Job {
    submitted: i64,
    length: i64,
    slots: i64,
    limit: i64,
    user: usize,
}

/// Each user has a habit, and asks for far more time than it takes.
fn workload(seed: u64, count: usize) -> Vec<Job> {
    let (mut random, mut submitted) = (fastrand::Rng::with_seed(seed), 0);
    let job = |_| {
        let user = random.usize(..8);
        let usual = [20, 60, 200, 600, 1500, 3000, 6000, 12_000][user];
        submitted += random.i64(0..2400);
        Job { submitted, length: random.i64(usual / 2..usual * 2), slots: 1 << random.u32(..6), limit: 28_800, user }
    };
    (0..count).map(job).collect()
}

fn standard_log(jobs: &[Job]) -> String {
    let mut text = format!("; UnixStartTime: 1800000000\n; MaxProcs: {SLOTS}\n");
    for (at, Job { submitted, length, slots, limit, user }) in jobs.iter().enumerate() {
        writeln!(text, "{} {submitted} 7 {length} {slots} -1 -1 {slots} {limit} -1 1 {user} 1 -1 -1 -1 -1 -1", at + 1)
            .unwrap();
    }
    text
}

/// EASY as the textbooks have it. Returns each job's wait.
fn textbook_waits(jobs: &[Job]) -> Vec<i64> {
    let (mut waits, mut waiting, mut running, mut next) =
        (vec![0; jobs.len()], Vec::new(), Vec::<(i64, Job)>::new(), 0);
    loop {
        let ends = running.iter().map(|(start, job)| start + job.length);
        let Some(now) = ends.chain(jobs.get(next).map(|job| job.submitted)).min() else { return waits };
        running.retain(|(start, job)| start + job.length > now);
        while jobs.get(next).is_some_and(|job| job.submitted == now) {
            waiting.push(next);
            next += 1;
        }
        let mut reservation = None;
        waiting.retain(|&at| {
            let (job, free) = (jobs[at], SLOTS - running.iter().map(|(_, job)| job.slots).sum::<i64>());
            let held_at = |moment| {
                running.iter().filter(|(start, it)| start + it.limit > moment).map(|(_, it)| it.slots).sum::<i64>()
            };
            if job.slots > free && reservation.is_none() {
                let ends = running.iter().map(|(start, it)| start + it.limit);
                reservation = ends.filter(|end| held_at(*end) + job.slots <= SLOTS).min().map(|end| (end, job.slots));
            }
            let is_in_the_way = |(start, slots)| now + job.limit > start && held_at(start) + job.slots + slots > SLOTS;
            let stays = job.slots > free || reservation.is_some_and(is_in_the_way);
            if !stays {
                waits[at] = now - job.submitted;
                running.push((now, job));
            }
            stays
        });
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn easy_gives_the_textbooks_figures_and_needs_no_spool() {
    let (cell, mut jobs) = (Cell::new(), workload(1, 1000));
    for (at, job) in jobs.iter_mut().enumerate() {
        job.limit = job.length * (1 + at as i64 % 5);
    }
    cell.write("log.swf", standard_log(&jobs));
    let (report, mut waits) =
        (cell.json("qspool simulate log.swf --params BACKFILL=EASY --json"), textbook_waits(&jobs));
    let slowdown = |(job, wait): (&Job, &i64)| ((wait + job.length) as f64 / job.length.max(10) as f64).max(1.0);
    let last_end = jobs.iter().zip(&waits).map(|(job, wait)| job.submitted + wait + job.length).max().unwrap();
    let work: i64 = jobs.iter().map(|job| job.length * job.slots).sum();
    let mean_slowdown = jobs.iter().zip(&waits).map(slowdown).sum::<f64>() / 1000.0;
    waits.sort();
    for (found, expected) in [
        (&report["jobs"], 1000.0),
        (&report["mean_bounded_slowdown"], mean_slowdown),
        (&report["utilisation"], work as f64 / (SLOTS * (last_end - jobs[0].submitted)) as f64),
        (&report["wait_seconds"]["mean"], waits.iter().sum::<i64>() as f64 / 1000.0),
        (&report["wait_seconds"]["p99"], waits[989] as f64),
        (&report["wait_seconds"]["max"], waits[999] as f64),
        (&report["as_logged"]["wait_seconds"]["mean"], 7.0),
    ] {
        assert!((number(found) / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
    }
    assert!(mean_slowdown > 5.0 && !cell.path("root").exists());
}

#[test]
fn learned_gains_a_quarter_and_knows_nothing_of_the_future() {
    let (cell, mut jobs) = (Cell::new(), workload(2, 1000));
    cell.write("log.swf", standard_log(&jobs));
    let slowdown = |method| {
        number(
            &cell.json(&format!("qspool simulate log.swf --params BACKFILL={method} --runs before.csv --json"))["mean_bounded_slowdown"],
        )
    };
    let (easy, learned) = (slowdown("EASY"), slowdown("LEARNED"));
    assert!(learned < 0.75 * easy, "{learned} {easy}");

    // Each job that has not ended by some moment now runs up to its limit. No start until then may change.
    let column = |file: &str, at: usize| {
        Vec::from_iter(cell.read(file).lines().skip(1).map(|line| line.split(',').nth(at).unwrap().to_owned()))
    };
    let (numbers, moment) = (column("before.csv", 1), column("before.csv", 6)[500].clone());
    for (number, _) in numbers.iter().zip(column("before.csv", 7)).filter(|(_, ended)| *ended > moment) {
        jobs[number.parse::<usize>().unwrap() - 1].length = 28_800;
    }
    cell.write("log.swf", standard_log(&jobs));
    cell.ok("qspool simulate log.swf --params BACKFILL=LEARNED --runs after.csv");
    assert_eq!(
        (&column("after.csv", 1)[..500], &column("after.csv", 6)[..500]),
        (&numbers[..500], &column("before.csv", 6)[..500])
    );
    assert_ne!(column("after.csv", 6), column("before.csv", 6));
}

#[test]
fn estimates_are_exact_where_jobs_take_their_limits_and_come_in_order() {
    let (cell, exact) = (Cell::new(), |job: Job| Job { limit: job.length, slots: SLOTS / 2, ..job });
    cell.write("log.swf", standard_log(&Vec::from_iter(workload(3, 200).into_iter().map(exact))));
    let errors = &cell.json("qspool simulate log.swf --estimates --json")["start_estimates"];
    assert!(number(&errors["jobs"]) > 50.0 && number(&errors["median_wait_seconds"]) > 0.0, "{errors}");
    assert_eq!([&errors["unknown"], &errors["p90_error_seconds"]].map(number), [0.0, 0.0]);
}

#[test]
fn a_log_may_be_gzipped_piped_or_saved_on_windows() {
    let cell = Cell::new();
    let log = standard_log(&workload(4, 50));
    cell.write("log.swf", &log);
    cell.write("windows.swf", format!("\u{feff}{}\r\n", log.replace('\n', "\r\n").replace(' ', "\t")));
    let clean = cell.ok("qspool simulate log.swf");
    for other in
        ["gzip <log.swf >log.gz; qspool simulate log.gz", "qspool simulate - <log.swf", "qspool simulate windows.swf"]
    {
        assert_eq!(cell.ok(other), clean, "{other}");
    }
    let damaged = cell.run("echo '51 9 x' >>log.swf; qspool simulate log.swf");
    assert!(
        damaged.out == clean && damaged.err.contains("1 damaged line(s) left out, the first of them line 53"),
        "{damaged:?}"
    );
}

/// Its times are seconds behind one moment.
fn record(job: u32, owner: &str, times: [i64; 3], slots: u32, category: &str) -> String {
    let [submitted, began, ended] = times.map(|second| 1_800_000_000 + second);
    let (zeros, environment, length) = (["0"; 17].join(":"), if slots > 1 { "smp" } else { "NONE" }, ended - began);
    format!(
        "all.q:node:lab:{owner}:job:{job}:sge:0:{submitted}:{began}:{ended}:0:0:{length}:{zeros}:\
         of-{owner}:defaultdepartment:{environment}:{slots}:0:{length}:0:0:{category}:0:NONE:0:0:0\n"
    )
}

/// On two slots: ann's four jobs of 100 s, and then one of bob's.
fn with_accounting() -> Cell {
    let cell = Cell::with_slots(2);
    let of_ann = (1..=4).map(|job| record(job, "ann", [0, 50, 150], 1, "NONE"));
    cell.write("accounting", String::from_iter(of_ann.chain([record(5, "bob", [10, 20, 30], 1, "-l h_rt=60")])));
    cell
}

#[test]
fn a_comparison_names_who_gains_and_who_loses_and_changes_no_spool() {
    let cell = with_accounting();
    let before = cell.ok("qspool config export | tee cap.yaml; qspool events");
    cell.ok("printf 'quotas:\\n  cap:\\n    enabled: true\\n    rules: [\"users {*} to slots=1\"]\\n' >>cap.yaml; cp cap.yaml 'a<&.yaml'");
    let report = cell.json("qspool simulate accounting --compare cap.yaml --json");
    let waits = |side: &str| {
        Vec::from_iter(
            report[side].as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["mean_wait_seconds"])),
        )
    };
    assert_eq!(waits("gains"), ["\"bob\" [190.0,0.0]", "\"of-bob\" [190.0,0.0]"]);
    assert_eq!(waits("losses"), ["\"ann\" [50.0,150.0]", "\"of-ann\" [50.0,150.0]"]);
    assert_eq!(
        [&report, &report["compared"], &report["as_logged"]].map(|it| number(&it["wait_seconds"]["mean"])),
        [78.0, 120.0, 42.0]
    );

    let text = cell.ok("qspool simulate accounting --compare 'a<&.yaml' --plot plot.svg");
    assert!(
        ["Who loses under a<&.yaml", "as logged", "By project", "dependencies"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    let svg = cell.read("plot.svg");
    let drawing = roxmltree::Document::parse(&svg).unwrap();
    let words = Vec::from_iter(drawing.descendants().filter_map(|node| Some(node.text()?.trim())));
    assert!(
        ["Busy slots", "Waiting jobs", "a<&.yaml", "as logged"].iter().all(|word| words.contains(word)),
        "{words:?}"
    );
    assert_eq!(cell.ok("qspool config export; qspool events"), before);
}

#[test]
fn jobs_that_could_never_run_are_counted_with_their_reasons() {
    let cell = with_accounting();
    let more = [(6, 3, "-pe smp 3"), (7, 3, "-l h_rt=5 -pe smp 1-3"), (8, 1, "-q gone.q")];
    cell.write(
        "more",
        String::from_iter(more.map(|(job, slots, category)| record(job, "cy", [0, 0, 1], slots, category))),
    );
    let report = cell.json("qspool simulate accounting more --json");
    assert_eq!(
        [&report["jobs"], &report["never_run"], &report["never_run_reasons"][0]["jobs"]].map(number),
        [5.0, 3.0, 2.0]
    );
    let reason = |at: usize| report["never_run_reasons"][at]["reason"].as_str().unwrap();
    assert!(reason(0).contains("slots=2") && reason(1).contains("unknown queue \"gone.q\""), "{report}");
    assert_eq!(cell.json("QSPOOL_LENIENT=1 qspool simulate accounting more --json")["never_run"], 2);

    let capped = cell.json("qspool simulate accounting --json --params 'FSPOLICY=DEDICATEDPS,FSTARGET.user.ann=0^'");
    assert!(capped["never_run"] == 4 && capped["never_run_reasons"].to_string().contains("cap"), "{capped}");
    let limited = cell.json("qspool config set queues.all.q.h_rt=70 >&2; qspool simulate accounting --json");
    assert_eq!([&limited["killed_at_limit"], &limited["wait_seconds"]["max"]].map(number), [4.0, 130.0]);
}

#[test]
fn a_job_in_a_subordinate_queue_stands_still() {
    let cell = Cell::with_slots(1);
    cell.ok("qspool queue add low.q slots=1; qconf -mattr queue subordinate_list low.q=1 all.q");
    cell.write("log", record(1, "ann", [0, 0, 100], 1, "-q low.q") + &record(2, "bob", [10, 10, 40], 1, "-q all.q"));
    let runs = cell.ok("TZ=UTC qspool simulate log --runs runs.csv >/dev/null; cut -d, -f2,8 runs.csv");
    assert_eq!(runs, "job,ended\n1,2027-01-15T08:02:10+00:00\n2,2027-01-15T08:00:40+00:00\n");
}

#[test]
fn a_period_is_chosen_by_submission() {
    let cell = with_accounting();
    let jobs = |period: &str| cell.json(&format!("qspool simulate accounting --json {period}"))["jobs"].clone();
    assert_eq!([jobs("--since 2027-01-15T08:00:10Z"), jobs("--until 2027-01-15T08:00:10Z")], [1, 4]);
}

#[test]
fn mistakes_are_named() {
    let cell = with_accounting();
    cell.write("log.swf", standard_log(&workload(5, 3)));
    cell.ok("grep -v MaxProcs log.swf >bare.swf; echo words >text; echo 'scheduler: {max_reservation: 1}' >part.yaml");
    for (options, cause) in [
        ("", "nothing to replay"),
        ("nosuch", "No such file"),
        ("text", "holds no"),
        ("bare.swf", "MaxProcs"),
        ("log.swf accounting", "together"),
        ("accounting --until 2020", "no job of this period"),
        ("accounting --since 2021 --until 2020", "before --until"),
        ("accounting --params BACKFILL=SOME", "NONE, EASY or LEARNED"),
        ("accounting --params BAKFILL=EASY", "no parameter BAKFILL"),
        ("accounting --params PREEMPT.all.q=gone.q", "gone.q"),
        ("accounting --compare text", "text"),
        ("accounting --config part.yaml", "has no queue"),
        ("--plot accounting log.swf", "ends in .svg"),
    ] {
        cell.refused(&format!("qspool simulate {options}"), cause);
    }
}

#[test]
fn the_spools_own_history_is_replayed_in_the_order_in_which_it_ran() {
    let cell = Cell::with_slots(3);
    // The first job outlasts the others' submissions by the whole seconds that a log has, however late it has started.
    cell.ok(&format!(
        "qsub -cwd -pe smp 3 $QUIET 'echo 1 >order; {GATED}'; until [ -e pid ]; do sleep 0.05; done
         for slots in 2 3 2 3; do qsub -cwd -pe smp $slots $QUIET 'echo $JOB_ID >>order'; done
         sleep $((SECONDS + 3)); touch go; qspool wait --all"
    ));
    let replayed = cell.ok("qspool simulate --runs runs.csv >/dev/null; tail -n +2 runs.csv | cut -d, -f2");
    assert_eq!([replayed, cell.read("order")], ["1\n3\n5\n2\n4\n"; 2]);
}

#[test]
fn list_and_why_say_when_a_job_is_expected_to_start() {
    let cell = Cell::with_slots(1);
    cell.ok("for time in -l\\ h_rt=7200 '' ''; do qsub $time $QUIET sleep 999; done; qsub -h $QUIET true");
    cell.await_states("1=r 2=qw 3=qw 4=hqw");
    let (jobs, second) = (cell.json("qspool list --json"), |moment: &Value| cell.ok(&format!("date +%s -d {moment}")));
    let [started, expected] =
        [&jobs[0]["started"], &jobs[1]["expected_start"]].map(|it| second(it).trim().parse::<i64>().unwrap());
    assert_eq!(expected - started, 7200);
    assert!([0, 2, 3].iter().all(|at| jobs[at].get("expected_start") == Some(&Value::Null)), "{jobs}");
    assert_eq!(cell.json("qspool why 2 --json")["expected_start"], jobs[1]["expected_start"]);
    assert!(cell.ok("qspool why 2").contains(", in 1h 5") || cell.ok("qspool why 2").contains(", in 2h 0m"));
    assert!(cell.ok("qspool why 3").contains("Expected start: unknown."));
    assert!(!cell.ok("qspool why 1").contains("Expected") && cell.ok("qspool list").contains("expected start 2"));
}

/// The manual's example. Its waits are those of a first replay, and of a scheduler that takes some seconds.
fn write_november(cell: &Cell) {
    const FIRST: i64 = 1_793_491_200 - 1_800_000_000;
    let (mut random, mut jobs) = (fastrand::Rng::with_seed(1), Vec::new());
    for hour in 0..30 * 24 {
        let submitted = FIRST + hour * 3600 + random.i64(0..3600);
        if hour % 72 == 10 {
            jobs.extend((0..random.i64(600..1400)).map(|_| ("ann", submitted, random.i64(3600..9000), 1)));
        }
        for (owner, slots, longest, one_in) in
            [("bob", 1, 1800, 1), ("cy", 4, 7200, 2), ("dan", 2, 600, 1), ("eve", 16, 7200, 6)]
        {
            if (8..18).contains(&(hour % 24)) && random.u32(..one_in) == 0 {
                jobs.push((owner, submitted, random.i64(60..longest), slots));
            }
        }
    }
    let write = |starts: &[i64]| {
        let line = |(at, (&(owner, submitted, length, slots), start)): (usize, (_, &i64))| {
            record(at as u32 + 1, owner, [submitted, *start, start + length], slots, "-l h_rt=10800")
                .replace(&format!("of-{owner}"), "NONE")
        };
        cell.write("root/default/common/accounting", String::from_iter(jobs.iter().zip(starts).enumerate().map(line)));
    };
    write(&Vec::from_iter(jobs.iter().map(|(_, submitted, ..)| *submitted)));
    let starts = cell.ok(
        "qspool simulate --runs runs.csv >/dev/null; tail -n +2 runs.csv | sort -t, -k2n | cut -d, -f7 | date -f - +%s",
    );
    write(&Vec::from_iter(
        starts.lines().map(|start| start.parse::<i64>().unwrap() - 1_800_000_000 + random.i64(0..15)),
    ));
}

#[test]
fn the_manual_shows_what_a_quota_and_fair_share_really_give() {
    let (cell, page) = (Cell::with_slots(64), include_str!("../../docs/simulation.md"));
    write_november(&cell);
    let said = follow(&cell, &format!("```sh\nexport TZ=UTC\n```{page}"));
    if std::env::var_os("QSPOOL_TEST_UPDATE").is_some() {
        std::fs::copy(cell.path("month.svg"), concat!(env!("CARGO_MANIFEST_DIR"), "/docs/month.svg")).unwrap();
        print!("{said}");
    }
    for shown in page.split("```text\n").skip(1).filter_map(|block| block.split("```").next()) {
        assert!(said.contains(shown), "{shown}is not in\n{said}");
    }
    assert!(cell.read("month.svg") == include_str!("../../docs/month.svg"), "QSPOOL_TEST_UPDATE=1 draws the plot anew");
}
