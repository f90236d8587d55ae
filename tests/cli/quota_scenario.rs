//! Grid Engine's issue IZ2226: 1,000 jobs, 100 queues on 4 hosts, and one licence of each kind for each project.

use std::collections::BTreeSet;

use crate::cell::{Cell, until};

const LOG: &str = "root/default/spool/qmaster/schedd/messages";

const SET_UP: &str = r#"
export SGE_SINGLE_LINE=1
for host in 2 3 4; do qspool host add "extra$host" --via local; done
licences=$(seq -f 'F%03g' 10)
{ qconf -sc
  for name in $licences; do echo "$name $name INT <= YES YES 0 0"; done
  printf 'type type STRING == YES NO NONE 0\nnumber number INT == YES NO 0 0\n'; } >object
qconf -Mc object
qconf -mattr exechost complex_values "$(printf '%s=100,' $licences)" global
qconf -dq all.q
for n in $(seq -f '%03g' 100); do
  printf 'qname Q%s\nhostlist @allhosts\nslots 4\nload_thresholds NONE\ncomplex_values type=Q%s,number=%s\n' $n $n $n >object
  qconf -Aq object
done
[[ -z $REQUEST ]] || qconf -mattr queue slots 25 Q001
for n in 1 2 3 4 5; do echo "name Project$n" >object; qconf -Aprj object; done
qspool quota add licences "projects {*} ${REQUEST:+queues Q001} to $(printf '%s=1,' $licences)"
qconf -ssconf | sed -e 's/^params .*/params PROFILE=true/' -e 's/^schedule_interval .*/schedule_interval 0:0:1/' >object
qconf -Msconf object
qmod -d '*'
for n in 1 2 3 4 5; do for name in $licences; do for _ in $(seq 20); do
  qsub $QUIET -shell n -N "$name-$n" -P Project$n -l $name=1 $REQUEST /bin/sleep 900
done; done; done
"#;

fn scenario(request: &str) -> Cell {
    let cell = Cell::new();
    cell.ok(&format!("REQUEST='{request}'\n{SET_UP}"));
    cell
}

/// For each logged pass, its counts of jobs and how many it started.
fn passes(log: &str) -> Vec<(&str, &str)> {
    let between =
        |start: &'static str| log.lines().filter_map(move |line| Some(line.split_once(start)?.1.trim_end_matches(')')));
    between(" s (").step_by(2).zip(between("started: ")).collect()
}

const ALL: &str = "1000 fast, 0 comp, 0 pe, 0 res";
const REST: &str = "950 fast, 0 comp, 0 pe, 0 res";

fn check_the_first_of_each_kind_runs(cell: &Cell, request: &str) {
    let jobs = cell.json("qspool list --json");
    let running: Vec<_> = jobs.as_array().unwrap().iter().filter(|job| job["state"] == "r").collect();
    assert_eq!(
        running.iter().map(|job| job["id"].as_u64().unwrap()).collect::<Vec<_>>(),
        (1..=1000).step_by(20).collect::<Vec<_>>()
    );
    assert_eq!(running.iter().map(|job| job["name"].as_str()).collect::<BTreeSet<_>>().len(), 50);
    assert!(request.is_empty() || running.iter().all(|job| job["queue"].as_str().unwrap().starts_with("Q001@")));
}

/// First by the dispatcher, and then once more by hand.
fn check(request: &str) {
    let cell = scenario(request);
    cell.ok(&format!("rm -f {LOG}; qmod -e '*'"));
    until("three passes over the rest", || {
        passes(&cell.read(LOG)).iter().filter(|(counts, _)| *counts == REST).count() >= 3
    });
    let log = cell.read(LOG);
    // The interval may have brought a pass just before the queues were enabled.
    let passes: Vec<_> = passes(&log).into_iter().skip_while(|pass| *pass == (ALL, "0")).collect();
    assert_eq!(passes[0], (ALL, "50"));
    assert!(passes[1..].iter().all(|pass| *pass == (REST, "0")), "{log}");
    check_the_first_of_each_kind_runs(&cell, request);

    cell.ok("qspool scheduler manual; qmod -f -rq '*'");
    until("all jobs wait again", || cell.ok("qstat -s r").is_empty());
    std::fs::remove_file(cell.path(LOG)).unwrap();
    let (first, second) = (cell.ok("qspool dispatch"), cell.ok("qspool dispatch"));
    assert_eq!(first.lines().filter(|line| line.starts_with("started job")).count(), 50);
    assert_eq!((self::passes(&first), self::passes(&second)), (vec![(ALL, "50")], vec![(REST, "0")]));
    assert_eq!(self::passes(&cell.read(LOG)), [(ALL, "50"), (REST, "0")]);
    assert_eq!(cell.ok("qstat -s r | tail -n +3 | wc -l").trim(), "50");
}

#[test]
fn on_any_queue() {
    check("");
}

#[test]
fn on_a_queue_chosen_by_name() {
    check("-q Q001");
}

#[test]
fn on_a_queue_chosen_by_a_string() {
    check("-l type=Q001");
}

#[test]
fn on_a_queue_chosen_by_an_integer() {
    check("-l number=001");
}
