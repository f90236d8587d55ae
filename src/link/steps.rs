//! The way into a job of Slurm's: a socket in its folder, and the steps of `srun` that lead there.
//!
//! Tasks must outlive a link, so they belong to the batch step, and a link's steps only pass bytes on. There is one for
//! each direction. `srun` leaves Nagle's algorithm on, and on a connection that is used both ways TCP delays its
//! acknowledgements, which together hold every message above a kilobyte back for 40 ms.

use std::fs::File;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flume::Receiver;
use serde::{Deserialize, Serialize};

use super::agent;
use crate::protocol;
use crate::sys::signals::wait_for_input;
use crate::sys::{process, socket, threads, user};

/// Slurm says that a job runs before its script has begun.
const OPENING_TIME: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(50);
const INTRODUCTION_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    In,
    Out,
}

/// A step's first message. The two steps of one connection have the same number.
#[derive(Serialize, Deserialize)]
struct Introduction {
    direction: Direction,
    connection: u64,
}

/// Its link has been greeted. Dropping it ends both steps.
pub(super) struct Connection {
    pub input: UnixStream,
    pub output: UnixStream,
}

impl Drop for Connection {
    fn drop(&mut self) {
        for stream in [&self.input, &self.output] {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Direction {
    /// For a step's command line.
    pub fn word(self, connection: u64) -> String {
        format!("{}{connection}", if self == Direction::In { "in" } else { "out" })
    }
}

fn introduction_in(word: &str) -> Option<Introduction> {
    let introduction =
        |direction, start| Some(Introduction { direction, connection: word.strip_prefix(start)?.parse().ok()? });
    introduction(Direction::In, "in").or_else(|| introduction(Direction::Out, "out"))
}

fn path(folder: &Path) -> PathBuf {
    folder.join("socket")
}

/// For the batch step. `wake` is called at each connection.
pub(super) fn open(folder: &Path, wake: impl Fn() + Send + 'static) -> io::Result<Receiver<Connection>> {
    let (listener, (sender, connections)) = (socket::listen(&path(folder), 0o600)?, flume::unbounded());
    threads::spawn(move || {
        let mut half = None;
        loop {
            match accept(&listener, &mut half) {
                Ok(Some(connection)) => _ = (sender.send(connection), wake()),
                Ok(None) => {}
                Err(_) => std::thread::sleep(PAUSE),
            }
        }
    })?;
    Ok(connections)
}

/// `half` is the step that waits for its partner.
fn accept(listener: &UnixListener, half: &mut Option<(Introduction, UnixStream)>) -> io::Result<Option<Connection>> {
    let (stream, _) = listener.accept()?;
    if socket::peer(&stream)?.uid != user::uid() {
        return Ok(None);
    }
    stream.set_read_timeout(Some(INTRODUCTION_TIME))?;
    let introduction: Introduction = protocol::receive(&stream)?;
    stream.set_read_timeout(None)?;
    let is_partner = |(other, _): &mut (Introduction, _)| {
        other.connection == introduction.connection && other.direction != introduction.direction
    };
    let Some((_, partner)) = half.take_if(is_partner) else {
        *half = Some((introduction, stream));
        return Ok(None);
    };
    let (input, output) = if introduction.direction == Direction::In { (stream, partner) } else { (partner, stream) };
    let (watched, other) = (output.try_clone()?, input.try_clone()?);
    // Nothing is ever read from the outward step, so nobody else would notice its end.
    threads::spawn(move || {
        socket::pump(&watched, io::sink());
        other.shutdown(Shutdown::Both)
    })?;
    (&output).write_all(agent::own_greeting().as_bytes())?;
    Ok(Some(Connection { input, output }))
}

/// What `srun` runs.
pub fn main(folder: &Path, word: &str) -> io::Result<()> {
    let (introduction, began) = (introduction_in(word).ok_or(io::ErrorKind::InvalidInput)?, Instant::now());
    let batch = loop {
        match socket::connect(&path(folder)) {
            Err(_) if began.elapsed() < OPENING_TIME => std::thread::sleep(PAUSE),
            batch => break batch?,
        }
    };
    protocol::send(&batch, &introduction)?;
    let (input, output) = process::take_passed_descriptors()?;
    if introduction.direction == Direction::Out {
        socket::pump(&batch, File::from(output));
    } else {
        let sink = batch.try_clone()?;
        threads::spawn(move || {
            socket::pump(File::from(input), &sink);
            sink.shutdown(Shutdown::Both)
        })?;
        while wait_for_input(&[batch.as_fd()], None) != [true] {}
    }
    Ok(())
}
