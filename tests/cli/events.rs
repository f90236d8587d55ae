//! The event log.

use crate::cell::{Cell, until};

const MESSAGES: &str = "root/default/spool/qmaster/messages";

/// Each event of this kind, with `WHO` for the caller and `HOST` for this machine.
fn logged(cell: &Cell, kind: &str) -> Vec<String> {
    let (user, host) = (cell.ok("id -un"), cell.ok("qconf -sel"));
    let events = cell.json("qspool events --json");
    let of_kind = events.as_array().unwrap().iter().filter(|event| event["kind"] == kind);
    let message = |event: &serde_json::Value| {
        let text = event["message"].as_str().unwrap().replace(&format!("{}@{}", user.trim(), host.trim()), "WHO");
        text.replace(&format!("@{}", host.trim()), "@HOST").replace(&format!(" of {}", user.trim()), "")
    };
    of_kind.map(message).collect()
}

#[test]
fn changes_are_logged_with_their_person_and_refusals_and_repetitions_are_not() {
    let cell = Cell::new();
    cell.ok("qconf -mattr queue seq_no 7 all.q; qconf -mattr queue seq_no 7 all.q; qconf -ao ann; qconf -do ann");
    cell.refused("qconf -mattr queue pe_list none-such all.q", "does not exist");
    cell.ok("qspool scheduler manual; qmod -d all.q; qmod -d all.q; qmod -e all.q");
    let changes = [
        "WHO changed cluster queue \"all.q\": seq_no from 0 to 7",
        "WHO added operator \"ann\"",
        "WHO removed operator \"ann\"",
        "WHO set the scheduler to manual",
    ];
    assert_eq!(logged(&cell, "configuration"), changes);
    assert_eq!(logged(&cell, "queue"), ["WHO disabled queue all.q@HOST", "WHO enabled queue all.q@HOST"]);
    assert_eq!(cell.read(MESSAGES).lines().count(), 6);
    assert_eq!(cell.ok("qspool events --since 2999"), "");
}

#[test]
fn why_and_the_log_say_who_deleted_a_job() {
    let cell = Cell::with_slots(1);
    cell.ok("qsub $QUIET -N a sleep 300; qsub $QUIET -N b -t 1-9 sleep 300");
    until("the first runs", || cell.states().starts_with("1=r"));
    cell.ok("qdel 2 -t 3-5; qdel 2; qdel 1; qspool wait 1 || true");
    let deletions = ["WHO deleted job 2.3-5:1 (b)", "WHO deleted job 2.1,2,6-9:1 (b)", "WHO deleted job 1 (a)"];
    assert_eq!(logged(&cell, "deletion"), deletions);
    assert_eq!(logged(&cell, "kill"), [""; 0]);
    assert_eq!(["1", "b", "77"].map(|job| cell.ok(&format!("qspool events --job {job}")).lines().count()), [1, 2, 0]);
    let who = cell.ok("echo $(id -un)@$(qconf -sel)");
    assert!(cell.ok("qspool why 1").contains(&format!("{} deleted job 1 (a)", who.trim())));
}

#[test]
fn kills_and_failed_hooks_and_mail_are_logged() {
    let cell = Cell::with_slots(2);
    cell.ok("qconf -sconf | sed '1d; s,^mailer .*,mailer /bin/false,' >global; qconf -Mconf global");
    cell.run("qsub -sync y $QUIET -N slow -l h_rt=1 -m a -on_end 'exit 3' sleep 300");
    assert_eq!(logged(&cell, "kill"), ["job 1 (slow) was killed: it exceeded its run time limit"]);
    until("both have failed", || !logged(&cell, "mail").is_empty() && !logged(&cell, "hook").is_empty());
    assert!(logged(&cell, "mail")[0].ends_with("was not sent: mailer /bin/false: exit status: 1"));
    cell.ok("qconf -mattr queue prolog /bin/false all.q; qsub $QUIET true");
    until("the queue is closed", || !logged(&cell, "queue").is_empty());
    let hooks = [
        "the -on_end command of job 1 has exited with status 3",
        "a hook of job 2 (true) failed: exit_status of prolog = 1",
    ];
    assert_eq!(logged(&cell, "hook"), hooks);
    assert!(logged(&cell, "queue")[0].starts_with("queue all.q@HOST is in the error state"));
}

#[test]
fn the_file_gets_what_it_has_missed_and_is_rotated() {
    let cell = Cell::new();
    cell.ok(&format!("qmod -d all.q; rm {MESSAGES}; mkdir {MESSAGES}; qmod -e all.q; rmdir {MESSAGES}; qmod -s all.q"));
    let verbs = || cell.ok(&format!("cut -d'|' -f5 {MESSAGES} | cut -d' ' -f2 | xargs"));
    assert_eq!(verbs(), "enabled suspended\n");
    cell.ok(&format!("truncate -s 17M {MESSAGES}; qmod -us all.q; test -s {MESSAGES}.1"));
    assert_eq!(verbs(), "unsuspended\n");
}

#[test]
fn a_follower_gets_old_events_and_new_ones() {
    let cell = Cell::new();
    cell.ok("qmod -d all.q");
    let mut follower = cell.command("exec qspool events --follow --json >seen").spawn().unwrap();
    cell.written("seen");
    cell.ok("qmod -e all.q");
    until("it has both", || cell.read("seen").ends_with('\n') && cell.read("seen").contains("enabled"));
    follower.kill().and_then(|()| follower.wait()).unwrap();
    let ids = cell
        .read("seen")
        .lines()
        .map(|line| line.parse::<serde_json::Value>().unwrap()["id"].as_i64())
        .collect::<Vec<_>>();
    assert_eq!(ids, [Some(1), Some(2)]);
}

#[test]
#[ignore = "needs root"]
fn users_see_only_queues_hosts_and_their_own_jobs() {
    let cell = crate::shared::with_users();
    cell.ok("qspool init --shared; qmod -d all.q; as ann qsub $QUIET true; as bob qsub $QUIET true; qconf -ao bob; qdel 1 2");
    let kinds = |user: &str| {
        cell.ok(&format!("as {user} qspool events --json | grep -E '\"(kind|job)\"' | tr -d '\",' | xargs"))
    };
    assert_eq!(kinds("ann"), "job: null kind: queue job: 1 kind: deletion\n");
    assert!(kinds("bob").contains("configuration") && kinds("bob").contains("job: 1"));
    assert!(cell.ok("as ann qspool why 1").contains("root@") && !cell.ok("as ann qspool why 2").contains("root@"));
    cell.refused(&format!("as ann cat $PWD/{MESSAGES}"), "Permission denied");
}
