//! Scripts that were written for other sites.

use crate::cell::Cell;

#[test]
fn aliases_need_no_configuration_and_are_not_listed() {
    let cell = Cell::with_slots(4);
    assert_eq!(
        cell.output_of("qsub -V -l m_mem_free=10M,tmem=1M,d_rt=1:0:0,gpu=0 -pe threads 3", "echo $PE $NSLOTS"),
        "smp 3\n"
    );
    assert_eq!(cell.output_of("qsub -V -l slots=2", "echo $PE $NSLOTS"), "smp 2\n");
    assert_eq!(cell.output_of("qsub -V -pe orte 2", "echo $PE"), "mpi\n");
    assert_eq!(cell.ok("qconf -sc | grep -cE '^(tmem|gpu|d_rt) ' || true; qconf -spl"), "0\nmpi\nsmp\n");
}

#[test]
fn an_alias_for_time_is_a_limit() {
    Cell::new().refused("qsub -sync y $QUIET -l time=1 sleep 300", "SIGKILL");
}

#[test]
fn memory_by_any_name_is_reserved() {
    let cell = Cell::with_slots(4);
    let total: f64 = cell.ok("qconf -se $(qconf -sel) | grep -oP 'mem_total=\\K[0-9]+'").trim().parse().unwrap();
    cell.ok(&format!(
        "qsub $QUIET -pe smp 2 -l mem={0}M sleep 300; qsub $QUIET -l ram_free={0}M sleep 300; qsub $QUIET sleep 300",
        total * 0.4
    ));
    cell.await_states("1=r 2=qw 3=r");
    assert!(cell.ok("qstat -j 2").contains("of its memory is unreserved"));
}

#[test]
fn the_administrators_name_wins_and_serves_its_kin() {
    let cell = Cell::with_slots(4);
    cell.ok("qsub $QUIET -l gpu sleep 300");
    assert!(cell.ok("qstat -j 1").contains("gpu=1") && cell.states() == "1=qw");
    cell.ok("{ qconf -sc; echo 'ngpus ngpus INT <= YES YES 0 0'; echo 'time time STRING == YES NO NONE 0'; } >table; qconf -Mc table");
    cell.ok("qconf -mattr exechost complex_values ngpus=2,time=night global; qsub $QUIET -l cuda=1,time=night sleep 300; qsub $QUIET -l gpus=1 true");
    cell.await_states("1=r 2=r 3=qw");
}

#[test]
fn lenient_mode_runs_a_clusters_job_on_this_machine() {
    let cell = Cell::with_slots(2);
    cell.write("job.sh", "#$ -q big.q -P grant -pe fabric 512 -l h_vmem=900T,mem_free=900T,scratch=1G,arch=sun4,num_proc=9999\n#$ -l h_rt=1:0:0:0\n#$ -ckpt blcr -jc long -adds l_hard added b\necho $NSLOTS\n");
    cell.refused("qsub job.sh", "-ckpt");
    let ran = cell.run("QSPOOL_LENIENT=1 qsub -h -terse job.sh");
    for dropped in [
        "big.q",
        "grant",
        "fabric",
        "512",
        "h_vmem",
        "mem_free",
        "scratch",
        "sun4",
        "num_proc",
        "h_rt=86400",
        "-ckpt",
        "-jc",
        "added",
    ] {
        assert!(
            ran.err.lines().any(|line| line.starts_with("warning: ") && line.contains(dropped)),
            "{dropped}: {ran:?}"
        );
    }
    cell.ok(
        "qconf -sconf | sed 's/^qmaster_params .*/qmaster_params QSPOOL_LENIENT=true/' >global; qconf -Mconf global",
    );
    assert_eq!(cell.ok("qsub -w v job.sh"), "verification: found suitable queue(s)\n");
    assert_eq!(cell.output_of("qsub -V -pe fabric 512 -l mem=900T -jc long", "echo $NSLOTS"), "2\n");
}

#[test]
fn lenient_mode_drops_gpus_and_queues_that_are_not_there() {
    let ran = Cell::new().run("QSPOOL_LENIENT=1 qsub -sync y -o /dev/null -j y -l gpu=1,qname=long.q -b y true");
    assert!(
        ran.status == 0 && ran.err.contains("dropped gpu=1") && ran.err.contains("dropped qname=long.q"),
        "{ran:?}"
    );
}

#[test]
fn a_quota_on_memory_holds_for_its_other_names() {
    let cell = Cell::with_slots(1);
    cell.ok("qspool quota add small 'users {*} to mem_free=2M,h_vmem=2M'");
    let verdicts = ["ram_free=3M", "mem=3M", "ram_free=2M", "mem=2M"]
        .map(|request| cell.run(&format!("qsub -w v -l {request} -b y true")).status);
    assert_eq!(verdicts, [1, 1, 0, 0]);
}

#[test]
fn lenient_mode_mends_a_name_and_makes_the_output_folder() {
    let cell = Cell::new();
    cell.refused("qsub -N 'align (s1)' $QUIET true", "name");
    cell.ok("QSPOOL_LENIENT=1 qsub -sync y -N 'align (s1)' -V -cwd -j y -o logs/deep/out -b y 'echo $JOB_NAME'");
    assert_eq!(cell.read("logs/deep/out"), "align_(s1)\n");
}
