//! The configuration as YAML, and imported from a saved cell.

use crate::cell::{Cell, until};

const SITE: &str = r#"
printf 'hostname node2\ncomplex_values slots=8\n' >f; qconf -Ae f
printf 'group_name @far\nhostlist node2\n' >f; qconf -Ahgrp f
printf 'name no\nfshare 100\n' >f; qconf -Aprj f
printf 'calendar_name nights\nweek mon-fri=6-20\n' >f; qconf -Acal f
printf 'qname long.q\nhostlist @far\nslots 2,[node2=4]\nprojects no\ncalendar nights\nprolog /bin/echo a: #b\n' >f; qconf -Aq f
qconf -au ann,007 staff
qconf -sconf | sed 's/^qmaster_params.*/qmaster_params HISTORY_DAYS=9/' >global; qconf -Mconf global
qconf -astnode /no=10
qspool quota add limits users '{@staff}' hosts '!@far' to 'slots=3'
"#;

#[test]
fn export_apply_and_export_give_the_same_bytes() {
    let (cell, fresh) = (Cell::new(), Cell::new());
    cell.ok(SITE);
    let exported = cell.ok("qspool config export");
    fresh.write("site.yaml", &exported);
    fresh.refused("qspool config diff --exit-code site.yaml", "long.q");
    fresh.ok("qspool config apply site.yaml; qspool config diff --exit-code site.yaml");
    assert_eq!(fresh.ok("qspool config export"), exported);
    let shown = "qconf -sq long.q; qconf -su staff; qconf -sstree; qconf -srqs; qconf -scal nights";
    assert_eq!(fresh.ok(shown), cell.ok(shown));
}

#[test]
fn an_error_names_its_line_and_changes_nothing() {
    let (cell, fresh) = (Cell::new(), Cell::new());
    cell.ok(SITE);
    let (exported, before) = (cell.ok("qspool config export"), fresh.ok("qspool config export"));
    for (good, bad) in [
        ("calendar: nights", "calendar: days"),
        ("fshare: 100", "fshair: 100"),
        ("fshare: 100", "fshare: many"),
        ("HISTORY_DAYS=9", "HISTORY_DAYS=abc"),
    ] {
        let line = exported.lines().position(|line| line.contains(good)).unwrap() + 1;
        fresh.write("site.yaml", exported.replace(good, bad));
        fresh.refused("qspool config apply site.yaml", &format!("line {line}"));
        assert_eq!(fresh.ok("qspool config export"), before);
    }
}

#[test]
fn an_object_file_may_lack_keys_but_not_misspell_them() {
    let cell = Cell::new();
    cell.write("newer", "pe_name wide\nslots 8\ndaemon_forks_slaves FALSE\n");
    let ran = cell.run("qconf -Ap newer");
    assert!(ran.status == 0 && ran.err.contains("daemon_forks_slaves"), "{ran:?}");
    cell.ok("qconf -sp wide | grep 'allocation_rule  *$pe_slots'");
    cell.refused("printf 'pe_name other\\nslot 8\\n' >f; qconf -Ap f", "slot");
}

#[test]
fn a_saved_cell_is_imported_with_its_history() {
    let cell = Cell::new();
    cell.ok("mkdir saved; qconf -sc >saved/centry");
    cell.write("saved/execution/far", "hostname far\n");
    cell.write("saved/cqueues/long.q", "qname long.q\nhostlist far\nprojects genome\n");
    cell.write("saved/projects/genome", "name genome\nfshare 7\n");
    cell.write("saved/ckpt/blcr", "ckpt_name blcr\n");
    cell.write("old/common/sge_request", "-N inherited\n");
    cell.write("old/spool/qmaster/jobseqnum", "4711\n");
    let before = cell.ok("qspool config export");
    assert!(cell.ok("qspool config import --dry-run saved old").contains("blcr"));
    assert_eq!(cell.ok("qspool config export"), before);
    cell.ok("qspool config import saved old; qconf -sprj genome | grep 'fshare 7'");
    assert_eq!(cell.ok("qselect -qs d"), "long.q@far\n");
    assert_eq!(cell.ok("qsub -h -b y true"), "Your job 4712 (\"inherited\") has been submitted\n");

    let changed = cell.ok("{ qspool host add near --via local; qmod -e long.q; } >/dev/null; qspool config export");
    cell.write("old/spool/qmaster/jobseqnum", "5000\n");
    cell.refused("qspool config import --history-only saved", "the old cell's folder");
    cell.ok("qspool config import --history-only saved old");
    assert_eq!(cell.ok("qspool config export"), changed);
    assert_eq!(cell.ok("! qselect -qs d && qsub -terse -h -b y true"), "5001\n");
}

#[test]
fn each_record_is_imported_once_though_the_old_file_is_rotated() {
    let cell = Cell::new();
    cell.ok("mkdir -p saved/cqueues old/common; touch saved/centry; qsub -sync y -b y true; qacct -j 1");
    let record = cell.ok("grep -v '^#' $SGE_ROOT/default/common/accounting");
    for jobs in [&[10, 11][..], &[10, 11, 12], &[20, 21, 22, 23], &[30]] {
        let records = String::from_iter(jobs.iter().map(|job| record.replace(":true:1:", &format!(":true:{job}:"))));
        cell.write("old/common/accounting", format!("# Version: 8.1.9\n{records}"));
        cell.ok("qspool config import --history-only saved old");
    }
    assert_eq!(cell.ok("qacct -j | awk '$1 == \"jobnumber\" { print $2 }' | xargs"), "1 10 11 12 20 21 22 23 30\n");
}

