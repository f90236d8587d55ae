//! GPUs that differ: choosing by model and memory, MIG instances, and resource maps under other names.

use crate::cell::{Cell, until};
use crate::nvidia;

const A100: &str = "NVIDIA A100-SXM4-80GB|81920|0|0";
const T4: &str = "Tesla T4|15360|0|0";
const RTX: &str = "NVIDIA GeForce RTX 4090|24564|0|0";

fn with_cards(cards: &[&str]) -> Cell {
    let cell = Cell::new();
    nvidia::install(&cell, cards);
    cell.ok("qconf -mattr queue slots 8 all.q");
    cell
}

/// The GPUs that a job with these options sees. It goes on holding them.
fn seen(cell: &Cell, options: &str) -> String {
    let job =
        cell.ok(&format!("qsub -terse $QUIET -cwd {options} 'echo $CUDA_VISIBLE_DEVICES >saw.$JOB_ID; sleep 300'"));
    cell.written(&format!("saw.{}", job.trim()))
}

#[test]
fn a_job_gets_the_smallest_cards_that_suit_it() {
    let cell = with_cards(&[A100, RTX, T4, A100, T4]);
    let requests = ["-l gpu=1", "-l gpu=1,gpu_memory=20G", "-l gpu_model='*A100*'", "-l gpu=1 -soft -l gpu_model=a100"];
    assert_eq!(requests.map(|request| seen(&cell, request)), ["2", "1", "0", "3"]);
    cell.ok("qsub $QUIET -l gpu=1,gpu_memory=20G true");
    assert!(cell.ok("qspool why 5").contains("It needs gpu_memory=20G, and host"));
    assert_eq!(seen(&cell, "-l gpu=1"), "4");
    cell.ok("qdel 3; qspool wait 5");
    for hopeless in ["gpu_model=H100", "gpu=3,gpu_model=A100", "gpu_memory=81G"] {
        cell.refused(&format!("qsub -w e -l {hopeless} -b y true"), "no suitable queues");
    }
    cell.refused("qsub -l gpu_memory=lots -b y true", "gpu_memory");
}

#[test]
fn the_smallest_card_is_looked_for_on_all_hosts() {
    let cell = with_cards(&[A100, T4]);
    cell.ok("qconf -mattr exechost complex_values 'gpu=1(0)' $(qconf -sel); qspool host add z --via local --slots 2");
    cell.ok("qconf -mattr exechost complex_values 'gpu=1(1)' z");
    assert_eq!([seen(&cell, "-l gpu=1"), seen(&cell, "-l gpu=1")], ["1", "0"]);
}

#[test]
fn a_divided_card_is_offered_as_its_instances() {
    let cell = with_cards(&[&format!("{A100}|3g.40gb 1g.10gb 1g.10gb"), &format!("{A100}|"), A100, A100]);
    assert!(cell.ok("SGE_SINGLE_LINE=1 qconf -se $(qconf -sel)").contains("gpu=5(MIG-u0-0 MIG-u0-1 MIG-u0-2 2 3)"));
    let requests = ["-l gpu=2", "-l gpu=1", "-l gpu_model=3g.40gb"];
    assert_eq!(requests.map(|request| seen(&cell, request)), ["2,3", "MIG-u0-1", "MIG-u0-0"]);
}

#[test]
fn any_resource_map_can_be_one_of_gpus_and_no_card_goes_out_twice() {
    let cell = with_cards(&[A100, A100]);
    cell.ok("(qconf -sc; echo 'a100 a100 RSMAP <= YES JOB 0 0') >rows; qconf -Mc rows");
    cell.ok("qconf -mattr exechost complex_values 'a100=2(0 1)' $(qconf -sel)");
    let mark = |name| {
        format!(
            "qconf -sconf | sed '1d; s/^qmaster_params.*/qmaster_params GPU_RESOURCES={name}/' >global; qconf -Mconf global"
        )
    };
    cell.refused(&mark("h100"), "\"h100\" does not exist");
    cell.refused(&mark("slots"), "no RSMAP");
    cell.ok(&mark("a100"));
    assert_eq!([seen(&cell, "-l gpu=1"), seen(&cell, "-l a100=1")], ["0", "1"]);
    cell.refused("qsub -w p -l gpu=1 -b y true", "no suitable queues");
}

