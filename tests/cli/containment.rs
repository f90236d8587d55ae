//! Every process of a job is counted, suspended and killed with it, in a cgroup or without one.

use crate::cell::{Cell, is_alive, until};

/// The first has cgroups if the machine gives us any.
fn both_ways() -> [Cell; 2] {
    let without = Cell::new();
    without.ok("qconf -sconf | sed 's/^execd_params.*/execd_params USE_CGROUPS=false/' >global; qconf -Mconf global");
    [Cell::new(), without]
}

/// Starts a job whose daemon has left its parent, its session and its environment. Returns the daemon's pid.
fn start_daemon(cell: &Cell, work: &str) -> u32 {
    cell.write("daemon.sh", format!("echo $$ >daemon; {work}"));
    cell.ok("qsub $QUIET -cwd '(setsid env -i /bin/bash daemon.sh &); until [ -e go ]; do sleep 0.05; done'");
    cell.written("daemon").parse().unwrap()
}

#[test]
fn a_daemon_is_suspended_resumed_and_killed_with_its_job() {
    for cell in both_ways() {
        let daemon = start_daemon(&cell, "exec sleep 300");
        let is_stopped = || std::fs::read_to_string(format!("/proc/{daemon}/stat")).unwrap().contains(") T ");
        cell.ok("qmod -sj 1");
        until("it is stopped", is_stopped);
        cell.ok("qmod -usj 1");
        until("it goes on", || !is_stopped());
        cell.ok("qmod -sj 1; qdel 1");
        cell.await_states("");
        assert!(!is_alive(daemon));
    }
}

#[test]
fn a_daemons_time_and_memory_count_while_it_runs_and_afterwards() {
    for cell in both_ways() {
        start_daemon(&cell, "printf -v ballast %60000000s; while :; do :; done");
        until("qstat shows a second of CPU", || {
            cell.ok("qstat -j 1").lines().any(|line| line.contains("cpu=") && !line.contains("cpu=00:00:00"))
        });
        cell.write("go", "");
        cell.await_states("");
        let record = cell.ok("tail -1 root/default/common/accounting");
        let field = |number: usize| record.split(':').nth(number - 1).unwrap().parse::<f64>().unwrap();
        assert!(field(37) >= 1.0 && field(17) > 55_000.0 && field(43) > 55e6, "{record}");
    }
}

#[test]
#[ignore = "needs root"]
fn only_a_cgroup_keeps_a_daemon_from_outliving_a_killed_shepherd() {
    let cell = Cell::new();
    let daemon = start_daemon(&cell, "exec sleep 300");
    let is_in_cgroup = std::fs::read_to_string(format!("/proc/{daemon}/cgroup")).unwrap().contains("/qspool-");
    assert_eq!(cell.ok("qspool doctor").contains("each job gets a cgroup"), is_in_cgroup);
    cell.kill_all("__shepherd");
    cell.await_states("");
    if is_in_cgroup {
        until("it is dead", || !is_alive(daemon));
    } else {
        cell.ok(&format!("kill {daemon}"));
    }
}

#[test]
fn a_process_whose_main_thread_has_exited_is_killed_with_its_job() {
    let source = "#include <pthread.h>\n#include <unistd.h>\nvoid *stay(void *_) { sleep(300); return 0; }\n\
                  int main() { pthread_t other; pthread_create(&other, 0, stay, 0); pthread_exit(0); }\n";
    for cell in both_ways() {
        cell.write("headless.c", source);
        cell.ok("cc -pthread -o headless headless.c");
        let stat = format!("/proc/{}/stat", start_daemon(&cell, "exec ./headless"));
        until("its main thread has exited", || std::fs::read_to_string(&stat).unwrap().contains(") Z "));
        cell.write("go", "");
        cell.await_states("");
        assert!(!std::path::Path::new(&stat).exists());
    }
}

#[test]
fn a_parallel_task_that_does_not_read_its_input_is_killed_with_its_job() {
    let cell = Cell::with_slots(2);
    // It reads much at first, and leaves the rest time to pile up.
    cell.write("task.sh", "head -c 20000000 | wc -c >taken; sleep 1; echo $$ >task; exec sleep 300");
    cell.ok("qsub $QUIET -cwd -pe mpi 2 'yes | qrsh -inherit -cwd $(qconf -sel) bash task.sh'");
    let task = cell.written("task").parse().unwrap();
    cell.ok("qdel 1");
    until("the task has gone", || !is_alive(task));
    assert_eq!(cell.read("taken"), "20000000\n");
}
