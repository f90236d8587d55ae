//! A site's own programs: verifiers, prolog and epilog, methods and load sensors.

use crate::cell::{Cell, until};

/// Speaks the protocol without Grid Engine's include file.
const VERIFIER: &str = r#"#!/bin/sh
while read -r word name value; do
  case $word in
    START) job=; echo STARTED ;;
    PARAM) [ "$name" != N ] || job=$value ;;
    BEGIN) if [ "$job" = bad ]; then echo "RESULT STATE REJECT no bad jobs"
           else echo "PARAM A checked"; echo "RESULT STATE CORRECT"; fi ;;
    QUIT) exit ;;
  esac
done
"#;

fn set_global(cell: &Cell, field: &str, value: &str) {
    cell.ok(&format!(
        "qconf -sconf | grep -v '^{field} ' >global; echo \"{field} {value}\" >>global; qconf -Mconf global"
    ));
}

#[test]
fn verifiers_correct_and_reject_on_the_client_and_the_server() {
    let cell = Cell::new();
    cell.write("verify", VERIFIER);
    cell.ok("qsub -h -jsv ./verify -b y true; qstat -j 1 | grep 'account: *checked'");
    cell.refused("qsub -N bad -jsv ./verify -b y true", "no bad jobs");
    set_global(&cell, "jsv_url", "$PWD/verify");
    cell.ok("id=$(qsub -terse -h -b y true); qstat -j $id | grep 'account: *checked'");
    cell.refused("qsub -N bad -b y true", "no bad jobs");
    cell.refused("qsub -jsv ./missing -b y true", "missing");
}

#[test]
fn prolog_starter_and_epilog_run_around_the_job() {
    let cell = Cell::new();
    cell.write("say", "#!/bin/sh\necho \"$@\"\n");
    cell.write("start", "#!/bin/sh\necho starter\nexec sh \"$@\"\n");
    for (field, line) in [("prolog", "say before \\$job_id"), ("epilog", "say after"), ("starter_method", "start")] {
        cell.ok(&format!("qconf -mattr queue {field} \"$PWD/{line}\" all.q"));
    }
    assert_eq!(cell.output_of("qsub", "echo job"), "before 1\nstarter\njob\nafter\n");
}

#[test]
fn a_terminate_method_ends_the_job() {
    let cell = Cell::new();
    cell.write("end", "#!/bin/sh\necho ended >ended\nkill -9 \"$1\"\n");
    cell.ok("qconf -mattr queue terminate_method \"$PWD/end \\$job_pid\" all.q");
    cell.ok("qsub -cwd -o log -j y -b y 'echo up; exec sleep 600'");
    cell.written("log");
    cell.ok("qdel 1");
    cell.await_states("");
    assert_eq!(cell.read("ended"), "ended\n");
}

#[test]
fn a_load_sensor_reports_what_a_job_waits_for() {
    let cell = Cell::new();
    cell.write("sensor", "#!/bin/sh\nwhile read -r word; do printf 'begin\\nglobal:scratch:5G\\nend\\n'; done\n");
    cell.ok("{ qconf -sc; echo 'scratch scratch MEMORY <= YES NO 0 0'; } >complexes; qconf -Mc complexes");
    cell.ok("qsub -l scratch=4G -o /dev/null -j y -b y true; qsub -l scratch=6G -b y true");
    set_global(&cell, "load_sensor", "$PWD/sensor");
    until("the smaller job has run", || cell.states() == "2=qw");
}

#[test]
fn a_verifier_finds_the_usual_include_file() {
    let cell = Cell::new();
    let script = r#"#!/bin/sh
jsv_on_start() { jsv_send_env; }
jsv_on_verify() {
  [ "$(jsv_sub_is_param l_hard h_rt)" = true ] || jsv_sub_add_param l_hard h_rt 100
  jsv_sub_add_param l_hard h_cpu $(($(jsv_sub_get_param l_hard h_cpu) * 2))
  jsv_sub_del_param l_hard s_rt
  jsv_add_env SEEN "$(jsv_get_env WORD) on $("$SGE_ROOT/util/arch" | cut -c1-2)"
  jsv_accept
}
. "$SGE_ROOT/util/resources/jsv/jsv_include.sh"
jsv_main
"#;
    cell.write("verify", script);
    let job = "echo \"$SEEN\"; qstat -j $JOB_ID | sed -n 's/^hard resource_list: *//p'";
    let seen = cell.output_of("qsub -jsv ./verify -l s_rt=50,h_cpu=30 -v 'WORD=$(a  b)'", job);
    assert_eq!(seen, "$(a  b) on lx\nh_cpu=60,h_rt=100\n");
}

#[test]
fn a_terminate_method_may_be_any_spelling_of_a_signal_and_reaches_a_suspended_job() {
    for signal in ["SIGTERM", "TERM", "15"] {
        let cell = Cell::new();
        cell.ok(&format!("qconf -mattr queue terminate_method {signal} all.q"));
        cell.write(
            "job.sh",
            "#!/bin/bash\ntrap 'echo told >ended; exit' TERM\necho $$ >up\nwhile :; do sleep 0.1; done\n",
        );
        cell.ok("qsub -V -cwd -o /dev/null -j y job.sh");
        let state = format!("/proc/{}/stat", cell.written("up"));
        cell.ok("qmod -sj 1");
        until("it is stopped", || std::fs::read_to_string(&state).unwrap().contains(") T "));
        cell.ok("qdel 1");
        assert_eq!(cell.written("ended"), "told");
    }
}
