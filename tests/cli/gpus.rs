//! Graphics cards, found through a stand-in for `nvidia-smi`.

use crate::cell::{Cell, until};

const REPORT: &str =
    r#"'echo "$SGE_HGR_gpu|${CUDA_VISIBLE_DEVICES-unset}|$CUDA_DEVICE_ORDER" >>saw.$JOB_ID; sleep 300'"#;

/// Three cards. An outsider computes on those whose UUIDs are in the file `busy`.
fn offer_cards(cell: &Cell) {
    let answers = r"--query-gpu=index,uuid) printf '%s, GPU-%s\n' 0 a 1 b 2 c ;;
        --query-gpu=index,uuid,memory.used) printf '%s, GPU-%s, 3\n' 0 a 1 b 2 c ;;";
    let busy = cell.path("busy");
    cell.write("bin/nvidia-smi", format!("#!/bin/sh\ncase $1 in {answers}\n*) cat '{}' ;; esac\n", busy.display()));
    cell.ok("qconf -mattr queue slots 8 all.q");
}

fn with_cards() -> Cell {
    let cell = Cell::new();
    offer_cards(&cell);
    cell
}

#[test]
fn each_job_sees_only_its_own_cards() {
    let cell = with_cards();
    let submit = |request| {
        cell.ok(&format!("CUDA_VISIBLE_DEVICES=0,1,2 SGE_HGR_gpu=7 qsub -terse $QUIET -cwd {request} {REPORT}"))
    };
    let seen =
        ["-l gpu=2", "-l gpu=1 -pe smp 3", ""].map(|request| cell.written(&format!("saw.{}", submit(request).trim())));
    submit("-l gpus=1");
    assert_eq!(seen, ["0 1|0,1|PCI_BUS_ID", "2|2|PCI_BUS_ID", "||PCI_BUS_ID"]);
    assert_eq!(cell.states(), "1=r 2=r 3=r 4=qw");
}

#[test]
fn part_of_a_card_takes_all_of_it() {
    let cell = with_cards();
    cell.ok(&format!("qsub $QUIET -cwd -l gpu=0.1 {REPORT}; qsub $QUIET -cwd -l gpus=1.5 {REPORT}"));
    assert_eq!(["saw.1", "saw.2"].map(|name| cell.written(name)), ["0|0|PCI_BUS_ID", "1 2|1,2|PCI_BUS_ID"]);
    assert_eq!(cell.run("qsub -w p -l gpu=1 -b y true").status, 1);
}

#[test]
fn cards_are_freed_by_any_kind_of_end_and_held_through_a_restart() {
    let cell = with_cards();
    cell.ok("qsub $QUIET -l gpu=3 -o /no/such/file true; qsub $QUIET -l gpu=3,h_rt=1 sleep 300");
    (3..=5).for_each(|_| drop(cell.ok(&format!("qsub $QUIET -cwd -l gpu=3 {REPORT}"))));
    cell.written("saw.3");
    cell.kill_all("__dispatcher");
    assert_eq!(cell.states(), "1=Eqw 3=r 4=qw 5=qw");
    cell.ok("qdel 3");
    cell.written("saw.4");
    cell.kill_all("__shepherd");
    assert_eq!(cell.written("saw.5"), "0 1 2|0,1,2|PCI_BUS_ID");
}

#[test]
fn a_card_that_an_outsider_uses_is_the_last_choice() {
    let cell = with_cards();
    cell.write("busy", "GPU-a\n");
    cell.ok(&format!("qsub $QUIET -cwd -t 1-3 -l gpu=1 {REPORT}"));
    until("all have started", || cell.states() == "1=r 1=r 1=r");
    let tasks = cell.json("qspool list --json");
    assert_eq!([0, 1, 2].map(|at| tasks[at]["ids"]["gpu"][0].as_str().unwrap()), ["1", "2", "0"]);
}

#[test]
fn a_repeated_id_shares_a_card() {
    let cell = with_cards();
    cell.refused("qconf -mattr exechost complex_values 'gpu=3(0 1)' $(qconf -sel)", "one id for each unit");
    cell.ok("qconf -mattr exechost complex_values 'gpu=3(0 0 1)' $(qconf -sel)");
    (1..=4).for_each(|_| drop(cell.ok(&format!("qsub $QUIET -cwd -l gpu=1 {REPORT}"))));
    assert_eq!(["saw.1", "saw.2", "saw.3"].map(|name| cell.written(name)[..1].to_owned()), ["0", "1", "0"]);
    assert_eq!(cell.states(), "1=r 2=r 3=r 4=qw");
}