#[test]
fn a_written_file_means_what_it_seems_to() {
    let cell = Cell::new();
    let file = "complexes:\n  h_vmem: {consumable: yes}\nquotas:\n  cap:\n    rules: [to slots=1]\n\
                queues:\n  q:\n    rerun: yes\n    pe_list: []\n    overrides:\n      '@all':\n        pe_list: []\n\
                host_groups:\n  '@all': {}\n";
    cell.write("site.yaml", file);
    cell.ok("qspool config apply site.yaml; qspool config export | qspool config diff --exit-code -");
    cell.ok("qconf -sc | grep -E '^h_vmem +h_vmem +MEMORY +<= +YES +YES'; qconf -srqs | grep 'enabled *TRUE'");
    cell.write("site.yaml", file.replace("        pe_list: []", "        pe_list: [nope]"));
    cell.refused("qspool config apply site.yaml", "line 12");
    cell.refused("qsub -h -b y true; echo 'projects: {a: {}}' | qspool config apply -", "no queue");
}

#[test]
fn two_queues_may_shut_each_other_out() {
    let cell = Cell::with_slots(2);
    cell.ok(
        "printf 'qname b.q\\nhostlist @allhosts\\nload_thresholds NONE\\nsubordinate_list all.q=1\\n' >f; qconf -Aq f",
    );
    cell.ok("qconf -rattr queue subordinate_list b.q=1 all.q; qspool scheduler manual");
    cell.ok("for queue in b.q all.q; do qsub $QUIET -q $queue sleep 600; done; qspool dispatch");
    assert_eq!(cell.states(), "1=r 2=qw");
    cell.refused("qconf -rattr queue subordinate_list b.q b.q", "its own subordinate");
}

#[test]
fn a_share_tree_node_with_children_stays() {
    let cell = Cell::new();
    cell.ok("echo name lab >f; qconf -Aprj f; qconf -astnode /lab=1,/lab/default=1");
    cell.refused("qconf -dstnode /lab", "children");
    cell.ok("qconf -dstnode /lab/default; qconf -dstnode /lab");
}

#[test]
fn a_host_is_named_with_or_without_its_domain_in_any_case() {
    let cell = Cell::new();
    let hosts = "[node1.lab.example, node10.lab.example]";
    let objects = "hosts: {node1.lab.example: {via: local}, node10.lab.example: {via: local}}";
    cell.write("site.yaml", format!("{objects}\nqueues: {{all.q: {{hostlist: {hosts}}}}}\n"));
    cell.ok("qspool config apply site.yaml");
    for name in ["node1", "NODE1", "Node1.Lab.Example", "node1.*", "node1|other", "node1.other.org"] {
        assert_eq!(cell.ok(&format!("qselect -q 'all.q@{name}'")), "all.q@node1.lab.example\n", "{name}");
    }
    cell.ok("echo 'ignore_fqdn false' >$SGE_ROOT/default/common/bootstrap");
    until("the domain counts", || cell.run("qselect -q all.q@node1.other.org").status != 0);
    assert_eq!(cell.ok("qselect -q all.q@node1"), "all.q@node1.lab.example\n");
    for name in ["node", "node1.lab", "node1.lab.example.org"] {
        assert_ne!(cell.run(&format!("qselect -q 'all.q@{name}'")).status, 0, "{name}");
    }
}

#[test]
fn an_alias_stands_for_its_host_and_nothing_stored_depends_on_it() {
    let cell = Cell::new();
    cell.ok(
        "qspool host add 'node[9-10]' --via local; echo 'node9 node9-ib,fast' >$SGE_ROOT/default/common/host_aliases",
    );
    until("the aliases are read", || cell.run("qselect -q all.q@fast").out == "all.q@node9\n");
    cell.ok("printf 'group_name @ib\nhostlist node9-ib node10.lab\n' >f; qconf -Ahgrp f; qconf -mattr queue slots 7 all.q@fast");
    cell.ok("qconf -se fast; qhost -h node9-ib; qsub -h -l h=fast -b y true; rm $SGE_ROOT/default/common/host_aliases");
    cell.kill_all("dispatcher");
    assert_eq!(cell.ok("qconf -shgrp_resolved @ib; qconf -sel | grep node"), "node9 node10\nnode9\nnode10\n");
    assert!(cell.ok("qstat -j 1").contains("hostname=node9") && cell.ok("qconf -sq all.q").contains("[node9=7]"));
}

#[test]
fn execd_params_set_a_jobs_limits() {
    let cell = Cell::new();
    let set = |parameters| {
        format!(
            "SGE_SINGLE_LINE=1 qconf -sconf | sed '1d; s/^execd_params.*/execd_params {parameters}/' >global; qconf -Mconf global"
        )
    };
    cell.ok(&set("S_DESCRIPTORS=200,H_DESCRIPTORS=300 H_MEMORYLOCKED=32K S_LOCKS=infinity"));
    assert_eq!(cell.ok("qrsh -V bash -c \"'ulimit -Sn; ulimit -Hn; ulimit -Sl; ulimit -Hl'\""), "200\n300\n32\n32\n");
    cell.refused(&set("H_MAXPROC=lots"), "H_MAXPROC takes a number");
}

#[test]
fn a_small_weight_is_kept_and_a_bad_offset_is_refused() {
    let cell = Cell::new();
    cell.ok("qspool config set weight_waiting_time=0.0000004 weight_urgency=0.25 params.DURATION_OFFSET=5m");
    let weights = cell.ok("qconf -ssconf | awk '/^weight_(waiting_time|urgency)/ { print $2 }'");
    assert_eq!(weights, "0.0000004\n0.250000\n");
    cell.refused("qspool config set params.DURATION_OFFSET=soon", "DURATION_OFFSET takes");
}