#[test]
fn cards_can_be_named_on_a_machine_where_none_was_found() {
    let cell = Cell::with_slots(4);
    cell.ok("qconf -mattr exechost complex_values 'gpu=4(0 0 1 1)' $(qconf -sel)");
    assert_eq!([1, 2, 3].map(|_| seen(&cell, "-l gpu=1")), ["0", "1", "0"]);
}

#[test]
fn each_card_is_shown_with_its_job_and_its_use() {
    let cell = with_cards(&[T4, T4, A100]);
    assert_eq!([seen(&cell, "-N busy -l gpu=1"), seen(&cell, "-N idle -l gpu=1")], ["0", "1"]);
    nvidia::set_cards(&cell, &["Tesla T4|15360|2048|90", T4, A100]);
    let efficiency = |job: &str| cell.json(&format!("qspool efficiency --json {job}"))[0].clone();
    until("both are measured", || {
        efficiency("busy")["gpu_efficiency"].as_f64() > Some(0.1) && efficiency("idle")["gpu_efficiency"] == 0.0
    });
    let user = cell.ok("id -un");
    let listed = cell.ok("qhost -gpu | tail -3 | tr -s ' ' | cut -d' ' -f2-").replace(user.trim(), "me");
    assert_eq!(
        listed,
        "0 Tesla T4 2.0G/15.0G 90% 1 (me)\n1 Tesla T4 0.0/15.0G 0% 2 (me)\n2 NVIDIA A100-SXM4-80GB 0.0/80.0G 0%\n"
    );
    assert!(!cell.ok("qhost 2>&1").contains("Tesla"));
    assert_eq!(cell.json("qspool gpus --json")[1]["jobs"][0]["id"], 2);
    cell.ok("qdel 1 2; qspool wait 1 2 || true");
    assert!(efficiency("busy")["gpu_efficiency"].as_f64() > Some(0.1) && efficiency("idle")["gpu_efficiency"] == 0.0);
    assert_eq!(efficiency("busy")["gpu_memory"], 2_u64 << 30);
}

/// The files have NVIDIA's numbers and no driver, so opening one fails either for that or for the filter.
#[test]
#[ignore = "needs root"]
fn a_job_can_open_only_its_own_cards() {
    let cell = crate::shared::with_users();
    nvidia::install(&cell, &[T4, T4, T4]);
    cell.ok("mkdir dev; mount -t tmpfs -o mode=755 tmpfs dev; for minor in 0 1 2 255; do mknod -m 666 dev/$minor c 195 $minor; done");
    let try_all =
        "for minor in 0 1 2 255; do head -c0 $minor 2>&1 | grep -q 'not permitted' || echo $minor; done | xargs";
    cell.write("bin/openable", format!("#!/bin/sh\ncd '{}'; {try_all}", cell.path("dev").display()));
    cell.ok("qspool init --shared; qconf -mattr queue slots 4 all.q; as ann qsub $QUIET -l gpu=1 sleep 300");
    cell.await_states("1=r");
    let openable = |options: &str| cell.ok(&format!("as bob qrsh -V {options} openable"));
    assert_eq!(["-l gpu=2", "", "-l gpu=1", "-l gpu=1"].map(openable), ["1 2 255\n", "255\n", "1 255\n", "1 255\n"]);
    assert_eq!(openable("-l gpu=1 -pe mpi 2 qrsh -inherit $(qconf -sel)"), "1 255\n");
    assert_eq!(cell.ok("as ann qspool attach 1 openable"), "0 255\n");
    assert!(cell.run("qspool doctor").out.contains("a job can open only its own"));
    cell.ok(
        "qconf -sconf | sed '1d; s/^execd_params.*/execd_params CONSTRAIN_GPUS=false/' >global; qconf -Mconf global",
    );
    assert_eq!(openable(""), "0 1 2 255\n");
    cell.ok("umount dev");
}
