//! The words of `qspool why`, for each kind of reason.

use crate::cell::Cell;

/// Makes each submission in turn, with a pass behind it, and checks what is said of its job.
#[track_caller]
fn check(cell: &Cell, cases: &[(&str, &str)]) {
    let host = cell.ok("qconf -sel").trim().to_owned();
    for (script, words) in cases {
        let job = cell.ok(&format!(
            "submit() {{ qsub -terse $QUIET \"$@\" sleep 300 >last; }}; {script} >/dev/null; cut -d. -f1 last"
        ));
        let said = cell
            .ok(&format!("qspool dispatch >/dev/null; qspool why {job}"))
            .replace(&format!("@{host}"), "@HOST")
            .replace(&format!("host {host}"), "host HOST")
            .replace(cell.json(&format!("qspool list --json {job}"))[0]["owner"].as_str().unwrap(), "USER");
        let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.contains(&words.replace("JOB", job.trim())), "{script}: {said}");
    }
}

fn manual(slots: u32) -> Cell {
    let cell = Cell::with_slots(slots);
    cell.ok("qspool scheduler manual");
    cell
}

#[test]
fn holds_dependencies_and_times() {
    check(
        &manual(1),
        &[
            ("submit -h -N first", "Job 1 (first) It is under a user's hold. Try: qrls 1"),
            (
                "submit -h; qhold -h o,s 2",
                "It is under an operator's hold. Try: qrls -h o 2 It is under a manager's hold. Try: qrls -h s 2",
            ),
            ("submit -hold_jid first", "It waits for job 1 (first) to end. Try: qspool why 1"),
            ("submit -after_ok 1", "It waits for job 1 (first) to succeed."),
            (
                "submit -h -t 1-4 -N array; submit -t 1-4 -hold_jid_ad 5",
                "These tasks wait: 1-4:1. It waits for job 5 (array) task by task.",
            ),
            ("submit -a 206901020304", "It may not start before 01/02/2069 03:04:00."),
            ("submit -t 1-3 -tc 1", "As many of its tasks run as -tc 1 allows. Try: qalter -tc MORE JOB"),
        ],
    );
}

#[test]
fn what_is_used_up_just_now() {
    let complex = "(qconf -sc; echo 'licence lic INT <= YES YES 0 0') >sc; qconf -Mc sc; qconf -mattr exechost complex_values licence=3 global";
    let half = "$(($(SGE_SINGLE_LINE=1 qconf -se $(qconf -sel) | grep -o 'mem_total=[0-9]*' | cut -d= -f2) * 6 / 10))M";
    let scheduler = |line: &str| format!("echo '{line}' >sched; qconf -Msconf sched");
    let cell = manual(3);
    cell.ok(complex);
    check(
        &cell,
        &[
            (&format!("submit -l licence=2,h_vmem={half}"), "It has been running in all.q@HOST since"),
            ("submit -l licence=2", "It needs licence=2, and the cluster has 1 left."),
            (&format!("submit -l h_vmem={half}"), "that host HOST has unreserved."),
            ("submit -pe smp 3", "It needs 3 slots, and smp can give 2 now."),
            (
                "qspool quota add cap 'users {*} to slots=1' >/dev/null; submit",
                "The quota rule cap/1 (users {*} to slots=1) leaves no room for USER: 1 of 1 slots in use. Try: qspool quota list",
            ),
            ("qspool quota remove cap", "It has been running"),
            (
                &format!("{} >/dev/null; submit", scheduler("maxujobs 1")),
                "USER has as many jobs running as maxujobs allows.",
            ),
            (
                &scheduler("params FSPOLICY=DEDICATEDPS,FSTARGET.user.DEFAULT=0^"),
                "The user USER has reached a fair-share cap of 0^. Try: qspool shares",
            ),
            (
                &scheduler("params none").replace("qconf -M", "qconf -mattr queue slots 2 all.q >/dev/null; qconf -M"),
                "All 2 slots of all.q@HOST are in use.",
            ),
            (
                "true",
                "The scheduler is in manual mode, so nothing starts by itself. Try: qspool dispatch It can run some day. 2 jobs are ahead of it, the first being job 2.",
            ),
        ],
    );
}

#[test]
fn what_is_reserved_for_a_wider_job() {
    let cell = Cell::with_slots(2);
    cell.ok("echo max_reservation 1 >sched; qconf -Msconf sched");
    cell.ok(
        "qsub $QUIET -l h_rt=600 sleep 300; qsub $QUIET -R y -pe smp 2 -l h_rt=600 true; qsub $QUIET -l h_rt=900 true",
    );
    let words = "What is free is reserved for a time before it would end.\n    Try: qalter -l h_rt=SHORTER 3";
    crate::cell::until("job 3 gives way", || cell.ok("qspool why 3").contains(words));
}

