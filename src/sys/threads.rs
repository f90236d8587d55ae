//! Starting threads. Their work is boxed, so that the machinery is compiled once and not for each closure.

use std::io;
use std::thread::{Builder, JoinHandle};

/// Whatever the work returns is dropped.
pub fn spawn<T>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<()>> {
    spawn_boxed(Box::new(move || drop(work())))
}

fn spawn_boxed(work: Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>> {
    Builder::new().spawn(work)
}

/// Does the work in a thread of its own, and waits for it.
pub fn run_apart<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let mut outcome = None;
    run_boxed(Box::new(|| outcome = Some(work())))?;
    outcome.ok_or_else(|| io::ErrorKind::Other.into())
}

fn run_boxed(work: Box<dyn FnOnce() + Send + '_>) -> io::Result<()> {
    std::thread::scope(|scope| Builder::new().spawn_scoped(scope, work).map(|thread| drop(thread.join())))
}
