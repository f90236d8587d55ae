//! The manual pages and completions. `QSPOOL_TEST_UPDATE=1` rewrites the committed ones.

use crate::cell::{Cell, extent};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_committed_files_are_those_that_install_writes() {
    let cell = Cell::new();
    let completions = "share/bash-completion/completions/qspool completions/qspool.bash";
    cell.ok(&format!("mkdir man completions; cp share/man/*/* man; cp {completions}; cp share/zsh/*/_qspool share/fish/*/qspool.fish completions"));
    if extent("QSPOOL_TEST_UPDATE", 0) == 1 {
        cell.ok(&format!("rm -rf '{PROJECT}'/{{man,completions}}; cp -r man completions '{PROJECT}'"));
    }
    cell.ok(&format!("diff -r man '{PROJECT}/man'; diff -r completions '{PROJECT}/completions'"));
}

#[test]
fn every_command_has_a_page_with_the_usual_sections() {
    let cell = Cell::new();
    let names = "$(ls bin) $(qspool __complete qspool '' | grep $'\\t' | cut -f1 | grep -vx help | sed s/^/qspool-/)";
    let check = "grep -qsx \".SH $heading\" share/man/man1/$name.1 || echo $name $heading";
    let headings = "DESCRIPTION 'EXIT STATUS' ENVIRONMENT FILES EXAMPLES";
    assert_eq!(cell.ok(&format!("for name in {names}; do for heading in {headings}; do {check}; done; done")), "");
    cell.write("share/man/man1/qsub.1", "theirs");
    assert!(
        cell.run("qspool install --link .").err.contains("qsub.1 is not qspool's")
            && cell.read("share/man/man1/qsub.1") == "theirs"
    );
}

#[test]
fn each_help_shows_an_example() {
    let cell = Cell::new();
    let of_tables =
        "for name in $(ls bin | grep -vx qspool); do $name -help | tail -1 | grep -q \"$name \" || echo $name; done";
    assert_eq!(cell.ok(of_tables), "");
    assert!(cell.ok("qspool host drain --help").contains("Examples:\n  qspool host drain node03"));
    let help = cell.ok("qspool --help");
    assert!(help.contains("For users: run jobs\n  submit ") && help.contains("For administrators: set up\n"), "{help}");
}

#[test]
fn refused_options_stand_apart() {
    let cell = Cell::new();
    let page = cell.read("share/man/man1/qsub.1");
    let (usual, refused) = page.split_once(".SH REFUSED OPTIONS").unwrap();
    let entries = Vec::from_iter(refused.lines().filter_map(|line| line.strip_prefix(".B \\&\\")));
    assert!(entries.contains(&"-ckpt name") && !usual.contains("refused:"), "{entries:?}");
    for entry in entries {
        let option = entry.split(' ').next().unwrap();
        cell.refused(&format!("qsub {option} y -b y true"), option);
    }
}

#[test]
fn each_formats_sample_is_accepted_by_its_examples() {
    for page in include_str!("../../src/cli/manual/formats.txt").split("\n== ").skip(1) {
        let cell = Cell::new();
        cell.ok("qspool scheduler manual; qspool host add node1 node2 --via local");
        let introduction = page.lines().find(|line| line.starts_with("A whole file")).unwrap();
        let name = introduction.split(", ").nth(1).unwrap().split(' ').next().unwrap().trim_end_matches([':', '.']);
        let marked = |mark| Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix(mark))).join("\n") + "\n";
        cell.write(&name.replace('~', "home"), marked("| "));
        let ran = cell.run(&marked("$ "));
        assert!(ran.status == 0 && !ran.err.contains("warning"), "{name}: {ran:?}");
        if name == "accounting" {
            assert!(ran.out.contains("ru_maxrss    2.000MB") && ran.out.ends_with("7 3 2048\n"), "{ran:?}");
        }
    }
}

fn with_things_to_complete() -> Cell {
    let cell = Cell::new();
    assert_eq!(cell.ok("qspool __complete qdel ''; ls | grep -c root || true"), "0\n");
    cell.ok("qspool scheduler manual; qsub -h -N align -b y true; echo name genome >project; qconf -Aprj project");
    cell
}

/// What is typed, and the line that Tab makes of it.
const LINES: [(&str, &str); 8] = [
    ("qspool list --state=fa", "qspool list --state=failed"),
    ("qsub -hold_jid_", "qsub -hold_jid_ad"),
    ("qsub -P g", "qsub -P genome"),
    ("qsub -l h_rt=1,mem_f", "qsub -l h_rt=1,mem_free="),
    ("qmod -d al", "qmod -d all.q"),
    ("qdel ", "qdel 1"),
    ("qspool why ", "qspool why 1"),
    ("qspool list --state fa", "qspool list --state failed"),
];

#[test]
fn options_and_the_spools_names_are_completed() {
    let cell = with_things_to_complete();
    for (typed, whole) in LINES {
        let found = cell.ok(&format!("qspool __complete {typed}'' | cut -f1"));
        assert_eq!(Some(found.trim_end()), whole.rsplit(' ').next(), "{typed}");
    }
}

#[test]
#[ignore = "needs fish, tmux and zsh"]
fn each_shell_completes_when_tab_is_pressed() {
    let cell = with_things_to_complete();
    cell.write("home/.bashrc", ". share/bash-completion/completions/qsub");
    cell.write("home/.zshrc", "fpath+=$PWD/share/zsh/site-functions; autoload compinit; compinit -u");
    cell.write(
        "home/.config/fish/config.fish",
        "set -p fish_complete_path $PWD/share/fish/vendor_completions.d; set fish_autosuggestion_enabled 0",
    );
    for shell in ["bash", "zsh", "fish"] {
        let tmux = format!("tmux -S {shell}.socket");
        let mut server = cell.command(&format!("exec {tmux} -D")).spawn().unwrap();
        crate::cell::until("tmux has started", || cell.run(&format!("{tmux} -N new-session -d {shell}")).status == 0);
        let awaits = |line: &str| {
            crate::cell::until(&format!("{shell} shows {line}"), || {
                cell.ok(&format!("{tmux} capture-pane -p")).contains(line)
            })
        };
        cell.ok(&format!("{tmux} send-keys 'expr 6 \\* 7000' Enter"));
        awaits("42000");
        for (typed, whole) in LINES {
            cell.ok(&format!("{tmux} send-keys C-u '{typed}' Tab"));
            awaits(whole);
        }
        cell.ok(&format!("{tmux} kill-server"));
        server.wait().unwrap();
    }
}
