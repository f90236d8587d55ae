//! Standard streams that wait, though another process that shares them has made them non-blocking.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub struct Blocking<S>(pub S);

impl<S: AsFd> Blocking<S> {
    fn when_ready<T>(&mut self, readiness: PollFlags, mut act: impl FnMut(&mut S) -> io::Result<T>) -> io::Result<T> {
        loop {
            match act(&mut self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    _ = poll(&mut [PollFd::new(self.0.as_fd(), readiness)], PollTimeout::NONE)
                }
                outcome => return outcome,
            }
        }
    }
}

impl<S: AsFd + Read> Read for Blocking<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::POLLIN, |stream| stream.read(buffer))
    }
}

impl<S: AsFd + Write> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::POLLOUT, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.when_ready(PollFlags::POLLOUT, Write::flush)
    }
}
