//! What Univa Grid Engine and Open Cluster Scheduler have added.

use serde_json::json;

use crate::cell::{Cell, GATED};

/// A line of `qstat -j`, without its label.
fn shown(cell: &Cell, job: u32, label: &str) -> String {
    cell.ok(&format!("qstat -j {job} | sed -n 's/^{label}: *//p'")).trim().to_owned()
}

fn with_licences(slots: u32, licences: u32) -> Cell {
    let cell = Cell::with_slots(slots);
    cell.write(
        "lic",
        "name lic\nshortcut li\ntype INT\nrelop <=\nrequestable YES\nconsumable YES\ndefault 0\nurgency 0\n",
    );
    cell.ok(&format!("qconf -Ace lic; qconf -mattr exechost complex_values lic={licences} global"));
    cell
}

#[test]
fn single_entries_of_lists_are_edited() {
    let cell = Cell::new();
    cell.write("job", "#$ -l h_rt=60,mfree=1G -v A=1\n#$ -mods l_hard mfree 3G\ntrue\n");
    cell.ok("qsub -h -adds l_hard arch '*' -adds v B 2,3 job");
    assert_eq!(shown(&cell, 1, "hard resource_list"), "h_rt=60,mfree=3G,arch=*");
    cell.ok("qalter -clears l_hard h_rt -mods l_hard mfree 2G -clears v A 1");
    assert_eq!(shown(&cell, 1, "hard resource_list"), "mfree=2G,arch=*");
    assert!(shown(&cell, 1, "env_list").ends_with(",B=2,3") && !shown(&cell, 1, "env_list").contains("A="));
    cell.ok("qalter -clearp l_hard 1");
    assert_eq!(shown(&cell, 1, "hard resource_list"), "");
    cell.refused("qsub -adds l_hard nosuch 1 job", "nosuch");
    cell.refused("qsub -jc long job", "-jc");
    cell.ok("qsub -h -l mem_free=1G,mf=3G,a=x -mods l_hard mem_free 2G -clears l_hard arch $QUIET true");
    assert_eq!(shown(&cell, 2, "hard resource_list"), "mem_free=2G");
}

#[test]
fn a_job_finds_its_memory_and_has_its_umask() {
    let cell = Cell::with_slots(2);
    let script = "echo $SGE_HGR_m_mem_free $SGE_HGR_TASK_m_mem_free $(umask)\n";
    assert_eq!(
        cell.output_of("qsub", format!("#$ -pe smp 2 -l m_mem_free=0.25Gb -umask 027\n{script}")).trim(),
        "0.500G 0.250G 0027"
    );
}

#[test]
fn a_job_finds_what_only_its_slaves_or_a_default_consume() {
    let cell = with_licences(3, 9);
    assert_eq!(cell.output_of("qsub -pe smp 3 -scope slave -l lic=2 -scope global", "echo $SGE_HGR_lic\n").trim(), "4");
    cell.ok("sed -i 's/^default.*/default 1/' lic; qconf -Mce lic");
    assert_eq!(cell.output_of("qsub", "echo $SGE_HGR_lic\n").trim(), "1");
}

#[test]
fn the_master_task_has_requests_of_its_own() {
    let cell = with_licences(8, 6);
    cell.ok("qspool scheduler manual");
    cell.ok("qsub $QUIET -pe smp 3 -l lic=1 -masterl lic=3 sleep 300");
    cell.ok(
        "qsub $QUIET -pe smp 2 -scope master -l lic=2 sleep 300; qsub $QUIET -pe smp 2 -scope slave -l lic=1 sleep 300",
    );
    cell.ok("qspool dispatch");
    assert_eq!(cell.states(), "1=r 2=qw 3=r");
    assert!(cell.ok("qstat -F lic").contains("gc:lic=0"));
}

#[test]
fn concurrent_tasks_start_together_or_not_at_all() {
    let cell = Cell::with_slots(3);
    cell.ok("qspool scheduler manual; qsub $QUIET sleep 300; qspool dispatch; qsub $QUIET -t 1-3 -tcon y sleep 300; qspool dispatch");
    assert_eq!(cell.states(), "1=r 2=qw 2=qw 2=qw");
    assert!(cell.ok("qspool why 2").contains("only 2 have room"));
    cell.ok("qdel -f 1; qspool dispatch");
    assert_eq!(cell.ok("qstat -s r | grep -c ' r '"), "3\n");
    cell.refused("qsub $QUIET -t 1-3 -tc 1 -tcon y true", "-tc");
}

