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
const SUBMISSIONS: &str = r#"read -r _ || true
    for job in 1 2; do qsub -terse -r n $QUIET -cwd 'echo $JOB_ID >>ran' >>acknowledged || echo $? >>failures; done
    for _ in {1..600}; do [ -n "$(qstat)" ] || exit 0; sleep 0.1; done; exit 1"#;

/// A sample fails twice and is mended, and so its array and the job behind that are resumed. A command that has been
/// killed is typed again if it has had no effect. Each play has a folder, and names, of its own.
const MENDING: &str = r#"read -r _ || true
    mkdir $$; ln -sfn $$ play; cd $$; touch ends
    await() { for _ in {1..600}; do ! eval "$1" || return 0; sleep 0.1; done; exit 1; }
    submit() { qspool submit -N "$@" || qspool why $1 || qspool submit -N "$@"; }
    has_ended() { [ -z "$(qstat)" ] && (($(cat ends $log | grep -c 'ended as\|-on_end') >= $1)); }
    log=$SGE_ROOT/default/spool/qmaster/schedd/messages; mkdir -p ${log%/*}; : >$log
    printf 'good\nbad\n' >lines
    submit first$$ --each-line lines $QUIET -cwd -retry 1 -on_end 'echo ended as $QSPOOL_STATUS >>ends' \
        'echo $QSPOOL_LINE >>ran; [ $QSPOOL_LINE = good ] || [ -e mended ]'
    submit next$$ -after_ok first$$ $QUIET -cwd -retry 1 'echo next >>ran'
    await 'has_ended 1'
    touch mended
    qspool retry first$$ || qspool retry first$$ || true
    await 'has_ended 2'
    qspool list --all --json first$$ next$$ >listed"#;

/// One slot. An urgent job pushes a long one out, and both go before one that has waited since earlier.
const PREEMPTION: &str = r#"read -r _ || true
    qspool queue add short.q && qspool config set params.PREEMPT.short.q=all.q params.PREEMPT_AFTER=0 \
        hosts.global.complex_values.slots=1 || true
    mkdir $$; ln -sfn $$ play; cd $$
    await() { for _ in {1..600}; do ! eval "$1" || return 0; sleep 0.1; done; exit 1; }
    submit() { qspool submit -N "$@" || qspool why $1 || qspool submit -N "$@"; }
    submit long$$ -q all.q -r y -retry 1 $QUIET -cwd 'echo long$RESTARTED >>ran; until grep -q urgent ran; do sleep 0.05; done'
    await 'qstat && [ -s ran ]'
    submit other$$ -q all.q -r y -retry 1 $QUIET -cwd 'echo other >>ran'
    submit urgent$$ -q short.q -r y -retry 1 $QUIET -cwd 'echo urgent >>ran'
    await '[ -z "$(qstat)" ]'
    qspool events --job long$$ >events"#;

fn role_of(pid: Pid) -> Option<Role> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let roles = [
        ("qsub\0", Role::Command),
        ("qspool\0submit", Role::Command),
        ("qspool\0retry", Role::Command),
        ("qspool\0__dispatcher", Role::Dispatcher),
        ("qspool\0__shepherd", Role::Shepherd),
    ];
    roles.into_iter().find(|(start, _)| line.starts_with(start.as_bytes())).map(|(_, role)| role)
}

/// Plays the scenario until no process of it is left. Returns how many calls each role has made.
fn play(cell: &Cell, scenario: &str, fatal: Option<(Role, usize)>) -> BTreeMap<Role, usize> {
    #[expect(clippy::zombie_processes, reason = "the loop below waits for it")]
    let mut script =
        cell.command(scenario).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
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

fn check_submissions(cell: &Cell, (victim, call): (Role, usize)) {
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

fn check_mending(cell: &Cell, (victim, call): (Role, usize)) {
    let (ran, ends, listed) = (cell.ok("sort play/ran | xargs"), cell.read("play/ends"), cell.json("cat play/listed"));
    let statuses = cell.ok("grep -v '^#' root/default/common/accounting | cut -d: -f13 | sort | xargs");
    let context = format!("{victim:?} killed at call {call}\n{ran}--\n{ends}--\n{statuses}--\n{listed}");
    let states = Vec::from_iter(listed.as_array().unwrap().iter().map(|task| &task["status"]));
    assert_eq!(states, ["done"; 3], "{context}");
    if victim == Role::Shepherd {
        // One attempt, or one command, may have died with it.
        assert!((4..=6).contains(&ran.split(' ').count()) && statuses.starts_with("0 0 0 1"), "{context}");
        assert!(["failed", "done"].iter().all(|status| ends.matches(status).count() <= 1), "{context}");
    } else {
        assert_eq!([ran, statuses], ["bad bad bad good next\n", "0 0 0 1 1 1\n"], "{context}");
        assert_eq!(ends, "ended as failed\nended as done\n", "{context}");
    }
}

fn check_preemption(cell: &Cell, (victim, call): (Role, usize)) {
    let (ran, events) = (cell.ok("xargs <play/ran"), cell.read("play/events"));
    let context = format!("{victim:?} killed at call {call}\n{ran}--\n{events}");
    if victim == Role::Shepherd {
        // The run that has died with it is repeated, after a pause in which others pass it.
        assert!(["long", "urgent", "other"].iter().all(|job| ran.contains(job)), "{context}");
        assert!(ran.split(' ').count() <= 6, "{context}");
    } else {
        assert_eq!((&*ran, events.lines().count()), ("long0 urgent long1 other\n", 1), "{context}");
    }
}

fn play_with_kills(scenario: &str, usual_kills: usize, check: fn(&Cell, (Role, usize))) {
    let cell = Cell::with_slots(1);
    cell.kill_all("__dispatcher");
    play(&cell, scenario, None);
    let calls = play(&cell, scenario, None);
    let mut moments: Vec<_> = calls.iter().flat_map(|(role, count)| (1..=*count).map(|call| (*role, call))).collect();
    assert_eq!(calls.len(), 3, "{calls:?}");
    fastrand::Rng::with_seed(5).shuffle(&mut moments);
    let (wanted, mut kills) = (extent("QSPOOL_TEST_KILLS", usual_kills), 0);
    // The count of calls varies a little, so the last ones may not be reached.
    for moment in moments.iter().cycle() {
        cell.ok("rm -f ran acknowledged failures root/default/common/accounting");
        kills += usize::from(play(&cell, scenario, Some(*moment)).get(&moment.0) >= Some(&moment.1));
        check(&cell, *moment);
        if kills == wanted {
            break;
        }
    }
    println!("{kills} kills, among the calls {calls:?}");
}

#[test]
fn no_job_is_lost_repeated_or_accounted_for_twice_whenever_a_process_dies() {
    play_with_kills(SUBMISSIONS, 40, check_submissions);
}

#[test]
fn retries_resumptions_and_end_commands_happen_once_whenever_a_process_dies() {
    play_with_kills(MENDING, 12, check_mending);
}

#[test]
fn a_victim_makes_way_once_and_keeps_its_place_whenever_a_process_dies() {
    play_with_kills(PREEMPTION, 12, check_preemption);
}
