//! `--each-line`: the lines that an array's tasks work on.

use std::ops::Range;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::ids::{ScriptId, TaskId};

/// How a task gets its line.
pub const VARIABLE: &str = "QSPOOL_LINE";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lines {
    /// Each ends with a newline. Once they are stored, it has only those of the task at hand, if any.
    pub text: BString,
    pub per_task: u32,
    /// Only the store sets it, since a request could name another user's lines.
    #[serde(skip)]
    pub stored: Option<ScriptId>,
}

impl Lines {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.text.split_inclusive(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line))
    }

    pub fn count_tasks(&self) -> u32 {
        self.iter().count().div_ceil(self.per_task.max(1) as usize) as u32
    }

    /// Counted from zero.
    pub fn numbers_of(&self, task: TaskId) -> Range<u32> {
        task.0.saturating_sub(1).saturating_mul(self.per_task)..task.0.saturating_mul(self.per_task)
    }
}
