//! The guide to a lab's server, and a lab's day in small: six users with real jobs on eight GPUs.

use crate::cell::{Cell, until};
use crate::guides::follow;
use crate::nvidia;

const USERS: [&str; 6] = ["ann", "bob", "cy", "di", "ed", "flo"];

fn lab() -> Cell {
    let cell = crate::shared::with_users();
    for (user, id) in USERS.iter().zip(61_001..).skip(2) {
        cell.ok(&format!("echo {user}:x:{id}:{id}::$HOME/{user}:/bin/sh >>passwd; echo {user}:x:{id}: >>group; install -d -o {user} home/{user}"));
    }
    cell.write("bin/nproc", "#!/bin/sh\necho 16");
    nvidia::install(&cell, &["NVIDIA A100-SXM4-80GB|81920|0|0"; 8]);
    let said = follow(&cell, include_str!("../../docs/server.md"));
    assert!(said.contains("A100") && said.contains("changed the scheduler configuration"), "{said}");
    // This machine has fewer cores than the guide's.
    cell.ok("qspool config set queues.long.q.slots=16 queues.short.q.slots=16");
    cell
}

fn owners_of_cards(cell: &Cell) -> Vec<String> {
    let cards = cell.json("qspool gpus --json");
    cards
        .as_array()
        .unwrap()
        .iter()
        .map(|card| card["jobs"][0]["owner"].as_str().unwrap_or_default().to_owned())
        .collect()
}

#[test]
#[ignore = "needs root"]
fn an_urgent_job_pushes_a_long_one_out_and_turns_go_by_gpu_hours() {
    let cell = lab();
    let submit = |user: &str, options: &str| cell.ok(&format!("as {user} qsub -terse {options}")).trim().to_owned();
    let output = |user: &str, job: u32| cell.read(&format!("home/{user}/train.sh.o{job}"));
    let train = cell.path("train.sh").display().to_string();
    for (job, user) in (1..).zip(["flo", "flo", "flo", "ann", "bob", "cy", "di", "ed"]) {
        submit(user, &train);
        until("it works", || output(user, job).contains("RESTARTED=0"));
    }
    submit("flo", &train);
    submit("ann", &train);

    submit("bob", "-q short.q -l gpu=1 -cwd -b y 'until [ -e tested ]; do sleep 0.1; done'");
    until("the youngest has made way", || owners_of_cards(&cell)[7] == "bob");
    assert!(cell.read("home/ed/step.8").ends_with('\n'), "it has saved its state");
    assert!(cell.ok("as ed qspool why 8").contains("makes way for job 11"));
    assert!(cell.ok("qacct -j 8").contains("-preempted_for 11"));

    // Flo has had three cards for a tenth of the machine. Ann has had one for three tenths.
    cell.ok("qhold 8; touch home/bob/tested");
    until("the card is taken again", || !["bob", ""].contains(&&*owners_of_cards(&cell)[7]));
    assert_eq!(owners_of_cards(&cell)[7], "ann");

    cell.ok("qrls 8; for home in home/*; do touch $home/enough; done; qspool wait $(seq 11)");
    assert!(output("ed", 8).contains("RESTARTED=1"));
    assert_eq!(cell.accounted(8, "failed"), "25 0");
    assert_eq!(cell.ok("qacct -j '*' | grep -c '^failed *0'"), "11\n");
    assert_eq!(cell.json("qspool usage --json").as_array().unwrap().len(), USERS.len());
}
