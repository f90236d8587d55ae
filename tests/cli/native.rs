//! `qspool SUBCOMMAND`.

use serde_json::json;

use crate::cell::{BINARY, Cell, until};

#[test]
fn the_readmes_first_command_runs_a_job_with_no_set_up() {
    let readme = include_str!("../../README.md");
    let command = readme.lines().find_map(|line| line.trim().strip_prefix("cargo run -q -- ")).unwrap();
    let cell = Cell::new();
    let ran = cell.run(&format!("unset SGE_ROOT; '{BINARY}' {command}\nqspool scheduler manual >/dev/null"));
    assert!(ran.status == 0 && ran.out.ends_with("hello from job 1\n"), "{ran:?}");
    assert!(cell.path("home/.local/state/qspool/default/spool.db").exists());
}

#[test]
fn list_has_a_line_for_each_task_and_finished_ones_on_request() {
    let cell = Cell::new();
    cell.run("qspool submit $QUIET -sync y -N a_long_name_in_full exit 3");
    cell.ok("qspool submit $QUIET -h -t 2-4:2 true");
    let fields = |command| {
        let jobs = cell.json(command);
        jobs.as_array()
            .unwrap()
            .iter()
            .map(|job| json!([job["id"], job["task"], job["name"], job["state"], job["exit_status"]]))
            .collect::<Vec<_>>()
    };
    let waiting = [json!([2, 2, "true", "hqw", null]), json!([2, 4, "true", "hqw", null])];
    assert_eq!(fields("qspool list --json"), waiting);
    assert_eq!(
        fields("qspool list --all --json"),
        [&[json!([1, null, "a_long_name_in_full", "z", 3])], &waiting[..]].concat()
    );
    let table = cell.ok("qspool list --all");
    assert!(table.contains("a_long_name_in_full") && !table.contains('\x1b'), "{table}");
}

#[test]
fn a_quota_rule_holds_jobs_back_until_it_is_removed() {
    let cell = Cell::with_slots(4);
    cell.ok("qspool quota add cap 'projects * to slots=1'; qspool quota add cap 'users {*} to slots=2'");
    cell.ok("for _ in 1 2 3; do qsub $QUIET sleep 300; done");
    cell.await_states("1=r 2=r 3=qw");
    let rule = &cell.json("qspool quota list --json")[1];
    assert!(rule["enabled"] == true && rule["usage"][0].as_str().unwrap().starts_with("slots=2/2 users "), "{rule}");
    cell.ok("qspool quota remove cap/2");
    cell.await_states("1=r 2=r 3=r");
    assert_eq!(cell.json("qspool quota remove cap >/dev/null; qspool quota list --json"), json!([]));
}

#[test]
fn a_mistake_in_the_editor_loses_no_typing() {
    let cell = Cell::new();
    cell.ok("qspool quota add cap 'to slots=2'");
    let ran = cell.run("TMPDIR=$PWD EDITOR='sed -i s/slots=2/slots=precious/' qspool quota edit cap");
    let kept = std::fs::read_to_string(ran.err.split_whitespace().last().unwrap()).unwrap();
    assert!(ran.status == 1 && kept.contains("slots=precious"), "{ran:?}");
    assert!(cell.ok("EDITOR='sed -i s/slots=2/slots=5/' qspool quota edit; qconf -srqs").contains("to slots=5"));
}

#[test]
fn in_manual_mode_jobs_start_only_in_dispatch() {
    let cell = Cell::with_slots(1);
    cell.ok("qspool scheduler manual; qsub $QUIET true; qsub $QUIET true");
    let status = cell.json("qspool scheduler status --json");
    assert_eq!(
        (&status["mode"], &status["pid"], cell.states()),
        (&json!("manual"), &json!(null), "1=qw 2=qw".to_owned())
    );
    cell.refused("qsub -now y -b y true", "manual");
    assert!(cell.ok("qspool dispatch").starts_with("started job 1 (true) on all.q@"));
    cell.await_states("2=qw");
    until("nothing is left in the background", || cell.processes("__").is_empty());
    cell.ok("qconf -at scheduler");
    cell.await_states("");
    assert_eq!(cell.json("qspool scheduler status --json")["pid"], cell.processes("__dispatcher")[0]);
}

#[test]
fn a_further_host_takes_jobs_while_its_queue_is_enabled() {
    let cell = Cell::new();
    cell.ok("qspool host add second --via local; qspool queue disable all.q; qsub $QUIET sleep 300");
    cell.refused("qspool host add second --via local", "already exists");
    assert!(cell.json("qspool queue list --json").as_array().unwrap().iter().all(|queue| queue["enabled"] == false));
    cell.ok("qspool queue enable all.q@second");
    cell.await_states("1=r");
    assert_eq!(cell.json("qspool list --json")[0]["queue"], "all.q@second");
}

#[test]
fn install_overwrites_nothing_foreign() {
    let cell = Cell::new();
    cell.write("other/bin/qsub", "theirs");
    cell.refused("qspool install other", "other/bin/qsub");
    assert_eq!(cell.ok("ls other/bin; cat other/bin/qsub; qspool install --link . >/dev/null"), "qsub\ntheirs");
}

#[test]
fn install_copies_a_binary_from_outside_and_can_be_undone() {
    let cell = Cell::new();
    cell.write("prefix/share/man/man1/theirs.1", "");
    cell.ok(
        "mkdir download; cp bin/qspool download; for _ in 1 2; do download/qspool install prefix; done; rm -r download",
    );
    assert_eq!(
        cell.ok("prefix/bin/qsub -terse -h -b y true; test -f prefix/bin/qspool -a ! -L prefix/bin/qspool"),
        "1\n"
    );
    cell.ok("prefix/bin/qspool install; prefix/bin/qspool install --remove");
    assert_eq!(cell.ok("find prefix ! -type d; ls prefix/share"), "prefix/share/man/man1/theirs.1\nman\n");
    assert_eq!(cell.states(), "1=hqw");
    cell.refused("qspool install --remove prefix", "nothing of qspool's is installed");
    cell.refused("cp bin/qspool prefix/bin; qspool install prefix", "not qspool's to replace: prefix/bin/qspool");
}
