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
fn every_command_has_a_page_with_examples() {
    let cell = Cell::new();
    let names = "$(ls bin) $(qspool __complete qspool '' | grep $'\\t' | cut -f1 | grep -vx help | sed s/^/qspool-/)";
    assert_eq!(
        cell.ok(&format!("for name in {names}; do grep -qs EXAMPLES share/man/man1/$name.1 || echo $name; done")),
        ""
    );
    cell.write("share/man/man1/qsub.1", "theirs");
    assert!(
        cell.run("qspool install --link .").err.contains("qsub.1 is not qspool's")
            && cell.read("share/man/man1/qsub.1") == "theirs"
    );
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
