//! Commands on a terminal: `qlogin`, and the advice that only a person gets.

use std::io::{Read, Write};
use std::os::fd::AsFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::cell::{Cell, is_alive, until};
use crate::terminal::Terminal;

impl Terminal {
    /// A shell in a job, ready for keys.
    fn logged_in(cell: &Cell) -> Terminal {
        let mut terminal = Terminal::open(cell, "qlogin -cwd");
        terminal.expect("successfully scheduled");
        terminal.send("echo $$ >pid; echo $JOB_NAME-$JOB_ID\n");
        terminal.expect("QLOGIN-1");
        terminal
    }
}

#[test]
fn qlogin_is_a_shell_on_a_terminal_of_the_same_size() {
    let cell = Cell::new();
    let mut terminal = Terminal::logged_in(&cell);
    terminal.send("stty size\n");
    terminal.expect("31 97");
    let master = terminal.master.as_fd().try_clone_to_owned().unwrap();
    assert!(cell.command("stty rows 50 cols 132").stdin(master).status().unwrap().success());
    terminal.send("until stty size | grep 132; do sleep 0.05; done\n");
    terminal.expect("50 132");
    terminal.send("exit 6\n");
    assert_eq!(terminal.child.wait().unwrap().code(), Some(6));
}

#[test]
fn a_shell_ends_with_its_input_though_a_command_has_read_that_end() {
    let cell = Cell::new();
    cell.ok("qlogin </dev/null; echo 'cat; echo done >mark' | qlogin -cwd");
    assert_eq!(cell.read("mark"), "done\n");
}

#[test]
fn a_session_loses_nothing_on_pipes_that_do_not_block() {
    let cell = Cell::new();
    let ((input, mut to_input), (mut from_output, output)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    for end in [input.as_fd(), output.as_fd()] {
        fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
    }
    let script = "qrsh -cwd 'head -c 100000 /dev/zero; echo >full; cat'";
    let mut session = cell.command(script).stdin(input).stdout(output).spawn().unwrap();
    until("the job has written more than a pipe holds", || cell.path("full").exists());
    to_input.write_all(b"late").unwrap();
    drop(to_input);
    let mut received = Vec::new();
    from_output.read_to_end(&mut received).unwrap();
    assert_eq!((received.len(), session.wait().unwrap().code()), (100_004, Some(0)));
}

#[test]
fn ctrl_c_stops_the_command_and_not_the_session() {
    let cell = Cell::new();
    let mut terminal = Terminal::logged_in(&cell);
    terminal.send("sh -c 'echo $$ >sleeper; exec sleep 300'\n");
    let sleeper = cell.written("sleeper").parse().unwrap();
    terminal.send("\x03");
    until("the sleeper has gone", || !is_alive(sleeper));
    terminal.send("echo still-$JOB_ID; exit 0\n");
    terminal.expect("still-1");
    assert!(terminal.child.wait().unwrap().success());
}

#[test]
fn a_hang_up_ends_the_job() {
    let cell = Cell::new();
    let Terminal { master, mut child, .. } = Terminal::logged_in(&cell);
    drop(master);
    child.wait().unwrap();
    cell.await_states("");
    assert!(!is_alive(cell.written("pid").parse().unwrap()));
}

#[test]
fn ctrl_c_withdraws_a_session_that_still_waits() {
    let cell = Cell::with_slots(0);
    let mut terminal = Terminal::open(&cell, "qrsh -now n");
    cell.await_states("1=qw");
    terminal.send("\x03");
    until("qrsh has ended", || terminal.child.try_wait().unwrap().is_some());
    assert_eq!((terminal.child.wait().unwrap().code(), cell.states()), (Some(130), String::new()));
}

#[test]
fn qrsh_passes_much_data_through_unchanged() {
    let cell = Cell::new();
    assert_eq!(cell.ok("seq 300000 | qrsh -V cat | cksum"), cell.ok("seq 300000 | cksum"));
    assert_eq!(cell.ok("echo unread | qrsh -V -nostdin cat"), "");
    assert_eq!(cell.ok("qrsh -V yes | head -1"), "y\n");
}

#[test]
fn likely_mistakes_are_pointed_out_only_on_a_terminal() {
    let cell = Cell::new();
    let submit = "qsub -h -cwd -o logs/out -hold_jid tpyo -l arch=other -b y true";
    assert_eq!(cell.run(submit).err, "");
    let mut terminal = Terminal::open(&cell, &format!("sh -c '{submit}; qsub -q nowhere -b y true'"));
    for advice in [
        "logs/ does not exist",
        "no job matches \"tpyo\"",
        "no queue can ever run this job",
        "Your job 2",
        "QSPOOL_LENIENT=1",
    ] {
        terminal.expect(advice);
    }
    terminal.child.wait().unwrap();
}