#[test]
fn a_concurrent_array_that_cannot_start_keeps_no_smaller_one_back() {
    let cell = Cell::with_slots(3);
    cell.ok("qsub $QUIET -t 1-9 -tcon y true; qsub -sync y $QUIET -t 1-2 -tcon y true");
    assert!(cell.ok("qspool why 1").contains("can never run"));
    assert!(cell.ok("qsub -h $QUIET -t 1-3 -tcon y true; qrls 3.1-2; qspool why 3").contains("some of them are held"));
}

#[test]
fn why_names_a_request_of_one_role_and_a_cure_that_works() {
    let cell = Cell::with_slots(4);
    cell.write("job", "#$ -pe smp 2\n#$ -scope slave\n#$ -l h_vmem=900T\n#$ -scope global\n#$ -l h_rt=300\ntrue\n");
    cell.ok("qsub $QUIET -pe smp 2 -masterl h_vmem=900T true; qsub -V -o /dev/null -j y job; qsub $QUIET -pe mpi 1 -par 2 true");
    assert_eq!(shown(&cell, 2, "hard resource_list"), "h_rt=300");
    for job in [1, 2] {
        cell.ok(&format!(
            "$(qspool why {job} | sed -n 's/.*Try: \\(.*\\)LESS/\\1500M/p'); timeout 100 qspool wait {job}"
        ));
    }
    assert!(cell.ok("qspool why 3").contains("which the allocation rule 2 cannot make up"));
}

#[test]
fn sync_r_returns_once_the_job_runs() {
    let cell = Cell::new();
    assert!(cell.ok("qsub -sync r $QUIET sleep 300").ends_with("Job 1 has started.\n"));
    assert_eq!(cell.states(), "1=r");
}

#[test]
fn a_department_is_chosen_among_the_users_own() {
    let cell = Cell::new();
    cell.ok("qconf -sconf | sed 's/^qmaster_params.*/qmaster_params QSPOOL_DIALECT=ocs/' >global; qconf -Mconf global");
    cell.ok("mkdir sets; for name in a b; do printf 'name %s\\ntype DEPT\\nentries %s\\n' $name $(id -un) >sets/$name; done; qconf -Au sets");
    cell.ok("qsub -sync y -dept b $QUIET true");
    assert_eq!(cell.accounted(1, "department"), "b");
    cell.refused("qsub -dept arusers $QUIET true", "arusers");
}

