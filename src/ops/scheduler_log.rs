//! Writing to the scheduler's log.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;

use crate::render::log;
use crate::state::Spool;
use crate::sys;

pub fn log_error(spool: &Spool, error: &dyn Display) {
    write_to_log(spool, &log::error(sys::now(), spool.header.host(), error));
}

/// The log is opened for each entry, since it may be removed or rotated at any time.
pub(super) fn write_to_log(spool: &Spool, lines: &str) {
    let path = spool.layout().scheduler_log();
    if path.parent().is_some_and(|folder| !folder.exists()) {
        let _ = spool.layout().make_folders();
    }
    let _ = File::options().append(true).create(true).open(path).and_then(|mut file| file.write_all(lines.as_bytes()));
}
