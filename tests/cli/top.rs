//! `qspool top`, driven through a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};

use crate::cell::{Cell, until};

/// Each step presses some keys, and waits for a text on the screen.
fn watch(cell: &Cell, steps: &[(&str, &str)]) {
    let terminal = openpty(Some(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }), None).unwrap();
    // If the test fails, `top` is hung up with this end.
    fcntl(&terminal.master, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
    let (mut keys, slave) = (File::from(terminal.master), File::from(terminal.slave));
    let mut top =
        cell.command("exec setsid -wc qspool top").stdin(slave.try_clone().unwrap()).stdout(slave).spawn().unwrap();
    let (screen, mut output) = (
        Arc::new(Mutex::new(vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0))),
        keys.try_clone().unwrap(),
    );
    let painted = screen.clone();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = output.read(&mut buffer) {
            painted.lock().unwrap().process(&buffer[..read]);
        }
    });
    for (pressed, shown) in steps {
        keys.write_all(pressed.as_bytes()).unwrap();
        until(&format!("the screen shows {shown}"), || screen.lock().unwrap().screen().contents().contains(shown));
    }
    keys.write_all(b"q").unwrap();
    assert!(top.wait().unwrap().success());
}

#[test]
fn jobs_can_be_looked_at_filtered_and_changed() {
    let cell = Cell::with_slots(1);
    cell.ok("qspool quota add cap 'to slots=1'; qsub -V -cwd -N first -b y 'echo its output; sleep 300'; qsub $QUIET -N second -t 1-2 true; qdel 2.2");
    let steps = [
        ("", "cap/1 1/1 slots"),
        ("", "1 waiting, 0 held, 0 error, 1 running"),
        ("o", "its output"),
        ("jw", "All 1 slots of all.q@"),
        ("h", "hqw"),
        ("r", "0 held"),
        ("d", "Delete job 2 with all its tasks, running ones too? y/n"),
        ("n", "q quit"),
        ("dy", "Jobs 1/1"),
        ("s", "1 suspended"),
        ("", " s  "),
        ("s", "1 running"),
        ("f", "deleted"),
        ("/quick", "Jobs 0/0 with \"quick\""),
        ("\x7f\x7f\x7f\x7f\x7fsec\r", "Jobs 1/1 with \"sec\""),
        ("R", "Resumed tasks 1,2 of job 2"),
    ];
    watch(&cell, &steps);
    assert_eq!(cell.states(), "1=r 2=qw 2=qw");
    cell.refused("qspool top", "needs a terminal");
}

#[test]
fn gpus_and_the_reason_for_a_drain_are_shown() {
    let cell = Cell::new();
    crate::nvidia::install(&cell, &["Tesla T4|15360|9000|73", "Tesla T4|15360|0|0"]);
    cell.ok("qsub $QUIET -l gpu=1 sleep 300");
    cell.await_states("1=r");
    cell.ok("qspool host drain '*' --reason 'new fans'");
    watch(&cell, &["GPUs: 1 of 2 taken", "Tesla T4", "73%", "draining: new fans"].map(|shown| ("", shown)));
}