#[test]
fn closed_queues_and_suspensions() {
    let calendar = "printf 'calendar_name shut\\nweek off\\n' >calendar; qconf -Acal calendar >/dev/null; qconf -mattr queue calendar shut all.q";
    let cell = manual(1);
    check(
        &cell,
        &[
            ("qmod -d all.q >/dev/null; submit", "Queue all.q@HOST is disabled. Try: qmod -e all.q@HOST"),
            ("qmod -sq all.q -e all.q", "Queue all.q@HOST is suspended. Try: qmod -usq all.q@HOST"),
            (&format!("qmod -usq all.q >/dev/null; {calendar}"), "Queue all.q@HOST is closed by its calendar."),
            (
                "{ qconf -mattr queue load_thresholds np_load_avg=0 all.q; qconf -mattr queue calendar NONE all.q; }",
                "Queue all.q@HOST is overloaded. Try: qstat -explain a",
            ),
            ("qconf -rattr queue load_thresholds NONE all.q", "It has been running"),
            ("qmod -sj 1", "It is suspended. Try: qmod -usj 1"),
            ("qmod -usj 1 -sq all.q", "It is suspended with its queue all.q@HOST."),
            (
                "{ echo hostname far >far; qconf -Ae far; qconf -aattr queue hostlist far all.q; submit -l h=far; }",
                "Queue all.q@far cannot be reached: no way to it is known",
            ),
        ],
    );
}

#[test]
fn what_can_never_run() {
    let never = "It can never run, as things are configured.";
    let set = |field: &str| format!("qconf -rattr queue {field} all.q");
    let cell = manual(2);
    cell.ok("(qconf -sc; echo 'big big BOOL == FORCED NO 0 0') >sc; qconf -Mc sc; echo name lab >lab; qconf -Aprj lab; qconf -au nobody others");
    check(
        &cell,
        &[
            ("submit -pe smp 5", "It needs 5 slots, and smp can give 2 at most. Try: qalter -pe smp 2 1"),
            ("submit -l arch=vax", &format!("{never} It needs arch=vax, and host HOST has lx-")),
            ("submit -l gpus=1,h_vmem=1M", "It asks for gpus, which queue all.q@HOST does not offer."),
            ("submit -l h_vmem=900T,h_rt=9", "that host HOST has in all. Try: qalter -l h_rt=9,h_vmem=LESS 4"),
            (
                &format!("{} >/dev/null; submit -h -pe mpi 1", set("pe_list smp")),
                "Queue all.q does not offer the parallel environment mpi. Try: qconf -aattr queue pe_list mpi all.q",
            ),
            ("qconf -rattr pe user_lists others mpi", "USER may not use the parallel environment mpi."),
            (
                &format!("submit -h; {}", set("complex_values big=true")),
                "Only jobs that ask for big may use queue all.q@HOST. Try: qalter -l big=VALUE JOB",
            ),
            (
                &set("projects lab"),
                "Jobs without a project have no access to queue all.q@HOST. Try: qalter -P PROJECT JOB",
            ),
            (&set("user_lists others"), "USER has no access to queue all.q@HOST."),
            (&set("qtype INTERACTIVE"), "Queue all.q@HOST takes no batch jobs."),
        ],
    );
    assert!(cell.ok("qspool doctor").contains("these can never run: 1; 2; 3; 4; 5 and 1 more"));
}

