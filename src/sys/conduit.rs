//! A connection to a qspool on another machine, through programs such as `ssh` and `srun`.

use std::io::{self, Read, Seek};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::process;

/// A login may hang, as on a home folder's dead server, while the connection itself is well.
const LOGIN_PATIENCE: Duration = Duration::from_secs(20);
/// Of what a profile prints before the greeting, and of what a carrier complains.
const MOST_BYTES: u64 = 1 << 20;

/// Dropping it ends the programs that carry it.
pub struct Conduit {
    carriers: Vec<Child>,
    errors: std::fs::File,
    /// The far command's standard input and output.
    pub stream: UnixStream,
}

impl Conduit {
    pub fn through(carrier: &mut Command) -> io::Result<Conduit> {
        let (mut conduit, theirs) = Conduit::new()?;
        conduit.start(carrier.stdin(theirs.try_clone()?).stdout(theirs))?;
        Ok(conduit)
    }

    /// With one carrier for each direction.
    pub fn through_two(there: &mut Command, back: &mut Command) -> io::Result<Conduit> {
        let (mut conduit, theirs) = Conduit::new()?;
        conduit.start(there.stdin(theirs.try_clone()?).stdout(conduit.errors.try_clone()?))?;
        conduit.start(back.stdin(Stdio::null()).stdout(theirs))?;
        Ok(conduit)
    }

    /// With the stream's other end.
    fn new() -> io::Result<(Conduit, OwnedFd)> {
        let ((stream, theirs), errors) = (UnixStream::pair()?, process::input_holding(b"")?);
        Ok((Conduit { carriers: Vec::new(), errors, stream }, theirs.into()))
    }

    fn start(&mut self, carrier: &mut Command) -> io::Result<()> {
        self.carriers.push(carrier.stderr(self.errors.try_clone()?).spawn()?);
        // The command would keep the stream's other end open, and so hide the carrier's end.
        carrier.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(())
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

    /// Ends the carriers.
    pub fn last_words(&mut self) -> String {
        self.end();
        let mut said = Vec::new();
        let _ = self.errors.rewind().and_then(|()| (&self.errors).take(MOST_BYTES).read_to_end(&mut said));
        last_line(&String::from_utf8_lossy(&said))
    }

    fn end(&mut self) {
        for carrier in &mut self.carriers {
            let _ = carrier.kill().and_then(|()| carrier.wait());
        }
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

impl Drop for Conduit {
    fn drop(&mut self) {
        self.end();
    }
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
}
