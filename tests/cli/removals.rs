//! Files are taken from under a live spool, as by a cleaner of old files.

use crate::cell::{Cell, until};

fn dispatcher(cell: &Cell) -> serde_json::Value {
    cell.json("qspool scheduler status --json")["pid"].clone()
}

#[test]
fn no_job_is_acknowledged_into_a_removed_log() {
    let cell = Cell::new();
    cell.ok("for job in 1 2; do qsub -h -b y true; done; rm root/default/spool.db-wal; qsub -h -b y true");
    cell.kill_all("__dispatcher");
    assert_eq!(cell.states(), "1=hqw 2=hqw 3=hqw");
}

#[test]
fn what_a_removed_log_held_is_saved_without_a_further_command() {
    let cell = Cell::new();
    cell.ok("for job in 1 2; do qsub -h -b y true; done; rm root/default/spool.db-wal");
    until("there is a new log", || cell.path("root/default/spool.db-wal").exists());
    cell.kill_all("__dispatcher");
    assert_eq!(cell.states(), "1=hqw 2=hqw");
}

#[test]
fn the_dispatcher_makes_its_socket_lock_and_claim_anew() {
    let cell = Cell::new();
    cell.ok("qsub $QUIET sleep 300");
    cell.await_states("1=r");
    let first = dispatcher(&cell);
    for names in ["socket", "lock", "claim", "socket lock claim spool.db-wal"] {
        cell.ok(&format!("cd root/default; rm -r {names}"));
        until("they are back", || names.split(' ').all(|name| cell.path(&format!("root/default/{name}")).exists()));
        assert_eq!((cell.states(), dispatcher(&cell)), ("1=r".to_owned(), first.clone()), "without {names}");
    }
}

#[test]
fn a_dispatcher_whose_claim_was_taken_over_commits_nothing_more() {
    let cell = Cell::new();
    cell.ok("qsub -h -b y true; qsub -h -b y true; cd root/default/claim; mv * other,boot,1.1,network");
    cell.refused("qsub -h -b y true", "in use on the machine \"other\"");
    cell.refused("qstat", "qspool init --adopt");
    cell.ok("qspool init --adopt");
    assert_eq!(cell.states(), "1=hqw 2=hqw");
}

#[test]
fn a_dispatcher_that_is_told_to_end_frees_the_spool_for_other_machines() {
    let cell = Cell::new();
    cell.ok("qsub -h -b y true");
    assert!(!cell.path("root/default/claim/free").exists());
    cell.ok(&format!("kill {}", dispatcher(&cell)));
    until("the claim is free", || cell.path("root/default/claim/free").exists());
}
