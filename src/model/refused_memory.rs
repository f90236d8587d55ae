//! How a program shows that it was refused memory. The kernel does that without a trace, as under `h_vmem`.

use super::run::Status;

/// In small letters.
const COMPLAINTS: [&str; 11] = [
    "memoryerror",
    "bad_alloc",
    "cannot allocate",
    "can't allocate",
    "unable to allocate",
    "failed to allocate",
    "out of memory",
    "memory exhausted",
    "memory allocation",
    "could not reserve",
    "failed to map segment",
];

/// A GPU's memory is another matter.
pub fn is_complaint(line: &str) -> bool {
    let line = line.to_lowercase();
    let has_any = |phrases: &[&str]| phrases.iter().any(|words| line.contains(words));
    has_any(&COMPLAINTS) && !has_any(&["cuda", "gpu"])
}

/// Also as a shell reports it.
pub fn is_likely_crash(status: Status) -> bool {
    [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS].contains(&(i32::from(status.code()) - 128))
}
