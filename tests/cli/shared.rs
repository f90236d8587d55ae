//! A spool that root has opened to all. The users exist only in the test's own view of `/etc`.

use std::io::Write;
use std::os::unix::net::UnixStream;

use crate::cell::{Cell, keep_mounts_private, until};

/// Has the users `ann` and `bob`; `as USER COMMAND...` runs a command as one of them, in their home.
pub fn with_users() -> Cell {
    keep_mounts_private();
    let cell = Cell::with_own_binary();
    let home = cell.path("home");
    let entry = |name, id| format!("{name}:x:{id}:{id}::{}/{name}:/bin/sh\n", home.display());
    cell.write(
        "passwd",
        ["root:x:0:0::/root:/bin/sh\n".to_owned(), entry("ann", 61_001), entry("bob", 61_002)].concat(),
    );
    cell.write("group", "root:x:0:\nann:x:61001:\nbob:x:61002:\nlab:x:61003:ann\n");
    let switch = "exec setpriv --reuid $user --regid $user --init-groups \"$@\"";
    cell.write("bin/as", format!("#!/bin/sh\nuser=$1; shift; export HOME=$HOME/$user; cd; {switch}"));
    cell.ok("for file in passwd group; do mount --bind $file /etc/$file; done");
    cell.ok("for user in ann bob; do install -d -m 700 -o $user home/$user; done");
    cell
}

fn shared() -> Cell {
    let cell = with_users();
    cell.ok("qspool init --shared; qconf -mattr queue slots 4 all.q");
    cell
}

fn set(cell: &Cell, setting: &str, value: &str) {
    cell.ok(&format!("qconf -sconf | sed \"s|^{setting} .*|{setting} {value}|\" >global; qconf -Mconf global"));
}

#[test]
#[ignore = "needs root"]
fn a_job_runs_as_whom_the_kernel_names_and_with_their_groups() {
    let cell = shared();
    cell.ok("USER=root LOGNAME=root as ann qsub -sync y -V -j y -o out -b y 'id -un; id -Gn; stat -c %U $TMPDIR out'");
    assert_eq!(cell.read("home/ann/out"), "ann\nann lab\nann\nann\n");
    assert_eq!((cell.accounted(1, "owner"), cell.ok("as bob qrsh id -un")), ("ann".into(), "bob\n".into()));
}

#[test]
#[ignore = "needs root"]
fn users_operators_and_managers_have_their_own_rights() {
    let cell = shared();
    cell.ok("for job in 1 2; do as ann qsub -h -b y true; done");
    let for_operators = ["qhold -h o 1", "qalter -p 5 1", "qmod -d all.q", "qconf -au ann friends", "qdel 1"];
    let for_managers = ["qalter -v A=b 2", "qhold -h s 2", "qconf -mattr queue slots 1 all.q", "qspool dispatch"];
    let allowed =
        |commands: &[&str]| commands.iter().filter(|line| cell.run(&format!("as bob {line}")).status == 0).count();
    assert_eq!((allowed(&for_operators), allowed(&for_managers)), (0, 0));
    cell.refused("as bob qconf -ao bob", "must be manager");
    cell.ok("qconf -ao bob");
    assert_eq!((allowed(&for_operators), allowed(&for_managers)), (5, 0));
    cell.ok("qconf -am bob");
    assert_eq!(allowed(&for_managers), 4);
}

#[test]
#[ignore = "needs root"]
fn no_user_can_read_anothers_script_or_environment() {
    let cell = shared();
    cell.ok("echo ': secret; echo >started; sleep 300' | TOKEN=secret as ann qsub -V -v OTHER=secret");
    cell.written("home/ann/started");
    let search = "{ qstat -j 1; qstat -j 1 -xml; qstat -u '*' -r; qspool list --json; \
                  grep -ras secret $SGE_ROOT/default $SGE_ROOT/default/spool/active_jobs/1.1.1/1; } | grep -a secret";
    cell.write("search", search);
    assert_eq!(cell.run("as bob sh $PWD/search").out, "");
    assert!(cell.ok("as ann sh $PWD/search").contains(": secret; echo"));
    cell.refused("as bob qresub 1", "not allowed");
    cell.refused("as bob qspool backup copy", "only root");
}

