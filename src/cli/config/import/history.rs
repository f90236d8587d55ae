//! What comes along from the old cell's past: its accounting file, and its last job id.

use std::fs;
use std::path::{Path, PathBuf};

use crate::model::ids::JobId;
use crate::protocol::request;
use crate::sys;

/// The cell's `common`, or the cell's folder itself if that is what was named.
pub(super) fn common_of(cell: &Path) -> PathBuf {
    Some(cell.join("common")).filter(|common| common.is_dir()).unwrap_or(cell.to_owned())
}

/// With a note for the report.
pub(super) fn find(saved: &Path, cell: &Path) -> (request::ImportHistory, String) {
    let common = common_of(cell);
    let accounting = Some(common.join("accounting")).filter(|path| path.is_file()).map(sys::bytes);
    let counters = [cell.join("spool/qmaster/jobseqnum"), saved.join("jobseqnum")];
    let last_job: Option<JobId> =
        counters.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok()).max();
    let note = match &accounting {
        Some(path) => format!("the records of {path} come along, and job ids go on after the old cell's"),
        None => format!("{} has no accounting file", common.display()),
    };
    (request::ImportHistory { accounting, last_job: last_job.unwrap_or_default() }, note)
}
