//! Starting threads. Their work is boxed, so that the machinery is compiled once and not for each closure.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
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

/// The results in the items' order, from at most so many threads. This one is among them, so it needs none to start.
pub fn map_side_by_side<T: Sync, R: Send + Sync>(items: &[T], most: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), Vec::from_iter(items.iter().map(|_| OnceLock::new())));
    let take_turns = || {
        loop {
            let at = next.fetch_add(1, Ordering::SeqCst);
            let Some(item) = items.get(at) else { return };
            results[at].get_or_init(|| work(item));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..most.min(items.len()) {
            let _ = Builder::new().spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
