//! From real jobs through samples and estimates to placement, on a stand-in for resctrl.

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::cell::{Cell, keep_mounts_private, until};

const ON: &str = "qspool cache on --resctrl resctrl --cpus cpus --interval 0.1";

/// Plays the kernel's part for its own cache: 20 MiB while it computes, a missing value, and a counter that resets.
/// It goes by its own CPU time, so a busy machine only gives it more samples.
const HUNGRY: &str = r#"
put() { for folder in resctrl/{,mon_groups/*/}mon_data/mon_L3_00; do echo $2 >$folder/new; mv $folder/new $folder/$1; done; }
compute_until() { until read -ra stat </proc/$$/stat; ((stat[13] + stat[14] >= $1)); do :; done; }
put llc_occupancy $((22 << 20))
for step in {1..12}; do put mbm_total_bytes $((step % 8 * 1000000)); compute_until $((5 * step)); done
put llc_occupancy Unavailable; compute_until 70; put llc_occupancy $((2 << 20))
"#;

/// The machine's first `domains` CPUs, each with a cache of 32 MiB.
fn with_caches(domains: usize) -> (Cell, Vec<usize>) {
    let (cell, allowed) = (Cell::with_slots(4), sched_getaffinity(Pid::from_raw(0)).unwrap());
    let cpus: Vec<_> = (0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu).unwrap()).collect();
    for (at, cpu) in cpus.iter().enumerate() {
        let domain = at * domains / cpus.len();
        for (name, text) in [("level", "3"), ("size", "32768K"), ("id", &domain.to_string())] {
            cell.write(&format!("cpus/cpu{cpu}/cache/index3/{name}"), text);
        }
    }
    cell.write("resctrl/cpus_list", "0-4095");
    cell.write("resctrl/info/L3_MON/num_rmids", (2 * domains).to_string());
    cell.write("resctrl/info/L3_MON/mon_features", "llc_occupancy\nmbm_total_bytes\n");
    for group in ["", "mon_groups/qspool-0"] {
        cell.write(&format!("resctrl/{group}/mon_data/mon_L3_00/llc_occupancy"), (2 << 20).to_string());
    }
    cell.write("hungry.sh", HUNGRY);
    (cell, cpus)
}

/// Runs them one at a time, with an idle row between, until placement knows two classes.
fn learn(cell: &Cell, options: &str) {
    let idle_rows = || cell.ok("qspool cache export").matches(",,,").count();
    for round in 0.. {
        assert!(round < 40, "{}", cell.ok("qspool cache status; qspool cache estimates; qspool cache export"));
        if cell.json("qspool cache status --json")["classes"] == 2 {
            return;
        }
        for class in ["align", "sort"] {
            let before = idle_rows();
            cell.ok(&format!("qsub -N {class}{round} -sync y -V -cwd -j y -o log {options} hungry.sh"));
            until("the idle cache is sampled", || idle_rows() > before);
        }
    }
}

#[test]
fn two_large_classes_are_learnt() {
    let (cell, _) = with_caches(2);
    cell.ok(ON);
    learn(&cell, "-binding explicit:0,0");
    let estimates = cell.json("qspool cache estimates --json");
    assert!(
        estimates[0]["class"].as_str().unwrap().ends_with("/NONE/align/1")
            && estimates[0]["occupancy_mib"]["estimate"].as_f64() > Some(16.0),
        "{estimates}"
    );
    let exported = cell
        .json("qspool cache off >/dev/null; qspool cache export | tee rows | qspool cache fit - --cache-mib 32 --json");
    assert_eq!(exported, cell.json("qspool cache estimates --json"));
    let bandwidths = cell.ok("cut -d, -f6 rows | grep '^[0-9]'");
    assert!(bandwidths.lines().all(|rate| rate.parse::<f64>().unwrap() < 100.0), "{bandwidths}");
}

#[test]
#[ignore = "needs two cores"]
fn two_large_classes_are_kept_apart() {
    let (cell, cpus) = with_caches(2);
    assert!(cpus.len() >= 2, "one CPU cannot have two caches");
    cell.ok(ON);
    learn(&cell, "-binding explicit:0,0");
    // Without new rows, the estimates stay as they are. Each pair of jobs could have an explorer in it.
    cell.ok(&format!("qspool cache off; rm -r resctrl/mon_data resctrl/mon_groups/qspool-0/mon_data; {ON}"));
    let is_kept_apart = |_| {
        let submit = |class| {
            cell.ok(&format!(
                "qsub -terse -N {class} $QUIET -cwd -binding linear:1 'echo $SGE_BINDING >>cpus.$JOB_ID; sleep 300'"
            ))
        };
        let [first, second] = ["align", "sort"].map(|class| cell.written(&format!("cpus.{}", submit(class).trim())));
        let domain = |list: &str| {
            cpus.iter().position(|cpu| list.split(' ').next() == Some(&cpu.to_string())).unwrap() * 2 / cpus.len()
        };
        cell.ok("qdel -f '*'");
        domain(&first) != domain(&second)
    };
    assert!((0..3).any(is_kept_apart));
}

#[test]
fn with_one_cache_the_second_large_job_waits_and_says_why() {
    let (cell, _) = with_caches(1);
    // Half of one id is none, so whole domains are sampled.
    cell.write("resctrl/info/L3_MON/num_rmids", "1");
    cell.ok(ON);
    learn(&cell, "");
    assert!(cell.ok("qspool cache status").contains("whole domains, since there are too few monitoring ids"));
    cell.ok(
        "rm -r resctrl/mon_data; qsub -N align $QUIET sleep 300; for _ in 1 2; do qsub -N sort $QUIET sleep 300; done",
    );
    until("one waits", || cell.ok("qstat -j sort").contains("MiB of cache, until"));
    cell.ok("qspool cache off");
    until("all run", || !cell.states().contains("qw"));
}

#[test]
#[ignore = "needs root"]
fn without_a_free_monitoring_id_whole_domains_are_sampled_and_jobs_run() {
    keep_mounts_private();
    let (cell, _) = with_caches(1);
    cell.ok(&format!("mount -t tmpfs -o nr_inodes=1 none resctrl/mon_groups; {ON}"));
    until("it has fallen back", || cell.ok("qspool cache status").contains("no monitoring id is free"));
    until("it has a row", || {
        cell.json("qsub -sync y $QUIET 'timeout 0.7 yes || true' >/dev/null; qspool cache status --json")["rows"] != 0
    });
    cell.ok("qspool cache off; umount resctrl/mon_groups");
}

#[test]
fn status_names_what_is_missing_and_jobs_run_all_the_same() {
    let (cell, _) = with_caches(1);
    assert!(cell.ok("qspool cache on --resctrl nowhere").contains("not available: this processor or kernel cannot"));
    cell.ok("qsub -sync y $QUIET true; mkdir empty");
    assert!(cell.ok("qspool cache on --resctrl empty --cpus cpus").contains("mount -t resctrl resctrl /"));
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    let cell = Cell::new();
    for (line, cause) in [
        ("2,b,x,half,3,", "line 3: fraction must be a number"),
        ("2,b,x,1,nan,", "line 3: occupancy_mib"),
        ("2,b,,1,3,", "line 3: run, class and fraction"),
        ("2,b,x,1,3", "line 3: it has 5 fields"),
        ("1,b,x,1,4,", "line 3: its readings differ"),
        ("1,a,x,1,3,", "line 3: run a is in row 1 twice"),
        ("\n\n2,b,x,-1,3,", "line 5: fraction"),
    ] {
        for end in ["\n", "\r\n"] {
            cell.write(
                "rows",
                format!("\u{feff}row,run,class,fraction,occupancy_mib,bandwidth_mbs\n1,a,x,1,3,\n{line}\n")
                    .replace('\n', end),
            );
            cell.refused("qspool cache fit rows --cache-mib 32", cause);
        }
    }
    cell.refused("qspool cache fit /dev/null --cache-mib 32", "the header must have");
}