#[test]
fn the_dialect_adds_lines_and_changes_none() {
    let cell = Cell::new();
    assert_eq!(cell.ok("qconf -help | sed -n 1p; QSPOOL_DIALECT=ocs qsub -help | sed -n 1p"), "SGE 8.1.9\nOCS 9.1.0\n");
    cell.refused("QSPOOL_DIALECT=uge qconf -sc", "sge, univa or ocs");
    cell.write("job", GATED);
    cell.ok("qsub -V -cwd -v TOKEN=secret job");
    cell.written("pid");
    let added = |command: &str| {
        let plain = cell.ok(command);
        let all = cell.ok(&format!("QSPOOL_DIALECT=univa {command}"));
        let is_new = |line: &&str| !plain.contains(line) && !line.starts_with("usage");
        Vec::from_iter(all.lines().filter(is_new).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")))
    };
    let lines = added("qstat -j 1");
    assert_eq!(lines[..3], ["department: defaultdepartment", "submit_cmd: qsub -V -cwd -v ... job", "job_state 1: r"]);
    assert!(lines[3].starts_with("start_time 1: "), "{lines:?}");
    cell.ok("qdel 1");
    cell.await_states("");
    let lines = added("qacct -j 1");
    assert!(lines[0].starts_with(&format!("deleted_by {}@", cell.ok("id -un").trim())), "{lines:?}");
    assert_eq!(lines[1], "submit_cmd qsub -V -cwd -v ... job");
    assert!(lines[2].starts_with("wallclock ") && lines[3].starts_with("maxrss "), "{lines:?}");
    assert_eq!(added("qacct -j job"), lines);
    cell.refused("QSPOOL_DIALECT=univa qstat -j 1", "do not exist");

    cell.ok(
        "qconf -sconf | sed 's/^qmaster_params.*/qmaster_params QSPOOL_DIALECT=univa/' >global; qconf -Mconf global",
    );
    assert_eq!(
        cell.ok("qconf -help | sed -n 1p; QSPOOL_DIALECT=sge qconf -help | sed -n 1p"),
        "UGE 8.9.1\nSGE 8.1.9\n"
    );
    assert_eq!(cell.ok("qconf -sc >table; grep -v '^#' table | awk '{print NF}' | sort -u"), "12\n");
    assert_eq!(cell.run("qconf -Mc table").err, "Complex attribute configuration has not been changed\n");
    cell.refused("sed -i s/=univa/=other/ global; qconf -Mconf global", "QSPOOL_DIALECT");
}

#[test]
fn listings_are_json_and_have_long_names() {
    let cell = Cell::with_slots(1);
    cell.ok("qsub $QUIET -N a_rather_long_name -l h_rt=300 sleep 300");
    cell.await_states("1=r");
    cell.ok("qsub $QUIET -t 1-3 -v 'WORD=say \"x\"' echo 'a \"b\"'");
    let listed = cell.json("qstat -json");
    assert_eq!(listed["queue_info"][0]["running jobs"][0]["JB_name"], "a_rather_long_name");
    assert_eq!(listed["job_info"][0]["pending jobs"][0]["tasks"], "1-3:1");
    let described = cell.json("qstat -json -j 1,2");
    assert_eq!(
        described["job_info"][0]["rd_list"][0]["job_hard_resources"],
        json!([{"name": "h_rt", "hard_request": "300"}])
    );
    assert_eq!(described["job_info"][1]["job_args"], json!(["a \"b\""]));
    assert_eq!(cell.json("qstat -json -j 9 || true")["job_info"], json!([]));
    assert_eq!(cell.json("qstat -json -f")["queue_info"][0]["slots_used"], 1);
    assert_eq!(cell.json("qstat -json -g c")["cluster_queue_summary"][0]["used"], 1);
    assert_eq!(cell.json("qhost -json -j")["qhost"][1]["jobs"][0]["name"], "1");
    assert!(cell.ok("SGE_LONG_JOB_NAMES=-1 qstat").contains(" a_rather_long_name "));
    assert!(cell.ok("SGE_LONG_JOB_NAMES=13 qstat").contains(" a_rather_long "));
    assert!(cell.ok("qstat -j 2").contains("WORD") && !cell.ok("qstat -j 2 -nenv").contains("env_list"));
}

#[test]
fn complexes_are_changed_one_by_one_and_objects_by_the_folder() {
    let cell = with_licences(1, 1);
    cell.ok("qconf -sce lic | sed 's/^urgency.*/urgency 5/' >lic; qconf -Mce lic; qconf -scel | grep -x lic");
    assert_eq!(cell.ok("qconf -sc | awk '$1 == \"lic\" {print $8}'"), "5\n");
    cell.refused("qconf -dce lic", "still referenced");
    cell.refused("qconf -dce slots", "slots");
    cell.ok("mkdir all; echo name one >all/1; echo name two >all/2; echo rubbish >all/2~; qconf -Aprj all");
    assert_eq!(cell.ok("qconf -sprjld | grep -E '^(name|=)' | cut -c1-8"), "name one\n========\nname two\n");
    cell.refused("echo name three >all/3; qconf -Dprj all", "three");
    cell.ok("rm all/3; qconf -Dprj all; ! qconf -sprjl");
}

#[test]
fn a_new_spool_lists_one_consumable_for_memory_until_it_gets_another() {
    let cell = Cell::with_slots(2);
    let consumables = || cell.ok("qconf -sc | awk '$3 == \"MEMORY\" && $6 != \"NO\" {print $1}'");
    assert_eq!(consumables(), "mem_reserve\n");
    cell.ok("qsub -sync y -l mem_reserve=1M $QUIET true; qspool config export | qspool config diff --exit-code -");
    cell.refused("qsub -w e -l mem_reserve=900T $QUIET true", "no suitable queue");
    cell.ok("qconf -sc | sed 's/^h_vmem .*/h_vmem h_vmem MEMORY <= YES YES 0 0/' >table; qconf -Mc table");
    assert_eq!(consumables(), "h_vmem\n");
    assert_eq!(cell.run("qconf -Mc table").err, "Complex attribute configuration has not been changed\n");
    assert_eq!(consumables(), "h_vmem\n");
}

#[test]
fn a_probe_for_another_sites_environment_gets_the_answer_of_qsub() {
    let cell = Cell::new();
    for name in ["openmp", "onehost", "by_node", "make-dedicated", "parallel_onenode"] {
        assert_eq!(
            cell.ok(&format!("qsub -h -pe {name} 1 $QUIET true >&2; qconf -sp {name}")),
            cell.ok("qconf -sp smp")
        );
        assert!(cell.ok(&format!("qstat -g c -pe {name}")).contains("all.q"));
    }
    cell.refused("qconf -sp fabric", "is not a parallel environment");
    cell.refused("EDITOR=true qconf -mp openmp", "another name for smp");
}
