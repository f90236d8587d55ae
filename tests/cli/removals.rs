//! Files are taken from under a live spool, as by a cleaner of old files.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use fs2::FileExt;

use crate::cell::{Cell, GATED, is_alive, until};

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
fn the_database_soon_needs_its_log_no_more() {
    for mishap in [": >spool.db-wal", "cp -p spool.db copy; mv copy spool.db"] {
        let cell = Cell::new();
        cell.ok("qsub -h -b y true; qsub -h -N second-of-two -b y true");
        until("the database has them", || cell.ok("grep -c second-of-two root/default/spool.db || true") != "0\n");
        // The answer shows that the dispatcher has finished copying.
        cell.ok(&format!("qstat; cd root/default; {mishap}; qsub -h -b y true"));
        cell.kill_all("__dispatcher");
        assert_eq!(cell.states(), "1=hqw 2=hqw 3=hqw", "{mishap}");
    }
}

#[test]
fn a_hidden_file_does_not_keep_the_claim_from_being_made_anew() {
    let cell = Cell::new();
    cell.ok("qspool scheduler manual; qsub -h -b y true; cd root/default/claim; touch .DS_Store; rm ./*");
    assert_eq!(cell.states(), "1=hqw");
}

#[test]
fn a_job_whose_run_file_is_emptied_is_not_repeated() {
    let cell = with_running_job();
    cell.ok("for file in root/default/spool/runs/*; do : >$file; done; touch go");
    cell.await_states("");
    assert_eq!(cell.read("ran"), "\n");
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

/// A job that counts its runs in the file `ran`, and exits with 3 once the file `go` is there.
fn with_running_job() -> Cell {
    let cell = Cell::new();
    cell.ok(&format!("qsub -r n $QUIET -cwd 'echo >>ran; {GATED}; exit 3'"));
    cell.written("pid");
    cell
}

#[test]
fn a_job_whose_run_file_is_removed_runs_once_and_keeps_its_exit_status() {
    for (removed, is_dispatcher_killed) in [("spool/runs/*", false), ("spool/runs/*", true), ("spool", true)] {
        let cell = with_running_job();
        if is_dispatcher_killed {
            cell.kill_all("__dispatcher");
        }
        // The shepherd may be putting a file back meanwhile.
        cell.ok(&format!("rm -r root/default/{removed} || true"));
        assert_eq!(cell.states(), "1=r");
        cell.write("go", "");
        cell.await_states("");
        assert_eq!((cell.read("ran"), cell.accounted(1, "exit_status")), ("\n".into(), "3".into()), "{removed}");
    }
}

#[test]
fn a_job_whose_run_file_is_removed_can_be_deleted() {
    for deletion in ["qdel 1", "qdel -f 1"] {
        let cell = with_running_job();
        let job = cell.written("pid").parse().unwrap();
        cell.ok(&format!("rm root/default/spool/runs/*; {deletion}"));
        until("it is dead", || !is_alive(job));
        cell.await_states("");
    }
}

#[test]
fn a_run_without_file_or_shepherd_is_lost_and_not_repeated() {
    for removed in ["spool/runs/*", "spool"] {
        let cell = with_running_job();
        let job = cell.written("pid").parse().unwrap();
        cell.kill_all("__dispatcher");
        cell.kill_all("__shepherd");
        cell.ok(&format!("rm -r root/default/{removed}"));
        cell.await_states("");
        until("the survivor is dead", || !is_alive(job));
        assert_eq!((cell.read("ran"), cell.accounted(1, "failed")), ("\n".into(), "19".into()), "{removed}");
    }
}

#[test]
fn jobs_start_after_the_spools_folders_were_cleaned_away() {
    let cell = Cell::new();
    cell.ok("qsub -sync y $QUIET true; rm -rf root/default/spool || true");
    assert_eq!(cell.output_of("qsub -V", "echo ran"), "ran\n");
}

#[test]
fn a_helper_that_waits_for_the_lock_does_not_make_a_removed_spool_anew() {
    for role in ["__wake", "__fit"] {
        let cell = Cell::new();
        cell.ok("qspool scheduler manual");
        let (folder, lock) = (cell.path("root/default"), File::open(cell.path("root/default/lock")).unwrap());
        lock.lock_exclusive().unwrap();
        // Each try for the lock makes the folder private again, which shows that the helper is waiting.
        cell.ok("chmod 755 root/default");
        let mut helper = cell.command(&format!("qspool {role} $PWD/root/default 2>/dev/null")).spawn().unwrap();
        until("it has tried", || folder.metadata().unwrap().mode() & 0o077 == 0);
        cell.ok("mv root/default removed");
        helper.wait().unwrap();
        assert!(!folder.exists(), "{role}");
    }
}

#[test]
fn a_job_of_a_removed_spool_leaves_the_new_spools_job_alone() {
    for removed in ["root/default", "root/default/*"] {
        let cell = Cell::new();
        cell.write("old.sh", GATED);
        cell.write("new.sh", "echo >started; until [ -e end ]; do sleep 0.05; done; test -e $0");
        cell.ok("qsub -V -cwd -o /dev/null -j y old.sh");
        cell.written("pid");
        let old = cell.processes("__shepherd");
        cell.kill_all("__dispatcher");
        cell.ok(&format!("until rm -rf {removed}; do :; done; qsub -V -cwd -o /dev/null -j y new.sh"));
        cell.written("started");
        cell.write("go", "");
        until("the old job has ended", || !old.iter().copied().any(is_alive));
        cell.write("end", "");
        cell.await_states("");
        assert_eq!(cell.accounted(1, "exit_status"), "0", "{removed}");
    }
}

#[test]
#[ignore = "needs root"]
fn reservations_and_failed_jobs_follow_the_spool_to_a_new_host_name() {
    let cell = Cell::with_slots(1);
    let named = |name: &str, script: &str| cell.ok(&format!("unshare --uts bash -ec 'hostname {name}; {script}'"));
    cell.ok("qspool scheduler manual");
    until("the dispatcher has left", || cell.processes("dispatcher").is_empty());
    named(
        "old",
        "qsub $QUIET -l h=old false; qspool dispatch; ! qspool wait 1; qrsub -a $(date -d tomorrow +%Y%m%d%H%M) -d 60",
    );
    let said = named("new", "qconf -mattr queue seq_no 1 all.q; qspool retry 1; qstat -j 1; qrstat -ar 1");
    assert!(said.contains("hostname=new") && said.contains("all.q@new=1"), "{said}");
}

#[test]
fn following_a_log_does_not_bring_a_removed_spool_back() {
    let cell = Cell::new();
    cell.ok(
        "qspool scheduler manual; qsub -cwd -V -b y 'echo up; until [ -e go ]; do sleep 0.05; done'; qspool dispatch",
    );
    let mut follower = cell.command("exec qspool logs -f 1 >followed 2>complaint").spawn().unwrap();
    cell.written("followed");
    cell.ok("mv root gone");
    assert!(!follower.wait().unwrap().success() && !cell.path("root").exists());
    cell.ok("mv gone root; touch go");
}