#[test]
fn how_a_job_has_ended() {
    let cell = Cell::with_slots(4);
    cell.ok("qsub -V -cwd -b y 'seq 30 >&2; exit 3'; qsub $QUIET -l h_rt=1 sleep 300; qsub $QUIET -after_ok 1 true; qsub -h -b y true; qdel 4");
    cell.ok(
        "qsub $QUIET -t 1-5 'exit $((SGE_TASK_ID / 4))'; qsub $QUIET 'kill -SEGV $$'; qsub $QUIET -wd /no/folder true",
    );
    cell.await_states("7=Eqw");
    for (job, words) in (1..).zip([
        "failed with exit status 3.\n    Try: qspool retry 1\n  The end of",
        "failed: it exceeded its run time limit (h_rt=00:00:01). The peak of run time was 00:00:",
        "never ran, since job 1, which it needed (-after_ok), did not succeed.",
        "deleted before it ran.",
        "Tasks 4,5: failed with exit status 1.\n    Try: qspool retry 5\n  Tasks 1-3:1: succeeded.",
        "failed: it died through signal SEGV (11).",
        "It is in the error state: can't chdir to /no/folder: No such file or directory.\n    Try: qmod -cj 7",
    ]) {
        let said = cell.ok(&format!("qspool why {job}"));
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(
        cell.json("qspool why 1 --json")["error_tail"],
        serde_json::json!((21..=30).map(|line| line.to_string()).collect::<Vec<_>>())
    );
    cell.refused("qspool why 99", "there is no job 99");
}

#[test]
fn a_queue_in_error_and_a_foreign_qsub_come_with_their_cures() {
    let cell = Cell::new();
    cell.write("other/qsub", "");
    cell.ok("qconf -mattr queue prolog /bin/false all.q; qsub $QUIET true");
    crate::cell::until("the queue is in error", || {
        cell.ok("qspool why 1").contains("is in the error state: queue all.q marked QERROR")
    });
    let findings = cell.ok("PATH=$PWD/other:$PATH qspool doctor");
    assert!(
        findings.contains("another qsub comes first on PATH") && findings.contains("then run `qmod -cq QUEUE`"),
        "{findings}"
    );
}

#[test]
fn a_limit_that_ends_a_job_by_a_signal_is_named() {
    let cell = Cell::with_slots(4);
    let cases = [
        ("h_cpu=1", "while :; do :; done", "its CPU time limit"),
        ("s_cpu=1", "while :; do :; done", "its soft CPU time limit"),
        ("s_rt=1", "sleep 100", "its soft run time limit"),
        ("h_fsize=1K", "head -c 9000 /dev/zero >large", "its file size limit"),
        ("h_cpu=100", "kill -9 $$", "signal KILL"),
    ];
    cases.iter().for_each(|(limit, command, _)| drop(cell.ok(&format!("qsub $QUIET -cwd -l {limit} '{command}'"))));
    cell.await_states("");
    for (job, (.., words)) in (1..).zip(cases) {
        let why = cell.ok(&format!("qspool why {job}"));
        assert!(why.contains(words), "{why}");
    }
}

#[test]
fn only_the_named_tasks_are_explained() {
    let cell = Cell::with_slots(2);
    cell.run("qsub -sync y -V -cwd -t 1-3 -b y 'echo error $SGE_TASK_ID >&2; exit $SGE_TASK_ID'");
    let why = cell.ok("qspool why 1.3");
    assert!(why.contains("exit status 3") && why.contains("error 3") && !why.contains("status 1"), "{why}");
    cell.refused("qspool why 1.9", "has no task");
}

#[test]
fn a_job_that_can_never_run_is_not_ahead_and_its_successor_is_told() {
    let cell = Cell::with_slots(2);
    cell.ok("qspool scheduler manual; qsub $QUIET -pe smp 9 true; qsub $QUIET -hold_jid 1 true; qsub $QUIET true");
    assert!(cell.ok("qspool why 2").contains("That job can never run"));
    assert!(cell.ok("qspool why 3").contains("No job is ahead of it"));
    assert!(
        cell.ok("qconf -rattr queue slots 0 all.q; qspool why 3").contains("has no slots.\n    Try: qconf -mq all.q")
    );
}

#[test]
fn a_limit_is_named_with_its_amount_and_its_source_by_why_list_and_wait() {
    let cell = Cell::with_slots(4);
    cell.write("grow", "x=$(head -c 300000000 /dev/zero | tr '\\0' x); sleep 300");
    cell.ok("qsub $QUIET -cwd -l m_mem_free=20M bash grow; qsub $QUIET -shell n -l h_vmem=1024 true");
    cell.ok("qsub -V -cwd -b y -l h_vmem=4G 'echo MemoryError >&2; exit 1'; qsub $QUIET -l h_vmem=4G 'kill -ABRT $$'");
    cell.ok("qsub -V -cwd -b y -l h_vmem=4G 'echo a typo >&2; exit 1'");
    cell.await_states("");
    cell.ok("qconf -mattr queue h_rt 1 all.q; qsub $QUIET sleep 300");
    cell.await_states("");
    for (job, words) in [
        (1, "resident memory limit (m_mem_free=20.000M). The peak of resident memory was"),
        (2, "h_vmem is only 1024 bytes"),
        (3, "Its errors speak of memory, and h_vmem limited its address space to 4.000G"),
        (4, "h_vmem limited its address space to 4.000G"),
        (6, "(h_rt=00:00:01, of queue all.q)"),
    ] {
        let said = cell.ok(&format!("qspool why {job}"));
        assert!(said.contains(words), "{said}");
    }
    assert!(!cell.ok("qspool why 5").contains("h_vmem"));
    for job in [1, 2, 6] {
        let listed = cell.json(&format!("qspool list --json {job}"));
        cell.refused(&format!("qspool wait {job}"), listed[0]["reason"].as_str().unwrap());
    }
}

#[test]
fn each_kind_of_failure_in_an_array_is_quoted() {
    let cell = Cell::with_slots(2);
    cell.ok("qsub -V -cwd -b y -t 1-4 -tc 1 'echo trouble $SGE_TASK_ID >&2; exit $((SGE_TASK_ID / 2))'");
    cell.await_states("");
    let said = cell.ok("qspool why 1");
    assert_eq!(Vec::from_iter(said.lines().filter_map(|line| line.trim().strip_prefix("trouble "))), ["2", "4"]);
}

#[test]
fn the_real_cause_comes_before_queues_where_it_could_never_run() {
    let cell = manual(2);
    cell.ok("mkdir more; for n in $(seq 20); do printf 'qname a%s.q\\nhostlist @allhosts\\nload_thresholds NONE\\n' $n >more/$n; done");
    cell.ok("qconf -Aq more; echo qname empty.q >empty; qconf -Aq empty; qconf -mattr queue h_rt 100 all.q");
    check(
        &cell,
        &[
            (
                "qmod -d all.q >/dev/null; submit -pe smp 2",
                "(sleep) Queue all.q@HOST is disabled. Try: qmod -e all.q@HOST The",
            ),
            ("submit -pe smp 2 -l h_rt=200", "as things are configured. It needs h_rt=200, and queue all.q@HOST has"),
            ("submit -q empty.q", "Queue empty.q has no hosts. Try: qconf -aattr queue hostlist HOST empty.q"),
        ],
    );
}

#[test]
fn load_adjustments_are_not_called_an_overload() {
    let cell = manual(4);
    cell.ok(
        "qconf -ssconf | sed 's/^job_load_adj.*/job_load_adjustments np_load_avg=1000000/' >new; qconf -Msconf new",
    );
    cell.ok("qconf -mattr queue load_thresholds np_load_avg=500 all.q; qsub $QUIET sleep 300; qspool dispatch");
    check(&cell, &[("submit", "is closed by load adjustments")]);
}

#[test]
#[ignore = "needs root"]
fn only_what_the_asker_may_do_is_suggested() {
    let cell = crate::shared::with_users();
    cell.ok("qspool init --shared; qmod -d all.q; as ann qsub $QUIET true; as ann qsub -h $QUIET true; qhold -h o 2");
    let cures = |user: &str| {
        cell.ok(&format!("for job in 1 2; do as {user} qspool why $job; done | sed -n 's/.*Try: //p' | cut -d@ -f1"))
    };
    assert_eq!(cures("bob"), "");
    assert_eq!(cures("ann"), "qrls 2\n");
    cell.ok("qconf -ao bob");
    assert_eq!(cures("bob"), "qmod -e all.q\nqrls 2\nqrls -h o 2\n");
}

#[test]
fn a_job_that_is_deleted_in_the_error_state_keeps_its_cause() {
    let cell = Cell::new();
    cell.ok("qsub $QUIET -wd /no/folder true");
    cell.await_states("1=Eqw");
    cell.ok("qdel 1");
    assert!(cell.ok("qspool why 1").contains("deleted in the error state: can't chdir to /no/folder"));
    cell.refused("qspool wait 1", "can't chdir to /no/folder");
}

#[test]
fn an_immediate_job_is_told_whether_trying_again_can_help() {
    let cell = Cell::with_slots(1);
    cell.refused("qsub -now y -l arch=sun4 $QUIET true", "can never run");
    cell.refused("qrsh -l arch=sun4 true || qspool wait 2", "can never run");
    cell.ok("qmod -d all.q");
    cell.refused("qsub -now y $QUIET true", "try again later");
}

#[test]
fn listing_an_unknown_job_fails() {
    let cell = Cell::new();
    cell.ok("qsub -h $QUIET true; qspool list 'other*'; qspool list --state running --user nobody 1");
    cell.refused("qspool list 1 2", "there is no job 2");
    cell.refused("qspool list other", "there is no job other");
}
