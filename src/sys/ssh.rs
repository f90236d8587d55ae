//! A qspool on another machine, by the system's `ssh`.

use std::io::{self, Read, Seek};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use super::process;

/// A login may hang, as on a home folder's dead server, while the connection itself is well.
const LOGIN_PATIENCE: Duration = Duration::from_secs(20);
/// Of what a profile prints before the greeting, and of what `ssh` complains.
const MOST_BYTES: u64 = 1 << 20;
/// The first value of an option counts, so no configuration overrides these.
const FIXED: [&str; 3] = ["BatchMode=yes", "ControlMaster=no", "ClearAllForwardings=yes"];
/// It is fixed too, but OpenSSH before 7.6 refuses it.
const NO_REMOTE_COMMAND: &str = "RemoteCommand=none";
const USUAL: [&str; 3] = ["ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"];

/// Dropping it ends `ssh`.
pub struct Ssh {
    child: Child,
    errors: std::fs::File,
    /// The far command's standard input and output.
    pub stream: UnixStream,
}

impl Ssh {
    /// `ssh` gives the program with its variables. `options` override the usual ones, and never the fixed ones.
    pub fn start(ssh: impl Fn() -> Command, options: &[&str], address: &str, command: &[&str]) -> io::Result<Ssh> {
        // `-V` ends it as soon as the options before it have been read.
        let has_remote_command = ssh().args(["-o", NO_REMOTE_COMMAND, "-V"]).output()?.status.success();
        let ((stream, theirs), errors) = (UnixStream::pair()?, process::input_holding(b"")?);
        let child = ssh()
            .args(arguments(options, address, command, has_remote_command))
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(errors.try_clone()?)
            .spawn()?;
        Ok(Ssh { child, errors, stream })
    }

    /// Reads lines until `read` finds the greeting, and no byte further. It fails with the reason.
    pub fn await_greeting<T>(&mut self, mut read: impl FnMut(&str) -> Option<T>) -> Result<T, String> {
        let _ = self.stream.set_read_timeout(Some(LOGIN_PATIENCE));
        let (mut source, mut line, mut byte) = ((&self.stream).take(MOST_BYTES), Vec::new(), [0]);
        while source.read_exact(&mut byte).is_ok() {
            if byte != *b"\n" {
                line.extend(byte);
            } else if let Some(greeting) = read(&String::from_utf8_lossy(&std::mem::take(&mut line))) {
                let _ = self.stream.set_read_timeout(None);
                return Ok(greeting);
            }
        }
        Err(self.last_words())
    }

    /// Ends `ssh`.
    pub fn last_words(&mut self) -> String {
        self.end();
        let mut said = Vec::new();
        let _ = self.errors.rewind().and_then(|()| (&self.errors).take(MOST_BYTES).read_to_end(&mut said));
        last_line(&String::from_utf8_lossy(&said))
    }

    fn end(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        self.end();
    }
}

fn arguments(options: &[&str], address: &str, command: &[&str], has_remote_command: bool) -> Vec<String> {
    let option = |text| ["-o", text];
    // A shell on the other side splits the command again.
    let command = shell_words::join(command);
    // No terminal, and neither the display nor the keys are forwarded.
    let mut words = vec!["-T", "-x", "-a"];
    words.extend(FIXED.into_iter().flat_map(option));
    if has_remote_command {
        words.extend(option(NO_REMOTE_COMMAND));
    }
    words.extend(options);
    words.extend(USUAL.into_iter().flat_map(option));
    words.extend(["--", address, &command]);
    words.into_iter().map(str::to_owned).collect()
}

fn last_line(said: &str) -> String {
    let last = said.lines().map(str::trim).rfind(|line| !line.is_empty());
    last.unwrap_or("the connection has gone silent").replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_down_for_the_last_thing_that_ssh_said() {
        for (said, why) in [
            ("Welcome!\r\nPermission denied (publickey).\r\n\n", "Permission denied (publickey)."),
            ("a\x1b[2Jb", "a [2Jb"),
            (" \n", "the connection has gone silent"),
        ] {
            assert_eq!(last_line(said), why);
        }
    }

    #[test]
    fn a_hosts_options_override_the_usual_ones_and_never_the_fixed_ones() {
        let words = arguments(&["-p22"], "-node", &["/my bin/qspool", "__agent", "/runs"], true);
        let order = ["BatchMode=yes", NO_REMOTE_COMMAND, "-p22", "ConnectTimeout=10"];
        assert!(order.map(|wanted| words.iter().position(|word| word == wanted).unwrap()).is_sorted(), "{words:?}");
        assert_eq!(words[words.len() - 3..], ["--", "-node", "'/my bin/qspool' __agent /runs"]);
        assert!(!arguments(&[], "node", &[], false).contains(&NO_REMOTE_COMMAND.to_owned()));
    }
}