#[test]
fn cards_that_come_later_are_found_by_init_and_belong_to_hosts() {
    let cell = with_cards();
    cell.ok("mv bin/nvidia-smi later; export SGE_ROOT=$PWD/other; qspool scheduler manual; mv later bin/nvidia-smi");
    let offers = "export SGE_ROOT=$PWD/other; qspool init >/dev/null; qconf -se $(qconf -sel) | grep complex_values";
    assert!(cell.ok(offers).ends_with(" gpu=3(0 1 2)\n"));
    cell.refused("qconf -mattr queue complex_values 'gpu=1(1)' all.q", "belong to a host");
    cell.write("bin/nvidia-smi", "#!/bin/sh\necho 'Failed to initialize NVML'; exit 18");
    assert!(cell.run("qspool init").err.contains("lists no GPU"));
    assert!(cell.ok("qspool events").contains("has no GPU any more"));
}

#[test]
#[ignore = "needs root"]
fn the_guides_recipe_gives_two_cards_each_and_fair_turns() {
    let cell = crate::shared::with_users();
    offer_cards(&cell);
    let guide = include_str!("../../docs/fairness.md");
    let recipe = guide.split_once("## A lab").unwrap().1.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    cell.ok(&format!("qspool init --shared; {recipe}"));
    cell.ok("as ann qsub $QUIET -t 1-3 -l gpu=1 sleep 300");
    cell.await_states("1=r 1=r 1=qw");
    cell.ok("as ann qsub $QUIET -l gpu=1 sleep 300; as bob qsub $QUIET -t 1-2 -l gpu=1 sleep 300");
    cell.await_states("1=r 1=r 1=qw 2=qw 3=r 3=qw");
    // Ann's jobs are older, but she has had more.
    cell.ok("qdel 1.1");
    cell.await_states("1=r 1=qw 2=qw 3=r 3=r");
}

#[test]
fn no_job_gets_the_same_card_twice() {
    let cell = with_cards();
    cell.ok("qconf -mattr exechost complex_values 'gpu=2(0 0)' $(qconf -sel)");
    cell.refused("qsub -w e -l gpu=2 -b y true", "no suitable queues");
    cell.ok("qconf -mattr exechost complex_values 'gpu=4(0 0 0 1)' $(qconf -sel); qmod -d all.q");
    cell.ok(&format!("for cards in 2 2 1; do qsub $QUIET -cwd -l gpu=$cards {REPORT}; done; qmod -e all.q"));
    assert_eq!(["saw.1", "saw.3"].map(|name| cell.written(name)), ["0 1|0,1|PCI_BUS_ID", "0|0|PCI_BUS_ID"]);
    assert_eq!(cell.states(), "1=r 2=qw 3=r");
    cell.ok("qdel 1");
    assert_eq!(cell.written("saw.2"), "1 0|1,0|PCI_BUS_ID");
}

#[test]
fn a_spool_owns_only_the_cards_that_it_was_given() {
    let cell = with_cards();
    let seen = |mask: &str, request: &str| {
        let submit = format!("export SGE_ROOT=$PWD/other; {mask} qsub -S /bin/sh {request}");
        let seen = cell.output_of(&submit, "echo ${CUDA_VISIBLE_DEVICES-all}");
        cell.kill_all("__dispatcher");
        seen.lines().last().unwrap().to_owned()
    };
    assert_eq!(seen("CUDA_VISIBLE_DEVICES=", ""), "");
    assert_eq!(seen("CUDA_VISIBLE_DEVICES=1,GPU-c", "-l gpu=2"), "1,2");
    assert_eq!(seen("", "-l gpu=1"), "1");
    assert_eq!(seen("CUDA_VISIBLE_DEVICES=0", "-l gpu=1"), "0");
    let offers = |mask| cell.ok(&format!("{mask} qspool init >/dev/null; qconf -se $(qconf -sel) | grep -o 'gpu=.*'"));
    assert_eq!(["CUDA_VISIBLE_DEVICES=2", ""].map(offers), ["gpu=1(2)\n", "gpu=3(0 1 2)\n"]);
}

#[test]
fn commands_are_answered_while_nvidia_smi_runs() {
    let cell = with_cards();
    let folder = cell.path("");
    cell.write(
        "bin/nvidia-smi",
        format!("#!/bin/sh\ncd '{}'; SGE_ROOT=$PWD/root bin/qstat -s p >>seen\n", folder.display()),
    );
    cell.ok("qsub -sync y $QUIET -l gpu=1 true");
    assert!(cell.read("seen").contains(" qw "), "the job waits for the tool, and the tool for qstat");
}
