//! Draining hosts, queues in one line, and single settings.

use crate::cell::{Cell, GATED, until};

#[test]
fn a_drained_host_says_why_and_resuming_leaves_disabled_queues_so() {
    let cell = Cell::with_slots(2);
    cell.ok(&format!(
        "qspool queue add b.q; qspool queue disable b.q --reason $'full|disk\\nline'; qsub $QUIET -cwd '{GATED}'"
    ));
    cell.await_states("1=r");
    cell.refused("qspool host drain $(qconf -sel) nowhere", "nowhere");
    let mut waiter =
        cell.command("exec qspool host drain @allhosts --reason 'new fans' --wait >/dev/null").spawn().unwrap();
    until("it drains", || cell.ok("qspool host list").contains("draining: new fans ("));
    cell.kill_all("__dispatcher");
    cell.ok("qspool queue add c.q; qsub $QUIET true; qsub $QUIET -q b.q true");
    assert!(cell.run("qmod -e all.q").err.contains("qspool host resume"));
    let who = cell.ok("echo $(id -un)@$(qconf -sel)");
    assert!(cell.ok("qspool why 2").contains(&format!("is drained: new fans ({}, ", who.trim())));
    assert_eq!(cell.ok("qselect -qs d | wc -l"), "3\n");
    assert!(waiter.try_wait().unwrap().is_none());
    cell.write("go", "");
    assert!(waiter.wait().unwrap().success());
    assert_eq!(cell.states(), "2=qw 3=qw");
    assert_eq!(cell.json("qspool host list --json")[0]["drain"]["reason"], "new fans");

    assert!(cell.ok("qspool host resume '*'").contains("Still disabled: b.q@"));
    cell.await_states("3=qw");
    assert!(["qspool why 3", "qspool queue list"].iter().all(|command| cell.ok(command).contains("full|disk line (")));
    assert_eq!(cell.json("qspool queue list --json")[1]["disabled"]["reason"], "full|disk\nline");
    assert_eq!(cell.ok("awk -F'|' '{ print NF }' root/default/spool/qmaster/messages | uniq"), "5\n");
}

#[test]
fn before_a_drain_only_jobs_that_end_in_time_start() {
    let cell = Cell::with_slots(8);
    cell.refused("qspool host drain '*' --at 2001-01-01", "has passed");
    cell.ok("qspool queue add short.q h_rt=600; qspool host drain '*' --at 1h --reason kernel");
    cell.ok("for options in '-q all.q' '-q all.q -l h_rt=3601' '-q all.q -l h_rt=3000' '-q short.q'; do qsub $QUIET $options sleep 300; done");
    cell.await_states("1=qw 2=qw 3=r 4=r");
    assert!(cell.ok("qspool why 1").contains(": kernel (") && cell.ok("qspool host list").contains("drains at"));
    cell.refused("qrsub -a $(date -d '+2 hours' +%Y%m%d%H%M) -d 60", "no suitable");
    assert!(cell.ok("qspool host drain '*'").contains("was to drain at"));
    cell.ok("qspool host resume '*'");
    cell.await_states("1=r 2=r 3=r 4=r");
}

#[test]
fn a_queue_in_one_line_is_like_a_fresh_all_q() {
    let cell = Cell::new();
    cell.ok("qspool queue add b.q h_rt=1:0:0");
    let differences = cell.run("diff <(qconf -sq all.q) <(qconf -sq b.q) | awk '/^>/ { print $2, $3 }'").out;
    assert_eq!(differences, "qname b.q\nh_rt 1:0:0\n");
    for (words, cause) in
        [("b.q", "already exists"), ("c.q slost=1", "slost"), ("c.q slots", "KEY=VALUE"), ("c/q", "c/q")]
    {
        cell.refused(&format!("qspool queue add {words}"), cause);
    }
    cell.ok("qsub -h $QUIET -q b.q true");
    assert!(cell.run("qspool queue remove b.q").err.contains("now have no queue"));
    assert_eq!(cell.ok("qconf -sql"), "all.q\n");
}

#[test]
fn one_setting_changes_and_the_others_stay() {
    let cell = Cell::new();
    let params = || cell.ok("SGE_SINGLE_LINE=1 qconf -ssconf | awk '$1 == \"params\" { print $2 }'");
    cell.ok("qspool config set params.FSPOLICY=DEDICATEDPS scheduler/params/FSTARGET.user.ann=10 max_reservation=3");
    cell.ok("qspool config set params fspolicy=UTILIZEDPS FSTARGET.user.Ann=20; qspool config set max_jobs 7");
    assert_eq!(params(), "fspolicy=UTILIZEDPS,FSTARGET.user.ann=10,FSTARGET.user.Ann=20\n");
    for (words, cause) in [
        ("set max_reservation=4 params.FSDEPTH=0", "1 to 1000"),
        ("set params.A=1,B=2", "without commas"),
        ("set FSDEPTH=3", "params.FSDEPTH"),
        ("set max_reservations=3", "is no setting"),
        ("set queues.no.q.slots=1", "no.q"),
        ("set execd_params.CONSTRAIN_GPUS=flase", "true or false"),
        ("unset params.PROFILE", "is not set"),
    ] {
        cell.refused(&format!("qspool config {words}"), cause);
    }
    assert_eq!(cell.ok("qspool config unset max_reservation"), "- scheduler/max_reservation: 3\n");
    cell.ok("qspool config unset params.FSPOLICY; qspool config set queues.all.q.slots=5 hosts/$(qconf -sel)/complex_values/s=4");
    assert_eq!(params(), "FSTARGET.user.ann=10,FSTARGET.user.Ann=20\n");
    cell.ok("qconf -mattr queue slots '[@allhosts=7]' all.q; qspool config set queues.all.q.slots=6");
    assert!(cell.ok("qconf -sq all.q").contains(" 6,[@allhosts=7]\n"));
    assert!(cell.ok("qspool events").contains("params lost fspolicy=UTILIZEDPS\n"));
    assert!(cell.ok("qconf -se $(qconf -sel)").contains("slots=4") && cell.ok("qconf -sconf").contains(" 7\n"));
}

#[test]
fn diff_and_apply_warn_of_surprises_and_diff_foresees_a_refusal() {
    let cell = Cell::new();
    assert_eq!(cell.run("qspool config export | tee same.yaml | qspool config diff -").err, "");
    cell.ok(
        "printf 'hosts: {%s: {via: local}}\\nqueues: {b.q: {slots: 2}}' $(qconf -sel) >new.yaml; qsub $QUIET sleep 300",
    );
    cell.await_states("1=r");
    for command in ["diff", "apply"] {
        let ran = cell.run(&format!("qspool config {command} new.yaml"));
        let said = ["#! line is ignored", "slots stay empty", "removes the last one", "all.q"];
        assert!(
            ran.status == 1 && said.iter().all(|words| ran.err.contains(words)) && !ran.err.contains("one job"),
            "{ran:?}"
        );
    }
    cell.ok("qdel 1; qspool wait 1 || true; qspool config diff new.yaml");
    assert_eq!(cell.ok("qconf -sql"), "all.q\n");
}