#[test]
#[ignore = "needs root"]
fn root_touches_no_path_for_a_user() {
    let cell = shared();
    cell.ok("mkdir -m 700 closed; echo secret >closed/file; as ann ln -s $PWD/closed/file link");
    for option in
        ["-o $PWD/closed/new", "-o link", "-e $PWD/closed", "-i link", "-wd $PWD/closed", "-S $PWD/closed/file"]
    {
        cell.ok(&format!("as ann qsub {option} -b y cat"));
    }
    cell.await_states("1=Eqw 2=Eqw 3=Eqw 4=Eqw 5=Eqw 6=Eqw");
    assert_eq!(cell.ok("ls closed; cat closed/file; qselect -qs E || true"), "file\nsecret\n");
}

#[test]
#[ignore = "needs root"]
fn roots_hooks_get_nothing_that_the_job_chose_and_the_sites_jsv_cannot_be_skipped() {
    let cell = shared();
    cell.write("prolog", "#!/bin/sh\necho $(id -un) $PWD $JOB_ID ${LD_LIBRARY_PATH-unset}");
    let verify = "jsv_on_verify() { jsv_set_param N by_$(id -un)_for_$(jsv_get_param USER); jsv_correct; }";
    let library = ". $SGE_ROOT/util/resources/jsv/jsv_include.sh";
    cell.write("jsv", format!("#!/bin/bash\njsv_on_start() {{ :; }}\n{verify}\n{library}\njsv_main"));
    set(&cell, "prolog", "root@$PWD/prolog");
    set(&cell, "jsv_url", "$PWD/jsv");
    cell.ok("as ann qsub -sync y -V -v LD_LIBRARY_PATH=/nowhere -o out -b y true");
    assert_eq!(cell.read("home/ann/out"), "root / 1 unset\n");
    assert_eq!(cell.accounted(1, "jobname"), "by_root_for_ann");
}

#[test]
#[ignore = "needs root"]
fn stalled_and_senseless_connections_starve_nobody() {
    let cell = with_users();
    cell.ok("ulimit -n 128; qspool init --shared");
    let dispatcher = cell.json("qspool scheduler status --json")["pid"].clone();
    let connect = |sent: &[u8]| {
        let mut stream = UnixStream::connect(cell.path("root/default/socket")).unwrap();
        let _ = stream.write_all(sent);
        stream
    };
    let beginnings: [&[u8]; 4] =
        [b"", b"\x00\x00\x10\x00\x01\x00\x00\x00half", b"\xff\xff\xff\xff\x01\0\0\0", b"\x01\0\0\0\x01\0\0\0\xc1"];
    let _held: Vec<_> = beginnings.iter().cycle().take(600).map(|sent| connect(sent)).collect();
    cell.ok("as ann qsub -sync y $QUIET true");
    assert_eq!(cell.json("qspool scheduler status --json")["pid"], dispatcher);
}

#[test]
#[ignore = "needs root"]
fn serve_takes_over_and_without_it_users_learn_who_must_act() {
    let cell = shared();
    cell.ok("qspool install --service=unit; grep -qx \"ExecStart=\\\"$PWD/bin/qspool\\\" serve --shared\" unit");
    let mut service = cell.command("exec qspool serve 2>/dev/null").spawn().unwrap();
    until("it serves", || cell.json("as ann qspool scheduler status --json")["pid"] == service.id());
    cell.ok(&format!("as ann qsub -h -b y true; kill {}", service.id()));
    assert!(service.wait().unwrap().success());
    cell.refused("as ann qstat", "root must start one");
    assert_eq!(cell.states(), "1=hqw");
}

