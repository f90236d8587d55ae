//! A site's program that is talked to line by line: a load sensor or a JSV script.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use flume::Sender;

use super::signals::{self, wait_for_input};
use super::threads;

/// How long a program has to go by itself once it is told to.
const FAREWELL: Duration = Duration::from_secs(1);

const MAX_LINE: u64 = 1 << 20;

pub struct Dialogue {
    child: Child,
    /// A thread does the writing, so a program that does not read cannot make us wait.
    input: Option<Sender<Vec<u8>>>,
    output: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(mut command: Command) -> io::Result<Dialogue> {
        signals::unblock_in(&mut command);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output): (ChildStdin, _) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        super::process::never_block(&output)?;
        let (sender, texts) = flume::unbounded::<Vec<u8>>();
        threads::spawn(move || texts.iter().try_for_each(|text| input.write_all(&text)))?;
        Ok(Dialogue { child, input: Some(sender), output: BufReader::new(output) })
    }

    pub fn say(&self, text: impl Into<Vec<u8>>) {
        let _ = self.input.as_ref().map(|input| input.send(text.into()));
    }

    /// The next line, without its end.
    pub fn listen(&mut self, deadline: Instant) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        loop {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Err(io::Error::other("it did not answer in time"));
            };
            match (&mut self.output).take(MAX_LINE.saturating_sub(line.len() as u64)).read_until(b'\n', &mut line) {
                Ok(_) if line.pop() == Some(b'\n') => return Ok(line),
                Ok(_) => return Err(io::Error::other("it ended without an answer")),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    drop(wait_for_input(&[self.output.get_ref().as_fd()], Some(left)))
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        self.input = None;
        let deadline = Instant::now() + FAREWELL;
        while self.listen(deadline).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
