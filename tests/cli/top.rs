//! `qspool top`, driven through a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use nix::pty::{Winsize, openpty};

use crate::cell::{Cell, until};

#[test]
fn jobs_can_be_looked_at_held_released_and_deleted() {
    let cell = Cell::with_slots(1);
    cell.ok("qspool quota add cap 'to slots=1'; qsub -V -cwd -N first -b y 'echo its output; sleep 300'; qsub $QUIET -N second true");
    let terminal = openpty(Some(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }), None).unwrap();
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
    for (pressed, shown) in [
        ("", "cap/1 1/1 slots"),
        ("", "1 waiting, 0 held, 0 error, 1 running"),
        ("o", "its output"),
        ("jw", "All 1 slots of all.q@"),
        ("h", "hqw"),
        ("r", "0 held"),
        ("d", "Delete job 2? y/n"),
        ("n", "q quit"),
        ("dy", "Jobs 1/1"),
    ] {
        keys.write_all(pressed.as_bytes()).unwrap();
        until(&format!("the screen shows {shown}"), || screen.lock().unwrap().screen().contents().contains(shown));
    }
    keys.write_all(b"q").unwrap();
    assert!(top.wait().unwrap().success());
    assert_eq!(cell.states(), "1=r");
    cell.refused("qspool top", "needs a terminal");
}
