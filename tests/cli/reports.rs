//! `qspool usage`, `shares` and `stats`, with real jobs and with other sites' files.

use serde_json::{Value, json};

use crate::cell::{Cell, until};

fn number(rows: &Value, name: &str, key: &str) -> f64 {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()[key].as_f64().unwrap()
}

/// In the form of 8.1.9, with half of the occupied time used.
fn record(owner: &str, slots: u32, start: i64, seconds: i64) -> String {
    let (end, cpu, unused) = (start + seconds, i64::from(slots) * seconds / 2, "0:".repeat(17));
    format!(
        "a.q:n1:lab:{owner}:job:1:sge:0:{start}:{start}:{end}:0:0:{seconds}:{unused}NONE:d:NONE:{slots}:0:{cpu}:0:0:-l gpu=2:0:NONE:0:0:0\n"
    )
}

#[test]
fn sleeping_jobs_occupy_much_use_nothing_and_are_charged_by_their_slots() {
    let cell = Cell::with_slots(4);
    cell.write("params", "params FSPOLICY=DEDICATEDPS,FSTARGET.project.wide=60");
    cell.ok("qconf -Msconf params; for name in wide narrow; do echo name $name >project; qconf -Aprj project; done");
    cell.ok("qsub -h $QUIET -P wide -pe smp 3 sleep 300; qsub -h $QUIET -P narrow sleep 300");
    // Waits are counted in whole seconds. Both jobs start in one pass, and so have run equally long at any moment.
    let submitted = cell.ok("date +%s");
    until("the next second", || cell.ok("date +%s") != submitted);
    cell.ok("qrls 1,2");
    cell.await_states("1=r 2=r");
    until("running jobs count", || {
        number(&cell.json("qspool usage --by project --json"), "narrow", "occupied_core_hours") * 3600.0 > 1.5
    });
    let shares = cell.json("qspool shares --json");
    let is_near = |project, key, wanted: f64| (number(&shares, project, key) - wanted).abs() < 0.1;
    assert!(is_near("wide", "share", 75.0) && is_near("narrow", "share", 25.0), "{shares}");
    assert!(is_near("wide", "target", 60.0) && is_near("wide", "delta", -15.0), "{shares}");
    cell.ok("qdel 1,2");
    cell.await_states("");
    let usage = cell.json("qspool usage --by project --json");
    let wallclock: f64 = cell.accounted(1, "ru_wallclock").trim_end_matches('s').parse().unwrap();
    let seconds = |key| number(&usage, "wide", key) * 3600.0;
    assert!(
        (seconds("occupied_core_hours") - 3.0 * wallclock).abs() < 0.1 && seconds("used_core_hours") < 1.0,
        "{usage}"
    );
    cell.ok("qsub -sync y $QUIET true");
    let stats = cell.json("qspool stats --json");
    for name in ["JobSubmissionRate", "JobStartRate", "JobCompletionRate", "MeanTimeToStart"] {
        assert!(stats[name].as_f64() > Some(0.0), "{name}: {stats}");
    }
    assert_eq!(cell.json("qspool stats --reset --names old --json")["JobsSubmittedCumulative"], 0);
}

#[test]
fn files_are_summed_by_month_whether_gzipped_or_damaged() {
    let cell = Cell::new();
    // From two hours before February 2027, UTC.
    cell.write("first", record("ann", 4, 1_801_432_800, 3 * 3600) + "torn:line\n");
    cell.write("second", record("bob", 1, 1_801_450_000, 1800));
    let ran = cell.run("gzip second; TZ=UTC qspool usage --by month --json --file first second.gz");
    let row = |name, jobs, occupied: f64, gpus| json!({"name": name, "jobs": jobs, "occupied_core_hours": occupied, "used_core_hours": occupied / 2.0, "gpu_hours": gpus});
    assert_eq!(
        serde_json::from_str::<Value>(&ran.out).unwrap(),
        json!([row("2027-01", 1, 8.0, 4.0), row("2027-02", 2, 4.5, 3.0)])
    );
    assert!(ran.err.contains("1 damaged line(s) left out, the first of them line 2 of first"), "{ran:?}");
    let period = "TZ=UTC qspool usage --since 2027-01-31T23:30 --until 2027-02 --json --file first";
    assert_eq!(number(&cell.json(period), "ann", "occupied_core_hours"), 2.0);
    assert!(!cell.path("root").exists());
}

#[test]
fn a_name_cannot_become_a_formula() {
    let cell = Cell::new();
    cell.write("file", record("=SUM(1,\"2\")", 1, 1_800_000_000, 3600));
    assert_eq!(cell.ok("qspool usage --csv --file file | tail -1"), "\"'=SUM(1,\"\"2\"\")\",1,1,0.5,2\n");
}

#[test]
fn prometheus_gets_counters_and_gauges() {
    let cell = Cell::with_slots(1);
    cell.ok("qsub $QUIET -t 1-3 sleep 300; qsub -h -b y true");
    cell.await_states("1=r 1=qw 1=qw 2=hqw");
    let text = cell.ok("qspool stats --prometheus");
    for line in [
        "qspool_jobs_submitted_total 4",
        "qspool_jobs{state=\"waiting\"} 2",
        "qspool_jobs{state=\"held\"} 1",
        "qspool_queue_slots_used{queue=\"all.q\"} 1",
    ] {
        assert!(text.lines().any(|own| own == line), "{line}: {text}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    assert_eq!(Cell::new().ok("qspool stats --prometheus | promtool check metrics 2>&1"), "");
}

#[test]
fn a_cut_archive_gives_what_it_has_and_a_file_without_records_is_an_error() {
    let cell = Cell::new();
    cell.write("file", (0..5000).map(|at| record("ann", 1, 1_800_000_000 + at, 3600)).collect::<String>());
    let ran = cell.run("gzip <file | head -c 20000 >cut.gz; qspool usage --since 2027 --file cut.gz");
    assert!(ran.status == 0 && ran.out.contains("ann") && ran.err.contains("cut.gz is damaged from line"), "{ran:?}");
    cell.refused("echo text | qspool usage --file -", "holds no accounting record");
}

#[test]
fn usage_is_summed_by_two_keys() {
    let cell = Cell::new();
    let [january, february] = [1_800_000_000, 1_802_000_000];
    let records = [("ann", february, 7200), ("bob", january, 9000), ("ann", january, 3601)];
    cell.write("lines", records.map(|(owner, start, seconds)| record(owner, 1, start, seconds)).concat());
    let usage = "qspool usage --file lines --by";
    assert_eq!(
        cell.ok(&format!("{usage} user,month --csv")),
        "user,month,jobs,occupied_core_hours,used_core_hours,gpu_hours\n\
         ann,2027-01,1,1.0003,0.5,2.0006\nann,2027-02,1,2,1,4\nbob,2027-01,1,2.5,1.25,5\n"
    );
    let first = &cell.json(&format!("{usage} month,user --json"))[0];
    assert_eq!([&first["month"], &first["user"]], ["2027-01", "bob"]);
    assert_eq!(number(&cell.json(&format!("{usage} name --json")), "job", "jobs"), 3.0);
    cell.refused(&format!("{usage} user,user"), "two different ones");
}