#[test]
#[ignore = "needs root"]
fn a_personal_spool_is_closed_to_other_users() {
    let cell = with_users();
    cell.ok("install -d -m 777 root; as ann qspool scheduler manual");
    cell.refused("as bob qstat", "another user");
    cell.refused("as bob qspool init --shared", "only root");
}

#[test]
#[ignore = "needs root"]
fn a_restored_backup_is_shared_again() {
    let cell = shared();
    cell.ok("as ann qsub -h -b y true; qspool backup copy");
    cell.refused("as ann ls $PWD/copy", "denied");
    cell.kill_all("__dispatcher");
    cell.ok("rm -r root/default");
    cell.refused("qspool serve --shared", "no shared spool");
    cell.ok("mv copy root/default; qspool scheduler auto; as ann qsub -sync y $QUIET true; as ann qstat -j 1");
}

#[test]
#[ignore = "needs root"]
fn a_retry_keeps_no_privilege_and_passes_no_closed_door() {
    let cell = shared();
    cell.ok("as ann qsub -h $QUIET false; qalter -p 1000 1; qalter -ot 50 1; as ann qrls 1");
    cell.await_states("");
    let retry = cell.run("as ann qspool submit --retry-failed 1 --hold");
    assert!(retry.status == 0 && retry.err.contains("were not copied"), "{retry:?}");
    let privileges = "qstat -u ann -pri | awk 'NR == 3 { print $6 }'; qstat -u ann -ext | awk 'NR == 3 { print $10 }'";
    assert_eq!(cell.ok(privileges), "0\n0\n");
    cell.ok("qconf -au ann barred");
    set(&cell, "xuser_lists", "barred");
    cell.refused("as ann qspool submit --retry-failed 1", "not allowed to run jobs");
}

#[test]
#[ignore = "needs root"]
fn once_a_service_is_in_charge_no_command_starts_a_dispatcher() {
    let cell = shared();
    let serve = "qspool serve --shared & until [ -e root/default/service ]; do sleep 0.05; done; kill -9 $!";
    for (job, service) in [(1, "qspool install --service=unit"), (2, serve)] {
        cell.ok(service);
        cell.kill_all("__");
        cell.ok("qsub $QUIET true; qstat");
        assert_eq!((cell.states(), cell.processes("__")), (format!("{job}=qw"), Vec::new()));
        assert!(cell.ok("qspool doctor").contains("systemctl start qspool"));
        cell.ok("qspool init --shared");
        cell.await_states("");
    }
}

#[test]
#[ignore = "needs root"]
fn users_reach_a_dispatcher_whose_socket_was_removed() {
    let cell = shared();
    cell.ok("as ann qsub -h -b y true; rm root/default/socket");
    until("it answers", || cell.run("as ann qdel 1").status == 0);
}

#[test]
#[ignore = "needs root"]
fn only_its_owner_joins_or_resumes_a_job_and_its_end_command_is_the_owners() {
    let cell = shared();
    cell.ok("qconf -am bob; as ann qsub $QUIET -on_end ': secret; id -Gn >ended' 'echo >started; sleep 300'");
    cell.written("home/ann/started");
    assert_eq!(cell.ok("as ann qspool attach 1 id -Gn"), "ann lab\n");
    cell.refused("as bob qspool attach 1 true", "owner");
    cell.ok("qconf -dm bob");
    assert!(!cell.ok("as bob qstat -j 1; as bob qstat -j 1 -xml; as bob qspool list --json 1").contains("secret"));
    cell.refused("as bob qspool front 1", "1");
    cell.ok("as ann qdel 1; ! qspool wait 1");
    assert_eq!(cell.written("home/ann/ended"), "ann lab");
    cell.refused("as bob qspool retry 1", "ann");
    cell.ok("qconf -au ann barred; qconf -mattr queue xuser_lists barred all.q");
    cell.refused("as ann qspool retry -w e 1", "no suitable queues");
    cell.ok("qconf -mattr queue xuser_lists NONE all.q; as ann qspool retry --hold 1");
    assert_eq!(cell.states(), "1=hqw");
}
