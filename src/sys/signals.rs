//! Signals: dispositions, and receiving them as input.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
pub use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};

fn set_disposition(signal: i32, disposition: libc::sighandler_t) {
    // SAFETY: the disposition is "default", "ignore" or a handler that does nothing.
    unsafe { libc::signal(signal, disposition) };
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: `sigaction` is plain data, for which zeroes are valid, and with no new action the call only reads.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    }
}

pub fn reset_all() {
    for signal in 1..=libc::SIGRTMAX() {
        set_disposition(signal, libc::SIG_DFL);
    }
    unblock_all();
}

pub fn unblock_all() {
    let _ = SigSet::empty().thread_set_mask();
}

/// A program would inherit the mask of an `Inbox`.
pub fn unblock_in(command: &mut std::process::Command) {
    // SAFETY: between fork and exec the closure makes one system call.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, || Ok(SigSet::empty().thread_set_mask()?)) };
}

pub fn heed_broken_pipes() {
    set_disposition(libc::SIGPIPE, libc::SIG_DFL);
}

pub fn ignore_broken_pipes() {
    set_disposition(libc::SIGPIPE, libc::SIG_IGN);
}

/// A write beyond `ulimit -f` then fails with an error. Unlike ignoring the signal, a handler is not inherited by programs.
pub fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: i32) {}
    set_disposition(libc::SIGXFSZ, do_nothing as extern "C" fn(i32) as libc::sighandler_t);
}

/// Whoever started us may have ignored the signal, after which children could not be waited for.
pub fn restore_child_signal() {
    set_disposition(libc::SIGCHLD, libc::SIG_DFL);
}

/// From `SIGTERM`, `TERM` or `15`.
pub fn named(word: &str) -> Option<Signal> {
    match word.parse::<i32>() {
        Ok(number) => Signal::try_from(number).ok(),
        Err(_) => format!("SIG{}", word.strip_prefix("SIG").unwrap_or(word)).parse().ok(),
    }
}

/// `KILL` for 9.
pub fn short_name(number: u8) -> String {
    Signal::try_from(i32::from(number))
        .map_or(number.to_string(), |signal| signal.as_str().trim_start_matches("SIG").to_owned())
}

/// `Killed` for 9.
pub fn description(number: u8) -> String {
    // SAFETY: strsignal returns a string for any number, and it is copied before the next call.
    unsafe { CStr::from_ptr(libc::strsignal(number.into())) }.to_string_lossy().into_owned()
}

/// Signals that are held back from the process and read from a descriptor instead.
pub struct Inbox(SignalFd);

impl Inbox {
    /// Open it before starting threads, which inherit the mask. What we were told to ignore, as by `nohup`, stays ignored.
    pub fn open(signals: &[Signal]) -> io::Result<Inbox> {
        let set: SigSet = signals.iter().copied().filter(|signal| !is_ignored(*signal)).collect();
        set.thread_block()?;
        Ok(Inbox(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }

    pub fn take(&self) -> Option<Signal> {
        Signal::try_from(self.0.read_signal().ok()??.ssi_signo as i32).ok()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until one of the descriptors can be read or has closed, and tells which.
pub fn wait_for_input(descriptors: &[BorrowedFd<'_>], timeout: Option<Duration>) -> Vec<bool> {
    let mut watched: Vec<_> =
        descriptors.iter().map(|descriptor| PollFd::new(*descriptor, PollFlags::POLLIN)).collect();
    let rounded_up =
        |time: Duration| PollTimeout::try_from(time.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
    let _ = poll(&mut watched, timeout.map_or(PollTimeout::NONE, rounded_up));
    watched.iter().map(|watch| watch.any().unwrap_or(true)).collect()
}
