//! Our processes are traced, and one is killed as it enters a chosen system call. Nothing lies between two calls
//! that another process could see, so these are all the moments at which a crash can happen.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;

use nix::libc::PTRACE_SYSCALL_INFO_ENTRY;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal::SIGKILL;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::cell::{Cell, extent, signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Command,
    Dispatcher,
    Shepherd,
}

/// The first `qsub` holds the lock itself and starts the dispatcher, which the second one talks to.
const SCENARIO: &str = r#"read -r _ || true
    for job in 1 2; do qsub -terse -r n $QUIET -cwd 'echo $JOB_ID >>ran' >>acknowledged || echo $? >>failures; done
    for _ in {1..600}; do [ -n "$(qstat)" ] || exit 0; sleep 0.1; done; exit 1"#;

fn role_of(pid: Pid) -> Option<Role> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let roles =
        [("qsub\0", Role::Command), ("qspool\0__dispatcher", Role::Dispatcher), ("qspool\0__shepherd", Role::Shepherd)];
    roles.into_iter().find(|(start, _)| line.starts_with(start.as_bytes())).map(|(_, role)| role)
}

/// Plays the scenario until no process of it is left. Returns how many calls each role has made.
fn play(cell: &Cell, fatal: Option<(Role, usize)>) -> BTreeMap<Role, usize> {
    #[expect(clippy::zombie_processes, reason = "the loop below waits for it")]
    let mut script = cell.command(SCENARIO).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let first = Pid::from_raw(script.id() as i32);
    let births = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    let others = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_EXITKILL;
    ptrace::seize(first, births | others).unwrap();
    drop(script.stdin.take());
    let (mut roles, mut calls, mut has_drained) = (HashMap::new(), BTreeMap::new(), false);
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)) {
        let (pid, pending) = match status {
            WaitStatus::Exited(pid, code) if pid == first => {
                has_drained = code == 0;
                cell.processes("__dispatcher").into_iter().for_each(|pid| signal(pid, SIGKILL));
                continue;
            }
            WaitStatus::PtraceEvent(pid, ..) => {
                roles.insert(pid, role_of(pid));
                (pid, None)
            }
            WaitStatus::PtraceSyscall(pid) => {
                let is_entry = ptrace::syscall_info(pid).is_ok_and(|call| call.op == PTRACE_SYSCALL_INFO_ENTRY);
                if let Some(role) = roles[&pid].filter(|_| is_entry) {
                    let count = calls.entry(role).or_insert(0);
                    *count += 1;
                    if fatal == Some((role, *count)) {
                        signal(pid.as_raw() as u32, SIGKILL);
                    }
                }
                (pid, None)
            }
            WaitStatus::Stopped(pid, pending) => (pid, Some(pending)),
            _ => continue,
        };
        let is_ours = roles.get(&pid).is_some_and(Option::is_some);
        let _ = if is_ours { ptrace::syscall(pid, pending) } else { ptrace::cont(pid, pending) };
    }
    assert!(has_drained, "the queue did not drain after a kill at {fatal:?}: {}", cell.ok("qstat -f -explain E"));
    calls
}

fn check_promises(cell: &Cell, (victim, call): (Role, usize)) {
    let (ran, accounting) = (cell.read("ran"), cell.read("root/default/common/accounting"));
    let records: Vec<Vec<&str>> =
        accounting.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(':').collect()).collect();
    let (acknowledged, failures) = (cell.read("acknowledged"), cell.read("failures"));
    let context = format!("{victim:?} killed at call {call}\n{acknowledged}--\n{ran}--\n{accounting}");
    assert!(failures.is_empty() || (victim == Role::Command && failures == "137\n"), "{failures}{context}");
    assert!(records.len() <= 2, "a submission was taken twice: {context}");
    for job in acknowledged.lines().chain(ran.lines()) {
        let runs = ran.lines().filter(|line| *line == job).count();
        let failed: Vec<_> = records.iter().filter(|fields| fields[5] == job).map(|fields| fields[11]).collect();
        match (runs, &failed[..]) {
            (1, ["0"]) => {}
            // A job dies with its shepherd, and its record says so.
            (0 | 1, ["19" | "100"]) if victim == Role::Shepherd => {}
            _ => panic!("job {job} ran {runs} times, and has the records {failed:?}: {context}"),
        }
    }
}

#[test]
fn no_job_is_lost_repeated_or_accounted_for_twice_whenever_a_process_dies() {
    let cell = Cell::with_slots(1);
    cell.kill_all("__dispatcher");
    play(&cell, None);
    let calls = play(&cell, None);
    let mut moments: Vec<_> = calls.iter().flat_map(|(role, count)| (1..=*count).map(|call| (*role, call))).collect();
    assert_eq!(calls.len(), 3, "{calls:?}");
    fastrand::Rng::with_seed(5).shuffle(&mut moments);
    let (wanted, mut kills) = (extent("QSPOOL_TEST_KILLS", 40), 0);
    // The count of calls varies a little, so the last ones may not be reached.
    for moment in moments.iter().cycle() {
        cell.ok("rm -f ran acknowledged failures root/default/common/accounting");
        kills += usize::from(play(&cell, Some(*moment)).get(&moment.0) >= Some(&moment.1));
        check_promises(&cell, *moment);
        if kills == wanted {
            break;
        }
    }
    println!("{kills} kills, among the calls {calls:?}");
}
